//! The flags that every sampling command shares.

use super::errand::Errand;
use clap::{Args, ValueEnum};
use manychain_base::{Error, Result};
use manychain_host::run::{BackendChoice, Cooling, Schedule, Shard, Temperature};
use std::ffi::OsString;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

const MAX_THREADS: usize = 1024;

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Run")]
pub struct RunArgs {
    /// The run folder [default: a new one, named after the input]
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<PathBuf>,
    /// Replace the run that is in the output folder, once the new one has finished
    #[arg(long, requires = "output")]
    pub overwrite: bool,
    /// Chains, rounded up to a multiple of 16 and to at least 32 [default: suits the device]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    pub chains: Option<usize>,
    /// The seed of every random stream [default: drawn at random, then printed and stored]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    pub seed: Option<u64>,
    /// Run part I, from 0, of N of the chains. In `slurm/N`, I is the task of the job array
    #[arg(long, value_name = "I/N|slurm/N", value_parser = shard, requires_all = ["seed", "chains"])]
    shard: Option<(usize, usize)>,
    /// Take further flags from this file. Those on the command line win
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    #[arg(long, hide = true)]
    pub(super) errand: Option<Errand>,
    #[command(flatten)]
    process: ProcessArgs,
}

/// The flags that change how a process works and talks, and not what its run is.
#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Process")]
pub struct ProcessArgs {
    /// Where the chains run
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub backend: BackendChoice,
    /// Run on these GPUs, as `manychain devices` lists them, with commas between them
    #[arg(long, value_name = "NAME|INDEX|all")]
    pub device: Option<String>,
    /// CPU threads. They change no result [default: one for each core]
    #[arg(long, value_name = "N", value_parser = threads, allow_negative_numbers = true)]
    pub threads: Option<usize>,
    /// Stop after this long, and write what exists
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    pub max_time: Option<Duration>,
    /// The time between checkpoints [default: 15, or longer to keep their cost to 1%]
    #[arg(long, value_name = "SECONDS", value_parser = seconds, allow_negative_numbers = true)]
    pub checkpoint_every: Option<Duration>,
    /// Show no progress and no notes on standard error
    #[arg(short, long)]
    pub quiet: bool,
    /// Print the contents of summary.json in place of the table
    #[arg(long)]
    pub json: bool,
}

impl std::ops::Deref for RunArgs {
    type Target = ProcessArgs;

    fn deref(&self) -> &ProcessArgs {
        &self.process
    }
}

impl RunArgs {
    pub fn shard(&self) -> Option<Shard> {
        let ((index, count), total_chains) = self.shard.zip(self.chains)?;
        Some(Shard {
            index,
            count,
            total_chains,
        })
    }
}

impl ProcessArgs {
    /// The same flags, for another command.
    pub fn words(&self) -> Vec<OsString> {
        let seconds = |time: Duration| time.as_secs_f64().to_string();
        let valued = [
            (
                "backend",
                self.backend
                    .to_possible_value()
                    .map(|value| value.get_name().to_owned()),
            ),
            ("device", self.device.clone()),
            ("threads", self.threads.map(|threads| threads.to_string())),
            ("max-time", self.max_time.map(seconds)),
            ("checkpoint-every", self.checkpoint_every.map(seconds)),
        ];
        let valued = valued
            .into_iter()
            .filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        let switches = [("--quiet", self.quiet), ("--json", self.json)].into_iter();
        (valued
            .chain(
                switches
                    .filter(|(_, on)| *on)
                    .map(|(name, _)| name.to_owned()),
            )
            .map(OsString::from))
        .collect()
    }
}

#[derive(Args, Clone, Debug)]
#[command(next_help_heading = "Temperature")]
pub struct TemperatureArgs {
    /// Hold this temperature from the start
    #[arg(long, value_name = "T", value_parser = positive, allow_negative_numbers = true)]
    #[arg(conflicts_with_all = ["anneal", "schedule"])]
    pub temperature: Option<f64>,
    /// Cool from HOT to COLD, then hold COLD
    #[arg(long, value_name = "HOT:COLD")]
    pub anneal: Option<Anneal>,
    /// How the temperature falls while cooling [default: linear]
    #[arg(long, value_enum, ignore_case = true)]
    pub schedule: Option<Schedule>,
    /// Swap states along ladders of temperatures, so that separate modes get their true mass
    #[arg(long)]
    pub temper: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Anneal {
    pub hot: f64,
    pub cold: f64,
}

impl TemperatureArgs {
    /// With neither `--temperature` nor `--anneal`, the run cools as `default` says, or else
    /// holds temperature 1. If it cools, it does so over `cool_steps`.
    pub fn resolve(&self, default: Option<Anneal>, cool_steps: u64) -> Result<Temperature> {
        match (self.temperature, self.anneal.or(default)) {
            (Some(held), _) => Ok(Temperature::constant(held)),
            (None, Some(Anneal { hot, cold })) => Ok(Temperature {
                held: cold,
                cooling: Some(Cooling {
                    hot,
                    steps: cool_steps,
                    schedule: self.schedule.unwrap_or_default(),
                }),
            }),
            (None, None) if self.schedule.is_some() => Err(Error::Input(
                "--schedule says how to cool, so it needs --anneal HOT:COLD".into(),
            )),
            (None, None) => Ok(Temperature::constant(1.0)),
        }
    }
}

impl FromStr for Anneal {
    type Err = String;

    fn from_str(text: &str) -> std::result::Result<Anneal, String> {
        let Some((hot, cold)) = text.split_once(':') else {
            return Err("expected two temperatures, HOT:COLD, as in 3:1".into());
        };
        let (hot, cold) = (positive(hot)?, positive(cold)?);
        if hot < cold {
            return Err(format!("the hot temperature comes first: {cold}:{hot}"));
        }
        Ok(Anneal { hot, cold })
    }
}

/// Parses a flag's value as a finite number above zero.
pub fn positive(text: &str) -> std::result::Result<f64, String> {
    let number = text.trim().parse::<f64>().ok();
    (number.filter(|number| *number > 0.0 && number.is_normal()))
        .ok_or_else(|| format!("expected a number above 0, and found `{text}`"))
}

/// Parses a flag's value as a whole number from 1.
pub fn count(text: &str) -> std::result::Result<usize, String> {
    let number = text.trim().parse::<usize>().ok();
    (number.filter(|&number| number > 0)).ok_or_else(|| "expected a whole number from 1".into())
}

/// The shard of this task of a Slurm job array. It follows from the task's own number alone, so
/// that a task keeps its shard in any array that resubmits it. Task N runs shard 0, so an array
/// may count from 0 or from 1.
fn slurm_shard(shards: Option<usize>) -> std::result::Result<(usize, usize), String> {
    let number = |name: &str| {
        let variable = format!("SLURM_ARRAY_TASK_{name}");
        let value = std::env::var(&variable)
            .ok()
            .and_then(|text| text.parse::<usize>().ok());
        value.ok_or(format!(
            "{variable} is not set. Submit the job with `sbatch --array`"
        ))
    };
    let (task, first, last) = (number("ID")?, number("MIN")?, number("MAX")?);
    let shards = match shards {
        Some(shards) => shards,
        None if first == 0 && last > 0 && number("COUNT")?.checked_sub(1) == Some(last) => last + 1,
        None => {
            return Err(
                "this array is not one of tasks 0 to N − 1, so it does not tell how many \
                        shards there are. Write `slurm/N`, with N the number in the whole ensemble"
                    .to_owned(),
            );
        }
    };
    if task.max(last) > shards || (first, last) == (0, shards) {
        return Err(format!(
            "the tasks of {shards} shards are 0 to {} or 1 to {shards}, and this array has {first} \
             to {last}",
            shards - 1
        ));
    }
    Ok((task % shards, shards))
}

fn shard(text: &str) -> std::result::Result<(usize, usize), String> {
    if text.eq_ignore_ascii_case("slurm") {
        return slurm_shard(None);
    }
    let (index, count) = text
        .split_once('/')
        .ok_or("expected I/N, as in 0/4, or `slurm/N`")?;
    if index.eq_ignore_ascii_case("slurm") {
        return slurm_shard(Some(self::count(count)?));
    }
    match (index.trim().parse(), self::count(count)?) {
        (Ok(index), count) if index < count => Ok((index, count)),
        (_, count) => Err(format!(
            "of {count} shards, the first is 0 and the last is {}",
            count - 1
        )),
    }
}

fn threads(text: &str) -> std::result::Result<usize, String> {
    (count(text).ok().filter(|&threads| threads <= MAX_THREADS))
        .ok_or_else(|| format!("expected a whole number from 1 to {MAX_THREADS}"))
}

fn seconds(text: &str) -> std::result::Result<Duration, String> {
    Duration::try_from_secs_f64(positive(text)?).map_err(|error| error.to_string())
}

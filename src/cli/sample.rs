//! `manychain sample`: from a Stan program and its data to a posterior.

use super::errand::Task;
use super::model::{ModelArgs, PrecisionChoice};
use super::{
    Anneal, Call, Job, RunArgs, TemperatureArgs, count, execute, input, positive, progress,
};
use clap::Args;
use manychain_base::{Error, Interrupt, Result};
use manychain_density::Model;
use manychain_host::progress::Observer;
use manychain_host::run::{Length, Plan, Tempering};
use manychain_host::store::{self, Input};
use manychain_posterior::{DEFAULT_TARGET_ESS, Posterior, Sampler, Settings, Start};
use manychain_stan::Context;
use serde_json::json;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

/// A random walk has no gradient to lead it in from its start, so it is annealed.
const WALK_ANNEAL: Anneal = Anneal {
    hot: 2.0,
    cold: 1.0,
};

const DEFAULT_COOLING: u64 = 96;

/// The setting that holds the seed of the draws in transformed data, if there are any.
const DATA_SEED: &str = "data_seed";

/// Sample the posterior of a Stan program
#[derive(Args, Debug)]
pub struct SampleArgs {
    #[command(flatten)]
    model: ModelArgs,
    /// The transition
    #[arg(long, value_enum, default_value = "hmc", ignore_case = true)]
    sampler: Sampler,
    /// Steps in which the chains arrive and the sampler is tuned, after any cooling [default: as
    /// many as they need]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    warmup: Option<usize>,
    /// Snapshots of each chain after warm-up. It turns the automatic stop off
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    draws: Option<usize>,
    /// Go on until every quantity has this effective sample size
    #[arg(long, value_name = "N", default_value_t = DEFAULT_TARGET_ESS, conflicts_with = "draws")]
    #[arg(value_parser = positive, allow_negative_numbers = true)]
    target_ess: f64,
    /// The mean acceptance that warm-up aims at [default: 0.8, and higher if trajectories diverge
    /// or cost little]
    #[arg(long, value_name = "P", value_parser = probability, allow_negative_numbers = true)]
    adapt_delta: Option<f64>,
    /// NUTS doubles a trajectory at most so many times [default: 10]
    #[arg(long, alias = "max-treedepth", value_name = "N", value_parser = clap::value_parser!(u32).range(1..=15))]
    max_depth: Option<u32>,
    /// Starting points: a JSON file in the data's format, or a list of such objects for the chains
    /// to take in turn. A number R starts them within R of zero, on the unconstrained scale
    #[arg(long, value_name = "FILE|R", allow_negative_numbers = true)]
    init: Option<PathBuf>,
    /// The kernels' floats. `auto` is f32, and moves to f64 on the CPU if the model needs it
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    precision: PrecisionChoice,
    #[command(flatten)]
    temperature: TemperatureArgs,
    #[command(flatten)]
    run: RunArgs,
}

pub fn run(args: &SampleArgs) -> Result<ExitCode> {
    let started = Instant::now();
    let walks = args.sampler == Sampler::Metropolis;
    if walks && args.adapt_delta.is_some() {
        let cause = "--adapt-delta tunes trajectories, and --sampler metropolis has none";
        return Err(Error::Input(cause.to_owned()));
    }
    if args.max_depth.is_some() && args.sampler != Sampler::Nuts {
        return Err(Error::Input(
            "--max-depth limits the trees of --sampler nuts".to_owned(),
        ));
    }
    let warmup = args.warmup.map(|steps| steps as u64);
    let cooling = warmup.map_or(DEFAULT_COOLING, |steps| steps / 2);
    let temperature = (args.temperature).resolve(walks.then_some(WALK_ANNEAL), cooling)?;
    let mut run = args.run.clone();
    let context = Context {
        seed: data_seed(&mut run)?,
        interrupt: interrupt(&run, started),
    };
    let (model, mut inputs) = args.model.compile(&context)?;
    let start = args
        .init
        .as_deref()
        .map_or(Ok(Start::Spread), |init| start(init, &model, &mut inputs))?;
    let dimension = model.dimension;
    let settings = Settings {
        sampler: args.sampler,
        cooling: temperature.cooling_steps(),
        warmup,
        target_acceptance: args.adapt_delta,
        max_depth: args.max_depth.unwrap_or(Settings::default().max_depth),
    };
    let mut resolved = json!({
        "command": "sample",
        "sampler": args.sampler,
        "adapt_delta": args.adapt_delta,
        "max_depth": (args.sampler == Sampler::Nuts).then_some(settings.max_depth),
    });
    if model.is_seeded {
        resolved[DATA_SEED] = context.seed.into();
    }
    let posterior = Posterior::new(model, settings)?.starting(start);
    let job = Job {
        target: &posterior,
        planner: &|hardware| {
            let usual = posterior.plan(hardware, args.target_ess);
            Plan {
                temperature,
                tempering: match args.temperature.temper {
                    true => Tempering::Always(1),
                    false => usual.tempering,
                },
                length: args.draws.map_or(usual.length, Length::Fixed),
                ..usual
            }
        },
        precision: args.precision.chosen(),
        started,
        inputs,
        settings: resolved,
        facts: json!({ "dimension": dimension }),
    };
    execute(&run, job)
}

/// A fresh run draws its transformed data from its own seed, which is settled here. A stored run
/// has the seed that it recorded, and that of format 1 was always 0.
fn data_seed(run: &mut RunArgs) -> Result<u64> {
    let folder = match run.errand.as_ref().map(|errand| &errand.task) {
        Some(Task::Resume { folder, .. }) => folder,
        Some(Task::Merge { folders }) => &folders[0],
        Some(Task::Run) | None => return Ok(*run.seed.get_or_insert_with(execute::drawn_seed)),
    };
    let settings = store::read_summary(folder)?.settings;
    Ok((settings.get(DATA_SEED).and_then(|seed| seed.as_u64())).unwrap_or(0))
}

fn interrupt(run: &RunArgs, started: Instant) -> Interrupt {
    let (call, max_time) = (Call::current(), run.max_time);
    Interrupt::when(move || {
        call.as_ref()
            .map_or_else(progress::signalled, |call| call.interrupted())
            || max_time.is_some_and(|limit| started.elapsed() >= limit)
    })
}

fn start(init: &Path, model: &Model, inputs: &mut Vec<Input>) -> Result<Start> {
    match init.to_string_lossy().parse::<f64>() {
        Ok(radius) if radius >= 0.0 && radius.is_finite() => Ok(Start::Within(radius)),
        Ok(radius) => Err(Error::Input(format!(
            "--init {radius}: expected a file, or a distance from 0 up"
        ))),
        Err(_) => {
            let (source, input) = input::read_text(init)?;
            inputs.push(input);
            (model.initial)(&source.name, &source.text).map(Start::Points)
        }
    }
}

fn probability(text: &str) -> std::result::Result<f64, String> {
    (positive(text).ok().filter(|&chance| chance < 1.0))
        .ok_or_else(|| format!("expected a number between 0 and 1, and found `{text}`"))
}

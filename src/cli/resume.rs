//! `manychain resume` and `manychain merge`: the commands that go on from run folders.

use super::args::ProcessArgs;
use super::errand::{Errand, Task};
use super::{count, positive, summary, tell};
use crate::run::Extension;
use crate::store::{Destination, read_summary};
use crate::{Error, Result};
use clap::Args;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Go on with a run that was stopped or killed, or make a finished one longer
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  manychain resume model-run\n  manychain resume model-run --draws 2000 --backend cpu"
)]
pub struct ResumeArgs {
    /// The run folder
    run: PathBuf,
    /// Go on until each chain has this many snapshots in all
    #[arg(long, value_name = "N", value_parser = count, group = "end")]
    draws: Option<usize>,
    /// Go on until each chain has taken this many steps in all, warm-up included
    #[arg(long, alias = "sweeps", value_name = "N", value_parser = count, group = "end")]
    steps: Option<usize>,
    /// Go on until the run has converged with this effective sample size
    #[arg(long, value_name = "N", value_parser = positive, group = "end")]
    target_ess: Option<f64>,
    #[command(flatten)]
    process: ProcessArgs,
}

/// Pool the shards of a run, with diagnostics across all of them
#[derive(Args, Debug)]
#[command(after_help = "Example:\n  manychain merge shard-* -o whole")]
pub struct MergeArgs {
    /// The folders of all the shards, in any order
    #[arg(required = true, value_name = "RUN")]
    runs: Vec<PathBuf>,
    /// The folder of the merged run
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Replace the run that is in that folder
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    process: ProcessArgs,
}

pub fn resume(args: &ResumeArgs) -> Result<ExitCode> {
    let extension = (args.draws.map(Extension::Snapshots))
        .or(args.steps.map(|steps| Extension::Steps(steps as u64)))
        .or(args.target_ess.map(Extension::TargetEss));
    // Opening the folder also repairs what a kill left half done.
    let is_finished = Destination::resumed(&args.run)?.1.is_finished;
    if is_finished && extension.is_none() {
        if !args.process.quiet {
            tell("note: This run has ended. --draws, --steps or --target-ess make it longer.");
        }
        summary::show(
            &read_summary(&args.run)?,
            Some(&args.run),
            args.process.json,
        )?;
        return Ok(ExitCode::SUCCESS);
    }
    let folder = absolute(&args.run)?;
    let task = Task::Resume {
        folder: folder.clone(),
        extension,
    };
    give_again(&folder, task, args.process.words())
}

pub fn merge(args: &MergeArgs) -> Result<ExitCode> {
    let folders = args
        .runs
        .iter()
        .map(|run| absolute(run))
        .collect::<Result<Vec<_>>>()?;
    let is_output = |folder: &PathBuf| {
        args.output
            .canonicalize()
            .is_ok_and(|output| folder.canonicalize().is_ok_and(|folder| folder == output))
    };
    if folders.iter().any(is_output) {
        let cause = "this is one of the shards. Choose another --output";
        return Err(Error::Input(format!("{}: {cause}", args.output.display())));
    }
    let mut flags = args.process.words();
    flags.extend(["--output".into(), absolute(&args.output)?.into()]);
    flags.extend(args.overwrite.then(|| "--overwrite".into()));
    give_again(&folders[0].clone(), Task::Merge { folders }, flags)
}

fn give_again(folder: &Path, task: Task, flags: Vec<OsString>) -> Result<ExitCode> {
    let errand = Errand::again(folder, task)?;
    let mut words: Vec<OsString> = vec!["manychain".into()];
    words.extend(errand.invocation.words.iter().map(OsString::from));
    if words.len() < 2
        || !super::SAMPLING_COMMANDS
            .iter()
            .any(|command| words[1] == *command)
    {
        return Err(Error::Input(format!(
            "{}: the run's command is damaged",
            folder.display()
        )));
    }
    words.splice(2..2, flags);
    errand.add_to(&mut words);
    super::dispatch(words)
}

fn absolute(path: &Path) -> Result<PathBuf> {
    std::path::absolute(path).map_err(|error| Error::Input(format!("{}: {error}", path.display())))
}

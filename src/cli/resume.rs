//! `manychain resume` and `manychain merge`: the commands that go on from run folders.

use super::args::ProcessArgs;
use super::errand::{Errand, Task};
use super::execute::SHARDS_SETTING;
use super::{count, positive, report, summary, tell};
use clap::Args;
use manychain_base::{Error, Result};
use manychain_host::run::Extension;
use manychain_host::store;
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
    /// Replace the run that is in that folder, once the merge has finished
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    process: ProcessArgs,
}

pub fn resume(args: &ResumeArgs) -> Result<ExitCode> {
    let extension = (args.draws.map(Extension::Snapshots))
        .or(args.steps.map(|steps| Extension::Steps(steps as u64)))
        .or(args.target_ess.map(Extension::TargetEss));
    let given = report::folder_of(&args.run);
    store::repair(given)?;
    let home = store::owner(given)?;
    let unfinished = store::unfinished(&home)?;
    let newest = unfinished.as_ref().unwrap_or(&home);
    let summary = store::read_summary(newest)?;
    let note = |text: &str| (!args.process.quiet).then(|| tell(&format!("note: {text}")));
    if unfinished.is_some() {
        let (newest, home) = (newest.display(), home.display());
        note(&format!(
            "Going on with {newest}, which replaces the result in {home} once it has finished."
        ));
    } else if extension.is_none() && store::is_finished(&home)? {
        note("This run has ended. --draws, --steps or --target-ess make it longer.");
        if !store::report_path(&home).is_ok_and(|page| page.exists()) {
            report::draw_or_warn(&home).inspect(|remark| tell(remark));
        }
        summary::show(&summary, Some(&home), args.process.json)?;
        return Ok(ExitCode::SUCCESS);
    }
    let shards = summary.settings.get(SHARDS_SETTING).cloned();
    if let (Some(Ok(shards)), None) = (shards.map(serde_json::from_value::<Vec<_>>), extension) {
        return merge_into(&shards, &home, true, &args.process);
    }
    let folder = absolute(newest)?;
    let task = Task::Resume {
        folder: folder.clone(),
        extension,
    };
    give_again(&folder, task, args.process.words())
}

pub fn merge(args: &MergeArgs) -> Result<ExitCode> {
    merge_into(&args.runs, &args.output, args.overwrite, &args.process)
}

fn merge_into(
    shards: &[PathBuf],
    output: &Path,
    overwrite: bool,
    process: &ProcessArgs,
) -> Result<ExitCode> {
    let folders = shards.iter().map(|run| absolute(run));
    let folders = folders.collect::<Result<Vec<_>>>()?;
    for folder in &folders {
        report::mention_unfinished(folder);
        let home = store::owner(folder)?.canonicalize();
        if home.is_ok_and(|home| output.canonicalize().is_ok_and(|output| output == home)) {
            let cause = "this is one of the shards. Choose another --output";
            return Err(Error::Input(format!("{}: {cause}", output.display())));
        }
    }
    let mut flags = process.words();
    flags.extend(["--output".into(), absolute(output)?.into()]);
    flags.extend(overwrite.then(|| "--overwrite".into()));
    let first = folders.first().cloned().unwrap_or_default();
    give_again(&first, Task::Merge { folders }, flags)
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

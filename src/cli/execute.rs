//! Runs, resumes or merges a command's job, stores it and prints the result.

use super::args::RunArgs;
use super::errand::Task;
use super::progress::Terminal;
use super::{Call, report, summary, tell};
use crate::api;
use manychain_base::Result;
use manychain_base::variable::Precision;
use manychain_host::progress::Observer;
use manychain_host::run::{self, CheckpointWriter, Options, Planner, Provenance, Run};
use manychain_host::store::{self, Destination, Input, StoredRun};
use manychain_host::target::Target;
use serde_json::{Value, json};
use std::path::Path;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

pub const INTERRUPTED: u8 = 130;

/// The setting that lists the shards of a merge that was stopped, for `resume`.
pub const SHARDS_SETTING: &str = "unmerged_shards";

/// What a command wants sampled.
pub struct Job<'a> {
    pub target: &'a dyn Target,
    /// The plan for each kind of hardware. `--chains` overrides its number of chains.
    pub planner: Planner<'a>,
    /// `None` is automatic.
    pub precision: Option<Precision>,
    /// When the command began to read its inputs.
    pub started: Instant,
    /// The first names the run folder, if the user does not.
    pub inputs: Vec<Input>,
    /// A JSON object: the command's name and its own resolved settings.
    pub settings: Value,
    /// A JSON object, for the summary's `target`.
    pub facts: Value,
}

/// What the host is to start from.
enum Start {
    Nothing,
    Checkpoint(Box<StoredRun<run::Checkpoint>>),
    Shards(Vec<StoredRun<run::Checkpoint>>),
}

/// It has 32 bits, to be easy to type and exact in every JSON reader.
pub fn drawn_seed() -> u64 {
    rand::random::<u32>().into()
}

pub fn execute(args: &RunArgs, job: Job) -> Result<ExitCode> {
    let (destination, start) = prepare(args, &job)?;
    destination.spare(&job.inputs)?;
    let options = Options {
        chains: args.chains,
        backend: args.backend,
        device: args.device.clone(),
        precision: job.precision,
        shard: args.shard(),
        started: job.started,
        max_time: args.max_time,
        ..Options::new(args.seed.unwrap_or_else(drawn_seed))
    };
    let pool = api::pool(args.threads)?;
    let fields = |value: &Value| value.as_object().cloned().unwrap_or_default();
    let provenance = Provenance {
        invocation: args.errand.as_ref().map(|errand| errand.invocation.clone()),
        inputs: job.inputs.clone(),
        settings: fields(&job.settings),
        facts: fields(&job.facts),
    };

    let caller = Call::current();
    let observer: Arc<dyn Observer + Send> = match &caller {
        Some(call) => call.clone(),
        None => Arc::new(Terminal::new(args.quiet)?),
    };
    let keeper = CheckpointWriter::new(&destination, provenance, args.checkpoint_every, &*observer);
    let task = args.errand.as_ref().map(|errand| &errand.task);
    if let Some(Task::Resume {
        extension: Some(_), ..
    }) = task
    {
        // The new end is on the disk from then on, so that `resume` alone reaches it.
        keeper.checkpoint_soon();
    }
    let outcome = pool.install(|| -> Result<_> {
        let mut run = carry_out(&job, start, &options, &keeper)?;
        if let Some(Task::Merge { folders }) = task.filter(|_| run.summary.stop.is_early()) {
            (run.summary.settings).insert(SHARDS_SETTING.to_owned(), json!(folders));
        }
        let known = run.summary.notes.len();
        let written = keeper.keep(&mut run);
        let notes = run.summary.notes[known..].to_vec();
        Ok((run.summary, written, notes))
    });
    let home = destination.folder().map(Path::to_owned);
    let mention_unfinished = || home.as_deref().map(report::mention_unfinished);
    let (summary, written, notes) = outcome.inspect_err(|_| _ = mention_unfinished())?;
    notes.iter().for_each(|note| observer.note(note));
    let remark =
        (written.as_ref().ok()).and_then(|folder| pool.install(|| report::draw_or_warn(folder)));
    let interrupted = observer.interrupted();
    drop(observer);
    remark.inspect(|remark| tell(remark));
    drop(destination);
    if let Some(call) = caller {
        call.stored(written?);
        mention_unfinished();
        return Ok(ExitCode::SUCCESS);
    }

    // The results are shown even if they could not be stored.
    let printed = summary::show(&summary, written.as_deref().ok(), args.json);
    let folder = written?;
    mention_unfinished();
    if (args.output.as_ref()).is_some_and(|chosen| Some(chosen) != home.as_ref()) {
        tell(&format!(
            "note: The output folder was taken meanwhile, so the run is in {} instead.",
            folder.display()
        ));
    } else if args.json && !args.quiet {
        tell(&format!("Run folder: {}", folder.display()));
    }
    printed?;
    Ok(match interrupted {
        true => ExitCode::from(INTERRUPTED),
        false => ExitCode::SUCCESS,
    })
}

fn prepare(args: &RunArgs, job: &Job) -> Result<(Destination, Start)> {
    let fresh = || match &args.output {
        Some(path) => Destination::chosen(path, args.overwrite),
        None => Destination::named_after(Path::new(
            job.inputs.first().map_or("", |input| &input.path),
        )),
    };
    match args
        .errand
        .as_ref()
        .map_or(&Task::Run, |errand| &errand.task)
    {
        Task::Run => Ok((fresh()?, Start::Nothing)),
        Task::Resume { folder, extension } => {
            let (destination, mut stored) = Destination::resumed::<run::Checkpoint>(folder)?;
            stored.check_inputs(&job.inputs)?;
            if let Some(extension) = extension {
                let taken = snapshots_taken(&stored)?;
                (stored.checkpoint.course).extend(*extension, taken)?;
            }
            Ok((destination, Start::Checkpoint(Box::new(stored))))
        }
        Task::Merge { folders } => {
            let shards = folders.iter().map(|folder| StoredRun::open(folder));
            let shards = store::check_shards(shards.collect::<Result<_>>()?)?;
            shards[0].check_inputs(&job.inputs)?;
            Ok((fresh()?, Start::Shards(shards)))
        }
    }
}

/// An extension starts a little before the end of the result that it is to replace.
fn snapshots_taken(stored: &StoredRun<run::Checkpoint>) -> Result<usize> {
    let (own, earlier) = (
        &stored.summary,
        store::read_summary(&store::owner(&stored.folder)?)?,
    );
    let is_same_run = (own.seed, &own.invocation) == (earlier.seed, &earlier.invocation);
    Ok(own
        .snapshots
        .max(if is_same_run { earlier.snapshots } else { 0 }))
}

fn carry_out(
    job: &Job,
    start: Start,
    options: &Options,
    observer: &CheckpointWriter,
) -> Result<Run> {
    match start {
        Start::Nothing => run::run_with(job.target, job.planner, options, observer, Some(observer)),
        Start::Checkpoint(stored) => run::resume(
            job.target,
            (stored.checkpoint, stored.traces),
            options,
            observer,
            Some(observer),
        ),
        Start::Shards(shards) => run::merge(job.target, shards, options, observer),
    }
}

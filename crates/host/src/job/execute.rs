//! Runs, resumes or merges a job, and stores the result.

use super::{Context, Files, Prepared, ProcessOptions, RunOptions, TargetOptions};
use crate::progress::Observer;
use crate::run::{
    self, Checkpoint, CheckpointWriter, Extension, Options, Provenance, Resources, Run,
};
use crate::store::{self, Destination, Invocation, StoredRun, Summary};
use manychain_base::options;
use manychain_base::{Error, Interrupt, Result};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The size of a main thread's stack. Workers evaluate the target's own nested expressions.
const STACK_BYTES: usize = 8 << 20;

/// What is to be done with a job's target.
pub enum Task {
    Run,
    /// Go on with the run in this folder, perhaps to a new end.
    Resume(PathBuf, Option<Extension>),
    /// Pool the shards in these folders.
    Merge(Vec<PathBuf>),
}

/// A run that has ended or been stopped.
#[derive(Debug)]
#[deny(missing_docs)]
pub struct Outcome {
    /// The verdict and the figures.
    pub summary: Summary,
    /// Where the run is stored. If it could not be, the summary is still valid.
    pub folder: Result<PathBuf>,
}

/// A job with all that it needs in this process.
pub struct Execution<'a> {
    pub target: &'a dyn TargetOptions,
    pub run: &'a RunOptions,
    pub process: &'a ProcessOptions,
    pub observer: Arc<dyn Observer + Send>,
    pub files: Files<'a>,
    pub resources: Arc<Resources>,
}

/// Threads that can run any target. By default there is one for each core.
pub fn thread_pool(threads: Option<usize>) -> Result<rayon::ThreadPool> {
    let builder = rayon::ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0));
    (builder.stack_size(STACK_BYTES).build())
        .map_err(|error| Error::Device(format!("the threads could not start: {error}")))
}

/// The job of a stored run. Its directory is where the job was given if the inputs are still
/// there, and otherwise the working directory.
pub fn stored_invocation(folder: &Path) -> Result<Invocation> {
    let mut invocation = store::read_invocation(folder)?;
    let input_directory = store::enclosing_run(folder)?.join(&invocation.directory);
    let inputs = store::read_summary(folder)?.inputs;
    let has_inputs = inputs
        .iter()
        .all(|input| input_directory.join(&input.path).exists());
    invocation.directory = if has_inputs {
        input_directory
    } else {
        PathBuf::new()
    };
    Ok(invocation)
}

impl Execution<'_> {
    /// Runs the job in memory.
    pub fn run_in_memory(self) -> Result<Run> {
        let (pool, observer) = (thread_pool(self.process.threads)?, self.observer.clone());
        let (prepared, options, provenance) = self.prepare(&Task::Run)?;
        let mut run =
            pool.install(|| run::run(&*prepared.target, &*prepared.planner, &options, &*observer))?;
        provenance.describe(&mut run.summary);
        Ok(run)
    }

    /// Runs the job in memory, on the current rayon pool.
    pub fn run_on_this_pool(self) -> Result<Run> {
        let observer = self.observer.clone();
        let (prepared, options, provenance) = self.prepare(&Task::Run)?;
        let mut run = run::run(&*prepared.target, &*prepared.planner, &options, &*observer)?;
        provenance.describe(&mut run.summary);
        Ok(run)
    }

    /// Does the task in a run folder. `draw_report` gets the folder while it is still locked.
    pub fn run_in_folder(
        self,
        task: &Task,
        mut invocation: Invocation,
        draw_report: impl Fn(&Path) + Sync,
    ) -> Result<Outcome> {
        let (run_options, process, observer) = (self.run, self.process, self.observer.clone());
        let (prepared, options, mut provenance) = self.prepare(task)?;
        let inputs = &provenance.inputs;
        let new_folder = || match &run_options.output {
            Some(path) => Destination::chosen(path, run_options.overwrite),
            None => {
                Destination::named_after(inputs.first().map_or("", |input| &input.path).as_ref())
            }
        };
        // Draws are read on the threads that will free them, so that the allocator reuses their memory.
        let (pool, target) = (thread_pool(process.threads)?, &*prepared.target);
        let (destination, mut stored) = pool.install(|| {
            Ok::<_, Error>(match task {
                Task::Run => (new_folder()?, Vec::new()),
                Task::Resume(folder, _) => {
                    let (destination, stored) = Destination::resumed(folder)?;
                    (destination, vec![stored])
                }
                Task::Merge(folders) => {
                    let shards = folders.iter().map(|folder| StoredRun::open(folder, None));
                    let shards = store::check_shards(shards.collect::<Result<_>>()?)?;
                    (new_folder()?, shards)
                }
            })
        })?;
        stored
            .first()
            .map_or(Ok(()), |first| first.check_inputs(inputs))?;
        destination.refuse_to_replace(inputs, &invocation.directory)?;
        let directory = Path::new(".").join(&invocation.directory);
        invocation.directory = directory.canonicalize().unwrap_or(directory);
        provenance.invocation = Some(invocation);

        let interval = process.checkpoint_every.map(Duration::from_secs_f64);
        let writer = CheckpointWriter::new(&destination, provenance, interval, &*observer);
        if let Task::Resume(_, Some(extension)) = task {
            let taken = snapshots_taken(&stored[0])?;
            stored[0].checkpoint.run_state.extend(*extension, taken)?;
            // The new end must reach the disk at once, so that a plain `resume` finds it.
            writer.checkpoint_soon();
        }
        observer.starting()?;
        let outcome = pool.install(|| {
            let mut run = match task {
                Task::Run => run::run_stored(target, &*prepared.planner, &options, &writer)?,
                Task::Resume(..) => run::resume(target, stored.remove(0), &options, &writer)?,
                Task::Merge(_) => run::merge(target, stored, &options, &writer)?,
            };
            let notes_before = run.summary.notes.len();
            let folder = writer.write(&mut run);
            run.summary.notes[notes_before..]
                .iter()
                .for_each(|note| observer.note(note));
            Ok(Outcome {
                summary: run.summary,
                folder,
            })
        });
        if let Ok(Outcome {
            folder: Ok(folder), ..
        }) = &outcome
        {
            pool.install(|| draw_report(folder));
        }
        if let Some(folder) = destination.folder() {
            store::unfinished_notice(folder).inspect(|notice| observer.warn(notice));
            if run_options
                .output
                .as_ref()
                .is_some_and(|chosen| chosen != folder)
            {
                observer.warn(&format!(
                    "The output folder was taken meanwhile, so the run is in {} instead.",
                    folder.display()
                ));
            }
        }
        outcome
    }

    fn prepare(self, task: &Task) -> Result<(Prepared, Options, Provenance)> {
        let Execution {
            target,
            run,
            process,
            observer,
            files,
            resources,
        } = self;
        (&mut process.clone() as &mut dyn options::Options).validate()?;
        let options = Options {
            chains: run.chains,
            backend: process.backend,
            device: process.device.clone(),
            shard: run.resolved_shard(),
            max_time: process.max_time.map(Duration::from_secs_f64),
            resources,
            ..Options::new(run.seed_or_random())
        };
        let stored = match task {
            Task::Run => None,
            Task::Resume(folder, _) => Some(folder),
            Task::Merge(folders) => folders.first(),
        };
        let deadline = options
            .max_time
            .and_then(|limit| options.started.checked_add(limit));
        let watcher = observer.clone();
        let mut context = Context {
            files,
            run,
            seed: options.seed,
            stored_settings: stored
                .map(|folder| store::read_summary(folder))
                .transpose()?
                .map(|summary| summary.settings),
            deadline,
            interrupt: Interrupt::when(move || {
                watcher.interrupted() || deadline.is_some_and(|end| Instant::now() >= end)
            }),
            observer: &*observer,
        };
        let prepared = target.prepare(&mut context)?;
        let [settings, facts] = [&prepared.settings, &prepared.facts]
            .map(|value| value.as_object().cloned().unwrap_or_default());
        let provenance = Provenance {
            invocation: None,
            inputs: context.files.inputs,
            settings,
            facts,
        };
        let precision = prepared.precision;
        Ok((
            prepared,
            Options {
                precision,
                ..options
            },
            provenance,
        ))
    }
}

/// The snapshots of this checkpoint, or of the finished result that it will replace if that has more.
fn snapshots_taken(stored: &StoredRun<Checkpoint>) -> Result<usize> {
    let (own, earlier) = (
        &stored.summary,
        store::read_summary(&store::enclosing_run(&stored.folder)?)?,
    );
    let identity = |run: &Summary| {
        (
            run.seed,
            run.invocation.as_ref().map(|given| given.words.clone()),
        )
    };
    let is_same_run = identity(own) == identity(&earlier);
    Ok(own
        .snapshots
        .max(if is_same_run { earlier.snapshots } else { 0 }))
}

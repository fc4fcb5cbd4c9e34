//! Runs, resumes and merges jobs.

use crate::job::Job;
use crate::targets::section_of;
use manychain_base::options::{COUNT, Options, POSITIVE};
use manychain_base::{Error, Result, options};
use manychain_host::job::{Execution, Files, Outcome, ProcessOptions, Task, stored_invocation};
use manychain_host::progress::{Observer, Unobserved};
use manychain_host::run::{Extension, Run, UNMERGED_SHARDS};
use manychain_host::{report, store};
use std::path::{Path, PathBuf};
use std::sync::Arc;

options! {
    /// Which run to go on with, and how far.
    pub struct ResumeOptions under "Run" {
        /// The run folder
        run: PathBuf => positional("RUN").required(),
        /// Go on until each chain has this many snapshots in all
        draws: Option<usize> => number("N", COUNT).excludes(&["steps", "target_ess"]),
        /// Go on until each chain has taken this many steps in all, warm-up included
        steps: Option<u64> => number("N", COUNT).alias("sweeps").excludes(&["target_ess"]),
        /// Go on until the run has converged with this effective sample size
        target_ess: Option<f64> => number("N", POSITIVE),
    }
}

options! {
    /// Which shards to pool, and where.
    pub struct MergeOptions under "Run" {
        /// The folders of all the shards, in any order
        runs: Vec<PathBuf> => positional("RUN").required(),
        /// The folder of the merged run
        output: PathBuf => value("DIR").short('o').required(),
        /// Replace the run that is in that folder, once the merge has finished
        overwrite: bool,
    }
}

/// Does jobs in this process. The default is silent, and picks its own device.
#[derive(Clone)]
pub struct Runner {
    /// The device, the threads and the time limit.
    pub process: ProcessOptions,
    /// It hears of progress, and may stop a run.
    pub observer: Arc<dyn Observer + Send>,
}

impl Default for Runner {
    fn default() -> Runner {
        Runner {
            process: ProcessOptions::default(),
            observer: Arc::new(Unobserved),
        }
    }
}

/// Draws the `report.html` of a run folder, and returns its path. `names` are the variables or
/// elements to plot. With none, it chooses up to 20.
pub fn draw_report(folder: impl AsRef<Path>, names: &[String]) -> Result<PathBuf> {
    report::draw(store::folder_of(folder.as_ref()), names, section_of)
}

impl Runner {
    /// Runs a job into a run folder, with checkpoints and a report.
    pub fn run(&self, job: &Job) -> Result<Outcome> {
        job.clone().options().validate()?;
        (self.execution(job, PathBuf::new())).run_in_folder(
            &Task::Run,
            job.invocation(),
            |folder| self.draw(folder),
        )
    }

    /// Runs a job in memory, and writes nothing.
    pub fn sample(&self, job: &Job) -> Result<Run> {
        job.clone().options().validate()?;
        self.execution(job, PathBuf::new()).run_in_memory()
    }

    /// Goes on with a run that was stopped or killed, or makes a finished one longer.
    pub fn resume(&self, options: &ResumeOptions) -> Result<Outcome> {
        (&mut options.clone() as &mut dyn Options).validate()?;
        let extension = (options.draws.map(Extension::Snapshots))
            .or(options.steps.map(Extension::Steps))
            .or(options.target_ess.map(Extension::TargetEss));
        let given = store::folder_of(&options.run);
        store::repair(given)?;
        let home = store::enclosing_run(given)?;
        let unfinished = store::unfinished(&home)?;
        let newest = unfinished.as_ref().unwrap_or(&home);
        let summary = store::read_summary(newest)?;
        if unfinished.is_some() {
            let (newest, home) = (newest.display(), home.display());
            self.observer.note(&format!(
                "Going on with {newest}, which replaces the result in {home} once it has finished."
            ));
        } else if extension.is_none() && store::is_finished(&home)? {
            self.observer
                .note("This run has ended. --draws, --steps or --target-ess make it longer.");
            if !store::report_path(&home).is_ok_and(|page| page.exists()) {
                self.draw(&home);
            }
            return Ok(Outcome {
                summary,
                folder: Ok(home),
            });
        }
        let shards = summary.settings.get(UNMERGED_SHARDS).cloned();
        if let (Some(Ok(runs)), None) = (shards.map(serde_json::from_value), extension) {
            return self.merge(&MergeOptions {
                runs,
                output: home,
                overwrite: true,
            });
        }
        self.again(newest, Task::Resume(newest.clone(), extension), |_| ())
    }

    /// Pools the shards of a run, with diagnostics across all of them.
    pub fn merge(&self, options: &MergeOptions) -> Result<Outcome> {
        (&mut options.clone() as &mut dyn Options).validate()?;
        let (output, mut folders) = (&options.output, Vec::new());
        for shard in options.runs.iter().map(|run| store::folder_of(run)) {
            store::unfinished_notice(shard).inspect(|notice| self.observer.warn(notice));
            let home = store::enclosing_run(shard)?.canonicalize();
            if home.is_ok_and(|home| output.canonicalize().is_ok_and(|output| output == home)) {
                let cause = "this is one of the shards. Choose another --output";
                return Err(Error::Input(format!("{}: {cause}", output.display())));
            }
            // A merge that is stopped stores these, and may be resumed from anywhere.
            folders.push(
                std::path::absolute(shard)
                    .map_err(|error| Error::Input(format!("{}: {error}", shard.display())))?,
            );
        }
        self.again(
            store::folder_of(&options.runs[0]),
            Task::Merge(folders),
            |job| {
                (job.run.output, job.run.overwrite) = (Some(output.clone()), options.overwrite);
            },
        )
    }

    /// Does a task with the job that `folder` stores.
    fn again(&self, folder: &Path, task: Task, adjust: impl FnOnce(&mut Job)) -> Result<Outcome> {
        let mut invocation = stored_invocation(folder)?;
        let mut job = Job::stored(&invocation).map_err(|cause| {
            Error::Input(format!(
                "{}: the run's job is damaged: {cause}",
                folder.display()
            ))
        })?;
        if matches!(task, Task::Resume(_, Some(_))) && !job.command.has_chains() {
            let (folder, name) = (folder.display(), job.command.name());
            return Err(Error::Input(format!(
                "{folder}: `{name}` runs no chains, so its result cannot be made longer"
            )));
        }
        invocation.job = job.invocation().job;
        adjust(&mut job);
        (self.execution(&job, invocation.directory.clone())).run_in_folder(
            &task,
            invocation,
            |folder| self.draw(folder),
        )
    }

    fn execution<'a>(&'a self, job: &'a Job, directory: PathBuf) -> Execution<'a> {
        Execution {
            target: job.command.target(),
            run: &job.run,
            process: &self.process,
            observer: self.observer.clone(),
            files: Files {
                directory,
                texts: Some(&job.texts),
                inputs: Vec::new(),
            },
            resources: Arc::default(),
        }
    }

    /// A stored run counts without its report.
    pub(crate) fn draw(&self, folder: &Path) {
        self.observer.warn(&match draw_report(folder, &[]) {
            Ok(page) if page.ends_with(store::REPORT_FILE) => return,
            Ok(page) => format!(
                "{} in the run folder is yours, so the report is {}.",
                store::REPORT_FILE,
                page.display()
            ),
            Err(error) => format!("The run is stored, but it has no report: {error}"),
        });
    }
}

//! Builds a typed task from named values, as the command line and Python have them.

use crate::config;
use crate::job::Job;
use crate::runner::{MergeOptions, ResumeOptions, Runner};
use crate::study::{
    CalibrateOptions, Calibration, CrossValidateOptions, CrossValidation, DataSet, DataSetOptions,
    Origin, folder_names,
};
use crate::targets::Command;
use manychain_base::options::{Entry, Options, Texts};
use manychain_base::{Result, options};
use manychain_host::job::{Outcome, ProcessOptions};
use manychain_host::progress::Observer;
use manychain_host::run::PackedRun;
use manychain_posterior::SampleOptions;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The options that a user gave, by name.
pub type Given = Vec<(String, Texts)>;

options! {
    /// What a front end shows.
    pub struct DisplayOptions under "Process" {
        /// Show no progress and no notes on standard error
        quiet: bool => short('q'),
        /// Print JSON in place of the table: for a run, the contents of summary.json
        json: bool,
    }
}

options! {
    pub struct ConfigOptions under "Run" {
        /// Take further options from this file. Those that are given directly win
        config: Option<PathBuf> => value("FILE"),
    }
}

enum Task {
    Run(Job, ConfigOptions),
    /// `sample`, which may have many data sets.
    Sample(Job, ConfigOptions, DataSetOptions),
    Calibrate(Job, CalibrateOptions),
    CrossValidate(Job, CrossValidateOptions),
    Resume(ResumeOptions),
    Merge(MergeOptions),
}

/// What a request has made.
pub enum Made {
    Run(Box<Outcome>),
    /// The name of each data set, and its run in a folder.
    Folders(Vec<PathBuf>, Vec<Result<Outcome>>),
    #[cfg_attr(not(feature = "python"), expect(dead_code))]
    Fits(Vec<Result<(PackedRun, Origin)>>),
    /// With its folder, if it has one.
    Calibration(Calibration, Result<Option<PathBuf>>),
    CrossValidation(CrossValidation),
}

pub struct Request {
    task: Task,
    process: ProcessOptions,
    pub display: DisplayOptions,
    /// Contents that are read in place of the files of these names.
    pub texts: BTreeMap<PathBuf, String>,
    /// Whether many fits, or a calibration, get no folder unless one is named.
    pub stays_in_memory: bool,
}

impl Task {
    /// The options of a job and a process that have no meaning for this task.
    fn unused(&self) -> &'static [&'static str] {
        const OF_STUDIES: [&str; 9] = [
            "output",
            "overwrite",
            "parameters_only",
            "store",
            "shard",
            "checkpoint_every",
            "dims",
            "coords",
            "observed",
        ];
        match self {
            Task::Run(job, _) if !job.command.has_chains() => {
                &["chains", "shard", "backend", "device", "checkpoint_every"]
            }
            Task::Calibrate(..) => &OF_STUDIES[1..],
            Task::CrossValidate(..) => &OF_STUDIES,
            _ => &[],
        }
    }
}

impl Options for Request {
    fn entries(&mut self) -> Vec<Entry<'_>> {
        let unused = self.task.unused();
        let mut groups: Vec<&mut dyn Options> = match &mut self.task {
            Task::Run(job, config) => vec![job, config],
            Task::Sample(job, config, sets) => vec![job, config, sets],
            Task::Calibrate(job, options) => vec![options, job],
            Task::CrossValidate(job, options) => vec![options, job],
            Task::Resume(options) => vec![options],
            Task::Merge(options) => vec![options],
        };
        groups.extend([&mut self.process as &mut dyn Options, &mut self.display]);
        let all = groups.into_iter().flat_map(|group| group.entries());
        all.filter(|entry| !unused.contains(&entry.spec.name))
            .collect()
    }
}

impl Request {
    fn new(task: Task, process: ProcessOptions) -> Request {
        Request {
            task,
            process,
            display: DisplayOptions::default(),
            texts: BTreeMap::new(),
            stays_in_memory: false,
        }
    }

    /// The defaults of a command that makes a result.
    pub fn named(command: &str) -> Option<Request> {
        let fit = Job::new(SampleOptions::default());
        let task = match command {
            "resume" => Task::Resume(ResumeOptions::default()),
            "merge" => Task::Merge(MergeOptions::default()),
            "sample" => Task::Sample(fit, ConfigOptions::default(), DataSetOptions::default()),
            "calibrate" => Task::Calibrate(fit, CalibrateOptions::default()),
            "cross-validate" => Task::CrossValidate(fit, CrossValidateOptions::default()),
            _ => Task::Run(Job::new(Command::named(command)?), ConfigOptions::default()),
        };
        Some(Request::new(task, ProcessOptions::default()))
    }

    /// Sets what was given, over any configuration file that it names.
    pub fn fill(&mut self, given: &Given, observer: &dyn Observer) -> Result<()> {
        let file = given
            .iter()
            .find(|(name, _)| name == "config")
            .and_then(|(_, texts)| texts.last());
        if let (Task::Run(job, _) | Task::Sample(job, ..), Some(path)) = (&self.task, file) {
            let (command, names) = (
                job.command.name(),
                Vec::from_iter(given.iter().map(|(name, _)| name.as_str())),
            );
            config::apply(path.as_ref(), command, self, &names, observer)?;
        }
        (given.iter()).try_for_each(|(name, texts)| (self as &mut dyn Options).set(name, texts))
    }

    pub fn carry_out(mut self, observer: Arc<dyn Observer + Send>) -> Result<Made> {
        (&mut self as &mut dyn Options).validate()?;
        let (process, mut texts) = (self.process, self.texts);
        let runner = Runner { process, observer };
        let is_stored = |job: &Job| job.run.output.is_some() || !self.stays_in_memory;
        let one = |outcome: Result<Outcome>| outcome.map(|outcome| Made::Run(Box::new(outcome)));
        match self.task {
            Task::Sample(job, _, DataSetOptions { data_sets }) if !data_sets.is_empty() => {
                let with_text = |path: PathBuf| DataSet {
                    text: texts.remove(&path),
                    path,
                };
                let sets = Vec::from_iter(data_sets.into_iter().map(with_text));
                let job = Job { texts, ..job };
                Ok(match is_stored(&job) {
                    true => Made::Folders(folder_names(&sets)?, runner.run_many(&job, &sets)?),
                    false => {
                        let pack = |(run, origin)| (PackedRun::new(run), origin);
                        Made::Fits(runner.sample_each(&job, &sets, pack)?)
                    }
                })
            }
            Task::Run(job, _) | Task::Sample(job, ..) => one(runner.run(&Job { texts, ..job })),
            Task::Calibrate(job, options) => {
                let folder = is_stored(&job)
                    .then(|| Calibration::folder_for(&job))
                    .transpose()?;
                let calibration = runner.calibrate(&Job { texts, ..job }, &options)?;
                let saved = folder.map(|folder| calibration.save(&folder).map(|()| folder));
                Ok(Made::Calibration(calibration, saved.transpose()))
            }
            Task::CrossValidate(job, options) => {
                (runner.cross_validate(&Job { texts, ..job }, &options)).map(Made::CrossValidation)
            }
            Task::Resume(options) => one(runner.resume(&options)),
            Task::Merge(options) => one(runner.merge(&options)),
        }
    }
}

impl Runner {
    /// Sets the options that a TOML or LoopSage file gives, in the job and in this runner.
    pub fn configure(&mut self, job: &mut Job, file: impl AsRef<Path>) -> Result<()> {
        let task = Task::Run(job.clone(), ConfigOptions::default());
        let mut request = Request::new(task, self.process.clone());
        config::apply(
            file.as_ref(),
            job.command.name(),
            &mut request,
            &[],
            &*self.observer,
        )?;
        if let Task::Run(configured, _) = request.task {
            (*job, self.process) = (configured, request.process);
        }
        Ok(())
    }
}

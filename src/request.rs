//! Builds a typed task from named values, as the command line and Python have them.

use crate::config;
use crate::job::Job;
use crate::runner::{MergeOptions, ResumeOptions, Runner};
use crate::targets::Command;
use manychain_base::options::{Entry, Options, Texts};
use manychain_base::{Result, options};
use manychain_host::job::{Outcome, ProcessOptions};
use manychain_host::progress::Observer;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The options that a user gave, by name.
pub type Given = Vec<(String, Texts)>;

options! {
    /// What a front end shows.
    pub struct DisplayOptions under "Process" {
        /// Show no progress and no notes on standard error
        quiet: bool => short('q'),
        /// Print the contents of summary.json in place of the table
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
    Resume(ResumeOptions),
    Merge(MergeOptions),
}

pub struct Request {
    task: Task,
    process: ProcessOptions,
    pub display: DisplayOptions,
}

impl Options for Request {
    fn entries(&mut self) -> Vec<Entry<'_>> {
        let own = match &mut self.task {
            Task::Run(job, config) => job.entries().into_iter().chain(config.entries()).collect(),
            Task::Resume(options) => options.entries(),
            Task::Merge(options) => options.entries(),
        };
        own.into_iter()
            .chain(self.process.entries())
            .chain(self.display.entries())
            .collect()
    }
}

impl Request {
    /// The defaults of `resume`, of `merge`, or of a command that samples.
    pub fn named(command: &str) -> Option<Request> {
        let task = match command {
            "resume" => Task::Resume(ResumeOptions::default()),
            "merge" => Task::Merge(MergeOptions::default()),
            _ => Task::Run(Job::new(Command::named(command)?), ConfigOptions::default()),
        };
        Some(Request {
            task,
            process: ProcessOptions::default(),
            display: DisplayOptions::default(),
        })
    }

    /// Sets what was given, over any configuration file that it names.
    pub fn fill(&mut self, given: &Given, observer: &dyn Observer) -> Result<()> {
        let file = given
            .iter()
            .find(|(name, _)| name == "config")
            .and_then(|(_, texts)| texts.last());
        if let (Task::Run(job, _), Some(path)) = (&self.task, file) {
            let (command, names) = (
                job.command.name(),
                Vec::from_iter(given.iter().map(|(name, _)| name.as_str())),
            );
            config::apply(path.as_ref(), command, self, &names, observer)?;
        }
        (given.iter()).try_for_each(|(name, texts)| (self as &mut dyn Options).set(name, texts))
    }

    pub fn carry_out(self, observer: Arc<dyn Observer + Send>) -> Result<Outcome> {
        let runner = Runner {
            process: self.process,
            observer,
        };
        match &self.task {
            Task::Run(job, _) => runner.run(job),
            Task::Resume(options) => runner.resume(options),
            Task::Merge(options) => runner.merge(options),
        }
    }
}

impl Runner {
    /// Sets the options that a TOML or LoopSage file gives, in the job and in this runner.
    pub fn configure(&mut self, job: &mut Job, file: impl AsRef<Path>) -> Result<()> {
        let task = Task::Run(job.clone(), ConfigOptions::default());
        let mut request = Request {
            task,
            process: self.process.clone(),
            display: DisplayOptions::default(),
        };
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

//! `sample --data-sets`: a run for each data set.

use super::batch::Batch;
use crate::job::Job;
use crate::runner::Runner;
use manychain_base::{Error, Result, options};
use manychain_host::job::Outcome;
use manychain_host::run::Run;
use manychain_host::store::{Destination, Invocation};
use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// A report takes longer than a small fit, and 2 MB. So more data sets than this get none.
const MAX_REPORTS: usize = 32;

options! {
    pub struct DataSetOptions under "Program" {
        /// Fit each of these data files, into a run folder of its name within the output folder.
        /// The defaults are then 32 chains and an effective sample size of 1000
        data_sets: Vec<PathBuf> => value("DATA.json").excludes(&["data", "shard"]),
    }
}

/// The data of one fit among many.
#[derive(Clone, Debug, PartialEq)]
pub struct DataSet {
    /// The file. Its name, without the extension, is that of the run's folder.
    pub path: PathBuf,
    /// Contents that are read in place of the file.
    pub text: Option<String>,
}

impl<P: Into<PathBuf>> From<P> for DataSet {
    fn from(path: P) -> DataSet {
        DataSet {
            path: path.into(),
            text: None,
        }
    }
}

/// The name of each data set's run folder. They must differ on any file system.
pub fn folder_names(data_sets: &[DataSet]) -> Result<Vec<PathBuf>> {
    let mut taken = HashSet::new();
    let name = |DataSet { path, .. }: &DataSet| {
        let is_packed = path
            .extension()
            .is_some_and(|end| end == "gz" || end == "xz");
        let plain = if is_packed {
            path.with_extension("")
        } else {
            path.clone()
        };
        let stem = plain
            .file_stem()
            .filter(|stem| *stem != "." && *stem != "..");
        match stem.filter(|stem| taken.insert(stem.to_string_lossy().to_lowercase())) {
            Some(stem) => Ok(stem.into()),
            None => Err(Error::Input(format!(
                "--data-sets: {} needs a name of its own, since its run folder is named after it",
                path.display()
            ))),
        }
    };
    data_sets.iter().map(name).collect()
}

/// `MODEL-ending`, or else the first of `MODEL-ending-2`, … that is free.
pub(super) fn new_folder(model: &Path, ending: &str) -> PathBuf {
    let stem = model
        .file_stem()
        .unwrap_or("manychain".as_ref())
        .to_string_lossy();
    let numbered = (2..).map(|number| format!("{stem}-{ending}-{number}"));
    let mut names = [format!("{stem}-{ending}")]
        .into_iter()
        .chain(numbered)
        .map(PathBuf::from);
    names
        .find(|path| path.symlink_metadata().is_err())
        .expect("the names never end")
}

impl DataSet {
    /// Zero for a file that cannot be read, which its own fit reports.
    fn bytes(&self) -> usize {
        let stored = || self.path.metadata().map_or(0, |file| file.len() as usize);
        self.text.as_ref().map_or_else(stored, String::len)
    }
}

impl<'a> Batch<'a> {
    fn of_data_sets(runner: &'a Runner, job: &Job, data_sets: &[DataSet]) -> Result<Batch<'a>> {
        let largest = data_sets.iter().map(DataSet::bytes).max();
        Ok(Batch::new(runner, job)?.sized_for(data_sets.len(), largest.unwrap_or(0)))
    }

    fn fit_data_set(&self, nth: usize, data: &DataSet) -> Result<(Run, Origin)> {
        let mut job = self.job(nth, data.path.clone(), data.text.clone());
        let (run, directory) = (self.fit(&job)?, self.directory.clone());
        job.texts.clear();
        Ok((run, Origin { job, directory }))
    }
}

/// What a fit's folder records of its job. Most fits in memory are never stored.
pub struct Origin {
    job: Job,
    directory: PathBuf,
}

impl Origin {
    pub fn record(&self, run: &mut Run) {
        run.summary.invocation = Some(Invocation {
            directory: self.directory.clone(),
            ..self.job.invocation()
        });
    }
}

impl Runner {
    /// Fits the job's Stan program to each data set, in memory. Each fit has its own tuning and
    /// verdict, and its own error if it fails. Fit `n`, from 0, has the job's seed plus `n`.
    pub fn sample_many(&self, job: &Job, data_sets: &[DataSet]) -> Result<Vec<Result<Run>>> {
        self.sample_each(job, data_sets, |(mut run, origin)| {
            origin.record(&mut run);
            run
        })
    }

    /// As [`Runner::sample_many`], with what `keep` makes of each run as it ends.
    pub(crate) fn sample_each<T: Send>(
        &self,
        job: &Job,
        data_sets: &[DataSet],
        keep: fn((Run, Origin)) -> T,
    ) -> Result<Vec<Result<T>>> {
        let batch = Batch::of_data_sets(self, job, data_sets)?;
        batch.each(data_sets.len(), |nth| {
            batch.fit_data_set(nth, &data_sets[nth]).map(keep)
        })
    }

    /// As [`Runner::sample_many`], into a run folder for each within the job's output folder.
    pub fn run_many(&self, job: &Job, data_sets: &[DataSet]) -> Result<Vec<Result<Outcome>>> {
        let (batch, names) = (
            Batch::of_data_sets(self, job, data_sets)?,
            folder_names(data_sets)?,
        );
        let default = || new_folder(&batch.options.program.model, "runs");
        let parent = job.run.output.clone().unwrap_or_else(default);
        let destination =
            |nth: usize| Destination::chosen(&parent.join(&names[nth]), job.run.overwrite);
        // A folder that is in the way is found before any work is done.
        (0..names.len()).try_for_each(|nth| destination(nth).map(drop))?;
        batch.each(names.len(), |nth| {
            let destination = destination(nth)?;
            let (mut run, origin) = batch.fit_data_set(nth, &data_sets[nth])?;
            origin.record(&mut run);
            destination.refuse_to_replace(&run.summary.inputs, Path::new(""))?;
            let folder = destination.write(&mut run);
            if let (Ok(folder), ..=MAX_REPORTS) = (&folder, names.len()) {
                self.draw(folder);
            }
            Ok(Outcome {
                summary: run.summary,
                folder,
            })
        })
    }
}

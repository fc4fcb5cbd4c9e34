//! The results of many fits. Their draws stay here until Python asks for them.

use super::raised;
use crate::study::Origin;
use crate::{Error, Outcome, Result, Summary, Traces};
use manychain_host::run::PackedRun;
use pyo3::exceptions::PyKeyError;
use pyo3::prelude::*;
use serde_json::json;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};

enum Fit {
    InMemory(Box<(PackedRun, Origin)>),
    InFolder(Box<Summary>, PathBuf),
    Failed(Error),
}

#[pyclass(frozen, module = "manychain._native")]
pub struct Fits(Mutex<Vec<Fit>>);

impl Fits {
    pub fn in_memory(runs: Vec<Result<(PackedRun, Origin)>>) -> Fits {
        let fit = |run: Result<_>| run.map_or_else(Fit::Failed, |run| Fit::InMemory(Box::new(run)));
        Fits(Mutex::new(runs.into_iter().map(fit).collect()))
    }

    pub fn in_folders(outcomes: Vec<Result<Outcome>>) -> Fits {
        let stored = |outcome: Outcome| Ok(Fit::InFolder(outcome.summary.into(), outcome.folder?));
        let fit = |outcome: Result<Outcome>| outcome.and_then(stored).unwrap_or_else(Fit::Failed);
        Fits(Mutex::new(outcomes.into_iter().map(fit).collect()))
    }

    fn all(&self) -> MutexGuard<'_, Vec<Fit>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The shape `[chain, draw, …]` of a variable, and its draws as `[element][draw][chain]` in f64.
fn draws_of(traces: &Traces, name: &str) -> PyResult<(Vec<usize>, Vec<u8>)> {
    let mut both = [Some(traces), traces.bulk.as_deref()].into_iter().flatten();
    let found = both.find_map(|traces| Some((traces, traces.variable(name)?)));
    let (traces, (variable, tables)) = found.ok_or_else(|| PyKeyError::new_err(name.to_owned()))?;
    let shape = [&[traces.chains(), traces.draws()], &variable.shape[..]].concat();
    Ok((
        shape,
        tables
            .iter()
            .flatten()
            .flat_map(|x| x.to_ne_bytes())
            .collect(),
    ))
}

#[pymethods]
impl Fits {
    /// A JSON list. Each fit has its verdict, its problems and these fields of each quantity, or
    /// else its error.
    fn figures(&self, columns: Vec<String>) -> String {
        let of_summary = |summary: &Summary| {
            let row = |quantity| {
                let fields = json!(quantity);
                Vec::from_iter(columns.iter().map(|column| fields[column].clone()))
            };
            let rows = Vec::from_iter(summary.quantities.iter().map(row));
            json!({"verdict": summary.verdict, "problems": summary.problems, "rows": rows})
        };
        let figures = |fit: &Fit| match fit {
            Fit::InMemory(run) => of_summary(run.0.summary()),
            Fit::InFolder(summary, _) => of_summary(summary),
            Fit::Failed(error) => json!({"error": error.to_string()}),
        };
        serde_json::Value::from_iter(self.all().iter().map(figures)).to_string()
    }

    /// The folder of a fit. One that is in memory is written to `spare` first.
    fn folder(&self, nth: usize, spare: PathBuf) -> PyResult<PathBuf> {
        match &mut self.all()[nth] {
            Fit::InMemory(fit) => fit.0.unpacked(|run| {
                fit.1.record(run);
                crate::save(run, spare).map_err(raised)
            }),
            Fit::InFolder(_, folder) => Ok(folder.clone()),
            Fit::Failed(error) => Err(raised(Error::Input(error.to_string()))),
        }
    }

    fn draws(&self, nth: usize, name: &str) -> PyResult<(Vec<usize>, Vec<u8>)> {
        match &mut self.all()[nth] {
            Fit::InMemory(run) => run.0.unpacked(|run| draws_of(&run.traces, name)),
            Fit::InFolder(_, folder) => {
                draws_of(&crate::read_traces(folder).map_err(raised)?, name)
            }
            Fit::Failed(error) => Err(raised(Error::Input(error.to_string()))),
        }
    }
}

//! The extension module `manychain._native`. The package in `python/` is built on it.

use crate::cli::{self, Call};
use manychain_base::Error;
use manychain_host::report::table;
use manychain_host::store;
use pyo3::exceptions::{PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

pyo3::create_exception!(
    manychain,
    InputError,
    PyValueError,
    "A fault in a program, its data or an option. The message names the place and the cause."
);

impl From<Error> for PyErr {
    fn from(error: Error) -> PyErr {
        match error {
            Error::Input(message) => InputError::new_err(message),
            Error::Device(message) | Error::Fatal(message) | Error::Interrupted(message) => {
                PyRuntimeError::new_err(message)
            }
            Error::Output { .. } => PyOSError::new_err(error.to_string()),
        }
    }
}

/// The progress as a label and a share, the new messages, and the run folder once there is one.
type News = (Option<(String, f64)>, Vec<String>, Option<PathBuf>);

/// A sampling command that runs in the background.
#[pyclass(frozen, name = "Call", module = "manychain._native")]
struct PythonCall(Arc<Call>);

#[pymethods]
impl PythonCall {
    #[new]
    fn new(words: Vec<OsString>) -> PyResult<PythonCall> {
        Ok(PythonCall(Call::start(words)?))
    }

    fn wait(&self, python: Python, milliseconds: u64) -> PyResult<News> {
        let news = python.detach(|| self.0.wait(Duration::from_millis(milliseconds)));
        let progress =
            (news.progress).map(|progress| (cli::progress_label(&progress), progress.done));
        Ok((progress, news.messages, news.outcome.transpose()?))
    }

    fn interrupt(&self) {
        self.0.interrupt();
    }
}

/// What `manychain summary` prints.
#[pyfunction]
fn describe(folder: PathBuf) -> PyResult<String> {
    let summary = store::read_summary(&folder)?;
    Ok(table::render(&summary, Some(&folder), table::DEFAULT_ROWS))
}

/// The command line, for the package's `manychain` script. It returns the exit status.
#[pyfunction]
fn command(python: Python, words: Vec<OsString>) -> u8 {
    let status = python.detach(|| cli::run(words));
    (0..=u8::MAX)
        .find(|&number| ExitCode::from(number) == status)
        .unwrap_or(1)
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("InputError", module.py().get_type::<InputError>())?;
    module.add_class::<PythonCall>()?;
    module.add_function(wrap_pyfunction!(describe, module)?)?;
    module.add_function(wrap_pyfunction!(command, module)?)
}

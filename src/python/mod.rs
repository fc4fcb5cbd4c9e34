//! The extension module `manychain._native`. The package in `python/` is built on it.

mod allocator;
mod fits;
mod json;

use crate::request::{Given, Made, Request};
use crate::{Error, Observer, Progress, Result};
use fits::Fits;
use manychain_base::options::{Arity, Options};
use manychain_host::progress::Bulletins;
use manychain_host::report::table;
use manychain_host::store;
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// As much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

pyo3::create_exception!(
    manychain,
    InputError,
    PyValueError,
    "A fault in a program, its data or an option. The message names the place and the cause."
);

fn raised(error: Error) -> PyErr {
    match error {
        Error::Input(message) | Error::TooLarge(message) => InputError::new_err(message),
        Error::Output { .. } => PyOSError::new_err(error.to_string()),
        _ => PyRuntimeError::new_err(error.to_string()),
    }
}

/// What has happened since Python last looked.
#[derive(Default)]
struct News {
    progress: Option<Progress>,
    messages: Vec<String>,
    outcome: Option<Result<Made>>,
}

#[derive(Default)]
struct Mailbox {
    news: Mutex<News>,
    ended: Condvar,
    interrupted: AtomicBool,
}

impl Mailbox {
    fn news(&self) -> MutexGuard<'_, News> {
        self.news.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Mailbox {
    fn progress(&self, progress: &Progress) {
        self.news().progress = Some(*progress);
    }

    fn info(&self, message: &str) {
        self.news().messages.push(message.to_owned());
    }

    fn note(&self, message: &str) {
        self.info(&format!("note: {message}"));
    }

    fn warn(&self, message: &str) {
        self.note(message);
    }

    fn interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }
}

fn request(command: &str) -> PyResult<Request> {
    Request::named(command).ok_or_else(|| PyValueError::new_err(command.to_owned()))
}

/// A bar's label, its share and the time left, and a line for a log if one is due.
type Shown = (String, f64, String, Option<String>);

/// The progress, the new messages, and the result once there is one.
type Update = (Option<Shown>, Vec<String>, Option<Py<PyAny>>);

/// A run is its folder. A study is its JSON, and a calibration has its table and its page too.
fn result(python: Python, made: Made) -> PyResult<Py<PyAny>> {
    match made {
        Made::Run(outcome) => outcome.folder.map_err(raised)?.into_py_any(python),
        Made::Folders(_, outcomes) => Fits::in_folders(outcomes).into_py_any(python),
        Made::Fits(runs) => Fits::in_memory(runs).into_py_any(python),
        Made::Calibration(result, folder) => {
            folder.map_err(raised)?;
            let json = serde_json::json!(result).to_string();
            (json, result.to_string(), result.page()).into_py_any(python)
        }
        Made::CrossValidation(result) => serde_json::json!(result).to_string().into_py_any(python),
    }
}

/// A job on a thread of its own, so that Python keeps its signals and its output.
#[pyclass(frozen, module = "manychain._native")]
struct Call {
    mailbox: Arc<Mailbox>,
    started: Instant,
    bulletins: Mutex<Bulletins>,
}

#[pymethods]
impl Call {
    #[new]
    fn new(command: &str, given: Given, texts: BTreeMap<PathBuf, String>) -> PyResult<Call> {
        let (mut request, mailbox) = (request(command)?, Arc::new(Mailbox::default()));
        request.fill(&given, &*mailbox).map_err(raised)?;
        (request.texts, request.stays_in_memory) = (texts, true);
        let own = mailbox.clone();
        std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(move || {
                let outcome = catch_unwind(AssertUnwindSafe(|| request.carry_out(own.clone())));
                let cause = "manychain met a fault of its own. Standard error has the place";
                own.news().outcome = Some(outcome.unwrap_or(Err(Error::Device(cause.to_owned()))));
                own.ended.notify_all();
            })?;
        Ok(Call {
            mailbox,
            started: Instant::now(),
            bulletins: Mutex::default(),
        })
    }

    /// Returns when the job has ended, or after this long.
    fn wait(&self, python: Python, milliseconds: u64) -> PyResult<Update> {
        let news = python.detach(|| {
            let longest = Duration::from_millis(milliseconds);
            let waited =
                (self.mailbox.ended).wait_timeout_while(self.mailbox.news(), longest, |news| {
                    news.outcome.is_none()
                });
            std::mem::take(&mut *waited.unwrap_or_else(PoisonError::into_inner).0)
        });
        let mut bulletins = (self.bulletins.lock()).unwrap_or_else(PoisonError::into_inner);
        let progress = news.progress.map(|progress| {
            let left = progress.left.map(|left| left.to_string());
            let line = bulletins.line(self.started.elapsed(), &progress);
            let label = table::progress_label(&progress);
            (label, progress.done, left.unwrap_or_default(), line)
        });
        let made = news.outcome.transpose().map_err(raised)?;
        let made = made.map(|made| result(python, made)).transpose()?;
        Ok((progress, news.messages, made))
    }

    /// Asks the run to stop and store what it has.
    fn interrupt(&self) {
        self.mailbox.interrupted.store(true, Ordering::Relaxed);
    }
}

/// Each option of a command: its name, whether it is a switch, and its choices.
#[pyfunction]
fn options(command: &str) -> PyResult<Vec<(&'static str, bool, Vec<OsString>)>> {
    let mut request = request(command)?;
    let described = request.entries().into_iter().map(|entry| {
        let choices = entry.field.choices().into_iter().map(|(name, _)| name);
        (
            entry.spec.name,
            entry.field.arity() == Arity::Switch,
            choices.collect(),
        )
    });
    Ok(described.collect())
}

/// What `manychain summary` prints, and the path of the report.
#[pyfunction]
fn describe(folder: PathBuf) -> PyResult<(String, PathBuf)> {
    let summary = store::read_summary(&folder).map_err(raised)?;
    Ok((
        table::render(&summary, Some(&folder), table::DEFAULT_ROWS),
        store::report_path(&folder)?,
    ))
}

/// The command line, for the package's `manychain` script. It returns the exit status.
#[pyfunction]
fn command(python: Python, words: Vec<OsString>) -> u8 {
    python.detach(|| crate::cli::run(words))
}

#[pymodule]
fn _native(module: &Bound<PyModule>) -> PyResult<()> {
    allocator::configure();
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add("InputError", module.py().get_type::<InputError>())?;
    module.add_class::<Call>()?;
    module.add_class::<Fits>()?;
    module.add_function(wrap_pyfunction!(options, module)?)?;
    module.add_function(wrap_pyfunction!(json::numbers_as_json, module)?)?;
    module.add_function(wrap_pyfunction!(describe, module)?)?;
    module.add_function(wrap_pyfunction!(command, module)?)
}

//! Gives a sampling command from within another program, such as Python.
//!
//! The command runs on a thread of its own, and leaves the process's signals, output and exit
//! status alone. The program asks how it stands.

use manychain_base::{Error, Result};
use manychain_host::progress::{Observer, Progress};
use std::cell::OnceCell;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

/// As much as a main thread has.
const STACK_BYTES: usize = 8 << 20;

thread_local! {
    static CURRENT: OnceCell<Arc<Call>> = const { OnceCell::new() };
}

/// A command that is under way.
#[derive(Default)]
pub struct Call {
    news: Mutex<News>,
    ended: Condvar,
    interrupted: AtomicBool,
    folder: OnceLock<PathBuf>,
}

/// What has happened since the last look.
#[derive(Default)]
pub struct News {
    pub progress: Option<Progress>,
    /// What the command would have written to standard error.
    pub messages: Vec<String>,
    /// The run folder, once the command has ended.
    pub outcome: Option<Result<PathBuf>>,
}

impl Call {
    /// `words` are the command line after the program's name.
    pub fn start(mut words: Vec<OsString>) -> Result<Arc<Call>> {
        words.insert(0, "manychain".into());
        let call = Arc::new(Call::default());
        let own = call.clone();
        let work = move || {
            CURRENT.with(|current| current.get_or_init(|| own.clone()).attempt(words));
        };
        (std::thread::Builder::new()
            .stack_size(STACK_BYTES)
            .spawn(work))
        .map_err(|error| Error::Device(format!("a thread could not start: {error}")))?;
        Ok(call)
    }

    /// Returns when the command has ended, or after this long.
    pub fn wait(&self, longest: Duration) -> News {
        let waited =
            (self.ended).wait_timeout_while(self.news(), longest, |news| news.outcome.is_none());
        std::mem::take(&mut waited.unwrap_or_else(PoisonError::into_inner).0)
    }

    /// Asks the run to stop and store what it has, as Ctrl-C does.
    pub fn interrupt(&self) {
        self.interrupted.store(true, Ordering::Relaxed);
    }

    /// The call that this thread serves, if it serves one.
    pub(super) fn current() -> Option<Arc<Call>> {
        CURRENT.with(|current| current.get().cloned())
    }

    /// Takes the place of printing the results.
    pub(super) fn stored(&self, folder: PathBuf) {
        self.folder.get_or_init(|| folder);
    }

    pub(super) fn tell(&self, message: &str) {
        self.news().messages.push(message.to_owned());
    }

    fn attempt(&self, words: Vec<OsString>) {
        let failed = |cause: &str| Error::Device(cause.to_owned());
        let outcome = std::panic::catch_unwind(|| super::attempt(words))
            .unwrap_or_else(|_| {
                Err(failed(
                    "manychain met a fault of its own. Standard error has the place",
                ))
            })
            .and_then(|_| {
                self.folder
                    .get()
                    .cloned()
                    .ok_or_else(|| failed("the command made no run"))
            });
        self.news().outcome = Some(outcome);
        self.ended.notify_all();
    }

    fn news(&self) -> MutexGuard<'_, News> {
        self.news.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Call {
    fn progress(&self, progress: &Progress) {
        self.news().progress = Some(*progress);
    }

    fn note(&self, message: &str) {
        self.tell(&format!("note: {message}"));
    }

    fn interrupted(&self) -> bool {
        self.interrupted.load(Ordering::Relaxed)
    }
}

//! Follows a run on standard error, and passes signals on to it.

use super::tell;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use manychain_base::{Error, Result};
use manychain_host::progress::{Observer, Phase, Progress};
use signal_hook::consts::signal::*;
use std::ffi::c_int;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};

/// The bar's length, in its own units.
const RESOLUTION: u64 = 1_000_000;

static SIGNALLED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// From here on, the signals that would end the process ask it to stop: see [`signalled`].
pub fn catch_signals() -> Result<()> {
    for signal in [SIGINT, SIGTERM].into_iter().chain(warnings()) {
        signal_hook::flag::register(signal, SIGNALLED.clone())
            .map_err(|error| Error::Device(format!("signals cannot be caught: {error}")))?;
    }
    Ok(())
}

pub fn signalled() -> bool {
    SIGNALLED.load(Ordering::Relaxed)
}

/// A closed terminal, a scheduler's notice, and the limit on CPU time. One that the process was
/// told to ignore, as `nohup` does with SIGHUP, stays ignored.
#[cfg(unix)]
fn warnings() -> impl Iterator<Item = c_int> {
    let is_heeded = |&signal: &c_int| {
        // SAFETY: zeros are a valid `sigaction`, and with no new action the call only reads.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(signal, std::ptr::null(), &mut action);
            action.sa_sigaction != libc::SIG_IGN
        }
    };
    [SIGHUP, SIGUSR1, SIGUSR2, SIGXCPU]
        .into_iter()
        .filter(is_heeded)
}

#[cfg(windows)]
fn warnings() -> impl Iterator<Item = c_int> {
    [SIGBREAK].into_iter()
}

/// A progress bar that is drawn only on a terminal, and cleared when dropped.
pub struct Terminal {
    bar: ProgressBar,
    quiet: bool,
}

impl Terminal {
    pub fn new(quiet: bool) -> Result<Terminal> {
        catch_signals()?;
        let bar = match quiet {
            true => ProgressBar::hidden(),
            false => ProgressBar::new(RESOLUTION),
        };
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%  {eta:>3} left");
        let bar = bar.with_style(style.expect("the template is valid"));
        Ok(Terminal {
            bar: bar.with_finish(ProgressFinish::AndClear),
            quiet,
        })
    }
}

impl Observer for Terminal {
    fn progress(&self, progress: &Progress) {
        self.bar
            .update(|state| state.set_pos((progress.done * RESOLUTION as f64) as u64));
        self.bar.set_message(label(progress));
    }

    fn note(&self, message: &str) {
        if !self.quiet {
            self.bar.suspend(|| tell(&format!("note: {message}")));
        }
    }

    fn interrupted(&self) -> bool {
        signalled()
    }
}

/// What stands before the bar.
pub fn label(progress: &Progress) -> String {
    let phase = match progress.phase {
        Phase::Cooling => "cooling",
        Phase::Tuning => "tuning",
        Phase::Tempering => "tempering",
        Phase::BurnIn => "burn-in",
        Phase::Sampling => "sampling",
        Phase::Summarising => "summarising",
    };
    format!(
        "{phase:<11} T {:<6} acceptance {:.2}",
        super::number::significant(progress.temperature, 3),
        progress.acceptance
    )
}

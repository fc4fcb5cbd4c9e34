//! Follows a run on standard error, and passes signals on to it.

use super::tell;
use crate::run::{Observer, Phase, Progress};
use crate::{Error, Result};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use signal_hook::consts::{SIGINT, SIGTERM};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The bar's length, in its own units.
const RESOLUTION: u64 = 1_000_000;

/// A progress bar that is drawn only on a terminal, and cleared when dropped.
pub struct Terminal {
    bar: ProgressBar,
    quiet: bool,
    signalled: Arc<AtomicBool>,
}

impl Terminal {
    /// From here on, Ctrl-C and SIGTERM ask the run to stop, and no longer end the process.
    pub fn new(quiet: bool) -> Result<Terminal> {
        let signalled = Arc::new(AtomicBool::new(false));
        for signal in [SIGINT, SIGTERM] {
            signal_hook::flag::register(signal, signalled.clone())
                .map_err(|error| Error::Device(format!("signals cannot be caught: {error}")))?;
        }
        let bar = match quiet {
            true => ProgressBar::hidden(),
            false => ProgressBar::new(RESOLUTION),
        };
        let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%  {eta:>3} left");
        let bar = bar.with_style(style.expect("the template is valid"));
        Ok(Terminal {
            bar: bar.with_finish(ProgressFinish::AndClear),
            quiet,
            signalled,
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
        self.signalled.load(Ordering::Relaxed)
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

//! How a caller follows a run, and stops it.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Cooling,
    Tuning,
    BurnIn,
    Sampling,
    /// The chains have stopped, and the statistics are being computed.
    Summarising,
}

/// Where a run stands after a leg.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    pub phase: Phase,
    pub temperature: f64,
    /// The mean over the last leg.
    pub acceptance: f64,
    /// The share of the work that is done. It falls back if the run turns out to need more.
    pub done: f64,
}

pub trait Observer: Sync {
    fn progress(&self, _progress: &Progress) {}

    /// Something that the host decided by itself. The summary keeps it too.
    fn note(&self, _message: &str) {}

    /// Asked before each leg. Once it is true, the run ends with a summary of what exists.
    fn interrupted(&self) -> bool {
        false
    }
}

/// Lets a run go to its end in silence.
pub struct Unobserved;

impl Observer for Unobserved {}

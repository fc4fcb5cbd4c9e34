//! How a caller follows a run, stores it as it goes, and stops it.

#![deny(missing_docs)]

use serde::{Deserialize, Serialize};

/// A part of a run. The run folder's `history/phase` holds these numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    /// The temperature is falling to its final value.
    Cooling = 0,
    /// The ensemble is adapting its own settings.
    Tuning = 1,
    /// The rungs of a ladder are being placed.
    Tempering = 2,
    /// The chains are running with fixed settings, unrecorded.
    BurnIn = 3,
    /// The chains are taking snapshots.
    Sampling = 4,
    /// The chains have stopped, and the statistics are being computed.
    Summarising = 5,
}

/// Where a run stands after a segment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Progress {
    /// The current phase.
    pub phase: Phase,
    /// The current temperature.
    pub temperature: f64,
    /// The mean acceptance over the last segment.
    pub acceptance: f64,
    /// The share of the work that is done. It falls back if the run turns out to need more.
    pub done: f64,
}

/// Follows a run, and can stop it. Every method has a default that does nothing.
pub trait Observer: Sync {
    /// Called after each segment.
    fn progress(&self, _progress: &Progress) {}

    /// Something that the host decided by itself. The summary keeps it too.
    fn note(&self, _message: &str) {}

    /// What was read from the inputs, before the run.
    fn info(&self, _message: &str) {}

    /// Something about the user's files, which even a quiet front end should show.
    fn warn(&self, _message: &str) {}

    /// Called before the first write. Until then, a signal may simply end the process.
    fn starting(&self) -> manychain_base::Result<()> {
        Ok(())
    }

    /// Asked before each segment. Once it is true, the run ends with a summary of what exists.
    fn interrupted(&self) -> bool {
        false
    }

    /// Asked before each segment. If it is true, the run takes a checkpoint.
    fn wants_checkpoint(&self) -> bool {
        false
    }
}

/// Lets a run go to its end in silence.
pub struct Unobserved;

impl Observer for Unobserved {}

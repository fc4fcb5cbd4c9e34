//! The one error type. Its variants are the causes that a caller treats differently.

#![deny(missing_docs)]

use std::path::PathBuf;

/// Why a job could not be done. Every message is complete, and fit to show to a user.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user can fix it: an option or an input file. The message names the place and the cause.
    #[error("{0}")]
    Input(String),
    /// The job does not fit this device. Fewer chains or another device may do.
    #[error("{0}")]
    TooLarge(String),
    /// A device is missing or lost, or its work failed a check.
    #[error("{0}")]
    Device(String),
    /// The target's own program ended the run, by `fatal_error` or a loop without end.
    #[error("{0}")]
    Fatal(String),
    /// A signal or the time limit cut a computation short, before there was anything to store.
    #[error("{0}")]
    Interrupted(String),
    /// An output could not be written.
    #[error("{}: {source}", path.display())]
    Output {
        /// The file or folder.
        path: PathBuf,
        /// What the system said.
        source: std::io::Error,
    },
}

/// The result of anything in this library that can fail.
pub type Result<T> = std::result::Result<T, Error>;

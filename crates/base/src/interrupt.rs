//! Lets a signal or a time limit reach into a long computation.
//!
//! A run normally stops between two steps, and loses nothing. Only if the step in hand has not
//! ended after a grace period is it abandoned.

#![deny(missing_docs)]

use crate::{Error, Result};
use std::fmt;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

const GRACE: Duration = Duration::from_secs(2);

/// Tells a long computation when to give up. The default never does.
#[derive(Clone, Default)]
pub struct Interrupt(Option<Arc<Watch>>);

struct Watch {
    is_requested: Box<dyn Fn() -> bool + Send + Sync>,
    /// When the request was first seen.
    since: OnceLock<Instant>,
}

impl Interrupt {
    /// Once `is_requested` is true, it must stay so.
    pub fn when(is_requested: impl Fn() -> bool + Send + Sync + 'static) -> Interrupt {
        Interrupt(Some(Arc::new(Watch {
            is_requested: Box::new(is_requested),
            since: OnceLock::new(),
        })))
    }

    /// Whether work is to be abandoned. Once true it stays true, so whoever finds it false after a
    /// computation knows that no part of that was cut short.
    pub fn is_due(&self) -> bool {
        self.0.as_ref().is_some_and(|watch| {
            (watch.is_requested)() && watch.since.get_or_init(Instant::now).elapsed() >= GRACE
        })
    }

    /// Fails if work is to be abandoned.
    pub fn check(&self) -> Result<()> {
        let cause = "a signal or the time limit stopped the program while it was being evaluated";
        match self.is_due() {
            true => Err(Error::Interrupted(cause.to_owned())),
            false => Ok(()),
        }
    }
}

impl fmt::Debug for Interrupt {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str("Interrupt")
    }
}

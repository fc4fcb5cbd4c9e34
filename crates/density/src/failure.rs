//! The ways in which running or compiling a program can fail.

use super::program::{Program, Site, Value};

/// Why a program stopped or cannot be compiled, and where.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub site: Site,
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// A requirement failed, with this evidence.
    Required(Vec<f64>),
    /// An array would have these extents: one is negative, or they hold too many elements.
    Extents(Vec<f64>),
    /// A `while` loop had not ended after so many operations.
    Endless(u64),
    /// The loops took too many trips in all.
    TooManyTrips,
    Interrupted,
    /// A term of the target had this value. Only `Machine::run_finite` reports it.
    NonFinite(f64),
    /// An index that nothing checked fell outside its array.
    OutOfBounds,
    /// An index, size, loop bound or procedure depends on the input, so chains cannot share it.
    NotLockstep,
}

impl Program {
    /// A failure at the place that `value` came from.
    pub(super) fn failure(&self, value: Value, cause: Cause) -> Failure {
        let site = self.values[value.0 as usize].site;
        Failure { site, cause }
    }
}

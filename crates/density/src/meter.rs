//! Counts the work of one run of a program, and ends a run that passes a limit or is interrupted.

use super::failure::Cause;
use super::program::Block;
use manychain_base::Interrupt;

/// The most loop trips in one run.
pub const MAX_TRIPS: u64 = 1 << 31;

/// The most operations in one `while` loop, for a program that runs once.
pub const MAX_WHILE_OPERATIONS: u64 = 1 << 30;
/// The same for a program that runs at every step or draw. Either takes a few seconds.
pub const MAX_WHILE_OPERATIONS_PER_DRAW: u64 = 1 << 28;

/// A trip of a `while` loop counts as this many operations, beside those of its body.
const WHILE_TRIP_COST: u64 = 32;

/// The operations between two checks of the limits.
const CHECK_INTERVAL: u64 = 1 << 16;

pub(super) struct Meter<'p> {
    interrupt: &'p Interrupt,
    while_limit: u64,
    trips: u64,
    operations: u64,
    next_check: u64,
    /// The open `while` loops, and the operations at which the outermost is taken to be endless.
    open_whiles: u32,
    deadline: u64,
}

impl<'p> Meter<'p> {
    pub fn new(interrupt: &'p Interrupt, while_limit: u64) -> Meter<'p> {
        Meter {
            interrupt,
            while_limit,
            trips: 0,
            operations: 0,
            next_check: CHECK_INTERVAL,
            open_whiles: 0,
            deadline: u64::MAX,
        }
    }

    pub fn enter_while(&mut self) {
        if self.open_whiles == 0 {
            self.deadline = self.operations + self.while_limit;
        }
        self.open_whiles += 1;
    }

    pub fn leave_while(&mut self) {
        self.open_whiles -= 1;
    }

    /// Counts one trip through a loop's body.
    #[inline(always)]
    pub fn trip(&mut self, body: &Block, is_while: bool) -> Result<(), Cause> {
        self.trips += 1;
        self.operations += 1 + body.len() as u64 + WHILE_TRIP_COST * u64::from(is_while);
        match self.operations < self.next_check {
            true => Ok(()),
            false => self.check_limits(),
        }
    }

    /// Counts the trips of an empty loop, which is not run.
    pub fn skip(&mut self, trips: f64) -> Result<(), Cause> {
        self.trips = self.trips.saturating_add(trips as u64);
        match self.trips <= MAX_TRIPS {
            true => Ok(()),
            false => Err(Cause::TooManyTrips),
        }
    }

    /// After a failure, the limit applies afresh to the chains that are left.
    #[cold]
    fn check_limits(&mut self) -> Result<(), Cause> {
        self.next_check = self.operations + CHECK_INTERVAL;
        if self.interrupt.is_due() {
            Err(Cause::Interrupted)
        } else if self.open_whiles > 0 && self.operations > self.deadline {
            self.deadline = self.operations + self.while_limit;
            Err(Cause::Endless(self.while_limit))
        } else if self.trips > MAX_TRIPS {
            self.trips = 0;
            Err(Cause::TooManyTrips)
        } else {
            Ok(())
        }
    }
}

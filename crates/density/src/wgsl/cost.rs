//! What generated code costs its slowest thread. These counts cut dispatches and choose a layout.

use std::iter::Sum;
use std::ops::{Add, Mul};

/// Rough times on a full card, in clock cycles.
const OPERATION: f64 = 6.0;
const ACCESS: f64 = 40.0;
const BARRIER: f64 = 150.0;
/// The longest that a loop iteration is taken to last: a microsecond.
const LONGEST_ITERATION: f64 = 1500.0;
/// The steps that a solve is taken to need, besides one for each time.
const USUAL_STEPS: u64 = 64;

/// The work of one thread.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Cost {
    /// An upper bound on loop iterations. Leaving a loop counts as one.
    pub iterations: u64,
    /// Loads from buffers, and stores to them.
    pub accesses: f64,
    pub cycles: f64,
}

impl Cost {
    pub const ITERATION: Cost = Cost {
        iterations: 1,
        accesses: 0.0,
        cycles: OPERATION,
    };
    pub const BARRIER: Cost = Cost {
        iterations: 0,
        accesses: 0.0,
        cycles: BARRIER,
    };

    pub fn operations(count: f64) -> Cost {
        Cost {
            cycles: count * OPERATION,
            ..Cost::default()
        }
    }

    pub fn accesses(count: f64) -> Cost {
        Cost {
            iterations: 0,
            accesses: count,
            cycles: count * ACCESS,
        }
    }

    /// A loop of so many trips with this body.
    pub fn repeated(self, trips: u64) -> Cost {
        (self + Cost::ITERATION) * trips + Cost::ITERATION
    }

    /// A loop over some items that threads share, with so many accesses for each.
    pub fn shared(items: usize, threads: usize, accesses: f64) -> Cost {
        (Cost::accesses(accesses) + Cost::operations(accesses))
            .repeated(items.div_ceil(threads) as u64)
    }

    /// A solve for so many times, with a state and sensitivities of this width. Its iterations are
    /// those at the bound on its steps, and a long step counts as several.
    pub fn solve(function: Cost, width: usize, times: u64, bound: u64) -> Cost {
        let mut step = function * 6 + Cost::operations(30.0 * width as f64 + 60.0);
        step.iterations = (step.cycles / LONGEST_ITERATION) as u64;
        let rest = function * 2 + Cost::accesses(width as f64).repeated(times + 1);
        Cost {
            iterations: (step.repeated(bound + times) + rest).iterations,
            ..step.repeated(USUAL_STEPS + times) + rest
        }
    }

    /// One `workgroup_sum`, or half a `workgroup_scan`: see `shaders/workgroup.wgsl`.
    pub fn reduction(threads: usize) -> Cost {
        let (block, term) = (threads.min(16), Cost::operations(1.0));
        match threads {
            1 => Cost::default(),
            _ => {
                term.repeated((threads / block) as u64)
                    + term.repeated(block as u64)
                    + Cost::BARRIER * 2
            }
        }
    }
}

impl Add for Cost {
    type Output = Cost;

    fn add(self, other: Cost) -> Cost {
        Cost {
            iterations: self.iterations.saturating_add(other.iterations),
            accesses: self.accesses + other.accesses,
            cycles: self.cycles + other.cycles,
        }
    }
}

impl Mul<u64> for Cost {
    type Output = Cost;

    fn mul(self, times: u64) -> Cost {
        Cost {
            iterations: self.iterations.saturating_mul(times),
            accesses: self.accesses * times as f64,
            cycles: self.cycles * times as f64,
        }
    }
}

impl Sum for Cost {
    fn sum<I: Iterator<Item = Cost>>(costs: I) -> Cost {
        costs.fold(Cost::default(), Add::add)
    }
}

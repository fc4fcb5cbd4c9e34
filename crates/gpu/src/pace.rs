//! How much work goes into one submission.
//!
//! Operating systems kill GPU work that runs for a second or two, sometimes without an error. So a
//! submission is sized to take 50 ms, at the speed of those before it.

use std::time::Duration;

pub const TARGET_TIME: Duration = Duration::from_millis(50);
/// No budget is smaller, so work that can be cut this fine always fits.
pub const MIN_BUDGET: u32 = 64;
/// The largest factor by which the allowance grows after one submission.
const MAX_GROWTH: f64 = 8.0;

/// The loop iterations that fill one submission.
#[derive(Clone, Copy, Debug)]
pub struct Pacer {
    pub allowance: u32,
    ceiling: u32,
}

impl Pacer {
    pub const INITIAL: Pacer = Pacer {
        allowance: 4 * MIN_BUDGET,
        ceiling: 1 << 30,
    };

    /// The allowance stays at or below this from now on.
    pub fn cap(&mut self, iterations: u32) {
        self.ceiling = iterations.clamp(MIN_BUDGET, self.ceiling);
        self.allowance = self.allowance.min(self.ceiling);
    }

    pub fn observe(&mut self, cost: u64, took: Duration) {
        let fitting = cost as f64 * TARGET_TIME.div_duration_f64(took).min(MAX_GROWTH);
        let fitting = (fitting as u32).clamp(MIN_BUDGET, self.ceiling);
        // A short submission is mostly latency, so it never lowers the allowance.
        if took > TARGET_TIME || fitting > self.allowance {
            self.allowance = fitting;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_allowance_settles_at_fifty_milliseconds_of_work() {
        let mut pace = Pacer::INITIAL;
        for (micros_each, settled) in [(1, 50_000), (20, 2_500), (10_000, MIN_BUDGET)] {
            for _ in 0..4 {
                let cost = u64::from(pace.allowance);
                pace.observe(cost, Duration::from_micros(cost * micros_each));
            }
            assert!(pace.allowance.abs_diff(settled) <= 1, "{pace:?}");
        }
    }
}

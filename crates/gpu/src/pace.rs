//! How much work goes into one submission.
//!
//! Operating systems kill GPU work that runs for a second or two, sometimes without a word. So
//! a submission aims at 50 ms, by the pace of those before it.

use std::time::Duration;

const AIM: Duration = Duration::from_millis(50);
/// No budget is smaller, so work that can be cut this fine always fits.
pub const MIN_BUDGET: u32 = 64;
/// One quick submission justifies at most this many times its work in the next.
const GROWTH: f64 = 8.0;

/// The loop iterations that fill one submission.
#[derive(Clone, Copy, Debug)]
pub struct Pace {
    pub allowance: u32,
}

impl Pace {
    pub const CAUTIOUS: Pace = Pace {
        allowance: 4 * MIN_BUDGET,
    };

    pub fn observe(&mut self, cost: u64, took: Duration) {
        let fitting = cost as f64 * AIM.div_duration_f64(took).min(GROWTH);
        let fitting = (fitting as u32).clamp(MIN_BUDGET, 1 << 30);
        // A short submission is mostly latency, so it says nothing against a larger allowance.
        if took > AIM || fitting > self.allowance {
            self.allowance = fitting;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_allowance_settles_at_fifty_milliseconds_of_work() {
        let mut pace = Pace::CAUTIOUS;
        for (micros_each, settled) in [(1, 50_000), (20, 2_500), (10_000, MIN_BUDGET)] {
            for _ in 0..4 {
                let cost = u64::from(pace.allowance);
                pace.observe(cost, Duration::from_micros(cost * micros_each));
            }
            assert!(pace.allowance.abs_diff(settled) <= 1, "{pace:?}");
        }
    }
}

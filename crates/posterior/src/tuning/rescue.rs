//! Brings in the chains that the others' tuning would leave stuck.
//!
//! A chain far down a funnel is as high in density as any, but it needs tiny steps, along a curved
//! valley. With trajectories that suit the others it only diffuses, and with their step size it
//! stands still and passes for a mode. So for a few rounds the trajectories suit it instead.

use manychain_host::stats::Class;
use serde::{Deserialize, Serialize};
use std::f64::consts::TAU;

/// Whoever is still out after so many rounds is in a heavy tail, a funnel's neck or another mode.
const MAX_ROUNDS: u32 = 6;
/// Two periods of the others' motion.
const DURATION: f64 = 2.0 * TAU;
const MAX_LENGTH: f64 = 256.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rescue {
    pub chains: Vec<usize>,
    /// The leapfrog steps that the slowest of them needs.
    pub length: f64,
    rounds: u32,
}

impl Rescue {
    /// Picks the chains to bring in during the next round.
    pub fn pick(&mut self, classes: &[Class]) {
        let lags = |&chain: &usize| matches!(classes[chain], Class::Outlying | Class::Slow);
        self.chains.clear();
        if self.rounds < MAX_ROUNDS {
            self.chains.extend((0..classes.len()).filter(lags));
            self.rounds += u32::from(!self.chains.is_empty());
        }
    }

    pub fn keep_pace(&mut self, own_step_sizes: &[f64]) {
        let sizes = (self.chains.iter()).filter_map(|&chain| own_step_sizes.get(chain));
        let lengths = sizes.map(|size| DURATION / size);
        self.length = lengths.fold(0.0, f64::max).min(MAX_LENGTH);
    }
}

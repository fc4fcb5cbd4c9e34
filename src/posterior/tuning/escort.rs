//! Brings in the chains that the others' tuning would leave stuck.
//!
//! A chain far down a funnel is as high in density as any, but it needs tiny steps, along a curved
//! valley. With trajectories that suit the others it only diffuses, and with their step size it
//! stands still and passes for a mode. So for a few rounds the trajectories suit it instead.

use super::stragglers::{centre_and_spread, median};
use crate::posterior::kernel::Points;
use serde::{Deserialize, Serialize};
use std::f64::consts::TAU;

/// Whoever is still out after so many rounds is in a heavy tail, a funnel's neck or another mode.
const MOST_ROUNDS: u32 = 6;
/// Two periods of the others' motion.
const DURATION: f64 = 2.0 * TAU;
const LONGEST: f64 = 256.0;
/// A chain lags if it moves this many times less freely than the median one,
const LAG: f64 = 3.0;
/// or lies this many robust standard deviations out on some axis.
const FAR: f64 = 10.0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Escort {
    pub chains: Vec<usize>,
    /// The leapfrog steps that the slowest of them needs.
    pub length: f64,
    rounds: u32,
    /// How freely each chain has moved, summed over this round.
    freedom: Vec<f64>,
}

impl Escort {
    /// Takes the chains' own step sizes, or their acceptances if they share one.
    pub fn watch(&mut self, freedom: &[f64]) {
        self.freedom.resize(freedom.len(), 0.0);
        (self.freedom.iter_mut().zip(freedom)).for_each(|(sum, x)| *sum += x);
    }

    /// Ends a round, and picks whom to escort in the next from among the `arrived`.
    pub fn end_round(&mut self, points: &Points, arrived: &[usize], is_approach: bool) {
        let freedom = std::mem::take(&mut self.freedom);
        self.chains.clear();
        if arrived.is_empty() || self.rounds == MOST_ROUNDS {
            return;
        }
        let usual = median(arrived.iter().map(|&chain| freedom[chain]));
        let mut lags = Vec::from_iter(freedom.iter().map(|own| LAG * own < usual));
        for axis in (points.positions.chunks_exact(freedom.len())).filter(|_| is_approach) {
            let (centre, spread) = centre_and_spread(arrived.iter().map(|&chain| axis[chain]));
            (arrived.iter())
                .for_each(|&chain| lags[chain] |= (axis[chain] - centre).abs() > FAR * spread);
        }
        self.chains
            .extend(arrived.iter().filter(|&&chain| lags[chain]));
        self.rounds += u32::from(!self.chains.is_empty());
    }

    pub fn keep_pace(&mut self, own_step_sizes: &[f64]) {
        let sizes = (self.chains.iter()).filter_map(|&chain| own_step_sizes.get(chain));
        let lengths = sizes.map(|size| DURATION / size);
        self.length = lengths.fold(0.0, f64::max).min(LONGEST);
    }
}

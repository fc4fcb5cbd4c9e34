//! The reference distribution q, at the hot end of a ladder.
//!
//! A posterior may be improper at β = 0. So the rung at β samples π^β·q^w, where q is a normalised
//! diagonal normal, and the reference weight is w = 1 − β/β_cold.

use crate::points::Points;
use manychain_base::rng::Stream;
use manychain_host::stats::{centre_and_spread, mean_and_deviation, range};
use serde::{Deserialize, Serialize};
use std::f64::consts::TAU;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    pub means: Vec<f64>,
    pub deviations: Vec<f64>,
}

impl Reference {
    /// Wider than the chains, so as to reach modes that none has found. Widening costs rungs in
    /// proportion to √d, so in many dimensions there is less of it.
    pub fn around(points: &Points) -> Reference {
        let chains = points.log_densities.len();
        let max = (12.0 / ((points.positions.len() / chains) as f64).sqrt()).exp();
        let of_axis = |axis: &[f64]| {
            let (mut mean, mut deviation) = mean_and_deviation(axis);
            let (low, high) = range(axis);
            // A mode that few chains have found must be covered as well as the others.
            if high - low > 12.0 * centre_and_spread(axis.iter().copied()).1 {
                (mean, deviation) = (low.midpoint(high), (high - low) / 2.0);
            }
            let pooled = deviation.clamp(1e-12, 1e12);
            (mean, pooled * (3.0 / pooled).max(2.0).min(max))
        };
        let (means, deviations) = points.positions.chunks_exact(chains).map(of_axis).unzip();
        Reference { means, deviations }
    }

    pub fn log_density(&self, position: impl Iterator<Item = f64>) -> f64 {
        let axes = position.zip(&self.means).zip(&self.deviations);
        axes.map(|((x, mean), deviation)| -0.5 * ((x - mean) / deviation).powi(2))
            .sum()
    }

    /// The normalising term that [`Reference::log_density`] leaves out.
    pub fn constant(&self) -> f64 {
        let term = |deviation: &f64| -(deviation * TAU.sqrt()).ln();
        self.deviations.iter().map(term).sum()
    }

    pub fn precisions(&self) -> impl Iterator<Item = f64> {
        self.deviations.iter().map(|deviation| deviation.powi(-2))
    }

    pub fn gradient(&self, axis: usize, x: f64) -> f64 {
        (self.means[axis] - x) / self.deviations[axis].powi(2)
    }

    pub fn draw(&self, axis: usize, stream: &mut Stream<u32>) -> f64 {
        let normal = (-2.0 * stream.uniform().ln()).sqrt() * (TAU * stream.uniform()).cos();
        self.means[axis] + self.deviations[axis] * normal
    }
}

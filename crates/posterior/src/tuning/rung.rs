//! The step size, the trajectory length and the metric of the chains at one temperature.

use super::TuningConfig;
use super::schedule::RoundResult;
use crate::metric::{self, Metric, Pool, Shape};
use crate::points::{Measurement, Points};
use manychain_host::stats::{mean, median};
use serde::{Deserialize, Serialize};
use std::f64::consts::{E, FRAC_PI_2, SQRT_2};

/// A posterior whose widest direction is narrower than this, in the metric, is nearly normal.
const SIMPLE_WIDTH: f64 = 1.4;
/// Chains are near the posterior once their [excess spread](Shape::excess_spread) is below this.
const NEAR_SPREAD: f64 = 1.25;

/// While most trajectories are accepted, the step size stays above this. A jump in the density
/// rejects some at any step size, so shorter steps would only raise the acceptance by not moving.
const SHORTEST_USEFUL_STEP: f64 = 0.005;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tuner {
    pub beta: f64,
    pub metric: Metric,
    /// Chains have their own during the approach, and this is their median.
    pub step_size: f64,
    shape: Shape,
    pool: Pool,
    /// The median log density after each pooled step of this round, and the last round's mean of
    /// those.
    heights: Vec<f64>,
    last_height: Option<f64>,
    log_step_sizes: Vec<f64>,
}

impl Tuner {
    /// Starts from scales at which a typical gradient is of order one.
    pub fn new(points: &Points, step_size: f64) -> Tuner {
        let scale = |axis: &[f64]| match median(axis.iter().map(|g| g.abs())).powf(-0.5) {
            scale if scale.is_normal() => scale.min(1e3),
            _ => 1.0,
        };
        let axes = points.gradients.chunks_exact(points.log_densities.len());
        Tuner {
            beta: 1.0,
            metric: Metric::diagonal(axes.map(scale).collect()),
            step_size,
            shape: Shape::ROUND,
            pool: Pool::default(),
            heights: Vec::new(),
            last_height: None,
            log_step_sizes: Vec::new(),
        }
    }

    /// Starts from the metric of points that are near the posterior already.
    pub fn fitted(config: &TuningConfig, points: &Points, step_size: f64) -> Tuner {
        let (mut tuner, mut pool) = (Tuner::new(points, step_size), Pool::default());
        let finite = (0..points.log_densities.len()).filter(|&chain| points.is_finite(chain));
        pool.add(points, &Vec::from_iter(finite), |_, _, g| g);
        if let Some(fit) = metric::fit(pool, &tuner.metric, config.costs) {
            (tuner.metric, tuner.shape) = (fit.metric, fit.shape);
        }
        tuner
    }

    /// At most `count` of this round's points, without their densities.
    pub fn pooled(&self, count: usize) -> Points {
        self.pool.spread(self.metric.dimension(), count)
    }

    /// The leapfrog steps of a quarter of a period, which take a normal's widest direction to an
    /// independent point.
    pub fn leapfrog_steps(&self, widest: f64) -> f64 {
        FRAC_PI_2 * self.shape.widest.clamp(1.0, widest) / self.step_size
    }

    /// The contrast of kicks that about minimises a normal's energy error, over all frequencies up to
    /// the stiffest (Akhmatskaya et al., arXiv 1512.03335). From √2 on, only the leapfrog is stable.
    pub fn kick_contrast(&self) -> f32 {
        let angle = self.step_size * self.shape.stiffest.max(1.0);
        (0.227 * (1.0 - (angle / SQRT_2).powi(3))).max(0.0) as f32
    }

    /// As [`Tuner::leapfrog_steps`], for chains that are still spread too widely.
    pub fn approach_steps(&self) -> f64 {
        self.leapfrog_steps(f64::INFINITY) / self.shape.excess_spread.max(1.0)
    }

    pub fn is_near(&self) -> bool {
        self.shape.excess_spread < NEAR_SPREAD
    }

    /// Moves the shared step size towards the target acceptance, and records it if `is_averaging`.
    pub fn adapt_step_size(
        &mut self,
        config: &TuningConfig,
        acceptance: f64,
        target: f64,
        is_averaging: bool,
    ) {
        let shortest = match acceptance > 0.5 {
            true => self.step_size.min(SHORTEST_USEFUL_STEP),
            false => 0.0,
        };
        self.step_size = (adjusted(self.step_size, acceptance, target).max(shortest))
            .min(config.goal.max_step_size);
        if is_averaging {
            self.log_step_sizes.push(self.step_size.ln());
        }
    }

    pub fn forget_step_sizes(&mut self) {
        self.log_step_sizes.clear();
    }

    pub fn settle_step_size(&mut self) {
        let logs = std::mem::take(&mut self.log_step_sizes);
        self.step_size = mean(&logs).exp();
    }

    /// `force` is the gradient of the rung's own log density, given the axis, x and g.
    pub fn observe(
        &mut self,
        measurements: &[Measurement],
        points: Option<&Points>,
        chains: &[usize],
        force: impl Fn(usize, f64, f64) -> f64,
    ) {
        if !chains.is_empty() {
            points.inspect(|points| self.pool.add(points, chains, force));
            let heights = chains.iter().map(|&chain| measurements[chain].log_density);
            self.heights.push(median(heights));
        }
    }

    /// Refits the metric at the end of a round, and tests whether the rung's `chains` have settled.
    pub fn refit(&mut self, config: &TuningConfig, chains: usize) -> RoundResult {
        let pool = std::mem::take(&mut self.pool);
        let heights = std::mem::take(&mut self.heights);
        let Some(fit) = metric::fit(pool, &self.metric, config.costs) else {
            return RoundResult::default();
        };
        // The log density of a normal spreads by √(d/2), and the median of n by 1.25/√n of that.
        let noise = 1.25 * (0.5 * config.dimension as f64 / chains as f64).sqrt();
        let height = mean(&heights);
        let change = self.last_height.replace(height).map(|last| height - last);
        let is_level = change.is_some_and(|change| self.beta * change.abs() < 0.25 + 4.0 * noise);
        let is_steady = (fit.shape.widest / self.shape.widest).ln().abs() < 0.35;
        (self.metric, self.shape) = (fit.metric, fit.shape);
        RoundResult {
            is_stable: is_level && is_steady,
            is_simple: self.shape.widest < SIMPLE_WIDTH,
            ..RoundResult::default()
        }
    }
}

/// As [`adjusted`], for one chain's own step size. A chain that starts on a steep wall needs steps
/// many decades below the `typical` one, and soon no longer, so its size moves faster.
pub fn adjusted_alone(step_size: f64, typical: f64, acceptance: f64, target: f64) -> f64 {
    let is_on_a_wall = 10.0 * step_size < typical;
    match acceptance {
        0.0 if is_on_a_wall => (step_size / 8.0).max(1e-20),
        0.9.. if is_on_a_wall => step_size * E,
        _ => adjusted(step_size, acceptance, target),
    }
}

/// One Robbins-Monro update of the log step size, with a constant gain.
fn adjusted(step_size: f64, acceptance: f64, target: f64) -> f64 {
    // Near a target of 0 or 1 the acceptance barely responds, so the gain rises to match.
    let gain = (0.2 / (target * (1.0 - target))).min(12.0);
    (step_size * (gain * (acceptance - target)).clamp(-1.0, 1.0).exp()).clamp(1e-20, 1e3)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_chain_on_a_wall_changes_its_step_size_quickly() {
        let factor = |size: f64, acceptance| adjusted_alone(size, 0.5, acceptance, 0.7) / size;
        for acceptance in [0.0, 1.0] {
            let (on_wall, typical) = (factor(1e-6, acceptance).ln(), factor(0.4, acceptance).ln());
            assert!(on_wall / typical > 3.0, "{on_wall} and {typical}");
        }
        assert_eq!(factor(1e-6, 0.7), 1.0);
    }
}

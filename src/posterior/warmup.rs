//! Tunes the step size, the trajectory length and the metric from the pooled chains.
//!
//! Warm-up has two parts. In the *approach*, chains come in from their starting points, each
//! with a step size of its own, and those left far behind are replaced. In the *tuning* that
//! follows they share one step size, which settles where the mean acceptance meets its target.
//! The metric is refitted throughout. Every decision falls at a fixed step number.

use super::kernel::Points;
use super::metric::{self, Metric, Pool};
use super::{Sampler, Settings};
use crate::rng::Stream;
use serde::{Deserialize, Serialize};
use std::f64::consts::FRAC_PI_2;

pub(super) const FIRST_STEP_SIZE: f64 = 0.1;
/// The most leapfrog steps in one trajectory.
pub(super) const LONGEST: u32 = 512;
const APPROACH_LEAPFROG_STEPS: f64 = 8.0;
/// The approach refits the metric this often, from the last half of the steps since.
const APPROACH_ROUND: u64 = 10;
/// The pool of points holds no more numbers than this, or else two steps' worth.
const POOL_NUMBERS: usize = 1 << 21;

/// The steps after which each part of warm-up is over.
#[derive(Clone, Copy)]
pub(super) struct Schedule {
    /// Chains are replaced from here on: they have had time to arrive by themselves.
    replacing: u64,
    approach: u64,
    fits: [u64; 2],
    /// The step size is averaged from here on.
    averaging: u64,
    pub end: u64,
}

impl Schedule {
    pub fn new(settings: &Settings) -> Schedule {
        let at = |percent: u64| settings.cooling + settings.warmup * percent / 100;
        Schedule {
            replacing: at(32),
            approach: at(60),
            fits: [at(68), at(84)],
            averaging: at(92),
            end: at(100),
        }
    }

    /// Whether the points after this many steps go towards a metric.
    pub fn pools(&self, steps: u64) -> bool {
        match self.approach.checked_sub(steps) {
            Some(left) => left % APPROACH_ROUND < APPROACH_ROUND / 2,
            None => steps <= self.fits[1],
        }
    }

    fn fits(&self, steps: u64) -> bool {
        match self.approach.checked_sub(steps) {
            Some(left) => left.is_multiple_of(APPROACH_ROUND),
            None => self.fits.contains(&steps),
        }
    }
}

/// The tuning of the chains on one rung.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Tuner {
    pub metric: Metric,
    /// The time of an average trajectory, or `None` during the approach.
    duration: Option<f64>,
    widest: f64,
    target_acceptance: f64,
    pool: Pool,
    log_step_sizes: Vec<f64>,
    /// How many times a chain was replaced.
    pub replaced: usize,
}

/// What the last step showed. Tables have all chains, of which the rung has `members`.
pub(super) struct Observation<'a> {
    /// Steps taken so far.
    pub steps: u64,
    pub members: &'a [usize],
    pub betas: &'a [f64],
    pub acceptance: &'a [f64],
    pub divergences: &'a [f64],
    /// Present if the schedule pools this step.
    pub points: Option<&'a Points>,
}

/// What is the same for every rung and step.
#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub settings: Settings,
    pub schedule: Schedule,
    pub dimension: usize,
    /// Operations in one evaluation of the gradient or the density.
    pub evaluation_cost: f64,
}

impl Rules {
    /// The proposals in one step of Metropolis: about one autocorrelation time of a normal.
    pub fn proposals(&self) -> u32 {
        (3 * self.dimension).clamp(8, 1 << 16) as u32
    }

    fn best_walk_acceptance(&self) -> f64 {
        0.234 + 0.206 / self.dimension as f64
    }

    /// In a metric that fits, a longer leapfrog step gains nothing.
    fn longest_step(&self) -> f64 {
        match self.settings.sampler {
            Sampler::Hmc => 1.0,
            Sampler::Metropolis => 1000.0,
        }
    }
}

fn median(numbers: impl Iterator<Item = f64>) -> f64 {
    let mut numbers: Vec<f64> = numbers.collect();
    let middle = numbers.len() / 2;
    *numbers.select_nth_unstable_by(middle, f64::total_cmp).1
}

impl Tuner {
    /// Starts from scales at which a typical gradient is of order one.
    pub fn new(rules: &Rules, points: &Points) -> Tuner {
        let scales = points
            .gradients
            .chunks_exact(points.log_densities.len())
            .map(|axis| {
                let scale = median(axis.iter().map(|g| g.abs())).powf(-0.5);
                if scale.is_normal() {
                    scale.min(1e3)
                } else {
                    1.0
                }
            });
        Tuner {
            metric: Metric::Diagonal(scales.collect()),
            duration: None,
            widest: 1.0,
            target_acceptance: match rules.settings.sampler {
                Sampler::Hmc => rules.settings.target_acceptance.unwrap_or(0.8),
                Sampler::Metropolis => rules.best_walk_acceptance(),
            },
            pool: Pool::default(),
            log_step_sizes: Vec::new(),
            replaced: 0,
        }
    }

    /// The leapfrog steps in an average trajectory, if chains take steps of this size.
    pub fn leapfrog_steps(&self, step_size: f64) -> Option<f64> {
        self.duration.map(|duration| duration / step_size)
    }

    /// Learns from one step. It changes the members' step sizes, and gives an ancestor to each
    /// that is to be replaced. Returns whether the metric changed.
    pub fn learn(
        &mut self,
        rules: &Rules,
        seen: &Observation,
        stream: &mut Stream<u32>,
        step_sizes: &mut [f64],
        ancestors: &mut [usize],
    ) -> bool {
        let schedule = &rules.schedule;
        let mut refitted = false;
        if let Some(points) = seen.points {
            let (arrived, behind) = sort_out(rules, seen, points);
            self.add_to_pool(rules, seen, points, &arrived);
            refitted = schedule.fits(seen.steps) && self.refit(rules);
            let replacing = (schedule.replacing..=schedule.approach).contains(&seen.steps);
            if replacing && schedule.fits(seen.steps) && !arrived.is_empty() {
                self.replaced += behind.len();
                for chain in behind {
                    ancestors[chain] = arrived[stream.below(arrived.len() as u32) as usize];
                }
            }
        }
        if seen.steps <= schedule.approach {
            approach(rules, seen, step_sizes);
        }
        if seen.steps >= schedule.approach {
            let shared = self.shared_step_size(rules, seen, step_sizes);
            seen.members
                .iter()
                .for_each(|&chain| step_sizes[chain] = shared);
            // A quarter of a period takes a normal's slowest direction to an independent point.
            self.duration = Some(FRAC_PI_2 * self.widest.max(1.0));
        }
        refitted
    }

    fn shared_step_size(&mut self, rules: &Rules, seen: &Observation, step_sizes: &[f64]) -> f64 {
        let Schedule {
            fits,
            averaging,
            end,
            ..
        } = rules.schedule;
        let present = median(seen.members.iter().map(|&chain| step_sizes[chain]));
        let sum = |table: &[f64]| seen.members.iter().map(|&chain| table[chain]).sum::<f64>();
        // Divergences mark a region that these steps cannot enter, and so a bias.
        let watching = fits[0] < seen.steps && seen.steps <= fits[1];
        if watching && sum(seen.divergences) > 0.0 && rules.settings.target_acceptance.is_none() {
            self.target_acceptance = 0.95;
        }
        let acceptance = sum(seen.acceptance) / seen.members.len() as f64;
        let next = adjusted(present, acceptance, self.target_acceptance).min(rules.longest_step());
        if seen.steps > averaging {
            self.log_step_sizes.push(next.ln());
        }
        if seen.steps < end || self.log_step_sizes.is_empty() {
            return next;
        }
        let logs = std::mem::take(&mut self.log_step_sizes);
        (logs.iter().sum::<f64>() / logs.len() as f64).exp()
    }

    fn add_to_pool(
        &mut self,
        rules: &Rules,
        seen: &Observation,
        points: &Points,
        chains: &[usize],
    ) {
        let Pool {
            positions,
            gradients,
        } = &mut self.pool;
        for &chain in chains {
            positions.extend(points.of(&points.positions, chain));
            gradients.extend(
                points
                    .of(&points.gradients, chain)
                    .map(|g| g * seen.betas[chain]),
            );
        }
        let room = (POOL_NUMBERS / rules.dimension).max(2 * seen.members.len()) * rules.dimension;
        let excess = positions.len().saturating_sub(room);
        positions.drain(..excess);
        gradients.drain(..excess);
    }

    fn refit(&mut self, rules: &Rules) -> bool {
        let pool = std::mem::take(&mut self.pool);
        let Some(fit) = metric::fit(&pool, &self.metric, rules.evaluation_cost) else {
            return false;
        };
        (self.metric, self.widest) = (fit.metric, fit.widest);
        true
    }
}

/// The leapfrog steps of one trajectory. `average` is `None` during the approach.
pub(super) fn trajectory_length(average: Option<f64>, stream: &mut Stream<u32>) -> u32 {
    let length = average.map_or(APPROACH_LEAPFROG_STEPS, |steps| {
        steps * (0.5 + stream.uniform())
    });
    (length.ceil() as u32).clamp(1, LONGEST)
}

fn approach(rules: &Rules, seen: &Observation, step_sizes: &mut [f64]) {
    let target = match rules.settings.sampler {
        Sampler::Hmc => 0.7,
        Sampler::Metropolis => rules.best_walk_acceptance(),
    };
    for &chain in seen.members {
        step_sizes[chain] = adjusted(step_sizes[chain], seen.acceptance[chain], target).min(1000.0);
    }
}

/// Lengthens a step that was accepted more often than the target, and shortens any other.
fn adjusted(step_size: f64, acceptance: f64, target: f64) -> f64 {
    // Near a target of 0 or 1 the acceptance barely responds, so the gain rises to match.
    let gain = (0.2 / (target * (1.0 - target))).min(4.0);
    (step_size * (gain * (acceptance - target)).clamp(-1.0, 1.0).exp()).max(1e-20)
}

/// Splits a rung's chains into those that have arrived and those far below the median density.
/// In d dimensions the log density of a normal spreads by √(d/2).
fn sort_out(rules: &Rules, seen: &Observation, points: &Points) -> (Vec<usize>, Vec<usize>) {
    let height = |chain: usize| seen.betas[chain] * points.log_densities[chain];
    let typical = median(seen.members.iter().map(|&chain| height(chain)));
    let cut = typical - 20.0 - 5.0 * (rules.dimension as f64).sqrt();
    (seen.members.iter()).partition(|&&chain| points.is_finite(chain) && height(chain) >= cut)
}

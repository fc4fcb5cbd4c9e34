//! Tunes the step size, the trajectory length and the metric from the pooled chains.
//!
//! Warm-up has three stages, which `schedule.rs` describes: approach, fitting and averaging.
//! Every decision falls at a step number that follows from the draws alone.

mod monitor;
mod rescue;
mod rung;
mod schedule;

use super::kernel::StepTotals;
use super::metric::{Costs, Metric, Pool};
use super::reference::Reference;
use crate::points::{Measurement, Points};
use manychain_base::Result;
use manychain_base::rng::Stream;
use manychain_host::stats::{Baseline, Class, THRESHOLDS, Window, classify, median};
use monitor::ChainMonitor;
use rescue::Rescue;
use rung::{Tuner, adjusted_alone};
use schedule::{RoundResult, Stage, WarmupSchedule};
use serde::{Deserialize, Serialize};
use std::ops::Range;

pub const FIRST_STEP_SIZE: f64 = 0.1;
const APPROACH_LENGTHS: (f64, f64) = (3.0, 12.0);
/// Caps a ladder's trajectories. Chains in separate modes look wide when pooled, but swaps cross
/// that distance.
const LADDER_MAX_WIDTH: f64 = 2.0;
const LADDER_MAX_LEAPFROG_STEPS: f64 = 32.0;
/// The target acceptance rises through these while trajectories diverge.
const ACCEPTANCE_TARGETS: [f64; 3] = [0.8, 0.95, 0.99];
/// Below this many gradient operations for each quantity, storing and diagnosing a snapshot costs
/// more than its trajectory.
const CHEAP_GRADIENT: f64 = 100.0;
/// From here on, even a cheap model's trajectories are long enough to matter.
const MANY_DIMENSIONS: usize = 64;
/// A trajectory that ends beyond a boundary is rejected at any step size, so up to this share of
/// trajectories are left out of the mean acceptance. Beyond it, the step size shrinks.
const MAX_BOUNDARY_SHARE: f64 = 0.85;

/// The fewest points that a round hands on.
const MIN_POOLED: usize = 32;
/// The first step size in a metric that has been fitted already.
const FITTED_STEP_SIZE: f64 = 0.3;

/// What a transition asks of step size adaptation.
#[derive(Clone, Copy)]
pub struct StepSizeGoal {
    /// The mean acceptance to aim at. With `None` it starts high, and rises if trajectories
    /// diverge.
    pub acceptance: Option<f64>,
    /// The mean acceptance to aim at in the approach stage.
    pub approach_acceptance: f64,
    pub max_step_size: f64,
    /// Whether it can give its kicks a contrast.
    pub has_two_stages: bool,
}

/// The inputs of tuning that are fixed for the whole run.
#[derive(Clone, Copy)]
pub struct TuningConfig {
    pub goal: StepSizeGoal,
    /// The steps in which the host cools the chains, and then those of warm-up if they are fixed.
    pub cooling: u64,
    pub warmup: Option<u64>,
    pub dimension: usize,
    /// The scalars in a snapshot.
    pub quantities: usize,
    pub costs: Costs,
}

impl TuningConfig {
    /// The initial target acceptance. It is higher where gradients are cheap, as shorter steps then
    /// cost little.
    fn first_target(&self) -> f64 {
        ACCEPTANCE_TARGETS[usize::from(self.is_cheap())]
    }

    fn is_cheap(&self) -> bool {
        self.costs.evaluation < CHEAP_GRADIENT * self.quantities as f64
    }

    /// A small, cheap model would gain little time for the risk.
    fn starts_with_two_stages(&self) -> bool {
        self.goal.has_two_stages && (!self.is_cheap() || self.dimension >= MANY_DIMENSIONS)
    }

    fn may_raise_target(&self) -> bool {
        self.goal.acceptance.is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    schedule: WarmupSchedule,
    /// One for each rung, coldest first.
    tuners: Vec<Tuner>,
    /// The new number of rungs, if they have moved and `tuners` is still for the old ones.
    #[serde(rename = "moved")]
    pending_rungs: Option<usize>,
    /// The distribution of a ladder's hottest rung.
    pub reference: Option<Reference>,
    target_acceptance: f64,
    /// Two stages make smaller errors than two leapfrog steps, but are less stable. So they are
    /// given up at the first divergence.
    #[serde(default)]
    has_two_stages: bool,
    /// The factor on the length of fitting windows. It doubles at each retuning.
    #[serde(rename = "effort")]
    window_scale: u64,
    /// How many chains were replaced after they had settled in a mode of their own.
    pub replaced: usize,
    #[serde(default, alias = "escort")]
    rescue: Rescue,
    #[serde(default, rename = "watch")]
    monitor: ChainMonitor,
}

/// The results of one warm-up step.
pub struct StepResult<'a> {
    pub totals: &'a StepTotals,
    /// How many of the coldest chains' trajectories diverged at a boundary of the support.
    pub boundaries: f64,
    /// Of every chain, if [`Tuning::count_step`] asked for them.
    pub measurements: Option<&'a [Measurement]>,
    /// Where the chains stand, if [`Tuning::needs_points`] as well.
    pub points: Option<&'a Points>,
    /// How many to give as [`TuningUpdate::pooled`].
    pub wanted_points: usize,
}

pub struct Replacement {
    pub chain: usize,
    pub ancestor: usize,
    /// Whether the chain was moving freely, and had stopped climbing.
    pub had_settled: bool,
}

/// What the ensemble is to do after a step of tuning.
#[derive(Default)]
pub struct TuningUpdate {
    pub has_new_metrics: bool,
    pub replacements: Vec<Replacement>,
    /// Some of a round's points, if tuning could now [start afresh](Tuning::start_afresh).
    pub pooled: Option<Points>,
}

impl Tuning {
    pub fn new(config: &TuningConfig, points: &Points) -> Tuning {
        Tuning {
            schedule: WarmupSchedule::new(config.cooling, config.warmup),
            tuners: vec![Tuner::new(points, FIRST_STEP_SIZE)],
            pending_rungs: None,
            reference: None,
            target_acceptance: config.goal.acceptance.unwrap_or(config.first_target()),
            has_two_stages: config.starts_with_two_stages(),
            window_scale: 1,
            replaced: 0,
            rescue: Rescue::default(),
            monitor: ChainMonitor::default(),
        }
    }

    /// Takes the metric and the step size of an earlier run if they fit, and returns that step size.
    /// For the same posterior they are final, unless the user has fixed the warm-up.
    pub fn inherit(
        &mut self,
        config: &TuningConfig,
        earlier: Tuning,
        is_same: bool,
    ) -> Option<f64> {
        let is_tuned = earlier.schedule.stage == Stage::Over && earlier.reference.is_none();
        let fits = |tuner: &Tuner| is_tuned && tuner.metric.dimension() == config.dimension;
        self.tuners = vec![earlier.tuners.into_iter().next().filter(fits)?];
        if is_same && config.may_raise_target() {
            self.target_acceptance = earlier.target_acceptance.max(self.target_acceptance);
            self.has_two_stages &= earlier.has_two_stages;
        }
        if is_same && config.cooling == 0 && config.warmup.is_none() {
            self.schedule = WarmupSchedule::for_new_target();
        }
        Some(self.tuners[0].step_size)
    }

    /// Goes back to the first stage, unless the user has fixed the warm-up.
    pub fn approach_again(&mut self) {
        self.schedule.start_afresh(self.window_scale);
    }

    /// Forgets all that it has learnt, because the chains have new coordinates. Returns their step size.
    pub fn start_afresh(&mut self, config: &TuningConfig, points: &Points) -> f64 {
        *self = Tuning {
            schedule: self.schedule.clone(),
            tuners: vec![Tuner::fitted(config, points, FITTED_STEP_SIZE)],
            window_scale: self.window_scale,
            replaced: self.replaced,
            ..Tuning::new(config, points)
        };
        FITTED_STEP_SIZE
    }

    /// The steps that remain of this round. There are none once tuning is over.
    pub fn steps_left_in_round(&self) -> u64 {
        self.schedule.left
    }

    pub fn rungs(&self) -> usize {
        self.pending_rungs.unwrap_or(self.tuners.len())
    }

    pub fn coldest_beta(&self) -> f64 {
        self.tuners[0].beta
    }

    pub fn metrics(&self) -> Vec<&Metric> {
        self.tuners.iter().map(|tuner| &tuner.metric).collect()
    }

    pub fn temper(&mut self, rungs: usize) {
        (self.pending_rungs, self.schedule) = (Some(rungs), WarmupSchedule::for_ladder());
    }

    /// As [`Tuning::start_afresh`], for chains that have arrived already.
    pub fn refit(&mut self, config: &TuningConfig, points: &Points) -> f64 {
        let step_size = self.start_afresh(config, points);
        self.schedule = WarmupSchedule::for_ladder();
        step_size
    }

    /// Whether the shared step size has had some steps to adapt.
    pub fn is_settled(&self) -> bool {
        self.schedule.is_settled()
    }

    /// Takes each chain's β. If the rungs have moved, each inherits the tuning of the nearest old
    /// one, and this returns true.
    pub fn place_rungs(&mut self, betas: &[f64]) -> bool {
        let Some(rungs) = self.pending_rungs.take() else {
            self.tuners[0].beta = betas[0];
            return false;
        };
        let inherit = |&beta: &f64| {
            let remoteness = |tuner: &Tuner| (tuner.beta / beta).ln().abs();
            let nearest =
                (self.tuned_rungs().iter()).min_by(|a, b| remoteness(a).total_cmp(&remoteness(b)));
            let mut tuner = nearest.unwrap_or(&self.tuners[0]).clone();
            tuner.beta = beta;
            tuner
        };
        self.tuners = Vec::from_iter(betas.iter().step_by(betas.len() / rungs).map(inherit));
        true
    }

    /// The tuners of all rungs but a ladder's hottest, which is drawn afresh and needs none.
    fn tuned_rungs(&self) -> &[Tuner] {
        &self.tuners[..(self.tuners.len() - 1).max(1)]
    }

    /// Starts again from where the chains stand, or if they are `diverging` shortens their steps.
    /// Returns false if that could not help.
    pub fn begin_again(&mut self, config: &TuningConfig, diverging: bool) -> bool {
        if diverging && self.has_two_stages {
            (self.target_acceptance, self.has_two_stages) = (ACCEPTANCE_TARGETS[1], false);
        } else if diverging {
            let higher =
                |&target: &f64| target > self.target_acceptance && config.may_raise_target();
            match ACCEPTANCE_TARGETS.into_iter().find(higher) {
                Some(target) => self.target_acceptance = target,
                None => return false,
            }
        } else {
            (self.window_scale, self.rescue) = (2 * self.window_scale, Rescue::default());
        }
        self.schedule = match self.reference {
            _ if diverging => WarmupSchedule::for_new_target(),
            Some(_) => WarmupSchedule::for_ladder(),
            None => WarmupSchedule::again(self.window_scale),
        };
        true
    }

    /// The leapfrog steps of an average trajectory, which all chains take together.
    pub fn average_length(&self) -> f64 {
        let cold = &self.tuners[0];
        if self.schedule.stage == Stage::Approach {
            let (shortest, longest) = APPROACH_LENGTHS;
            return (cold.approach_steps().clamp(shortest, longest)).max(self.rescue.length);
        }
        if self.reference.is_none() {
            return cold.leapfrog_steps(f64::INFINITY);
        }
        let wanted = |tuner: &Tuner| tuner.leapfrog_steps(LADDER_MAX_WIDTH);
        (median(self.tuned_rungs().iter().map(wanted)).max(wanted(cold)))
            .min(LADDER_MAX_LEAPFROG_STEPS)
    }

    /// See [`Steps::kick_contrast`](crate::kernel::Steps::kick_contrast).
    pub fn kick_contrast(&self) -> f32 {
        match self.has_two_stages && self.reference.is_none() && !self.is_approaching() {
            true => self.tuners[0].kick_contrast(),
            false => 0.0,
        }
    }

    /// The leapfrog steps that the coldest chains would need to cross their widest direction.
    pub fn needed_length(&self) -> f64 {
        let widest = self
            .reference
            .as_ref()
            .map_or(f64::INFINITY, |_| LADDER_MAX_WIDTH);
        self.tuners[0].leapfrog_steps(widest)
    }

    /// Whether warm-up is in the approach stage, where each chain has its own step size.
    pub fn is_approaching(&self) -> bool {
        self.schedule.stage == Stage::Approach
    }

    /// Whether the last round's points were spread about as the posterior is.
    pub fn is_near(&self) -> bool {
        self.schedule.has_had_rounds() && self.tuners[0].is_near()
    }

    /// Each chain's step size. `per_chain` holds those of the approach. If all trajectories are of one
    /// length, rungs that need fewer steps shorten them, and so keep their own durations.
    pub fn step_sizes(&self, per_chain: &[f64], are_in_lockstep: bool) -> Vec<f64> {
        if self.schedule.stage == Stage::Approach {
            return per_chain.to_vec();
        }
        let length = self.average_length();
        let of_rung = |tuner: &Tuner| match are_in_lockstep && self.reference.is_some() {
            true => tuner.step_size * (tuner.leapfrog_steps(LADDER_MAX_WIDTH) / length).min(1.0),
            false => tuner.step_size,
        };
        let chains_per_rung = per_chain.len() / self.tuners.len();
        let sizes = self.tuners.iter().map(of_rung);
        Vec::from_iter(sizes.flat_map(|size| std::iter::repeat_n(size, chains_per_rung)))
    }

    /// Counts a step, and returns whether [`Tuning::adapt`] needs measurements after it.
    pub fn count_step(&mut self) -> bool {
        self.schedule.left -= 1;
        self.schedule.pools()
    }

    /// Whether the points of that step would still be in the pool at the end of the round. Earlier
    /// ones need not leave the device.
    pub fn needs_points(&self, config: &TuningConfig, chains_per_rung: usize) -> bool {
        self.schedule.left as usize * chains_per_rung < Pool::room(config.dimension)
    }

    /// Updates the tuning after a step. `errors` gives each chain's log density minus its value in
    /// f64.
    pub fn adapt(
        &mut self,
        config: &TuningConfig,
        step: StepResult,
        per_chain_step_sizes: &mut [f64],
        stream: &mut Stream<u32>,
        errors: impl FnOnce(&Points) -> Result<Vec<f64>>,
    ) -> Result<TuningUpdate> {
        self.adapt_step_size(config, &step, per_chain_step_sizes);
        let chains_per_rung = per_chain_step_sizes.len() / self.tuners.len();
        let stage = self.schedule.stage;
        let (mut update, mut result) = (TuningUpdate::default(), RoundResult::default());
        let (ends, coldest) = (self.steps_left_in_round() == 0, self.tuners[0].beta);
        let one_step = Window {
            dimension: config.dimension,
            steps: 1,
            baseline: Baseline::Median,
        };
        for rung in (0..self.tuned_rungs().len()).rev() {
            let (tuner, reference) = (&mut self.tuners[rung], self.reference.as_ref());
            if ends && stage == Stage::Averaging {
                tuner.settle_step_size();
            }
            let Some(measurements) = step.measurements else {
                continue;
            };
            let beta = tuner.beta;
            let force = |axis, x, g| {
                beta * g + reference.map_or(0.0, |q| (1.0 - beta / coldest) * q.gradient(axis, x))
            };
            let seen = monitor::observe(&measurements[rung_chains(rung, chains_per_rung)], beta);
            let classes =
                rung_chains(rung, chains_per_rung).zip(classify(&seen, one_step, &THRESHOLDS));
            let pooled = classes
                .filter(|(chain, class)| {
                    !class.is_expendable() && !self.rescue.chains.contains(chain)
                })
                .map(|(chain, _)| chain);
            tuner.observe(measurements, step.points, &Vec::from_iter(pooled), force);
            if self.schedule.monitors_slow_chains() {
                self.monitor.add(measurements, &seen);
            }
            if ends {
                let is_wanted = step.wanted_points > 0 && reference.is_none() && beta == 1.0;
                update.pooled = is_wanted.then(|| tuner.pooled(step.wanted_points));
                (result, update.has_new_metrics) = (tuner.refit(config, chains_per_rung), true);
            }
        }
        let ends_monitoring = ends && self.schedule.monitors_slow_chains();
        if let Some(points) = step.points.filter(|_| ends_monitoring) {
            update.replacements =
                self.handle_slow_chains(config, points, &mut result, stream, errors)?;
            self.rescue.update_length(per_chain_step_sizes);
        }
        if ends {
            self.schedule.end_round(result);
            let is_useful = |points: &Points| points.log_densities.len() >= MIN_POOLED;
            update.pooled = update
                .pooled
                .filter(|points| is_useful(points) && self.schedule.may_start_afresh());
        }
        Ok(update)
    }

    /// As a round ends, picks the chains to rescue, and returns those to replace.
    fn handle_slow_chains(
        &mut self,
        config: &TuningConfig,
        points: &Points,
        result: &mut RoundResult,
        stream: &mut Stream<u32>,
        errors: impl FnOnce(&Points) -> Result<Vec<f64>>,
    ) -> Result<Vec<Replacement>> {
        let baseline = match self.is_approaching() && result.is_stable {
            true => Baseline::Best,
            false => Baseline::Median,
        };
        let mut round = self.monitor.end_round(config.dimension, baseline);
        let replaces = self.schedule.replaces(*result);
        if replaces && round.classes().iter().any(|class| class.is_expendable()) {
            let chains = round.chains.iter_mut().zip(errors(points)?);
            chains.for_each(|(chain, error)| chain.error = error);
        }
        let can_detect_outliers =
            self.schedule.knows_outliers(*result) || !self.rescue.chains.is_empty();
        if can_detect_outliers && self.is_approaching() {
            monitor::measure_distances(points, &mut round);
        }
        let classes = round.classes();
        self.rescue.pick(
            if can_detect_outliers { &classes } else { &[] },
            &round.is_level,
        );
        let those = |is: fn(Class) -> bool| {
            Vec::from_iter((0..classes.len()).filter(|&chain| is(classes[chain])))
        };
        let behind = those(Class::is_expendable);
        let typical = those(|class| class == Class::Typical);
        result.is_rescuing = !self.rescue.chains.is_empty();
        result.has_stragglers = !behind.is_empty();
        if !replaces || typical.is_empty() {
            return Ok(Vec::new());
        }
        let replacement = |chain: usize| Replacement {
            chain,
            ancestor: typical[stream.below(typical.len() as u32) as usize],
            had_settled: round.chains[chain].moves && round.is_level[chain],
        };
        Ok(behind.into_iter().map(replacement).collect())
    }

    fn adapt_step_size(
        &mut self,
        config: &TuningConfig,
        step: &StepResult,
        per_chain_step_sizes: &mut [f64],
    ) {
        let totals = step.totals;
        if self.schedule.stage == Stage::Approach {
            let (target, typical) = (config.goal.approach_acceptance, self.tuners[0].step_size);
            for (size, &acceptance) in per_chain_step_sizes.iter_mut().zip(&totals.acceptance) {
                *size = adjusted_alone(*size, typical, acceptance, target);
            }
            self.tuners[0].step_size = median(per_chain_step_sizes.iter().copied()).min(1.0);
            self.monitor.add_mobility(per_chain_step_sizes);
            self.rescue.update_length(per_chain_step_sizes);
            return;
        }
        if self.schedule.monitors_slow_chains() {
            self.monitor.add_mobility(&totals.acceptance);
        }
        let chains_per_rung = per_chain_step_sizes.len() / self.tuners.len();
        // Divergences mark a region that this step size cannot enter, so raise the target
        // acceptance, if at least one of them was not at a boundary of the support.
        let may_raise =
            self.schedule.is_settled() && self.reference.is_none() && config.may_raise_target();
        if may_raise
            && (self.target_acceptance < ACCEPTANCE_TARGETS[1] || self.has_two_stages)
            && totals.divergences.iter().sum::<f64>() > step.boundaries + 0.5
        {
            (self.target_acceptance, self.has_two_stages) = (ACCEPTANCE_TARGETS[1], false);
            self.schedule.prolong();
            self.tuners[0].forget_step_sizes();
        }
        for rung in 0..self.tuned_rungs().len() {
            let boundaries = if rung == 0 { step.boundaries } else { 0.0 };
            let counted = chains_per_rung as f64
                - boundaries.min(MAX_BOUNDARY_SHARE * chains_per_rung as f64);
            let accepted: f64 = totals.acceptance[rung_chains(rung, chains_per_rung)]
                .iter()
                .sum();
            let acceptance = (accepted / counted).min(1.0);
            // The error of two stages rises more steeply with the step, so their best acceptance is higher.
            let least = ACCEPTANCE_TARGETS[0] + 0.2 * f64::from(self.kick_contrast());
            let target = match self.has_two_stages {
                true => self.target_acceptance.max(least),
                false => self.target_acceptance,
            };
            self.tuners[rung].adapt_step_size(config, acceptance, target, self.schedule.averages());
        }
        per_chain_step_sizes.fill(self.tuners[0].step_size);
    }
}

fn rung_chains(rung: usize, chains_per_rung: usize) -> Range<usize> {
    rung * chains_per_rung..(rung + 1) * chains_per_rung
}

//! Tunes the step size, the trajectory length and the metric from the pooled chains.
//!
//! Every decision falls at a step number that follows from the draws alone.

mod rescue;
mod rung;
mod schedule;
mod watch;

use super::kernel::Tally;
use super::metric::{Costs, Metric};
use super::reference::Reference;
use crate::points::Points;
use manychain_base::Result;
use manychain_base::rng::Stream;
use manychain_host::stats::{Baseline, Class, THRESHOLDS, Window, classify, median};
use rescue::Rescue;
use rung::{Tuner, adjusted};
use schedule::{Findings, Schedule, Stage};
use serde::{Deserialize, Serialize};
use std::ops::Range;
use watch::Watch;

pub const FIRST_STEP_SIZE: f64 = 0.1;
const APPROACH_LENGTHS: (f64, f64) = (3.0, 12.0);
/// Between modes the pooled chains look wide. Swaps cross that distance, and trajectories need not.
const LADDER_WIDEST: f64 = 2.0;
const LADDER_LONGEST: f64 = 32.0;
/// The target acceptance rises through these while trajectories diverge.
const TARGETS: [f64; 3] = [0.8, 0.95, 0.99];
/// With fewer operations in a gradient than this for each quantity, keeping and judging a snapshot
/// costs more than its trajectory.
const CHEAP_GRADIENT: f64 = 100.0;
/// A trajectory that ends beyond a wall is rejected at any step size, so up to this share of them
/// are left out of the mean acceptance. Past it, steps shrink until trajectories are cut short.
const MAX_WALL_SHARE: f64 = 0.85;

/// What a transition asks of the tuning of its step size.
#[derive(Clone, Copy)]
pub struct Signal {
    /// The mean acceptance to aim at. With `None` it starts high, and rises if trajectories diverge.
    pub acceptance: Option<f64>,
    /// The same, while chains come in from their starting points.
    pub approach_acceptance: f64,
    pub max_step_size: f64,
}

/// What is the same for every rung and step.
#[derive(Clone, Copy)]
pub struct Rules {
    pub signal: Signal,
    /// The steps in which the host cools the chains, and then those of warm-up if they are fixed.
    pub cooling: u64,
    pub warmup: Option<u64>,
    pub dimension: usize,
    /// The scalars in a snapshot.
    pub quantities: usize,
    pub costs: Costs,
}

impl Rules {
    /// Where gradients are cheap, shorter steps buy better draws for next to nothing.
    fn first_target(&self) -> f64 {
        let is_cheap = self.costs.evaluation < CHEAP_GRADIENT * self.quantities as f64;
        TARGETS[usize::from(is_cheap)]
    }

    fn may_raise_target(&self) -> bool {
        self.signal.acceptance.is_none()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tuning {
    schedule: Schedule,
    /// One for each rung, coldest first.
    tuners: Vec<Tuner>,
    /// The number of rungs, if they have moved since the tuners were dealt.
    moved: Option<usize>,
    /// The law of a ladder's hottest rung.
    pub reference: Option<Reference>,
    target_acceptance: f64,
    effort: u64,
    /// How many chains were replaced after they had settled in a mode of their own.
    pub replaced: usize,
    #[serde(default, alias = "escort")]
    rescue: Rescue,
    #[serde(default)]
    watch: Watch,
}

/// What a step of tuning came to.
pub struct Step<'a> {
    pub tally: &'a Tally,
    /// How many of the coldest chains' trajectories diverged at a wall.
    pub walls: f64,
    /// Where the chains stand, if [`Tuning::count_step`] asked for it.
    pub points: Option<&'a Points>,
}

pub struct Replacement {
    pub chain: usize,
    pub ancestor: usize,
    /// Whether the chain was moving freely, and had stopped climbing.
    pub had_settled: bool,
}

/// What the ensemble is to do after a step of tuning.
#[derive(Default)]
pub struct Lesson {
    pub has_new_metrics: bool,
    pub replacements: Vec<Replacement>,
}

impl Tuning {
    pub fn new(rules: &Rules, points: &Points) -> Tuning {
        Tuning {
            schedule: Schedule::new(rules.cooling, rules.warmup),
            tuners: vec![Tuner::new(points, FIRST_STEP_SIZE)],
            moved: None,
            reference: None,
            target_acceptance: rules.signal.acceptance.unwrap_or(rules.first_target()),
            effort: 1,
            replaced: 0,
            rescue: Rescue::default(),
            watch: Watch::default(),
        }
    }

    /// The steps that remain of this round. There are none once tuning is over.
    pub fn left(&self) -> u64 {
        self.schedule.left
    }

    pub fn rungs(&self) -> usize {
        self.moved.unwrap_or(self.tuners.len())
    }

    pub fn coldest(&self) -> f64 {
        self.tuners[0].beta
    }

    pub fn metrics(&self) -> Vec<&Metric> {
        self.tuners.iter().map(|tuner| &tuner.metric).collect()
    }

    pub fn temper(&mut self, rungs: usize) {
        (self.moved, self.schedule) = (Some(rungs), Schedule::for_ladder());
    }

    /// Takes each chain's β. If the rungs have moved, each inherits the tuning of the nearest old
    /// one, and this returns true.
    pub fn place_rungs(&mut self, betas: &[f64]) -> bool {
        let Some(rungs) = self.moved.take() else {
            self.tuners[0].beta = betas[0];
            return false;
        };
        let heir = |&beta: &f64| {
            let remoteness = |tuner: &Tuner| (tuner.beta / beta).ln().abs();
            let nearest =
                (self.moving().iter()).min_by(|a, b| remoteness(a).total_cmp(&remoteness(b)));
            let mut heir = nearest.unwrap_or(&self.tuners[0]).clone();
            heir.beta = beta;
            heir
        };
        self.tuners = betas
            .iter()
            .step_by(betas.len() / rungs)
            .map(heir)
            .collect();
        true
    }

    /// The hottest rung of a ladder is drawn afresh, and needs no tuning.
    fn moving(&self) -> &[Tuner] {
        &self.tuners[..(self.tuners.len() - 1).max(1)]
    }

    /// Starts again from where the chains stand, or if they are `diverging` shortens their steps.
    /// Returns false if that could not help.
    pub fn begin_again(&mut self, rules: &Rules, diverging: bool) -> bool {
        if diverging {
            let higher = TARGETS
                .into_iter()
                .find(|&target| target > self.target_acceptance);
            match higher.filter(|_| rules.may_raise_target()) {
                Some(target) => self.target_acceptance = target,
                None => return false,
            }
        } else {
            (self.effort, self.rescue) = (2 * self.effort, Rescue::default());
        }
        self.schedule = match self.reference {
            _ if diverging => Schedule::for_new_target(),
            Some(_) => Schedule::for_ladder(),
            None => Schedule::again(self.effort),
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
        let wanted = |tuner: &Tuner| tuner.leapfrog_steps(LADDER_WIDEST);
        (median(self.moving().iter().map(wanted)).max(wanted(cold))).min(LADDER_LONGEST)
    }

    /// The leapfrog steps that the coldest chains would need to cross their widest direction.
    pub fn needed_length(&self) -> f64 {
        let widest = self
            .reference
            .as_ref()
            .map_or(f64::INFINITY, |_| LADDER_WIDEST);
        self.tuners[0].leapfrog_steps(widest)
    }

    /// Whether each chain has a step size of its own, and trajectories are still wild.
    pub fn is_approaching(&self) -> bool {
        self.schedule.stage == Stage::Approach
    }

    /// Each chain's step size. `own` holds those of the approach. If all trajectories are of one
    /// length, rungs that need fewer steps shorten them, and so keep their own durations.
    pub fn step_sizes(&self, own: &[f64], are_in_lockstep: bool) -> Vec<f64> {
        if self.schedule.stage == Stage::Approach {
            return own.to_vec();
        }
        let length = self.average_length();
        let of_rung = |tuner: &Tuner| match are_in_lockstep && self.reference.is_some() {
            true => tuner.step_size * (tuner.leapfrog_steps(LADDER_WIDEST) / length).min(1.0),
            false => tuner.step_size,
        };
        let width = own.len() / self.tuners.len();
        let each_chain = |size| std::iter::repeat_n(size, width);
        self.tuners
            .iter()
            .map(of_rung)
            .flat_map(each_chain)
            .collect()
    }

    /// Counts a step, and returns whether [`Tuning::learn`] needs the points after it.
    pub fn count_step(&mut self) -> bool {
        self.schedule.left -= 1;
        self.schedule.pools()
    }

    /// `errors` gives each chain's log density less its value in f64.
    pub fn learn(
        &mut self,
        rules: &Rules,
        step: Step,
        own_step_sizes: &mut [f64],
        stream: &mut Stream<u32>,
        errors: impl FnOnce(&Points) -> Result<Vec<f64>>,
    ) -> Result<Lesson> {
        self.steer(rules, &step, own_step_sizes);
        let (width, stage) = (
            own_step_sizes.len() / self.tuners.len(),
            self.schedule.stage,
        );
        let (mut lesson, mut findings) = (Lesson::default(), Findings::default());
        let (ends, coldest) = (self.left() == 0, self.tuners[0].beta);
        let one_step = Window {
            dimension: rules.dimension,
            steps: 1,
            baseline: Baseline::Median,
        };
        for rung in (0..self.moving().len()).rev() {
            let (tuner, reference) = (&mut self.tuners[rung], self.reference.as_ref());
            if ends && stage == Stage::Averaging {
                tuner.settle_step_size();
            }
            let Some(points) = step.points else { continue };
            let beta = tuner.beta;
            let force = |axis, x, g| {
                beta * g + reference.map_or(0.0, |q| (1.0 - beta / coldest) * q.gradient(axis, x))
            };
            let seen = watch::observe(points, members(rung, width), beta);
            let classes = members(rung, width).zip(classify(&seen, one_step, &THRESHOLDS));
            let pooled = classes
                .filter(|(chain, class)| {
                    !class.is_expendable() && !self.rescue.chains.contains(chain)
                })
                .map(|(chain, _)| chain);
            tuner.observe(points, &Vec::from_iter(pooled), force);
            if self.schedule.watches_laggards() {
                self.watch.add(points, &seen);
            }
            if ends {
                (findings, lesson.has_new_metrics) = (tuner.refit(rules, width), true);
            }
        }
        if let Some(points) = step
            .points
            .filter(|_| ends && self.schedule.watches_laggards())
        {
            lesson.replacements =
                self.tend_laggards(rules, points, &mut findings, stream, errors)?;
            self.rescue.keep_pace(own_step_sizes);
        }
        if ends {
            self.schedule.end_round(findings);
        }
        Ok(lesson)
    }

    /// As a round ends, picks the chains to rescue, and returns those to replace.
    fn tend_laggards(
        &mut self,
        rules: &Rules,
        points: &Points,
        findings: &mut Findings,
        stream: &mut Stream<u32>,
        errors: impl FnOnce(&Points) -> Result<Vec<f64>>,
    ) -> Result<Vec<Replacement>> {
        let baseline = match self.is_approaching() && findings.is_calm {
            true => Baseline::Best,
            false => Baseline::Median,
        };
        let mut round = self.watch.end_round(rules.dimension, baseline);
        let replaces = self.schedule.replaces(*findings);
        if replaces && round.classes().iter().any(|class| class.is_expendable()) {
            let chains = round.chains.iter_mut().zip(errors(points)?);
            chains.for_each(|(chain, error)| chain.error = error);
        }
        let stand_out = self.schedule.knows_outliers(*findings) || !self.rescue.chains.is_empty();
        if stand_out && self.is_approaching() {
            watch::measure_distances(points, &mut round);
        }
        let classes = round.classes();
        self.rescue.pick(if stand_out { &classes } else { &[] });
        let those = |is: fn(Class) -> bool| {
            Vec::from_iter((0..classes.len()).filter(|&chain| is(classes[chain])))
        };
        let (behind, typical) = (
            those(Class::is_expendable),
            those(|class| class == Class::Typical),
        );
        findings.is_rescuing = !self.rescue.chains.is_empty();
        findings.has_stragglers = !behind.is_empty();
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

    fn steer(&mut self, rules: &Rules, step: &Step, own_step_sizes: &mut [f64]) {
        let tally = step.tally;
        if self.schedule.stage == Stage::Approach {
            let target = rules.signal.approach_acceptance;
            for (size, &acceptance) in own_step_sizes.iter_mut().zip(&tally.acceptance) {
                *size = adjusted(*size, acceptance, target);
            }
            self.tuners[0].step_size = median(own_step_sizes.iter().copied()).min(1.0);
            self.watch.add_mobility(own_step_sizes);
            self.rescue.keep_pace(own_step_sizes);
            return;
        }
        if self.schedule.watches_laggards() {
            self.watch.add_mobility(&tally.acceptance);
        }
        let width = own_step_sizes.len() / self.tuners.len();
        // Divergences mark a region that these steps cannot enter, and so a bias.
        let is_watching =
            self.schedule.is_settled() && self.reference.is_none() && rules.may_raise_target();
        if is_watching
            && self.target_acceptance < TARGETS[1]
            && tally.divergences.iter().sum::<f64>() > step.walls + 0.5
        {
            self.target_acceptance = TARGETS[1];
            self.schedule.prolong();
            self.tuners[0].forget_step_sizes();
        }
        for rung in 0..self.moving().len() {
            let walls = if rung == 0 { step.walls } else { 0.0 };
            let counted = width as f64 - walls.min(MAX_WALL_SHARE * width as f64);
            let accepted: f64 = tally.acceptance[members(rung, width)].iter().sum();
            let acceptance = (accepted / counted).min(1.0);
            let target = self.target_acceptance;
            self.tuners[rung].steer(rules, acceptance, target, self.schedule.averages());
        }
        own_step_sizes.fill(self.tuners[0].step_size);
    }
}

fn members(rung: usize, width: usize) -> Range<usize> {
    rung * width..(rung + 1) * width
}

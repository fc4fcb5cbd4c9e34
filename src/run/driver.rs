//! Advances an ensemble leg by leg, and keeps the account of its steps.

use super::observer::{Observer, Phase, Progress};
use super::{Options, Plan};
use crate::Result;
use crate::ensemble::{Batch, Ensemble, Leg, Problem, Record, Work};
use crate::store::{Steps, Stop};
use crate::target::Target;

/// The time of a leg on one CPU core. That is short enough for a progress bar and Ctrl-C, and
/// on a GPU it is still some milliseconds: long beside the cost of a dispatch.
const LEG_NANOSECONDS: f64 = 2e8;

pub struct Driver<'a> {
    pub ensemble: Box<dyn Ensemble>,
    plan: &'a Plan,
    options: &'a Options,
    observer: &'a dyn Observer,
    step_cost: f64,
    pub steps: Steps,
    pub work: Work,
    /// The length that the run is now expected to reach, for the progress report alone.
    pub expected_snapshots: usize,
    chain_steps: f64,
    temperature: f64,
    last_acceptance: f64,
    /// Σ steps × acceptance, over the legs of sampling.
    accepted_steps: f64,
}

impl<'a> Driver<'a> {
    pub fn new(
        ensemble: Box<dyn Ensemble>,
        target: &dyn Target,
        plan: &'a Plan,
        options: &'a Options,
        observer: &'a dyn Observer,
    ) -> Driver<'a> {
        Driver {
            ensemble,
            plan,
            options,
            observer,
            step_cost: target.step_cost().max(1.0),
            steps: Steps::default(),
            work: Work::default(),
            expected_snapshots: plan.length.range().0,
            chain_steps: 0.0,
            temperature: plan.temperature.held,
            last_acceptance: 0.0,
            accepted_steps: 0.0,
        }
    }

    /// Everything before the first snapshot. Returns the reason if it had to stop.
    pub fn warm_up(&mut self) -> Result<Option<Stop>> {
        let plan = self.plan;
        for (steps, temperature) in plan.temperature.stairs() {
            self.temperature = temperature;
            if let Some(stop) = self.pass(Phase::Cooling, steps)? {
                return Ok(Some(stop));
            }
        }
        self.temperature = plan.temperature.held;
        if let Some(stop) = self.pass(Phase::Tuning, plan.tuning_steps)? {
            return Ok(Some(stop));
        }
        if let Some(groups) = plan.clone_from {
            // Clones are dealt in turn, so that the first chains, which are stored, span the groups.
            let ancestors: Vec<usize> = (0..plan.chains).map(|chain| chain % groups).collect();
            self.ensemble.rebuild(&ancestors)?;
        }
        self.pass(Phase::BurnIn, plan.burn_in_steps)
    }

    /// The steps of a full leg.
    pub fn leg_steps(&self) -> u64 {
        let step = self.step_cost * self.ensemble.chains() as f64;
        ((LEG_NANOSECONDS / step) as u64).max(1)
    }

    /// Takes one leg at the present temperature.
    pub fn advance(&mut self, phase: Phase, steps: u64, record: Option<Record>) -> Result<Batch> {
        let chains = self.ensemble.chains();
        let betas = &vec![1.0 / self.temperature; chains];
        let batch = self.ensemble.advance(&Leg {
            steps,
            betas,
            record,
        })?;
        self.work += batch.work;
        self.chain_steps += steps as f64 * chains as f64;
        self.last_acceptance = batch.acceptance.iter().sum::<f64>() / chains as f64;
        match phase {
            Phase::Cooling => self.steps.cooling += steps,
            Phase::Tuning => self.steps.tuning += steps,
            Phase::BurnIn => self.steps.burn_in += steps,
            Phase::Sampling | Phase::Summarising => {
                self.steps.sampling += steps;
                self.accepted_steps += steps as f64 * self.last_acceptance;
            }
        }
        self.report(phase);
        Ok(batch)
    }

    pub fn audit(&mut self) -> Result<Vec<Problem>> {
        self.ensemble.audit()
    }

    /// Why no further leg may start, if none may.
    pub fn must_stop(&self) -> Option<Stop> {
        if self.observer.interrupted() {
            return Some(Stop::Interrupted);
        }
        let out_of_time = self.options.started.elapsed() >= self.options.max_time?;
        out_of_time.then_some(Stop::MaxTime)
    }

    pub fn report(&self, phase: Phase) {
        self.observer.progress(&Progress {
            phase,
            temperature: self.temperature,
            acceptance: self.last_acceptance,
            done: self.chain_steps / self.plan.chain_steps(self.expected_snapshots),
        });
    }

    pub fn sampling_acceptance(&self) -> Option<f64> {
        Some(self.accepted_steps / self.steps.sampling as f64).filter(|mean| mean.is_finite())
    }

    /// Takes steps that nothing records.
    fn pass(&mut self, phase: Phase, mut steps: u64) -> Result<Option<Stop>> {
        while steps > 0 {
            if let Some(stop) = self.must_stop() {
                return Ok(Some(stop));
            }
            let leg = steps.min(self.leg_steps());
            self.advance(phase, leg, None)?;
            steps -= leg;
        }
        Ok(None)
    }
}

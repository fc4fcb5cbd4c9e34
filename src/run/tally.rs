//! Gathers a run's batches, and turns them into estimates and a judgement.

use super::plan::Plan;
use crate::ensemble::{Batch, Problem, ProblemKind};
use crate::rng::Streams;
use crate::stats::{
    Estimate, Evidence, Judgement, Moments, Profiler, Scalar, Scratch, TraceShape, list_names,
};
use crate::store::{Quantity, Traces};
use crate::target::{Precision, Target, scalar_count};
use rayon::prelude::*;

pub struct Tally<'a> {
    target: &'a dyn Target,
    streams: Streams,
    ages: bool,
    /// The measured quantities, then the derived ones.
    scalars: Vec<Scalar>,
    /// The latest estimates that a verdict may rest on, in the order of `scalars`.
    estimates: Vec<Estimate>,
    pub moments: Moments,
    pub traces: Traces,
    pub divergences: u64,
    /// Why the target first failed to derive values from a draw.
    derive_failure: Option<String>,
}

impl<'a> Tally<'a> {
    pub fn new(
        target: &'a dyn Target,
        plan: &Plan,
        precision: Precision,
        streams: Streams,
        storage_budget: usize,
    ) -> Tally<'a> {
        let layout = target.layout();
        let scalars = Scalar::list(&layout.quantities).chain(Scalar::list(&layout.derived));
        Tally {
            target,
            streams,
            ages: plan.ages,
            scalars: scalars.collect(),
            estimates: Vec::new(),
            moments: Moments::new(scalar_count(&layout.quantities), plan.chains, plan.groups()),
            traces: Traces::new(layout, precision, plan.chains, storage_budget),
            divergences: 0,
            derive_failure: None,
        }
    }

    pub fn snapshots(&self) -> usize {
        self.moments.snapshots()
    }

    pub fn add(&mut self, batch: &Batch) {
        self.moments.add(batch);
        self.traces.add(batch);
        self.divergences += batch.divergences;
    }

    pub fn mark(&mut self) {
        self.moments.mark();
    }

    /// The stop rule. Derived quantities cost more, so they are asked only once the rest pass.
    pub fn is_enough(&mut self, target_ess: f64, steps: u64) -> bool {
        self.estimates = self.moments.estimates();
        if self.estimates.iter().any(|estimate| !estimate.is_finite()) {
            return true;
        }
        let passes = |tally: &Tally| {
            let has_ess = tally.least_ess().is_none_or(|(_, ess)| ess >= target_ess);
            has_ess && tally.judge(steps).settled
        };
        if !passes(self) {
            return false;
        }
        if self.holds_every_draw() {
            self.derive();
            let shape = self.shape();
            let derived = self.traces.derived.par_iter();
            (self.estimates).par_extend(
                derived.map(|trace| Estimate::of_trace(trace, shape.chains, shape.groups)),
            );
        }
        passes(self)
    }

    /// The quantity with the smallest ESS among the latest estimates.
    pub fn least_ess(&self) -> Option<(&str, f64)> {
        (self.scalars.iter().zip(&self.estimates))
            .filter(|(_, estimate)| estimate.varies())
            .map(|(scalar, estimate)| (scalar.name.as_str(), estimate.ess))
            .min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The final figures of every quantity, after `steps` of sampling.
    pub fn conclude(&mut self, steps: u64) -> (Vec<Quantity>, Judgement) {
        self.derive();
        let quantities;
        (quantities, self.estimates) = self.describe();
        let derived_problem = self.derived_problem();
        // A few stored traces have a larger R-hat and a smaller ESS than the run itself.
        if !self.holds_every_draw() {
            self.estimates.truncate(self.moments.quantities());
        }
        let mut judgement = self.judge(steps);
        judgement.problems.extend(derived_problem);
        (quantities, judgement)
    }

    fn describe(&self) -> (Vec<Quantity>, Vec<Estimate>) {
        let measured = self.moments.estimates();
        let shape = self.shape();
        let profiler = Profiler::new(shape);
        let derived_estimate = |trace: &[f64], scratch: &mut Scratch| {
            let estimate = Estimate::of_trace(trace, shape.chains, shape.groups);
            let estimate = profiler.steady(estimate, trace, scratch);
            let tau = estimate.tau * self.traces.thin() as f64;
            Estimate { tau, ..estimate }
        };
        (self.traces.quantities.par_iter())
            .chain(&self.traces.derived)
            .enumerate()
            .map_init(Scratch::default, |scratch, (index, trace)| {
                let known = measured.get(index).copied();
                let estimate = known.unwrap_or_else(|| derived_estimate(trace, scratch));
                let name = self.scalars[index].name.clone();
                let profile = profiler.profile(trace, scratch);
                let quantity = Quantity::new(name, known.is_none(), &estimate, profile);
                (quantity, estimate)
            })
            .unzip()
    }

    fn judge(&self, steps: u64) -> Judgement {
        let evidence = Evidence {
            moments: &self.moments,
            estimates: &self.estimates,
            scalars: &self.scalars,
            divergences: self.divergences,
            transitions: steps as f64 * self.moments.chains() as f64,
            ages: self.ages,
        };
        evidence.judge()
    }

    fn derive(&mut self) {
        let failure = self.traces.derive(self.target, self.streams);
        self.derive_failure = self.derive_failure.take().or(failure);
    }

    fn derived_problem(&self) -> Option<Problem> {
        let names: Vec<&str> = (self.scalars.iter().zip(&self.estimates))
            .skip(self.moments.quantities())
            .filter(|(_, estimate)| !estimate.is_finite())
            .map(|(scalar, _)| scalar.name.as_str())
            .collect();
        let advice = match &self.derive_failure {
            Some(failure) => format!("The first failure to compute them was: {failure}"),
            None => "Look for an overflow, or a value that is never assigned.".to_owned(),
        };
        (!names.is_empty() && self.snapshots() > 0).then(|| Problem {
            kind: ProblemKind::DerivedNonFinite,
            message: format!(
                "Some draws of {} are NaN or infinite. The chains do not depend on them. {advice}",
                list_names(&names)
            ),
        })
    }

    fn holds_every_draw(&self) -> bool {
        self.traces.chains() == self.moments.chains() && self.traces.thin() == 1
    }

    fn shape(&self) -> TraceShape {
        TraceShape {
            draws: self.traces.draws(),
            chains: self.traces.chains(),
            groups: self.moments.groups().min(self.traces.chains()),
        }
    }
}

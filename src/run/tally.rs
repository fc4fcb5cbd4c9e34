//! Gathers a run's batches, and turns them into estimates and a judgement.

use super::course::Course;
use crate::ensemble::{Batch, Problem, ProblemKind};
use crate::rng::Streams;
use crate::stats::{
    self, Estimate, Evidence, Judgement, Moments, Profile, Profiler, Scalar, Scratch, TraceShape,
    list_names,
};
use crate::store::{Quantity, Traces};
use crate::target::{Kind, Precision, Target, scalar_count};
use rayon::prelude::*;

/// How many quantities are looked at first, because they are the likeliest to fail.
const SUSPECTS: usize = 8;

pub struct Tally<'a> {
    target: &'a dyn Target,
    streams: Streams,
    /// The measured quantities, then the derived ones.
    scalars: Vec<Scalar>,
    pub moments: Moments,
    pub traces: Traces,
    /// Why the target first failed to derive values from a draw.
    derive_failure: Option<String>,
    /// The figures of every scalar, if no snapshot has been added since they were computed.
    described: Option<(Vec<Estimate>, Vec<Profile>)>,
}

impl<'a> Tally<'a> {
    pub fn new(target: &'a dyn Target, course: &Course, storage_budget: usize) -> Tally<'a> {
        let (layout, plan) = (target.layout(), &course.plan);
        let moments = Moments::new(scalar_count(&layout.quantities), plan.chains, plan.groups());
        let traces = Traces::new(layout, course.precision, plan.chains, storage_budget);
        Tally::resumed(target, course, moments, traces)
    }

    pub fn resumed(
        target: &'a dyn Target,
        course: &Course,
        moments: Moments,
        traces: Traces,
    ) -> Tally<'a> {
        let layout = target.layout();
        let scalars = Scalar::list(&layout.quantities).chain(Scalar::list(&layout.derived));
        Tally {
            target,
            streams: course.streams(),
            scalars: scalars.collect(),
            moments,
            traces,
            derive_failure: None,
            described: None,
        }
    }

    pub fn snapshots(&self) -> usize {
        self.moments.snapshots()
    }

    /// A bound on the traced part of one snapshot that does not depend on the run's length.
    pub fn snapshot_bytes(&self) -> usize {
        let traces = &self.traces;
        let traced = self.moments.chains().min(traces.capacity() / 128).max(1);
        8 * traced * (traces.quantities.len() + traces.statistics.len()).max(1)
    }

    pub fn add(&mut self, batch: &Batch) {
        self.moments.add(batch);
        self.traces.add(batch);
        self.described = None;
    }

    /// The stop rule: the factor by which the run is too short, or `None` if more snapshots would
    /// not help. The cheap checks come first.
    pub fn shortfall(&mut self, target_ess: f64, course: &Course) -> Option<f64> {
        let mut estimates = self.measured();
        if estimates.iter().any(|estimate| !estimate.is_finite()) {
            return None;
        }
        let lacking = |judgement: Judgement, estimates: &[Estimate]| {
            let least = least_ess(estimates).map_or(f64::INFINITY, |index| estimates[index].ess);
            let factor = judgement.shortfall.max(target_ess / least);
            (!judgement.settled || least < target_ess).then_some(factor.max(1.0))
        };
        if let Some(factor) = lacking(self.judge(course, &[]), &estimates) {
            return Some(factor);
        }
        if self.scalars.len() > 2 * SUSPECTS {
            let profiler = self.profiler();
            let suspects = worst(&estimates, SUSPECTS).into_par_iter();
            let profile = |scratch: &mut Scratch, index: usize| {
                profiler.profile(&self.traces.quantities[index], scratch)
            };
            let factors = suspects
                .map_init(Scratch::default, profile)
                .map(|profile| profile.shortfall());
            let factor = factors.reduce(|| 0.0, f64::max);
            if factor > 1.0 {
                return Some(factor);
            }
        }
        let profiles;
        (estimates, profiles) = self.describe().clone();
        estimates.truncate(self.judged());
        lacking(self.judge(course, &profiles), &estimates)
    }

    /// A quantity in which each chain mixes quickly, and yet the chains disagree, and whether it
    /// is only a few that do.
    pub fn separated_quantity(&self) -> Option<(String, bool)> {
        let estimates = self.measured();
        let is_separated = |&index: &usize| {
            stats::are_separated(
                &self.traces.quantities[index],
                self.shape(),
                estimates[index].rhat,
            )
        };
        let index = worst(&estimates, SUSPECTS).into_iter().find(is_separated)?;
        let are_few = stats::few_stand_apart(&self.traces.quantities[index], self.traces.chains());
        Some((self.scalars[index].name.clone(), are_few))
    }

    /// Whether some chain was still on its way in when sampling began.
    pub fn has_latecomer(&self) -> bool {
        let traces = self.traces.quantities.iter().zip(&self.scalars);
        let mut parameters = traces.filter(|(_, scalar)| scalar.kind == Kind::Parameter);
        parameters.any(|(trace, _)| stats::has_latecomer(trace))
    }

    /// The final figures of every quantity.
    pub fn conclude(&mut self, course: &Course) -> (Vec<Quantity>, Judgement) {
        let (estimates, profiles) = self.describe().clone();
        let mut judgement = self.judge(course, &profiles);
        judgement.problems.extend(self.derived_problem(&estimates));
        (self.quantities(&estimates, profiles), judgement)
    }

    /// The figures that need no pass over the traces.
    pub fn glance(&mut self, course: &Course) -> (Vec<Quantity>, Judgement) {
        self.derive();
        let mut estimates = self.measured();
        estimates.resize(self.scalars.len(), Estimate::UNKNOWN);
        let profiles = vec![Profile::default(); estimates.len()];
        (
            self.quantities(&estimates, profiles),
            self.judge(course, &[]),
        )
    }

    fn quantities(&self, estimates: &[Estimate], profiles: Vec<Profile>) -> Vec<Quantity> {
        let all = self.scalars.iter().zip(estimates).zip(profiles).enumerate();
        all.map(|(index, ((scalar, estimate), profile))| {
            let is_derived = index >= self.moments.quantities();
            Quantity::new(scalar.name.clone(), is_derived, estimate, profile.rounded())
        })
        .collect()
    }

    fn measured(&self) -> Vec<Estimate> {
        let estimates = self.moments.estimates().into_iter().zip(&self.scalars);
        estimates
            .map(|(estimate, scalar)| self.without_rounding(estimate, scalar))
            .collect()
    }

    /// What a continuous target computes to be 1, such as the diagonal of a correlation matrix or
    /// the sum of a simplex, varies by rounding alone.
    fn without_rounding(&self, estimate: Estimate, scalar: &Scalar) -> Estimate {
        let layout = self.target.layout();
        let is_continuous = layout
            .quantities
            .iter()
            .any(|variable| variable.kind == Kind::Parameter);
        let epsilon = match self.traces.precision {
            Precision::F32 => f64::from(f32::EPSILON),
            Precision::F64 => f64::EPSILON,
        };
        let is_rounding = estimate.sd <= 2.0 * epsilon * estimate.mean.abs()
            && (estimate.mean.abs() - 1.0).abs() < 4.0 * epsilon;
        match is_continuous && scalar.kind != Kind::Integer && is_rounding {
            true => Estimate::constant(estimate.mean.signum()),
            false => estimate,
        }
    }

    fn describe(&mut self) -> &(Vec<Estimate>, Vec<Profile>) {
        if self.described.is_none() {
            self.derive();
            self.described = Some(self.profile_all());
        }
        self.described.get_or_insert_default()
    }

    fn profile_all(&self) -> (Vec<Estimate>, Vec<Profile>) {
        let (measured, shape, profiler) = (self.measured(), self.shape(), self.profiler());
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
                let estimate = measured.get(index).copied().unwrap_or_else(|| {
                    self.without_rounding(derived_estimate(trace, scratch), &self.scalars[index])
                });
                let profile = match estimate.is_constant() {
                    true => Profile::constant(estimate.mean),
                    false => profiler.profile(trace, scratch),
                };
                (estimate, profile)
            })
            .unzip()
    }

    /// With `profiles`, which come from [`Tally::describe`], it also judges the stored draws.
    pub fn judge(&self, course: &Course, profiles: &[Profile]) -> Judgement {
        let measured;
        let estimates = match self.described.as_ref().filter(|_| !profiles.is_empty()) {
            Some((estimates, _)) => &estimates[..self.judged()],
            None => {
                measured = self.measured();
                &measured
            }
        };
        let evidence = Evidence {
            moments: &self.moments,
            estimates,
            profiles,
            scalars: &self.scalars,
            divergences: course.divergences,
            transitions: course.steps.sampling as f64 * self.moments.chains() as f64,
            energy_mixing: self.energy_mixing(),
            ages: course.plan.ages,
            chain_names: &[],
        };
        evidence.judge()
    }

    /// The E-BFMI of the stored draws.
    pub fn energy_mixing(&self) -> Option<f64> {
        let energies = self
            .traces
            .statistic("energy")
            .filter(|_| self.traces.thin() == 1)?;
        stats::energy_mixing(energies, self.traces.chains())
    }

    /// The scalars whose estimates speak for the whole run. A few stored traces have a larger
    /// R-hat and a smaller ESS than the run itself.
    fn judged(&self) -> usize {
        match self.traces.chains() == self.moments.chains() && self.traces.thin() == 1 {
            true => self.scalars.len(),
            false => self.moments.quantities(),
        }
    }

    fn derive(&mut self) {
        let failure = self.traces.derive(self.target, self.streams);
        self.derive_failure = self.derive_failure.take().or(failure);
    }

    fn derived_problem(&self, estimates: &[Estimate]) -> Option<Problem> {
        let names: Vec<&str> = (self.scalars.iter().zip(estimates))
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

    fn profiler(&self) -> Profiler {
        let flags = self.traces.statistic("diverging").unwrap_or_default();
        Profiler::new(self.shape()).marking(flags)
    }

    fn shape(&self) -> TraceShape {
        TraceShape {
            draws: self.traces.draws(),
            chains: self.traces.chains(),
            groups: self.moments.groups().min(self.traces.chains()),
        }
    }
}

fn least_ess(estimates: &[Estimate]) -> Option<usize> {
    let varying = (0..estimates.len()).filter(|&index| estimates[index].varies());
    varying.min_by(|&a, &b| estimates[a].ess.total_cmp(&estimates[b].ess))
}

/// Up to `count` of the estimates that vary, highest R-hat first.
fn worst(estimates: &[Estimate], count: usize) -> Vec<usize> {
    let mut order: Vec<usize> = (0..estimates.len())
        .filter(|&index| estimates[index].varies())
        .collect();
    order.sort_by(|&a, &b| estimates[b].rhat.total_cmp(&estimates[a].rhat));
    order.truncate(count);
    order
}

//! Accumulates a run's batches, and turns them into estimates and a judgement.

use super::derive::{DeriveFailures, Deriver, first_draw};
use super::plan::{Length, Tempering};
use super::scope::Scope;
use super::state::RunState;
use super::subsets::{self, MIN_DRAWS, Subset};
use crate::progress::{Observer, Unobserved};
use crate::stats::{
    self, ChainClasses, Circumstances, Estimate, Evidence, Finding, Judgement, LadderStatus,
    Moments, Profile, Profiler, Scalar, Scratch, TraceShape, list_names,
};
use crate::store::{Quantity, Traces};
use crate::table::{Pager, Table};
use crate::target::Target;
use manychain_base::ensemble::{Batch, ProblemKind};
use manychain_base::variable::{Kind, Precision, scalar_count};
use manychain_base::{Error, Result};
use rayon::prelude::*;
use std::path::Path;
use std::sync::OnceLock;

/// How many quantities are looked at first, because they are the likeliest to fail.
const SUSPECTS: usize = 8;
/// The summary has so many elements of each bulk variable.
const LISTED_ELEMENTS: usize = 1000;
/// Above this mean acceptance, a higher target would hardly shorten the steps.
const MAX_RAISABLE_ACCEPTANCE: f64 = 0.98;

type Figures = (Vec<Estimate>, Vec<Profile>);

pub struct Accumulator<'a> {
    target: &'a dyn Target,
    deriver: Deriver<'a>,
    /// The ESS at which the run stops, if it stops by itself.
    target_ess: Option<f64>,
    /// The measured quantities, then the derived ones that are stored with them.
    scalars: Vec<Scalar>,
    pub moments: Moments,
    pub traces: Traces,
    /// The draws that were last derived for, if those are not all of `traces`.
    subset: Option<(Traces, DeriveFailures)>,
    failures: DeriveFailures,
    /// The error that ended the computing of derived values, if any.
    derive_error: Option<Error>,
    /// These four are cached until a snapshot is added.
    scope: Option<Scope>,
    classes: Option<ChainClasses>,
    described: Option<Figures>,
    energy_mixing: OnceLock<Option<f64>>,
}

impl<'a> Accumulator<'a> {
    pub fn new(
        target: &'a dyn Target,
        run_state: &RunState,
        storage_budget: usize,
        folder: Option<&Path>,
    ) -> Accumulator<'a> {
        let (layout, plan) = (target.layout(), &run_state.plan);
        let moments = Moments::new(scalar_count(&layout.quantities), plan.chains, plan.groups());
        let traces = Traces::planned(layout, run_state.precision, plan.chains, storage_budget)
            .thinned(target.thin().unwrap_or(1))
            .paged(folder.map(|folder| Pager::new(folder, plan.chains)));
        Accumulator::resumed(target, run_state, moments, traces)
    }

    pub fn resumed(
        target: &'a dyn Target,
        run_state: &RunState,
        moments: Moments,
        traces: Traces,
    ) -> Accumulator<'a> {
        let mut scalars = Vec::from_iter(Scalar::list(&traces.layout.quantities));
        for (quantity, scalar) in scalars.iter_mut().enumerate() {
            if target.is_pinned(quantity) {
                scalar.kind = Kind::Real;
            }
        }
        scalars.extend(Scalar::list(&traces.layout.derived));
        Accumulator {
            target,
            deriver: Deriver {
                target,
                streams: run_state.streams(),
                observer: &Unobserved,
            },
            target_ess: match run_state.plan.length {
                Length::Until { target_ess, .. } => Some(target_ess),
                Length::Fixed(_) => None,
            },
            scalars,
            moments,
            traces,
            subset: None,
            failures: DeriveFailures::default(),
            derive_error: None,
            scope: None,
            classes: None,
            described: None,
            energy_mixing: OnceLock::new(),
        }
    }

    /// Tells an observer how slow deriving is getting on.
    pub fn observed_by(mut self, observer: &'a dyn Observer) -> Accumulator<'a> {
        self.deriver.observer = observer;
        self
    }

    pub fn snapshots(&self) -> usize {
        self.moments.snapshots()
    }

    /// A bound on the traced part of one snapshot that does not depend on the run's length.
    pub fn snapshot_bytes(&self) -> usize {
        let traces = &self.traces;
        let traced = self.moments.chains().min(traces.capacity() / 128).max(1);
        let scalars = traces.quantities.len() + traces.latent.len() + traces.statistics.len();
        8 * traced * scalars.max(1)
    }

    pub fn add(&mut self, batch: &Batch) {
        self.moments.add(batch);
        self.traces.add(batch);
        (self.scope, self.classes, self.described) = (None, None, None);
        self.energy_mixing.take();
    }

    /// Computes the derived values of the stored draws, as far as it can. It leaves them NaN if the
    /// end of the run may need only some.
    pub fn derive(&mut self) {
        match self.subsets().is_empty() {
            true => self.derive_all(),
            false => self.traces.pad_derived(),
        }
    }

    fn derive_all(&mut self) {
        let (traces, known) = (&mut self.traces, self.subset.take());
        let known = known.as_ref().map(|(subset, _)| subset);
        match &self.derive_error {
            None => {
                let outcome = (self.deriver).derive(traces, known, &mut self.failures);
                self.derive_error = outcome.err();
            }
            Some(_) => traces.pad_derived(),
        }
    }

    /// Makes these draws the subset, with their derived values.
    fn derive_for(&mut self, mut subset: Traces) {
        let known = match &self.subset {
            Some((earlier, _)) if earlier.derived_draws > self.traces.derived_draws => earlier,
            _ => &self.traces,
        };
        let mut failures = DeriveFailures::default();
        let outcome = (self.deriver).derive(&mut subset, Some(known), &mut failures);
        (self.subset, self.derive_error) = (Some((subset, failures)), outcome.err());
    }

    /// The subsets of the draws that might be enough for the derived variables.
    fn subsets(&self) -> Vec<Subset> {
        let traces = &self.traces;
        let may_choose = self.target.thin().is_none() && !traces.derived.is_empty();
        let Some(target_ess) = self.target_ess.filter(|_| may_choose && traces.draws() > 0) else {
            return Vec::new();
        };
        let cost = self.target.derive_cost(&first_draw(traces));
        cost.map_or_else(Vec::new, |cost| subsets::subsets(traces, target_ess, cost))
    }

    /// Fails if the target's program has ended the run, or the disk has lost draws.
    pub fn check(&self) -> Result<()> {
        self.traces.check()?;
        match &self.derive_error {
            None | Some(Error::Interrupted(_)) => Ok(()),
            Some(error) => Err(Error::Fatal(error.to_string())),
        }
    }

    /// Whether an interruption left some draws without their derived values.
    pub fn is_cut_short(&self) -> bool {
        matches!(self.derive_error, Some(Error::Interrupted(_)))
    }

    /// The stop rule: the factor by which the run is too short, or `None` if more snapshots would
    /// not help. `quick` is the judgement of [`Accumulator::judge_moments`]. Cheap checks come
    /// first.
    pub fn shortfall(
        &mut self,
        target_ess: f64,
        run_state: &RunState,
        quick: &Judgement,
    ) -> Option<f64> {
        let scope = self.scope(run_state);
        let estimates = scope.estimates(&self.measured());
        if estimates.iter().any(|estimate| !estimate.is_finite()) {
            return None;
        }
        let lacking = |judgement: &Judgement, estimates: &[Estimate]| {
            let varying = estimates.iter().filter(|estimate| estimate.varies());
            let min_ess =
                varying.fold(f64::INFINITY, |min_ess, estimate| min_ess.min(estimate.ess));
            let factor = judgement.shortfall.max(target_ess / min_ess);
            (!judgement.is_settled() || min_ess < target_ess).then_some(factor.max(1.0))
        };
        if let Some(factor) = lacking(quick, &estimates) {
            return Some(factor);
        }
        if self.is_thinned_too_far() {
            return Some(MIN_DRAWS as f64 / self.traces.draws() as f64);
        }
        if self.scalars.len() > 2 * SUSPECTS && !self.is_store_sparse() {
            let profiler = self.profiler(&self.traces);
            let suspects = stats::highest_rhats(&estimates, SUSPECTS).into_par_iter();
            let shortfall = |scratch: &mut Scratch, index: usize| {
                let table = &self.traces.quantities[index];
                profiler.profile_table(table, scratch).shortfall()
            };
            let factors = suspects.map_init(Scratch::default, shortfall);
            let factor = factors.reduce(|| 0.0, f64::max);
            if factor > 1.0 {
                return Some(factor);
            }
        }
        if !self.subsets().is_empty() {
            let profiles = self.profiles(&self.traces);
            if let Some(factor) = lacking(&self.judge(run_state, &estimates, &profiles), &estimates)
            {
                return Some(factor);
            }
        }
        let (estimates, profiles) = self.describe(run_state).clone();
        let estimates = &scope.estimates(&estimates[..self.judged()]);
        lacking(&self.judge(run_state, estimates, &profiles), estimates)
    }

    /// The final figures of every quantity.
    pub fn conclude(&mut self, run_state: &RunState) -> (Vec<Quantity>, Judgement) {
        let (estimates, profiles) = self.describe(run_state).clone();
        if let Some((subset, failures)) = self.subset.take() {
            self.traces.show(subset);
            self.failures = failures;
        }
        let mut judgement = self.judge(run_state, &estimates[..self.judged()], &profiles);
        let mut quantities = self.quantities(&estimates, profiles);
        quantities.extend(self.describe_bulk());
        self.scope(run_state).mark(&mut quantities);
        judgement.findings.extend(self.derived_problem());
        (quantities, judgement)
    }

    /// The figures that need no sorting of the traces.
    pub fn quick_figures(&mut self, run_state: &RunState) -> (Vec<Quantity>, Judgement) {
        self.derive();
        let mut estimates = self.measured();
        estimates.resize(self.scalars.len(), Estimate::UNKNOWN);
        let profiles = vec![Profile::default(); estimates.len()];
        let mut quantities = self.quantities(&estimates, profiles);
        self.scope(run_state).mark(&mut quantities);
        (quantities, self.judge_moments(run_state))
    }

    pub fn judge_moments(&mut self, run_state: &RunState) -> Judgement {
        self.judge(run_state, &self.measured(), &[])
    }

    fn scope(&mut self, run_state: &RunState) -> Scope {
        let scope = self.scope.take().unwrap_or_else(|| {
            if Scope::needs_draws(run_state) {
                self.derive_all();
            }
            let checked = match self.is_store_sparse() {
                true => self.judged(),
                false => self.scalars.len(),
            };
            Scope::of(run_state, &self.scalars, &self.traces, checked)
        });
        self.scope.insert(scope).clone()
    }

    fn quantities(&self, estimates: &[Estimate], profiles: Vec<Profile>) -> Vec<Quantity> {
        let all = self.scalars.iter().zip(estimates).zip(profiles).enumerate();
        all.map(|(index, ((scalar, estimate), profile))| {
            let is_derived = index >= self.moments.quantities();
            let quantity =
                Quantity::new(scalar.name.clone(), is_derived, estimate, profile.rounded());
            Quantity {
                // A parameter that never moved is frozen, and the verdict says so.
                constant: quantity.constant && scalar.kind != Kind::Parameter,
                ..quantity
            }
        })
        .collect()
    }

    fn measured(&self) -> Vec<Estimate> {
        let estimates = self.moments.estimates().into_iter().zip(&self.scalars);
        estimates
            .map(|(estimate, scalar)| self.without_rounding(estimate, scalar.kind))
            .collect()
    }

    /// Treats a quantity as constant if it differs from ±1 by rounding alone, like the diagonal of
    /// a correlation matrix or the sum of a simplex.
    fn without_rounding(&self, estimate: Estimate, kind: Kind) -> Estimate {
        let variables = &self.traces.layout.quantities;
        let is_continuous = variables.iter().any(|one| one.kind == Kind::Parameter);
        let epsilon = match self.traces.precision {
            Precision::F32 => f64::from(f32::EPSILON),
            Precision::F64 => f64::EPSILON,
        };
        let is_rounding = estimate.sd <= 2.0 * epsilon * estimate.mean.abs()
            && (estimate.mean.abs() - 1.0).abs() < 4.0 * epsilon;
        match is_continuous && kind == Kind::Real && is_rounding {
            true => Estimate::constant(estimate.mean.signum()),
            false => estimate,
        }
    }

    fn describe(&mut self, run_state: &RunState) -> &Figures {
        if self.described.is_none() {
            self.described = self.describe_enough(run_state).or_else(|| {
                self.derive_all();
                Some(self.figures(&self.traces, self.profiles(&self.traces)))
            });
        }
        self.described.get_or_insert_default()
    }

    /// The figures of the smallest subset that more draws would not improve on, if there is one.
    /// Whatever the chains pass with all their draws, they must pass with these.
    fn describe_enough(&mut self, run_state: &RunState) -> Option<Figures> {
        let (subsets, target_ess) = (self.subsets(), self.target_ess?);
        let needs_all = subsets.is_empty() || Scope::needs_draws(run_state);
        (!needs_all && self.derive_error.is_none()).then_some(())?;
        let scope = self.scope(run_state);
        let (measured, profiles) = (self.measured(), self.profiles(&self.traces));
        let chains_pass = self.judge(run_state, &measured, &profiles).is_settled();
        for Subset { chains, thin } in subsets {
            let subset = self.traces.subset(chains, thin);
            let profiles = self.profiles(&subset);
            if chains_pass && !self.judge(run_state, &measured, &profiles).is_settled() {
                continue;
            }
            self.derive_for(subset);
            let (subset, _) = self.subset.as_ref()?;
            let (estimates, profiles) = self.figures(subset, profiles);
            let mut short = scope.estimates(&estimates).split_off(measured.len());
            short.retain(|estimate| estimate.varies() && estimate.ess < target_ess);
            let is_saturated = chains == self.traces.chains()
                && (short.iter()).any(|estimate| subsets::is_saturated(estimate, subset));
            let judged = &estimates[..self.judged()];
            let is_enough = short.is_empty()
                && (!chains_pass || self.judge(run_state, judged, &profiles).is_settled());
            if is_enough || is_saturated || self.derive_error.is_some() {
                return Some((estimates, profiles));
            }
        }
        None
    }

    /// Of the measured quantities.
    fn profiles(&self, traces: &Traces) -> Vec<Profile> {
        let (estimates, profiler) = (self.measured(), self.profiler(traces));
        (traces.quantities.par_iter().zip(&estimates))
            .map_init(Scratch::default, |scratch, (trace, estimate)| {
                profile(&profiler, estimate, trace, scratch)
            })
            .collect()
    }

    /// Of all the scalars, given the profiles of the measured ones.
    fn figures(&self, traces: &Traces, profiles: Vec<Profile>) -> Figures {
        let mut figures = (self.measured(), profiles);
        let scalars = self.scalars[self.moments.quantities()..].iter();
        let derived = Vec::from_iter(scalars.zip(&traces.derived));
        figures.extend(self.describe_derived(traces, &derived));
        figures
    }

    /// From those draws of `traces` that have their derived values.
    fn describe_derived(
        &self,
        traces: &Traces,
        tables: &[(&Scalar, &Table)],
    ) -> Vec<(Estimate, Profile)> {
        let shape = self.shape(traces.derived_draws / traces.chains(), traces.chains());
        let profiler = Profiler::new(shape);
        let describe = |scratch: &mut Scratch, &(scalar, table): &(&Scalar, &Table)| {
            let estimate = profiler.estimate_table(table, scratch);
            let tau = estimate.tau * traces.thin() as f64;
            let estimate = self.without_rounding(Estimate { tau, ..estimate }, scalar.kind);
            (estimate, profile(&profiler, &estimate, table, scratch))
        };
        (tables.par_iter().map_init(Scratch::default, describe)).collect()
    }

    /// Computes the bulk variables for as many draws as fit, and describes their first elements.
    fn describe_bulk(&mut self) -> Vec<Quantity> {
        let Some(mut bulk) = self.traces.draws_for_bulk() else {
            return Vec::new();
        };
        // These are the same draws again, so their failures count only if none were tried before.
        let mut failures = DeriveFailures::default();
        let outcome = self.deriver.derive(&mut bulk, None, &mut failures);
        self.derive_error = self.derive_error.take().or(outcome.err());
        if self.failures.attempts == 0 {
            self.failures = failures;
        }
        let (mut tables, mut listed) = (&bulk.derived[..], Vec::new());
        for variable in &bulk.layout.derived {
            let scalars = Scalar::list(std::slice::from_ref(variable));
            listed.extend(scalars.zip(tables).take(LISTED_ELEMENTS));
            tables = &tables[variable.size()..];
        }
        let listed_tables = Vec::from_iter(listed.iter().map(|(scalar, table)| (scalar, *table)));
        let figures = self.describe_derived(&bulk, &listed_tables);
        let quantities = (listed.into_iter().zip(figures))
            .map(|((scalar, _), (estimate, profile))| {
                Quantity::new(scalar.name, true, &estimate, profile.rounded())
            })
            .collect();
        self.traces.bulk = Some(Box::new(bulk));
        quantities
    }

    /// With `profiles`, it also judges the stored draws.
    fn judge(
        &mut self,
        run_state: &RunState,
        estimates: &[Estimate],
        profiles: &[Profile],
    ) -> Judgement {
        let scope = self.scope(run_state);
        let (estimates, profiles) = (&scope.estimates(estimates), &scope.profiles(profiles));
        let classes = self.classes.take().unwrap_or_else(|| {
            let traces =
                |quantity: usize| std::borrow::Cow::Borrowed(&self.traces.quantities[quantity]);
            let traces = (&traces as &dyn Fn(_) -> _, self.traces.chains());
            ChainClasses::of(&self.moments, estimates, &self.scalars, traces)
        });
        let acceptance = run_state.accepted_steps / run_state.steps.sampling as f64;
        let evidence = Evidence {
            moments: &self.moments,
            estimates,
            profiles,
            scalars: &self.scalars,
            chains: &classes,
            divergences: run_state.divergences,
            rejections: &run_state.rejections,
            transitions: run_state.steps.sampling as f64 * self.moments.chains() as f64,
            energy_mixing: self.energy_mixing(),
            circumstances: Circumstances {
                ages: run_state.plan.ages,
                ladder: match run_state.plan.tempering {
                    Tempering::Always(_) => LadderStatus::InUse,
                    _ => LadderStatus::Available,
                },
                can_shorten_steps: acceptance < MAX_RAISABLE_ACCEPTANCE,
                reparameterisation: self.target.reparameterisation(),
                is_store_sparse: self.is_store_sparse(),
                chain_names: &[],
            },
        };
        let mut judgement = evidence.judge();
        judgement.findings.extend(scope.findings);
        self.classes = Some(classes);
        judgement
    }

    /// The E-BFMI of the stored draws.
    pub fn energy_mixing(&self) -> Option<f64> {
        let traces = self.traces.whole();
        let energies = traces.statistic("energy").filter(|_| traces.thin() == 1)?;
        *(self.energy_mixing).get_or_init(|| stats::energy_mixing(energies, traces.chains()))
    }

    /// Whether the budget has left out no draws, and the user's thinning has left enough.
    fn is_all_stored(&self) -> bool {
        let traces = self.traces.whole();
        traces.chains() == self.moments.chains()
            && traces.thin() == self.target.thin().unwrap_or(1)
            && !self.is_thinned_too_far()
    }

    fn is_thinned_too_far(&self) -> bool {
        self.target.thin().is_some_and(|thin| thin > 1) && self.traces.draws() < MIN_DRAWS
    }

    fn is_store_sparse(&self) -> bool {
        self.is_thinned_too_far()
            || (!self.is_all_stored() && self.traces.capacity() < Traces::MIN_USEFUL_DRAWS)
    }

    /// How many scalars count towards the verdict. Derived ones count only if every draw is stored,
    /// since a few stored traces have a larger R-hat and a smaller ESS than the whole run.
    pub fn judged(&self) -> usize {
        match self.is_all_stored() && self.derive_error.is_none() {
            true => self.scalars.len(),
            false => self.moments.quantities(),
        }
    }

    fn derived_problem(&self) -> Option<Finding> {
        let mut names = Vec::new();
        for traces in std::iter::once(&self.traces).chain(self.traces.bulk.as_deref()) {
            let mut tables = traces.derived.iter();
            for variable in &traces.layout.derived {
                for (offset, table) in tables.by_ref().take(variable.size()).enumerate() {
                    if !table.all(traces.derived_draws, f64::is_finite) {
                        names.push(variable.element_name(offset));
                    }
                }
            }
        }
        let (count, attempts) = (self.failures.count, self.failures.attempts);
        let cause = match &self.failures.first {
            Some(first) => {
                format!("They failed in {count} of {attempts} draws. The first:\n{first}")
            }
            None => "Look for an overflow, or a value that is never assigned.".to_owned(),
        };
        let message = format!(
            "Some draws of {} are NaN or infinite. The chains do not depend on them. {cause}",
            list_names(&names)
        );
        (!names.is_empty()).then(|| Finding::new(ProblemKind::DerivedNonFinite, message))
    }

    fn profiler(&self, traces: &Traces) -> Profiler {
        let none = Table::default();
        let flags = traces.statistic("diverging").unwrap_or(&none);
        Profiler::new(self.shape(traces.draws(), traces.chains())).marking(flags)
    }

    fn shape(&self, draws: usize, chains: usize) -> TraceShape {
        TraceShape {
            draws,
            chains,
            groups: self.moments.groups().min(chains),
        }
    }
}

fn profile(
    profiler: &Profiler,
    estimate: &Estimate,
    trace: &Table,
    scratch: &mut Scratch,
) -> Profile {
    match estimate.is_constant() {
        true => Profile::constant(estimate.mean),
        false => profiler.profile_table(trace, scratch),
    }
}

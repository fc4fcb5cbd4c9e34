//! Explains the proposals at which a kernel found no finite density or gradient.
//!
//! Such a point is either a *boundary* of the model's support or the end of an unstable trajectory.
//! The density is still high just inside a boundary, which bisection tests.

use super::Auditor;
use super::steps::beyond_bound;
use crate::compiled::{Compiled, Evaluation, Routine};
use crate::kernel::FailedProposals;
use crate::points::Points;
use manychain_base::ensemble::{BLOCK, Rejection, RejectionKind, add_rejections};
use manychain_base::{Error, Result};
use manychain_density::Consequence;
use manychain_density::reference::{Cause, Failure, Machine};
use manychain_host::stats::{THRESHOLDS, mean_and_deviation};
use manychain_host::target::Backend;

/// The reference executor is slow on large data, so it replays only so many points of a segment.
const REPLAYED: usize = 4;
/// A shader's bound on steps must not hide behind other failures, so more chains are examined for it.
const EXAMINED_FOR_BOUND: usize = 256;
const BISECTIONS: u32 = 14;
/// A failure further than this many ensemble standard deviations away is an unstable trajectory.
const MAX_REACH: f64 = 30.0;

/// Why the model has no finite density and gradient at a point, in f64.
pub struct Fault {
    pub failure: Option<Failure>,
    pub message: String,
}

/// Replays a point in the reference executor. A fault that ends the run is an error.
pub fn diagnose(compiled: &Compiled, point: &[f64]) -> Result<Option<Fault>> {
    let model = &compiled.model;
    if let Err(failure) = Machine::for_draws(&model.density, 0).run_finite(point) {
        let message = model.describe(&failure)?;
        let failure = Some(failure);
        return Ok(Some(Fault { failure, message }));
    }
    let gradient = compiled.reference(point).gradient;
    let axis = gradient.iter().position(|slope| !slope.is_finite());
    Ok(axis.map(|axis| Fault {
        failure: None,
        message: format!(
            "the gradient is {} in unconstrained coordinate {}",
            gradient[axis],
            axis + 1
        ),
    }))
}

/// Fails if the program ends the run at this point.
pub fn stop_if_fatal(compiled: &Compiled, point: &[f64]) -> Result<()> {
    let (model, optimised) = (&compiled.model, compiled.program(Routine::Density));
    if !compiled.can_abort() || !point.iter().all(|x| x.is_finite()) {
        return Ok(());
    }
    // Try the optimised program first. It is far faster on large data, but lacks the values that
    // messages quote.
    let is_fatal = |failure: Failure| (model.consequence)(failure.site) == Consequence::Fatal;
    let is_suspect = optimised.obstacle().is_some()
        || (Machine::new(optimised.program(), 0).run_judged(point, &mut [], is_fatal)).is_err();
    if is_suspect && let Err(failure) = Machine::for_draws(&model.density, 0).run(point, &mut []) {
        model.describe(&failure)?;
    }
    Ok(())
}

/// The failed proposals that crossed a boundary.
#[derive(Default)]
pub struct Boundaries {
    /// The boundaries that exist in f64 too.
    brackets: Vec<Bracket>,
    /// The proposals that f64 does not reject.
    pub in_single_precision: f64,
    /// Those that met a shader's bound on the steps of an ODE, and the error that this is after warm-up.
    pub at_bound: Option<(f64, Error)>,
}

impl Boundaries {
    pub fn count(&self) -> f64 {
        let at_bound = self.at_bound.as_ref().map_or(0.0, |&(count, _)| count);
        self.in_single_precision + at_bound + total(&self.brackets)
    }

    /// After warm-up: finds the causes by replaying a few of the points.
    pub fn explain(self, compiled: &Compiled) -> Result<Vec<Rejection>> {
        if let Some((_, error)) = self.at_bound {
            return Err(error);
        }
        let replayed = &self.brackets[..self.brackets.len().min(REPLAYED)];
        let mut rejections = Vec::new();
        for bracket in replayed {
            let count = bracket.count * total(&self.brackets) / total(replayed);
            if let Some(fault) = diagnose(compiled, &bracket.outside)? {
                add_rejections(&mut rejections, &[rejection(compiled, fault, count)]);
            }
        }
        Ok(rejections)
    }
}

fn total(brackets: &[Bracket]) -> f64 {
    brackets.iter().map(|bracket| bracket.count).sum()
}

fn rejection(compiled: &Compiled, Fault { failure, message }: Fault, count: f64) -> Rejection {
    let consequence = |failure: &Failure| match failure.cause {
        Cause::OutOfBounds => Consequence::BadIndex,
        _ => (compiled.model.consequence)(failure.site),
    };
    Rejection {
        cause: failure.as_ref().map_or(0, |failure| failure.site.0),
        kind: match failure.as_ref().map(consequence) {
            Some(Consequence::Deliberate) => RejectionKind::Deliberate,
            Some(Consequence::BadIndex) => RejectionKind::Index,
            _ => RejectionKind::Domain,
        },
        message,
        count,
    }
}

/// An interval from a point of high density to a failed proposal.
struct Bracket {
    inside: Vec<f64>,
    outside: Vec<f64>,
    /// The lowest log density that counts as high.
    floor: f64,
    /// The failed proposals that it stands for.
    count: f64,
}

fn is_finite(evaluation: &Evaluation) -> bool {
    evaluation.log_density.is_finite() && evaluation.gradient.iter().all(|g| g.is_finite())
}

impl Auditor {
    /// Examines the failures of some of the chains, which now stand at `points`.
    pub fn boundaries(
        &mut self,
        failed: &[FailedProposals],
        points: &Points,
        backend: &Backend,
    ) -> Result<Boundaries> {
        let is_bounded = self.compiled.is_bounded_on(backend);
        let most = if is_bounded {
            EXAMINED_FOR_BOUND
        } else {
            BLOCK
        };
        let examined = &failed[..failed.len().min(most)];
        let total = |all: &[FailedProposals]| all.iter().map(|one| one.count).sum::<f64>();
        let [margin, _] = THRESHOLDS.margins(self.compiled.dimension(), u32::MAX);
        let is_usable = |one: &&FailedProposals| one.point.iter().all(|x| x.is_finite());
        let bracket = |one: &FailedProposals| Bracket {
            inside: points.position(one.chain),
            outside: one.point.clone(),
            floor: points.log_densities[one.chain] - margin,
            count: one.count * total(failed) / total(examined),
        };
        let all = Vec::from_iter(examined.iter().filter(is_usable).map(bracket));
        let ends = self.evaluate(&Vec::from_iter(all.iter().map(|one| one.outside.clone())))?;
        let (mut boundaries, mut brackets) = (Boundaries::default(), Vec::new());
        let mut accepted = Vec::new();
        for (bracket, end) in all.into_iter().zip(ends) {
            if !is_finite(&end) {
                brackets.push(bracket);
            } else if end.log_density >= bracket.floor {
                accepted.push(bracket);
            }
        }
        let count = self::total(&accepted);
        let replay = |one: &Bracket| beyond_bound(&self.compiled, &one.outside);
        match accepted.iter().filter(|_| is_bounded).find_map(replay) {
            Some(error) => boundaries.at_bound = Some((count, error)),
            None => boundaries.in_single_precision = count,
        }
        let axes = points.positions.chunks_exact(points.log_densities.len());
        let reaches = Vec::from_iter(axes.map(|axis| MAX_REACH * mean_and_deviation(axis).1));
        brackets.retain(|one| {
            let mut axes = one.inside.iter().zip(&one.outside).zip(&reaches);
            axes.all(|((inside, outside), reach)| (outside - inside).abs() <= *reach)
        });
        boundaries.brackets = self.narrow(brackets)?;
        Ok(boundaries)
    }

    /// Bisects the brackets, and keeps those whose density stays high up to the boundary.
    fn narrow(&mut self, mut brackets: Vec<Bracket>) -> Result<Vec<Bracket>> {
        for _ in 0..BISECTIONS {
            let halfway = |one: &Bracket| {
                let axes = one.inside.iter().zip(&one.outside);
                Vec::from_iter(axes.map(|(a, b)| a.midpoint(*b)))
            };
            let middles = Vec::from_iter(brackets.iter().map(halfway));
            let mut results = self.evaluate(&middles)?.into_iter().zip(middles);
            brackets.retain_mut(|bracket| match results.next() {
                Some((found, middle)) if is_finite(&found) => {
                    bracket.inside = middle;
                    found.log_density >= bracket.floor
                }
                Some((_, middle)) => {
                    bracket.outside = middle;
                    true
                }
                None => false,
            });
        }
        Ok(brackets)
    }
}

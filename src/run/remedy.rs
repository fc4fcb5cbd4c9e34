//! What a run does by itself when its snapshots show that going on would not be enough.
//!
//! Each remedy throws the snapshots so far away, and warms up further from where the chains are.

use super::driver::Driver;
use super::observer::Phase;
use super::plan::Tempering;
use super::tally::Tally;
use crate::Result;
use crate::ensemble::ProblemKind;
use std::ops::RangeInclusive;

const MOST_FRESH_STARTS: u32 = 3;
/// Fewer snapshots than this cannot tell separate modes from slow chains.
const MODES_FROM: usize = 128;
/// Later, a look for latecomers would mostly find heavy tails, and throw much work away.
const LATECOMERS_AT: RangeInclusive<usize> = 128..=256;
/// A run that needs this many times its snapshots again is worth tuning afresh, once.
const SLOW: f64 = 8.0;

pub enum Remedy {
    /// The chains are in separate modes of this quantity.
    Temper {
        quantity: String,
        swap_every: u64,
    },
    /// The ensemble has begun to tune afresh, for this reason.
    Retune(&'static str),
    BurnIn(&'static str),
}

/// What even a run of a fixed length mends.
pub fn for_any_run(driver: &mut Driver, tally: &Tally) -> Option<Remedy> {
    for_modes(driver, tally).or_else(|| {
        let course = &driver.course;
        let may_restart = LATECOMERS_AT.contains(&tally.snapshots())
            && course.fresh_starts < MOST_FRESH_STARTS
            && course.shard.is_none();
        (may_restart && tally.has_latecomer()).then_some(Remedy::BurnIn("A chain arrived late"))
    })
}

fn for_modes(driver: &mut Driver, tally: &Tally) -> Option<Remedy> {
    let course = &driver.course;
    let Tempering::IfNeeded(swap_every) = course.plan.tempering else {
        return None;
    };
    let (quantity, are_few) =
        (tally.snapshots() >= MODES_FROM).then(|| tally.separated_quantity())??;
    // They may only be stuck, and tuning costs far less than tempering.
    if are_few && course.fresh_starts == 0 && driver.ensemble.retune(false) {
        return Some(Remedy::Retune("A few chains stood apart"));
    }
    Some(Remedy::Temper {
        quantity,
        swap_every,
    })
}

/// `shortfall` is the factor by which the run is too short, if it is.
pub fn choose(driver: &mut Driver, tally: &Tally, shortfall: Option<f64>) -> Option<Remedy> {
    if let Some(remedy) = for_any_run(driver, tally) {
        return Some(remedy);
    }
    let (course, ensemble) = (&driver.course, &mut driver.ensemble);
    if course.fresh_starts >= MOST_FRESH_STARTS || course.plan.ages {
        return None;
    }
    let judgement = tally.judge(course, &[]);
    let has = |kind| {
        judgement
            .problems
            .iter()
            .any(|problem| problem.kind == kind)
    };
    if has(ProblemKind::NonFinite) {
        return None;
    }
    let is_slow = course.fresh_starts == 0
        && shortfall.is_some_and(|factor| factor > SLOW)
        && has(ProblemKind::Rhat);
    if judgement.diverges && ensemble.retune(true) {
        Some(Remedy::Retune("Too many trajectories diverged"))
    } else if has(ProblemKind::FrozenChains) && ensemble.retune(false) {
        Some(Remedy::Retune("Some chains were stuck"))
    } else if is_slow && ensemble.retune(false) {
        Some(Remedy::Retune("The chains moved slowly"))
    } else if has(ProblemKind::Drift) {
        Some(match ensemble.retune(false) {
            true => Remedy::Retune("The ensemble was still drifting"),
            false => Remedy::BurnIn("The ensemble was still drifting"),
        })
    } else {
        None
    }
}

impl Remedy {
    /// Sends the run back to warm-up, and returns what to tell the user.
    pub fn apply(self, driver: &mut Driver) -> Result<String> {
        let (course, ensemble) = (&mut driver.course, &mut driver.ensemble);
        let discarded = std::mem::take(&mut course.steps.sampling);
        course.steps.burn_in += discarded;
        course.history.discard_sampling();
        (course.accepted_steps, course.divergences, course.checked) = (0.0, 0, 0);
        let mut state = ensemble.save()?;
        if !state.sums.is_empty() {
            state.sums.values_mut().for_each(|sums| sums.fill(0));
            ensemble.restore(&state)?;
        }
        course.fresh_starts += 1;
        Ok(match self {
            Remedy::Temper {
                quantity,
                swap_every,
            } => {
                let plan = &mut course.plan;
                plan.tempering = Tempering::Always(swap_every);
                if let Some(groups) = plan
                    .clone_from
                    .take()
                    .filter(|_| driver.options.chains.is_none())
                {
                    plan.chains = groups;
                    ensemble.rebuild(&Vec::from_iter(0..groups))?;
                }
                course.fresh_starts = 0;
                course.enter(Phase::Tuning, 0);
                format!(
                    "The chains are in separate modes of {quantity}, so the run now tempers them."
                )
            }
            Remedy::Retune(reason) => {
                course.enter(Phase::Tuning, ensemble.tuning_left());
                format!("{reason}, so the sampler is tuned again and sampling starts afresh.")
            }
            Remedy::BurnIn(reason) => {
                course.enter(Phase::BurnIn, discarded);
                format!("{reason}, so burn-in goes on and sampling starts afresh.")
            }
        })
    }
}

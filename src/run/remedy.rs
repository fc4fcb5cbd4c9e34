//! What a run does by itself when its snapshots show that going on would not be enough.
//!
//! Each remedy throws the snapshots so far away, and warms up further from where the chains are.

use super::course::Course;
use super::driver::Driver;
use super::observer::Phase;
use super::plan::Tempering;
use super::tally::Tally;
use crate::Result;
use crate::ensemble::ProblemKind;

const MOST_FRESH_STARTS: u32 = 3;
/// Fewer snapshots than this cannot tell separate modes from slow chains.
const MODES_FROM: usize = 128;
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
    BurnIn,
}

pub fn for_modes(course: &Course, tally: &Tally) -> Option<Remedy> {
    let Tempering::IfNeeded(swap_every) = course.plan.tempering else {
        return None;
    };
    let quantity = (tally.snapshots() >= MODES_FROM).then(|| tally.separated_quantity())??;
    Some(Remedy::Temper {
        quantity,
        swap_every,
    })
}

/// `shortfall` is the factor by which the run is too short, if it is.
pub fn choose(driver: &mut Driver, tally: &Tally, shortfall: Option<f64>) -> Option<Remedy> {
    let (course, ensemble) = (&driver.course, &mut driver.ensemble);
    if let Some(remedy) = for_modes(course, tally) {
        return Some(remedy);
    }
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
    } else if course.fresh_starts == 0 && tally.has_latecomer() && ensemble.retune(false) {
        Some(Remedy::Retune("A chain arrived late"))
    } else if is_slow && ensemble.retune(false) {
        Some(Remedy::Retune("The chains moved slowly"))
    } else if has(ProblemKind::Drift) {
        Some(match ensemble.retune(false) {
            true => Remedy::Retune("The ensemble was still drifting"),
            false => Remedy::BurnIn,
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
            Remedy::BurnIn => {
                course.enter(Phase::BurnIn, discarded);
                "The ensemble was still drifting, so burn-in goes on and sampling starts afresh."
                    .to_owned()
            }
        })
    }
}

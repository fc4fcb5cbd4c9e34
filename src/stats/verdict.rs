//! Whether a run's means can be trusted, and if not, what was seen and what to do.

use super::moments::{Estimate, Moments};
use crate::ensemble::{Problem, ProblemKind};
use crate::target::{Kind, Variable};
use serde::{Deserialize, Serialize};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

/// With fewer snapshots a chain, passing the checks would be no evidence.
pub const MIN_SNAPSHOTS: usize = 16;

const RHAT_LIMIT: f64 = 1.01;

/// How often each test may flag a sound run, over all its quantities together.
const FALSE_ALARM_RATE: f64 = 0.001;

/// A larger share of divergent transitions fails the run.
const DIVERGENCE_LIMIT: f64 = 0.001;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Converged,
    /// The chains' average still moves.
    Drifting,
    NotConverged,
}

/// One element of a variable.
pub struct Scalar {
    pub name: String,
    pub kind: Kind,
}

impl Scalar {
    pub fn list(variables: &[Variable]) -> impl Iterator<Item = Scalar> {
        variables.iter().flat_map(|variable| {
            (0..variable.size()).map(|offset| Scalar {
                name: variable.element_name(offset),
                kind: variable.kind,
            })
        })
    }
}

/// What a verdict rests on.
pub struct Evidence<'a> {
    pub moments: &'a Moments,
    /// Those of the moments, then any others that rest on the same snapshots.
    pub estimates: &'a [Estimate],
    /// One for each estimate, at least.
    pub scalars: &'a [Scalar],
    pub divergences: u64,
    /// Steps taken while sampling, summed over chains.
    pub transitions: f64,
    /// Whether each chain is known to be glassy, so that chains need not agree.
    pub ages: bool,
}

pub struct Judgement {
    pub verdict: Verdict,
    pub problems: Vec<Problem>,
    /// Whether more snapshots would leave the verdict as it is.
    pub settled: bool,
}

impl Evidence<'_> {
    pub fn judge(&self) -> Judgement {
        let non_finite = self.non_finite();
        let frozen = self.frozen();
        let too_short = self.too_short();
        let drift = self.drift();
        // Chains that age differ from each other by their nature, and the drift says more.
        let disagreement = (self.disagreement()).filter(|_| !(self.ages && drift.is_some()));
        let allowed = DIVERGENCE_LIMIT * self.transitions;
        let excess_divergences = self.divergences as f64 - allowed;

        let broken = non_finite.is_some() || frozen.is_some() || excess_divergences > 0.0;
        let verdict = if broken || disagreement.is_some() {
            Verdict::NotConverged
        } else if drift.is_some() {
            Verdict::Drifting
        } else if too_short.is_some() {
            Verdict::NotConverged
        } else {
            Verdict::Converged
        };
        let time_may_cure = [frozen, too_short, disagreement, drift];
        let rate_is_clear = excess_divergences <= 0.0 || excess_divergences > 3.0 * allowed.sqrt();
        let settled =
            non_finite.is_some() || (time_may_cure.iter().all(Option::is_none) && rate_is_clear);
        let problems = [non_finite, self.divergent(excess_divergences > 0.0)];
        Judgement {
            verdict,
            problems: (problems.into_iter().chain(time_may_cure).flatten()).collect(),
            settled,
        }
    }

    fn too_short(&self) -> Option<Problem> {
        let snapshots = self.moments.snapshots();
        (snapshots < MIN_SNAPSHOTS).then(|| Problem {
            kind: ProblemKind::TooFewSnapshots,
            message: format!(
                "Convergence cannot be judged from fewer than {MIN_SNAPSHOTS} snapshots a chain, \
                 and this run has {snapshots}. Take more."
            ),
        })
    }

    fn non_finite(&self) -> Option<Problem> {
        let culprits: Vec<&str> = (self.scalars.iter().zip(self.estimates))
            .take(self.moments.quantities())
            .filter(|(_, estimate)| !estimate.is_finite())
            .map(|(scalar, _)| scalar.name.as_str())
            .collect();
        (!culprits.is_empty() && self.moments.snapshots() > 0).then(|| Problem {
            kind: ProblemKind::NonFinite,
            message: format!(
                "Some chains gave NaN, infinite or enormous values of {}. Look for an improper \
                 distribution, a missing bound or an overflow.",
                list_names(&culprits)
            ),
        })
    }

    /// A parameter with one value in all chains is constant by construction, like the corner of
    /// a Cholesky factor. It counts as frozen only if no parameter varies at all.
    fn frozen(&self) -> Option<Problem> {
        if self.moments.snapshots() < MIN_SNAPSHOTS {
            return None;
        }
        let parameters = (0..self.moments.quantities())
            .filter(|&quantity| self.scalars[quantity].kind == Kind::Parameter);
        let is_constant = |quantity: usize| self.estimates[quantity].is_constant();
        let nothing_varies = parameters.clone().all(is_constant);
        let mut is_frozen = vec![false; self.moments.chains()];
        let mut names = Vec::new();
        for quantity in parameters.filter(|&quantity| nothing_varies || !is_constant(quantity)) {
            let mut still = self.moments.still_chains(quantity).peekable();
            if still.peek().is_some() {
                names.push(self.scalars[quantity].name.as_str());
            }
            still.for_each(|chain| is_frozen[chain] = true);
        }
        let chains: Vec<String> = (0..is_frozen.len())
            .filter(|&chain| is_frozen[chain])
            .map(|chain| format!("chain {chain}"))
            .collect();
        (!chains.is_empty()).then(|| Problem {
            kind: ProblemKind::FrozenChains,
            message: format!(
                "{} never changed in {} (counting from 0), which biases the means. A chain \
                 sticks where the density is much narrower than elsewhere: rescale or \
                 reparameterise, or warm up for longer.",
                list_names(&names),
                list_names(&chains)
            ),
        })
    }

    fn disagreement(&self) -> Option<Problem> {
        if self.moments.snapshots() < MIN_SNAPSHOTS {
            return None;
        }
        let limit = self.rhat_limit();
        let (names, worst) = self.worst_first(|estimate| estimate.rhat, |rhat| rhat > limit)?;
        let advice = if self.ages {
            "Each chain of this process is slow to forget its past, so read final_mean and \
             final_se: the average over independent chains at the last step."
        } else {
            "Run for longer. If R-hat does not fall, the chains are in separate modes, or the \
             model needs reparameterising."
        };
        Some(Problem {
            kind: ProblemKind::Rhat,
            message: format!(
                "The chains disagree about {names}: R-hat reaches {:.3}, and the limit for this \
                 run is {limit:.3}. {advice}",
                worst.rhat
            ),
        })
    }

    /// R-hat² − 1 is a variance estimated from the groups, so the largest of many overshoots by
    /// chance. The limit allows for the usual overshoot, and is never so low that independent
    /// draws would fail it.
    fn rhat_limit(&self) -> f64 {
        let moments = self.moments;
        let freedom = (moments.groups() - 1) as f64;
        let overshoot = |chance: f64| variance_ratio_exceeded(chance / self.tests(), freedom);
        let usual = (RHAT_LIMIT.powi(2) - 1.0) * overshoot(0.5).max(1.0);
        let group_draws = (moments.chains() / moments.groups()) as f64 * moments.snapshots() as f64;
        (1.0 + usual.max(overshoot(FALSE_ALARM_RATE) / group_draws)).sqrt()
    }

    /// A two-sided Student-t test on each quantity, with Bonferroni's correction.
    fn drift(&self) -> Option<Problem> {
        let student = StudentsT::new(0.0, 1.0, (self.moments.pools() - 1) as f64).ok()?;
        let tail = FALSE_ALARM_RATE / (2.0 * self.tests());
        // The first condition only saves time: nothing below 3 is significant.
        let significant = |t: f64| t > 3.0 && student.sf(t) < tail;
        let (names, worst) = self.worst_first(|estimate| estimate.drift_t.abs(), significant)?;
        let advice = if self.ages {
            "This process ages, so no length of run gives a steady mean. Read final_mean and \
             final_se: the average over independent chains at the last step."
        } else {
            "The means still depend on where the chains began: warm up for longer. final_mean \
             describes the last step alone."
        };
        Some(Problem {
            kind: ProblemKind::Drift,
            message: format!(
                "The ensemble is drifting in {names}: between the halves of the run, the mean \
                 moved by {:+.3} sd ({:.1} standard errors). {advice}",
                worst.drift,
                worst.drift_t.abs()
            ),
        })
    }

    fn divergent(&self, too_many: bool) -> Option<Problem> {
        let advice = if too_many {
            "The chains miss a region of high curvature, so the results may be biased. \
             Reparameterise: for a hierarchy, try the non-centred form."
        } else {
            "A large ensemble usually meets a few. If the tails matter, reparameterise."
        };
        (self.divergences > 0).then(|| Problem {
            kind: ProblemKind::Divergences,
            message: format!(
                "{} of {} transitions diverged ({:.4}%, and the limit is {}%). {advice}",
                self.divergences,
                self.transitions,
                100.0 * self.divergences as f64 / self.transitions,
                100.0 * DIVERGENCE_LIMIT
            ),
        })
    }

    /// How many quantities could fail a test by chance.
    fn tests(&self) -> f64 {
        let varying = self.estimates.iter().filter(|estimate| estimate.varies());
        varying.count().max(1) as f64
    }

    /// The names of the quantities whose score fails, and the estimate with the highest score.
    fn worst_first(
        &self,
        score: impl Fn(&Estimate) -> f64,
        fails: impl Fn(f64) -> bool,
    ) -> Option<(String, &Estimate)> {
        let mut failed: Vec<_> = (self.scalars.iter().zip(self.estimates))
            .filter(|(_, estimate)| estimate.varies() && fails(score(estimate)))
            .collect();
        failed.sort_by(|a, b| score(b.1).total_cmp(&score(a.1)));
        let names: Vec<&str> = failed.iter().map(|(scalar, _)| &*scalar.name).collect();
        Some((list_names(&names), failed.first()?.1))
    }
}

/// The value that χ²/freedom exceeds with the given chance, by Wilson and Hilferty's cube root.
fn variance_ratio_exceeded(chance: f64, freedom: f64) -> f64 {
    let variance = 2.0 / (9.0 * freedom);
    (1.0 - variance - Normal::standard().inverse_cdf(chance) * variance.sqrt()).powi(3)
}

/// The first few of a list, for a sentence: "a, b, c and 7 more".
pub fn list_names(names: &[impl AsRef<str>]) -> String {
    const SHOWN: usize = 3;
    let shown: Vec<&str> = names.iter().take(SHOWN).map(AsRef::as_ref).collect();
    match shown.split_last() {
        _ if names.len() > SHOWN => {
            format!("{} and {} more", shown.join(", "), names.len() - SHOWN)
        }
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => shown.concat(),
    }
}

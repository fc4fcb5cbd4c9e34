//! Whether a run's means can be trusted, and if not, what was seen and what to do.

use super::moments::{Estimate, Moments};
use super::profile::{LEAST_ESS, Profile};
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

/// So do more divergences than this for each effective draw. One marks a visit to a region that
/// the sampler cannot explore, and where chains are slow each visit stands for more of the mass.
const DIVERGENCES_FOR_A_DRAW: f64 = 0.002;

/// An E-BFMI below the first is reported, and one below the second fails the run.
const POOR_ENERGY_MIXING: f64 = 0.3;
const LEAST_ENERGY_MIXING: f64 = 0.2;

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
    /// Those of all scalars, or none if the stored draws are not to be judged.
    pub profiles: &'a [Profile],
    /// One for each estimate and profile, at least.
    pub scalars: &'a [Scalar],
    pub divergences: u64,
    /// Steps taken while sampling, summed over chains.
    pub transitions: f64,
    /// E-BFMI, if the transition has an energy.
    pub energy_mixing: Option<f64>,
    /// Whether each chain is known to be glassy, so that chains need not agree.
    pub ages: bool,
    /// If this is empty, chains are numbered from 0.
    pub chain_names: &'a [String],
}

pub struct Judgement {
    pub verdict: Verdict,
    pub problems: Vec<Problem>,
    /// Whether more snapshots would leave the verdict as it is.
    pub settled: bool,
    /// About how many times longer the run must be for its chains to agree.
    pub shortfall: f64,
    /// Whether the divergences are too many, beyond doubt.
    pub diverges: bool,
}

impl Evidence<'_> {
    pub fn judge(&self) -> Judgement {
        let non_finite = self.non_finite();
        let frozen = self.frozen();
        let too_short = self.too_short();
        let drift = self.drift();
        // Chains that age differ from each other by their nature, and the drift says more.
        let may_differ = self.ages && drift.is_some();
        let disagreement = self.disagreement().or_else(|| self.stored_draws());
        let disagreement = disagreement.filter(|_| !may_differ);
        let allowed = self.allowed_divergences();
        let excess_divergences = self.divergences as f64 - allowed;
        let diverges = excess_divergences > 3.0 * allowed.sqrt().max(1.0);
        let is_torpid = self
            .energy_mixing
            .is_some_and(|ratio| ratio < LEAST_ENERGY_MIXING);

        let broken =
            non_finite.is_some() || frozen.is_some() || excess_divergences > 0.0 || is_torpid;
        let chains_differ = disagreement
            .as_ref()
            .is_some_and(|problem| problem.kind == ProblemKind::Rhat);
        let verdict = if broken || chains_differ {
            Verdict::NotConverged
        } else if drift.is_some() {
            Verdict::Drifting
        } else if too_short.is_some() || disagreement.is_some() {
            Verdict::NotConverged
        } else {
            Verdict::Converged
        };
        // A drift also fails the split R-hat of the stored draws, and says more.
        let disagreement = disagreement.filter(|_| chains_differ || drift.is_none());
        let time_may_cure = [frozen, too_short, disagreement, drift];
        let rate_is_clear = excess_divergences <= 0.0 || diverges;
        let settled =
            non_finite.is_some() || (time_may_cure.iter().all(Option::is_none) && rate_is_clear);
        let problems = [
            non_finite,
            self.divergent(allowed),
            self.poor_energy_mixing(),
        ];
        Judgement {
            verdict,
            problems: (problems.into_iter().chain(time_may_cure).flatten()).collect(),
            settled,
            shortfall: self.shortfall(),
            diverges,
        }
    }

    fn varying(&self) -> impl Iterator<Item = &Estimate> {
        self.estimates.iter().filter(|estimate| estimate.varies())
    }

    fn shortfall(&self) -> f64 {
        let allowed = self.rhat_limit().powi(2) - 1.0;
        let nested = self
            .varying()
            .map(|estimate| (estimate.rhat.powi(2) - 1.0) / allowed);
        (nested.chain(self.profiles.iter().map(Profile::shortfall))).fold(0.0, f64::max)
    }

    /// The checks that a user's own tools will apply to the stored draws.
    fn stored_draws(&self) -> Option<Problem> {
        let mut failed: Vec<_> = self.scalars.iter().zip(self.profiles).collect();
        failed.retain(|(_, profile)| {
            profile.shortfall() > 1.0 && self.moments.snapshots() >= MIN_SNAPSHOTS
        });
        failed.sort_by(|a, b| b.1.shortfall().total_cmp(&a.1.shortfall()));
        let (names, (worst, profile)) = (
            Vec::from_iter(failed.iter().map(|(scalar, _)| &scalar.name)),
            failed.first()?,
        );
        Some(Problem {
            kind: ProblemKind::StoredDraws,
            message: format!(
                "The stored draws of {} have not mixed: for {} the rank R-hat is {:.3} (the limit \
                 is 1.01), and the bulk and tail ESS are {:.0} and {:.0} (at least {LEAST_ESS} are \
                 needed). Run about {:.1} times as long. If that does not help, look for heavy \
                 tails or a weakly identified parameter.",
                list_names(&names),
                worst.name,
                profile.rhat,
                profile.ess_bulk,
                profile.ess_tail,
                1.2 * profile.shortfall()
            ),
        })
    }

    fn poor_energy_mixing(&self) -> Option<Problem> {
        let ratio = self
            .energy_mixing
            .filter(|&ratio| ratio < POOR_ENERGY_MIXING)?;
        Some(Problem {
            kind: ProblemKind::EnergyMixing,
            message: format!(
                "E-BFMI is {ratio:.2}: below {POOR_ENERGY_MIXING} chains cross the range of energies \
                 slowly, and below {LEAST_ENERGY_MIXING} they may miss the tails. The usual causes are a \
                 centred hierarchy, which the non-centred form cures, and very heavy tails."
            ),
        })
    }

    fn allowed_divergences(&self) -> f64 {
        let by_ess = self
            .varying()
            .map(|estimate| DIVERGENCES_FOR_A_DRAW * estimate.ess);
        by_ess.fold(DIVERGENCE_LIMIT * self.transitions, f64::min)
    }

    /// A sentence on the quantities that are unusually high or low where trajectories diverge.
    fn divergence_places(&self) -> Option<String> {
        let measured = self
            .scalars
            .iter()
            .zip(self.profiles)
            .take(self.moments.quantities());
        let mut places: Vec<_> = measured
            .filter_map(|(scalar, profile)| Some((&scalar.name, profile.marked?)))
            .collect();
        // The mean of so many unrelated scores has a standard deviation of about this.
        let noise = (self.divergences as f64).sqrt().recip();
        places.retain(|(_, (score, _))| score.abs() > (3.5 * noise).max(0.5));
        places.sort_by(|a, b| b.1.0.abs().total_cmp(&a.1.0.abs()));
        let describe = |&(name, (score, median)): &(&String, (f64, f64))| {
            format!(
                "{name} is {} (about {median:.3})",
                if score < 0.0 { "low" } else { "high" }
            )
        };
        let places: Vec<String> = places.iter().take(3).map(describe).collect();
        (!places.is_empty()).then(|| format!("They cluster where {}. ", list_names(&places)))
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
            .map(|chain| {
                self.chain_names
                    .get(chain)
                    .cloned()
                    .unwrap_or(format!("chain {chain}"))
            })
            .collect();
        (!chains.is_empty()).then(|| Problem {
            kind: ProblemKind::FrozenChains,
            message: format!(
                "{} never changed in {}, which biases the means. A chain \
                 sticks where the density is much narrower than elsewhere: rescale or \
                 reparameterise, or warm up for longer.",
                list_names(&names),
                list_names(&chains)
            ),
        })
    }

    fn disagreement(&self) -> Option<Problem> {
        if self.moments.snapshots() * (self.moments.chains() / self.moments.groups())
            < MIN_SNAPSHOTS
        {
            return None;
        }
        let limit = self.rhat_limit();
        let (names, worst) = self.worst_first(|estimate| estimate.rhat, |rhat| rhat > limit)?;
        let advice = if self.ages {
            "Each chain of this process is slow to forget its past, so read final_mean and \
             final_se: the average over independent chains at the last step."
        } else {
            "Run for longer. If R-hat does not fall, the chains are in separate modes (try \
             --temper), or the distribution is improper or needs reparameterising."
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

    fn divergent(&self, allowed: f64) -> Option<Problem> {
        let advice = if self.divergences as f64 > allowed {
            "The chains miss a region of high curvature, so the results may be biased. \
             Reparameterise: for a hierarchy, try the non-centred form."
        } else {
            "A large ensemble usually meets a few. If the far tails matter, raise --adapt-delta."
        };
        (self.divergences > 0).then(|| Problem {
            kind: ProblemKind::Divergences,
            message: format!(
                "{} of {} transitions diverged, and this run can bear {:.0}. {}{advice}",
                self.divergences,
                self.transitions,
                allowed.floor(),
                self.divergence_places().unwrap_or_default()
            ),
        })
    }

    /// How many quantities could fail a test by chance.
    fn tests(&self) -> f64 {
        self.varying().count().max(1) as f64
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

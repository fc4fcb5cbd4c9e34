//! The checks of a run's snapshots. Each says what was seen, and what can be done in this run.

use super::chains::ChainClasses;
use super::classify::Class;
use super::moments::{Estimate, Moments};
use super::profile::{MIN_ESS, Profile};
use super::verdict::{Finding, Judgement, MIN_SNAPSHOTS, Scalar, Symptom, list_names};
use manychain_base::ensemble::{ProblemKind, Rejection, RejectionKind};
use statrs::distribution::{ContinuousCDF, Normal, StudentsT};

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
const MIN_ENERGY_MIXING: f64 = 0.2;

/// What a verdict rests on.
pub struct Evidence<'a> {
    pub moments: &'a Moments,
    /// The estimates from `moments`, then those of any derived scalars on the same snapshots.
    pub estimates: &'a [Estimate],
    /// The profiles of the first scalars. Empty if the stored draws are not to be judged.
    pub profiles: &'a [Profile],
    /// At least one for each estimate and profile.
    pub scalars: &'a [Scalar],
    pub chains: &'a ChainClasses,
    /// They include the trajectories that ended in a rejection.
    pub divergences: u64,
    pub rejections: &'a [Rejection],
    /// Steps taken while sampling, summed over chains.
    pub transitions: f64,
    /// E-BFMI, if the transition has an energy.
    pub energy_mixing: Option<f64>,
    pub circumstances: Circumstances<'a>,
}

/// The facts about a run that select the advice. The default suits another sampler's draws.
#[derive(Default)]
pub struct Circumstances<'a> {
    /// Whether each chain is known to be glassy, so that chains need not agree.
    pub ages: bool,
    pub ladder: LadderStatus,
    /// Whether a higher target acceptance would still shorten the steps.
    pub can_shorten_steps: bool,
    /// A sentence on how the model could be given an easier geometry, if one is known.
    pub reparameterisation: Option<&'a str>,
    /// Whether the store holds too few of the draws for them to pass any check.
    pub is_store_sparse: bool,
    /// If this is empty, chains are numbered from 0.
    pub chain_names: &'a [String],
}

/// Whether a run could be tempered.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum LadderStatus {
    #[default]
    Unavailable,
    Available,
    InUse,
}

impl Evidence<'_> {
    pub fn judge(&self) -> Judgement {
        let drift = self.drift();
        // Chains that age always disagree, and a drift also fails the split R-hat of the stored
        // draws. In both cases, report only the drift.
        let drifts = drift.is_some();
        let disagreement = match self.disagreement() {
            Some(_) if drifts && self.circumstances.ages => None,
            None if !drifts => self.stored_draws(),
            found => found,
        };
        let too_short = self.too_short().map(|found| found.failing_if(!drifts));
        let mut findings = Vec::from_iter(self.non_finite());
        findings.extend(self.rejections.iter().map(|one| self.rejected(one)));
        let others = [
            self.divergent(),
            self.poor_energy_mixing(),
            self.frozen(),
            too_short,
            disagreement,
            drift,
            self.late(),
        ];
        findings.extend(others.into_iter().flatten());
        Judgement {
            findings,
            shortfall: self.shortfall(),
        }
    }

    fn varying(&self) -> impl Iterator<Item = &Estimate> {
        self.estimates.iter().filter(|estimate| estimate.varies())
    }

    fn shortfall(&self) -> f64 {
        let allowed = self.rhat_limit().powi(2) - 1.0;
        let nested = self.varying().map(|one| (one.rhat.powi(2) - 1.0) / allowed);
        (nested.chain(self.profiles.iter().map(Profile::shortfall))).fold(0.0, f64::max)
    }

    /// The reparameterisation that the target knows of, or else `general`.
    fn reparameterise<'s>(&'s self, general: &'s str) -> &'s str {
        self.circumstances.reparameterisation.unwrap_or(general)
    }

    /// The checks that a user's own tools will apply to the stored draws.
    fn stored_draws(&self) -> Option<Finding> {
        if self.moments.snapshots() < MIN_SNAPSHOTS || self.circumstances.is_store_sparse {
            return None;
        }
        let mut failed: Vec<_> = self.scalars.iter().zip(self.profiles).collect();
        failed.retain(|(_, profile)| profile.shortfall() > 1.0);
        failed.sort_by(|a, b| b.1.shortfall().total_cmp(&a.1.shortfall()));
        let names = Vec::from_iter(failed.iter().map(|(scalar, _)| &scalar.name));
        let (worst, profile) = failed.first()?;
        let message = format!(
            "The stored draws of {} have not mixed: for {} the rank R-hat is {:.3} (the limit is \
             1.01), and the bulk and tail ESS are {:.0} and {:.0} (at least {MIN_ESS} are \
             needed). Run about {:.1} times as long. If that does not help, look for heavy tails \
             or a weakly identified parameter.",
            list_names(&names),
            worst.name,
            profile.rhat,
            profile.ess_bulk,
            profile.ess_tail,
            1.2 * profile.shortfall()
        );
        Some(Finding::new(ProblemKind::StoredDraws, message))
    }

    fn poor_energy_mixing(&self) -> Option<Finding> {
        let ratio = (self.energy_mixing).filter(|&ratio| ratio < POOR_ENERGY_MIXING)?;
        let message = format!(
            "E-BFMI is {ratio:.2}: below {POOR_ENERGY_MIXING} chains cross the range of energies \
             slowly, and below {MIN_ENERGY_MIXING} they may miss the tails. {}",
            self.reparameterise("Look for very heavy tails, and tighten their priors.")
        );
        Some(Finding::new(ProblemKind::EnergyMixing, message).failing_if(ratio < MIN_ENERGY_MIXING))
    }

    fn allowed_divergences(&self) -> f64 {
        let by_ess = self.varying().map(|one| DIVERGENCES_FOR_A_DRAW * one.ess);
        by_ess.fold(DIVERGENCE_LIMIT * self.transitions, f64::min)
    }

    /// A sentence on the quantities that are unusually high or low where trajectories diverge.
    fn divergence_places(&self) -> Option<String> {
        let measured = (self.scalars.iter().zip(self.profiles)).take(self.moments.quantities());
        let mut places: Vec<_> = measured
            .filter_map(|(scalar, profile)| Some((&scalar.name, profile.marked?)))
            .collect();
        // The mean of so many unrelated scores has a standard deviation of about this.
        let noise = (self.divergences as f64).sqrt().recip();
        places.retain(|(_, (score, _))| score.abs() > (3.5 * noise).max(0.5));
        places.sort_by(|a, b| b.1.0.abs().total_cmp(&a.1.0.abs()));
        let describe = |&(name, (score, median)): &(&String, (f64, f64))| {
            let side = if score < 0.0 { "low" } else { "high" };
            format!("{name} is {side} (about {median:.3})")
        };
        let places: Vec<String> = places.iter().take(3).map(describe).collect();
        (!places.is_empty()).then(|| format!("They cluster where {}. ", list_names(&places)))
    }

    fn too_short(&self) -> Option<Finding> {
        let snapshots = self.moments.snapshots();
        let message = format!(
            "Convergence cannot be judged from fewer than {MIN_SNAPSHOTS} snapshots a chain, and \
             this run has {snapshots}. Take more."
        );
        (snapshots < MIN_SNAPSHOTS).then(|| Finding::new(ProblemKind::TooFewSnapshots, message))
    }

    fn non_finite(&self) -> Option<Finding> {
        let culprits: Vec<&str> = (self.scalars.iter().zip(self.estimates))
            .take(self.moments.quantities())
            .filter(|(_, estimate)| !estimate.is_finite())
            .map(|(scalar, _)| scalar.name.as_str())
            .collect();
        let message = format!(
            "Some chains gave NaN, infinite or enormous values of {}. Look for an improper \
             distribution, a missing bound or an overflow.",
            list_names(&culprits)
        );
        (!culprits.is_empty() && self.moments.snapshots() > 0)
            .then(|| Finding::new(ProblemKind::NonFinite, message))
    }

    /// The first few chains of a class, if it has any.
    fn chains_named(&self, class: Class) -> Option<String> {
        let name = |chain: usize| match self.circumstances.chain_names.get(chain) {
            Some(name) => name.clone(),
            None => format!("chain {chain}"),
        };
        let names = Vec::from_iter(self.chains.members(class).map(name));
        (!names.is_empty()).then(|| list_names(&names))
    }

    fn frozen(&self) -> Option<Finding> {
        let names = (self.chains.frozen_in.iter()).map(|&quantity| &self.scalars[quantity].name);
        let message = format!(
            "{} never changed in {}, which biases the means. A chain sticks where the density is \
             much narrower than elsewhere, or narrower than floating point resolves. {}",
            list_names(&Vec::from_iter(names)),
            self.chains_named(Class::Frozen)?,
            self.reparameterise("Shift or rescale the parameter, or warm up for longer.")
        );
        Some(Finding::new(ProblemKind::FrozenChains, message).showing(Symptom::FrozenChains))
    }

    fn late(&self) -> Option<Finding> {
        let message = format!(
            "The first draws of {} lie far outside all the later ones, and inflate a standard \
             deviation by 2% or more. Warm up for longer, unless the tails are very heavy.",
            self.chains_named(Class::Late)?
        );
        Some(Finding::new(ProblemKind::LateChains, message).showing(Symptom::LateChains))
    }

    fn disagreement(&self) -> Option<Finding> {
        if self.moments.snapshots() * (self.moments.chains() / self.moments.groups())
            < MIN_SNAPSHOTS
        {
            return None;
        }
        let limit = self.rhat_limit();
        let (names, worst) = self.worst_first(|estimate| estimate.rhat, |rhat| rhat > limit)?;
        let separated = self.chains.separated_in;
        let advice = match (separated, self.circumstances.ladder) {
            _ if self.circumstances.ages => {
                "Each chain of this process is slow to forget its past, so read final_mean and \
                 final_se: the average over independent chains at the last step."
            }
            (Some(_), LadderStatus::Available) => {
                "Each chain mixes, so they are in separate modes, which --temper weighs."
            }
            (Some(_), LadderStatus::InUse) => {
                "They are in separate modes, and the ladder seldom carries a chain from one to \
                 another. Constrain the model so that one mode remains, or run for much longer."
            }
            (Some(_), LadderStatus::Unavailable) => "Each chain mixes, so they are in separate modes.",
            (None, _) => &format!(
                "Run for longer. {}",
                self.reparameterise(
                    "If R-hat does not fall, the distribution is improper or needs reparameterising."
                )
            ),
        };
        let message = format!(
            "The chains disagree about {names}: R-hat reaches {:.3}, and the limit for this run \
             is {limit:.3}. {advice}",
            worst.rhat
        );
        let symptom = separated.map_or(Symptom::SlowMixing, |quantity| Symptom::SeparateModes {
            quantity: self.scalars[quantity].name.clone(),
            few_apart: self.chains.members(Class::Outlying).count()
                <= self.chains.traced.div_ceil(32),
        });
        Some(Finding::new(ProblemKind::Rhat, message).showing(symptom))
    }

    /// R-hat² − 1 is a variance estimated from the groups, so the largest of many overshoots by
    /// chance. The limit allows for the median overshoot, and is never so low that independent
    /// draws would fail it.
    fn rhat_limit(&self) -> f64 {
        let moments = self.moments;
        let freedom = (moments.groups() - 1) as f64;
        let overshoot = |chance: f64| variance_ratio_exceeded(chance / self.tests(), freedom);
        let typical = (RHAT_LIMIT.powi(2) - 1.0) * overshoot(0.5).max(1.0);
        let group_draws = (moments.chains() / moments.groups()) as f64 * moments.snapshots() as f64;
        (1.0 + typical.max(overshoot(FALSE_ALARM_RATE) / group_draws)).sqrt()
    }

    /// A two-sided Student-t test on each quantity, with Bonferroni's correction.
    fn drift(&self) -> Option<Finding> {
        let student = StudentsT::new(0.0, 1.0, (self.moments.pools() - 1) as f64).ok()?;
        let tail = FALSE_ALARM_RATE / (2.0 * self.tests());
        // The first condition only saves time: nothing below 3 is significant.
        let significant = |t: f64| t > 3.0 && student.sf(t) < tail;
        let (names, worst) = self.worst_first(|estimate| estimate.drift_t.abs(), significant)?;
        let advice = if self.circumstances.ages {
            "This process ages, so no length of run gives a steady mean. Read final_mean and \
             final_se: the average over independent chains at the last step."
        } else {
            "The means still depend on where the chains began: warm up for longer. final_mean \
             describes the last step alone."
        };
        let message = format!(
            "The ensemble is drifting in {names}: between the halves of the run, the mean moved \
             by {:+.3} sd ({:.1} standard errors). {advice}",
            worst.drift,
            worst.drift_t.abs()
        );
        Some(Finding::new(ProblemKind::Drift, message).showing(Symptom::Drift))
    }

    /// The divergences that no rejection explains.
    fn divergent(&self) -> Option<Finding> {
        let rejected: f64 = self.rejections.iter().map(|one| one.count).sum();
        let count = (self.divergences as f64 - rejected).round();
        if count <= 0.0 {
            return None;
        }
        let allowed = self.allowed_divergences();
        let advice = match (count > allowed, self.circumstances.can_shorten_steps) {
            (true, _) => &format!(
                "The chains miss a region of high curvature, so the results may be biased. {}",
                self.reparameterise("Reparameterise the model there, or tighten its priors.")
            ),
            (false, true) => {
                "A large ensemble usually meets a few. If the far tails matter, raise --adapt-delta."
            }
            (false, false) => "A large ensemble usually meets a few.",
        };
        let message = format!(
            "{count} of {} transitions diverged, and this run can bear {:.0}. {}{advice}",
            self.transitions,
            allowed.floor(),
            self.divergence_places().unwrap_or_default()
        );
        // The count is about Poisson, so a small excess may be chance.
        let is_certain = count - allowed > 3.0 * allowed.sqrt().max(1.0);
        Some(Finding {
            symptom: is_certain.then_some(Symptom::Divergences),
            is_transient: count > allowed && !is_certain,
            ..Finding::new(ProblemKind::Divergences, message).failing_if(count > allowed)
        })
    }

    fn rejected(&self, rejection: &Rejection) -> Finding {
        // A random walk has no divergences, and the edge of the support does not trouble it.
        let diverged = rejection.count.min(self.divergences as f64);
        let (fails, advice) = match rejection.kind {
            RejectionKind::Deliberate => (
                false,
                "The results are those of the posterior without that region. Bounds in a \
                 declaration sample faster",
            ),
            RejectionKind::Domain => (
                diverged > self.allowed_divergences(),
                "The chains cannot enter that region. If it is impossible, declare the parameters \
                 with bounds that exclude it. If not, mend the computation",
            ),
            RejectionKind::Index => (
                true,
                "This is a mistake in the program, and it cuts off a part of the posterior",
            ),
        };
        let message = format!(
            "The program rejected {:.0} proposals in {} transitions. {advice}. One of them:\n{}",
            rejection.count.max(1.0),
            self.transitions,
            rejection.message
        );
        Finding::new(ProblemKind::Rejections, message).failing_if(fails)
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

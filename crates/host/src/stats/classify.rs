//! The one rule that says which chains stand apart from the rest, in warm-up and in sampling.
//!
//! The caller measures each chain over a window of steps. What it cannot measure stays at the
//! default, which passes every test.

use super::groups::median;

/// What was measured of one chain.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Observation {
    pub is_finite: bool,
    /// Means over the window. A low density alone proves nothing, since a broad mode or the mouth
    /// of a funnel is low too. An axis is about as wide as its gradient is small, so the log mass
    /// is taken as log π − Σ log |gᵢ|.
    pub log_density: f64,
    pub log_mass: f64,
    /// The log density minus its value in f64.
    pub error: f64,
    pub moves: bool,
    /// Its step size, or its acceptance if the chains share one. Only ratios matter.
    pub mobility: f64,
    /// The largest distance of any of its means from the median chain's, in standard errors.
    pub distance: f64,
    /// If its early draws lie far outside all the later ones: the share of the variance that is
    /// due to such draws.
    pub early_variance: f64,
}

impl Default for Observation {
    fn default() -> Observation {
        Observation {
            is_finite: true,
            log_density: 0.0,
            log_mass: 0.0,
            error: 0.0,
            moves: true,
            mobility: 1.0,
            distance: 0.0,
            early_variance: 0.0,
        }
    }
}

/// A chain gets the first of these that fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    NonFinite,
    /// Both its density and its mass are far below those of chains that can be trusted.
    Negligible,
    /// Its density is not what f64 computes at the same point.
    Disputed,
    /// It is far from the median chain: in another mode, or far down a funnel.
    Outlying,
    Slow,
    Frozen,
    /// It had not reached the typical set when the window began.
    Late,
    Typical,
}

impl Class {
    /// Whether the ensemble loses nothing if the chain is replaced.
    pub fn is_expendable(self) -> bool {
        matches!(self, Class::NonFinite | Class::Negligible)
    }
}

/// What the densities and masses are compared with.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Baseline {
    /// For use while chains are still arriving, when the best is merely the first to arrive.
    Median,
    Best,
}

/// A margin of `fixed + per_root · √dimension`, for a single step.
#[derive(Clone, Copy, Debug)]
pub struct Margin {
    pub fixed: f64,
    pub per_root: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Thresholds {
    /// In a normal, the log density has an sd of √(d/2), and the log mass one of about √(3d).
    pub density_margin: Margin,
    pub mass_margin: Margin,
    /// The margins shrink as 1/√steps, up to this many steps.
    pub averaged_steps: u32,
    pub max_error: f64,
    /// A slow chain's mobility is less than the median chain's by this factor.
    pub slowness: f64,
    pub max_distance: f64,
    /// 4% of the variance is 2% of the standard deviation.
    pub max_early_variance: f64,
}

pub const THRESHOLDS: Thresholds = Thresholds {
    density_margin: Margin {
        fixed: 20.0,
        per_root: 6.0,
    },
    mass_margin: Margin {
        fixed: 20.0,
        per_root: 10.0,
    },
    averaged_steps: 4,
    max_error: 1.0,
    slowness: 3.0,
    max_distance: 10.0,
    max_early_variance: 0.04,
};

/// How the observations were made.
#[derive(Clone, Copy, Debug)]
pub struct Window {
    pub dimension: usize,
    pub steps: u32,
    pub baseline: Baseline,
}

impl Thresholds {
    /// How far below the baseline the log density and the log mass of a negligible chain lie.
    pub fn margins(&self, dimension: usize, steps: u32) -> [f64; 2] {
        let steps = f64::from(steps.clamp(1, self.averaged_steps));
        [self.density_margin, self.mass_margin].map(|margin| {
            (margin.fixed + margin.per_root * (dimension as f64).sqrt()) / steps.sqrt()
        })
    }

    fn is_disputed(&self, chain: &Observation) -> bool {
        chain.error.is_nan() || chain.error.abs() > self.max_error
    }

    /// The log density and log mass below which a chain is negligible. Rounding errors make false
    /// peaks, on which a chain is higher than any and cannot move. So only chains that move, and
    /// whose density f64 confirms, set these limits.
    fn limits(&self, chains: &[Observation], window: Window) -> Option<[f64; 2]> {
        let is_trusted =
            |chain: &&Observation| chain.is_finite && chain.moves && !self.is_disputed(chain);
        let trusted = chains.iter().filter(is_trusted);
        let densities = trusted.clone().map(|chain| chain.log_density);
        let best = densities.clone().reduce(f64::max)?;
        let [density_margin, mass_margin] = self.margins(window.dimension, window.steps);
        let low = match window.baseline {
            Baseline::Best => best,
            Baseline::Median => median(densities),
        } - density_margin;
        let leaders = trusted.filter(|chain| chain.log_density >= low);
        Some([
            low,
            median(leaders.map(|chain| chain.log_mass)) - mass_margin,
        ])
    }
}

pub fn classify(chains: &[Observation], window: Window, thresholds: &Thresholds) -> Vec<Class> {
    let limits = thresholds.limits(chains, window);
    let is_negligible = |chain: &Observation| {
        // If f64 gives the chain a higher density, use that.
        let benefit = (-chain.error).max(0.0);
        limits.is_some_and(|[density, mass]| {
            chain.log_density + benefit < density && chain.log_mass + benefit < mass
        })
    };
    let kept = (chains.iter()).filter(|chain| chain.is_finite && !is_negligible(chain));
    let median_mobility = median(kept.map(|chain| chain.mobility));
    let class = |chain: &Observation| match chain {
        _ if !chain.is_finite => Class::NonFinite,
        _ if is_negligible(chain) => Class::Negligible,
        _ if thresholds.is_disputed(chain) => Class::Disputed,
        _ if chain.distance > thresholds.max_distance => Class::Outlying,
        _ if thresholds.slowness * chain.mobility < median_mobility => Class::Slow,
        _ if !chain.moves => Class::Frozen,
        _ if chain.early_variance > thresholds.max_early_variance => Class::Late,
        _ => Class::Typical,
    };
    chains.iter().map(class).collect()
}

#[cfg(test)]
mod tests {
    use super::Class::*;
    use super::*;

    /// The margins are then 16 in density and 20 in mass.
    const SETTLED: Window = Window {
        dimension: 4,
        steps: 4,
        baseline: Baseline::Best,
    };

    fn at(log_density: f64, log_mass: f64) -> Observation {
        Observation {
            log_density,
            log_mass,
            ..Observation::default()
        }
    }

    /// The classes of seven ordinary chains, and of the one beside them.
    fn beside_seven(one: Observation, window: Window) -> (Class, Class) {
        let mut chains = vec![Observation::default(); 7];
        chains.push(one);
        let classes = classify(&chains, window, &THRESHOLDS);
        assert!(classes[..7].iter().all(|&class| class == classes[0]));
        (classes[0], classes[7])
    }

    #[test]
    fn a_chain_is_negligible_only_if_density_and_mass_are_both_low() {
        for (chain, class) in [
            (at(-17.0, -21.0), Negligible),
            (at(-15.0, -100.0), Typical),
            (at(-100.0, -19.0), Typical),
        ] {
            assert_eq!(beside_seven(chain, SETTLED), (Typical, class));
        }
    }

    #[test]
    fn a_single_step_needs_twice_the_margins() {
        let step = Window {
            steps: 1,
            ..SETTLED
        };
        assert_eq!(beside_seven(at(-31.0, -39.0), step).1, Typical);
        assert_eq!(beside_seven(at(-33.0, -41.0), step).1, Negligible);
    }

    #[test]
    fn one_sound_chain_can_outweigh_the_rest_once_they_have_settled() {
        let arriving = Window {
            baseline: Baseline::Median,
            ..SETTLED
        };
        let high = at(60.0, 60.0);
        assert_eq!(beside_seven(high, SETTLED), (Negligible, Typical));
        assert_eq!(beside_seven(high, arriving), (Typical, Typical));
    }

    #[test]
    fn a_false_peak_outweighs_nobody() {
        let frozen = Observation {
            moves: false,
            ..at(60.0, 60.0)
        };
        assert_eq!(beside_seven(frozen, SETTLED), (Typical, Frozen));
        for error in [60.0, -2.0, f64::INFINITY, f64::NAN] {
            let disputed = Observation {
                error,
                ..at(60.0, 60.0)
            };
            assert_eq!(beside_seven(disputed, SETTLED), (Typical, Disputed));
        }
    }

    #[test]
    fn a_chain_that_is_low_by_rounding_is_kept() {
        let low = |error| Observation {
            error,
            ..at(-100.0, -100.0)
        };
        assert_eq!(beside_seven(low(-95.0), SETTLED).1, Disputed);
        assert_eq!(beside_seven(low(-5.0), SETTLED).1, Negligible);
    }

    #[test]
    fn nobody_is_negligible_if_nobody_moves() {
        let still = |height| Observation {
            moves: false,
            ..at(height, height)
        };
        let classes = classify(&[still(0.0), still(-1e6)], SETTLED, &THRESHOLDS);
        assert_eq!(classes, [Frozen, Frozen]);
    }

    #[test]
    fn each_other_measurement_has_its_class() {
        type Change = fn(&mut Observation);
        let cases: [(Change, Class); 7] = [
            (|chain| chain.is_finite = false, NonFinite),
            (|chain| chain.distance = 11.0, Outlying),
            (|chain| chain.distance = 9.0, Typical),
            (|chain| chain.mobility = 0.3, Slow),
            (|chain| chain.mobility = 0.4, Typical),
            (|chain| chain.early_variance = 0.05, Late),
            (|chain| chain.early_variance = 0.03, Typical),
        ];
        for (change, class) in cases {
            let mut chain = Observation::default();
            change(&mut chain);
            assert_eq!(beside_seven(chain, SETTLED), (Typical, class));
        }
    }

    #[test]
    fn negligible_chains_do_not_set_the_usual_mobility() {
        let far = Observation {
            mobility: 100.0,
            ..at(-1e3, -1e3)
        };
        let classes = classify(&[far, far, far, at(0.0, 0.0)], SETTLED, &THRESHOLDS);
        assert_eq!(classes, [Negligible, Negligible, Negligible, Typical]);
    }
}

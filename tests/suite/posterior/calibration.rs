//! Whether the error bars, and the posteriors themselves, are right over many runs.

use super::{assert_converged, compile, sample, sample_with};
use manychain_host::run::BackendChoice::Cpu;
use manychain_posterior::Settings;
use rand::{SeedableRng, rngs::StdRng};
use rand_distr::{Distribution, StandardNormal};
use rayon::prelude::*;
use statrs::distribution::{ChiSquared, ContinuousCDF};

crate::tests![
    error_bars_are_calibrated,
    error_bars_are_calibrated_over_a_thousand_seeds: Patience,
    ranks_of_the_truth_are_uniform,
    ranks_of_the_truth_are_uniform_over_a_thousand_data_sets: Patience,
];

/// Each with a quantity and its exact mean.
const TARGETS: [(&str, &str, f64); 3] = [
    (
        "parameters { real x; real y; } model { x ~ normal(1, 2); y ~ normal(3 * x, 0.5); }",
        "y",
        3.0,
    ),
    (
        "parameters { real<lower=0> rate; } model { rate ~ gamma(3, 2); }",
        "rate",
        1.5,
    ),
    (
        "parameters { simplex[4] p; } model { p ~ dirichlet([2, 3, 5, 10]'); }",
        "p[1]",
        0.1,
    ),
];

/// The mean and the root mean square of (mean − truth)/MCSE, for each target.
fn scores(seeds: u64) -> [(f64, f64); 3] {
    TARGETS.map(|(program, name, truth)| {
        let posterior = compile(program, "{}", Settings::default());
        let score = |seed| {
            let summary = sample(&posterior, Cpu, seed);
            assert_converged(&summary);
            let quantity = summary.quantity(name).unwrap();
            (quantity.mean.unwrap() - truth) / quantity.mcse.unwrap()
        };
        let scores: Vec<f64> = (1..=seeds).into_par_iter().map(score).collect();
        let moment =
            |power| scores.iter().map(|score| score.powi(power)).sum::<f64>() / seeds as f64;
        eprintln!(
            "{name}: mean {:+.3}, RMS {:.3}",
            moment(1),
            moment(2).sqrt()
        );
        (moment(1), moment(2).sqrt())
    })
}

/// The scores are Student's t with 63 degrees of freedom, whose RMS is 1.016. Over 100 seeds their
/// mean has an error of 0.102, and their RMS one of 0.074.
fn error_bars_are_calibrated() {
    for (mean, rms) in scores(100) {
        assert!(
            mean.abs() < 4.0 * 0.102 && (rms - 1.016).abs() < 4.0 * 0.074,
            "{mean}, {rms}"
        );
    }
}

fn error_bars_are_calibrated_over_a_thousand_seeds() {
    for (mean, rms) in scores(1000) {
        assert!(
            mean.abs() < 0.13 && (0.92..1.12).contains(&rms),
            "{mean}, {rms}"
        );
    }
}

const HIERARCHY: &str = "
data { vector[6] y; }
parameters { real mu; real<lower=0> tau; vector[6] z; }
model {
  mu ~ std_normal();
  tau ~ std_normal();
  z ~ std_normal();
  y ~ normal(mu + tau * z, 1);
}";

/// Simulation-based calibration (Talts et al., arXiv 1804.06788). If the truth comes from the prior,
/// its rank among independent posterior draws is uniform. Those are the last draws of 63 chains.
fn assert_uniform_ranks(data_sets: u64) {
    const BINS: usize = 8;
    let bins = |seed: u64| {
        let mut random = StdRng::seed_from_u64(seed);
        let mut normal = || -> f64 { StandardNormal.sample(&mut random) };
        let mut truth = Vec::from_iter((0..8).map(|_| normal()));
        truth[1] = truth[1].abs();
        let y = Vec::from_iter(
            truth[2..]
                .iter()
                .map(|z| truth[0] + truth[1] * z + normal()),
        );
        let posterior = compile(HIERARCHY, &format!("{{\"y\": {y:?}}}"), Settings::default());
        let tables = sample_with(&posterior, Cpu, seed, |plan| plan)
            .traces
            .quantities;
        let draw =
            |back: usize| Vec::from_iter(tables.iter().map(|table| table[table.len() - back]));
        // The log joint density depends on the data and on every parameter, so it is a keen test.
        let tested = |x: &[f64]| {
            let misfit = y.iter().zip(&x[2..]).map(|(y, z)| y - x[0] - x[1] * z);
            [
                x[0],
                x[1],
                x[2],
                misfit.chain(x.iter().copied()).map(|x| x * x).sum(),
            ]
        };
        let rank = |nth: usize| {
            (1..64)
                .filter(|&back| tested(&draw(back))[nth] < tested(&truth)[nth])
                .count()
        };
        [0, 1, 2, 3].map(|nth| rank(nth) * BINS / 64)
    };
    let bins: Vec<[usize; 4]> = (1..=data_sets).into_par_iter().map(bins).collect();
    for (nth, name) in ["mu", "tau", "z[1]", "the log density"]
        .into_iter()
        .enumerate()
    {
        let counts: [usize; BINS] =
            std::array::from_fn(|bin| bins.iter().filter(|bins| bins[nth] == bin).count());
        let expected = data_sets as f64 / BINS as f64;
        let misfit: f64 = counts
            .iter()
            .map(|&count| (count as f64 - expected).powi(2) / expected)
            .sum();
        let chance = ChiSquared::new((BINS - 1) as f64).unwrap().sf(misfit);
        eprintln!("{name}: {counts:?}, p = {chance:.3}");
        assert!(chance > 0.001, "{name}: {counts:?}");
    }
}

fn ranks_of_the_truth_are_uniform() {
    assert_uniform_ranks(120);
}

fn ranks_of_the_truth_are_uniform_over_a_thousand_data_sets() {
    assert_uniform_ranks(1000);
}

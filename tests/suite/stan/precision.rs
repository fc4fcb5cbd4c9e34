//! Posteriors that single precision gets wrong must come out right with default settings.

use super::{CPU, compile};
use crate::harness::{finished, manychain};
use serde_json::Value;

crate::tests![
    a_million_observations,
    a_million_observations_with_no_sufficient_statistic: Patience,
    five_million_trials,
    counts_near_ten_million,
    overdispersed_counts_near_a_hundred_million,
    a_narrow_spread_far_from_zero,
    a_jitter_below_single_precision,
    a_wall_that_only_f64_sees,
    an_offset_costs_its_prior_no_digits,
];

/// Samples a program, and compares its quantity `x` with the exact mean and deviation.
fn check(program: &str, mean: f64, deviation: f64) -> Value {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("model.stan"), program).unwrap();
    let run = finished(manychain().current_dir(&folder).args([
        "sample",
        "model.stan",
        "--seed",
        "1",
        "--json",
        "-o",
        "run",
    ]));
    let summary: Value = serde_json::from_str(&run.stdout).unwrap_or_else(|_| panic!("{run:?}"));
    let x = summary["quantities"]
        .as_array()
        .unwrap()
        .iter()
        .find(|one| one["name"] == "x")
        .unwrap();
    let [found, spread, error] = ["mean", "sd", "mcse"].map(|key| x[key].as_f64().unwrap());
    let matches = (found - mean).abs() < 4.5 * error && (spread / deviation - 1.0).abs() < 0.1;
    assert!(
        matches && summary["verdict"] == "converged",
        "{x}\n{}\n{}",
        summary["problems"],
        run.stderr
    );
    summary
}

/// The data alternate between 2 and 4, so Σ (y − 3)² = N.
fn a_million_observations() {
    let program =
        "transformed data { vector[1000000] y; for (n in 1 : 1000000) y[n] = 2 + 2 * (n % 2); }
        parameters { real x; real<lower=0> s; } model { y ~ normal(x, s); }";
    check(program, 3.0, 1e-3);
}

/// The data lie evenly on (2, 4), so the curvature is N ∫ sech²(t/2)/4 dt over (−1, 1).
fn a_million_observations_with_no_sufficient_statistic() {
    let program = "transformed data { vector[1000000] y = linspaced_vector(1000000, 2, 4); }
        parameters { real x; } model { y ~ logistic(x, 1); }";
    check(program, 3.0, 1e-3 / 0.5f64.tanh().sqrt());
}

/// Beta(3850, 4996152)
fn five_million_trials() {
    let (a, total) = (3850.0, 5_000_002.0_f64);
    let mean = a / total;
    let program = "parameters { real<lower=0, upper=1> x; } model { 3849 ~ binomial(5000000, x); }";
    check(program, mean, (mean * (1.0 - mean) / (total + 1.0)).sqrt());
}

/// With a flat prior on the log rate, the rate is Gamma(3 · 10⁷, 3).
fn counts_near_ten_million() {
    let program = "parameters { real u; } transformed parameters { real x = exp(u); }
        model { {9998000, 10003000, 9999000} ~ poisson(x); }";
    check(program, 1e7, 3e7f64.sqrt() / 3.0);
}

/// With a flat prior on its logit, φ / (μ + φ) is Beta(3φ, Σ y), so μ / φ has a beta prime distribution.
fn overdispersed_counts_near_a_hundred_million() {
    let program = "parameters { real u; } transformed parameters { real x = exp(u); }
        model { {290000000, 300000000, 310000000} ~ neg_binomial_2(x, 500); }";
    let mean = 500.0 * 9e8 / 1499.0;
    check(program, mean, mean / 1498f64.sqrt());
}

fn a_narrow_spread_far_from_zero() {
    let program = "transformed data { vector[100] y = 1e6 + linspaced_vector(100, -0.017, 0.017); }
        parameters { real x; } model { y ~ normal(x, 0.01); }";
    assert_eq!(check(program, 1e6, 1e-3)["precision"], "f64");
}

/// The prior of a Gaussian process whose covariance has no Cholesky factor in f32.
fn a_jitter_below_single_precision() {
    let program = "parameters { real<lower=5, upper=8> rho; vector[11] z; }
        transformed parameters {
          real x = cholesky_decompose(add_diag(gp_exp_quad_cov(linspaced_array(11, -10, 10), 1.0, rho), 1e-10))[11] * z;
        }
        model { z ~ std_normal(); 0.0 ~ normal(x, 1); }";
    assert_eq!(check(program, 0.0, 0.5f64.sqrt())["precision"], "f64");
}

/// In f32 both sides of the comparison are 1. The answer is a standard normal cut off at ½.
fn a_wall_that_only_f64_sees() {
    let program = "parameters { real x; }
        model { x ~ std_normal(); if (exp(1e-9 * x) > exp(0.5e-9)) reject(x); }";
    let summary = check(program, -0.509160, 0.697263);
    assert!(
        summary["notes"][0]
            .as_str()
            .unwrap()
            .contains("f64 rejects"),
        "{summary}"
    );
}

/// Whatever σ is, each x has the prior of a standard variate z, here at z = 1.5.
fn an_offset_costs_its_prior_no_digits() {
    let normal = -0.5 * (1.5f64.powi(2) + std::f64::consts::TAU.ln());
    let cauchy = -(std::f64::consts::PI * 3.25).ln();
    for (prior, each) in [
        ("x ~ normal(mu, sigma);", normal),
        (
            "for (j in 1:40) target += normal_lpdf(x[j] | mu, sigma);",
            normal,
        ),
        (
            "x[1:20] ~ cauchy(mu, sigma); x[21:] ~ student_t(1, rep_vector(mu, 20), sigma);",
            cauchy,
        ),
    ] {
        let program = format!(
            "parameters {{ real mu; real<lower=0> sigma; vector<offset=mu, multiplier=sigma>[40] x; }}
            model {{ {prior} }}"
        );
        let point = [vec![200.0, -40.0], vec![1.5; 40]].concat();
        for executor in CPU {
            let found = executor
                .run(&compile(&program, ""), std::slice::from_ref(&point))
                .unwrap();
            let error = found[0].log_density - (40.0 * each - 40.0);
            assert!(
                error.abs() < 1600.0 * executor.tolerance(1e-14),
                "{prior} {executor:?}: {error}"
            );
        }
    }
}

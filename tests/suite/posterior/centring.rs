//! Hierarchies are sampled in fitted coordinates, and reported in the program's own.

use super::hard::{CENTRED, FUNNEL, share_of_tau_below};
use super::{assert_converged, assert_mean, compile, sample, sample_with};
use manychain_density::Model;
use manychain_density::hierarchy::{Form, Hierarchy, Likelihood, MAP_OUTPUTS};
use manychain_density::reference::Machine;
use manychain_host::run::BackendChoice::{self, Cpu, Gpu};
use manychain_host::store::Summary;
use manychain_posterior::{Sampler, Settings};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use statrs::distribution::{ContinuousCDF, Normal};
use std::ops::Range;

crate::tests![
    hierarchies_are_found_and_mapped_exactly,
    the_prior_survives_deep_in_the_neck,
    funnels_are_right_on_the_cpu,
    funnels_are_right_on_the_gpu: Adapter,
    funnels_are_right_on_twenty_seeds: Patience,
    every_sampler_gets_the_fitted_form,
    precise_data_are_centred_again,
    the_log_density_is_the_programs_own,
    elements_that_round_to_their_location_need_f64,
];

use Form::{Centred, NonCentred};

const HYPER: &str = "real mu; real<lower=0> tau;";

/// A form, a first coordinate, and the number of elements that are mapped.
type Group = (Form, usize, usize);

/// Further parameters, the model, and the groups in their order.
#[rustfmt::skip]
const PROGRAMS: &[(&str, &str, &[Group])] = &[
    ("vector[3] a;", "a ~ normal(mu, tau);", &[(Centred, 2, 3)]),
    ("real a;", "target += cauchy_lpdf(a | 1, sqrt(tau));", &[(Centred, 2, 1)]),
    ("matrix[2, 3] a;", "to_vector(a) ~ student_t(4, mu, tau);", &[(Centred, 2, 6)]),
    ("array[2] vector[3] a;", "for (i in 1:2) a[i, 2:3] ~ logistic(mu * i, tau ^ i);", &[(Centred, 2, 4)]),
    ("vector<lower=0>[3] a;", "a ~ lognormal(mu, tau);", &[(Centred, 2, 3)]),
    ("vector[4] b; vector[2] a;", "b ~ normal(a[{1, 2, 2, 1}], tau); a ~ normal(mu, 2 * tau);", &[(Centred, 6, 2), (Centred, 2, 4)]),
    ("array[2] vector[3] a;", "a ~ multi_normal_cholesky([mu, 1, 2]', [[tau, 0, 0], [mu, 1, 0], [1, tau, tau ^ 2]]);", &[(Centred, 2, 6)]),
    ("vector[2] a;", "a ~ multi_student_t(5, [0, 0]', [[1 + tau, 1], [1, 1 + tau]]);", &[(Centred, 2, 2)]),
    ("vector[3] z;", "z ~ std_normal(); [1, 2, 3]' ~ normal(mu + tau * z, 1);", &[(NonCentred, 2, 3)]),
    ("vector[4] z;", "z ~ std_normal(); [1, 2, 3, 4]' ~ normal(z[{4, 1, 4, 2}] / tau .* [1, 2, 3, 4]', 1);", &[(NonCentred, 2, 3)]),
    ("vector<offset=mu, multiplier=tau>[3] a;", "a ~ normal(mu, tau); 1 ~ normal(a, 1);", &[(NonCentred, 2, 3)]),
    ("vector[2] z; vector<lower=0>[2] l;", "z ~ std_normal(); 1 ~ normal(z .* l * tau, 1);", &[(NonCentred, 2, 2)]),
    // Each scales the other, so only one is mapped.
    ("real a; real b;", "a ~ normal(0, exp(b)); b ~ normal(0, exp(a));", &[(Centred, 3, 1)]),
    ("vector[2] a; array[2] tuple(real, real) p;", "a ~ normal(p[1].2, tau); p[2].1 ~ normal(0, tau);", &[(Centred, 2, 2)]),
    // The first elements would read later ones.
    ("vector[2] a; real b;", "a ~ multi_normal_cholesky(rep_vector(mean(a), 2), tau * [[1, 0], [1, 1]]); b ~ normal(0, tau);", &[(Centred, 4, 1)]),
    ("vector[3] a;", "a ~ normal(mu, 2);", &[]),
    ("vector<lower=0>[3] a;", "a ~ normal(mu, tau);", &[]),
    ("vector[5] a;", "a[3:5] ~ normal(2 * a[2:4] - a[1:3], tau);", &[]),
    ("vector[3] a;", "a ~ normal(mean(a), tau);", &[]),
    ("real a;", "target += log_mix(0.5, normal_lpdf(a | mu, tau), normal_lpdf(a | 0, 2 * tau));", &[]),
    ("real a;", "if (mu > 0) a ~ normal(0, tau);", &[]),
];

pub(super) fn model(program: &str) -> Model {
    let posterior = compile(program, "{}", Settings::default());
    posterior.compiled().model.clone()
}

/// log |det|, by Gaussian elimination.
fn log_determinant(mut rows: Vec<Vec<f64>>) -> f64 {
    let mut sum = 0.0;
    for column in 0..rows.len() {
        rows[column..].sort_by(|a, b| b[column].abs().total_cmp(&a[column].abs()));
        let pivot = rows[column].clone();
        sum += pivot[column].abs().ln();
        for row in &mut rows[column + 1..] {
            let factor = row[column] / pivot[column];
            (row.iter_mut().zip(&pivot)).for_each(|(x, p)| *x -= factor * p);
        }
    }
    sum
}

fn hierarchies_are_found_and_mapped_exactly() {
    let mut random = StdRng::seed_from_u64(1);
    for &(parameters, statements, expected) in PROGRAMS {
        let model = model(&format!(
            "parameters {{ {HYPER} {parameters} }} model {{ {statements} }}"
        ));
        let hierarchy = Hierarchy::of(&model.density);
        let found = hierarchy.groups.iter().map(|group| {
            let covered = group.is_covered.iter().filter(|is| **is).count();
            (group.form, group.coordinates.start, covered)
        });
        assert_eq!(Vec::from_iter(found), expected, "{statements}");

        let dimension = model.dimension;
        let mut numbers = |range: Range<f64>| {
            Vec::from_iter((0..dimension).map(|_| random.random_range(range.clone())))
        };
        let (q, r, z) = (numbers(0.0..3.0), numbers(-2.0..2.0), numbers(-1.0..1.0));
        let likelihoods = Vec::from_iter(hierarchy.groups.iter().map(|group| {
            let own = group.coordinates.clone();
            Some(Likelihood {
                precisions: &q[own.clone()],
                slopes: &r[own],
                ends: &[],
            })
        }));
        assert_is_exact(&model, &hierarchy, &likelihoods, &z, statements);
    }
}

/// The density of z must be the program's own, times a Jacobian that is taken by differences. Gives the
/// program's own coordinates.
pub(super) fn assert_is_exact(
    model: &Model,
    hierarchy: &Hierarchy,
    likelihoods: &[Option<Likelihood>],
    z: &[f64],
    name: &str,
) -> Vec<f64> {
    let (dimension, map) = (model.dimension, hierarchy.coordinates(likelihoods));
    let mapped = |z: &[f64]| {
        let mut x = vec![0.0; dimension + MAP_OUTPUTS];
        Machine::new(&map, 0).run(z, &mut x).unwrap();
        x
    };
    let slopes = |axis: usize| {
        let [above, below] = [1e-5, -1e-5].map(|step| {
            let mut moved = z.to_vec();
            moved[axis] += step;
            mapped(&moved)
        });
        Vec::from_iter((0..dimension).map(|i| (above[i] - below[i]) / 2e-5))
    };
    let (x, jacobian) = (
        mapped(z),
        log_determinant((0..dimension).map(slopes).collect()),
    );
    let at = |program, point: &[f64]| Machine::new(program, 0).run(point, &mut []).unwrap();
    let density = hierarchy.density(likelihoods, &model.density);
    for found in [
        x[dimension],
        at(&density, z) - at(&model.density, &x[..dimension]),
    ] {
        assert!(
            (found - jacobian).abs() < 1e-7,
            "{name}: {found} for {jacobian}"
        );
    }
    x[..dimension].to_vec()
}

/// At τ = e⁻⁶⁰ every a rounds to its location.
fn the_prior_survives_deep_in_the_neck() {
    for prior in [
        "normal(mu, tau)",
        "multi_normal_cholesky([mu, mu]', tau * [[1, 0], [3, 2]])",
    ] {
        let model = model(&format!(
            "parameters {{ {HYPER} vector[2] a; }} model {{ a ~ {prior}; }}"
        ));
        let likelihood = Likelihood {
            precisions: &[1.0; 2],
            slopes: &[2.0; 2],
            ends: &[],
        };
        let density = Hierarchy::of(&model.density).density(&[Some(likelihood)], &model.density);
        let at = |z: f64| {
            Machine::new(&density, 0)
                .run(&[4.0, -60.0, z, 2.0 * z], &mut [])
                .unwrap()
        };
        assert!((at(0.0) - at(1.0) - 2.5).abs() < 1e-12, "{prior}");
    }
}

pub(super) fn assert_quantiles(summary: &Summary, name: &str, law: impl Fn(f64) -> f64) {
    let q = summary.quantity(name).unwrap();
    for (share, quantile, ess) in [
        (0.05, q.q05, q.ess_tail),
        (0.5, q.q50, q.ess_bulk),
        (0.95, q.q95, q.ess_tail),
    ] {
        let errors =
            (law(quantile.unwrap()) - share) / (share * (1.0 - share) / ess.unwrap()).sqrt();
        assert!(
            errors.abs() < 5.0,
            "seed {}: {name} at {share} is off by {errors:.1} errors",
            summary.seed
        );
    }
}

/// The law of a funnel's x, by the midpoint rule over the quantiles of v.
fn share_of_x_below(cut: f64) -> f64 {
    let normal = Normal::standard();
    let given =
        |i| normal.cdf(cut / (1.5 * normal.inverse_cdf((f64::from(i) + 0.5) / 2000.0)).exp());
    (0..2000).map(given).sum::<f64>() / 2000.0
}

fn assert_funnels_are_right(backend: BackendChoice, seeds: Range<u64>) {
    let wide = FUNNEL.replace("[9]", "[99]");
    let programs = [FUNNEL, CENTRED, &wide]
        .into_iter()
        .take(if backend == Gpu { 2 } else { 3 });
    for program in programs {
        let posterior = compile(program, "{}", Settings::default());
        for summary in seeds.clone().map(|seed| sample(&posterior, backend, seed)) {
            assert_converged(&summary);
            if program == CENTRED {
                assert_quantiles(&summary, "tau", share_of_tau_below);
            } else {
                assert_quantiles(&summary, "v", |v| Normal::standard().cdf(v / 3.0));
                assert_quantiles(&summary, "x[9]", share_of_x_below);
            }
        }
    }
}

fn funnels_are_right_on_the_cpu() {
    assert_funnels_are_right(Cpu, 1..2);
}

fn funnels_are_right_on_the_gpu() {
    assert_funnels_are_right(Gpu, 1..2);
}

fn funnels_are_right_on_twenty_seeds() {
    assert_funnels_are_right(Cpu, 1..21);
}

fn every_sampler_gets_the_fitted_form() {
    for &sampler in Sampler::ALL {
        let settings = Settings {
            sampler,
            ..Settings::default()
        };
        let summary = sample(&compile(CENTRED, "{}", settings), Cpu, 2);
        assert_converged(&summary);
        assert_quantiles(&summary, "tau", share_of_tau_below);
    }
}

/// Each y is ±1, so with a flat prior on 1/(τ² + s²) that is Gamma(J/2 + 1, J/2), but for a cut
/// far in its tail.
fn precise_data_are_centred_again() {
    let program = "
        transformed data { vector[40] y; for (j in 1:40) y[j] = 2 * (j % 2) - 1; }
        parameters { real<lower=0> tau; vector[40] z; }
        transformed parameters { real precision = 1 / (tau ^ 2 + 0.01); }
        model { target += log(tau * precision ^ 2); z ~ std_normal(); y ~ normal(tau * z, 0.1); }";
    let summary = sample(&compile(program, "{}", Settings::default()), Cpu, 1);
    assert_converged(&summary);
    assert_mean(&summary, "precision", 21.0 / 20.0, 4.0);
    assert!(summary.results["centring"]["z"].as_f64().unwrap() > 0.95);
}

/// In a tenth of the posterior, τ is below the spacing of f32 at 100.
fn elements_that_round_to_their_location_need_f64() {
    let program = "parameters { real mu; real<lower=0> tau; vector[4] x; }
        model { mu ~ normal(100, 10); tau ~ lognormal(-8, 3); x ~ normal(mu, tau); }
        generated quantities { int is_greater = x[1] > x[2]; }";
    let summary = sample(&compile(program, "{}", Settings::default()), Cpu, 1);
    assert_converged(&summary);
    assert_mean(&summary, "is_greater", 0.5, 4.0);
}

fn the_log_density_is_the_programs_own() {
    let run = sample_with(
        &compile(FUNNEL, "{}", Settings::default()),
        Cpu,
        1,
        |plan| plan,
    );
    assert!(run.summary.findings[0].contains("`x` (0% centred)"));
    let (tables, log_densities) = (&run.traces.quantities, run.traces.statistic("lp").unwrap());
    for (at, found) in log_densities.iter().enumerate().step_by(97) {
        let normal =
            |x: f64, sd: f64| -0.5 * (x / sd).powi(2) - (sd * std::f64::consts::TAU.sqrt()).ln();
        let v = tables[0][at];
        let expected = normal(v, 3.0)
            + (1..10)
                .map(|i| normal(tables[i][at], (v / 2.0).exp()))
                .sum::<f64>();
        assert!((found - expected).abs() < 1e-4, "{found} for {expected}");
    }
}

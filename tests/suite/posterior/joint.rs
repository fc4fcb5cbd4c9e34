//! Correlated effects and recurrences are mapped as a whole.

use super::centring::{assert_is_exact, assert_quantiles, model};
use super::forms::assert_matches_reference;
use super::{assert_converged, compile, sample};
use crate::harness::gpu;
use manychain_density::Model;
use manychain_density::hierarchy::{Coupling, Form, Group, Hierarchy, Likelihood};
use manychain_density::reference::Machine;
use manychain_gpu::Capacity;
use manychain_host::run::BackendChoice::{self, Cpu, Gpu};
use manychain_posterior::{Compiled, Settings};
use nalgebra::{DMatrix, DVector};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use std::ops::Range;

crate::tests![
    joint_groups_are_found_and_mapped_exactly,
    a_normal_likelihood_gives_a_standard_normal,
    a_steady_filter_keeps_a_card_full,
    a_series_with_a_change_point_stays_as_it_is_written,
    joint_posteriors_are_right_on_the_cpu,
    joint_maps_match_in_shaders: Adapter,
    joint_maps_match_in_the_plan_for_this_adapter: Adapter + Patience,
    joint_posteriors_are_right_on_the_gpu: Adapter + Patience,
    joint_posteriors_are_right_on_twenty_seeds: Patience,
];

use Coupling::{Block, Recurrence};
use Form::{Centred, NonCentred};

const HYPER: &str = "real mu; real<lower=0> tau; real<lower=-1, upper=1> a;";
const FACTOR: &str = "matrix[3, 3] L = [[tau, 0, 0], [a, 1, 0], [mu, -a, -tau ^ 2]];";

/// A form, a coupling, the runs and their length.
type Found = Option<(Form, Coupling, usize, usize)>;

/// The last parameter, the model, and its joint group.
#[rustfmt::skip]
const PROGRAMS: &[(&str, &str, Found)] = &[
    ("matrix[3, 20] z;", "matrix[20, 3] r = (L * z)'; 1 ~ normal(r[:, 1] + r[:, 3], 1);", Some((NonCentred, Block, 20, 3))),
    ("matrix[5, 3] z;", "matrix[5, 3] r = z * L'; 1 ~ normal(r[:, 1], 1);", Some((NonCentred, Block, 5, 3))),
    ("array[3] vector[3] z;", "for (j in 1:3) 1 ~ normal(mu + L * z[j], 1);", Some((NonCentred, Block, 3, 3))),
    ("vector[3] z;", "1 ~ normal(L * z, 1);", Some((NonCentred, Block, 1, 3))),
    ("vector[20] z;", "1 ~ normal(mu + tau * cumulative_sum(z), 1);", Some((NonCentred, Recurrence, 1, 20))),
    ("vector[19] z;", "vector[20] h; h[1] = mu; for (t in 2:20) h[t] = 1 + h[t - 1] + tau * z[t - 1]; 1 ~ normal(h, 1);", Some((NonCentred, Recurrence, 1, 19))),
    ("vector[20] z;", "vector[20] h = tau * z; h[1] /= sqrt(1 - a ^ 2); for (t in 2:20) h[t] += a * h[t - 1]; 1 ~ normal(0, exp(-(h + mu)));", Some((NonCentred, Recurrence, 1, 20))),
    ("matrix[2, 15] z;", "for (k in 1:2) { real h = k * mu; for (t in 1:15) { h = a ^ k * h + tau * z[k, t]; 1 ~ normal(h, 1); } }", Some((NonCentred, Recurrence, 2, 15))),
    ("vector[4] h;", "h[2:4] ~ normal(h[1:3], tau);", Some((Centred, Recurrence, 1, 3))),
    ("vector[20] h;", "h[1] ~ normal(mu, 2 * tau); for (t in 2:20) h[t] ~ student_t(4, mu + a * (h[t - 1] - mu), tau);", Some((Centred, Recurrence, 1, 20))),
    ("vector[20] h;", "h[2:20] ~ normal(a * h[1:19], tau); h[1] ~ normal(mu, 2 * tau);", Some((Centred, Recurrence, 1, 19))),
    ("vector[20] h;", "h[2:20] - h[1:19] ~ normal(mu, tau);", Some((Centred, Recurrence, 1, 19))),
    ("vector[20] h;", "h[1] ~ normal(mu, tau); for (t in 2:20) target += normal_lpdf(h[t] - h[t - 1] | 0, tau);", Some((Centred, Recurrence, 1, 20))),
    ("vector[20] h;", "h[3:20] - h[1:18] ~ normal(0, tau);", None),
    ("vector[300] h;", "h[2:300] ~ normal(mu + 1.2 * h[1:299], tau);", Some((Centred, Recurrence, 1, 299))),
    ("array[6] vector[2] h;", "for (t in 2:6) h[t] ~ normal(h[t - 1], [tau, 2 * tau]');", Some((Centred, Recurrence, 2, 5))),
    ("vector[20] z;", "1 ~ normal(cumulative_sum(cumulative_sum(z)), tau);", None),
    ("vector[20] z;", "1 ~ normal(tau * (z - mean(z)), 1);", None),
    ("vector[3] z;", "1 ~ normal(L' * z, 1);", None),
    ("vector[20] h;", "h[2:20] ~ normal(sin(h[1:19]), tau);", None),
    ("vector[20] h;", "h[2:20] ~ normal(h[1:19], tau * exp(h[1:19]));", None),
    ("vector[20] h;", "h[1:19] ~ normal(h[2:20], tau);", None),
];

fn written(parameter: &str, statements: &str) -> Model {
    model(&format!(
        "parameters {{ {HYPER} {parameter} }} model {{ {FACTOR} {statements} }}"
    ))
}

fn only_joint<'a>(
    hierarchy: &Hierarchy,
    likelihood: Likelihood<'a>,
) -> Vec<Option<Likelihood<'a>>> {
    let own = |group: &Group| group.joint.is_some().then_some(likelihood);
    hierarchy.groups.iter().map(own).collect()
}

/// Warm-up inverts the map with band matrices, which share no code with it.
fn joint_groups_are_found_and_mapped_exactly() {
    let mut random = StdRng::seed_from_u64(1);
    let mut numbers = |count: usize, range: Range<f64>| {
        Vec::from_iter((0..count).map(|_| random.random_range(range.clone())))
    };
    for &(parameter, statements, expected) in PROGRAMS {
        let model = written(parameter, statements);
        let hierarchy = Hierarchy::of(&model.density);
        let found = hierarchy
            .groups
            .iter()
            .find_map(|group| Some((group, group.joint.as_ref()?)));
        let described = found.map(|(group, joint)| {
            (
                group.form,
                joint.coupling,
                joint.layout.runs,
                joint.layout.length,
            )
        });
        assert_eq!(described, expected, "{statements}");
        let Some((group, joint)) = found else {
            continue;
        };
        let (size, block) = (joint.layout.size(), joint.block());
        let own = Vec::from_iter((0..size / block).flat_map(|_| {
            let root = DMatrix::from_vec(block, block, numbers(block * block, -2.0..2.0));
            (&root * root.transpose()).as_slice().to_vec()
        }));
        let mut cases = vec![(own, Vec::new())];
        if joint.coupling == Recurrence {
            cases.extend(
                [0.01, 5.0].map(|q| (vec![q; size], numbers(joint.layout.runs, -2.0..2.0))),
            );
        }
        for (precisions, ends) in &cases {
            let (slopes, z) = (
                &numbers(size, -2.0..2.0),
                numbers(model.dimension, -1.0..1.0),
            );
            let likelihood = Likelihood {
                precisions,
                slopes,
                ends,
            };
            let x = assert_is_exact(
                &model,
                &hierarchy,
                &only_joint(&hierarchy, likelihood),
                &z,
                statements,
            );
            let prior = joint.priors(&x, 1).remove(0);
            let covered = |all: &[f64]| {
                Vec::from_iter(
                    joint
                        .layout
                        .places()
                        .map(|at| all[group.coordinates.start + at]),
                )
            };
            let state = prior.state(group.form, covered(&x));
            let back = joint.conditional(&state, likelihood).standardised(&state);
            for (back, z) in back.iter().zip(covered(&z)) {
                assert!((back - z).abs() < 1e-8, "{statements}: {back} for {z}");
            }
        }
    }
}

/// Each element is seen once as 0 with a variance of 1, so q = 1 and r = 0. At τ = e⁻⁶⁰ every u rounds to
/// its location.
fn a_normal_likelihood_gives_a_standard_normal() {
    for (parameter, statements) in [
        (
            "matrix[3, 7] z;",
            "to_vector(z) ~ std_normal(); matrix[3, 7] u = L * z + mu; target += -0.5 * sum(square(u));",
        ),
        (
            "vector[21] z;",
            "z ~ std_normal(); vector[21] u = mu + tau * cumulative_sum(z); target += -0.5 * sum(square(u));",
        ),
        (
            "vector[21] u;",
            "u[1] ~ normal(mu, 3 * tau); u[2:21] ~ normal(1 + a * u[1:20], tau); target += -0.5 * sum(square(u));",
        ),
    ] {
        let model = written(parameter, statements);
        let hierarchy = Hierarchy::of(&model.density);
        let block = hierarchy
            .groups
            .iter()
            .find_map(|group| group.joint.as_ref())
            .unwrap()
            .block();
        let precisions = DMatrix::identity(block, block)
            .as_slice()
            .repeat(21 / block);
        let likelihood = Likelihood {
            precisions: &precisions,
            slopes: &[0.0; 21],
            ends: &[],
        };
        let density = hierarchy.density(&only_joint(&hierarchy, likelihood), &model.density);
        for log_tau in [1.0, -60.0] {
            let at = |z: &[f64]| {
                Machine::new(&density, 0)
                    .run(&[&[4.0, log_tau, 0.7], z].concat(), &mut [])
                    .unwrap()
            };
            let z = Vec::from_iter((0..21).map(|i| f64::from(i).sin()));
            let (found, expected) = (
                at(&[0.0; 21]) - at(&z),
                z.iter().map(|z| z * z / 2.0).sum::<f64>(),
            );
            assert!(
                (found - expected).abs() < 1e-9,
                "{statements}: {found} for {expected}"
            );
        }
    }
}

/// The model under a likelihood that differs between elements, but for the q of a steady filter.
fn mapped(parameter: &str, statements: &str, is_steady: bool) -> Compiled {
    let model = written(parameter, statements);
    let hierarchy = Hierarchy::of(&model.density);
    let joint = hierarchy
        .groups
        .iter()
        .find_map(|group| group.joint.as_ref())
        .unwrap();
    let (size, block) = (joint.layout.size(), joint.block());
    let slopes = &Vec::from_iter((0..size).map(|i| (i as f64).sin()));
    let of_block = |nth: usize| {
        DMatrix::identity(block, block) * if is_steady { 0.5 } else { 1.0 + slopes[nth] }
    };
    let precisions =
        &Vec::from_iter((0..size / block).flat_map(|nth| of_block(nth).as_slice().to_vec()));
    let ends = &vec![1.0; usize::from(is_steady)];
    let likelihoods = only_joint(
        &hierarchy,
        Likelihood {
            precisions,
            slopes,
            ends,
        },
    );
    let density = hierarchy.density(&likelihoods, &model.density);
    Compiled::new(Model { density, ..model }).unwrap()
}

const SERIES: &str = "z ~ std_normal(); vector[rows(z)] h; h[1] = tau * z[1];
    for (t in 2:rows(z)) h[t] = a * h[t - 1] + tau * z[t]; 1 ~ normal(0, exp(mu + h));";

/// Its loops are linear recurrences, and so become scans.
fn a_steady_filter_keeps_a_card_full() {
    let counts = mapped("vector[2500] z;", SERIES, true).gpu_counts(256, Capacity::CARD);
    assert!(counts.serial_iterations < 1250, "{counts:?}");
}

fn assert_joint_maps_match(capacity: Capacity) {
    for (parameter, statements, is_steady) in [
        ("vector[300] z;", SERIES, true),
        (
            "vector[300] h;",
            "h[2:300] ~ normal(mu + a * h[1:299], tau); 1 ~ normal(h, 1);",
            false,
        ),
        (
            "matrix[3, 100] z;",
            "to_vector(z) ~ std_normal(); 1 ~ normal(to_vector(L * z), 1);",
            false,
        ),
    ] {
        assert_matches_reference(
            statements,
            &mapped(parameter, statements, is_steady),
            capacity,
        );
    }
}

fn joint_maps_match_in_shaders() {
    assert_joint_maps_match(Capacity::CARD);
}

fn joint_maps_match_in_the_plan_for_this_adapter() {
    assert_joint_maps_match(gpu().capacity());
}

/// It is a plain random walk wherever `change` is positive, and the chains are not there.
fn a_series_with_a_change_point_stays_as_it_is_written() {
    for (mean, is_mapped) in [(-5.5, false), (5.5, true)] {
        let program = format!(
            "parameters {{ real change; real<lower=0> tau; vector[10] h; }}
             model {{ change ~ normal({mean}, 0.05); tau ~ lognormal(0, 0.1); h[1] ~ normal(0, tau);
                 for (t in 2:10) h[t] ~ normal(h[t - 1], t < 11 + change ? tau : 3); }}"
        );
        let summary = sample(&compile(&program, "{}", Settings::default()), Cpu, 1);
        assert_converged(&summary);
        assert_eq!(summary.results.contains_key("centring"), is_mapped);
    }
}

const SIZE: usize = 40;

type Covariance = fn(usize, usize) -> f64;

/// The noise has a variance of 1 + i mod 3 times `noise`. In each program u has the covariance τ²·C.
fn assert_joint_posteriors_are_right(backend: BackendChoice, seeds: Range<u64>) {
    let walk = |i: usize, j: usize| 1.0 + i.min(j) as f64;
    let pairs = |i: usize, j: usize| f64::from(i / 2 == j / 2) * if i == j { 1.0 } else { 0.8 };
    let cases: [(&str, &str, Covariance, f64, f64); 3] = [
        (
            "vector[N] z;",
            "z ~ std_normal(); vector[N] u = tau * cumulative_sum(z);",
            walk,
            4.0,
            0.1,
        ),
        (
            "vector[N] u;",
            "u[1] ~ normal(0, tau); u[2:N] ~ normal(u[1:N - 1], tau);",
            walk,
            0.3,
            1.0,
        ),
        (
            "matrix[2, N %/% 2] z;",
            "to_vector(z) ~ std_normal(); vector[N] u = to_vector(tau * [[1, 0], [0.8, 0.6]] * z);",
            pairs,
            2.0,
            0.1,
        ),
    ];
    for (parameter, prior, covariance, size, noise) in cases {
        let y = DVector::from_fn(SIZE, |i, _| size * (0.4 * i as f64).sin());
        let variances = DVector::from_fn(SIZE, |i, _| noise * (1 + i % 3) as f64);
        // The marginal posterior of τ, by the midpoint rule.
        let density = |tau: f64| {
            let whole = DMatrix::from_fn(SIZE, SIZE, covariance) * tau * tau
                + DMatrix::from_diagonal(&variances);
            let factor = whole.cholesky().unwrap();
            (-0.5 * (tau * tau + y.dot(&factor.solve(&y)) + factor.ln_determinant())).exp()
        };
        let width = 0.002;
        let weights = Vec::from_iter((0..1500).map(|nth| density((f64::from(nth) + 0.5) * width)));
        let law = |tau: f64| {
            let below = weights
                .iter()
                .zip(0..)
                .map(|(weight, nth)| weight * (tau / width - f64::from(nth)).clamp(0.0, 1.0));
            below.sum::<f64>() / weights.iter().sum::<f64>()
        };
        let program = format!(
            "data {{ int N; vector[N] y, v; }} parameters {{ real<lower=0> tau; {parameter} }}
             model {{ tau ~ std_normal(); {prior} y ~ normal(u, sqrt(v)); }}"
        );
        let data = format!(
            r#"{{"N": {SIZE}, "y": {:?}, "v": {:?}}}"#,
            y.as_slice(),
            variances.as_slice()
        );
        let posterior = compile(&program, &data, Settings::default());
        for summary in seeds.clone().map(|seed| sample(&posterior, backend, seed)) {
            assert_converged(&summary);
            assert!(summary.results.contains_key("centring"), "{prior}");
            assert_quantiles(&summary, "tau", law);
        }
    }
}

fn joint_posteriors_are_right_on_the_cpu() {
    assert_joint_posteriors_are_right(Cpu, 1..2);
}

fn joint_posteriors_are_right_on_the_gpu() {
    assert_joint_posteriors_are_right(Gpu, 1..2);
}

fn joint_posteriors_are_right_on_twenty_seeds() {
    assert_joint_posteriors_are_right(Cpu, 1..21);
}

//! Programs near numerical edges, with default settings. No `converged` may be wrong, and nearly
//! all runs must converge. `tests/python/make_soak.py` writes them, with their exact answers.

use super::{case, compile, sample};
use manychain_host::run::BackendChoice;
use manychain_host::run::BackendChoice::{Cpu, Gpu};
use manychain_host::stats::Verdict;
use manychain_host::store::Summary;
use manychain_posterior::Settings;
use rayon::prelude::*;
use serde::Deserialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use std::collections::BTreeMap;
use std::ops::Range;

crate::tests![
    edges_are_right,
    edges_are_right_on_twenty_seeds: Patience,
    edges_are_right_in_shaders: Adapter + Patience,
    reported_cases_are_right,
    reported_cases_are_right_on_twenty_seeds: Patience,
    reported_cases_are_right_in_shaders: Adapter + Patience,
    false_peaks_are_never_converged_on,
    false_peaks_are_never_converged_on_in_twenty_seeds: Patience,
];

#[derive(Deserialize)]
struct Case {
    name: String,
    program: String,
    data: serde_json::Value,
    /// The exact mean and sd of some quantities.
    answers: BTreeMap<String, [f64; 2]>,
}

fn edges() -> Vec<Case> {
    serde_json::from_str(include_str!("soak.json")).unwrap()
}

fn reported(name: &str, quantity: &str, answer: [f64; 2]) -> Case {
    let (program, data) = case(name);
    Case {
        name: name.to_owned(),
        program,
        data: serde_json::from_str(&data).unwrap(),
        answers: BTreeMap::from([(quantity.to_owned(), answer)]),
    }
}

/// The answers are closed forms, or quadrature over densities written with SciPy.
fn reported_cases() -> Vec<Case> {
    vec![
        reported("negbin_shape", "log_shape", [6.241920, 2.664793]),
        reported("truncated_groups", "spread", [2.730457, 0.689582]),
        reported("power_of_zero", "slope", [0.6126367, 0.0254011]),
        reported("beta_binomial", "a", [1.570813, 1.157766]),
        reported("lccdf_support", "shift", [1.343469, 0.837653]),
        reported("frozen_parameter", "epoch", [59000.123456, 1e-4]),
        reported("for_bound", "p", [5.0, 1.0]),
        // ψ(1) − ψ(0.4), and √(ψ′(1) + ψ′(0.4))
        reported("gq_rounded", "lo", [1.984169, 2.986686]),
        // √(2/π)·tanh 1, and the mean square is 1.
        reported("isnan", "p", [0.607664, 0.794194]),
        // −φ(½)/Φ(½), and √(1 + ½·mean − mean²)
        reported("reject_silent", "p", [-0.509160, 0.697263]),
    ]
}

/// Checks every run that converged, and returns the others.
///
/// Errors come from the spread between groups, so a sound sampler keeps all means within a Student
/// limit 999 times in 1,000. The mean over the seeds must be within 4.5 errors, and each sd within 10%.
fn unconverged(cases: &[Case], backend: BackendChoice, seeds: Range<u64>) -> Vec<Summary> {
    let count = seeds.clone().count();
    let comparisons = count * cases.iter().map(|case| case.answers.len()).sum::<usize>();
    let student = StudentsT::new(0.0, 1.0, 63.0).unwrap();
    let limit = -student.inverse_cdf(0.0005 / comparisons as f64);
    let (mut wrong, mut others) = (Vec::new(), Vec::new());
    for case in cases {
        let posterior = compile(&case.program, &case.data.to_string(), Settings::default());
        let runs = seeds.clone().into_par_iter();
        let (runs, failed): (Vec<Summary>, Vec<Summary>) = runs
            .map(|seed| sample(&posterior, backend, seed))
            .partition(|run| run.verdict == Verdict::Converged);
        for run in &failed {
            let kinds = Vec::from_iter(run.problems.iter().map(|problem| problem.kind));
            eprintln!("{}, seed {}: {kinds:?}", case.name, run.seed);
        }
        others.extend(failed);
        for (name, &[mean, sd]) in &case.answers {
            let (mut offsets, mut variance) = (0.0, 0.0);
            for run in &runs {
                let found = run.quantity(name).unwrap();
                let [own, error, spread] =
                    [found.mean, found.mcse, found.sd].map(|x| x.unwrap_or(f64::NAN));
                let (errors, ratio) = ((own - mean) / error, spread / sd);
                if !(errors.abs() < limit && (ratio - 1.0).abs() < 0.1) {
                    wrong.push(format!(
                        "{}, seed {}: {name} is off by {errors:.1} errors, its sd by {ratio:.3}",
                        case.name, run.seed
                    ));
                }
                (offsets, variance) = (offsets + own - mean, variance + error * error);
            }
            if offsets.abs() > 4.5 * f64::sqrt(variance) {
                let errors = offsets / variance.sqrt();
                wrong.push(format!(
                    "{}: {name} is biased by {errors:.1} errors",
                    case.name
                ));
            }
        }
    }
    let all = count * cases.len();
    eprintln!("{} of {all} runs converged", all - others.len());
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    others
}

fn assert_edges(backend: BackendChoice, seeds: Range<u64>) {
    let (mut cases, count) = (edges(), seeds.clone().count());
    // Shaders refuse a program whose constants are beyond f32.
    let posterior =
        |case: &Case| compile(&case.program, &case.data.to_string(), Settings::default());
    cases.retain(|case| backend != Gpu || posterior(case).compiled().needs_double().is_none());
    assert!(20 * unconverged(&cases, backend, seeds).len() <= count * cases.len());
}

fn edges_are_right() {
    assert_edges(Cpu, 1..2);
}

fn edges_are_right_on_twenty_seeds() {
    assert_edges(Cpu, 1..21);
}

fn edges_are_right_in_shaders() {
    assert_edges(Gpu, 1..2);
}

fn reported_cases_are_right() {
    assert!(unconverged(&reported_cases(), Cpu, 1..3).is_empty());
}

fn reported_cases_are_right_on_twenty_seeds() {
    assert!(unconverged(&reported_cases(), Cpu, 1..21).is_empty());
}

fn reported_cases_are_right_in_shaders() {
    assert!(unconverged(&reported_cases(), Gpu, 1..4).is_empty());
}

/// The negative binomial as a difference of log gamma functions, whose rounding errors at large
/// shapes make peaks that are higher than the true one, in f32 and in f64.
fn with_false_peaks() -> Case {
    let mut case = reported_cases().remove(0);
    let naive = "for (n in 1:N) target += lgamma(y[n] + shape) - lgamma(shape) + y[n] * b
        + shape * log(shape) - (y[n] + shape) * log(exp(b) + shape);";
    let stable = "y ~ neg_binomial_2_log(b, shape);";
    assert!(case.program.contains(stable));
    case.program = case.program.replace(stable, naive);
    case
}

/// A run converges if it ends before any chain has reached the noise of f64. Every other one must
/// name that as the cause. Returns how many converged.
fn converged_beside_false_peaks(seeds: Range<u64>) -> usize {
    let others = unconverged(&[with_false_peaks()], Cpu, seeds.clone());
    for run in &others {
        let mut messages = run.problems.iter().map(|problem| &problem.message);
        assert!(
            messages.any(|text| text.contains("rounding errors")),
            "{:?}",
            run.problems
        );
    }
    seeds.count() - others.len()
}

fn false_peaks_are_never_converged_on() {
    assert!(converged_beside_false_peaks(1..5) < 4);
}

fn false_peaks_are_never_converged_on_in_twenty_seeds() {
    assert!(converged_beside_false_peaks(1..21) > 0);
}

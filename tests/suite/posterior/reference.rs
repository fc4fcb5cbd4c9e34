//! Real posteriors, against long runs of NUTS in double precision.

use super::{assert_converged, compile, sample};
use crate::harness::shared;
use manychain_host::run::BackendChoice;
use manychain_host::run::BackendChoice::{Cpu, Gpu};
use manychain_posterior::Settings;
use serde_json::Value;
use statrs::distribution::{ContinuousCDF, StudentsT};
use std::fs::read_to_string;
use std::ops::Range;

crate::tests![
    four_posteriors_match_on_the_cpu: Shared,
    four_posteriors_match_on_the_gpu: Adapter + Shared,
    radon_matches_on_twenty_seeds: Shared + Patience,
    radon_matches_on_eighty_more_seeds: Shared + Patience,
    election_matches_on_twenty_seeds: Shared + Patience,
];

const FOUR: [(&str, &str); 4] = [
    ("eight_schools", "eight_schools"),
    ("wells", "wells_data"),
    ("radon", "radon_mn"),
    ("garch", "garch"),
];

/// The verdict is `converged`, sds are within 10%, and the means over all seeds are within 4.5
/// combined errors.
fn assert_matches((model, data): (&str, &str), backend: BackendChoice, seeds: Range<u64>) {
    let read = |path: String| read_to_string(shared(&path)).unwrap();
    let data = read(format!("reference/posteriordb/data/{data}.json"));
    let posterior = compile(
        &read(format!("peers/stan/{model}.stan")),
        &data,
        Settings::default(),
    );
    let reference: Value =
        serde_json::from_str(&read(format!("reference/stan/{model}.json"))).unwrap();
    let reference = reference["parameters"].as_object().unwrap();
    let runs = Vec::from_iter(seeds.map(|seed| sample(&posterior, backend, seed)));
    runs.iter().for_each(assert_converged);
    // Errors come from the spread between groups. A sound sampler keeps every mean of every run
    // within this many of them 999 times in 1,000.
    let count = runs.len() as f64;
    let student = StudentsT::new(0.0, 1.0, (runs[0].groups - 1) as f64).unwrap();
    let limit = -student.inverse_cdf(0.0005 / count / reference.len() as f64);
    for (name, expected) in reference {
        let [mean, sd, error] =
            ["mean", "sd", "mcse_mean"].map(|key| expected[key].as_f64().unwrap());
        let (mut bias, mut variance) = (0.0, error * error);
        for run in &runs {
            let ours = run.quantity(name).unwrap();
            let (offset, mcse) = (ours.mean.unwrap() - mean, ours.mcse.unwrap());
            let (errors, ratio) = (offset / error.hypot(mcse), ours.sd.unwrap() / sd);
            assert!(
                (runs.len() == 1 || errors.abs() < limit) && (ratio - 1.0).abs() < 0.1,
                "{model}, seed {}: {name} is off by {errors:.1} errors, and its sd by a factor of {ratio:.3}",
                run.seed
            );
            (bias, variance) = (bias + offset / count, variance + (mcse / count).powi(2));
        }
        let errors = bias / variance.sqrt();
        assert!(
            errors.abs() < 4.5,
            "{model}: {name} is off by {errors:.1} errors"
        );
    }
}

fn four_posteriors_match_on_the_cpu() {
    FOUR.into_iter()
        .for_each(|posterior| assert_matches(posterior, Cpu, 1..2));
}

fn four_posteriors_match_on_the_gpu() {
    FOUR.into_iter()
        .for_each(|posterior| assert_matches(posterior, Gpu, 1..2));
}

fn radon_matches_on_twenty_seeds() {
    assert_matches(FOUR[2], Cpu, 1..21);
}

/// A rare start leaves a chain far down the funnel.
fn radon_matches_on_eighty_more_seeds() {
    assert_matches(FOUR[2], Cpu, 21..101);
}

fn election_matches_on_twenty_seeds() {
    assert_matches(("election", "election88"), Cpu, 1..21);
}

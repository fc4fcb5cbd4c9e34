//! Real posteriors, against long runs of NUTS in double precision.

use super::{assert_converged, compile, sample};
use crate::harness::shared;
use manychain::posterior::Settings;
use manychain::run::BackendChoice::{self, Cpu, Gpu};
use serde_json::Value;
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

/// The verdict is `converged`, means are within 4.5 combined errors, and sds within 10%.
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
    for seed in seeds {
        let summary = sample(&posterior, backend, seed);
        assert_converged(&summary);
        for (name, expected) in reference["parameters"].as_object().unwrap() {
            let [mean, sd, error] =
                ["mean", "sd", "mcse_mean"].map(|key| expected[key].as_f64().unwrap());
            let ours = summary.quantity(name).unwrap();
            let errors = (ours.mean.unwrap() - mean) / error.hypot(ours.mcse.unwrap());
            let ratio = ours.sd.unwrap() / sd;
            assert!(
                errors.abs() < 4.5 && (ratio - 1.0).abs() < 0.1,
                "{model}, seed {seed}: {name} is off by {errors:.1} errors, and its sd by a factor of {ratio:.3}"
            );
        }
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

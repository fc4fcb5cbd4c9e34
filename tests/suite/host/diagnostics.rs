//! The statistics of given draws, against ArviZ, R's posterior package and plain arithmetic.

use crate::harness::shared;
use manychain_base::ensemble::{Batch, ProblemKind};
use manychain_base::rng::{Purpose, Streams};
use manychain_base::variable::Kind;
use manychain_host::stats::{
    ChainClasses, Estimate, Evidence, Moments, Profile, Profiler, Scalar, Scratch, TraceShape,
};
use serde_json::Value;

crate::tests![
    figures_match_arviz_and_r: Shared,
    many_short_chains_get_their_true_ess: Shared,
    one_frozen_chain_of_many_is_named: Shared,
    quantiles_interpolate_the_sorted_draws,
    streaming_equals_two_passes,
];

/// A reference set of draws, as a `[draw][chain]` table with its superchains dealt in turn.
struct Case {
    expected: Value,
    trace: Vec<f64>,
    shape: TraceShape,
}

fn cases() -> serde_json::Map<String, Value> {
    let text = std::fs::read(shared("reference/diagnostics/expected.json")).unwrap();
    let all: Value = serde_json::from_slice(&text).unwrap();
    all["cases"].as_object().unwrap().clone()
}

impl Case {
    fn load(name: &str) -> Case {
        let expected = cases()[name].clone();
        let count = |field: &str| expected[field].as_u64().unwrap_or(1) as usize;
        let (chains, draws, members) = (
            count("chains"),
            count("draws"),
            count("chains_per_superchain"),
        );
        let groups = chains / members;
        let mut trace = vec![0.0; chains * draws];
        let file = csv::Reader::from_path(shared(&format!("reference/diagnostics/{name}.csv")));
        for row in file.unwrap().deserialize() {
            let (chain, draw, value): (usize, usize, f64) = row.unwrap();
            trace[draw * chains + chain % members * groups + chain / members] = value;
        }
        let shape = TraceShape {
            draws,
            chains,
            groups,
        };
        Case {
            expected,
            trace,
            shape,
        }
    }

    fn profile(&self, shape: TraceShape) -> Profile {
        Profiler::new(shape).profile(&self.trace, &mut Scratch::default())
    }
}

fn figures_match_arviz_and_r() {
    assert!(cases().len() >= 15);
    for name in cases().keys() {
        let case = Case::load(name);
        let check = |value: f64, expected: &Value| match expected.as_f64() {
            Some(x) => assert!(
                (value - x).abs() <= 1e-8 * x.abs(),
                "{name}: {value} for {x}"
            ),
            None => assert!(value.is_nan(), "{name}: {value} for nothing"),
        };
        let (arviz, r) = (&case.expected["arviz"], &case.expected["posterior"]);
        let estimate = Estimate::of_trace(&case.trace, case.shape.chains, case.shape.groups);
        let profile = case.profile(case.shape);
        check(estimate.mean, &arviz["mean"]);
        check(estimate.sd, &arviz["sd"]);
        if !case.expected["chains_per_superchain"].is_null() {
            check(estimate.rhat, &r["rhat_nested_identity"]);
        }
        if !name.starts_with("many_short") {
            check(profile.ess_bulk, &r["ess_bulk"]);
            check(profile.ess_tail, &r["ess_tail"]);
        }
        // ArviZ divides by the zero variance of a chain that never moves.
        if !["constant", "one_frozen_of_many"].contains(&name.as_str()) {
            let expected = arviz["autocorr_mean"].as_array().unwrap();
            assert_eq!(profile.autocorrelation.len(), expected.len());
            (profile.autocorrelation.iter().zip(expected)).for_each(|(&a, b)| check(a, b));
        }
    }
}

/// The true ESS of 256 AR(0.5) chains of 8 draws is 819. ArviZ gives 6,782.
fn many_short_chains_get_their_true_ess() {
    let case = Case::load("many_short");
    let independent = TraceShape {
        groups: 256,
        ..case.shape
    };
    let mean = Estimate::of_trace(&case.trace, 256, 256).ess;
    for ess in [mean, case.profile(independent).ess_bulk] {
        assert!(
            (ess / 819.0 - 1.0).abs() < 4.0 * (2.0f64 / 255.0).sqrt(),
            "{ess}"
        );
    }
    // With offsets of variance ¼ in 16 groups it is 1.25 / (¼/16 + 1/819) = 74.
    let unmixed = Case::load("many_short_unmixed");
    let mean = Estimate::of_trace(&unmixed.trace, 256, 16).ess;
    for ess in [mean, unmixed.profile(unmixed.shape).ess_bulk] {
        assert!(
            (74.0 / ess - 1.0).abs() < 4.0 * (2.0f64 / 15.0).sqrt(),
            "{ess}"
        );
    }
}

/// Feeds a `[draw][chain]` table to the moments one snapshot at a time.
fn stream(trace: &[f64], chains: usize, groups: usize) -> Moments {
    let mut moments = Moments::new(1, chains, groups);
    for row in trace.chunks(chains) {
        moments.add(&Batch {
            snapshots: 1,
            means: row.to_vec(),
            squares: vec![0.0; chains],
            last: row.to_vec(),
            ..Batch::default()
        });
        moments.mark();
    }
    moments
}

fn one_frozen_chain_of_many_is_named() {
    let case = Case::load("one_frozen_of_many");
    let moments = stream(&case.trace, 128, 8);
    let estimates = &moments.estimates();
    let scalars = &[Scalar {
        name: "x".into(),
        kind: Kind::Parameter,
    }];
    let evidence = Evidence {
        moments: &moments,
        estimates,
        scalars,
        chains: &ChainClasses::of(
            &moments,
            estimates,
            scalars,
            (&|_| std::borrow::Cow::Owned(case.trace.clone().into()), 128),
        ),
        profiles: &[],
        energy_mixing: None,
        divergences: 0,
        rejections: &[],
        transitions: 4096.0,
        circumstances: Default::default(),
    };
    let problems = evidence.judge().problems();
    assert_eq!(
        (problems.len(), problems[0].kind),
        (1, ProblemKind::FrozenChains)
    );
    assert!(problems[0].message.contains("in chain 0,"));
    assert!(evidence.estimates[0].ess.is_finite());
    assert!(
        case.profile(case.shape)
            .autocorrelation
            .iter()
            .all(|rho| rho.abs() < 0.1)
    );
}

fn uniforms(count: usize) -> impl Iterator<Item = f64> {
    let mut stream = Streams::new(3).chain(Purpose::Move, 0, 0);
    (0..count).map(move |_| stream.uniform())
}

fn quantiles_interpolate_the_sorted_draws() {
    let spreads: [fn(f64) -> f64; 5] = [
        |u| u - 0.5,
        |u| 1e9 + u * 1e-3,
        |u| (u * 4.0).floor() - 2.0,
        |u| (1400.0 * (u - 0.5)).exp(),
        |u| (u - 0.5) * 1e-200,
    ];
    for spread in spreads {
        let trace: Vec<f64> = uniforms(3 * 37).map(spread).collect();
        let mut sorted = trace.clone();
        sorted.sort_by(f64::total_cmp);
        let profiler = Profiler::new(TraceShape {
            draws: 37,
            chains: 3,
            groups: 3,
        });
        let quantiles = profiler.profile(&trace, &mut Scratch::default()).quantiles;
        // Among 111 values, the quantiles lie at the zero-based ranks 5.5, 55 and 104.5.
        let between = |rank: usize| (sorted[rank] + sorted[rank + 1]) / 2.0;
        for (seen, expected) in quantiles
            .into_iter()
            .zip([between(5), sorted[55], between(104)])
        {
            assert!(
                (seen - expected).abs() <= 1e-13 * expected.abs(),
                "{seen} for {expected}"
            );
        }
    }
}

/// A large mean is what breaks a sum of squares.
fn streaming_equals_two_passes() {
    let offsets: Vec<f64> = uniforms(48 * 64).collect();
    let trace: Vec<f64> = offsets.iter().map(|offset| 1e6 + offset).collect();
    let estimate = stream(&trace, 48, 32).estimates()[0];
    let mean = |values: &[f64]| values.iter().sum::<f64>() / values.len() as f64;
    let centre = mean(&offsets);
    let squares: f64 = offsets.iter().map(|x| (x - centre).powi(2)).sum();
    let sd = (squares / (48.0 * 64.0 - 1.0)).sqrt();
    let (first, second) = offsets.split_at(48 * 32);
    for (seen, expected) in [
        (estimate.mean - 1e6, centre),
        (estimate.sd, sd),
        (estimate.drift, (mean(second) - mean(first)) / sd),
        (estimate.final_mean - 1e6, mean(&offsets[48 * 63..])),
    ] {
        assert!((seen - expected).abs() < 1e-8, "{seen} for {expected}");
    }
}

//! Data sets that share a GPU: its compiled shaders, and its dispatches.

use super::{Place, assert_normal};
use manychain::{Summary, Verdict};
use serde_json::{Value, json};

crate::tests![
    data_sets_of_one_shape_share_a_shader_and_its_dispatches: Adapter,
    the_studies_compile_one_shader: Adapter,
    every_form_of_kernel_runs_in_a_batch: Adapter + Patience,
];

/// With flat priors, the coefficients are normal about their least-squares estimates.
const LINE: &str = "
data { int N; vector[N] x; vector[N] y; real<lower=0> sigma; }
parameters { real a; real b; }
model { y ~ normal(a + b * x, sigma); }";

/// Numbers between −1 and 1, with no pattern that a compiler could use.
fn noise(nth: usize, count: usize) -> Vec<f64> {
    Vec::from_iter((0..count).map(|row| (((row + 7) * (row + 13 * nth + 3)) as f64).sin()))
}

/// The summaries by name, and the counts that the command printed: shaders, queued dispatches,
/// merged ones, submissions and readbacks.
fn on_gpu(place: &Place, sets: &[Value], flags: &str) -> (Value, Vec<u64>) {
    let names = Vec::from_iter((0..sets.len()).map(|nth| format!("{nth}.json")));
    (names.iter().zip(sets)).for_each(|(name, set)| place.write(name, &set.to_string()));
    let names = names.join(" ");
    let command =
        format!("sample m.stan --data-sets {names} --backend gpu --seed 1 --json -o all {flags}");
    let outcome = place.give(command.trim());
    let mut lines = outcome.stderr.lines();
    let line = lines.find_map(|line| line.split_once("shaders compiled"));
    let (_, counts) = line.unwrap_or_else(|| panic!("{outcome:?}"));
    let counts = counts
        .split([' ', ','])
        .filter_map(|word| word.parse().ok());
    (
        serde_json::from_str(&outcome.stdout).unwrap(),
        counts.collect(),
    )
}

fn converged(all: &Value, nth: usize) -> Summary {
    let found = &all[nth.to_string()];
    let summary: Summary =
        serde_json::from_value(found.clone()).unwrap_or_else(|_| panic!("{found}"));
    assert_eq!(
        (summary.verdict, summary.backend.as_str()),
        (Verdict::Converged, "gpu")
    );
    summary
}

/// Compares each mean with that of a fit by itself, on the CPU.
fn assert_like_a_single_fit(place: &Place, nth: usize, summary: &Summary) {
    let alone = place.summary(&format!(
        "sample m.stan --data {nth}.json --seed 99 -o alone{nth}"
    ));
    for (own, other) in summary.quantities.iter().zip(&alone.quantities) {
        let error = own.mcse.unwrap().hypot(other.mcse.unwrap());
        let distance = (own.mean.unwrap() - other.mean.unwrap()).abs();
        assert!(distance < 4.5 * error, "{own:?} and {other:?}");
    }
}

fn data_sets_of_one_shape_share_a_shader_and_its_dispatches() {
    const SETS: usize = 12;
    let line = |nth: usize| {
        let (rows, sigma) = (40 + nth % 3, 0.3 + 0.7 * (nth * nth) as f64);
        let x = noise(nth, rows);
        let y = (x.iter().zip(noise(nth + SETS, rows))).map(|(x, e)| nth as f64 * (x - 2.0) + e);
        (y.collect::<Vec<_>>(), x, sigma)
    };
    let as_data =
        |(y, x, sigma): (Vec<f64>, _, _)| json!({"N": y.len(), "x": x, "y": y, "sigma": sigma});
    let mut sets = Vec::from_iter((0..SETS).map(line).map(as_data));
    sets.push(json!({"N": 1, "x": [0], "y": [0], "sigma": -1}));
    let place = Place::with(&[("m.stan", LINE)]);
    let (all, counts) = on_gpu(&place, &sets, "");
    assert!(
        all[SETS.to_string()]["error"]
            .as_str()
            .unwrap()
            .contains("sigma")
    );
    assert_eq!(counts[0], 1);
    // On an idle machine nearly all twelve go together.
    assert!(counts[1] > 2 * counts[2], "{counts:?}");
    for nth in 0..SETS {
        let ((y, x, sigma), summary) = (line(nth), converged(&all, nth));
        let rows = x.len() as f64;
        let [x_mean, y_mean] = [&x, &y].map(|all| all.iter().sum::<f64>() / rows);
        let with_x =
            |all: &[f64]| -> f64 { x.iter().zip(all).map(|(x, z)| (x - x_mean) * z).sum() };
        let (slope, squares) = (with_x(&y) / with_x(&x), with_x(&x));
        assert_normal(&summary, "b", slope, sigma / squares.sqrt());
        let sd = sigma * (1.0 / rows + x_mean * x_mean / squares).sqrt();
        assert_normal(&summary, "a", y_mean - slope * x_mean, sd);
    }
    assert_like_a_single_fit(&place, 5, &converged(&all, 5));
}

fn the_studies_compile_one_shader() {
    let place = Place::with(&[
        (
            "m.stan",
            "data { real y; } parameters { real mu; } model { mu ~ normal(0, 2); y ~ normal(mu, 3); }",
        ),
        (
            "prior.stan",
            "generated quantities { real mu = normal_rng(0, 2); real y = normal_rng(mu, 3); }",
        ),
    ]);
    let study = |command: &str| {
        let outcome = place.give(&format!("{command} --backend gpu --seed 1 --json"));
        assert!(
            outcome.stderr.contains("shaders compiled 1,"),
            "{outcome:?}"
        );
        serde_json::from_str::<Value>(&outcome.stdout).unwrap()
    };
    let calibration = study("calibrate m.stan --simulator prior.stan --simulations 30");
    assert_eq!(calibration["passed"], true);
    let folds = "cross-validate mean.stan --data data.json --folds 4";
    let [on_gpu, on_cpu] = [study(folds), place.json(&format!("{folds} --seed 1"))]
        .map(|found| ["elpd", "mcse"].map(|name| found[name].as_f64().unwrap()));
    assert!((on_gpu[0] - on_cpu[0]).abs() < 4.5 * on_gpu[1].hypot(on_cpu[1]));
}

/// Workgroups, wide loops, indices, a change of centring, the other samplers, f64 and mixed shapes.
fn every_form_of_kernel_runs_in_a_batch() {
    const GROUPS: &str = "
        data { int N; int J; array[N] int g; vector[N] y; }
        parameters { real<lower=0> tau; vector[J] a; }
        model { tau ~ lognormal(0, 0.5); a ~ normal(0, tau); y ~ student_t(4, a[g], 1); }";
    for (rows, groups, flags) in [
        (60, [6, 6, 20], ""),
        (3000, [3, 3, 3], ""),
        (30, [3, 3, 3], "--sampler nuts"),
        (30, [2, 2, 2], "--sampler metropolis"),
        (30, [3, 3, 3], "--precision f64"),
    ] {
        let set = |(nth, groups): (usize, usize)| {
            let group = |x: f64| 1 + (1e4 * x.abs()) as usize % groups;
            let g = Vec::from_iter(noise(nth + 9, rows).into_iter().map(group));
            let y = (g.iter().zip(noise(nth, rows))).map(|(&g, e)| ((g + nth) as f64).cos() + e);
            json!({"N": rows, "J": groups, "y": Vec::from_iter(y), "g": g})
        };
        let sets = Vec::from_iter(groups.into_iter().enumerate().map(set));
        let place = Place::with(&[("m.stan", GROUPS)]);
        let (all, _) = on_gpu(&place, &sets, flags);
        (0..sets.len())
            .for_each(|nth| assert_like_a_single_fit(&place, nth, &converged(&all, nth)));
    }
}

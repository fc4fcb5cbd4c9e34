//! The figures' numbers, on processes whose laws are known.

use super::page::{Page, number, unpacked};
use manychain::{Kind, Length, Options, Plan, Random, Variable, Walk};
use std::f64::consts::TAU;

crate::tests![
    an_autoregression_shows_its_band_marginal_and_autocorrelation,
    a_lattice_of_values_gets_even_bins,
    a_small_spread_about_a_large_mean_survives,
    the_worst_of_thousands_comes_first,
    the_page_stays_small_with_many_chains,
    names_stay_text,
    a_walk_that_cannot_start_is_refused,
];

/// With no energy, every proposal is taken.
struct Process {
    variables: Vec<Variable>,
    start: fn(&mut Random, &mut [f64]),
    step: fn(&mut Random, &mut [f64]),
}

impl Walk for Process {
    fn variables(&self) -> Vec<Variable> {
        self.variables.clone()
    }

    fn start(&self, random: &mut Random, state: &mut [f64]) {
        (self.start)(random, state);
    }

    fn energy(&self, state: &[f64]) -> f64 {
        0.0 * state[0]
    }

    fn propose(&self, random: &mut Random, state: &mut [f64]) {
        (self.step)(random, state);
    }
}

impl Process {
    fn independent(name: &str, shape: &[usize], draw: fn(&mut Random, &mut [f64])) -> Process {
        let variable = Variable {
            shape: shape.to_vec(),
            ..Variable::scalar(name, Kind::Real)
        };
        Process {
            variables: vec![variable],
            start: draw,
            step: draw,
        }
    }

    fn page(self, chains: usize, draws: usize) -> Page {
        let plan = Plan::new(chains, Length::Fixed(draws));
        let mut run = manychain::sample_walk(self, &plan, &Options::new(1)).unwrap();
        let folder = tempfile::tempdir().unwrap();
        Page::of(&manychain::save(&mut run, folder.path()).unwrap())
    }
}

fn normal(random: &mut Random) -> f64 {
    (-2.0 * random.uniform().ln()).sqrt() * (TAU * random.uniform()).cos()
}

fn uniforms(random: &mut Random, state: &mut [f64]) {
    state.fill_with(|| random.uniform());
}

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

#[track_caller]
fn assert_near(found: f64, exact: f64, error: f64) {
    assert!(
        (found - exact).abs() < 4.5 * error,
        "{found}, not {exact} ± {error}"
    );
}

fn an_autoregression_shows_its_band_marginal_and_autocorrelation() {
    const PHI: f64 = 0.8;
    let (chains, draws, tau) = (256, 512, (1.0 + PHI) / (1.0 - PHI));
    let process = Process {
        step: |random, state| state[0] = PHI * state[0] + (1.0 - PHI * PHI).sqrt() * normal(random),
        ..Process::independent("x", &[], |random, state| state[0] = normal(random))
    };
    let page = process.page(chains, draws);
    let sampled = &page.figures["sampled"];
    let x = &sampled["quantities"][0];
    let error = (tau / (chains * draws) as f64).sqrt();

    // The 5% point of n normal draws has a standard error of 2.1/√n. The band takes one in five.
    for (nth, exact) in [-1.645, 0.0, 1.645].into_iter().enumerate() {
        assert_near(
            mean(&unpacked(&x["band"][nth])),
            exact,
            2.1 * error * (1.0 + 5.0 / tau).sqrt(),
        );
    }
    let correlations = unpacked(&x["autocorrelation"]["values"]);
    assert_eq!(x["autocorrelation"]["stride"], 1);
    assert!(correlations.len() as f64 > 3.0 * tau);
    // They rest on traces eight times as long as the last lag.
    let used = (8 * (correlations.len() - 1) * chains) as f64;
    for (lag, &found) in correlations.iter().enumerate() {
        assert_near(found, PHI.powi(lag as i32), (tau / used).sqrt());
    }
    let replicas = x["running"].as_array().unwrap().iter();
    let ends = Vec::from_iter(replicas.map(|means| *unpacked(means).last().unwrap()));
    assert_eq!(ends.len(), 8);
    assert_near(mean(&ends), number(&x["mean"]), 1e-5);
    assert_eq!(
        sampled["ends"].as_array().unwrap().last().unwrap(),
        draws as f64
    );

    let (low, width) = (
        number(&x["marginal"]["low"]),
        number(&x["marginal"]["width"]),
    );
    for (bin, found) in unpacked(&x["marginal"]["density"]).into_iter().enumerate() {
        let middle = low + (bin as f64 + 0.5) * width;
        let exact = (-middle * middle / 2.0).exp() / TAU.sqrt();
        assert_near(found, exact, error * (exact / width).sqrt());
    }
}

fn a_lattice_of_values_gets_even_bins() {
    let draw =
        |random: &mut Random, state: &mut [f64]| state[0] = 4.0 * f64::from(random.below(90));
    let page = Process::independent("energy", &[], draw).page(128, 256);
    let marginal = &page.figures["sampled"]["quantities"][0]["marginal"];
    assert_eq!(
        (number(&marginal["low"]), number(&marginal["width"])),
        (-2.0, 12.0)
    );
    let density = unpacked(&marginal["density"]);
    assert_eq!(density.len(), 30);
    let error = (30.0f64 / (128.0 * 256.0)).sqrt();
    density
        .iter()
        .for_each(|found| assert_near(360.0 * found, 1.0, error));
    assert_eq!(page.figures["sampled"]["halves"]["name"], "energy");
}

fn a_small_spread_about_a_large_mean_survives() {
    let draw = |random: &mut Random, state: &mut [f64]| state[0] = 1e9 + 1e-3 * normal(random);
    let page = Process::independent("x", &[], draw).page(32, 256);
    let trace = unpacked(&page.figures["sampled"]["quantities"][0]["trace"]);
    let squares = Vec::from_iter(trace.iter().map(|x| (1e3 * (x - 1e9)).powi(2)));
    assert_near(mean(&squares), 1.0, (2.0 / trace.len() as f64).sqrt());
}

fn the_worst_of_thousands_comes_first() {
    let process = Process {
        step: |random, state| {
            let kept = state[7776];
            uniforms(random, state);
            state[7776] = kept + 0.01 * state[7776];
        },
        ..Process::independent("x", &[10_000], uniforms)
    };
    let page = process.page(32, 16);
    assert_eq!((page.plotted()[0], page.plotted().len()), ("x[7777]", 20));
    assert_eq!((page.rows()[0], page.rows().len()), ("x[7777]", 1000));
    assert!(page.html.contains("1000 of 10000 quantities"));
    assert!(page.html.contains("<h2>Not converged</h2>"));
}

fn the_page_stays_small_with_many_chains() {
    let sizes = [32, 32_768].map(|chains| {
        Process::independent("x", &[2], uniforms)
            .page(chains, 20)
            .html
            .len()
    });
    assert!(sizes[1] < sizes[0] + 1000, "{sizes:?}");
}

fn names_stay_text() {
    let name = "<!--<script>alert(1)&lt;";
    let page = Process::independent(name, &[], uniforms).page(32, 20);
    assert_eq!(page.plotted(), [name]);
    assert_eq!(page.rows(), ["&lt;!--&lt;script>alert(1)&amp;lt;"]);
    assert!(!page.html.contains("<script>alert"));
}

fn a_walk_that_cannot_start_is_refused() {
    let process = Process::independent("x", &[], |_, state| state[0] = f64::NAN);
    let plan = Plan::new(32, Length::Fixed(20));
    let error = manychain::sample_walk(process, &plan, &Options::new(1))
        .err()
        .unwrap();
    assert!(error.to_string().contains("finite energy"), "{error}");
}

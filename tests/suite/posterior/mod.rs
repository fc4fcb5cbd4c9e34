//! The samplers of continuous densities, against exact answers and long runs of other samplers.

mod calibration;
mod centring;
mod command;
mod exact;
mod forms;
mod hard;
mod joint;
mod large;
mod matrices;
mod messages;
mod modes;
mod ode;
mod programs;
mod reference;
mod soak;

pub use hard::CENTRED;

use crate::harness::Test;
use manychain_base::input::Source;
use manychain_base::variable::Precision;
use manychain_host::progress::Unobserved;
use manychain_host::run::{self, BackendChoice, Options, Plan, Run};
use manychain_host::store::Summary;
use manychain_posterior::{DEFAULT_TARGET_ESS, Posterior, Settings};
use manychain_stan as stan;

pub fn tests() -> Vec<Test> {
    let modules = [
        calibration::tests(),
        centring::tests(),
        command::tests(),
        exact::tests(),
        forms::tests(),
        hard::tests(),
        joint::tests(),
        large::tests(),
        matrices::tests(),
        messages::tests(),
        modes::tests(),
        ode::tests(),
        programs::tests(),
        reference::tests(),
        soak::tests(),
    ];
    modules.into_iter().flatten().collect()
}

pub fn compile(program: &str, data: &str, settings: Settings) -> Posterior {
    let source = |name: &str, text: &str| Source {
        name: name.to_owned(),
        text: text.to_owned(),
    };
    let model = stan::compile(
        source("model.stan", program),
        Some(source("data.json", data)),
    );
    Posterior::new(model.unwrap(), settings).unwrap()
}

/// The program and the data of one of the inputs that once gave a wrong answer.
fn case(name: &str) -> (String, String) {
    let path = format!("{}/tests/fixtures/cases/{name}", env!("CARGO_MANIFEST_DIR"));
    let read = |ending: &str| std::fs::read_to_string(format!("{path}.{ending}"));
    (
        read("stan").unwrap(),
        read("json").unwrap_or("{}".to_owned()),
    )
}

/// A run with the default plan, as far as `change` leaves it.
fn sample_with(
    posterior: &Posterior,
    backend: BackendChoice,
    seed: u64,
    change: fn(Plan) -> Plan,
) -> Run {
    let options = Options {
        backend,
        ..Options::new(seed)
    };
    let planner = |hardware| change(posterior.plan(hardware, DEFAULT_TARGET_ESS));
    let run = run::run(posterior, &planner, &options, &Unobserved).unwrap();
    // A run whose GPU fails goes on without it, and would prove nothing of the shaders. One that
    // needs f64 has found that out in them, and leaves only a device that has none.
    let can_stay =
        || run.summary.precision == Precision::F32 || crate::harness::gpu().in_double().is_some();
    assert_eq!(
        run.summary.backend == "gpu",
        backend == BackendChoice::Gpu && can_stay(),
        "{:?}",
        run.summary.notes
    );
    run
}

fn sample(posterior: &Posterior, backend: BackendChoice, seed: u64) -> Summary {
    sample_with(posterior, backend, seed, |plan| plan).summary
}

fn assert_converged(summary: &Summary) {
    let Summary {
        verdict,
        seed,
        problems,
        notes,
        ..
    } = summary;
    assert_eq!(
        *verdict,
        manychain_host::stats::Verdict::Converged,
        "seed {seed}: {problems:?} {notes:?}"
    );
}

/// Checks a mean against its exact value.
fn assert_mean(summary: &Summary, name: &str, truth: f64, errors: f64) {
    let quantity = summary.quantity(name).unwrap();
    let (mean, mcse) = (quantity.mean.unwrap(), quantity.mcse.unwrap());
    assert!(
        (mean - truth).abs() < errors * mcse,
        "seed {}: {name} is {mean} ± {mcse}, for {truth}",
        summary.seed
    );
}

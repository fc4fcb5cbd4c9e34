//! What a Stan program would ask of a GPU and of the CPU, and which of them `auto` would take.

#![deny(missing_docs)]

use super::program::ProgramOptions;
use crate::compiled::{Compiled, Routine};
use crate::device::GpuCounts;
use crate::metric::Metric;
use crate::target::{DEFAULT_TARGET_ESS, Posterior};
use crate::transition::{Sampler, Settings};
use crate::trial::{Trial, scattered};
use manychain_base::options::{COUNT, Options, POSITIVE};
use manychain_base::variable::Precision;
use manychain_base::{Error, Result, options};
use manychain_gpu::{self as gpu, Capacity};
use manychain_host::job::Files;
use manychain_host::run::{self, BackendChoice, Hardware, Race};
use manychain_host::target::{Backend, Target};
use serde::Serialize;
use std::sync::Arc;
use std::time::Instant;

/// The leapfrog steps of each trajectory that is timed, and a step size that keeps them near zero.
const TIMED_LENGTH: u32 = 64;
const TIMED_STEP_SIZE: f64 = 1e-5;
const MAX_SECONDS: f64 = 3600.0;

options! {
    /// Which run to explain.
    pub struct ExplainOptions under "Options" {
        /// The number of chains [default: each device's own]
        chains: Option<usize> => number("N", COUNT),
        /// Also time leapfrog steps, for about this long
        measure: Option<f64> => number("SECONDS", POSITIVE),
        /// Where to time them [default: the choice, if this machine has a GPU]
        backend: BackendChoice,
    }
    with {
        /// The program and its data.
        program: ProgramOptions,
    }
}

/// The plans for a default run.
#[derive(Clone, Debug, Serialize)]
pub struct Explanation {
    /// The unconstrained parameters.
    pub dimension: usize,
    /// For a card with 131,072 resident invocations. `None` if no GPU can run the program.
    pub gpu: Option<GpuCounts>,
    /// For the CPU.
    pub cpu: CpuCounts,
    /// What `auto` takes if there is such a card: `gpu` or `cpu`.
    pub choice: &'static str,
    /// Why, as a clause.
    pub reason: String,
    /// If it was asked for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub measured: Option<Measured>,
}

/// The work of one leapfrog step on the CPU.
#[derive(Clone, Debug, Serialize)]
pub struct CpuCounts {
    /// The chains.
    pub chains: usize,
    /// About how many operations one chain's gradient takes.
    pub operations: u64,
}

/// Timed trajectories, with a diagonal metric.
#[derive(Clone, Debug, Serialize)]
pub struct Measured {
    /// The device's name.
    pub device: String,
    /// The chains.
    pub chains: usize,
    /// Over all chains, by the wall clock.
    pub gradients_per_second: f64,
    /// The transitions of each chain that were timed.
    pub transitions: usize,
    /// The dispatches that those took on a GPU.
    pub dispatches: Option<u64>,
    /// The times that the host waited for data in them.
    pub readbacks: Option<u64>,
}

/// The counts of a Stan program's plans. Unless it is to measure, it needs no adapter.
pub fn explain(options: &ExplainOptions) -> Result<Explanation> {
    (&mut options.clone() as &mut dyn Options).validate()?;
    let model = options
        .program
        .compile(&mut Files::default(), &Default::default())?;
    let posterior = Posterior::new(model, Settings::default())?;
    let (compiled, planner) = (posterior.compiled(), |hardware| {
        posterior.plan(hardware, DEFAULT_TARGET_ESS)
    });
    let run_options = run::Options {
        chains: options.chains,
        ..run::Options::new(0)
    };
    let race = Race::new(&posterior, &planner, &run_options)?;
    let needs_double = match options.backend {
        BackendChoice::Gpu => posterior.needs_double_on_gpu(),
        _ => posterior.needs_double(),
    };
    let precision = needs_double.map_or(Precision::F32, |_| Precision::F64);
    let [cpu_chains, gpu_chains] = [
        race.plan(Hardware::Cpu)?.chains,
        race.plan(Hardware::Gpu)?.chains,
    ];
    let (prefers_gpu, reason) = match compiled.needs_cpu().or(compiled.needs_batches()) {
        Some(cause) => (false, cause),
        None => race.prefers_gpu(Capacity::CARD, precision)?,
    };
    let measure = |seconds: f64| {
        let has_card = || gpu::adapters().iter().any(|adapter| !adapter.software);
        let (backend, chains) = match options.backend {
            BackendChoice::Auto if prefers_gpu && has_card() => (on_gpu(precision)?, gpu_chains),
            BackendChoice::Gpu => (on_gpu(precision)?, gpu_chains),
            _ => (Backend::Cpu(precision), cpu_chains),
        };
        time(compiled, &backend, chains, seconds.min(MAX_SECONDS))
    };
    Ok(Explanation {
        dimension: compiled.dimension(),
        gpu: compiled
            .needs_cpu()
            .is_none()
            .then(|| compiled.gpu_counts(gpu_chains, Capacity::CARD)),
        cpu: CpuCounts {
            chains: cpu_chains,
            operations: compiled.program(Routine::Gradient).operations() as u64,
        },
        choice: if prefers_gpu { "gpu" } else { "cpu" },
        reason,
        measured: options.measure.map(measure).transpose()?,
    })
}

/// The first GPU, in this precision.
pub(super) fn on_gpu(precision: Precision) -> Result<Backend> {
    let gpu = gpu::open(None)?;
    Ok(Backend::Gpu(match precision {
        Precision::F32 => gpu,
        Precision::F64 => Arc::new(gpu.in_double().ok_or_else(|| {
            Error::Input(format!("{} has no f64. Use --backend cpu", gpu.name()))
        })?),
    }))
}

fn time(compiled: &Compiled, backend: &Backend, chains: usize, seconds: f64) -> Result<Measured> {
    compiled.check_backend(backend)?;
    let (dimension, metric) = (
        compiled.dimension(),
        Metric::diagonal(vec![1.0; compiled.dimension()]),
    );
    let mut trial = Trial::new(
        compiled,
        Sampler::Hmc,
        backend,
        &metric,
        &scattered(dimension, chains, 0.1),
    )?;
    // A driver may compile the shader during the first run. Doubling then settles the device's pace.
    trial.run(&[2], TIMED_STEP_SIZE, None)?;
    let mut steps = 1_u32;
    loop {
        let lengths = vec![steps.min(TIMED_LENGTH); steps.div_ceil(TIMED_LENGTH) as usize];
        let (before, clock) = (trial.kernel.traffic(), Instant::now());
        trial.run(&lengths, TIMED_STEP_SIZE, None)?;
        let (took, traffic) = (
            clock.elapsed().as_secs_f64(),
            trial
                .kernel
                .traffic()
                .zip(before)
                .map(|(after, before)| after.since(before)),
        );
        if took >= seconds / 3.0 {
            return Ok(Measured {
                device: backend.name(),
                chains,
                gradients_per_second: chains as f64 * f64::from(steps) / took,
                transitions: lengths.len(),
                dispatches: traffic.map(|traffic| traffic.dispatches),
                readbacks: traffic.map(|traffic| traffic.readbacks),
            });
        }
        steps *= 2;
    }
}

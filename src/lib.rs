//! Many-chain MCMC: thousands of annealed Metropolis and HMC chains in lockstep, on any GPU
//! that wgpu reaches and on CPU vector lanes. Every answer has its Monte Carlo error and a verdict.
//!
//! # Run a Stan model
//!
//! Seven heads in ten tosses, with a flat prior, give a posterior mean of 8/12.
//!
//! ```
//! use manychain::{Options, Verdict};
//!
//! let program = "
//!     data { int tosses; int heads; }
//!     parameters { real<lower=0, upper=1> chance; }
//!     model { heads ~ binomial(tosses, chance); }";
//! let data = r#"{"tosses": 10, "heads": 7}"#;
//! let mut run = manychain::sample_stan(program, Some(data), &Options::new(1))?;
//!
//! assert_eq!(run.summary.verdict, Verdict::Converged);
//! let chance = run.summary.quantity("chance").unwrap();
//! assert!((chance.mean.unwrap() - 8.0 / 12.0).abs() < 4.5 * chance.mcse.unwrap());
//!
//! // The draws are in `run.traces`. A run folder has them for ArviZ, beside the report.
//! # let scratch = tempfile::tempdir().unwrap();
//! # let place = scratch.path().join("coin");
//! let folder = manychain::save(&mut run, place)?;
//! assert!(folder.join("report.html").exists());
//! # Ok::<(), manychain_base::Error>(())
//! ```
//!
//! # Do what a command does
//!
//! A [`Job`] has every option of `sample`, `generate`, `optimize`, `loops` or `spins`, and a
//! [`Runner`] does it. [`Runner::sample_many`], [`Runner::calibrate`] and
//! [`Runner::cross_validate`] fit one program to many data sets.
//!
//! ```
//! use manychain::{Job, ProgramOptions, Runner, SampleOptions, Sampler};
//!
//! let mut job = Job::new(SampleOptions {
//!     program: ProgramOptions { model: "normal.stan".into(), ..Default::default() },
//!     sampler: Sampler::Nuts,
//!     draws: Some(200),
//!     ..Default::default()
//! });
//! job.run.seed = Some(1);
//! // This text stands in for the file.
//! job.texts.insert("normal.stan".into(), "parameters { real x; } model { x ~ normal(3, 1); }".into());
//!
//! let summary = Runner::default().sample(&job)?.summary;
//! let x = summary.quantity("x").unwrap();
//! assert!((x.mean.unwrap() - 3.0).abs() < 4.5 * x.mcse.unwrap());
//! # Ok::<(), manychain::Error>(())
//! ```
//!
//! # Bring your own target
//!
//! A [`Walk`] is an energy and a move for one chain. The library runs many, and adds cooling,
//! tempering, the rule for stopping and the diagnostics. This particle hops along a ring of 12
//! sites with two deep wells. Only a ladder of temperatures gives each well its true share.
//!
//! ```
//! use manychain::{Kind, Length, Options, Plan, Random, Tempering, Variable, Verdict, Walk};
//!
//! struct Ring;
//!
//! impl Walk for Ring {
//!     fn variables(&self) -> Vec<Variable> {
//!         vec![Variable::scalar("site", Kind::Integer)]
//!     }
//!
//!     fn start(&self, random: &mut Random, state: &mut [f64]) {
//!         state[0] = random.below(12).into();
//!     }
//!
//!     fn energy(&self, state: &[f64]) -> f64 {
//!         match state[0] as u32 {
//!             0 => -21.0,
//!             6 => -20.0,
//!             _ => 0.0,
//!         }
//!     }
//!
//!     fn propose(&self, random: &mut Random, state: &mut [f64]) {
//!         let hop = f64::from(random.below(3)) - 1.0;
//!         state[0] = (state[0] + hop).rem_euclid(12.0);
//!     }
//! }
//!
//! let plan = Plan {
//!     tempering: Tempering::Always(4),
//!     burn_in_steps: 2000,
//!     every: 20,
//!     ..Plan::new(64, Length::Until { target_ess: 4000.0, min: 128, max: 8192 })
//! };
//! let run = manychain::sample_walk(Ring, &plan, &Options::new(1))?;
//!
//! assert_eq!(run.summary.verdict, Verdict::Converged);
//! let site = run.summary.quantity("site").unwrap();
//! let exact = 6.0 / (1.0 + 1f64.exp());
//! assert!((site.mean.unwrap() - exact).abs() < 4.5 * site.mcse.unwrap());
//! # Ok::<(), manychain_base::Error>(())
//! ```
//!
//! A target with vector kernels or a shader of its own implements [`target::Target`], which builds
//! an [`ensemble::Ensemble`] of chains on a device, and goes to [`run::run`].
//! `docs/architecture.md` has the whole picture.

#![deny(missing_docs)]

pub mod cli;
mod config;
mod devices;
mod job;
#[cfg(feature = "python")]
mod python;
mod request;
mod runner;
mod shortcuts;
mod study;
mod targets;
mod walk;

pub use devices::{Benchmark, CheckedAdapter, Devices, bench, devices};
pub use job::Job;
pub use manychain_base::variable::{Kind, Variable};
pub use manychain_base::{Error, Interrupt, Result};
pub use manychain_host::export::{ExportFormat, ExportOptions, export};
pub use manychain_host::foreign::Diagnosis;
pub use manychain_host::job::{
    Anneal, Outcome, ProcessOptions, RunOptions, ShardChoice, TemperatureOptions,
};
pub use manychain_host::progress::{Observer, Phase, Progress, TimeLeft};
pub use manychain_host::run::{BackendChoice, Length, Options, Plan, Run, Schedule, Tempering};
pub use manychain_host::stats::Verdict;
pub use manychain_host::store::{Quantity, Summary, Traces, read_summary, read_traces};
pub use manychain_posterior::{
    CpuCounts, Evaluation, ExplainOptions, Explanation, GenerateOptions, GpuCounts, Init,
    LabelOptions, LogDensityOptions, Measured, OptimizeOptions, PrecisionChoice, ProgramOptions,
    SampleOptions, Sampler, explain, log_density,
};
pub use runner::{MergeOptions, ResumeOptions, Runner, draw_report};
pub use shortcuts::{diagnose, sample_stan, sample_walk, save};
pub use study::{
    CalibrateOptions, Calibration, CrossValidateOptions, CrossValidation, DataSet, Ranks,
};
pub use targets::Command;
pub use walk::{Random, Walk};

/// The options of `loops`.
pub mod loops {
    pub use manychain_loops::{
        BasePairs, Dynamics, EnergyOptions, ExperimentOptions, KineticOptions, LengthOptions,
        Locus, LoopsOptions, MapOptions, ModelOptions, PottsLoops, Region, RegionOptions,
        StructureOptions,
    };
}

/// The options of `spins`.
pub mod spins {
    pub use manychain_spins::{
        Couplings, Format, LadderOptions, Lattice, Round, SearchOptions, SpinsOptions, Vartype,
    };
}

/// A thing to sample that has kernels of its own.
pub mod target {
    pub use manychain_base::variable::{Kind, Layout, Precision, Variable};
    pub use manychain_host::store::{Array, Numbers, Products};
    pub use manychain_host::target::{Backend, Ending, Target};
}

/// The chains of a [`target::Target`] on a device.
pub mod ensemble {
    pub use manychain_base::ensemble::{
        BLOCK, Batch, Ensemble, Problem, ProblemKind, Record, Segment, State, Work,
    };
}

/// The random streams of an [`ensemble::Ensemble`].
pub mod rng {
    pub use manychain_base::rng::{Purpose, Streams};
}

/// Takes any [`target::Target`] through a plan.
pub mod run {
    pub use manychain_host::progress::{Observer, Unobserved};
    pub use manychain_host::run::{
        BackendChoice, Cooling, Hardware, Length, Options, Plan, Run, Schedule, Temperature,
        Tempering, run,
    };
}

/// Devices, and the checked dispatch of an [`ensemble::Ensemble`]'s own shader.
pub mod gpu {
    pub use manychain_gpu::{
        Adapter, Buffer, Finding, Gpu, Job, Kernel, Region, Withheld, open, uniform,
    };
}

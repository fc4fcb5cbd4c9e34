//! `manychain log-density`: a Stan program's log density and gradient at given points.

use super::model::{ModelArgs, PrecisionChoice};
use super::{input, print};
use clap::Args;
use manychain_base::variable::Precision;
use manychain_base::{Error, Result};
use manychain_gpu as gpu;
use manychain_host::run::BackendChoice;
use manychain_host::target::Backend;
use manychain_posterior::Compiled;
use manychain_stan::Context;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Print the log density of a Stan program, Jacobian included, and its gradient
#[derive(Args, Debug)]
pub struct LogDensityArgs {
    #[command(flatten)]
    model: ModelArgs,
    /// A JSON list of unconstrained points, each a list of numbers in Stan's order
    #[arg(long, value_name = "POINTS.json")]
    at: PathBuf,
    /// `cpu` and `gpu` run the samplers' kernels. `auto` runs the plain reference executor
    #[arg(
        long,
        value_enum,
        default_value_t,
        ignore_case = true,
        hide_possible_values = true
    )]
    backend: BackendChoice,
    /// `auto` is f32 on a GPU, and f64 elsewhere
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    precision: PrecisionChoice,
    /// The seed of any random draws in transformed data
    #[arg(long, value_name = "N", default_value_t = 0)]
    seed: u64,
}

pub fn run(args: &LogDensityArgs) -> Result<ExitCode> {
    let context = Context {
        seed: args.seed,
        ..Context::default()
    };
    let compiled = Compiled::new(args.model.compile(&context)?.0)?;
    let points = read_points(&args.at, compiled.dimension())?;
    let evaluations = match args.backend()? {
        Some(backend) => compiled.evaluate(&backend, &points)?,
        None => (points.iter().map(|point| compiled.reference(point))).collect(),
    };
    print(&format!("{}\n", serde_json::json!(evaluations)))?;
    Ok(ExitCode::SUCCESS)
}

impl LogDensityArgs {
    /// `None` is the reference executor.
    fn backend(&self) -> Result<Option<Backend>> {
        Ok(match (self.backend, self.precision.chosen()) {
            (BackendChoice::Gpu, Some(Precision::F64)) => {
                let cause = "--precision f64 runs on the CPU, and --backend gpu asks for a GPU";
                return Err(Error::Input(format!("{cause}. Leave one of them out")));
            }
            (BackendChoice::Gpu, _) => Some(Backend::Gpu(gpu::open(None)?)),
            (BackendChoice::Auto, None | Some(Precision::F64)) => None,
            (_, precision) => Some(Backend::Cpu(precision.unwrap_or(Precision::F64))),
        })
    }
}

fn read_points(path: &Path, dimension: usize) -> Result<Vec<Vec<f64>>> {
    let refuse = |cause: String| Error::Input(format!("{}: {cause}", path.display()));
    let points: Vec<Vec<f64>> = serde_json::from_str(&input::read_text(path)?.0.text)
        .map_err(|error| refuse(format!("expected a list of lists of numbers: {error}")))?;
    match points.iter().position(|point| point.len() != dimension) {
        None => Ok(points),
        Some(at) => Err(refuse(format!(
            "point {} has {} numbers, and the model has {dimension} unconstrained parameters",
            at + 1,
            points[at].len()
        ))),
    }
}

//! `manychain sample`: from a Stan program and its data to a posterior.

use super::model::{ModelArgs, PrecisionChoice};
use super::{Anneal, Job, RunArgs, TemperatureArgs, count, execute, positive};
use crate::posterior::{Posterior, Sampler, Settings, USUAL_TARGET_ESS};
use crate::run::{Length, Plan};
use crate::{Error, Result};
use clap::Args;
use serde_json::json;
use std::process::ExitCode;
use std::time::Instant;

/// A random walk has no gradient to lead it in from its start, so it is annealed.
const WALK_ANNEAL: Anneal = Anneal {
    hot: 2.0,
    cold: 1.0,
};

/// Sample the posterior of a Stan program
#[derive(Args, Debug)]
pub struct SampleArgs {
    #[command(flatten)]
    model: ModelArgs,
    /// The transition
    #[arg(long, value_enum, default_value = "hmc", ignore_case = true)]
    sampler: Sampler,
    /// Steps in which the chains arrive and the sampler is tuned, after any cooling
    #[arg(long, value_name = "N", default_value_t = Settings::default().warmup as usize)]
    #[arg(value_parser = count, allow_negative_numbers = true)]
    warmup: usize,
    /// Snapshots of each chain after warm-up. It turns the automatic stop off
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    draws: Option<usize>,
    /// Go on until every quantity has this effective sample size
    #[arg(long, value_name = "N", default_value_t = USUAL_TARGET_ESS, conflicts_with = "draws")]
    #[arg(value_parser = positive, allow_negative_numbers = true)]
    target_ess: f64,
    /// The mean acceptance that warm-up aims at [default: 0.8, or 0.95 if it meets divergences]
    #[arg(long, value_name = "P", value_parser = probability, allow_negative_numbers = true)]
    adapt_delta: Option<f64>,
    /// The kernels' floats. `auto` is f32, and moves to f64 on the CPU if the model needs it
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    precision: PrecisionChoice,
    #[command(flatten)]
    temperature: TemperatureArgs,
    #[command(flatten)]
    run: RunArgs,
}

pub fn run(args: &SampleArgs) -> Result<ExitCode> {
    let started = Instant::now();
    let walks = args.sampler == Sampler::Metropolis;
    if walks && args.adapt_delta.is_some() {
        let cause = "--adapt-delta tunes trajectories, and --sampler metropolis has none";
        return Err(Error::Input(cause.to_owned()));
    }
    let warmup = args.warmup as u64;
    let temperature = (args.temperature).resolve(walks.then_some(WALK_ANNEAL), warmup / 2)?;
    let (model, inputs) = args.model.compile()?;
    let dimension = model.dimension;
    let settings = Settings {
        sampler: args.sampler,
        cooling: temperature.cooling_steps(),
        warmup,
        target_acceptance: args.adapt_delta,
        ..Settings::default()
    };
    let posterior = Posterior::new(model, settings)?;
    let job = Job {
        target: &posterior,
        planner: &|hardware| {
            let usual = posterior.plan(hardware, args.target_ess);
            Plan {
                temperature,
                length: args.draws.map_or(usual.length, Length::Fixed),
                ..usual
            }
        },
        precision: args.precision.chosen(),
        started,
        inputs,
        settings: json!({
            "command": "sample",
            "sampler": args.sampler,
            "adapt_delta": args.adapt_delta,
        }),
        facts: json!({ "dimension": dimension }),
    };
    execute(&args.run, job)
}

fn probability(text: &str) -> std::result::Result<f64, String> {
    (positive(text).ok().filter(|&chance| chance < 1.0))
        .ok_or_else(|| format!("expected a number between 0 and 1, and found `{text}`"))
}

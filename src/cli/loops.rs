//! `manychain loops`: from measured loops or peaks in a region to its maps and structures.

mod model;
mod outputs;

use super::{Anneal, Job, RunArgs, TemperatureArgs, count, execute, tell};
use crate::ensemble::BLOCK;
use crate::loops::read::Features;
use crate::loops::{Dynamics, Model, Parameters, Study};
use crate::run::{Hardware, Length, Plan, Tempering};
use crate::{Error, Result};
use clap::Args;
use model::{Files, InputArgs, ModelArgs};
use outputs::{MapArgs, StructureArgs};
use serde_json::{Value, json};
use std::process::ExitCode;
use std::time::Instant;

const USUAL_ANNEAL: Anneal = Anneal {
    hot: 3.0,
    cold: 1.0,
};
const STEPS_BETWEEN_SWAPS: u64 = 5;
const USUAL_SNAPSHOTS: u64 = 250;
/// On a CPU, the default ensemble holds about this many extruders.
const USUAL_EXTRUDERS: usize = 1 << 16;

/// Simulate chromatin loop extrusion on a region, from measured loops or peaks
#[derive(Args, Debug)]
pub struct LoopsArgs {
    #[command(flatten)]
    input: InputArgs,
    #[command(flatten)]
    model: ModelArgs,
    #[command(flatten)]
    maps: MapArgs,
    #[command(flatten)]
    structures: StructureArgs,
    #[command(flatten)]
    length: LengthArgs,
    #[command(flatten)]
    temperature: TemperatureArgs,
    #[command(flatten)]
    run: RunArgs,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "Length")]
struct LengthArgs {
    /// Steps of each chain, cooling and burn-in included. A step is 2K attempted moves
    #[arg(long, value_name = "N", default_value_t = 20_000, value_parser = count, allow_negative_numbers = true)]
    steps: usize,
    /// Steps of cooling [default: a quarter of all]
    #[arg(long, value_name = "N", conflicts_with = "temperature")]
    cool_steps: Option<u64>,
    /// Steps from the end of cooling to the start of sampling [default: a quarter of all]
    #[arg(long, value_name = "N")]
    burn_in: Option<u64>,
    /// Steps from one snapshot to the next [default: for about 250 snapshots]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    every: Option<usize>,
}

fn finite(text: &str) -> std::result::Result<f64, String> {
    let number = text.trim().parse().ok();
    number
        .filter(|number: &f64| number.is_finite())
        .ok_or("expected a number".into())
}

fn not_negative(text: &str) -> std::result::Result<f64, String> {
    finite(text)
        .ok()
        .filter(|&number| number >= 0.0)
        .ok_or("expected a number from 0".into())
}

pub fn run(args: &LoopsArgs) -> Result<ExitCode> {
    let started = Instant::now();
    let plan = args.length.plan(&args.temperature, args.model.dynamics)?;
    let structures = args.structures.structures.unwrap_or(0);
    if let Some(chains) = args.run.chains.filter(|&chains| chains < structures) {
        return Err(Error::Input(format!(
            "each of the {structures} structures needs a chain of its own, and --chains is {chains}"
        )));
    }
    let mut files = Files::default();
    let (features, grid, anchors) = args.input.read(&mut files)?;
    let parameters = args.model.parameters(&anchors, &grid, &mut files)?;
    let deadline = args.run.max_time.and_then(|time| started.checked_add(time));
    let study = Study {
        model: Model::new(&parameters)?,
        maps: args.maps.resolve(&grid, &mut files)?,
        structures: args.structures.resolve(&parameters, deadline)?,
        grid,
        anchors,
    };
    if !args.run.quiet {
        introduce(&study, &features, parameters.extruders);
    }
    let job = Job {
        target: &study,
        planner: &|hardware| Plan {
            chains: usual_chains(hardware, &parameters).max(structures.next_multiple_of(BLOCK)),
            ..plan.clone()
        },
        precision: None,
        started,
        inputs: files.0,
        settings: args.settings(&study, &features, &parameters),
        facts: json!({
            "input_kind": features.kind(),
            "rows_in_file": features.rows,
            "rows_in_region": features.count(),
            "anchors": study.anchors.count,
            "bead_size": study.grid.bead_size(),
            "folding_coefficient": parameters.folding,
            "binding_coefficient": parameters.binding,
        }),
    };
    execute(&args.run, job)
}

fn introduce(study: &Study, features: &Features, extruders: usize) {
    let grid = &study.grid;
    tell(&features.account(&grid.region));
    tell(&format!(
        "{} beads of {:.0} bp, {} anchors, {extruders} extruders",
        grid.beads,
        grid.bead_size(),
        study.anchors.count
    ));
    if let Some(measured) = study.maps.as_ref().and_then(|maps| maps.measured.as_ref()) {
        let ([start, end], bins, column) = (measured.bins[0], measured.bins.len(), measured.column);
        let size = end - start;
        tell(&format!(
            "The measured map has {bins} bins of {size} bp; contacts from column {column}"
        ));
    }
}

/// A map of the final step is as precise as the chains are many.
fn usual_chains(hardware: Hardware, parameters: &Parameters) -> usize {
    match (hardware, parameters.dynamics) {
        (Hardware::Cpu, Dynamics::Extrusion) => {
            1 << (USUAL_EXTRUDERS / parameters.extruders)
                .clamp(256, 1024)
                .ilog2()
        }
        (Hardware::Cpu | Hardware::SoftwareDriver, _) => 64,
        (Hardware::Gpu, _) => 8192,
    }
}

impl LoopsArgs {
    fn settings(&self, study: &Study, features: &Features, parameters: &Parameters) -> Value {
        let resolved = json!({
            "command": "loops",
            "region": study.grid.region.to_string(),
            "beads": study.grid.beads,
            "weight_column": features.weight_column,
            "direction_columns": features.direction_columns,
            "min_weight": self.input.min_weight,
            "smoothing": study.anchors.smoothing,
            "extruders": parameters.extruders - parameters.second_family.extruders,
            "resolution": study.maps.as_ref().map(|maps| maps.resolution),
            "window_beads": study.maps.as_ref().map(|maps| maps.window),
            "structures": study.structures,
        });
        let model = serde_json::to_value(&self.model).unwrap_or_default();
        let parts = [model, resolved].map(|part| part.as_object().cloned());
        Value::Object(parts.into_iter().flatten().flatten().collect())
    }
}

impl LengthArgs {
    /// Driven chains age, so the plan is as long on every device and never stops by itself.
    fn plan(&self, temperature: &TemperatureArgs, dynamics: Dynamics) -> Result<Plan> {
        let tempering = match (dynamics, temperature.temper) {
            (Dynamics::Equilibrium, true) => Tempering::Always(STEPS_BETWEEN_SWAPS),
            (Dynamics::Equilibrium, false) => Tempering::IfNeeded(STEPS_BETWEEN_SWAPS),
            (Dynamics::Extrusion, false) => Tempering::Never,
            (Dynamics::Extrusion, true) => {
                let cause = "--temper keeps the Boltzmann law, which driven moves do not have. \
                             It needs --dynamics equilibrium";
                return Err(Error::Input(cause.into()));
            }
        };
        let steps = self.steps as u64;
        let cool_steps = self.cool_steps.unwrap_or(steps / 4);
        let temperature = temperature.resolve(Some(USUAL_ANNEAL), cool_steps)?;
        let (cooling, burn_in) = (
            temperature.cooling_steps(),
            self.burn_in.unwrap_or(steps / 4),
        );
        let sampling = steps.saturating_sub(cooling).saturating_sub(burn_in);
        let every = (self.every).map_or((sampling / USUAL_SNAPSHOTS).max(1), |every| every as u64);
        if sampling < every {
            return Err(Error::Input(format!(
                "--steps {steps} counts the whole run. After {cooling} steps of cooling and \
                 {burn_in} of burn-in, {sampling} are left, and one snapshot needs {every}. \
                 Raise --steps"
            )));
        }
        Ok(Plan {
            temperature,
            // Spare steps go to burn-in, so that the last snapshot is of the last step.
            burn_in_steps: burn_in + sampling % every,
            every,
            tempering,
            ages: dynamics == Dynamics::Extrusion,
            ..Plan::new(BLOCK, Length::Fixed((sampling / every) as usize))
        })
    }
}

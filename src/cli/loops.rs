//! `manychain loops`: from measured loops or peaks in a region to its maps and structures.

mod model;
mod outputs;
mod plan;

use super::{Job, RunArgs, TemperatureArgs, execute, tell};
use clap::Args;
use manychain_base::ensemble::BLOCK;
use manychain_base::{Error, Result};
use manychain_host::run::Plan;
use manychain_loops::read::Features;
use manychain_loops::{Model, Parameters, Study};
use model::{Files, InputArgs, ModelArgs};
use outputs::{MapArgs, StructureArgs};
use plan::{LengthArgs, default_chains};
use serde_json::{Value, json};
use std::process::ExitCode;
use std::time::Instant;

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
    let plan = args.plan(&parameters, &study.model)?;
    if !args.run.quiet {
        introduce(&study, &features, parameters.extruders);
    }
    let job = Job {
        target: &study,
        planner: &|hardware| Plan {
            chains: default_chains(hardware, &plan, parameters.extruders)
                .max(structures.next_multiple_of(BLOCK)),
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

//! From measured loops or peaks in a region, and options, to a run of `loops`.

#![deny(missing_docs)]

mod files;
mod model;
mod outputs;
mod plan;

pub use model::{ModelOptions, PottsLoops, RegionOptions};
pub use outputs::{MapOptions, StructureOptions};
pub use plan::LengthOptions;

use crate::model::Model;
use crate::parameters::Parameters;
use crate::read::Features;
use crate::results::RegionModel;
use manychain_base::ensemble::BLOCK;
use manychain_base::{Error, Result, options};
use manychain_host::job::{Context, Prepared, TargetOptions, TemperatureOptions};
use manychain_host::progress::Observer;
use manychain_host::run::Plan;
use serde_json::{Value, json};
use std::sync::Arc;

options! {
    /// How to simulate loop extrusion on a region.
    pub struct LoopsOptions under "" {}
    with {
        /// The loops or peaks, and the region.
        input: RegionOptions,
        /// The energy and the moves.
        model: ModelOptions,
        /// The contact maps.
        maps: MapOptions,
        /// The 3D structures.
        structures: StructureOptions,
        /// The phases, in steps.
        length: LengthOptions,
        /// Annealing and tempering.
        temperatures: TemperatureOptions,
    }
}

impl TargetOptions for LoopsOptions {
    fn prepare(&self, context: &mut Context) -> Result<Prepared> {
        let structures = self.structures.structures.unwrap_or(0);
        if let Some(chains) = context.run.chains.filter(|&chains| chains < structures) {
            return Err(Error::Input(format!(
                "each of the {structures} structures needs a chain of its own, and --chains is {chains}"
            )));
        }
        let files = &mut context.files;
        let (features, grid, anchors) = self.input.read(files)?;
        let parameters = self.model.parameters(&anchors, &grid, files)?;
        let target = RegionModel {
            model: Model::new(&parameters)?,
            maps: self.maps.resolve(&grid, files)?,
            structures: self.structures.resolve(&parameters, context.deadline)?,
            grid,
            anchors,
        };
        let is_shard = context.run.shard.is_some();
        let plan = (self.length).plan(&parameters, &target.model, &self.temperatures, is_shard)?;

        let extruders = parameters.extruders;
        describe_input(&target, &features, extruders, context.observer);
        let settings = self.settings(&target, &features, &parameters);
        // A later release may read the same file's header another way.
        let differs = |name: &&str| {
            (context.stored_settings.as_ref())
                .is_some_and(|stored| stored.get(*name).is_some_and(|old| *old != settings[name]))
        };
        if let Some(name) = ["weight_column", "direction_columns"]
            .into_iter()
            .find(differs)
        {
            return Err(Error::Input(format!(
                "{}: the run was made with another `{name}` than this release finds there. Start a new run",
                self.input.input.display()
            )));
        }
        Ok(Prepared {
            planner: Box::new(move |hardware| Plan {
                chains: plan::default_chains(hardware, &plan, extruders)
                    .max(structures.next_multiple_of(BLOCK)),
                ..plan.clone()
            }),
            precision: None,
            settings,
            facts: json!({
                "input_kind": features.kind(),
                "rows_in_file": features.rows,
                "rows_in_region": features.count(),
                "anchors": target.anchors.count,
                "bead_size": target.grid.bead_size(),
                "folding_coefficient": parameters.folding,
                "binding_coefficient": parameters.binding,
            }),
            target: Arc::new(target),
        })
    }
}

fn describe_input(
    target: &RegionModel,
    features: &Features,
    extruders: usize,
    observer: &dyn Observer,
) {
    let grid = &target.grid;
    observer.info(&features.describe(&grid.region));
    observer.info(&format!(
        "{} beads of {:.0} bp, {} anchors, {extruders} extruders",
        grid.beads,
        grid.bead_size(),
        target.anchors.count
    ));
    if let Some(measured) = target.maps.as_ref().and_then(|maps| maps.measured.as_ref()) {
        let ([start, end], bins, column) = (measured.bins[0], measured.bins.len(), measured.column);
        let size = end - start;
        observer.info(&format!(
            "The measured map has {bins} bins of {size} bp; contacts from column {column}"
        ));
    }
}

impl LoopsOptions {
    fn settings(
        &self,
        target: &RegionModel,
        features: &Features,
        parameters: &Parameters,
    ) -> Value {
        let model = &self.model;
        json!({
            "dynamics": model.dynamics,
            "fold": model.fold,
            "bind": model.bind,
            "second_extruders": model.second_extruders,
            "second_fold": model.second_fold,
            "crossing": model.crossing,
            "one_way": model.one_way,
            "pair_binding": model.pair_binding,
            "pair_blur": model.pair_blur,
            "contrast": model.contrast,
            "track": model.track,
            "track_energy": model.track_energy,
            "loading": model.loading,
            "potts": model.potts,
            "states": model.states,
            "state_moves": model.state_moves,
            "potts_loops": model.potts_loops,
            "compartments": model.compartments,
            "command": "loops",
            "region": target.grid.region.to_string(),
            "beads": target.grid.beads,
            "weight_column": features.weight_column,
            "direction_columns": features.direction_columns,
            "min_weight": self.input.min_weight,
            "smoothing": target.anchors.smoothing,
            "extruders": parameters.extruders - parameters.second_family.extruders,
            "resolution": target.maps.as_ref().map(|maps| maps.resolution),
            "window_beads": target.maps.as_ref().map(|maps| maps.window),
            "structures": target.structures,
        })
    }
}

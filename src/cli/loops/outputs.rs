//! The flags that shape a run's maps and 3D structures.

use super::model::Files;
use super::not_negative;
use crate::cli::{count, positive};
use clap::Args;
use manychain_base::{Error, Result};
use manychain_loops::polymer::Field;
use manychain_loops::read::read_contacts;
use manychain_loops::{Grid, Maps, Parameters, Structures, base_pairs};
use std::path::PathBuf;
use std::time::Instant;

const STRONGEST: f64 = 1e5;

#[derive(Args, Debug)]
#[command(next_help_heading = "Maps")]
pub struct MapArgs {
    /// A measured contact map to compare with, from `cooler dump --join`
    #[arg(long, value_name = "FILE")]
    compare: Option<PathBuf>,
    /// The bins of the written maps, as in 10kb [default: a bead, or more for at most 2,500 bins]
    #[arg(long, value_name = "BP", value_parser = base_pairs)]
    resolution: Option<u64>,
    /// The window of the insulation score and of stripes [default: 100kb]
    #[arg(long, value_name = "BP", value_parser = base_pairs)]
    window: Option<u64>,
    /// Leave out the contact map and all that is read from it
    #[arg(long, conflicts_with_all = ["compare", "resolution", "window"])]
    no_maps: bool,
}

#[derive(Args, Debug)]
#[command(next_help_heading = "3D, in kT and bond lengths")]
pub struct StructureArgs {
    /// Fold the last loops of this many chains into 3D polymers
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    pub structures: Option<usize>,
    /// Leapfrog trajectories of each structure, annealing and burn-in included
    #[arg(long, value_name = "N", default_value_t = 300, requires = "structures")]
    trajectories: usize,
    /// The stiffness of the chain [default: 19.4]
    #[arg(long, value_name = "KT", value_parser = strength, requires = "structures")]
    bending: Option<f32>,
    /// The stiffness of the spring that closes a loop [default: 233]
    #[arg(long, value_name = "KT", value_parser = strength, requires = "structures")]
    loop_spring: Option<f32>,
    /// The energy of two beads one bond apart [default: 1.48]
    #[arg(long, value_name = "KT", value_parser = strength, requires = "structures")]
    repulsion: Option<f32>,
    /// The attraction between beads in the same state [default: 0.097 with --compartments, else 0]
    #[arg(long, value_name = "KT", value_parser = strength, requires = "structures")]
    attraction: Option<f32>,
    /// The distance over which beads count as in contact
    #[arg(long, value_name = "BONDS", default_value_t = 3.0, value_parser = positive)]
    #[arg(requires = "structures")]
    contact_radius: f64,
}

fn strength(text: &str) -> std::result::Result<f32, String> {
    let number = not_negative(text)
        .ok()
        .filter(|&number| number <= STRONGEST);
    number
        .map(|number| number as f32)
        .ok_or(format!("expected a number from 0 to {STRONGEST}"))
}

impl MapArgs {
    pub fn resolve(&self, grid: &Grid, files: &mut Files) -> Result<Option<Maps>> {
        let mut maps = Maps::new(grid, self.resolution, self.window)?;
        if let Some(path) = &self.compare {
            maps.measured = Some(read_contacts(&files.table(path)?, &grid.region)?);
        }
        Ok((!self.no_maps).then_some(maps))
    }
}

impl StructureArgs {
    pub fn resolve(
        &self,
        parameters: &Parameters,
        deadline: Option<Instant>,
    ) -> Result<Option<Structures>> {
        let Some(count) = self.structures else {
            return Ok(None);
        };
        if parameters.potts.is_none() && self.attraction.is_some_and(|strength| strength > 0.0) {
            let cause = "--attraction joins beads in the same state, so it needs --potts";
            return Err(Error::Input(cause.into()));
        }
        // States that no compartments order would only pull the whole chain into a ball.
        let has_field = (parameters.potts.iter().flat_map(|potts| &potts.field)).any(|&h| h != 0.0);
        let usual = Field::usual(parameters.beads());
        let structures = Structures {
            count,
            trajectories: self.trajectories,
            field: Field {
                bending: self.bending.unwrap_or(usual.bending),
                spring: self.loop_spring.unwrap_or(usual.spring),
                repulsion: self.repulsion.unwrap_or(usual.repulsion),
                attraction: self.attraction.unwrap_or(if has_field {
                    usual.attraction
                } else {
                    0.0
                }),
                ..usual
            },
            contact_radius: (self.contact_radius as f32).max(1e-6),
            deadline,
        };
        structures.check(parameters.beads())?;
        Ok(Some(structures))
    }
}

//! Chromatin loop extrusion: extruders that slide and rebind on a chain of beads.
//!
//! ```text
//! files -> Anchors -> Parameters -> Model -> chains on the CPU or a GPU -> maps and structures
//! ```
//!
//! The moves are those of LoopSage (Korsak and Plewczynski, Methods 2024), with hard exclusion.
//! `reference` states them plainly. `lanes` and `shaders/loops.wgsl` are its fast twins, and
//! since every decision is defined in integers, all three give the same chains bit for bit.

mod anchors;
mod census;
mod chains;
mod device;
mod extruder;
mod job;
mod jump;
mod lanes;
mod model;
mod parameters;
pub mod polymer;
mod potts;
pub mod profiles;
pub mod read;
mod reference;
mod region;
mod report;
mod results;
mod synthetic;
mod tables;
mod tally;
mod threshold;

pub use anchors::Anchors;
pub use extruder::Extruder;
pub use job::{
    LengthOptions, LoopsOptions, MapOptions, ModelOptions, PottsLoops, RegionOptions,
    StructureOptions,
};
pub use model::Model;
pub use parameters::{Dynamics, Family, Parameters, Potts, pair_index};
pub use region::{BasePairs, Grid, Region};
pub use report::Report;
pub use results::{Maps, Structures, Study};
pub use synthetic::{compare_with_cpu, synthetic, workloads};

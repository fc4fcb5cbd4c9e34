//! Chromatin loop extrusion: extruders that slide and rebind on a chain of beads.
//!
//! ```text
//! files -> Anchors -> Parameters -> Model -> chains on the CPU or a GPU -> maps and structures
//! ```
//!
//! The moves are those of LoopSage (Korsak and Plewczynski, Methods 2024), with hard exclusion.
//! `reference` is the scalar implementation that defines them. `lanes` (SIMD) and
//! `shaders/loops.wgsl` are the fast ones. All three use integer arithmetic, and give the same
//! chains bit for bit.

mod acceptance;
mod anchors;
mod arrangement;
mod chains;
mod device;
mod extruder;
mod histogram;
mod job;
mod jump;
mod lanes;
mod measure;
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
pub use results::{MapSettings, RegionModel, StructureSettings};
pub use synthetic::{compare_with_cpu, synthetic, workloads};

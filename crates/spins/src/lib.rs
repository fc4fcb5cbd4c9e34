//! Ising and QUBO problems: annealed for their best states, or sampled at a temperature.
//!
//! ```text
//! file or lattice -> Instance -> Graph (integers, in sweep order) -> chains on the CPU or a GPU
//! ```
//!
//! A step is one Metropolis sweep over all spins. `reference` states it plainly. `lanes` and
//! `shaders/spins.wgsl` are its fast twins, and since every decision is defined in integers, all
//! three give the same chains bit for bit.

mod best;
mod chains;
mod chance;
mod device;
mod graph;
mod grid;
mod instance;
mod job;
mod lanes;
mod lattice;
mod model;
mod order;
mod overlap;
mod packed;
mod plan;
mod polish;
mod range;
mod read;
mod reference;
mod report;
mod synthetic;
mod tally;
mod thermodynamics;

pub use instance::{Goal, Instance, Term, Vartype, check_weight};
pub use job::SpinsOptions;
pub use lattice::{Couplings, Lattice};
pub use model::Model;
pub use plan::{Aim, Request};
pub use range::Range;
pub use read::{Format, InstanceFile, parse};
pub use report::Report;
pub use synthetic::{compare_with_cpu, synthetic, workloads};

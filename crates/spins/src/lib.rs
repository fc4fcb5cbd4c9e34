//! Ising and QUBO problems: annealed for their best states, or sampled at a temperature.
//!
//! ```text
//! file or lattice -> Instance -> Graph (integers, in sweep order) -> chains on the CPU or a GPU
//! ```
//!
//! A step is one Metropolis sweep over all spins. `reference` is the scalar implementation that
//! defines it. `lanes` (SIMD) and `shaders/spins.wgsl` are the fast ones. Every decision is defined
//! in integers, so all three give the same chains bit for bit.

mod acceptance;
mod best;
mod chains;
mod device;
mod graph;
mod grid;
mod instance;
mod job;
mod lanes;
mod lattice;
mod model;
mod moments;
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
mod target;
mod thermodynamics;

pub use instance::{Goal, Instance, Term, Vartype};
pub use job::SpinsOptions;
pub use lattice::{Couplings, Lattice};
pub use model::Model;
pub use range::TemperatureRange;
pub use read::{Format, InstanceFile, parse};
pub use report::Report;
pub use synthetic::{compare_with_cpu, synthetic, workloads};

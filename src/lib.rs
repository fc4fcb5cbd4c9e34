//! Many-chain MCMC: thousands of annealed Metropolis and HMC chains in lockstep, on any GPU
//! that wgpu reaches and on CPU vector lanes.
//!
//! A [`target::Target`] builds an [`ensemble::Ensemble`] of chains on a device. The host drives
//! it, and reduces its snapshots to a summary. `docs/architecture.md` has the whole picture.

pub mod bench;
pub mod cli;
pub mod density;
pub mod ensemble;
pub mod error;
pub mod foreign;
pub mod gpu;
pub mod loops;
pub mod polymer;
pub mod posterior;
pub mod products;
pub mod rng;
pub mod run;
pub mod simd;
pub mod spins;
pub mod stan;
pub mod stats;
pub mod store;
pub mod target;

pub use error::{Error, Result};

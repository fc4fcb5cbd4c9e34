//! The program form of a log density, its gradient, and the executors that run it.
//!
//! ```text
//! Builder -> Program -> reference                         one point, f64, any program
//!                    -> masked batch, with a tape         a few chains, f64, any program
//!                    -> passes -> Lockstep -> lanes       blocks of chains, f32 or f64
//!                                          -> wgsl        threads for each chain, f32 or f64
//!                    -> bounded ODEs, passes -> wgsl      the same, for a program with ODEs
//! ```

mod algebra;
pub mod batch;
mod builder;
mod cost;
mod derivative;
mod failure;
pub mod hierarchy;
pub mod lanes;
mod matrix;
mod memory;
mod meter;
mod model;
mod ode;
mod outputs;
mod passes;
mod primitive;
mod program;
pub mod reference;
mod sensitivities;
pub mod special;
mod strided;
mod walk;
pub mod wgsl;

pub use builder::Builder;
pub use matrix::Matrix;
pub use model::{Consequence, Model};
pub use passes::{Lockstep, Obstacle, Passes};
pub use primitive::{Binary, Procedure, Random, Unary};
pub use program::ode::{MAX_BOUNDED_STEPS, Ode, OdeArgument};
pub use program::{Array, ArrayId, Program, Role, Site, Value};

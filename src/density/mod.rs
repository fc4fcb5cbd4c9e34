//! The program form of a log density, its gradient, and the executors that run it.

mod algebra;
pub mod builder;
pub mod model;
pub mod primitive;
pub mod program;
pub mod reference;

pub use builder::Builder;
pub use model::Model;
pub use primitive::{Binary, Random, Unary};
pub use program::{Array, ArrayId, Program, Role, Site, Value};

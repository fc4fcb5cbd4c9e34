//! What every other crate of manychain builds on.

pub mod ensemble;
mod error;
pub mod input;
mod interrupt;
pub mod options;
pub mod rng;
pub mod simd;
pub mod variable;

pub use error::{Error, Result};
pub use interrupt::Interrupt;

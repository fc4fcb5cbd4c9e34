//! From a Stan program and options to a posterior.

mod log_density;
mod program;
mod sample;
mod workloads;

pub use log_density::{LogDensityOptions, log_density};
pub use program::{PrecisionChoice, ProgramOptions};
pub use sample::{Init, SampleOptions};
pub use workloads::workloads;

//! The run folder: `summary.json` and `draws.zarr`. `docs/runs.md` describes the format.

mod folder;
mod summary;
mod traces;
mod zarr;

pub use folder::{DRAWS_FILE, Destination, SUMMARY_FILE, read_summary};
pub use summary::{FORMAT_VERSION, Input, Quantity, Seconds, Steps, Stop, Stored, Summary};
pub use traces::{DEFAULT_BUDGET, Traces};

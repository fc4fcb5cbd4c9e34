//! The run folder: `summary.json`, `draws.zarr` and the checkpoint. `docs/run-folder.md`
//! describes the format.
//!
//! The store changes only the files that its manifest lists, and replaces a run in one step.

mod additions;
mod contents;
mod draft;
pub mod files;
mod folder;
mod guard;
mod history;
mod manifest;
mod migrate;
mod names;
mod open;
mod page;
mod products;
mod publish;
mod reader;
pub mod seal;
mod selection;
mod shards;
mod summary;
mod traces;
mod workspace;
mod zarr;

pub use contents::Run;
pub use folder::Destination;
pub use guard::{is_finished, owner, repair, run_holding, unfinished};
pub use history::{History, Sighting};
pub use open::{StoredRun, read_invocation, read_summary, read_together};
pub use page::{report_path, write_report};
pub use products::{Array, Numbers, Products};
pub use publish::draws_path;
pub use reader::{StoredArray, read_array, read_traces};
pub use selection::Selection;
pub use shards::check_shards;
pub use summary::{
    FORMAT_VERSION, Input, Invocation, Quantity, RungSummary, Seconds, Shard, Steps, Stop, Stored,
    Summary,
};
pub use traces::{DEFAULT_BUDGET, Traces};
pub use workspace::Workspace;

pub const SUMMARY_FILE: &str = "summary.json";
pub const DRAWS_FILE: &str = "draws.zarr";
pub const REPORT_FILE: &str = "report.html";
pub const CHECKPOINT_FILE: &str = "checkpoint";
pub const MANIFEST_FILE: &str = "run-manifest.json";
/// Where a run waits until it has finished, if it is to replace another.
pub const PENDING_FOLDER: &str = "unfinished";

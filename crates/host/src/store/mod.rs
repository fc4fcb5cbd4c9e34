//! The run folder: `summary.json`, `draws.zarr` and the checkpoint. `docs/run-folder.md`
//! describes the format.
//!
//! The store changes only the files that its manifest lists, and replaces a run in one step.

mod additions;
mod array;
mod contents;
mod draft;
pub(crate) mod files;
mod folder;
mod guard;
mod header;
mod history;
mod labels;
mod manifest;
mod migrate;
mod names;
mod open;
mod packed;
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

pub use array::{StoredArray, read_array};
pub use contents::Run;
pub use files::digest;
pub use folder::Destination;
pub use guard::{enclosing_run, is_finished, repair, run_holding, unfinished, unfinished_notice};
pub use history::{History, HistoryEntry};
pub use labels::{LABELS, Labels};
pub use open::{StoredRun, read_checkpoint, read_invocation, read_summary, read_together};
pub use packed::PackedRun;
pub use page::{report_path, write_report};
pub use products::{Array, Numbers, Products};
pub use publish::draws_path;
pub use reader::read_traces;
pub use selection::Selection;
pub use shards::check_shards;
pub use summary::{
    FORMAT_VERSION, Input, Invocation, Quantity, REPLAYED, RungSummary, Seconds, Shard, Steps,
    Stop, Stored, Summary,
};
pub use traces::{DEFAULT_BUDGET, Traces};
pub(crate) use workspace::Workspace;

pub const SUMMARY_FILE: &str = "summary.json";
pub const DRAWS_FILE: &str = "draws.zarr";
pub const REPORT_FILE: &str = "report.html";
pub const CHECKPOINT_FILE: &str = "checkpoint";
pub const MANIFEST_FILE: &str = "run-manifest.json";
/// Where a run waits until it has finished, if it is to replace another.
pub const PENDING_FOLDER: &str = "unfinished";

/// One of a run's own files stands for its folder.
pub fn folder_of(run: &std::path::Path) -> &std::path::Path {
    let mut own = [SUMMARY_FILE, REPORT_FILE, DRAWS_FILE].into_iter();
    match run.parent().filter(|_| own.any(|name| run.ends_with(name))) {
        Some(parent) if parent.as_os_str().is_empty() => ".".as_ref(),
        parent => parent.unwrap_or(run),
    }
}

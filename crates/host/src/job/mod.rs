//! Jobs: from a target's options and input files to a run folder, for any target.

mod execute;
mod files;
mod options;
mod shard;

pub use execute::{Execution, Outcome, Task, stored_invocation, thread_pool};
pub use files::Files;
pub use options::{Anneal, ProcessOptions, RunOptions, TemperatureOptions};
pub use shard::ShardChoice;

use crate::progress::Observer;
use crate::run::{Hardware, Plan};
use crate::target::Target;
use manychain_base::options::Options;
use manychain_base::variable::Precision;
use manychain_base::{Interrupt, Result};
use serde_json::{Map, Value};
use std::sync::Arc;
use std::time::Instant;

/// The options of one kind of target.
pub trait TargetOptions: Options {
    /// Reads the inputs through [`Context::files`], and builds the target.
    fn prepare(&self, context: &mut Context) -> Result<Prepared>;
}

/// What a target may know of the job that it is built for.
pub struct Context<'a> {
    pub files: Files<'a>,
    pub run: &'a RunOptions,
    /// The seed, if this is a new run.
    pub seed: u64,
    /// The [`Prepared::settings`] of the run that is resumed or merged.
    pub stored_settings: Option<Map<String, Value>>,
    pub deadline: Option<Instant>,
    pub interrupt: Interrupt,
    pub observer: &'a dyn Observer,
}

/// A target that is ready to run.
pub struct Prepared {
    pub target: Arc<dyn Target + Send>,
    /// The plan for each kind of hardware. `--chains` overrides its number of chains.
    pub planner: Box<dyn Fn(Hardware) -> Plan + Sync>,
    /// `None` is automatic.
    pub precision: Option<Precision>,
    /// A JSON object of the resolved settings. Shards merge only if theirs are equal.
    pub settings: Value,
    /// A JSON object, for the summary's `target`.
    pub facts: Value,
}

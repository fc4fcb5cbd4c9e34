//! The host: takes any [`Target`] through cooling, tuning, tempering, burn-in and sampling on any
//! device, and summarises the result. `docs/runs.md` describes the phases.

mod accumulator;
mod backend;
mod bridge;
mod checkpoint_writer;
mod derive;
mod driver;
mod host;
mod ladder;
mod limits;
mod memory;
mod merge;
mod outcome;
mod plan;
mod race;
mod remedy;
mod resources;
mod sampling;
mod scope;
mod shard;
mod split;
mod state;
mod subsets;

pub use backend::BackendChoice;
pub use checkpoint_writer::{CheckpointWriter, Provenance};
pub use memory::Allocator;
pub use merge::UNMERGED_SHARDS;
pub(crate) use merge::merge;
pub use plan::{Cooling, Hardware, Length, Plan, Schedule, Temperature, Tempering};
pub use race::Race;
pub use resources::Resources;
pub use scope::is_named;
pub use state::{Checkpoint, Extension, RunState};
pub use store::Shard;

use crate::progress::Observer;
use crate::store::{self, StoredRun};
use crate::target::Target;
use host::Host;
use manychain_base::Result;
use manychain_base::variable::Precision;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Gives the plan that suits a kind of hardware. A run asks again if it changes device.
pub type Planner<'a> = &'a (dyn Fn(Hardware) -> Plan + Sync);

/// The user's choices that hold for any target.
#[derive(Clone, Debug)]
#[deny(missing_docs)]
pub struct Options {
    /// The seed of every random stream.
    pub seed: u64,
    /// Overrides the plan's number of chains.
    pub chains: Option<usize>,
    /// Where the chains run.
    pub backend: BackendChoice,
    /// Names or indices of GPUs, with commas between them, or `all`. Naming one asks for it, as
    /// [`BackendChoice::Gpu`] does.
    pub device: Option<String>,
    /// `None` is single precision, unless the target finds that it needs double.
    pub precision: Option<Precision>,
    /// Runs only this part of the chains.
    pub shard: Option<Shard>,
    /// When the job began, which may be before its inputs were read.
    pub started: Instant,
    /// The run stops once this much time has passed since `started`.
    pub max_time: Option<Duration>,
    /// Bytes of draws to keep.
    pub storage_budget: usize,
    #[doc(hidden)]
    pub resources: Arc<Resources>,
}

#[deny(missing_docs)]
impl Options {
    /// The defaults, for a job that begins now.
    pub fn new(seed: u64) -> Options {
        Options {
            seed,
            chains: None,
            backend: BackendChoice::Auto,
            device: None,
            precision: None,
            shard: None,
            started: Instant::now(),
            max_time: None,
            storage_budget: store::DEFAULT_BUDGET,
            resources: Arc::default(),
        }
    }
}

/// A run in memory.
pub type Run = store::Run<Checkpoint>;

pub type PackedRun = store::PackedRun<Checkpoint>;

/// Samples a target, on the current rayon pool.
pub fn run(
    target: &dyn Target,
    planner: Planner,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Run> {
    Host::new(target, planner, options, observer, None).run(None)
}

/// As [`run`], with checkpoints in a folder.
pub(crate) fn run_stored(
    target: &dyn Target,
    planner: Planner,
    options: &Options,
    writer: &CheckpointWriter,
) -> Result<Run> {
    Host::new(target, planner, options, writer, Some(writer)).run(None)
}

/// Goes on from a stored run. Its plan, seed and shard hold, and `options` chooses the device and
/// the time limit.
pub(crate) fn resume(
    target: &dyn Target,
    stored: StoredRun<Checkpoint>,
    options: &Options,
    writer: &CheckpointWriter,
) -> Result<Run> {
    let (mut checkpoint, traces) = (stored.checkpoint, stored.traces);
    checkpoint.migrate();
    let run_state = &checkpoint.run_state;
    run_state.plan.check_limits(target, 0, &options.resources)?;
    let plan = run_state.plan.clone();
    let is_double = run_state.precision == Precision::F64;
    let sharded_chains = run_state.shard.map(|shard| shard.total_chains);
    let options = Options {
        seed: run_state.seed,
        shard: run_state.shard,
        chains: sharded_chains.or(options.chains),
        precision: is_double.then_some(Precision::F64).or(options.precision),
        ..options.clone()
    };
    Host::new(target, &|_| plan.clone(), &options, writer, Some(writer))
        .run(Some((checkpoint, traces)))
}

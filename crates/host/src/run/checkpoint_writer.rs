//! Writes a run's checkpoints to its folder as it goes.

use crate::progress::{Observer, Progress};
use crate::run::Run;
use crate::store::{Destination, Input, Invocation};
use crate::table::PAGE_DRAWS;
use manychain_base::{Error, Result};
use serde_json::{Map, Value};
use std::path::PathBuf;
use std::sync::Mutex;
use std::time::{Duration, Instant};

const DEFAULT_INTERVAL: Duration = Duration::from_secs(15);

/// The time to the next checkpoint is at least this many times the cost of the last.
const INTERVAL_TO_COST: u32 = 100;

/// Where a run came from, which the host does not know.
#[derive(Clone, Debug, Default)]
pub struct Provenance {
    /// Its directory is absolute here.
    pub invocation: Option<Invocation>,
    pub inputs: Vec<Input>,
    /// The command's name and its own resolved settings.
    pub settings: Map<String, Value>,
    /// For the summary's `target`.
    pub facts: Map<String, Value>,
}

impl Provenance {
    pub fn describe(&self, summary: &mut crate::store::Summary) {
        summary.invocation = self.invocation.clone();
        (summary.inputs, summary.target) = (self.inputs.clone(), self.facts.clone());
        summary.settings.extend(self.settings.clone());
    }
}

/// An observer that writes checkpoints, and passes all else on to another.
pub struct CheckpointWriter<'a> {
    destination: &'a Destination,
    provenance: Provenance,
    /// `None` keeps the cost of checkpoints to a hundredth of the time.
    interval: Option<Duration>,
    observer: &'a dyn Observer,
    clock: Mutex<Clock>,
}

struct Clock {
    due: Instant,
    /// When the host last reported a segment, and so began to make the checkpoint.
    last_segment: Instant,
}

impl<'a> CheckpointWriter<'a> {
    pub fn new(
        destination: &'a Destination,
        provenance: Provenance,
        interval: Option<Duration>,
        observer: &'a dyn Observer,
    ) -> CheckpointWriter<'a> {
        let now = Instant::now();
        let clock = Clock {
            due: now + interval.unwrap_or(DEFAULT_INTERVAL),
            last_segment: now,
        };
        CheckpointWriter {
            destination,
            provenance,
            interval,
            observer,
            clock: Mutex::new(clock),
        }
    }

    /// Asks for a checkpoint after the next segment.
    pub fn checkpoint_soon(&self) {
        self.clock().due = Instant::now();
    }

    /// The run folder, once the first checkpoint has made it.
    pub fn folder(&self) -> Option<&std::path::Path> {
        self.destination.folder()
    }

    /// Writes the run with its provenance, and returns the folder.
    pub fn write(&self, run: &mut Run) -> Result<PathBuf> {
        self.provenance.describe(&mut run.summary);
        self.destination.write(run)
    }

    pub fn checkpoint(&self, run: &mut Run) -> Result<()> {
        if run.summary.steps.total() == 0 {
            self.check_room(run)?;
            self.clock().last_segment = Instant::now();
        }
        self.write(run)?;
        let mut clock = self.clock();
        let default = DEFAULT_INTERVAL.max(INTERVAL_TO_COST * clock.last_segment.elapsed());
        clock.due = Instant::now() + self.interval.unwrap_or(default);
        Ok(())
    }

    fn clock(&self) -> std::sync::MutexGuard<'_, Clock> {
        self.clock.lock().expect("the lock is never poisoned")
    }

    /// Refuses a run too large for the disk. A store is written beside the one that it replaces, so
    /// the draws need room twice. A long run also pages them as f64, which doubles that.
    fn check_room(&self, run: &Run) -> Result<()> {
        let (Some(checkpoint), Some(room)) = (&run.checkpoint, self.destination.room()) else {
            return Ok(());
        };
        let (plan, traces) = (&checkpoint.run_state.plan, &run.traces);
        let snapshots = plan.length.range().0;
        let copies = if snapshots > PAGE_DRAWS { 4 } else { 2 };
        let each = copies * traces.draw_bytes() as u64;
        let needed = each * (plan.chains.saturating_mul(snapshots)).min(traces.capacity()) as u64;
        if needed <= room {
            return Ok(());
        }
        Err(Error::Input(format!(
            "{snapshots} snapshots of {} chains need {} KiB of disk, and the output folder has room \
             for {} KiB. At most {} snapshots would fit. Choose another --output",
            plan.chains,
            needed >> 10,
            room >> 10,
            room / each / plan.chains as u64
        )))
    }
}

impl Observer for CheckpointWriter<'_> {
    fn progress(&self, progress: &Progress) {
        self.clock().last_segment = Instant::now();
        self.observer.progress(progress);
    }

    fn note(&self, message: &str) {
        self.observer.note(message);
    }

    fn interrupted(&self) -> bool {
        self.observer.interrupted()
    }

    fn wants_checkpoint(&self) -> bool {
        Instant::now() >= self.clock().due
    }
}

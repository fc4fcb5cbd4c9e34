//! What the runs of one batch share: the opened GPUs, and the memory.

use super::memory::{Limits, MemoryLeft};
use manychain_base::Result;
use manychain_gpu::{self as gpu, Adapter, BatchCounts, Gpu, Survey};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

/// A reading of the memory in use serves for this long, in which many small runs may start.
const FRESH: Duration = Duration::from_millis(100);

/// The default is that of a run by itself.
#[derive(Default)]
pub struct Resources {
    /// The most runs of a batch at once.
    width: Option<usize>,
    devices: Mutex<Devices>,
    limits: OnceLock<Limits>,
    /// The last reading of what they leave, and its time.
    room: Mutex<Option<(Instant, Option<MemoryLeft>)>>,
    /// The bytes that runs have reserved.
    reserved: Mutex<u64>,
    released: Condvar,
}

#[derive(Default)]
struct Devices {
    survey: Option<Arc<Survey>>,
    /// Each with the index of its adapter, until it fails.
    opened: Vec<(Option<usize>, Gpu)>,
}

/// Memory that is a run's until this is dropped.
pub(super) struct Reservation<'a>(&'a Resources, u64);

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl std::fmt::Debug for Resources {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "Resources {{ width: {:?}, .. }}", self.width)
    }
}

impl Resources {
    /// For up to `width` runs at once.
    pub fn shared_by(width: usize) -> Resources {
        Resources {
            width: Some(width),
            ..Resources::default()
        }
    }

    /// The name of each GPU that the batch has opened, and what it has asked of it.
    pub fn gpu_counts(&self) -> Vec<(String, BatchCounts)> {
        let counts = |(_, gpu): &(_, Gpu)| Some((gpu.name().to_owned(), gpu.batch_counts()?));
        Vec::from_iter(locked(&self.devices).opened.iter().filter_map(counts))
    }

    pub(super) fn is_shared(&self) -> bool {
        self.width.is_some()
    }

    pub(super) fn survey(&self) -> Arc<Survey> {
        let survey = &mut locked(&self.devices).survey;
        survey.get_or_insert_with(|| gpu::survey().into()).clone()
    }

    /// In a batch, only the first run opens and checks the device.
    pub(super) fn open(&self, adapter: &Adapter) -> Result<Arc<Gpu>> {
        let Some(width) = self.width else {
            return adapter.open();
        };
        let (opened, index) = (&mut locked(&self.devices).opened, Some(adapter.index));
        if let Some((_, gpu)) = opened.iter().find(|(own, _)| *own == index) {
            return Ok(gpu.member().into());
        }
        let gpu = adapter.open()?.batched(width)?;
        opened.push((index, gpu.member()));
        Ok(gpu.into())
    }

    /// Makes the next run that wants this device look for it, open it and check it again.
    pub(super) fn distrust(&self, failed: &Gpu) {
        let Devices { survey, opened } = &mut *locked(&self.devices);
        let known = opened.iter_mut().find(|(_, gpu)| gpu.is_same(failed));
        // Another run of the batch may have done this already.
        if known.is_none_or(|(index, _)| index.take().is_some()) {
            *survey = None;
        }
    }

    /// The limits are read once.
    pub(super) fn room(&self) -> Option<MemoryLeft> {
        let mut last = locked(&self.room);
        last.take_if(|(time, _)| time.elapsed() > FRESH);
        let read = || (Instant::now(), self.limits.get_or_init(Limits::read).room());
        last.get_or_insert_with(read).1
    }

    /// Waits while other runs have reserved so much that this would take half of what is left.
    pub(super) fn reserve(&self, bytes: u64) -> Reservation<'_> {
        let is_tight = |reserved: &mut u64| {
            *reserved > 0 && (self.room()).is_some_and(|room| *reserved + bytes > room.bytes / 2)
        };
        let waited = self.released.wait_while(locked(&self.reserved), is_tight);
        *waited.unwrap_or_else(PoisonError::into_inner) += bytes;
        Reservation(self, bytes)
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        *locked(&self.0.reserved) -= self.1;
        self.0.released.notify_all();
    }
}

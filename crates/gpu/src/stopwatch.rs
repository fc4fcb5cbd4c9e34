//! Measures how long a device is busy, by its own timestamps.

use super::Gpu;
use manychain_base::Result;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

const STAMPS: u32 = wgpu::QUERY_SET_MAX_QUERIES;

pub(super) struct Stopwatch {
    queries: wgpu::QuerySet,
    used: AtomicU32,
}

impl Stopwatch {
    /// Where the next pass notes its start and its end, if there is room.
    pub fn next_lap(&self) -> Option<wgpu::ComputePassTimestampWrites<'_>> {
        let first = self.used.fetch_add(2, Relaxed);
        (first < STAMPS).then_some(wgpu::ComputePassTimestampWrites {
            query_set: &self.queries,
            beginning_of_pass_write_index: Some(first),
            end_of_pass_write_index: Some(first + 1),
        })
    }
}

impl Gpu {
    /// A handle whose jobs are timed, if the device has timestamps.
    pub fn timed(&self) -> Result<Gpu> {
        let mut timed = self.clone();
        if self
            .device
            .features()
            .contains(wgpu::Features::TIMESTAMP_QUERY)
        {
            let queries = self.guarded(|| {
                self.device.create_query_set(&wgpu::QuerySetDescriptor {
                    label: None,
                    ty: wgpu::QueryType::Timestamp,
                    count: STAMPS,
                })
            })?;
            timed.stopwatch = Some(Arc::new(Stopwatch {
                queries,
                used: 0.into(),
            }));
        }
        Ok(timed)
    }

    /// The time in kernels since this was last asked, unless it is untimed or lost count.
    pub fn busy_seconds(&self) -> Result<Option<f64>> {
        let Some(watch) = &self.stopwatch else {
            return Ok(None);
        };
        let used @ 1..=STAMPS = watch.used.swap(0, Relaxed) else {
            return Ok(None);
        };
        let (bytes, usage) = (
            8 * u64::from(used),
            wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC,
        );
        let resolved = self.allocate("timestamps", bytes, usage)?;
        let stamps = self.zeroed::<u64>("timestamps", used as usize)?;
        self.submit(|encoder| {
            encoder.resolve_query_set(&watch.queries, 0..used, &resolved, 0);
            encoder.copy_buffer_to_buffer(&resolved, 0, stamps.raw(), 0, bytes);
        })?;
        let stamps = self.download(&stamps, 0..used as usize)?;
        let ticks: u64 = stamps
            .chunks_exact(2)
            .map(|lap| lap[1].saturating_sub(lap[0]))
            .sum();
        Ok(Some(
            ticks as f64 * f64::from(self.queue.get_timestamp_period()) * 1e-9,
        ))
    }
}

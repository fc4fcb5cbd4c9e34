//! Measures how long a device is busy, by its own timestamps.

use super::device::{Gpu, MAX_STAMPS, Timestamps};
use manychain_base::Result;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

impl Gpu {
    /// A handle whose jobs are timed, if the device has timestamps.
    pub fn timed(&self) -> Result<Gpu> {
        let mut timed = self.clone();
        let features = self.device.features();
        if features.contains(wgpu::Features::TIMESTAMP_QUERY) {
            let queries = self.try_call(|| {
                self.device.create_query_set(&wgpu::QuerySetDescriptor {
                    label: None,
                    ty: wgpu::QueryType::Timestamp,
                    count: MAX_STAMPS,
                })
            })?;
            timed.timestamps = Some(Arc::new(Timestamps {
                queries,
                used: 0.into(),
            }));
        }
        Ok(timed)
    }

    /// The time spent in kernels since the last call. `None` if the handle is not timed, or ran no
    /// passes or too many.
    pub fn busy_seconds(&self) -> Result<Option<f64>> {
        let Some(timer) = &self.timestamps else {
            return Ok(None);
        };
        let used @ 1..=MAX_STAMPS = timer.used.swap(0, Relaxed) else {
            return Ok(None);
        };
        let bytes = 8 * u64::from(used);
        let usage = wgpu::BufferUsages::QUERY_RESOLVE | wgpu::BufferUsages::COPY_SRC;
        let resolved = self.allocate("timestamps", bytes, usage)?;
        let stamps = self.zeroed::<u64>("timestamps", used as usize)?;
        let (page, place) = stamps.place(0..used as usize);
        self.submit(|encoder| {
            encoder.resolve_query_set(&timer.queries, 0..used, &resolved, 0);
            encoder.copy_buffer_to_buffer(&resolved, 0, page, place.start, bytes);
        })?;
        let stamps = self.download(&stamps, 0..used as usize)?;
        let passes = stamps.chunks_exact(2);
        let ticks: u64 = passes.map(|pass| pass[1].saturating_sub(pass[0])).sum();
        let nanoseconds = ticks as f64 * f64::from(self.queue.get_timestamp_period());
        Ok(Some(nanoseconds * 1e-9))
    }
}

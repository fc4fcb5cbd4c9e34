//! Copies from the device to the host. Several parts share one submission, and so one wait.

use super::Gpu;
use crate::batch::Parts;
use manychain_base::Result;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::time::Duration;
use wgpu::BufferUsages;

/// Data on its way to the host, which [`Job::receive`](super::Job::receive) takes.
#[must_use]
pub struct Reading<T> {
    pub(super) delivery: Delivery,
    /// Those that were queued before it.
    pub(super) dispatches: u64,
    pub(super) element: PhantomData<T>,
}

pub(super) enum Delivery {
    Copying(Copies),
    Arrived(Parts),
}

pub(super) struct Copies {
    staging: wgpu::Buffer,
    /// The bytes of each part in `staging`.
    parts: Vec<Range<usize>>,
    submission: wgpu::SubmissionIndex,
    mapping: Receiver<std::result::Result<(), wgpu::BufferAsyncError>>,
}

impl Gpu {
    /// Submits a copy of these bytes, after all that has been submitted.
    pub(super) fn start_copies(&self, sources: &[(&wgpu::Buffer, Range<u64>)]) -> Result<Copies> {
        let (mut parts, mut size) = (Vec::new(), 0);
        for (_, bytes) in sources {
            parts.push(size as usize..(size + bytes.end - bytes.start) as usize);
            size += bytes.end - bytes.start;
        }
        let usage = BufferUsages::MAP_READ | BufferUsages::COPY_DST;
        let staging = self.allocate("readback", size.max(wgpu::MAP_ALIGNMENT), usage)?;
        let (sender, mapping) = channel();
        let submission = self.submit(|encoder| {
            for ((buffer, bytes), part) in sources
                .iter()
                .zip(&parts)
                .filter(|(_, part)| !part.is_empty())
            {
                encoder.copy_buffer_to_buffer(
                    buffer,
                    bytes.start,
                    &staging,
                    part.start as u64,
                    part.len() as u64,
                );
            }
            encoder.map_buffer_on_submit(&staging, wgpu::MapMode::Read, .., move |outcome| {
                // The receiver is gone only if the read has already failed.
                sender.send(outcome).ok();
            });
        })?;
        Ok(Copies {
            staging,
            parts,
            submission,
            mapping,
        })
    }

    /// Waits for the copies. Call it once for each.
    pub(super) fn copied(&self, copies: &Copies) -> Result<Parts> {
        // Another thread's poll may be the one that runs the callback, a moment later.
        let outcome = loop {
            self.wait(copies.submission.clone())?;
            match copies.mapping.recv_timeout(Duration::from_millis(10)) {
                Err(RecvTimeoutError::Timeout) => continue,
                outcome => break outcome,
            }
        };
        if !matches!(outcome, Ok(Ok(()))) {
            return Err(self.failure("results could not be read back"));
        }
        let view = (copies.staging.get_mapped_range(..)).map_err(|error| self.failure(error))?;
        let part = |bytes: &Range<usize>| view[bytes.clone()].to_vec();
        Ok(copies.parts.iter().map(part).collect())
    }
}

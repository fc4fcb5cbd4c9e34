//! Starts a batch on a device, and submits each of its rounds with like dispatches merged.

use crate::batch::{Batch, BatchCounts, Dispatch, Ledger, Parts, Request, Table, locked};
use crate::pace::TARGET_TIME;
use crate::{Capacity, Gpu};
use manychain_base::Result;
use std::sync::{Arc, Mutex};
use std::time::Instant;
use wgpu::BufferUsages;

/// The tables of one submission start within so many bytes.
const TABLES_BYTES: usize = 1 << 20;

/// Each member is planned for its share of the device, so all together take only a few times as long
/// as one.
const NARROW_MARGIN: u64 = 4;

impl Gpu {
    /// A handle for up to `width` runs at once, each of which takes a [`Gpu::member`]. A run is
    /// planned for its share of the device. Its storage buffers must be arrays, with different names.
    pub fn batched(&self, width: usize) -> Result<Gpu> {
        let usage = BufferUsages::UNIFORM | BufferUsages::STORAGE | BufferUsages::COPY_DST;
        let bytes = TABLES_BYTES + Table::MAX_BYTES;
        let merger = Merger {
            gpu: self.clone(),
            tables: self.allocate("arguments", bytes as u64, usage)?,
            width,
        };
        let batch = Batch::new(width, merger.tables.clone(), move |requests, ledger| {
            merger.round(requests, ledger)
        })?;
        let mut gpu = self.with_capacity(Capacity {
            invocations: self.capacity().invocations.div_ceil(width),
            ..self.capacity()
        });
        gpu.member = Some(Arc::new(Arc::new(batch).join()));
        Ok(gpu)
    }

    /// A handle for one more run in the same batch, if this one is in a batch.
    pub fn member(&self) -> Gpu {
        let mut gpu = self.clone();
        gpu.member = self.member.as_ref().map(|own| Arc::new(own.batch.join()));
        gpu
    }

    /// Whether its runs share their compiled shaders with others.
    pub fn is_batched(&self) -> bool {
        self.member.is_some()
    }

    /// What all the members of its batch have asked of the device so far.
    pub fn batch_counts(&self) -> Option<BatchCounts> {
        Some(locked(&self.member.as_ref()?.batch.ledger).counts)
    }
}

struct Merger {
    gpu: Gpu,
    tables: wgpu::Buffer,
    width: usize,
}

/// The dispatches of several members that go as one.
type Merged<'a> = Vec<&'a Dispatch>;

/// Takes the first dispatch of every request, then the second, and so on.
fn merge(requests: &[Request]) -> Vec<Merged<'_>> {
    let mut all: Vec<Merged> = Vec::new();
    let longest = requests.iter().map(|one| one.dispatches.len()).max();
    for nth in 0..longest.unwrap_or(0) {
        let first = all.len();
        for dispatch in requests.iter().filter_map(|one| one.dispatches.get(nth)) {
            let takes = |merged: &&mut Merged| {
                merged.len() < dispatch.binding.table.rows && merged[0].merges_with(dispatch)
            };
            match all[first..].iter_mut().find(takes) {
                Some(merged) => merged.push(dispatch),
                None => all.push(vec![dispatch]),
            }
        }
    }
    all
}

fn longest(merged: &Merged) -> u64 {
    merged.iter().map(|one| one.cost).fold(0, u64::max)
}

impl Merger {
    fn round(&self, requests: &[Request], ledger: &Mutex<Ledger>) -> Result<Vec<Parts>> {
        let mut left = &merge(requests)[..];
        while !left.is_empty() {
            left = &left[self.submit(left, ledger)?..];
        }
        let reads = requests.iter().flat_map(|one| &one.reads);
        let reads = Vec::from_iter(reads.map(|(buffer, bytes)| (buffer, bytes.clone())));
        if reads.is_empty() {
            return Ok(vec![Parts::new(); requests.len()]);
        }
        locked(ledger).counts.readbacks += 1;
        let mut parts = self
            .gpu
            .copied(&self.gpu.start_copies(&reads)?)?
            .into_iter();
        let own = |request: &Request| parts.by_ref().take(request.reads.len()).collect();
        Ok(requests.iter().map(own).collect())
    }

    /// Runs as many dispatches as fill one submission, and returns their number.
    fn submit(&self, dispatches: &[Merged], ledger: &Mutex<Ledger>) -> Result<usize> {
        let (gpu, allowance) = (&self.gpu, u64::from(locked(ledger).pace.allowance));
        let limits = &gpu.limits;
        let alignment = (limits.min_uniform_buffer_offset_alignment)
            .max(limits.min_storage_buffer_offset_alignment);
        let (mut tables, mut starts, mut cost) = (Vec::new(), Vec::new(), 0);
        for merged in dispatches {
            let is_full = cost + longest(merged) > allowance || tables.len() > TABLES_BYTES;
            if is_full && !starts.is_empty() {
                break;
            }
            cost += longest(merged);
            starts.push(tables.len() as u32);
            tables.extend(merged.iter().flat_map(|one| &one.row));
            tables.resize(tables.len().next_multiple_of(alignment as usize), 0);
        }
        let taken = &dispatches[..starts.len()];
        let index = gpu.submit(|encoder| {
            gpu.queue.write_buffer(&self.tables, 0, &tables);
            let mut pass = encoder.begin_compute_pass(&Default::default());
            for (merged, &start) in taken.iter().zip(&starts) {
                let (first, members) = (merged[0], merged.len() as u32);
                pass.set_pipeline(&first.pipeline);
                pass.set_bind_group(0, &first.binding.groups[0], &[start]);
                pass.set_bind_group(1, &first.binding.groups[1], &[]);
                pass.dispatch_workgroups(first.groups[0], first.groups[1], members);
            }
        })?;
        let clock = Instant::now();
        gpu.wait(index)?;
        let (took, Ledger { counts, pace }) = (clock.elapsed(), &mut *locked(ledger));
        // A few members may leave the device partly idle, so they raise the allowance with a margin.
        let total: u64 = taken.iter().flatten().map(|one| one.cost).sum();
        let proven = (total / self.width as u64).max(cost / NARROW_MARGIN);
        pace.observe(if took > TARGET_TIME { cost } else { proven }, took);
        counts.queued += taken.iter().flatten().count() as u64;
        counts.dispatches += taken.len() as u64;
        counts.submissions += 1;
        Ok(taken.len())
    }
}

//! A kernel bound to its buffers: packs dispatches into submissions, and checks that they complete.

use super::kernel::{Kernel, PROBE_ROUNDS, TRUNCATED, WORKGROUP};
use super::pace::Pacer;
use super::readback::Delivery;
use super::{Buffer, Gpu, Reading, Region};
use crate::batch::{Binding, Dispatch, Member, Parts, Request, Table, locked};
use crate::uniform::Uniform;
use bytemuck::{Pod, pod_collect_to_vec};
use manychain_base::{Error, Result};
use std::any::TypeId;
use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;
use wgpu::{BindingResource, BufferBindingType, BufferUsages};

/// The most dispatches in one submission.
const MAX_DISPATCHES: usize = 256;

/// A kernel bound to its buffers. Dispatches, reads and writes take effect in the order of the
/// calls.
pub struct Job {
    kernel: Kernel,
    chains: usize,
    groups: [wgpu::BindGroup; 2],
    completions: Buffer<u32>,
    seat: Option<Seat>,
    /// Holds the arguments of one submission's dispatches, `stride` bytes apart.
    arguments: wgpu::Buffer,
    /// The type of arguments that was last found to match the shader.
    checked: Option<TypeId>,
    stride: usize,
    pending: Pending,
    in_flight: Option<Submission>,
    pace: Pacer,
    /// Dispatches queued so far, and how many of them have passed the completion check.
    queued: u64,
    verified: u64,
    readbacks: u64,
}

/// What a job needs if its dispatches go with those of a batch.
struct Seat {
    member: Arc<Member>,
    binding: Arc<Binding>,
    /// Its row of the table, without the arguments.
    row: Vec<u8>,
    /// No other member may have these while it is bound.
    _regions: Vec<(Region, u64)>,
}

/// What a job has asked of its device so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// Those queued.
    pub dispatches: u64,
    /// The times that the host has waited for data.
    pub readbacks: u64,
}

impl Traffic {
    /// What has been added to an earlier count.
    pub fn since(self, earlier: Traffic) -> Traffic {
        Traffic {
            dispatches: self.dispatches - earlier.dispatches,
            readbacks: self.readbacks - earlier.readbacks,
        }
    }
}

#[derive(Default)]
struct Pending {
    /// For each dispatch: the pipeline, its workgroups along x and y, and its cost.
    entries: Vec<(wgpu::ComputePipeline, [u32; 2], u64)>,
    arguments: Vec<u8>,
    cost: u64,
}

struct Submission {
    index: wgpu::SubmissionIndex,
    cost: u64,
    started: Instant,
}

impl Kernel {
    /// Makes a job of one invocation for each chain. `buffers` gives each storage buffer of the
    /// source, under its name there.
    pub fn bind(&self, chains: usize, buffers: &[(&str, &Region)]) -> Result<Job> {
        let kernel = self.clone();
        let gpu = &kernel.gpu;
        check_width(gpu, chains)?;
        let slots = &kernel.shader.slots;
        let slot = (slots.iter().find(|slot| slot.is_arguments()))
            .ok_or_else(|| gpu.failure(format!("{} has no uniform at binding 0", kernel.label)))?;
        let (limits, argument_bytes) = (&gpu.limits, slot.bytes);
        let (alignment, usage) = match slot.kind {
            BufferBindingType::Uniform => (
                limits.min_uniform_buffer_offset_alignment,
                BufferUsages::UNIFORM,
            ),
            _ => (
                limits.min_storage_buffer_offset_alignment,
                BufferUsages::STORAGE,
            ),
        };
        let stride = argument_bytes.next_multiple_of(alignment.max(16) as usize);
        let uniform = usage | BufferUsages::COPY_DST;
        let table = Table::of(slots, limits);
        let (arguments, bound_bytes) = match &gpu.member {
            Some(member) => (member.batch.tables.clone(), table.rows * table.row_bytes),
            None => (
                gpu.allocate("arguments", (stride * MAX_DISPATCHES) as u64, uniform)?,
                stride,
            ),
        };
        let constants = gpu.allocate("job", 16, uniform)?;
        let words = [chains as u32, 0, PROBE_ROUNDS, 0];
        gpu.write_bytes(&constants, 0, bytemuck::bytes_of(&words))?;
        let completions = gpu.per_chain("its completion count", 1, chains)?;
        let constants = Region::whole(constants);
        let own = [("job", &constants), ("completions", completions.raw())];
        let named = [buffers, &own].concat();
        let one_dispatch = wgpu::BufferBinding {
            buffer: &arguments,
            offset: 0,
            size: wgpu::BufferSize::new(bound_bytes as u64),
        };
        let group = |group| bind_group(&kernel, group, &named, &one_dispatch);
        let groups = [group(0)?, group(1)?];
        let seat = |member: &Arc<Member>| {
            let regions = Vec::from_iter(slots.iter().filter_map(|slot| {
                let (_, region) = named.iter().find(|(name, _)| *name == slot.name)?;
                Some(((*region).clone(), slot.stride?))
            }));
            let unfit = || gpu.failure(format!("{} cannot run in a batch", kernel.label));
            Ok(Seat {
                member: member.clone(),
                binding: Arc::new(Binding {
                    groups: groups.clone(),
                    table,
                    chains,
                    pages: regions.iter().map(|(own, _)| own.buffer.clone()).collect(),
                }),
                row: table.row(&regions).ok_or_else(unfit)?,
                _regions: regions,
            })
        };
        Ok(Job {
            seat: gpu.member.as_ref().map(seat).transpose()?,
            pace: gpu
                .member
                .as_ref()
                .map_or(Pacer::INITIAL, |member| locked(&member.batch.ledger).pace),
            groups,
            kernel,
            chains,
            completions,
            arguments,
            checked: None,
            stride,
            pending: Pending::default(),
            in_flight: None,
            queued: 0,
            verified: 0,
            readbacks: 0,
        })
    }
}

impl Job {
    /// Keeps submissions to so many loop iterations, for work that can suddenly become slower.
    pub fn with_ceiling(mut self, iterations: u32) -> Job {
        self.pace.cap(iterations);
        if let Some(seat) = &self.seat {
            locked(&seat.member.batch.ledger).pace.cap(iterations);
        }
        self
    }

    /// The most loop iterations that one dispatch should hold now: about 50 ms of work, and
    /// safely under the driver's loop cap. It is never below [`MIN_BUDGET`](super::MIN_BUDGET).
    ///
    /// Count the iterations of all loops of one invocation, both sides of a branch on which
    /// chains may differ, and one more for each loop entered.
    pub fn budget(&self) -> u32 {
        let under_cap = self.kernel.gpu.loop_cap.map(|cap| cap - cap / 12);
        self.pace.allowance.min(under_cap.unwrap_or(u32::MAX))
    }

    /// Queues one dispatch of an entry point. `arguments` fills the uniform at binding 0, and
    /// `cost` is the dispatch's loop iterations, counted as for [`Job::budget`].
    pub fn queue<A: Uniform>(&mut self, entry: &str, arguments: &A, cost: u32) -> Result<()> {
        self.queue_wide(entry, arguments, cost, 1)
    }

    /// As [`Job::queue`], with `width` threads per chain, along y. Exactly one of them must record
    /// the completion.
    pub fn queue_wide<A: Uniform>(
        &mut self,
        entry: &str,
        arguments: &A,
        cost: u32,
        width: u32,
    ) -> Result<()> {
        self.queue_groups(
            entry,
            arguments,
            cost,
            [self.chains.div_ceil(WORKGROUP) as u32, width],
        )
    }

    /// As [`Job::queue`], with so many workgroups along x and y. Exactly one invocation for each
    /// chain must record the completion.
    pub fn queue_groups<A: Uniform>(
        &mut self,
        entry: &str,
        arguments: &A,
        cost: u32,
        groups: [u32; 2],
    ) -> Result<()> {
        let Kernel { gpu, label, .. } = &self.kernel;
        let mut entries = self.kernel.shader.entries.iter();
        let entry = (entries.position(|(name, _)| name == entry))
            .ok_or_else(|| gpu.failure(format!("{label} has no entry point `{entry}`")))?;
        if self.checked != Some(TypeId::of::<A>()) {
            let given = A::fields();
            let mut declared = self
                .kernel
                .shader
                .slots
                .iter()
                .filter(|slot| slot.is_arguments());
            if let Some(slot) = declared.find(|slot| slot.fields != given) {
                return Err(gpu.failure(format!(
                    "{label} takes the arguments {:?}, and was given {given:?}",
                    slot.fields
                )));
            }
            self.checked = Some(TypeId::of::<A>());
        }
        let overfull = self.pending.cost + u64::from(cost) > u64::from(self.pace.allowance);
        if overfull || self.pending.entries.len() == MAX_DISPATCHES {
            self.flush()?;
        }
        let pending = &mut self.pending;
        pending
            .entries
            .push((self.kernel.pipeline(entry)?, groups, cost.into()));
        (pending.arguments).extend_from_slice(bytemuck::bytes_of(arguments));
        (pending.arguments).resize(pending.entries.len() * self.stride, 0);
        pending.cost += u64::from(cost);
        self.queued += 1;
        Ok(())
    }

    /// Overwrites the start of a buffer.
    pub fn write<T: Pod>(&mut self, buffer: &Buffer<T>, values: &[T]) -> Result<()> {
        self.write_at(buffer, 0, values)
    }

    /// Overwrites a buffer from element `first` on.
    pub fn write_at<T: Pod>(
        &mut self,
        buffer: &Buffer<T>,
        first: usize,
        values: &[T],
    ) -> Result<()> {
        self.flush()?;
        self.kernel.gpu.write(buffer, first, values)
    }

    /// Calls [`Job::finish`], and reads a buffer.
    pub fn read<T: Pod>(&mut self, buffer: &Buffer<T>) -> Result<Vec<T>> {
        self.read_part(buffer, 0..buffer.len())
    }

    /// As [`Job::read`], for a range of elements.
    pub fn read_part<T: Pod>(&mut self, buffer: &Buffer<T>, part: Range<usize>) -> Result<Vec<T>> {
        let reading = self.start_reading(&[(buffer, part)])?;
        Ok(self.receive(reading)?.remove(0))
    }

    /// Submits the queued work and then a copy of these parts, without waiting for the copy. Work
    /// that is queued before [`Job::receive`] runs while the host takes the data.
    pub fn start_reading<T: Pod>(
        &mut self,
        parts: &[(&Buffer<T>, Range<usize>)],
    ) -> Result<Reading<T>> {
        let (page, counts) = self.completions.place(0..self.chains);
        let page = page.clone();
        let parts = parts
            .iter()
            .map(|(buffer, part)| buffer.place(part.clone()));
        let reads = Vec::from_iter(parts.chain([(&page, counts)]));
        let delivery = match self.join_round(&reads)? {
            Some(parts) => Delivery::Arrived(parts),
            None => {
                self.flush()?;
                Delivery::Copying(self.kernel.gpu.start_copies(&reads)?)
            }
        };
        Ok(Reading {
            delivery,
            dispatches: self.queued,
            element: PhantomData,
        })
    }

    /// The parts of a reading, if every chain had completed every dispatch before it.
    pub fn receive<T: Pod>(&mut self, reading: Reading<T>) -> Result<Vec<Vec<T>>> {
        if reading.dispatches == self.queued {
            self.await_in_flight()?;
        }
        let Kernel { gpu, label, .. } = &self.kernel;
        let mut parts = match reading.delivery {
            Delivery::Copying(copies) => gpu.copied(&copies)?,
            Delivery::Arrived(parts) => parts,
        };
        let completions: Vec<u32> = pod_collect_to_vec(&parts.pop().expect("the counts come last"));
        let expected = reading.dispatches as u32 & !TRUNCATED;
        self.readbacks += 1;
        let Some(chain) = completions.iter().position(|&count| count != expected) else {
            self.verified = self.verified.max(reading.dispatches);
            return Ok(parts.iter().map(|part| pod_collect_to_vec(part)).collect());
        };
        let cause = match completions[chain] {
            count if count & TRUNCATED != 0 => "the driver cut a loop short".to_owned(),
            count => format!("it finished {count} of {expected} dispatches"),
        };
        Err(gpu.failure(format!(
            "the results of {label} cannot be trusted: in chain {chain}, {cause}"
        )))
    }

    /// Waits for all queued work, and checks that every chain completed every dispatch.
    pub fn finish(&mut self) -> Result<()> {
        if self.verified < self.queued {
            let reading = self.start_reading::<u32>(&[])?;
            self.receive(reading)?;
        }
        Ok(())
    }

    /// What it has asked of the device so far.
    pub fn traffic(&self) -> Traffic {
        Traffic {
            dispatches: self.queued,
            readbacks: self.readbacks,
        }
    }

    /// Submits what is pending, and only then waits for the submission before it, so that the
    /// device always has work.
    fn flush(&mut self) -> Result<()> {
        if self.pending.entries.is_empty() || self.join_round(&[])?.is_some() {
            return Ok(());
        }
        let pending = std::mem::take(&mut self.pending);
        let gpu = &self.kernel.gpu;
        let index = gpu.submit(|encoder| {
            (gpu.queue).write_buffer(&self.arguments, 0, &pending.arguments);
            let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
                label: None,
                timestamp_writes: gpu.timestamps.as_ref().and_then(|timer| timer.next_pass()),
            });
            pass.set_bind_group(1, &self.groups[1], &[]);
            for (nth, (pipeline, [x, y], _)) in pending.entries.iter().enumerate() {
                pass.set_pipeline(pipeline);
                pass.set_bind_group(0, &self.groups[0], &[(nth * self.stride) as u32]);
                pass.dispatch_workgroups(*x, *y, 1);
            }
        })?;
        self.await_in_flight()?;
        self.in_flight = Some(Submission {
            index,
            cost: pending.cost,
            started: Instant::now(),
        });
        Ok(())
    }

    /// In a batch, waits for a round to do what is pending and to read these bytes.
    fn join_round(&mut self, reads: &[(&wgpu::Buffer, Range<u64>)]) -> Result<Option<Parts>> {
        let Some(seat) = &self.seat else {
            return Ok(None);
        };
        let Pending {
            entries, arguments, ..
        } = std::mem::take(&mut self.pending);
        let dispatch = |((pipeline, groups, cost), arguments): (_, &[u8])| {
            let (mut row, bytes) = (seat.row.clone(), seat.binding.table.argument_bytes);
            row[..bytes].copy_from_slice(&arguments[..bytes]);
            Dispatch {
                binding: seat.binding.clone(),
                pipeline,
                groups,
                row,
                cost,
            }
        };
        let queued = entries.into_iter().zip(arguments.chunks(self.stride));
        let read =
            |(buffer, bytes): &(&wgpu::Buffer, Range<u64>)| ((*buffer).clone(), bytes.clone());
        let parts = seat.member.ask(Request {
            dispatches: queued.map(dispatch).collect(),
            reads: reads.iter().map(read).collect(),
        })?;
        self.pace = locked(&seat.member.batch.ledger).pace;
        Ok(Some(parts))
    }

    fn await_in_flight(&mut self) -> Result<()> {
        if let Some(submission) = self.in_flight.take() {
            self.kernel.gpu.wait(submission.index)?;
            (self.pace).observe(submission.cost, submission.started.elapsed());
        }
        Ok(())
    }
}

fn check_width(gpu: &Gpu, chains: usize) -> Result<()> {
    let workgroups = gpu.limits.max_compute_workgroups_per_dimension as usize;
    let max_chains = (workgroups * WORKGROUP).min(1 << 31);
    if chains <= max_chains {
        return Ok(());
    }
    Err(Error::TooLarge(format!(
        "{chains} chains do not fit on {}: the limit for one dispatch is {workgroups} workgroups \
         of {WORKGROUP}. At most {max_chains} chains would fit",
        gpu.name()
    )))
}

fn bind_group(
    kernel: &Kernel,
    group: usize,
    named: &[(&str, &Region)],
    arguments: &wgpu::BufferBinding,
) -> Result<wgpu::BindGroup> {
    let Kernel { gpu, label, .. } = kernel;
    let mut entries = Vec::new();
    for slot in (kernel.shader.slots.iter()).filter(|slot| slot.group as usize == group) {
        let resource = match named.iter().find(|(name, _)| *name == slot.name) {
            _ if slot.is_arguments() => BindingResource::Buffer(arguments.clone()),
            Some((_, region)) => region.buffer.as_entire_binding(),
            None => return Err(gpu.failure(format!("{label} has no buffer for `{}`", slot.name))),
        };
        entries.push(wgpu::BindGroupEntry {
            binding: slot.binding,
            resource,
        });
    }
    gpu.try_call(|| {
        gpu.device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: Some(label),
            layout: &kernel.shader.layouts[group],
            entries: &entries,
        })
    })
}

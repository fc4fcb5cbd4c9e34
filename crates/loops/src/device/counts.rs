//! The census as the device keeps it: a dense band of short loops, and a log of longer ones.

use super::Slice;
use crate::census::{Census, GROUPS};
use crate::extruder::Extruder;
use crate::tables::Tables;
use manychain_base::Result;
use manychain_gpu::{Buffer, Gpu, Job};

/// The band takes at most this many words. It holds every loop of up to 512 beads.
const BAND_WORDS: usize = 1 << 23;
const LOG_ENTRIES: usize = 1 << 21;

/// The layout of `counts` in `shaders/loops_survey.wgsl`.
#[derive(Clone, Copy)]
pub struct Shape {
    beads: usize,
    pub band: usize,
    pub states: usize,
}

impl Shape {
    pub fn new(tables: &Tables) -> Shape {
        Shape {
            beads: tables.beads,
            band: (BAND_WORDS / (GROUPS * tables.beads)).min(tables.beads),
            states: tables.potts.as_ref().map_or(0, |potts| potts.states) as usize,
        }
    }

    pub fn states_at(self) -> usize {
        GROUPS * self.band * self.beads
    }

    pub fn log_at(self) -> usize {
        self.states_at() + GROUPS * self.beads * self.states
    }
}

pub struct Counts {
    pub buffer: Buffer<u32>,
    shape: Shape,
    items: u32,
    /// Entries that the log can hold, if any loop can need it.
    capacity: Option<usize>,
    /// The most entries that it may hold now.
    logged: usize,
    /// The most that any counter may hold now.
    highest: u64,
}

impl Counts {
    pub fn new(gpu: &Gpu, tables: &Tables, chains: usize) -> Result<Counts> {
        let shape = Shape::new(tables);
        let capacity = (shape.band < shape.beads).then_some(LOG_ENTRIES.max(chains));
        let words = shape.log_at() + 1 + 2 * capacity.unwrap_or(0);
        Ok(Counts {
            buffer: gpu.zeroed("the counts of loops and states", words)?,
            shape,
            items: tables.state_rows() as u32,
            capacity,
            logged: 0,
            highest: 0,
        })
    }

    /// Queues the count of one snapshot.
    pub fn queue(&mut self, job: &mut Job, mut slice: Slice, census: &Census) -> Result<()> {
        let (first, cold) = (slice.first_chain as usize, slice.cold as usize);
        let in_a_group = cold.div_ceil(GROUPS) as u64;
        if self.highest + in_a_group > u32::MAX.into() {
            self.settle(job, census)?;
        }
        self.highest += in_a_group;
        for chain in 0..cold.min(GROUPS) {
            census.group_of(first + chain).snapshots += (cold - chain).div_ceil(GROUPS) as u64;
        }
        while slice.done < self.items {
            slice.count = (job.budget() - 2).min(self.items - slice.done);
            if let Some(capacity) = self.capacity {
                if self.logged + cold > capacity {
                    self.empty_log(job, census)?;
                }
                slice.count = (slice.count).min(((capacity - self.logged) / cold.max(1)) as u32);
                self.logged += slice.count as usize * cold;
            }
            job.queue("count", &slice, slice.count + 2)?;
            slice.done += slice.count;
        }
        Ok(())
    }

    fn empty_log(&mut self, job: &mut Job, census: &Census) -> Result<()> {
        let at = self.shape.log_at();
        let length = job.read_part(&self.buffer, at..at + 1)?[0] as usize;
        for entry in (job.read_part(&self.buffer, at + 1..at + 1 + 2 * length)?).chunks(2) {
            census.group_of(entry[0] as usize).add_loop(entry[1], 1);
        }
        self.logged = 0;
        job.write_at(&self.buffer, at, &[0])
    }

    /// Moves all counts from the device to the census.
    pub fn settle(&mut self, job: &mut Job, census: &Census) -> Result<()> {
        if std::mem::take(&mut self.highest) == 0 {
            return Ok(());
        }
        self.empty_log(job, census)?;
        let Shape { beads, band, .. } = self.shape;
        let mut words = job.read_part(&self.buffer, 0..self.shape.log_at())?;
        let (loops, states) = words.split_at(self.shape.states_at());
        for (group, loops) in loops.chunks(band * beads).enumerate() {
            let mut counts = census.group_of(group);
            for (cell, &times) in loops.iter().enumerate().filter(|&(_, &times)| times > 0) {
                let (left, right) = (cell % beads, cell % beads + cell / beads);
                counts.add_loop(Extruder { left, right }.pack(), times.into());
            }
            let more = &states[group * counts.states.len()..];
            (counts.states.iter_mut().zip(more)).for_each(|(sum, &more)| *sum += u64::from(more));
        }
        words.fill(0);
        job.write(&self.buffer, &words)
    }
}

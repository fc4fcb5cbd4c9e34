//! The histogram on the GPU: a dense band for short loops, and an append-only log for longer ones.

use super::LoopsParams;
use crate::extruder::Extruder;
use crate::histogram::{GROUPS, Histogram};
use crate::tables::Tables;
use manychain_base::Result;
use manychain_gpu::{Buffer, Gpu, Job};

/// The band takes at most this many words. It holds every loop of up to 512 beads.
const BAND_WORDS: usize = 1 << 23;
const LOG_ENTRIES: usize = 1 << 21;

/// The layout of `counts` in `shaders/loops_measure.wgsl`.
#[derive(Clone, Copy)]
pub struct HistogramLayout {
    beads: usize,
    pub band: usize,
    pub states: usize,
}

impl HistogramLayout {
    pub fn new(tables: &Tables) -> HistogramLayout {
        HistogramLayout {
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

pub struct GpuHistogram {
    pub buffer: Buffer<u32>,
    shape: HistogramLayout,
    items: u32,
    /// Entries that the log can hold, if any loop can need it.
    capacity: Option<usize>,
    /// An upper bound on the entries now in the log.
    logged: usize,
    /// An upper bound on every counter, which must not overflow 32 bits.
    highest: u64,
}

impl GpuHistogram {
    pub fn new(gpu: &Gpu, tables: &Tables, chains: usize) -> Result<GpuHistogram> {
        let shape = HistogramLayout::new(tables);
        let capacity = (shape.band < shape.beads).then_some(LOG_ENTRIES.max(chains));
        let words = shape.log_at() + 1 + 2 * capacity.unwrap_or(0);
        Ok(GpuHistogram {
            buffer: gpu.zeroed("the counts of loops and states", words)?,
            shape,
            items: tables.state_rows() as u32,
            capacity,
            logged: 0,
            highest: 0,
        })
    }

    /// Queues the count of one snapshot.
    pub fn queue(
        &mut self,
        job: &mut Job,
        mut params: LoopsParams,
        histogram: &Histogram,
    ) -> Result<()> {
        let (first, cold) = (params.first_chain as usize, params.cold as usize);
        let in_a_group = cold.div_ceil(GROUPS) as u64;
        if self.highest + in_a_group > u32::MAX.into() {
            self.flush(job, histogram)?;
        }
        self.highest += in_a_group;
        for chain in 0..cold.min(GROUPS) {
            histogram.group_of(first + chain).snapshots += (cold - chain).div_ceil(GROUPS) as u64;
        }
        while params.done < self.items {
            params.count = (job.budget() - 2).min(self.items - params.done);
            if let Some(capacity) = self.capacity {
                if self.logged + cold > capacity {
                    self.empty_log(job, histogram)?;
                }
                params.count = (params.count).min(((capacity - self.logged) / cold.max(1)) as u32);
                self.logged += params.count as usize * cold;
            }
            job.queue("count", &params, params.count + 2)?;
            params.done += params.count;
        }
        Ok(())
    }

    fn empty_log(&mut self, job: &mut Job, histogram: &Histogram) -> Result<()> {
        let at = self.shape.log_at();
        let length = job.read_part(&self.buffer, at..at + 1)?[0] as usize;
        for entry in (job.read_part(&self.buffer, at + 1..at + 1 + 2 * length)?).chunks(2) {
            histogram.group_of(entry[0] as usize).add_loop(entry[1], 1);
        }
        self.logged = 0;
        job.write_at(&self.buffer, at, &[0])
    }

    /// Moves all counts from the device to the host's histogram.
    pub fn flush(&mut self, job: &mut Job, histogram: &Histogram) -> Result<()> {
        if std::mem::take(&mut self.highest) == 0 {
            return Ok(());
        }
        self.empty_log(job, histogram)?;
        let HistogramLayout { beads, band, .. } = self.shape;
        let mut words = job.read_part(&self.buffer, 0..self.shape.log_at())?;
        let (loops, states) = words.split_at(self.shape.states_at());
        for (group, loops) in loops.chunks(band * beads).enumerate() {
            let mut counts = histogram.group_of(group);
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

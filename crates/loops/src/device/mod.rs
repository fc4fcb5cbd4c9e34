//! The GPU engine: the shaders' buffers, and the splitting of a segment into dispatches.

mod histogram;
mod program;

use super::acceptance::AcceptanceRule;
use super::arrangement::Arrangement;
use super::chains::{LoopEngine, SegmentTask};
use super::histogram::Histogram;
use super::measure::{ChainSums, READINGS};
use super::tables::Tables;
use bytemuck::{Pod, Zeroable};
use histogram::GpuHistogram;
use manychain_base::Result;
use manychain_base::rng::split;
use manychain_gpu::{Buffer, Gpu, Job};
use program::{LoopShader, RowLayout};
use std::ops::Range;
use std::sync::Arc;

/// The capacity of the trace buffer, in readings. The host drains it when it is full.
const TRACE_READINGS: usize = 1 << 18;

// These structs mirror those of the shaders, which document the fields.

manychain_gpu::uniform! {
    struct LoopsParams {
        seed: [u32; 2],
        step: [u32; 2],
        first_chain: u32,
        done: u32,
        count: u32,
        snapshot: u32,
        trace_start: u32,
        traced: u32,
        cold: u32,
        padding: u32,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct ChainIo {
    rule: AcceptanceRule,
    ancestor: u32,
    total: [u32; 2],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Moments {
    squares: [u32; 3],
    last: u32,
    sum: [u32; 2],
    padding: [u32; 2],
}

/// Opaque to the host, which only needs its size.
type Carry = [u32; 20];

pub struct GpuLoops {
    tables: Arc<Tables>,
    gpu: Arc<Gpu>,
    program: LoopShader,
    buffers: LoopBuffers,
}

/// The buffers whose size depends on the number of chains.
struct LoopBuffers {
    job: Job,
    words: Buffer<u32>,
    chain_io: Buffer<ChainIo>,
    moments: Buffer<Moments>,
    traces: Buffer<[u32; READINGS]>,
    counts: GpuHistogram,
}

/// Joins little-endian words into one integer.
fn joined(words: &[u32]) -> u128 {
    (words.iter().rev()).fold(0, |high, &low| high << 32 | u128::from(low))
}

impl GpuLoops {
    pub fn new(tables: Arc<Tables>, gpu: &Arc<Gpu>) -> Result<GpuLoops> {
        let program = LoopShader::new(gpu, &tables)?;
        Ok(GpuLoops {
            buffers: LoopBuffers::new(gpu, &program, &tables, 0)?,
            gpu: gpu.clone(),
            tables,
            program,
        })
    }

    fn queue_steps(&mut self, params: LoopsParams, steps: Range<u64>) -> Result<()> {
        let job = &mut self.buffers.job;
        let per_step = self.tables.moves_per_step() as u128;
        let per_move = u128::from(self.program.move_cost);
        let [mut next, end] = [steps.start, steps.end].map(|step| u128::from(step) * per_step);
        while next < end {
            // The budget counts loop iterations. Each step costs two beyond its moves, and a
            // dispatch may hold a partial step at either end.
            let affordable = u128::from(job.budget() - 6) * per_step / (per_step * per_move + 2);
            let count = affordable.clamp(1, end - next);
            let cost = count * per_move + 2 * (count / per_step) + 6;
            let params = LoopsParams {
                step: split((next / per_step) as u64),
                done: (next % per_step) as u32,
                count: count as u32,
                ..params
            };
            job.queue("advance", &params, cost as u32)?;
            next += count;
        }
        Ok(())
    }
}

impl LoopBuffers {
    fn new(gpu: &Gpu, program: &LoopShader, tables: &Tables, chains: usize) -> Result<LoopBuffers> {
        let words = gpu.per_chain("its state", RowLayout::new(tables).all, chains)?;
        let moments = gpu.per_chain("its sums", READINGS, chains)?;
        let carries = gpu.per_chain::<Carry>("its streams", 1, chains)?;
        let chain_io = gpu.per_chain("its temperature", 1, chains)?;
        let traces = gpu.zeroed("traces", TRACE_READINGS.max(chains))?;
        let counts = GpuHistogram::new(gpu, tables, chains)?;
        let bindings = [
            ("tables", program.tables.raw()),
            ("words", words.raw()),
            ("chain_io", chain_io.raw()),
            ("carries", carries.raw()),
            ("moments", moments.raw()),
            ("traces", traces.raw()),
            ("counts", counts.buffer.raw()),
        ];
        Ok(LoopBuffers {
            job: program.kernel.bind(chains, &bindings)?,
            words,
            chain_io,
            moments,
            traces,
            counts,
        })
    }

    /// Runs the entry points in turn over `items` items, at most `limit` in one dispatch.
    fn queue_items(
        &mut self,
        entries: &[&str],
        mut params: LoopsParams,
        items: usize,
        limit: usize,
    ) -> Result<()> {
        while (params.done as usize) < items {
            params.count =
                (self.job.budget() - 2).min(limit.min(items - params.done as usize) as u32);
            for entry in entries {
                self.job.queue(entry, &params, params.count + 2)?;
            }
            params.done += params.count;
        }
        Ok(())
    }

    /// Appends the first `readings` of the trace buffer to the chains that they came from.
    fn collect_traces(&mut self, readings: usize, traced: &mut [ChainSums]) -> Result<()> {
        let readings = self.job.read_part(&self.traces, 0..readings)?;
        for (nth, reading) in readings.into_iter().enumerate() {
            traced[nth % traced.len()].trace.push(reading);
        }
        Ok(())
    }

    fn collect_moments(&mut self, chain_sums: &mut [ChainSums]) -> Result<()> {
        let moments = self.job.read(&self.moments)?;
        for (sums, moments) in chain_sums.iter_mut().zip(moments.chunks(READINGS)) {
            for (quantity, moments) in moments.iter().enumerate() {
                sums.totals[quantity] = joined(&moments.sum) as u64;
                sums.squares[quantity] = joined(&moments.squares);
                sums.last[quantity] = moments.last;
            }
        }
        Ok(())
    }

    fn totals(&mut self) -> Result<Vec<u64>> {
        let total = |io: ChainIo| joined(&io.total) as u64;
        let chain_io = self.job.read(&self.chain_io)?;
        Ok(chain_io.into_iter().map(total).collect())
    }
}

impl LoopEngine for GpuLoops {
    fn admit(&self, chains: usize) -> Result<()> {
        let words = RowLayout::new(&self.tables).all;
        let state = (size_of::<u32>() * words, "its state");
        let (bytes, what) = state.max((size_of::<Moments>() * READINGS, "its sums"));
        self.gpu.check_fit(what, bytes, chains)
    }

    fn load(&mut self, table: &[u32], chains: usize) -> Result<()> {
        let tables = &*self.tables;
        if chains != self.buffers.chain_io.len() {
            self.buffers = LoopBuffers::new(&self.gpu, &self.program, tables, chains)?;
        }
        let column =
            |nth| RowLayout::column(tables, &Arrangement::of_chain(tables, table, chains, nth));
        let words = Arrangement::table(RowLayout::new(tables).all, (0..chains).map(column));
        self.buffers.job.write(&self.buffers.words, &words)
    }

    fn unload(&mut self) -> Result<Vec<u32>> {
        let chains = self.buffers.chain_io.len();
        let LoopBuffers { job, words, .. } = &mut self.buffers;
        let mut table = job.read_part(words, 0..self.tables.state_rows() * chains)?;
        // A bead's partner follows from the legs, so only its state is saved.
        (table[self.tables.extruders * chains..].iter_mut()).for_each(|word| *word &= 0xffff);
        Ok(table)
    }

    fn rearrange(&mut self, ancestors: &[usize]) -> Result<()> {
        let buffers = &mut self.buffers;
        let copy_of = |&ancestor: &usize| ChainIo {
            ancestor: ancestor as u32,
            ..ChainIo::zeroed()
        };
        let chain_io: Vec<ChainIo> = ancestors.iter().map(copy_of).collect();
        buffers.job.write(&buffers.chain_io, &chain_io)?;
        let at_once = buffers.traces.len() * READINGS / ancestors.len();
        let rows = RowLayout::new(&self.tables).all;
        let entries = ["gather_rows", "store_rows"];
        buffers.queue_items(&entries, LoopsParams::default(), rows, at_once)
    }

    fn energies(&mut self) -> Result<Vec<u64>> {
        let items = self.tables.extruders;
        (self.buffers).queue_items(&["sum_energy"], LoopsParams::default(), items, items)?;
        self.buffers.totals()
    }

    fn run(&mut self, task: &SegmentTask) -> Result<Vec<ChainSums>> {
        let with_rule = |&rule| ChainIo {
            rule,
            ..ChainIo::zeroed()
        };
        let chain_io: Vec<ChainIo> = task.rules.iter().map(with_rule).collect();
        (self.buffers.job).write(&self.buffers.chain_io, &chain_io)?;
        let traced = task.record.map_or(0, |record| record.traced);
        let items = self.tables.extruders + self.tables.beads;
        let mut params = LoopsParams {
            seed: task.streams.seed_words(),
            first_chain: task.streams.first_chain,
            traced: traced as u32,
            cold: task.cold as u32,
            ..LoopsParams::default()
        };
        let mut chain_sums = vec![ChainSums::default(); chain_io.len()];
        let mut readings = 0;
        for steps in task.intervals() {
            self.queue_steps(params, steps)?;
            if task.record.is_none() {
                continue;
            }
            let buffers = &mut self.buffers;
            if readings + traced > buffers.traces.len() {
                buffers.collect_traces(std::mem::take(&mut readings), &mut chain_sums[..traced])?;
            }
            params.trace_start = (readings * READINGS) as u32;
            buffers.queue_items(&["snapshot"], params, items, items)?;
            (buffers.counts).queue(&mut buffers.job, params, task.histogram)?;
            params.snapshot += 1;
            readings += traced;
        }
        if params.snapshot > 0 {
            (self.buffers).collect_traces(readings, &mut chain_sums[..traced])?;
            self.buffers.collect_moments(&mut chain_sums)?;
        }
        for (sums, accepted) in chain_sums.iter_mut().zip(self.buffers.totals()?) {
            sums.accepted = accepted;
        }
        Ok(chain_sums)
    }

    fn flush(&mut self, histogram: &Histogram) -> Result<()> {
        self.buffers.counts.flush(&mut self.buffers.job, histogram)
    }
}

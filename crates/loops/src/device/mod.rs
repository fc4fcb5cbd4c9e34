//! The host's side of the loops shaders: their buffers, and a leg cut into dispatches.

mod counts;
mod program;

use super::census::Census;
use super::chains::{Engine, Plan};
use super::extruder::Arrangement;
use super::model::Model;
use super::tables::Tables;
use super::tally::{READINGS, Tally};
use super::threshold::Tariff;
use bytemuck::{Pod, Zeroable};
use counts::Counts;
use manychain_base::Result;
use manychain_base::rng::split;
use manychain_gpu::{Buffer, Gpu, Job};
use program::{Program, Rows};
use std::ops::Range;
use std::sync::Arc;

/// Traces come back in pieces of about this many readings, however long the leg.
const TRACE_READINGS: usize = 1 << 18;

// The shaders document their twins of these structs.

manychain_gpu::uniform! {
    struct Slice {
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
struct Account {
    tariff: Tariff,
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

/// Only the shader looks inside.
type Carry = [u32; 20];

pub struct Device {
    tables: Arc<Tables>,
    gpu: Arc<Gpu>,
    program: Program,
    resident: Resident,
}

/// The chains that are on the device now.
struct Resident {
    job: Job,
    words: Buffer<u32>,
    accounts: Buffer<Account>,
    moments: Buffer<Moments>,
    traces: Buffer<[u32; READINGS]>,
    counts: Counts,
}

fn joined(words: &[u32]) -> u128 {
    (words.iter().rev()).fold(0, |high, &low| high << 32 | u128::from(low))
}

impl Device {
    pub fn new(model: &Model, gpu: &Arc<Gpu>) -> Result<Device> {
        let tables = model.tables.clone();
        let program = Program::new(gpu, &tables)?;
        Ok(Device {
            resident: Resident::new(gpu, &program, &tables, 0)?,
            gpu: gpu.clone(),
            tables,
            program,
        })
    }

    fn queue_steps(&mut self, slice: Slice, steps: Range<u64>) -> Result<()> {
        let job = &mut self.resident.job;
        let per_step = self.tables.moves_per_step() as u128;
        let per_move = u128::from(self.program.move_cost);
        let [mut next, end] = [steps.start, steps.end].map(|step| u128::from(step) * per_step);
        while next < end {
            // Each step entered costs two iterations beyond its moves, and a slice may enter a
            // part of one at either end.
            let affordable = u128::from(job.budget() - 6) * per_step / (per_step * per_move + 2);
            let count = affordable.clamp(1, end - next);
            let cost = count * per_move + 2 * (count / per_step) + 6;
            let slice = Slice {
                step: split((next / per_step) as u64),
                done: (next % per_step) as u32,
                count: count as u32,
                ..slice
            };
            job.queue("advance", &slice, cost as u32)?;
            next += count;
        }
        Ok(())
    }
}

impl Resident {
    fn new(gpu: &Gpu, program: &Program, tables: &Tables, chains: usize) -> Result<Resident> {
        let words = gpu.per_chain("its state", Rows::new(tables).all, chains)?;
        let moments = gpu.per_chain("its sums", READINGS, chains)?;
        let carries = gpu.per_chain::<Carry>("its streams", 1, chains)?;
        let accounts = gpu.per_chain("its temperature", 1, chains)?;
        let traces = gpu.zeroed("traces", TRACE_READINGS.max(chains))?;
        let counts = Counts::new(gpu, tables, chains)?;
        let buffers = [
            ("tables", program.tables.raw()),
            ("words", words.raw()),
            ("accounts", accounts.raw()),
            ("carries", carries.raw()),
            ("moments", moments.raw()),
            ("traces", traces.raw()),
            ("counts", counts.buffer.raw()),
        ];
        Ok(Resident {
            job: program.kernel.bind(chains, &buffers)?,
            words,
            accounts,
            moments,
            traces,
            counts,
        })
    }

    /// Runs the entry points in turn over so many items, at most `most` at a time.
    fn queue_items(
        &mut self,
        entries: &[&str],
        mut slice: Slice,
        items: usize,
        most: usize,
    ) -> Result<()> {
        while (slice.done as usize) < items {
            slice.count = (self.job.budget() - 2).min(most.min(items - slice.done as usize) as u32);
            for entry in entries {
                self.job.queue(entry, &slice, slice.count + 2)?;
            }
            slice.done += slice.count;
        }
        Ok(())
    }

    /// Appends the first `readings` of the trace buffer to the chains that they came from.
    fn collect_traces(&mut self, readings: usize, traced: &mut [Tally]) -> Result<()> {
        let readings = self.job.read_part(&self.traces, 0..readings)?;
        for (nth, reading) in readings.into_iter().enumerate() {
            traced[nth % traced.len()].trace.push(reading);
        }
        Ok(())
    }

    fn collect_moments(&mut self, tallies: &mut [Tally]) -> Result<()> {
        let moments = self.job.read(&self.moments)?;
        for (tally, moments) in tallies.iter_mut().zip(moments.chunks(READINGS)) {
            for (quantity, moments) in moments.iter().enumerate() {
                tally.sums[quantity] = joined(&moments.sum) as u64;
                tally.squares[quantity] = joined(&moments.squares);
                tally.last[quantity] = moments.last;
            }
        }
        Ok(())
    }

    fn totals(&mut self) -> Result<Vec<u64>> {
        let total = |account: Account| joined(&account.total) as u64;
        Ok(self
            .job
            .read(&self.accounts)?
            .into_iter()
            .map(total)
            .collect())
    }
}

impl Engine for Device {
    fn admit(&self, chains: usize) -> Result<()> {
        let state = (size_of::<u32>() * Rows::new(&self.tables).all, "its state");
        let (bytes, what) = state.max((size_of::<Moments>() * READINGS, "its sums"));
        self.gpu.check_fit(what, bytes, chains)
    }

    fn load(&mut self, table: &[u32], chains: usize) -> Result<()> {
        let tables = &*self.tables;
        if chains != self.resident.accounts.len() {
            self.resident = Resident::new(&self.gpu, &self.program, tables, chains)?;
        }
        let column = |nth| Rows::column(tables, &Arrangement::of_chain(tables, table, chains, nth));
        let words = Arrangement::table(Rows::new(tables).all, (0..chains).map(column));
        self.resident.job.write(&self.resident.words, &words)
    }

    fn unload(&mut self) -> Result<Vec<u32>> {
        let chains = self.resident.accounts.len();
        let Resident { job, words, .. } = &mut self.resident;
        let mut table = job.read_part(words, 0..self.tables.state_rows() * chains)?;
        // A bead's partner follows from the legs, so only its state is saved.
        (table[self.tables.extruders * chains..].iter_mut()).for_each(|word| *word &= 0xffff);
        Ok(table)
    }

    fn rearrange(&mut self, ancestors: &[usize]) -> Result<()> {
        let resident = &mut self.resident;
        let heir = |&ancestor: &usize| Account {
            ancestor: ancestor as u32,
            ..Account::zeroed()
        };
        let accounts: Vec<Account> = ancestors.iter().map(heir).collect();
        resident.job.write(&resident.accounts, &accounts)?;
        let at_once = resident.traces.len() * READINGS / ancestors.len();
        let rows = Rows::new(&self.tables).all;
        resident.queue_items(&["lift", "put_down"], Slice::default(), rows, at_once)
    }

    fn energies(&mut self) -> Result<Vec<u64>> {
        let items = self.tables.extruders;
        (self.resident).queue_items(&["weigh"], Slice::default(), items, items)?;
        self.resident.totals()
    }

    fn run(&mut self, plan: &Plan) -> Result<Vec<Tally>> {
        let opened = |&tariff| Account {
            tariff,
            ..Account::zeroed()
        };
        let accounts: Vec<Account> = plan.tariffs.iter().map(opened).collect();
        (self.resident.job).write(&self.resident.accounts, &accounts)?;
        let traced = plan.record.map_or(0, |record| record.traced);
        let items = self.tables.extruders + self.tables.beads;
        let mut slice = Slice {
            seed: plan.streams.seed_words(),
            first_chain: plan.streams.first_chain,
            traced: traced as u32,
            cold: plan.cold as u32,
            ..Slice::default()
        };
        let mut tallies = vec![Tally::default(); accounts.len()];
        let mut readings = 0;
        for stretch in plan.stretches() {
            self.queue_steps(slice, stretch)?;
            if plan.record.is_none() {
                continue;
            }
            let resident = &mut self.resident;
            if readings + traced > resident.traces.len() {
                resident.collect_traces(std::mem::take(&mut readings), &mut tallies[..traced])?;
            }
            slice.trace_start = (readings * READINGS) as u32;
            resident.queue_items(&["snapshot"], slice, items, items)?;
            (resident.counts).queue(&mut resident.job, slice, plan.census)?;
            slice.snapshot += 1;
            readings += traced;
        }
        if slice.snapshot > 0 {
            (self.resident).collect_traces(readings, &mut tallies[..traced])?;
            self.resident.collect_moments(&mut tallies)?;
        }
        for (tally, accepted) in tallies.iter_mut().zip(self.resident.totals()?) {
            tally.accepted = accepted;
        }
        Ok(tallies)
    }

    fn settle(&mut self, census: &Census) -> Result<()> {
        self.resident.counts.settle(&mut self.resident.job, census)
    }
}

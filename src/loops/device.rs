//! The host's side of `shaders/loops.wgsl`: its buffers, and a leg cut into dispatches.

use super::chains::{Engine, Plan};
use super::extruder::{Extruder, FREE, LEFT_LEG, RIGHT_LEG, map_of, of_chain};
use super::model::{Model, Tables};
use super::tally::{QUANTITIES, Reading, Tally};
use super::threshold::{LOGARITHMS, PLACES, Tariff};
use crate::Result;
use crate::ensemble::BLOCK;
use crate::gpu::{Buffer, Gpu, Job, Kernel};
use crate::rng::split;
use bytemuck::{Pod, Zeroable};
use std::ops::Range;
use std::sync::Arc;

const CELLS_PER_WORD: usize = 16;
/// Traces come back in pieces of about this many readings, however long the leg.
const TRACE_READINGS: usize = 1 << 18;

// The shader documents its twins of these structs.

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
struct Slice {
    seed: [u32; 2],
    step: [u32; 2],
    first_chain: u32,
    beads: u32,
    extruders: u32,
    energy_shift: u32,
    done: u32,
    count: u32,
    snapshot: u32,
    trace_start: u32,
    traced: u32,
    padding: u32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Account {
    tariff: Tariff,
    accepted: [u32; 2],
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
type Carry = [u32; 16];

pub struct Device {
    tables: Arc<Tables>,
    gpu: Arc<Gpu>,
    kernel: Kernel,
    constants: Buffer<u32>,
    resident: Resident,
}

/// The chains that are on the device now.
struct Resident {
    job: Job,
    extruders: Buffer<[u32; 2]>,
    maps: Buffer<u32>,
    accounts: Buffer<Account>,
    moments: Buffer<Moments>,
    traces: Buffer<Reading>,
}

fn map_words(tables: &Tables) -> usize {
    (tables.beads + 2).div_ceil(CELLS_PER_WORD)
}

fn joined(words: &[u32]) -> u128 {
    (words.iter().rev()).fold(0, |high, &low| high << 32 | u128::from(low))
}

impl Device {
    pub fn new(model: &Model, gpu: &Arc<Gpu>) -> Result<Device> {
        let tables = model.tables.clone();
        let source = format!(
            "{}\nconst BLOCK = {BLOCK}u; const PLACES = {PLACES}u; const QUANTITIES = {}u;\n\
             const FREE = {FREE}u; const LEFT_LEG = {LEFT_LEG}u; const RIGHT_LEG = {RIGHT_LEG}u;",
            include_str!("../../shaders/loops.wgsl"),
            QUANTITIES.len(),
        );
        let kernel = gpu.compile("the loops kernel", &source)?;
        let constants = [
            &tables.folding[..],
            &tables.left,
            &tables.right,
            &LOGARITHMS,
        ]
        .concat();
        let constants = gpu.upload("the energy tables", &constants)?;
        Ok(Device {
            resident: Resident::new(gpu, &kernel, &tables, &constants, 0)?,
            gpu: gpu.clone(),
            tables,
            kernel,
            constants,
        })
    }
}

impl Resident {
    fn new(
        gpu: &Gpu,
        kernel: &Kernel,
        tables: &Tables,
        constants: &Buffer<u32>,
        chains: usize,
    ) -> Result<Resident> {
        let extruders = gpu.per_chain("its extruders", tables.extruders, chains)?;
        let maps = gpu.per_chain("its map of beads", map_words(tables), chains)?;
        let moments = gpu.per_chain("its sums", QUANTITIES.len(), chains)?;
        let carries = gpu.per_chain::<Carry>("its streams", 1, chains)?;
        let accounts = gpu.per_chain("its temperature", 1, chains)?;
        let traces = gpu.zeroed("traces", TRACE_READINGS.max(chains))?;
        let buffers = [
            ("tables", constants.raw()),
            ("extruders", extruders.raw()),
            ("maps", maps.raw()),
            ("accounts", accounts.raw()),
            ("carries", carries.raw()),
            ("moments", moments.raw()),
            ("traces", traces.raw()),
        ];
        Ok(Resident {
            job: kernel.bind(chains, &buffers)?,
            extruders,
            maps,
            accounts,
            moments,
            traces,
        })
    }

    fn queue_steps(&mut self, slice: Slice, steps: Range<u64>) -> Result<()> {
        let per_step = 2 * u128::from(slice.extruders);
        let (mut next, end) = (
            u128::from(steps.start) * per_step,
            u128::from(steps.end) * per_step,
        );
        while next < end {
            // Each step entered costs two iterations beyond its moves, and a slice may enter a
            // part of one at either end.
            let affordable = u128::from(self.job.budget() - 6) * per_step / (per_step + 2);
            let count = affordable.min(end - next);
            let cost = count + 2 * (count / per_step) + 6;
            let slice = Slice {
                step: split((next / per_step) as u64),
                done: (next % per_step) as u32,
                count: count as u32,
                ..slice
            };
            self.job.queue("advance", &slice, cost as u32)?;
            next += count;
        }
        Ok(())
    }

    fn queue_snapshot(&mut self, mut slice: Slice) -> Result<()> {
        let items = slice.extruders + slice.beads;
        while slice.done < items {
            slice.count = (self.job.budget() - 2).min(items - slice.done);
            self.job.queue("snapshot", &slice, slice.count + 2)?;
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
        for (tally, moments) in tallies.iter_mut().zip(moments.chunks(QUANTITIES.len())) {
            for (quantity, moments) in moments.iter().enumerate() {
                tally.sums[quantity] = joined(&moments.sum) as u64;
                tally.squares[quantity] = joined(&moments.squares);
                tally.last[quantity] = moments.last;
            }
        }
        Ok(())
    }
}

impl Engine for Device {
    fn admit(&self, chains: usize) -> Result<()> {
        let needs = [
            (
                size_of::<[u32; 2]>() * self.tables.extruders,
                "its extruders",
            ),
            (
                size_of::<u32>() * map_words(&self.tables),
                "its map of beads",
            ),
            (size_of::<Moments>() * QUANTITIES.len(), "its sums"),
        ];
        let (bytes, what) = needs.into_iter().fold((0, ""), Ord::max);
        self.gpu.check_fit(what, bytes, chains)
    }

    fn load(&mut self, extruders: &[u32], chains: usize) -> Result<()> {
        let tables = &self.tables;
        if chains != self.resident.accounts.len() {
            self.resident =
                Resident::new(&self.gpu, &self.kernel, tables, &self.constants, chains)?;
        }
        let with_energy = |&legs: &u32| [legs, tables.energy(Extruder::unpack(legs))];
        let with_energies: Vec<[u32; 2]> = extruders.iter().map(with_energy).collect();
        let mut maps = vec![0; map_words(tables) * chains];
        for chain in 0..chains {
            let cells = map_of(tables.beads, of_chain(extruders, chains, chain));
            for (word, cells) in cells.chunks(CELLS_PER_WORD).enumerate() {
                let packed =
                    (cells.iter().rev()).fold(0, |high, &cell| high << 2 | u32::from(cell));
                maps[word * chains + chain] = packed;
            }
        }
        let resident = &mut self.resident;
        resident.job.write(&resident.extruders, &with_energies)?;
        resident.job.write(&resident.maps, &maps)
    }

    fn unload(&mut self) -> Result<Vec<[u32; 2]>> {
        self.resident.job.read(&self.resident.extruders)
    }

    fn run(&mut self, plan: &Plan) -> Result<Vec<Tally>> {
        let (tables, resident) = (&self.tables, &mut self.resident);
        let opened = |&tariff| Account {
            tariff,
            accepted: [0; 2],
        };
        let accounts: Vec<Account> = plan.tariffs.iter().map(opened).collect();
        resident.job.write(&resident.accounts, &accounts)?;
        let traced = plan.record.map_or(0, |record| record.traced);
        let mut slice = Slice {
            seed: plan.streams.seed_words(),
            first_chain: plan.streams.first_chain,
            beads: tables.beads as u32,
            extruders: tables.extruders as u32,
            energy_shift: tables.energy_shift(),
            traced: traced as u32,
            ..Slice::default()
        };
        let mut tallies = vec![Tally::default(); accounts.len()];
        let mut readings = 0;
        for stretch in plan.stretches() {
            resident.queue_steps(slice, stretch)?;
            if plan.record.is_some() {
                if readings + traced > resident.traces.len() {
                    resident
                        .collect_traces(std::mem::take(&mut readings), &mut tallies[..traced])?;
                }
                slice.trace_start = (readings * QUANTITIES.len()) as u32;
                resident.queue_snapshot(slice)?;
                slice.snapshot += 1;
                readings += traced;
            }
        }
        if slice.snapshot > 0 {
            resident.collect_traces(readings, &mut tallies[..traced])?;
            resident.collect_moments(&mut tallies)?;
        }
        for (tally, account) in tallies
            .iter_mut()
            .zip(resident.job.read(&resident.accounts)?)
        {
            tally.accepted = joined(&account.accepted) as u64;
        }
        Ok(tallies)
    }
}

//! The host's side of `shaders/spins.wgsl`: its buffers, and a sweep cut into dispatches.

use super::chains::{Account, Engine, MAX_READINGS, Task};
use super::chance::{HALVINGS, PLACES, QUAD, Tariff};
use super::graph::{Graph, Width};
use super::packed::Packed;
use super::tally::Reading;
use bytemuck::{Pod, Zeroable};
use manychain_base::Result;
use manychain_base::ensemble::BLOCK;
use manychain_base::rng::split;
use manychain_gpu::{Buffer, Gpu, Job, Kernel};
use std::ops::Range;
use std::sync::Arc;

/// Enough to fill a large GPU. More workers would only lengthen the sums over them.
const USEFUL_INVOCATIONS: usize = 1 << 17;
const MAX_WORKERS: usize = 1024;

// The shader documents its twins of these structs.

manychain_gpu::uniform! {
    struct Slice {
        seed: [u32; 2],
        origin: [u32; 2],
        first_chain: u32,
        quads: u32,
        start: u32,
        end: u32,
        sharers: u32,
        completes: u32,
        snapshot: u32,
        padding: u32,
    }
}

/// The low words, then the high.
type Wide = [[u32; QUAD]; 2];

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct QuadAccount {
    energy: Wide,
    best: Wide,
    flips: Wide,
    ancestors: [u32; QUAD],
    tariff: Tariff,
    improved: u32,
    padding: u32,
}

/// Only the shader looks inside.
type Share = [u32; 20];

pub struct Device {
    program: Program,
    resident: Resident,
}

/// What does not depend on the number of chains.
struct Program {
    graph: Arc<Graph>,
    gpu: Arc<Gpu>,
    kernel: Kernel,
    tables: Buffer<u32>,
    bonds: Buffer<u32>,
    stages: Vec<Stage>,
}

struct Stage {
    strips: Range<usize>,
    independent: bool,
    /// The loop iterations of its longest strip.
    cost: u32,
}

/// The chains that are on the device now.
struct Resident {
    job: Job,
    quads: usize,
    workers: usize,
    spins: Buffer<u32>,
    bests: Buffer<u32>,
    accounts: Buffer<QuadAccount>,
    scratch: Buffer<u32>,
}

impl Device {
    pub fn new(graph: Arc<Graph>, gpu: &Arc<Gpu>) -> Result<Device> {
        let bond_words = if graph.width == Width::Bits64 { 3 } else { 2 };
        let source = format!(
            "{}\nconst WIDTH = {}u; const PLACES = {PLACES}u; const BOND_WORDS = {bond_words}u;\n\
             const STRIPS = {}u; const SITES = STRIPS + {}u;",
            manychain_shaders::SPINS,
            graph.width as u32,
            HALVINGS.len(),
            graph.order.bounds.len(),
        );
        let bond = |(&other, &coupling): (&u32, &i64)| {
            let [low, high] = split(coupling as u64);
            [other, low, high].into_iter().take(bond_words)
        };
        let bonds: Vec<u32> = (graph.neighbours.iter().zip(&graph.couplings))
            .flat_map(bond)
            .collect();
        let program = Program {
            tables: gpu.upload("the problem's variables", &tables(&graph))?,
            bonds: gpu.upload("the problem's couplings", &bonds)?,
            kernel: gpu.compile("the spins kernel", &source)?,
            stages: stages(&graph),
            gpu: gpu.clone(),
            graph,
        };
        Ok(Device {
            resident: Resident::new(&program, BLOCK)?,
            program,
        })
    }
}

/// The contents of the shader's `graph`.
fn tables(graph: &Graph) -> Vec<u32> {
    let site = |site| {
        let (upright, reach) = (graph.upright_field(site), graph.reach(site));
        let [first, second] = match graph.width {
            Width::Bits8 => [(reach + upright) as u32 / 2, reach as u32],
            _ => split(upright as u64),
        };
        [graph.starts[site], first, second]
    };
    let mut words = [&HALVINGS[..], &graph.order.bounds].concat();
    words.extend((0..graph.sites()).flat_map(site));
    words.push(graph.neighbours.len() as u32);
    words
}

fn stages(graph: &Graph) -> Vec<Stage> {
    let cost = |sites: Range<usize>| {
        graph.starts[sites.end] - graph.starts[sites.start] + 2 * sites.len() as u32 + 2
    };
    let costs: Vec<u32> = graph.order.strips().map(cost).collect();
    let stage = |stage: &super::order::Stage| Stage {
        strips: stage.strips.clone(),
        independent: stage.independent,
        cost: costs[stage.strips.clone()]
            .iter()
            .copied()
            .fold(1, u32::max),
    };
    graph.order.stages.iter().map(stage).collect()
}

impl Resident {
    fn new(program: &Program, chains: usize) -> Result<Resident> {
        let (gpu, sites, quads) = (&program.gpu, program.graph.sites(), chains / QUAD);
        let shared = program.stages.iter().filter(|stage| stage.independent);
        let widest = shared.map(|stage| stage.strips.len()).fold(1, usize::max);
        let workers = (USEFUL_INVOCATIONS / quads)
            .clamp(1, MAX_WORKERS)
            .min(widest);
        let spins = gpu.zeroed("the spins", sites * quads)?;
        let bests = gpu.zeroed("the best states", sites * quads)?;
        let accounts = gpu.zeroed("the energies", quads)?;
        let shares = gpu.zeroed::<Share>("the sums", workers * quads)?;
        let reading_words = MAX_READINGS.max(chains) * size_of::<Reading>() / 4;
        let scratch = gpu.zeroed("the snapshots", reading_words.max(sites * quads))?;
        let buffers = [
            ("graph", program.tables.raw()),
            ("bonds", program.bonds.raw()),
            ("spins", spins.raw()),
            ("bests", bests.raw()),
            ("accounts", accounts.raw()),
            ("shares", shares.raw()),
            ("scratch", scratch.raw()),
        ];
        Ok(Resident {
            job: program.kernel.bind(workers * quads, &buffers)?,
            quads,
            workers,
            spins,
            bests,
            accounts,
            scratch,
        })
    }

    /// Covers `items`, which `sharers` workers take in turn, in dispatches that fit the budget.
    fn queue(
        &mut self,
        entry: &str,
        slice: Slice,
        mut items: Range<usize>,
        sharers: usize,
        item_cost: u32,
    ) -> Result<()> {
        while !items.is_empty() {
            let affordable = ((self.job.budget() - 1) / item_cost).max(1) as usize;
            let turns = affordable.min(items.len().div_ceil(sharers));
            let end = items.end.min(items.start + turns * sharers);
            let slice = Slice {
                quads: self.quads as u32,
                start: items.start as u32,
                end: end as u32,
                sharers: sharers as u32,
                completes: (end == items.end).into(),
                ..slice
            };
            self.job
                .queue(entry, &slice, turns as u32 * item_cost + 1)?;
            items.start = end;
        }
        Ok(())
    }

    fn queue_over_sites(&mut self, entry: &str, slice: Slice, graph: &Graph) -> Result<()> {
        self.queue(entry, slice, 0..graph.sites(), self.workers, 1)
    }

    fn queue_over_workers(&mut self, entry: &str, slice: Slice) -> Result<()> {
        self.queue(entry, slice, 0..self.workers, 1, 1)
    }

    fn queue_sweep(&mut self, slice: Slice, program: &Program) -> Result<()> {
        for stage in &program.stages {
            let sharers = if stage.independent { self.workers } else { 1 };
            self.queue("sweep", slice, stage.strips.clone(), sharers, stage.cost)?;
        }
        self.queue_over_workers("settle", slice)?;
        self.queue_over_sites("keep", slice, &program.graph)
    }
}

fn to_wide(accounts: &[Account], number: impl Fn(&Account) -> u64) -> Wide {
    [0, 1].map(|half| std::array::from_fn(|chain| split(number(&accounts[chain]))[half]))
}

fn from_wide([low, high]: &Wide, chain: usize) -> u64 {
    u64::from(high[chain]) << 32 | u64::from(low[chain])
}

impl Engine for Device {
    fn admit(&self, chains: usize) -> Result<()> {
        let bytes = self
            .program
            .graph
            .sites()
            .max(size_of::<QuadAccount>() / QUAD);
        self.program.gpu.check_fit("its spins", bytes, chains)
    }

    fn load(&mut self, tables: &[Packed; 2]) -> Result<()> {
        let quads = tables[0].chains / QUAD;
        if quads != self.resident.quads {
            self.resident = Resident::new(&self.program, tables[0].chains)?;
        }
        let resident = &mut self.resident;
        for (table, buffer) in tables.iter().zip([&resident.spins, &resident.bests]) {
            let mut words = vec![0u32; buffer.len()];
            for (site, row) in words.chunks_exact_mut(quads).enumerate() {
                table.unpack(site, 0, 1, bytemuck::cast_slice_mut(row));
            }
            resident.job.write(buffer, &words)?;
        }
        Ok(())
    }

    fn unload(&mut self) -> Result<[Packed; 2]> {
        let (resident, sites) = (&mut self.resident, self.program.graph.sites());
        let mut tables = [(); 2].map(|()| Packed::all_up(sites, resident.quads * QUAD));
        for (table, buffer) in tables.iter_mut().zip([&resident.spins, &resident.bests]) {
            let words = resident.job.read(buffer)?;
            for (site, row) in words.chunks_exact(resident.quads).enumerate() {
                table.pack(site, 0, bytemuck::cast_slice(row));
            }
        }
        Ok(tables)
    }

    fn reorder(&mut self, ancestors: &[usize]) -> Result<()> {
        let resident = &mut self.resident;
        let orders = ancestors
            .as_chunks::<QUAD>()
            .0
            .iter()
            .map(|quad| QuadAccount {
                ancestors: quad.map(|chain| chain as u32),
                ..QuadAccount::zeroed()
            });
        resident
            .job
            .write(&resident.accounts, &Vec::from_iter(orders))?;
        resident.queue_over_sites("gather", Slice::default(), &self.program.graph)?;
        resident.queue_over_sites("adopt", Slice::default(), &self.program.graph)
    }

    fn run(&mut self, task: &Task, accounts: &mut [Account]) -> Result<Vec<Reading>> {
        let (program, resident) = (&self.program, &mut self.resident);
        let opened = accounts
            .chunks(QUAD)
            .enumerate()
            .map(|(nth, quad)| QuadAccount {
                energy: to_wide(quad, |account| account.energy as u64),
                best: to_wide(quad, |account| account.best as u64),
                flips: to_wide(quad, |account| account.flips),
                tariff: task.tariffs[nth * QUAD / BLOCK],
                ..QuadAccount::zeroed()
            });
        resident
            .job
            .write(&resident.accounts, &Vec::from_iter(opened))?;
        let mut slice = Slice {
            seed: task.streams.seed_words(),
            first_chain: task.streams.first_chain,
            ..Slice::default()
        };
        for stretch in 0..task.stretches {
            for step in task.steps(stretch) {
                slice.origin = split(task.dice(&program.graph, step).origin);
                resident.queue_sweep(slice, program)?;
            }
            if task.record {
                resident.queue_over_sites("count", slice, &program.graph)?;
                resident.queue_over_workers("record", slice)?;
                slice.snapshot += 1;
            }
        }
        let closed = resident.job.read(&resident.accounts)?;
        for (chain, account) in accounts.iter_mut().enumerate() {
            let (quad, chain) = (&closed[chain / QUAD], chain % QUAD);
            *account = Account {
                energy: from_wide(&quad.energy, chain) as i64,
                best: from_wide(&quad.best, chain) as i64,
                flips: from_wide(&quad.flips, chain),
            };
        }
        let words = slice.snapshot as usize * accounts.len() * size_of::<Reading>() / 4;
        let words = resident.job.read_part(&resident.scratch, 0..words)?;
        let readings = bytemuck::cast_slice(&words).chunks_exact(size_of::<Reading>());
        Ok(readings.map(bytemuck::pod_read_unaligned).collect())
    }
}

//! The CPU kernels. A spin is a byte, so one cache line holds a site of 64 chains: a *group*.
//! Groups are spread over threads.

mod bonds;
mod field;
mod narrow;
mod pull;
mod wide;

use super::chains::{Account, Engine, Task};
use super::chance::{Dice, QUAD, Tariff};
use super::graph::{Graph, Width};
use super::packed::Packed;
use super::tally::Reading;
use crate::Result;
use crate::ensemble::BLOCK;
use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x64, u16x32};
use narrow::Narrow;
use pull::{Counted, Weighted};
use rayon::prelude::*;
use std::sync::Arc;
use wide::Wide;

const LANES: usize = 64;
const BLOCKS: usize = LANES / BLOCK;
const QUADS: usize = LANES / QUAD;

/// A spin that is down. One that is up is 0.
const DOWN: u8 = 0xff;

/// One site in each chain of a group.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Row([u8; LANES]);

impl Row {
    const UP: Row = Row([0; LANES]);

    #[inline(always)]
    fn load<S: Simd>(&self, simd: S) -> u8x64<S> {
        u8x64::load_array_ref(simd, &self.0)
    }
}

/// A sweep in one width of integer.
trait Kernel: Send + Sync + 'static {
    /// What it works out for a run of sweeps, from a group's temperatures and spins.
    type Prepared;

    fn prepare<S: Simd>(
        &self,
        simd: S,
        graph: &Graph,
        tariffs: [Tariff; BLOCKS],
        rows: &[Row],
    ) -> Self::Prepared;

    /// Visits each site once. `first` is the group's first chain.
    fn sweep<S: Simd>(
        &self,
        simd: S,
        graph: &Graph,
        prepared: &mut Self::Prepared,
        dice: Dice,
        first: usize,
        rows: &mut [Row],
    ) -> Change;
}

/// What a sweep did, as `[chain of the quad][quad]`.
struct Change {
    rises: [[i64; QUADS]; QUAD],
    flips: [[u32; QUADS]; QUAD],
}

impl Change {
    const NONE: Change = Change {
        rises: [[0; QUADS]; QUAD],
        flips: [[0; QUADS]; QUAD],
    };

    fn add_flip(&mut self, lane: usize, rise: i64) {
        self.rises[lane % QUAD][lane / QUAD] += rise;
        self.flips[lane % QUAD][lane / QUAD] += 1;
    }
}

pub struct Lanes {
    graph: Arc<Graph>,
    level: Level,
    kernel: AnyKernel,
    chains: usize,
    /// `[group][site]`. The last group may have lanes to spare, which run and are ignored.
    spins: Vec<Vec<Row>>,
    bests: Vec<Vec<Row>>,
    /// What `reorder` writes to. It is empty until then.
    spare: Vec<Vec<Row>>,
}

enum AnyKernel {
    Counted(Narrow<Counted>),
    Bits8(Narrow<Weighted>),
    Bits16(Wide<i16, 1>),
    Bits32(Wide<i32, 2>),
    Bits64(Wide<i64, 3>),
}

impl Lanes {
    pub fn new(graph: Arc<Graph>, level: Level) -> Lanes {
        Lanes {
            kernel: match graph.width {
                Width::Bits8 => match Counted::new(&graph) {
                    Some(counted) => AnyKernel::Counted(Narrow::new(&graph, counted)),
                    None => AnyKernel::Bits8(Narrow::new(&graph, Weighted::new(&graph))),
                },
                Width::Bits16 => AnyKernel::Bits16(Wide::new(&graph)),
                Width::Bits32 => AnyKernel::Bits32(Wide::new(&graph)),
                Width::Bits64 => AnyKernel::Bits64(Wide::new(&graph)),
            },
            graph,
            level,
            chains: 0,
            spins: Vec::new(),
            bests: Vec::new(),
            spare: Vec::new(),
        }
    }
}

impl Engine for Lanes {
    fn load(&mut self, tables: &[Packed; 2]) -> Result<()> {
        (self.chains, self.spins, self.bests, self.spare) =
            (tables[0].chains, vec![], vec![], vec![]);
        [self.spins, self.bests] = tables.each_ref().map(|table| {
            let group = |nth| {
                let mut rows = vec![Row::UP; self.graph.sites()];
                for (site, row) in rows.iter_mut().enumerate() {
                    table.unpack(site, nth * LANES, DOWN, &mut row.0);
                }
                rows
            };
            let groups = (0..table.chains.div_ceil(LANES)).into_par_iter();
            groups.map(group).collect()
        });
        Ok(())
    }

    fn unload(&mut self) -> Result<[Packed; 2]> {
        Ok([&self.spins, &self.bests].map(|groups| {
            let mut table = Packed::all_up(self.graph.sites(), self.chains);
            for (nth, rows) in groups.iter().enumerate() {
                for (site, row) in rows.iter().enumerate() {
                    table.pack(site, nth * LANES, &row.0);
                }
            }
            table
        }))
    }

    fn reorder(&mut self, ancestors: &[usize]) -> Result<()> {
        (self.spare).resize_with(self.spins.len(), || vec![Row::UP; self.graph.sites()]);
        let groups = self.spare.par_iter_mut().zip(ancestors.par_chunks(LANES));
        groups.for_each(|(rows, ancestors)| {
            dispatch!(self.level, simd => gather(simd, &self.spins, ancestors, rows));
        });
        std::mem::swap(&mut self.spins, &mut self.spare);
        Ok(())
    }

    fn run(&mut self, task: &Task, accounts: &mut [Account]) -> Result<Vec<Reading>> {
        let groups = (self.spins.par_iter_mut().zip(&mut self.bests))
            .zip(accounts.par_chunks_mut(LANES))
            .enumerate();
        let readings = groups.map(|(nth, ((spins, bests), accounts))| {
            let mut group = Group {
                graph: &self.graph,
                first: nth * LANES,
                spins,
                bests,
                accounts,
            };
            match &self.kernel {
                AnyKernel::Counted(kernel) => group.run(self.level, kernel, task),
                AnyKernel::Bits8(kernel) => group.run(self.level, kernel, task),
                AnyKernel::Bits16(kernel) => group.run(self.level, kernel, task),
                AnyKernel::Bits32(kernel) => group.run(self.level, kernel, task),
                AnyKernel::Bits64(kernel) => group.run(self.level, kernel, task),
            }
        });
        let by_group: Vec<Vec<[Reading; LANES]>> = readings.collect();
        let mut readings = Vec::with_capacity(by_group[0].len() * self.chains + LANES);
        for snapshot in 0..by_group[0].len() {
            by_group
                .iter()
                .for_each(|group| readings.extend(&group[snapshot]));
            readings.truncate((snapshot + 1) * self.chains);
        }
        Ok(readings)
    }
}

struct Group<'a> {
    graph: &'a Graph,
    first: usize,
    spins: &'a mut [Row],
    bests: &'a mut [Row],
    accounts: &'a mut [Account],
}

impl Group<'_> {
    fn run(&mut self, level: Level, kernel: &impl Kernel, task: &Task) -> Vec<[Reading; LANES]> {
        let (graph, first) = (self.graph, self.first);
        let tariff =
            |block: usize| task.tariffs[(first / BLOCK + block).min(task.tariffs.len() - 1)];
        let tariffs = std::array::from_fn(tariff);
        let mut prepared =
            dispatch!(level, simd => kernel.prepare(simd, graph, tariffs, self.spins));
        let mut readings = Vec::new();
        for stretch in 0..task.stretches {
            for step in task.steps(stretch) {
                let (dice, spins) = (task.dice(graph, step), &mut *self.spins);
                let change = dispatch!(level, simd => kernel.sweep(simd, graph, &mut prepared, dice, first, spins));
                if let Some(improved) = self.settle(&change) {
                    dispatch!(level, simd => self.keep(simd, &improved));
                }
            }
            if task.record {
                readings.push(dispatch!(level, simd => self.read(simd)));
            }
        }
        readings
    }

    /// Enters a sweep in the accounts. If any chains reached a new best, marks them.
    fn settle(&mut self, change: &Change) -> Option<Row> {
        let mut improved = Row::UP;
        for (lane, account) in self.accounts.iter_mut().enumerate() {
            account.energy += 2 * change.rises[lane % QUAD][lane / QUAD];
            account.flips += u64::from(change.flips[lane % QUAD][lane / QUAD]);
            improved.0[lane] = if account.energy < account.best {
                0xff
            } else {
                0
            };
            account.best = account.best.min(account.energy);
        }
        (improved.0 != Row::UP.0).then_some(improved)
    }

    #[inline(always)]
    fn keep<S: Simd>(&mut self, simd: S, improved: &Row) {
        let improved = improved.load(simd);
        for (best, row) in self.bests.iter_mut().zip(self.spins.iter()) {
            let old = best.load(simd);
            (old ^ ((old ^ row.load(simd)) & improved)).store_array(&mut best.0);
        }
    }

    #[inline(always)]
    fn read<S: Simd>(&self, simd: S) -> [Reading; LANES] {
        let mut readings = [Reading::default(); LANES];
        for (reading, account) in readings.iter_mut().zip(self.accounts.iter()) {
            reading.energy = account.energy;
        }
        // A byte counts up to 255 spins, each of which is −1.
        for rows in self.spins.chunks(255) {
            let (mut downs, mut differing) = (u8x64::splat(simd, 0), u8x64::splat(simd, 0));
            for row in rows {
                let row = row.load(simd);
                let partners: u16x32<S> = row.bitcast::<u16x32<S>>() >> 8;
                downs -= row;
                differing -= row ^ partners.to_bytes();
            }
            let (downs, differing) = (downs.to_array(), differing.to_array());
            for (lane, reading) in readings.iter_mut().enumerate() {
                reading.downs += u32::from(downs[lane]);
                reading.differing += u32::from(differing[lane & !1]);
            }
        }
        readings
    }
}

/// Fills a group with copies of `ancestors`, by one pass for each group that they come from.
#[inline(always)]
fn gather<S: Simd>(simd: S, groups: &[Vec<Row>], ancestors: &[usize], rows: &mut [Row]) {
    let mut sources: Vec<(usize, Row)> = Vec::new();
    for (lane, ancestor) in ancestors.iter().enumerate() {
        let known = sources
            .iter()
            .position(|source| source.0 == ancestor / LANES);
        let nth = known.unwrap_or_else(|| {
            // A pick that is out of range gives 0.
            sources.push((ancestor / LANES, Row([u8::MAX; LANES])));
            sources.len() - 1
        });
        sources[nth].1.0[lane] = (ancestor % LANES) as u8;
    }
    for (nth, (group, picks)) in sources.iter().enumerate() {
        let picks = picks.load(simd);
        for (row, source) in rows.iter_mut().zip(&groups[*group]) {
            let picked = source.load(simd).swizzle_dyn_precise(picks);
            let merged = if nth == 0 {
                picked
            } else {
                picked | row.load(simd)
            };
            merged.store_array(&mut row.0);
        }
    }
}

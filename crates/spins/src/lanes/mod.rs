//! The CPU kernels. One cache line, or half of one, holds a site of 64 chains: a *group*. Groups
//! are spread over threads.

mod bonds;
mod field;
mod group;
mod narrow;
mod pull;
mod site;
mod wide;

use super::chains::{Account, Engine, Task};
use super::chance::{Dice, QUAD, Tariff};
use super::graph::{Graph, Width};
use super::packed::Packed;
use super::tally::Reading;
use fearless_simd::{Level, Simd, dispatch};
use group::Group;
use manychain_base::Result;
use manychain_base::ensemble::BLOCK;
use narrow::Narrow;
use pull::{Counted, Weighted};
use rayon::prelude::*;
use site::Site;
use std::sync::Arc;
use wide::Wide;

const LANES: usize = 64;
const BLOCKS: usize = LANES / BLOCK;
const QUADS: usize = LANES / QUAD;

/// A sweep in one width of integer.
trait Kernel: Send + Sync + 'static {
    type Site: Site;

    /// What it works out from the temperatures of a group's blocks.
    type Prices;

    fn prices(&self, graph: &Graph, tariffs: [Tariff; BLOCKS]) -> Self::Prices;

    /// Visits each site once.
    fn sweep<S: Simd>(
        &self,
        simd: S,
        sweep: Sweep,
        prices: &Self::Prices,
        spins: &mut [Self::Site],
    ) -> Change;
}

/// One sweep of one group.
#[derive(Clone, Copy)]
struct Sweep<'a> {
    graph: &'a Graph,
    dice: Dice,
    first_chain: usize,
    tariffs: &'a [Tariff; BLOCKS],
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
}

impl Sweep<'_> {
    /// Decides, one by one, the lanes that a kernel left open. Each comes with its draw's upper
    /// bytes.
    #[cold]
    #[inline(never)]
    fn decide_exactly(
        self,
        site: usize,
        open: impl Iterator<Item = (usize, [u8; 2])>,
        spins: &mut [impl Site],
        change: &mut Change,
    ) {
        for (lane, upper) in open {
            let rise = self.graph.rise(site, |site| spins[site].is_down(lane));
            let chance = self.tariffs[lane / BLOCK].chance(rise);
            if self
                .dice
                .flips(self.first_chain + lane, site, upper, chance)
            {
                spins[site].flip(lane);
                change.rises[lane % QUAD][lane / QUAD] += rise;
                change.flips[lane % QUAD][lane / QUAD] += 1;
            }
        }
    }
}

/// The fastest kernel that the graph's weights allow.
pub fn engine(graph: &Arc<Graph>, level: Level) -> Box<dyn Engine> {
    match graph.width {
        Width::Bits8 => match Counted::new(graph) {
            Some(counted) => Lanes::boxed(graph, level, Narrow::new(graph, counted)),
            None => Lanes::boxed(graph, level, Narrow::new(graph, Weighted::new(graph))),
        },
        Width::Bits16 => Lanes::boxed(graph, level, Wide::<i16, 1>::new(graph)),
        Width::Bits32 => Lanes::boxed(graph, level, Wide::<i32, 2>::new(graph)),
        Width::Bits64 => Lanes::boxed(graph, level, Wide::<i64, 3>::new(graph)),
    }
}

struct Lanes<K: Kernel> {
    graph: Arc<Graph>,
    level: Level,
    kernel: K,
    chains: usize,
    /// `[group][site]`, with one more site that stays up. The last group may have lanes to spare,
    /// which run and are ignored.
    spins: Vec<Vec<K::Site>>,
    bests: Vec<Vec<K::Site>>,
    /// What `reorder` writes to. It is empty until then.
    spare: Vec<Vec<K::Site>>,
}

impl<K: Kernel> Lanes<K> {
    fn boxed(graph: &Arc<Graph>, level: Level, kernel: K) -> Box<dyn Engine> {
        Box::new(Lanes {
            graph: graph.clone(),
            level,
            kernel,
            chains: 0,
            spins: Vec::new(),
            bests: Vec::new(),
            spare: Vec::new(),
        })
    }
}

impl<K: Kernel> Engine for Lanes<K> {
    fn load(&mut self, tables: &[Packed; 2]) -> Result<()> {
        (self.chains, self.spins, self.bests, self.spare) =
            (tables[0].chains, vec![], vec![], vec![]);
        [self.spins, self.bests] = tables.each_ref().map(|table| {
            let groups = (0..table.chains.div_ceil(LANES)).into_par_iter();
            let group = |nth| group::unpack(self.level, table, nth * LANES, self.graph.sites());
            groups.map(group).collect()
        });
        Ok(())
    }

    fn unload(&mut self) -> Result<[Packed; 2]> {
        let (level, sites) = (self.level, self.graph.sites());
        let chains = self.chains;
        let pack = |groups: &[Vec<K::Site>]| {
            let mut table = Packed::all_up(sites, chains);
            for (nth, spins) in groups.iter().enumerate() {
                group::pack(level, &spins[..sites], nth * LANES, &mut table);
            }
            table
        };
        Ok(rayon::join(|| pack(&self.spins), || pack(&self.bests)).into())
    }

    fn reorder(&mut self, ancestors: &[usize]) -> Result<()> {
        (self.spare).resize_with(self.spins.len(), || {
            vec![K::Site::UP; self.graph.sites() + 1]
        });
        let groups = self.spare.par_iter_mut().zip(ancestors.par_chunks(LANES));
        groups.for_each(|(spins, ancestors)| {
            dispatch!(self.level, simd => group::gather(simd, &self.spins, ancestors, spins));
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
                first_chain: nth * LANES,
                spins,
                bests,
                accounts,
            };
            group.run(self.level, &self.graph, &self.kernel, task)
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

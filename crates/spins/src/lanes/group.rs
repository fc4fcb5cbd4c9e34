//! What happens to a group of 64 chains between sweeps: accounts, snapshots and copies.

use super::site::{DOWN, Row, Site};
use super::{Change, Kernel, LANES, Sweep};
use crate::chains::{Account, Task};
use crate::chance::QUAD;
use crate::graph::Graph;
use crate::packed::Packed;
use crate::tally::Reading;
use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x64, u16x32};
use manychain_base::ensemble::BLOCK;

pub struct Group<'a, T> {
    pub first_chain: usize,
    pub spins: &'a mut [T],
    pub bests: &'a mut [T],
    pub accounts: &'a mut [Account],
}

impl<T: Site> Group<'_, T> {
    pub(super) fn run(
        &mut self,
        level: Level,
        graph: &Graph,
        kernel: &impl Kernel<Site = T>,
        task: &Task,
    ) -> Vec<[Reading; LANES]> {
        let first_chain = self.first_chain;
        let tariffs = &std::array::from_fn(|block| {
            task.tariffs[(first_chain / BLOCK + block).min(task.tariffs.len() - 1)]
        });
        let prices = kernel.prices(graph, *tariffs);
        let mut readings = Vec::new();
        for stretch in 0..task.stretches {
            for step in task.steps(stretch) {
                let dice = task.dice(graph, step);
                let sweep = Sweep {
                    graph,
                    dice,
                    first_chain,
                    tariffs,
                };
                let change =
                    dispatch!(level, simd => kernel.sweep(simd, sweep, &prices, self.spins));
                if let Some(improved) = self.settle(&change) {
                    dispatch!(level, simd => adopt(simd, self.bests, self.spins, &improved));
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
            improved.0[lane] = DOWN * u8::from(account.energy < account.best);
            account.best = account.best.min(account.energy);
        }
        (improved.0 != Row::UP.0).then_some(improved)
    }

    #[inline(always)]
    fn read<S: Simd>(&self, simd: S) -> [Reading; LANES] {
        let mut readings = [Reading::default(); LANES];
        for (reading, account) in readings.iter_mut().zip(self.accounts.iter()) {
            reading.energy = account.energy;
        }
        // A byte counts up to 255 spins, each of which is −1.
        for sites in self.spins.chunks(255) {
            let (mut downs, mut differing) = (u8x64::splat(simd, 0), u8x64::splat(simd, 0));
            for site in sites {
                let spins = site.load(simd);
                let partners: u16x32<S> = spins.bitcast::<u16x32<S>>() >> 8;
                downs -= spins;
                differing -= spins ^ partners.to_bytes();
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

/// Copies the chains that `chosen` marks.
#[inline(always)]
fn adopt<S: Simd, T: Site>(simd: S, spins: &mut [T], source: &[T], chosen: &Row) {
    let chosen = T::new(chosen.load(simd));
    for (site, other) in spins.iter_mut().zip(source) {
        site.adopt(simd, other, &chosen);
    }
}

/// Fills a group with copies of `ancestors`, by one pass for each group that they come from.
#[inline(always)]
pub fn gather<S: Simd, T: Site>(simd: S, groups: &[Vec<T>], ancestors: &[usize], spins: &mut [T]) {
    let mut sources = Vec::from_iter(ancestors.iter().map(|ancestor| ancestor / LANES));
    sources.sort_unstable();
    sources.dedup();
    for source in sources {
        let (mut chosen, mut picks, mut keep_lanes) = (Row::UP, Row::UP, true);
        for (lane, ancestor) in ancestors.iter().enumerate() {
            if ancestor / LANES == source {
                (chosen.0[lane], picks.0[lane]) = (DOWN, (ancestor % LANES) as u8);
                keep_lanes &= ancestor % LANES == lane;
            }
        }
        // Swaps along ladders are such, if the ladders fill whole groups.
        if keep_lanes {
            adopt(simd, spins, &groups[source], &chosen);
            continue;
        }
        let (chosen, picks) = (T::new(chosen.load(simd)), picks.load(simd));
        for (site, other) in spins.iter_mut().zip(&groups[source]) {
            site.adopt(simd, &T::new(other.load(simd).swizzle_dyn(picks)), &chosen);
        }
    }
}

/// The group from the chain `first`.
pub fn unpack<T: Site>(level: Level, table: &Packed, first: usize, sites: usize) -> Vec<T> {
    let (mut spins, mut row) = (vec![T::UP; sites + 1], Row::UP);
    dispatch!(level, simd => for (nth, site) in spins[..sites].iter_mut().enumerate() {
        table.unpack(nth, first, DOWN, &mut row.0);
        *site = T::new(row.load(simd));
    });
    spins
}

pub fn pack(level: Level, spins: &[impl Site], first: usize, table: &mut Packed) {
    dispatch!(level, simd => for (nth, site) in spins.iter().enumerate() {
        table.pack(nth, first, &site.load(simd).to_array());
    });
}

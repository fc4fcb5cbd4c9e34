//! The work on a group of 64 chains between sweeps: running totals, snapshots and copies.

use super::site::{DOWN, Row, Site};
use super::{Change, Kernel, LANES, Sweep};
use crate::acceptance::QUAD;
use crate::chains::{ChainTotals, SweepTask};
use crate::graph::Graph;
use crate::moments::Reading;
use crate::packed::Packed;
use fearless_simd::{Level, Simd, dispatch, prelude::*, u8x64, u16x32};
use manychain_base::ensemble::BLOCK;

pub struct Group<'a, T> {
    pub first_chain: usize,
    pub spins: &'a mut [T],
    pub bests: &'a mut [T],
    pub totals: &'a mut [ChainTotals],
}

impl<T: Site> Group<'_, T> {
    pub(super) fn run(
        &mut self,
        level: Level,
        graph: &Graph,
        kernel: &impl Kernel<Site = T>,
        task: &SweepTask,
    ) -> Vec<[Reading; LANES]> {
        let first_chain = self.first_chain;
        let acceptance = &std::array::from_fn(|block| {
            task.acceptance[(first_chain / BLOCK + block).min(task.acceptance.len() - 1)]
        });
        let thresholds = kernel.thresholds(graph, *acceptance);
        let mut readings = Vec::new();
        for interval in 0..task.intervals {
            for step in task.steps(interval) {
                let rng = task.rng(graph, step);
                let sweep = Sweep {
                    graph,
                    rng,
                    first_chain,
                    acceptance,
                };
                let change =
                    dispatch!(level, simd => kernel.sweep(simd, sweep, &thresholds, self.spins));
                if let Some(improved) = self.add_sweep(&change) {
                    dispatch!(level, simd => blend(simd, self.bests, self.spins, &improved));
                }
            }
            if task.record {
                readings.push(dispatch!(level, simd => self.read(simd)));
            }
        }
        readings
    }

    /// Adds a sweep to the totals. Returns a mask of the chains that reached a new best, if any
    /// did.
    fn add_sweep(&mut self, change: &Change) -> Option<Row> {
        let mut improved = Row::UP;
        for (lane, total) in self.totals.iter_mut().enumerate() {
            total.energy += 2 * change.half_deltas[lane % QUAD][lane / QUAD];
            total.flips += u64::from(change.flips[lane % QUAD][lane / QUAD]);
            improved.0[lane] = DOWN * u8::from(total.energy < total.best);
            total.best = total.best.min(total.energy);
        }
        (improved.0 != Row::UP.0).then_some(improved)
    }

    #[inline(always)]
    fn read<S: Simd>(&self, simd: S) -> [Reading; LANES] {
        let mut readings = [Reading::default(); LANES];
        for (reading, total) in readings.iter_mut().zip(self.totals.iter()) {
            reading.energy = total.energy;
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
fn blend<S: Simd, T: Site>(simd: S, spins: &mut [T], source: &[T], chosen: &Row) {
    let chosen = T::new(chosen.load(simd));
    for (site, other) in spins.iter_mut().zip(source) {
        site.blend(simd, other, &chosen);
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
        // No chain changes its lane in a ladder's swap, if the rungs fill whole groups.
        if keep_lanes {
            blend(simd, spins, &groups[source], &chosen);
            continue;
        }
        let (chosen, picks) = (T::new(chosen.load(simd)), picks.load(simd));
        for (site, other) in spins.iter_mut().zip(&groups[source]) {
            site.blend(simd, &T::new(other.load(simd).swizzle_dyn(picks)), &chosen);
        }
    }
}

/// Unpacks the group that starts at chain `first`.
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

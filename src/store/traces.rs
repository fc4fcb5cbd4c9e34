//! The draws that a run keeps, within a budget of bytes.
//!
//! Every draw is kept while all fit. Past that, the whole traces of the first chains are kept,
//! because diagnostics need length more than numbers. Thinning is the last resort.

use super::summary::Stored;
use crate::ensemble::{BLOCK, Batch, join_chains};
use crate::rng::{Purpose, Streams};
use crate::target::{Kind, Layout, Precision, Target, Variable, scalar_count};
use rayon::prelude::*;
use std::array::from_fn;

/// The size of `draws.zarr` beyond which draws are left out.
pub const DEFAULT_BUDGET: usize = 256 << 20;

/// Traces are thinned rather than have fewer than this.
const MIN_TRACES: usize = 4;

/// Derived values are computed in slabs of about this many, so that they stay in cache.
const SLAB_VALUES: usize = 1 << 19;

/// One `[draw][chain]` table for each scalar of a [`Layout`].
pub struct Traces {
    pub layout: Layout,
    pub precision: Precision,
    pub quantities: Vec<Vec<f64>>,
    /// These lag behind the others until [`Traces::derive`] is called.
    pub derived: Vec<Vec<f64>>,
    pub statistics: Vec<Vec<f64>>,
    /// Draws of one chain that the budget holds.
    capacity: usize,
    chains: usize,
    pub(super) thin: usize,
    /// Snapshots seen, kept or not.
    pub(super) snapshots: usize,
}

/// About how many bytes one draw of one chain takes in the store.
pub(super) fn draw_bytes(layout: &Layout, precision: Precision) -> usize {
    let bytes = |variable: &Variable| match (variable.kind, precision) {
        (Kind::Integer, _) | (_, Precision::F64) => 8 * variable.size(),
        (_, Precision::F32) => 4 * variable.size(),
    };
    let lists = [&layout.quantities, &layout.derived, &layout.statistics];
    lists.into_iter().flatten().map(bytes).sum::<usize>().max(1)
}

fn capacity(layout: &Layout, precision: Precision, budget: usize) -> usize {
    (budget / draw_bytes(layout, precision)).clamp(MIN_TRACES, u32::MAX as usize)
}

impl Traces {
    pub fn new(layout: &Layout, precision: Precision, chains: usize, budget: usize) -> Traces {
        let lists = [&layout.quantities, &layout.derived, &layout.statistics];
        let [quantities, derived, statistics] =
            lists.map(|list| vec![Vec::new(); scalar_count(list)]);
        Traces {
            layout: layout.clone(),
            precision,
            quantities,
            derived,
            statistics,
            capacity: capacity(layout, precision, budget),
            chains,
            thin: 1,
            snapshots: 0,
        }
    }

    /// Puts equally long runs side by side, for as far as their first chains are all there. Each
    /// comes with the number of chains that it ran.
    pub fn join(mut parts: Vec<(Traces, usize)>, budget: usize) -> Traces {
        let incomplete = parts
            .iter()
            .position(|(traces, chains)| traces.chains < *chains);
        parts.truncate(incomplete.map_or(parts.len(), |last| last + 1));
        let first = &parts[0].0;
        let chains = parts.iter().map(|(traces, _)| traces.chains).sum();
        let mut whole = Traces::new(&first.layout, first.precision, chains, budget);
        whole.snapshots = first.snapshots;
        whole.thin = parts
            .iter()
            .map(|(traces, _)| traces.thin)
            .max()
            .unwrap_or(1);
        (parts.iter_mut()).for_each(|(traces, _)| traces.shrink(traces.chains, whole.thin));
        let joined = |tables: fn(&Traces) -> &Vec<Vec<f64>>| {
            let of_scalar = |scalar: usize| {
                join_chains(&Vec::from_iter(
                    parts
                        .iter()
                        .map(|(traces, _)| (&tables(traces)[scalar][..], traces.chains)),
                ))
            };
            (0..tables(&parts[0].0).len()).map(of_scalar).collect()
        };
        whole.quantities = joined(|traces| &traces.quantities);
        whole.statistics = joined(|traces| &traces.statistics);
        whole.make_room(whole.snapshots);
        whole
    }

    /// Moves the draws out.
    pub fn take(&mut self) -> Traces {
        let empty = Traces::new(&Layout::default(), self.precision, self.chains, 0);
        std::mem::replace(self, empty)
    }

    /// Goes back to so many snapshots. Derived values are computed again, in full precision.
    pub fn truncate(&mut self, snapshots: usize) {
        self.snapshots = snapshots;
        let length = self.draws() * self.chains;
        (self.quantities.iter_mut().chain(&mut self.statistics))
            .for_each(|table| table.truncate(length));
        self.derived.iter_mut().for_each(Vec::clear);
    }

    /// The draws that the budget holds, over all chains.
    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// The table of one of the layout's statistics.
    pub fn statistic(&self, name: &str) -> Option<&[f64]> {
        let index = (self.layout.statistics.iter()).position(|variable| variable.name == name)?;
        Some(&self.statistics[index])
    }

    /// The first so many chains are kept.
    pub fn chains(&self) -> usize {
        self.chains
    }

    /// Draws kept of each chain.
    pub fn draws(&self) -> usize {
        self.snapshots.div_ceil(self.thin)
    }

    /// A snapshot is kept if its number, from 0, is a multiple of this.
    pub fn thin(&self) -> usize {
        self.thin
    }

    pub fn stored(&self) -> Stored {
        Stored {
            chains: self.chains,
            draws: self.draws(),
            thin: self.thin,
            ..Stored::default()
        }
    }

    /// Drops what will not fit once each chain has taken `snapshots` in all.
    pub fn make_room(&mut self, snapshots: usize) {
        let mut thin = self.thin;
        while snapshots.div_ceil(thin) > self.capacity / MIN_TRACES {
            thin *= 2;
        }
        let draws = snapshots.div_ceil(thin);
        self.shrink(self.chains.min(self.capacity / draws.max(1)), thin);
        for table in self.quantities.iter_mut().chain(&mut self.statistics) {
            table.reserve_exact((draws * self.chains).saturating_sub(table.len()));
        }
    }

    fn shrink(&mut self, chains: usize, thin: usize) {
        if (chains, thin) == (self.chains, self.thin) {
            return;
        }
        let (old_chains, skip) = (self.chains, thin / self.thin);
        for table in (self.quantities.iter_mut())
            .chain(&mut self.derived)
            .chain(&mut self.statistics)
        {
            let rows = table.chunks_exact(old_chains).step_by(skip);
            *table = rows.flat_map(|row| &row[..chains]).copied().collect();
        }
        (self.chains, self.thin) = (chains, thin);
    }

    /// Takes a batch that traced [`Traces::chains`] chains.
    pub fn add(&mut self, batch: &Batch) {
        let first = self.snapshots.next_multiple_of(self.thin) - self.snapshots;
        for (tables, values) in [
            (&mut self.quantities, &batch.draws),
            (&mut self.statistics, &batch.statistics),
        ] {
            let scalars = tables.len();
            for (scalar, table) in tables.iter_mut().enumerate() {
                for snapshot in (first..batch.snapshots).step_by(self.thin) {
                    let start = (snapshot * scalars + scalar) * self.chains;
                    table.extend_from_slice(&values[start..][..self.chains]);
                }
            }
        }
        self.snapshots += batch.snapshots;
    }

    /// Computes the derived values that are still missing. A draw for which the target fails
    /// gets NaN, so that the run is not lost. Returns the first failure's message.
    pub fn derive(&mut self, target: &dyn Target, streams: Streams) -> Option<String> {
        let (done, width) = (self.derived.first()?.len(), self.derived.len());
        let total = self.draws() * self.chains;
        let slab_blocks = (SLAB_VALUES / BLOCK / width).max(rayon::current_num_threads());
        let mut slab = Vec::new();
        let mut failure = None;
        for table in &mut self.derived {
            table.reserve_exact(total - done);
        }
        for start in (done..total).step_by(slab_blocks * BLOCK) {
            let end = total.min(start + slab_blocks * BLOCK);
            slab.resize((end - start).div_ceil(BLOCK) * width, [0.0; BLOCK]);
            let slab_failure = (slab.par_chunks_mut(width).enumerate())
                .map(|(block, values)| {
                    // The last block repeats the last draw.
                    let draws = from_fn(|lane| (start + block * BLOCK + lane).min(end - 1));
                    self.derive_block(target, streams, draws, values)
                })
                .reduce(|| None, Option::or);
            failure = failure.or(slab_failure);
            let tables = self.derived.par_iter_mut().enumerate().with_min_len(64);
            tables.for_each(|(scalar, table)| {
                for block in slab[scalar..].iter().step_by(width) {
                    table.extend_from_slice(&block[..BLOCK.min(end - table.len())]);
                }
            });
        }
        failure
    }

    fn derive_block(
        &self,
        target: &dyn Target,
        streams: Streams,
        draws: [usize; BLOCK],
        values: &mut [[f64; BLOCK]],
    ) -> Option<String> {
        let quantities = Vec::from_iter(
            self.quantities
                .iter()
                .map(|table| draws.map(|at| table[at])),
        );
        let seeds = draws.map(|at| {
            let snapshot = (at / self.chains * self.thin) as u64;
            let mut stream = streams.chain(Purpose::Derived, at % self.chains, snapshot);
            u64::from(stream.bits()) << 32 | u64::from(stream.bits())
        });
        let is_done = target.derive_block(&quantities, seeds, values);
        let mut failure = None;
        for lane in (0..BLOCK).filter(|&lane| !is_done[lane]) {
            let draw = Vec::from_iter(quantities.iter().map(|row| row[lane]));
            let mut own = vec![0.0; values.len()];
            if let Err(error) = target.derive(&draw, seeds[lane], &mut own) {
                own.fill(f64::NAN);
                failure.get_or_insert_with(|| error.to_string());
            }
            (values.iter_mut().zip(own)).for_each(|(row, x)| row[lane] = x);
        }
        failure
    }
}

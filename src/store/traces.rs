//! The draws that a run keeps, within a budget of bytes.
//!
//! Every draw is kept while all fit. Past that, the whole traces of the first chains are kept,
//! because diagnostics need length more than numbers. Thinning is the last resort.

use super::summary::Stored;
use crate::ensemble::Batch;
use crate::rng::{Purpose, Streams};
use crate::target::{Kind, Layout, Precision, Target, Variable, scalar_count};
use rayon::prelude::*;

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
    thin: usize,
    /// Snapshots seen, kept or not.
    snapshots: usize,
}

impl Traces {
    pub fn new(layout: &Layout, precision: Precision, chains: usize, budget: usize) -> Traces {
        let bytes = |variable: &Variable| match (variable.kind, precision) {
            (Kind::Integer, _) | (_, Precision::F64) => 8 * variable.size(),
            (_, Precision::F32) => 4 * variable.size(),
        };
        let lists = [&layout.quantities, &layout.derived, &layout.statistics];
        let draw_bytes: usize = lists.into_iter().flatten().map(bytes).sum();
        let [quantities, derived, statistics] =
            lists.map(|list| vec![Vec::new(); scalar_count(list)]);
        Traces {
            layout: layout.clone(),
            precision,
            quantities,
            derived,
            statistics,
            capacity: (budget / draw_bytes.max(1)).clamp(MIN_TRACES, u32::MAX as usize),
            chains,
            thin: 1,
            snapshots: 0,
        }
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
        let chains = self.chains.min(self.capacity / draws.max(1));
        if (chains, thin) != (self.chains, self.thin) {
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
        for table in self.quantities.iter_mut().chain(&mut self.statistics) {
            table.reserve_exact((draws * chains).saturating_sub(table.len()));
        }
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
        let slab_rows = (SLAB_VALUES / width).max(16);
        let mut slab = Vec::new();
        let mut failure = None;
        for table in &mut self.derived {
            table.reserve_exact(total - done);
        }
        for start in (done..total).step_by(slab_rows) {
            slab.resize(slab_rows.min(total - start) * width, 0.0);
            let slab_failure = (slab.par_chunks_mut(width).enumerate())
                .map_init(Vec::new, |draw, (row, values)| {
                    self.derive_one(target, streams, start + row, draw, values)
                })
                .reduce(|| None, Option::or);
            failure = failure.or(slab_failure);
            (self.derived.par_iter_mut().enumerate().with_min_len(64))
                .for_each(|(scalar, table)| table.extend(slab[scalar..].iter().step_by(width)));
        }
        failure
    }

    fn derive_one(
        &self,
        target: &dyn Target,
        streams: Streams,
        index: usize,
        draw: &mut Vec<f64>,
        values: &mut [f64],
    ) -> Option<String> {
        draw.clear();
        draw.extend(self.quantities.iter().map(|table| table[index]));
        let snapshot = (index / self.chains * self.thin) as u64;
        let mut stream = streams.chain(Purpose::Derived, index % self.chains, snapshot);
        let seed = u64::from(stream.bits()) << 32 | u64::from(stream.bits());
        let failure = target.derive(draw, seed, values).err()?;
        values.fill(f64::NAN);
        Some(failure.to_string())
    }
}

//! Turns the kernels' integer readings into a segment's moments.

use super::graph::Graph;
use bytemuck::{Pod, Zeroable};
use manychain_base::ensemble::{BLOCK, Batch, Record};
use manychain_base::rng::{Purpose, Streams};

pub const QUANTITIES: [&str; 4] = [
    "energy",
    "magnetization",
    "abs_magnetization",
    "magnetization_squared",
];

/// One snapshot of one chain.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Reading {
    /// In units.
    pub energy: i64,
    /// Spins that are down.
    pub downs: u32,
    /// Spins that differ from those of its partner. Chains 2k and 2k + 1 are partners.
    pub differing: u32,
}

/// A segment's snapshots so far. Its tables are `[quantity][chain]`.
pub struct SegmentMoments<'a> {
    graph: &'a Graph,
    streams: Streams,
    traced: usize,
    batch: Batch,
}

impl<'a> SegmentMoments<'a> {
    pub fn new(graph: &'a Graph, streams: Streams, chains: usize, record: Option<Record>) -> Self {
        let zeros = vec![0.0; record.map_or(0, |_| QUANTITIES.len() * chains)];
        SegmentMoments {
            graph,
            streams,
            traced: record.map_or(0, |record| record.traced),
            batch: Batch {
                means: zeros.clone(),
                squares: zeros.clone(),
                last: zeros,
                ..Batch::default()
            },
        }
    }

    pub fn add(&mut self, step: u64, readings: &[Reading]) {
        let (graph, batch, chains) = (self.graph, &mut self.batch, readings.len());
        for (first, block) in (0..).step_by(BLOCK).zip(readings.chunks(BLOCK)) {
            // Without fields, a state and its mirror image are equally likely. A snapshot takes
            // either at random, so that an ordered chain need not cross between them by itself.
            let mirrored = match graph.symmetric {
                true => self.streams.chain(Purpose::Derived, first, step).bits(),
                false => 0,
            };
            for (lane, reading) in block.iter().enumerate() {
                let sign = 1 - 2 * i64::from(mirrored >> lane & 1);
                let total = (sign * (graph.sites() as i64 - 2 * i64::from(reading.downs))) as f64;
                let energy = graph.energy(reading.energy);
                let values = [energy, total, total.abs(), total * total];
                for (quantity, value) in values.into_iter().enumerate() {
                    batch.last[quantity * chains + first + lane] = value;
                }
            }
        }
        batch.snapshots += 1;
        // Welford's update.
        let weight = 1.0 / batch.snapshots as f64;
        for ((mean, squares), value) in
            (batch.means.iter_mut().zip(&mut batch.squares)).zip(&batch.last)
        {
            let offset = value - *mean;
            *mean += weight * offset;
            *squares += offset * (value - *mean);
        }
        for quantity in batch.last.chunks(chains) {
            batch.draws.extend_from_slice(&quantity[..self.traced]);
        }
    }

    pub fn into_batch(self) -> Batch {
        match self.batch.snapshots {
            0 => Batch::default(),
            _ => self.batch,
        }
    }
}

//! Turns the kernels' integer readings into a leg's moments, and sums the replica overlaps.

use super::graph::Graph;
use crate::ensemble::{BLOCK, Batch, Record, State};
use crate::rng::{Purpose, Streams};
use crate::{Error, Result};
use bytemuck::{Pod, Zeroable};
use std::collections::BTreeMap;

pub const QUANTITIES: [&str; 4] = [
    "energy",
    "magnetization",
    "abs_magnetization",
    "magnetization_squared",
];

/// The name of [`Overlaps`] among a state's sums.
const OVERLAPS: &str = "overlaps";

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

/// A leg's snapshots so far. Its tables are `[quantity][chain]`.
pub struct Tally<'a> {
    graph: &'a Graph,
    streams: Streams,
    traced: usize,
    batch: Batch,
}

impl<'a> Tally<'a> {
    pub fn new(graph: &'a Graph, streams: Streams, chains: usize, record: Option<Record>) -> Self {
        let zeros = vec![0.0; record.map_or(0, |_| QUANTITIES.len() * chains)];
        Tally {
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
                let values = [
                    graph.energy(reading.energy),
                    total,
                    total.abs(),
                    total * total,
                ];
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

/// For each pair of partners: Σ1, Σq, Σq² and Σq⁴ over the snapshots, where q = Σ sᵢs'ᵢ / N.
/// Without fields q has no sign of its own, and |q| stands for it.
///
/// It is no quantity of a chain, because error bars take chains to be independent.
#[derive(Default)]
pub struct Overlaps(pub Vec<[f64; 4]>);

impl Overlaps {
    pub fn add(&mut self, graph: &Graph, readings: &[Reading]) {
        self.0.resize(readings.len() / 2, [0.0; 4]);
        for (sums, reading) in self.0.iter_mut().zip(readings.iter().step_by(2)) {
            let signed = 1.0 - 2.0 * f64::from(reading.differing) / graph.sites() as f64;
            let overlap = if graph.symmetric {
                signed.abs()
            } else {
                signed
            };
            let square = overlap * overlap;
            for (sum, term) in sums.iter_mut().zip([1.0, overlap, square, square * square]) {
                *sum += term;
            }
        }
    }

    pub fn to_sums(&self) -> BTreeMap<String, Vec<u64>> {
        let bits = self.0.as_flattened().iter().map(|sum| sum.to_bits());
        BTreeMap::from([(OVERLAPS.to_owned(), bits.collect())])
    }

    pub fn from_state(state: &State) -> Result<Overlaps> {
        let bits = state.sums.get(OVERLAPS).map_or(&[][..], Vec::as_slice);
        if !bits.is_empty() && bits.len() != 4 * (state.chains / 2) {
            return Err(Error::Input(format!(
                "the saved overlaps are not those of {} chains",
                state.chains
            )));
        }
        let pairs = bits.as_chunks::<4>().0.iter();
        Ok(Overlaps(
            pairs.map(|sums| sums.map(f64::from_bits)).collect(),
        ))
    }
}

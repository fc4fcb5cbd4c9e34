//! The bonds of each site, laid out for the innermost loop.

use crate::spins::graph::Graph;
use std::marker::PhantomData;
use std::ops::Range;

/// Bonds that each point into a table of `T`, and carry a weight `W`. They come in runs of `RUN`,
/// so that their loop has no remainder.
pub struct Bonds<T, W, const RUN: usize> {
    /// The first run of each site, and then the number of runs.
    starts: Vec<u32>,
    runs: Vec<Run<W, RUN>>,
    /// No bond points beyond this entry.
    last_entry: usize,
    table: PhantomData<T>,
}

struct Run<W, const RUN: usize> {
    /// Where each bond's entry is, in bytes.
    offsets: [u32; RUN],
    weights: [W; RUN],
}

impl<T, W: Copy + Default, const RUN: usize> Bonds<T, W, RUN> {
    /// `bond` gives the entry and the weight for a neighbour and its coupling. A site's last run
    /// is filled with bonds of no weight to the entry `blank`.
    pub fn new(graph: &Graph, blank: usize, bond: impl Fn(usize, i64) -> (usize, W)) -> Self {
        let offset = |entry: usize| {
            u32::try_from(entry * size_of::<T>()).expect("a problem has at most 2²⁴ sites")
        };
        let count = (0..graph.sites()).map(|site| graph.bonds(site).len().div_ceil(RUN));
        let (mut starts, mut runs) = (vec![0], Vec::with_capacity(count.sum()));
        let mut last_entry = blank;
        for site in 0..graph.sites() {
            let neighbours = graph.neighbours[graph.bonds(site)].chunks(RUN);
            for (neighbours, couplings) in
                neighbours.zip(graph.couplings[graph.bonds(site)].chunks(RUN))
            {
                let mut run = Run {
                    offsets: [offset(blank); RUN],
                    weights: [W::default(); RUN],
                };
                for (nth, (&other, &coupling)) in neighbours.iter().zip(couplings).enumerate() {
                    let (entry, weight) = bond(other as usize, coupling);
                    (run.offsets[nth], run.weights[nth]) = (offset(entry), weight);
                    last_entry = last_entry.max(entry);
                }
                runs.push(run);
            }
            starts.push(runs.len() as u32);
        }
        Bonds {
            starts,
            runs,
            last_entry,
            table: PhantomData,
        }
    }

    /// For each site, the entries and weights of each of its runs.
    #[inline(always)]
    pub fn of<'a>(
        &'a self,
        sites: Range<usize>,
        table: &'a [T],
    ) -> impl Iterator<Item = impl Iterator<Item = ([&'a T; RUN], &'a [W; RUN])>> {
        assert!(self.last_entry < table.len());
        let runs = &self.runs[..];
        let entry = |offset: u32| {
            // SAFETY: an offset is that of a whole entry, no later than `last_entry`. Checking
            // each would double the work of the loop.
            unsafe { &*table.as_ptr().byte_add(offset as usize) }
        };
        (self.starts[sites.start..=sites.end].windows(2)).map(move |ends| {
            (runs[ends[0] as usize..ends[1] as usize].iter())
                .map(move |run| (run.offsets.map(entry), &run.weights))
        })
    }
}

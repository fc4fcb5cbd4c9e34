//! The bonds of each site, laid out for the innermost loop.

use crate::graph::Graph;
use std::marker::PhantomData;
use std::ops::Range;

/// Bonds to sites of type `T`, each with a weight `W`. They come in runs of `RUN`, so that their
/// loop has no remainder. A site's last run is padded with zero-weight bonds to a dummy site after
/// the last, which is always up.
pub struct Bonds<T, W, const RUN: usize> {
    /// The first run of each site, and then the number of runs.
    starts: Vec<u32>,
    runs: Vec<Run<W, RUN>>,
    form: PhantomData<T>,
}

struct Run<W, const RUN: usize> {
    /// Where each neighbour is, in bytes.
    offsets: [u32; RUN],
    weights: [W; RUN],
}

impl<T, W: Copy + Default, const RUN: usize> Bonds<T, W, RUN> {
    pub fn new(graph: &Graph, weight: impl Fn(i64) -> W) -> Self {
        // With at most 2²⁴ sites, this fits.
        let offset = |site: usize| (site.min(graph.sites()) * size_of::<T>()) as u32;
        let (mut starts, mut runs) = (vec![0], Vec::new());
        for site in 0..graph.sites() {
            for (nth, bond) in graph.bonds(site).enumerate() {
                if nth % RUN == 0 {
                    runs.push(Run {
                        offsets: [offset(graph.sites()); RUN],
                        weights: [W::default(); RUN],
                    });
                }
                let run = &mut runs[starts[site] as usize + nth / RUN];
                run.offsets[nth % RUN] = offset(graph.neighbours[bond] as usize);
                run.weights[nth % RUN] = weight(graph.couplings[bond]);
            }
            starts.push(runs.len() as u32);
        }
        Bonds {
            starts,
            runs,
            form: PhantomData,
        }
    }

    /// For each of `sites`, the neighbours and weights of each of its runs.
    #[inline(always)]
    pub fn of<'a>(
        &'a self,
        sites: Range<usize>,
        spins: &'a [T],
    ) -> impl Iterator<Item = impl Iterator<Item = ([&'a T; RUN], &'a [W; RUN])>> {
        assert!(spins.len() == self.starts.len());
        let runs = &self.runs[..];
        let neighbour = |offset: u32| {
            // SAFETY: an offset is that of a site or of the one past the last, and `spins` holds
            // all of those. Checking each would double the work of the loop.
            unsafe { &*spins.as_ptr().byte_add(offset as usize) }
        };
        (self.starts[sites.start..=sites.end].windows(2)).map(move |ends| {
            (runs[ends[0] as usize..ends[1] as usize].iter())
                .map(move |run| (run.offsets.map(neighbour), &run.weights))
        })
    }
}

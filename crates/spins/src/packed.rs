//! Spins as a saved state holds them: one bit each, set if the spin is down.

use super::graph::Graph;
use fearless_simd::{Level, Simd, dispatch, i64x8, prelude::*};
use manychain_base::ensemble::{BLOCK, State};
use manychain_base::rng::{Purpose, Streams};
use manychain_base::{Error, Result};
use rayon::prelude::*;

/// A `[word][chain]` table, with 32 sites in a word.
#[derive(Clone, Debug, PartialEq)]
pub struct Packed {
    pub words: Vec<u32>,
    pub chains: usize,
}

impl Packed {
    pub fn all_up(sites: usize, chains: usize) -> Packed {
        let words = vec![0; sites.div_ceil(32) * chains];
        Packed { words, chains }
    }

    pub fn random(sites: usize, chains: usize, streams: Streams) -> Packed {
        let mut packed = Packed::all_up(sites, chains);
        let open = |chain| streams.chain(Purpose::Start, chain, 0);
        let mut streams: Vec<_> = (0..chains).map(open).collect();
        for (nth, row) in packed.words.chunks_exact_mut(chains).enumerate() {
            let spare = (32 * (nth + 1)).saturating_sub(sites);
            for (word, stream) in row.iter_mut().zip(&mut streams) {
                *word = stream.bits() >> spare;
            }
        }
        packed
    }

    /// The chains' present spins, and the best that each has held.
    pub fn from_state(graph: &Graph, state: &State) -> Result<[Packed; 2]> {
        let (chains, length) = (state.chains, state.integers.len());
        let whole_blocks = chains > 0 && chains.is_multiple_of(BLOCK);
        if !whole_blocks || chains.checked_mul(2 * graph.sites().div_ceil(32)) != Some(length) {
            return Err(Error::Input(format!(
                "the saved state is not that of {chains} chains of {} spins",
                graph.sites()
            )));
        }
        let halves: [&[u32]; 2] = state.integers.split_at(length / 2).into();
        Ok(halves.map(|half| Packed {
            words: half.to_vec(),
            chains,
        }))
    }

    pub fn is_down(&self, site: usize, chain: usize) -> bool {
        self.words[site / 32 * self.chains + chain] >> (site % 32) & 1 == 1
    }

    /// Writes `down` or 0 for one site of the chains from `first`.
    #[inline(always)]
    pub fn unpack(&self, site: usize, first: usize, down: u8, bytes: &mut [u8]) {
        let words = &self.words[site / 32 * self.chains..][first..self.chains];
        let bit = 1 << (site % 32);
        for (byte, word) in bytes.iter_mut().zip(words) {
            *byte = if word & bit == 0 { 0 } else { down };
        }
    }

    /// The reverse of [`Packed::unpack`], for spins that are up so far.
    #[inline(always)]
    pub fn pack(&mut self, site: usize, first: usize, bytes: &[u8]) {
        let words = &mut self.words[site / 32 * self.chains..][first..self.chains];
        for (word, byte) in words.iter_mut().zip(bytes) {
            *word |= u32::from(byte & 1) << (site % 32);
        }
    }

    /// Each chain's energy, in units.
    pub fn energies(&self, graph: &Graph) -> Vec<i64> {
        let block =
            |nth| dispatch!(Level::new(), simd => self.block_energies(simd, graph, nth * BLOCK));
        let blocks = (0..self.chains / BLOCK).into_par_iter();
        blocks.flat_map_iter(block).collect()
    }

    #[inline(always)]
    fn block_energies<S: Simd>(&self, simd: S, graph: &Graph, first: usize) -> [i64; BLOCK] {
        // For each site, one bit for each chain.
        let mut downs = vec![0u16; graph.sites()];
        let rows = self.words.chunks_exact(self.chains);
        for (row, downs) in rows.zip(downs.chunks_mut(32)) {
            for (bit, down) in downs.iter_mut().enumerate() {
                for (lane, word) in row[first..first + BLOCK].iter().enumerate() {
                    *down |= ((word >> bit & 1) as u16) << lane;
                }
            }
        }
        // The sum of all terms as if every spin were up, and of those that each chain negates.
        let (mut all_up, mut negated) = (0, [i64x8::splat(simd, 0); 2]);
        for (site, &down) in downs.iter().enumerate() {
            let field = (graph.fields[site], down);
            let other = |bond: usize| graph.neighbours[bond] as usize;
            let earlier = graph.bonds(site).filter(|&bond| other(bond) < site);
            let couplings = earlier.map(|bond| (graph.couplings[bond], down ^ downs[other(bond)]));
            for (weight, chains) in couplings.chain([field]) {
                all_up += weight;
                for (sum, byte) in negated.iter_mut().zip(chains.to_le_bytes()) {
                    *sum += i64x8::load_array_ref(simd, &MASKS[usize::from(byte)]) & weight;
                }
            }
        }
        std::array::from_fn(|lane| all_up - 2 * negated[lane / 8][lane % 8])
    }
}

/// Each bit of each byte, spread over a word.
static MASKS: [[i64; 8]; 256] = {
    let (mut masks, mut nth) = ([[0; 8]; 256], 0);
    while nth < 8 * 256 {
        masks[nth / 8][nth % 8] = -((nth as i64 / 8) >> (nth % 8) & 1);
        nth += 1;
    }
    masks
};

//! The sweep for small integer weights, wholly in bytes: 64 chains in each instruction.
//!
//! A site's weights, at most 255 in all, split into those that favour its present spin (`holding`)
//! and those that favour a flip (`pushing`). ΔE / 2 is their difference, and its threshold comes
//! from a table in registers.
//!
//! Sites are taken in *batches* that hold no two neighbours. Three short loops, each of which fits
//! in a core's registers, make a batch's draws, sum its fields and decide its flips.

use super::narrow_field::{FieldSum, Repeated};
use super::site::{Row, Site};
use super::{BLOCKS, Change, Kernel, LANES, QUADS, Sweep};
use crate::acceptance::{AcceptanceTable, QUAD};
use crate::graph::Graph;
use fearless_simd::{Simd, i8x64, i32x16, prelude::*, u8x64, u16x32, u32x16};
use manychain_base::ensemble::BLOCK;

/// A byte shuffle looks up this many entries, from a table of its own for each block.
const PAGE: usize = 16;

/// Flipping this bit lets a signed comparison order unsigned bytes.
const SIGN: u8 = 0x80;

const MAX_BATCH_SITES: usize = 16;

pub struct Narrow<P> {
    field_sum: P,
    bounds: Vec<FieldBound>,
    /// The length of each batch.
    batches: Vec<u8>,
}

/// Scratch space for each site of a batch.
struct BatchScratch {
    downward: [Row; MAX_BATCH_SITES],
    /// The draws' first and second bytes, with [`SIGN`] flipped.
    draws: [[Row; 2]; MAX_BATCH_SITES],
    /// The lanes whose draws equal their thresholds in the upper 16 bits.
    ties: [Row; MAX_BATCH_SITES],
}

/// The first and second bytes of 16 thresholds, with [`SIGN`] flipped.
type Page = [Row; 2];

/// ΔE / 2 has the parity of its site's field bound, so each parity has a table of every second
/// value.
pub struct ByteThresholds {
    /// `[page][parity]`. Entry i is for ΔE / 2 = 2i − parity.
    pages: Vec<[Page; 2]>,
}

/// The sum of the absolute values of a site's weights.
struct FieldBound {
    whole: Repeated,
    /// Rounded up.
    half: Repeated,
    is_odd: bool,
}

impl<P> Narrow<P> {
    pub fn new(graph: &Graph, field_sum: P) -> Narrow<P> {
        let bounds = (0..graph.sites()).map(|site| graph.field_bound(site));
        let bounds = bounds.map(|field_bound| FieldBound {
            whole: Repeated::new(field_bound),
            half: Repeated::new((field_bound + 1) / 2),
            is_odd: field_bound % 2 == 1,
        });
        let mut batches = Vec::new();
        for strip in graph.order.strips() {
            let mut start = strip.start;
            for site in strip.clone() {
                let mut others = graph.neighbours[graph.bonds(site)].iter();
                let is_bound = others.any(|&other| (start..site).contains(&(other as usize)));
                if is_bound || site - start == MAX_BATCH_SITES {
                    batches.push((site - start) as u8);
                    start = site;
                }
            }
            batches.push((strip.end - start) as u8);
        }
        Narrow {
            batches,
            field_sum,
            bounds: bounds.collect(),
        }
    }
}

impl ByteThresholds {
    fn new(graph: &Graph, acceptance: [AcceptanceTable; BLOCKS]) -> ByteThresholds {
        let page = |first: i64| {
            let mut page = [Row::UP; 2];
            for lane in 0..LANES {
                let threshold =
                    acceptance[lane / BLOCK].threshold(first + 2 * (lane % PAGE) as i64);
                [page[0].0[lane], page[1].0[lane], _, _] =
                    threshold.to_be_bytes().map(|byte| byte ^ SIGN);
            }
            page
        };
        let mut pages = Vec::new();
        for start in (0..=graph.max_field + 1).step_by(2 * PAGE) {
            let both = [page(start), page(start - 1)];
            pages.push(both);
            // Stop once the last entry is zero. It stands for all larger changes of energy.
            let ends = |row: &Row| row.0.chunks(PAGE).all(|table| table[PAGE - 1] == SIGN);
            if both.as_flattened().iter().all(ends) {
                break;
            }
        }
        ByteThresholds { pages }
    }

    /// Flips the spins of a batch. Ties are only marked. Returns whether there were any.
    #[inline(always)]
    fn decide<S: Simd, T: Site, const PAGED: bool>(
        &self,
        simd: S,
        bounds: &[FieldBound],
        scratch: &mut BatchScratch,
        spins: &mut [T],
        sums: &mut StripSums<S>,
    ) -> bool {
        let mut tied = u8x64::splat(simd, 0);
        for (nth, (field_bound, site)) in (0..MAX_BATCH_SITES).zip(bounds.iter().zip(spins)) {
            let (own, downward) = (site.load(simd), scratch.downward[nth].load(simd));
            let upward = field_bound.whole.splat(simd) - downward;
            let swap = (upward ^ downward) & own;
            let (holding, pushing) = (upward ^ swap, downward ^ swap);

            let entries = field_bound.half.splat(simd).saturating_sub(pushing);
            let [high_limit, low_limit] =
                self.look_up::<S, PAGED>(simd, field_bound.is_odd, entries);
            let high: i8x64<S> = scratch.draws[nth][0].load(simd).bitcast();
            let low: i8x64<S> = scratch.draws[nth][1].load(simd).bitcast();
            // No threshold is so near 2³² that this carry overflows.
            let flips = high.simd_lt(high_limit - low.simd_lt(low_limit).to_vector());
            let ties = high.simd_eq(high_limit) & low.simd_eq(low_limit);
            let (flips, ties) = (flips.to_vector().to_bytes(), ties.to_vector().to_bytes());
            scratch.ties[nth] = Row::new(ties);
            tied |= ties;

            *site = T::new(own ^ flips);
            let gained: u16x32<S> = (holding & flips).bitcast();
            let lost: u16x32<S> = (pushing & flips).bitcast();
            sums.pairs += gained - lost;
            sums.odds += (gained >> 8) - (lost >> 8);
            sums.flips -= flips;
        }
        tied.simd_ne(0).any_true()
    }

    /// The first two bytes of each lane's threshold.
    #[inline(always)]
    fn look_up<S: Simd, const PAGED: bool>(
        &self,
        simd: S,
        is_odd: bool,
        mut entries: u8x64<S>,
    ) -> [i8x64<S>; 2] {
        let (last, parity) = (u8x64::splat(simd, PAGE as u8 - 1), usize::from(is_odd));
        let [high, low] = &self.pages[0][parity];
        let mut found = [
            high.load(simd).swizzle_dyn_within_blocks(entries.min(last)),
            low.load(simd).swizzle_dyn_within_blocks(entries.min(last)),
        ];
        for page in if PAGED { &self.pages[1..] } else { &[] } {
            let within = entries.simd_le(last);
            entries = entries.saturating_sub(PAGE as u8);
            for (found, table) in found.iter_mut().zip(&page[parity]) {
                let table = table.load(simd);
                let further = table.swizzle_dyn_within_blocks(entries.min(last));
                *found = within.select(*found, further);
            }
        }
        [found[0].bitcast(), found[1].bitcast()]
    }
}

impl<P: FieldSum> Kernel for Narrow<P> {
    type Site = P::Site;
    type Thresholds = ByteThresholds;

    fn thresholds(&self, graph: &Graph, acceptance: [AcceptanceTable; BLOCKS]) -> ByteThresholds {
        ByteThresholds::new(graph, acceptance)
    }

    #[inline(always)]
    fn sweep<S: Simd>(
        &self,
        simd: S,
        sweep: Sweep,
        tables: &ByteThresholds,
        spins: &mut [P::Site],
    ) -> Change {
        let (mut totals, mut change) = (SweepSums::new(simd), Change::NONE);
        let scratch = &mut BatchScratch {
            downward: [Row::UP; _],
            draws: [[Row::UP; 2]; _],
            ties: [Row::UP; _],
        };
        let mut lengths = self.batches.iter().map(|&length| usize::from(length));
        for mut strip in sweep.graph.order.strips() {
            let mut stream = sweep.rng.of_quads(simd, sweep.first_chain, strip.start);
            let mut sums = StripSums::new(simd);
            while !strip.is_empty()
                && let Some(length) = lengths.next()
            {
                let batch = strip.start..strip.start + length;
                strip.start = batch.end;
                for [high, low] in &mut scratch.draws[..length] {
                    *high = Row::new(stream.bits().to_bytes() ^ SIGN);
                    *low = Row::new(stream.bits().to_bytes() ^ SIGN);
                }
                self.field_sum
                    .sum(simd, batch.clone(), spins, &mut scratch.downward);
                let (bounds, own) = (&self.bounds[batch.clone()], &mut spins[batch.clone()]);
                let tied = match tables.pages.len() {
                    1 => tables.decide::<S, _, false>(simd, bounds, scratch, own, &mut sums),
                    _ => tables.decide::<S, _, true>(simd, bounds, scratch, own, &mut sums),
                };
                if tied {
                    for (nth, site) in batch.enumerate() {
                        if scratch.ties[nth].0 != Row::UP.0 {
                            sweep.decide_exactly(site, scratch.ties(nth), spins, &mut change);
                        }
                    }
                }
            }
            totals.add(sums);
        }
        totals.add_to(change)
    }
}

impl BatchScratch {
    /// Each tied lane of a site, and its draw.
    fn ties(&self, nth: usize) -> impl Iterator<Item = (usize, [u8; 2])> {
        let lanes = (0..LANES).filter(move |&lane| self.ties[nth].is_down(lane));
        lanes.map(move |lane| (lane, self.draws[nth].map(|bytes| bytes.0[lane] ^ SIGN)))
    }
}

/// A strip's sums. ΔE / 2 is summed in 16 bits: `pairs` takes two lanes as one number, and `odds`
/// takes the second lane alone, from which the first is recovered.
struct StripSums<S: Simd> {
    pairs: u16x32<S>,
    odds: u16x32<S>,
    flips: u8x64<S>,
}

impl<S: Simd> StripSums<S> {
    #[inline(always)]
    fn new(simd: S) -> StripSums<S> {
        StripSums {
            pairs: u16x32::splat(simd, 0),
            odds: u16x32::splat(simd, 0),
            flips: u8x64::splat(simd, 0),
        }
    }
}

/// A sweep's sums, as `[chain of the quad][quad]`.
struct SweepSums<S: Simd> {
    half_deltas: [i32x16<S>; QUAD],
    flips: [u32x16<S>; QUAD],
}

impl<S: Simd> SweepSums<S> {
    #[inline(always)]
    fn new(simd: S) -> SweepSums<S> {
        SweepSums {
            half_deltas: [i32x16::splat(simd, 0); QUAD],
            flips: [u32x16::splat(simd, 0); QUAD],
        }
    }

    #[inline(always)]
    fn add(&mut self, StripSums { pairs, odds, flips }: StripSums<S>) {
        for (parity, half_deltas) in [pairs - (odds << 8), odds].into_iter().enumerate() {
            let half_deltas: i32x16<S> = half_deltas.bitcast();
            self.half_deltas[parity] += (half_deltas << 16) >> 16;
            self.half_deltas[parity + 2] += half_deltas >> 16;
        }
        for (byte, total) in self.flips.iter_mut().enumerate() {
            *total += (flips.bitcast::<u32x16<S>>() >> (8 * byte as u32)) & 0xff;
        }
    }

    #[inline(always)]
    fn add_to(&self, mut change: Change) -> Change {
        for chain in 0..QUAD {
            for quad in 0..QUADS {
                change.half_deltas[chain][quad] += i64::from(self.half_deltas[chain][quad]);
                change.flips[chain][quad] += self.flips[chain][quad];
            }
        }
        change
    }
}

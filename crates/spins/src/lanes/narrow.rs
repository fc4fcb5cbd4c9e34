//! The sweep for small integer weights, wholly in bytes: 64 chains in each instruction.
//!
//! A site's weights, at most 255 in all, split into those that hold its spin as it is and those
//! that push it over. The rise is their difference, and its chance comes from a table in registers.
//!
//! Sites are taken in *batches* that hold no two neighbours. A batch is drawn for, weighed and
//! decided in three short loops, each of which fits in a core's registers.

use super::pull::{Pull, Repeated};
use super::site::{Row, Site};
use super::{BLOCKS, Change, Kernel, LANES, QUADS, Sweep};
use crate::chance::{QUAD, Tariff};
use crate::graph::Graph;
use fearless_simd::{Simd, i8x64, i32x16, prelude::*, u8x64, u16x32, u32x16};
use manychain_base::ensemble::BLOCK;

/// A byte shuffle looks up this many entries, from a table of its own for each block.
const PAGE: usize = 16;

/// Flipping this bit lets a signed comparison order unsigned bytes.
const SIGN: u8 = 0x80;

const MAX_BATCH_SITES: usize = 16;

pub struct Narrow<P> {
    pull: P,
    reaches: Vec<Reach>,
    /// The length of each batch.
    batches: Vec<u8>,
}

/// What is known of each site of a batch.
struct Visits {
    downward: [Row; MAX_BATCH_SITES],
    /// The draws' first and second bytes, with [`SIGN`] flipped.
    draws: [[Row; 2]; MAX_BATCH_SITES],
    /// The lanes whose draws begin as their chances do.
    ties: [Row; MAX_BATCH_SITES],
}

/// The first and second bytes of 16 chances, with [`SIGN`] flipped.
type Page = [Row; 2];

/// A rise is odd if its site's reach is, so each parity has its own table of every second rise.
pub struct Tables {
    /// `[page][parity]`. Entry i is for the rise 2i − parity.
    pages: Vec<[Page; 2]>,
}

/// The sum of the sizes of a site's weights.
struct Reach {
    whole: Repeated,
    /// Rounded up.
    half: Repeated,
    is_odd: bool,
}

impl<P> Narrow<P> {
    pub fn new(graph: &Graph, pull: P) -> Narrow<P> {
        let reaches = (0..graph.sites())
            .map(|site| graph.reach(site))
            .map(|reach| Reach {
                whole: Repeated::new(reach),
                half: Repeated::new((reach + 1) / 2),
                is_odd: reach % 2 == 1,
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
            pull,
            reaches: reaches.collect(),
        }
    }
}

impl Tables {
    fn new(graph: &Graph, tariffs: [Tariff; BLOCKS]) -> Tables {
        let page = |first_rise: i64| {
            let mut page = [Row::UP; 2];
            for lane in 0..LANES {
                let chance = tariffs[lane / BLOCK].chance(first_rise + 2 * (lane % PAGE) as i64);
                [page[0].0[lane], page[1].0[lane], _, _] =
                    chance.to_be_bytes().map(|byte| byte ^ SIGN);
            }
            page
        };
        let mut pages = Vec::new();
        for start in (0..=graph.widest + 1).step_by(2 * PAGE) {
            let both = [page(start), page(start - 1)];
            pages.push(both);
            // The last entry stands for all larger rises.
            let ends = |row: &Row| row.0.chunks(PAGE).all(|table| table[PAGE - 1] == SIGN);
            if both.as_flattened().iter().all(ends) {
                break;
            }
        }
        Tables { pages }
    }

    /// Flips the spins of a batch. Ties are only marked. Returns whether there were any.
    #[inline(always)]
    fn decide<S: Simd, T: Site, const PAGED: bool>(
        &self,
        simd: S,
        reaches: &[Reach],
        visits: &mut Visits,
        spins: &mut [T],
        sums: &mut Sums<S>,
    ) -> bool {
        let mut tied = u8x64::splat(simd, 0);
        for (nth, (reach, site)) in (0..MAX_BATCH_SITES).zip(reaches.iter().zip(spins)) {
            let (own, downward) = (site.load(simd), visits.downward[nth].load(simd));
            let upward = reach.whole.splat(simd) - downward;
            let swap = (upward ^ downward) & own;
            let (holding, pushing) = (upward ^ swap, downward ^ swap);

            let entries = reach.half.splat(simd).saturating_sub(pushing);
            let [high_chance, low_chance] = self.look_up::<S, PAGED>(simd, reach.is_odd, entries);
            let high: i8x64<S> = visits.draws[nth][0].load(simd).bitcast();
            let low: i8x64<S> = visits.draws[nth][1].load(simd).bitcast();
            // No chance is so near 1 that this carry overflows.
            let flips = high.simd_lt(high_chance - low.simd_lt(low_chance).to_vector());
            let ties = high.simd_eq(high_chance) & low.simd_eq(low_chance);
            let (flips, ties) = (flips.to_vector().to_bytes(), ties.to_vector().to_bytes());
            visits.ties[nth] = Row::new(ties);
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

    /// The first two bytes of each lane's chance.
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
                let further = table
                    .load(simd)
                    .swizzle_dyn_within_blocks(entries.min(last));
                *found = within.select(*found, further);
            }
        }
        [found[0].bitcast(), found[1].bitcast()]
    }
}

impl<P: Pull> Kernel for Narrow<P> {
    type Site = P::Site;
    type Prices = Tables;

    fn prices(&self, graph: &Graph, tariffs: [Tariff; BLOCKS]) -> Tables {
        Tables::new(graph, tariffs)
    }

    #[inline(always)]
    fn sweep<S: Simd>(
        &self,
        simd: S,
        sweep: Sweep,
        tables: &Tables,
        spins: &mut [P::Site],
    ) -> Change {
        let (mut totals, mut change) = (Totals::new(simd), Change::NONE);
        let visits = &mut Visits {
            downward: [Row::UP; _],
            draws: [[Row::UP; 2]; _],
            ties: [Row::UP; _],
        };
        let mut lengths = self.batches.iter().map(|&length| usize::from(length));
        for mut strip in sweep.graph.order.strips() {
            let mut stream = sweep.dice.of_quads(simd, sweep.first_chain, strip.start);
            let mut sums = Sums::new(simd);
            while !strip.is_empty()
                && let Some(length) = lengths.next()
            {
                let batch = strip.start..strip.start + length;
                strip.start = batch.end;
                for [high, low] in &mut visits.draws[..length] {
                    *high = Row::new(stream.bits().to_bytes() ^ SIGN);
                    *low = Row::new(stream.bits().to_bytes() ^ SIGN);
                }
                self.pull
                    .weigh(simd, batch.clone(), spins, &mut visits.downward);
                let (reaches, own) = (&self.reaches[batch.clone()], &mut spins[batch.clone()]);
                let tied = match tables.pages.len() {
                    1 => tables.decide::<S, _, false>(simd, reaches, visits, own, &mut sums),
                    _ => tables.decide::<S, _, true>(simd, reaches, visits, own, &mut sums),
                };
                if tied {
                    for (nth, site) in batch.enumerate() {
                        if visits.ties[nth].0 != Row::UP.0 {
                            sweep.decide_exactly(site, visits.ties(nth), spins, &mut change);
                        }
                    }
                }
            }
            totals.add(sums);
        }
        totals.add_to(change)
    }
}

impl Visits {
    /// Each tied lane of a site, and its draw.
    fn ties(&self, nth: usize) -> impl Iterator<Item = (usize, [u8; 2])> {
        let lanes = (0..LANES).filter(move |&lane| self.ties[nth].is_down(lane));
        lanes.map(move |lane| (lane, self.draws[nth].map(|bytes| bytes.0[lane] ^ SIGN)))
    }
}

/// A strip's sums. Rises are summed in 16 bits: those of two lanes as one number, and those of
/// the second by themselves.
struct Sums<S: Simd> {
    pairs: u16x32<S>,
    odds: u16x32<S>,
    flips: u8x64<S>,
}

impl<S: Simd> Sums<S> {
    #[inline(always)]
    fn new(simd: S) -> Sums<S> {
        Sums {
            pairs: u16x32::splat(simd, 0),
            odds: u16x32::splat(simd, 0),
            flips: u8x64::splat(simd, 0),
        }
    }
}

/// A sweep's sums, as `[chain of the quad][quad]`.
struct Totals<S: Simd> {
    rises: [i32x16<S>; QUAD],
    flips: [u32x16<S>; QUAD],
}

impl<S: Simd> Totals<S> {
    #[inline(always)]
    fn new(simd: S) -> Totals<S> {
        Totals {
            rises: [i32x16::splat(simd, 0); QUAD],
            flips: [u32x16::splat(simd, 0); QUAD],
        }
    }

    #[inline(always)]
    fn add(&mut self, Sums { pairs, odds, flips }: Sums<S>) {
        for (parity, rises) in [pairs - (odds << 8), odds].into_iter().enumerate() {
            let rises: i32x16<S> = rises.bitcast();
            self.rises[parity] += (rises << 16) >> 16;
            self.rises[parity + 2] += rises >> 16;
        }
        for (byte, total) in self.flips.iter_mut().enumerate() {
            *total += (flips.bitcast::<u32x16<S>>() >> (8 * byte as u32)) & 0xff;
        }
    }

    #[inline(always)]
    fn add_to(&self, mut change: Change) -> Change {
        for chain in 0..QUAD {
            for quad in 0..QUADS {
                change.rises[chain][quad] += i64::from(self.rises[chain][quad]);
                change.flips[chain][quad] += self.flips[chain][quad];
            }
        }
        change
    }
}

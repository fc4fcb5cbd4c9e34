//! The sweep for small integer weights, wholly in bytes: 64 chains in each instruction.
//!
//! A site's weights, at most 255 in all, split into those that hold its spin as it is and those
//! that push it over. The rise is their difference, and its chance comes from a table in registers.

use super::{BLOCKS, Change, DOWN, Kernel, LANES, Row};
use crate::ensemble::BLOCK;
use crate::spins::chance::{Dice, QUAD, Tariff};
use crate::spins::graph::Graph;
use fearless_simd::{Simd, i32x16, mask8x64, prelude::*, u8x64, u16x32, u32x16};

/// A byte shuffle looks up this many entries, from a table of its own for each block.
const PAGE: usize = 16;

/// A byte, four times over: vectors are filled from words at less cost than from bytes.
type Repeated = u32;

pub struct Narrow {
    sites: Vec<Site>,
    /// Each bond's neighbour and coupling. It is empty if `common` is set.
    bonds: Vec<(u32, Repeated)>,
    /// The value of every coupling, if that is 1 or −1.
    common: Option<i64>,
}

struct Site {
    bonds: [u32; 2],
    reach: Repeated,
    /// The weights that push the spin down when every neighbour is up.
    downward: Repeated,
}

pub struct Tables {
    tariffs: [Tariff; BLOCKS],
    /// The first and second bytes of the chances of 16 rises in a row.
    pages: Vec<[Row; 2]>,
}

fn repeated(byte: i64) -> Repeated {
    u32::from_ne_bytes([byte as u8; 4])
}

#[inline(always)]
fn splat<S: Simd>(simd: S, byte: Repeated) -> u8x64<S> {
    u32x16::splat(simd, byte).to_bytes()
}

impl Narrow {
    pub fn new(graph: &Graph) -> Narrow {
        let site = |site| Site {
            bonds: [graph.starts[site], graph.starts[site + 1]],
            reach: repeated(graph.reach(site)),
            downward: repeated((graph.reach(site) + graph.upright_field(site)) / 2),
        };
        let is_common = |&value: &i64| graph.couplings.iter().all(|&coupling| coupling == value);
        let common = [1, -1].into_iter().find(is_common);
        let bonds = graph.neighbours.iter().zip(&graph.couplings);
        Narrow {
            sites: (0..graph.sites()).map(site).collect(),
            bonds: match common {
                Some(_) => Vec::new(),
                None => bonds
                    .map(|(&other, &weight)| (other, repeated(weight)))
                    .collect(),
            },
            common,
        }
    }

    /// The weights that push a site's spin down. Bytes wrap on the way, and the result fits.
    #[inline(always)]
    fn downward<S: Simd>(&self, simd: S, graph: &Graph, site: &Site, rows: &[Row]) -> u8x64<S> {
        let (upright, bonds) = (
            splat(simd, site.downward),
            site.bonds[0] as usize..site.bonds[1] as usize,
        );
        let Some(common) = self.common else {
            return upright
                - sum(
                    simd,
                    &self.bonds[bonds],
                    #[inline(always)]
                    |(other, weight)| rows[other as usize].load(simd) & splat(simd, weight),
                );
        };
        // A spin that is down is −1.
        let downs = sum(
            simd,
            &graph.neighbours[bonds],
            #[inline(always)]
            |other| rows[other as usize].load(simd),
        );
        if common == 1 {
            upright + downs
        } else {
            upright - downs
        }
    }
}

#[inline(always)]
fn sum<S: Simd, T: Copy>(simd: S, items: &[T], term: impl Fn(T) -> u8x64<S>) -> u8x64<S> {
    let (fours, rest) = items.as_chunks::<4>();
    let (mut left, mut right) = (u8x64::splat(simd, 0), u8x64::splat(simd, 0));
    for &[a, b, c, d] in fours {
        left += term(a) + term(b);
        right += term(c) + term(d);
    }
    for &item in rest {
        left += term(item);
    }
    left + right
}

impl Tables {
    /// The first two bytes of each lane's chance.
    #[inline(always)]
    fn look_up<S: Simd>(&self, simd: S, first: [u8x64<S>; 2], rises: u8x64<S>) -> [u8x64<S>; 2] {
        let last = u8x64::splat(simd, PAGE as u8 - 1);
        let (mut found, mut beyond) = (
            [
                first[0].swizzle_dyn_within_blocks(rises.min(last)),
                first[1].swizzle_dyn_within_blocks(rises.min(last)),
            ],
            rises,
        );
        for page in &self.pages[1..] {
            let further = beyond.simd_gt(last);
            beyond = beyond.saturating_sub(PAGE as u8);
            for (found, table) in found.iter_mut().zip(page) {
                let entries = table.load(simd).swizzle_dyn_within_blocks(beyond.min(last));
                *found = further.select(entries, *found);
            }
        }
        found
    }

    /// Decides the lanes whose draws begin as their chances do. Returns those that flip.
    #[cold]
    fn break_ties(
        &self,
        mut ties: u64,
        dice: Dice,
        first: usize,
        site: usize,
        [rises, high, low]: [[u8; LANES]; 3],
    ) -> u64 {
        let mut flips = 0;
        while ties != 0 {
            let lane = ties.trailing_zeros() as usize;
            let chance = self.tariffs[lane / BLOCK].chance(rises[lane].into());
            flips |=
                u64::from(dice.flips(first + lane, site, [high[lane], low[lane]], chance)) << lane;
            ties &= ties - 1;
        }
        flips
    }
}

impl Kernel for Narrow {
    type Prices = Tables;

    fn prices(&self, graph: &Graph, tariffs: [Tariff; BLOCKS]) -> Tables {
        let mut pages = Vec::new();
        for start in (0..=graph.widest).step_by(PAGE) {
            let mut page = [Row::UP; 2];
            for lane in 0..LANES {
                let chance = tariffs[lane / BLOCK].chance(start + (lane % PAGE) as i64);
                [page[0].0[lane], page[1].0[lane], _, _] = chance.to_be_bytes();
            }
            pages.push(page);
            // The last entry stands for all larger rises.
            let ends = |row: &Row| row.0.chunks(PAGE).all(|table| table[PAGE - 1] == 0);
            if page.iter().all(ends) {
                break;
            }
        }
        Tables { tariffs, pages }
    }

    #[inline(always)]
    fn sweep<S: Simd>(
        &self,
        simd: S,
        graph: &Graph,
        tables: &Tables,
        dice: Dice,
        first: usize,
        rows: &mut [Row],
    ) -> Change {
        let zero = u8x64::splat(simd, 0);
        let first_page = [tables.pages[0][0].load(simd), tables.pages[0][1].load(simd)];
        let mut totals = Totals::new(simd);
        for strip in graph.order.strips() {
            let mut stream = dice.of_quads(simd, first, strip.start);
            let (mut pairs, mut odds, mut count) =
                (u16x32::splat(simd, 0), u16x32::splat(simd, 0), zero);
            for (index, site) in strip.clone().zip(&self.sites[strip]) {
                let downward = self.downward(simd, graph, site, rows);
                let (own, reach) = (rows[index].load(simd), splat(simd, site.reach));
                let holding = (own & downward) | (!own & (reach - downward));
                let pushing = reach - holding;
                let rises = holding.saturating_sub(pushing);

                let [high_chance, low_chance] = tables.look_up(simd, first_page, rises);
                let (high, low) = (stream.bits().to_bytes(), stream.bits().to_bytes());
                let level = high.simd_eq(high_chance);
                let mut flips = high.simd_lt(high_chance) | (level & low.simd_lt(low_chance));
                let ties = level & low.simd_eq(low_chance);
                if ties.any_true() {
                    let lanes = [rises.to_array(), high.to_array(), low.to_array()];
                    let more = tables.break_ties(ties.to_bitmask(), dice, first, index, lanes);
                    flips |= mask8x64::from_bitmask(simd, more);
                }

                let flips = flips.select(u8x64::splat(simd, DOWN), zero);
                (own ^ flips).store_array(&mut rows[index].0);
                let (gained, lost): (u16x32<S>, u16x32<S>) =
                    ((holding & flips).bitcast(), (pushing & flips).bitcast());
                pairs += gained - lost;
                odds += (gained >> 8) - (lost >> 8);
                count -= flips;
            }
            totals.add(pairs - (odds << 8), odds, count);
        }
        totals.change()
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

    /// Takes a strip's signed rises in the even lanes and in the odd, and its flips.
    #[inline(always)]
    fn add(&mut self, evens: u16x32<S>, odds: u16x32<S>, flips: u8x64<S>) {
        for (parity, rises) in [evens, odds].into_iter().enumerate() {
            let rises: i32x16<S> = rises.bitcast();
            self.rises[parity] += (rises << 16) >> 16;
            self.rises[parity + 2] += rises >> 16;
        }
        for (byte, total) in self.flips.iter_mut().enumerate() {
            *total += (flips.bitcast::<u32x16<S>>() >> (8 * byte as u32)) & 0xff;
        }
    }

    #[inline(always)]
    fn change(&self) -> Change {
        Change {
            rises: std::array::from_fn(|lane| self.rises[lane % QUAD][lane / QUAD].into()),
            flips: std::array::from_fn(|lane| self.flips[lane % QUAD][lane / QUAD]),
        }
    }
}

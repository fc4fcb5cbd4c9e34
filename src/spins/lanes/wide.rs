//! The sweep for any weights. Fields are exact, in integers of 16, 32 or 64 bits.
//!
//! A chance is first estimated in `f32`, to within half a count of the draw's upper 16 bits. Only
//! a draw that falls next to the estimate is decided by the exact chance, so how a machine rounds
//! changes nothing.
//!
//! The loops over a group's lanes have a fixed length and no branch, and are compiled to vectors.

use super::{BLOCKS, Change, DOWN, Kernel, LANES, Row};
use crate::ensemble::BLOCK;
use crate::spins::chance::{Dice, Tariff};
use crate::spins::graph::Graph;
use fearless_simd::{Simd, f32x16, i32x16, prelude::*};
use std::f32::consts::LN_2;

/// A draw whose middle is nearer than this to the estimate is in doubt.
const MARGIN: f32 = 1.25;

/// An integer whose arithmetic wraps.
pub trait Word: Copy + Send + Sync + 'static {
    fn wrapped(value: i64) -> Self;
    fn widened(self) -> i64;
    fn float(self) -> f32;
    /// Itself less `weight` if the spin is down.
    fn less_if_down(self, weight: Self, spin: u8) -> Self;
    /// Itself if the spin is down, or else its negative.
    fn signed_by(self, spin: u8) -> Self;
}

macro_rules! word {
    ($($word:ty),*) => {$(
        impl Word for $word {
            #[inline(always)]
            fn wrapped(value: i64) -> Self {
                value as Self
            }
            #[inline(always)]
            fn widened(self) -> i64 {
                self.into()
            }
            #[inline(always)]
            fn float(self) -> f32 {
                self as f32
            }
            #[inline(always)]
            fn less_if_down(self, weight: Self, spin: u8) -> Self {
                self.wrapping_sub(weight & Self::from(spin as i8))
            }
            #[inline(always)]
            fn signed_by(self, spin: u8) -> Self {
                let up = Self::from(!spin as i8);
                (self ^ up).wrapping_sub(up)
            }
        }
    )*};
}

word!(i16, i32, i64);

pub struct Wide<W> {
    /// Each site's local field when every spin is up.
    upright: Vec<W>,
    /// Twice each bond's coupling.
    doubled: Vec<W>,
}

impl<W: Word> Wide<W> {
    pub fn new(graph: &Graph) -> Wide<W> {
        let upright = (0..graph.sites()).map(|site| graph.upright_field(site));
        let doubled = graph.couplings.iter().map(|coupling| 2 * coupling);
        Wide {
            upright: upright.map(W::wrapped).collect(),
            doubled: doubled.map(W::wrapped).collect(),
        }
    }

    #[inline(always)]
    fn rises(&self, graph: &Graph, site: usize, rows: &[Row]) -> [W; LANES] {
        let mut fields = [self.upright[site]; LANES];
        let bonds = graph.bonds(site);
        for (&other, &weight) in graph.neighbours[bonds.clone()]
            .iter()
            .zip(&self.doubled[bonds])
        {
            let spins = &rows[other as usize].0;
            for lane in 0..LANES {
                fields[lane] = fields[lane].less_if_down(weight, spins[lane]);
            }
        }
        let own = &rows[site].0;
        for lane in 0..LANES {
            fields[lane] = fields[lane].signed_by(own[lane]);
        }
        fields
    }
}

/// The chances of some rises, in 2¹⁶.
#[inline(always)]
fn estimate<S: Simd>(simd: S, tariff: &Tariff, rises: f32x16<S>) -> f32x16<S> {
    // Adding this rounds a small number to an integer, which is left in the last bits.
    const ROUNDER: f32 = (3 << 22) as f32;
    let price = (rises.max(0.0) * tariff.rough_price).min(32.0);
    let rounded = price + ROUNDER;
    let x = ((rounded - ROUNDER) - price) * LN_2;
    // exp(x) for |x| ≤ ln 2 / 2, to 4 parts in 10⁶.
    let mut power = f32x16::splat(simd, 1.0 / 120.0);
    for coefficient in [1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0] {
        power = power.mul_add(x, coefficient);
    }
    let scaled: i32x16<S> = (power * tariff.rough_ceiling()).bitcast();
    (scaled - (rounded.bitcast::<i32x16<S>>() << 23)).bitcast()
}

impl<W: Word> Kernel for Wide<W> {
    type Prices = [Tariff; BLOCKS];

    fn prices(&self, _: &Graph, tariffs: [Tariff; BLOCKS]) -> Self::Prices {
        tariffs
    }

    #[inline(always)]
    fn sweep<S: Simd>(
        &self,
        simd: S,
        graph: &Graph,
        tariffs: &Self::Prices,
        dice: Dice,
        first: usize,
        rows: &mut [Row],
    ) -> Change {
        let mut change = Change {
            rises: [0; LANES],
            flips: [0; LANES],
        };
        for strip in graph.order.strips() {
            let mut stream = dice.of_quads(simd, first, strip.start);
            for site in strip {
                let rises = self.rises(graph, site, rows);
                let (high, low) = (
                    stream.bits().to_bytes().to_array(),
                    stream.bits().to_bytes().to_array(),
                );
                // First the rises, and then by how much each chance exceeds its draw.
                let (mut leads, mut draws) = ([0.0; LANES], [0.0; LANES]);
                for lane in 0..LANES {
                    leads[lane] = rises[lane].float();
                    draws[lane] =
                        f32::from(u16::from(high[lane]) << 8 | u16::from(low[lane])) + 0.5;
                }
                let mut nearest = f32x16::splat(simd, MARGIN);
                for (block, tariff) in tariffs.iter().enumerate() {
                    let lanes = block * BLOCK..(block + 1) * BLOCK;
                    let chances = estimate(
                        simd,
                        tariff,
                        f32x16::from_slice(simd, &leads[lanes.clone()]),
                    );
                    let lead = chances - f32x16::from_slice(simd, &draws[lanes.clone()]);
                    lead.store_slice(&mut leads[lanes]);
                    nearest = nearest.min(lead.abs());
                }
                if nearest.simd_lt(MARGIN).any_true() {
                    leads = decide_exactly(leads, rises, [high, low], tariffs, dice, first, site);
                }
                let own = &mut rows[site].0;
                for lane in 0..LANES {
                    let flips = leads[lane] > 0.0;
                    own[lane] ^= if flips { DOWN } else { 0 };
                    let rise = if flips { rises[lane].widened() } else { 0 };
                    change.rises[lane] = change.rises[lane].wrapping_add(rise);
                    change.flips[lane] = change.flips[lane].wrapping_add(flips.into());
                }
            }
        }
        change
    }
}

/// Gives each lead that is in doubt its true sign.
#[cold]
#[inline(never)]
fn decide_exactly<W: Word>(
    mut leads: [f32; LANES],
    rises: [W; LANES],
    [high, low]: [[u8; LANES]; 2],
    tariffs: &[Tariff; BLOCKS],
    dice: Dice,
    first: usize,
    site: usize,
) -> [f32; LANES] {
    for (lane, lead) in leads.iter_mut().enumerate() {
        if lead.abs() < MARGIN {
            let chance = tariffs[lane / BLOCK].chance(rises[lane].widened());
            let flips = dice.flips(first + lane, site, [high[lane], low[lane]], chance);
            *lead = if flips { 1.0 } else { -1.0 };
        }
    }
    leads
}

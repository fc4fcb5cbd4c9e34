//! The sweep for any weights.
//!
//! A threshold is first estimated in `f32`, to within half a count of the draw's upper 16 bits. A
//! draw that falls next to the estimate is decided by the exact threshold, so a machine's rounding
//! changes nothing.

use super::site::{Row, Site};
use super::wide_field::{DIGIT_BITS, Digits, Fields, Word};
use super::{BLOCKS, Change, Kernel, LANES, QUADS, Sweep};
use crate::acceptance::{AcceptanceTable, QUAD};
use crate::graph::Graph;
use fearless_simd::{Simd, f32x16, i32x16, prelude::*, u32x16};
use manychain_base::ensemble::BLOCK;
use std::ops::Range;

/// A draw whose middle is nearer than this to the estimate is in doubt.
const MARGIN: f32 = 1.25;

pub struct Wide<W, const DIGITS: usize> {
    fields: Fields<W>,
}

pub struct FloatThresholds {
    /// For each quad, the float exponent and ceiling of its acceptance table.
    exponents: [f32; QUADS],
    ceilings: [f32; QUADS],
}

impl<W: Word<DIGITS>, const DIGITS: usize> Wide<W, DIGITS> {
    /// `wrapped` truncates an integer to the kernel's width.
    pub fn new(graph: &Graph, wrapped: fn(i64) -> W) -> Self {
        let fields = Fields::new(graph, wrapped);
        Wide { fields }
    }
}

impl FloatThresholds {
    /// The acceptance probabilities of some values of ΔE / 2, times 2¹⁶.
    #[inline(always)]
    fn estimate<S: Simd, const DIGITS: usize>(
        &self,
        simd: S,
        digits: &Digits<S, DIGITS>,
    ) -> f32x16<S> {
        // Adding this rounds a small number to an integer, which is left in the last bits.
        const ROUNDER: f32 = (3 << 22) as f32;
        // Taylor's series for 2ˣ: right to 4 parts in 10⁶ for |x| ≤ ½.
        const SERIES: [f32; 5] = [
            0.009_618_129,
            0.055_504_11,
            0.240_226_5,
            std::f32::consts::LN_2,
            1.0,
        ];
        let mut half_deltas: f32x16<S> = digits[DIGITS - 1].to_float();
        for digit in digits[..DIGITS - 1].iter().rev() {
            half_deltas =
                half_deltas.mul_add((1 << DIGIT_BITS) as f32, digit.to_float::<f32x16<S>>());
        }
        let exponent =
            (half_deltas.max(0.0) * f32x16::load_array_ref(simd, &self.exponents)).min(32.0);
        let rounded = exponent + ROUNDER;
        let x = (rounded - ROUNDER) - exponent;
        let mut power = f32x16::splat(simd, 0.001_333_355_8);
        for coefficient in SERIES {
            power = power.mul_add(x, coefficient);
        }
        let scaled: i32x16<S> = (power * f32x16::load_array_ref(simd, &self.ceilings)).bitcast();
        (scaled - (rounded.bitcast::<i32x16<S>>() << 23)).bitcast()
    }
}

/// Prefetches a strip's neighbours. A loop this short keeps many loads in flight.
fn prefetch(graph: &Graph, strip: &Range<usize>, rows: &[Row]) {
    let bonds = graph.starts[strip.start] as usize..graph.starts[strip.end] as usize;
    let others = graph.neighbours[bonds].iter();
    let bytes = others.map(|&other| rows[other as usize].0[0]);
    std::hint::black_box(bytes.fold(0, u8::wrapping_add));
}

/// The upper 16 bits of each draw, from their first and second bytes.
#[inline(always)]
fn draws<S: Simd>(high: u32x16<S>, low: u32x16<S>) -> [u32x16<S>; QUAD] {
    const EVEN: u32 = 0x00ff_00ff;
    let evens = ((high & EVEN) << 8) | (low & EVEN);
    let odds = (high & !EVEN) | ((low >> 8) & EVEN);
    [evens & 0xffff, odds & 0xffff, evens >> 16, odds >> 16]
}

impl<W: Word<DIGITS>, const DIGITS: usize> Kernel for Wide<W, DIGITS> {
    type Site = Row;
    type Thresholds = FloatThresholds;

    fn thresholds(&self, _: &Graph, acceptance: [AcceptanceTable; BLOCKS]) -> FloatThresholds {
        let of_quad = |quad: usize| acceptance[quad * QUAD / BLOCK];
        FloatThresholds {
            exponents: std::array::from_fn(|quad| of_quad(quad).unit_exponent),
            ceilings: std::array::from_fn(|quad| of_quad(quad).float_ceiling()),
        }
    }

    #[inline(always)]
    fn sweep<S: Simd>(
        &self,
        simd: S,
        sweep: Sweep,
        thresholds: &FloatThresholds,
        rows: &mut [Row],
    ) -> Change {
        let (mut change, zero) = (Change::NONE, i32x16::splat(simd, 0));
        for strip in sweep.graph.order.strips() {
            if sweep.graph.is_large() {
                prefetch(sweep.graph, &strip, rows);
            }
            let mut stream = sweep.rng.of_quads(simd, sweep.first_chain, strip.start);
            let (mut sums, mut counts) = ([[zero; DIGITS]; QUAD], zero.to_bytes());
            for site in strip {
                let half_deltas = W::half_deltas(simd, &self.fields, site, rows);
                let (high, low) = (stream.bits(), stream.bits());
                let draws = draws(high, low);
                // A byte for each chain: whether it surely flips, and whether it may.
                let (mut flips, mut possible) = (zero, zero);
                for chain in 0..QUAD {
                    let draw: f32x16<S> = draws[chain].cast_signed().to_float();
                    let lead = thresholds.estimate(simd, &half_deltas[chain]) - draw;
                    let sure = lead.simd_gt(0.5 + MARGIN).to_vector();
                    let byte = 0xff << (8 * chain);
                    flips |= sure & byte;
                    possible |= lead.simd_gt(0.5 - MARGIN).to_vector() & byte;
                    for digit in 0..DIGITS {
                        sums[chain][digit] += half_deltas[chain][digit] & sure;
                    }
                }
                (rows[site].load(simd) ^ flips.to_bytes()).store_array(&mut rows[site].0);
                counts -= flips.to_bytes();
                if flips.simd_ne(possible).any_true() {
                    let [doubts, high, low] = [
                        (flips ^ possible).to_bytes().to_array(),
                        high.to_bytes().to_array(),
                        low.to_bytes().to_array(),
                    ];
                    let lanes = (0..LANES).filter(|&lane| doubts[lane] != 0);
                    let open = lanes.map(|lane| (lane, [high[lane], low[lane]]));
                    sweep.decide_exactly(site, open, rows, &mut change);
                }
            }
            let counts: u32x16<S> = counts.bitcast();
            for (chain, sums) in sums.iter().enumerate() {
                let count = ((counts >> (8 * chain as u32)) & 0xff).to_array();
                for (total, count) in change.flips[chain].iter_mut().zip(count) {
                    *total += count;
                }
                for (digit, sum) in (0..).zip(sums) {
                    for (total, sum) in change.half_deltas[chain].iter_mut().zip(sum.to_array()) {
                        *total += i64::from(sum) << (DIGIT_BITS * digit);
                    }
                }
            }
        }
        change
    }
}

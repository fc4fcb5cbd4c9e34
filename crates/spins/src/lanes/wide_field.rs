//! A site's exact ΔE / 2 in 64 chains, summed in integers of 16, 32 or 64 bits.
//!
//! A byte shuffle spreads one spin over each word of a vector, as a mask for the coupling. It takes
//! the spin from within that word, so the results come out as `[chain of the quad][quad]`.

use super::bonds::Bonds;
use super::site::{Row, Site};
use crate::acceptance::QUAD;
use crate::graph::Graph;
use fearless_simd::{Simd, SimdIntElement, i16x32, i32x16, i64x8, prelude::*, u8x16, u8x64, u64x8};

/// Results are split into digits of this many bits. A digit is exact in an `f32`, and a strip's sum
/// of them fits in an `i32`.
pub const DIGIT_BITS: u32 = 22;
const DIGIT_MASK: i32 = (1 << DIGIT_BITS) - 1;

/// A number for each quad. The lowest digit comes first, and only the last has a sign.
pub type Digits<S, const DIGITS: usize> = [i32x16<S>; DIGITS];

pub struct Fields<W> {
    /// Each site's local field when every spin is up.
    all_up: Vec<W>,
    /// Twice each coupling.
    bonds: Bonds<Row, W, 1>,
}

/// An integer whose arithmetic wraps, and whose values have so many digits.
pub trait Word<const DIGITS: usize>: SimdIntElement + Send + Sync + 'static {
    fn half_deltas<S: Simd>(
        simd: S,
        fields: &Fields<Self>,
        site: usize,
        rows: &[Row],
    ) -> [Digits<S, DIGITS>; QUAD];
}

impl<W: SimdIntElement> Fields<W> {
    pub fn new(graph: &Graph, wrapped: fn(i64) -> W) -> Fields<W> {
        let all_up = (0..graph.sites()).map(|site| graph.all_up_field(site));
        Fields {
            all_up: all_up.map(wrapped).collect(),
            bonds: Bonds::new(graph, |coupling| wrapped(2 * coupling)),
        }
    }

    /// ΔE / 2 of the chains at some byte `places` within each word.
    #[inline(always)]
    fn sum<S: Simd, V, const N: usize>(
        &self,
        simd: S,
        site: usize,
        rows: &[Row],
        places: [u8; N],
    ) -> [V; N]
    where
        V: SimdInt<S, Element = W, ByteVector = u8x64<S>>,
    {
        let words = u8x16::from_fn(simd, |byte| (byte - byte % size_of::<W>()) as u8);
        let words = u8x64::block_splat(words);
        let mut sums = [V::splat(simd, self.all_up[site]); N];
        for runs in self.bonds.of(site..site + 1, rows) {
            for ([row], &[weight]) in runs {
                let (spins, weight) = (row.load(simd), V::splat(simd, weight));
                for nth in 0..N {
                    sums[nth] -=
                        V::from_bytes(spins.swizzle_dyn_within_blocks(words + places[nth]))
                            & weight;
                }
            }
        }
        let ups = !rows[site].load(simd);
        for nth in 0..N {
            let up = V::from_bytes(ups.swizzle_dyn_within_blocks(words + places[nth]));
            sums[nth] = (sums[nth] ^ up) - up;
        }
        sums
    }
}

impl Word<1> for i16 {
    #[inline(always)]
    fn half_deltas<S: Simd>(
        simd: S,
        fields: &Fields<i16>,
        site: usize,
        rows: &[Row],
    ) -> [Digits<S, 1>; QUAD] {
        let [evens, odds]: [i16x32<S>; 2] = fields.sum(simd, site, rows, [0, 1]);
        let (evens, odds): (i32x16<S>, i32x16<S>) = (evens.bitcast(), odds.bitcast());
        [
            [(evens << 16) >> 16],
            [(odds << 16) >> 16],
            [evens >> 16],
            [odds >> 16],
        ]
    }
}

impl Word<2> for i32 {
    #[inline(always)]
    fn half_deltas<S: Simd>(
        simd: S,
        fields: &Fields<i32>,
        site: usize,
        rows: &[Row],
    ) -> [Digits<S, 2>; QUAD] {
        let half_deltas: [i32x16<S>; QUAD] = fields.sum(simd, site, rows, [0, 1, 2, 3]);
        let mut digits = [[half_deltas[0]; 2]; QUAD];
        for chain in 0..QUAD {
            digits[chain] = [
                half_deltas[chain] & DIGIT_MASK,
                half_deltas[chain] >> DIGIT_BITS,
            ];
        }
        digits
    }
}

impl Word<3> for i64 {
    /// Two passes over the bonds keep the sums in registers.
    #[inline(always)]
    fn half_deltas<S: Simd>(
        simd: S,
        fields: &Fields<i64>,
        site: usize,
        rows: &[Row],
    ) -> [Digits<S, 3>; QUAD] {
        let [a, b, c, d] = fields.sum(simd, site, rows, [0, 4, 1, 5]);
        let (first, second) = (digits(a, b), digits(c, d));
        let [a, b, c, d] = fields.sum(simd, site, rows, [2, 6, 3, 7]);
        [first, second, digits(a, b), digits(c, d)]
    }
}

/// From the numbers of the even quads, and those of the odd.
#[inline(always)]
fn digits<S: Simd>(evens: i64x8<S>, odds: i64x8<S>) -> Digits<S, 3> {
    const LOW: u64 = u32::MAX as u64;
    let (evens, odds): (u64x8<S>, u64x8<S>) = (evens.bitcast(), odds.bitcast());
    let low: i32x16<S> = ((evens & LOW) | (odds << 32)).bitcast();
    let high: i32x16<S> = ((evens >> 32) | (odds & !LOW)).bitcast();
    let middle = (low.cast_unsigned() >> DIGIT_BITS).cast_signed() | (high << (32 - DIGIT_BITS));
    [
        low & DIGIT_MASK,
        middle & DIGIT_MASK,
        high >> (2 * DIGIT_BITS - 32),
    ]
}

//! Whether a spin flips, in integers.
//!
//! A flip is taken with probability c·min(1, exp(−βΔE)). Plain Metropolis has c = 1, but then a
//! sweep in fixed order is periodic at β = 0, and on a ring never leaves some sets of states. So
//! c is ½ at β = 0, where a sweep gives an independent state, and rises to 63/64 with β.
//!
//! The probability is a *chance* in 2³², right to 2 parts in 10⁷ plus one count. A 32-bit *draw*
//! below it flips the spin. The draw's upper 16 bits nearly always decide, so only those are
//! made in bulk: four chains, a *quad*, share a stream and take one byte of each word.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Simd, u32x16};
use manychain_base::rng::{Purpose, Stream, Streams};
use std::sync::LazyLock;

pub const QUAD: usize = 4;

/// A *price* is βΔE·log₂e, with this many binary places.
pub const PLACES: u32 = 26;

/// A dearer flip has a chance of at most 1, which counts as none.
const DEAREST: f64 = 31.5;

const HIGHEST_CEILING: f64 = 63.0 / 64.0;
const TWO_TO_32: f64 = 4_294_967_296.0;

/// 2^(31 − x) at 1,025 even steps of x from 0 to 1. libm gives the same table on every machine.
pub static HALVINGS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let exact = (0..=1024).map(|step| libm::exp2(31.0 - f64::from(step) / 1024.0));
    exact.map(|power| power.round() as u32).collect()
});

/// The chance of each *rise*, ΔE / 2 in units, at one temperature.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Tariff {
    /// No larger rise has a chance.
    steepest: u64,
    /// c, in 2³².
    ceiling: u32,
    /// The shift to the left that brings `steepest` to the top of 64 bits.
    shift: u32,
    /// Turns the upper half of a shifted rise into its price, in 2³².
    multiplier: u32,
    /// The price of a rise of 1, roughly, in whole bits.
    pub rough_price: f32,
}

impl Tariff {
    /// `beta` is for energies in units, and may be infinite. `stiffness` is a typical ΔE between
    /// random states, also in units.
    pub fn new(beta: f64, stiffness: f64) -> Tariff {
        let price = (2.0 * beta * std::f64::consts::LOG2_E).min(64.0);
        let steepest = ((DEAREST / price.abs()) as u64).min(1 << 62);
        let shift = (steepest | 1).leading_zeros();
        let ceiling = (0.5 + beta * stiffness / 4.0).min(HIGHEST_CEILING);
        Tariff {
            steepest,
            ceiling: (ceiling * TWO_TO_32) as u32 & !1,
            shift,
            multiplier: libm::ldexp(price, (64 + PLACES - shift) as i32) as u32,
            rough_price: price as f32,
        }
    }

    pub fn chance(&self, rise: i64) -> u32 {
        let rise = rise.max(0) as u64;
        if rise > self.steepest {
            return 0;
        }
        let price = multiply_high((rise << self.shift >> 32) as u32, self.multiplier);
        let (step, between) = ((price >> 16 & 1023) as usize, price << 16);
        let (above, below) = (HALVINGS[step], HALVINGS[step + 1]);
        let power = above - multiply_high(above - below, between);
        multiply_high(self.ceiling, power) << 1 >> (price >> PLACES)
    }

    /// c, in 2¹⁶.
    pub fn rough_ceiling(&self) -> f32 {
        self.ceiling as f32 / 65_536.0
    }
}

fn multiply_high(a: u32, b: u32) -> u32 {
    ((u64::from(a) * u64::from(b)) >> 32) as u32
}

/// The random streams of one sweep.
#[derive(Clone, Copy)]
pub struct Dice {
    streams: Streams,
    /// Each site of each sweep has two stream positions, from this one on.
    pub origin: u64,
}

impl Dice {
    pub fn new(streams: Streams, step: u64, sites: usize) -> Dice {
        let origin = step.wrapping_mul(2 * sites as u64);
        Dice { streams, origin }
    }

    /// The stream of a chain's quad, for the strip that starts at `site`. Each site takes two
    /// words: the draws' first bytes, then their second.
    pub fn of_quad(self, chain: usize, site: usize) -> Stream<u32> {
        (self.quads()).chain(Purpose::Move, chain / QUAD, self.position(2 * site))
    }

    /// [`Dice::of_quad`] for the 16 quads from the chain `first`.
    #[inline(always)]
    pub fn of_quads<S: Simd>(self, simd: S, first: usize, site: usize) -> Stream<u32x16<S>> {
        (self.quads()).block(simd, Purpose::Move, first / QUAD, self.position(2 * site))
    }

    /// Whether the draw that begins with the bytes `upper` is below `chance`.
    pub fn flips(self, chain: usize, site: usize, upper: [u8; 2], chance: u32) -> bool {
        let upper = u32::from(u16::from_be_bytes(upper));
        if upper != chance >> 16 {
            return upper < chance >> 16;
        }
        let mut stream = (self.streams).chain(Purpose::Move, chain, self.position(2 * site + 1));
        stream.bits() >> 16 < chance & 0xffff
    }

    #[inline(always)]
    fn quads(self) -> Streams {
        Streams {
            first_chain: self.streams.first_chain / QUAD as u32,
            ..self.streams
        }
    }

    #[inline(always)]
    fn position(self, offset: usize) -> u64 {
        self.origin.wrapping_add(offset as u64)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_chance_is_the_boltzmann_factor() {
        let betas = (-200..20).map(|n| 1.3f64.powi(n));
        for beta in betas.chain([0.0, 1e-300, 1e300]) {
            let tariff = Tariff::new(beta, 3.0);
            let ceiling = f64::from(tariff.chance(-5));
            for rise in (0..180).map(|n| 1.26f64.powi(n) as i64) {
                let exact = ceiling * (-2.0 * beta * rise as f64).exp();
                let error = f64::from(tariff.chance(rise)) - exact;
                assert!(error.abs() <= 2e-7 * exact + 2.0, "{beta} {rise}: {error}");
            }
        }
    }

    #[test]
    fn ties_are_settled_by_the_lower_half_of_the_chance() {
        let dice = Dice::new(Streams::new(1), 0, 40_000);
        let flips = (0..40_000).filter(|&site| dice.flips(0, site, [1, 2], 0x0102_4000));
        // A quarter of them, within 4 sd of √7,500.
        assert!(flips.count().abs_diff(10_000) < 347);
    }
}

//! The acceptance test of a spin flip, in integers.
//!
//! A flip is taken with probability c·min(1, exp(−βΔE)). Plain Metropolis has c = 1, but then a
//! sweep in fixed order is periodic at β = 0, and on a ring never leaves some sets of states. So
//! c is ½ at β = 0, where a sweep gives an independent state, and rises to 63/64 with β.
//!
//! The probability times 2³² is the *threshold*, right to 2 parts in 10⁷ plus one count. A 32-bit
//! random draw below it flips the spin. The draw's upper 16 bits nearly always decide, so only
//! those are generated in bulk: four chains, a *quad*, share a stream and take one byte of each
//! word.

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Simd, u32x16};
use manychain_base::rng::{Purpose, Stream, Streams};
use std::sync::LazyLock;

pub const QUAD: usize = 4;

/// The binary places of an *exponent*, βΔE·log₂e.
pub const PLACES: u32 = 26;

/// With a larger exponent the threshold is at most 1, and counts as 0.
const MAX_EXPONENT: f64 = 31.5;

const HIGHEST_CEILING: f64 = 63.0 / 64.0;
const TWO_TO_32: f64 = 4_294_967_296.0;

/// 2^(31 − x) at 1,025 even steps of x from 0 to 1. libm gives the same table on every machine.
pub static POWERS_OF_TWO: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let exact = (0..=1024).map(|step| libm::exp2(31.0 - f64::from(step) / 1024.0));
    exact.map(|power| power.round() as u32).collect()
});

/// The threshold of each `half_delta`, which is ΔE / 2 in units, at one temperature.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct AcceptanceTable {
    /// Any larger `half_delta` is rejected.
    max_half_delta: u64,
    /// c times 2³².
    ceiling: u32,
    /// The shift to the left that brings `max_half_delta` to the top of 64 bits.
    shift: u32,
    /// The factor, times 2³², that turns the upper half of a shifted `half_delta` into its exponent.
    multiplier: u32,
    /// The exponent when ΔE / 2 is one unit, as a float.
    pub unit_exponent: f32,
}

impl AcceptanceTable {
    /// `beta` is for energies in units, and may be infinite. `rms_delta` is a typical ΔE between
    /// random states, also in units.
    pub fn new(beta: f64, rms_delta: f64) -> AcceptanceTable {
        let exponent = (2.0 * beta * std::f64::consts::LOG2_E).min(64.0);
        let max_half_delta = ((MAX_EXPONENT / exponent.abs()) as u64).min(1 << 62);
        let shift = (max_half_delta | 1).leading_zeros();
        let ceiling = (0.5 + beta * rms_delta / 4.0).min(HIGHEST_CEILING);
        AcceptanceTable {
            max_half_delta,
            ceiling: (ceiling * TWO_TO_32) as u32 & !1,
            shift,
            multiplier: libm::ldexp(exponent, (64 + PLACES - shift) as i32) as u32,
            unit_exponent: exponent as f32,
        }
    }

    pub fn threshold(&self, half_delta: i64) -> u32 {
        let half_delta = half_delta.max(0) as u64;
        if half_delta > self.max_half_delta {
            return 0;
        }
        let exponent = multiply_high((half_delta << self.shift >> 32) as u32, self.multiplier);
        let (step, between) = ((exponent >> 16 & 1023) as usize, exponent << 16);
        let (above, below) = (POWERS_OF_TWO[step], POWERS_OF_TWO[step + 1]);
        let power = above - multiply_high(above - below, between);
        multiply_high(self.ceiling, power) << 1 >> (exponent >> PLACES)
    }

    /// c times 2¹⁶.
    pub fn float_ceiling(&self) -> f32 {
        self.ceiling as f32 / 65_536.0
    }
}

fn multiply_high(a: u32, b: u32) -> u32 {
    ((u64::from(a) * u64::from(b)) >> 32) as u32
}

/// The random streams of one sweep.
#[derive(Clone, Copy)]
pub struct SweepStreams {
    streams: Streams,
    /// Each site of each sweep has two stream positions, from this one on.
    pub origin: u64,
}

impl SweepStreams {
    pub fn new(streams: Streams, step: u64, sites: usize) -> SweepStreams {
        let origin = step.wrapping_mul(2 * sites as u64);
        SweepStreams { streams, origin }
    }

    /// The stream of a chain's quad, for the strip that starts at `site`. Each site takes two
    /// words: the draws' first bytes, then their second.
    pub fn of_quad(self, chain: usize, site: usize) -> Stream<u32> {
        (self.quads()).chain(Purpose::Move, chain / QUAD, self.position(2 * site))
    }

    /// [`SweepStreams::of_quad`] for the 16 quads from the chain `first`.
    #[inline(always)]
    pub fn of_quads<S: Simd>(self, simd: S, first: usize, site: usize) -> Stream<u32x16<S>> {
        (self.quads()).block(simd, Purpose::Move, first / QUAD, self.position(2 * site))
    }

    /// Whether the draw that begins with the bytes `upper` is below `threshold`.
    pub fn flips(self, chain: usize, site: usize, upper: [u8; 2], threshold: u32) -> bool {
        let upper = u32::from(u16::from_be_bytes(upper));
        if upper != threshold >> 16 {
            return upper < threshold >> 16;
        }
        let mut stream = (self.streams).chain(Purpose::Move, chain, self.position(2 * site + 1));
        stream.bits() >> 16 < threshold & 0xffff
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
    fn a_threshold_is_the_boltzmann_factor() {
        let betas = (-200..20).map(|n| 1.3f64.powi(n));
        for beta in betas.chain([0.0, 1e-300, 1e300]) {
            let table = AcceptanceTable::new(beta, 3.0);
            let ceiling = f64::from(table.threshold(-5));
            for half_delta in (0..180).map(|n| 1.26f64.powi(n) as i64) {
                let exact = ceiling * (-2.0 * beta * half_delta as f64).exp();
                let error = f64::from(table.threshold(half_delta)) - exact;
                assert!(
                    error.abs() <= 2e-7 * exact + 2.0,
                    "{beta} {half_delta}: {error}"
                );
            }
        }
    }

    #[test]
    fn ties_are_settled_by_the_lower_half_of_the_threshold() {
        let rng = SweepStreams::new(Streams::new(1), 0, 40_000);
        let flips = (0..40_000).filter(|&site| rng.flips(0, site, [1, 2], 0x0102_4000));
        // A quarter of them, within 4 sd of √7,500.
        assert!(flips.count().abs_diff(10_000) < 347);
    }
}

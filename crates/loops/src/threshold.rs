//! The Metropolis test in integers.
//!
//! A rise ΔE is accepted with probability exp(−βΔE): that is, when its *price* βΔE·log₂e is at
//! most the *allowance* −log₂u of a uniform u. Both are counted in 2⁻²⁶ bits. The probability
//! is right to a few parts in 10⁷, plus the 2⁻³⁰ spacing of u.

use bytemuck::{Pod, Zeroable};
use std::sync::LazyLock;

/// Prices and allowances have this many binary places.
pub const PLACES: u32 = 26;
/// No allowance exceeds 31 bits.
const LARGEST_ALLOWANCE: u32 = 31 << PLACES;

/// log₂ at 1,025 even steps from 1 to 2. libm gives the same table on every machine.
pub static LOGARITHMS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let exact = (0..=1024).map(|step| libm::log2(1.0 + f64::from(step) / 1024.0));
    exact
        .map(|log| (log * f64::from(1 << PLACES)).round() as u32)
        .collect()
});

/// −log₂u, where 31 of the random `bits` give u as an odd multiple of 2⁻³¹.
pub fn allowance(bits: u32) -> u32 {
    let odd = bits >> 1 | 1;
    let zeros = odd.leading_zeros();
    let mantissa = odd << zeros;
    let (step, between) = ((mantissa >> 21 & 1023) as usize, mantissa >> 6 & 0x7fff);
    let (below, above) = (LOGARITHMS[step], LOGARITHMS[step + 1]);
    (zeros << PLACES) - below - (((above - below) * between) >> 15)
}

/// The price of one unit of energy at some temperature, with 32 more binary places.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Tariff {
    whole: u32,
    fraction: u32,
    /// No allowance covers a larger rise. Up to this one, prices fit in 32 bits.
    steepest: u32,
}

impl Tariff {
    /// `beta` is zero or more, and may be infinite. `unit` is the energy that 1 stands for.
    pub fn new(beta: f64, unit: f64) -> Tariff {
        let price = beta * unit * std::f64::consts::LOG2_E * f64::from(1 << PLACES);
        // Each conversion saturates.
        let fixed = (price * 4_294_967_296.0) as u64;
        Tariff {
            whole: (fixed >> 32) as u32,
            fraction: fixed as u32,
            steepest: (f64::from(LARGEST_ALLOWANCE) / price.abs()) as u32,
        }
    }

    pub fn accepts(self, rise: i32, bits: u32) -> bool {
        let Ok(rise @ 1..) = u32::try_from(rise) else {
            return true;
        };
        let part = (u64::from(rise) * u64::from(self.fraction)) >> 32;
        rise <= self.steepest && rise * self.whole + part as u32 <= allowance(bits)
    }

    /// The price of one unit of energy, roughly.
    pub fn estimate(self) -> f32 {
        self.whole as f32 + self.fraction as f32 / 4_294_967_296.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of all random words that accept, by bisection.
    fn probability(tariff: Tariff, rise: i32) -> f64 {
        let (mut accepted, mut refused) = (0, 1u64 << 32);
        while accepted < refused {
            let middle = (accepted + refused) / 2;
            match tariff.accepts(rise, middle as u32) {
                true => accepted = middle + 1,
                false => refused = middle,
            }
        }
        accepted as f64 / 4_294_967_296.0
    }

    #[test]
    fn a_rise_is_accepted_with_the_boltzmann_factor() {
        let rises = (0..90).map(|n| 1.26f64.powi(n) as i32).chain([1 << 30]);
        for rise in rises {
            for beta in [0.0, 1e-300, 1e-6, 0.3, 1.0, 77.0, 1e9, 1e300, f64::INFINITY] {
                for unit in [2f64.powi(-30), 2f64.powi(-22), 2f64.powi(-8)] {
                    let exact = (-beta * unit * f64::from(rise)).exp();
                    let error = probability(Tariff::new(beta, unit), rise) - exact;
                    let allowed = 3e-7 * exact + 2f64.powi(-30);
                    assert!(error.abs() <= allowed, "{beta} {unit} {rise}: {error}");
                }
            }
        }
    }
}

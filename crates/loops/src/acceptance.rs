//! The Metropolis test in integers.
//!
//! An energy change ΔE is accepted with probability min(1, exp(−βΔE)): that is, when its exponent
//! βΔE·log₂e is at most −log₂u for a uniform u. Both sides are fixed-point numbers. The probability
//! is right to a few parts in 10⁷, plus the 2⁻³⁰ spacing of u.

use bytemuck::{Pod, Zeroable};
use std::sync::LazyLock;

/// The binary places of exponents and logarithms.
pub const PLACES: u32 = 26;
/// The largest value of −log₂u.
const MAX_MINUS_LOG2: u32 = 31 << PLACES;

/// log₂ at 1,025 even steps from 1 to 2. libm gives the same table on every machine.
pub static LOGARITHMS: LazyLock<Vec<u32>> = LazyLock::new(|| {
    let exact = (0..=1024).map(|step| libm::log2(1.0 + f64::from(step) / 1024.0));
    Vec::from_iter(exact.map(|log| (log * f64::from(1 << PLACES)).round() as u32))
});

/// −log₂u, where 31 of the random `bits` give u as an odd multiple of 2⁻³¹.
fn minus_log2(bits: u32) -> u32 {
    let odd = bits >> 1 | 1;
    let zeros = odd.leading_zeros();
    let mantissa = odd << zeros;
    let (step, between) = ((mantissa >> 21 & 1023) as usize, mantissa >> 6 & 0x7fff);
    let (below, above) = (LOGARITHMS[step], LOGARITHMS[step + 1]);
    (zeros << PLACES) - below - (((above - below) * between) >> 15)
}

/// The Metropolis test at one temperature. `whole` and `fraction` hold the exponent of one unit of
/// energy, with 32 further binary places.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct AcceptanceRule {
    whole: u32,
    fraction: u32,
    /// A larger ΔE is always rejected. Up to this one, exponents fit in 32 bits.
    max_delta: u32,
}

impl AcceptanceRule {
    /// `beta` is zero or more, and may be infinite. `unit` is the energy of one unit.
    pub fn new(beta: f64, unit: f64) -> AcceptanceRule {
        let exponent = beta * unit * std::f64::consts::LOG2_E * f64::from(1 << PLACES);
        // Each conversion saturates.
        let fixed = (exponent * 4_294_967_296.0) as u64;
        AcceptanceRule {
            whole: (fixed >> 32) as u32,
            fraction: fixed as u32,
            max_delta: (f64::from(MAX_MINUS_LOG2) / exponent.abs()) as u32,
        }
    }

    pub fn accepts(self, delta_e: i32, bits: u32) -> bool {
        let Ok(delta_e @ 1..) = u32::try_from(delta_e) else {
            return true;
        };
        let part = (u64::from(delta_e) * u64::from(self.fraction)) >> 32;
        delta_e <= self.max_delta && delta_e * self.whole + part as u32 <= minus_log2(bits)
    }

    /// The exponent of one unit of energy, as a float.
    pub fn estimate(self) -> f32 {
        self.whole as f32 + self.fraction as f32 / 4_294_967_296.0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The share of all random words that accept, by bisection.
    fn probability(rule: AcceptanceRule, delta_e: i32) -> f64 {
        let (mut accepted, mut refused) = (0, 1u64 << 32);
        while accepted < refused {
            let middle = (accepted + refused) / 2;
            match rule.accepts(delta_e, middle as u32) {
                true => accepted = middle + 1,
                false => refused = middle,
            }
        }
        accepted as f64 / 4_294_967_296.0
    }

    #[test]
    fn an_energy_change_is_accepted_with_the_boltzmann_factor() {
        let changes = (0..90).map(|n| 1.26f64.powi(n) as i32).chain([1 << 30]);
        for delta_e in changes {
            for beta in [0.0, 1e-300, 1e-6, 0.3, 1.0, 77.0, 1e9, 1e300, f64::INFINITY] {
                for unit in [2f64.powi(-30), 2f64.powi(-22), 2f64.powi(-8)] {
                    let exact = (-beta * unit * f64::from(delta_e)).exp();
                    let error = probability(AcceptanceRule::new(beta, unit), delta_e) - exact;
                    let allowed = 3e-7 * exact + 2f64.powi(-30);
                    assert!(error.abs() <= allowed, "{beta} {unit} {delta_e}: {error}");
                }
            }
        }
    }
}

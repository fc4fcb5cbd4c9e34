//! The special functions among the primitives, in f64.

use std::f64::consts::{FRAC_1_SQRT_2, PI, SQRT_2};

/// log √(2π)
pub const LOG_ROOT_TAU: f64 = 0.918_938_533_204_672_8;

/// B₁₀, B₈, …, B₂
pub(super) const BERNOULLI: [f64; 5] =
    [5.0 / 66.0, -1.0 / 30.0, 1.0 / 42.0, -1.0 / 30.0, 1.0 / 6.0];

/// ψ(x), by ψ(x) = ψ(x + 1) − 1/x up to 12 and the asymptotic series from there.
pub(super) fn digamma(mut x: f64) -> f64 {
    if x <= 0.0 {
        let pole = x == x.floor();
        return if pole {
            f64::NAN
        } else {
            digamma(1.0 - x) - PI / (PI * x).tan()
        };
    }
    let mut shift = 0.0;
    while x < 12.0 {
        shift += 1.0 / x;
        x += 1.0;
    }
    // B₂ₖ / 2k, from the highest term down.
    let series = [
        -691.0 / 32760.0,
        1.0 / 132.0,
        -1.0 / 240.0,
        1.0 / 252.0,
        -1.0 / 120.0,
        1.0 / 12.0,
    ];
    let tail = (series.iter()).fold(0.0, |sum, term| (sum + term) / (x * x));
    x.ln() - 0.5 / x - tail - shift
}

/// ψ′(x), in the same way.
pub(super) fn trigamma(mut x: f64) -> f64 {
    if x <= 0.0 {
        return (PI / (PI * x).sin()).powi(2) - trigamma(1.0 - x);
    }
    let mut shift = 0.0;
    while x < 16.0 {
        shift += 1.0 / (x * x);
        x += 1.0;
    }
    let tail = (BERNOULLI.iter()).fold(0.0, |sum, term| (sum + term) / (x * x));
    (1.0 + 0.5 / x + tail) / x + shift
}

pub(super) fn log_phi(x: f64) -> f64 {
    if x > 0.0 {
        (-0.5 * libm::erfc(x * FRAC_1_SQRT_2)).ln_1p()
    } else if x > -30.0 {
        (0.5 * libm::erfc(-x * FRAC_1_SQRT_2)).ln()
    } else {
        // Φ(x) = φ(x) / −x · (1 − 1/x² + 1·3/x⁴ − …)
        let series = (1..8)
            .rev()
            .fold(1.0, |sum, k| 1.0 - f64::from(2 * k - 1) * sum / (x * x));
        -0.5 * x * x - LOG_ROOT_TAU + (series / -x).ln()
    }
}

pub(super) fn inv_phi(p: f64) -> f64 {
    match p {
        0.0..=1.0 => -SQRT_2 * statrs::function::erf::erfc_inv(2.0 * p),
        _ => f64::NAN,
    }
}

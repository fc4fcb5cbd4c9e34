//! The special functions among the primitives, in f64.

pub(super) use manychain_base::simd::special::BERNOULLI;
pub use manychain_base::simd::special::LOG_ROOT_TAU;
use std::f64::consts::{FRAC_1_SQRT_2, PI, SQRT_2};

/// From here, the asymptotic series in [`BERNOULLI`] reach double precision.
const ASYMPTOTIC: f64 = 12.0;

/// Σ B₂ₖ / (divisor(2k) · x²ᵏ)
fn bernoulli_series(x: f64, divisor: impl Fn(f64) -> f64) -> f64 {
    let terms = BERNOULLI.iter().enumerate().rev();
    terms.fold(0.0, |sum, (k, number)| {
        (sum + number / divisor(2.0 * k as f64 + 2.0)) / (x * x)
    })
}

pub(super) fn exp_excess(x: f64) -> f64 {
    if x.abs() < 0.5 {
        let horner = |sum, k| 1.0 + sum * x / f64::from(k);
        0.5 * x * x * (3..17).rev().fold(1.0, horner)
    } else {
        x.exp_m1() - x
    }
}

pub(super) fn stirling(x: f64) -> f64 {
    if x < ASYMPTOTIC {
        libm::lgamma(x) - (x - 0.5) * x.ln() + x - LOG_ROOT_TAU
    } else {
        x * bernoulli_series(x, |n| n * (n - 1.0))
    }
}

pub(super) fn stirling_slope(x: f64) -> f64 {
    if x < ASYMPTOTIC {
        digamma(x) - x.ln() + 0.5 / x
    } else {
        -bernoulli_series(x, |n| n)
    }
}

pub(super) fn digamma_step(mut x: f64, step: f64) -> f64 {
    if !(x > 0.0 && x + step > 0.0) {
        return f64::NAN;
    }
    let mut shift = 0.0;
    while x.min(x + step) < ASYMPTOTIC {
        shift += step / (x + step) / x;
        x += 1.0;
    }
    let remainders = stirling_slope(x + step) - stirling_slope(x);
    (step / x).ln_1p() + 0.5 * step / (x + step) / x + remainders + shift
}

/// ψ(x), by ψ(x) = ψ(x + 1) − 1/x and the asymptotic series.
pub(super) fn digamma(mut x: f64) -> f64 {
    if x <= 0.0 && x == x.floor() {
        return f64::NAN;
    } else if x <= 0.0 {
        return digamma(1.0 - x) - PI / (PI * x).tan();
    }
    let mut shift = 0.0;
    while x < ASYMPTOTIC {
        shift += 1.0 / x;
        x += 1.0;
    }
    x.ln() - 0.5 / x - bernoulli_series(x, |n| n) - shift
}

/// ψ′(x), in the same way.
pub(super) fn trigamma(mut x: f64) -> f64 {
    if x <= 0.0 {
        return (PI / (PI * x).sin()).powi(2) - trigamma(1.0 - x);
    }
    let mut shift = 0.0;
    while x < ASYMPTOTIC {
        shift += 1.0 / (x * x);
        x += 1.0;
    }
    (1.0 + 0.5 / x + bernoulli_series(x, |_| 1.0)) / x + shift
}

/// Below this, the continued fraction in [`scaled_hazard`] reaches double precision.
const NORMAL_TAIL: f64 = -3.0;

pub(super) fn log_phi(x: f64) -> f64 {
    if x > 0.0 {
        (-0.5 * libm::erfc(x * FRAC_1_SQRT_2)).ln_1p()
    } else if x > -30.0 {
        (0.5 * libm::erfc(-x * FRAC_1_SQRT_2)).ln()
    } else {
        scaled_log_phi(x) - 0.5 * x * x
    }
}

pub(super) fn scaled_log_phi(x: f64) -> f64 {
    if x > NORMAL_TAIL {
        log_phi(x) + 0.5 * x.min(0.0).powi(2)
    } else {
        -(scaled_hazard(x) - x).ln() - LOG_ROOT_TAU
    }
}

/// In the tail, by Laplace's continued fraction: φ(z) / Φ(−z) − z = 1 / (z + 2 / (z + 3 / …)).
pub(super) fn scaled_hazard(x: f64) -> f64 {
    if x > NORMAL_TAIL {
        let log_density = -0.5 * x * x - LOG_ROOT_TAU;
        2.0 * log_density.exp() / libm::erfc(-x * FRAC_1_SQRT_2) + x.min(0.0)
    } else {
        let depth = 14 + (500.0 / (x * x)) as u32;
        (1..depth)
            .rev()
            .fold(0.0, |rest, k| f64::from(k) / (rest - x))
    }
}

pub(super) fn inv_phi(p: f64) -> f64 {
    match p {
        0.0..=1.0 => -SQRT_2 * statrs::function::erf::erfc_inv(2.0 * p),
        _ => f64::NAN,
    }
}

//! Elementary functions over vectors, to a few units in the last place.
//!
//! Each is a Taylor series after range reduction, so one definition serves both precisions
//! and only the number of terms differs. Subnormal numbers count as zero, as on a GPU.
//! Everything is inlined, to be compiled for the instruction set of its caller.

use super::{Real, Vector};
use fearless_simd::{Simd, f32x16, prelude::*, u32x16};
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E, PI};

/// ln 2 in two parts. The first has few bits, so its product with an exponent is exact.
const LN_2_HIGH: f64 = 0.693359375;
const LN_2_LOW: f64 = -2.121_944_400_546_905_8e-4;

/// 1/k!
const INVERSE_FACTORIALS: [f64; 16] = {
    let mut table = [1.0; 16];
    let mut k = 1;
    while k < 16 {
        table[k] = table[k - 1] / k as f64;
        k += 1;
    }
    table
};

#[inline(always)]
pub(super) fn by_precision<T: Real>(single: usize, double: usize) -> usize {
    if T::FRACTION_BITS < 32 {
        single
    } else {
        double
    }
}

/// Σ coefficient(k)·xᵏ over `terms` terms.
#[inline(always)]
pub(super) fn series<T: Real, S: Simd>(
    simd: S,
    x: Vector<T, S>,
    terms: usize,
    coefficient: impl Fn(usize) -> f64,
) -> Vector<T, S> {
    let mut sum = T::splat(simd, coefficient(terms - 1));
    for k in (0..terms - 1).rev() {
        sum = sum.mul_add(x, T::splat(simd, coefficient(k)));
    }
    sum
}

/// 2·atanh(s) = log((1 + s) / (1 − s))
#[inline(always)]
fn twice_atanh<T: Real, S: Simd>(simd: S, s: Vector<T, S>, terms: usize) -> Vector<T, S> {
    s * series::<T, S>(simd, s * s, terms, |k| 2.0 / (2 * k + 1) as f64)
}

#[inline(always)]
pub fn exp<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    // At these limits the exponent field below is all zeros or all ones: 0 or infinity.
    let lowest = T::splat(simd, -T::EXPONENT_BIAS * LN_2);
    let highest = T::splat(simd, (T::EXPONENT_BIAS + 1.0) * LN_2);
    // On these two, the least or greatest of a number and then a NaN is the NaN.
    let x = if cfg!(any(target_arch = "x86_64", target_arch = "aarch64")) {
        highest.min(lowest.max(x))
    } else {
        x.simd_gt(highest)
            .select(highest, x.simd_lt(lowest).select(lowest, x))
    };
    // Adding this rounds x / ln 2 to a whole n, and leaves n + bias in the lowest bits.
    let rounder = T::splat(
        simd,
        1.5 * (1u64 << T::FRACTION_BITS) as f64 + T::EXPONENT_BIAS,
    );
    let rounded = x.mul_add(T::splat(simd, LOG2_E), rounder);
    let n = rounded - rounder;
    let rest = n.mul_add(T::splat(simd, -LN_2_HIGH), x);
    let rest = n.mul_add(T::splat(simd, -LN_2_LOW), rest);
    let power_of_two = Vector::<T, S>::from_bits(rounded.to_bits() << T::FRACTION_BITS);
    power_of_two
        * series::<T, S>(simd, rest, by_precision::<T>(7, 14), |k| {
            INVERSE_FACTORIALS[k]
        })
}

#[inline(always)]
pub fn expm1<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let terms = by_precision::<T>(8, 15);
    let small = x * series::<T, S>(simd, x, terms, |k| INVERSE_FACTORIALS[k + 1]);
    let is_small = x.abs().simd_lt(T::splat(simd, 0.5));
    is_small.select(small, exp::<T, S>(simd, x) - T::splat(simd, 1.0))
}

/// exp(x) − 1 − x
#[inline(always)]
pub fn exp_excess<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let terms = by_precision::<T>(7, 14);
    let small = x * x * series::<T, S>(simd, x, terms, |k| INVERSE_FACTORIALS[k + 2]);
    let is_small = x.abs().simd_lt(T::splat(simd, 0.5));
    is_small.select(small, exp::<T, S>(simd, x) - T::splat(simd, 1.0) - x)
}

#[inline(always)]
pub fn log<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    // x = m·2ⁿ, with m between √½ and √2.
    let (one, root_half) = (T::splat(simd, 1.0), T::splat(simd, FRAC_1_SQRT_2));
    let biased = (x.to_bits() + one.to_bits() - root_half.to_bits()) >> T::FRACTION_BITS;
    let m = Vector::<T, S>::from_bits(x.to_bits() + one.to_bits() - (biased << T::FRACTION_BITS));
    let unit = (1u64 << T::FRACTION_BITS) as f64;
    let n = Vector::<T, S>::from_bits(biased | T::splat(simd, unit).to_bits())
        - T::splat(simd, unit + T::EXPONENT_BIAS);
    let log_m = twice_atanh::<T, S>(simd, (m - one) / (m + one), by_precision::<T>(5, 11));
    let ordinary = n.mul_add(T::splat(simd, LN_2), log_m);

    let below = x.simd_ge(T::splat(simd, 0.0));
    let below = below.select(T::splat(simd, f64::NEG_INFINITY), T::splat(simd, f64::NAN));
    let above = x.simd_lt(T::splat(simd, f64::INFINITY)).select(ordinary, x);
    x.simd_ge(T::splat(simd, T::SMALLEST_NORMAL))
        .select(above, below)
}

#[inline(always)]
pub fn log1p<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let small = log1p_of_small::<T, S>(simd, x);
    let is_small = x.abs().simd_lt(T::splat(simd, 0.5));
    is_small.select(small, log::<T, S>(simd, x + T::splat(simd, 1.0)))
}

/// log(1 + x), for x from −½ to 1.
#[inline(always)]
pub(super) fn log1p_of_small<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    twice_atanh::<T, S>(
        simd,
        x / (x + T::splat(simd, 2.0)),
        by_precision::<T>(7, 16),
    )
}

#[inline(always)]
pub fn inv_logit<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let one = T::splat(simd, 1.0);
    one / (one + exp::<T, S>(simd, -x))
}

#[inline(always)]
pub fn log1p_exp<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let zero = T::splat(simd, 0.0);
    x.simd_gt(zero).select(x, zero) + log1p_of_small::<T, S>(simd, exp::<T, S>(simd, -x.abs()))
}

#[inline(always)]
pub fn log1m_exp<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let far = log1p_of_small::<T, S>(simd, -exp::<T, S>(simd, x));
    let is_far = x.simd_lt(T::splat(simd, -LN_2));
    if is_far.all_true() {
        return far;
    }
    is_far.select(far, log::<T, S>(simd, -expm1::<T, S>(simd, x)))
}

/// xʸ. Its relative error grows with |y·log x|.
#[inline(always)]
pub fn pow<T: Real, S: Simd>(simd: S, x: Vector<T, S>, y: Vector<T, S>) -> Vector<T, S> {
    let zero = T::splat(simd, 0.0);
    let size = exp::<T, S>(simd, y * log::<T, S>(simd, x.abs()));
    let half = y * T::splat(simd, 0.5);
    let odd_or_not = y.floor().simd_eq(y).select(-size, T::splat(simd, f64::NAN));
    let of_negative = half.floor().simd_eq(half).select(size, odd_or_not);
    let power = x.simd_lt(zero).select(of_negative, size);
    y.simd_eq(zero).select(T::splat(simd, 1.0), power)
}

/// Uniform on the open interval (0, 1), from 23 of the bits.
#[inline(always)]
pub fn uniform<S: Simd>(bits: u32x16<S>) -> f32x16<S> {
    f32x16::from_bits((bits >> 9) | 1f32.to_bits()) - (1.0 - f32::EPSILON / 2.0)
}

/// Two independent standard normals from two words, by the Box–Muller transform.
#[inline(always)]
pub fn normals<S: Simd>(simd: S, radial: u32x16<S>, angular: u32x16<S>) -> [f32x16<S>; 2] {
    // 31 bits reach 6.6 standard deviations. The spare bit picks the half of the circle.
    let tail: f32x16<S> = (radial >> 1).cast_signed().to_float();
    let tail = tail.mul_add(0.5f32.powi(31), 0.5f32.powi(32));
    let radius = (log::<f32, S>(simd, tail) * -2.0).sqrt();
    let radius = f32x16::from_bits(radius.to_bits() ^ (radial << 31));
    let angle = (uniform(angular) - 0.5) * PI as f32;
    let square = -angle * angle;
    let cosine = series::<f32, S>(simd, square, 7, |k| INVERSE_FACTORIALS[2 * k]);
    let sine = angle * series::<f32, S>(simd, square, 6, |k| INVERSE_FACTORIALS[2 * k + 1]);
    [radius * cosine, radius * sine]
}

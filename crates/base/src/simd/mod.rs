//! Vector lanes on the CPU, in single or double precision. Each lane is one chain.

pub mod math;
pub mod special;

use bytemuck::{Pod, Zeroable};
use fearless_simd::{Simd, SimdFloatElement, f32x16, f64x8, prelude::*};

/// One cache line of lanes: 16 of f32, or 8 of f64.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
pub struct Line([u32; 16]);

impl Line {
    pub const ZERO: Line = Line([0; 16]);
}

/// The vector that holds one [`Line`] of `T`.
pub type Vector<T, S> = <T as Real>::Vector<S>;

/// f32 or f64.
pub trait Real: SimdFloatElement + Pod + Send + Sync + Into<f64> {
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
    /// Lanes in a [`Line`].
    const LANES: usize = size_of::<Line>() / size_of::<Self>();
    const FRACTION_BITS: u32;
    const EXPONENT_BIAS: f64;
    const SMALLEST_NORMAL: f64;

    /// Rounds to this precision.
    fn of(x: f64) -> Self;

    /// The lanes in f64. The second half is zero if they are already.
    fn widened<S: Simd>(vector: Self::Vector<S>) -> [f64x8<S>; 2];

    #[inline(always)]
    fn splat<S: Simd>(simd: S, x: f64) -> Self::Vector<S> {
        Self::Vector::splat(simd, Self::of(x))
    }

    #[inline(always)]
    fn load<S: Simd>(simd: S, line: Line) -> Self::Vector<S> {
        Self::Vector::from_slice(simd, bytemuck::cast_slice(&line.0))
    }

    #[inline(always)]
    fn line<S: Simd>(_: S, vector: Self::Vector<S>) -> Line {
        let mut line = Line::ZERO;
        vector.store_slice(bytemuck::cast_slice_mut(&mut line.0));
        line
    }
}

impl Real for f32 {
    type Vector<S: Simd> = f32x16<S>;
    const FRACTION_BITS: u32 = 23;
    const EXPONENT_BIAS: f64 = 127.0;
    const SMALLEST_NORMAL: f64 = f32::MIN_POSITIVE as f64;

    #[inline(always)]
    fn of(x: f64) -> f32 {
        x as f32
    }

    #[inline(always)]
    fn widened<S: Simd>(vector: f32x16<S>) -> [f64x8<S>; 2] {
        vector.widen().into()
    }
}

impl Real for f64 {
    type Vector<S: Simd> = f64x8<S>;
    const FRACTION_BITS: u32 = 52;
    const EXPONENT_BIAS: f64 = 1023.0;
    const SMALLEST_NORMAL: f64 = f64::MIN_POSITIVE;

    #[inline(always)]
    fn of(x: f64) -> f64 {
        x
    }

    #[inline(always)]
    fn widened<S: Simd>(vector: f64x8<S>) -> [f64x8<S>; 2] {
        [vector, f64x8::splat(vector.simd, 0.0)]
    }
}

/// The lanes of some lines, one by one.
#[inline(always)]
pub fn lanes<T: Real>(lines: &[Line]) -> &[T] {
    bytemuck::cast_slice(lines)
}

#[inline(always)]
pub fn lanes_mut<T: Real>(lines: &mut [Line]) -> &mut [T] {
    bytemuck::cast_slice_mut(lines)
}

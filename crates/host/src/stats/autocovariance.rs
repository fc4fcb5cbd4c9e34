//! Products of a trace with itself at a lag, summed over chains.
//!
//! In a `[draw][chain]` table, one lag of all chains is a single dot product. Chains that mix
//! well need only a few lags. Slow ones need many, and get them all from an FFT.

use fearless_simd::{Level, dispatch};
use rustfft::{FftPlanner, num_complex::Complex64};

/// Σ x[draw][chain] · x[draw + lag][chain].
pub fn lagged_product(table: &[f64], chains: usize, lag: usize) -> f64 {
    let later = &table[lag * chains..];
    dispatch!(Level::new(), _simd => dot(&table[..later.len()], later))
}

/// The order of the additions is fixed, so every instruction set gives the same bits.
#[inline(always)]
fn dot(left: &[f64], right: &[f64]) -> f64 {
    const LANES: usize = 16;
    let (left_blocks, left_rest) = left.as_chunks::<LANES>();
    let (right_blocks, right_rest) = right.as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (left, right) in left_blocks.iter().zip(right_blocks) {
        for lane in 0..LANES {
            sums[lane] += left[lane] * right[lane];
        }
    }
    let rest = left_rest.iter().zip(right_rest).map(|(a, b)| a * b);
    sums.into_iter().chain(rest).sum()
}

/// [`lagged_product`] at every lag, summed over two tables of one shape.
pub fn all_lagged_products(
    [first, second]: [&[f64]; 2],
    chains: usize,
    planner: &mut FftPlanner<f64>,
) -> Vec<f64> {
    let draws = first.len() / chains;
    let length = (2 * draws).next_power_of_two();
    let fft = planner.plan_fft_forward(length);
    let mut work = vec![Complex64::ZERO; fft.get_inplace_scratch_len()];
    let mut series = vec![Complex64::ZERO; length];
    let mut power = vec![Complex64::ZERO; length];
    for chain in 0..chains {
        // The real part of the autocovariance of a + ib is the sum of those of a and b.
        for (draw, value) in series[..draws].iter_mut().enumerate() {
            *value = Complex64::new(first[draw * chains + chain], second[draw * chains + chain]);
        }
        series[draws..].fill(Complex64::ZERO);
        fft.process_with_scratch(&mut series, &mut work);
        for (total, value) in power.iter_mut().zip(&series) {
            total.re += value.norm_sqr();
        }
    }
    // For a real spectrum, the forward and inverse transforms have the same real part.
    fft.process_with_scratch(&mut power, &mut work);
    (power[..draws].iter())
        .map(|sum| sum.re / length as f64)
        .collect()
}

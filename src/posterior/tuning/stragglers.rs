//! Tells the chains that have arrived from those that are left behind.

use crate::posterior::kernel::Points;
use std::ops::Range;

pub fn median(numbers: impl Iterator<Item = f64>) -> f64 {
    let mut numbers: Vec<f64> = numbers.collect();
    let middle = numbers.len() / 2;
    *numbers.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// Splits chains at inverse temperature `beta` into those that have arrived and the others. They
/// are compared with the median chain, or with the best once they have had time to catch up.
///
/// A low density alone proves nothing, for a broad mode or the mouth of a funnel is low too. So a
/// straggler must also lie where there is little mass. Each axis is about as wide as its gradient
/// is small, and so log mass ≈ log π − Σ log |gᵢ|.
pub fn sort_out(
    points: &Points,
    chains: Range<usize>,
    beta: f64,
    against_best: bool,
) -> (Vec<usize>, Vec<usize>) {
    let (finite, mut behind): (Vec<usize>, Vec<usize>) =
        chains.partition(|&chain| points.is_finite(chain));
    if finite.is_empty() {
        return (finite, behind);
    }
    let root = ((points.positions.len() / points.log_densities.len()) as f64).sqrt();
    // In a normal the first score spreads by √(d/2), and the second by about √(3d).
    let is_low = |scores: Vec<f64>, margin: f64| {
        let standard = match against_best {
            true => scores.iter().copied().fold(f64::MIN, f64::max),
            false => median(scores.iter().copied()),
        };
        Vec::from_iter(scores.iter().map(|&score| score < standard - margin))
    };
    let height = |&chain: &usize| beta * points.log_densities[chain];
    let low = is_low(finite.iter().map(height).collect(), 20.0 + 5.0 * root);
    if !low.contains(&true) {
        return (finite, behind);
    }
    let mass = |chain: &usize| {
        let slopes = points.of(&points.gradients, *chain);
        height(chain) - slopes.map(|g| g.abs().max(1e-6).ln()).sum::<f64>()
    };
    let light = is_low(finite.iter().map(mass).collect(), 20.0 + 9.0 * root);
    let mut arrived = Vec::new();
    for (nth, chain) in finite.into_iter().enumerate() {
        match low[nth] && light[nth] {
            true => behind.push(chain),
            false => arrived.push(chain),
        }
    }
    (arrived, behind)
}

/// Whether one of these chains is ten robust standard deviations out on some axis. On its way
/// along a funnel, such a chain can be as high in density as the others.
pub fn has_outlier(points: &Points, chains: &[usize]) -> bool {
    let is_stretched = |axis: &[f64]| {
        let centre = median(chains.iter().map(|&chain| axis[chain]));
        let mut distances = chains.iter().map(|&chain| (axis[chain] - centre).abs());
        let deviation = 1.48 * median(distances.clone());
        distances.any(|distance| distance > 10.0 * deviation)
    };
    !chains.is_empty()
        && (points.positions.chunks_exact(points.log_densities.len())).any(is_stretched)
}

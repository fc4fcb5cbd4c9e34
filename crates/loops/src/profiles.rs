//! Turns a signal's mean on each bead into the profile that an energy or a move takes.

/// A loading track is averaged over this many beads either side.
const LOADING_REACH: usize = 3;

/// The offsets and heights of a Gaussian with sum 1, cut at four σ or at `farthest`.
pub fn gaussian(sigma: f64, farthest: usize) -> Vec<(isize, f64)> {
    let reach = (4.0 * sigma).round().min(farthest as f64) as isize;
    let height = |offset: isize| match offset {
        0 => 1.0,
        _ => libm::exp(-0.5 * (offset * offset) as f64 / (sigma * sigma)),
    };
    let total: f64 = (-reach..=reach).map(height).sum();
    Vec::from_iter((-reach..=reach).map(|offset| (offset, height(offset) / total)))
}

/// Smooths with a Gaussian, repeating the end beads.
pub fn blurred(values: &[f64], sigma: f64) -> Vec<f64> {
    let (beads, gaussian) = (values.len(), gaussian(sigma, 2 * values.len()));
    let blur = |bead: usize| {
        let near = |offset| values[bead.saturating_add_signed(offset).min(beads - 1)];
        let term = |&(offset, height): &(isize, f64)| height * near(offset);
        gaussian.iter().map(term).sum()
    };
    (0..beads).map(blur).collect()
}

/// Each bead's share of a binding signal, or `None` if the signal is nowhere positive.
pub fn binding_shares(signal: &[f64], smoothing: f64) -> Option<Vec<f64>> {
    let smooth = blurred(signal, smoothing);
    let clipped = Vec::from_iter(smooth.iter().map(|value| value.max(0.0)));
    let total: f64 = clipped.iter().sum();
    (total > 0.0).then(|| clipped.iter().map(|value| value / total).collect())
}

/// The relative probability of loading on each bead: a moving average, clipped at zero.
pub fn loading_chances(signal: &[f64]) -> Vec<f64> {
    let chance = |bead: usize| {
        let end = signal.len().min(bead + LOADING_REACH + 1);
        let near = &signal[bead.saturating_sub(LOADING_REACH)..end];
        (near.iter().sum::<f64>() / near.len() as f64).max(0.0)
    };
    (0..signal.len()).map(chance).collect()
}

/// A field from −1 to 1. A signal with both signs, such as an eigenvector, keeps its zero.
pub fn compartment_field(signal: &[f64], smoothing: f64) -> Vec<f64> {
    let smooth = blurred(signal, smoothing);
    let low = smooth.iter().copied().fold(f64::INFINITY, f64::min);
    let high = smooth.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    let size = high.max(-low).max(f64::MIN_POSITIVE);
    let (centre, scale) = match low >= 0.0 && high - low > 1e-9 * size {
        true => (low.midpoint(high), 0.5 * (high - low)),
        false => (0.0, size),
    };
    Vec::from_iter(smooth.iter().map(|value| (value - centre) / scale))
}

//! The effective sample size of a trace, from the autocorrelation of its split chains
//! (Vehtari et al., arXiv 1903.08008), as Stan and ArviZ compute it.

use super::autocovariance::{all_lagged_products, lagged_product};
use super::groups;
use fearless_simd::{Level, dispatch};
use rustfft::FftPlanner;

/// One FFT costs about as much as this many lags taken one by one.
pub const DIRECT_LAGS: usize = 40;

/// The ESS of the mean of a `[draw][chain]` table, which is left centred. NaN if it is constant.
///
/// Each chain counts as two: its halves, without the middle draw if there is one.
pub fn split_ess(table: &mut [f64], chains: usize, planner: &mut FftPlanner<f64>) -> f64 {
    let draws = table.len() / chains / 2;
    let second_start = table.len() - draws * chains;
    let (first, second) = table.split_at_mut(second_start);
    let first = &mut first[..draws * chains];
    let means = [centre(first, chains), centre(second, chains)].concat();
    let halves = [&*first, &*second];
    let mut by_fft = None;
    ess_of_halves(&means, draws, |lag| match lag <= DIRECT_LAGS {
        true => lagged_product(first, chains, lag) + lagged_product(second, chains, lag),
        false => by_fft.get_or_insert_with(|| all_lagged_products(halves, chains, planner))[lag],
    })
}

/// The ESS from each half chain's mean, and from the centred products at a lag, summed over all.
pub fn ess_of_halves(means: &[f64], draws: usize, mut product: impl FnMut(usize) -> f64) -> f64 {
    let count = (draws * means.len()) as f64;
    let mut autocovariance = |lag: usize| product(lag) / count;
    let grand_mean = groups::mean(means);
    let between = groups::chain_squares(means, &[grand_mean])[0] / (means.len() - 1) as f64;
    let at_zero = autocovariance(0);
    let within = at_zero * draws as f64 / (draws - 1) as f64;
    let variance = at_zero + between;
    if variance == 0.0 {
        return f64::NAN;
    }
    let tau = integrated_time(draws, |lag| 1.0 - (within - autocovariance(lag)) / variance);
    count / tau.max(1.0 / count.log10())
}

/// Subtracts each chain's mean from a `[draw][chain]` table, and returns the means.
pub fn centre(table: &mut [f64], chains: usize) -> Vec<f64> {
    let means = groups::chain_means(table, chains);
    dispatch!(Level::new(), _simd => for row in table.chunks_exact_mut(chains) {
        for (value, mean) in row.iter_mut().zip(&means) {
            *value -= mean;
        }
    });
    means
}

/// Geyer's initial monotone sequence: autocorrelations are summed in pairs while the pairs are
/// positive, and no pair may exceed the one before.
fn integrated_time(draws: usize, mut correlation: impl FnMut(usize) -> f64) -> f64 {
    let (mut even, mut odd) = (1.0, correlation(1));
    let (mut sum, mut smallest_pair) = (0.0, f64::INFINITY);
    let mut lag = 2;
    while lag + 2 < draws && even + odd > 0.0 {
        smallest_pair = smallest_pair.min(even + odd);
        sum += smallest_pair;
        (even, odd) = (correlation(lag), correlation(lag + 1));
        lag += 2;
    }
    // Half of the next pair steadies the estimate for antithetic chains.
    let keeps_next = even > 0.0 || even + odd >= 0.0;
    2.0 * sum - 1.0 + if keeps_next { even } else { 0.0 }
}

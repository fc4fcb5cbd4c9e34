//! Measures of how chains mix, each from one `[draw][chain]` table.

use super::autocovariance::lagged_product;
use super::ess::centre;
use super::groups;
use super::profile::TraceShape;

/// R-hat over the halves of each chain, without the middle draw if there is one.
pub fn split_rhat(table: &[f64], chains: usize) -> f64 {
    let draws = table.len() / chains / 2;
    let (mut means, mut squares) = (Vec::new(), 0.0);
    for half in [
        &table[..draws * chains],
        &table[table.len() - draws * chains..],
    ] {
        let own = groups::chain_means(half, chains);
        squares += groups::chain_squares(half, &own).iter().sum::<f64>();
        means.extend(own);
    }
    let (halves, draws) = (means.len() as f64, draws as f64);
    let between = groups::chain_squares(&means, &[groups::mean(&means)])[0] / (halves - 1.0);
    let within = squares / (halves * (draws - 1.0));
    ((draws - 1.0) / draws + between / within).sqrt()
}

/// E-BFMI (Betancourt, arXiv 1604.00695): the mean square change in energy from one draw to the
/// next, over the energy's variance within a chain.
pub fn energy_mixing(energies: &[f64], chains: usize) -> Option<f64> {
    let later = energies.get(chains..).filter(|later| !later.is_empty())?;
    let changes: f64 = later
        .iter()
        .zip(energies)
        .map(|(b, a)| (b - a).powi(2))
        .sum();
    let squares = groups::chain_squares(energies, &groups::chain_means(energies, chains));
    Some(changes / squares.iter().sum::<f64>()).filter(|ratio| ratio.is_finite())
}

/// Whether chains with this nested R-hat differ far more than their own memory explains. Slow
/// chains also differ, but each of them wanders as well.
pub fn are_separated(trace: &[f64], shape: TraceShape, rhat: f64) -> bool {
    let excess = rhat * rhat - 1.0;
    if excess.is_nan() || excess < 0.1 {
        return false;
    }
    let mut table = trace.to_vec();
    centre(&mut table, shape.chains);
    let variance = lagged_product(&table, shape.chains, 0);
    let mut lags = (1..)
        .map(|power| 1 << power)
        .take_while(|lag| 8 * lag <= shape.draws);
    let memory = lags.find(|&lag| lagged_product(&table, shape.chains, lag) <= 0.1 * variance);
    memory.is_some_and(|lag| excess > 8.0 * lag as f64 / shape.draws as f64)
}

/// Whether, early in the run, chains went far beyond anything that its second half reached, and
/// often enough to inflate the standard deviation by 2%. Means hardly show one such latecomer.
pub fn has_latecomer(trace: &[f64]) -> bool {
    let (early, later) = (&trace[..trace.len() / 8], &trace[trace.len() / 2..]);
    let bounds = |(low, high): (f64, f64), &x: &f64| (low.min(x), high.max(x));
    let (low, high) = later.iter().fold((f64::MAX, f64::MIN), bounds);
    let margin = (high - low) / 4.0;
    let mut beyond = (early
        .iter()
        .filter(|&&x| x < low - margin || x > high + margin))
    .peekable();
    if margin <= 0.0 || beyond.peek().is_none() {
        return false;
    }
    let centre = groups::mean(later);
    let square = |x: &f64| (x - centre).powi(2);
    beyond.map(square).sum::<f64>() > 0.04 * trace.iter().map(square).sum::<f64>()
}

/// Whether one chain in 32 accounts for nearly all the difference between the chains' means.
pub fn few_stand_apart(trace: &[f64], chains: usize) -> bool {
    let mut means = groups::chain_means(trace, chains);
    let middle = *means.select_nth_unstable_by(chains / 2, f64::total_cmp).1;
    let mut squares = Vec::from_iter(means.iter().map(|mean| (mean - middle).powi(2)));
    squares.sort_by(|a, b| b.total_cmp(a));
    let (few, others) = squares.split_at(chains.div_ceil(32));
    few.iter().sum::<f64>() > 2.0 * others.iter().sum::<f64>()
}

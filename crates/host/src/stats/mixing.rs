//! Measures of how chains mix, each from one `[draw][chain]` table.

use super::groups;
use super::moments::Moments;
use crate::table::Table;

/// R-hat over the halves of each chain, without the middle draw if there is one.
pub fn split_rhat(table: &[f64], chains: usize) -> f64 {
    let mut means = Vec::new();
    let squares = half_moments(table, chains, &mut means);
    rhat_of_halves(&means, squares, table.len() / chains / 2)
}

/// Adds the mean of each half chain to `means`, and returns Σ(x − mean)² over all of them.
pub fn half_moments(table: &[f64], chains: usize, means: &mut Vec<f64>) -> f64 {
    let (half, mut squares) = (table.len() / chains / 2 * chains, 0.0);
    for half in [&table[..half], &table[table.len() - half..]] {
        let own = groups::chain_means(half, chains);
        squares += groups::chain_squares(half, &own).iter().sum::<f64>();
        means.extend(own);
    }
    squares
}

pub fn rhat_of_halves(means: &[f64], squares: f64, draws: usize) -> f64 {
    let (halves, draws) = (means.len() as f64, draws as f64);
    let between = groups::chain_squares(means, &[groups::mean(means)])[0] / (halves - 1.0);
    let within = squares / (halves * (draws - 1.0));
    ((draws - 1.0) / draws + between / within).sqrt()
}

/// E-BFMI (Betancourt, arXiv 1604.00695): the mean square change in energy from one draw to the
/// next, over the energy's variance within a chain.
pub fn energy_mixing(energies: &Table, chains: usize) -> Option<f64> {
    let (size, mut changes) = (energies.size(), 0.0);
    let (mut moments, mut last) = (Moments::new(1, chains, 1), Vec::new());
    for block in energies.blocks(size, chains) {
        let pairs = (last.iter().zip(&*block)).chain(block.iter().zip(&block[chains..]));
        changes += pairs
            .map(|(a, b): (&f64, &f64)| (b - a).powi(2))
            .sum::<f64>();
        last = block[block.len() - chains..].to_vec();
        moments.add_draws([(&block, chains)]);
    }
    Some(changes / moments.within_squares()).filter(|ratio| size > chains && ratio.is_finite())
}

//! Measures of how chains mix, each from one `[draw][chain]` table.

use super::groups;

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

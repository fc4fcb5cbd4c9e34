//! The positions of all chains, on the host.

use manychain_base::ensemble::pick_chains;

/// Each chain's position, gradient and log density, which leaves out its constant term.
#[derive(Clone, Debug, Default)]
pub struct Points {
    pub positions: Vec<f64>,
    pub gradients: Vec<f64>,
    pub log_densities: Vec<f64>,
}

impl Points {
    /// One chain's column of a table.
    pub fn of<'t>(&self, table: &'t [f64], chain: usize) -> impl Iterator<Item = f64> + use<'t> {
        let chains = self.log_densities.len();
        table.iter().skip(chain).step_by(chains).copied()
    }

    pub fn position(&self, chain: usize) -> Vec<f64> {
        self.of(&self.positions, chain).collect()
    }

    /// The points of the first `chains` chains.
    pub fn first(&self, chains: usize) -> Points {
        let picks = Vec::from_iter(0..chains);
        let pick = |table: &[f64]| pick_chains(table, self.log_densities.len(), &picks);
        Points {
            positions: pick(&self.positions),
            gradients: pick(&self.gradients),
            log_densities: pick(&self.log_densities),
        }
    }

    pub fn is_finite(&self, chain: usize) -> bool {
        let is_finite = |table: &[f64]| self.of(table, chain).all(f64::is_finite);
        self.log_densities[chain].is_finite()
            && is_finite(&self.positions)
            && is_finite(&self.gradients)
    }
}

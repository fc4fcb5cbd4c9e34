//! The positions of all chains, on the host.

use manychain_base::ensemble::pick_chains;

/// Where the chains stand. The log density leaves out its constant.
#[derive(Clone, Debug, Default)]
pub struct Points {
    pub positions: Vec<f64>,
    pub gradients: Vec<f64>,
    pub log_densities: Vec<f64>,
}

impl Points {
    /// One chain's column of a table.
    pub fn of<'t>(&self, table: &'t [f64], chain: usize) -> impl Iterator<Item = f64> + use<'t> {
        table
            .iter()
            .skip(chain)
            .step_by(self.log_densities.len())
            .copied()
    }

    pub fn position(&self, chain: usize) -> Vec<f64> {
        self.of(&self.positions, chain).collect()
    }

    /// Those of the first so many chains.
    pub fn first(&self, chains: usize) -> Points {
        let picks = Vec::from_iter(0..chains);
        let [positions, gradients, log_densities] =
            [&self.positions, &self.gradients, &self.log_densities]
                .map(|table| pick_chains(table, self.log_densities.len(), &picks));
        Points {
            positions,
            gradients,
            log_densities,
        }
    }

    pub fn is_finite(&self, chain: usize) -> bool {
        let mut numbers = self
            .of(&self.positions, chain)
            .chain(self.of(&self.gradients, chain));
        self.log_densities[chain].is_finite() && numbers.all(f64::is_finite)
    }
}

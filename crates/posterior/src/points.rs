//! The positions of all chains, on the host.

use manychain_base::ensemble::pick_chains;

/// Each chain's position, gradient and log density, which leaves out its constant term.
#[derive(Clone, Debug, Default)]
pub struct Points {
    pub positions: Vec<f64>,
    pub gradients: Vec<f64>,
    pub log_densities: Vec<f64>,
}

/// What warm-up needs to know of a chain at every step.
#[derive(Clone, Copy, Debug)]
pub struct Measurement {
    /// Without its constant term.
    pub log_density: f64,
    /// Σ log |gᵢ|, with each |gᵢ| kept between 10⁻⁶ and 10³⁰. NaN if the point is not finite.
    pub log_steepness: f64,
    /// Σ |gᵢ·Δxᵢ|, since the chain was last placed or measured.
    pub travel: f64,
}

impl Points {
    /// `before` has the positions from which the chains have travelled.
    pub fn measure(&self, before: &[f64]) -> Vec<Measurement> {
        let chains = self.log_densities.len();
        let start = |&log_density: &f64| Measurement {
            log_density,
            log_steepness: 0.0,
            travel: 0.0,
        };
        let (mut all, mut products) = (
            Vec::from_iter(self.log_densities.iter().map(start)),
            vec![1.0; chains],
        );
        // One logarithm serves eight axes, whose product stays within the range of f64.
        let groups =
            [&self.positions[..], &self.gradients, before].map(|table| table.chunks(8 * chains));
        let [positions, gradients, before] = groups;
        for ((positions, gradients), before) in positions.zip(gradients).zip(before) {
            let axes = positions
                .chunks(chains)
                .zip(gradients.chunks(chains))
                .zip(before.chunks(chains));
            for ((xs, gs), earlier) in axes {
                for ((one, product), ((x, g), earlier)) in all
                    .iter_mut()
                    .zip(&mut products)
                    .zip(xs.iter().zip(gs).zip(earlier))
                {
                    *product *= if x.is_finite() && g.is_finite() {
                        g.abs().clamp(1e-6, 1e30)
                    } else {
                        f64::NAN
                    };
                    one.travel +=
                        (g * (x - if earlier.is_finite() { *earlier } else { 0.0 })).abs();
                }
            }
            for (one, product) in all.iter_mut().zip(&mut products) {
                one.log_steepness += std::mem::replace(product, 1.0).ln();
            }
        }
        all
    }

    /// One chain's column of a table.
    pub fn of<'t>(&self, table: &'t [f64], chain: usize) -> impl Iterator<Item = f64> + use<'t> {
        let chains = self.log_densities.len();
        table.chunks_exact(chains).map(move |row| row[chain])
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

//! Estimates the ratios of normalising constants along a ladder.
//!
//! For rungs Δ apart, Z(cold)/Z(hot) = ⟨exp(−ΔE/2)⟩hot / ⟨exp(+ΔE/2)⟩cold. Meeting half way keeps
//! both variances finite (Meng and Wong's geometric bridge).

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bridges {
    ladders: usize,
    /// For each pair of rungs, a typical energy. Weights are taken about it to stay in range.
    centres: Vec<f64>,
    /// `[pair][ladder]`: the sums of the hot and of the cold weights.
    sums: Vec<(f64, f64)>,
}

impl Bridges {
    /// `energies` is `[rung][ladder]`, coldest first.
    pub fn new(energies: &[f64], ladders: usize) -> Bridges {
        let median = |rung: &[f64]| {
            let mut sorted = rung.to_vec();
            *sorted.select_nth_unstable_by(ladders / 2, f64::total_cmp).1
        };
        let colder = &energies[..energies.len() - ladders];
        Bridges {
            ladders,
            centres: colder.chunks_exact(ladders).map(median).collect(),
            sums: vec![(0.0, 0.0); colder.len()],
        }
    }

    pub fn add(&mut self, betas: &[f64], energies: &[f64]) {
        for (cold, sums) in self.sums.iter_mut().enumerate() {
            let pair = cold / self.ladders;
            let (half, centre) = (0.5 * (betas[pair] - betas[pair + 1]), self.centres[pair]);
            sums.0 += libm::exp(half * (centre - energies[cold + self.ladders]));
            sums.1 += libm::exp(half * (energies[cold] - centre));
        }
    }

    /// For each rung, log(Z/Z₀) and its standard error. To first order the estimate is a mean of
    /// one term from each ladder, and the ladders are independent.
    pub fn log_ratios(&self, betas: &[f64]) -> Vec<(f64, f64)> {
        let count = self.ladders as f64;
        let (mut log_ratio, mut influences) = (0.0, vec![0.0; self.ladders]);
        let mut ratios = vec![(0.0, 0.0); betas.len()];
        for (pair, sums) in self.sums.chunks_exact(self.ladders).enumerate().rev() {
            let hot: f64 = sums.iter().map(|sums| sums.0).sum();
            let cold: f64 = sums.iter().map(|sums| sums.1).sum();
            log_ratio += (hot / cold).ln() - (betas[pair] - betas[pair + 1]) * self.centres[pair];
            for (influence, sums) in influences.iter_mut().zip(sums) {
                *influence += sums.0 / hot - sums.1 / cold;
            }
            let squares: f64 = influences.iter().map(|x| x * x).sum();
            ratios[pair] = (log_ratio, (squares * count / (count - 1.0)).sqrt());
        }
        ratios
    }
}

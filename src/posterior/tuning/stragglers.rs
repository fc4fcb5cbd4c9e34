//! Tells the chains that have arrived from those that are left behind.
//!
//! A low density alone proves nothing, for a broad mode or the mouth of a funnel is low too. So a
//! straggler must also lie where there is little mass. Each axis is about as wide as its gradient
//! is small, and so log mass ≈ log π − Σ log |gᵢ|.

use crate::posterior::kernel::Points;
use serde::{Deserialize, Serialize};
use std::ops::Range;

/// Chains that have arrived, and the others.
pub type Sorted = (Vec<usize>, Vec<usize>);

pub fn median(numbers: impl Iterator<Item = f64>) -> f64 {
    let mut numbers: Vec<f64> = numbers.collect();
    let middle = numbers.len() / 2;
    *numbers.select_nth_unstable_by(middle, f64::total_cmp).1
}

/// The median, and a standard deviation that outliers do not move.
pub fn centre_and_spread(numbers: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let centre = median(numbers.clone());
    (centre, 1.48 * median(numbers.map(|x| (x - centre).abs())))
}

fn log_width(points: &Points, chain: usize) -> f64 {
    let slopes = points.of(&points.gradients, chain);
    -slopes.map(|g| g.abs().max(1e-6).ln()).sum::<f64>()
}

fn root_of_dimension(points: &Points) -> f64 {
    ((points.positions.len() / points.log_densities.len()) as f64).sqrt()
}

/// Compares chains at inverse temperature `beta` with the median one, at one moment. In a normal
/// the log density then spreads by √(d/2), and the log mass by about √(3d).
pub fn sort_out(points: &Points, chains: Range<usize>, beta: f64) -> Sorted {
    let (finite, behind): Sorted = chains.partition(|&chain| points.is_finite(chain));
    if finite.is_empty() {
        return (finite, behind);
    }
    let root = root_of_dimension(points);
    let height = |&chain: &usize| beta * points.log_densities[chain];
    let low = median(finite.iter().map(height)) - 20.0 - 5.0 * root;
    if finite.iter().all(|chain| height(chain) >= low) {
        return (finite, behind);
    }
    let mass = |chain: &usize| height(chain) + log_width(points, *chain);
    let light = median(finite.iter().map(mass)) - 20.0 - 9.0 * root;
    let (arrived, far): Sorted =
        (finite.iter()).partition(|chain| height(chain) >= low || mass(chain) >= light);
    (arrived, [behind, far].concat())
}

/// Each chain's log density and log mass, summed over some steps. Their means are steady enough
/// to tell a minor mode from the best one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Standings {
    /// `None` for a chain that was not finite at some step.
    sums: Vec<Option<[f64; 2]>>,
    steps: u32,
}

impl Standings {
    pub fn add(&mut self, points: &Points, beta: f64) {
        self.sums.resize(points.log_densities.len(), Some([0.0; 2]));
        self.steps += 1;
        for (chain, sums) in self.sums.iter_mut().enumerate() {
            let height = beta * points.log_densities[chain];
            let mass = height + log_width(points, chain);
            let before = sums.filter(|_| points.is_finite(chain));
            *sums = before.map(|[heights, masses]| [heights + height, masses + mass]);
        }
    }

    /// Compares the chains with those that are nearly as high as the best. In a normal, a mean over
    /// four steps spreads by about ½√d in log density, and by √d in log mass.
    pub fn sort_out(&self, points: &Points) -> Sorted {
        let (root, steps) = (root_of_dimension(points), f64::from(self.steps));
        let finite = || self.sums.iter().flatten();
        let best = finite().map(|sums| sums[0]).reduce(f64::max);
        let limits = best.map(|best| {
            let low = best - steps * (10.0 + 3.0 * root);
            let leaders = finite().filter(|sums| sums[0] >= low);
            [
                low,
                median(leaders.map(|sums| sums[1])) - steps * (10.0 + 5.0 * root),
            ]
        });
        (0..self.sums.len()).partition(|&chain| {
            (self.sums[chain].zip(limits))
                .is_some_and(|([height, mass], [low, light])| height >= low || mass >= light)
        })
    }
}

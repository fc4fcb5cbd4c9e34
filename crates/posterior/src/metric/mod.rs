//! Fits the metric to positions and gradients pooled over chains.
//!
//! With C the covariance of the positions and G that of the gradients, the metric's covariance
//! S solves S·G·S = C. That minimises the Fisher divergence from a standard normal, and is
//! exact for a normal posterior from any points that span it, converged or not.

mod dense;
mod low_rank;
mod pool;

pub use pool::Pool;

use nalgebra::{DMatrix, DVector};
use pool::Sample;
use serde::{Deserialize, Serialize};

/// The most dimensions for which a dense metric is considered.
pub const MAX_DENSE: usize = 128;
/// The most directions that a low-rank metric stretches.
pub const MAX_RANK: usize = 32;

/// A matrix A. The sampler moves in the coordinates A⁻¹x.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Metric {
    /// diag(scales) + Σ b·aᵀ, over the pairs (a, b). With no pairs it is diagonal.
    LowRank {
        scales: Vec<f64>,
        pairs: Vec<(Vec<f64>, Vec<f64>)>,
    },
    /// The rows of a lower triangle.
    Dense(Vec<Vec<f64>>),
}

impl Metric {
    pub fn diagonal(scales: Vec<f64>) -> Metric {
        let pairs = Vec::new();
        Metric::LowRank { scales, pairs }
    }

    pub fn dimension(&self) -> usize {
        match self {
            Metric::LowRank { scales, .. } => scales.len(),
            Metric::Dense(lower) => lower.len(),
        }
    }

    /// About the standard deviation that it assumes along one axis.
    fn scale(&self, axis: usize) -> f64 {
        match self {
            Metric::LowRank { scales, .. } => scales[axis],
            Metric::Dense(lower) => lower[axis].iter().map(|x| x * x).sum::<f64>().sqrt(),
        }
    }
}

/// What decides between the kinds of metric.
#[derive(Clone, Copy)]
pub struct Costs {
    /// Operations in one evaluation of the gradient or the density.
    pub evaluation: f64,
    /// The highest rank that the device can apply.
    pub max_rank: usize,
}

/// The spread of the pooled points in the sampler's coordinates.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    /// The largest standard deviation of any direction, of the positions and of the gradients.
    pub widest: f64,
    pub stiffest: f64,
    /// √(−mean cov(xᵢ, gᵢ)). It is 1 at equilibrium, by integration by parts.
    pub excess_spread: f64,
}

impl Shape {
    pub const ROUND: Shape = Shape {
        widest: 1.0,
        stiffest: 1.0,
        excess_spread: 1.0,
    };
}

pub struct Fit {
    pub metric: Metric,
    pub shape: Shape,
}

impl Fit {
    /// The relative work for an independent draw: a trajectory must cross the widest direction, in
    /// steps that the stiffest one allows.
    fn cost(&self, costs: Costs) -> f64 {
        let dimension = self.metric.dimension();
        let multiplications = match &self.metric {
            Metric::LowRank { pairs, .. } => 4 * dimension * pairs.len(),
            Metric::Dense(_) => dimension * dimension,
        };
        step_cost(costs, dimension, multiplications) * self.shape.widest * self.shape.stiffest
    }
}

/// One multiply-add of the metric costs about a third of an interpreted operation.
fn step_cost(costs: Costs, dimension: usize, multiplications: usize) -> f64 {
    costs.evaluation + 4.0 * dimension as f64 + multiplications as f64 / 3.0
}

/// The cheapest of a diagonal, a dense and a low-rank metric.
pub fn fit(pool: Pool, previous: &Metric, costs: Costs) -> Option<Fit> {
    let dimension = previous.dimension();
    let (mut sample, mean_gradient) = pool.centred(dimension)?;
    let (x_variances, g_variances) = (sample.x.column_variance(), sample.g.column_variance());
    sample.rescale(&DVector::from_fn(dimension, |axis, _| {
        // On a straight slope the gradient hardly varies, and the scale would have no bound.
        let g_variance = g_variances[axis] + 1e-6 * mean_gradient[axis].powi(2);
        let scale = (x_variances[axis] / g_variance).sqrt().sqrt();
        [scale, x_variances[axis].sqrt(), previous.scale(axis)]
            .into_iter()
            .find(|scale| (1e-30..1e30).contains(scale))
            .unwrap_or(1.0)
    }));
    let (Sample { x, g, .. }, (widest, stiffest)) = (&sample, extremes(&sample));
    let mut best = Fit {
        metric: Metric::diagonal(sample.scales.as_slice().to_vec()),
        shape: Shape {
            widest,
            stiffest,
            excess_spread: Some((-x.dot(g) / x.len() as f64).sqrt())
                .filter(|spread| spread.is_finite())
                .unwrap_or(1.0),
        },
    };
    let (diagonal, count) = (best.shape, x.ncols());
    let keep_better = |best: Fit, other: Option<Fit>| match other {
        Some(other) if other.cost(costs) < best.cost(costs) => other,
        _ => best,
    };
    if (2..=MAX_DENSE).contains(&dimension)
        && count >= 4 * dimension
        && step_cost(costs, dimension, dimension * dimension) < best.cost(costs)
    {
        best = keep_better(best, dense::fit(&sample, diagonal));
    }
    let is_dense_cheap = matches!(best.metric, Metric::Dense(_))
        && step_cost(costs, dimension, dimension * dimension) < 2.0 * costs.evaluation;
    let floor = step_cost(costs, dimension, 16 * dimension) * diagonal.excess_spread.powi(2);
    if dimension > MAX_RANK && !is_dense_cheap && best.cost(costs) > 2.5 * floor {
        best = keep_better(best, low_rank::fit(sample, diagonal, costs.max_rank));
    }
    Some(best)
}

/// [`Shape::widest`] and [`Shape::stiffest`].
fn extremes(Sample { x, g, even, .. }: &Sample) -> (f64, f64) {
    let variances = [x, g].map(|points| points.column_variance());
    let widest = largest_deviation(x, &variances[0], *even).max(unseen_width(x, g, &variances));
    (widest, largest_deviation(g, &variances[1], *even))
}

/// The standard deviation of centred points along their principal direction. The first `finding`
/// points find the direction by power iteration, and the others measure it. One set for both would
/// overestimate it in many dimensions.
fn largest_deviation(points: &DMatrix<f64>, variances: &DVector<f64>, finding: usize) -> f64 {
    let (finding, measuring) = points.columns_range_pair(..finding, finding..);
    let mut direction = DVector::from_fn(points.nrows(), |axis, _| {
        variances[axis] * ((axis + 1) as f64).sin()
    });
    for _ in 0..8 {
        direction = (finding * finding.tr_mul(&direction)).normalize();
    }
    let along = measuring.tr_mul(&direction).norm_squared() / measuring.ncols() as f64;
    let width = along.max(variances.max()).sqrt();
    if width.is_normal() { width } else { 1.0 }
}

/// With fewer points than dimensions the widest direction cannot be found, but an axis that takes part
/// in it shows it. If two axes make directions of variance λ and 1/λ, then the correlation r of each with
/// its gradient has 1/|r| = (λ + 1/λ)/2. This is the largest such √λ, or 1 with enough points.
fn unseen_width(x: &DMatrix<f64>, g: &DMatrix<f64>, variances: &[DVector<f64>; 2]) -> f64 {
    if x.ncols() >= x.nrows() {
        return 1.0;
    }
    let variances = variances[0].component_mul(&variances[1]);
    let covariances = x.component_mul(g).column_mean();
    // A covariance is −1 at equilibrium. One nearer to zero is noise, or a chain yet to arrive.
    let ratios = variances.zip_map(&covariances, |both, cross| {
        both.sqrt() / cross.abs().max(1.0)
    });
    let ratio = ratios.max().max(1.0);
    Some((ratio + (ratio * ratio - 1.0).sqrt()).sqrt())
        .filter(|width| width.is_finite())
        .unwrap_or(1.0)
}

/// A matrix R with S = R·Rᵀ, and the largest standard deviation in its coordinates.
///
/// With G = LLᵀ, S = L⁻ᵀ·(LᵀCL)^½·L⁻¹. The eigenvalues of the root are the variances, in the
/// sampler's coordinates, of both the positions and the gradients.
fn fisher_root(x: &DMatrix<f64>, g: &DMatrix<f64>) -> Option<(DMatrix<f64>, f64)> {
    let covariance = |points: &DMatrix<f64>| {
        let mut matrix = points * points.transpose() / points.ncols() as f64;
        matrix.set_diagonal(&(matrix.diagonal() * (1.0 + 1e-8)));
        matrix.iter().all(|x| x.is_finite()).then_some(matrix)
    };
    let lower = covariance(g)?.cholesky()?.unpack();
    let middle = lower.transpose() * covariance(x)? * &lower;
    let eigen = middle.try_symmetric_eigen(1e-12, 100 * x.nrows())?;
    let fourth_roots = eigen.eigenvalues.map(|value| value.sqrt().sqrt());
    let half = eigen.eigenvectors * DMatrix::from_diagonal(&fourth_roots);
    let root = lower.tr_solve_lower_triangular(&half)?;
    let is_finite = root.iter().all(|x| x.is_finite());
    is_finite.then(|| (root, fourth_roots.max()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_correlated_pair_shows_its_width_in_few_points() {
        for deviation in [1.0, 1.7, 30.0] {
            // Four points with this sd along (1, 1), and its inverse along (1, −1), in three copies.
            let points = |along: f64| {
                let pair = [[along, 1.0 / along], [along, -1.0 / along]];
                DMatrix::from_fn(6, 4, |axis, nth| {
                    pair[axis % 2][nth / 2] * [1.0, -1.0][nth % 2]
                })
            };
            let (x, g) = (points(deviation), -points(1.0 / deviation));
            let width = unseen_width(&x, &g, &[x.column_variance(), g.column_variance()]);
            assert!((width / deviation - 1.0).abs() < 1e-6, "{width}");
        }
    }
}

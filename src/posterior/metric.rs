//! Fits the metric to positions and gradients pooled over chains.
//!
//! With C the covariance of the positions and G that of the gradients, the metric's covariance
//! S solves S·G·S = C. That minimises the Fisher divergence from a standard normal, and is
//! exact for a normal posterior from any points that span it, converged or not.

use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};

/// The most dimensions for which a dense metric is considered.
pub(super) const MOST_DENSE: usize = 128;

/// A matrix A. The sampler moves in the coordinates A⁻¹x.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum Metric {
    Diagonal(Vec<f64>),
    /// The rows of a lower triangle.
    Dense(Vec<Vec<f64>>),
}

impl Metric {
    pub fn dimension(&self) -> usize {
        match self {
            Metric::Diagonal(scales) => scales.len(),
            Metric::Dense(lower) => lower.len(),
        }
    }

    /// The standard deviation that it assumes along one axis.
    fn scale(&self, axis: usize) -> f64 {
        match self {
            Metric::Diagonal(scales) => scales[axis],
            Metric::Dense(lower) => lower[axis].iter().map(|x| x * x).sum::<f64>().sqrt(),
        }
    }
}

/// Finite points, one after another.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Pool {
    pub positions: Vec<f64>,
    pub gradients: Vec<f64>,
}

pub(super) struct Fit {
    pub metric: Metric,
    /// The largest standard deviation of any direction, in the sampler's coordinates.
    pub widest: f64,
}

/// The better of a diagonal and a dense metric, given the operations in one gradient.
pub(super) fn fit(pool: &Pool, previous: &Metric, gradient_cost: f64) -> Option<Fit> {
    let dimension = previous.dimension();
    let count = pool.positions.len() / dimension;
    if count < 4 {
        return None;
    }
    // One column for each point.
    let (mut x, mut g) = (
        centred(&pool.positions, dimension),
        centred(&pool.gradients, dimension),
    );
    let (x_variances, g_variances) = (x.column_variance(), g.column_variance());
    let scales = DVector::from_fn(dimension, |axis, _| {
        let scale = (x_variances[axis] / g_variances[axis]).sqrt().sqrt();
        [scale, x_variances[axis].sqrt(), previous.scale(axis)]
            .into_iter()
            .find(|scale| (1e-30..1e30).contains(scale))
            .unwrap_or(1.0)
    });
    x.column_iter_mut()
        .for_each(|mut point| point.component_div_assign(&scales));
    g.column_iter_mut()
        .for_each(|mut point| point.component_mul_assign(&scales));

    // A trajectory must cross the widest direction in steps that the stiffest one allows.
    let (widest, stiffest) = (largest_deviation(&x), largest_deviation(&g));
    let diagonal_cost = (gradient_cost + 4.0 * dimension as f64) * widest * stiffest;
    // One multiply-add of the metric costs about a third of an interpreted operation.
    let dense_step = gradient_cost + (dimension * (dimension + 12)) as f64 / 3.0;
    if (2..=MOST_DENSE).contains(&dimension)
        && count >= 4 * dimension
        && dense_step < diagonal_cost
        && let Some(dense) = fit_dense(&x, &g, &scales)
        && dense_step * dense.widest.powi(2) < diagonal_cost
    {
        return Some(dense);
    }
    Some(Fit {
        metric: Metric::Diagonal(scales.as_slice().to_vec()),
        widest: if widest.is_finite() { widest } else { 1.0 },
    })
}

fn centred(points: &[f64], dimension: usize) -> DMatrix<f64> {
    let mut matrix = DMatrix::from_column_slice(dimension, points.len() / dimension, points);
    let mean = matrix.column_mean();
    matrix
        .column_iter_mut()
        .for_each(|mut point| point -= &mean);
    matrix
}

/// With G = LLᵀ, S = L⁻ᵀ·(LᵀCL)^½·L⁻¹. The eigenvalues of the root are the variances, in the
/// sampler's coordinates, of both the positions and the gradients.
fn fit_dense(x: &DMatrix<f64>, g: &DMatrix<f64>, scales: &DVector<f64>) -> Option<Fit> {
    let covariance = |points: &DMatrix<f64>| {
        let mut matrix = points * points.transpose() / points.ncols() as f64;
        matrix.set_diagonal(&(matrix.diagonal() * (1.0 + 1e-8)));
        matrix.iter().all(|x| x.is_finite()).then_some(matrix)
    };
    let lower = covariance(g)?.cholesky()?.unpack();
    let middle = lower.transpose() * covariance(x)? * &lower;
    let mut eigen = middle.try_symmetric_eigen(1e-12, 100 * scales.len())?;
    eigen
        .eigenvalues
        .apply(|value| *value = value.sqrt().sqrt());
    let half = eigen.eigenvectors * DMatrix::from_diagonal(&eigen.eigenvalues);
    let root = lower.tr_solve_lower_triangular(&half)?;
    let factor = (&root * root.transpose()).cholesky()?.unpack();
    let row = |i: usize| (0..=i).map(|j| scales[i] * factor[(i, j)]).collect();
    let rows: Vec<Vec<f64>> = (0..scales.len()).map(row).collect();
    let is_finite = rows.iter().flatten().all(|&x| (x as f32).is_finite());
    is_finite.then(|| Fit {
        metric: Metric::Dense(rows),
        widest: eigen.eigenvalues.max(),
    })
}

/// The standard deviation of centred points along their principal direction. Half of the points
/// find the direction and the others measure it, or noise would pass for width when there are
/// many dimensions.
fn largest_deviation(points: &DMatrix<f64>) -> f64 {
    let variances = points.column_variance();
    let half = points.ncols() / 2;
    let (finding, measuring) = (points.columns(0, half), points.columns(half, half));
    let mut direction = DVector::from_fn(points.nrows(), |axis, _| {
        variances[axis] * ((axis + 1) as f64).sin()
    });
    for _ in 0..16 {
        direction = (finding * finding.tr_mul(&direction)).normalize();
    }
    let along = measuring.tr_mul(&direction).norm_squared() / half as f64;
    along.max(variances.max()).sqrt()
}

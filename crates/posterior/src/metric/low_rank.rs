//! The metric that corrects a few directions: A = diag(s)·(I + Σ (stretch − 1)·u·uᵀ).
//!
//! Where the diagonal metric fits, g = −x. So the principal components of x + g are the directions
//! that are too wide or too stiff. The even chains find the directions and the odd chains estimate
//! their stretches. This cross-validation leaves a direction that is only noise unstretched.

use super::{Fit, MAX_RANK, Metric, Sample, Shape, extremes, fisher_root};
use nalgebra::{DMatrix, DVector};

const MIN_STRETCH: f64 = 1.4;

pub fn fit(mut sample: Sample, diagonal: Shape, max_rank: usize) -> Option<Fit> {
    let (even, odd) = (sample.even, sample.x.ncols() - sample.even);
    if even.min(odd) < 2 * MAX_RANK {
        return None;
    }
    // Those directions inflate every axis's variance, so fit the scales to the residuals.
    let basis = subspace(&sample);
    let left =
        |points: &DMatrix<f64>| (points - &basis * (basis.transpose() * points)).column_variance();
    let ratios = left(&sample.x).zip_map(&left(&sample.g), |x, g| (x / g).sqrt().sqrt());
    let is_usable = |ratio: f64| (1e-4..1e4).contains(&ratio);
    sample.rescale(&ratios.map(|ratio| if is_usable(ratio) { ratio } else { 1.0 }));

    let basis = subspace(&sample);
    let (x, g) = (sample.x.columns(even, odd), sample.g.columns(even, odd));
    let (root, _) = fisher_root(&(basis.transpose() * x), &(basis.transpose() * g))?;
    let eigen = (&root * root.transpose()).try_symmetric_eigen(1e-12, 100 * root.nrows())?;
    let stretches = eigen.eigenvalues.map(f64::sqrt);
    let strength = |&at: &usize| stretches[at].ln().abs();
    let mut kept: Vec<usize> = (0..stretches.len()).collect();
    kept.retain(|at| (MIN_STRETCH.ln()..20.0).contains(&strength(at)));
    kept.sort_by(|a, b| strength(b).total_cmp(&strength(a)));
    kept.truncate(max_rank);
    let directions = basis * eigen.eigenvectors.select_columns(&kept);
    let stretches = stretches.select_rows(&kept);

    let stretch = |points: &mut DMatrix<f64>, factors: DVector<f64>| {
        let changes = DMatrix::from_diagonal(&factors.add_scalar(-1.0));
        let along = changes * (directions.transpose() * &*points);
        points.gemm(1.0, &directions, &along, 1.0);
    };
    stretch(&mut sample.x, stretches.map(f64::recip));
    stretch(&mut sample.g, stretches.clone());
    let (widest, stiffest) = extremes(&sample);
    let pair = |(u, stretch): (nalgebra::DVectorView<f64>, &f64)| {
        let moved = u.component_mul(&sample.scales) * (stretch - 1.0);
        (u.as_slice().to_vec(), moved.as_slice().to_vec())
    };
    Some(Fit {
        metric: Metric::LowRank {
            scales: sample.scales.as_slice().to_vec(),
            pairs: directions.column_iter().zip(&stretches).map(pair).collect(),
        },
        shape: Shape {
            widest,
            stiffest,
            ..diagonal
        },
    })
}

/// Orthonormal columns that span the principal directions of x + g in the even chains, by subspace
/// iteration from some of the points themselves.
fn subspace(sample: &Sample) -> DMatrix<f64> {
    let misfits = sample.x.columns(0, sample.even) + sample.g.columns(0, sample.even);
    let mut basis = misfits
        .columns(sample.even - MAX_RANK, MAX_RANK)
        .into_owned();
    for _ in 0..3 {
        let product = &misfits * (basis.transpose() * &misfits).transpose();
        basis = product.qr().q();
    }
    basis
}

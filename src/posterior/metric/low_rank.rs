//! The metric that corrects a few directions: A = diag(s)·(I + Σ (stretch − 1)·u·uᵀ).
//!
//! Wide directions show in the positions, and stiff ones in the gradients. The even chains find
//! them, and the odd chains say how far to stretch them. A direction that is mere noise then gets
//! no stretch, and one that is found roughly gets only as much as helps.

use super::{Fit, MOST_RANK, Metric, Sample, Shape, fisher_root, largest_deviation};
use nalgebra::{DMatrix, DMatrixView, DVector};

/// How many wide directions are sought, and how many stiff ones.
const SOUGHT: usize = MOST_RANK / 2;
const LEAST_STRETCH: f64 = 1.4;

pub fn fit(mut sample: Sample, diagonal: Shape, most_rank: usize) -> Option<Fit> {
    let (even, odd) = (sample.even, sample.x.ncols() - sample.even);
    if even.min(odd) < 2 * MOST_RANK {
        return None;
    }
    // Those directions inflate the variance of every axis, so the scales come from what is left.
    let basis = subspace(&sample);
    let left =
        |points: &DMatrix<f64>| (points - &basis * (basis.transpose() * points)).column_variance();
    let ratios = left(&sample.x).zip_map(&left(&sample.g), |x, g| (x / g).sqrt().sqrt());
    sample.rescale(&ratios.map(|ratio| {
        if (1e-4..1e4).contains(&ratio) {
            ratio
        } else {
            1.0
        }
    }));

    let basis = subspace(&sample);
    let (x, g) = (sample.x.columns(even, odd), sample.g.columns(even, odd));
    let (root, _) = fisher_root(&(basis.transpose() * x), &(basis.transpose() * g))?;
    let eigen = (&root * root.transpose()).try_symmetric_eigen(1e-12, 100 * root.nrows())?;
    let stretches = eigen.eigenvalues.map(f64::sqrt);
    let strength = |&at: &usize| stretches[at].ln().abs();
    let mut kept: Vec<usize> = (0..stretches.len()).collect();
    kept.retain(|at| (LEAST_STRETCH.ln()..20.0).contains(&strength(at)));
    kept.sort_by(|a, b| strength(b).total_cmp(&strength(a)));
    kept.truncate(most_rank);
    let directions = basis * eigen.eigenvectors.select_columns(&kept);
    let stretches = stretches.select_rows(&kept);

    let widest_after = |points: DMatrixView<f64>, factors: DVector<f64>| {
        let changes = DMatrix::from_diagonal(&factors.add_scalar(-1.0));
        let stretched = points + &directions * changes * (directions.transpose() * points);
        largest_deviation(stretched.as_view(), odd / 2)
    };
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
            widest: widest_after(x, stretches.map(f64::recip)),
            stiffest: widest_after(g, stretches.clone()),
            ..diagonal
        },
    })
}

/// Orthonormal columns that span the principal directions of the even chains' positions and
/// gradients, by subspace iteration from some of the points themselves.
fn subspace(sample: &Sample) -> DMatrix<f64> {
    let mut both = DMatrix::zeros(sample.x.nrows(), 2 * SOUGHT);
    for (nth, points) in [&sample.x, &sample.g].into_iter().enumerate() {
        let points = points.columns(0, sample.even);
        let mut basis = points.columns(sample.even - SOUGHT, SOUGHT).into_owned();
        for _ in 0..3 {
            basis = (points * (basis.transpose() * points).transpose()).qr().q();
        }
        both.columns_mut(nth * SOUGHT, SOUGHT).copy_from(&basis);
    }
    both.qr().q()
}

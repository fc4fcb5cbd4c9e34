//! The metric that corrects a few directions: A = diag(s)·(I + Σ (stretch − 1)·u·uᵀ).
//!
//! Where the diagonal fits, g = −x. So both wide and stiff directions show in x + g, clear of the
//! noise of all the others. The even chains find them, and the odd chains say how far to stretch
//! them. A direction that is mere noise then gets no stretch, and one that is found roughly gets
//! only as much as helps.

use super::{Fit, MAX_RANK, Metric, Sample, Shape, fisher_root, largest_deviation};
use nalgebra::{DMatrix, DVector};

const MIN_STRETCH: f64 = 1.4;

pub fn fit(mut sample: Sample, diagonal: Shape, max_rank: usize) -> Option<Fit> {
    let (even, odd) = (sample.even, sample.x.ncols() - sample.even);
    if even.min(odd) < 2 * MAX_RANK {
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
    kept.retain(|at| (MIN_STRETCH.ln()..20.0).contains(&strength(at)));
    kept.sort_by(|a, b| strength(b).total_cmp(&strength(a)));
    kept.truncate(max_rank);
    let directions = basis * eigen.eigenvectors.select_columns(&kept);
    let stretches = stretches.select_rows(&kept);

    let widest_after = |points: &DMatrix<f64>, factors: DVector<f64>| {
        let changes = DMatrix::from_diagonal(&factors.add_scalar(-1.0));
        let stretched = points + &directions * changes * (directions.transpose() * points);
        largest_deviation(stretched.as_view(), even)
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
            widest: widest_after(&sample.x, stretches.map(f64::recip)),
            stiffest: widest_after(&sample.g, stretches.clone()),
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
        basis = (&misfits * (basis.transpose() * &misfits).transpose())
            .qr()
            .q();
    }
    basis
}

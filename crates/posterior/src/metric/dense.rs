//! The metric that corrects every direction.

use super::{Fit, Metric, Sample, Shape, fisher_root};

pub fn fit(sample: &Sample, diagonal: Shape) -> Option<Fit> {
    let (root, widest) = fisher_root(&sample.x, &sample.g)?;
    let factor = (&root * root.transpose()).cholesky()?.unpack();
    let row = |i: usize| (0..=i).map(|j| sample.scales[i] * factor[(i, j)]).collect();
    let rows: Vec<Vec<f64>> = (0..root.nrows()).map(row).collect();
    let is_finite = rows.iter().flatten().all(|&x| (x as f32).is_finite());
    is_finite.then_some(Fit {
        metric: Metric::Dense(rows),
        shape: Shape {
            widest,
            stiffest: widest,
            ..diagonal
        },
    })
}

//! The Gaussian dynamic linear model, by the Kalman filter.

use super::algebra::diagonal_matrix;
use super::checks::square_size;
use super::factor::{cholesky, log_diagonal, solve_lower};
use super::{Table, product};
use crate::emit::{Num, Tensor};
use manychain_density::special::LOG_ROOT_TAU;

pub(super) fn define(table: &mut Table) {
    for signature in [
        "matrix matrix matrix matrix matrix vector matrix -> real",
        "matrix matrix matrix vector matrix vector matrix -> real",
    ] {
        table.terms("gaussian_dlm_obs_lpdf", signature, |arguments| {
            vec![filter(arguments)]
        });
    }
}

/// The log density of each column of y given the earlier ones, where yₜ ~ N(Fᵀθₜ, V),
/// θₜ ~ N(Gθₜ₋₁, W) and θ₀ ~ N(m, C). A vector V is the diagonal.
fn filter<'c>([y, f, g, v, w, m, c]: [&Tensor<'c>; 7]) -> Tensor<'c> {
    let (code, outputs, states) = (y.code, y.length(), f.length());
    let v = match v.rank() {
        1 => diagonal_matrix(v),
        _ => v.clone(),
    };
    for size in [square_size(g), square_size(w), m.length(), square_size(c)] {
        code.require_same_size(states, size);
    }
    for size in [f.width(), square_size(&v)] {
        code.require_same_size(outputs, size);
    }
    let [f, g, v, w] = [f, g, &v, w].map(Tensor::reusable);
    let (mean, covariance) = (m.stored(), c.stored());
    let terms = code.declare(&[y.width()], false);
    let times = |a: &Tensor<'c>, b: &Tensor<'c>| product(a, b).copied();
    // Symmetrises the first term, since rounding makes it slightly asymmetric.
    let plus = |a: Tensor<'c>, b: &Tensor<'c>| {
        Tensor::zip(&[a.transposed(), a, b.clone()], |x| {
            0.5 * (x[0] + x[1]) + x[2]
        })
        .copied()
    };
    code.repeat(y.width(), |t| {
        let predicted = times(&g, &mean.tensor());
        let variance = plus(times(&times(&g, &covariance.tensor()), &g.transposed()), &w);
        let cross = times(&f.transposed(), &variance);
        let l = cholesky(&plus(times(&cross, &f), &v));
        let observed = y.transposed().part(&[t]);
        let innovation = observed.minus(&times(&f.transposed(), &predicted));
        let (z, gain) = (solve_lower(&l, &innovation), solve_lower(&l, &cross));
        mean.fill(&predicted.plus(&times(&gain.transposed(), &z)));
        covariance.fill(&variance.minus(&times(&gain.transposed(), &gain)));
        let square = z.map(Num::square).sum();
        let term = -0.5 * square - log_diagonal(&l) - outputs * LOG_ROOT_TAU;
        terms.store(&[t], term);
    });
    terms.tensor()
}

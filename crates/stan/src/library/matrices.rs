//! Inverses, determinants, decompositions and functions of a matrix.

use super::checks::{require_symmetric, square_size};
use super::factor::*;
use super::{Table, gram, identity, product};
use crate::emit::{Num, Tensor};
use manychain_density::Procedure;

const LEFT: &str = "matrix vector -> vector; matrix matrix -> matrix";
const RIGHT: &str = "row_vector matrix -> row_vector; matrix matrix -> matrix";
const SAME: &str = "matrix -> matrix";

pub(super) fn define(table: &mut Table) {
    divisions(table);
    decompositions(table);
    table.function("determinant", "matrix -> real", |[x]| {
        pivots(x).fold(1.0, |a, b| a * b).into()
    });
    table.terms("log_determinant", "matrix -> real", |[x]| {
        vec![pivots(x).map(|x| x.abs().log())]
    });
    table.terms("log_determinant_spd", "matrix -> real", |[x]| {
        vec![cholesky(x).diagonal().map(|x| 2.0 * x.log())]
    });
    table.function("matrix_power", "matrix int -> matrix", |[x, n]| {
        let (x, n) = (x.reusable(), n.scalar());
        n.ge(0.0)
            .require("the power is {}, but must be at least 0", &[n]);
        let power = identity(square_size(&x)).stored();
        x.code
            .repeat(n, |_| power.fill(&product(&power.tensor(), &x).copied()));
        power.tensor()
    });
    table.function("matrix_exp", SAME, |[x]| exponential(x));
    let signature = "matrix matrix -> matrix";
    table.function("matrix_exp_multiply", signature, |[x, b]| {
        product(&exponential(x), b)
    });
    let signature = "real matrix matrix -> matrix";
    table.function("scale_matrix_exp_multiply", signature, |[t, x, b]| {
        product(&exponential(&x.with(t, |x, t| x * t)), b)
    });
}

fn divisions(table: &mut Table) {
    /// b x⁻¹ = (x⁻ᵀ bᵀ)ᵀ
    fn on_right<'c>(
        b: &Tensor<'c>,
        x: &Tensor<'c>,
        solve: fn(&Tensor<'c>, &Tensor<'c>) -> Tensor<'c>,
    ) -> Tensor<'c> {
        solve(&x.transposed(), &b.transposed_if_matrix()).transposed_if_matrix()
    }
    for (left, right) in [("\\", "/"), ("mdivide_left", "mdivide_right")] {
        table.function(left, LEFT, |[x, b]| solve(x, b));
        table.function(right, RIGHT, |[b, x]| on_right(b, x, solve));
    }
    table.function("mdivide_left_spd", LEFT, |[x, b]| solve_definite(x, b));
    table.function("mdivide_right_spd", RIGHT, |[b, x]| {
        on_right(b, x, solve_definite)
    });
    table.function("mdivide_left_tri_low", LEFT, |[x, b]| solve_lower(x, b));
    table.function("mdivide_right_tri_low", RIGHT, |[b, x]| {
        on_right(b, x, solve_upper)
    });
    table.function("inverse", SAME, |[x]| solve(x, &identity(x.length())));
    table.function("inverse_spd", SAME, |[x]| inverse_of_gram(&cholesky(x)));
    table.function("chol2inv", SAME, |[l]| inverse_of_gram(l));
}

fn decompositions(table: &mut Table) {
    table.function("cholesky_decompose", SAME, |[x]| cholesky(x));
    table.function("qr_thin_Q", SAME, |[x]| orthonormal_columns(x));
    table.function("qr_thin_R", SAME, |[x]| {
        upper(&product(&orthonormal_columns(x).transposed(), x))
    });
    table.function("qr_Q", SAME, |[x]| full_qr(x)[0].transposed());
    table.function("qr_R", SAME, |[x]| upper(&full_qr(x)[1]));
    table.function("eigenvalues_sym", "matrix -> vector", |[x]| {
        let (values, vectors, change) = eigen(x);
        let shifts = product(&vectors, &change).times(&vectors);
        values.plus(&shifts.per_list(Tensor::sum)).copied()
    });
    table.function("eigenvectors_sym", SAME, |[x]| {
        let (values, vectors, change) = eigen(x);
        let coupling = product(&product(&vectors, &change), &vectors.transposed());
        let mixing = Tensor::from_fn([&coupling, &values], &x.extents, |[c, values], at| {
            let gap = values.at(&at[..1]) - values.at(&at[1..]);
            c.at(at) * gap.select(1.0 / gap, 0.0)
        });
        let perturbed = vectors.plus(&product(&mixing, &vectors));
        perturbed.copied().transposed()
    });
}

fn inverse_of_gram<'c>(l: &Tensor<'c>) -> Tensor<'c> {
    gram(&solve_lower(l, &identity(l.length())).transposed())
}

/// The diagonal of R in x = QR, whose product is the determinant.
fn pivots<'c>(x: &Tensor<'c>) -> Tensor<'c> {
    let nothing = Tensor::generate(&[square_size(x), x.code.number(0.0)], |at| at[0]);
    rotated(x, &nothing).0.diagonal()
}

fn upper<'c>(x: &Tensor<'c>) -> Tensor<'c> {
    Tensor::from_fn([x], &x.extents, |[x], at| {
        at[0].le(at[1]).select(x.at(at), 0.0)
    })
}

/// Qᵀ and R, with the signs that make R's diagonal positive.
fn full_qr<'c>(x: &Tensor<'c>) -> [Tensor<'c>; 2] {
    let (triangle, turned) = rotated(x, &identity(x.length()));
    [turned, triangle.clone()].map(|rows| {
        Tensor::from_fn([&rows, &triangle], &rows.extents, |[rows, r], at| {
            let last = r.width() - 1.0;
            at[0]
                .le(last)
                .select(r.at(&[at[0], at[0].min(last)]).sign(), 1.0)
                * rows.at(at)
        })
    })
}

/// By Gram–Schmidt. Projecting twice keeps the columns orthogonal to rounding error.
fn orthonormal_columns<'c>(x: &Tensor<'c>) -> Tensor<'c> {
    let (code, count) = (x.code, x.length().min(x.width()));
    let basis = code.declare(&[count, x.length()], false);
    code.repeat(count, |j| {
        let earlier = basis.tensor().rearranged(&[j, x.length()], <[_]>::to_vec);
        let project = |v: Tensor<'c>| v.minus(&product(&product(&earlier, &v), &earlier)).copied();
        let rest = project(project(x.transposed().part(&[j]).reusable()));
        let length = rest.map(Num::square).sum().sqrt();
        let message = "column {} is a sum of multiples of those before it";
        length.gt(0.0).require(message, &[j + 1.0]);
        basis.fill_part(&[j], &rest.map(move |x| x / length));
    });
    basis.tensor().transposed()
}

/// The eigenvalues, the eigenvectors as rows, and x less its own value. The last is zero and has
/// the derivative of x, so first-order perturbation by it gives the others their exact derivatives.
fn eigen<'c>(x: &Tensor<'c>) -> (Tensor<'c>, Tensor<'c>, Tensor<'c>) {
    let (x, size) = (x.reusable(), x.length());
    require_symmetric(&x, "the matrix", &[]);
    let rows = x.code.call(Procedure::Eigen, &x, &[size, size + 1.0]);
    let values = rows.rearranged(&[size], move |at| vec![at[0], size]);
    let vectors = rows.rearranged(&x.extents, <[_]>::to_vec);
    (values, vectors, x.map(|x| x - x.detached()).copied())
}

/// By scaling and squaring: the Taylor series of x / 2ˢ, whose norm is at most ½, and s squarings.
fn exponential<'c>(x: &Tensor<'c>) -> Tensor<'c> {
    const TERMS: f64 = 14.0;
    let (code, x, one) = (x.code, x.reusable(), identity(square_size(x)));
    let norm = x.map(Num::abs).per_list(Tensor::sum).fold(0.5, Num::max);
    norm.is_finite().require("the matrix is not finite", &[]);
    let squarings = (norm.log() / std::f64::consts::LN_2).floor() + 2.0;
    let small = x.map(move |x| x * code.number(0.5).pow(squarings)).copied();
    let sum = one.stored();
    code.repeat(code.number(TERMS), |done| {
        let next =
            product(&small, &sum.tensor()).with(&one, move |x, one| one + x / (TERMS - done));
        sum.fill(&next.copied());
    });
    code.repeat(squarings, |_| {
        sum.fill(&product(&sum.tensor(), &sum.tensor()).copied())
    });
    sum.tensor()
}

//! Cholesky factors and triangular solves. Each element is written once, so that the gradient
//! needs no tape of earlier values.

use super::tolerance;
use crate::stan::emit::{Num, Storage, Tensor};

/// A matrix that is zero above its diagonal, filled row by row. The recipes see what is written.
pub fn lower_triangle<'c>(
    extents: &[Num<'c>],
    below: impl FnOnce(&Storage<'c>, Num<'c>, Num<'c>) -> Num<'c>,
    diagonal: impl FnOnce(&Storage<'c>, Num<'c>) -> Num<'c>,
) -> Tensor<'c> {
    let (code, rows, columns) = (extents[0].code, extents[0], extents[1]);
    let matrix = code.declare(extents, false);
    code.repeat(rows, |i| {
        code.repeat(i.min(columns), |j| {
            matrix.store(&[i, j], below(&matrix, i, j))
        });
        code.when(i.lt(columns), || {
            matrix.store(&[i, i], diagonal(&matrix, i))
        });
        code.repeat(columns - i - 1.0, |k| {
            matrix.store(&[i, i + k + 1.0], code.number(0.0))
        });
    });
    matrix.tensor()
}

/// The size of a square matrix.
pub fn square_size<'c>(x: &Tensor<'c>) -> Num<'c> {
    let message = "the matrix has {} rows and {} columns, but must be square";
    x.code
        .require(x.extents[0].equals(x.extents[1]), message, &x.extents);
    x.length()
}

/// `name` has a gap for each number of `index`.
pub fn require_symmetric<'c>(x: &Tensor<'c>, name: &str, index: &[Num<'c>]) {
    let message =
        format!("{name} is not symmetric: row {{}}, column {{}} is {{}}, and its mirror {{}}");
    x.code.repeat(square_size(x), |i| {
        x.code.repeat(i, |j| {
            let (low, high) = (x.at(&[i, j]), x.at(&[j, i]));
            let scale = (x.at(&[i, i]).abs() + x.at(&[j, j]).abs()).max(1.0);
            let evidence = [index, &[i + 1.0, j + 1.0, low, high]].concat();
            x.code.require(
                (low - high).abs().le(tolerance(x) * scale),
                &message,
                &evidence,
            );
        });
    });
}

pub fn cholesky<'c>(x: &Tensor<'c>) -> Tensor<'c> {
    named_cholesky(x, "the matrix", &[])
}

/// The lower triangle L with L Lᵀ = x. It requires that x is symmetric and positive definite.
pub fn named_cholesky<'c>(x: &Tensor<'c>, name: &str, index: &[Num<'c>]) -> Tensor<'c> {
    let (code, x) = (x.code, x.reusable());
    require_symmetric(&x, name, index);
    let rest =
        |l: &Storage<'c>, i, j| x.at(&[i, j]) - code.sum(j, |k| l.load(&[i, k]) * l.load(&[j, k]));
    lower_triangle(
        &x.extents,
        |l, i, j| rest(l, i, j) / l.load(&[j, j]),
        |l, i| {
            let pivot = rest(l, i, i);
            code.require(
                pivot.gt(0.0),
                &format!("{name} is not positive definite"),
                index,
            );
            pivot.sqrt()
        },
    )
}

//! Products and transposes of vectors and matrices.

use super::Table;
use crate::stan::emit::{Num, Tensor};

const TWO_LISTS: &str = "vector vector -> real; vector row_vector -> real; \
    row_vector vector -> real; row_vector row_vector -> real; real[] real[] -> real";

pub(super) fn define(table: &mut Table) {
    for name in ["'", "transpose"] {
        table.function(name, "vector -> row_vector; row_vector -> vector", |[x]| {
            x.clone()
        });
        table.function(name, "matrix -> matrix", |[x]| x.transposed());
    }
    let contractions = "row_vector vector -> real; matrix vector -> vector; \
        row_vector matrix -> row_vector; matrix matrix -> matrix";
    table.function("*", contractions, |[a, b]| product(a, b));
    table.function("*", "vector row_vector -> matrix", |[a, b]| {
        let extents = [a.length(), b.length()];
        Tensor::from_recipe([&a.reusable(), &b.reusable()], &extents, |[a, b], at| {
            a.at(&at[..1]) * b.at(&at[1..])
        })
    });
    table.terms("dot_product", TWO_LISTS, |[a, b]| vec![times(a, b)]);
    table.terms("dot_self", "vector -> real; row_vector -> real", |[x]| {
        vec![x.map(Num::square)]
    });
    table.terms("squared_distance", TWO_LISTS, |[a, b]| {
        vec![Tensor::zip(&[a.clone(), b.clone()], |x| {
            (x[0] - x[1]).square()
        })]
    });
    table.function("rows_dot_product", "matrix matrix -> vector", |[a, b]| {
        row_sums(&times(a, b))
    });
    table.function(
        "columns_dot_product",
        "matrix matrix -> row_vector",
        |[a, b]| row_sums(&times(a, b).transposed()),
    );
    table.function("crossprod", "matrix -> matrix", |[x]| gram(&x.transposed()));
    table.function("tcrossprod", "matrix -> matrix", |[x]| gram(x));
    diagonals(table);
}

fn diagonals(table: &mut Table) {
    table.function("diagonal", "matrix -> vector", |[x]| x.diagonal());
    table.function("diag_matrix", "vector -> matrix", |[x]| {
        Tensor::from_recipe([&x.reusable()], &[x.length(); 2], |[x], at| {
            at[0].equals(at[1]).select(x.at(&at[..1]), 0.0)
        })
    });
    let before = "vector matrix -> matrix; row_vector matrix -> matrix";
    table.function("diag_pre_multiply", before, |[scales, x]| {
        times(&x.transposed(), &scales.reusable()).transposed()
    });
    let after = "matrix vector -> matrix; matrix row_vector -> matrix";
    table.function("diag_post_multiply", after, |[x, scales]| {
        times(x, &scales.reusable())
    });
}

/// Sums over the last axis of `a` and the first of `b`.
pub(super) fn product<'c>(a: &Tensor<'c>, b: &Tensor<'c>) -> Tensor<'c> {
    let split = a.rank() - 1;
    let inner = b.length();
    a.code.require_same_size(a.extents[split], inner);
    // Each operand is read once for every row or column of the other.
    let a = if b.rank() > 1 {
        a.reusable()
    } else {
        a.clone()
    };
    let b = if a.rank() > 1 {
        b.reusable()
    } else {
        b.clone()
    };
    let extents = [&a.extents[..split], &b.extents[1..]].concat();
    Tensor::from_recipe([&a, &b], &extents, move |[a, b], at| {
        let (row, column) = at.split_at(split);
        (a.code).sum(inner, |k| {
            a.at(&[row, &[k]].concat()) * b.at(&[&[k], column].concat())
        })
    })
}

fn times<'c>(a: &Tensor<'c>, b: &Tensor<'c>) -> Tensor<'c> {
    Tensor::zip(&[a.clone(), b.clone()], |x| x[0] * x[1])
}

fn row_sums<'c>(x: &Tensor<'c>) -> Tensor<'c> {
    Tensor::from_recipe([x], &[x.length()], |[x], at| x.part(at).sum())
}

/// x xᵀ
pub fn gram<'c>(x: &Tensor<'c>) -> Tensor<'c> {
    let x = x.reusable();
    product(&x, &x.transposed())
}

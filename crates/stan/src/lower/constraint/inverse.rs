//! From a parameter's value back to its unconstrained numbers, for starting points.

use super::structure::{by_rows, correlation_position, covariance_position, rolled};
use super::{INFINITY, Lowerer};
use crate::check::tree::Structure::*;
use crate::check::tree::{Constraint, Declaration, Structure};
use crate::diagnostic::Outcome;
use crate::emit::{Num, Storage, Tensor};
use crate::library::cholesky;

impl<'c> Lowerer<'c> {
    /// Checks the value that a parameter is bound to, and puts its unconstrained numbers in `free`.
    /// A parameter that has no value is full of NaN.
    pub(in crate::lower) fn unconstrain(
        &mut self,
        declaration: &Declaration,
        free: &Storage<'c>,
    ) -> Outcome<()> {
        let (code, value) = (self.code, self.read(declaration.variable));
        let name = &self.program.variables[declaration.variable].name;
        let unknown =
            format!("the constraint of `{name}` depends on a parameter that is not given");
        let constraint = declaration.constraint.try_map(|part| {
            let part = self.expression(part)?;
            part.for_each(|_, x| code.require(x.equals(x), &unknown, &[]));
            Ok(part)
        })?;
        self.verify(declaration)?;
        let or = |part: Option<Tensor<'c>>, default| part.unwrap_or(code.number(default).into());
        match constraint {
            Constraint::None => free.fill(&value),
            Constraint::Bounds(lower, upper) => {
                let operands = [value, or(lower, -INFINITY), or(upper, INFINITY)];
                free.fill(&Tensor::zip(&operands, |x| {
                    let [below, above] = [x[0] - x[1], x[2] - x[0]].map(Num::log);
                    let from_lower = x[2].is_finite().select(below - above, below);
                    x[1].is_finite()
                        .select(from_lower, x[2].is_finite().select(above, x[0]))
                }));
            }
            Constraint::Affine(offset, multiplier) => {
                let operands = [value, or(offset, 0.0), or(multiplier, 1.0)];
                free.fill(&Tensor::zip(&operands, |x| (x[0] - x[1]) / x[2]));
            }
            Constraint::Structured(kind) => {
                code.each_index(&value.extents[..value.rank() - kind.base().rank()], |at| {
                    let part = unconstrained(kind, &value.part(at), &free.extents[at.len()..]);
                    free.fill_part(at, &part);
                });
            }
        }
        let message = format!("`{name}` lies on the edge of its support, or is not finite");
        free.tensor()
            .for_each(|_, x| code.require(x.is_finite(), &message, &[]));
        Ok(())
    }
}

fn unconstrained<'c>(kind: Structure, x: &Tensor<'c>, extents: &[Num<'c>]) -> Tensor<'c> {
    let (code, rows, columns) = (x.code, x.length(), x.width());
    let of_simplex = |row: &Tensor<'c>| helmert(&row.map(Num::log));
    let factor = || match kind {
        Correlation | Covariance => cholesky(x),
        _ => x.clone(),
    };
    match kind {
        Ordered | PositiveOrdered => Tensor::from_fn([x], extents, move |[x], at| {
            let first = match kind {
                Ordered => x.at(at),
                _ => x.at(at).log(),
            };
            at[0].select((x.at(at) - x.at(&[at[0] - 1.0])).log(), first)
        }),
        SumToZero => helmert(x),
        Simplex => of_simplex(x),
        UnitLength => x.clone(),
        RowStochastic => by_rows(x, columns - 1.0, of_simplex),
        ColumnStochastic => by_rows(&x.transposed(), rows - 1.0, of_simplex).transposed(),
        SumToZeroMatrix => {
            let half = by_rows(&rolled(x, -1.0), columns - 1.0, helmert).transposed();
            by_rows(&half, rows - 1.0, helmert).transposed()
        }
        CholeskyCorrelation | Correlation => {
            let factor = factor();
            let free = code.declare(extents, false);
            code.repeat(rows, |i| {
                code.repeat(i, |j| {
                    let left = code.sum(i - j + 1.0, |k| factor.at(&[i, j + k]).square());
                    let partial = factor.at(&[i, j]) / left.sqrt();
                    free.store(&[correlation_position(kind, [i, j], rows)], partial.atanh());
                });
            });
            free.tensor()
        }
        CholeskyCovariance | Covariance => {
            let factor = factor();
            let free = code.declare(extents, false);
            code.repeat(rows, |i| {
                code.repeat((i + 1.0).min(columns), |j| {
                    let x = factor.at(&[i, j]);
                    let at = covariance_position(i, j, columns);
                    free.store(&[at], i.equals(j).select(x.log(), x));
                });
            });
            free.tensor()
        }
    }
}

/// A vector's coordinates in the Helmert basis of the plane Σ x = 0.
fn helmert<'c>(x: &Tensor<'c>) -> Tensor<'c> {
    let code = x.code;
    let free = code.declare(&[x.length() - 1.0], false);
    let earlier = code.cell(0.0, false);
    code.repeat(x.length() - 1.0, |at| {
        let n = at + 1.0;
        earlier.add(x.at(&[at]));
        let coordinate = (earlier.get() - n * x.at(&[n])) / (n * (n + 1.0)).sqrt();
        free.store(&[at], coordinate);
    });
    free.tensor()
}

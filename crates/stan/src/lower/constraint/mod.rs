//! Constraints: the transforms that give parameters their support, their inverses, and the checks
//! of all other variables. The transforms are those of Stan 2.37.

mod inverse;
mod structure;
mod verify;

use super::Lowerer;
use crate::check::tree::{Constraint, Declaration, Structure};
use crate::diagnostic::Outcome;
use crate::emit::{Num, Tensor};

const INFINITY: f64 = f64::INFINITY;

/// The shape of the unconstrained numbers behind a parameter of this shape.
pub fn free_shape(declaration: &Declaration, shape: &[usize]) -> Vec<usize> {
    use Structure::*;
    let Constraint::Structured(kind) = declaration.constraint else {
        return shape.to_vec();
    };
    let (outer, own) = shape.split_at(shape.len() - kind.base().rank());
    let (rows, columns) = (own[0], own[own.len() - 1]);
    let fewer = |count: usize| count.saturating_sub(1);
    let free = match kind {
        Ordered | PositiveOrdered | UnitLength => vec![rows],
        Simplex | SumToZero => vec![fewer(rows)],
        CholeskyCorrelation | Correlation => vec![rows * fewer(rows) / 2],
        CholeskyCovariance | Covariance => {
            vec![columns * (columns + 1) / 2 + rows.saturating_sub(columns) * columns]
        }
        RowStochastic => vec![rows, fewer(columns)],
        ColumnStochastic => vec![fewer(rows), columns],
        SumToZeroMatrix => vec![fewer(rows), fewer(columns)],
    };
    [outer, &free].concat()
}

impl<'c> Lowerer<'c> {
    /// A parameter's value. The log Jacobian goes to the target, unless `drops_target`.
    pub(super) fn constrain(
        &mut self,
        declaration: &Declaration,
        free: Tensor<'c>,
        extents: &[Num<'c>],
    ) -> Outcome<Tensor<'c>> {
        let (code, drops_target) = (self.code, self.drops_target);
        let name = self.program.variables[declaration.variable].name.clone();
        let jacobian = move |term: Num<'c>| {
            if !drops_target {
                code.target(&term.into());
            }
        };
        let constraint = declaration
            .constraint
            .try_map(|part| self.expression(part))?;
        let or = |part: Option<Tensor<'c>>, default| part.unwrap_or(code.number(default).into());
        Ok(match constraint {
            Constraint::None => free,
            Constraint::Bounds(lower, upper) => {
                let operands = [free, or(lower, -INFINITY), or(upper, INFINITY)];
                // A scalar bound that comes from parameters is taken to be finite.
                let sure = [1, 2].map(|n| operands[n].rank() == 0 && !operands[n].fixed);
                Tensor::zip(&operands, move |x| {
                    bounded([x[0], x[1], x[2]], sure, &name, jacobian)
                })
                .copied()
            }
            Constraint::Affine(offset, multiplier) => {
                let message = format!("the multiplier of `{name}` is {{}}, but must be positive");
                let (offset, multiplier) =
                    (or(offset, 0.0).reusable(), or(multiplier, 1.0).reusable());
                free.with(&multiplier, |_, factor| factor)
                    .for_each(|_, factor| {
                        factor.gt(0.0).require(&message, &[factor]);
                        jacobian(factor.log());
                    });
                let deviation = free.with(&multiplier, |free, factor| factor * free);
                Tensor::offset_from(&offset, &deviation)
            }
            Constraint::Structured(kind) => {
                let (outer, own) = extents.split_at(extents.len() - kind.base().rank());
                structure::require_extents(kind, own, &name);
                let value = code.declare(extents, false);
                code.each_index(outer, |at| {
                    let part = structure::constrain(kind, &free.part(at), own, &jacobian);
                    value.fill_part(at, &part);
                });
                value.tensor()
            }
        })
    }
}

/// Maps `free` between its bounds. Either may be infinite, unless it is `sure` to be finite.
/// With constant bounds, all but one case folds away.
fn bounded<'c>(
    [free, lower, upper]: [Num<'c>; 3],
    sure: [bool; 2],
    name: &str,
    jacobian: impl Fn(Num<'c>),
) -> Num<'c> {
    let code = free.code;
    let present = |bound: Num<'c>, sure: bool| match bound.constant() {
        None if sure => code.number(1.0),
        _ => bound.is_finite(),
    };
    let (has_lower, has_upper) = (present(lower, sure[0]), present(upper, sure[1]));
    let message = format!("the bounds of `{name}` are {{}} and {{}}, which leave it no room");
    lower.lt(upper).require(&message, &[lower, upper]);
    let (lower, upper) = (has_lower.select(lower, 0.0), has_upper.select(upper, 0.0));
    let both = has_lower.and(has_upper);
    let one_sided = has_lower.equals(has_upper).is_zero();
    let (log_distance, width) = (one_sided.select(free, 0.0), both.select(upper - lower, 1.0));
    // log σ(u) + log σ(−u) = u − 2 log(1 + exp u)
    jacobian(both.select(width.log() + free - 2.0 * free.log1p_exp(), log_distance));
    let beyond = has_lower.select(lower + log_distance.exp(), upper - log_distance.exp());
    let between = lower + width * free.inv_logit();
    both.select(between, one_sided.select(beyond, free))
}

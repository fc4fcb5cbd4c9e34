//! Constraints: the transforms that give parameters their support, and the checks of all other
//! variables. The transforms are those of Stan 2.37.

use super::Lowerer;
use crate::stan::check::tree::{Constraint, Declaration, VectorConstraint};
use crate::stan::diagnostic::Outcome;
use crate::stan::emit::{Num, Storage, Tensor};
use crate::stan::library::{log_sum_exp, tolerance};

const INFINITY: f64 = f64::INFINITY;

/// The shape of the unconstrained numbers behind a parameter of this shape.
pub fn free_shape(declaration: &Declaration, shape: &[usize]) -> Vec<usize> {
    let mut free = shape.to_vec();
    if let Constraint::Vector(VectorConstraint::Simplex | VectorConstraint::SumToZero) =
        declaration.constraint
    {
        free[shape.len() - 1] = shape[shape.len() - 1].saturating_sub(1);
    }
    free
}

/// Whether the constraint leaves the parameter no room to move.
pub fn pins(declaration: &Declaration, shape: &[usize]) -> bool {
    use VectorConstraint::*;
    matches!(
        declaration.constraint,
        Constraint::Vector(Simplex | SumToZero | UnitLength)
    ) && shape.last() == Some(&1)
}

impl<'c> Lowerer<'c> {
    /// A parameter's value. The log Jacobian goes to the target, unless that is muted.
    pub(super) fn constrain(
        &mut self,
        declaration: &Declaration,
        free: Tensor<'c>,
        extents: &[Num<'c>],
    ) -> Outcome<Tensor<'c>> {
        let (code, muted) = (self.code, self.muted);
        let name = self.program.variables[declaration.variable].name.clone();
        let jacobian = move |term: Num<'c>| {
            if !muted {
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
                Tensor::zip(&[free, or(offset, 0.0), or(multiplier, 1.0)], move |x| {
                    code.require(x[2].gt(0.0), &message, &[x[2]]);
                    jacobian(x[2].log());
                    x[1] + x[2] * x[0]
                })
                .copied()
            }
            Constraint::Vector(kind) => {
                let (&length, outer) = extents.split_last().expect("a vector has a length");
                require_length(kind, length, &name);
                let value = code.declare(extents, false);
                code.each_index(outer, |at| {
                    let vector = constrain_vector(kind, &free.part(at), length, jacobian);
                    vector.for_each(|inner, x| value.store(&[at, inner].concat(), x));
                });
                value.tensor()
            }
        })
    }

    /// Requires that a variable meets its declared constraint.
    pub(super) fn verify(&mut self, declaration: &Declaration) -> Outcome<()> {
        let (code, variable) = (self.code, &self.program.variables[declaration.variable]);
        let constraint = declaration
            .constraint
            .try_map(|part| self.expression(part))?;
        let mut value = self.read(declaration.variable);
        value.fixed = variable.fixed;
        code.at(variable.span, || match constraint {
            Constraint::None | Constraint::Affine(..) => {}
            Constraint::Bounds(lower, upper) => {
                let name = element_name(&variable.name, value.rank());
                let sides: [(_, _, fn(_, Num<'c>) -> _); 2] =
                    [(lower, "least", Num::ge), (upper, "most", Num::le)];
                for (bound, word, meets) in sides {
                    let Some(bound) = bound else { continue };
                    let message = format!("{name} is {{}}, but must be at {word} {{}}");
                    Tensor::zip(&[value.clone(), bound], |x| x[1]).for_each(|at, bound| {
                        let x = value.at(at);
                        code.require(meets(x, bound), &message, &evidence(at, &[x, bound]));
                    });
                }
            }
            Constraint::Vector(kind) => {
                code.each_index(&value.extents[..value.rank() - 1], |at| {
                    verify_vector(kind, &value.part(at), &variable.name, at);
                });
            }
        });
        Ok(())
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
    code.require(lower.lt(upper), &message, &[lower, upper]);
    let (lower, upper) = (has_lower.select(lower, 0.0), has_upper.select(upper, 0.0));
    let both = has_lower.and(has_upper);
    let one_sided = has_lower.equals(has_upper).is_zero();
    let (log_distance, width) = (one_sided.select(free, 0.0), both.select(upper - lower, 1.0));
    // log σ(u) + log σ(−u) = u − 2 log(1 + exp u)
    jacobian(both.select(width.log() + free - 2.0 * free.log1p_exp(), log_distance));
    let beyond = has_lower.select(lower + log_distance.exp(), upper - log_distance.exp());
    both.select(
        lower + width * free.inv_logit(),
        one_sided.select(beyond, free),
    )
}

fn require_length(kind: VectorConstraint, length: Num, name: &str) {
    if !matches!(
        kind,
        VectorConstraint::Ordered | VectorConstraint::PositiveOrdered
    ) {
        let message = format!("`{name}` must have at least one element");
        length.code.require(length.ge(1.0), &message, &[]);
    }
}

fn constrain_vector<'c>(
    kind: VectorConstraint,
    free: &Tensor<'c>,
    length: Num<'c>,
    jacobian: impl Fn(Num<'c>) + 'c,
) -> Tensor<'c> {
    let code = free.code;
    match kind {
        VectorConstraint::Ordered | VectorConstraint::PositiveOrdered => {
            let (vector, last) = (code.declare(&[length], false), code.cell(0.0, false));
            free.for_each(|at, free| {
                let is_gap = at[0].ge(f64::from(kind == VectorConstraint::Ordered));
                let log_gap = is_gap.select(free, 0.0);
                jacobian(log_gap);
                let x = last.get() + is_gap.select(log_gap.exp(), free);
                last.set(x);
                vector.store(at, x);
            });
            vector.tensor()
        }
        VectorConstraint::SumToZero => sum_to_zero(free, length).tensor(),
        VectorConstraint::Simplex => {
            let scores = sum_to_zero(free, length).tensor();
            let total = log_sum_exp(&scores);
            // The scores sum to zero, so Σ log x = −length · total.
            jacobian(0.5 * length.log() - length * total);
            scores.map(move |score| (score - total).exp())
        }
        VectorConstraint::UnitLength => {
            let square = free.map(Num::square).sum();
            code.require(
                square.gt(0.0),
                "a unit vector has no direction at zero",
                &[],
            );
            jacobian(-0.5 * square);
            free.map(move |x| x / square.sqrt())
        }
    }
}

/// The point with these coordinates in the orthonormal Helmert basis of the plane Σ x = 0.
fn sum_to_zero<'c>(free: &Tensor<'c>, length: Num<'c>) -> Storage<'c> {
    let code = free.code;
    let (vector, later) = (code.declare(&[length], false), code.cell(0.0, false));
    code.repeat(free.length(), |done| {
        let n = free.length() - done;
        let weight = free.at(&[n - 1.0]) / (n * (n + 1.0)).sqrt();
        let sum = later.get();
        vector.store(&[n], sum - n * weight);
        later.set(sum + weight);
    });
    vector.store(&[code.number(0.0)], later.get());
    vector
}

/// Checks the vector at index `outer` of a variable.
fn verify_vector<'c>(kind: VectorConstraint, vector: &Tensor<'c>, name: &str, outer: &[Num<'c>]) {
    let code = vector.code;
    require_length(kind, vector.length(), name);
    let element = element_name(name, outer.len() + 1);
    if matches!(
        kind,
        VectorConstraint::Simplex | VectorConstraint::PositiveOrdered
    ) {
        let message = format!("{element} is {{}}, but must be at least 0");
        vector.for_each(|at, x| {
            code.require(x.ge(0.0), &message, &evidence(&[outer, at].concat(), &[x]));
        });
    }
    let (summed, total, wanted) = match kind {
        VectorConstraint::Ordered | VectorConstraint::PositiveOrdered => {
            let message = format!("{element} is {{}}, but must be above the one before it, {{}}");
            return code.repeat(vector.length() - 1.0, |at| {
                let (before, x) = (vector.at(&[at]), vector.at(&[at + 1.0]));
                let index = [outer, &[at + 1.0]].concat();
                code.require(x.gt(before), &message, &evidence(&index, &[x, before]));
            });
        }
        VectorConstraint::Simplex => ("elements", vector.sum(), 1.0),
        VectorConstraint::SumToZero => ("elements", vector.sum(), 0.0),
        VectorConstraint::UnitLength => ("squares", vector.map(Num::square).sum(), 1.0),
    };
    let name = element_name(name, outer.len());
    let message = format!("the {summed} of {name} sum to {{}}, but must sum to {wanted}");
    let close = (total - wanted).abs().le(tolerance(vector));
    code.require(close, &message, &evidence(outer, &[total]));
}

/// A variable in a message, with a gap for each index.
fn element_name(name: &str, indices: usize) -> String {
    match indices {
        0 => format!("`{name}`"),
        _ => format!("`{name}[{}]`", vec!["{}"; indices].join(",")),
    }
}

/// An index counted from one, and then some values.
fn evidence<'c>(index: &[Num<'c>], values: &[Num<'c>]) -> Vec<Num<'c>> {
    (index
        .iter()
        .map(|&at| at + 1.0)
        .chain(values.iter().copied()))
    .collect()
}

//! Lowers expressions to lazy tensors, and sums to terms of the target.

use super::Lowerer;
use crate::check::tree::{Expr, ExprKind};
use crate::diagnostic::Outcome;
use crate::emit::{Num, Tensor};
use crate::library::Definition;

impl<'c> Lowerer<'c> {
    pub(super) fn expression(&mut self, expr: &Expr) -> Outcome<Tensor<'c>> {
        let mut value = self.node(expr.span, |lowerer| lowerer.evaluate(expr))?;
        value.whole = expr.ty.holds_ints();
        value.fixed = expr.fixed;
        Ok(value.located(expr.span))
    }

    pub(super) fn scalar(&mut self, expr: &Expr) -> Outcome<Num<'c>> {
        Ok(self.expression(expr)?.scalar())
    }

    pub(super) fn all(&mut self, exprs: &[Expr]) -> Outcome<Vec<Tensor<'c>>> {
        exprs.iter().map(|expr| self.expression(expr)).collect()
    }

    fn evaluate(&mut self, expr: &Expr) -> Outcome<Tensor<'c>> {
        Ok(match &expr.kind {
            ExprKind::Number(x) => self.code.number(*x).into(),
            ExprKind::Variable(id) => self.read(*id),
            ExprKind::Library(function, arguments) => {
                let arguments = self.all(arguments)?;
                match &function.definition {
                    Definition::Value(define) => define(self.code, &arguments),
                    Definition::Terms(define) => {
                        let sums = define(&arguments).into_iter().map(|terms| terms.sum());
                        sums.fold(self.code.number(0.0), |a, b| a + b).into()
                    }
                }
            }
            ExprKind::User(id, arguments) => self.call(*id, arguments, expr.span)?,
            ExprKind::Solver(solver, id, arguments) => {
                self.solve(*solver, *id, arguments, expr.span)?
            }
            ExprKind::Conditional(parts) => self.conditional(expr, parts)?,
            ExprKind::Index(base, indices) => self.indexed(base, indices)?,
            ExprKind::Stack(parts) => self.stack(parts, expr.ty.holds_ints())?,
        })
    }

    fn conditional(&mut self, whole: &Expr, parts: &[Expr; 3]) -> Outcome<Tensor<'c>> {
        let [condition, then, otherwise] = parts;
        let (code, condition) = (self.code, self.scalar(condition)?);
        if let Some(known) = condition.constant() {
            return self.expression(if known != 0.0 { then } else { otherwise });
        }
        if is_safe_to_speculate(then) && is_safe_to_speculate(otherwise) {
            return Ok(condition
                .select(self.scalar(then)?, self.scalar(otherwise)?)
                .into());
        }
        self.across_branches(whole.ty, |lowerer, destination| {
            code.when(condition, || {
                destination.put(&lowerer.expression(then)?);
                code.otherwise();
                destination.put(&lowerer.expression(otherwise)?);
                Ok(())
            })
        })
    }

    fn stack(&mut self, parts: &[Expr], whole: bool) -> Outcome<Tensor<'c>> {
        let (code, parts) = (self.code, self.all(parts)?);
        let inner = parts.first().map_or(&[][..], |part| &part.extents);
        let stack = code.declare(&[&code.counts(&[parts.len()]), inner].concat(), whole);
        for (position, part) in parts.iter().enumerate() {
            for (&a, &b) in inner.iter().zip(&part.extents) {
                code.require_same_size(a, b);
            }
            let position = code.counts(&[position]);
            part.for_each(|at, x| stack.store(&[&position, at].concat(), x));
        }
        Ok(stack.tensor())
    }

    /// Adds `factor` times the sum of `expr` to the target. Sums are taken apart, so that a log
    /// density reaches the target row by row and needs no variable to gather it.
    pub(super) fn add_to_target(&mut self, expr: &Expr, factor: Num<'c>) -> Outcome<()> {
        let ExprKind::Library(function, operands) = &expr.kind else {
            return self.add_elements(expr, factor);
        };
        self.node(expr.span, |lowerer| {
            match (&function.definition, function.name.as_str(), &operands[..]) {
                (Definition::Terms(define), ..) => lowerer.add_terms(define, operands, factor),
                _ if !is_linear_in_sum(expr) => lowerer.add_elements(expr, factor),
                (_, "-", [x]) => lowerer.add_to_target(x, -factor),
                (_, sign @ ("+" | "-"), [x, y]) => {
                    lowerer.add_to_target(x, factor)?;
                    lowerer.add_to_target(y, if sign == "-" { -factor } else { factor })
                }
                (_, "*", [x, y]) => {
                    let (terms, weight) = if is_linear_in_sum(y) { (y, x) } else { (x, y) };
                    let weight = lowerer.scalar(weight)?;
                    lowerer.add_to_target(terms, factor * weight)
                }
                _ => lowerer.add_elements(expr, factor),
            }
        })
    }

    fn add_terms(
        &mut self,
        define: impl Fn(&[Tensor<'c>]) -> Vec<Tensor<'c>>,
        arguments: &[Expr],
        factor: Num<'c>,
    ) -> Outcome<()> {
        let (code, arguments) = (self.code, self.all(arguments)?);
        code.in_target(|| {
            for terms in define(&arguments) {
                code.target(&terms.map(move |term| factor * term));
            }
        });
        Ok(())
    }

    fn add_elements(&mut self, expr: &Expr, factor: Num<'c>) -> Outcome<()> {
        let terms = self.expression(expr)?;
        self.code.target(&terms.map(move |term| factor * term));
        Ok(())
    }
}

/// Whether this is scalar arithmetic that is linear in some sum over a container.
fn is_linear_in_sum(expr: &Expr) -> bool {
    let ExprKind::Library(function, operands) = &expr.kind else {
        return false;
    };
    match function.definition {
        Definition::Terms(_) => true,
        Definition::Value(_) => {
            matches!(function.name.as_str(), "+" | "-" | "*")
                && operands.iter().all(|operand| operand.ty.is_scalar())
                && operands.iter().any(is_linear_in_sum)
        }
    }
}

/// Whether this is a scalar that is safe to compute and differentiate where it is not wanted.
fn is_safe_to_speculate(expr: &Expr) -> bool {
    const TOTAL: [&str; 10] = ["+", "-", "*", "!", "==", "!=", "<", "<=", ">", ">="];
    expr.ty.is_scalar()
        && match &expr.kind {
            ExprKind::Number(_) | ExprKind::Variable(_) => true,
            ExprKind::Library(function, operands) => {
                TOTAL.contains(&function.name.as_str()) && operands.iter().all(is_safe_to_speculate)
            }
            ExprKind::Conditional(parts) => parts.iter().all(is_safe_to_speculate),
            _ => false,
        }
}

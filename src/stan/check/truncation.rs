//! Spells out `y ~ law(...) T[lower, upper]`: the density, the bounds, and the mass between them.

use super::Checker;
use super::expression::{compound, number};
use super::tree::*;
use crate::stan::diagnostic::{Diagnostic, Outcome};
use crate::stan::parse::ast::{self, Name};
use crate::stan::types::Type;

impl Checker<'_> {
    pub(super) fn truncated(
        &mut self,
        law: Name,
        density: Expr,
        bounds: &[Option<ast::Expr>; 2],
    ) -> Outcome<StatementKind> {
        let span = density.span;
        let (ExprKind::Library(_, arguments) | ExprKind::User(_, arguments)) = density.kind.clone()
        else {
            unreachable!("a density is a call");
        };
        let (y, parameters) = (&arguments[0], &arguments[1..]);
        let ty = if y.ty.holds_ints() {
            Type::INT
        } else {
            Type::REAL
        };
        let [lower, upper] = bounds.each_ref().map(|bound| {
            bound
                .as_ref()
                .map(|x| self.typed(x, ty, "this bound"))
                .transpose()
        });
        let bounds = [lower?, upper?];
        if y.ty.rank() > 1 {
            return Err(Diagnostic::new(
                y.span,
                format!("`{}` cannot be truncated", y.ty),
            ));
        }
        let call =
            |checker: &Self, text, arguments| checker.resolve(Name { text, span }, arguments, span);
        let end = |side: usize, x: f64| bounds[side].clone().unwrap_or(number(x, Type::REAL, span));
        let inside = call(
            self,
            "T[,]",
            vec![y.clone(), end(0, f64::NEG_INFINITY), end(1, f64::INFINITY)],
        )?;
        let target = |term| Statement {
            kind: StatementKind::Target(term),
            span,
        };

        let list = parameters.iter().find(|x| !x.ty.is_scalar());
        // The program's own function may take a list whole.
        let is_whole = matches!(density.kind, ExprKind::User(..)) && y.ty.is_scalar();
        let normaliser = match list.filter(|_| !is_whole) {
            None => {
                let (count, mass) = (
                    call(self, "size", vec![y.clone()])?,
                    self.log_mass(law, parameters, &bounds)?,
                );
                target(self.operator(
                    "*",
                    vec![self.operator("-", vec![count], span)?, mass],
                    span,
                )?)
            }
            Some(list) => {
                let counter = self.variables.len();
                self.variables.push(Variable {
                    name: String::new(),
                    ty: Type::INT,
                    span,
                    origin: Origin::Loop,
                    fixed: true,
                    reassigned: false,
                });
                let at = compound(Vec::new(), Type::INT, span, |_| ExprKind::Variable(counter));
                let elements: Vec<Expr> = parameters.iter().map(|x| element(x, &at)).collect();
                let body = vec![target(self.operator(
                    "-",
                    vec![self.log_mass(law, &elements, &bounds)?],
                    span,
                )?)];
                let (first, last) = (
                    number(1.0, Type::INT, span),
                    call(self, "size", vec![list.clone()])?,
                );
                Statement {
                    kind: StatementKind::For(counter, first, last, body),
                    span,
                }
            }
        };
        Ok(StatementKind::Block(vec![
            target(inside),
            target(density),
            normaliser,
        ]))
    }

    fn log_mass(
        &self,
        law: Name,
        parameters: &[Expr],
        [lower, upper]: &[Option<Expr>; 2],
    ) -> Outcome<Expr> {
        let span = law.span;
        let tail = |suffix: &str, bound: &Expr| {
            let text = &format!("{}_{suffix}", law.text);
            if !self.has_function(text) {
                return Err(Diagnostic::new(
                    span,
                    format!("truncation needs `{text}`, and there is no such function here"),
                ));
            }
            self.resolve(
                Name { text, span },
                [std::slice::from_ref(bound), parameters].concat(),
                span,
            )
        };
        // A count may equal its lower bound, so the mass to leave out ends one below.
        let is_count = self.has_function(&format!("{}_lpmf", law.text));
        let lower = match lower.clone() {
            Some(bound) if is_count => {
                Some(self.operator("-", vec![bound, number(1.0, Type::INT, span)], span)?)
            }
            bound => bound,
        };
        match (&lower, upper) {
            (Some(lower), Some(upper)) => {
                let name = Name {
                    text: "log_diff_exp",
                    span,
                };
                self.resolve(name, vec![tail("lcdf", upper)?, tail("lcdf", lower)?], span)
            }
            (Some(lower), None) => tail("lccdf", lower),
            (None, Some(upper)) => tail("lcdf", upper),
            (None, None) => unreachable!("there is a bound"),
        }
    }
}

/// `x[at]` for a list, and any other `x` as it is.
fn element(x: &Expr, at: &Expr) -> Expr {
    if x.ty.rank() != 1 {
        return x.clone();
    }
    Expr {
        ty: if x.ty.holds_ints() {
            Type::INT
        } else {
            Type::REAL
        },
        kind: ExprKind::Index(Box::new(x.clone()), vec![Index::At(at.clone())]),
        ..*x
    }
}

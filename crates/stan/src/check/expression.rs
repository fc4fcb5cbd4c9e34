//! Gives each expression its type.

use super::Checker;
use super::tree::*;
use crate::diagnostic::{Diagnostic, Outcome, Span};
use crate::parse::ast;
use crate::types::{self, Base, Type};
use crate::{library, limits};

impl Checker<'_> {
    pub(super) fn expression(&self, expr: &ast::Expr) -> Outcome<Expr> {
        use ast::ExprKind as Written;
        let span = expr.span;
        match &expr.kind {
            Written::Integer(x) => Ok(number(*x, Type::INT, span)),
            Written::Real(x) => Ok(number(*x, Type::REAL, span)),
            Written::Variable(name) => self.variable(name, span),
            Written::Operator(sign @ ("&&" | "||"), operands) => self.logical(sign, operands, span),
            Written::Operator(sign, operands) => self.operator(sign, self.all(operands)?, span),
            Written::Call(name, arguments, has_bar) => self.call(*name, arguments, *has_bar, span),
            Written::Conditional(parts) => {
                let condition = self.condition(&parts[0])?;
                let (then, otherwise) = (self.expression(&parts[1])?, self.expression(&parts[2])?);
                conditional([condition, then, otherwise], span)
            }
            Written::Index(base, indices) => self.indexed(self.expression(base)?, indices, span),
            Written::Array(parts) => array_literal(self.all(parts)?, span),
            Written::Row(parts) => row_literal(self.all(parts)?, span),
        }
    }

    pub(super) fn all(&self, exprs: &[ast::Expr]) -> Outcome<Vec<Expr>> {
        exprs.iter().map(|expr| self.expression(expr)).collect()
    }

    /// An expression that must be of type `wanted`, because it is `role`.
    pub(super) fn typed(&self, expr: &ast::Expr, wanted: Type, role: &str) -> Outcome<Expr> {
        let expr = self.expression(expr)?;
        if wanted.accepts(expr.ty) {
            return Ok(expr);
        }
        let message = format!("{role} must be `{wanted}`, but this is `{}`", expr.ty);
        Err(Diagnostic::new(expr.span, message))
    }

    pub(super) fn condition(&self, expr: &ast::Expr) -> Outcome<Expr> {
        self.typed(expr, Type::INT, "a condition")
    }

    fn variable(&self, name: &str, span: Span) -> Outcome<Expr> {
        let Some(&id) = self.visible.get(name) else {
            let error = Diagnostic::new(span, format!("`{name}` is not declared"));
            return Err(error.suggest(name, self.declared.iter().copied()));
        };
        let variable = &self.variables[id];
        if self.sizing && matches!(variable.origin, Origin::Block(b) if b >= Block::Parameters) {
            let message =
                format!("only data may size a block's variable, and `{name}` is not data");
            return Err(Diagnostic::new(span, message));
        }
        Ok(Expr {
            kind: ExprKind::Variable(id),
            ty: variable.ty,
            span,
            fixed: variable.fixed,
        })
    }

    pub(super) fn operator(&self, sign: &str, operands: Vec<Expr>, span: Span) -> Outcome<Expr> {
        let given = types_of(&operands);
        if let Some((function, ty)) = library::resolve(sign, &given) {
            return Ok(compound(operands, ty, span, |all| {
                ExprKind::Library(function, all)
            }));
        }
        let message = format!("`{sign}` does not apply to {}", types::list(&given));
        let (error, dotted) = (Diagnostic::new(span, message), format!(".{sign}"));
        Err(match library::resolve(&dotted, &given) {
            Some(_) => error.help(format!("`{dotted}` works element by element")),
            None => error,
        })
    }

    /// `a && b` is `a ? b != 0 : 0`, and `a || b` is `a ? 1 : b != 0`.
    fn logical(&self, sign: &str, operands: &[ast::Expr], span: Span) -> Outcome<Expr> {
        let (left, right) = (self.condition(&operands[0])?, self.condition(&operands[1])?);
        let truth = |x| number(x, Type::INT, span);
        let right = self.operator("!=", vec![right, truth(0.0)], span)?;
        match sign {
            "&&" => conditional([left, right, truth(0.0)], span),
            _ => conditional([left, truth(1.0), right], span),
        }
    }

    fn indexed(&self, base: Expr, indices: &[Index<ast::Expr>], span: Span) -> Outcome<Expr> {
        if indices.len() > base.ty.rank() {
            let (ty, rank, given) = (base.ty, base.ty.rank(), indices.len());
            let message = format!("too many indices: `{ty}` takes {rank}, and this has {given}");
            return Err(Diagnostic::new(span, message));
        }
        let indices: Vec<Index<Expr>> =
            (indices.iter().map(|index| self.index(index))).collect::<Outcome<_>>()?;
        // A single integer drops its axis. Any other index keeps it.
        let kept =
            |axis: usize| !matches!(indices.get(axis), Some(Index::At(at)) if at.ty.is_scalar());
        let outer = base.ty.dimensions;
        let inner = match (base.ty.base, kept(outer), kept(outer + 1)) {
            (Base::Vector | Base::RowVector, false, _) | (Base::Matrix, false, false) => Base::Real,
            (Base::Matrix, false, true) => Base::RowVector,
            (Base::Matrix, true, false) => Base::Vector,
            (same, ..) => same,
        };
        Ok(Expr {
            ty: inner.array((0..outer).filter(|&axis| kept(axis)).count()),
            span,
            fixed: base.fixed,
            kind: ExprKind::Index(Box::new(base), indices),
        })
    }

    fn index(&self, index: &Index<ast::Expr>) -> Outcome<Index<Expr>> {
        let end = |end: &Option<ast::Expr>| {
            let typed = end
                .as_ref()
                .map(|end| self.typed(end, Type::INT, "a range's end"));
            typed.transpose()
        };
        let at = match index {
            Index::Range(first, last) => return Ok(Index::Range(end(first)?, end(last)?)),
            Index::At(at) => self.expression(at)?,
        };
        if at.ty.holds_ints() && at.ty.dimensions <= 1 {
            return Ok(Index::At(at));
        }
        let ty = at.ty;
        let message = format!("an index must be `int` or `array[] int`, but this is `{ty}`");
        Err(Diagnostic::new(at.span, message))
    }
}

pub(super) fn types_of(exprs: &[Expr]) -> Vec<Type> {
    exprs.iter().map(|expr| expr.ty).collect()
}

/// An expression that is fixed if all its parts are.
pub(super) fn compound(
    parts: Vec<Expr>,
    ty: Type,
    span: Span,
    kind: impl FnOnce(Vec<Expr>) -> ExprKind,
) -> Expr {
    Expr {
        fixed: ty.holds_ints() || parts.iter().all(|part| part.fixed),
        kind: kind(parts),
        ty,
        span,
    }
}

pub(super) fn number(x: f64, ty: Type, span: Span) -> Expr {
    compound(Vec::new(), ty, span, |_| ExprKind::Number(x))
}

fn conditional(parts: [Expr; 3], span: Span) -> Outcome<Expr> {
    Ok(Expr {
        ty: common_type(&parts[1..], span)?,
        span,
        fixed: parts.iter().all(|part| part.fixed),
        kind: ExprKind::Conditional(Box::new(parts)),
    })
}

fn common_type(parts: &[Expr], span: Span) -> Outcome<Type> {
    let Some(first) = parts.first() else {
        return Err(Diagnostic::new(span, "an array literal cannot be empty"));
    };
    parts.iter().try_fold(first.ty, |ty, part| {
        let message = || format!("this is `{}`, but the one before it is `{ty}`", part.ty);
        (ty.join(part.ty)).ok_or_else(|| Diagnostic::new(part.span, message()))
    })
}

fn array_literal(parts: Vec<Expr>, span: Span) -> Outcome<Expr> {
    let Type { base, dimensions } = common_type(&parts, span)?;
    limits::check_dimensions(dimensions + 1, span)?;
    let ty = base.array(dimensions + 1);
    Ok(compound(parts, ty, span, ExprKind::Stack))
}

fn row_literal(parts: Vec<Expr>, span: Span) -> Outcome<Expr> {
    let base = if parts.iter().all(|part| part.ty.is_scalar()) {
        Base::RowVector
    } else if common_type(&parts, span)? == Base::RowVector.array(0) {
        Base::Matrix
    } else {
        let ty = parts[0].ty;
        let message = format!("`[...]` holds scalars or row vectors, not `{ty}`");
        return Err(Diagnostic::new(span, message));
    };
    Ok(compound(parts, base.array(0), span, ExprKind::Stack))
}

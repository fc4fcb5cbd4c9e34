//! Checks statements and declarations.

use super::tree::*;
use super::{Checker, Enclosing, name_error};
use crate::diagnostic::{Diagnostic, Outcome, Span};
use crate::parse::ast::{self, Name};
use crate::types::Type;

impl<'a> Checker<'a> {
    /// Checks statements in the current scope. What they declare has this `origin`.
    pub(super) fn statements(
        &mut self,
        body: &'a [ast::Statement<'a>],
        origin: Origin,
    ) -> Outcome<Vec<Statement>> {
        let mut checked = Vec::new();
        for statement in body {
            let span = statement.span;
            let mut push = |kind| checked.push(Statement { kind, span });
            let ast::StatementKind::Declare(ty, names) = &statement.kind else {
                push(self.statement(statement)?);
                continue;
            };
            for (name, value) in names {
                let declaration = self.declaration(ty, *name, origin)?;
                let id = declaration.variable;
                let ty = self.variables[declaration.variable].ty;
                push(StatementKind::Declare(Box::new(declaration)));
                if let Some(value) = value {
                    let value = assignable(ty, self.expression(value)?)?;
                    push(StatementKind::Assign(id, Vec::new(), value));
                }
            }
        }
        Ok(checked)
    }

    fn declaration(
        &mut self,
        written: &ast::SizedType,
        name: Name<'a>,
        origin: Origin,
    ) -> Outcome<Declaration> {
        let ty = (written.base).array(written.sizes.len() - written.base.rank());
        let sampled = [Block::Parameters, Block::TransformedParameters].map(Origin::Block);
        if ty.holds_ints() && sampled.contains(&origin) {
            let fault = "is a parameter, so it cannot be an integer";
            return Err(name_error(name, fault));
        }
        match written.constraint {
            Constraint::None => {}
            _ if origin == Origin::Local => {
                return Err(name_error(name, "is local, so it cannot have a constraint"));
            }
            Constraint::Affine(..) if ty.holds_ints() => {
                return Err(name_error(name, "is an integer, so it cannot be scaled"));
            }
            _ => {}
        }
        self.sizing = origin != Origin::Local;
        let sizes = (written.sizes.iter()).map(|size| self.typed(size, Type::INT, "a size"));
        let sizes = sizes.collect::<Outcome<_>>();
        self.sizing = false;
        Ok(Declaration {
            sizes: sizes?,
            constraint: written.constraint.try_map(|bound| self.bound(bound, ty))?,
            variable: self.declare(name, ty, origin)?,
        })
    }

    /// A bound is a scalar, or has the type of the variable or of its array's elements.
    fn bound(&self, bound: &ast::Expr, ty: Type) -> Outcome<Expr> {
        let bound = self.expression(bound)?;
        let allowed = [ty.scalar(), ty.base.array(0), ty];
        if allowed.iter().any(|allowed| allowed.accepts(bound.ty)) {
            return Ok(bound);
        }
        let message = format!("`{}` cannot constrain `{ty}`", bound.ty);
        Err(Diagnostic::new(bound.span, message))
    }

    fn statement(&mut self, statement: &'a ast::Statement<'a>) -> Outcome<StatementKind> {
        use ast::StatementKind as Written;
        let span = statement.span;
        Ok(match &statement.kind {
            Written::Declare(..) => StatementKind::Block(self.body(statement)?),
            Written::Block(inner) => StatementKind::Block(self.inner_scope(inner)?),
            Written::Assign(place, operator, value) => self.assignment(place, *operator, value)?,
            Written::Tilde(name, arguments, bounds) => {
                self.may_add_to_target(span)?;
                let density = self.tilde(*name, arguments, span)?;
                match &**bounds {
                    [None, None] => StatementKind::Target(density),
                    bounds => self.truncated(*name, density, bounds)?,
                }
            }
            Written::Jacobian(term) => {
                if !self.in_blocks(&[Block::TransformedParameters])
                    && !self.in_function_ending(&["_jacobian"])
                {
                    let message = "only transformed parameters and `_jacobian` functions may add to the Jacobian";
                    return Err(Diagnostic::new(span, message));
                }
                StatementKind::Target(self.expression(term)?)
            }
            Written::Target(term) => {
                self.may_add_to_target(span)?;
                StatementKind::Target(self.expression(term)?)
            }
            Written::Call(name, arguments) => self.void_call(*name, arguments, span)?,
            Written::For(name, first, last, body) => {
                let first = self.typed(first, Type::INT, "a loop's bound")?;
                let last = self.typed(last, Type::INT, "a loop's bound")?;
                let (counter, body) = self.loop_over(*name, Type::INT, body)?;
                StatementKind::For(counter, first, last, body)
            }
            Written::ForEach(name, container, body) => {
                let container = self.expression(container)?;
                let (element, body) = self.loop_over(*name, element_type(&container)?, body)?;
                StatementKind::ForEach(element, container, body)
            }
            Written::While(condition, body) => {
                StatementKind::While(self.condition(condition)?, self.loop_body(body)?)
            }
            Written::If(condition, then, otherwise) => {
                let (condition, then) = (self.condition(condition)?, self.body(then)?);
                let otherwise = otherwise.as_ref().map(|arm| self.body(arm)).transpose()?;
                StatementKind::If(condition, then, otherwise.unwrap_or_default())
            }
            Written::Break | Written::Continue if self.loops == 0 => {
                return Err(Diagnostic::new(span, "this is not inside a loop"));
            }
            Written::Break => StatementKind::Break,
            Written::Continue => StatementKind::Continue,
            Written::Return(value) => StatementKind::Return(self.returned(value.as_ref(), span)?),
            Written::Reject(parts) => self.message(parts, StatementKind::Reject)?,
            Written::FatalError(parts) => self.message(parts, StatementKind::FatalError)?,
            Written::Print(parts) => {
                self.prints = true;
                self.message(parts, StatementKind::Print)?
            }
        })
    }

    fn inner_scope(&mut self, body: &'a [ast::Statement<'a>]) -> Outcome<Vec<Statement>> {
        self.scoped(|checker| checker.statements(body, Origin::Local))
    }

    fn body(&mut self, body: &'a ast::Statement<'a>) -> Outcome<Vec<Statement>> {
        match &body.kind {
            ast::StatementKind::Block(inner) => self.inner_scope(inner),
            _ => self.inner_scope(std::slice::from_ref(body)),
        }
    }

    fn loop_body(&mut self, body: &'a ast::Statement<'a>) -> Outcome<Vec<Statement>> {
        self.loops += 1;
        let body = self.body(body);
        self.loops -= 1;
        body
    }

    fn loop_over(
        &mut self,
        name: Name<'a>,
        ty: Type,
        body: &'a ast::Statement<'a>,
    ) -> Outcome<(VariableId, Vec<Statement>)> {
        self.scoped(|checker| {
            let variable = checker.declare(name, ty, Origin::Loop)?;
            Ok((variable, checker.loop_body(body)?))
        })
    }

    fn assignment(
        &mut self,
        place: &ast::Expr,
        operator: Option<&str>,
        value: &ast::Expr,
    ) -> Outcome<StatementKind> {
        let (mut place, mut value) = (self.expression(place)?, self.expression(value)?);
        if let Some(operator) = operator {
            let span = place.span.to(value.span);
            value = self.operator(operator, vec![place.clone(), value], span)?;
        }
        let value = assignable(place.ty, value)?;
        let mut brackets = Vec::new();
        while let ExprKind::Index(base, indices) = place.kind {
            brackets.insert(0, indices);
            place = *base;
        }
        let ExprKind::Variable(id) = place.kind else {
            let message = "only a variable, or a part of one, can be assigned to";
            return Err(Diagnostic::new(place.span, message));
        };
        self.variables[id].reassigned = true;
        let fault = match self.variables[id].origin {
            Origin::Loop => "a loop's variable".to_owned(),
            Origin::Argument => "a function's argument".to_owned(),
            Origin::Block(block) if !self.in_blocks(&[block]) => {
                format!("declared in the {} block", block.name())
            }
            _ => return Ok(StatementKind::Assign(id, brackets, value)),
        };
        let name = &self.variables[id].name;
        let message = format!("`{name}` is {fault}, so it cannot be assigned to here");
        Err(Diagnostic::new(place.span, message))
    }

    fn may_add_to_target(&self, span: Span) -> Outcome<()> {
        if self.in_blocks(&[Block::Model]) || self.in_function_ending(&["_lp"]) {
            return Ok(());
        }
        let message = "only the model block and `_lp` functions may add to the log density";
        Err(Diagnostic::new(span, message))
    }

    fn returned(&self, value: Option<&ast::Expr>, span: Span) -> Outcome<Option<Expr>> {
        let Enclosing::Function(function) = self.enclosing else {
            return Err(Diagnostic::new(span, "`return` is not inside a function"));
        };
        match (function.result, value) {
            (None, None) => Ok(None),
            (Some(ty), Some(value)) => self.typed(value, ty, "the result").map(Some),
            (Some(ty), None) => Err(Diagnostic::new(span, format!("the result must be `{ty}`"))),
            (None, Some(_)) => Err(Diagnostic::new(span, "a `void` function has no result")),
        }
    }

    fn message(
        &self,
        parts: &[ast::Printed],
        kind: fn(Vec<String>, Vec<Expr>) -> StatementKind,
    ) -> Outcome<StatementKind> {
        let (mut pieces, mut values) = (vec![String::new()], Vec::new());
        for part in parts {
            match part {
                ast::Printed::Text(text) => pieces[values.len()].push_str(text),
                ast::Printed::Value(value) => {
                    values.push(self.expression(value)?);
                    pieces.push(String::new());
                }
            }
        }
        Ok(kind(pieces, values))
    }
}

fn assignable(place: Type, value: Expr) -> Outcome<Expr> {
    if place.accepts(value.ty) {
        return Ok(value);
    }
    let message = format!("cannot assign `{}` to `{place}`", value.ty);
    Err(Diagnostic::new(value.span, message))
}

/// The type of a for-each loop's variable.
fn element_type(container: &Expr) -> Outcome<Type> {
    match container.ty {
        ty if ty.is_scalar() => {
            let message = format!("a loop runs over a range or a container, not `{ty}`");
            Err(Diagnostic::new(container.span, message))
        }
        Type { dimensions: 0, .. } => Ok(Type::REAL),
        Type { base, dimensions } => Ok(base.array(dimensions - 1)),
    }
}

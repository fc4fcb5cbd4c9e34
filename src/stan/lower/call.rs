//! Inlines the program's own functions, and carries values out of branches.

use super::Lowerer;
use super::statement::Jump;
use crate::stan::check::tree::{Expr, FunctionId, Statement, StatementKind};
use crate::stan::diagnostic::{Diagnostic, Outcome, Span};
use crate::stan::emit::{Storage, Tensor};
use crate::stan::types::Type;

/// Where a branch leaves its value.
#[derive(Clone)]
pub enum Destination<'c> {
    /// Only the extents are wanted, one in each cell.
    Extents(Vec<Storage<'c>>),
    Elements(Storage<'c>),
}

impl<'c> Destination<'c> {
    pub fn put(&self, value: &Tensor<'c>) {
        match self {
            Destination::Extents(cells) => {
                (cells.iter().zip(&value.extents)).for_each(|(cell, &extent)| cell.set(extent));
            }
            Destination::Elements(storage) => {
                // Random draws could send the two runs down different branches.
                for (&measured, &found) in storage.extents.iter().zip(&value.extents) {
                    let message = "a result whose size is random is not supported yet";
                    value.code.require(measured.equals(found), message, &[]);
                }
                storage.fill(value);
            }
        }
    }
}

impl<'c> Lowerer<'c> {
    /// The value that `lower` puts from inside branches. A container must be declared before
    /// them, so they run twice, the first time only to learn its extents.
    pub(super) fn across_branches(
        &mut self,
        ty: Type,
        lower: impl Fn(&mut Self, &Destination<'c>) -> Outcome<()>,
    ) -> Outcome<Tensor<'c>> {
        let cells: Vec<Storage> = (0..ty.rank()).map(|_| self.code.cell(0.0, true)).collect();
        if !ty.is_scalar() {
            let muted = std::mem::replace(&mut self.muted, true);
            lower(self, &Destination::Extents(cells.clone()))?;
            self.muted = muted;
        }
        let extents: Vec<_> = cells.iter().map(Storage::get).collect();
        let result = self.code.declare(&extents, ty.holds_ints());
        lower(self, &Destination::Elements(result.clone()))?;
        Ok(result.tensor())
    }

    /// The value of a call. That of a `void` function is a scalar that means nothing.
    pub(super) fn call(
        &mut self,
        id: FunctionId,
        arguments: &[Expr],
        span: Span,
    ) -> Outcome<Tensor<'c>> {
        let function = &self.program.functions[id];
        if self.calls.contains(&id) {
            let what = format!("the recursion in `{}`", function.name);
            return Err(Diagnostic::unsupported(span, what));
        }
        let body = function.body.as_ref().map_err(Clone::clone)?;
        let values = self.all(arguments)?;
        for (&argument, value) in function.arguments.iter().zip(values) {
            self.bind(argument, value.reusable());
        }
        self.calls.push(id);
        let caller = (self.jump.take(), self.result.take());
        let value = self.inline(body, function.result.unwrap_or(Type::REAL))?;
        (self.jump, self.result) = caller;
        self.calls.pop();
        Ok(value)
    }

    fn inline(&mut self, body: &[Statement], ty: Type) -> Outcome<Tensor<'c>> {
        if let Some((last, before)) = body.split_last()
            && let StatementKind::Return(Some(value)) = &last.kind
            && !before.iter().any(Statement::may_jump)
        {
            self.statements(before)?;
            return self.expression(value);
        }
        self.across_branches(ty, |lowerer, destination| {
            lowerer.jump = Some(lowerer.code.cell(Jump::None.code(), true));
            lowerer.result = Some(destination.clone());
            lowerer.statements(body)
        })
    }
}

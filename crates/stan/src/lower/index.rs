//! Lowers indexing, for reading and for assignment, with its checks.

use super::Lowerer;
use crate::check::tree::{Expr, ExprKind, Index, Origin, VariableId};
use crate::diagnostic::{Outcome, Span};
use crate::emit::{Num, Tensor};

/// What one pair of brackets picks out of a container.
struct Selection<'c> {
    /// The extents of the part.
    extents: Vec<Num<'c>>,
    /// One for each index in the brackets.
    axes: Vec<Axis<'c>>,
}

/// Positions here count from zero.
enum Axis<'c> {
    One(Num<'c>),
    From(Num<'c>),
    Listed(Tensor<'c>),
}

impl<'c> Selection<'c> {
    /// The container's index for an index of the part.
    fn locate(&self, inner: &[Num<'c>]) -> Vec<Num<'c>> {
        let mut inner = inner.iter().copied();
        let mut next = || inner.next().expect("each range and list has an axis");
        let mut outer: Vec<Num> = (self.axes.iter())
            .map(|axis| match axis {
                Axis::One(position) => *position,
                Axis::From(first) => *first + next(),
                Axis::Listed(positions) => positions.at(&[next()]),
            })
            .collect();
        outer.extend(inner);
        outer
    }

    fn lists(&mut self) -> impl Iterator<Item = &mut Tensor<'c>> {
        self.axes.iter_mut().filter_map(|axis| match axis {
            Axis::Listed(positions) => Some(positions),
            _ => None,
        })
    }
}

impl<'c> Lowerer<'c> {
    pub(super) fn indexed(&mut self, base: &Expr, indices: &[Index<Expr>]) -> Outcome<Tensor<'c>> {
        let mut container = self.expression(base)?;
        let mut selection = self.select(&container.extents, indices, &self.describe(base))?;
        let lists: Vec<Tensor> = selection.lists().map(|list| list.clone()).collect();
        // A list may name an element many times.
        if !lists.is_empty() {
            container = container.reusable();
        }
        let extents = selection.extents.clone();
        let part = container.rearranged(&extents, move |at| selection.locate(at));
        Ok(lists.iter().fold(part, Tensor::also_reading))
    }

    pub(super) fn assign(
        &mut self,
        id: VariableId,
        brackets: &[Vec<Index<Expr>>],
        value: &Expr,
    ) -> Outcome<()> {
        let (storage, value) = (self.storage(id), self.expression(value)?);
        let name = format!("`{}`", self.program.variables[id].name);
        let mut extents = storage.extents.clone();
        let mut selections = Vec::new();
        for indices in brackets {
            let mut selection = self.select(&extents, indices, &name)?;
            for list in selection.lists() {
                *list = list.safe_from(&storage, false);
            }
            extents.clone_from(&selection.extents);
            selections.push(selection);
        }
        let message = format!("the sizes do not match: {{}} in {name}, and {{}} on the right");
        for (&left, &right) in extents.iter().zip(&value.extents) {
            if left.value != right.value {
                left.equals(right).require(&message, &[left, right]);
            }
        }
        // A scalar that never changes is its value, so sizes and branches made of it are constants.
        let variable = &self.program.variables[id];
        if value.rank() == 0 && variable.origin == Origin::Local && !variable.reassigned {
            self.bind(id, value);
            return Ok(());
        }
        let value = value.safe_from(&storage, brackets.is_empty());
        self.code.each_index(&extents, |at| {
            let place = (selections.iter().rev()).fold(at.to_vec(), |at, part| part.locate(&at));
            storage.store(&place, value.at(at));
        });
        Ok(())
    }

    /// What a message calls an indexed expression.
    fn describe(&self, expr: &Expr) -> String {
        match &expr.kind {
            ExprKind::Variable(id) => format!("`{}`", self.program.variables[*id].name),
            ExprKind::Index(base, _) => self.describe(base),
            _ => "this value".to_owned(),
        }
    }

    fn select(
        &mut self,
        extents: &[Num<'c>],
        indices: &[Index<Expr>],
        name: &str,
    ) -> Outcome<Selection<'c>> {
        let mut selection = Selection {
            extents: Vec::new(),
            axes: Vec::new(),
        };
        for (index, &extent) in indices.iter().zip(extents) {
            selection.axes.push(match index {
                Index::At(at) => {
                    let positions = positions(&self.expression(at)?, extent, name, at.span);
                    selection.extents.extend(&positions.extents);
                    match positions.rank() {
                        0 => Axis::One(positions.scalar()),
                        _ => Axis::Listed(positions),
                    }
                }
                Index::Range(None, None) => {
                    selection.extents.push(extent);
                    Axis::From(self.code.number(0.0))
                }
                Index::Range(first, last) => {
                    let first = self.range_end(first.as_ref(), self.code.number(1.0))?;
                    let last = self.range_end(last.as_ref(), extent)?;
                    let fits = last
                        .lt(first)
                        .select(1.0, first.ge(1.0).and(last.le(extent)));
                    let message = format!(
                        "the indices {{}} to {{}} of {name} are outside the range 1 to {{}}"
                    );
                    (self.code).require_index(fits, &message, &[first, last, extent]);
                    selection.extents.push((last - first + 1.0).max(0.0));
                    Axis::From(first - 1.0)
                }
            });
        }
        selection.extents.extend(&extents[indices.len()..]);
        Ok(selection)
    }

    fn range_end(&mut self, end: Option<&Expr>, default: Num<'c>) -> Outcome<Num<'c>> {
        end.map_or(Ok(default), |end| self.scalar(end))
    }
}

/// Checks one-based indices as they are read, and counts them from zero.
fn positions<'c>(indices: &Tensor<'c>, extent: Num<'c>, name: &str, span: Span) -> Tensor<'c> {
    let message = format!("the index {{}} of {name} is outside the range 1 to {{}}");
    indices.map(move |at| {
        let inside = at.between(1.0, extent);
        at.code.at(span, || {
            at.code.require_index(inside, &message, &[at, extent])
        });
        at - 1.0
    })
}

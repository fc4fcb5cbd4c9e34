//! Resolves the marker operations, which only direct the passes: `Anywhere`, `Detach`, `Tangent`.

use super::Variation;
use super::profile::Profile;
use super::rewrite::Rewriter;
use crate::primitive::Unary;
use crate::program::*;
use crate::reference::Observer;
use crate::walk::visit;

pub(super) fn has_marker(program: &Program, mark: Unary) -> bool {
    let mut found = false;
    visit(&program.body, &mut |statement| {
        found |= matches!(statement, Statement::Let(value)
            if matches!(*program.op(*value), Op::Unary(op, _) if op == mark));
    });
    found
}

/// Which values have been other than zero.
struct Seen(Per<Value, bool>);

impl Observer for Seen {
    fn value(&mut self, value: Value, number: f64) {
        self.0[value] |= number != 0.0;
    }
}

/// Makes each `Anywhere` a constant. `None` if there is none, or if the program cannot run in
/// lockstep, which a later pass reports.
pub(super) fn decide(program: &Program) -> Option<Program> {
    if !has_marker(program, Unary::Anywhere) {
        return None;
    }
    Variation::of(program).require_lockstep(program).ok()?;
    let mut seen = Seen(program.per_value(false));
    Profile::with(program, &mut seen).ok()?;
    Some(replaced(program, |rewriter, value, op, _| {
        (op == Unary::Anywhere).then(|| rewriter.out.constant(seen.0[value].into()))
    }))
}

/// Removes the markers from a program that will not be differentiated.
pub(super) fn unmarked(program: &Program) -> Program {
    replaced(program, |rewriter, _, op, x| match op {
        Unary::Detach | Unary::Anywhere => Some(rewriter.value(x)),
        Unary::Tangent => Some(rewriter.out.constant(0.0)),
        _ => None,
    })
}

/// Given a value, its operation and its operand: what takes its place, if anything.
type Rule<'r> = &'r dyn Fn(&mut Rewriter, Value, Unary, Value) -> Option<Value>;

struct Replacer<'p>(Rewriter<'p>, Rule<'p>);

impl<'p> AsMut<Rewriter<'p>> for Replacer<'p> {
    fn as_mut(&mut self) -> &mut Rewriter<'p> {
        &mut self.0
    }
}

fn replaced(
    program: &Program,
    rule: impl Fn(&mut Rewriter, Value, Unary, Value) -> Option<Value>,
) -> Program {
    let mut pass = Replacer(Rewriter::new(program), &rule);
    pass.block(&program.body);
    pass.0.out.finish()
}

impl<'p> Replacer<'p> {
    fn block(&mut self, block: &'p Block) {
        for statement in block {
            if let Statement::Let(value) = *statement
                && let Op::Unary(op, x) = *self.0.source.op(value)
                && let Some(other) = (self.1)(&mut self.0, value, op, x)
            {
                self.0.values[value] = Some(other);
            } else {
                Rewriter::copy(self, statement, Self::block);
            }
        }
    }
}

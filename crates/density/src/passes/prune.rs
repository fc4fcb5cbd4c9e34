//! Dead code elimination.

use crate::program::*;
use crate::walk::visit;
use smallvec::SmallVec;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Keep {
    Everything,
    /// Drop the target and the requirements.
    Output,
    /// Only the loops, and what decides their trips.
    Loops,
}

struct Liveness<'p> {
    program: &'p Program,
    keep: Keep,
    values: Per<Value, bool>,
    arrays: Per<ArrayId, bool>,
}

pub(super) fn prune(mut program: Program, keep: Keep) -> Program {
    let mut body = std::mem::take(&mut program.body);
    let mut live = Liveness {
        program: &program,
        keep,
        values: program.per_value(false),
        arrays: program.per_array(false),
    };
    let mut statements = Vec::with_capacity(body.len());
    visit(&body, &mut |statement| statements.push(statement));
    // One backward round finds the live values. Only arrays carry liveness around a loop.
    let mut spreading = true;
    while std::mem::take(&mut spreading) {
        for statement in statements.iter().rev() {
            spreading |= live.is_live(statement) && live.mark_needs(statement);
        }
    }
    live.sweep(&mut body);
    program.body = body;
    program
}

impl Liveness<'_> {
    fn is_live(&self, statement: &Statement) -> bool {
        match statement {
            Statement::Let(value) => self.values[*value],
            Statement::Declare(array, _) | Statement::Call(_, _, array) => self.arrays[*array],
            Statement::Store(place, _) | Statement::Add(place, _) => {
                let output = matches!(self.program.array(place.array).role, Role::Output(_));
                (output && self.keep != Keep::Loops) || self.arrays[place.array]
            }
            Statement::Target(_) | Statement::Require(..) => self.keep == Keep::Everything,
            Statement::Loop(..) if self.keep == Keep::Loops => true,
            _ => (statement.blocks().flatten()).any(|inner| self.is_live(inner)),
        }
    }

    /// Marks what a live statement needs, and says whether that made an array live.
    fn mark_needs(&mut self, statement: &Statement) -> bool {
        let mut needed = self.program.operands(statement);
        needed.extend_from_slice(self.program.controls(statement));
        let mut read = SmallVec::<[ArrayId; 4]>::new();
        match statement {
            Statement::Require(_, _, evidence) => needed.extend_from_slice(evidence),
            Statement::Call(_, inputs, _) => read.extend_from_slice(inputs),
            Statement::Let(_) => {
                read.extend(self.program.place_of(statement).map(|place| place.array))
            }
            Statement::Loop(_, Trips::While(flag), _) => read.push(*flag),
            _ => {}
        }
        needed.iter().for_each(|&value| self.values[value] = true);
        read.retain(|&mut array| !std::mem::replace(&mut self.arrays[array], true));
        !read.is_empty()
    }

    fn sweep(&self, block: &mut Block) {
        block.retain(|statement| self.is_live(statement));
        for statement in block {
            statement.blocks_mut().for_each(|inner| self.sweep(inner));
        }
    }
}

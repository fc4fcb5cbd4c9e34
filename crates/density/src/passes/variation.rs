//! Which values and arrays depend on the input, and so differ between chains.

use crate::failure::{Cause, Failure};
use crate::program::*;
use crate::walk::visit;

pub(crate) struct Variation {
    pub values: Per<Value, bool>,
    /// An array varies as a whole, if anything that is ever stored in it does.
    pub arrays: Per<ArrayId, bool>,
}

impl Variation {
    pub fn of(program: &Program) -> Variation {
        let mut values = program.per_value(false);
        let mut arrays = program.per_array(false);
        for (id, array) in program.arrays.iter().enumerate() {
            arrays[ArrayId(id as u32)] = matches!(array.role, Role::Input(_) | Role::Output(_));
        }
        let mut spreading = true;
        while std::mem::take(&mut spreading) {
            visit(&program.body, &mut |statement| match statement {
                Statement::Let(value) => {
                    values[*value] = match program.op(*value) {
                        Op::Load(place) if arrays[place.array] => true,
                        Op::Random(..) => true,
                        op => op.operands().iter().any(|&operand| values[operand]),
                    }
                }
                Statement::Store(place, value) | Statement::Add(place, value)
                    if values[*value] && !arrays[place.array] =>
                {
                    arrays[place.array] = true;
                    spreading = true;
                }
                Statement::Call(Callee::Ode(_), inputs, output) => {
                    let varies = inputs.iter().any(|&array| arrays[array]);
                    spreading |= varies && !std::mem::replace(&mut arrays[*output], true);
                }
                // A lockstep executor reads every operand of a call from the chains' own memory.
                Statement::Call(_, inputs, output) => {
                    let all = || inputs.iter().chain([output]);
                    if all().any(|&array| arrays[array]) {
                        all()
                            .for_each(|&id| spreading |= !std::mem::replace(&mut arrays[id], true));
                    }
                }
                _ => {}
            });
        }
        Variation { values, arrays }
    }

    /// Checks that all chains take the same path through the program.
    pub fn require_lockstep(&self, program: &Program) -> Result<(), Failure> {
        let mut solver = None;
        visit(&program.body, &mut |statement| {
            if let Statement::Call(Callee::Ode(ode), _, result) = statement {
                solver = solver.or(self.arrays[*result].then_some(ode.site));
            }
        });
        let cause = Cause::NotLockstep;
        solver.map_or(Ok(()), |site| Err(Failure { site, cause }))?;
        self.require_one_path(program)
    }

    /// The same, but for the steps of ODEs.
    pub fn require_one_path(&self, program: &Program) -> Result<(), Failure> {
        let (mut culprit, mut stored) = (None, program.per_array(None));
        visit(&program.body, &mut |statement| {
            let mut controls = program.controls(statement).iter().copied();
            if let Statement::Store(place, value) = statement {
                stored[place.array] = Some(*value);
            }
            culprit = culprit.or(match statement {
                Statement::Call(Callee::Procedure(_), inputs, _) if self.arrays[inputs[0]] => {
                    stored[inputs[0]]
                }
                Statement::Loop(counter, Trips::While(flag), _) if self.arrays[*flag] => {
                    Some(*counter)
                }
                Statement::Let(value) if matches!(program.op(*value), Op::Random(..)) => {
                    Some(*value)
                }
                _ => controls.find(|&value| self.values[value]),
            });
        });
        culprit.map_or(Ok(()), |at| Err(program.failure(at, Cause::NotLockstep)))
    }

    /// Whether a statement, or any inside it, does something that differs between chains.
    pub fn statement(&self, statement: &Statement) -> bool {
        match statement {
            Statement::Let(value) | Statement::Target(value) | Statement::Require(value, ..) => {
                self.values[*value]
            }
            Statement::Declare(array, _) | Statement::Call(_, _, array) => self.arrays[*array],
            Statement::Store(place, _) | Statement::Add(place, _) => self.arrays[place.array],
            _ => (statement.blocks().flatten()).any(|inner| self.statement(inner)),
        }
    }
}

//! Forward-mode differentiation, in several directions at once.

use super::Variation;
use super::rewrite::Rewriter;
use crate::program::*;
use std::ops::Range;

struct Differentiator<'p> {
    rewriter: Rewriter<'p>,
    variation: Variation,
    state: Range<usize>,
    seeds: &'p [Option<usize>],
    /// A tangent for each direction, where `None` is zero. What does not vary has an empty list.
    values: Per<Value, Vec<Option<Value>>>,
    arrays: Per<ArrayId, Vec<Option<ArrayId>>>,
}

impl<'p> AsMut<Rewriter<'p>> for Differentiator<'p> {
    fn as_mut(&mut self) -> &mut Rewriter<'p> {
        &mut self.rewriter
    }
}

/// A program whose output, which is as long as the input's part `state`, is followed by its
/// derivative in each direction. The tangents of the state follow it in the input. A direction may
/// also have a *seed*: the place of another input, whose tangent is 1.
///
/// The program may call procedures, which have no derivative, and nothing else.
pub(crate) fn tangents(program: &Program, state: Range<usize>, seeds: &[Option<usize>]) -> Program {
    let program = &program.simplified().simplified();
    let mut pass = Differentiator {
        rewriter: Rewriter::new(program),
        variation: Variation::of(program),
        state,
        seeds,
        values: program.per_value(Vec::new()),
        arrays: program.per_array(Vec::new()),
    };
    for (id, array) in (0..).map(ArrayId).zip(&program.arrays) {
        if matches!(array.role, Role::Input(_) | Role::Output(_)) {
            pass.arrays[id] = (0..seeds.len()).map(|nth| pass.view(array, nth)).collect();
        }
    }
    pass.block(&program.body);
    pass.rewriter.out.finish()
}

impl<'p> Differentiator<'p> {
    /// The tangent of a view of the input or the output.
    fn view(&mut self, array: &Array, direction: usize) -> Option<ArrayId> {
        let shift = (1 + direction) * self.state.len();
        let role = match array.role {
            Role::Output(start) => Role::Output(start + shift),
            Role::Input(start) if self.state.contains(&start) => Role::Input(start + shift),
            Role::Input(start) => {
                let places = start..start + array.size();
                let seed = self.seeds[direction].filter(|seed| places.contains(seed))?;
                Role::Data(places.map(|at| f64::from(at == seed)).collect())
            }
            Role::Data(_) | Role::Local => return None,
        };
        Some(self.rewriter.out.array(Array::new(role, &array.extents)))
    }

    fn block(&mut self, block: &'p Block) {
        for statement in block {
            Rewriter::copy(self, statement, Self::block);
            match statement {
                Statement::Let(value) if self.variation.values[*value] => {
                    let directions = 0..self.seeds.len();
                    self.values[*value] = directions.map(|nth| self.tangent(*value, nth)).collect();
                }
                Statement::Declare(array, extents) if self.variation.arrays[*array] => {
                    let extents = self.rewriter.all(extents);
                    let declare = |_| Some(self.rewriter.out.declare(&extents, false));
                    self.arrays[*array] = self.seeds.iter().map(declare).collect();
                }
                Statement::Call(_, _, result) => self.arrays[*result].clear(),
                Statement::Store(place, value) => self.write(place, *value, false),
                Statement::Add(place, value) => self.write(place, *value, true),
                _ => {}
            }
        }
    }

    fn of(&self, value: Value, direction: usize) -> Option<Value> {
        *self.values[value].get(direction)?
    }

    fn tangent(&mut self, value: Value, direction: usize) -> Option<Value> {
        let op = self.rewriter.source.op(value);
        let (sources, result) = (op.operands(), self.rewriter.value(value));
        let given = Vec::from_iter(sources.iter().map(|&x| self.of(x, direction)));
        let (operands, out) = (self.rewriter.all(&sources), &mut self.rewriter.out);
        let zero = out.constant(0.0);
        let tangent = match op {
            Op::Load(place) => out.load((*self.arrays[place.array].get(direction)?)?, &operands),
            Op::Select(..) => {
                let [then, otherwise] = [given[1], given[2]].map(|x| x.unwrap_or(zero));
                out.select(operands[0], then, otherwise)
            }
            // A product of slopes is the same from either end, so the reverse rules serve.
            _ => given.iter().enumerate().fold(zero, |sum, (nth, tangent)| {
                let term = tangent.and_then(|x| out.pull_back(op, &operands, result, nth, x));
                term.map_or(sum, |term| out.add(sum, term))
            }),
        };
        (out.as_constant(tangent) != Some(0.0)).then_some(tangent)
    }

    fn write(&mut self, place: &Place, value: Value, adding: bool) {
        let index = self.rewriter.all(&place.index);
        for (direction, array) in self.arrays[place.array].iter().flatten().enumerate() {
            let (tangent, out) = (self.of(value, direction), &mut self.rewriter.out);
            let tangent = tangent.unwrap_or_else(|| out.constant(0.0));
            match adding {
                true => out.add_to(*array, &index, tangent),
                false => out.store(*array, &index, tangent),
            }
        }
    }
}

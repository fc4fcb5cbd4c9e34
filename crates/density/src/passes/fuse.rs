//! Fuses the loop that fills an array with the loops that use it, and shrinks the array to the
//! one slice that a trip needs. Without this, a chain's scratch would grow with the rows.

use crate::program::*;
use crate::walk::Effects;

pub(super) fn fuse(mut program: Program) -> Program {
    let mut body = std::mem::take(&mut program.body);
    fuse_block(&mut program, &mut body);
    program.body = body;
    program
}

fn fuse_block(program: &mut Program, block: &mut Block) {
    while let Some(fusion) = find_fusion(program, block) {
        fusion.apply(program, block);
    }
    for statement in block {
        (statement.blocks_mut()).for_each(|inner| fuse_block(program, inner));
    }
}

/// Loops of one block that can run as one, at the place of the last.
struct Fusion {
    array: ArrayId,
    /// The dimension of the array that each of the loops indexes with its counter.
    axis: usize,
    /// Places in the block.
    declaration: usize,
    loops: Vec<usize>,
}

fn find_fusion(program: &Program, block: &Block) -> Option<Fusion> {
    let effects: Vec<Effects> = block.iter().map(|s| program.effects(s)).collect();
    (0..block.len()).find_map(|declaration| {
        let Statement::Declare(array, _) = block[declaration] else {
            return None;
        };
        let users = (declaration + 1..block.len()).filter(|&at| effects[at].touches(array));
        let loops: Vec<usize> = users.collect();
        let bodies: Vec<&Statement> = loops.iter().map(|&at| &block[at]).collect();
        let (_, count) = counted(bodies.first()?)?;
        let same_count = bodies
            .iter()
            .all(|s| counted(s).is_some_and(|(_, n)| n == count));
        let axis = shared_axis(program, array, &bodies).filter(|_| same_count)?;
        can_sink(program, block, &effects, &loops).then_some(Fusion {
            array,
            axis,
            declaration,
            loops,
        })
    })
}

/// A counted loop's counter and count.
fn counted(statement: &Statement) -> Option<(Value, Value)> {
    match *statement {
        Statement::Loop(counter, Trips::Count(count), _) => Some((counter, count)),
        _ => None,
    }
}

/// A dimension along which trip `i` of each of the loops touches only slice `i` of the array.
fn shared_axis(program: &Program, array: ArrayId, loops: &[&Statement]) -> Option<usize> {
    let mut axes: Vec<usize> = (0..program.array(array).extents.len()).collect();
    for one in loops {
        let (counter, _) = counted(one)?;
        one.visit(&mut |statement| {
            if let Some(place) = program.place_of(statement).filter(|p| p.array == array) {
                axes.retain(|&axis| place.index[axis] == counter);
            }
        });
    }
    axes.first().copied()
}

/// Whether each loop can move down to the last, and their trips can then interleave.
fn can_sink(program: &Program, block: &Block, effects: &[Effects], loops: &[usize]) -> bool {
    let last = loops[loops.len() - 1];
    loops.iter().all(|&early| {
        (early + 1..=last).all(|late| {
            let pair = [&block[early], &block[late]];
            let mut conflicts = effects[early].conflicts(&effects[late]).into_iter();
            conflicts
                .all(|array| loops.contains(&late) && shared_axis(program, array, &pair).is_some())
        })
    })
}

impl Fusion {
    fn apply(&self, program: &mut Program, block: &mut Block) {
        let last = self.loops[self.loops.len() - 1];
        let (counter, count) = counted(&block[last]).expect("only counted loops are fused");
        let mut body = vec![block[self.declaration].clone()];
        for &at in &self.loops {
            if let Statement::Loop(old, _, statements) = &mut block[at] {
                self.rename(program, statements, *old, counter);
                body.append(statements);
            }
        }
        if let Statement::Declare(_, extents) = &mut body[0] {
            extents.remove(self.axis);
        }
        (program.arrays[usize::from(self.array)].extents).remove(self.axis);
        block[last] = Statement::Loop(counter, Trips::Count(count), body);
        for &at in self.loops.iter().rev().skip(1).chain([&self.declaration]) {
            block.remove(at);
        }
    }

    /// Gives a loop's body the fused loop's counter, and drops the array's fused index.
    fn rename(&self, program: &mut Program, block: &mut Block, old: Value, new: Value) {
        for statement in block {
            let (place, mut uses) = match statement {
                Statement::Let(value) => match &mut program.values[usize::from(*value)].op {
                    Op::Constant(_) | Op::Counter => (None, vec![]),
                    Op::Load(place) => (Some(place), vec![]),
                    Op::Unary(_, x) => (None, vec![x]),
                    Op::Binary(_, x, y) => (None, vec![x, y]),
                    Op::Select(condition, x, y) => (None, vec![condition, x, y]),
                    Op::Random(_, arguments) => (None, arguments.iter_mut().collect()),
                },
                Statement::Declare(_, extents) => (None, extents.iter_mut().collect()),
                Statement::Store(place, value) | Statement::Add(place, value) => {
                    (Some(place), vec![value])
                }
                Statement::Require(condition, _, evidence) => {
                    (None, evidence.iter_mut().chain([condition]).collect())
                }
                Statement::Target(value)
                | Statement::Loop(_, Trips::Count(value), _)
                | Statement::If(value, ..) => (None, vec![value]),
                Statement::Loop(..) | Statement::Call(..) => (None, vec![]),
            };
            if let Some(place) = place {
                if place.array == self.array {
                    place.index.remove(self.axis);
                }
                uses.extend(&mut place.index);
            }
            (uses.into_iter().filter(|value| **value == old)).for_each(|value| *value = new);
            (statement.blocks_mut()).for_each(|inner| self.rename(program, inner, old, new));
        }
    }
}

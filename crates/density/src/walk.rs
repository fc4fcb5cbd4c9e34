//! Questions about the statements of a program: what they contain, use, read and write.

use super::program::*;
use std::collections::BTreeSet;

impl Statement {
    /// The blocks directly inside it.
    pub(super) fn blocks(&self) -> impl Iterator<Item = &Block> {
        let blocks = match self {
            Statement::Loop(_, _, body) => [Some(body), None],
            Statement::If(_, then, otherwise) => [Some(then), Some(otherwise)],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }

    pub(super) fn blocks_mut(&mut self) -> impl Iterator<Item = &mut Block> {
        let blocks = match self {
            Statement::Loop(_, _, body) => [Some(body), None],
            Statement::If(_, then, otherwise) => [Some(then), Some(otherwise)],
            _ => [None, None],
        };
        blocks.into_iter().flatten()
    }

    pub(super) fn is_compound(&self) -> bool {
        self.blocks().next().is_some()
    }

    /// Visits it, and then all that it contains, in order.
    pub(super) fn visit<'s>(&'s self, see: &mut impl FnMut(&'s Statement)) {
        see(self);
        self.blocks().for_each(|block| visit(block, see));
    }
}

pub(super) fn visit<'s>(block: &'s Block, see: &mut impl FnMut(&'s Statement)) {
    block.iter().for_each(|statement| statement.visit(see));
}

/// The arrays that a block declares, nested blocks included.
pub(super) fn declared_in(block: &Block) -> BTreeSet<ArrayId> {
    let mut arrays = BTreeSet::new();
    visit(block, &mut |statement| {
        if let Statement::Declare(array, _) = statement {
            arrays.insert(*array);
        }
    });
    arrays
}

/// The local and output arrays that a statement touches, nested blocks included.
#[derive(Default)]
pub(super) struct Effects {
    pub reads: BTreeSet<ArrayId>,
    /// Declaring an array counts as writing it.
    pub writes: BTreeSet<ArrayId>,
    pub declares: BTreeSet<ArrayId>,
}

impl Effects {
    pub fn touches(&self, array: ArrayId) -> bool {
        self.reads.contains(&array) || self.writes.contains(&array)
    }

    /// The arrays that make the order of two statements matter.
    pub fn conflicts(&self, other: &Effects) -> BTreeSet<ArrayId> {
        let mine = self.writes.iter().filter(|&&array| other.touches(array));
        let theirs = other.writes.iter().filter(|&&array| self.touches(array));
        mine.chain(theirs).copied().collect()
    }
}

impl Program {
    /// The element that a statement itself loads or writes.
    pub(super) fn place_of<'s>(&'s self, statement: &'s Statement) -> Option<&'s Place> {
        match statement {
            Statement::Let(value) => match self.op(*value) {
                Op::Load(place) => Some(place),
                _ => None,
            },
            Statement::Store(place, _) | Statement::Add(place, _) => Some(place),
            _ => None,
        }
    }

    /// The values that control a statement: its indices, extents, trip count or condition.
    pub(super) fn controls<'s>(&'s self, statement: &'s Statement) -> &'s [Value] {
        match statement {
            Statement::Declare(_, extents) => extents,
            Statement::Loop(_, Trips::Count(value), _) | Statement::If(value, ..) => {
                std::slice::from_ref(value)
            }
            _ => self.place_of(statement).map_or(&[], |place| &place.index),
        }
    }

    /// The values that a statement computes with, once for each use.
    pub(super) fn operands(&self, statement: &Statement) -> Values {
        match statement {
            Statement::Let(value) => match self.op(*value) {
                Op::Load(_) => Values::new(),
                op => op.operands(),
            },
            Statement::Store(_, value)
            | Statement::Add(_, value)
            | Statement::Target(value)
            | Statement::Require(value, ..) => Values::from_slice(&[*value]),
            _ => Values::new(),
        }
    }

    pub(super) fn effects(&self, statement: &Statement) -> Effects {
        let mut effects = Effects::default();
        statement.visit(&mut |inner| match inner {
            Statement::Declare(array, _) => {
                effects.declares.insert(*array);
                effects.writes.insert(*array);
            }
            Statement::Store(place, _) | Statement::Add(place, _) => {
                effects.writes.insert(place.array);
            }
            Statement::Call(_, inputs, output) => {
                effects.reads.extend(inputs);
                effects.writes.insert(*output);
            }
            Statement::Loop(_, Trips::While(flag), _) => {
                effects.reads.insert(*flag);
            }
            _ => (effects.reads).extend(
                (self.place_of(inner).map(|place| place.array)).filter(|&id| self.is_mutable(id)),
            ),
        });
        effects
    }

    /// The rows and columns of each operand of a call.
    pub(super) fn shapes(&self, operands: &[ArrayId]) -> Vec<[usize; 2]> {
        operands.iter().map(|&id| self.array(id).shape()).collect()
    }

    pub(super) fn is_mutable(&self, array: ArrayId) -> bool {
        matches!(self.array(array).role, Role::Local | Role::Output(_))
    }

    /// A finite constant or datum in use that single precision would make infinite.
    pub fn beyond_single(&self) -> Option<f64> {
        let is_beyond = |x: &f64| x.is_finite() && (*x as f32).is_infinite();
        let (mut found, mut seen) = (None, BTreeSet::new());
        visit(&self.body, &mut |statement| {
            let operands = self.operands(statement).into_iter();
            found = found.or(operands.filter_map(|x| self.constant(x)).find(is_beyond));
            if let Statement::Call(Callee::Bounded(ode), ..) = statement {
                found = found.or(ode.function.beyond_single());
            } else if let Some(place) = self.place_of(statement)
                && let Role::Data(numbers) = &self.array(place.array).role
                && seen.insert(place.array)
            {
                found = found.or(numbers.iter().copied().find(is_beyond));
            }
        });
        found
    }

    /// Whether it has a bounded ODE whose tolerances f32 cannot meet.
    pub fn has_tight_tolerance(&self) -> bool {
        let mut found = false;
        visit(&self.body, &mut |statement| {
            found |=
                matches!(statement, Statement::Call(Callee::Bounded(ode), ..) if ode.needs_double);
        });
        found
    }

    /// How often each value is an operand.
    pub(super) fn use_counts(&self) -> Per<Value, usize> {
        let mut uses = self.per_value(0);
        visit(&self.body, &mut |statement| {
            (self.operands(statement).into_iter()).for_each(|value| uses[value] += 1);
        });
        uses
    }

    /// The places of its requirements and its `while` loops, at which a run can fail.
    pub fn failure_sites(&self) -> Vec<Site> {
        let mut sites = Vec::new();
        visit(&self.body, &mut |statement| match statement {
            Statement::Require(_, site, _) => sites.push(*site),
            Statement::Call(Callee::Ode(ode), ..) => sites.extend(ode.function.failure_sites()),
            Statement::Loop(counter, Trips::While(_), _) => {
                sites.push(self.values[usize::from(*counter)].site)
            }
            _ => {}
        });
        sites
    }

    /// How long the input vector and the output vector must be.
    pub fn vector_lengths(&self) -> (usize, usize) {
        let (mut input, mut output) = (0, 0);
        for array in &self.arrays {
            match array.role {
                Role::Input(start) => input = input.max(start + array.span()),
                Role::Output(start) => output = output.max(start + array.span()),
                Role::Data(_) | Role::Local => {}
            }
        }
        (input, output)
    }
}

impl Array {
    /// The distance from its first element to just past its last.
    pub(super) fn span(&self) -> usize {
        if self.size() == 0 {
            return 0;
        }
        let axes = self.extents.iter().zip(&self.strides);
        1 + axes.map(|(n, stride)| (n - 1) * stride).sum::<usize>()
    }
}

//! Reverse-mode differentiation of a whole program.
//!
//! A *scope* is a block that runs forwards and then backwards. The program is one. So is each trip
//! of a loop whose only effect is on the target: its terms have adjoint 1 whatever comes later, so
//! the loop is deferred to the backward sweep, and does both sweeps row by row with no tape.
//!
//! Any other loop runs in the forward sweep, and again in reverse order in the backward sweep,
//! where it computes its values afresh. Only a load whose element is overwritten in between is
//! kept on a tape, and pruning removes that too unless a derivative needs it.

mod matrix;

use super::Variation;
use super::profile::Profile;
use super::rewrite::Rewriter;
use crate::program::*;
use std::collections::{BTreeSet, HashMap};

/// Arrays that hold, during the backward sweep, what they held when a statement read them.
type Unchanged = BTreeSet<ArrayId>;

struct Differentiator<'p> {
    rewriter: Rewriter<'p>,
    profile: &'p Profile,
    variation: Variation,
    adjoints: Per<Value, Adjoint>,
    array_adjoints: Per<ArrayId, Option<ArrayId>>,
    tapes: HashMap<Value, ArrayId>,
    /// The tapes of the whole arrays that a matrix operation's derivative reads.
    array_tapes: HashMap<ArrayId, ArrayId>,
    /// The depth of the innermost scope, and the counters of the loops open inside it.
    scope: (usize, Vec<Value>),
}

#[derive(Clone, Default)]
struct Adjoint {
    /// The depth of the value's own block in the backward sweep.
    depth: usize,
    /// What that block has contributed so far.
    sum: Option<Value>,
    /// A scalar that collects what the loops and branches inside it contribute.
    collector: Option<ArrayId>,
}

impl<'p> AsMut<Rewriter<'p>> for Differentiator<'p> {
    fn as_mut(&mut self) -> &mut Rewriter<'p> {
        &mut self.rewriter
    }
}

/// A program with the same target, whose output is the target's gradient.
pub(super) fn gradient(program: &Program, profile: &Profile) -> Program {
    let mut pass = Differentiator {
        rewriter: Rewriter::new(program),
        profile,
        variation: Variation::of(program),
        adjoints: program.per_value(Adjoint::default()),
        array_adjoints: program.per_array(None),
        tapes: HashMap::new(),
        array_tapes: HashMap::new(),
        scope: (0, Vec::new()),
    };
    for (id, array) in program.arrays.iter().enumerate() {
        if let Role::Input(start) = array.role {
            let slope = Array {
                role: Role::Output(start),
                whole: false,
                ..array.clone()
            };
            pass.array_adjoints[ArrayId(id as u32)] = Some(pass.rewriter.out.array(slope));
        }
    }
    pass.both_sweeps(&program.body, &Unchanged::new());
    pass.rewriter.out.finish()
}

impl<'p> Differentiator<'p> {
    fn both_sweeps(&mut self, block: &'p Block, inherited: &Unchanged) {
        let scope = (self.rewriter.out.depth(), Vec::new());
        let outer = std::mem::replace(&mut self.scope, scope);
        let unchanged = self.unchanged_arrays(block, inherited);
        for (statement, unchanged) in block.iter().zip(&unchanged) {
            self.forward(statement, unchanged, false);
        }
        self.open_adjoints(block);
        for (statement, unchanged) in block.iter().zip(&unchanged).rev() {
            self.backward(statement, unchanged);
        }
        self.scope = outer;
    }

    /// For each loop or branch of a scope, the arrays that it may read again later.
    fn unchanged_arrays(&self, block: &Block, inherited: &Unchanged) -> Vec<Unchanged> {
        let mut so_far = inherited.clone();
        for statement in block {
            if let Statement::Declare(array, _) = statement {
                so_far.insert(*array);
            }
        }
        let mut unchanged = vec![Unchanged::new(); block.len()];
        for (statement, unchanged) in block.iter().zip(&mut unchanged).rev() {
            for array in self.rewriter.source.effects(statement).writes {
                if self.profile.arrays[array].overwritten {
                    so_far.remove(&array);
                }
            }
            if statement.is_compound() {
                unchanged.clone_from(&so_far);
            }
        }
        unchanged
    }

    /// Whether a loop or branch can be deferred to the backward sweep.
    fn can_defer(&self, statement: &Statement, unchanged: &Unchanged) -> bool {
        let effects = self.rewriter.source.effects(statement);
        let mut outside_reads = effects.reads.difference(&effects.declares);
        effects.writes == effects.declares && outside_reads.all(|array| unchanged.contains(array))
    }

    fn forward(&mut self, statement: &'p Statement, unchanged: &Unchanged, nested: bool) {
        if statement.is_compound() && self.can_defer(statement, unchanged) {
            return;
        }
        let loops_open = self.scope.1.len();
        if let Statement::Loop(counter, ..) = statement {
            self.scope.1.push(*counter);
        }
        Rewriter::copy(self, statement, |pass, block| {
            block
                .iter()
                .for_each(|inner| pass.forward(inner, unchanged, true));
        });
        self.scope.1.truncate(loops_open);
        if let Statement::Call(Callee::Matrix(op), operands, result) = statement
            && nested
        {
            self.tape_matrices(*op, operands, *result);
        }
        if let Statement::Let(value) = statement
            && nested
            && self.needs_tape(*value, unchanged)
        {
            let (depth, counters) = &self.scope;
            let extents = Vec::from_iter(counters.iter().map(|&c| self.profile.max_trips[c]));
            let tape = self.rewriter.out.declare_sized(*depth, &extents);
            let (index, loaded) = (self.rewriter.all(counters), self.rewriter.value(*value));
            self.rewriter.out.store(tape, &index, loaded);
            self.tapes.insert(*value, tape);
        }
    }

    fn needs_tape(&self, value: Value, unchanged: &Unchanged) -> bool {
        let source = self.rewriter.source;
        matches!(source.op(value), Op::Load(place)
            if source.is_mutable(place.array) && !unchanged.contains(&place.array))
    }

    /// Starts the adjoints of a block's own values and arrays at zero.
    fn open_adjoints(&mut self, block: &Block) {
        let depth = self.rewriter.out.depth();
        for statement in block {
            match statement {
                Statement::Let(value) => {
                    self.adjoints[*value] = Adjoint {
                        depth,
                        ..Adjoint::default()
                    }
                }
                Statement::Declare(array, _) => {
                    let extents = &self.rewriter.source.array(*array).extents;
                    let adjoint = self.rewriter.out.declare_sized(depth, extents);
                    self.rewriter.out.fill(adjoint, 0.0);
                    self.array_adjoints[*array] = Some(adjoint);
                }
                _ => {}
            }
        }
    }

    fn backward(&mut self, statement: &'p Statement, unchanged: &Unchanged) {
        match statement {
            Statement::Let(value) => self.backward_value(*value),
            Statement::Store(place, value) | Statement::Add(place, value) => {
                let (array, index) = self.adjoint_place(place);
                let adjoint = self.rewriter.out.load(array, &index);
                self.contribute(*value, adjoint);
                // The store overwrites the element, so its earlier value has adjoint zero.
                if matches!(statement, Statement::Store(..))
                    && self.profile.arrays[place.array].overwritten
                {
                    let zero = self.rewriter.out.constant(0.0);
                    self.rewriter.out.store(array, &index, zero);
                }
            }
            Statement::Target(term) => {
                let one = self.rewriter.out.constant(1.0);
                self.contribute(*term, one);
            }
            Statement::Declare(..) | Statement::Require(..) => {}
            // Its operands and its result are detached.
            Statement::Call(Callee::Bounded(_), ..) => {}
            Statement::Call(Callee::Matrix(op), operands, result) => {
                self.backward_matrix(*op, operands, *result)
            }
            _ if self.can_defer(statement, unchanged) => {
                Rewriter::copy(self, statement, |pass, block| {
                    pass.both_sweeps(block, unchanged)
                });
            }
            Statement::Loop(counter, Trips::Count(count), body) => {
                let count = self.rewriter.value(*count);
                let out = &mut self.rewriter.out;
                let last = out.shift(count, -1.0);
                let trip = out.open_loop(count);
                self.rewriter.values[*counter] = Some(out.sub(last, trip));
                self.scope.1.push(*counter);
                self.replay(body, unchanged);
                self.scope.1.pop();
                self.rewriter.out.close();
            }
            Statement::Loop(..) | Statement::Call(..) => unreachable!("this is not lockstep"),
            Statement::If(..) => {
                Rewriter::copy(self, statement, |pass, block| pass.replay(block, unchanged));
            }
        }
    }

    /// The backward sweep of a block, which first recomputes its forward values.
    fn replay(&mut self, block: &'p Block, unchanged: &Unchanged) {
        for statement in block {
            let &Statement::Let(value) = statement else {
                continue;
            };
            if let Some(&tape) = self.tapes.get(&value) {
                let index = self.rewriter.all(&self.scope.1);
                self.rewriter.values[value] = Some(self.rewriter.out.load(tape, &index));
            } else {
                self.rewriter.compute(value);
            }
        }
        self.open_adjoints(block);
        (block.iter().rev()).for_each(|statement| self.backward(statement, unchanged));
    }

    fn backward_value(&mut self, value: Value) {
        let Adjoint { sum, collector, .. } = std::mem::take(&mut self.adjoints[value]);
        let out = &mut self.rewriter.out;
        let collected = collector.map(|scalar| out.load(scalar, &[]));
        let total = sum
            .into_iter()
            .chain(collected)
            .reduce(|x, y| out.add(x, y));
        let Some(adjoint) = total.filter(|&x| out.as_constant(x) != Some(0.0)) else {
            return;
        };
        let op = self.rewriter.source.op(value);
        if let Op::Load(place) = op {
            let (array, index) = self.adjoint_place(place);
            return self.rewriter.out.add_to(array, &index, adjoint);
        }
        let operands = op.operands();
        let (copies, result) = (self.rewriter.all(&operands), self.rewriter.value(value));
        for (nth, &operand) in operands.iter().enumerate() {
            if self.variation.values[operand]
                && let Some(share) =
                    (self.rewriter.out).pull_back(op, &copies, result, nth, adjoint)
            {
                self.contribute(operand, share);
            }
        }
    }

    fn adjoint_place(&mut self, place: &Place) -> (ArrayId, Vec<Value>) {
        let array = self.array_adjoints[place.array].expect("the array varies");
        (array, self.rewriter.all(&place.index))
    }

    fn contribute(&mut self, value: Value, share: Value) {
        if !self.variation.values[value] {
            return;
        }
        let adjoint = &mut self.adjoints[value];
        let out = &mut self.rewriter.out;
        if adjoint.depth == out.depth() {
            adjoint.sum = Some(adjoint.sum.map_or(share, |sum| out.add(sum, share)));
            return;
        }
        let array = *adjoint.collector.get_or_insert_with(|| {
            let (array, zero) = (out.declare_at(adjoint.depth, &[], false), out.constant(0.0));
            let index = Vec::new();
            let clear = Statement::Store(Place { array, index }, zero);
            out.push_at(adjoint.depth, clear);
            array
        });
        out.add_to(array, &[], share);
    }
}

//! Builds a [`Program`] statement by statement, with constant folding, common subexpression
//! elimination and loop-invariant code motion.

use super::matrix::Matrix;
use super::primitive::{Binary, Procedure, Random, Unary};
use super::program::ode::Ode;
use super::program::*;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// A program under construction.
pub struct Builder {
    pub(super) program: Program,
    /// The open blocks, outermost first.
    scopes: Vec<Scope>,
    /// For each value: the depth of the scope that defines it, and whether it is known to be an
    /// integer.
    depths: Vec<usize>,
    whole: Vec<bool>,
    /// For each value and each array: whether it has non-finite data as a term or a factor.
    infinite: Vec<bool>,
    infinite_arrays: Vec<bool>,
    site: Site,
}

struct Scope {
    opener: Opener,
    statements: Block,
    /// The values of this block that cannot change, by their definition.
    pure: FxHashMap<Op, Value>,
}

enum Opener {
    Program,
    Loop(Value, Trips),
    Then(Value),
    Otherwise(Value, Block),
}

impl Default for Builder {
    fn default() -> Builder {
        let mut builder = Builder {
            program: Program::default(),
            scopes: Vec::new(),
            depths: Vec::new(),
            whole: Vec::new(),
            infinite: Vec::new(),
            infinite_arrays: Vec::new(),
            site: Site::default(),
        };
        builder.open(Opener::Program);
        builder
    }
}

impl Builder {
    /// Sets the place in the source that what follows comes from.
    pub fn at(&mut self, site: Site) {
        self.site = site;
    }

    /// Makes room for about so many values.
    pub(super) fn reserve(&mut self, values: usize) {
        self.program.values.reserve(values);
        self.depths.reserve(values);
        self.whole.reserve(values);
        self.infinite.reserve(values);
        self.scopes[0].statements.reserve(values);
        self.scopes[0].pure.reserve(values);
    }

    /// How many values exist so far, for a front end's limit on program size.
    pub fn size(&self) -> usize {
        self.program.values.len()
    }

    pub fn finish(mut self) -> Program {
        assert_eq!(self.scopes.len(), 1, "a block is still open");
        self.program.body = self.scopes.remove(0).statements;
        self.program
    }

    pub fn constant(&mut self, x: f64) -> Value {
        self.pure(Op::Constant(x.to_bits()))
    }

    pub fn as_constant(&self, value: Value) -> Option<f64> {
        self.program.constant(value)
    }

    /// What a value is the square root of, if it is written as one.
    pub fn radicand(&self, value: Value) -> Option<Value> {
        match *self.program.op(value) {
            Op::Unary(Unary::Sqrt, x) => Some(x),
            _ => None,
        }
    }

    /// The array and the index, if a value is a load.
    pub fn as_load(&self, value: Value) -> Option<(ArrayId, Vec<Value>)> {
        match self.program.op(value) {
            Op::Load(place) => Some((place.array, place.index.clone())),
            _ => None,
        }
    }

    /// Whether two values are identical, or are loads of the same element.
    pub fn are_written_alike(&self, x: Value, y: Value) -> bool {
        x == y
            || (matches!(self.program.op(x), Op::Load(_))
                && self.program.op(x) == self.program.op(y))
    }

    pub fn unary(&mut self, op: Unary, x: Value) -> Value {
        match self.as_constant(x) {
            Some(x) => self.constant(op.apply(x)),
            None => (self.simpler_unary(op, x)).unwrap_or_else(|| self.pure(Op::Unary(op, x))),
        }
    }

    pub fn binary(&mut self, op: Binary, x: Value, y: Value) -> Value {
        let (x, y) = match (self.as_constant(x), self.as_constant(y)) {
            (Some(x), Some(y)) => return self.constant(op.apply(x, y)),
            // One order for commuting operands, with a constant last.
            (left, right) if op.commutes() => {
                let swap = (left.is_some(), x) > (right.is_some(), y);
                if swap { (y, x) } else { (x, y) }
            }
            _ => (x, y),
        };
        (self.simpler_binary(op, x, y)).unwrap_or_else(|| self.pure(Op::Binary(op, x, y)))
    }

    pub fn add(&mut self, x: Value, y: Value) -> Value {
        self.binary(Binary::Add, x, y)
    }

    pub fn sub(&mut self, x: Value, y: Value) -> Value {
        self.binary(Binary::Sub, x, y)
    }

    pub fn mul(&mut self, x: Value, y: Value) -> Value {
        self.binary(Binary::Mul, x, y)
    }

    pub fn div(&mut self, x: Value, y: Value) -> Value {
        self.binary(Binary::Div, x, y)
    }

    pub fn neg(&mut self, x: Value) -> Value {
        self.unary(Unary::Neg, x)
    }

    /// 1 / x
    pub(super) fn reciprocal(&mut self, x: Value) -> Value {
        let one = self.constant(1.0);
        self.div(one, x)
    }

    /// x + shift
    pub fn shift(&mut self, x: Value, shift: f64) -> Value {
        let shift = self.constant(shift);
        self.add(x, shift)
    }

    /// x · factor
    pub fn scale(&mut self, x: Value, factor: f64) -> Value {
        let factor = self.constant(factor);
        self.mul(x, factor)
    }

    /// Both choices are computed and differentiated, so the one not taken must stay finite:
    /// select a safe operand first, rather than a safe result afterwards.
    pub fn select(&mut self, condition: Value, then: Value, otherwise: Value) -> Value {
        match self.as_constant(condition) {
            Some(0.0) => otherwise,
            Some(_) => then,
            None if then == otherwise => then,
            None => self.pure(Op::Select(condition, then, otherwise)),
        }
    }

    pub fn random(&mut self, kind: Random, arguments: &[Value]) -> Value {
        self.define(Op::Random(kind, arguments.to_vec()), self.depth())
    }

    /// Adds an array of data, or a view of the input or output.
    pub fn array(&mut self, array: Array) -> ArrayId {
        let is_infinite =
            matches!(&array.role, Role::Data(all) if !all.iter().all(|x| x.is_finite()));
        self.infinite_arrays.push(is_infinite);
        self.program.arrays.push(array);
        ArrayId(self.program.arrays.len() as u32 - 1)
    }

    /// Declares a local array, full of NaN. `whole` promises that it will hold whole numbers.
    pub fn declare(&mut self, extents: &[Value], whole: bool) -> ArrayId {
        self.declare_at(self.depth(), extents, whole)
    }

    pub(super) fn declare_at(&mut self, depth: usize, extents: &[Value], whole: bool) -> ArrayId {
        let known: Vec<usize> = (extents.iter())
            .map(|&extent| self.as_constant(extent).unwrap_or(0.0) as usize)
            .collect();
        let id = self.array(Array {
            role: Role::Local,
            strides: Vec::new(),
            extents: known,
            whole,
        });
        self.push_at(depth, Statement::Declare(id, extents.to_vec()));
        id
    }

    pub fn load(&mut self, array: ArrayId, index: &[Value]) -> Value {
        let place = place(array, index);
        let source = self.program.array(array);
        match &source.role {
            Role::Data(values) => {
                let known = (index.iter()).map(|&at| self.as_constant(at).unwrap_or(f64::NAN));
                match source.offset(known) {
                    Some(offset) => self.constant(values[offset]),
                    None => self.pure(Op::Load(place)),
                }
            }
            Role::Input(_) => self.pure(Op::Load(place)),
            Role::Output(_) | Role::Local => self.define(Op::Load(place), self.depth()),
        }
    }

    /// An entry of a new table of data. It is a constant if all entries are the same.
    pub(super) fn look_up(&mut self, table: Vec<f64>, position: Value) -> Value {
        let (first, extent) = (table.first().copied().unwrap_or(0.0), table.len());
        if table.iter().all(|&entry| entry == first) {
            return self.constant(first);
        }
        let array = self.array(Array::new(Role::Data(table.into()), &[extent]));
        self.load(array, &[position])
    }

    /// Loads an element that no block deeper than `depth` writes.
    pub(super) fn load_unchanged_since(&mut self, place: Place, depth: usize) -> Value {
        let op = Op::Load(place);
        let depth = self.outermost_depth(&op, depth);
        self.define(op, depth)
    }

    pub fn store(&mut self, array: ArrayId, index: &[Value], value: Value) {
        self.push(Statement::Store(place(array, index), value));
    }

    /// Adds to an element. This is the way to write a sum.
    pub fn add_to(&mut self, array: ArrayId, index: &[Value], value: Value) {
        if self.as_constant(value) != Some(0.0) {
            self.push(Statement::Add(place(array, index), value));
        }
    }

    pub fn call(&mut self, procedure: Procedure, input: ArrayId, output: ArrayId) {
        let callee = Callee::Procedure(procedure);
        self.push(Statement::Call(callee, vec![input], output));
    }

    /// Fills `result`. All the arrays have constant extents, are declared in the open block, and
    /// are not written again.
    pub fn matrix(&mut self, op: Matrix, operands: &[ArrayId], result: ArrayId) {
        let callee = Callee::Matrix(op);
        self.push(Statement::Call(callee, operands.to_vec(), result));
    }

    /// Fills `result` with the solution, for the operands that [`Ode`] lists.
    pub fn solve(&mut self, ode: Arc<Ode>, operands: Vec<ArrayId>, result: ArrayId) {
        self.push(Statement::Call(Callee::Ode(ode), operands, result));
    }

    /// Writes `body` in a loop for each of these extents, and gives it the counters.
    pub(super) fn each_index(&mut self, extents: &[usize], body: impl FnOnce(&mut Self, &[Value])) {
        let mut index = Vec::new();
        for &extent in extents {
            let count = self.constant(extent as f64);
            index.push(self.open_loop(count));
        }
        body(self, &index);
        index.iter().for_each(|_| self.close());
    }

    /// Declares a local array of constant extents in the block at `depth`.
    pub(super) fn declare_sized(&mut self, depth: usize, extents: &[usize]) -> ArrayId {
        let extents = Vec::from_iter(extents.iter().map(|&extent| self.constant(extent as f64)));
        self.declare_at(depth, &extents, false)
    }

    /// Stores one number in every element of a local array whose extents are constants.
    pub(super) fn fill(&mut self, array: ArrayId, number: f64) {
        let (extents, value) = (
            self.program.array(array).extents.clone(),
            self.constant(number),
        );
        self.each_index(&extents, |out, index| out.store(array, index, value));
    }

    /// Adds a term to the target.
    pub fn target(&mut self, term: Value) {
        if self.as_constant(term) != Some(0.0) {
            self.push(Statement::Target(term));
        }
    }

    /// Requires a condition. If it is fixed, a failure is an error in the data or the program.
    /// If it varies, a failure rejects the point. Either way, `site` and `evidence` are reported.
    pub fn require(&mut self, condition: Value, site: Site, evidence: &[Value]) {
        if self.as_constant(condition).is_none_or(|holds| holds == 0.0) {
            self.push(Statement::Require(condition, site, evidence.to_vec()));
        }
    }

    /// Opens a loop of `count` trips, and returns its counter, which runs from zero.
    pub fn open_loop(&mut self, count: Value) -> Value {
        self.open_trips(Trips::Count(count))
    }

    /// Opens a loop that runs while the local scalar `flag` is not zero.
    pub fn open_while(&mut self, flag: ArrayId) -> Value {
        self.open_trips(Trips::While(flag))
    }

    /// Opens a branch on a whole number.
    pub fn open_if(&mut self, condition: Value) {
        self.open(Opener::Then(condition));
    }

    /// Ends the first arm of the open branch, and starts the second.
    pub fn open_else(&mut self) {
        let then = self.scopes.pop().expect("no block is open");
        let Opener::Then(condition) = then.opener else {
            panic!("no branch is open");
        };
        self.open(Opener::Otherwise(condition, then.statements));
    }

    /// Closes the innermost loop or branch. Its values may not be used afterwards.
    pub fn close(&mut self) {
        let scope = self.scopes.pop().expect("no block is open");
        let (condition, then, otherwise) = match scope.opener {
            Opener::Program => panic!("no block is open"),
            Opener::Loop(counter, trips) => {
                return self.push(Statement::Loop(counter, trips, scope.statements));
            }
            Opener::Then(condition) => (condition, scope.statements, Block::new()),
            Opener::Otherwise(condition, then) => (condition, then, scope.statements),
        };
        self.push(Statement::If(condition, then, otherwise));
    }

    /// The number of open loops and branches.
    pub(super) fn depth(&self) -> usize {
        self.scopes.len() - 1
    }

    pub(super) fn depth_of(&self, value: Value) -> usize {
        self.depths[value.0 as usize]
    }

    pub(super) fn is_whole(&self, value: Value) -> bool {
        self.whole[value.0 as usize]
    }

    pub(super) fn has_infinite_part(&self, value: Value) -> bool {
        self.infinite[value.0 as usize]
    }

    pub(super) fn push(&mut self, statement: Statement) {
        self.push_at(self.depth(), statement);
    }

    /// Adds a statement to an outer block, ahead of the blocks that are open inside it.
    pub(super) fn push_at(&mut self, depth: usize, statement: Statement) {
        self.scopes[depth].statements.push(statement);
    }

    /// The trip count of the open loop at `depth`, if it is known and not zero. Code is only
    /// hoisted out of such a loop, since any other might never run.
    pub(super) fn certain_trips(&self, depth: usize) -> Option<f64> {
        match self.scopes[depth].opener {
            Opener::Loop(_, Trips::Count(count)) => self.as_constant(count).filter(|&n| n >= 1.0),
            _ => None,
        }
    }

    /// The outermost depth, not below `floor`, at which `op` can be computed.
    pub(super) fn outermost_depth(&self, op: &Op, floor: usize) -> usize {
        let needed = op.operands().into_iter().map(|x| self.depth_of(x)).max();
        self.lift(needed.unwrap_or(0).max(floor))
    }

    /// The outermost depth, not below `floor`, whose block always reaches the current one.
    pub(super) fn lift(&self, floor: usize) -> usize {
        let mut depth = self.depth();
        while depth > floor && self.certain_trips(depth).is_some() {
            depth -= 1;
        }
        depth
    }

    fn open_trips(&mut self, trips: Trips) -> Value {
        let counter = self.new_value(Op::Counter, self.depth() + 1);
        self.open(Opener::Loop(counter, trips));
        counter
    }

    fn open(&mut self, opener: Opener) {
        self.scopes.push(Scope {
            opener,
            statements: Block::new(),
            pure: FxHashMap::default(),
        });
    }

    fn pure(&mut self, op: Op) -> Value {
        if let Some(&known) = self.scopes.iter().find_map(|scope| scope.pure.get(&op)) {
            return known;
        }
        let (value, depth) = if let Op::Constant(_) = op {
            (self.new_value(op.clone(), 0), 0)
        } else {
            let depth = self.outermost_depth(&op, 0);
            (self.define(op.clone(), depth), depth)
        };
        self.scopes[depth].pure.insert(op, value);
        value
    }

    pub(super) fn define(&mut self, op: Op, depth: usize) -> Value {
        let value = self.new_value(op, depth);
        self.push_at(depth, Statement::Let(value));
        value
    }

    fn new_value(&mut self, op: Op, depth: usize) -> Value {
        self.whole.push(match op {
            Op::Constant(bits) => is_whole(f64::from_bits(bits)),
            Op::Counter => true,
            Op::Load(ref place) => self.program.array(place.array).whole,
            Op::Unary(Unary::Neg | Unary::Abs, x) => self.is_whole(x),
            Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, x, y) | Op::Select(_, x, y) => {
                self.is_whole(x) && self.is_whole(y)
            }
            Op::Binary(op, ..) => op.is_comparison(),
            Op::Unary(..) | Op::Random(..) => false,
        });
        self.infinite.push(match op {
            Op::Constant(bits) => !f64::from_bits(bits).is_finite(),
            Op::Load(ref place) => self.infinite_arrays[usize::from(place.array)],
            Op::Unary(Unary::Neg, x) => self.has_infinite_part(x),
            Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, x, y) => {
                self.has_infinite_part(x) || self.has_infinite_part(y)
            }
            _ => false,
        });
        self.depths.push(depth);
        let site = self.site;
        self.program.values.push(Definition { op, site });
        Value(self.program.values.len() as u32 - 1)
    }
}

fn place(array: ArrayId, index: &[Value]) -> Place {
    let index = index.to_vec();
    Place { array, index }
}

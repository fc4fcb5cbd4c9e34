//! Forwards stores to loads, unrolls short loops, and splits the target into terms so that each
//! is added in the outermost loop that it depends on.

use super::rewrite::Rewriter;
use super::{LONG_LOOP, Variation};
use crate::primitive::{Binary, Unary};
use crate::program::*;
use rustc_hash::{FxHashMap as HashMap, FxHashSet as HashSet};
use std::collections::BTreeSet;

/// A loop is unrolled if its copies come to no more statements than this.
const UNROLLED_SIZE: usize = 256;

/// How many times one term of the target may be split. Shared sums could double at each level.
const MAX_SPLITS: usize = 256;

struct Simplifier<'p> {
    rewriter: Rewriter<'p>,
    varies: Per<Value, bool>,
    /// For each array of the source: the new index and the value of each element that is known.
    known: HashMap<ArrayId, Vec<(Vec<Value>, Value)>>,
    /// The arrays that each open loop or branch writes.
    written: Vec<BTreeSet<ArrayId>>,
    /// Conditions that are checked wherever they are visible.
    required: HashSet<Value>,
    unrolls_all: bool,
}

impl<'p> AsMut<Rewriter<'p>> for Simplifier<'p> {
    fn as_mut(&mut self) -> &mut Rewriter<'p> {
        &mut self.rewriter
    }
}

/// If `faithful`, divisions stay exact and every requirement keeps its evidence.
pub(super) fn simplify(program: &Program, faithful: bool) -> Program {
    run(program, faithful, false)
}

/// A lockstep program as straight-line code, however long that is.
pub(super) fn unrolled(program: &Program) -> Program {
    run(program, false, true)
}

fn run(program: &Program, faithful: bool, unrolls_all: bool) -> Program {
    let mut pass = Simplifier {
        rewriter: Rewriter::new(program),
        varies: match faithful {
            true => program.per_value(false),
            false => Variation::of(program).values,
        },
        known: HashMap::default(),
        written: Vec::new(),
        required: HashSet::default(),
        unrolls_all,
    };
    pass.block(&program.body);
    pass.rewriter.out.finish()
}

impl<'p> Simplifier<'p> {
    fn block(&mut self, block: &'p Block) {
        block.iter().for_each(|statement| self.statement(statement));
    }

    fn statement(&mut self, statement: &'p Statement) {
        match statement {
            Statement::Let(value) => self.define(*value),
            Statement::Declare(array, _) | Statement::Call(_, _, array) => {
                self.known.remove(array);
                Rewriter::copy(self, statement, Self::block);
            }
            Statement::Store(place, value) => self.store(place, *value),
            Statement::Add(place, value) => self.add(place, *value),
            Statement::Target(term) => self.target(*term),
            Statement::Require(condition, site, evidence) => {
                self.require(*condition, *site, evidence)
            }
            Statement::Loop(counter, Trips::Count(count), body) => {
                match self.as_constant(*count).map(|count| count as usize) {
                    Some(count)
                        if self.unrolls_all
                            || (is_short(count, self.size(body))
                                && (count < LONG_LOOP || self.rewriter.out.depth() > 0)) =>
                    {
                        for trip in 0..count {
                            let trip = self.rewriter.out.constant(trip as f64);
                            self.rewriter.values[*counter] = Some(trip);
                            self.block(body);
                        }
                    }
                    _ => self.compound(statement),
                }
            }
            Statement::Loop(..) => self.compound(statement),
            Statement::If(condition, then, otherwise) => match self.as_constant(*condition) {
                Some(0.0) => self.block(otherwise),
                Some(_) => self.block(then),
                None => self.compound(statement),
            },
        }
    }

    fn compound(&mut self, statement: &'p Statement) {
        let writes = self.rewriter.source.effects(statement).writes;
        let mut throughout = self.known.clone();
        throughout.retain(|array, _| !writes.contains(array));
        // A branch starts with all known elements, and a loop with those that it never writes.
        let at_start = match statement {
            Statement::If(..) => std::mem::take(&mut self.known),
            _ => throughout.clone(),
        };
        self.written.push(writes);
        Rewriter::copy(self, statement, |pass, block| {
            pass.known = at_start.clone();
            pass.block(block);
        });
        self.written.pop();
        self.known = throughout;
    }

    fn define(&mut self, value: Value) {
        let source = self.rewriter.source;
        self.rewriter.locate(value);
        self.rewriter.values[value] = Some(match *source.op(value) {
            Op::Load(ref place) if source.is_mutable(place.array) => self.load(place),
            Op::Unary(Unary::Anywhere, _) if self.varies[value] => self.rewriter.out.constant(1.0),
            Op::Unary(Unary::Tangent, _) if !self.varies[value] => self.rewriter.out.constant(0.0),
            Op::Unary(Unary::Detach, x) if !self.varies[value] => self.rewriter.value(x),
            // The reciprocal is often shared, lifted out of the loop, or folded into the data.
            Op::Binary(Binary::Div, x, y) if self.varies[value] => {
                let (x, y) = (self.rewriter.value(x), self.rewriter.value(y));
                let reciprocal = self.rewriter.out.reciprocal(y);
                self.rewriter.out.mul(x, reciprocal)
            }
            _ => return self.rewriter.compute(value),
        });
    }

    fn load(&mut self, place: &Place) -> Value {
        let copy = self.rewriter.place(place);
        if let Some(value) = self.recall(place.array, &copy.index) {
            return value;
        }
        let writer = (self.written.iter()).rposition(|writes| writes.contains(&place.array));
        let index = copy.index.clone();
        let depth = writer.map_or(0, |at| at + 1);
        let value = self.rewriter.out.load_unchanged_since(copy, depth);
        let known = self.known.entry(place.array).or_default();
        known.push((index, value));
        value
    }

    fn store(&mut self, place: &Place, value: Value) {
        let (copy, value) = (self.rewriter.place(place), self.rewriter.value(value));
        let before = self.recall(place.array, &copy.index);
        let out = &mut self.rewriter.out;
        let just_loaded = |x| Some(x) == before && *out.program.op(x) == Op::Load(copy.clone());
        // `s = s + x` is a sum, whose gradient needs nothing from the loop that builds it.
        match *out.program.op(value) {
            Op::Binary(Binary::Add, x, y) if just_loaded(x) || just_loaded(y) => {
                let term = if just_loaded(x) { y } else { x };
                out.add_to(copy.array, &copy.index, term);
            }
            _ => out.store(copy.array, &copy.index, value),
        }
        self.remember(place.array, copy.index, Some(value));
    }

    fn add(&mut self, place: &Place, term: Value) {
        let (copy, term) = (self.rewriter.place(place), self.rewriter.value(term));
        let before = self.recall(place.array, &copy.index);
        let out = &mut self.rewriter.out;
        let sum = before.map(|before| out.add(before, term));
        match sum {
            Some(sum) => out.store(copy.array, &copy.index, sum),
            None => out.add_to(copy.array, &copy.index, term),
        }
        self.remember(place.array, copy.index, sum);
    }

    fn recall(&self, array: ArrayId, index: &[Value]) -> Option<Value> {
        let mut known = self.known.get(&array)?.iter();
        known.find(|(at, _)| at == index).map(|&(_, value)| value)
    }

    /// Notes a write, and forgets every element that it may alias.
    fn remember(&mut self, array: ArrayId, index: Vec<Value>, value: Option<Value>) {
        let program = &self.rewriter.out.program;
        let known = self.known.entry(array).or_default();
        known.retain(|(at, _)| at.iter().zip(&index).any(|(&x, &y)| differ(program, x, y)));
        known.extend(value.map(|value| (index, value)));
    }

    fn target(&mut self, sum: Value) {
        let mut terms = vec![(self.rewriter.value(sum), 1.0)];
        let out = &mut self.rewriter.out;
        let mut splits = 0;
        while let Some((term, weight)) = terms.pop() {
            splits += 1;
            match *out.program.op(term) {
                _ if splits > MAX_SPLITS => {}
                Op::Binary(op @ (Binary::Add | Binary::Sub), x, y) => {
                    let sign = if op == Binary::Add { 1.0 } else { -1.0 };
                    terms.extend([(y, sign * weight), (x, weight)]);
                    continue;
                }
                Op::Unary(Unary::Neg, x) => {
                    terms.push((x, -weight));
                    continue;
                }
                Op::Binary(Binary::Mul, x, y) if let Some(factor) = out.as_constant(y) => {
                    terms.push((x, factor * weight));
                    continue;
                }
                _ => {}
            }
            let depth = out.lift(out.depth_of(term));
            let skipped = (depth + 1..=out.depth()).filter_map(|at| out.certain_trips(at));
            let weighted = out.scale(term, weight * skipped.product::<f64>());
            out.push_at(depth, Statement::Target(weighted));
        }
    }

    fn require(&mut self, condition: Value, site: Site, evidence: &[Value]) {
        // A rejected point needs no message: the reference executor can explain it.
        let is_fixed = !self.varies[condition];
        let quoted = if is_fixed { evidence } else { &[] };
        let (condition, evidence) = (self.rewriter.value(condition), self.rewriter.all(quoted));
        let out = &mut self.rewriter.out;
        let holds = out.as_constant(condition).is_some_and(|x| x != 0.0);
        if holds || self.required.contains(&condition) {
            return;
        }
        let depths = evidence.iter().map(|&x| out.depth_of(x));
        let depth = out.lift(depths.fold(out.depth_of(condition), usize::max));
        if depth == out.depth_of(condition) {
            self.required.insert(condition);
        }
        let statement = Statement::Require(condition, site, evidence);
        out.push_at(depth, statement);
    }

    fn as_constant(&mut self, value: Value) -> Option<f64> {
        let copy = self.rewriter.value(value);
        self.rewriter.out.as_constant(copy)
    }

    /// The number of statements in a block, once its short loops are unrolled.
    fn size(&self, block: &Block) -> usize {
        let sizes = block.iter().map(|statement| {
            let inner: usize = statement.blocks().map(|inner| self.size(inner)).sum();
            match statement {
                Statement::Loop(_, trips, _) => {
                    match self.rewriter.source.constant_trips(*trips) {
                        Some(count) if is_short(count, inner) => count * inner,
                        // Each copy of a loop that stays is a loop in the shader.
                        _ => inner + UNROLLED_SIZE / 8,
                    }
                }
                // Each copy would be a whole solver in the shader, and threads could not share them.
                Statement::Call(Callee::Ode(_) | Callee::Bounded(_), ..) => UNROLLED_SIZE,
                _ => inner + 1,
            }
        });
        sizes.sum()
    }
}

fn is_short(count: usize, body_size: usize) -> bool {
    count <= 1 || count.saturating_mul(body_size.max(1)) <= UNROLLED_SIZE
}

/// Whether two indices can never be equal.
fn differ(program: &Program, x: Value, y: Value) -> bool {
    let split = |index: Value| match *program.op(index) {
        Op::Constant(bits) => (None, f64::from_bits(bits)),
        Op::Binary(Binary::Add, base, shift) if let Some(shift) = program.constant(shift) => {
            (Some(base), shift)
        }
        _ => (Some(index), 0.0),
    };
    let ((x_base, x_shift), (y_base, y_shift)) = (split(x), split(y));
    x_base == y_base && x_shift != y_shift
}

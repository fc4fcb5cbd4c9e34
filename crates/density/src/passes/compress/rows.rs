//! A loop as a table: its rows, the terms that it sums, and the rows that share a key.

use crate::primitive::{Binary, Unary};
use crate::program::*;
use crate::walk::visit;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::collections::BTreeSet;

/// A loop is replaced only by one with at most this fraction of its rows.
const MAX_ROW_FRACTION: f64 = 0.75;
/// The most numbers in a loop's keys, or in its triangular factors.
pub const MAX_NUMBERS: usize = 1 << 21;
/// The most operations that are looked through to split one value into terms.
const MAX_SPLITS: usize = 1024;

/// An outermost loop with no loop inside, whose trips affect each other only by adding to sums.
pub struct Rows<'p> {
    pub program: &'p Program,
    pub counter: Value,
    pub count: usize,
    pub body: &'p Block,
    varies: &'p Per<Value, bool>,
    uses: &'p Per<Value, usize>,
    own_arrays: BTreeSet<ArrayId>,
    /// The loop's own values, each with whether it computes with the row's data.
    inside: FxHashMap<Value, bool>,
}

/// sign · Π data · Π factors
#[derive(Clone)]
pub struct Term {
    pub sign: f64,
    pub data: Vec<Value>,
    pub factors: Vec<Value>,
    /// Whether a zero among them makes the term zero, whatever the others are.
    pub absorbs_zero: bool,
}

impl Term {
    /// The operation that multiplies its parts.
    pub fn product(&self) -> Binary {
        match self.absorbs_zero {
            true => Binary::MulOrZero,
            false => Binary::Mul,
        }
    }
}

impl<'p> Rows<'p> {
    pub fn of(
        program: &'p Program,
        varies: &'p Per<Value, bool>,
        uses: &'p Per<Value, usize>,
        statement: &'p Statement,
    ) -> Option<Rows<'p>> {
        let Statement::Loop(counter, trips, body) = statement else {
            return None;
        };
        let (effects, mut suits) = (program.effects(statement), true);
        let mut inside = FxHashMap::from_iter([(*counter, true)]);
        visit(body, &mut |inner| match inner {
            Statement::Let(value) => {
                let operands = program.operands(inner);
                let weighted = operands.iter().any(|x| inside.get(x) == Some(&true));
                inside.insert(*value, weighted || !varies[*value]);
            }
            Statement::Store(place, _) => suits &= effects.declares.contains(&place.array),
            Statement::Add(place, _) => {
                suits &=
                    effects.declares.contains(&place.array) || !effects.reads.contains(&place.array)
            }
            Statement::Loop(..) | Statement::Call(..) => suits = false,
            _ => {}
        });
        Some(Rows {
            program,
            counter: *counter,
            count: program.constant_trips(*trips).filter(|_| suits)?,
            body,
            varies,
            uses,
            own_arrays: effects.declares,
            inside,
        })
    }

    pub fn is_inside(&self, value: Value) -> bool {
        self.inside.contains_key(&value)
    }

    /// Whether a value is read from an array that the trip fills itself.
    pub fn is_stored(&self, value: Value) -> bool {
        matches!(self.program.op(value), Op::Load(place) if self.own_arrays.contains(&place.array))
    }

    pub fn is_worthwhile(&self, rows: usize) -> bool {
        rows as f64 <= MAX_ROW_FRACTION * self.count as f64
    }

    /// What a statement adds to a sum that outlives the loop.
    pub fn summand(&self, statement: &Statement) -> Option<Value> {
        match statement {
            Statement::Target(term) => Some(*term),
            Statement::Add(place, term) if !self.own_arrays.contains(&place.array) => Some(*term),
            _ => None,
        }
    }

    /// The number that a fixed value has in a trip. A branch that is not taken may read outside
    /// its data, and gets zero.
    pub fn fixed(&self, value: Value, trip: usize) -> f64 {
        match self.program.op(value) {
            Op::Constant(bits) => f64::from_bits(*bits),
            Op::Counter => trip as f64,
            Op::Unary(op, x) => op.apply(self.fixed(*x, trip)),
            Op::Binary(op, x, y) => op.apply(self.fixed(*x, trip), self.fixed(*y, trip)),
            Op::Load(place) if let Role::Data(numbers) = &self.program.array(place.array).role => {
                let index = place.index.iter().map(|&at| self.fixed(at, trip));
                let offset = self.program.array(place.array).offset(index);
                offset.map_or(0.0, |offset| numbers[offset])
            }
            _ => unreachable!("all other arithmetic on data is folded by now"),
        }
    }

    pub fn coefficient(&self, term: &Term, trip: usize) -> f64 {
        (term.data.iter()).fold(term.sign, |product, &x| {
            term.product().apply(product, self.fixed(x, trip))
        })
    }

    /// Splits a value into terms. One that has other uses stays whole, unless `through_shared`.
    pub fn terms(&self, value: Value, through_shared: bool) -> Vec<Term> {
        self.split(value, through_shared, &mut MAX_SPLITS.clone())
    }

    fn split(&self, value: Value, through_shared: bool, budget: &mut usize) -> Vec<Term> {
        let whole = |data, factors| {
            vec![Term {
                sign: 1.0,
                data,
                factors,
                absorbs_zero: false,
            }]
        };
        if !self.varies[value] {
            return whole(vec![value], Vec::new());
        }
        let opens = self.inside.get(&value) == Some(&true)
            && (through_shared || self.uses[value] == 1)
            && *budget > 0;
        *budget = budget.saturating_sub(1);
        let mut split = |x, sign: f64| {
            let mut terms = self.split(x, through_shared, budget);
            terms.iter_mut().for_each(|term| term.sign *= sign);
            terms
        };
        match *self.program.op(value) {
            Op::Unary(Unary::Neg, x) if opens => split(x, -1.0),
            Op::Binary(Binary::Add, x, y) if opens => [split(x, 1.0), split(y, 1.0)].concat(),
            Op::Binary(Binary::Sub, x, y) if opens => [split(x, 1.0), split(y, -1.0)].concat(),
            Op::Binary(op @ (Binary::Mul | Binary::MulOrZero), x, y) if opens && x != y => {
                let mut sides = [split(x, 1.0), split(y, 1.0)];
                sides.sort_by_key(Vec::len);
                // Multiplying out two sums could cause cancellation that the original avoids.
                let [one] = &sides[0][..] else {
                    return whole(Vec::new(), vec![value]);
                };
                let times = |term: &Term| Term {
                    sign: term.sign * one.sign,
                    data: [&term.data[..], &one.data].concat(),
                    factors: [&term.factors[..], &one.factors].concat(),
                    absorbs_zero: op == Binary::MulOrZero || term.absorbs_zero || one.absorbs_zero,
                };
                sides[1].iter().map(times).collect()
            }
            _ => whole(Vec::new(), vec![value]),
        }
    }
}

/// Groups trips by their key: all the data that some values depend on.
pub struct Groups<'r> {
    rows: &'r Rows<'r>,
    pub keys: BTreeSet<Value>,
    /// The loop's varying values that are needed.
    pub needed: BTreeSet<Value>,
    pub first_trips: Vec<usize>,
    known: FxHashMap<SmallVec<[u64; 4]>, usize>,
    key: Vec<u64>,
}

impl<'r> Groups<'r> {
    pub fn new(rows: &'r Rows<'r>, roots: &[Value]) -> Groups<'r> {
        let (mut keys, mut needed, mut pending) =
            (BTreeSet::new(), BTreeSet::new(), roots.to_vec());
        while let Some(value) = pending.pop() {
            if rows.is_inside(value) && !rows.varies[value] {
                keys.insert(value);
            } else if rows.is_inside(value) && needed.insert(value) {
                pending.extend(rows.program.op(value).operands());
            }
        }
        Groups {
            rows,
            keys,
            needed,
            first_trips: Vec::new(),
            known: FxHashMap::default(),
            key: Vec::new(),
        }
    }

    pub fn count(&self) -> usize {
        self.first_trips.len()
    }

    /// The group of a trip, or `None` once there are too many.
    pub fn place(&mut self, trip: usize) -> Option<usize> {
        self.key.clear();
        for &key in &self.keys {
            self.key.push(self.rows.fixed(key, trip).to_bits());
        }
        if let Some(&group) = self.known.get(&self.key[..]) {
            return Some(group);
        }
        self.known.insert(self.key[..].into(), self.count());
        self.first_trips.push(trip);
        let fits = self.count() * (self.keys.len() + 8) <= MAX_NUMBERS;
        (fits && self.rows.is_worthwhile(self.count())).then(|| self.count() - 1)
    }
}

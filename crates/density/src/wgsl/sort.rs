//! Sorts the rows of a loop by the group that they add to, so that one thread owns each group and
//! nothing is scattered.
//!
//! A loop that adds through several indices is copied, once for each. Every copy computes its rows
//! afresh, and makes only the additions of its own index. A group too long for one thread is cut
//! into segments, whose sums a further loop adds.

use super::dependence::{Dependence, defined_in, is_load, outer_uses, reads_own_writes};
use super::inspector::Inspector;
use crate::Builder;
use crate::passes::Rewriter;
use crate::program::*;
use crate::walk::{declared_in, visit};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Range;

/// A shorter loop is left as it is.
pub(super) const MIN_TRIPS: usize = 32;
/// An array this small costs less as a private copy for each thread than as a further order.
const SMALL_ARRAY: usize = 32;
const MAX_ORDERS: usize = 8;
const MIN_SEGMENT: usize = 8;

/// Additions whose index along some axis, the *key*, is the same at each trip.
struct Order<'p> {
    keys: Vec<f64>,
    additions: Vec<&'p Statement>,
    /// The arrays that they add to, each with that axis.
    arrays: BTreeSet<(ArrayId, usize)>,
    axes: Vec<usize>,
}

struct Loop<'p> {
    counter: Value,
    trips: usize,
    body: &'p Block,
}

struct Sorter<'p> {
    rewriter: Rewriter<'p>,
    /// The threads that a chain may have.
    threads: usize,
    /// Statements that this copy leaves out, by their addresses.
    skipped: BTreeSet<*const Statement>,
    /// Additions that go to a group's own array, which lacks this axis.
    redirected: HashMap<*const Statement, (ArrayId, usize)>,
}

/// Adds the rows of one of the segments to some arrays.
type AddSegment<'f, Pass> = dyn FnMut(&mut Pass, &Segments, Value, &[ArrayId]) + 'f;

impl<'p> AsMut<Rewriter<'p>> for Sorter<'p> {
    fn as_mut(&mut self) -> &mut Rewriter<'p> {
        &mut self.rewriter
    }
}

/// `None` if no loop scatters.
pub(super) fn sort(program: &Program, threads: usize) -> Option<Program> {
    let (rewriter, skipped, redirected) = (Rewriter::new(program), BTreeSet::new(), HashMap::new());
    let (mut pass, mut changed) = (
        Sorter {
            rewriter,
            threads,
            skipped,
            redirected,
        },
        false,
    );
    for statement in &program.body {
        match Loop::of(program, statement).map(|rows| (rows.orders(program), rows)) {
            Some((orders, rows)) if !orders.is_empty() => {
                pass.copies(&rows, &orders);
                changed = true;
            }
            _ => pass.statement(statement),
        }
    }
    changed.then(|| pass.rewriter.out.finish())
}

impl<'p> Loop<'p> {
    fn of(program: &Program, statement: &'p Statement) -> Option<Loop<'p>> {
        let &Statement::Loop(counter, trips, ref body) = statement else {
            return None;
        };
        let trips = program
            .constant_trips(trips)
            .filter(|&trips| trips >= MIN_TRIPS)?;
        Some(Loop {
            counter,
            trips,
            body,
        })
    }

    /// The first is that of the largest array.
    fn orders(&self, program: &'p Program) -> Vec<Order<'p>> {
        let mut dependence = Dependence::of(program, self.counter, self.body, Some(self.trips));
        if !dependence.is_orderly() || dependence.has_solve || !dependence.carried.is_empty() {
            return Vec::new();
        }
        let (uses, inside) = (outer_uses(program, self.body), defined_in(self.body));
        // A copy that leaves out a write cannot read its result.
        let is_tied = dependence
            .partitioned
            .iter()
            .any(|array| reads_own_writes(self.body, &uses[array]));
        let max_orders = if is_tied { 1 } else { MAX_ORDERS };
        let (mut orders, mut inspector) = (Vec::<Order>::new(), Inspector::new(program));
        (dependence.scattered).sort_by_key(|&array| std::cmp::Reverse(program.array(array).size()));
        for array in dependence.scattered {
            let extents = &program.array(array).extents;
            let keyed = uses[&array].iter().map(|&(statement, place)| {
                let is_key = |&axis: &usize| {
                    self.varies_by_trip(program, &inside, place.index[axis]) == Some(true)
                };
                let axis = (0..extents.len())
                    .filter(is_key)
                    .max_by_key(|&axis| extents[axis])?;
                // A trip whose key is out of range never reaches the addition.
                let clamped = |key: f64| key.max(0.0).min(extents[axis] as f64 - 1.0);
                let keys = inspector.column(place.index[axis], self.counter, self.trips);
                Some((
                    statement,
                    axis,
                    Vec::from_iter(keys.into_iter().map(clamped)),
                ))
            });
            let Some(keyed) = keyed.collect::<Option<Vec<_>>>() else {
                continue;
            };
            // Groups along two axes of one array would overlap, so they need separate loops.
            let fits = |order: &Order, axis: usize, keys: &Vec<f64>| {
                order.keys == *keys
                    && order
                        .arrays
                        .iter()
                        .all(|&(id, other)| id != array || other == axis)
            };
            let mut new = Vec::new();
            for (_, axis, keys) in &keyed {
                if !orders.iter().any(|order| fits(order, *axis, keys))
                    && !new.contains(&(axis, keys))
                {
                    new.push((axis, keys));
                }
            }
            let is_small = program.array(array).size() <= SMALL_ARRAY;
            if orders.len() + new.len()
                > if is_small {
                    orders.len().max(1)
                } else {
                    max_orders
                }
            {
                continue;
            }
            for (statement, axis, keys) in keyed {
                let nth = orders
                    .iter()
                    .position(|order| fits(order, axis, &keys))
                    .unwrap_or_else(|| {
                        orders.push(Order {
                            keys,
                            additions: Vec::new(),
                            arrays: BTreeSet::new(),
                            axes: Vec::new(),
                        });
                        orders.len() - 1
                    });
                orders[nth].additions.push(statement);
                orders[nth].axes.push(axis);
                orders[nth].arrays.insert((array, axis));
            }
        }
        orders
    }

    /// Whether a fixed value changes with the trip. `None` if it changes within one.
    fn varies_by_trip(
        &self,
        program: &Program,
        inside: &BTreeSet<Value>,
        value: Value,
    ) -> Option<bool> {
        match program.op(value) {
            Op::Counter => (!inside.contains(&value)).then_some(true),
            op => (op.operands().into_iter()).try_fold(false, |any, x| {
                Some(any | self.varies_by_trip(program, inside, x)?)
            }),
        }
    }
}

/// Consecutive rows with one key.
struct Segments {
    ranges: Vec<Range<usize>>,
    keys: Vec<f64>,
    is_cut: bool,
}

impl Segments {
    fn of(sorted: &[f64], threads: usize) -> Segments {
        let limit = (sorted.len() / threads).max(MIN_SEGMENT);
        let groups = || sorted.chunk_by(|a, b| a == b);
        let is_cut = groups().any(|group| group.len() > 2 * limit);
        let (mut ranges, mut first) = (Vec::new(), 0);
        for length in groups().map(<[f64]>::len) {
            let pieces = if is_cut { length.div_ceil(limit) } else { 1 };
            ranges.extend(
                (0..pieces)
                    .map(|nth| first + nth * length / pieces..first + (nth + 1) * length / pieces),
            );
            first += length;
        }
        Segments {
            keys: ranges.iter().map(|rows| sorted[rows.start]).collect(),
            ranges,
            is_cut,
        }
    }

    /// Opens the loop over one segment's rows, and returns the row.
    fn open_rows(&self, out: &mut Builder, segment: Value) -> Value {
        let table = |entry: fn(&Range<usize>) -> usize| {
            self.ranges.iter().map(|rows| entry(rows) as f64).collect()
        };
        let [first, count] =
            [table(|rows| rows.start), table(Range::len)].map(|table| out.look_up(table, segment));
        let trip = out.open_loop(count);
        out.add(first, trip)
    }
}

fn without<T: Copy>(all: &[T], axis: usize) -> Vec<T> {
    [&all[..axis], &all[axis + 1..]].concat()
}

/// An array that rows add to, and the axis of their key.
#[derive(Clone)]
struct Sum {
    array: ArrayId,
    axis: usize,
    /// The other extents.
    rest: Vec<usize>,
}

impl<'p> Sorter<'p> {
    fn statement(&mut self, statement: &'p Statement) {
        match (
            statement,
            self.redirected.get(&std::ptr::from_ref(statement)),
        ) {
            _ if self.skipped.contains(&std::ptr::from_ref(statement)) => {}
            (Statement::Add(place, term), Some(&(own, axis))) => {
                let (index, term) = (
                    self.rewriter.all(&without(&place.index, axis)),
                    self.rewriter.value(*term),
                );
                self.rewriter.out.add_to(own, &index, term);
            }
            _ => Rewriter::copy(self, statement, Self::block),
        }
    }

    fn block(&mut self, block: &'p Block) {
        block.iter().for_each(|statement| self.statement(statement));
    }

    /// The first order also has all the loop's other effects. It comes last, so that the others read
    /// what the loop would have read.
    fn copies(&mut self, rows: &Loop<'p>, orders: &[Order<'p>]) {
        let (source, own) = (self.rewriter.source, declared_in(rows.body));
        for (nth, order) in orders.iter().enumerate().rev() {
            let is_in = |order: &Order, statement| {
                order
                    .additions
                    .iter()
                    .any(|&one| std::ptr::eq(one, statement))
            };
            visit(rows.body, &mut |statement| {
                let has_effect = match statement {
                    Statement::Store(place, _) | Statement::Add(place, _) => {
                        !own.contains(&place.array)
                    }
                    _ => matches!(statement, Statement::Target(_) | Statement::Require(..)),
                };
                let is_others = nth > 0 || orders.iter().any(|other| is_in(other, statement));
                if has_effect && is_others && !is_in(order, statement) {
                    self.skipped.insert(statement);
                }
            });
            let mut sorted = Vec::from_iter(0..rows.trips);
            sorted.sort_by(|&a, &b| order.keys[a].total_cmp(&order.keys[b]));
            let keys = Vec::from_iter(sorted.iter().map(|&trip| order.keys[trip]));
            if keys.windows(2).all(|pair| pair[0] != pair[1]) {
                let count = self.rewriter.out.constant(rows.trips as f64);
                self.rewriter.values[rows.counter] = Some(self.rewriter.out.open_loop(count));
                self.block(rows.body);
                self.rewriter.out.close();
            } else {
                let sum = |&(array, axis): &(ArrayId, usize)| Sum {
                    array: self.rewriter.array(array),
                    axis,
                    rest: without(&source.array(array).extents, axis),
                };
                let sums = Vec::from_iter(order.arrays.iter().map(sum));
                self.by_segments(&keys, &sums, &mut |pass, segments, segment, own| {
                    let own = BTreeMap::from_iter(order.arrays.iter().zip(own));
                    for (&statement, &axis) in order.additions.iter().zip(&order.axes) {
                        let array = source.place_of(statement).expect("it adds").array;
                        pass.redirected
                            .insert(statement, (*own[&(array, axis)], axis));
                    }
                    pass.rows(rows, &sorted, segments, segment);
                });
            }
            self.skipped.clear();
            self.redirected.clear();
        }
    }

    /// Writes a loop over the segments of some sorted keys. `add` gets a cleared array for each of
    /// the `sums`, and adds a segment's rows to those.
    fn by_segments(&mut self, keys: &[f64], sums: &[Sum], add: &mut AddSegment<Self>) {
        let (segments, out) = (Segments::of(keys, self.threads), &mut self.rewriter.out);
        let count = segments.ranges.len();
        let partial = |sum: &Sum| {
            segments
                .is_cut
                .then(|| out.declare_sized(0, &[&[count], &sum.rest[..]].concat()))
        };
        let partials = Vec::from_iter(sums.iter().map(partial));
        let count = out.constant(count as f64);
        let segment = out.open_loop(count);
        let own = Vec::from_iter(sums.iter().map(|sum| out.declare_sized(1, &sum.rest)));
        own.iter().for_each(|&array| out.fill(array, 0.0));
        add(self, &segments, segment, &own);
        let out = &mut self.rewriter.out;
        let key = out.look_up(segments.keys.clone(), segment);
        for ((sum, &own), partial) in sums.iter().zip(&own).zip(&partials) {
            out.each_index(&sum.rest, |out, index| {
                let total = out.load(own, index);
                match *partial {
                    Some(partial) => out.store(partial, &[&[segment], index].concat(), total),
                    None => out.add_to(
                        sum.array,
                        &[&index[..sum.axis], &[key], &index[sum.axis..]].concat(),
                        total,
                    ),
                }
            });
        }
        out.close();
        if segments.is_cut {
            self.by_segments(&segments.keys, sums, &mut |pass, coarser, segment, own| {
                let out = &mut pass.rewriter.out;
                let row = coarser.open_rows(out, segment);
                for ((sum, &own), &partial) in sums.iter().zip(own).zip(partials.iter().flatten()) {
                    out.each_index(&sum.rest, |out, index| {
                        let term = out.load(partial, &[&[row], index].concat());
                        out.add_to(own, index, term);
                    });
                }
                out.close();
            });
        }
    }

    /// Writes the loop over one segment's rows, with its data in sorted order. What is the same for
    /// all those rows comes before it.
    fn rows(&mut self, rows: &Loop<'p>, sorted: &[usize], segments: &Segments, segment: Value) {
        let source = self.rewriter.source;
        let (mut inspector, uses) = (Inspector::new(source), outer_uses(source, rows.body));
        let mut changing = BTreeSet::from([rows.counter]);
        let mut columns = vec![(
            rows.counter,
            Vec::from_iter(sorted.iter().map(|&trip| trip as f64)),
        )];
        for statement in rows.body {
            let Statement::Let(value) = *statement else {
                continue;
            };
            let op = source.op(value);
            let is_settled = match op {
                Op::Load(place) if let Role::Data(_) = source.array(place.array).role => {
                    let unsorted = inspector.column(value, rows.counter, rows.trips);
                    let column = Vec::from_iter(sorted.iter().map(|&trip| unsorted[trip]));
                    let is_level = |range: &Range<usize>| {
                        column[range.clone()]
                            .iter()
                            .all(|&x| x == column[range.start])
                    };
                    if segments.ranges.iter().all(is_level) {
                        let table = segments
                            .ranges
                            .iter()
                            .map(|range| column[range.start])
                            .collect();
                        self.rewriter.values[value] =
                            Some(self.rewriter.out.look_up(table, segment));
                    } else {
                        changing.insert(value);
                        columns.push((value, column));
                    }
                    self.skipped.insert(statement);
                    continue;
                }
                Op::Load(place) => uses
                    .get(&place.array)
                    .is_some_and(|uses| uses.iter().all(is_load)),
                _ => true,
            };
            if is_settled && !op.operands().iter().any(|x| changing.contains(x)) {
                self.rewriter.compute(value);
                self.skipped.insert(statement);
            } else {
                changing.insert(value);
            }
        }
        let row = segments.open_rows(&mut self.rewriter.out, segment);
        for (value, column) in columns {
            self.rewriter.values[value] = Some(self.rewriter.out.look_up(column, row));
        }
        self.block(rows.body);
        self.rewriter.out.close();
    }
}

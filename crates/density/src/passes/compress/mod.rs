//! Replaces a loop over many rows of data by loops over few, with the same sum.
//!
//! What a loop adds up is split into terms, each a *coefficient* made of data alone times some
//! factors that vary. The data that those factors read is a row's *key*. Rows with equal keys
//! merge into one, whose coefficients are their sums. Squares of linear forms, which are what
//! normal likelihoods come to, shrink further: see [`squares`]. So do deviances, and costly terms
//! that have fewer keys than their loop: see [`single`].

mod rows;
mod single;
mod squares;

use super::Variation;
use super::rewrite::Rewriter;
use crate::primitive::Binary;
use crate::program::*;

use rows::{Groups, Rows, Term};
use single::SingleTerm;
use squares::Squares;

/// `None` if no loop gains by it.
pub(super) fn compress(program: &Program) -> Option<Program> {
    let varies = Variation::of(program).values;
    let uses = program.use_counts();
    let (mut pass, mut changed) = (Compressor(Rewriter::new(program)), false);
    for statement in &program.body {
        if Rows::of(program, &varies, &uses, statement).is_some_and(|rows| pass.shorten(&rows)) {
            changed = true;
        } else {
            pass.copy(statement);
        }
    }
    changed.then(|| pass.0.out.finish())
}

struct Compressor<'p>(Rewriter<'p>);

impl<'p> AsMut<Rewriter<'p>> for Compressor<'p> {
    fn as_mut(&mut self) -> &mut Rewriter<'p> {
        &mut self.0
    }
}

/// A statement that adds to the target or to an array outside the loop, with its terms.
struct Sum<'p> {
    statement: &'p Statement,
    terms: Vec<Term>,
    /// Whether every trip adds to one and the same place, so that a term can move to another loop.
    is_movable: bool,
    /// For each term, its coefficient in each merged row.
    weights: Vec<Vec<f64>>,
}

impl<'p> Compressor<'p> {
    fn copy(&mut self, statement: &'p Statement) {
        Rewriter::copy(self, statement, |pass, block| {
            block.iter().for_each(|inner| pass.copy(inner))
        });
    }

    /// Writes the shorter loops, if there are any.
    fn shorten(&mut self, rows: &Rows<'p>) -> bool {
        let (mut sums, mut roots, mut changed) = (Vec::new(), Vec::new(), false);
        for outer in rows.body {
            outer.visit(&mut |statement| {
                let Some(value) = rows.summand(statement) else {
                    if !matches!(statement, Statement::Let(_)) {
                        roots.extend(rows.program.operands(statement));
                        roots.extend(rows.program.controls(statement));
                    }
                    return;
                };
                let index = rows.program.controls(statement);
                let mut terms = rows.terms(value, false);
                let is_movable =
                    !outer.is_compound() && !index.iter().any(|&at| rows.is_inside(at));
                if is_movable {
                    let moved = terms.extract_if(.., |term| {
                        let squares =
                            Squares::of(rows, term).map(|one| one.write(self, rows, statement));
                        let deviance = || {
                            SingleTerm::deviance(rows, term)
                                .map(|one| one.write(self, rows, statement))
                        };
                        squares.or_else(deviance).is_some()
                    });
                    changed |= moved.count() > 0;
                }
                roots.extend(terms.iter().flat_map(|term| &term.factors).chain(index));
                let weights = vec![Vec::new(); terms.len()];
                sums.push(Sum {
                    statement,
                    terms,
                    is_movable,
                    weights,
                });
            });
        }
        let mut groups = Groups::new(rows, &roots);
        let merges = (0..rows.count).all(|trip| {
            let Some(group) = groups.place(trip) else {
                return false;
            };
            for sum in &mut sums {
                for (term, weights) in sum.terms.iter().zip(&mut sum.weights) {
                    weights.resize(groups.count(), 0.0);
                    weights[group] += rows.coefficient(term, trip);
                }
            }
            true
        });
        for sum in sums.iter_mut().filter(|sum| sum.is_movable && !merges) {
            let moved = sum.terms.extract_if(.., |term| {
                SingleTerm::costly(rows, term)
                    .map(|one| one.write(self, rows, sum.statement))
                    .is_some()
            });
            changed |= moved.count() > 0;
        }
        if merges {
            let trip = self.open(rows, &groups, &(0..groups.count()).collect::<Vec<_>>());
            self.body(rows.body, &sums, Some((&groups, trip)));
        } else if changed {
            let count = self.0.out.constant(rows.count as f64);
            self.0.values[rows.counter] = Some(self.0.out.open_loop(count));
            self.body(rows.body, &sums, None);
        } else {
            return false;
        }
        self.0.out.close();
        true
    }

    /// Opens a loop with one trip for each of the `chosen` groups, and reads that group's key.
    fn open(&mut self, rows: &Rows, groups: &Groups, chosen: &[usize]) -> Value {
        let count = self.0.out.constant(chosen.len() as f64);
        let trip = self.0.out.open_loop(count);
        for &key in &groups.keys {
            let column = chosen
                .iter()
                .map(|&group| rows.fixed(key, groups.first_trips[group]));
            self.0.values[key] = Some(self.0.out.look_up(column.collect(), trip));
        }
        trip
    }

    /// `merged` has the groups and the new counter, unless the rows stay as they are.
    fn body(&mut self, block: &'p Block, sums: &[Sum<'p>], merged: Option<(&Groups, Value)>) {
        for statement in block {
            let is_this = |sum: &&Sum| std::ptr::eq(sum.statement, statement);
            if let Some(sum) = sums.iter().find(is_this) {
                for (term, weights) in sum.terms.iter().zip(&sum.weights) {
                    let coefficient = match merged {
                        Some((_, trip)) => self.0.out.look_up(weights.clone(), trip),
                        None => self.product(term.product(), term.sign, &term.data),
                    };
                    let factors = self.product(term.product(), 1.0, &term.factors);
                    let product = self.0.out.binary(term.product(), factors, coefficient);
                    self.add(statement, product);
                }
            } else if !matches!((statement, merged), (Statement::Let(value), Some((groups, _))) if !groups.needed.contains(value))
            {
                Rewriter::copy(self, statement, |pass, inner| {
                    pass.body(inner, sums, merged)
                });
            }
        }
    }

    /// What is outside the loop is multiplied first, so that it stays outside.
    fn product(&mut self, op: Binary, sign: f64, factors: &[Value]) -> Value {
        let (mut factors, out) = (self.0.all(factors), &mut self.0.out);
        factors.sort_by_key(|&factor| out.depth_of(factor));
        let sign = out.constant(sign);
        (factors.iter()).fold(sign, |product, &factor| out.binary(op, product, factor))
    }

    /// Adds to what `statement` adds to.
    fn add(&mut self, statement: &Statement, term: Value) {
        match statement {
            Statement::Add(place, _) => {
                let place = self.0.place(place);
                self.0.out.add_to(place.array, &place.index, term);
            }
            _ => self.0.out.target(term),
        }
    }
}

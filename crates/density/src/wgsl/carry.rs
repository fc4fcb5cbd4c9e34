//! Scalar replacement (Callahan, Carr and Kennedy 1990): a recurrence through the neighbouring
//! elements of an array becomes one through scalars, so that a trip touches only one element.
//!
//! That element is the *pivot*. The body may load those behind it, whose values the scalars
//! remember, and add to those ahead of it, whose additions the scalars hold back.

use super::dependence::{Dependence, Use, is_addition, is_load, outer_uses};
use super::sort::MIN_TRIPS;
use crate::Builder;
use crate::passes::Rewriter;
use crate::program::*;
use std::collections::{BTreeMap, HashMap};

/// The furthest element, in trips from the pivot.
const MAX_LAG: i64 = 8;

/// The uses of one line of an array, along which the loop moves by one element a trip.
struct Line<'p> {
    array: ArrayId,
    /// The pivot's index at trip 0, and its change with each trip.
    index: Vec<(i64, i64)>,
    /// Each with the trips by which it is ahead of the pivot.
    uses: Vec<(&'p Statement, i64)>,
}

/// With the scalar that takes the place of each statement's element.
struct Replacer<'p>(Rewriter<'p>, HashMap<*const Statement, ArrayId>);

impl<'p> AsMut<Rewriter<'p>> for Replacer<'p> {
    fn as_mut(&mut self) -> &mut Rewriter<'p> {
        &mut self.0
    }
}

/// `None` if no outermost loop has such a recurrence.
pub(super) fn carry(program: &Program) -> Option<Program> {
    let (mut pass, mut changed) = (Replacer(Rewriter::new(program), HashMap::new()), false);
    for statement in &program.body {
        if let &Statement::Loop(counter, trips, ref body) = statement
            && let Some(trips @ MIN_TRIPS..) = program.constant_trips(trips)
            && let lines @ [_, ..] = &recurrences(program, counter, trips, body)[..]
        {
            pass.replace(counter, trips, body, lines);
            changed = true;
        } else {
            pass.statement(statement);
        }
    }
    changed.then(|| pass.0.out.finish())
}

fn recurrences<'p>(
    program: &'p Program,
    counter: Value,
    trips: usize,
    body: &'p Block,
) -> Vec<Line<'p>> {
    let Dependence {
        entangled,
        scattered,
        carried,
        has_matrix,
        ..
    } = Dependence::of(program, counter, body, Some(trips));
    if has_matrix || (entangled.is_empty() && carried.is_empty()) {
        return Vec::new();
    }
    let uses = outer_uses(program, body);
    let lines = |array: &ArrayId| lines(program, counter, trips, &uses[array]);
    entangled
        .iter()
        .chain(&scattered)
        .filter_map(lines)
        .flatten()
        .collect()
}

/// `None` unless every use of the array fits.
fn lines<'p>(
    program: &Program,
    counter: Value,
    trips: usize,
    uses: &[Use<'p>],
) -> Option<Vec<Line<'p>>> {
    let (mut lines, mut direction) = (BTreeMap::<_, Vec<(Use, i64)>>::new(), None);
    for &(statement, place) in uses {
        let along = |&at: &Value| {
            let sum = program.affine(at);
            let step = sum.terms.get(&counter).copied().unwrap_or(0);
            sum.terms
                .keys()
                .all(|&term| term == counter)
                .then_some((sum.base, step))
        };
        let mut index = place.index.iter().map(along).collect::<Option<Vec<_>>>()?;
        let axis = index.iter().position(|&(_, step)| step != 0)?;
        let steps = Vec::from_iter(index.iter().map(|&(_, step)| step));
        let is_unit = steps.iter().map(|step| step.abs()).sum::<i64>() == 1;
        (is_unit && *direction.get_or_insert(steps.clone()) == steps).then_some(())?;
        let ahead = std::mem::take(&mut index[axis].0) * steps[axis];
        lines
            .entry(index)
            .or_default()
            .push(((statement, place), ahead));
    }
    lines.retain(|_, uses| !uses.iter().all(|(one, _)| is_load(one)));
    let line = |(index, uses): (Vec<_>, Vec<(Use<'p>, i64)>)| {
        let behind = uses
            .iter()
            .filter(|(one, _)| !is_addition(one))
            .map(|&(_, ahead)| ahead)
            .max();
        let pivot = uses
            .iter()
            .filter(|(one, _)| !is_load(one))
            .map(|&(_, ahead)| ahead)
            .min()?;
        let is_near = uses
            .iter()
            .all(|&(_, ahead)| (ahead - pivot).abs() <= MAX_LAG);
        (is_near && behind.is_none_or(|behind| behind <= pivot)).then(|| Line {
            array: uses[0].0.1.array,
            index: index
                .iter()
                .map(|&(base, step)| (base + step * pivot, step))
                .collect(),
            uses: uses
                .iter()
                .map(|&((statement, _), ahead)| (statement, ahead - pivot))
                .collect(),
        })
    };
    // A branch may keep the body from an element that does not exist, but every trip has its pivot.
    let fits = |line: &Line| {
        [0, trips as i64 - 1]
            .iter()
            .all(|&trip| line.exists_at(program, trip))
    };
    lines
        .into_iter()
        .map(|one| line(one).filter(fits))
        .collect()
}

impl Line<'_> {
    fn exists_at(&self, program: &Program, trip: i64) -> bool {
        let mut axes = self.index.iter().zip(&program.array(self.array).extents);
        axes.all(|(&(base, step), &extent)| (0..extent as i64).contains(&(base + step * trip)))
    }

    /// The pivot's index at a trip.
    fn at(&self, out: &mut Builder, trip: Value) -> Vec<Value> {
        let index =
            self.index
                .iter()
                .map(|&(base, step)| match (out.constant(base as f64), step) {
                    (base, 0) => base,
                    (base, 1) => out.add(base, trip),
                    (base, _) => out.sub(base, trip),
                });
        index.collect()
    }

    fn at_number(&self, out: &mut Builder, trip: i64) -> Vec<Value> {
        let trip = out.constant(trip as f64);
        self.at(out, trip)
    }
}

/// The scalars of a line, by their lead on the pivot.
type Scalars = BTreeMap<i64, ArrayId>;

fn copy(out: &mut Builder, to: ArrayId, from: ArrayId) {
    let x = out.load(from, &[]);
    out.store(to, &[], x);
}

impl<'p> Replacer<'p> {
    fn statement(&mut self, statement: &'p Statement) {
        match (statement, self.1.remove(&std::ptr::from_ref(statement))) {
            (&Statement::Let(value), Some(scalar)) => {
                self.0.values[value] = Some(self.0.out.load(scalar, &[]))
            }
            (&Statement::Store(_, x), Some(scalar)) => {
                let x = self.0.value(x);
                self.0.out.store(scalar, &[], x);
            }
            (&Statement::Add(_, x), Some(scalar)) => {
                let x = self.0.value(x);
                self.0.out.add_to(scalar, &[], x);
            }
            _ => Rewriter::copy(self, statement, |pass, block| {
                block.iter().for_each(|inner| pass.statement(inner))
            }),
        }
    }

    fn replace(&mut self, counter: Value, trips: usize, body: &'p Block, lines: &[Line<'p>]) {
        let arrays = Vec::from_iter(lines.iter().map(|line| self.0.array(line.array)));
        let (source, out) = (self.0.source, &mut self.0.out);
        let (count, zero) = (out.constant(trips as f64), out.constant(0.0));
        let mut all = Vec::new();
        for (line, &array) in lines.iter().zip(&arrays) {
            let leads = line.uses.iter().map(|&(_, lead)| lead);
            let leads = leads.clone().fold(0, i64::min)..=leads.fold(0, i64::max);
            let scalars = Scalars::from_iter(leads.map(|lead| (lead, out.declare(&[], false))));
            for (&lead, &scalar) in &scalars {
                let index = line.at_number(out, lead);
                let first = if lead < 0 && line.exists_at(source, lead) {
                    out.load(array, &index)
                } else {
                    zero
                };
                out.store(scalar, &[], first);
            }
            all.push(scalars);
        }
        let trip = out.open_loop(count);
        self.0.values[counter] = Some(trip);
        let mut pivots = Vec::new();
        for ((line, &array), scalars) in lines.iter().zip(&arrays).zip(&mut all) {
            let (index, pivot) = (line.at(out, trip), out.declare(&[], false));
            let mut x = out.load(array, &index);
            if scalars.contains_key(&1) {
                let held = out.load(scalars[&1], &[]);
                x = out.add(x, held);
            }
            out.store(pivot, &[], x);
            for (lead, &scalar) in scalars.range(1..) {
                match scalars.get(&(lead + 1)) {
                    Some(&further) => copy(out, scalar, further),
                    None => out.store(scalar, &[], zero),
                }
            }
            scalars.insert(0, pivot);
            pivots.push(index);
        }
        for (line, scalars) in lines.iter().zip(&all) {
            self.1.extend(
                line.uses
                    .iter()
                    .map(|&(statement, lead)| (std::ptr::from_ref(statement), scalars[&lead])),
            );
        }
        body.iter().for_each(|statement| self.statement(statement));
        let out = &mut self.0.out;
        for ((&array, scalars), index) in arrays.iter().zip(&all).zip(&pivots) {
            let x = out.load(scalars[&0], &[]);
            out.store(array, index, x);
            scalars
                .range(..0)
                .for_each(|(lead, &scalar)| copy(out, scalar, scalars[&(lead + 1)]));
        }
        out.close();
        for ((line, &array), scalars) in lines.iter().zip(&arrays).zip(&all) {
            for (&lead, &scalar) in scalars
                .range(1..)
                .filter(|&(lead, _)| line.exists_at(source, trips as i64 - 1 + lead))
            {
                let (index, held) = (
                    line.at_number(out, trips as i64 - 1 + lead),
                    out.load(scalar, &[]),
                );
                out.add_to(array, &index, held);
            }
        }
    }
}

//! Gives one term a loop of its own, with a trip for each of its keys.
//!
//! A deviance E(v + c), where E(u) = eᵘ − 1 − u and c is data, does not need c in its key. With the
//! centre m for which Σ w·e^(c − m) = Σ w,
//!
//! Σ w·E(v + c) = E(v + m)·Σ w + Σ w·E(c − m).
//!
//! Both parts have the same sign, so they do not cancel, as sums of y and log y would.

use super::Compressor;
use super::rows::{Groups, Rows, Term};
use crate::primitive::{Binary, Unary};
use crate::program::*;

/// A costly term only leaves its loop for one that is this many times shorter.
const MIN_GAIN: usize = 3;

pub struct SingleTerm<'r> {
    /// Without its deviance, if it has one.
    term: Term,
    groups: Groups<'r>,
    /// Σ w, by group.
    weights: Vec<f64>,
    deviance: Option<Deviance>,
}

struct Deviance {
    /// The terms of v.
    parts: Vec<Term>,
    /// m and Σ w·E(c − m), by group.
    centres: Vec<f64>,
    spreads: Vec<f64>,
}

impl<'r> SingleTerm<'r> {
    /// `None` unless the term computes a gamma function in each row, and has few keys.
    pub fn costly(rows: &'r Rows<'r>, term: &Term) -> Option<SingleTerm<'r>> {
        let mut single = SingleTerm::new(rows, term.clone(), &[])?;
        single.groups.needed.iter().find(|&&value| {
            matches!(
                rows.program.op(value),
                Op::Unary(Unary::Stirling, _) | Op::Binary(Binary::DigammaStep, ..)
            )
        })?;
        for trip in 0..rows.count {
            let (group, _) = single.place(rows, trip)?;
            (MIN_GAIN * (group + 1) <= rows.count).then_some(())?;
        }
        Some(single)
    }

    /// `None` unless the term has a deviance from data as a factor, and gets shorter.
    pub fn deviance(rows: &'r Rows<'r>, term: &Term) -> Option<SingleTerm<'r>> {
        let argument = |factor: Value| match *rows.program.op(factor) {
            Op::Unary(Unary::ExpExcess, x) if rows.is_inside(x) => Some(x),
            _ => None,
        };
        let mut term = term.clone();
        let at = term.factors.iter().position(|&x| argument(x).is_some())?;
        let all = rows.terms(argument(term.factors.remove(at))?, true);
        let (shifts, parts): (Vec<Term>, Vec<Term>) =
            all.into_iter().partition(|part| part.factors.is_empty());
        if shifts.is_empty() {
            return None;
        }
        let roots = parts
            .iter()
            .flat_map(|part| part.factors.iter().chain(&part.data));
        let mut single = SingleTerm::new(rows, term, &roots.copied().collect::<Vec<_>>())?;
        let mut points = Vec::new();
        for trip in 0..rows.count {
            let (group, weight) = single.place(rows, trip)?;
            let shift: f64 = shifts.iter().map(|part| rows.coefficient(part, trip)).sum();
            points.extend((weight != 0.0).then_some((group, weight, shift)));
        }
        let sign = points.first()?.1.signum();
        let suits = |&(_, weight, shift): &(_, f64, f64)| sign * weight > 0.0 && shift.is_finite();
        if !points.iter().all(suits) {
            return None;
        }
        let count = single.groups.count();
        let sums = |op: Unary, centres: &[f64]| {
            let mut sums = vec![0.0; count];
            for &(group, weight, shift) in &points {
                sums[group] += weight * op.apply(shift - centres[group]);
            }
            sums
        };
        // Start from the largest c, so that nothing overflows. A second round corrects the
        // rounding.
        let mut centres = vec![f64::MIN; count];
        points
            .iter()
            .for_each(|&(group, _, shift)| centres[group] = shift.max(centres[group]));
        for _ in 0..2 {
            let excesses = sums(Unary::Expm1, &centres);
            for ((centre, excess), &weight) in centres.iter_mut().zip(excesses).zip(&single.weights)
            {
                *centre = if weight == 0.0 {
                    0.0
                } else {
                    *centre + (excess / weight).ln_1p()
                };
            }
        }
        let spreads = sums(Unary::ExpExcess, &centres);
        spreads.iter().all(|x| x.is_finite()).then_some(SingleTerm {
            deviance: Some(Deviance {
                parts,
                centres,
                spreads,
            }),
            ..single
        })
    }

    fn new(rows: &'r Rows<'r>, term: Term, more_roots: &[Value]) -> Option<SingleTerm<'r>> {
        let groups = Groups::new(rows, &[&term.factors, more_roots].concat());
        let is_stored = groups.needed.iter().any(|&value| rows.is_stored(value));
        (!is_stored).then_some(SingleTerm {
            term,
            groups,
            weights: Vec::new(),
            deviance: None,
        })
    }

    /// Adds a trip to its group, and returns that and the trip's weight.
    fn place(&mut self, rows: &Rows, trip: usize) -> Option<(usize, f64)> {
        let (group, weight) = (self.groups.place(trip)?, rows.coefficient(&self.term, trip));
        self.weights.resize(self.groups.count(), 0.0);
        self.weights[group] += weight;
        Some((group, weight))
    }

    /// Adds the sum to what `statement` adds to.
    pub fn write(self, pass: &mut Compressor, rows: &Rows, statement: &Statement) {
        let trip = pass.open(rows, &self.groups, &Vec::from_iter(0..self.groups.count()));
        (self.groups.needed.iter()).for_each(|&value| pass.0.compute(value));
        let product = self.term.product();
        let mut weight = pass.0.out.look_up(self.weights, trip);
        if let Some(deviance) = self.deviance {
            let mut argument = pass.0.out.look_up(deviance.centres, trip);
            for part in deviance.parts {
                let factors = [&part.factors[..], &part.data].concat();
                let part = pass.product(part.product(), part.sign, &factors);
                argument = pass.0.out.add(argument, part);
            }
            let out = &mut pass.0.out;
            let excess = out.unary(Unary::ExpExcess, argument);
            let spread = out.look_up(deviance.spreads, trip);
            let between = out.binary(product, excess, weight);
            weight = out.add(between, spread);
        }
        let factors = pass.product(product, 1.0, &self.term.factors);
        let sum = pass.0.out.binary(product, factors, weight);
        pass.add(statement, sum);
        pass.0.out.close();
    }
}

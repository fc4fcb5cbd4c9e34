//! Shrinks a sum of squares of linear forms, |A p|², where A is data and p varies.
//!
//! With A = QR it is |R p|², and R has no more rows than p has elements. Unlike the normal
//! equations, this does not square the condition number. Elements of p that depend on the row's
//! key, like a group's intercept, get a triangular factor for each key. What is left of each row is
//! then rotated into one factor that all keys share.

use super::Compressor;
use super::rows::{Groups, MAX_NUMBERS, Rows, Term};
use crate::primitive::Binary;
use crate::program::*;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// Rows are factorised in blocks of this many, to limit the accumulation of rounding errors.
const BLOCK: usize = 1024;

pub struct Squares<'r> {
    sign: f64,
    /// The factors outside the square, and those inside it that all columns have.
    outer: Vec<Value>,
    common: Vec<Value>,
    /// The other factors of each element of p. The first `own` depend on the key.
    columns: Vec<Vec<Value>>,
    own: usize,
    groups: Groups<'r>,
    /// `[group][own row][column]`, and `[row][column after the own]`.
    by_group: Vec<f64>,
    shared: Vec<f64>,
}

impl<'r> Squares<'r> {
    /// `None` unless the term is such a sum, and gets shorter.
    pub fn of(rows: &'r Rows<'r>, term: &Term) -> Option<Squares<'r>> {
        let root = |factor: Value| match *rows.program.op(factor) {
            Op::Binary(Binary::Mul, x, y) if x == y && rows.is_inside(x) => Some(x),
            _ => None,
        };
        let mut outer = term.factors.clone();
        let form = root(outer.remove(outer.iter().position(|&x| root(x).is_some())?))?;
        let mut columns = BTreeMap::<_, Vec<Term>>::new();
        for mut part in rows.terms(form, true) {
            if part.absorbs_zero || term.absorbs_zero {
                return None;
            }
            part.factors.sort_unstable();
            // The column of data alone comes last, and so ends up as the residual's length.
            let mut factors = part.factors.iter().chain(&outer);
            let is_shared = !factors.any(|&x| rows.is_inside(x));
            let order = (is_shared, Reverse(part.factors.len()), part.factors.clone());
            columns.entry(order).or_default().push(part);
        }
        let own = columns.keys().filter(|(is_shared, ..)| !is_shared).count();
        let (mut columns, parts): (Vec<Vec<Value>>, Vec<Vec<Term>>) = (columns
            .into_iter()
            .map(|((.., factors), parts)| (factors, parts)))
        .unzip();
        let groups = Groups::new(rows, &[columns.concat(), outer.clone()].concat());
        if groups.needed.iter().any(|&value| rows.is_stored(value)) {
            return None;
        }
        let common = take_common(&mut columns);
        let mut squares = Squares {
            sign: 0.0,
            outer,
            common,
            columns,
            own,
            groups,
            by_group: Vec::new(),
            shared: Vec::new(),
        };
        squares.factorise(rows, term, &parts)?;
        let kept = squares.filled_rows(true).count() + squares.filled_rows(false).count();
        let mut entries = squares.by_group.iter().chain(&squares.shared);
        let is_finite = entries.all(|x| x.is_finite());
        (is_finite && rows.is_worthwhile(kept)).then_some(squares)
    }

    fn factorise(&mut self, rows: &Rows, term: &Term, parts: &[Vec<Term>]) -> Option<()> {
        let (width, rest) = (parts.len(), parts.len() - self.own);
        let (mut row, mut block) = (vec![0.0; width], vec![0.0; rest * rest]);
        self.shared = block.clone();
        for trip in 0..rows.count {
            let (weight, group) = (rows.coefficient(term, trip), self.groups.place(trip)?);
            if self.sign == 0.0 && weight != 0.0 {
                self.sign = weight.signum();
            }
            let size = self.groups.count() * self.own * width;
            if self.sign * weight < 0.0 || size > MAX_NUMBERS {
                return None;
            }
            for (x, parts) in row.iter_mut().zip(parts) {
                let entry: f64 = parts.iter().map(|part| rows.coefficient(part, trip)).sum();
                *x = weight.abs().sqrt() * entry;
            }
            self.by_group.resize(size, 0.0);
            let triangle = &mut self.by_group[group * self.own * width..][..self.own * width];
            rotate_into(triangle, &mut row);
            if rest > 0 {
                rotate_into(&mut block, &mut row[self.own..]);
                if (trip + 1) % BLOCK == 0 || trip + 1 == rows.count {
                    block
                        .chunks_mut(rest)
                        .for_each(|row| rotate_into(&mut self.shared, row));
                }
            }
        }
        Some(())
    }

    /// The rows of R that are not zero, with their numbers: the groups', or else the shared.
    fn filled_rows(&self, own: bool) -> impl Iterator<Item = (usize, &[f64])> {
        let rows = match own {
            true => self.by_group.chunks(self.columns.len()),
            false => self.shared.chunks((self.columns.len() - self.own).max(1)),
        };
        rows.enumerate()
            .filter(|(_, row)| row.iter().any(|&x| x != 0.0))
    }

    /// Adds the sum to what `statement` adds to.
    pub fn write(&self, pass: &mut Compressor, rows: &Rows, statement: &Statement) {
        for own in [true, false] {
            let (groups, table): (Vec<usize>, Vec<&[f64]>) = (self
                .filled_rows(own)
                .map(|(at, row)| (if own { at / self.own } else { 0 }, row)))
            .unzip();
            let Some(first) = table.first() else { continue };
            let trip = pass.open(rows, &self.groups, &groups);
            if own {
                // Values are numbered in the order of their definitions.
                for &value in &self.groups.needed {
                    pass.0.compute(value);
                }
            }
            let mut form = pass.0.out.constant(0.0);
            let columns = &self.columns[self.columns.len() - first.len()..];
            for (at, factors) in columns.iter().enumerate() {
                let (factors, out) = (pass.product(Binary::Mul, 1.0, factors), &mut pass.0.out);
                let coefficient = out.look_up(table.iter().map(|row| row[at]).collect(), trip);
                if out.as_constant(coefficient) != Some(0.0) {
                    let part = out.mul(factors, coefficient);
                    form = out.add(form, part);
                }
            }
            let common = pass.product(Binary::Mul, 1.0, &self.common);
            let outer = pass.product(Binary::Mul, self.sign, &self.outer);
            let out = &mut pass.0.out;
            let form = out.mul(form, common);
            let square = out.mul(form, form);
            let term = out.mul(square, outer);
            pass.add(statement, term);
            pass.0.out.close();
        }
    }
}

/// Removes the factors that every column has.
fn take_common(columns: &mut [Vec<Value>]) -> Vec<Value> {
    let mut common = columns[0].clone();
    common.retain(|factor| {
        let find = |column: &Vec<Value>| column.iter().position(|x| x == factor);
        let places: Option<Vec<usize>> = columns.iter().map(find).collect();
        (columns.iter_mut().zip(places.iter().flatten()))
            .for_each(|(column, &at)| _ = column.remove(at));
        places.is_some()
    });
    common
}

/// Zeroes one leading element of `row` against each row of the triangle, by Givens rotations.
fn rotate_into(triangle: &mut [f64], row: &mut [f64]) {
    for (at, upper) in triangle.chunks_mut(row.len()).enumerate() {
        if row[at] != 0.0 {
            let length = upper[at].hypot(row[at]);
            let (cosine, sine) = (upper[at] / length, row[at] / length);
            for (p, q) in upper[at..].iter_mut().zip(&mut row[at..]) {
                (*p, *q) = (cosine * *p + sine * *q, cosine * *q - sine * *p);
            }
            row[at] = 0.0;
        }
    }
}

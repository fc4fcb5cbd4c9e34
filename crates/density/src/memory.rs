//! Where the elements of a lockstep program's arrays lie. Both lockstep executors use it.

use super::primitive::{Binary, Unary};
use super::program::*;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

/// base + Σ weight · value, where each value is a counter or an element of integer data.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Affine {
    pub base: i64,
    pub terms: BTreeMap<Value, i64>,
}

impl Affine {
    /// Whether it changes with `counter`.
    pub fn depends_on(&self, counter: Value) -> bool {
        self.terms.get(&counter).is_some_and(|&step| step != 0)
    }
}

impl Program {
    /// An index, trip count or condition.
    pub(super) fn affine(&self, value: Value) -> Affine {
        let mut sum = Affine::default();
        self.add_affine(&mut sum, value, 1);
        sum
    }

    /// The offset of an element, in a memory where its array begins at `start`.
    pub(super) fn address(&self, place: &Place, start: usize) -> Affine {
        let array = self.array(place.array);
        let strides = match array.role {
            Role::Local => row_major_strides(&array.extents),
            _ => array.strides.clone(),
        };
        let mut sum = Affine {
            base: start as i64,
            ..Affine::default()
        };
        for (&index, stride) in place.index.iter().zip(strides) {
            self.add_affine(&mut sum, index, stride as i64);
        }
        sum
    }

    /// Executors compute indices modulo 2³², which is exact when the result is in range.
    fn add_affine(&self, sum: &mut Affine, value: Value, weight: i64) {
        let times = |factor: f64| weight.wrapping_mul(factor as i64);
        match *self.op(value) {
            Op::Constant(bits) => sum.base = sum.base.wrapping_add(times(f64::from_bits(bits))),
            Op::Unary(Unary::Neg, x) => self.add_affine(sum, x, times(-1.0)),
            Op::Binary(Binary::Mul, x, y) if let Some(factor) = self.constant(y) => {
                self.add_affine(sum, x, times(factor));
            }
            Op::Binary(op @ (Binary::Add | Binary::Sub), x, y) => {
                self.add_affine(sum, x, weight);
                self.add_affine(sum, y, times(if op == Binary::Add { 1.0 } else { -1.0 }));
            }
            _ => {
                let total = sum.terms.entry(value).or_default();
                *total = total.wrapping_add(weight);
            }
        }
    }

    /// Which elements of data serve as indices, trip counts or conditions.
    pub(super) fn control_loads(&self) -> Per<Value, bool> {
        let mut is_control = self.per_value(false);
        super::walk::visit(&self.body, &mut |statement| {
            for &value in self.controls(statement) {
                (self.affine(value).terms.keys()).for_each(|&term| is_control[term] = true);
            }
        });
        is_control
    }
}

/// The data of several programs, with each array stored once for each way it is used.
#[derive(Default)]
pub struct Tables {
    pub reals: Vec<f64>,
    pub wholes: Vec<i32>,
    /// By the address of the array's numbers, which the entry keeps alive, and by its use.
    starts: HashMap<(usize, Use), Entry>,
}

type Entry = (usize, Arc<[f64]>);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Use {
    Whole,
    Real,
    Negated,
}

impl Tables {
    /// The offset of an element of data: in `wholes` for [`Use::Whole`], else in `reals`.
    pub(super) fn address(&mut self, program: &Program, place: &Place, way: Use) -> Affine {
        let Role::Data(numbers) = &program.array(place.array).role else {
            unreachable!("every fixed array is data by now");
        };
        let entry = self.starts.entry((numbers.as_ptr() as usize, way));
        let (start, _) = entry.or_insert_with(|| {
            let start = match way {
                Use::Whole => self.wholes.len(),
                Use::Real | Use::Negated => self.reals.len(),
            };
            match way {
                Use::Whole => self.wholes.extend(numbers.iter().map(|&x| x as i32)),
                Use::Real => self.reals.extend_from_slice(numbers),
                Use::Negated => self.reals.extend(numbers.iter().map(|&x| -x)),
            }
            (start, numbers.clone())
        });
        program.address(place, *start)
    }
}

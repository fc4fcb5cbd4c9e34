//! The program form: scalar operations in single-assignment form, arrays, loops and branches.
//!
//! Every value is an f64, integers and truth values (zero is false) included. A value is visible
//! from its `Let` to the end of that block, and is never reassigned; whatever changes lives in an
//! array, and a mutable scalar is an array with no dimensions. Indices count from zero. A *trip* is
//! one iteration of a loop.
//!
//! A value *varies* if it depends on the input, and is *fixed* otherwise. The reference
//! executor runs any program. The lockstep executors need every index, size and loop bound
//! to be fixed, so that all chains take the same path. A branch that varies becomes a mask.

pub(crate) mod ode;

use super::matrix::Matrix;
use super::primitive::{Binary, Procedure, Random, Unary};
use manychain_base::Interrupt;
use ode::{BoundedOde, Ode};
use smallvec::{SmallVec, smallvec};
use std::sync::Arc;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Value(pub(super) u32);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ArrayId(pub(super) u32);

/// A place in the source. Only the front end knows what the number means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Site(pub u32);

/// A function from an input vector to a sum (the *target*) and an output vector.
#[derive(Clone, Debug, Default)]
pub struct Program {
    pub(super) values: Vec<Definition>,
    pub(super) arrays: Vec<Array>,
    pub(super) body: Block,
    /// Every executor stops when this is due.
    pub interrupt: Interrupt,
}

#[derive(Clone, Debug)]
pub(super) struct Definition {
    pub op: Op,
    pub site: Site,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Op {
    /// The bits of an f64. A constant needs no `Let`, and is visible everywhere.
    Constant(u64),
    /// Defined by its loop.
    Counter,
    /// Outside the array it gives NaN, so a load may run before the check of its index.
    Load(Place),
    Unary(Unary, Value),
    Binary(Binary, Value, Value),
    /// The second value if the first is not zero, else the third. Both are computed.
    Select(Value, Value, Value),
    Random(Random, Vec<Value>),
}

/// One element of an array.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub array: ArrayId,
    pub index: Vec<Value>,
}

/// A short list, of which the passes make very many.
pub(super) type Values = SmallVec<[Value; 4]>;

pub(super) type Block = Vec<Statement>;

#[derive(Clone, Debug)]
pub(super) enum Statement {
    Let(Value),
    /// Makes a local array of these extents, full of NaN, that lives to the end of the block.
    Declare(ArrayId, Vec<Value>),
    Store(Place, Value),
    /// Adds to an element.
    Add(Place, Value),
    /// Reads all of some local arrays, and writes all of the last.
    Call(Callee, Vec<ArrayId>, ArrayId),
    /// Adds to the target.
    Target(Value),
    /// A condition, its site, and the evidence that its message quotes. If the condition is zero,
    /// the input is outside the density's support, or the data is bad.
    Require(Value, Site, Vec<Value>),
    /// A counter that runs from zero, the trips, and the body.
    Loop(Value, Trips, Block),
    /// A condition, the arm for when it is not zero, and the other arm.
    If(Value, Block, Block),
}

#[derive(Clone, Debug)]
pub(super) enum Callee {
    Procedure(Procedure),
    /// Its arrays have constant extents, and are declared in the block of the call.
    Matrix(Matrix),
    /// No lockstep executor runs it.
    Ode(Arc<Ode>),
    /// Only shaders run it. Its arrays are declared in the block of the call.
    Bounded(Arc<BoundedOde>),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Trips {
    /// This many, or none if it is negative.
    Count(Value),
    /// For as long as this scalar is not zero. It is tested before each trip.
    While(ArrayId),
}

#[derive(Clone, Debug)]
pub struct Array {
    pub role: Role,
    /// For a local array, these are not known until its declaration has run.
    pub extents: Vec<usize>,
    /// How far apart neighbours along each dimension lie.
    pub strides: Vec<usize>,
    /// Whether every element is a whole number.
    pub whole: bool,
}

#[derive(Clone, Debug)]
pub enum Role {
    /// Read-only numbers, the same for all chains.
    Data(Arc<[f64]>),
    /// A read-only view of the input vector, from this offset.
    Input(usize),
    /// A view of the output vector, from this offset. The output starts at zero.
    Output(usize),
    Local,
}

impl Array {
    /// A row-major array.
    pub fn new(role: Role, extents: &[usize]) -> Array {
        let whole = match &role {
            Role::Data(values) => values.iter().all(|&x| is_whole(x)),
            _ => false,
        };
        Array {
            role,
            extents: extents.to_vec(),
            strides: row_major_strides(extents),
            whole,
        }
    }

    pub fn size(&self) -> usize {
        self.extents.iter().product()
    }

    /// Its rows and columns. A vector is one column.
    pub(super) fn shape(&self) -> [usize; 2] {
        [self.extents[0], self.extents.get(1).copied().unwrap_or(1)]
    }

    /// Where an element lies from the array's start, or `None` if it is outside.
    #[inline(always)]
    pub(super) fn offset(&self, index: impl Iterator<Item = f64>) -> Option<usize> {
        let mut offset = 0;
        for ((at, &extent), stride) in index.zip(&self.extents).zip(&self.strides) {
            if !(at >= 0.0 && at < extent as i64 as f64) {
                return None;
            }
            offset += at as i32 as usize * stride;
        }
        Some(offset)
    }
}

pub(super) fn row_major_strides(extents: &[usize]) -> Vec<usize> {
    (1..=extents.len())
        .map(|next| extents[next..].iter().product())
        .collect()
}

/// Whether `x` is a whole number that an i32 holds.
pub(super) fn is_whole(x: f64) -> bool {
    f64::from(x as i32) == x
}

impl Program {
    pub(super) fn op(&self, value: Value) -> &Op {
        &self.values[value.0 as usize].op
    }

    pub(super) fn array(&self, id: ArrayId) -> &Array {
        &self.arrays[id.0 as usize]
    }

    pub(super) fn constant(&self, value: Value) -> Option<f64> {
        match *self.op(value) {
            Op::Constant(bits) => Some(f64::from_bits(bits)),
            _ => None,
        }
    }

    pub(super) fn constant_trips(&self, trips: Trips) -> Option<usize> {
        match trips {
            Trips::Count(count) => self.constant(count).map(|count| count as usize),
            Trips::While(_) => None,
        }
    }
}

impl Op {
    pub(super) fn operands(&self) -> Values {
        match self {
            Op::Constant(_) | Op::Counter => Values::new(),
            Op::Load(place) => Values::from_slice(&place.index),
            Op::Unary(_, x) => smallvec![*x],
            Op::Binary(_, x, y) => smallvec![*x, *y],
            Op::Select(condition, x, y) => smallvec![*condition, *x, *y],
            Op::Random(_, arguments) => Values::from_slice(arguments),
        }
    }
}

/// A table with an entry for each value, or for each array, of one program.
#[derive(Clone, Debug)]
pub(super) struct Per<Key, T>(Vec<T>, std::marker::PhantomData<Key>);

impl Program {
    pub(super) fn per_value<T: Clone>(&self, initial: T) -> Per<Value, T> {
        Per(vec![initial; self.values.len()], Default::default())
    }

    pub(super) fn per_array<T: Clone>(&self, initial: T) -> Per<ArrayId, T> {
        Per(vec![initial; self.arrays.len()], Default::default())
    }
}

impl From<Value> for usize {
    #[inline(always)]
    fn from(value: Value) -> usize {
        value.0 as usize
    }
}

impl From<ArrayId> for usize {
    #[inline(always)]
    fn from(array: ArrayId) -> usize {
        array.0 as usize
    }
}

impl<Key: Into<usize>, T> std::ops::Index<Key> for Per<Key, T> {
    type Output = T;
    #[inline(always)]
    fn index(&self, key: Key) -> &T {
        &self.0[key.into()]
    }
}

impl<Key: Into<usize>, T> std::ops::IndexMut<Key> for Per<Key, T> {
    #[inline(always)]
    fn index_mut(&mut self, key: Key) -> &mut T {
        &mut self.0[key.into()]
    }
}

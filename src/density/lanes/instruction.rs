//! The instructions of the CPU executor.

use crate::density::primitive::{Binary, Unary};

/// One compiled program.
pub(super) struct Routine {
    pub instructions: Vec<Instruction>,
    pub outputs: usize,
    /// Rows of the workspace that it uses, input and output included.
    pub rows: usize,
    pub counters: usize,
}

/// A register for a whole number that all chains share. Register 0 is always zero.
pub(super) type Counter = u32;

/// base + stride · counter
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Offset {
    pub base: i32,
    pub stride: i32,
    pub counter: Counter,
}

impl Offset {
    pub fn fixed(base: usize) -> Offset {
        Offset {
            base: base as i32,
            stride: 0,
            counter: 0,
        }
    }
}

/// A row of the workspace.
pub(super) type Row = Offset;

/// An entry of the table of reals, the same for all chains, times a sign.
#[derive(Clone, Copy, Debug)]
pub(super) struct Scalar {
    pub offset: Offset,
    pub sign: f32,
}

/// The first row of each is where the result goes.
#[derive(Clone, Copy, Debug)]
pub(super) enum Instruction {
    Splat(Row, Scalar),
    SplatCounter(Row, Counter),
    /// x·a + b
    Affine(Row, Row, Scalar, Scalar),
    /// y + x·a. This and the next two make sums, regressions and their gradients.
    AddScaled1(Row, Row, [(Row, Scalar); 1]),
    AddScaled2(Row, Row, [(Row, Scalar); 2]),
    AddScaled3(Row, Row, [(Row, Scalar); 3]),
    /// x·y
    Product(Row, Row, Row),
    /// z + x·y
    AddProduct(Row, Row, Row, Row),
    /// z − x·y
    SubtractProduct(Row, Row, Row, Row),
    /// a / x
    Inverse(Row, Scalar, Row),
    Unary(Unary, Row, Row),
    Binary(Binary, Row, Row, Row),
    Select(Row, Row, Row, Row),
    /// Adds x·a to the target.
    Target(Row, Scalar),
    Require(Row),
    /// Reads the table of whole numbers.
    LookUp(Counter, Offset),
    /// Sets a counter to another plus an offset.
    Count(Counter, Counter, Offset),
    /// Starts a loop's counter at zero, or jumps past the loop if its limit is not above that.
    Enter {
        counter: Counter,
        limit: Counter,
        exit: u32,
    },
    /// Steps a loop's counter, and jumps back while it is below the limit.
    Repeat {
        counter: Counter,
        limit: Counter,
        start: u32,
    },
    JumpIfZero(Counter, u32),
}

//! The numbers of a masked batch, and the operations on them. All of it is inlined, to be compiled
//! for the instruction set of its caller.

use super::mask::{Mask, each, each_active, has, lanes_of};
use super::tape::{CONSTANT, Node, Slope, Tape};
use crate::primitive::{Binary, Unary};

/// A number for each chain, and their node on the tape.
#[derive(Clone, Copy)]
pub struct Entry<const N: usize> {
    pub numbers: [f64; N],
    pub node: Node,
    /// Whether it is known to be one constant for all chains, so that only lane 0 need be read.
    pub is_uniform: bool,
}

impl<const N: usize> Entry<N> {
    #[inline(always)]
    pub fn uniform(number: f64) -> Self {
        Entry {
            numbers: [number; N],
            node: CONSTANT,
            is_uniform: true,
        }
    }

    #[inline(always)]
    pub fn varying(numbers: [f64; N], node: Node) -> Self {
        Entry {
            numbers,
            node,
            is_uniform: false,
        }
    }

    #[inline(always)]
    pub fn mask(&self, holds: impl Fn(f64) -> bool) -> Mask {
        if self.is_uniform {
            return Mask::from(holds(self.numbers[0])) * ((1 << N) - 1);
        }
        let mut mask = 0;
        for (lane, &x) in self.numbers.iter().enumerate() {
            mask |= Mask::from(holds(x)) << lane;
        }
        mask
    }

    /// The number that all active chains have, if they agree.
    #[inline(always)]
    pub fn common(&self, active: Mask) -> Option<f64> {
        if self.is_uniform {
            return Some(self.numbers[0]);
        }
        let first = self.numbers[active.trailing_zeros() as usize % N];
        (active & self.mask(|x| x.to_bits() != first.to_bits()) == 0).then_some(first)
    }

    #[inline(always)]
    pub fn unary(&self, op: Unary, active: Mask, tape: &mut Tape<N>) -> Self {
        let x = &self.numbers;
        let numbers = match op {
            _ if self.is_uniform => return Entry::uniform(op.apply(x[0])),
            Unary::Detach => return Entry::varying(*x, CONSTANT),
            Unary::Floor => return Entry::varying(each(|lane| x[lane].floor()), CONSTANT),
            Unary::Neg => each(|lane| -x[lane]),
            Unary::Abs => each(|lane| x[lane].abs()),
            _ => each_active(active, |lane| op.apply(x[lane])),
        };
        let node = match op {
            _ if self.node == CONSTANT => CONSTANT,
            Unary::Neg => tape.record(self.node, Slope::Uniform(-1.0)),
            _ => {
                let slopes = each_active(active, |lane| op.slope(x[lane], numbers[lane]));
                tape.record(self.node, Slope::Each(&slopes))
            }
        };
        Entry::varying(numbers, node)
    }

    #[inline(always)]
    pub fn binary(&self, op: Binary, other: &Self, active: Mask, tape: &mut Tape<N>) -> Self {
        let (x, y) = (&self.numbers, &other.numbers);
        let numbers = match op {
            _ if self.is_uniform && other.is_uniform => {
                return Entry::uniform(op.apply(x[0], y[0]));
            }
            Binary::Add => each(|lane| x[lane] + y[lane]),
            Binary::Sub => each(|lane| x[lane] - y[lane]),
            Binary::Mul => each(|lane| x[lane] * y[lane]),
            Binary::Div => each(|lane| x[lane] / y[lane]),
            Binary::Less => each(|lane| f64::from(x[lane] < y[lane])),
            Binary::LessOrEqual => each(|lane| f64::from(x[lane] <= y[lane])),
            Binary::Equal => each(|lane| f64::from(x[lane] == y[lane])),
            Binary::MulOrZero => each(|lane| op.apply(x[lane], y[lane])),
            Binary::Pow | Binary::DigammaStep => {
                each_active(active, |lane| op.apply(x[lane], y[lane]))
            }
        };
        let operands = [self.node, other.node];
        let node = match op {
            _ if operands == [CONSTANT; 2] => CONSTANT,
            Binary::Less | Binary::LessOrEqual | Binary::Equal => CONSTANT,
            Binary::Add | Binary::Sub if other.node == CONSTANT => self.node,
            Binary::Add if self.node == CONSTANT => other.node,
            Binary::Add => tape.record_two(operands, Slope::Uniform(1.0), Slope::Uniform(1.0)),
            Binary::Sub => tape.record_two(operands, Slope::Uniform(1.0), Slope::Uniform(-1.0)),
            Binary::Mul | Binary::MulOrZero => {
                tape.record_two(operands, other.as_slope(), self.as_slope())
            }
            Binary::Div => {
                let in_x = each(|lane| 1.0 / y[lane]);
                let in_y = each(|lane| -numbers[lane] * in_x[lane]);
                tape.record_two(operands, Slope::Each(&in_x), Slope::Each(&in_y))
            }
            Binary::Pow | Binary::DigammaStep => {
                let (mut in_x, mut in_y) = ([0.0; N], [0.0; N]);
                for lane in lanes_of(active) {
                    [in_x[lane], in_y[lane]] = op.slopes(x[lane], y[lane], numbers[lane]);
                }
                tape.record_two(operands, Slope::Each(&in_x), Slope::Each(&in_y))
            }
        };
        Entry::varying(numbers, node)
    }

    /// `self` for the chains in `holds`, and `other` for the rest. Lanes outside `live` may get
    /// either.
    #[inline(always)]
    pub fn blend(&self, other: &Self, holds: Mask, live: Mask, tape: &mut Tape<N>) -> Self {
        match holds & live {
            0 => return *other,
            chosen if chosen == live => return *self,
            _ => {}
        }
        let mine = each(|lane| has(holds, lane).into());
        let operands = [self.node, other.node];
        let (x, y) = (&self.numbers, &other.numbers);
        let numbers = each(|lane| if mine[lane] != 0.0 { x[lane] } else { y[lane] });
        if self.node == other.node {
            return Entry::varying(numbers, self.node);
        }
        let rest = each(|lane| 1.0 - mine[lane]);
        let node = tape.record_two(operands, Slope::Each(&mine), Slope::Each(&rest));
        Entry::varying(numbers, node)
    }

    #[inline(always)]
    fn as_slope(&self) -> Slope<'_, N> {
        match self.is_uniform {
            true => Slope::Uniform(self.numbers[0]),
            false => Slope::Each(&self.numbers),
        }
    }
}

//! A gang's numbers, and the operations on them. All of it is inlined, to be compiled for the
//! instruction set of its caller.

use super::tape::{CONSTANT, Node, Slope, Tape};
use crate::primitive::{Binary, Unary};

/// A bit for each chain.
pub type Mask = u32;

#[inline(always)]
pub fn has(mask: Mask, lane: usize) -> bool {
    mask >> lane & 1 == 1
}

/// The lanes of a mask, from the first.
#[inline(always)]
pub fn members(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then_some(mask.trailing_zeros() as usize);
        mask &= mask.wrapping_sub(1);
        lane
    })
}

#[inline(always)]
pub fn each<const N: usize>(mut number: impl FnMut(usize) -> f64) -> [f64; N] {
    let mut numbers = [0.0; N];
    for (lane, to) in numbers.iter_mut().enumerate() {
        *to = number(lane);
    }
    numbers
}

/// A number for each chain, and their place on the tape.
#[derive(Clone, Copy)]
pub struct Entry<const N: usize> {
    pub numbers: [f64; N],
    pub node: Node,
    /// Whether it is known to be one constant for all chains, so that the first lane will do.
    pub is_shared: bool,
}

impl<const N: usize> Entry<N> {
    #[inline(always)]
    pub fn shared(number: f64) -> Self {
        Entry {
            numbers: [number; N],
            node: CONSTANT,
            is_shared: true,
        }
    }

    #[inline(always)]
    pub fn varying(numbers: [f64; N], node: Node) -> Self {
        Entry {
            numbers,
            node,
            is_shared: false,
        }
    }

    #[inline(always)]
    pub fn mask(&self, holds: impl Fn(f64) -> bool) -> Mask {
        if self.is_shared {
            return Mask::from(holds(self.numbers[0])) * ((1 << N) - 1);
        }
        let mut mask = 0;
        for (lane, &x) in self.numbers.iter().enumerate() {
            mask |= Mask::from(holds(x)) << lane;
        }
        mask
    }

    /// The number that all the chains here have, if they agree.
    #[inline(always)]
    pub fn common(&self, here: Mask) -> Option<f64> {
        if self.is_shared {
            return Some(self.numbers[0]);
        }
        let first = self.numbers[here.trailing_zeros() as usize % N];
        (here & self.mask(|x| x.to_bits() != first.to_bits()) == 0).then_some(first)
    }

    #[inline(always)]
    pub fn unary(&self, op: Unary, here: Mask, tape: &mut Tape<N>) -> Self {
        let x = &self.numbers;
        let numbers = match op {
            _ if self.is_shared => return Entry::shared(op.apply(x[0])),
            Unary::Detach => return Entry::varying(*x, CONSTANT),
            Unary::Floor => return Entry::varying(each(|lane| x[lane].floor()), CONSTANT),
            Unary::Neg => each(|lane| -x[lane]),
            Unary::Abs => each(|lane| x[lane].abs()),
            _ => where_needed(here, |lane| op.apply(x[lane])),
        };
        let node = match op {
            _ if self.node == CONSTANT => CONSTANT,
            Unary::Neg => tape.record(self.node, Slope::Shared(-1.0)),
            _ => {
                let slopes = where_needed(here, |lane| op.slope(x[lane], numbers[lane]));
                tape.record(self.node, Slope::Each(&slopes))
            }
        };
        Entry::varying(numbers, node)
    }

    #[inline(always)]
    pub fn binary(&self, op: Binary, other: &Self, here: Mask, tape: &mut Tape<N>) -> Self {
        let (x, y) = (&self.numbers, &other.numbers);
        let numbers = match op {
            _ if self.is_shared && other.is_shared => return Entry::shared(op.apply(x[0], y[0])),
            Binary::Add => each(|lane| x[lane] + y[lane]),
            Binary::Sub => each(|lane| x[lane] - y[lane]),
            Binary::Mul => each(|lane| x[lane] * y[lane]),
            Binary::Div => each(|lane| x[lane] / y[lane]),
            Binary::Less => each(|lane| f64::from(x[lane] < y[lane])),
            Binary::LessOrEqual => each(|lane| f64::from(x[lane] <= y[lane])),
            Binary::Equal => each(|lane| f64::from(x[lane] == y[lane])),
            Binary::MulOrZero => each(|lane| op.apply(x[lane], y[lane])),
            Binary::Pow | Binary::DigammaStep => {
                where_needed(here, |lane| op.apply(x[lane], y[lane]))
            }
        };
        let operands = [self.node, other.node];
        let node = match op {
            _ if operands == [CONSTANT; 2] => CONSTANT,
            Binary::Less | Binary::LessOrEqual | Binary::Equal => CONSTANT,
            Binary::Add | Binary::Sub if other.node == CONSTANT => self.node,
            Binary::Add if self.node == CONSTANT => other.node,
            Binary::Add => tape.record_two(operands, Slope::Shared(1.0), Slope::Shared(1.0)),
            Binary::Sub => tape.record_two(operands, Slope::Shared(1.0), Slope::Shared(-1.0)),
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
                for lane in members(here) {
                    [in_x[lane], in_y[lane]] = op.slopes(x[lane], y[lane], numbers[lane]);
                }
                tape.record_two(operands, Slope::Each(&in_x), Slope::Each(&in_y))
            }
        };
        Entry::varying(numbers, node)
    }

    /// This for the chains in `holds`, and the other for the rest that `matter`.
    #[inline(always)]
    pub fn or(&self, other: &Self, holds: Mask, matter: Mask, tape: &mut Tape<N>) -> Self {
        match holds & matter {
            0 => return *other,
            chosen if chosen == matter => return *self,
            _ => {}
        }
        let (mine, operands) = (
            each(|lane| has(holds, lane).into()),
            [self.node, other.node],
        );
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
        match self.is_shared {
            true => Slope::Shared(self.numbers[0]),
            false => Slope::Each(&self.numbers),
        }
    }
}

/// For functions that cost too much to compute for chains that are elsewhere.
#[inline(always)]
pub fn where_needed<const N: usize>(here: Mask, mut number: impl FnMut(usize) -> f64) -> [f64; N] {
    let mut numbers = [0.0; N];
    for lane in members(here) {
        numbers[lane] = number(lane);
    }
    numbers
}

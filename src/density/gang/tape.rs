//! Records each operation on a number that depends on the input, and plays that back in reverse.

use super::{Entry, Mask, has};
use crate::density::primitive::Binary;
use std::array::from_fn;

/// A place on the tape. The first stands for all constants, and the input follows it.
pub type Node = u32;
pub const CONSTANT: Node = 0;

#[derive(Default)]
pub struct Tape<const N: usize> {
    /// For each node, its two operands and its slopes in them.
    entries: Vec<([Node; 2], [[f64; N]; 2])>,
    inputs: usize,
    terms: Vec<(Node, Mask)>,
    adjoints: Vec<[f64; N]>,
}

impl<const N: usize> Tape<N> {
    pub fn start(&mut self, inputs: usize) {
        self.inputs = inputs;
        self.terms.clear();
        self.entries.clear();
        self.entries
            .resize(1 + inputs, ([CONSTANT; 2], [[0.0; N]; 2]));
    }

    /// Several chains part long before one alone would run out of memory.
    pub fn is_full(&self) -> bool {
        self.entries.len() > if N == 1 { 1 << 27 } else { (1 << 23) / N }
    }

    pub fn add_term(&mut self, node: Node, chains: Mask) {
        if node != CONSTANT {
            self.terms.push((node, chains));
        }
    }

    #[inline(always)]
    pub fn record(&mut self, operands: [Node; 2], slopes: impl Fn(usize) -> [f64; 2]) -> Node {
        if operands == [CONSTANT; 2] {
            return CONSTANT;
        }
        let mut sides = [[0.0; N]; 2];
        (0..N).for_each(|lane| [sides[0][lane], sides[1][lane]] = slopes(lane));
        self.entries.push((operands, sides));
        self.entries.len() as Node - 1
    }

    #[inline(always)]
    pub(super) fn binary(&mut self, op: Binary, x: &Entry<N>, y: &Entry<N>) -> Entry<N> {
        let mut numbers = [0.0; N];
        (0..N).for_each(|lane| numbers[lane] = op.apply(x.numbers[lane], y.numbers[lane]));
        let operands = if op.is_comparison() {
            [CONSTANT; 2]
        } else {
            [x.node, y.node]
        };
        let node = self.record(operands, |lane| {
            op.slopes(x.numbers[lane], y.numbers[lane], numbers[lane])
        });
        Entry { numbers, node }
    }

    /// `x` for the chains in `holds`, and `y` for the others that `matter`.
    #[inline(always)]
    pub(super) fn select(
        &mut self,
        holds: Mask,
        matter: Mask,
        x: &Entry<N>,
        y: &Entry<N>,
    ) -> Entry<N> {
        match holds & matter {
            0 => *y,
            chosen if chosen == matter => *x,
            _ => Entry {
                numbers: from_fn(|lane| if has(holds, lane) { x } else { y }.numbers[lane]),
                node: self.record([x.node, y.node], |lane| {
                    [has(holds, lane), !has(holds, lane)].map(f64::from)
                }),
            },
        }
    }

    /// The slope of the sum of the terms in each input.
    pub fn gradient(&mut self) -> &[[f64; N]] {
        let adjoints = &mut self.adjoints;
        adjoints.clear();
        adjoints.resize(self.entries.len(), [0.0; N]);
        for &(node, chains) in &self.terms {
            (0..N).for_each(|lane| adjoints[node as usize][lane] += f64::from(has(chains, lane)));
        }
        for (node, (operands, slopes)) in
            self.entries.iter().enumerate().skip(1 + self.inputs).rev()
        {
            let adjoint = adjoints[node];
            for (&operand, slopes) in operands
                .iter()
                .zip(slopes)
                .filter(|&(&operand, _)| operand != CONSTANT)
            {
                for ((sum, &slope), adjoint) in adjoints[operand as usize]
                    .iter_mut()
                    .zip(slopes)
                    .zip(adjoint)
                {
                    // What a chain computed and did not use may have any slope.
                    *sum += if (adjoint == 0.0) | (slope == 0.0) {
                        0.0
                    } else {
                        adjoint * slope
                    };
                }
            }
        }
        &adjoints[1..][..self.inputs]
    }
}

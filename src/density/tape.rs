//! Reverse-mode differentiation of any program at one point: it watches a run of the reference
//! executor, records each operation on a number that depends on the input, and plays that back.

use super::program::*;
use super::reference::{Failure, Machine, Observer};

/// A place on the tape. The first stands for all constants, and the input follows it.
type Node = u32;
const CONSTANT: Node = 0;

pub(super) struct Tape<'p> {
    program: &'p Program,
    numbers: Per<Value, f64>,
    nodes: Per<Value, Node>,
    cells: Per<ArrayId, Vec<Node>>,
    /// The node of the element that was read last.
    loaded: Node,
    /// For each node, its two operands and its slopes in them.
    entries: Vec<([Node; 2], [f64; 2])>,
    terms: Vec<Node>,
    adjoints: Vec<f64>,
}

impl<'p> Tape<'p> {
    pub fn new(program: &'p Program) -> Tape<'p> {
        let mut numbers = program.per_value(0.0);
        for value in (0..program.values.len() as u32).map(Value) {
            numbers[value] = program.constant(value).unwrap_or(0.0);
        }
        Tape {
            program,
            numbers,
            nodes: program.per_value(CONSTANT),
            cells: program.per_array(Vec::new()),
            loaded: CONSTANT,
            entries: Vec::new(),
            terms: Vec::new(),
            adjoints: Vec::new(),
        }
    }

    /// Fills `gradient` and returns the target.
    pub fn run(
        &mut self,
        machine: &mut Machine,
        input: &[f64],
        gradient: &mut [f64],
    ) -> Result<f64, Failure> {
        self.terms.clear();
        self.entries.clear();
        self.entries.resize(1 + input.len(), Default::default());
        let target = machine.run_observed(input, &mut [], self)?;
        let adjoints = &mut self.adjoints;
        adjoints.clear();
        adjoints.resize(self.entries.len(), 0.0);
        (self.terms.iter()).for_each(|&term| adjoints[term as usize] += 1.0);
        for (node, (operands, slopes)) in
            self.entries.iter().enumerate().skip(1 + input.len()).rev()
        {
            let adjoint = adjoints[node];
            // What was computed and not used may have any slope.
            if adjoint != 0.0 {
                adjoints[operands[0] as usize] += adjoint * slopes[0];
                adjoints[operands[1] as usize] += adjoint * slopes[1];
            }
        }
        gradient.copy_from_slice(&adjoints[1..][..input.len()]);
        Ok(target)
    }

    #[inline(always)]
    fn record(
        &mut self,
        operands: [Node; 2],
        slopes: impl FnOnce(&Per<Value, f64>) -> [f64; 2],
    ) -> Node {
        if operands == [CONSTANT; 2] {
            return CONSTANT;
        }
        let slopes = slopes(&self.numbers);
        if slopes == [0.0; 2] {
            return CONSTANT;
        }
        self.entries.push((operands, slopes));
        self.entries.len() as Node - 1
    }
}

impl Observer for Tape<'_> {
    #[inline(always)]
    fn value(&mut self, value: Value, number: f64) {
        self.numbers[value] = number;
        self.nodes[value] = match *self.program.op(value) {
            Op::Load(_) => std::mem::take(&mut self.loaded),
            Op::Unary(op, x) => self.record([self.nodes[x], CONSTANT], |of| {
                [op.slope(of[x], number), 0.0]
            }),
            Op::Binary(op, x, y) => self.record([self.nodes[x], self.nodes[y]], |of| {
                op.slopes(of[x], of[y], number)
            }),
            Op::Select(test, x, y) => self.nodes[if self.numbers[test] != 0.0 { x } else { y }],
            Op::Constant(_) | Op::Counter | Op::Random(..) => CONSTANT,
        };
    }

    fn declare(&mut self, array: ArrayId, shape: &Array) {
        self.cells[array].clear();
        self.cells[array].resize(shape.size(), CONSTANT);
    }

    fn read(&mut self, array: ArrayId, offset: usize) {
        self.loaded = self.cells[array][offset];
    }

    fn read_input(&mut self, offset: usize) {
        self.loaded = 1 + offset as Node;
    }

    fn write(&mut self, array: ArrayId, offset: usize, value: Value, adding: bool) {
        let (before, node) = (std::mem::take(&mut self.loaded), self.nodes[value]);
        self.cells[array][offset] = match adding {
            true => self.record([before, node], |_| [1.0; 2]),
            false => node,
        };
    }

    fn target(&mut self, term: Value, _: f64) {
        self.terms.push(self.nodes[term]);
    }
}

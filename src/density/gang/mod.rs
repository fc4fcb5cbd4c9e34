//! Runs any program for a few chains at once, in f64, although they may take different paths.
//!
//! The gang goes wherever one of its chains does, and a mask says which of them are really there.
//! It gives up if they need different indices or sizes. A gang of one never does.

mod tape;

use super::primitive::{Binary, Unary};
use super::program::*;
use super::reference::{MOST_ELEMENTS, MOST_TRIPS, trip_weight};
use std::array::from_fn;
use tape::{CONSTANT, Node, Tape};

/// A bit for each chain.
type Mask = u32;

/// A number for each chain, and their place on the tape.
#[derive(Clone, Copy)]
struct Entry<const N: usize> {
    numbers: [f64; N],
    node: Node,
}

impl<const N: usize> Entry<N> {
    fn constant(number: f64) -> Self {
        Entry {
            numbers: [number; N],
            node: CONSTANT,
        }
    }

    fn mask(&self, holds: impl Fn(f64) -> bool) -> Mask {
        (0..N).fold(0, |mask, lane| {
            mask | Mask::from(holds(self.numbers[lane])) << lane
        })
    }
}

fn has(mask: Mask, lane: usize) -> bool {
    mask >> lane & 1 == 1
}

pub(super) struct Gang<'p, const N: usize> {
    program: &'p Program,
    /// Whether the output is the target's gradient.
    taped: bool,
    tape: Tape<N>,
    values: Per<Value, Entry<N>>,
    shapes: Vec<Array>,
    /// The elements of each local array, and the chains that declared it.
    locals: Per<ArrayId, (Vec<Entry<N>>, Mask)>,
    input: Vec<Entry<N>>,
    output: Vec<Entry<N>>,
    target: [f64; N],
    /// The chains that no requirement has rejected.
    alive: Mask,
    trips: u64,
}

impl<'p, const N: usize> Gang<'p, N> {
    pub fn new(program: &'p Program, taped: bool) -> Self {
        let mut values = program.per_value(Entry::constant(0.0));
        for value in (0..program.values.len() as u32).map(Value) {
            values[value] = Entry::constant(program.constant(value).unwrap_or(0.0));
        }
        Gang {
            program,
            taped,
            tape: Tape::default(),
            values,
            shapes: program.arrays.clone(),
            locals: program.per_array(Default::default()),
            input: Vec::new(),
            output: Vec::new(),
            target: [0.0; N],
            alive: 0,
            trips: 0,
        }
    }

    /// Fills `output` and returns the targets, or `None` if it gives up. A chain that is rejected
    /// gets −∞, and NaN for its output.
    pub fn run(&mut self, input: &[[f64; N]], output: &mut [[f64; N]]) -> Option<[f64; N]> {
        self.tape.start(input.len());
        let entry = |(&numbers, node)| Entry {
            numbers,
            node: if self.taped { node } else { CONSTANT },
        };
        self.input = input.iter().zip(CONSTANT + 1..).map(entry).collect();
        self.output = vec![Entry::constant(0.0); output.len()];
        self.alive =
            (self.input.iter()).fold((1 << N) - 1, |alive, x| alive & x.mask(f64::is_finite));
        (self.target, self.trips) = ([0.0; N], 0);
        self.block(&self.program.body, self.alive)?;
        let gradient = self.taped.then(|| self.tape.gradient());
        for (row, to) in output.iter_mut().enumerate() {
            let numbers = gradient.map_or(self.output[row].numbers, |gradient| gradient[row]);
            *to = from_fn(|lane| {
                if has(self.alive, lane) {
                    numbers[lane]
                } else {
                    f64::NAN
                }
            });
        }
        Some(from_fn(|lane| {
            if has(self.alive, lane) {
                self.target[lane]
            } else {
                f64::NEG_INFINITY
            }
        }))
    }

    fn block(&mut self, block: &Block, mut here: Mask) -> Option<()> {
        for statement in block {
            here &= self.alive;
            match statement {
                _ if here == 0 => break,
                Statement::Let(value) => self.values[*value] = self.evaluate(*value, here)?,
                Statement::Declare(array, extents) => self.declare(*array, extents, here)?,
                Statement::Store(place, value) => self.write(place, *value, false, here)?,
                Statement::Add(place, value) => self.write(place, *value, true, here)?,
                Statement::Target(term) => {
                    let term = &self.values[*term];
                    (0..N)
                        .filter(|&lane| has(here, lane))
                        .for_each(|lane| self.target[lane] += term.numbers[lane]);
                    self.tape.add_term(term.node, here);
                }
                Statement::Require { condition, .. } => {
                    self.alive &= !(here & self.values[*condition].mask(|x| x == 0.0))
                }
                Statement::Call(procedure, input, output) => {
                    for lane in (0..N).filter(|&lane| has(here, lane)) {
                        let column = |array: ArrayId| -> Vec<f64> {
                            self.locals[array]
                                .0
                                .iter()
                                .map(|x| x.numbers[lane])
                                .collect()
                        };
                        let mut results = column(*output);
                        procedure.apply(
                            &column(*input),
                            self.shapes[usize::from(*input)].extents[0],
                            &mut results,
                        );
                        (self.locals[*output].0.iter_mut().zip(results))
                            .for_each(|(to, x)| to.numbers[lane] = x);
                    }
                }
                Statement::Loop {
                    counter,
                    trips,
                    body,
                } => self.repeat(*counter, *trips, body, here)?,
                Statement::If {
                    condition,
                    then,
                    otherwise,
                } => {
                    let holds = self.values[*condition].mask(|x| x != 0.0);
                    self.block(then, here & holds)?;
                    self.block(otherwise, here & !holds)?;
                }
            }
        }
        Some(())
    }

    fn repeat(&mut self, counter: Value, trips: Trips, body: &Block, mut here: Mask) -> Option<()> {
        let mut trip = 0.0;
        loop {
            here &= self.alive
                & match trips {
                    Trips::Count(count) => self.values[count].mask(|count| trip < count),
                    Trips::While(flag) => self.locals[flag].0[0].mask(|x| x != 0.0),
                };
            self.trips += trip_weight(trips);
            if here == 0 {
                return Some(());
            } else if self.trips > MOST_TRIPS || self.tape.is_full() {
                return None;
            }
            self.values[counter] = Entry::constant(trip);
            self.block(body, here)?;
            trip += 1.0;
        }
    }

    #[inline(always)]
    fn evaluate(&mut self, value: Value, here: Mask) -> Option<Entry<N>> {
        Some(match *self.program.op(value) {
            Op::Load(ref place) => match (
                self.offset(place, here)?,
                &self.program.array(place.array).role,
            ) {
                (None, _) => Entry::constant(f64::NAN),
                (Some(at), Role::Data(numbers)) => Entry::constant(numbers[at]),
                (Some(at), Role::Input(start)) => self.input[start + at],
                (Some(at), Role::Output(start)) => self.output[start + at],
                (Some(at), Role::Local) => self.locals[place.array].0[at],
            },
            Op::Unary(op, x) => {
                let x = &self.values[x];
                let numbers: [f64; N] = from_fn(|lane| {
                    if has(here, lane) {
                        op.apply(x.numbers[lane])
                    } else {
                        0.0
                    }
                });
                let node = if matches!(op, Unary::Floor | Unary::Detach) {
                    CONSTANT
                } else {
                    x.node
                };
                let node = (self.tape).record([node, CONSTANT], |lane| {
                    [op.slope(x.numbers[lane], numbers[lane]), 0.0]
                });
                Entry { numbers, node }
            }
            // Naming the commonest operations gives each a loop of its own.
            Op::Binary(op, x, y) => match (op, &self.values[x], &self.values[y]) {
                (Binary::Add, x, y) => self.tape.binary(Binary::Add, x, y),
                (Binary::Sub, x, y) => self.tape.binary(Binary::Sub, x, y),
                (Binary::Mul, x, y) => self.tape.binary(Binary::Mul, x, y),
                (_, x, y) => self.tape.binary(op, x, y),
            },
            Op::Select(test, x, y) => {
                let holds = self.values[test].mask(|x| x != 0.0);
                self.tape
                    .select(holds, here, &self.values[x], &self.values[y])
            }
            Op::Constant(_) | Op::Counter | Op::Random(..) => {
                unreachable!("a density defines none of these")
            }
        })
    }

    /// The number that all the chains here have, if they agree.
    #[inline(always)]
    fn common(&self, value: Value, here: Mask) -> Option<f64> {
        let entry = &self.values[value];
        let first = entry.numbers[here.trailing_zeros() as usize % N];
        (here & entry.mask(|x| x.to_bits() != first.to_bits()) == 0).then_some(first)
    }

    /// The inner `None` is for an element outside its array.
    #[inline(always)]
    fn offset(&self, place: &Place, here: Mask) -> Option<Option<usize>> {
        let mut agree = true;
        let index = place.index.iter().map(|&at| {
            self.program
                .constant(at)
                .or_else(|| self.common(at, here))
                .unwrap_or_else(|| {
                    agree = false;
                    f64::NAN
                })
        });
        let offset = self.shapes[usize::from(place.array)].offset(index);
        agree.then_some(offset)
    }

    fn declare(&mut self, array: ArrayId, extents: &[Value], here: Mask) -> Option<()> {
        let mut size = 1.0;
        for (axis, &extent) in extents.iter().enumerate().rev() {
            let (extent, shape) = (
                self.common(extent, here)?,
                &mut self.shapes[usize::from(array)],
            );
            if !(extent >= 0.0 && size * extent <= (MOST_ELEMENTS / N) as f64) {
                return None;
            }
            shape.strides.resize(extents.len(), 0);
            (shape.extents[axis], shape.strides[axis]) = (extent as usize, size as usize);
            size *= extent;
        }
        let (cells, owners) = &mut self.locals[array];
        cells.clear();
        cells.resize(size as usize, Entry::constant(f64::NAN));
        *owners = here;
        Some(())
    }

    #[inline(always)]
    fn write(&mut self, place: &Place, value: Value, adding: bool, here: Mask) -> Option<()> {
        let at = self.offset(place, here)??;
        let (cell, owners) = match (
            &self.program.array(place.array).role,
            &mut self.locals[place.array],
        ) {
            (Role::Output(start), _) => (&mut self.output[start + at], Mask::MAX),
            (_, (cells, owners)) => (&mut cells[at], *owners),
        };
        let new = match adding {
            true => self.tape.binary(Binary::Add, cell, &self.values[value]),
            false => self.values[value],
        };
        *cell = self.tape.select(here, owners & self.alive, &new, cell);
        Some(())
    }
}

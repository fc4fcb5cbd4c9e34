//! Masked batches: runs any program for a few chains at once, in f64, even if their paths differ.
//!
//! The batch executes every statement that any of its chains reaches, under a mask of the active
//! chains. It fails if they need different array sizes, or read different elements that are on the
//! tape, which cannot happen in a batch of one. Each chain gets the same numbers as from the
//! reference executor, but for rounding in the function of an ODE.

mod entry;
mod mask;
mod matrix;
mod ode;
mod tape;

use super::meter::{MAX_WHILE_OPERATIONS_PER_DRAW, Meter};
use super::primitive::{Binary, Procedure};
use super::program::*;
use super::reference::MAX_ELEMENTS;
use entry::Entry;
use fearless_simd::{Level, Simd, dispatch};
use mask::{Mask, each_active, has, lanes_of};
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use tape::{CONSTANT, Tape};

/// The state of a masked batch of `N` chains.
pub struct MaskedBatch<'p, const N: usize> {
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
    meter: Meter<'p>,
    rngs: Vec<Xoshiro256PlusPlus>,
}

/// The offset of an element, for all active chains.
enum Offset {
    At(usize),
    Outside,
    Different,
}

impl<'p, const N: usize> MaskedBatch<'p, N> {
    pub fn new(program: &'p Program, taped: bool) -> Self {
        let mut values = program.per_value(Entry::uniform(0.0));
        for value in (0..program.values.len() as u32).map(Value) {
            values[value] = Entry::uniform(program.constant(value).unwrap_or(0.0));
        }
        MaskedBatch {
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
            meter: Meter::new(&program.interrupt, MAX_WHILE_OPERATIONS_PER_DRAW),
            rngs: Vec::new(),
        }
    }

    /// Seeds each chain. A program that makes random draws needs this before it runs.
    pub fn seed(&mut self, seeds: [u64; N]) {
        self.rngs = seeds.map(Xoshiro256PlusPlus::seed_from_u64).to_vec();
    }

    /// Fills `output` and returns the targets, or `None` if the chains must run one by one. A chain
    /// that is rejected, or whose loops pass a limit, gets −∞, and NaN for its output.
    pub fn run(&mut self, input: &[[f64; N]], output: &mut [[f64; N]]) -> Option<[f64; N]> {
        let all = (1 << N) - 1;
        if self.pass(input, output, all, self.taped).is_none() {
            // An endless loop fills the tape, and would do so again for each chain alone. A pass
            // without the tape shows which chains to leave out.
            (N > 1 && self.tape.is_full()).then_some(())?;
            self.pass(input, output, all, false)?;
            (self.alive != all).then_some(())?;
            self.pass(input, output, self.alive, true)?;
        }
        (output.iter_mut().zip(&self.output)).for_each(|(to, entry)| *to = entry.numbers);
        for lane in (0..N).filter(|&lane| !has(self.alive, lane)) {
            output.iter_mut().for_each(|row| row[lane] = f64::NAN);
            self.target[lane] = f64::NEG_INFINITY;
        }
        Some(self.target)
    }

    /// Runs some of the chains. It writes `output` only if it is `taped`.
    fn pass(
        &mut self,
        input: &[[f64; N]],
        output: &mut [[f64; N]],
        chains: Mask,
        taped: bool,
    ) -> Option<()> {
        self.tape.start(input.len());
        let node = |node| if taped { node } else { CONSTANT };
        let entries =
            (input.iter().zip(CONSTANT + 1..)).map(|(&x, at)| Entry::varying(x, node(at)));
        self.input = entries.collect();
        self.output = vec![Entry::uniform(0.0); if self.taped { 0 } else { output.len() }];
        self.alive = (self.input.iter()).fold(chains, |alive, x| alive & x.mask(f64::is_finite));
        self.target = [0.0; N];
        self.meter = Meter::new(&self.program.interrupt, MAX_WHILE_OPERATIONS_PER_DRAW);
        dispatch!(Level::new(), simd => {
            self.block(simd, &self.program.body, self.alive)?;
            if taped {
                output.copy_from_slice(self.tape.gradient());
            }
            Some(())
        })
    }

    #[inline(never)]
    fn block<S: Simd>(&mut self, simd: S, block: &Block, mut active: Mask) -> Option<()> {
        simd.vectorize(
            #[inline(always)]
            || {
                for statement in block {
                    active &= self.alive;
                    if active == 0 {
                        break;
                    }
                    self.statement(simd, statement, active)?;
                }
                Some(())
            },
        )
    }

    #[inline(always)]
    fn statement<S: Simd>(&mut self, simd: S, statement: &Statement, active: Mask) -> Option<()> {
        match statement {
            Statement::Let(value) => self.evaluate(*value, active)?,
            Statement::Declare(array, extents) => self.declare(*array, extents, active)?,
            Statement::Store(place, value) => self.write(place, *value, false, active)?,
            Statement::Add(place, value) => self.write(place, *value, true, active)?,
            Statement::Target(term) => {
                let term = &self.values[*term];
                lanes_of(active).for_each(|lane| self.target[lane] += term.numbers[lane]);
                self.tape.add_term(term.node, active);
            }
            Statement::Require(condition, ..) => {
                self.alive &= !(active & self.values[*condition].mask(|x| x == 0.0))
            }
            Statement::Call(Callee::Procedure(procedure), inputs, output) => {
                self.call(*procedure, inputs[0], *output, active)
            }
            Statement::Call(Callee::Matrix(op), operands, result) => {
                self.matrix(*op, operands, *result, active)?
            }
            Statement::Call(Callee::Ode(ode), operands, result) => {
                self.ode(ode, operands, *result, active)?
            }
            Statement::Call(Callee::Bounded(_), ..) => unreachable!("only shaders run this"),
            Statement::Loop(counter, trips, body) => {
                self.repeat(simd, *counter, *trips, body, active)?
            }
            Statement::If(condition, then, otherwise) => {
                let holds = self.values[*condition].mask(|x| x != 0.0);
                self.block(simd, then, active & holds)?;
                self.block(simd, otherwise, active & !holds)?;
            }
        }
        Some(())
    }

    fn call(&mut self, procedure: Procedure, input: ArrayId, output: ArrayId, active: Mask) {
        let size = self.shapes[usize::from(input)].extents[0];
        for lane in lanes_of(active) {
            let column =
                |array| Vec::from_iter(self.locals[array].0.iter().map(|x| x.numbers[lane]));
            let mut results = column(output);
            procedure.apply(&column(input), size, &mut results);
            for (to, x) in self.locals[output].0.iter_mut().zip(results) {
                (to.numbers[lane], to.is_uniform) = (x, false);
            }
        }
    }

    #[inline(always)]
    fn repeat<S: Simd>(
        &mut self,
        simd: S,
        counter: Value,
        trips: Trips,
        body: &Block,
        mut active: Mask,
    ) -> Option<()> {
        let (mut trip, is_while) = (0.0, matches!(trips, Trips::While(_)));
        if is_while {
            self.meter.enter_while();
        }
        loop {
            active &= self.alive
                & match trips {
                    Trips::Count(count) => self.values[count].mask(|count| trip < count),
                    Trips::While(flag) => self.locals[flag].0[0].mask(|x| x != 0.0),
                };
            if active != 0 && self.meter.trip(body, is_while).is_err() {
                self.alive &= !std::mem::take(&mut active);
            }
            if active == 0 {
                if is_while {
                    self.meter.leave_while();
                }
                return Some(());
            } else if self.tape.is_full() {
                return None;
            }
            self.values[counter] = Entry::uniform(trip);
            self.block(simd, body, active)?;
            trip += 1.0;
        }
    }

    /// Each arm stores its own result, which spares a copy.
    #[inline(always)]
    fn evaluate(&mut self, value: Value, active: Mask) -> Option<()> {
        let (values, tape) = (&mut self.values, &mut self.tape);
        match *self.program.op(value) {
            Op::Unary(op, x) => values[value] = values[x].unary(op, active, tape),
            Op::Binary(op, x, y) => values[value] = values[x].binary(op, &values[y], active, tape),
            Op::Select(test, x, y) => {
                let holds = values[test].mask(|x| x != 0.0);
                values[value] = values[x].blend(&values[y], holds, active, tape);
            }
            Op::Random(kind, ref arguments) => {
                let numbers = each_active(active, |lane| {
                    let mut given = [0.0; 2];
                    (given.iter_mut().zip(arguments))
                        .for_each(|(to, &x)| *to = values[x].numbers[lane]);
                    kind.draw(&given[..arguments.len()], &mut self.rngs[lane])
                });
                values[value] = Entry::varying(numbers, CONSTANT);
            }
            Op::Load(ref place) => match self.offset(place, active) {
                Offset::At(at) => self.values[value] = self.element(place.array, at),
                Offset::Outside => self.values[value] = Entry::uniform(f64::NAN),
                Offset::Different => self.values[value] = self.gather(place, active)?,
            },
            Op::Constant(_) | Op::Counter => unreachable!("these have no Let"),
        }
        Some(())
    }

    #[inline(always)]
    fn element(&self, array: ArrayId, at: usize) -> Entry<N> {
        match &self.program.array(array).role {
            Role::Data(numbers) => Entry::uniform(numbers[at]),
            Role::Input(start) => self.input[start + at],
            Role::Output(start) => self.output[start + at],
            Role::Local => self.locals[array].0[at],
        }
    }

    #[inline(never)]
    fn gather(&self, place: &Place, active: Mask) -> Option<Entry<N>> {
        let mut entry = Entry::varying([f64::NAN; N], CONSTANT);
        for lane in lanes_of(active) {
            if let Offset::At(at) = self.offset(place, 1 << lane) {
                let element = self.element(place.array, at);
                entry.numbers[lane] =
                    (element.node == CONSTANT).then_some(element.numbers[lane])?;
            }
        }
        Some(entry)
    }

    #[inline(always)]
    fn offset(&self, place: &Place, active: Mask) -> Offset {
        let (shape, mut offset) = (&self.shapes[usize::from(place.array)], 0);
        for ((&at, &extent), stride) in place.index.iter().zip(&shape.extents).zip(&shape.strides) {
            match self.values[at].common(active) {
                Some(at) if at >= 0.0 && at < extent as i64 as f64 => {
                    offset += at as i32 as usize * stride
                }
                Some(_) => return Offset::Outside,
                None => return Offset::Different,
            }
        }
        Offset::At(offset)
    }

    #[inline(always)]
    fn declare(&mut self, array: ArrayId, extents: &[Value], active: Mask) -> Option<()> {
        let (mut size, shape) = (1.0, &mut self.shapes[usize::from(array)]);
        shape.strides.resize(extents.len(), 0);
        for (axis, &extent) in extents.iter().enumerate().rev() {
            let extent = self.values[extent].common(active)?;
            if !(extent >= 0.0 && size * extent <= (MAX_ELEMENTS / N) as f64) {
                return None;
            }
            (shape.extents[axis], shape.strides[axis]) = (extent as usize, size as usize);
            size *= extent;
        }
        let (cells, owners) = &mut self.locals[array];
        cells.clear();
        cells.resize(size as usize, Entry::uniform(f64::NAN));
        *owners = active;
        Some(())
    }

    #[inline(always)]
    fn write(&mut self, place: &Place, value: Value, adding: bool, active: Mask) -> Option<()> {
        let at = match self.offset(place, active) {
            Offset::At(at) => at,
            Offset::Outside => return None,
            Offset::Different => return self.scatter(place, value, adding, active),
        };
        let role = &self.program.array(place.array).role;
        let (cell, owners) = match (role, &mut self.locals[place.array]) {
            (Role::Output(start), _) => (&mut self.output[start + at], Mask::MAX),
            (_, (cells, owners)) => (&mut cells[at], *owners),
        };
        let (given, live, tape) = (&self.values[value], owners & self.alive, &mut self.tape);
        match adding {
            true => {
                *cell = cell
                    .binary(Binary::Add, given, active, tape)
                    .blend(cell, active, live, tape)
            }
            false => *cell = given.blend(cell, active, live, tape),
        }
        Some(())
    }

    #[inline(never)]
    fn scatter(&mut self, place: &Place, value: Value, adding: bool, active: Mask) -> Option<()> {
        lanes_of(active).try_for_each(|lane| self.write(place, value, adding, 1 << lane))
    }
}

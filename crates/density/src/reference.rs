//! The reference executor: one point at a time, in f64, for any program.
//!
//! It defines what a program means. It also runs transformed data, explains failures, and gives the
//! passes a profile of one run.

use super::matrix::{Scalars, View};
use super::meter::{MAX_WHILE_OPERATIONS, MAX_WHILE_OPERATIONS_PER_DRAW, Meter};
use super::ode::{self, Ending, Problem};
use super::program::ode::{CONTROLS, Ode, STATE, TIMES, Variant};
use super::program::*;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;
use std::cell::Cell;
use std::sync::Arc;

pub use super::failure::{Cause, Failure};
pub use super::meter::MAX_TRIPS;

/// The most elements that one local array may hold.
pub const MAX_ELEMENTS: usize = 1 << 28;

/// The limit on a `while` loop in a run that only counts work.
const MAX_COUNTED_OPERATIONS: u64 = 1 << 24;

/// A value in the function of an ODE, as it is written, costs about this many times less on lanes
/// than one of a masked batch.
const COMPILED_SPEEDUP: usize = 8;

/// Sees each event of a run.
pub(super) trait Observer {
    fn value(&mut self, _value: Value, _number: f64) {}
    fn declare(&mut self, _array: ArrayId, _shape: &Array) {}
    fn read(&mut self, _array: ArrayId, _offset: usize) {}

    fn write(&mut self, _array: ArrayId, _offset: usize) {}
    fn read_outside(&mut self, _load: Value) {}
    fn target(&mut self, _term: Value, _number: f64) {}
    fn enter_loop(&mut self, _counter: Value) {}
    fn leave_loop(&mut self, _counter: Value, _trips: usize) {}
    /// Whether a failure of this condition ends the run.
    fn enforces(&mut self, _condition: Value, _failure: impl FnOnce() -> Failure) -> bool {
        true
    }
    /// The same, for a failure in the function of an ODE.
    fn enforces_within(&mut self, _failure: Failure) -> bool {
        true
    }
    /// A call did the work of about so many values.
    fn call(&mut self, _operations: usize) {}
    /// Whether the numbers in the result of a matrix operation or an ODE matter.
    fn needs(&self, _result: ArrayId) -> bool {
        true
    }
    /// An ODE was not solved, since they do not.
    fn skips_solve(&mut self, _ode: &Arc<Ode>, _operands: &[Operand]) {}
    /// As [`Problem::bound`], for the ODE with this result.
    fn step_bound(&self, _result: ArrayId) -> Option<u32> {
        None
    }
}

/// An array as a call finds it.
pub(super) struct Operand<'a> {
    pub array: ArrayId,
    pub extents: &'a [usize],
    pub numbers: &'a [f64],
}

impl Observer for () {}

struct FailureFilter<F>(F);

impl<F: FnMut(Failure) -> bool> Observer for FailureFilter<F> {
    fn enforces(&mut self, _: Value, failure: impl FnOnce() -> Failure) -> bool {
        self.0(failure())
    }

    fn enforces_within(&mut self, failure: Failure) -> bool {
        self.0(failure)
    }
}

/// Follows the function of an ODE: it passes failures on, and counts values.
struct Within<'a>(&'a mut dyn FnMut(Failure) -> bool, usize);

impl Observer for Within<'_> {
    fn value(&mut self, _: Value, _: f64) {
        self.1 += 1;
    }

    fn enforces(&mut self, _: Value, failure: impl FnOnce() -> Failure) -> bool {
        self.0(failure())
    }
}

/// Finds the first term of the target that is not finite.
struct FirstNonFinite(Option<(Value, f64)>);

impl Observer for FirstNonFinite {
    fn target(&mut self, term: Value, number: f64) {
        self.0 = self.0.or((!number.is_finite()).then_some((term, number)));
    }
}

/// Runs one program any number of times.
pub struct Machine<'p> {
    program: &'p Program,
    numbers: Vec<f64>,
    arrays: Vec<Array>,
    locals: Vec<Vec<f64>>,
    rng: Xoshiro256PlusPlus,
    has_drawn: bool,
    draws_data: bool,
    while_limit: u64,
}

/// What one run reads and accumulates.
struct Run<'a, O> {
    input: &'a [f64],
    output: &'a mut [f64],
    observer: &'a mut O,
    target: f64,
    meter: Meter<'a>,
    /// When a limit is passed: the trips of the loop that the failure is attributed to so far.
    blamed_trips: usize,
}

impl<'p> Machine<'p> {
    pub fn new(program: &'p Program, seed: u64) -> Machine<'p> {
        let values = (0..program.values.len() as u32).map(Value);
        Machine {
            program,
            numbers: (values.map(|value| program.constant(value).unwrap_or(f64::NAN))).collect(),
            arrays: program.arrays.clone(),
            locals: vec![Vec::new(); program.arrays.len()],
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            has_drawn: false,
            draws_data: false,
            while_limit: MAX_WHILE_OPERATIONS,
        }
    }

    /// For transformed data, whose draws follow from the seed alike in every release.
    pub fn for_data(program: &'p Program, seed: u64) -> Machine<'p> {
        Machine {
            draws_data: true,
            ..Machine::new(program, seed)
        }
    }

    /// For a program that runs at every step or draw, and so has a lower limit.
    pub fn for_draws(program: &'p Program, seed: u64) -> Machine<'p> {
        Machine {
            while_limit: MAX_WHILE_OPERATIONS_PER_DRAW,
            ..Machine::new(program, seed)
        }
    }

    pub(super) fn for_counting(program: &'p Program) -> Machine<'p> {
        Machine {
            while_limit: MAX_COUNTED_OPERATIONS,
            ..Machine::new(program, 0)
        }
    }

    pub fn has_drawn(&self) -> bool {
        self.has_drawn
    }

    /// Runs a program without output, and also fails if a term of its target is not finite.
    pub fn run_finite(&mut self, input: &[f64]) -> Result<f64, Failure> {
        let mut first = FirstNonFinite(None);
        let target = self.run_observed(input, &mut [], &mut first)?;
        let failure = |(term, number)| self.program.failure(term, Cause::NonFinite(number));
        first.0.map(failure).map_or(Ok(target), Err)
    }

    /// Fills `output` and returns the target.
    pub fn run(&mut self, input: &[f64], output: &mut [f64]) -> Result<f64, Failure> {
        self.run_observed(input, output, &mut ())
    }

    /// Like [`Machine::run`], but a failed requirement ends the run only if `ends` says so.
    pub fn run_judged(
        &mut self,
        input: &[f64],
        output: &mut [f64],
        ends: impl FnMut(Failure) -> bool,
    ) -> Result<f64, Failure> {
        self.run_observed(input, output, &mut FailureFilter(ends))
    }

    /// The number that a value of the outermost block had in the last run.
    pub fn number(&self, value: Value) -> f64 {
        self.numbers[value.0 as usize]
    }

    /// What a local array of the outermost block held after the last run, as an array of data.
    pub fn take_data(&mut self, id: ArrayId) -> Array {
        let values = std::mem::take(&mut self.locals[id.0 as usize]);
        let extents = &self.arrays[id.0 as usize].extents;
        Array::new(Role::Data(values.into()), extents)
    }

    pub(super) fn run_observed(
        &mut self,
        input: &[f64],
        output: &mut [f64],
        observer: &mut impl Observer,
    ) -> Result<f64, Failure> {
        output.fill(0.0);
        let mut run = Run {
            input,
            output,
            observer,
            target: 0.0,
            meter: Meter::new(&self.program.interrupt, self.while_limit),
            blamed_trips: 0,
        };
        self.block(&self.program.body, &mut run)?;
        Ok(run.target)
    }

    fn block<O: Observer>(&mut self, block: &Block, run: &mut Run<O>) -> Result<(), Failure> {
        for statement in block {
            match statement {
                Statement::Let(value) => {
                    let number = self.evaluate(*value, run);
                    self.set(*value, number, run);
                }
                Statement::Declare(id, extents) => {
                    self.declare(*id, extents)?;
                    run.observer.declare(*id, &self.arrays[id.0 as usize]);
                }
                Statement::Store(place, value) => self.write(place, *value, false, run)?,
                Statement::Add(place, value) => self.write(place, *value, true, run)?,
                Statement::Target(term) => {
                    run.target += self.number(*term);
                    run.observer.target(*term, self.number(*term));
                }
                Statement::Require(condition, site, evidence) => {
                    let failure = || Failure {
                        site: *site,
                        cause: Cause::Required(self.numbers_of(evidence)),
                    };
                    if self.number(*condition) == 0.0 && run.observer.enforces(*condition, failure)
                    {
                        return Err(failure());
                    }
                }
                Statement::Call(callee, inputs, output) => {
                    self.call(callee, inputs, *output, run)?;
                    if matches!(callee, Callee::Matrix(_)) && self.program.interrupt.is_due() {
                        return Err(Failure {
                            site: Site::default(),
                            cause: Cause::Interrupted,
                        });
                    }
                }
                Statement::Loop(counter, trips, body) => {
                    self.repeat(*counter, *trips, body, run)?
                }
                Statement::If(condition, then, otherwise) => {
                    let holds = self.number(*condition) != 0.0;
                    self.block(if holds { then } else { otherwise }, run)?;
                }
            }
        }
        Ok(())
    }

    fn call<O: Observer>(
        &mut self,
        callee: &Callee,
        inputs: &[ArrayId],
        output: ArrayId,
        run: &mut Run<O>,
    ) -> Result<(), Failure> {
        let mut results = std::mem::take(&mut self.locals[usize::from(output)]);
        (0..results.len()).for_each(|offset| run.observer.write(output, offset));
        match callee {
            Callee::Procedure(procedure) => {
                let input = usize::from(inputs[0]);
                procedure.apply(
                    &self.locals[input],
                    self.arrays[input].extents[0],
                    &mut results,
                );
            }
            Callee::Matrix(op) if run.observer.needs(output) => {
                let cells =
                    |id: &ArrayId| self.locals[usize::from(*id)].iter().copied().map(Cell::new);
                let copies = Vec::from_iter(inputs.iter().map(|id| Vec::from_iter(cells(id))));
                let shapes = self.program.shapes(inputs);
                let operands = Vec::from_iter(
                    copies
                        .iter()
                        .zip(shapes)
                        .map(|(cells, shape)| View::new(cells, 0, 1, shape)),
                );
                let result = Cell::from_mut(&mut results[..]).as_slice_of_cells();
                let result = View::new(result, 0, 1, self.program.array(output).shape());
                (run.observer).call(op.multiplications(&self.program.shapes(inputs)) as usize);
                op.apply(Scalars, &operands, result, &self.program.interrupt);
            }
            Callee::Ode(ode) if run.observer.needs(output) => {
                let bound = run.observer.step_bound(output);
                let mut ends = |failure| run.observer.enforces_within(failure);
                let operations = self.solve(ode, inputs, bound, &mut results, &mut ends)?;
                run.observer.call(operations);
            }
            Callee::Ode(ode) => {
                let operand = |&array: &ArrayId| Operand {
                    array,
                    extents: &self.arrays[usize::from(array)].extents,
                    numbers: &self.locals[usize::from(array)],
                };
                (run.observer).skips_solve(ode, &Vec::from_iter(inputs.iter().map(operand)));
            }
            // A program with a bounded ODE runs here only for the passes, which need none of its numbers.
            Callee::Matrix(_) | Callee::Bounded(_) => {}
        }
        self.locals[usize::from(output)] = results;
        Ok(())
    }

    /// Solves an ODE without compiling its function, and returns the work that this would take
    /// with it compiled. A failure in the function counts only if `ends` says so.
    fn solve(
        &self,
        ode: &Ode,
        operands: &[ArrayId],
        bound: Option<u32>,
        results: &mut [f64],
        ends: &mut dyn FnMut(Failure) -> bool,
    ) -> Result<usize, Failure> {
        let cells = |operand: usize| &self.locals[usize::from(operands[operand])][..];
        let extents = |&id: &ArrayId| self.arrays[usize::from(id)].extents.clone();
        let further = |is_whole: bool| {
            let chosen =
                (STATE + 1..operands.len()).filter(move |&at| ode.is_whole(at) == is_whole);
            chosen.flat_map(cells)
        };
        let variant = Variant {
            extents: operands[STATE..].iter().map(extents).collect(),
            wholes: further(true).map(|x| x.to_bits()).collect(),
            directions: Vec::new(),
        };
        let (size, interrupt) = (cells(STATE).len(), &self.program.interrupt);
        let function = ode.specialised(&variant, 0, interrupt);
        let mut input = vec![0.0; 1 + size];
        input.extend(further(false));
        let mut machine = Machine {
            while_limit: self.while_limit,
            ..Machine::new(&function, 0)
        };
        let (mut observer, mut rejection) = (Within(ends, 0), None);
        let problem = Problem {
            lanes: 1,
            controls: [0, 1, 2, 3].map(|at| [cells(CONTROLS)[at]]),
            times: cells(TIMES).as_chunks().0,
            first: cells(STATE).as_chunks().0.to_vec(),
            size,
            varies_start: false,
            bound,
            interrupt,
        };
        let solution = ode::solve(problem, &mut |&[time], state, slope| {
            input[0] = time;
            input[1..=size].copy_from_slice(state.as_flattened());
            if rejection.is_some() || !input[1..=size].iter().all(|x| x.is_finite()) {
                return 1;
            }
            let outcome = machine.run_observed(&input, slope.as_flattened_mut(), &mut observer);
            rejection = outcome.err();
            rejection.is_some().into()
        });
        let cause = match (solution.endings[0], rejection) {
            (_, Some(failure)) => return Err(failure),
            (Ending::GaveUp(time, steps), _) => Cause::Required(vec![time, steps.into()]),
            (Ending::Solved, _) => {
                for (at, x) in results.iter_mut().enumerate() {
                    *x = solution.rows[at / size * 2 * size + at % size][0];
                }
                return Ok(observer.1 / COMPILED_SPEEDUP);
            }
            _ => Cause::Interrupted,
        };
        let site = ode.site;
        Err(Failure { site, cause })
    }

    fn repeat<O: Observer>(
        &mut self,
        counter: Value,
        trips: Trips,
        body: &Block,
        run: &mut Run<O>,
    ) -> Result<(), Failure> {
        run.observer.enter_loop(counter);
        let is_while = matches!(trips, Trips::While(_));
        let failed = |cause| self.program.failure(counter, cause);
        if let Trips::Count(count) = trips
            && let Some(inner) = self.empty_loop_trips(body, counter)
        {
            let count = self.number(count).max(0.0).ceil();
            run.meter.skip(count * (1.0 + inner)).map_err(failed)?;
            run.observer.leave_loop(counter, count as usize);
            return Ok(());
        }
        if is_while {
            run.meter.enter_while();
        }
        let mut trip = 0;
        while match trips {
            Trips::Count(count) => (trip as f64) < self.number(count),
            Trips::While(flag) => self.locals[flag.0 as usize][0] != 0.0,
        } {
            let outcome = match run.meter.trip(body, is_while) {
                Ok(()) => {
                    self.set(counter, trip as f64, run);
                    self.block(body, run)
                }
                Err(cause) => Err(self.program.failure(counter, cause)),
            };
            trip += 1;
            // The open loop that has taken the most trips is the likeliest to be at fault.
            match outcome {
                Err(Failure { cause, .. })
                    if trip >= run.blamed_trips
                        && (cause == Cause::TooManyTrips
                            || (is_while && matches!(cause, Cause::Endless(_)))) =>
                {
                    run.blamed_trips = trip;
                    return Err(self.program.failure(counter, cause));
                }
                outcome => outcome?,
            }
        }
        if is_while {
            run.meter.leave_while();
        }
        run.observer.leave_loop(counter, trip);
        Ok(())
    }

    /// The trips of a block that holds only empty loops, if they are the same at every trip of the
    /// loop with this counter. Such loops are all that is left of a program whose trips are
    /// counted.
    fn empty_loop_trips(&self, block: &Block, outer: Value) -> Option<f64> {
        let trips = block.iter().map(|statement| match statement {
            Statement::Loop(_, Trips::Count(count), body)
                if *count < outer || self.program.constant(*count).is_some() =>
            {
                Some(
                    self.number(*count).max(0.0).ceil()
                        * (1.0 + self.empty_loop_trips(body, outer)?),
                )
            }
            _ => None,
        });
        trips.sum()
    }

    fn evaluate<O: Observer>(&mut self, value: Value, run: &mut Run<O>) -> f64 {
        match self.program.op(value) {
            Op::Constant(_) | Op::Counter => unreachable!("these have no Let"),
            Op::Load(place) => {
                let Some(offset) = self.offset(place) else {
                    run.observer.read_outside(value);
                    return f64::NAN;
                };
                match &self.arrays[place.array.0 as usize].role {
                    Role::Data(values) => values[offset],
                    Role::Input(start) => run.input[start + offset],
                    Role::Output(start) => run.output[start + offset],
                    Role::Local => {
                        run.observer.read(place.array, offset);
                        self.locals[place.array.0 as usize][offset]
                    }
                }
            }
            Op::Unary(op, x) => op.apply(self.number(*x)),
            Op::Binary(op, x, y) => op.apply(self.number(*x), self.number(*y)),
            Op::Select(condition, x, _) if self.number(*condition) != 0.0 => self.number(*x),
            Op::Select(_, _, y) => self.number(*y),
            Op::Random(kind, arguments) => {
                self.has_drawn = true;
                let arguments = self.numbers_of(arguments);
                match self.draws_data {
                    true => kind.draw_data(&arguments, &mut self.rng),
                    false => kind.draw(&arguments, &mut self.rng),
                }
            }
        }
    }

    fn declare(&mut self, id: ArrayId, extents: &[Value]) -> Result<(), Failure> {
        let size: f64 = extents.iter().map(|&x| self.number(x).max(1.0)).product();
        let unusable = |x: &Value| self.number(*x) < 0.0 || self.number(*x).is_nan();
        if size > MAX_ELEMENTS as f64 || extents.iter().any(unusable) {
            let cause = Cause::Extents(self.numbers_of(extents));
            return Err(self.program.failure(extents[0], cause));
        }
        let array = &mut self.arrays[id.0 as usize];
        array.strides.resize(extents.len(), 0);
        let mut size = 1;
        for (axis, extent) in extents.iter().enumerate().rev() {
            array.extents[axis] = self.numbers[extent.0 as usize] as usize;
            array.strides[axis] = size;
            size *= array.extents[axis];
        }
        let cells = &mut self.locals[id.0 as usize];
        cells.clear();
        cells.resize(size, f64::NAN);
        Ok(())
    }

    fn write<O: Observer>(
        &mut self,
        place: &Place,
        value: Value,
        adding: bool,
        run: &mut Run<O>,
    ) -> Result<(), Failure> {
        let number = self.number(value);
        let outside = || self.program.failure(value, Cause::OutOfBounds);
        let offset = self.offset(place).ok_or_else(outside)?;
        let cell = match self.arrays[place.array.0 as usize].role {
            Role::Output(start) => &mut run.output[start + offset],
            Role::Local => {
                if adding {
                    run.observer.read(place.array, offset);
                }
                run.observer.write(place.array, offset);
                &mut self.locals[place.array.0 as usize][offset]
            }
            Role::Data(_) | Role::Input(_) => unreachable!("the array is read-only"),
        };
        *cell = if adding { *cell + number } else { number };
        Ok(())
    }

    fn offset(&self, place: &Place) -> Option<usize> {
        let index = place.index.iter().map(|&at| self.number(at));
        self.arrays[place.array.0 as usize].offset(index)
    }

    fn set<O: Observer>(&mut self, value: Value, number: f64, run: &mut Run<O>) {
        self.numbers[value.0 as usize] = number;
        run.observer.value(value, number);
    }

    fn numbers_of(&self, values: &[Value]) -> Vec<f64> {
        values.iter().map(|&value| self.number(value)).collect()
    }
}

//! Turns a lockstep program into instructions, in one pass.
//!
//! Every instruction reads and writes memory, so the emitter fuses where it can. A load needs no
//! instruction: its users read the array itself. A sum of products with one use is emitted at that
//! use, straight into its destination.

use super::instruction::*;
use crate::memory::{Affine, Tables, Use};
use crate::passes::{Lockstep, Variation};
use crate::primitive::{Binary, Unary};
use crate::program::*;

use std::collections::HashMap;

mod parts;
mod strips;
mod sums;

/// The most operations that are fused into one sum. All their operands stay live until then.
const MAX_DELAYED: usize = 16;

/// Where a varying value is.
#[derive(Clone, Copy)]
enum Location {
    /// In a row of its own, which is free again after its last use.
    Own(Row),
    /// In an array, until that is next written.
    Borrowed(Row, ArrayId),
    /// Not computed yet. It stands for this many operations.
    Delayed(usize),
}

struct Emitter<'p> {
    program: &'p Program,
    tables: &'p mut Tables,
    varies: Per<Value, bool>,
    is_control: Per<Value, bool>,
    routine: Routine,
    inputs: usize,
    starts: Per<ArrayId, usize>,
    counters: Per<Value, Counter>,
    constants: HashMap<u64, usize>,
    /// The constants that have a row of their own.
    splats: HashMap<Value, Row>,
    locations: Per<Value, Location>,
    uses_left: Per<Value, usize>,
    depths: Per<Value, usize>,
    borrowers: Vec<Value>,
    free_rows: Vec<Row>,
    /// Rows that the current statement reads for the last time.
    spent_rows: Vec<Row>,
    /// For each open block, the uses of its values from inside the current statement. They are
    /// counted only after that statement, since a loop may read them again.
    inner_uses: Vec<Vec<Value>>,
    lockstep: &'p Lockstep,
    strip: Option<strips::Strip>,
}

pub(super) fn emit(
    lockstep: &Lockstep,
    inputs: usize,
    outputs: usize,
    tables: &mut Tables,
) -> Routine {
    let program = &lockstep.program;
    let mut emitter = Emitter {
        program,
        tables,
        varies: Variation::of(program).values,
        is_control: program.control_loads(),
        routine: Routine {
            outputs,
            rows: inputs + outputs,
            counters: 1,
            ..Routine::default()
        },
        inputs,
        starts: program.per_array(0),
        counters: program.per_value(0),
        constants: HashMap::new(),
        splats: HashMap::new(),
        locations: program.per_value(Location::Delayed(0)),
        uses_left: program.use_counts(),
        depths: program.per_value(0),
        borrowers: Vec::new(),
        free_rows: Vec::new(),
        spent_rows: Vec::new(),
        inner_uses: Vec::new(),
        lockstep,
        strip: None,
    };
    emitter.splat_constants();
    emitter.block(&program.body);
    emitter.routine
}

impl Emitter<'_> {
    /// Selections and comparisons take rows only, so the constants that they need inside loops are
    /// broadcast once, ahead of the loop.
    fn splat_constants(&mut self) {
        let program = self.program;
        for outer in program.body.iter().filter(|outer| outer.is_compound()) {
            outer.visit(&mut |statement| {
                let Statement::Let(value) = *statement else {
                    return;
                };
                let takes_rows = match *program.op(value) {
                    Op::Binary(op, ..) => op.is_comparison(),
                    ref op => matches!(op, Op::Select(..)),
                };
                for x in program.operands(statement) {
                    if takes_rows && program.constant(x).is_some() && !self.splats.contains_key(&x)
                    {
                        let (row, number) = (self.new_row(), self.scalar(x, 1.0));
                        self.push(Instruction::Splat(row, number));
                        self.splats.insert(x, row);
                    }
                }
            });
        }
    }

    fn block(&mut self, block: &Block) {
        self.inner_uses.push(Vec::new());
        let mut users = rustc_hash::FxHashMap::default();
        for statement in block {
            users.extend((self.program.operands(statement).into_iter()).map(|x| (x, statement)));
        }
        for statement in block {
            match statement {
                Statement::Let(value) => self.define(*value, users.get(value).copied()),
                _ => self.statement(statement),
            }
            let depth = self.inner_uses.len() - 1;
            for value in std::mem::take(&mut self.inner_uses[depth]) {
                self.count_use(value);
            }
            self.free_rows.append(&mut self.spent_rows);
        }
        self.inner_uses.pop();
    }

    fn statement(&mut self, statement: &Statement) {
        if statement.is_compound() {
            for array in self.program.effects(statement).writes {
                self.copy_borrowed(array);
            }
        }
        match statement {
            Statement::Let(_) => unreachable!("the block defines its values"),
            Statement::Call(Callee::Matrix(op), operands, result) => {
                let place = |&id: &ArrayId| (self.starts[id], self.program.array(id).shape());
                let arrays = operands.iter().chain([result]).map(place).collect();
                self.push(Instruction::Matrix(*op, arrays));
            }
            Statement::Call(..) => unreachable!("this is not lockstep"),
            Statement::Declare(array, _) => {
                self.starts[*array] = self.routine.rows;
                self.routine.rows += self.program.array(*array).size();
            }
            Statement::Add(place, value) if self.add_across_trips(place, *value) => {}
            Statement::Store(place, value) | Statement::Add(place, value) => {
                let row = self.element(place);
                let onto = matches!(statement, Statement::Add(..)).then_some(row);
                let instructions = self.computation(row, *value, onto);
                self.copy_borrowed(place.array);
                self.routine.instructions.extend(instructions);
            }
            Statement::Target(term) => {
                let (row, factor) = self.scaled_row(*term, 1.0);
                self.push(Instruction::Target(row, factor));
            }
            Statement::Require(condition, ..) => {
                let row = self.row(*condition);
                self.push(Instruction::Require(row));
            }
            Statement::Loop(counter, trips, body) => self.repeat(*counter, *trips, body),
            Statement::If(condition, then, otherwise) => {
                let condition = self.whole(*condition);
                let skip = self.push(Instruction::JumpIfZero(0, 0));
                self.block(then);
                let leave = self.push(Instruction::JumpIfZero(0, 0));
                self.routine.instructions[skip] = Instruction::JumpIfZero(condition, self.next());
                self.block(otherwise);
                self.routine.instructions[leave] = Instruction::JumpIfZero(0, self.next());
            }
        }
    }

    fn repeat(&mut self, value: Value, trips: Trips, body: &Block) {
        let Trips::Count(count) = trips else {
            unreachable!("every loop is counted by now");
        };
        let (limit, counter) = (self.whole(count), self.new_counter());
        self.counters[value] = counter;
        let enter = self.push(Instruction::JumpIfZero(0, 0));
        let start = self.next();
        if self.suits_strips(value, body) {
            self.in_strips(value, limit, body);
        } else {
            self.block(body);
            self.push(Instruction::Repeat {
                counter,
                limit,
                start,
            });
        }
        let exit = self.next();
        self.routine.instructions[enter] = match self.parts(value, count, body) {
            Some((trips, sums)) => Instruction::Parts(Box::new(Parts {
                counter,
                limit,
                exit,
                trips,
                sums,
            })),
            None => Instruction::Enter {
                counter,
                limit,
                exit,
            },
        };
    }

    /// `user` is the last statement of the value's own block that uses it.
    fn define(&mut self, value: Value, user: Option<&Statement>) {
        self.depths[value] = self.inner_uses.len() - 1;
        match self.program.op(value) {
            Op::Load(place) if self.varies[value] && !self.is_indexed(place) => {
                self.locations[value] = Location::Borrowed(self.element(place), place.array);
                if self.program.is_mutable(place.array) {
                    self.borrowers.push(value);
                }
            }
            Op::Load(place) if self.is_control[value] => {
                let address = self.tables.address(self.program, place, Use::Whole);
                let offset = self.offset(&address);
                if let Some(strip) = self.strip.as_mut().filter(|_| offset.step != 0) {
                    strip.indices.insert(value, offset);
                    return;
                }
                let counter = self.new_counter();
                self.counters[value] = counter;
                self.push(Instruction::LookUp(counter, offset));
            }
            _ if !self.varies[value] => {}
            op => {
                let waiting = op.operands().into_iter().map(|x| match self.locations[x] {
                    Location::Delayed(operations) => operations,
                    _ => 0,
                });
                let operations = 1 + waiting.sum::<usize>();
                self.locations[value] = Location::Delayed(operations);
                let absorbed = self.uses_left[value] == 1
                    && user.is_some_and(|user| self.absorbs(user, value));
                if !absorbed || operations > MAX_DELAYED {
                    let row = self.new_row();
                    let instructions = self.computation(row, value, None);
                    self.routine.instructions.extend(instructions);
                    self.locations[value] = Location::Own(row);
                }
            }
        }
    }

    /// The instructions that put a value in `to`, or add it to `onto` and put that there.
    /// Only the last of them writes `to`.
    fn computation(&mut self, to: Row, value: Value, onto: Option<Row>) -> Vec<Instruction> {
        if onto.is_some() || !self.is_delayed(value) {
            return self.sum(to, value, onto);
        }
        vec![match *self.program.op(value) {
            Op::Load(_)
            | Op::Unary(Unary::Neg, _)
            | Op::Binary(Binary::Add | Binary::Sub | Binary::Mul, ..) => {
                return self.sum(to, value, None);
            }
            Op::Binary(Binary::Div, x, y) if self.is_scalar(x) => {
                Instruction::Inverse(to, self.scalar(x, 1.0), self.row(y))
            }
            Op::Unary(op, x) => Instruction::Unary(op, to, self.row(x)),
            Op::Binary(op, x, y) => Instruction::Binary(op, to, self.row(x), self.row(y)),
            Op::Select(condition, x, y) => {
                Instruction::Select(to, self.row(condition), self.row(x), self.row(y))
            }
            _ => unreachable!("only arithmetic is delayed"),
        }]
    }

    fn is_delayed(&self, value: Value) -> bool {
        self.varies[value] && matches!(self.locations[value], Location::Delayed(_))
    }

    fn is_scalar(&self, value: Value) -> bool {
        !self.varies[value] && *self.program.op(value) != Op::Counter
    }

    /// Consumes one use of a value, and returns its row.
    fn row(&mut self, value: Value) -> Row {
        if let Some(&row) = self.splats.get(&value) {
            return row;
        }
        if !self.varies[value] || self.is_delayed(value) {
            let row = self.temporary_row();
            let instructions = match self.program.op(value) {
                Op::Counter => vec![Instruction::SplatCounter(row, self.counters[value])],
                _ => self.computation(row, value, None),
            };
            self.routine.instructions.extend(instructions);
            return row;
        }
        if self.depths[value] + 1 < self.inner_uses.len() {
            self.inner_uses[self.depths[value]].push(value);
        } else {
            self.count_use(value);
        }
        match self.locations[value] {
            Location::Own(row) | Location::Borrowed(row, _) => row,
            Location::Delayed(_) => unreachable!("it was computed above"),
        }
    }

    fn count_use(&mut self, value: Value) {
        self.uses_left[value] -= 1;
        if let (0, Location::Own(row)) = (self.uses_left[value], self.locations[value]) {
            self.spent_rows.push(row);
        }
    }

    /// Copies out the values that still live in an array which is about to be written.
    fn copy_borrowed(&mut self, written: ArrayId) {
        for value in std::mem::take(&mut self.borrowers) {
            match self.locations[value] {
                _ if self.uses_left[value] == 0 => {}
                Location::Borrowed(element, array) if array == written => {
                    let row = self.new_row();
                    let copy = self.copy(row, element);
                    self.push(copy);
                    self.locations[value] = Location::Own(row);
                }
                _ => self.borrowers.push(value),
            }
        }
    }

    fn scalar(&mut self, value: Value, sign: f32) -> Scalar {
        match self.program.op(value) {
            Op::Constant(bits) => self.constant(f64::from_bits(*bits) * f64::from(sign)),
            Op::Load(place) => {
                let way = if sign < 0.0 { Use::Negated } else { Use::Real };
                let address = self.tables.address(self.program, place, way);
                self.offset(&address)
            }
            _ => unreachable!("all other arithmetic on data is folded by now"),
        }
    }

    fn constant(&mut self, number: f64) -> Scalar {
        let at = *self.constants.entry(number.to_bits()).or_insert_with(|| {
            self.tables.reals.push(number);
            self.tables.reals.len() - 1
        });
        Offset::fixed(at)
    }

    fn element(&mut self, place: &Place) -> Row {
        self.offset(&self.address(place))
    }

    fn address(&self, place: &Place) -> Affine {
        self.program.address(place, self.start(place.array))
    }

    fn start(&self, array: ArrayId) -> usize {
        match self.program.array(array).role {
            Role::Input(start) => start,
            Role::Output(start) => self.inputs + start,
            _ => self.starts[array],
        }
    }

    /// An offset has one counter, so a sum of several is worked out first.
    fn offset(&mut self, sum: &Affine) -> Offset {
        let trip = self.strip.as_ref().map(|strip| strip.counter);
        let step = trip
            .and_then(|trip| sum.terms.get(&trip))
            .map_or(0, |&step| step as i32);
        let others = sum.terms.iter().filter(|&(&value, _)| Some(value) != trip);
        let mut terms = others.map(|(&value, &weight)| Offset {
            stride: weight as i32,
            counter: self.counters[value],
            ..Offset::fixed(0)
        });
        let mut offset = terms.next().unwrap_or(Offset::fixed(0));
        let rest: Vec<Offset> = terms.collect();
        for term in rest {
            let total = self.new_counter();
            let (plain, scaled) = match (offset.stride, term.stride) {
                (_, 1) => (term.counter, offset),
                (1, _) => (offset.counter, term),
                _ => {
                    self.push(Instruction::Count(total, 0, offset));
                    (total, term)
                }
            };
            self.push(Instruction::Count(total, plain, scaled));
            (offset.stride, offset.counter) = (1, total);
        }
        (offset.base, offset.step) = (sum.base as i32, step);
        offset
    }

    /// A counter that holds a trip count or a condition.
    fn whole(&mut self, value: Value) -> Counter {
        let offset = self.offset(&self.program.affine(value));
        if (offset.base, offset.stride) == (0, 1) {
            return offset.counter;
        }
        let counter = self.new_counter();
        self.push(Instruction::Count(counter, 0, offset));
        counter
    }

    fn new_row(&mut self) -> Row {
        self.free_rows.pop().unwrap_or_else(|| {
            let count = match &mut self.strip {
                Some(strip) => &mut strip.tiles,
                None => &mut self.routine.rows,
            };
            *count += 1;
            let row = Offset::fixed(*count - 1);
            Offset {
                is_tile: self.strip.is_some(),
                ..row
            }
        })
    }

    /// A row that is free again after the current statement.
    fn temporary_row(&mut self) -> Row {
        let row = self.new_row();
        self.spent_rows.push(row);
        row
    }

    fn new_counter(&mut self) -> Counter {
        self.routine.counters += 1;
        self.routine.counters as Counter - 1
    }

    /// Returns the instruction's place.
    fn push(&mut self, instruction: Instruction) -> usize {
        self.routine.instructions.push(instruction);
        self.routine.instructions.len() - 1
    }

    fn next(&self) -> u32 {
        self.routine.instructions.len() as u32
    }
}

//! The interpreter.

use super::instruction::*;
use super::{Code, Method, Workspace};
use crate::density::Lockstep;
use crate::density::primitive::{Binary, Unary};
use crate::simd::{Line, Real, Vector, lanes, lanes_mut, math};
use fearless_simd::{Level, Simd, dispatch, prelude::*};
use std::cell::Cell;

impl<T: Real> Code<T> {
    /// Runs the `nth` program on the workspace's input.
    #[inline(never)]
    pub fn run(&self, level: Level, nth: usize, workspace: &mut Workspace) {
        let routine = match &self.methods[nth] {
            Method::Together(routine) => routine,
            Method::Apart(program, outputs) => return run_apart::<T>(program, *outputs, workspace),
        };
        let width = workspace.width;
        workspace.lines[self.inputs * width..][..routine.outputs * width].fill(Line::ZERO);
        workspace.targets.fill(0.0);
        dispatch!(level, simd => Interpreter {
            simd,
            width,
            reals: &self.reals,
            wholes: &self.wholes,
            lines: Cell::from_mut(&mut workspace.lines[..]).as_slice_of_cells(),
            counters: &mut workspace.counters,
        }
        .run(&routine.instructions, &mut workspace.targets));
    }
}

/// Runs the chains one after another on the reference executor. One that is rejected gets NaN
/// for its output.
fn run_apart<T: Real>(program: &Lockstep, outputs: usize, workspace: &mut Workspace) {
    let (chains, inputs) = (workspace.chains(), workspace.inputs);
    let (given, results) = lanes_mut::<T>(&mut workspace.lines).split_at_mut(inputs * chains);
    let (mut evaluator, mut output) = (program.evaluator(), vec![0.0; outputs]);
    for (chain, target) in workspace.targets.iter_mut().enumerate() {
        let input: Vec<f64> = (0..inputs)
            .map(|row| given[row * chains + chain].into())
            .collect();
        let found =
            (input.iter().all(|x| x.is_finite())).then(|| evaluator(&input, &mut output).ok());
        *target = found.flatten().unwrap_or_else(|| {
            output.fill(f64::NAN);
            f64::NEG_INFINITY
        });
        for (row, &x) in output.iter().enumerate() {
            results[row * chains + chain] = T::of(x);
        }
    }
}

struct Interpreter<'a, T, S> {
    simd: S,
    width: usize,
    reals: &'a [T],
    wholes: &'a [i32],
    /// Cells, because a result may go to a row that is also an operand.
    lines: &'a [Cell<Line>],
    counters: &'a mut [i32],
}

/// Sets each vector of a row from the same vector of other rows. It is a macro because a
/// closure would not be compiled for the caller's instruction set.
macro_rules! each {
    ($this:ident, $to:expr, |$($row:ident),*| $result:expr) => {{
        let to = $this.row($to);
        $(let $row = $this.row($row);)*
        for at in 0..$this.width {
            $(let $row = T::load($this.simd, $row[at].get());)*
            to[at].set(T::line($this.simd, $result));
        }
    }};
}

impl<'a, T: Real, S: Simd> Interpreter<'a, T, S> {
    #[inline(always)]
    fn run(&mut self, instructions: &[Instruction], targets: &mut [f64]) {
        let mut next = 0;
        while let Some(instruction) = instructions.get(next) {
            next += 1;
            match *instruction {
                Instruction::Splat(to, a) => {
                    let a = self.splat(a);
                    self.fill(to, a);
                }
                Instruction::SplatCounter(to, counter) => {
                    let a = T::splat(self.simd, f64::from(self.counters[counter as usize]));
                    self.fill(to, a);
                }
                Instruction::Affine(to, x, a, b) => {
                    let (a, b) = (self.splat(a), self.splat(b));
                    each!(self, to, |x| x.mul_add(a, b));
                }
                Instruction::AddScaled1(to, sum, [(x, a)]) => {
                    let a = self.splat(a);
                    each!(self, to, |sum, x| x.mul_add(a, sum));
                }
                Instruction::AddScaled2(to, sum, [(x, a), (y, b)]) => {
                    let (a, b) = (self.splat(a), self.splat(b));
                    each!(self, to, |sum, x, y| y.mul_add(b, x.mul_add(a, sum)));
                }
                Instruction::AddScaled3(to, sum, [(x, a), (y, b), (z, c)]) => {
                    let (a, b, c) = (self.splat(a), self.splat(b), self.splat(c));
                    each!(self, to, |sum, x, y, z| z
                        .mul_add(c, y.mul_add(b, x.mul_add(a, sum))));
                }
                Instruction::Product(to, x, y) => each!(self, to, |x, y| x * y),
                Instruction::AddProduct(to, sum, x, y) => {
                    each!(self, to, |sum, x, y| x.mul_add(y, sum));
                }
                Instruction::SubtractProduct(to, sum, x, y) => {
                    each!(self, to, |sum, x, y| (-x).mul_add(y, sum));
                }
                Instruction::Inverse(to, a, x) => {
                    let a = self.splat(a);
                    each!(self, to, |x| a / x);
                }
                Instruction::Unary(op, to, x) => self.unary(op, to, x),
                Instruction::Binary(op, to, x, y) => self.binary(op, to, x, y),
                Instruction::Select(to, test, x, y) => {
                    let zero = T::splat(self.simd, 0.0);
                    each!(self, to, |test, x, y| test.simd_eq(zero).select(y, x));
                }
                Instruction::Target(x, a) => {
                    let a: f64 = self.scalar(a).into();
                    for (line, sums) in self.row(x).iter().zip(targets.chunks_exact_mut(T::LANES)) {
                        for (sum, &x) in sums.iter_mut().zip(lanes::<T>(&[line.get()])) {
                            *sum += a * x.into();
                        }
                    }
                }
                Instruction::Require(x) => {
                    for (line, sums) in self.row(x).iter().zip(targets.chunks_exact_mut(T::LANES)) {
                        for (sum, &x) in sums.iter_mut().zip(lanes::<T>(&[line.get()])) {
                            *sum += if x.into() == 0.0 {
                                f64::NEG_INFINITY
                            } else {
                                0.0
                            };
                        }
                    }
                }
                Instruction::LookUp(to, offset) => {
                    self.counters[to as usize] = self.wholes[self.offset(offset) as usize];
                }
                Instruction::Count(to, from, offset) => {
                    let sum = self.counters[from as usize].wrapping_add(self.offset(offset) as i32);
                    self.counters[to as usize] = sum;
                }
                Instruction::Enter {
                    counter,
                    limit,
                    exit,
                } => {
                    self.counters[counter as usize] = 0;
                    if self.counters[limit as usize] <= 0 {
                        next = exit as usize;
                    }
                }
                Instruction::Repeat {
                    counter,
                    limit,
                    start,
                } => {
                    self.counters[counter as usize] += 1;
                    if self.counters[counter as usize] < self.counters[limit as usize] {
                        next = start as usize;
                    }
                }
                Instruction::JumpIfZero(counter, to) => {
                    if self.counters[counter as usize] == 0 {
                        next = to as usize;
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn fill(&self, to: Row, vector: Vector<T, S>) {
        let line = T::line(self.simd, vector);
        self.row(to).iter().for_each(|cell| cell.set(line));
    }

    #[inline(always)]
    fn unary(&self, op: Unary, to: Row, x: Row) {
        let simd = self.simd;
        match op {
            Unary::Neg => each!(self, to, |x| -x),
            Unary::Abs => each!(self, to, |x| x.abs()),
            Unary::Floor => each!(self, to, |x| x.floor()),
            Unary::Sqrt => each!(self, to, |x| x.sqrt()),
            Unary::Exp => each!(self, to, |x| math::exp::<T, S>(simd, x)),
            Unary::Expm1 => each!(self, to, |x| math::expm1::<T, S>(simd, x)),
            Unary::Log => each!(self, to, |x| math::log::<T, S>(simd, x)),
            Unary::Log1p => each!(self, to, |x| math::log1p::<T, S>(simd, x)),
            Unary::InvLogit => each!(self, to, |x| math::inv_logit::<T, S>(simd, x)),
            Unary::Log1pExp => each!(self, to, |x| math::log1p_exp::<T, S>(simd, x)),
            Unary::Detach => each!(self, to, |x| x),
            Unary::Lgamma => each!(self, to, |x| {
                self.where_positive(op, x, math::lgamma_of_positive::<T, S>(simd, x))
            }),
            Unary::Digamma => each!(self, to, |x| {
                self.where_positive(op, x, math::digamma_of_positive::<T, S>(simd, x))
            }),
            Unary::LogPhi if T::FRACTION_BITS < 32 => {
                each!(self, to, |x| math::coarse_log_phi::<T, S>(simd, x))
            }
            Unary::Sin | Unary::Cos | Unary::Atan | Unary::LogPhi | Unary::InvPhi => {
                (self.row(to).iter().zip(self.row(x)))
                    .for_each(|(to, x)| to.set(lane_by_lane::<T>(op, x.get())));
            }
        }
    }

    /// `usual` in the lanes where `x` is positive and finite, and `op` of `x` in the others.
    #[inline(always)]
    fn where_positive(&self, op: Unary, x: Vector<T, S>, usual: Vector<T, S>) -> Vector<T, S> {
        let [least, most] = [
            T::splat(self.simd, T::SMALLEST_NORMAL),
            T::splat(self.simd, f64::INFINITY),
        ];
        let is_usual = x.simd_ge(least) & x.simd_lt(most);
        if is_usual.all_true() {
            return usual;
        }
        is_usual.select(
            usual,
            T::load(self.simd, lane_by_lane::<T>(op, T::line(self.simd, x))),
        )
    }

    #[inline(always)]
    fn binary(&self, op: Binary, to: Row, x: Row, y: Row) {
        let (zero, one) = (T::splat(self.simd, 0.0), T::splat(self.simd, 1.0));
        match op {
            Binary::Add => each!(self, to, |x, y| x + y),
            Binary::Sub => each!(self, to, |x, y| x - y),
            Binary::Mul => each!(self, to, |x, y| x * y),
            Binary::Div => each!(self, to, |x, y| x / y),
            Binary::Less => each!(self, to, |x, y| x.simd_lt(y).select(one, zero)),
            Binary::LessOrEqual => each!(self, to, |x, y| x.simd_le(y).select(one, zero)),
            Binary::Equal => each!(self, to, |x, y| x.simd_eq(y).select(one, zero)),
            Binary::Pow => each!(self, to, |x, y| math::pow::<T, S>(self.simd, x, y)),
        }
    }

    #[inline(always)]
    fn offset(&self, offset: Offset) -> u32 {
        let counter = self.counters[offset.counter as usize];
        offset
            .stride
            .wrapping_mul(counter)
            .wrapping_add(offset.base) as u32
    }

    #[inline(always)]
    fn row(&self, row: Row) -> &'a [Cell<Line>] {
        &self.lines[self.offset(row) as usize * self.width..][..self.width]
    }

    #[inline(always)]
    fn scalar(&self, scalar: Scalar) -> T {
        self.reals[self.offset(scalar.offset) as usize] * T::of(f64::from(scalar.sign))
    }

    #[inline(always)]
    fn splat(&self, scalar: Scalar) -> Vector<T, S> {
        Vector::<T, S>::splat(self.simd, self.scalar(scalar))
    }
}

/// For the functions that have no vector form.
#[inline(never)]
fn lane_by_lane<T: Real>(op: Unary, line: Line) -> Line {
    let mut line = [line];
    (lanes_mut::<T>(&mut line).iter_mut()).for_each(|x| *x = T::of(op.apply((*x).into())));
    line[0]
}

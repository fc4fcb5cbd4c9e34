//! The arithmetic instructions.
//!
//! Loops here are written out or made by macros, because a closure would not be compiled for its
//! caller's instruction set.

use super::instruction::*;
use super::operands::{Lines, View};
use crate::primitive::{Binary, Unary};
use fearless_simd::{Simd, f64x8, prelude::*};
use manychain_base::simd::{Line, Real, Vector, lanes, lanes_mut, math, special};

/// Sets each line of `to` from the same line of the others.
macro_rules! each {
    ($simd:expr, $to:ident, |$($x:ident),*; $($a:ident),*| $result:expr) => {
        for at in 0..$to.count() {
            $(let $x = T::load($simd, $x.at(at).get());)*
            $(let $a = $a.at(at);)*
            $to.at(at).set(T::line($simd, $result));
        }
    };
}

/// As `each!`, for operands that are given as rows and scalars.
macro_rules! set {
    ($view:ident, $to:ident, |$($x:ident),*; $($a:ident),*| $result:expr) => {{
        let $to = $view.lines($to);
        $(let $x = $view.lines($x);)*
        $(let $a = $view.scalars($a);)*
        each!($view.simd, $to, |$($x),*; $($a),*| $result)
    }};
}

/// Expands `work` for the length that a list has, with a name for each element and a spare one.
macro_rules! by_length {
    ($list:expr, $work:ident) => {
        match $list[..] {
            [a] => $work!(a p),
            [a, b] => $work!(a p, b q),
            [a, b, c] => $work!(a p, b q, c r),
            [a, b, c, d] => $work!(a p, b q, c r, d s),
            _ => unreachable!("a list has up to {MAX_TERMS} elements"),
        }
    };
}

impl<T: Real, S: Simd, const IN_STRIP: bool> View<'_, T, S, IN_STRIP> {
    /// `targets` are those of the chains in view.
    #[inline(always)]
    pub(super) fn compute(&self, instruction: &Instruction, targets: &mut [f64]) {
        let simd = self.simd;
        let (zero, one) = (T::splat(simd, 0.0), T::splat(simd, 1.0));
        match *instruction {
            Instruction::Splat(to, a) => set!(self, to, |; a| a),
            Instruction::SplatCounter(to, counter) => {
                let trip = T::splat(simd, self.counter(counter).get().into());
                set!(self, to, |;| trip);
            }
            Instruction::Scale(to, x, a) => set!(self, to, |x; a| x * a),
            Instruction::Affine(to, x, a, b) => set!(self, to, |x; a, b| x.mul_add(a, b)),
            Instruction::AddScaled(to, sum, ref terms) => self.add_scaled(to, sum, terms),
            Instruction::Product(to, x, y) => set!(self, to, |x, y;| x * y),
            Instruction::AddProduct(to, sum, x, y) => {
                set!(self, to, |sum, x, y;| x.mul_add(y, sum))
            }
            Instruction::SubtractProduct(to, sum, x, y) => {
                set!(self, to, |sum, x, y;| (-x).mul_add(y, sum))
            }
            Instruction::Inverse(to, a, x) => set!(self, to, |x; a| a / x),
            Instruction::Unary(op, to, x) => unary::<T, S>(simd, op, self.lines(to), self.lines(x)),
            Instruction::Binary(op, to, x, y) => match op {
                Binary::Div => set!(self, to, |x, y;| x / y),
                Binary::Less => set!(self, to, |x, y;| x.simd_lt(y).select(one, zero)),
                Binary::LessOrEqual => set!(self, to, |x, y;| x.simd_le(y).select(one, zero)),
                Binary::Equal => set!(self, to, |x, y;| x.simd_eq(y).select(one, zero)),
                Binary::MulOrZero => set!(self, to, |x, y;| {
                    (x.simd_eq(zero) | y.simd_eq(zero)).select(zero, x * y)
                }),
                Binary::Pow => power::<T, S>(simd, self.lines(to), self.lines(x), self.lines(y)),
                Binary::DigammaStep => {
                    digamma_step::<T, S>(simd, self.lines(to), self.lines(x), self.lines(y))
                }
                Binary::Add | Binary::Sub | Binary::Mul => {
                    unreachable!("these are emitted as sums")
                }
            },
            Instruction::Select(to, test, x, y) => {
                set!(self, to, |test, x, y;| test.simd_eq(zero).select(y, x))
            }
            Instruction::Target(x, a) => self.add_to_target(x, a, targets),
            Instruction::Require(x) => {
                let x = self.lines(x);
                for at in 0..self.count {
                    if T::load(simd, x.at(at).get()).simd_eq(zero).any_true() {
                        let first = if IN_STRIP { 0 } else { at * T::LANES };
                        reject::<T>(x.at(at).get(), &mut targets[first..]);
                    }
                }
            }
            _ if IN_STRIP => self.across_trips(instruction),
            _ => unreachable!("this computes nothing"),
        }
    }

    /// The target is summed in f64 at either precision.
    #[inline(always)]
    fn add_to_target(&self, x: Row, factor: Scalar, targets: &mut [f64]) {
        let (simd, x, factors) = (self.simd, self.lines(x), self.numbers(factor));
        let zero = f64x8::splat(simd, 0.0);
        let mut totals = [zero; 2];
        for at in 0..self.count {
            let [low, high] = T::widened(T::load(simd, x.at(at).get()));
            let factor = f64x8::splat(simd, (*factors.at(at)).into());
            totals = [
                low.mul_add(factor, totals[0]),
                high.mul_add(factor, totals[1]),
            ];
            if !IN_STRIP || at + 1 == self.count {
                let first = if IN_STRIP { 0 } else { at * T::LANES };
                let (halves, _) = targets[first..][..T::LANES].as_chunks_mut::<8>();
                for (sums, total) in halves.iter_mut().zip(totals) {
                    (total + f64x8::from_slice(simd, sums)).store_slice(sums);
                }
                totals = [zero; 2];
            }
        }
    }

    #[inline(always)]
    fn add_scaled(&self, to: Row, sum: Row, terms: &[(Row, Scalar)]) {
        let (simd, to, sum) = (self.simd, self.lines(to), self.lines(sum));
        macro_rules! work {
            ($($x:ident $a:ident),*) => {{
                $(let ($x, $a) = (self.lines($x.0), self.scalars($x.1));)*
                // A regression's coefficients stay in registers while its rows go by.
                if IN_STRIP $(&& $x.is_invariant())* {
                    $(let $x = T::load(simd, $x.at(0).get());)*
                    for at in 0..self.count {
                        let total = T::load(simd, sum.at(at).get());
                        $(let total = $x.mul_add($a.at(at), total);)*
                        to.at(at).set(T::line(simd, total));
                    }
                } else {
                    each!(simd, to, |sum $(, $x)*; $($a),*| {
                        $(let sum = $x.mul_add($a, sum);)*
                        sum
                    });
                }
            }};
        }
        by_length!(terms, work);
    }

    #[inline(always)]
    fn across_trips(&self, instruction: &Instruction) {
        let (simd, zero) = (self.simd, T::splat(self.simd, 0.0));
        match *instruction {
            Instruction::Gather(to, start, ref indexed) => {
                let (to, has_start) = (self.lines(to), start.is_some());
                let start = self.lines(start.unwrap_or(Offset::fixed(0)));
                macro_rules! work {
                    ($($x:ident $_spare:ident),*) => {{
                        $(let $x = self.indexed($x);)*
                        for at in 0..self.count {
                            let total = if has_start { T::load(simd, start.at(at).get()) } else { zero };
                            to.at(at).set(T::line(simd, total $(+ T::load(simd, $x.at(at).get()))*));
                        }
                    }};
                }
                by_length!(indexed, work);
            }
            Instruction::Scatter(ref indexed, x) => {
                let x = self.lines(x);
                macro_rules! work {
                    ($($to:ident $_spare:ident),*) => {{
                        $(let $to = self.indexed($to);)*
                        for at in 0..self.count {
                            let x = T::load(simd, x.at(at).get());
                            $(let $to = $to.at(at);
                            $to.set(T::line(simd, T::load(simd, $to.get()) + x));)*
                        }
                    }};
                }
                by_length!(indexed, work);
            }
            Instruction::Reduce(ref sums, x) => {
                let x = self.lines(x);
                macro_rules! work {
                    ($($to:ident $total:ident),*) => {{
                        $(let ($to, mut $total) = ((self.lines($to.0).at(0), self.scalars($to.1)), zero);)*
                        for at in 0..self.count {
                            let x = T::load(simd, x.at(at).get());
                            $($total = x.mul_add($to.1.at(at), $total);)*
                        }
                        $($to.0.set(T::line(simd, $total + T::load(simd, $to.0.get())));)*
                    }};
                }
                by_length!(sums, work);
            }
            Instruction::Dot(to, x, y, a) => {
                let (to, x, y, mut total) =
                    (self.lines(to).at(0), self.lines(x), self.lines(y), zero);
                for at in 0..self.count {
                    total =
                        T::load(simd, x.at(at).get()).mul_add(T::load(simd, y.at(at).get()), total);
                }
                let sum = total.mul_add(self.scalars(a).at(0), T::load(simd, to.get()));
                to.set(T::line(simd, sum));
            }
            _ => unreachable!("a strip has no control flow"),
        }
    }
}

#[cold]
fn reject<T: Real>(holds: Line, targets: &mut [f64]) {
    for (sum, &holds) in targets.iter_mut().zip(lanes::<T>(&[holds])) {
        if holds.into() == 0.0 {
            *sum += f64::NEG_INFINITY;
        }
    }
}

#[inline(never)]
fn power<T: Real, S: Simd>(simd: S, to: Lines, x: Lines, y: Lines) {
    simd.vectorize(
        #[inline(always)]
        move || each!(simd, to, |x, y;| math::pow::<T, S>(simd, x, y)),
    );
}

#[inline(never)]
fn digamma_step<T: Real, S: Simd>(simd: S, to: Lines, x: Lines, y: Lines) {
    simd.vectorize(
        #[inline(always)]
        move || each!(simd, to, |x, y;| special::digamma_step::<T, S>(simd, x, y)),
    );
}

#[inline(never)]
fn unary<T: Real, S: Simd>(simd: S, op: Unary, to: Lines, x: Lines) {
    assert!(to.count() == x.count());
    simd.vectorize(
        #[inline(always)]
        move || match op {
            Unary::Neg => each!(simd, to, |x;| -x),
            Unary::Abs => each!(simd, to, |x;| x.abs()),
            Unary::Floor => each!(simd, to, |x;| x.floor()),
            Unary::Sqrt => each!(simd, to, |x;| x.sqrt()),
            Unary::Exp => each!(simd, to, |x;| math::exp::<T, S>(simd, x)),
            Unary::Expm1 => each!(simd, to, |x;| math::expm1::<T, S>(simd, x)),
            Unary::ExpExcess => each!(simd, to, |x;| math::exp_excess::<T, S>(simd, x)),
            Unary::Log => each!(simd, to, |x;| math::log::<T, S>(simd, x)),
            Unary::Log1p => each!(simd, to, |x;| math::log1p::<T, S>(simd, x)),
            Unary::InvLogit => each!(simd, to, |x;| math::inv_logit::<T, S>(simd, x)),
            Unary::Log1pExp => each!(simd, to, |x;| math::log1p_exp::<T, S>(simd, x)),
            Unary::Log1mExp => each!(simd, to, |x;| math::log1m_exp::<T, S>(simd, x)),
            Unary::Detach => each!(simd, to, |x;| x),
            Unary::Tangent | Unary::Anywhere => unreachable!("the passes resolve these"),
            Unary::Lgamma => each!(simd, to, |x;| {
                where_positive::<T, S>(simd, op, x, special::lgamma::<T, S>(simd, x))
            }),
            Unary::Digamma => each!(simd, to, |x;| {
                where_positive::<T, S>(simd, op, x, special::digamma::<T, S>(simd, x))
            }),
            Unary::Stirling => each!(simd, to, |x;| special::stirling::<T, S>(simd, x)),
            Unary::LogPhi => each!(simd, to, |x;| special::log_phi::<T, S>(simd, x)),
            Unary::ScaledLogPhi => each!(simd, to, |x;| special::scaled_log_phi::<T, S>(simd, x)),
            Unary::ScaledHazard => each!(simd, to, |x;| special::scaled_hazard::<T, S>(simd, x)),
            Unary::Sin | Unary::Cos | Unary::Atan | Unary::InvPhi => {
                (0..to.count()).for_each(|at| to.at(at).set(lane_by_lane::<T>(op, x.at(at).get())));
            }
        },
    );
}

/// `fast` in the lanes where `x` is positive and finite, and the scalar `op` of `x` in the others.
#[inline(always)]
fn where_positive<T: Real, S: Simd>(
    simd: S,
    op: Unary,
    x: Vector<T, S>,
    fast: Vector<T, S>,
) -> Vector<T, S> {
    let in_range =
        x.simd_ge(T::splat(simd, T::SMALLEST_NORMAL)) & x.simd_lt(T::splat(simd, f64::INFINITY));
    if in_range.all_true() {
        return fast;
    }
    let scalar = lane_by_lane::<T>(op, T::line(simd, x));
    in_range.select(fast, T::load(simd, scalar))
}

/// For the functions that have no vector form.
#[inline(never)]
fn lane_by_lane<T: Real>(op: Unary, line: Line) -> Line {
    let mut line = [line];
    (lanes_mut::<T>(&mut line).iter_mut()).for_each(|x| *x = T::of(op.apply((*x).into())));
    line[0]
}

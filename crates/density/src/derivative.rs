//! The derivative of each primitive.

use super::builder::Builder;
use super::primitive::{Binary, Unary};
use super::program::{Op, Value};
use super::special::{BERNOULLI, LOG_ROOT_TAU};
use std::f64::consts::PI;

impl Builder {
    /// The contribution of `adjoint` to the `nth` operand of `result = op(operands)`, if any.
    pub(super) fn pull_back(
        &mut self,
        op: &Op,
        operands: &[Value],
        result: Value,
        nth: usize,
        adjoint: Value,
    ) -> Option<Value> {
        let slope = match *op {
            Op::Unary(op, _) => self.unary_slope(op, operands[0], result)?,
            // For x · x, the first operand takes both contributions.
            Op::Binary(Binary::Mul, x, y) if x == y => {
                let doubled = self.scale(adjoint, 2.0);
                let may_be_infinite = self.has_infinite_part(operands[0]);
                return (nth == 0).then(|| self.share(doubled, operands[0], may_be_infinite));
            }
            // In this order, 1/y² is never formed. It would underflow long before 1/y does.
            Op::Binary(Binary::Div, ..) if nth == 1 => {
                let (scaled, reciprocal) =
                    (self.chain(adjoint, result), self.reciprocal(operands[1]));
                let share = self.mul(scaled, reciprocal);
                return Some(self.neg(share));
            }
            Op::Binary(op, ..) => self.binary_slope(op, operands[0], operands[1], result, nth)?,
            Op::Select(..) => {
                let zero = self.constant(0.0);
                return match nth {
                    1 => Some(self.select(operands[0], adjoint, zero)),
                    2 => Some(self.select(operands[0], zero, adjoint)),
                    _ => None,
                };
            }
            Op::Constant(_) | Op::Counter | Op::Load(_) | Op::Random(..) => return None,
        };
        let may_be_infinite = match *op {
            Op::Unary(
                Unary::Exp | Unary::Expm1 | Unary::ExpExcess | Unary::Log | Unary::Log1mExp,
                _,
            )
            | Op::Binary(Binary::MulOrZero | Binary::Pow, ..) => true,
            Op::Unary(Unary::Log1p, _) => self.negation_of(operands[0]).is_some(),
            Op::Binary(Binary::Mul, ..) => self.has_infinite_part(slope),
            _ => false,
        };
        Some(self.share(adjoint, slope, may_be_infinite))
    }

    /// adjoint · slope. If the slope may be infinite, a zero adjoint still gives zero, as for log 0
    /// inside log_sum_exp.
    fn share(&mut self, adjoint: Value, slope: Value, may_be_infinite: bool) -> Value {
        match may_be_infinite {
            true => self.binary(Binary::MulOrZero, adjoint, slope),
            false => self.chain(adjoint, slope),
        }
    }

    /// adjoint · slope, with the factors that do not change in this loop multiplied outside it.
    fn chain(&mut self, adjoint: Value, slope: Value) -> Value {
        if let Op::Binary(Binary::Mul, x, y) = *self.program.op(adjoint) {
            let (inner, outer) = if self.is_outer(x, y) { (y, x) } else { (x, y) };
            if self.is_outer(outer, inner) && self.is_outer(slope, inner) {
                let factor = self.mul(outer, slope);
                return self.mul(inner, factor);
            }
        }
        self.mul(adjoint, slope)
    }

    fn unary_slope(&mut self, op: Unary, x: Value, result: Value) -> Option<Value> {
        Some(match op {
            Unary::Floor | Unary::Detach | Unary::Anywhere => return None,
            Unary::Tangent => self.constant(1.0),
            Unary::Neg => self.constant(-1.0),
            Unary::Abs => {
                let zero = self.constant(0.0);
                let above = self.binary(Binary::Less, zero, x);
                let below = self.binary(Binary::Less, x, zero);
                self.sub(above, below)
            }
            // As in Stan, the slope at zero is taken as zero.
            Unary::Sqrt => {
                let (zero, half) = (self.constant(0.0), self.constant(0.5));
                let slope = self.div(half, result);
                self.select(result, slope, zero)
            }
            Unary::Exp => result,
            Unary::Expm1 => self.unary(Unary::Exp, x),
            Unary::ExpExcess => self.unary(Unary::Expm1, x),
            Unary::Log => self.reciprocal(x),
            Unary::Log1p => {
                let argument = self.shift(x, 1.0);
                self.reciprocal(argument)
            }
            // σ(x)·σ(−x) stays accurate where 1 − σ(x) would round to zero.
            Unary::InvLogit => {
                let negated = self.neg(x);
                let complement = self.unary(Unary::InvLogit, negated);
                self.mul(result, complement)
            }
            Unary::Log1pExp => self.unary(Unary::InvLogit, x),
            Unary::Log1mExp => {
                let (negated, minus_one) = (self.neg(x), self.constant(-1.0));
                let odds = self.unary(Unary::Expm1, negated);
                self.div(minus_one, odds)
            }
            Unary::Lgamma => self.unary(Unary::Digamma, x),
            Unary::Digamma => self.trigamma(x),
            Unary::Stirling => self.stirling_slope(x),
            Unary::Sin => self.unary(Unary::Cos, x),
            Unary::Cos => {
                let sine = self.unary(Unary::Sin, x);
                self.neg(sine)
            }
            Unary::Atan => {
                let square = self.mul(x, x);
                let spread = self.shift(square, 1.0);
                self.reciprocal(spread)
            }
            Unary::LogPhi => {
                let (scaled, zero) = (self.unary(Unary::ScaledHazard, x), self.constant(0.0));
                let below = self.binary(Binary::Less, x, zero);
                let depth = self.binary(Binary::MulOrZero, below, x);
                self.sub(scaled, depth)
            }
            Unary::ScaledLogPhi => self.unary(Unary::ScaledHazard, x),
            Unary::ScaledHazard => {
                let (zero, size) = (self.constant(0.0), self.unary(Unary::Abs, x));
                let (below, sum) = (self.binary(Binary::Less, x, zero), self.add(result, size));
                let product = self.mul(result, sum);
                self.sub(below, product)
            }
            Unary::InvPhi => {
                let log_density = self.log_normal_density(result);
                let log_slope = self.neg(log_density);
                self.unary(Unary::Exp, log_slope)
            }
        })
    }

    fn binary_slope(
        &mut self,
        op: Binary,
        x: Value,
        y: Value,
        result: Value,
        nth: usize,
    ) -> Option<Value> {
        Some(match (op, nth) {
            (Binary::Less | Binary::LessOrEqual | Binary::Equal, _) => return None,
            (Binary::Add, _) | (Binary::Sub, 0) => self.constant(1.0),
            (Binary::Sub, _) => self.constant(-1.0),
            (Binary::Mul | Binary::MulOrZero, 0) => y,
            (Binary::Mul | Binary::MulOrZero, _) => x,
            (Binary::Div, _) => self.reciprocal(y),
            (Binary::DigammaStep, _) => {
                let end = self.add(x, y);
                let (far, near) = (self.trigamma(end), self.trigamma(x));
                if nth == 0 { self.sub(far, near) } else { far }
            }
            // As for a root, an infinite slope at zero is taken as zero.
            (Binary::Pow, 0) => {
                let lower = self.shift(y, -1.0);
                let size = self.unary(Unary::Abs, lower);
                let exponent = self.select(x, lower, size);
                let power = self.binary(Binary::Pow, x, exponent);
                self.mul(y, power)
            }
            (Binary::Pow, _) => {
                let log = self.unary(Unary::Log, x);
                self.binary(Binary::MulOrZero, result, log)
            }
        })
    }

    /// ψ(x) − log x + 1/2x, or its asymptotic series where that would cancel.
    fn stirling_slope(&mut self, x: Value) -> Value {
        let (inverse, limit) = (self.reciprocal(x), self.constant(10.0));
        let inverse_square = self.mul(inverse, inverse);
        let mut series = self.constant(0.0);
        for (k, number) in BERNOULLI.iter().enumerate().rev() {
            let next = self.shift(series, -number / (2 * k + 2) as f64);
            series = self.mul(next, inverse_square);
        }
        let (digamma, log) = (self.unary(Unary::Digamma, x), self.unary(Unary::Log, x));
        let (gap, half) = (self.sub(digamma, log), self.scale(inverse, 0.5));
        let (direct, is_small) = (self.add(gap, half), self.binary(Binary::Less, x, limit));
        self.select(is_small, direct, series)
    }

    fn log_normal_density(&mut self, x: Value) -> Value {
        let square = self.mul(x, x);
        let exponent = self.scale(square, -0.5);
        self.shift(exponent, -LOG_ROOT_TAU)
    }

    /// ψ′(x). A negative x is reflected: ψ′(x) + ψ′(1 − x) = (π / sin πx)².
    pub fn trigamma(&mut self, x: Value) -> Value {
        let [zero, half, one, pi] = [0.0, 0.5, 1.0, PI].map(|number| self.constant(number));
        let (negative, mirrored) = (self.binary(Binary::Less, x, zero), self.sub(one, x));
        let positive = self.select(negative, mirrored, x);
        let direct = self.trigamma_of_positive(positive);
        let turns = self.select(negative, x, half);
        let angle = self.mul(turns, pi);
        let sine = self.unary(Unary::Sin, angle);
        let root = self.div(pi, sine);
        let both = self.mul(root, root);
        let reflected = self.sub(both, direct);
        self.select(negative, reflected, direct)
    }

    /// By ψ′(x) = ψ′(x + 1) + 1/x² eight times, and the asymptotic series.
    fn trigamma_of_positive(&mut self, x: Value) -> Value {
        let far = self.shift(x, 8.0);
        let inverse = self.reciprocal(far);
        let inverse_square = self.mul(inverse, inverse);
        let mut sum = self.constant(1.0);
        let mut series = self.constant(0.0);
        for number in BERNOULLI.into_iter().rev() {
            let next = self.shift(series, number);
            series = self.mul(next, inverse_square);
        }
        let half = self.scale(inverse, 0.5);
        sum = self.add(sum, half);
        sum = self.add(sum, series);
        sum = self.mul(sum, inverse);
        for step in 0..8 {
            let near = self.shift(x, f64::from(step));
            let inverse = self.reciprocal(near);
            let term = self.mul(inverse, inverse);
            sum = self.add(sum, term);
        }
        sum
    }
}

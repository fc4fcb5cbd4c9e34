//! Instruction selection for sums of products.

use super::*;

/// A sum, sorted by the kind of its terms. A flag says that the term is subtracted.
#[derive(Default)]
struct Terms {
    /// A row that is added as it is, and so can start the sum for free.
    plain: Option<Row>,
    indexed: Vec<IndexedRow>,
    scaled: Vec<(Row, Scalar)>,
    products: Vec<(Row, Row, bool)>,
    shifts: Vec<Scalar>,
}

impl Emitter<'_> {
    /// Whether `value` is cheaper fused into `user` than computed separately.
    pub(super) fn absorbs(&self, user: &Statement, value: Value) -> bool {
        let is_sum = |op: &Op| {
            matches!(
                op,
                Op::Unary(Unary::Neg, _) | Op::Binary(Binary::Add | Binary::Sub, ..)
            )
        };
        let op = self.program.op(value);
        let is_term = is_sum(op) || matches!(op, Op::Load(_) | Op::Binary(Binary::Mul, ..));
        match user {
            Statement::Store(..) => true,
            Statement::Add(..) | Statement::Target(_) => is_term,
            Statement::Let(user) => is_term && is_sum(self.program.op(*user)),
            _ => false,
        }
    }

    pub(super) fn copy(&mut self, to: Row, from: Row) -> Instruction {
        Instruction::Scale(to, from, self.constant(1.0))
    }

    /// Consumes one use of `sign · value`, and returns it as a row times a scalar.
    pub(super) fn scaled_row(&mut self, value: Value, sign: f32) -> (Row, Scalar) {
        let (value, sign) = self.without_negations(value, sign);
        match *self.program.op(value) {
            Op::Binary(Binary::Mul, x, y)
                if self.is_delayed(value) && (self.is_scalar(x) || self.is_scalar(y)) =>
            {
                let (x, y) = if self.is_scalar(x) { (y, x) } else { (x, y) };
                (self.row(x), self.scalar(y, sign))
            }
            _ => (self.row(value), self.constant(sign.into())),
        }
    }

    pub(super) fn without_negations(&self, value: Value, sign: f32) -> (Value, f32) {
        match *self.program.op(value) {
            Op::Unary(Unary::Neg, x) if self.is_delayed(value) => self.without_negations(x, -sign),
            _ => (value, sign),
        }
    }

    /// The instructions that put `onto + value` in `to`. Only the last of them writes `to`.
    pub(super) fn sum(&mut self, to: Row, value: Value, onto: Option<Row>) -> Vec<Instruction> {
        let mut terms = Terms {
            plain: onto,
            ..Terms::default()
        };
        self.collect(&mut terms, value, 1.0);
        let partial = self.temporary_row();
        let mut instructions = Vec::new();
        for group in terms.indexed.chunks(MAX_TERMS) {
            let start = terms.plain.replace(partial);
            instructions.push(Instruction::Gather(partial, start, group.to_vec()));
        }
        let mut sum = match terms.plain {
            Some(row) => row,
            None => {
                instructions.push(self.first_term(partial, &mut terms));
                partial
            }
        };
        let mut next = || std::mem::replace(&mut sum, partial);
        for group in terms.scaled.chunks(MAX_TERMS) {
            instructions.push(Instruction::AddScaled(partial, next(), group.to_vec()));
        }
        for (x, y, subtracted) in terms.products {
            instructions.push(match subtracted {
                true => Instruction::SubtractProduct(partial, next(), x, y),
                false => Instruction::AddProduct(partial, next(), x, y),
            });
        }
        for shift in terms.shifts {
            let one = self.constant(1.0);
            instructions.push(Instruction::Affine(partial, next(), one, shift));
        }
        match instructions.last_mut() {
            None => instructions.push(self.copy(to, sum)),
            Some(
                Instruction::Splat(result, ..)
                | Instruction::Scale(result, ..)
                | Instruction::Affine(result, ..)
                | Instruction::AddScaled(result, ..)
                | Instruction::Gather(result, ..)
                | Instruction::Product(result, ..)
                | Instruction::AddProduct(result, ..)
                | Instruction::SubtractProduct(result, ..),
            ) => *result = to,
            Some(_) => unreachable!("a sum is made of the instructions above"),
        }
        instructions
    }

    /// Starts a sum that has no plain row, and takes the terms that it used.
    fn first_term(&mut self, to: Row, terms: &mut Terms) -> Instruction {
        if let Some((x, factor)) = terms.scaled.pop() {
            // Take the first shift, so that (c − x) + 1 keeps its order.
            match (!terms.shifts.is_empty()).then(|| terms.shifts.remove(0)) {
                Some(shift) => Instruction::Affine(to, x, factor, shift),
                None => Instruction::Scale(to, x, factor),
            }
        } else if let Some(at) = terms.products.iter().position(|&(.., minus)| !minus) {
            let (x, y, _) = terms.products.remove(at);
            Instruction::Product(to, x, y)
        } else {
            Instruction::Splat(to, terms.shifts.pop().unwrap_or_else(|| self.constant(0.0)))
        }
    }

    fn collect(&mut self, terms: &mut Terms, value: Value, sign: f32) {
        let delayed = self.is_delayed(value);
        match *self.program.op(value) {
            _ if self.is_scalar(value) => terms.shifts.push(self.scalar(value, sign)),
            Op::Load(ref place) if delayed && sign > 0.0 => terms.indexed.push(self.indexed(place)),
            Op::Unary(Unary::Neg, x) if delayed => self.collect(terms, x, -sign),
            Op::Binary(op @ (Binary::Add | Binary::Sub), x, y) if delayed => {
                self.collect(terms, x, sign);
                self.collect(terms, y, if op == Binary::Add { sign } else { -sign });
            }
            Op::Binary(Binary::Mul, x, y) if delayed => {
                let (x, y) = if self.is_scalar(x) { (y, x) } else { (x, y) };
                if self.is_scalar(y) {
                    terms.scaled.push((self.row(x), self.scalar(y, sign)));
                } else {
                    terms.products.push((self.row(x), self.row(y), sign < 0.0));
                }
            }
            _ if sign > 0.0 && terms.plain.is_none() => terms.plain = Some(self.row(value)),
            _ => (terms.scaled).push((self.row(value), self.constant(f64::from(sign)))),
        }
    }
}

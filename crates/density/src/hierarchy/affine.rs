//! Finds what is affine in one parameter, and writes the code of its constant and linear parts.

use crate::Builder;
use crate::passes::{Rewriter, Variation};
use crate::primitive::{Binary, Unary};
use crate::program::*;
use crate::walk::visit;
use std::collections::HashMap;

/// How a value depends on the coordinates of the parameter.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Dependence {
    None,
    /// Affine in one of them.
    Single,
    /// Affine in several.
    Sum,
    Other,
}

pub(super) struct Affine<'p> {
    program: &'p Program,
    /// The parameter's first coordinate.
    start: usize,
    pub values: Per<Value, Dependence>,
    /// The most of all that is ever stored in each.
    arrays: Per<ArrayId, Dependence>,
}

impl<'p> Affine<'p> {
    pub fn of(program: &'p Program, variation: &Variation, start: usize) -> Affine<'p> {
        let mut this = Affine {
            program,
            start,
            values: program.per_value(Dependence::None),
            arrays: program.per_array(Dependence::None),
        };
        let mut spreading = true;
        while std::mem::take(&mut spreading) {
            visit(&program.body, &mut |statement| {
                let (array, stored) = match *statement {
                    Statement::Let(value) => {
                        return this.values[value] = this.derive(program.op(value), variation);
                    }
                    Statement::Store(ref place, value) => (place.array, this.values[value]),
                    Statement::Add(ref place, value) if this.depends(value) => {
                        (place.array, this.values[value].max(Dependence::Sum))
                    }
                    Statement::Call(_, ref inputs, result)
                        if inputs.iter().any(|&id| this.arrays[id] > Dependence::None) =>
                    {
                        (result, Dependence::Other)
                    }
                    _ => return,
                };
                spreading |= stored > this.arrays[array];
                this.arrays[array] = stored.max(this.arrays[array]);
            });
        }
        this
    }

    fn depends(&self, value: Value) -> bool {
        self.values[value] > Dependence::None
    }

    fn is_parameter(&self, array: &Array) -> bool {
        matches!(array.role, Role::Input(start) if start == self.start) && array.size() > 0
    }

    fn derive(&self, op: &Op, variation: &Variation) -> Dependence {
        let operands = op.operands().into_iter().map(|x| self.values[x]);
        let most = operands.max().unwrap_or(Dependence::None);
        match *op {
            Op::Load(ref place) if most == Dependence::None => {
                match self.is_parameter(self.program.array(place.array)) {
                    true => Dependence::Single,
                    false => self.arrays[place.array],
                }
            }
            _ if most == Dependence::None => most,
            Op::Binary(Binary::Add | Binary::Sub, x, y) if self.depends(x) && self.depends(y) => {
                most.max(Dependence::Sum)
            }
            Op::Unary(Unary::Neg, _) | Op::Binary(Binary::Add | Binary::Sub, ..) => most,
            Op::Binary(Binary::Mul, x, y) if !(self.depends(x) && self.depends(y)) => most,
            Op::Binary(Binary::Div, _, divisor) if !self.depends(divisor) => most,
            Op::Select(condition, ..) if !variation.values[condition] => most,
            _ => Dependence::Other,
        }
    }

    /// Of the part of the output that begins at `start`.
    pub fn of_output(&self, start: usize) -> Dependence {
        let views = (0..).map(ArrayId).zip(&self.program.arrays);
        let parts = views.filter(|(_, view)| matches!(view.role, Role::Output(at) if at == start));
        (parts.map(|(id, _)| self.arrays[id]).max()).unwrap_or(Dependence::None)
    }

    /// For a program whose output is affine: writes its code into `out`, and gives arrays for each part of
    /// the output, by its start. The first is that part where the covered coordinates are zero. The others
    /// are its slopes in each direction, which no difference could give where they are tiny. `trips` may
    /// shorten a loop.
    pub fn split(
        &self,
        out: &mut Builder,
        is_covered: &[bool],
        directions: &[Vec<f64>],
        trips: &dyn Fn(usize) -> usize,
    ) -> HashMap<usize, Vec<ArrayId>> {
        let mut pass = Splitter {
            affine: self,
            rewriter: Rewriter::new(self.program),
            trips,
            kept: None,
            count: directions.len(),
            slopes: self.program.per_value(Vec::new()),
            arrays: self.program.per_array(Vec::new()),
        };
        let mut parts: HashMap<usize, Vec<ArrayId>> = HashMap::new();
        for (id, view) in (0..).map(ArrayId).zip(&self.program.arrays) {
            if let Role::Output(start) = view.role {
                let declare = |_| out.declare_sized(0, &view.extents);
                let all = (parts.entry(start))
                    .or_insert_with(|| (0..=directions.len()).map(declare).collect());
                (pass.rewriter.arrays[id], pass.arrays[id]) = (Some(all[0]), all[1..].to_vec());
            } else if self.is_parameter(view) {
                let mut table = |numbers: Vec<f64>| {
                    let role = Role::Data(numbers.into());
                    out.array(Array {
                        role,
                        ..view.clone()
                    })
                };
                pass.arrays[id] = directions.iter().cloned().map(&mut table).collect();
                pass.kept = (is_covered.contains(&false))
                    .then(|| table(is_covered.iter().map(|&is| f64::from(!is)).collect()));
            }
        }
        std::mem::swap(&mut pass.rewriter.out, out);
        pass.block(&self.program.body);
        *out = pass.rewriter.out;
        parts
    }
}

struct Splitter<'p> {
    affine: &'p Affine<'p>,
    rewriter: Rewriter<'p>,
    trips: &'p dyn Fn(usize) -> usize,
    /// A table that is 1 for the coordinates that are not covered, if there are any.
    kept: Option<ArrayId>,
    count: usize,
    /// One for each direction, or none for what does not depend on the parameter.
    slopes: Per<Value, Vec<Value>>,
    arrays: Per<ArrayId, Vec<ArrayId>>,
}

impl<'p> AsMut<Rewriter<'p>> for Splitter<'p> {
    fn as_mut(&mut self) -> &mut Rewriter<'p> {
        &mut self.rewriter
    }
}

impl<'p> Splitter<'p> {
    fn block(&mut self, block: &'p Block) {
        for statement in block {
            if let Statement::Loop(counter, trips, body) = statement
                && let Some(trips) = self.affine.program.constant_trips(*trips)
            {
                let count = self.rewriter.out.constant((self.trips)(trips) as f64);
                self.rewriter.values[*counter] = Some(self.rewriter.out.open_loop(count));
                self.block(body);
                self.rewriter.out.close();
                continue;
            }
            Rewriter::copy(self, statement, Self::block);
            match statement {
                &Statement::Let(value) if self.affine.depends(value) => {
                    self.slopes[value] =
                        (0..self.count).map(|nth| self.slope(value, nth)).collect();
                    self.zero_if_covered(value);
                }
                Statement::Declare(array, extents)
                    if self.affine.arrays[*array] > Dependence::None =>
                {
                    let extents = self.rewriter.all(extents);
                    let declare = |_| self.rewriter.out.declare(&extents, false);
                    self.arrays[*array] = (0..self.count).map(declare).collect();
                }
                Statement::Store(place, value) | Statement::Add(place, value) => {
                    let index = self.rewriter.all(&place.index);
                    for (nth, array) in self.arrays[place.array].clone().into_iter().enumerate() {
                        let slope = self.known(*value, nth);
                        match statement {
                            Statement::Add(..) => self.rewriter.out.add_to(array, &index, slope),
                            _ => self.rewriter.out.store(array, &index, slope),
                        }
                    }
                }
                _ => {}
            }
        }
    }

    fn known(&mut self, value: Value, direction: usize) -> Value {
        let slope = self.slopes[value].get(direction).copied();
        slope.unwrap_or_else(|| self.rewriter.out.constant(0.0))
    }

    fn slope(&mut self, value: Value, direction: usize) -> Value {
        let op = self.affine.program.op(value);
        let sources = op.operands();
        let own = self.rewriter.all(&sources);
        let slopes = Vec::from_iter(sources.iter().map(|&x| self.known(x, direction)));
        let out = &mut self.rewriter.out;
        match *op {
            Op::Load(ref place) => out.load(self.arrays[place.array][direction], &own),
            Op::Unary(..) => out.neg(slopes[0]),
            Op::Binary(op @ (Binary::Add | Binary::Sub), ..) => {
                out.binary(op, slopes[0], slopes[1])
            }
            Op::Binary(op, x, _) if self.affine.depends(x) => out.binary(op, slopes[0], own[1]),
            Op::Binary(..) => out.mul(own[0], slopes[1]),
            _ => out.select(own[0], slopes[1], slopes[2]),
        }
    }

    fn zero_if_covered(&mut self, value: Value) {
        let program = self.affine.program;
        if let Op::Load(place) = program.op(value)
            && self.affine.is_parameter(program.array(place.array))
        {
            let (index, own) = (self.rewriter.all(&place.index), self.rewriter.value(value));
            let out = &mut self.rewriter.out;
            let zero = out.constant(0.0);
            let is_kept = self.kept.map_or(zero, |table| out.load(table, &index));
            self.rewriter.values[value] = Some(out.select(is_kept, own, zero));
        }
    }
}

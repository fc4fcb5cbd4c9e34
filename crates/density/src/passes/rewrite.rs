//! Copies a program through a [`Builder`], so that a pass only says what it changes.

use crate::Builder;
use crate::program::*;

pub(crate) struct Rewriter<'p> {
    pub source: &'p Program,
    pub out: Builder,
    /// What each value and array of the source has become.
    pub values: Per<Value, Option<Value>>,
    pub arrays: Per<ArrayId, Option<ArrayId>>,
}

impl<'p> AsMut<Rewriter<'p>> for Rewriter<'p> {
    fn as_mut(&mut self) -> &mut Rewriter<'p> {
        self
    }
}

impl<'p> Rewriter<'p> {
    pub fn new(source: &'p Program) -> Rewriter<'p> {
        let mut out = Builder::default();
        out.reserve(source.values.len());
        out.program.interrupt = source.interrupt.clone();
        Rewriter {
            source,
            out,
            values: source.per_value(None),
            arrays: source.per_array(None),
        }
    }

    pub fn value(&mut self, value: Value) -> Value {
        match self.source.constant(value) {
            Some(number) => self.out.constant(number),
            None => self.values[value].expect("a value is defined before its use"),
        }
    }

    pub fn all(&mut self, values: &[Value]) -> Vec<Value> {
        values.iter().map(|&value| self.value(value)).collect()
    }

    /// Arrays that need no declaration are copied on first use.
    pub fn array(&mut self, id: ArrayId) -> ArrayId {
        *self.arrays[id].get_or_insert_with(|| self.out.array(self.source.array(id).clone()))
    }

    pub fn place(&mut self, place: &Place) -> Place {
        Place {
            array: self.array(place.array),
            index: self.all(&place.index),
        }
    }

    /// Carries a value's place in the source over to what is built next.
    pub fn locate(&mut self, value: Value) {
        self.out.at(self.source.values[usize::from(value)].site);
    }

    /// Builds a value again from the copies of its operands.
    pub fn compute(&mut self, value: Value) {
        self.locate(value);
        let op = self.source.op(value);
        let operands = Values::from_iter(op.operands().iter().map(|&x| self.value(x)));
        self.values[value] = Some(match op {
            Op::Constant(_) | Op::Counter => unreachable!("these have no Let"),
            Op::Load(place) => {
                let array = self.array(place.array);
                self.out.load(array, &operands)
            }
            Op::Unary(op, _) => self.out.unary(*op, operands[0]),
            Op::Binary(op, ..) => self.out.binary(*op, operands[0], operands[1]),
            Op::Select(..) => self.out.select(operands[0], operands[1], operands[2]),
            Op::Random(kind, _) => self.out.random(*kind, &operands),
        });
    }

    /// Copies a block unchanged.
    pub fn block(&mut self, block: &'p Block) {
        (block.iter()).for_each(|statement| Rewriter::copy(self, statement, Self::block));
    }

    /// Copies a statement, and hands each block inside it to `copy_block`.
    pub fn copy<P: AsMut<Rewriter<'p>>>(
        pass: &mut P,
        statement: &'p Statement,
        mut copy_block: impl FnMut(&mut P, &'p Block),
    ) {
        let this = pass.as_mut();
        match statement {
            Statement::Let(value) => this.compute(*value),
            Statement::Declare(array, extents) => {
                let extents = this.all(extents);
                let whole = this.source.array(*array).whole;
                this.arrays[*array] = Some(this.out.declare(&extents, whole));
            }
            Statement::Store(place, value) => {
                let (place, value) = (this.place(place), this.value(*value));
                this.out.store(place.array, &place.index, value);
            }
            Statement::Add(place, value) => {
                let (place, value) = (this.place(place), this.value(*value));
                this.out.add_to(place.array, &place.index, value);
            }
            Statement::Call(callee, inputs, output) => {
                let inputs = inputs.iter().map(|&input| this.array(input)).collect();
                let output = this.array(*output);
                this.out
                    .push(Statement::Call(callee.clone(), inputs, output));
            }
            Statement::Target(term) => {
                let term = this.value(*term);
                this.out.target(term);
            }
            Statement::Require(condition, site, evidence) => {
                let (condition, evidence) = (this.value(*condition), this.all(evidence));
                this.out.require(condition, *site, &evidence);
            }
            Statement::Loop(counter, trips, body) => {
                this.open_loop(*counter, *trips);
                copy_block(pass, body);
                pass.as_mut().out.close();
            }
            Statement::If(condition, then, otherwise) => {
                let condition = this.value(*condition);
                this.out.open_if(condition);
                copy_block(pass, then);
                pass.as_mut().out.open_else();
                copy_block(pass, otherwise);
                pass.as_mut().out.close();
            }
        }
    }

    fn open_loop(&mut self, counter: Value, trips: Trips) {
        self.locate(counter);
        self.values[counter] = Some(match trips {
            Trips::Count(count) => {
                let count = self.value(count);
                self.out.open_loop(count)
            }
            Trips::While(flag) => {
                let flag = self.array(flag);
                self.out.open_while(flag)
            }
        });
    }
}

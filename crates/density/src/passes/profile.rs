//! How a program uses its loops and arrays. The path through a lockstep program depends on
//! data alone, so one run on the reference executor shows it exactly, with no analysis.

use super::Variation;
use crate::program::ode::Ode;
use crate::program::*;
use crate::reference::{Cause, Failure, Machine, Observer, Operand};
use crate::walk::visit;
use std::sync::Arc;

pub(super) struct Profile {
    pub max_trips: Per<Value, usize>,
    pub arrays: Per<ArrayId, Usage>,
    variation: Variation,
    out_of_bounds: Option<Value>,
}

#[derive(Clone, Default)]
pub(super) struct Usage {
    /// The largest extent that each dimension was declared with.
    pub extents: Vec<usize>,
    /// Some element was read before it was written.
    pub reads_unset: bool,
    /// Some element was written after it had been read or written.
    pub overwritten: bool,
    touched: Vec<bool>,
}

impl Profile {
    pub fn of(program: &Program) -> Result<Profile, Failure> {
        Profile::with(program, &mut ())
    }

    /// Runs the program, which checks every fixed requirement, with `other` as a second observer.
    pub fn with(program: &Program, other: &mut impl Observer) -> Result<Profile, Failure> {
        let mut profile = Profile {
            max_trips: program.per_value(0),
            arrays: program.per_array(Usage::default()),
            variation: Variation::of(program),
            out_of_bounds: None,
        };
        let (inputs, outputs) = program.vector_lengths();
        let (input, mut output) = (vec![0.0; inputs], vec![0.0; outputs]);
        let mut observers = Observers(&mut profile, other);
        Machine::new(program, 0).run_observed(&input, &mut output, &mut observers)?;
        match profile.out_of_bounds {
            Some(load) => Err(program.failure(load, Cause::OutOfBounds)),
            None => Ok(profile),
        }
    }
}

/// [`Profile::max_trips`], without the run if every count is a constant.
pub(super) fn max_trips(program: &Program) -> Result<Per<Value, usize>, Failure> {
    let mut max = program.per_value(0);
    let mut all_known = true;
    visit(&program.body, &mut |statement| {
        if let Statement::Loop(counter, trips, _) = statement {
            match program.constant_trips(*trips) {
                Some(count) => max[*counter] = count,
                None => all_known = false,
            }
        }
    });
    if !all_known {
        max = Profile::of(program)?.max_trips;
    }
    Ok(max)
}

struct Observers<'a, Other>(&'a mut Profile, &'a mut Other);

impl<Other: Observer> Observer for Observers<'_, Other> {
    fn value(&mut self, value: Value, number: f64) {
        self.1.value(value, number);
    }

    fn target(&mut self, term: Value, number: f64) {
        self.1.target(term, number);
    }

    fn enter_loop(&mut self, counter: Value) {
        self.1.enter_loop(counter);
    }

    fn leave_loop(&mut self, counter: Value, trips: usize) {
        let max = &mut self.0.max_trips[counter];
        *max = trips.max(*max);
        self.1.leave_loop(counter, trips);
    }

    fn declare(&mut self, array: ArrayId, shape: &Array) {
        let usage = &mut self.0.arrays[array];
        usage.extents.resize(shape.extents.len(), 0);
        for (max, &extent) in usage.extents.iter_mut().zip(&shape.extents) {
            *max = extent.max(*max);
        }
        usage.touched.clear();
        usage.touched.resize(shape.size(), false);
    }

    fn read(&mut self, array: ArrayId, offset: usize) {
        let usage = &mut self.0.arrays[array];
        usage.reads_unset |= !std::mem::replace(&mut usage.touched[offset], true);
    }

    fn write(&mut self, array: ArrayId, offset: usize) {
        let usage = &mut self.0.arrays[array];
        usage.overwritten |= std::mem::replace(&mut usage.touched[offset], true);
    }

    fn read_outside(&mut self, load: Value) {
        self.0.out_of_bounds.get_or_insert(load);
    }

    /// The input is arbitrary, so only fixed conditions are enforced.
    fn enforces(&mut self, condition: Value, _: impl FnOnce() -> Failure) -> bool {
        !self.0.variation.values[condition]
    }

    fn needs(&self, result: ArrayId) -> bool {
        !self.0.variation.arrays[result]
    }

    fn skips_solve(&mut self, ode: &Arc<Ode>, operands: &[Operand]) {
        self.1.skips_solve(ode, operands);
    }
}

//! How a program uses its loops and arrays. The path through a lockstep program depends on
//! data alone, so one run on the reference executor shows it exactly, with no analysis.

use super::Variation;
use crate::program::*;
use crate::reference::{Cause, Failure, Machine, Observer};
use crate::walk::visit;

pub(super) struct Facts {
    pub max_trips: Per<Value, usize>,
    pub arrays: Per<ArrayId, Usage>,
    varies: Per<Value, bool>,
    stray_load: Option<Value>,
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

impl Facts {
    pub fn of(program: &Program) -> Result<Facts, Failure> {
        Facts::with(program, &mut ())
    }

    /// Runs the program, which checks every fixed requirement, and lets `guest` watch too.
    pub fn with(program: &Program, guest: &mut impl Observer) -> Result<Facts, Failure> {
        let mut facts = Facts {
            max_trips: program.per_value(0),
            arrays: program.per_array(Usage::default()),
            varies: Variation::of(program).values,
            stray_load: None,
        };
        let (inputs, outputs) = program.vector_lengths();
        let (input, mut output) = (vec![0.0; inputs], vec![0.0; outputs]);
        let mut watchers = Watchers(&mut facts, guest);
        Machine::new(program, 0).run_observed(&input, &mut output, &mut watchers)?;
        match facts.stray_load {
            Some(load) => Err(program.failure(load, Cause::OutOfBounds)),
            None => Ok(facts),
        }
    }
}

/// [`Facts::max_trips`], without the run if every count is a constant.
pub(super) fn max_trips(program: &Program) -> Result<Per<Value, usize>, Failure> {
    let mut most = program.per_value(0);
    let mut all_known = true;
    visit(&program.body, &mut |statement| {
        if let Statement::Loop { counter, trips, .. } = statement {
            match program.constant_trips(*trips) {
                Some(count) => most[*counter] = count,
                None => all_known = false,
            }
        }
    });
    if !all_known {
        most = Facts::of(program)?.max_trips;
    }
    Ok(most)
}

struct Watchers<'a, Guest>(&'a mut Facts, &'a mut Guest);

impl<Guest: Observer> Observer for Watchers<'_, Guest> {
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
        let most = &mut self.0.max_trips[counter];
        *most = trips.max(*most);
        self.1.leave_loop(counter, trips);
    }

    fn declare(&mut self, array: ArrayId, shape: &Array) {
        let usage = &mut self.0.arrays[array];
        usage.extents.resize(shape.extents.len(), 0);
        for (most, &extent) in usage.extents.iter_mut().zip(&shape.extents) {
            *most = extent.max(*most);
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
        self.0.stray_load.get_or_insert(load);
    }

    /// The input is arbitrary, so only fixed conditions mean anything.
    fn enforces(&mut self, condition: Value, _: impl FnOnce() -> Failure) -> bool {
        !self.0.varies[condition]
    }
}

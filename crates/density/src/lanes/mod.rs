//! The CPU executor. It interprets one instruction at a time over a whole block of chains, so
//! the cost of decoding is shared between their lanes.

mod arithmetic;
mod emit;
mod instruction;
mod matrix;
mod operands;
mod parts;
mod run;
mod straight;

pub(crate) use straight::Straight;

use super::memory::Tables;
use super::passes::Lockstep;
use instruction::Routine;
use manychain_base::Interrupt;
use manychain_base::simd::{Line, Real};
use std::sync::Arc;

/// Lockstep programs over one input vector, compiled for lanes of `T`.
pub struct Code<T> {
    methods: Arc<[Method]>,
    reals: Vec<T>,
    wholes: Vec<i32>,
    inputs: usize,
    /// When this is due, a run returns early with incomplete results.
    interrupt: Interrupt,
}

enum Method {
    Lockstep(Routine),
    /// A program that must run in masked batches, with the length of its output.
    Masked(Box<Lockstep>, usize),
}

/// The memory for running a [`Code`] on one block of chains. It is a list of *rows*, each one
/// number for every chain: first the input, then the output, then scratch.
#[derive(Clone)]
pub struct Workspace {
    /// Lines in a row.
    width: usize,
    inputs: usize,
    lines: Vec<Line>,
    tiles: Vec<Line>,
    counters: Vec<i32>,
    /// Whether to offer the parts of a long loop to other threads. The results are the same.
    pub shares_parts: bool,
    /// Each chain's target after a run. It is −∞ where a requirement failed.
    pub targets: Vec<f64>,
}

impl<T: Real> Code<T> {
    /// Each program comes with the length of its output.
    pub fn new(inputs: usize, programs: &[(&Lockstep, usize)]) -> Code<T> {
        let mut tables = Tables::default();
        let methods = (programs.iter())
            .map(|&(lockstep, outputs)| match lockstep.obstacle() {
                None => Method::Lockstep(emit::emit(lockstep, inputs, outputs, &mut tables)),
                Some(_) => Method::Masked(Box::new(lockstep.clone()), outputs),
            })
            .collect();
        Code {
            methods,
            reals: tables.reals.iter().map(|&x| T::of(x)).collect(),
            wholes: tables.wholes,
            inputs,
            interrupt: (programs.first()).map_or_else(Interrupt::default, |(first, _)| {
                first.program.interrupt.clone()
            }),
        }
    }

    /// The same instructions, with their numbers rounded to `U`.
    pub fn rounded<U: Real>(&self) -> Code<U> {
        Code {
            methods: self.methods.clone(),
            reals: self.reals.iter().map(|&x| U::of(x.into())).collect(),
            wholes: self.wholes.clone(),
            inputs: self.inputs,
            interrupt: self.interrupt.clone(),
        }
    }

    /// How many numbers each chain needs.
    pub fn rows(&self) -> usize {
        let rows = self.methods.iter().map(|method| match method {
            Method::Lockstep(routine) => routine.rows,
            Method::Masked(_, outputs) => self.inputs + outputs,
        });
        rows.max().unwrap_or(0)
    }

    /// Room for `chains` chains, a multiple of the lanes in a line.
    pub fn workspace(&self, chains: usize) -> Workspace {
        let width = chains / T::LANES;
        let routines = || {
            self.methods.iter().filter_map(|method| match method {
                Method::Lockstep(routine) => Some(routine),
                Method::Masked(..) => None,
            })
        };
        let max = |need: fn(&Routine) -> usize| routines().map(need).max().unwrap_or(0);
        Workspace {
            width,
            inputs: self.inputs,
            lines: vec![Line::ZERO; self.rows() * width],
            tiles: vec![Line::ZERO; max(|routine| routine.tiles) * instruction::STRIP],
            counters: vec![0; max(|routine| routine.counters)],
            shares_parts: false,
            targets: vec![0.0; chains],
        }
    }
}

impl Workspace {
    pub fn chains(&self) -> usize {
        self.targets.len()
    }

    /// The input, and the first `outputs` rows of the last run's output.
    #[inline(always)]
    pub fn input_and_output(&mut self, outputs: usize) -> (&mut [Line], &[Line]) {
        let (input, rest) = self.lines.split_at_mut(self.inputs * self.width);
        (input, &rest[..outputs * self.width])
    }
}

//! Initial-value problems, as an operation of the program form. The right-hand side is a program
//! of its own, whose sizes and integer arguments each call supplies.

use super::{Array, ArrayId, Program, Role, Site};
use crate::ode::{Problem, Solution};
use manychain_base::Interrupt;
use manychain_base::ensemble::BLOCK;
use std::fmt;
use std::sync::Arc;

/// The operands of a call, in order. The function's further arguments follow them.
pub(crate) const CONTROLS: usize = 0;
pub(crate) const TIMES: usize = 1;
pub(crate) const STATE: usize = 2;

/// The most steps of a [`BoundedOde`], besides one for each time.
pub const MAX_BOUNDED_STEPS: u32 = 2048;

/// The right-hand side f of y′ = f(t, y, …).
///
/// A call's operands are the controls (the first time, the relative and the absolute tolerance,
/// and the most steps between two times), the times, the first state, and f's further arguments.
/// Its result has the state at each time.
pub struct Ode {
    pub(crate) function: Program,
    pub(crate) arguments: Vec<OdeArgument>,
    pub(crate) slope: ArrayId,
    pub(crate) site: Site,
    pub(crate) on_lanes: Box<dyn BlockSolver>,
}

/// An ODE as a shader solves it: by explicit steps alone, and a bounded number of them.
///
/// A call's first operand has the controls, the number of times, the first state with its
/// sensitivities, and the function's further arguments. The second has the times. For each time, the
/// result has the state, the sensitivities and the state's slope. They are NaN from a failure on.
#[derive(Debug)]
pub(crate) struct BoundedOde {
    /// Straight-line code from the time, the state, the sensitivities and the arguments to the slopes.
    pub function: Program,
    /// The elements of the state, those with the sensitivities, and those of the arguments.
    pub size: usize,
    pub width: usize,
    pub arguments: usize,
    /// Whether the last sensitivity is to the first time.
    pub varies_start: bool,
    /// Whether f32 cannot meet its tolerances.
    pub needs_double: bool,
}

/// Solves with the function compiled. The executors run it, and it runs them in turn.
pub(crate) trait BlockSolver: Send + Sync {
    /// `reals` are the elements of the further real arguments. `None` if every chain fails.
    fn solve(
        &self,
        ode: &Ode,
        variant: &Variant,
        problem: Problem<BLOCK>,
        reals: &[[f64; BLOCK]],
    ) -> Option<Solution<BLOCK>>;
}

/// Two arrays of the function, whose contents and extents each call supplies.
#[derive(Clone, Copy)]
pub struct OdeArgument {
    /// If this is `whole`, its numbers are compiled into the function.
    pub elements: ArrayId,
    /// The list of its extents.
    pub extents: ArrayId,
}

/// All that a compiled form depends on. Each list starts at the state.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Variant {
    pub extents: Vec<Vec<usize>>,
    /// The bits of the whole arguments' elements, end to end.
    pub wholes: Vec<u64>,
    /// For each sensitivity, which of the elements of the further real arguments it belongs to.
    /// That of a first state or time has none.
    pub directions: Vec<Option<usize>>,
}

impl Ode {
    /// Whether this operand of a call, which follows the state, is compiled into the function.
    pub(crate) fn is_whole(&self, operand: usize) -> bool {
        let argument = self.arguments[operand - TIMES];
        self.function.array(argument.elements).whole
    }

    /// The function as a plain program. Its input is the time, the state, `gap` unused numbers, and
    /// the real arguments.
    pub(crate) fn specialised(
        &self,
        variant: &Variant,
        gap: usize,
        interrupt: &Interrupt,
    ) -> Program {
        let mut wholes = variant.wholes.iter().copied().map(f64::from_bits);
        let known =
            |operand, size| (self.is_whole(operand)).then(|| wholes.by_ref().take(size).collect());
        self.with_arguments(&variant.extents, known, gap, interrupt)
    }

    /// The same, with those operands compiled in whose numbers are `known`, given their place and size.
    pub(crate) fn with_arguments(
        &self,
        extents: &[Vec<usize>],
        mut known: impl FnMut(usize, usize) -> Option<Arc<[f64]>>,
        gap: usize,
        interrupt: &Interrupt,
    ) -> Program {
        let mut program = self.function.clone();
        program.interrupt = interrupt.clone();
        let mut set = |id: ArrayId, role, extents: &[usize]| {
            program.arrays[usize::from(id)] = Array::new(role, extents)
        };
        let mut input = 1;
        for (operand, extents) in (STATE..).zip(extents) {
            let (argument, size) = (self.arguments[operand - TIMES], extents.iter().product());
            let listed = extents.iter().map(|&extent| extent as f64).collect();
            set(argument.extents, Role::Data(listed), &[extents.len()]);
            let role = known(operand, size).map(Role::Data).unwrap_or_else(|| {
                let start = input;
                input += size + if operand == STATE { gap } else { 0 };
                Role::Input(start)
            });
            set(argument.elements, role, extents);
        }
        set(self.slope, Role::Output(0), &extents[0]);
        program
    }
}

impl fmt::Debug for Ode {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.debug_tuple("Ode").field(&self.function).finish()
    }
}

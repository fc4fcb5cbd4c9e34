//! Solves an ODE for a block of chains. Its function is compiled for lanes when it is first called,
//! together with its derivatives in those numbers that vary. The solver carries these *forward
//! sensitivities* along with the state.

use crate::lanes::{Code, Straight, Workspace};
use crate::ode::{Problem, Solution, each_row, solve};
use crate::passes::{Lockstep, tangents};
use crate::program::ode::{BlockSolver, Ode, OdeArgument, STATE, Variant};
use crate::program::{ArrayId, Program, Site};
use fearless_simd::{Level, Simd, dispatch};
use manychain_base::Interrupt;
use manychain_base::ensemble::BLOCK;
use manychain_base::simd::{lanes, lanes_mut};
use std::collections::HashMap;
use std::sync::{Arc, PoisonError, RwLock};

/// The most compiled forms of one function that are kept.
const MAX_COMPILED: usize = 1 << 14;

/// One number for each chain of a block.
type Row = [f64; BLOCK];

/// `None` if the function fails whatever the parameters are. The reference executor says why.
struct Compiled(Option<(Code<f64>, Option<Straight>)>);

#[derive(Default)]
struct Cache(RwLock<HashMap<Variant, Arc<Compiled>>>);

impl Ode {
    /// `arguments` start with the time and the state, and `slope` is the function's output. The
    /// solver fails at `site` if it gives up, and quotes the time and its steps.
    pub fn new(function: Program, arguments: Vec<OdeArgument>, slope: ArrayId, site: Site) -> Ode {
        Ode {
            function,
            arguments,
            slope,
            site,
            on_lanes: Box::new(Cache::default()),
        }
    }
}

impl Compiled {
    /// The sensitivities follow the state, both in the input and in the output.
    fn new(ode: &Ode, variant: &Variant, interrupt: &Interrupt) -> Compiled {
        let size = variant.extents[0][0];
        let width = size * (1 + variant.directions.len());
        let function = ode.specialised(variant, width - size, interrupt);
        let real_sizes = ((STATE..).zip(&variant.extents).skip(1))
            .filter(|&(operand, _)| !ode.is_whole(operand))
            .map(|(_, extents)| extents.iter().product::<usize>());
        let inputs = 1 + width + real_sizes.sum::<usize>();
        let seed = |argument: &Option<usize>| argument.map(|at| 1 + width + at);
        let seeds = Vec::from_iter(variant.directions.iter().map(seed));
        let both = tangents(&function, 1..1 + size, &seeds);
        let code = |lockstep| Code::new(inputs, &[(&lockstep, width)]);
        let with_shortcut = |code| {
            let straight = Straight::new(&code);
            (code, straight)
        };
        Compiled(Lockstep::new(&both).ok().map(code).map(with_shortcut))
    }
}

impl Cache {
    fn compiled(&self, ode: &Ode, variant: &Variant, interrupt: &Interrupt) -> Arc<Compiled> {
        let known = self.0.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(compiled) = known.get(variant) {
            return compiled.clone();
        }
        drop(known);
        let compiled = Arc::new(Compiled::new(ode, variant, interrupt));
        let mut known = self.0.write().unwrap_or_else(PoisonError::into_inner);
        if known.len() == MAX_COMPILED {
            known.clear();
        }
        known.insert(variant.clone(), compiled.clone());
        compiled
    }
}

impl BlockSolver for Cache {
    fn solve(
        &self,
        ode: &Ode,
        variant: &Variant,
        problem: Problem<BLOCK>,
        reals: &[Row],
    ) -> Option<Solution<BLOCK>> {
        let compiled = self.compiled(ode, variant, problem.interrupt);
        let ((code, straight), level) = (compiled.0.as_ref()?, Level::new());
        let (mut workspace, width) = (code.workspace(BLOCK), problem.first.len());
        let input = lanes_mut::<f64>(workspace.input_and_output(0).0);
        input[(1 + width) * BLOCK..].copy_from_slice(reals.as_flattened());
        let mut function = |time: &Row, state: &[Row], slope: &mut [Row]| {
            let (straight, workspace) = (straight.as_ref(), &mut workspace);
            dispatch!(level, simd => evaluate(simd, code, straight, workspace, time, state, slope))
        };
        Some(dispatch!(level, simd => simd.vectorize(
            #[inline(always)]
            || solve(problem, &mut function)
        )))
    }
}

/// One call of the function, as the solver wants it.
#[inline(always)]
fn evaluate<S: Simd>(
    simd: S,
    code: &Code<f64>,
    straight: Option<&Straight>,
    workspace: &mut Workspace,
    time: &Row,
    state: &[Row],
    slope: &mut [Row],
) -> u32 {
    let (input, _) = lanes_mut::<f64>(workspace.input_and_output(0).0).as_chunks_mut();
    input[0] = *time;
    each_row(
        state.len(),
        #[inline(always)]
        |row| input[1 + row] = state[row],
    );
    match straight {
        Some(straight) => straight.run(simd, code, workspace),
        None => code.run(simd.level(), 0, workspace),
    }
    let (output, _) = lanes::<f64>(workspace.input_and_output(slope.len()).1).as_chunks();
    each_row(
        slope.len(),
        #[inline(always)]
        |row| slope[row] = output[row],
    );
    // The function has no target, so only a rejection changes these.
    let mut failed = 0;
    for (lane, target) in workspace.targets[..BLOCK].iter_mut().enumerate() {
        failed |= u32::from(std::mem::take(target) != 0.0) << lane;
    }
    failed
}

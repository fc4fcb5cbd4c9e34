//! The shaders' form of a program with ODEs, and the points at which it differs from the program.

use super::bound::{Obstacle, bound};
use super::profile::max_trips;
use super::rewrite::Rewriter;
use super::{Lockstep, Passes, Variation};
use crate::program::ode::MAX_BOUNDED_STEPS;
use crate::program::{ArrayId, Program};
use crate::reference::{Cause, Failure, Machine, Observer};

impl Lockstep {
    /// A form for shaders alone, which can solve an ODE in a bounded loop. With `has_gradient`, the
    /// output is the target's gradient. As in a masked batch, the target includes the constant.
    pub fn for_shaders(source: &Program, has_gradient: bool) -> Result<Lockstep, Obstacle> {
        let plain = Passes::All.tidy(source);
        let bounded = bound(&plain, &Passes::All.masked(&plain), has_gradient)?;
        let mut lockstep = Lockstep::new(&bounded)?;
        if let Some(failure) = lockstep.obstacle() {
            return Err(failure.clone().into());
        } else if has_gradient {
            lockstep = lockstep.with_gradient()?;
        }
        // It is added in two parts, so that f32 keeps its digits.
        let (constant, program) = (lockstep.constant, &lockstep.program);
        let (large, mut rewriter) = (f64::from(constant as f32), Rewriter::new(program));
        let parts = match large.is_finite() {
            true => [large, constant - large],
            false => [constant, 0.0],
        };
        for part in parts {
            let term = rewriter.out.constant(part);
            rewriter.out.target(term);
        }
        rewriter.block(&program.body);
        let program = rewriter.out.finish();
        Ok(Lockstep {
            max_trips: max_trips(&program)?,
            program,
            constant: 0.0,
            marked: None,
            ..lockstep
        })
    }
}

/// Solves each ODE that varies as a shader would.
struct Bounded(Variation);

impl Observer for Bounded {
    /// A little under the shader's, whose rounding may cost it further steps.
    fn step_bound(&self, result: ArrayId) -> Option<u32> {
        self.0.arrays[result].then_some(MAX_BOUNDED_STEPS - MAX_BOUNDED_STEPS / 16)
    }
}

impl Program {
    /// The ODE that stops a shader's solver at this input, if the program itself accepts the input.
    pub fn beyond_bound(&self, input: &[f64]) -> Option<Failure> {
        let mut machine = Machine::for_draws(self, 0);
        let bounded = machine.run_observed(input, &mut [], &mut Bounded(Variation::of(self)));
        let (site, cause) = (bounded.err()?.site, Cause::NotLockstep);
        (machine.run(input, &mut []).is_ok()).then_some(Failure { site, cause })
    }
}

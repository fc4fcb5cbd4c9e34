//! From a front end's program to the programs that chains run in lockstep.
//!
//! The result of these passes has only counted loops and arrays of constant size. Each of its
//! fixed values is a constant, a loop counter, an element of data, or an index that is affine in
//! those. So the lockstep executors do no other arithmetic on data.

mod bound;
mod compress;
mod fuse;
mod gradient;
mod markers;
mod mask;
mod profile;
mod prune;
mod rewrite;
mod shaders;
mod simplify;
mod tabulate;
mod tangent;
mod variation;

pub use bound::Obstacle;
pub(super) use rewrite::Rewriter;
pub(super) use tangent::tangents;
pub(super) use variation::Variation;

use super::batch::MaskedBatch;
use super::primitive::{Binary, Unary};
use super::program::{Block, Callee, Op, Per, Program, Statement, Value};
use super::reference::{Cause, Failure, Machine, Observer};
use profile::Profile;
use prune::{Keep, prune};
use simplify::simplify;
use std::sync::Arc;
use tabulate::tabulate;

/// From this many trips, an outermost loop is not unrolled, and the CPU runs a loop in strips.
pub(super) const LONG_LOOP: usize = 16;

/// Which passes make a [`Lockstep`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Passes {
    All,
    /// Only those that the lockstep executors require. Tests compare the two.
    Required,
}

impl Passes {
    fn tidy(self, program: &Program) -> Program {
        match self {
            Passes::All => simplified(program, false),
            Passes::Required => prune(program.clone(), Keep::Everything),
        }
    }

    /// With masks in place of the branches that vary.
    fn masked(self, program: &Program) -> Program {
        let mut masked = program.clone();
        while let Some(next) = mask::mask(&masked) {
            masked = self.tidy(&next);
        }
        masked
    }
}

/// A program that the lockstep executors can run. One that has an [obstacle](Lockstep::obstacle)
/// runs on the CPU in masked batches, though [shaders](Lockstep::for_shaders) may have a form of it.
#[derive(Clone, Debug)]
pub struct Lockstep {
    pub(super) program: Program,
    /// The part of the target that depends on data alone. The program leaves it out.
    pub constant: f64,
    /// For each loop counter, the most trips that its loop takes.
    pub(super) max_trips: Per<Value, usize>,
    fallback: Option<Fallback>,
    /// Whether the output is the target's gradient, from the tape of a masked batch.
    taped: bool,
    /// The program with its markers, if it has work that only the gradient needs.
    marked: Option<Arc<Lockstep>>,
    passes: Passes,
}

/// How a program runs if its chains take different paths.
#[derive(Clone, Debug)]
struct Fallback {
    obstacle: Failure,

    /// How many values one run computed.
    steps: usize,
}

impl Observer for usize {
    fn value(&mut self, _: Value, _: f64) {
        *self += 1;
    }

    fn call(&mut self, operations: usize) {
        *self += operations;
    }
}

impl Lockstep {
    /// Checks all that depends on data alone, folds it, and fuses and shortens loops.
    pub fn new(source: &Program) -> Result<Lockstep, Failure> {
        Lockstep::with_passes(source, Passes::All)
    }

    pub fn with_passes(source: &Program, passes: Passes) -> Result<Lockstep, Failure> {
        let tidy = |program: &Program| passes.tidy(program);
        let plain = tidy(source);
        let mut masked = passes.masked(&plain);
        if passes == Passes::All
            && let Some(decided) = markers::decide(&masked)
        {
            masked = tidy(&decided);
        }
        let (program, constant) = match tabulate(&masked) {
            Ok(tabulated) => tabulated,
            // An index may be out of bounds in a masked arm that no chain would take.
            Err(mut failure)
                if matches!(failure.cause, Cause::NotLockstep | Cause::OutOfBounds) =>
            {
                failure.cause = Cause::NotLockstep;
                return Ok(Lockstep::in_batches(plain, failure));
            }
            Err(failure) => return Err(failure),
        };
        let short = match passes {
            Passes::All => Lockstep::shortened(&program, constant)?,
            Passes::Required => Lockstep::finish(&program, constant, passes)?,
        };
        if passes == Passes::All && !markers::has_marker(&short.program, Unary::Tangent) {
            return Ok(short);
        }
        let mut values =
            Lockstep::finish(&markers::unmarked(&short.program), short.constant, passes)?;
        values.marked = Some(Arc::new(short));
        Ok(values)
    }

    fn shortened(program: &Program, constant: f64) -> Result<Lockstep, Failure> {
        const ALL: Passes = Passes::All;
        // Fusing can bring data-only terms together, and unrolling can expose more to fuse.
        let fused = ALL.tidy(&fuse::fuse(ALL.tidy(program)));
        let long = Lockstep::finish(&fuse::fuse(fused), constant, ALL)?;
        match compress::compress(&long.program) {
            Some(short) => Lockstep::finish(&short, long.constant, ALL),
            None => Ok(long),
        }
    }

    fn in_batches(program: Program, obstacle: Failure) -> Lockstep {
        let (inputs, outputs) = program.vector_lengths();
        let (input, mut output) = (vec![0.1; inputs], vec![0.0; outputs]);
        let mut steps = 0;
        // A run that is rejected part of the way still gives the scale of the work.
        _ = Machine::for_counting(&program).run_observed(&input, &mut output, &mut steps);
        Lockstep {
            max_trips: program.per_value(0),
            program,
            constant: 0.0,
            marked: None,
            passes: Passes::All,
            fallback: Some(Fallback { obstacle, steps }),
            taped: false,
        }
    }

    /// The place where chains would take different paths, if there is one.
    pub fn obstacle(&self) -> Option<&Failure> {
        self.fallback.as_ref().map(|fallback| &fallback.obstacle)
    }

    /// The same target, with its gradient as the output.
    pub fn with_gradient(&self) -> Result<Lockstep, Failure> {
        if self.fallback.is_some() {
            return Ok(Lockstep {
                taped: true,
                ..self.clone()
            });
        }
        let source = self.marked.as_deref().unwrap_or(self);
        let program = gradient::gradient(&source.program, &Profile::of(&source.program)?);
        Lockstep::finish(&markers::unmarked(&program), source.constant, self.passes)
    }

    /// The same output, without the work that only the target needs.
    pub fn output_only(&self) -> Lockstep {
        if self.fallback.is_some() {
            return self.clone();
        }
        Lockstep {
            program: self.program.output_only(),
            constant: 0.0,
            ..self.clone()
        }
    }

    /// Runs one point in f64: it fills the output, and returns the target unless that is rejected.
    pub fn evaluate(&self, input: &[f64], output: &mut [f64]) -> Option<f64> {
        if self.fallback.is_none() {
            return Machine::new(&self.program, 0).run(input, output).ok();
        }
        let (input, output) = (input.as_chunks::<1>().0, output.as_chunks_mut().0);
        self.batch().run(input, output).map(|[target]| target)
    }

    pub(super) fn batch<const N: usize>(&self) -> MaskedBatch<'_, N> {
        MaskedBatch::new(&self.program, self.taped)
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Roughly how many operations on a lane one run takes. One that calls `exp` or `log` counts as
    /// six, and one in a masked batch as forty.
    pub fn operations(&self) -> f64 {
        match &self.fallback {
            Some(fallback) => 40.0 * fallback.steps as f64,
            None => self.operations_in(&self.program.body),
        }
    }

    pub(super) fn operations_in(&self, block: &Block) -> f64 {
        let each = block.iter().map(|statement| match statement {
            Statement::Loop(counter, _, body) => {
                self.max_trips[*counter] as f64 * self.operations_in(body)
            }
            Statement::Call(Callee::Matrix(op), operands, _) => {
                0.5 * op.multiplications(&self.program.shapes(operands))
            }
            Statement::Let(value) => match self.program.op(*value) {
                Op::Load(_) => 0.0,
                Op::Unary(Unary::Neg, _) | Op::Binary(Binary::Add | Binary::Sub, ..) => 0.5,
                Op::Unary(..) | Op::Binary(Binary::Pow | Binary::DigammaStep, ..) => 6.0,
                _ => 1.0,
            },
            _ => 0.5 + (statement.blocks().map(|arm| self.operations_in(arm))).sum::<f64>(),
        });
        each.sum()
    }

    fn finish(program: &Program, constant: f64, passes: Passes) -> Result<Lockstep, Failure> {
        let (program, more) = tabulate(&passes.tidy(program))?;
        let program = prune(program, Keep::Everything);
        if !tabulate::is_tabulated(&program) {
            return Lockstep::finish(&program, constant + more, passes);
        }
        Ok(Lockstep {
            max_trips: profile::max_trips(&program)?,
            program,
            constant: constant + more,
            fallback: None,
            taped: false,
            marked: None,
            passes,
        })
    }
}

impl Program {
    /// Refuses a program that takes too many trips, in far less time than running it would take.
    pub fn count_trips(&self) -> Result<(), Failure> {
        let loops = prune(self.clone(), Keep::Loops);
        let input = vec![0.0; self.vector_lengths().0];
        match Machine::for_counting(&loops).run(&input, &mut []) {
            Err(failure) if failure.cause == Cause::TooManyTrips => Err(failure),
            _ => Ok(()),
        }
    }

    /// The same target and output, with stores forwarded, short loops unrolled and dead code gone.
    pub(super) fn simplified(&self) -> Program {
        prune(simplify(self, false), Keep::Everything)
    }

    /// The same output, without the work that only the target needs.
    pub(super) fn output_only(&self) -> Program {
        prune(self.clone(), Keep::Output)
    }

    /// The same output and the same failures, for less work on the reference executor.
    pub fn tidied(&self) -> Program {
        simplified(self, true)
    }
}

/// Simplifies twice, since what the first round removes can let the second unroll a loop.
fn simplified(program: &Program, faithful: bool) -> Program {
    let once = prune(simplify(program, faithful), Keep::Everything);
    prune(simplify(&once, faithful), Keep::Everything)
}

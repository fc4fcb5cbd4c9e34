//! From a front end's program to the programs that chains run in lockstep.
//!
//! The result of these passes has only counted loops and arrays of constant size. Each of its
//! fixed values is a constant, a loop counter, an element of data, or an index that is affine in
//! those. So the lockstep executors do no other arithmetic on data.

mod facts;
mod fuse;
mod gradient;
mod prune;
mod rewrite;
mod simplify;
mod tabulate;
mod variation;

pub(super) use variation::Variation;

use super::primitive::{Binary, Unary};
use super::program::{Block, Op, Per, Program, Statement, Value};
use super::reference::Failure;
use facts::Facts;
use prune::{Keep, prune};
use simplify::simplify;
use tabulate::tabulate;

/// A program that the lockstep executors can run.
#[derive(Clone, Debug)]
pub struct Lockstep {
    pub(super) program: Program,
    /// The part of the target that depends on data alone. The program leaves it out.
    pub constant: f64,
    /// For each loop counter, the most trips that its loop takes.
    pub(super) most_trips: Per<Value, usize>,
}

impl Lockstep {
    /// Checks all that depends on data alone, folds it, and fuses loops.
    pub fn new(source: &Program) -> Result<Lockstep, Failure> {
        let (program, constant) = tabulate(&tidy(source))?;
        // Fusing can bring data-only terms together, and unrolling can expose more to fuse.
        let fused = tidy(&fuse::fuse(tidy(&program)));
        Lockstep::finish(&fuse::fuse(fused), constant)
    }

    /// The same target, with its gradient as the output.
    pub fn with_gradient(&self) -> Result<Lockstep, Failure> {
        let program = gradient::gradient(&self.program, &Facts::of(&self.program)?);
        Lockstep::finish(&program, self.constant)
    }

    /// The same output, without the work that only the target needs.
    pub fn output_only(&self) -> Lockstep {
        Lockstep {
            program: prune(self.program.clone(), Keep::Output),
            constant: 0.0,
            most_trips: self.most_trips.clone(),
        }
    }

    pub fn program(&self) -> &Program {
        &self.program
    }

    /// Roughly how many operations one run takes. One that calls `exp` or `log` counts as six.
    pub fn operations(&self) -> f64 {
        self.operations_in(&self.program.body)
    }

    fn operations_in(&self, block: &Block) -> f64 {
        let each = block.iter().map(|statement| match statement {
            Statement::Loop { counter, body, .. } => {
                self.most_trips[*counter] as f64 * self.operations_in(body)
            }
            Statement::Let(value) => match self.program.op(*value) {
                Op::Load(_) => 0.0,
                Op::Unary(Unary::Neg, _) | Op::Binary(Binary::Add | Binary::Sub, ..) => 0.5,
                Op::Unary(..) | Op::Binary(Binary::Pow, ..) => 6.0,
                _ => 1.0,
            },
            _ => 0.5 + (statement.blocks().map(|arm| self.operations_in(arm))).sum::<f64>(),
        });
        each.sum()
    }

    fn finish(program: &Program, constant: f64) -> Result<Lockstep, Failure> {
        let (program, more) = tabulate(&tidy(program))?;
        let program = prune(program, Keep::Everything);
        Ok(Lockstep {
            most_trips: facts::most_trips(&program)?,
            program,
            constant: constant + more,
        })
    }
}

/// Simplifies twice, since what the first round removes can let the second unroll a loop.
fn tidy(program: &Program) -> Program {
    let once = prune(simplify(program), Keep::Everything);
    prune(simplify(&once), Keep::Everything)
}

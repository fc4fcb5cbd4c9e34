//! Evaluates many points at once, in f64 on the CPU.

use crate::compiled::{Compiled, Evaluation, Routine};
use crate::kernel::Kernel;
use manychain_base::Result;
use manychain_base::variable::Precision;
use manychain_host::target::Backend;

const BATCH: usize = 256;

pub struct Probe<'a> {
    compiled: &'a Compiled,
    kernel: Box<dyn Kernel>,
    pub evaluations: u64,
}

impl<'a> Probe<'a> {
    pub fn new(compiled: &'a Compiled) -> Result<Probe<'a>> {
        Ok(Probe {
            compiled,
            kernel: compiled.evaluator(&Backend::Cpu(Precision::F64), BATCH)?,
            evaluations: 0,
        })
    }

    /// The operations of one evaluation.
    pub fn cost(&self) -> f64 {
        self.compiled.program(Routine::Gradient).operations()
    }

    /// Whether the model has a solver, which can take very long far from the posterior.
    pub fn has_solver(&self) -> bool {
        self.compiled.needs_batches().is_some()
    }

    /// A point gives `None` if its density or gradient is not finite.
    pub fn at(&mut self, points: &[Vec<f64>]) -> Result<Vec<Option<Evaluation>>> {
        let is_finite = |at: &Evaluation| {
            at.log_density.is_finite() && at.gradient.iter().all(|slope| slope.is_finite())
        };
        let mut all = Vec::with_capacity(points.len());
        for batch in points.chunks(BATCH) {
            let found = self.compiled.evaluate_on(self.kernel.as_mut(), batch)?;
            all.extend(found.into_iter().map(|at| Some(at).filter(is_finite)));
        }
        self.evaluations += points.len() as u64;
        Ok(all)
    }
}

pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    a.iter().zip(b).map(|(a, b)| a * b).sum()
}

/// `from + length · direction`
pub fn along(from: &[f64], length: f64, direction: &[f64]) -> Vec<f64> {
    Vec::from_iter(from.iter().zip(direction).map(|(x, d)| x + length * d))
}

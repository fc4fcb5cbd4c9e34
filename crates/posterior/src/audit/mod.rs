//! Checks what a kernel reports against the model in f64 on the CPU.

mod failures;
mod modes;
mod precision;
mod steps;

pub use failures::{Boundaries, diagnose, stop_if_fatal};
pub use steps::beyond_bound;

use super::compiled::{Compiled, Evaluation, Routine};
use super::kernel::Kernel;
use crate::points::Points;
use manychain_base::Result;
use manychain_base::variable::Precision;
use manychain_host::target::Backend;
use std::sync::Arc;

pub struct Auditor {
    compiled: Arc<Compiled>,
    /// The f64 kernel, built on first use.
    kernel: Option<Box<dyn Kernel>>,
}

impl Auditor {
    pub fn new(compiled: Arc<Compiled>) -> Auditor {
        Auditor {
            compiled,
            kernel: None,
        }
    }

    /// As in [`Points`], the log densities leave out their constant.
    fn evaluate(&mut self, points: &[Vec<f64>]) -> Result<Vec<Evaluation>> {
        if points.is_empty() {
            return Ok(Vec::new());
        }
        let kernel = match self.kernel.take() {
            Some(kernel) => kernel,
            None => (self.compiled).evaluator(&Backend::Cpu(Precision::F64), points.len())?,
        };
        let kernel = self.kernel.insert(kernel).as_mut();
        let mut found = self.compiled.evaluate_on(kernel, points)?;
        let constant = self.compiled.constant(Routine::DensityAndGradient);
        found.iter_mut().for_each(|one| one.log_density -= constant);
        Ok(found)
    }

    /// Each chain's log density minus its value in f64 at a point some 16 ulps away. The shift
    /// changes every rounding error, so this also measures the noise of an f64 kernel.
    pub fn errors(&mut self, points: &Points) -> Result<Vec<f64>> {
        let nudge = |x: f64| x * (1.0 + 16.0 * f64::EPSILON);
        let chains = 0..points.log_densities.len();
        let positions =
            chains.map(|chain| points.of(&points.positions, chain).map(nudge).collect());
        let exact = self.evaluate(&Vec::from_iter(positions))?;
        let error = |(rough, exact): (&f64, Evaluation)| rough - exact.log_density;
        Ok(points.log_densities.iter().zip(exact).map(error).collect())
    }
}

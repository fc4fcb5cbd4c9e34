//! Evaluates a model at given points, on the kernels of a back end.

use crate::compiled::{Compiled, Evaluation, Routine};
use crate::kernel::Kernel;
use crate::transition::{self, Settings};
use manychain_base::ensemble::BLOCK;
use manychain_base::rng::Streams;
use manychain_base::variable::Precision;
use manychain_base::{Error, Result};
use manychain_host::target::Backend;

impl Compiled {
    /// Evaluates points as the chains of a back end would.
    pub fn evaluate(&self, backend: &Backend, points: &[Vec<f64>]) -> Result<Vec<Evaluation>> {
        if let (Backend::Gpu(_) | Backend::Cpu(Precision::F32), Some(reason)) =
            (backend, self.needs_double())
        {
            return Err(Error::Input(format!(
                "this model runs on the CPU in f64 only: {reason}"
            )));
        }
        // No kernel can hold chains that have no coordinates.
        if points.is_empty() || self.dimension() == 0 {
            return Ok(points.iter().map(|point| self.reference(point)).collect());
        }
        self.evaluate_on(self.evaluator(backend, points.len())?.as_mut(), points)
    }

    /// A kernel for [`Compiled::evaluate_on`].
    pub(super) fn evaluator(&self, backend: &Backend, points: usize) -> Result<Box<dyn Kernel>> {
        let any = Settings::default().transition(self.dimension())?;
        let chains = points.next_multiple_of(BLOCK);
        transition::kernel(any, self, backend, Streams::new(0), chains)
    }

    /// `points` must not be empty.
    pub(super) fn evaluate_on(
        &self,
        kernel: &mut dyn Kernel,
        points: &[Vec<f64>],
    ) -> Result<Vec<Evaluation>> {
        let chains = points.len().next_multiple_of(BLOCK);
        let positions: Vec<f64> = (0..self.dimension())
            .flat_map(|axis| (0..chains).map(move |chain| points[chain % points.len()][axis]))
            .collect();
        kernel.place(&positions)?;
        let found = kernel.points()?;
        let constant = self.constant(Routine::DensityAndGradient);
        let evaluation = |chain| Evaluation {
            log_density: found.log_densities[chain] + constant,
            gradient: found.of(&found.gradients, chain).collect(),
        };
        Ok((0..points.len()).map(evaluation).collect())
    }
}

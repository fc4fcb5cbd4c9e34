//! Evaluates a model at given points, on the kernels of a back end.

use crate::compiled::{Compiled, Evaluation, Routine};
use crate::device::{self, GpuCounts, GpuPlan, MAX_SERIAL_ITERATIONS};
use crate::kernel::Kernel;
use crate::transition::{self, Settings};
use manychain_base::ensemble::BLOCK;
use manychain_base::rng::Streams;
use manychain_base::variable::Precision;
use manychain_base::{Error, Result};
use manychain_density::wgsl::Shader;
use manychain_gpu::Capacity;
use manychain_host::target::Backend;

impl Compiled {
    /// Evaluates points as the chains of a back end would.
    pub fn evaluate(&self, backend: &Backend, points: &[Vec<f64>]) -> Result<Vec<Evaluation>> {
        self.check_backend(backend)?;
        // No kernel can hold chains that have no coordinates.
        if points.is_empty() || self.dimension() == 0 {
            return Ok(points.iter().map(|point| self.reference(point)).collect());
        }
        self.evaluate_on(self.evaluator(backend, points.len())?.as_mut(), points)
    }

    pub(super) fn check_backend(&self, backend: &Backend) -> Result<()> {
        let in_double = |reason| ("in f64", reason);
        let obstacle = match (backend, backend.precision()) {
            (Backend::Cpu(_), Precision::F64) => None,
            _ if let Some(reason) = self.needs_cpu() => Some(("on the CPU in f64", reason)),
            (Backend::Cpu(_), Precision::F32) => self.needs_double().map(in_double),
            (_, Precision::F32) => self.needs_double_on_gpu().map(in_double),
            _ => None,
        };
        obstacle.map_or(Ok(()), |(only, reason)| {
            Err(Error::Input(format!(
                "this model runs {only} only: {reason}"
            )))
        })
    }

    /// Whether this back end solves an ODE of the model with a bound of its own on the steps.
    pub(super) fn is_bounded_on(&self, backend: &Backend) -> bool {
        matches!(backend, Backend::Gpu(_)) && self.needs_batches().is_some()
    }

    /// HMC's whole shader for so many chains on a device of this capacity, and its generated part.
    pub fn shader_for(&self, chains: usize, capacity: Capacity) -> (String, Shader) {
        let hmc =
            (Settings::default().transition(self.dimension())).expect("the defaults are valid");
        device::shader(
            self.shader_programs().expect("it has shaders"),
            hmc.info().spec(Streams::new(0)),
            &*hmc,
            chains,
            capacity,
        )
    }

    /// The generated functions for an ensemble so large that each chain is one invocation.
    pub fn shader(&self) -> Shader {
        self.shader_for(Capacity::CARD.invocations, Capacity::CARD)
            .1
    }

    /// What a leapfrog step of so many chains would take on a device of this capacity.
    pub fn gpu_counts(&self, chains: usize, capacity: Capacity) -> GpuCounts {
        GpuPlan::new(
            self.shader_programs().expect("it has shaders"),
            chains,
            capacity,
            MAX_SERIAL_ITERATIONS.into(),
        )
        .counts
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

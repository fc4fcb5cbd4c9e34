//! A model's programs, ready for the executors.

use manychain_base::simd::Real;
use manychain_base::variable::scalar_count;
use manychain_base::{Error, Result};
use manychain_density::reference::{Cause, Failure};
use manychain_density::{Consequence, Lockstep, Model, Passes, lanes, wgsl};

/// The programs that kernels run, in the order that the executors hold them.
#[derive(Clone, Copy)]
pub enum Routine {
    Density,
    Gradient,
    DensityAndGradient,
    Observe,
}

pub struct Compiled {
    pub model: Model,
    /// In the order of [`Routine`].
    programs: [Lockstep; 4],
    can_abort: bool,
}

/// The log density at a point, and its gradient.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[deny(missing_docs)]
pub struct Evaluation {
    /// On the unconstrained scale, with the Jacobian. It is −∞ at a rejected point.
    pub log_density: f64,
    /// One entry for each unconstrained coordinate.
    pub gradient: Vec<f64>,
}

impl Compiled {
    /// Checks the model against its data, optimises it and differentiates it.
    pub fn new(model: Model) -> Result<Compiled> {
        Compiled::with_passes(model, Passes::All)
    }

    /// The same, with a choice of passes for the density.
    pub fn with_passes(model: Model, passes: Passes) -> Result<Compiled> {
        let compile = || -> std::result::Result<_, Failure> {
            let density = Lockstep::with_passes(&model.density, passes)?;
            let both = density.with_gradient()?;
            let observe = Lockstep::new(&model.observe)?.output_only();
            Ok([density, both.output_only(), both, observe])
        };
        let programs = compile().map_err(|failure| match failure.cause {
            Cause::Interrupted => Error::Interrupted((model.explain)(&failure)),
            _ => Error::Input((model.explain)(&failure)),
        })?;
        let mut sites = programs[0].program().failure_sites().into_iter();
        Ok(Compiled {
            can_abort: sites.any(|site| (model.consequence)(site) == Consequence::Fatal),
            model,
            programs,
        })
    }

    /// Whether the density has a statement that can end the run, such as `fatal_error`.
    pub(super) fn can_abort(&self) -> bool {
        self.can_abort
    }

    /// Why the model runs on the CPU in f64 only, if it does.
    pub fn needs_double(&self) -> Option<String> {
        let obstacle = self.programs.iter().find_map(Lockstep::obstacle);
        obstacle.map(&*self.model.explain).or_else(|| {
            let mut programs = self.programs.iter().map(Lockstep::program);
            let beyond = programs.find_map(|program| program.beyond_single())?;
            Some(format!(
                "the model computes with {beyond:e}, which is beyond the range of f32"
            ))
        })
    }

    pub fn dimension(&self) -> usize {
        self.model.dimension
    }

    /// How many scalars a snapshot reports.
    pub fn quantities(&self) -> usize {
        scalar_count(&self.model.quantities)
    }

    /// How many scalars a snapshot has with the latent ones.
    pub fn observed(&self) -> usize {
        self.quantities() + scalar_count(&self.model.latent)
    }

    /// The part of the log density that `routine` leaves out.
    pub(super) fn constant(&self, routine: Routine) -> f64 {
        self.program(routine).constant
    }

    pub(super) fn program(&self, routine: Routine) -> &Lockstep {
        &self.programs[routine as usize]
    }

    fn with_outputs(&self) -> impl Iterator<Item = (&Lockstep, usize)> {
        let outputs = [0, self.dimension(), self.dimension(), self.observed()];
        self.programs.iter().zip(outputs)
    }

    /// The CPU executor's form.
    pub fn code<T: Real>(&self) -> lanes::Code<T> {
        lanes::Code::new(self.dimension(), &self.with_outputs().collect::<Vec<_>>())
    }

    /// The GPU executor's form.
    pub fn shader(&self) -> wgsl::Shader {
        let names = ["density", "gradient", "density_and_gradient", "observe"];
        let programs = names.into_iter().zip(self.with_outputs());
        let programs = programs.map(|(name, (program, outputs))| (name, program, outputs));
        wgsl::Shader::new(self.dimension(), &programs.collect::<Vec<_>>())
    }

    /// Evaluates a point on the reference executor. A rejected point has log density −∞.
    pub fn reference(&self, point: &[f64]) -> Evaluation {
        let both = self.program(Routine::DensityAndGradient);
        let mut gradient = vec![0.0; self.dimension()];
        let target = both.evaluate(point, &mut gradient);
        if target.is_none() {
            gradient.fill(f64::NAN);
        }
        Evaluation {
            log_density: target.map_or(f64::NEG_INFINITY, |target| target + both.constant),
            gradient,
        }
    }
}

//! A model's programs, ready for the executors.

use manychain_base::simd::Real;
use manychain_base::variable::scalar_count;
use manychain_base::{Error, Result};
use manychain_density::reference::{Cause, Failure};
use manychain_density::{Consequence, Lockstep, Model, Obstacle, Passes, Program, lanes};
use std::sync::{Arc, OnceLock};

/// The programs that kernels run, in the order that the executors hold them.
#[derive(Clone, Copy, PartialEq)]
pub enum Routine {
    Density,
    Gradient,
    DensityAndGradient,
    Observe,
}

impl Routine {
    /// The one that a transition mostly runs.
    pub fn of_step(uses_gradient: bool) -> Routine {
        match uses_gradient {
            true => Routine::Gradient,
            false => Routine::Density,
        }
    }

    /// That of its function in a shader.
    pub fn name(self) -> &'static str {
        ["density", "gradient", "density_and_gradient", "observe"][self as usize]
    }
}

/// What a kernel needs of a model.
pub struct Programs {
    /// In the order of [`Routine`].
    all: [Lockstep; 4],
    pub dimension: usize,
    /// The scalars that a snapshot reports, and those with the latent ones.
    pub quantities: usize,
    pub observed: usize,
}

impl Programs {
    pub fn get(&self, routine: Routine) -> &Lockstep {
        &self.all[routine as usize]
    }

    /// The same model, with its ODEs in the form that shaders solve.
    fn for_shaders(&self, model: &Model) -> std::result::Result<Programs, Obstacle> {
        let both = Lockstep::for_shaders(&model.density, true)?;
        let density = Lockstep::for_shaders(&model.density, false)?;
        let observe = Lockstep::for_shaders(&model.observe, false)?.output_only();
        Ok(Programs {
            all: [density, both.output_only(), both, observe],
            ..*self
        })
    }

    /// Why they need f64, if they do.
    fn need_double(&self) -> Option<String> {
        let mut programs = self.all.iter().map(Lockstep::program);
        if let Some(beyond) = programs.clone().find_map(Program::beyond_single) {
            return Some(format!(
                "the model computes with {beyond:e}, which is beyond the range of f32"
            ));
        }
        (programs.any(Program::has_tight_tolerance))
            .then(|| "the tolerances of an ODE are too tight for f32".to_owned())
    }

    /// The length of a routine's output.
    pub fn outputs(&self, routine: Routine) -> usize {
        [0, self.dimension, self.dimension, self.observed][routine as usize]
    }
}

pub struct Compiled {
    pub model: Model,
    programs: Arc<Programs>,
    /// Those for a GPU, which are made on first use, or why there are none.
    for_shaders: OnceLock<std::result::Result<Arc<Programs>, Obstacle>>,
    can_abort: bool,
    /// The chains and their audit share it.
    code: OnceLock<lanes::Code<f64>>,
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
        let quantities = scalar_count(&model.quantities);
        let (dimension, observed) = (model.dimension, quantities + scalar_count(&model.latent));
        Ok(Compiled {
            can_abort: sites.any(|site| (model.consequence)(site) == Consequence::Fatal),
            model,
            code: OnceLock::new(),
            programs: Arc::new(Programs {
                all: programs,
                dimension,
                quantities,
                observed,
            }),
            for_shaders: OnceLock::new(),
        })
    }

    /// Whether the density has a statement that can end the run, such as `fatal_error`.
    pub(super) fn can_abort(&self) -> bool {
        self.can_abort
    }

    /// Why the CPU runs the model in masked batches, and so in f64, if it does.
    pub fn needs_batches(&self) -> Option<String> {
        let obstacle = self.programs.all.iter().find_map(Lockstep::obstacle);
        obstacle.map(&*self.model.explain)
    }

    /// What a GPU runs, or why none can.
    pub(super) fn shader_programs(&self) -> std::result::Result<&Arc<Programs>, String> {
        let made = self.for_shaders.get_or_init(|| match self.needs_batches() {
            Some(_) => self.programs.for_shaders(&self.model).map(Arc::new),
            None => Ok(self.programs.clone()),
        });
        made.as_ref().map_err(|Obstacle { failure, cause }| {
            let place = (self.model.explain)(failure);
            match cause {
                Some(cause) => format!("{place}, and {cause}"),
                None => place,
            }
        })
    }

    /// Why the model runs on the CPU only, and in f64, if it does.
    pub fn needs_cpu(&self) -> Option<String> {
        self.shader_programs().err()
    }

    /// Why the CPU runs the model in f64 only, if it does.
    pub fn needs_double(&self) -> Option<String> {
        self.needs_batches().or_else(|| self.programs.need_double())
    }

    /// Why no GPU runs the model in f32, if none does.
    pub fn needs_double_on_gpu(&self) -> Option<String> {
        (self.shader_programs()).map_or_else(Some, |programs| programs.need_double())
    }

    pub fn dimension(&self) -> usize {
        self.model.dimension
    }

    /// How many scalars a snapshot reports.
    pub fn quantities(&self) -> usize {
        self.programs.quantities
    }

    /// How many scalars a snapshot has with the latent ones.
    pub fn observed(&self) -> usize {
        self.programs.observed
    }

    /// The part of the log density that `routine` leaves out.
    pub(super) fn constant(&self, routine: Routine) -> f64 {
        self.program(routine).constant
    }

    pub(super) fn program(&self, routine: Routine) -> &Lockstep {
        self.programs.get(routine)
    }

    /// The CPU executor's form.
    pub fn code<T: Real>(&self) -> lanes::Code<T> {
        let routines = [
            Routine::Density,
            Routine::Gradient,
            Routine::DensityAndGradient,
            Routine::Observe,
        ];
        let programs = routines.map(|one| (self.program(one), self.programs.outputs(one)));
        let emit = || lanes::Code::new(self.dimension(), &programs);
        self.code.get_or_init(emit).rounded()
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

//! What the host needs to know about a thing to sample.

#![deny(missing_docs)]

use crate::progress::Observer;
use crate::stats::Rung;
use crate::store::{Products, Summary};
use manychain_base::Result;
use manychain_base::ensemble::{BLOCK, Ensemble, State};
use manychain_base::rng::Streams;
use manychain_base::variable::{Layout, Precision};
use manychain_gpu::{Capacity, Gpu};
use std::sync::Arc;

/// A distribution, together with the moves that sample it.
pub trait Target: Sync {
    /// The variables that it reports.
    fn layout(&self) -> &Layout;

    /// Roughly how many nanoseconds one step of one chain takes on one CPU core. It is worked
    /// out from the target and never timed, so that what depends on it is reproducible.
    fn step_cost(&self) -> f64;

    /// Roughly how long one step of so many chains takes on a GPU, if the target can tell. Like
    /// [`Target::step_cost`], it is never timed.
    fn gpu_step_seconds(&self, _chains: usize, _capacity: Capacity) -> Option<f64> {
        None
    }

    /// Why the target runs in f64 only, if it does.
    fn needs_double(&self) -> Option<String> {
        None
    }

    /// The same, for a user who asks for a GPU.
    fn needs_double_on_gpu(&self) -> Option<String> {
        self.needs_double()
    }

    /// Whether its shaders can compute in f64.
    fn has_double_shaders(&self) -> bool {
        false
    }

    /// Starts `chains` independent chains. A job that the device cannot hold is a
    /// [`TooLarge`](manychain_base::Error::TooLarge) error.
    fn start(
        &self,
        backend: &Backend,
        chains: usize,
        streams: Streams,
    ) -> Result<Box<dyn Ensemble>>;

    /// Whether a scalar of a [`Parameter`](manychain_base::variable::Kind::Parameter) is fixed by
    /// construction, like the zeros of a Cholesky factor. Any other that never changes is frozen.
    fn is_pinned(&self, _quantity: usize) -> bool {
        false
    }

    /// A sentence on how the model could be written with an easier geometry, if one is known.
    fn reparameterisation(&self) -> Option<&str> {
        None
    }

    /// Computes [`Layout::derived`] from the quantities and then the latent scalars of one stored
    /// draw. `seed` is different for each draw. An [`Input`](manychain_base::Error::Input) error
    /// makes this draw's values NaN, and a [`Fatal`](manychain_base::Error::Fatal) one ends the
    /// run.
    fn derive(&self, _quantities: &[f64], _seed: u64, _derived: &mut [f64]) -> Result<()> {
        Ok(())
    }

    /// What [`Target::derive`] gives for a block of draws, if the target has a quicker way to it.
    /// Both tables are `[scalar][draw]`. It returns which of the draws it has done.
    fn derive_block(
        &self,
        _quantities: &[[f64; BLOCK]],
        _seeds: [u64; BLOCK],
        _derived: &mut [[f64; BLOCK]],
    ) -> [bool; BLOCK] {
        [false; BLOCK]
    }

    /// Roughly the nanoseconds that deriving takes for each draw like this one. Like
    /// [`Target::step_cost`], it is never timed. If that is much, a run that stops by itself derives
    /// for only as many draws as the errors need. With `None` it derives for all.
    fn derive_cost(&self, _quantities: &[f64]) -> Option<f64> {
        None
    }

    /// One snapshot in this many is stored, if the user has said so.
    fn thin(&self) -> Option<usize> {
        None
    }

    /// The log of the normalising constant at β = 0, from which a tempered run finds `log_z`.
    fn log_z_at_zero(&self) -> Option<f64> {
        None
    }

    /// Maps, tracks, best states and the like, from a finished run.
    fn products(&self, _ending: &Ending) -> Result<Products> {
        Ok(Products::default())
    }
}

/// Where chains run. The CPU uses the current rayon pool.
#[derive(Clone)]
pub enum Backend {
    /// SIMD lanes of these floats.
    Cpu(Precision),
    /// In single precision, unless the handle [is in double](Gpu::is_double).
    Gpu(Arc<Gpu>),
}

impl Backend {
    /// The floats of its kernels.
    pub fn precision(&self) -> Precision {
        match self {
            Backend::Cpu(precision) => *precision,
            Backend::Gpu(gpu) if gpu.is_double() => Precision::F64,
            Backend::Gpu(_) => Precision::F32,
        }
    }

    /// The device's name.
    pub fn name(&self) -> String {
        match self {
            Backend::Cpu(_) => format!("{} CPU", std::env::consts::ARCH),
            Backend::Gpu(gpu) => gpu.name().to_owned(),
        }
    }
}

/// A finished run, as [`crate::target::Target::products`] sees it.
pub struct Ending<'a> {
    /// The verdict and the results so far.
    pub summary: &'a Summary,
    /// The last state of every chain, with all that the ensemble gathered. A run has one, and
    /// merged shards have one each, in order.
    pub states: &'a [State],
    /// Coldest first. A run that is not tempered has one.
    pub rungs: &'a [Rung],
    /// For any further sampling that the products need.
    pub backend: &'a Backend,
    /// Takes any messages, and may ask to stop.
    pub observer: &'a dyn Observer,
}

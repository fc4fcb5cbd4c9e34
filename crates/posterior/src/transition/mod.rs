//! The samplers, and what each must provide.
//!
//! A new sampler is a module here, a file in `shaders/`, and an entry in `samplers!` below.
//! `metropolis.rs` is the shortest example.

mod hmc;
mod metropolis;
mod nuts;

use crate::compiled::Compiled;
use crate::kernel::{Kernel, Purpose, Steps, Tally};
use crate::statistic::Statistic;
use crate::tuning::Signal;
use crate::{cpu, device};
use manychain_base::Result;
use manychain_base::ensemble::Work;
use manychain_base::rng::Streams;
use manychain_base::variable::Precision;
use manychain_host::target::Backend;
use std::sync::Arc;

/// Makes the option `--sampler` from a list of types that have `new(&Settings, dimension)`.
macro_rules! samplers {
    ($(#[doc = $help:literal] $module:ident::$name:ident,)+) => {
        manychain_base::choices! {
            /// The transitions that sample a posterior.
            pub enum Sampler {
                $(#[doc = $help] $name,)+
            }
        }

        impl Settings {
            pub(crate) fn transition(&self, dimension: usize) -> Result<Arc<dyn Transition>> {
                Ok(match self.sampler {
                    $(Sampler::$name => Arc::new($module::$name::new(self, dimension)?),)+
                })
            }
        }
    };
}

samplers! {
    /// Hamiltonian Monte Carlo with leapfrog trajectories of jittered length
    hmc::Hmc,
    /// The No-U-Turn sampler, in which each trajectory finds its own length
    nuts::Nuts,
    /// Random-walk Metropolis
    metropolis::Metropolis,
}

/// A Markov transition that leaves each chain's tempered density invariant, on CPU lanes and in a
/// shader. Warm-up gives it a step size, a metric and a trajectory length.
pub trait Transition: cpu::Step<f32> + cpu::Step<f64> + device::Step {
    fn profile(&self) -> Profile;

    /// One step's entry in [`Steps::lengths`], given the tuned mean number of leapfrog steps and a
    /// number on (0, 1) that all chains share.
    fn length(&self, tuned: f64, uniform: f64) -> u32;

    fn work(&self, steps: &Steps, tally: &Tally) -> Work;

    /// Whether all chains take the tuned length. Rungs that need fewer steps then get shorter ones.
    fn shares_length(&self, _is_tuning: bool) -> bool {
        false
    }

    /// A clause on trajectories that a limit cut short, if there were any.
    fn describe_limit(&self, _tuned: f64, _cut_short: u64, _transitions: u64) -> Option<String> {
        None
    }
}

/// The fixed facts about a transition.
#[derive(Clone, Copy)]
pub struct Profile {
    pub statistics: &'static [Statistic],
    /// If so, it keeps each chain's gradient up to date. If not, the chains are annealed at first.
    pub uses_gradient: bool,
    /// Of the density or its gradient in a typical step, from which the host plans.
    pub evaluations: u32,
    pub signal: Signal,
}

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub sampler: Sampler,
    /// The steps in which the host cools the chains. Warm-up follows them.
    pub cooling: u64,
    /// The steps in which the ensemble tunes itself. By default, as many as it needs.
    pub warmup: Option<u64>,
    /// HMC's mean acceptance. By default it is 0.8 or 0.95, and rises if trajectories diverge.
    pub target_acceptance: Option<f64>,
    /// NUTS doubles a trajectory at most so many times.
    pub max_depth: u32,
}

impl Default for Settings {
    fn default() -> Settings {
        Settings {
            sampler: Sampler::Hmc,
            cooling: 0,
            warmup: None,
            target_acceptance: None,
            max_depth: 10,
        }
    }
}

/// A kernel that takes a transition's steps on a back end, with room for `max_chains`.
pub fn kernel(
    transition: Arc<dyn Transition>,
    compiled: &Compiled,
    backend: &Backend,
    streams: Streams,
    max_chains: usize,
) -> Result<Box<dyn Kernel>> {
    let Profile {
        statistics,
        uses_gradient,
        ..
    } = transition.profile();
    let purpose = Purpose {
        streams,
        statistics,
        uses_gradient,
    };
    Ok(match backend {
        Backend::Cpu(Precision::F32) => {
            Box::new(cpu::Chains::<f32>::new(compiled, purpose, transition)?)
        }
        Backend::Cpu(Precision::F64) => {
            Box::new(cpu::Chains::<f64>::new(compiled, purpose, transition)?)
        }
        Backend::Gpu(gpu) => Box::new(device::Chains::new(
            gpu, compiled, purpose, transition, max_chains,
        )?),
    })
}

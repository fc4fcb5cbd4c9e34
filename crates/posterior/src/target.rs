//! A posterior as a target for the host, and its default plan.

use crate::centring::{self, Coordinates};
use crate::compiled::{Compiled, Routine};
use crate::ensemble::PosteriorEnsemble;
use crate::metric::{self, Costs};
use crate::start::Start;
use crate::statistic::Statistic;
use crate::transition::{Settings, Transition};
use crate::tuning::TuningConfig;
use manychain_base::ensemble::{BLOCK, Ensemble};
use manychain_base::rng::Streams;
use manychain_base::variable::{Layout, Variable};
use manychain_base::{Error, Result};
use manychain_density::Model;
use manychain_density::batch::MaskedBatch;
use manychain_density::hierarchy::Hierarchy;
use manychain_density::reference::Machine;
use manychain_gpu::Capacity;
use manychain_host::run::{Hardware, Length, Plan, Tempering};
use manychain_host::store::{Array, Products};
use manychain_host::target::{Backend, Ending, Target};
use std::sync::Arc;

pub const DEFAULT_TARGET_ESS: f64 = 4000.0;
/// The shortest automatic warm-up.
const MIN_WARMUP: u64 = 34;
pub(crate) const CPU_CHAINS: usize = 64;
/// The rank R-hat passes when each chain has an ESS of about 100.
const ENOUGH_FOR_RHAT: f64 = 100.0 * CPU_CHAINS as f64;
/// From so many operations in a gradient, and so many for each coordinate, a model is costly.
const COSTLY: [f64; 2] = [5e5, 64.0];
/// On a GPU: the most chains that are warmed up, and the range of a default ensemble.
const WARM_CHAINS: usize = 256;
const MIN_GPU_CHAINS: usize = 128;
const MAX_GPU_CHAINS: usize = 4096;
/// A low guess at the ESS in the 128 draws that a chain takes at least.
const ESS_OF_A_CHAIN: f64 = 16.0;

pub struct Posterior {
    compiled: Arc<Compiled>,
    hierarchy: Arc<Hierarchy>,
    transition: Arc<dyn Transition>,
    layout: Layout,
    config: TuningConfig,
    start: Start,
    /// Stored beside the draws.
    arrays: Vec<Array>,
    thin: Option<usize>,
}

impl Posterior {
    pub fn new(model: Model, settings: Settings) -> Result<Posterior> {
        if model.dimension == 0 {
            let message = "the model has no parameters, so there is nothing to sample";
            return Err(Error::Input(message.to_owned()));
        }
        let transition = settings.transition(model.dimension)?;
        let (compiled, info) = (Compiled::new(model)?, transition.info());
        let routine = Routine::of_step(info.uses_gradient);
        let hierarchy = match settings.as_written {
            true => Hierarchy::default(),
            false => Hierarchy::of(&compiled.model.density),
        };
        let variable = |own: &Statistic| Variable::scalar(own.name, own.kind);
        Ok(Posterior {
            layout: Layout {
                quantities: compiled.model.quantities.clone(),
                latent: compiled.model.latent.clone(),
                derived: compiled.model.derived.clone(),
                statistics: info.statistics.iter().map(variable).collect(),
            },
            config: TuningConfig {
                goal: info.goal,
                cooling: settings.cooling,
                warmup: settings.warmup,
                dimension: compiled.dimension(),
                quantities: compiled.quantities(),
                costs: Costs {
                    evaluation: compiled.program(routine).operations(),
                    max_rank: metric::MAX_RANK,
                },
            },
            transition,
            start: Start::Spread,
            arrays: Vec::new(),
            thin: None,
            compiled: Arc::new(compiled),
            hierarchy: Arc::new(hierarchy),
        })
    }

    pub fn starting(self, start: Start) -> Posterior {
        Posterior { start, ..self }
    }

    pub fn with_arrays(self, arrays: Vec<Array>) -> Posterior {
        Posterior { arrays, ..self }
    }

    /// Stores one snapshot in `thin`. With `None`, the host chooses.
    pub fn thinned(self, thin: Option<usize>) -> Posterior {
        Posterior { thin, ..self }
    }

    /// The default run. A CPU runs few chains, and fewer still if each is costly. A GPU runs the fewest that fill it, and no more than the
    /// ESS calls for. Warm-up is paid for each chain, so beyond a few hundred they are clones.
    pub fn plan(&self, hardware: Hardware, target_ess: f64) -> Plan {
        let (chains, clone_from) = match hardware {
            Hardware::Cpu if self.is_costly() && target_ess <= ENOUGH_FOR_RHAT => {
                (CPU_CHAINS / 2, None)
            }
            Hardware::Cpu => (CPU_CHAINS, None),
            Hardware::SoftwareDriver => (64, Some(64)),
            Hardware::Gpu if self.compiled.needs_cpu().is_some() => (WARM_CHAINS, None),
            Hardware::Gpu => {
                let threads = self
                    .compiled
                    .gpu_counts(WARM_CHAINS, Capacity::CARD)
                    .invocations
                    / WARM_CHAINS;
                let useful =
                    ((target_ess / ESS_OF_A_CHAIN) as usize).clamp(WARM_CHAINS, MAX_GPU_CHAINS);
                let chains = (Capacity::CARD.invocations / threads).min(useful);
                (
                    chains.max(MIN_GPU_CHAINS).next_multiple_of(64),
                    Some(WARM_CHAINS),
                )
            }
        };
        let length = Length::Until {
            target_ess,
            min: 128,
            max: 1 << 14,
        };
        Plan {
            tuning_steps: self.config.warmup.unwrap_or(MIN_WARMUP),
            clone_from,
            tempering: Tempering::IfNeeded(1),
            // Clones need a few steps to decorrelate.
            burn_in_steps: clone_from.map_or(0, |_| 10),
            ..Plan::new(chains, length)
        }
    }

    /// Whether a few blocks of chains can keep the cores busy, by sharing the rows of the data.
    fn is_costly(&self) -> bool {
        let least = COSTLY[0].max(COSTLY[1] * self.config.dimension as f64);
        self.config.costs.evaluation >= least && self.compiled.needs_batches().is_none()
    }

    pub fn compiled(&self) -> &Compiled {
        &self.compiled
    }

    /// The input of [`Model::derive`] for some stored draws. Those of format 1 have NaN for their
    /// latent scalars.
    fn derive_input<const N: usize>(&self, draws: &[[f64; N]]) -> Vec<[f64; N]> {
        let (mut input, mut has_latent) = (draws.to_vec(), [1.0; N]);
        for row in &mut input[self.compiled.quantities()..] {
            for (x, has_latent) in row.iter_mut().zip(&mut has_latent) {
                if x.is_nan() {
                    (*x, *has_latent) = (0.0, 0.0);
                }
            }
        }
        input.push(has_latent);
        input
    }
}

impl Target for Posterior {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn step_cost(&self) -> f64 {
        const NANOSECONDS_AN_OPERATION: f64 = 0.08;
        let operations = self.config.costs.evaluation + 8.0 * self.config.dimension as f64 + 40.0;
        self.transition.info().evaluations * operations * NANOSECONDS_AN_OPERATION
    }

    fn gpu_step_seconds(&self, chains: usize, capacity: Capacity) -> Option<f64> {
        // The steps of an ODE, and whether they fit a shader's bound, show only in a run. So it
        // never wins a race, and runs on a GPU only if the user asks for one.
        if self.compiled.needs_batches().is_some() {
            return Some(f64::INFINITY);
        }
        Some(
            self.transition.info().evaluations * self.compiled.gpu_counts(chains, capacity).seconds,
        )
    }

    fn has_double_shaders(&self) -> bool {
        self.compiled.needs_cpu().is_none()
    }

    fn needs_double(&self) -> Option<String> {
        self.compiled.needs_double()
    }

    fn needs_double_on_gpu(&self) -> Option<String> {
        self.compiled.needs_double_on_gpu()
    }

    fn start(
        &self,
        backend: &Backend,
        chains: usize,
        streams: Streams,
    ) -> Result<Box<dyn Ensemble>> {
        let chains = PosteriorEnsemble::start(
            Coordinates::as_written(&self.compiled, &self.hierarchy),
            &self.transition,
            self.config,
            &self.start,
            backend,
            chains,
            streams,
        )?;
        Ok(Box::new(chains))
    }

    fn products(&self, ending: &Ending) -> Result<Products> {
        let centring = ending
            .states
            .first()
            .and_then(PosteriorEnsemble::centring_of);
        Ok(Products {
            arrays: self.arrays.clone(),
            ..centring::describe(&centring.unwrap_or_default(), &self.compiled.model)
        })
    }

    /// The reference distribution is normalised.
    fn log_z_at_zero(&self) -> Option<f64> {
        Some(0.0)
    }

    fn is_pinned(&self, quantity: usize) -> bool {
        self.compiled.model.pinned[quantity]
    }

    fn reparameterisation(&self) -> Option<&str> {
        let (model, groups) = (&self.compiled.model, &self.hierarchy.groups);
        let is_automatic = |name: &str| {
            groups
                .iter()
                .any(|group| model.parameter_at(group.coordinates.start) == name)
        };
        let left = (model.reparameterisation.iter()).find(|(name, _)| !is_automatic(name));
        left.map(|(_, advice)| advice.as_str())
    }

    fn derive(&self, draw: &[f64], seed: u64, derived: &mut [f64]) -> Result<()> {
        let model = &self.compiled.model;
        model.derive.interrupt.check()?;
        let input = self.derive_input(draw.as_chunks::<1>().0);
        match Machine::for_draws(&model.derive, seed).run(input.as_flattened(), derived) {
            Ok(_) => Ok(()),
            Err(failure) => Err(Error::Input(model.describe(&failure)?)),
        }
    }

    fn derive_cost(&self, draw: &[f64]) -> Option<f64> {
        let input = self.derive_input(draw.as_chunks::<1>().0);
        Some(self.compiled.model.derive.batch_cost(input.as_flattened()))
    }

    fn thin(&self) -> Option<usize> {
        self.thin
    }

    fn derive_block(
        &self,
        draws: &[[f64; BLOCK]],
        seeds: [u64; BLOCK],
        derived: &mut [[f64; BLOCK]],
    ) -> [bool; BLOCK] {
        let mut batch = MaskedBatch::new(&self.compiled.model.derive, false);
        batch.seed(seeds);
        let targets = batch.run(&self.derive_input(draws), derived);
        targets.map_or([false; BLOCK], |targets| targets.map(f64::is_finite))
    }
}

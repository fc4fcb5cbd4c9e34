//! What the CPU and the GPU each provide: transitions at a given tuning.

use super::compiled::Compiled;
use super::metric::{MAX_RANK, Metric};
use super::reference::Reference;
use super::{Sampler, cpu};
use crate::device;
use manychain_base::Result;
use manychain_base::ensemble::{Record, pick_chains};
use manychain_base::rng::Streams;
use manychain_base::variable::{Kind, Precision, Variable};
use manychain_host::target::Backend;

/// A step size is the tuned one less up to this share, so that no trajectory is periodic.
pub(super) const STEP_JITTER: f32 = 0.2;
/// With this chance it is instead down to e^−range times it, which frees a chain that has
/// strayed where the tuned one is too long.
pub(super) const SHORT_STEP_CHANCE: f32 = 0.1;
pub(super) const SHORT_STEP_RANGE: f32 = std::f32::consts::LN_10;
/// A trajectory whose energy rises by more than this has diverged.
pub(super) const DIVERGENCE: f32 = 1000.0;

/// Chains on one device. All tables are `[component][chain]`.
pub(super) trait Kernel: Send {
    /// Puts the chains at these positions. Their number may change.
    fn place(&mut self, positions: &[f64]) -> Result<()>;

    fn points(&mut self) -> Result<Points>;

    /// The chains form equal runs, one for each metric.
    fn set_metrics(&mut self, metrics: &[&Metric], reference: Option<&Reference>) -> Result<()>;

    /// The highest rank of a metric that it can apply.
    fn max_rank(&self) -> usize {
        MAX_RANK
    }

    fn run(&mut self, steps: &Steps) -> Result<Tally>;
}

/// What a kernel is built for.
#[derive(Clone, Copy)]
pub(super) struct Purpose {
    pub sampler: Sampler,
    pub streams: Streams,
    /// Of the trees of NUTS.
    pub max_depth: u32,
}

pub(super) fn build(
    compiled: &Compiled,
    backend: &Backend,
    purpose: Purpose,
    max_chains: usize,
) -> Result<Box<dyn Kernel>> {
    Ok(match backend {
        Backend::Cpu(Precision::F32) => Box::new(cpu::Chains::<f32>::new(compiled, purpose)?),
        Backend::Cpu(Precision::F64) => Box::new(cpu::Chains::<f64>::new(compiled, purpose)?),
        Backend::Gpu(gpu) => Box::new(device::Chains::new(gpu, compiled, purpose, max_chains)?),
    })
}

/// Where the chains stand. The log density leaves out its constant.
#[derive(Clone, Debug, Default)]
pub struct Points {
    pub positions: Vec<f64>,
    pub gradients: Vec<f64>,
    pub log_densities: Vec<f64>,
}

impl Points {
    /// One chain's column of a table.
    pub fn of<'t>(&self, table: &'t [f64], chain: usize) -> impl Iterator<Item = f64> + use<'t> {
        table
            .iter()
            .skip(chain)
            .step_by(self.log_densities.len())
            .copied()
    }

    pub fn position(&self, chain: usize) -> Vec<f64> {
        self.of(&self.positions, chain).collect()
    }

    /// Those of the first so many chains.
    pub fn first(&self, chains: usize) -> Points {
        let picks = Vec::from_iter(0..chains);
        let [positions, gradients, log_densities] =
            [&self.positions, &self.gradients, &self.log_densities]
                .map(|table| pick_chains(table, self.log_densities.len(), &picks));
        Points {
            positions,
            gradients,
            log_densities,
        }
    }

    pub fn is_finite(&self, chain: usize) -> bool {
        let mut numbers = self
            .of(&self.positions, chain)
            .chain(self.of(&self.gradients, chain));
        self.log_densities[chain].is_finite() && numbers.all(f64::is_finite)
    }
}

pub(super) struct Steps<'a> {
    pub first: u64,
    /// NUTS is tuned with plain trajectories, which no chain has to wait for.
    pub transition: Sampler,
    /// For each step, its leapfrog steps or its proposals. NUTS takes them as a guess.
    pub lengths: &'a [u32],
    pub betas: &'a [f64],
    /// The power of the reference law in each chain's density.
    pub pulls: &'a [f64],
    pub step_sizes: &'a [f64],
    pub record: Option<Record>,
    /// Whether [`Tally::failures`] is wanted.
    pub locates_failures: bool,
}

impl Steps<'_> {
    /// The number of the snapshot that follows the `nth` step, if one does.
    pub fn snapshot_after(&self, nth: usize) -> Option<usize> {
        let every = self.record?.every as usize;
        (nth + 1).is_multiple_of(every).then(|| nth / every)
    }

    pub fn snapshots(&self) -> usize {
        self.record
            .map_or(0, |record| self.lengths.len() / record.every as usize)
    }

    pub fn traced(&self) -> usize {
        self.record
            .map_or(0, |record| record.traced.min(self.betas.len()))
    }
}

/// What a run of steps came to.
#[derive(Default)]
pub(super) struct Tally {
    /// For each chain, summed over the steps.
    pub acceptance: Vec<f64>,
    pub divergences: Vec<f64>,
    /// In the order of the chains.
    pub failures: Vec<Failed>,
    /// These two count for NUTS alone: its leapfrog steps, and its trees that reached the limit.
    pub leapfrog_steps: u64,
    pub deepest_trees: u64,
    /// `[first, mean − first, squares, last][quantity][chain]`
    pub moments: Vec<f64>,
    /// `[snapshot][quantity, latent scalar, then statistic][traced chain]`
    pub draws: Vec<f64>,
}

/// The proposals of one chain at which the density or its gradient was not finite.
#[derive(Clone)]
pub(super) struct Failed {
    pub chain: usize,
    pub count: f64,
    /// The first of them. In a trajectory, it is where that first happened.
    pub point: Vec<f64>,
}

/// The columns of statistics in a snapshot. Metropolis has the first three, and HMC six.
pub(super) mod statistic {
    pub const LOG_DENSITY: usize = 0;
    pub const ACCEPTANCE: usize = 1;
    pub const STEP_SIZE: usize = 2;
    pub const DIVERGED: usize = 3;
    pub const ENERGY: usize = 4;
    pub const LEAPFROG_STEPS: usize = 5;
    pub const TREE_DEPTH: usize = 6;
    pub const REACHED_LIMIT: usize = 7;
    pub const COUNT: usize = 8;
}

impl Sampler {
    pub(super) fn statistics(self) -> Vec<Variable> {
        let all = [
            ("lp", Kind::Real),
            ("acceptance_rate", Kind::Real),
            ("step_size", Kind::Real),
            ("diverging", Kind::Flag),
            ("energy", Kind::Real),
            ("n_steps", Kind::Integer),
            ("tree_depth", Kind::Integer),
            ("reached_max_treedepth", Kind::Flag),
        ];
        let count = match self {
            Sampler::Nuts => statistic::COUNT,
            Sampler::Hmc => statistic::TREE_DEPTH,
            Sampler::Metropolis => statistic::DIVERGED,
        };
        (all[..count]
            .iter()
            .map(|&(name, kind)| Variable::scalar(name, kind)))
        .collect()
    }
}

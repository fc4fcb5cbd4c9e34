//! The GPU kernel: one thread per chain, or several for a long loop. The host cuts every step into
//! dispatches that fit the device's budget, so all state between them is in buffers.

mod buffers;
mod dispatch;
mod layout;

pub use layout::{Arguments, Row, ShaderParts, density_source};

use super::compiled::{Compiled, Routine};
use super::kernel::{FailedProposals, Kernel, KernelSpec, StepTotals, Steps};
use super::metric::{MAX_RANK, Metric};
use super::reference::Reference;
use crate::points::Points;
use buffers::{Buffers, per_chain};
use layout::{BLOCK_RANK, Rows, metric_cost};
use manychain_base::{Interrupt, Result};
use manychain_density::wgsl::Function;
use manychain_gpu::{self as gpu, Gpu, Job};
use std::sync::Arc;

/// About how many threads keep a device busy. With fewer chains, each gets several threads.
const HARDWARE_INVOCATIONS: usize = 1 << 17;
const SOFTWARE_INVOCATIONS: usize = 1 << 8;
/// The most f32 numbers that those extra threads may take.
const MAX_THREAD_NUMBERS: usize = 1 << 23;

/// The GPU half of a transition.
pub trait Step: Send + Sync {
    /// Its WGSL, rows and constants, which are appended to `shaders/posterior.wgsl`.
    fn shader(&self, dimension: usize) -> ShaderParts;

    /// Bounds the loop iterations of its shader around one evaluation, given those of one product
    /// with the metric. Work that is done once in a dispatch is covered already, up to 8 passes over
    /// the axes and one such product.
    fn loop_cost(&self, dimension: u64, metric: u64) -> u64;

    /// Queues the dispatches of step `nth` of `steps`: with [`DeviceKernel::queue`] for an entry
    /// point that evaluates the model, and directly on [`DeviceKernel::job`] for any other.
    fn queue(&self, kernel: &mut DeviceKernel, steps: &Steps, nth: usize) -> Result<()>;
}

pub struct DeviceKernel {
    step: Arc<dyn Step>,
    gpu: Arc<Gpu>,
    kernel: gpu::Kernel,
    pub functions: Vec<Function>,
    spec: KernelSpec,
    pub dimension: usize,
    quantities: usize,
    /// The quantities and the latent scalars.
    observed: usize,
    rows: Rows,
    /// The most threads for all chains together.
    pub max_threads: usize,
    rungs: usize,
    /// The numbers in the largest metric, and the loop iterations in applying any.
    metric_size: usize,
    pub metric_cost: u64,
    /// The most low-rank blocks in any rung's metric.
    pub rank_blocks: usize,
    pub chains: usize,
    pub job: Job,
    buffers: Buffers,
    interrupt: Interrupt,
}

impl DeviceKernel {
    /// Makes room for `max_chains` at once, so that a job too large is refused before it starts.
    pub fn new(
        gpu: &Arc<Gpu>,
        compiled: &Compiled,
        spec: KernelSpec,
        step: Arc<dyn Step>,
        max_chains: usize,
    ) -> Result<DeviceKernel> {
        let shader = compiled.shader();
        let (dimension, quantities) = (compiled.dimension(), compiled.quantities());
        let mut parts = step.shader(dimension);
        parts.constants.extend([
            ("QUANTITIES", quantities),
            ("OBSERVED", compiled.observed()),
            ("STATISTICS", spec.statistics.len()),
        ]);
        let rows = Rows::new(dimension, spec, &parts);
        let sizes = [shader.rows, rows.count(), 4 * quantities];
        let full = if gpu.is_software() {
            SOFTWARE_INVOCATIONS
        } else {
            HARDWARE_INVOCATIONS
        };
        let max_threads = full.min(MAX_THREAD_NUMBERS / shader.thread_rows.max(1));
        let spare = max_threads * shader.thread_rows;
        let [work, state, moments] = per_chain(gpu, sizes, spare, max_chains)?;
        let buffers = Buffers {
            capacity: max_chains,
            rows: sizes,
            spare,
            work,
            reals: gpu.upload("the data", &shader.reals)?,
            wholes: gpu.upload("the data's indices", &shader.wholes)?,
            state,
            metrics: gpu.zeroed("the metric", 0)?,
            moments,
            draws: gpu.zeroed("the draws", 0)?,
        };
        let kernel = gpu.compile(
            "the sampler",
            &(rows.source(&parts) + &density_source(&shader)),
        )?;
        let chains = DeviceKernel {
            gpu: gpu.clone(),
            job: buffers.bind(&kernel, max_chains)?,
            kernel,
            functions: shader.functions,
            spec,
            dimension,
            quantities,
            observed: compiled.observed(),
            step,
            rows,
            max_threads,
            rungs: 1,
            metric_size: 0,
            metric_cost: 0,
            rank_blocks: 0,
            chains: max_chains,
            buffers,
            interrupt: compiled.model.density.interrupt.clone(),
        };
        chains.check_loop_cap()?;
        Ok(chains)
    }

    fn evaluate(&mut self) -> Result<()> {
        let arguments = self.arguments(0, 1);
        self.queue("evaluate", Routine::DensityAndGradient, 1, arguments)
    }

    /// Binds the buffers afresh, once the work on the old ones has passed its completion check.
    fn rebind(&mut self) -> Result<()> {
        self.job.finish()?;
        self.job = self.buffers.bind(&self.kernel, self.chains)?;
        Ok(())
    }

    fn write_rows(&mut self, first: Row, numbers: impl Iterator<Item = f64>) -> Result<()> {
        let numbers: Vec<f32> = numbers.map(|x| x as f32).collect();
        let start = self.rows.first(first) * self.chains;
        self.job.write_at(&self.buffers.state, start, &numbers)
    }

    /// Takes each chain's count of failures, and reads their points if there are any.
    fn failures(&mut self, counts: &[f64]) -> Result<Vec<FailedProposals>> {
        if counts.iter().all(|&count| count == 0.0) {
            return Ok(Vec::new());
        }
        let points = self.read_rows(layout::FAILED_POINT, self.dimension)?;
        let failed = |chain: usize| FailedProposals {
            chain,
            count: counts[chain],
            point: Vec::from_iter(points[chain..].iter().step_by(self.chains).copied()),
        };
        let chains = (0..self.chains).filter(|&chain| counts[chain] > 0.0);
        Ok(chains.map(failed).collect())
    }

    /// Waits for the queued work, and reads so many rows as `[row][chain]`.
    pub fn read_rows(&mut self, first: Row, rows: usize) -> Result<Vec<f64>> {
        let first_row = self.rows.first(first);
        let part = first_row * self.chains..(first_row + rows) * self.chains;
        Ok(widen(self.job.read_part(&self.buffers.state, part)?))
    }
}

fn widen(numbers: Vec<f32>) -> Vec<f64> {
    numbers.into_iter().map(f64::from).collect()
}

impl Kernel for DeviceKernel {
    fn place(&mut self, positions: &[f64]) -> Result<()> {
        let chains = positions.len() / self.dimension;
        if chains > self.buffers.capacity {
            let buffers = &mut self.buffers;
            [buffers.work, buffers.state, buffers.moments] =
                per_chain(&self.gpu, buffers.rows, buffers.spare, chains)?;
            buffers.capacity = chains;
        }
        if chains != self.chains {
            self.chains = chains;
            self.rebind()?;
        }
        self.write_rows(layout::POSITION, positions.iter().copied())?;
        self.evaluate()
    }

    fn points(&mut self) -> Result<Points> {
        if !self.spec.uses_gradient {
            self.evaluate()?;
        }
        let table = self.read_rows(layout::LOG_DENSITY, 2 + 2 * self.dimension)?;
        let (large, rest) = table.split_at(self.chains);
        let (small, rest) = rest.split_at(self.chains);
        let (positions, gradients) = rest.split_at(self.dimension * self.chains);
        // An infinite sum leaves NaN in its error term.
        let add = |(large, small): (&f64, &f64)| match large.is_finite() {
            true => large + small,
            false => *large,
        };
        Ok(Points {
            positions: positions.to_vec(),
            gradients: gradients.to_vec(),
            log_densities: large.iter().zip(small).map(add).collect(),
        })
    }

    fn set_metrics(&mut self, metrics: &[&Metric], reference: Option<&Reference>) -> Result<()> {
        let rank_blocks = metrics.iter().map(|metric| match metric {
            Metric::Dense(_) => None,
            Metric::LowRank { pairs, .. } => Some(pairs.len().div_ceil(BLOCK_RANK)),
        });
        self.rank_blocks = rank_blocks.clone().flatten().max().unwrap_or(0);
        let costs = rank_blocks.map(|rank_blocks| metric_cost(self.dimension, rank_blocks));
        self.metric_cost = costs.max().unwrap_or(0);
        let packed = Vec::from_iter(metrics.iter().map(|metric| layout::packed(metric)));
        self.rungs = metrics.len();
        self.metric_size = packed.iter().map(Vec::len).max().unwrap_or(0);
        let mut numbers = match reference {
            Some(q) => q.means.iter().copied().chain(q.precisions()).collect(),
            None => vec![0.0; 2 * self.dimension],
        };
        for mut metric in packed {
            metric.resize(self.metric_size, 0.0);
            numbers.extend(metric);
        }
        if numbers.len() > self.buffers.metrics.len() {
            self.buffers.metrics = self.gpu.zeroed("the metric", numbers.len())?;
            self.rebind()?;
        }
        let numbers = Vec::from_iter(numbers.into_iter().map(|x| x as f32));
        self.job.write(&self.buffers.metrics, &numbers)
    }

    fn max_rank(&self) -> usize {
        let cap = self.loop_cap();
        let fits = |rank_blocks: &usize| {
            self.min_dispatch(metric_cost(self.dimension, Some(*rank_blocks))) < cap
        };
        BLOCK_RANK * (0..=MAX_RANK / BLOCK_RANK).rfind(fits).unwrap_or(0)
    }

    fn run(&mut self, steps: &Steps) -> Result<StepTotals> {
        let drawn =
            steps.snapshots() * (self.observed + self.spec.statistics.len()) * steps.traced();
        if drawn > self.buffers.draws.len() {
            self.buffers.draws = self.gpu.zeroed("the draws of one segment", drawn)?;
            self.rebind()?;
        }
        let sums = std::iter::repeat_n(0.0, 5 * self.chains);
        let settings = [steps.betas, steps.reference_weights, steps.step_sizes].concat();
        self.write_rows(layout::BETA, settings.into_iter().chain(sums))?;
        for nth in 0..steps.lengths.len() {
            self.step.clone().queue(self, steps, nth)?;
            if let Some(snapshot) = steps.snapshot_after(nth) {
                let arguments = Arguments {
                    snapshot: snapshot as u32,
                    traced: steps.traced() as u32,
                    ..self.arguments(0, 1)
                };
                self.queue("record", Routine::Observe, 1, arguments)?;
            }
        }
        let sums = self.read_rows(layout::ACCEPTANCE_SUM, 5)?;
        let failures = match steps.locates_failures {
            true => self.failures(&sums[4 * self.chains..])?,
            false => Vec::new(),
        };
        let sum = |row: usize| &sums[row * self.chains..][..self.chains];
        let moments = 4 * self.quantities * self.chains * steps.snapshots().min(1);
        Ok(StepTotals {
            acceptance: sum(0).to_vec(),
            divergences: sum(1).to_vec(),
            failures,
            leapfrog_steps: sum(2).iter().sum::<f64>() as u64,
            max_depth_hits: sum(3).iter().sum::<f64>() as u64,
            moments: widen(self.job.read_part(&self.buffers.moments, 0..moments)?),
            draws: widen(self.job.read_part(&self.buffers.draws, 0..drawn)?),
        })
    }
}

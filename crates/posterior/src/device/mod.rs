//! The GPU kernel. Each chain is one invocation or one workgroup, and a loop over many rows of data
//! gets further threads. A dispatch holds many transitions or a part of one, as its budget allows.

mod dispatch;
mod layout;
mod memory;
mod plan;
mod source;

pub use dispatch::{Evaluation, Iterations, MAX_SERIAL_ITERATIONS};
pub use layout::{Arguments, Row, ShaderParts};
pub use plan::{GpuCounts, GpuPlan};

use super::compiled::{Compiled, Programs, Routine};
use super::kernel::{FailedProposals, Kernel, KernelSpec, StepTotals, Steps};
use super::metric::{MAX_RANK, Metric};
use super::reference::Reference;
use crate::points::{Measurement, Points};
use layout::{BLOCK_RANK, Rows};
use manychain_base::{Error, Interrupt, Result};
use manychain_gpu::{self as gpu, Buffer, Capacity, Gpu, Job};
use memory::Reals;
use source::Functions;
use std::ops::Range;
use std::sync::Arc;

/// Draws are read in pieces of about this many numbers, each while the device makes the next.
const PIECE_NUMBERS: usize = 1 << 18;

const DRAWS: &str = "the draws of one segment";

/// The GPU half of a transition.
pub trait Step: Send + Sync {
    /// Its WGSL, rows and constants, which are appended to `shaders/posterior.wgsl`.
    fn shader(&self, dimension: usize) -> ShaderParts;

    /// Bounds the loop iterations of its shader around any one evaluation.
    fn max_iterations(&self, parts: Iterations) -> u64;

    /// Queues some of the steps and their snapshots, with [`DeviceKernel::queue`]. The first is a
    /// multiple of [`PIECE_STEPS`].
    fn queue(&self, kernel: &mut DeviceKernel, steps: &Steps, range: Range<usize>) -> Result<()>;
}

/// A run is cut into pieces of a multiple of this many steps.
pub const PIECE_STEPS: usize = 16;

/// What follows from the model and the transition, whatever the number of chains.
struct Sampler {
    parts: ShaderParts,
    state: Rows,
    work: Rows,
    constants: Vec<(&'static str, usize)>,
}

impl Sampler {
    fn new(programs: &Programs, spec: KernelSpec, step: &dyn Step) -> Sampler {
        let Programs {
            dimension,
            quantities,
            observed,
            ..
        } = *programs;
        let parts = step.shader(dimension);
        let (state, work) = (
            Rows::of_state(dimension, quantities, spec, &parts),
            Rows::of_work(dimension, observed, &parts),
        );
        let sizes = [
            ("QUANTITIES", quantities),
            ("OBSERVED", observed),
            ("STATISTICS", spec.statistics.len()),
        ];
        let constants = state
            .constants()
            .chain(work.constants())
            .chain(sizes)
            .collect();
        Sampler {
            parts,
            state,
            work,
            constants,
        }
    }

    fn functions(&self, programs: &Programs, plan: &GpuPlan, is_double: bool) -> Functions {
        Functions::new(
            programs,
            plan,
            &self.parts.routines,
            self.work.count(),
            is_double,
        )
    }
}

/// The shader of a transition on a device of this capacity, with its generated part.
pub fn shader(
    programs: &Programs,
    spec: KernelSpec,
    step: &dyn Step,
    chains: usize,
    capacity: Capacity,
) -> (String, manychain_density::wgsl::Shader) {
    let sampler = Sampler::new(programs, spec, step);
    let functions = sampler.functions(
        programs,
        &GpuPlan::new(programs, chains, capacity, u64::MAX),
        false,
    );
    (
        functions.source(&sampler.parts, &sampler.constants, false),
        functions.shader,
    )
}

struct Buffers {
    work: Reals,
    reals: Reals,
    wholes: Buffer<i32>,
    state: Reals,
    metrics: Reals,
    draws: Reals,
    /// The most loop iterations in a submission, however fast the earlier ones were.
    ceiling: u32,
}

impl Buffers {
    fn new(gpu: &Gpu, sampler: &Sampler, functions: &Functions, chains: usize) -> Result<Buffers> {
        let shader = &functions.shader;
        let needs = [
            ("the model's variables", shader.rows + shader.wide_rows),
            ("its state", sampler.state.count()),
        ];
        // The larger is tried first, so that a refusal names a number of chains that fits both.
        let (what, rows) = std::cmp::max_by_key(needs[0], needs[1], |&(_, rows)| rows);
        Reals::check_fit(gpu, what, rows, chains)?;
        let [work, state] = needs.map(|(what, rows)| Reals::zeroed(gpu, what, rows * chains));
        Ok(Buffers {
            work: work?,
            reals: Reals::uploaded(gpu, "the data", &shader.reals)?,
            wholes: gpu.upload("the data's indices", &shader.wholes)?,
            state: state?,
            metrics: Reals::zeroed(gpu, "the metric", 3 * functions.layout.inputs + 1)?,
            draws: Reals::zeroed(gpu, DRAWS, 0)?,
            // A solve usually takes a small part of the iterations that it may take.
            ceiling: match shader.solvers.is_empty() {
                true => u32::MAX,
                false => MAX_SERIAL_ITERATIONS,
            },
        })
    }

    fn bind(&self, kernel: &gpu::Kernel, chains: usize) -> Result<Job> {
        let Buffers {
            work,
            reals,
            state,
            metrics,
            draws,
            wholes,
            ceiling,
        } = self;
        let named = [
            ("work", work),
            ("reals", reals),
            ("records", reals),
            ("state", state),
            ("metrics", metrics),
            ("draws", draws),
        ];
        let named = named
            .into_iter()
            .map(|(name, reals)| (name, reals.words.raw()));
        let named = Vec::from_iter(named.chain([("wholes", wholes.raw())]));
        Ok(kernel.bind(chains, &named)?.with_ceiling(*ceiling))
    }
}

pub struct DeviceKernel {
    step: Arc<dyn Step>,
    gpu: Arc<Gpu>,
    programs: Arc<Programs>,
    spec: KernelSpec,
    sampler: Sampler,
    functions: Arc<Functions>,
    /// The source that `kernel` was compiled from.
    source: String,
    kernel: gpu::Kernel,
    /// The contents of `metrics`, its rungs, the numbers of each, and whether they form a ladder.
    metrics: Vec<f64>,
    rungs: usize,
    metric_size: usize,
    is_tempered: bool,
    /// With the costliest of those metrics.
    pub iterations: Iterations,
    chains: usize,
    job: Job,
    /// That of the jobs before this one.
    earlier_traffic: gpu::Traffic,
    buffers: Buffers,
    interrupt: Interrupt,
}

fn compile(gpu: &Gpu, source: &str) -> Result<gpu::Kernel> {
    Ok(gpu.compile("the sampler", source)?.without_clearing())
}

fn functions_for(
    gpu: &Gpu,
    programs: &Programs,
    sampler: &Sampler,
    chains: usize,
) -> Arc<Functions> {
    let plan = GpuPlan::new(programs, chains, gpu.capacity(), dispatch::loop_cap(gpu));
    let mut functions = sampler.functions(programs, &plan, gpu.is_double());
    if gpu.is_batched() {
        functions.literals = functions.shader.lift_literals();
    }
    Arc::new(functions)
}

impl DeviceKernel {
    /// Makes room for all its chains at once, so that a job too large is refused before it starts.
    pub fn new(
        gpu: &Arc<Gpu>,
        compiled: &Compiled,
        spec: KernelSpec,
        step: Arc<dyn Step>,
        chains: usize,
    ) -> Result<DeviceKernel> {
        let programs = compiled.shader_programs().map_err(Error::Input)?.clone();
        let sampler = Sampler::new(&programs, spec, &*step);
        let functions = functions_for(gpu, &programs, &sampler, chains);
        let buffers = Buffers::new(gpu, &sampler, &functions, chains)?;
        let source = functions.source(&sampler.parts, &sampler.constants, false);
        let kernel = compile(gpu, &source)?;
        let mut made = DeviceKernel {
            job: buffers.bind(&kernel, chains)?,
            gpu: gpu.clone(),
            earlier_traffic: gpu::Traffic::default(),
            step,
            programs,
            spec,
            sampler,
            functions,
            source,
            kernel,
            metrics: Vec::new(),
            rungs: 1,
            metric_size: 0,
            is_tempered: false,
            iterations: Iterations {
                pass: 0,
                sum: 0,
                metric: 0,
                proposal: 0,
            },
            chains,
            buffers,
            interrupt: compiled.model.density.interrupt.clone(),
        };
        made.send_metrics(0)?;
        made.check_loop_cap()?;
        Ok(made)
    }

    /// Brings the shader up to date and binds the buffers afresh, once the work so far has passed
    /// its completion check.
    fn rebind(&mut self) -> Result<()> {
        self.job.finish()?;
        let source = self.functions.source(
            &self.sampler.parts,
            &self.sampler.constants,
            self.is_tempered,
        );
        if source != self.source {
            (self.kernel, self.source) = (compile(&self.gpu, &source)?, source);
        }
        self.earlier_traffic = self.all_traffic();
        self.job = self.buffers.bind(&self.kernel, self.chains)?;
        Ok(())
    }

    /// Leaves room after them for the lengths of so many steps.
    fn send_metrics(&mut self, steps: usize) -> Result<()> {
        if self.metrics.len() + steps > self.buffers.metrics.capacity() {
            self.buffers.metrics =
                Reals::zeroed(&self.gpu, "the metric", 2 * (self.metrics.len() + steps))?;
            self.rebind()?;
        }
        let kinds = self
            .metrics
            .iter()
            .skip(2 * self.programs.dimension)
            .step_by(self.metric_size.max(1));
        let each = kinds
            .chain([&0.0])
            .map(|&kind| self.iterations_with((kind >= 0.0).then_some(kind as usize)));
        self.iterations = each.max_by_key(|parts| parts.metric).expect("there is one");
        self.buffers.metrics.write(&mut self.job, 0, &self.metrics)
    }

    fn all_traffic(&self) -> gpu::Traffic {
        let (earlier, own) = (self.earlier_traffic, self.job.traffic());
        gpu::Traffic {
            dispatches: earlier.dispatches + own.dispatches,
            readbacks: earlier.readbacks + own.readbacks,
        }
    }

    fn evaluate(&mut self) -> Result<()> {
        let iterations = 2 * self.iterations.pass;
        let once = Evaluation {
            routine: Routine::DensityAndGradient,
            step: 0,
            done: 0,
            iterations,
        };
        self.queue("evaluate", self.plain_arguments(), [once])
    }

    fn write_rows(&mut self, first: Row, numbers: &[f64]) -> Result<()> {
        self.buffers.state.write(
            &mut self.job,
            self.sampler.state.first(first) * self.chains,
            numbers,
        )
    }

    /// Waits for the queued work, and reads so many rows from each of these, as `[row][chain]`.
    pub fn read_rows<const N: usize>(&mut self, parts: [(Row, usize); N]) -> Result<[Vec<f64>; N]> {
        let parts = parts.map(|(first, rows)| {
            let first = self.sampler.state.first(first);
            self.buffers
                .state
                .part(first * self.chains..(first + rows) * self.chains)
        });
        let reading = self.job.start_reading(&parts)?;
        let words = self.job.receive(reading)?;
        Ok(std::array::from_fn(|nth| {
            self.buffers.state.decode(&words[nth])
        }))
    }

    /// Takes each chain's count of failures, and reads their points if there are any.
    fn failures(&mut self, counts: &[f64]) -> Result<Vec<FailedProposals>> {
        if counts.iter().all(|&count| count == 0.0) {
            return Ok(Vec::new());
        }
        let [points] = self.read_rows([(layout::FAILED_POINT, self.programs.dimension)])?;
        let failed = |chain: usize| FailedProposals {
            chain,
            count: counts[chain],
            point: Vec::from_iter(points[chain..].iter().step_by(self.chains).copied()),
        };
        let chains = (0..self.chains).filter(|&chain| counts[chain] > 0.0);
        Ok(chains.map(failed).collect())
    }

    /// Queues all the steps. Returns their draws, of which the last piece is still on its way.
    fn queue_steps(&mut self, steps: &Steps) -> Result<(Vec<f64>, Option<gpu::Reading<u32>>)> {
        let each = (self.programs.observed + self.spec.statistics.len()) * steps.traced();
        if steps.snapshots() * each > self.buffers.draws.capacity() {
            self.buffers.draws = Reals::zeroed(&self.gpu, DRAWS, steps.snapshots() * each)?;
            self.rebind()?;
        }
        let every = steps.record.map_or(1, |record| record.every as usize);
        let lengths = Vec::from_iter(steps.lengths.iter().map(|&length| f64::from(length)));
        if self.metrics.len() + lengths.len() > self.buffers.metrics.capacity() {
            self.send_metrics(lengths.len())?;
        }
        self.buffers
            .metrics
            .write(&mut self.job, self.metrics.len(), &lengths)?;
        let piece = (PIECE_NUMBERS / each.max(1))
            .saturating_mul(every)
            .min(lengths.len())
            .max(1);
        let piece = piece.next_multiple_of(PIECE_STEPS);
        let (mut draws, mut last) = (Vec::new(), None);
        for first in (0..steps.lengths.len()).step_by(piece) {
            let range = first..steps.lengths.len().min(first + piece);
            self.step.clone().queue(self, steps, range.clone())?;
            let part = self
                .buffers
                .draws
                .part(first / every * each..range.end / every * each);
            let reading = (!part.1.is_empty())
                .then(|| self.job.start_reading(&[part]))
                .transpose()?;
            if let Some(earlier) = std::mem::replace(&mut last, reading) {
                draws.extend(self.buffers.draws.decode(&self.job.receive(earlier)?[0]));
            }
        }
        Ok((draws, last))
    }
}

/// An infinite sum leaves NaN in its error term.
fn log_densities(rows: &[f64]) -> Vec<f64> {
    let (large, small) = rows.split_at(rows.len() / 2);
    let add = |(large, small): (&f64, &f64)| {
        if large.is_finite() {
            large + small
        } else {
            *large
        }
    };
    large.iter().zip(small).map(add).collect()
}

impl Kernel for DeviceKernel {
    fn place(&mut self, positions: &[f64]) -> Result<()> {
        let chains = positions.len() / self.programs.dimension;
        if chains != self.chains {
            self.job.finish()?;
            self.functions = functions_for(&self.gpu, &self.programs, &self.sampler, chains);
            (self.buffers, self.chains) = (
                Buffers::new(&self.gpu, &self.sampler, &self.functions, chains)?,
                chains,
            );
            self.rebind()?;
            self.send_metrics(0)?;
            self.check_loop_cap()?;
        }
        self.write_rows(layout::POINT, positions)?;
        self.queue_pass("place")?;
        self.evaluate()
    }

    fn points(&mut self) -> Result<Points> {
        if !self.spec.uses_gradient {
            self.evaluate()?;
        }
        self.queue_pass("locate")?;
        let dimension = self.programs.dimension;
        let [sums, mut positions] =
            self.read_rows([(layout::LOG_DENSITY, 2), (layout::POINT, 2 * dimension)])?;
        let gradients = positions.split_off(dimension * self.chains);
        Ok(Points {
            positions,
            gradients,
            log_densities: log_densities(&sums),
        })
    }

    fn measure(&mut self, points: Option<&Points>) -> Result<Vec<Measurement>> {
        if !self.spec.uses_gradient && points.is_none() {
            self.evaluate()?;
        }
        self.queue_pass("measure")?;
        let [rows, sums] =
            self.read_rows([(layout::LOG_STEEPNESS, 2), (layout::LOG_DENSITY, 2)])?;
        let measurement = |(chain, log_density)| Measurement {
            log_density,
            log_steepness: rows[chain],
            travel: rows[self.chains + chain],
        };
        Ok(log_densities(&sums)
            .into_iter()
            .enumerate()
            .map(measurement)
            .collect())
    }

    fn log_densities(&mut self) -> Result<Vec<f64>> {
        if !self.spec.uses_gradient {
            self.evaluate()?;
        }
        Ok(log_densities(
            &self.read_rows([(layout::LOG_DENSITY, 2)])?[0],
        ))
    }

    fn set_metrics(&mut self, metrics: &[&Metric], reference: Option<&Reference>) -> Result<()> {
        let packed = Vec::from_iter(metrics.iter().map(|metric| layout::packed(metric)));
        self.rungs = metrics.len();
        self.metric_size = packed.iter().map(Vec::len).max().unwrap_or(0);
        self.metrics = match reference {
            Some(q) => q.means.iter().copied().chain(q.precisions()).collect(),
            None => vec![0.0; 2 * self.programs.dimension],
        };
        for mut metric in packed {
            metric.resize(self.metric_size, 0.0);
            self.metrics.extend(metric);
        }
        if std::mem::replace(&mut self.is_tempered, reference.is_some()) != reference.is_some() {
            self.rebind()?;
        }
        self.send_metrics(0)
    }

    fn traffic(&self) -> Option<gpu::Traffic> {
        Some(self.all_traffic())
    }

    fn max_rank(&self) -> usize {
        let fits = |&blocks: &usize| {
            self.min_dispatch(self.iterations_with(Some(blocks))) < dispatch::loop_cap(&self.gpu)
        };
        BLOCK_RANK * (0..=MAX_RANK / BLOCK_RANK).rfind(fits).unwrap_or(0)
    }

    fn run(&mut self, steps: &Steps) -> Result<StepTotals> {
        let sums = vec![0.0; 5 * self.chains];
        self.write_rows(
            layout::BETA,
            &[
                steps.betas,
                steps.reference_weights,
                steps.step_sizes,
                &sums,
            ]
            .concat(),
        )?;
        let (mut draws, last) = self.queue_steps(steps)?;
        let moments = 4 * self.programs.quantities * steps.snapshots().min(1);
        let [sums, moments] =
            self.read_rows([(layout::ACCEPTANCE_SUM, 5), (layout::MOMENTS, moments)])?;
        if let Some(last) = last {
            draws.extend(self.buffers.draws.decode(&self.job.receive(last)?[0]));
        }
        let failures = match steps.locates_failures {
            true => self.failures(&sums[4 * self.chains..])?,
            false => Vec::new(),
        };
        let sum = |row: usize| &sums[row * self.chains..][..self.chains];
        Ok(StepTotals {
            acceptance: sum(0).to_vec(),
            divergences: sum(1).to_vec(),
            failures,
            leapfrog_steps: sum(2).iter().sum::<f64>() as u64,
            max_depth_hits: sum(3).iter().sum::<f64>() as u64,
            moments,
            draws,
        })
    }
}

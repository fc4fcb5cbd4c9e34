//! Chains on a GPU, one invocation each. The host cuts every step into dispatches that fit the
//! device's budget, and all that passes between them is in buffers.

use super::Sampler;
use super::compiled::{Compiled, Routine};
use super::kernel::{self, Kernel, Points, Purpose, Steps, Tally, statistic};
use super::metric::{MOST_DENSE, Metric};
use crate::density::wgsl::{Function, Shader};
use crate::ensemble::BLOCK;
use crate::gpu::{self, Buffer, Gpu, Job};
use crate::{Error, Result, rng};
use bytemuck::{Pod, Zeroable};
use std::sync::Arc;

/// The first rows of the buffer `state`. From `ACCEPTANCE` they follow the statistics' order.
mod row {
    use super::statistic;
    pub const BETA: usize = 0;
    pub const TUNED_STEP_SIZE: usize = 1;
    pub const ACCEPTANCE_SUM: usize = 2;
    pub const DIVERGENCES: usize = 3;
    pub const THRESHOLD: usize = 4;
    pub const FIRST_KINETIC: usize = 5;
    pub const ACCEPTANCE: usize = 6;
    pub const fn of_statistic(column: usize) -> usize {
        ACCEPTANCE + column - statistic::ACCEPTANCE
    }
    /// Two rows, to be added.
    pub const LOG_DENSITY: usize = of_statistic(statistic::LEAPFROG_STEPS) + 1;
    /// The position, its gradient and the momentum follow one another.
    pub const POSITION: usize = LOG_DENSITY + 2;
}

/// The uniform of `shaders/posterior.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Arguments {
    seed: [u32; 2],
    step: [u32; 2],
    first_chain: u32,
    first: u32,
    end: u32,
    repeats: u32,
    done: u32,
    total: u32,
    snapshot: u32,
    traced: u32,
}

pub(super) struct Chains {
    gpu: Arc<Gpu>,
    kernel: gpu::Kernel,
    functions: Vec<Function>,
    purpose: Purpose,
    dimension: usize,
    quantities: usize,
    statistics: usize,
    is_dense: bool,
    chains: usize,
    job: Job,
    buffers: Buffers,
}

struct Buffers {
    /// The chains that there is room for, and the rows of `work` for each.
    capacity: usize,
    work_rows: usize,
    work: Buffer<f32>,
    reals: Buffer<f32>,
    wholes: Buffer<i32>,
    state: Buffer<f32>,
    metrics: Buffer<f32>,
    moments: Buffer<f32>,
    draws: Buffer<f32>,
}

fn per_chain(gpu: &Gpu, rows: [usize; 3], chains: usize) -> Result<[Buffer<f32>; 3]> {
    let [work, dimension, quantities] = rows;
    let mut needs = [
        ("the model's variables", work),
        ("its state", row::POSITION + 3 * dimension),
        ("its running moments", 4 * quantities),
    ];
    let order = needs;
    // The largest is tried first, so that a refusal names a number of chains that fits all three.
    needs.sort_by_key(|&(_, rows)| rows);
    gpu.per_chain::<f32>(needs[2].0, needs[2].1, chains)?;
    let [work, state, moments] = order.map(|(what, rows)| gpu.per_chain(what, rows, chains));
    Ok([work?, state?, moments?])
}

impl Buffers {
    fn bind(&self, kernel: &gpu::Kernel, chains: usize) -> Result<Job> {
        let named = [
            ("work", self.work.raw()),
            ("reals", self.reals.raw()),
            ("wholes", self.wholes.raw()),
            ("state", self.state.raw()),
            ("metrics", self.metrics.raw()),
            ("moments", self.moments.raw()),
            ("draws", self.draws.raw()),
        ];
        kernel.bind(chains, &named)
    }
}

/// A flag, and then a diagonal or a lower triangle.
fn metric_size(dimension: usize) -> usize {
    1 + if dimension <= MOST_DENSE {
        dimension * (dimension + 1) / 2
    } else {
        dimension
    }
}

fn source(compiled: &Compiled, shader: &Shader, purpose: Purpose) -> String {
    let dimension = compiled.dimension();
    let wholes = [
        ("BETA", row::BETA),
        ("TUNED_STEP_SIZE", row::TUNED_STEP_SIZE),
        ("ACCEPTANCE_SUM", row::ACCEPTANCE_SUM),
        ("DIVERGENCES", row::DIVERGENCES),
        ("THRESHOLD", row::THRESHOLD),
        ("FIRST_KINETIC", row::FIRST_KINETIC),
        ("ACCEPTANCE", row::ACCEPTANCE),
        ("STEP_SIZE", row::of_statistic(statistic::STEP_SIZE)),
        ("DIVERGED", row::of_statistic(statistic::DIVERGED)),
        ("ENERGY", row::of_statistic(statistic::ENERGY)),
        (
            "LEAPFROG_STEPS",
            row::of_statistic(statistic::LEAPFROG_STEPS),
        ),
        ("LOG_DENSITY", row::LOG_DENSITY),
        ("POSITION", row::POSITION),
        ("GRADIENT", row::POSITION + dimension),
        ("MOMENTUM", row::POSITION + 2 * dimension),
        ("QUANTITIES", compiled.quantities()),
        ("STATISTICS", purpose.sampler.statistics().len()),
        ("BLOCK", BLOCK),
        ("RUNGS", purpose.rungs),
        ("METRIC_SIZE", metric_size(dimension)),
    ];
    let reals = [
        ("STEP_JITTER", kernel::STEP_JITTER),
        ("SHORT_STEP_CHANCE", kernel::SHORT_STEP_CHANCE),
        ("SHORT_STEP_RANGE", kernel::SHORT_STEP_RANGE),
        ("DIVERGENCE", kernel::DIVERGENCE),
    ];
    let mut source = String::from(include_str!("../../shaders/posterior.wgsl"));
    source += match purpose.sampler {
        Sampler::Hmc => include_str!("../../shaders/hmc.wgsl"),
        Sampler::Metropolis => include_str!("../../shaders/metropolis.wgsl"),
    };
    source.extend(wholes.map(|(name, value)| format!("const {name} = {value}u;\n")));
    source.extend(reals.map(|(name, value)| format!("const {name} = {value:?}f;\n")));
    source + &shader.source
}

impl Chains {
    /// Makes room for `most_chains` at once, so that a job too large is refused before it starts.
    pub fn new(
        gpu: &Arc<Gpu>,
        compiled: &Compiled,
        purpose: Purpose,
        most_chains: usize,
    ) -> Result<Chains> {
        let shader = compiled.shader();
        let (dimension, quantities) = (compiled.dimension(), compiled.quantities());
        let [work, state, moments] =
            per_chain(gpu, [shader.rows, dimension, quantities], most_chains)?;
        let buffers = Buffers {
            capacity: most_chains,
            work_rows: shader.rows,
            work,
            reals: gpu.upload("the data", &shader.reals)?,
            wholes: gpu.upload("the data's indices", &shader.wholes)?,
            state,
            metrics: gpu.zeroed("the metric", purpose.rungs * metric_size(dimension))?,
            moments,
            draws: gpu.zeroed("the draws", 0)?,
        };
        let kernel = gpu.compile("the sampler", &source(compiled, &shader, purpose))?;
        let chains = Chains {
            gpu: gpu.clone(),
            job: buffers.bind(&kernel, most_chains)?,
            kernel,
            functions: shader.functions,
            purpose,
            dimension,
            quantities,
            statistics: purpose.sampler.statistics().len(),
            is_dense: dimension <= MOST_DENSE,
            chains: most_chains,
            buffers,
        };
        chains.check_loop_cap()?;
        Ok(chains)
    }

    fn check_loop_cap(&self) -> Result<()> {
        let longest = self.functions.iter().map(Function::least_cost).max();
        let needed = longest.unwrap_or(0) + self.cost_once() + self.cost_each_run();
        match self.gpu.loop_cap() {
            Some(cap) if needed >= u64::from(cap) => Err(Error::Input(format!(
                "this model needs up to {needed} loop iterations in one dispatch, and the driver of \
                 {} ends loops after {cap}. Use --backend cpu, or a newer driver",
                self.gpu.name()
            ))),
            _ => Ok(()),
        }
    }

    /// Bounds the loop iterations of a dispatch that come before its first run of a function or
    /// after its last: beginning and ending a trajectory, or taking a snapshot.
    fn cost_once(&self) -> u64 {
        let trajectory = 5 * (self.dimension as u64 + 1) + self.cost_of_metric();
        trajectory.max(self.quantities as u64) + 16
    }

    /// Bounds those around each run: a drift and a kick, or a whole proposal.
    fn cost_each_run(&self) -> u64 {
        2 * self.cost_of_metric() + self.dimension as u64 + 4
    }

    fn cost_of_metric(&self) -> u64 {
        let d = self.dimension as u64;
        1 + if self.is_dense { d * (d + 5) / 2 } else { d }
    }

    fn arguments(&self, step: u64, total: u32) -> Arguments {
        Arguments {
            seed: self.purpose.streams.seed_words(),
            step: rng::split(step),
            first_chain: self.purpose.streams.first_chain,
            total,
            ..Arguments::zeroed()
        }
    }

    /// Queues an entry point until it has run its function `runs` times. A dispatch holds several
    /// runs if the budget allows, and otherwise one window of one run.
    fn queue(
        &mut self,
        entry: &str,
        routine: Routine,
        runs: u32,
        mut arguments: Arguments,
    ) -> Result<()> {
        let (once, each_run) = (self.cost_once(), self.cost_each_run());
        let function = &self.functions[routine as usize];
        while arguments.done < runs {
            let budget = u64::from(self.job.budget()).saturating_sub(once);
            // Windows smaller than their own overhead would never let the budget grow.
            let window = function.window(
                arguments.first,
                budget.saturating_sub(each_run).max(self.least_window()),
            );
            let (cost, is_last) = (window.cost + each_run, window.end == function.units());
            let most = if window.first == 0 && is_last {
                budget / cost
            } else {
                1
            };
            arguments.repeats = most.clamp(1, u64::from(runs - arguments.done)) as u32;
            arguments.end = window.end;
            let total = once + cost * u64::from(arguments.repeats);
            (self.job).queue(entry, &arguments, u32::try_from(total).unwrap_or(u32::MAX))?;
            (arguments.done, arguments.first) = match is_last {
                true => (arguments.done + arguments.repeats, 0),
                false => (arguments.done, window.end),
            };
        }
        Ok(())
    }

    fn least_window(&self) -> u64 {
        self.functions
            .iter()
            .map(Function::least_cost)
            .max()
            .unwrap_or(0)
    }

    fn queue_step(&mut self, step: u64, length: u32) -> Result<()> {
        match self.purpose.sampler {
            Sampler::Hmc => {
                let arguments = self.arguments(step, length);
                self.queue("leapfrog", Routine::Gradient, length - 1, arguments)?;
                self.queue("conclude", Routine::DensityAndGradient, 1, arguments)
            }
            Sampler::Metropolis => {
                let arguments = self.arguments(step * u64::from(length), length + 1);
                self.queue("walk", Routine::Density, length + 1, arguments)
            }
        }
    }

    fn evaluate(&mut self) -> Result<()> {
        self.queue(
            "evaluate",
            Routine::DensityAndGradient,
            1,
            self.arguments(0, 1),
        )
    }

    /// Binds the buffers afresh, once the work on the old ones is proven.
    fn rebind(&mut self) -> Result<()> {
        self.job.finish()?;
        self.job = self.buffers.bind(&self.kernel, self.chains)?;
        Ok(())
    }

    fn write_rows(&mut self, first_row: usize, numbers: impl Iterator<Item = f64>) -> Result<()> {
        let numbers: Vec<f32> = numbers.map(|x| x as f32).collect();
        (self.job).write_at(&self.buffers.state, first_row * self.chains, &numbers)
    }

    fn read_rows(&mut self, first_row: usize, rows: usize) -> Result<Vec<f64>> {
        let part = first_row * self.chains..(first_row + rows) * self.chains;
        Ok(widen(self.job.read_part(&self.buffers.state, part)?))
    }
}

fn widen(numbers: Vec<f32>) -> Vec<f64> {
    numbers.into_iter().map(f64::from).collect()
}

impl Kernel for Chains {
    fn place(&mut self, positions: &[f64]) -> Result<()> {
        let chains = positions.len() / self.dimension;
        if chains > self.buffers.capacity {
            let rows = [self.buffers.work_rows, self.dimension, self.quantities];
            let Buffers {
                work,
                state,
                moments,
                ..
            } = &mut self.buffers;
            [*work, *state, *moments] = per_chain(&self.gpu, rows, chains)?;
            self.buffers.capacity = chains;
        }
        if chains != self.chains {
            self.chains = chains;
            self.rebind()?;
        }
        self.write_rows(row::POSITION, positions.iter().copied())?;
        self.evaluate()
    }

    fn points(&mut self) -> Result<Points> {
        if self.purpose.sampler == Sampler::Metropolis {
            self.evaluate()?;
        }
        let table = self.read_rows(row::LOG_DENSITY, 2 + 2 * self.dimension)?;
        let (large, rest) = table.split_at(self.chains);
        let (small, rest) = rest.split_at(self.chains);
        let (positions, gradients) = rest.split_at(self.dimension * self.chains);
        // An infinite sum leaves NaN in its error term.
        let add = |(large, small): (&f64, &f64)| {
            if large.is_finite() {
                large + small
            } else {
                *large
            }
        };
        Ok(Points {
            positions: positions.to_vec(),
            gradients: gradients.to_vec(),
            log_densities: large.iter().zip(small).map(add).collect(),
        })
    }

    fn set_metrics(&mut self, metrics: &[&Metric]) -> Result<()> {
        self.is_dense = metrics
            .iter()
            .any(|metric| matches!(metric, Metric::Dense(_)));
        for (rung, metric) in metrics.iter().enumerate() {
            let (is_dense, entries) = match metric {
                Metric::Diagonal(scales) => (0.0, scales.clone()),
                Metric::Dense(lower) => (1.0, lower.concat()),
            };
            let packed: Vec<f32> = [is_dense]
                .into_iter()
                .chain(entries)
                .map(|x| x as f32)
                .collect();
            (self.job).write_at(
                &self.buffers.metrics,
                rung * metric_size(self.dimension),
                &packed,
            )?;
        }
        Ok(())
    }

    fn run(&mut self, steps: &Steps) -> Result<Tally> {
        let drawn = steps.snapshots() * (self.quantities + self.statistics) * steps.traced();
        if drawn > self.buffers.draws.len() {
            self.buffers.draws = self.gpu.zeroed("the draws of one leg", drawn)?;
            self.rebind()?;
        }
        let sums = std::iter::repeat_n(0.0, 2 * self.chains);
        let settings = steps.betas.iter().chain(steps.step_sizes).copied();
        self.write_rows(row::BETA, settings.chain(sums))?;
        for (nth, &length) in steps.lengths.iter().enumerate() {
            self.queue_step(steps.first + nth as u64, length)?;
            if let Some(snapshot) = steps.snapshot_after(nth) {
                let arguments = Arguments {
                    snapshot: snapshot as u32,
                    traced: steps.traced() as u32,
                    ..self.arguments(0, 1)
                };
                self.queue("record", Routine::Observe, 1, arguments)?;
            }
        }
        let mut acceptance = self.read_rows(row::ACCEPTANCE_SUM, 2)?;
        let moments = 4 * self.quantities * self.chains * steps.snapshots().min(1);
        Ok(Tally {
            divergences: acceptance.split_off(self.chains),
            acceptance,
            moments: widen(self.job.read_part(&self.buffers.moments, 0..moments)?),
            draws: widen(self.job.read_part(&self.buffers.draws, 0..drawn)?),
        })
    }
}

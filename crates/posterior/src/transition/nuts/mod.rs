//! The No-U-Turn sampler (Hoffman and Gelman, arXiv 1111.4246). The shader is `shaders/nuts.wgsl`.
//!
//! It is tuned with the trajectories of [`Hmc`], for which no chain has to wait.

mod cpu;
mod tree;

use super::hmc::Hmc;
use super::{Settings, Transition, TransitionInfo};
use crate::compiled::Routine;
use crate::cpu::{BlockRun, Step};
use crate::device::{self, Arguments, Row, ShaderParts};
use crate::kernel::{StepTotals, Steps};
use cpu::{STATISTICS, TreeStates};
use manychain_base::Result;
use manychain_base::ensemble::Work;
use manychain_base::simd::Real;

/// The length of the draw buffer on a GPU.
const GPU_BUFFER_DRAWS: usize = 16;

/// How many draws a chain has buffered.
const DONE: Row = Row("DONE");

pub struct Nuts {
    hmc: Hmc,
    max_depth: u32,
}

impl Nuts {
    pub fn new(settings: &Settings, dimension: usize) -> Result<Nuts> {
        Ok(Nuts {
            hmc: Hmc::new(settings, dimension)?,
            max_depth: settings.max_depth,
        })
    }
}

impl Transition for Nuts {
    fn info(&self) -> TransitionInfo {
        TransitionInfo {
            statistics: STATISTICS,
            ..self.hmc.info()
        }
    }

    /// After tuning, it is only a guess at the size of the trees.
    fn length(&self, tuned: f64, uniform: f64) -> u32 {
        self.hmc.length(tuned, uniform)
    }

    fn work(&self, steps: &Steps, totals: &StepTotals) -> Work {
        match steps.is_tuning {
            true => self.hmc.work(steps, totals),
            false => Work {
                moves: steps.transitions(),
                gradients: totals.leapfrog_steps,
            },
        }
    }

    fn shares_length(&self, is_tuning: bool) -> bool {
        is_tuning
    }

    fn describe_limit(&self, _tuned: f64, cut_short: u64, trees: u64) -> Option<String> {
        let depth = self.max_depth;
        (cut_short > 0).then(|| format!("{cut_short} of {trees} trees were cut at the depth limit of {depth} (--max-depth raises it)"))
    }
}

impl<T: Real> Step<T> for Nuts {
    fn run(&self, run: &mut BlockRun<T>) {
        if run.steps.is_tuning {
            return self.hmc.run(run);
        }
        let mut trees = TreeStates::new(run.context, run.block.chains(), self.max_depth);
        run.each_step(|run, nth| {
            if nth % cpu::BUFFER_DRAWS == 0 {
                let count = (run.steps.lengths.len() - nth).min(cpu::BUFFER_DRAWS);
                trees.grow(run, run.steps.first + nth as u64, count);
            }
            trees.replay(run, nth % cpu::BUFFER_DRAWS);
        });
    }
}

impl device::Step for Nuts {
    fn shader(&self, dimension: usize) -> ShaderParts {
        let (mut parts, depth) = (self.hmc.shader(dimension), self.max_depth as usize);
        parts.sources.push(manychain_shaders::NUTS);
        parts.constants.push(("MAX_DEPTH", depth));
        parts.rows.extend([
            (DONE, 1),
            (Row("FIRST_ENERGY"), 1),
            (Row("LEAVES"), 1),
            (Row("WEIGHT"), 1),
            (Row("HALF_WEIGHT"), 1),
            (Row("CANDIDATE_LOG_RATIO"), 1),
            (Row("CANDIDATE"), 2 + 2 * dimension),
            (Row("FAR_END"), 2 + 2 * dimension),
            (Row("SUBTREES"), 3 * dimension * (depth + 1)),
            (
                Row("DRAW_BUFFER"),
                GPU_BUFFER_DRAWS * (STATISTICS.len() + 1 + dimension),
            ),
        ]);
        parts
    }

    /// One leaf of a tree.
    fn loop_cost(&self, dimension: u64, metric: u64) -> u64 {
        3 * metric + (25 + u64::from(self.max_depth)) * (dimension + 3)
    }

    fn queue(&self, kernel: &mut device::DeviceKernel, steps: &Steps, nth: usize) -> Result<()> {
        if steps.is_tuning {
            return self.hmc.queue(kernel, steps, nth);
        }
        if nth.is_multiple_of(GPU_BUFFER_DRAWS) {
            let lengths = &steps.lengths[nth..steps.lengths.len().min(nth + GPU_BUFFER_DRAWS)];
            fill_draw_buffer(kernel, steps.first + nth as u64, lengths)?;
        }
        let arguments = Arguments {
            done: (nth % GPU_BUFFER_DRAWS) as u32,
            ..kernel.arguments(0, 1)
        };
        (kernel.job).queue("replay", &arguments, kernel.dimension as u32 + 16)
    }
}

/// Grows trees until every chain has buffered one draw for each of `lengths`, which estimate the
/// trees' sizes.
fn fill_draw_buffer(kernel: &mut device::DeviceKernel, first: u64, lengths: &[u32]) -> Result<()> {
    let mut arguments = kernel.arguments(first, lengths.len() as u32);
    let (count, mut leaves) = (lengths.len() as f64, lengths.iter().sum::<u32>());
    loop {
        let runs = arguments.done + leaves;
        kernel.queue("grow", Routine::DensityAndGradient, runs, arguments)?;
        arguments.done = runs;
        let slowest = kernel.read_rows(DONE, 1)?.into_iter().fold(count, f64::min);
        if slowest == count {
            return Ok(());
        }
        leaves = (f64::from(arguments.done) * (count - slowest) / (slowest + 1.0)).ceil() as u32;
        leaves = leaves.min(arguments.done);
    }
}

//! The No-U-Turn sampler (Hoffman and Gelman, arXiv 1111.4246). The shader is `shaders/nuts.wgsl`.
//!
//! It is tuned with the trajectories of [`Hmc`], for which no chain has to wait.

mod cpu;
mod tree;

use super::hmc::Hmc;
use super::{Profile, Settings, Transition};
use crate::compiled::Routine;
use crate::cpu::{BlockRun, Step};
use crate::device::{self, Arguments, Row, ShaderParts};
use crate::kernel::{Steps, Tally};
use cpu::{Grove, STATISTICS};
use manychain_base::Result;
use manychain_base::ensemble::Work;
use manychain_base::simd::Real;

/// The transitions that a chain on a GPU takes without waiting.
const GPU_TRAIL: usize = 16;

/// How many of those a chain has taken.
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
    fn profile(&self) -> Profile {
        Profile {
            statistics: STATISTICS,
            ..self.hmc.profile()
        }
    }

    /// After tuning, it is only a guess at the size of the trees.
    fn length(&self, tuned: f64, uniform: f64) -> u32 {
        self.hmc.length(tuned, uniform)
    }

    fn work(&self, steps: &Steps, tally: &Tally) -> Work {
        match steps.is_tuning {
            true => self.hmc.work(steps, tally),
            false => Work {
                moves: steps.transitions(),
                gradients: tally.leapfrog_steps,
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
        let mut grove = Grove::new(run.shared, run.block.chains(), self.max_depth);
        run.each_step(|run, nth| {
            if nth % cpu::TRAIL == 0 {
                let count = (run.steps.lengths.len() - nth).min(cpu::TRAIL);
                let steps = (run.steps.first + nth as u64, count);
                grove.grow(
                    run.block,
                    run.shared,
                    run.bench,
                    steps,
                    &mut run.tally.failures,
                );
            }
            grove.replay(nth % cpu::TRAIL, run.block, run.bench, &mut run.tally);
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
            (Row("CANDIDATE_GAIN"), 1),
            (Row("CANDIDATE"), 2 + 2 * dimension),
            (Row("FAR_END"), 2 + 2 * dimension),
            (Row("SPANS"), 3 * dimension * (depth + 1)),
            (Row("TRAIL"), GPU_TRAIL * (STATISTICS.len() + 1 + dimension)),
        ]);
        parts
    }

    /// One leaf of a tree.
    fn loop_cost(&self, dimension: u64, metric: u64) -> u64 {
        3 * metric + (25 + u64::from(self.max_depth)) * (dimension + 3)
    }

    fn queue(&self, kernel: &mut device::Chains, steps: &Steps, nth: usize) -> Result<()> {
        if steps.is_tuning {
            return self.hmc.queue(kernel, steps, nth);
        }
        if nth.is_multiple_of(GPU_TRAIL) {
            let lengths = &steps.lengths[nth..steps.lengths.len().min(nth + GPU_TRAIL)];
            grow_trail(kernel, steps.first + nth as u64, lengths)?;
        }
        let arguments = Arguments {
            done: (nth % GPU_TRAIL) as u32,
            ..kernel.arguments(0, 1)
        };
        (kernel.job).queue("replay", &arguments, kernel.dimension as u32 + 16)
    }
}

/// Grows trees until every chain has taken so many transitions. `lengths` suggests how long
/// they will be.
fn grow_trail(kernel: &mut device::Chains, first: u64, lengths: &[u32]) -> Result<()> {
    let (mut arguments, count) = (
        kernel.arguments(first, lengths.len() as u32),
        lengths.len() as f64,
    );
    let mut leaves = lengths.iter().sum::<u32>();
    loop {
        kernel.queue(
            "grow",
            Routine::DensityAndGradient,
            arguments.done + leaves,
            arguments,
        )?;
        arguments.done += leaves;
        let slowest = kernel.read_rows(DONE, 1)?.into_iter().fold(count, f64::min);
        if slowest == count {
            return Ok(());
        }
        leaves = (f64::from(arguments.done) * (count - slowest) / (slowest + 1.0)).ceil() as u32;
        leaves = leaves.min(arguments.done);
    }
}

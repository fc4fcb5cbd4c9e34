//! Random-walk Metropolis. The shader is `shaders/metropolis.wgsl`.
//!
//! A proposal is x + εAξ, with ξ standard normal and A the metric. One step makes several.

use super::{Profile, Settings, Transition};
use crate::compiled::Routine;
use crate::cpu::scratch::Bench;
use crate::cpu::shared::Shared;
use crate::cpu::{self, Block, BlockRun, Failures};
use crate::device::{self, ShaderParts};
use crate::kernel::{Steps, Tally};
use crate::statistic::{self};
use crate::tuning::Signal;
use manychain_base::ensemble::Work;
use manychain_base::simd::{Real, lanes, lanes_mut};
use manychain_base::{Error, Result};

pub struct Metropolis {
    dimension: usize,
}

impl Metropolis {
    pub fn new(settings: &Settings, dimension: usize) -> Result<Metropolis> {
        let cause = "--adapt-delta tunes trajectories, and --sampler metropolis has none";
        match settings.target_acceptance {
            Some(_) => Err(Error::Input(cause.to_owned())),
            None => Ok(Metropolis { dimension }),
        }
    }

    /// The proposals in one step: about one autocorrelation time of a normal.
    fn proposals(&self) -> u32 {
        (3 * self.dimension).clamp(8, 1 << 16) as u32
    }
}

impl Transition for Metropolis {
    fn profile(&self) -> Profile {
        // The best rate falls from 0.44 in one dimension to 0.234 (Gelman, Roberts and Gilks, 1996).
        let acceptance = 0.234 + 0.206 / self.dimension as f64;
        Profile {
            statistics: &[
                statistic::LOG_DENSITY,
                statistic::ACCEPTANCE,
                statistic::STEP_SIZE,
            ],
            uses_gradient: false,
            evaluations: self.proposals(),
            signal: Signal {
                acceptance: Some(acceptance),
                approach_acceptance: acceptance,
                max_step_size: f64::INFINITY,
            },
        }
    }

    fn length(&self, _tuned: f64, _uniform: f64) -> u32 {
        self.proposals()
    }

    fn work(&self, steps: &Steps, _: &Tally) -> Work {
        Work {
            moves: steps.total_length(),
            gradients: 0,
        }
    }
}

impl device::Step for Metropolis {
    fn shader(&self, _dimension: usize) -> ShaderParts {
        ShaderParts {
            sources: vec![manychain_shaders::METROPOLIS],
            ..ShaderParts::default()
        }
    }

    /// A whole proposal.
    fn loop_cost(&self, dimension: u64, metric: u64) -> u64 {
        metric + 5 * (dimension + 2)
    }

    /// The first evaluation is of the point where the chain stands.
    fn queue(&self, kernel: &mut device::Chains, steps: &Steps, nth: usize) -> Result<()> {
        let (step, proposals) = (steps.first + nth as u64, steps.lengths[nth]);
        let arguments = kernel.arguments(step * u64::from(proposals), proposals + 1);
        kernel.queue("walk", Routine::Density, proposals + 1, arguments)
    }
}

impl<T: Real> cpu::Step<T> for Metropolis {
    fn run(&self, run: &mut BlockRun<T>) {
        run.each_step(|run, nth| {
            let (step, proposals) = (run.steps.first + nth as u64, run.steps.lengths[nth]);
            metropolis_step(
                run.block,
                run.shared,
                run.bench,
                step,
                proposals,
                &mut run.tally.failures,
            );
        });
    }
}

fn metropolis_step<T: Real>(
    block: &mut Block,
    shared: &Shared<T>,
    bench: &mut Bench,
    step: u64,
    proposals: u32,
    failures: &mut Failures,
) {
    // The program with the gradient rounds differently, so both sides come from this one.
    block.load_position(bench);
    bench.run(shared, Routine::Density);
    block
        .log_densities
        .copy_from_slice(&bench.workspace.targets);

    bench.statistic(statistic::ACCEPTANCE).fill(T::of(0.0));
    let share = T::of(1.0 / f64::from(proposals));
    for proposal in 0..u64::from(proposals) {
        block.begin_proposal(shared, bench, step * u64::from(proposals) + proposal);
        block.drift(shared, bench);
        bench.run(shared, Routine::Density);
        bench.refer(shared, 1);
        block.weigh_proposal::<T>(bench);
        block.accept_or_reject(shared, bench);
        for lane in bench.failed_lanes::<T>() {
            failures.add::<T>(block.first, lane, bench);
        }
        let means = &mut lanes_mut::<T>(&mut bench.statistics)
            [statistic::ACCEPTANCE.column * block.chains()..];
        for (mean, &chance) in means.iter_mut().zip(lanes::<T>(&bench.chances)) {
            *mean += share * chance;
        }
    }
}

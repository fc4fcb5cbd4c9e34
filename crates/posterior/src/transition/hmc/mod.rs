//! Hamiltonian Monte Carlo (Neal, arXiv 1206.1901). All chains take trajectories of one jittered
//! length, so none waits for another. The shader is `shaders/hmc.wgsl`.

mod wide;

use super::{Profile, Settings, Transition};
use crate::compiled::Routine;
use crate::cpu::scratch::Bench;
use crate::cpu::shared::Shared;
use crate::cpu::{self, Block, BlockRun, Failures, rows};
use crate::device::{self, Row, ShaderParts};
use crate::kernel::{DIVERGENCE, MAX_LENGTH, Steps, Tally};
use crate::statistic::{self, Statistic};
use crate::tuning::Signal;
use manychain_base::Result;
use manychain_base::ensemble::Work;
use manychain_base::simd::{Line, Real, lanes, lanes_mut};

const STATISTICS: &[Statistic] = &[
    statistic::LOG_DENSITY,
    statistic::ACCEPTANCE,
    statistic::STEP_SIZE,
    statistic::DIVERGED,
    statistic::ENERGY,
    statistic::LEAPFROG_STEPS,
];

/// The kinetic energy at the start of a trajectory.
const FIRST_KINETIC: Row = Row("FIRST_KINETIC");

#[derive(Default)]
pub struct Hmc {
    target_acceptance: Option<f64>,
}

impl Hmc {
    pub fn new(settings: &Settings, _dimension: usize) -> Result<Hmc> {
        Ok(Hmc {
            target_acceptance: settings.target_acceptance,
        })
    }
}

impl Transition for Hmc {
    fn profile(&self) -> Profile {
        Profile {
            statistics: STATISTICS,
            uses_gradient: true,
            evaluations: 8,
            signal: Signal {
                acceptance: self.target_acceptance,
                approach_acceptance: 0.7,
                // In a metric that fits, a longer leapfrog step gains nothing.
                max_step_size: 1.0,
            },
        }
    }

    fn length(&self, tuned: f64, uniform: f64) -> u32 {
        (tuned * (0.5 + uniform)).round().clamp(1.0, MAX_LENGTH) as u32
    }

    fn work(&self, steps: &Steps, _: &Tally) -> Work {
        Work {
            moves: steps.transitions(),
            gradients: steps.total_length(),
        }
    }

    fn shares_length(&self, _is_tuning: bool) -> bool {
        true
    }

    fn describe_limit(&self, tuned: f64, _cut_short: u64, _transitions: u64) -> Option<String> {
        (tuned > MAX_LENGTH).then(|| {
            format!("Trajectories need about {tuned:.0} leapfrog steps and are cut at {MAX_LENGTH}")
        })
    }
}

impl device::Step for Hmc {
    fn shader(&self, dimension: usize) -> ShaderParts {
        let mut parts = ShaderParts {
            sources: vec![manychain_shaders::HMC],
            rows: vec![(FIRST_KINETIC, 1)],
            ..ShaderParts::default()
        };
        wide::add_to(&mut parts, dimension);
        parts
    }

    /// A drift and a kick.
    fn loop_cost(&self, _dimension: u64, metric: u64) -> u64 {
        2 * metric
    }

    fn queue(&self, kernel: &mut device::Chains, steps: &Steps, nth: usize) -> Result<()> {
        let arguments = kernel.arguments(steps.first + nth as u64, steps.lengths[nth]);
        if let Some(members) = wide::team(kernel) {
            return wide::queue_trajectory(
                kernel,
                device::Arguments {
                    members,
                    ..arguments
                },
            );
        }
        kernel.queue(
            "leapfrog",
            Routine::Gradient,
            arguments.total - 1,
            arguments,
        )?;
        kernel.queue("conclude", Routine::DensityAndGradient, 1, arguments)
    }
}

impl<T: Real> cpu::Step<T> for Hmc {
    fn run(&self, run: &mut BlockRun<T>) {
        run.each_step(|run, nth| {
            let (step, length) = (run.steps.first + nth as u64, run.steps.lengths[nth]);
            hmc_step(
                run.block,
                run.shared,
                run.bench,
                step,
                length,
                &mut run.tally.failures,
            );
        });
    }
}

fn hmc_step<T: Real>(
    block: &mut Block,
    shared: &Shared<T>,
    bench: &mut Bench,
    step: u64,
    leapfrog_steps: u32,
    failures: &mut Failures,
) {
    block.begin_proposal(shared, bench, step);
    rows::excess_kinetic_energy::<T>(shared.level, &bench.momentum, &mut bench.kinetic[0]);
    block.leapfrog(shared, bench, &block.gradient, leapfrog_steps);
    rows::excess_kinetic_energy::<T>(shared.level, &bench.momentum, &mut bench.kinetic[1]);

    block.weigh_proposal::<T>(bench);
    let kinetic = lanes::<T>(&bench.kinetic[0])
        .iter()
        .zip(lanes::<T>(&bench.kinetic[1]));
    for (gain, (&first, &last)) in lanes_mut::<T>(&mut bench.gains).iter_mut().zip(kinetic) {
        *gain += first - last;
    }
    block.accept_or_reject(shared, bench);
    let (_, gradient) = bench.workspace.input_and_output(shared.dimension);
    let (thresholds, chances) = (&bench.thresholds, &bench.chances);
    rows::copy_accepted::<T>(
        shared.level,
        thresholds,
        chances,
        gradient,
        &mut block.gradient,
    );
    note_trajectory(block, shared, bench, leapfrog_steps);
    locate_failures(block, shared, bench, (step, leapfrog_steps), failures);
}

/// A gradient that is not finite spoils all later positions, so a chain's first such trajectory
/// is taken again, up to that point. It was rejected, so the chain is still at its start.
fn locate_failures<T: Real>(
    block: &Block,
    shared: &Shared<T>,
    bench: &mut Bench,
    (step, leapfrog_steps): (u64, u32),
    failures: &mut Failures,
) {
    let mut lost = bench.failed_lanes::<T>();
    lost.retain(|&lane| {
        let is_lost = matches!(failures.0.get(lane), Some(None))
            && !bench.proposal::<T>(lane).iter().all(|x| x.is_finite());
        if !is_lost {
            failures.add::<T>(block.first, lane, bench);
        }
        is_lost
    });
    if lost.is_empty() {
        return;
    }
    block.begin_proposal(shared, bench, step);
    block.kick(shared, bench, 0.5, Some(&block.gradient));
    for left in (0..leapfrog_steps).rev() {
        block.drift(shared, bench);
        bench.run(shared, Routine::Gradient);
        block.kick(shared, bench, 1.0, None);
        lost.retain(|&lane| {
            let mut momentum = lanes::<T>(&bench.momentum)[lane..]
                .iter()
                .step_by(block.chains());
            let goes_on = left > 0 && momentum.all(|&p| p.into().is_finite());
            if !goes_on {
                failures.add::<T>(block.first, lane, bench);
            }
            goes_on
        });
        if lost.is_empty() {
            break;
        }
    }
}

fn note_trajectory<T: Real>(
    block: &Block,
    shared: &Shared<T>,
    bench: &mut Bench,
    leapfrog_steps: u32,
) {
    let mean_kinetic = 0.5 * shared.dimension as f64;
    for (lane, log_density) in block.log_densities.iter().enumerate() {
        let of = |row: &[Line]| -> f64 { lanes::<T>(row)[lane].into() };
        let (gain, chance) = (of(&bench.gains), of(&bench.chances));
        let diverged = !gain.is_finite() || gain < -f64::from(DIVERGENCE);
        let kinetic = of(&bench.kinetic[usize::from(bench.is_accepted::<T>(lane))]);
        let energy = mean_kinetic + kinetic - of(&bench.betas) * log_density;
        bench.statistic(statistic::ACCEPTANCE)[lane] = T::of(chance);
        bench.statistic(statistic::DIVERGED)[lane] = T::from(diverged);
        bench.statistic(statistic::ENERGY)[lane] = T::of(energy);
    }
    (bench.statistic(statistic::LEAPFROG_STEPS)).fill(T::of(leapfrog_steps.into()));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compiled::Compiled;
    use crate::cpu::Chains;
    use crate::kernel::{Kernel, Purpose};
    use crate::metric::Metric;
    use manychain_base::input::Source;
    use manychain_base::rng::Streams;
    use manychain_stan as stan;

    /// Where a harmonic oscillator goes from (x, p).
    fn oscillate((x, p): (f64, f64), step_size: f64, steps: u32) -> (f64, f64) {
        let text = "parameters { real x; } model { x ~ std_normal(); }".to_owned();
        let model = stan::compile(
            Source {
                name: String::new(),
                text,
            },
            None,
        )
        .unwrap();
        let purpose = Purpose {
            statistics: STATISTICS,
            streams: Streams::new(0),
            uses_gradient: true,
        };
        let mut chains = Chains::<f64>::new(
            &Compiled::new(model).unwrap(),
            purpose,
            std::sync::Arc::new(Hmc::default()),
        )
        .unwrap();
        chains.place(&[x; 16]).unwrap();
        chains
            .set_metrics(&[&Metric::diagonal(vec![1.0])], None)
            .unwrap();
        chains
            .each_block(|shared, block, bench| {
                for (row, value) in [
                    (&mut bench.momentum, p),
                    (&mut bench.betas, 1.0),
                    (&mut bench.step_sizes, step_size),
                ] {
                    lanes_mut::<f64>(row).fill(value);
                }
                block.load_position(bench);
                block.leapfrog(shared, bench, &block.gradient, steps);
                (
                    lanes::<f64>(bench.workspace.input_and_output(0).0)[0],
                    lanes::<f64>(&bench.momentum)[0],
                )
            })
            .unwrap()[0]
    }

    #[test]
    fn leapfrog_is_reversible() {
        let (x, p) = oscillate((0.7, -1.3), 0.3, 37);
        assert!((x - 0.7).abs() > 0.5);
        let (x, p) = oscillate((x, -p), 0.3, 37);
        assert!(
            (x - 0.7).abs() < 1e-13 && (p - 1.3).abs() < 1e-13,
            "{x}, {p}"
        );
    }

    /// Leapfrog conserves p² + (1 − ε²/4)·x², so from (1, 0) the energy falls by ε²·sin²t/8.
    #[test]
    fn the_energy_error_falls_as_the_step_squared() {
        for steps in [8, 16, 32, 64] {
            let step_size = 1.0 / f64::from(steps);
            let (x, p) = oscillate((1.0, 0.0), step_size, steps);
            let ratio = (1.0 - x * x - p * p) / 2.0 / (step_size * 1f64.sin()).powi(2) * 8.0;
            assert!((ratio - 1.0).abs() < step_size.powi(2), "{ratio}");
        }
    }
}

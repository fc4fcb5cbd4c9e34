//! One step of Hamiltonian Monte Carlo. The twin of `shaders/hmc.wgsl`.
//!
//! The metric is a matrix A with AAᵀ near the posterior's covariance. Momentum is standard
//! normal, and a leapfrog step is p += ½εβAᵀg, x += εAp, p += ½εβAᵀg.

use super::block::{Bench, Block, Failures};
use super::{Shared, rows};
use crate::compiled::Routine;
use crate::kernel::{DIVERGENCE, statistic};
use manychain_base::simd::{Line, Real, lanes, lanes_mut};

impl Block {
    pub(super) fn hmc_step<T: Real>(
        &mut self,
        shared: &Shared<T>,
        bench: &mut Bench,
        step: u64,
        leapfrog_steps: u32,
        failures: &mut Failures,
    ) {
        self.begin_proposal(shared, bench, step);
        rows::excess_kinetic_energy::<T>(shared.level, &bench.momentum, &mut bench.kinetic[0]);
        self.leapfrog(shared, bench, &self.gradient, leapfrog_steps);
        rows::excess_kinetic_energy::<T>(shared.level, &bench.momentum, &mut bench.kinetic[1]);

        self.weigh_proposal::<T>(bench);
        let kinetic = lanes::<T>(&bench.kinetic[0])
            .iter()
            .zip(lanes::<T>(&bench.kinetic[1]));
        for (gain, (&first, &last)) in lanes_mut::<T>(&mut bench.gains).iter_mut().zip(kinetic) {
            *gain += first - last;
        }
        self.accept_or_reject(shared, bench);
        let (_, gradient) = bench.workspace.input_and_output(shared.dimension);
        let (thresholds, chances) = (&bench.thresholds, &bench.chances);
        rows::copy_accepted::<T>(
            shared.level,
            thresholds,
            chances,
            gradient,
            &mut self.gradient,
        );
        self.note_trajectory(shared, bench, leapfrog_steps);
        self.locate_failures(shared, bench, (step, leapfrog_steps), failures);
    }

    /// A gradient that is not finite spoils all later positions, so a chain's first such trajectory
    /// is taken again, up to that point. It was rejected, so the chain is still at its start.
    fn locate_failures<T: Real>(
        &self,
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
                failures.add::<T>(self.first, lane, bench);
            }
            is_lost
        });
        if lost.is_empty() {
            return;
        }
        self.begin_proposal(shared, bench, step);
        self.kick(shared, bench, 0.5, Some(&self.gradient));
        for left in (0..leapfrog_steps).rev() {
            self.drift(shared, bench);
            bench.run(shared, Routine::Gradient);
            self.kick(shared, bench, 1.0, None);
            lost.retain(|&lane| {
                let mut momentum = lanes::<T>(&bench.momentum)[lane..]
                    .iter()
                    .step_by(self.chains());
                let goes_on = left > 0 && momentum.all(|&p| p.into().is_finite());
                if !goes_on {
                    failures.add::<T>(self.first, lane, bench);
                }
                goes_on
            });
            if lost.is_empty() {
                break;
            }
        }
    }

    /// Moves the proposal, at which the gradient is given. Only the last step needs the density.
    pub(super) fn leapfrog<T: Real>(
        &self,
        shared: &Shared<T>,
        bench: &mut Bench,
        gradient: &[Line],
        steps: u32,
    ) {
        self.kick(shared, bench, 0.5, Some(gradient));
        for _ in 1..steps {
            self.drift(shared, bench);
            bench.run(shared, Routine::Gradient);
            self.kick(shared, bench, 1.0, None);
        }
        self.drift(shared, bench);
        bench.run(shared, Routine::DensityAndGradient);
        self.kick(shared, bench, 0.5, None);
    }

    /// p += share·ε·Aᵀ(β·g + w·∇log q), where g is the last output unless it is given.
    fn kick<T: Real>(
        &self,
        shared: &Shared<T>,
        bench: &mut Bench,
        share: f64,
        given: Option<&[Line]>,
    ) {
        let is_on_ladder = !shared.reference.is_empty();
        if is_on_ladder {
            bench.refer(shared, 1);
        }
        let gradient = given.unwrap_or(bench.workspace.input_and_output(shared.dimension).1);
        let forces = [
            (&bench.betas, gradient),
            (&bench.pulls, &bench.reference_gradient),
        ];
        for (powers, gradient) in &forces[..1 + usize::from(is_on_ladder)] {
            let factors = lanes::<T>(&bench.step_sizes).iter().zip(lanes::<T>(powers));
            for (kick, (&size, &power)) in lanes_mut::<T>(&mut bench.kicks).iter_mut().zip(factors)
            {
                *kick = T::of(share) * size * power;
            }
            for (column, &size) in bench.kicks.iter().enumerate() {
                let metric = &shared.metrics[self.rung(shared, column)];
                metric.kick(shared.level, column, size, gradient, &mut bench.momentum);
            }
        }
    }

    fn note_trajectory<T: Real>(&self, shared: &Shared<T>, bench: &mut Bench, leapfrog_steps: u32) {
        let mean_kinetic = 0.5 * shared.dimension as f64;
        for (lane, log_density) in self.log_densities.iter().enumerate() {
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
}

#[cfg(test)]
mod tests {
    use super::super::Chains;
    use super::*;
    use crate::kernel::{Kernel, Purpose};
    use crate::metric::Metric;
    use crate::{Compiled, Sampler};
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
            sampler: Sampler::Hmc,
            streams: Streams::new(0),
            max_depth: 0,
        };
        let mut chains = Chains::<f64>::new(&Compiled::new(model).unwrap(), purpose).unwrap();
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

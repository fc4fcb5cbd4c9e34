//! One step of Hamiltonian Monte Carlo. The twin of `shaders/hmc.wgsl`.
//!
//! The metric is a matrix A with AAᵀ near the posterior's covariance. Momentum is standard
//! normal, and a leapfrog step is p += ½εβAᵀg, x += εAp, p += ½εβAᵀg.

use super::block::{Bench, Block};
use super::{Shared, rows};
use crate::posterior::compiled::Routine;
use crate::posterior::kernel::{DIVERGENCE, statistic};
use crate::simd::{Line, Real, lanes, lanes_mut};

impl Block {
    pub(super) fn hmc_step<T: Real>(
        &mut self,
        shared: &Shared<T>,
        bench: &mut Bench,
        step: u64,
        leapfrog_steps: u32,
    ) {
        self.begin_proposal(shared, bench, step);
        rows::excess_kinetic_energy::<T>(shared.level, &bench.momentum, &mut bench.kinetic[0]);
        self.kick(shared, bench, 0.5, Some(&self.gradient));
        for _ in 1..leapfrog_steps {
            self.drift(shared, bench);
            bench.run(shared, Routine::Gradient);
            self.kick(shared, bench, 1.0, None);
        }
        self.drift(shared, bench);
        bench.run(shared, Routine::DensityAndGradient);
        self.kick(shared, bench, 0.5, None);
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
    }

    /// p += share·ε·β·Aᵀg, where g is the last output unless it is given.
    fn kick<T: Real>(
        &self,
        shared: &Shared<T>,
        bench: &mut Bench,
        share: f64,
        given: Option<&[Line]>,
    ) {
        let factors = lanes::<T>(&bench.step_sizes)
            .iter()
            .zip(lanes::<T>(&bench.betas));
        for (kick, (&size, &beta)) in lanes_mut::<T>(&mut bench.kicks).iter_mut().zip(factors) {
            *kick = T::of(share) * size * beta;
        }
        let gradient = given.unwrap_or(bench.workspace.input_and_output(shared.dimension).1);
        for (column, &size) in bench.kicks.iter().enumerate() {
            let metric = &shared.metrics[self.rung(shared, column)];
            metric.kick(shared.level, column, size, gradient, &mut bench.momentum);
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

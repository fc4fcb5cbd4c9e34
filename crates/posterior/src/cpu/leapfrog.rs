//! The leapfrog integrator.
//!
//! The metric is a matrix A with AAᵀ near the posterior's covariance. Momentum is standard
//! normal, and a leapfrog step is p += ½εβAᵀg, x += εAp, p += ½εβAᵀg.

use super::block::Block;
use super::scratch::Bench;
use super::shared::Shared;
use crate::compiled::Routine;
use manychain_base::simd::{Line, Real, lanes, lanes_mut};

impl Block {
    /// Moves the proposal, at which the gradient is given. Only the last step needs the density.
    pub fn leapfrog<T: Real>(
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
    pub fn kick<T: Real>(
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
}

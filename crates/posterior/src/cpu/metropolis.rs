//! One step of random-walk Metropolis. The twin of `shaders/metropolis.wgsl`.
//!
//! A proposal is x + εAξ, with ξ standard normal and A the metric.

use super::Shared;
use super::block::{Bench, Block, Failures};
use crate::compiled::Routine;
use crate::kernel::statistic;
use manychain_base::simd::{Real, lanes, lanes_mut};

impl Block {
    pub(super) fn metropolis_step<T: Real>(
        &mut self,
        shared: &Shared<T>,
        bench: &mut Bench,
        step: u64,
        proposals: u32,
        failures: &mut Failures,
    ) {
        // The program with the gradient rounds differently, so both sides come from this one.
        self.load_position(bench);
        bench.run(shared, Routine::Density);
        self.log_densities.copy_from_slice(&bench.workspace.targets);

        bench.statistic(statistic::ACCEPTANCE).fill(T::of(0.0));
        let share = T::of(1.0 / f64::from(proposals));
        for proposal in 0..u64::from(proposals) {
            self.begin_proposal(shared, bench, step * u64::from(proposals) + proposal);
            self.drift(shared, bench);
            bench.run(shared, Routine::Density);
            bench.refer(shared, 1);
            self.weigh_proposal::<T>(bench);
            self.accept_or_reject(shared, bench);
            for lane in bench.failed_lanes::<T>() {
                failures.add::<T>(self.first, lane, bench);
            }
            let means =
                &mut lanes_mut::<T>(&mut bench.statistics)[statistic::ACCEPTANCE * self.chains()..];
            for (mean, &chance) in means.iter_mut().zip(lanes::<T>(&bench.chances)) {
                *mean += share * chance;
            }
        }
    }
}

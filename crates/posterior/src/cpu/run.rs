//! Takes one block of chains through some steps of a transition, and records them.

use super::block::Block;
use super::rows;
use super::scratch::{Bench, assign, table};
use super::shared::Shared;
use crate::compiled::Routine;
use crate::kernel::{Failed, Steps};
use crate::statistic;
use manychain_base::simd::{Line, Real, lanes_mut};

/// A transition's side on CPU lanes of the float type `T`.
pub trait Step<T>: Send + Sync {
    /// Calls [`BlockRun::each_step`] once.
    fn run(&self, run: &mut BlockRun<T>);
}

pub struct BlockRun<'a, T> {
    pub shared: &'a Shared<T>,
    pub block: &'a mut Block,
    pub bench: &'a mut Bench,
    pub steps: &'a Steps<'a>,
    pub tally: BlockTally,
}

/// A block's share of a [`crate::kernel::Tally`].
pub struct BlockTally {
    pub acceptance: Vec<f64>,
    pub divergences: Vec<f64>,
    pub failures: Failures,
    pub leapfrog_steps: u64,
    pub deepest_trees: u64,
    pub moments: Vec<Line>,
    pub draws: Vec<Line>,
}

/// For each chain of a block. It is empty if failures are not wanted.
pub struct Failures(pub Vec<Option<Failed>>);

impl Failures {
    /// Counts a failure of a lane. The first is taken to be at its proposal.
    pub fn add<T: Real>(&mut self, first_chain: usize, lane: usize, bench: &mut Bench) {
        let Some(slot) = self.0.get_mut(lane) else {
            return;
        };
        let first = || Failed {
            chain: first_chain + lane,
            count: 0.0,
            point: bench.proposal::<T>(lane),
        };
        slot.get_or_insert_with(first).count += 1.0;
    }
}

impl<'a, T: Real> BlockRun<'a, T> {
    pub fn new(
        shared: &'a Shared<T>,
        block: &'a mut Block,
        bench: &'a mut Bench,
        steps: &'a Steps,
    ) -> Self {
        let (chains, snapshots) = (block.chains(), steps.snapshots());
        let mine = |table: &[f64], row: &mut [Line]| {
            assign::<T>(lanes_mut(row), table[block.first..].iter().copied());
        };
        mine(steps.betas, &mut bench.betas);
        mine(steps.pulls, &mut bench.pulls);
        mine(steps.step_sizes, &mut bench.tuned_step_sizes);
        let is_traced = block.first < steps.traced();
        let mut tally = BlockTally {
            acceptance: vec![0.0; chains],
            divergences: vec![0.0; chains],
            failures: Failures(vec![None; chains * usize::from(steps.locates_failures)]),
            leapfrog_steps: 0,
            deepest_trees: 0,
            moments: table::<T>(4 * shared.quantities * snapshots.min(1), chains),
            draws: Vec::new(),
        };
        if is_traced {
            let columns = shared.observed + shared.purpose.statistics.len();
            tally
                .draws
                .reserve_exact(snapshots * columns * chains / T::LANES);
        }
        BlockRun {
            shared,
            block,
            bench,
            steps,
            tally,
        }
    }

    /// `step` gets each step's place in [`Steps::lengths`]. It moves the block, and sets every
    /// statistic but the log density and the step size.
    pub fn each_step(&mut self, mut step: impl FnMut(&mut Self, usize)) {
        let statistics = self.shared.purpose.statistics;
        for nth in 0..self.steps.lengths.len() {
            if self.shared.interrupt.is_due() {
                break;
            }
            step(self, nth);
            let summed = [
                (&mut self.tally.acceptance, statistic::ACCEPTANCE),
                (&mut self.tally.divergences, statistic::DIVERGED),
            ];
            for (sums, statistic) in summed
                .into_iter()
                .filter(|(_, own)| statistics.contains(own))
            {
                let latest = self.bench.statistic::<T>(statistic).iter();
                sums.iter_mut()
                    .zip(latest)
                    .for_each(|(sum, &x)| *sum += x.into());
            }
            if let Some(snapshot) = self.steps.snapshot_after(nth) {
                self.record(snapshot);
            }
        }
    }

    fn record(&mut self, snapshot: usize) {
        let BlockRun {
            shared,
            block,
            bench,
            steps,
            tally,
        } = self;
        block.load_position(bench);
        bench.run(shared, Routine::Observe);
        let (_, observed) = bench.workspace.input_and_output(shared.observed);
        let quantities = &observed[..shared.quantities * bench.betas.len()];
        rows::add_to_moments::<T>(shared.level, &mut tally.moments, quantities, snapshot);
        if block.first < steps.traced() {
            tally.draws.extend_from_slice(observed);
            let log_densities = block.log_densities.iter().copied();
            assign::<T>(bench.statistic(statistic::LOG_DENSITY), log_densities);
            let width = bench.step_sizes.len();
            bench.statistics[statistic::STEP_SIZE.column * width..][..width]
                .copy_from_slice(&bench.step_sizes);
            (tally.draws).extend_from_slice(&bench.statistics);
        }
    }
}

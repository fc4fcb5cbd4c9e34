//! Takes one block of chains through some steps of a transition, and records them.

use super::block::Block;
use super::context::CpuContext;
use super::rows;
use super::scratch::{Scratch, assign, table};
use crate::compiled::Routine;
use crate::kernel::{FailedProposals, Steps};
use crate::statistic;
use manychain_base::simd::{Line, Real, lanes_mut};

/// The CPU half of a transition, in the float type `T`.
pub trait Step<T>: Send + Sync {
    /// Takes all of `run.steps` for one block, by calling [`BlockRun::each_step`] once.
    fn run(&self, run: &mut BlockRun<T>);
}

/// One block's pass through some steps: all that a transition reads and writes.
pub struct BlockRun<'a, T> {
    pub context: &'a CpuContext<T>,
    pub block: &'a mut Block,
    /// Its β, reference weights and tuned step sizes are already set for this block.
    pub scratch: &'a mut Scratch,
    pub steps: &'a Steps<'a>,
    pub totals: BlockTotals,
}

/// A block's share of a [`crate::kernel::StepTotals`].
pub struct BlockTotals {
    pub acceptance: Vec<f64>,
    pub divergences: Vec<f64>,
    pub failures: Failures,
    pub leapfrog_steps: u64,
    pub max_depth_hits: u64,
    pub moments: Vec<Line>,
    pub draws: Vec<Line>,
}

/// The failed proposals of each chain of a block. It is empty if failures are not wanted.
pub struct Failures(pub Vec<Option<FailedProposals>>);

impl Failures {
    /// Counts a non-finite proposal in a lane, and keeps the point of the first.
    pub fn add<T: Real>(&mut self, first_chain: usize, lane: usize, scratch: &mut Scratch) {
        let Some(slot) = self.0.get_mut(lane) else {
            return;
        };
        let first = || FailedProposals {
            chain: first_chain + lane,
            count: 0.0,
            point: scratch.proposal::<T>(lane),
        };
        slot.get_or_insert_with(first).count += 1.0;
    }
}

impl<'a, T: Real> BlockRun<'a, T> {
    pub fn new(
        context: &'a CpuContext<T>,
        block: &'a mut Block,
        scratch: &'a mut Scratch,
        steps: &'a Steps,
    ) -> Self {
        let (chains, snapshots) = (block.chains(), steps.snapshots());
        let mine = |table: &[f64], row: &mut [Line]| {
            assign::<T>(lanes_mut(row), table[block.first..].iter().copied());
        };
        mine(steps.betas, &mut scratch.betas);
        mine(steps.reference_weights, &mut scratch.reference_weights);
        mine(steps.step_sizes, &mut scratch.tuned_step_sizes);
        let is_traced = block.first < steps.traced();
        let columns = context.observed + context.spec.statistics.len();
        let totals = BlockTotals {
            acceptance: vec![0.0; chains],
            divergences: vec![0.0; chains],
            failures: Failures(vec![None; chains * usize::from(steps.locates_failures)]),
            leapfrog_steps: 0,
            max_depth_hits: 0,
            moments: table::<T>(4 * context.quantities * snapshots.min(1), chains),
            draws: Vec::with_capacity(
                usize::from(is_traced) * snapshots * columns * chains / T::LANES,
            ),
        };
        BlockRun {
            context,
            block,
            scratch,
            steps,
            totals,
        }
    }

    /// Calls `step` with each index into [`Steps::lengths`], sums the statistics and takes the
    /// snapshots. `step` moves the block, and sets every statistic but the log density and step
    /// size.
    pub fn each_step(&mut self, mut step: impl FnMut(&mut Self, usize)) {
        let statistics = self.context.spec.statistics;
        for nth in 0..self.steps.lengths.len() {
            if self.context.interrupt.is_due() {
                break;
            }
            step(self, nth);
            let summed = [
                (&mut self.totals.acceptance, statistic::ACCEPTANCE),
                (&mut self.totals.divergences, statistic::DIVERGED),
            ];
            let is_recorded = |(_, own): &(_, _)| statistics.contains(own);
            for (sums, statistic) in summed.into_iter().filter(is_recorded) {
                for (sum, &mut x) in sums.iter_mut().zip(self.scratch.statistic::<T>(statistic)) {
                    *sum += x.into();
                }
            }
            if let Some(snapshot) = self.steps.snapshot_after(nth) {
                self.record(snapshot);
            }
        }
    }

    fn record(&mut self, snapshot: usize) {
        let (context, steps, block) = (self.context, self.steps, &*self.block);
        let (scratch, totals) = (&mut *self.scratch, &mut self.totals);
        block.load_position(scratch);
        scratch.run(context, Routine::Observe);
        let (_, observed) = scratch.workspace.input_and_output(context.observed);
        let quantities = &observed[..context.quantities * scratch.betas.len()];
        rows::add_to_moments::<T>(context.level, &mut totals.moments, quantities, snapshot);
        if block.first < steps.traced() {
            totals.draws.extend_from_slice(observed);
            let log_densities = block.log_densities.iter().copied();
            assign::<T>(scratch.statistic(statistic::LOG_DENSITY), log_densities);
            let width = scratch.step_sizes.len();
            scratch.statistics[statistic::STEP_SIZE.column * width..][..width]
                .copy_from_slice(&scratch.step_sizes);
            (totals.draws).extend_from_slice(&scratch.statistics);
        }
    }
}

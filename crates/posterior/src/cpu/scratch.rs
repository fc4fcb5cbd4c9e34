//! A thread's working memory for moving a block of chains.

use super::context::CpuContext;
use super::rows;
use crate::compiled::Routine;
use crate::statistic::Statistic;
use manychain_base::simd::{Line, Real, lanes, lanes_mut};
use manychain_density::lanes::Workspace;

/// Tables are `[axis][chain]`, and rows have one number for each chain. Blocks take turns with it,
/// so nothing here lasts from one [`super::BlockRun`] to the next.
pub struct Scratch {
    /// Its input is the proposal. [`Scratch::run`] leaves the log densities in its `targets`, and
    /// the gradient in its output.
    pub workspace: Workspace,
    /// A table of standard normals, fresh for each proposal.
    pub momentum: Vec<Line>,
    /// ∇log q at the proposal, where q is the ladder's reference distribution.
    pub reference_gradient: Vec<Line>,
    /// Each chain samples π^β·q^w. These two rows are β and w.
    pub betas: Vec<Line>,
    pub reference_weights: Vec<Line>,
    /// log q at the position, and at the proposal.
    pub log_references: [Vec<Line>; 2],
    pub tuned_step_sizes: Vec<Line>,
    /// The tuned step sizes with this proposal's jitter.
    pub step_sizes: Vec<Line>,
    /// Uniform numbers. A proposal is accepted if its probability exceeds its threshold.
    pub thresholds: Vec<Line>,
    /// The log acceptance ratios, and then the acceptance probabilities.
    pub log_ratios: Vec<Line>,
    pub chances: Vec<Line>,
    /// The step size times β or w, within a kick.
    pub kicks: Vec<Line>,
    /// The excess kinetic energy at the start of a trajectory, and at its end.
    pub kinetic: [Vec<Line>; 2],
    /// `[statistic][chain]`, for the last step.
    pub statistics: Vec<Line>,
}

/// A zeroed `[row][chain]` table.
pub fn table<T: Real>(rows: usize, chains: usize) -> Vec<Line> {
    vec![Line::ZERO; rows * chains / T::LANES]
}

pub fn assign<T: Real>(row: &mut [T], numbers: impl Iterator<Item = f64>) {
    for (lane, x) in row.iter_mut().zip(numbers) {
        *lane = T::of(x);
    }
}

impl Scratch {
    pub fn new<T: Real>(context: &CpuContext<T>, chains: usize) -> Scratch {
        let row = || table::<T>(1, chains);
        Scratch {
            workspace: context.code.workspace(chains),
            momentum: table::<T>(context.dimension, chains),
            reference_gradient: table::<T>(context.dimension, chains),
            betas: row(),
            reference_weights: row(),
            log_references: [row(), row()],
            tuned_step_sizes: row(),
            step_sizes: row(),
            thresholds: row(),
            log_ratios: row(),
            chances: row(),
            kicks: row(),
            kinetic: [row(), row()],
            statistics: table::<T>(context.spec.statistics.len(), chains),
        }
    }

    pub fn chains(&self) -> usize {
        self.workspace.chains()
    }

    #[inline]
    pub fn statistic<T: Real>(&mut self, statistic: Statistic) -> &mut [T] {
        let chains = self.chains();
        &mut lanes_mut(&mut self.statistics)[statistic.column * chains..][..chains]
    }

    /// Evaluates one of the model's programs at the proposal.
    pub fn run<T: Real>(&mut self, context: &CpuContext<T>, routine: Routine) {
        if !(context.is_heavy && context.interrupt.is_due()) {
            (context.code).run(context.level, routine as usize, &mut self.workspace);
        }
    }

    /// Draws the thresholds, step sizes and momenta of `step`, for the chains from `first`.
    pub fn draw<T: Real>(&mut self, context: &CpuContext<T>, first: usize, step: u64) {
        let drawn = [
            &mut self.thresholds[..],
            &mut self.step_sizes,
            &mut self.momentum,
        ];
        rows::draw::<T>(context.level, context.spec.streams, first, step, drawn);
        let tuned = lanes::<T>(&self.tuned_step_sizes);
        (lanes_mut::<T>(&mut self.step_sizes).iter_mut().zip(tuned))
            .for_each(|(size, &by)| *size *= by);
    }

    pub fn proposal<T: Real>(&mut self, lane: usize) -> Vec<f64> {
        let chains = self.chains();
        let column = lanes::<T>(self.workspace.input_and_output(0).0)[lane..].iter();
        column.step_by(chains).map(|&x| x.into()).collect()
    }

    /// The lanes whose last log acceptance ratio was not finite.
    pub fn failed_lanes<T: Real>(&self) -> Vec<usize> {
        let log_ratios = lanes::<T>(&self.log_ratios);
        let is_finite = |x: T| x.into().is_finite();
        if log_ratios.iter().fold(true, |all, &x| all & is_finite(x)) {
            return Vec::new();
        }
        Vec::from_iter((0..log_ratios.len()).filter(|&lane| !is_finite(log_ratios[lane])))
    }

    /// Evaluates ∇log q at the proposal, and log q into `log_references[row]`.
    pub fn evaluate_reference<T: Real>(&mut self, context: &CpuContext<T>, row: usize) {
        let (proposal, _) = self.workspace.input_and_output(0);
        let (gradient, log_density) = (&mut self.reference_gradient, &mut self.log_references[row]);
        let (level, axes) = (context.level, &context.reference);
        rows::reference::<T>(level, axes, proposal, gradient, log_density);
    }

    #[inline]
    pub fn is_accepted<T: Real>(&self, lane: usize) -> bool {
        lanes::<T>(&self.thresholds)[lane] < lanes::<T>(&self.chances)[lane]
    }
}

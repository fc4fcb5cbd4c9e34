//! The memory in which a thread moves a block of chains.

use super::rows;
use super::shared::Shared;
use crate::compiled::Routine;
use crate::statistic::Statistic;
use manychain_base::simd::{Line, Real, lanes, lanes_mut};
use manychain_density::lanes::Workspace;

/// The memory that a thread needs to move a block. The workspace's input is the proposal.
pub struct Bench {
    pub workspace: Workspace,
    pub momentum: Vec<Line>,
    /// The gradient of the reference law at the proposal.
    pub reference_gradient: Vec<Line>,
    /// The rest have one number for each chain.
    pub betas: Vec<Line>,
    pub pulls: Vec<Line>,
    /// The log density of the reference law, at the position and at the proposal.
    pub log_references: [Vec<Line>; 2],
    pub tuned_step_sizes: Vec<Line>,
    pub step_sizes: Vec<Line>,
    pub thresholds: Vec<Line>,
    pub gains: Vec<Line>,
    pub chances: Vec<Line>,
    pub kicks: Vec<Line>,
    pub kinetic: [Vec<Line>; 2],
    /// `[statistic][chain]`, for the last step.
    pub statistics: Vec<Line>,
}

pub fn table<T: Real>(rows: usize, chains: usize) -> Vec<Line> {
    vec![Line::ZERO; rows * chains / T::LANES]
}

pub fn assign<T: Real>(row: &mut [T], numbers: impl Iterator<Item = f64>) {
    row.iter_mut()
        .zip(numbers)
        .for_each(|(lane, x)| *lane = T::of(x));
}

impl Bench {
    pub fn new<T: Real>(shared: &Shared<T>, chains: usize) -> Bench {
        let row = || table::<T>(1, chains);
        Bench {
            workspace: shared.code.workspace(chains),
            momentum: table::<T>(shared.dimension, chains),
            reference_gradient: table::<T>(shared.dimension, chains),
            betas: row(),
            pulls: row(),
            log_references: [row(), row()],
            tuned_step_sizes: row(),
            step_sizes: row(),
            thresholds: row(),
            gains: row(),
            chances: row(),
            kicks: row(),
            kinetic: [row(), row()],
            statistics: table::<T>(shared.purpose.statistics.len(), chains),
        }
    }

    pub fn chains(&self) -> usize {
        self.workspace.chains()
    }

    pub fn statistic<T: Real>(&mut self, statistic: Statistic) -> &mut [T] {
        let chains = self.chains();
        &mut lanes_mut(&mut self.statistics)[statistic.column * chains..][..chains]
    }

    pub fn run<T: Real>(&mut self, shared: &Shared<T>, routine: Routine) {
        if !(shared.is_heavy && shared.interrupt.is_due()) {
            (shared.code).run(shared.level, routine as usize, &mut self.workspace);
        }
    }

    /// Draws the thresholds of acceptance, the step sizes and the momenta of the chains from `first`.
    pub fn draw<T: Real>(&mut self, shared: &Shared<T>, first: usize, step: u64) {
        let drawn = [
            &mut self.thresholds[..],
            &mut self.step_sizes,
            &mut self.momentum,
        ];
        rows::draw::<T>(shared.level, shared.purpose.streams, first, step, drawn);
        let tuned = lanes::<T>(&self.tuned_step_sizes);
        (lanes_mut::<T>(&mut self.step_sizes).iter_mut().zip(tuned))
            .for_each(|(size, &by)| *size *= by);
    }

    pub fn proposal<T: Real>(&mut self, lane: usize) -> Vec<f64> {
        let chains = self.chains();
        let column = lanes::<T>(self.workspace.input_and_output(0).0)[lane..].iter();
        column.step_by(chains).map(|&x| x.into()).collect()
    }

    /// The lanes whose last proposal had no finite gain.
    pub fn failed_lanes<T: Real>(&self) -> Vec<usize> {
        let gains = lanes::<T>(&self.gains);
        let is_finite = |gain: T| gain.into().is_finite();
        match gains.iter().fold(true, |all, &gain| all & is_finite(gain)) {
            true => Vec::new(),
            false => (0..gains.len())
                .filter(|&lane| !is_finite(gains[lane]))
                .collect(),
        }
    }

    /// Evaluates the reference law at the proposal, into one of the two rows.
    pub fn refer<T: Real>(&mut self, shared: &Shared<T>, row: usize) {
        let (proposal, _) = self.workspace.input_and_output(0);
        let (gradient, log_density) = (&mut self.reference_gradient, &mut self.log_references[row]);
        rows::reference::<T>(
            shared.level,
            &shared.reference,
            proposal,
            gradient,
            log_density,
        );
    }

    pub fn is_accepted<T: Real>(&self, lane: usize) -> bool {
        lanes::<T>(&self.thresholds)[lane] < lanes::<T>(&self.chances)[lane]
    }
}

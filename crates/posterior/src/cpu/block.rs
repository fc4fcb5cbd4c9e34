//! One block of chains: its state, the parts that both transitions share, and its snapshots.

use super::nuts::{self, Grove};
use super::{Shared, rows};
use crate::Sampler;
use crate::compiled::Routine;
use crate::kernel::{Failed, Steps, statistic};
use manychain_base::simd::{Line, Real, lanes, lanes_mut};
use manychain_density::lanes::Workspace;
use std::ops::Range;

/// Tables are `[component][chain]`.
pub(super) struct Block {
    /// The index of its first chain.
    pub first: usize,
    pub position: Vec<Line>,
    pub gradient: Vec<Line>,
    pub log_densities: Vec<f64>,
}

/// The memory that a thread needs to move a block. The workspace's input is the proposal.
pub(super) struct Bench {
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

/// A block's share of a [`crate::kernel::Tally`].
pub(super) struct BlockTally {
    pub acceptance: Vec<f64>,
    pub divergences: Vec<f64>,
    pub failures: Failures,
    pub leapfrog_steps: u64,
    pub deepest_trees: u64,
    pub moments: Vec<Line>,
    pub draws: Vec<Line>,
}

/// For each chain of a block. It is empty if failures are not wanted.
pub(super) struct Failures(pub Vec<Option<Failed>>);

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

pub(super) fn table<T: Real>(rows: usize, chains: usize) -> Vec<Line> {
    vec![Line::ZERO; rows * chains / T::LANES]
}

fn assign<T: Real>(row: &mut [T], numbers: impl Iterator<Item = f64>) {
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
            statistics: table::<T>(statistic::COUNT, chains),
        }
    }

    pub fn chains(&self) -> usize {
        self.workspace.chains()
    }

    pub fn statistic<T: Real>(&mut self, column: usize) -> &mut [T] {
        let chains = self.chains();
        &mut lanes_mut(&mut self.statistics)[column * chains..][..chains]
    }

    pub fn run<T: Real>(&mut self, shared: &Shared<T>, routine: Routine) {
        if !(shared.is_heavy && shared.interrupt.is_due()) {
            (shared.code).run(shared.level, routine as usize, &mut self.workspace);
        }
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

impl Block {
    /// Takes the chains `mine` from a table of the positions of all `chains`.
    pub fn new<T: Real>(positions: &[f64], chains: usize, mine: Range<usize>) -> Block {
        let mut position = table::<T>(positions.len() / chains, mine.len());
        let rows = positions
            .chunks_exact(chains)
            .flat_map(|row| &row[mine.clone()]);
        assign::<T>(lanes_mut(&mut position), rows.copied());
        Block {
            first: mine.start,
            gradient: position.clone(),
            position,
            log_densities: vec![0.0; mine.len()],
        }
    }

    pub fn chains(&self) -> usize {
        self.log_densities.len()
    }

    pub fn evaluate<T: Real>(&mut self, shared: &Shared<T>, bench: &mut Bench) {
        self.load_position(bench);
        bench.run(shared, Routine::DensityAndGradient);
        (self.gradient).copy_from_slice(bench.workspace.input_and_output(shared.dimension).1);
        self.log_densities.copy_from_slice(&bench.workspace.targets);
    }

    pub fn run<T: Real>(
        &mut self,
        shared: &Shared<T>,
        bench: &mut Bench,
        steps: &Steps,
    ) -> BlockTally {
        let (chains, snapshots) = (self.chains(), steps.snapshots());
        let mine = |table: &[f64], row: &mut [Line]| {
            assign::<T>(lanes_mut(row), table[self.first..].iter().copied());
        };
        mine(steps.betas, &mut bench.betas);
        mine(steps.pulls, &mut bench.pulls);
        mine(steps.step_sizes, &mut bench.tuned_step_sizes);
        let is_traced = self.first < steps.traced();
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
            let columns = shared.observed + shared.statistics;
            tally
                .draws
                .reserve_exact(snapshots * columns * chains / T::LANES);
        }
        let mut grove = None;
        for (nth, &length) in steps.lengths.iter().enumerate() {
            if shared.interrupt.is_due() {
                break;
            }
            let (step, failures) = (steps.first + nth as u64, &mut tally.failures);
            match steps.transition {
                Sampler::Nuts => {
                    let grove = grove.get_or_insert_with(|| Grove::new(shared, chains));
                    if nth % nuts::TRAIL == 0 {
                        let count = (steps.lengths.len() - nth).min(nuts::TRAIL);
                        grove.grow(self, shared, bench, (step, count), failures);
                    }
                    grove.replay(nth % nuts::TRAIL, self, bench, &mut tally);
                }
                Sampler::Hmc => self.hmc_step(shared, bench, step, length, failures),
                Sampler::Metropolis => self.metropolis_step(shared, bench, step, length, failures),
            }
            for (sums, column) in [
                (&mut tally.acceptance, statistic::ACCEPTANCE),
                (&mut tally.divergences, statistic::DIVERGED),
            ] {
                let latest = bench.statistic::<T>(column).iter();
                sums.iter_mut()
                    .zip(latest)
                    .for_each(|(sum, &x)| *sum += x.into());
            }
            if let Some(snapshot) = steps.snapshot_after(nth) {
                self.record(shared, bench, &mut tally, snapshot, is_traced);
            }
        }
        tally
    }

    fn record<T: Real>(
        &self,
        shared: &Shared<T>,
        bench: &mut Bench,
        tally: &mut BlockTally,
        snapshot: usize,
        is_traced: bool,
    ) {
        self.load_position(bench);
        bench.run(shared, Routine::Observe);
        let (_, observed) = bench.workspace.input_and_output(shared.observed);
        let quantities = &observed[..shared.quantities * bench.betas.len()];
        rows::add_to_moments::<T>(shared.level, &mut tally.moments, quantities, snapshot);
        if is_traced {
            tally.draws.extend_from_slice(observed);
            let log_densities = self.log_densities.iter().copied();
            assign::<T>(bench.statistic(statistic::LOG_DENSITY), log_densities);
            let width = bench.step_sizes.len();
            bench.statistics[statistic::STEP_SIZE * width..][..width]
                .copy_from_slice(&bench.step_sizes);
            (tally.draws).extend_from_slice(&bench.statistics[..shared.statistics * width]);
        }
    }

    pub fn load_position(&self, bench: &mut Bench) {
        (bench.workspace.input_and_output(0).0).copy_from_slice(&self.position);
    }

    /// Draws the threshold of acceptance, the step size and the momentum, and starts the
    /// proposal at the chain's position.
    pub fn begin_proposal<T: Real>(&self, shared: &Shared<T>, bench: &mut Bench, step: u64) {
        rows::draw::<T>(
            shared.level,
            shared.purpose.streams,
            self.first,
            step,
            bench,
        );
        self.load_position(bench);
        bench.refer(shared, 0);
    }

    /// x += ε·A·p
    pub fn drift<T: Real>(&self, shared: &Shared<T>, bench: &mut Bench) {
        let (proposal, _) = bench.workspace.input_and_output(0);
        for (column, &size) in bench.step_sizes.iter().enumerate() {
            let metric = &shared.metrics[self.rung(shared, column)];
            metric.drift(shared.level, column, size, &bench.momentum, proposal);
        }
    }

    /// The rung of the chains in one line of a row.
    pub fn rung<T: Real>(&self, shared: &Shared<T>, column: usize) -> usize {
        (self.first + column * T::LANES) * shared.metrics.len() / shared.chains
    }

    /// Sets the gains to the proposal's gain in the log density of each chain's rung.
    pub fn weigh_proposal<T: Real>(&self, bench: &mut Bench) {
        let gains = bench.workspace.targets.iter().zip(&self.log_densities);
        let gains = gains.zip(lanes::<T>(&bench.betas));
        let tempered = gains.map(|((new, old), &beta)| beta.into() * (new - old));
        assign::<T>(lanes_mut(&mut bench.gains), tempered);
        let [old, new] = bench.log_references.each_ref().map(|row| lanes::<T>(row));
        let changes = new.iter().zip(old).zip(lanes::<T>(&bench.pulls));
        for (gain, ((&new, &old), &pull)) in
            lanes_mut::<T>(&mut bench.gains).iter_mut().zip(changes)
        {
            *gain += pull * (new - old);
        }
    }

    /// Moves each chain to its proposal with chance min(1, exp(gain)).
    pub fn accept_or_reject<T: Real>(&mut self, shared: &Shared<T>, bench: &mut Bench) {
        rows::acceptance_chances::<T>(shared.level, &bench.gains, &mut bench.chances);
        for (lane, log_density) in self.log_densities.iter_mut().enumerate() {
            let proposed = bench.workspace.targets[lane];
            *log_density = if bench.is_accepted::<T>(lane) {
                proposed
            } else {
                *log_density
            };
        }
        let (proposal, _) = bench.workspace.input_and_output(0);
        let (thresholds, chances) = (&bench.thresholds, &bench.chances);
        rows::copy_accepted::<T>(
            shared.level,
            thresholds,
            chances,
            proposal,
            &mut self.position,
        );
    }
}

//! One block of chains: its state, and the parts of a proposal that transitions share.

use super::rows;
use super::scratch::{Bench, assign, table};
use super::shared::Shared;
use crate::compiled::Routine;
use manychain_base::simd::{Line, Real, lanes, lanes_mut};
use std::ops::Range;

/// Tables are `[component][chain]`.
pub struct Block {
    /// The index of its first chain.
    pub first: usize,
    pub position: Vec<Line>,
    pub gradient: Vec<Line>,
    pub log_densities: Vec<f64>,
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

    pub fn load_position(&self, bench: &mut Bench) {
        (bench.workspace.input_and_output(0).0).copy_from_slice(&self.position);
    }

    /// Draws the threshold of acceptance, the step size and the momentum, and starts the
    /// proposal at the chain's position.
    pub fn begin_proposal<T: Real>(&self, shared: &Shared<T>, bench: &mut Bench, step: u64) {
        bench.draw(shared, self.first, step);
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

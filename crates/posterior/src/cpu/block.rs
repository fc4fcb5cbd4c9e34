//! One block of chains: its state, and the parts of a proposal that transitions share.

use super::context::CpuContext;
use super::rows;
use super::scratch::{Scratch, assign, table};
use crate::compiled::Routine;
use manychain_base::simd::{Line, Real, lanes, lanes_mut};
use std::ops::Range;

/// The current state of some consecutive chains. Tables are `[axis][chain]`.
///
/// A Metropolis-Hastings step is [`Block::begin_proposal`], a move of the proposal in the
/// [`Scratch`], an evaluation of its density, [`Block::set_log_ratios`] and
/// [`Block::accept_or_reject`].
pub struct Block {
    /// The index of its first chain.
    pub first: usize,
    pub position: Vec<Line>,
    /// At the position. Only a transition that uses gradients keeps it up to date.
    pub gradient: Vec<Line>,
    /// At the position: untempered, and without the constant term.
    pub log_densities: Vec<f64>,
}

impl Block {
    /// Takes the chains in `range` from the positions of all `chains`.
    pub fn new<T: Real>(positions: &[f64], chains: usize, range: Range<usize>) -> Block {
        let mut position = table::<T>(positions.len() / chains, range.len());
        let rows = positions.chunks_exact(chains);
        let rows = rows.flat_map(|row| &row[range.clone()]);
        assign::<T>(lanes_mut(&mut position), rows.copied());
        Block {
            first: range.start,
            gradient: position.clone(),
            position,
            log_densities: vec![0.0; range.len()],
        }
    }

    pub fn chains(&self) -> usize {
        self.log_densities.len()
    }

    /// Computes the log density and its gradient at the position.
    pub fn evaluate<T: Real>(&mut self, context: &CpuContext<T>, scratch: &mut Scratch) {
        self.load_position(scratch);
        scratch.run(context, Routine::DensityAndGradient);
        (self.gradient).copy_from_slice(scratch.workspace.input_and_output(context.dimension).1);
        self.log_densities
            .copy_from_slice(&scratch.workspace.targets);
    }

    /// Sets the proposal to the position.
    pub fn load_position(&self, scratch: &mut Scratch) {
        (scratch.workspace.input_and_output(0).0).copy_from_slice(&self.position);
    }

    /// Draws the random numbers of `step`, and starts the proposal at the chain's position.
    pub fn begin_proposal<T: Real>(
        &self,
        context: &CpuContext<T>,
        scratch: &mut Scratch,
        step: u64,
    ) {
        scratch.draw(context, self.first, step);
        self.load_position(scratch);
        scratch.evaluate_reference(context, 0);
    }

    /// x += ε·A·p
    pub fn drift<T: Real>(&self, context: &CpuContext<T>, scratch: &mut Scratch) {
        let (proposal, _) = scratch.workspace.input_and_output(0);
        for (column, &size) in scratch.step_sizes.iter().enumerate() {
            let metric = &context.metrics[self.rung(context, column)];
            metric.drift(context.level, column, size, &scratch.momentum, proposal);
        }
    }

    /// The rung of the chains in one SIMD line of a row.
    pub fn rung<T: Real>(&self, context: &CpuContext<T>, column: usize) -> usize {
        (self.first + column * T::LANES) * context.metrics.len() / context.chains
    }

    /// Sets the log acceptance ratios to β·Δlog π + w·Δlog q. The caller has evaluated the density
    /// and the reference at the proposal, and adds any Hastings term afterwards.
    pub fn set_log_ratios<T: Real>(&self, scratch: &mut Scratch) {
        let log_ratios = scratch.workspace.targets.iter().zip(&self.log_densities);
        let log_ratios = log_ratios.zip(lanes::<T>(&scratch.betas));
        let tempered = log_ratios.map(|((new, old), &beta)| beta.into() * (new - old));
        assign::<T>(lanes_mut(&mut scratch.log_ratios), tempered);
        let [old, new] = scratch.log_references.each_ref().map(|row| lanes::<T>(row));
        let changes = new
            .iter()
            .zip(old)
            .zip(lanes::<T>(&scratch.reference_weights));
        for (log_ratio, ((&new, &old), &weight)) in lanes_mut::<T>(&mut scratch.log_ratios)
            .iter_mut()
            .zip(changes)
        {
            *log_ratio += weight * (new - old);
        }
    }

    /// Moves each chain's position and log density to the proposal, with probability min(1, exp(log
    /// ratio)). It leaves the gradient alone.
    pub fn accept_or_reject<T: Real>(&mut self, context: &CpuContext<T>, scratch: &mut Scratch) {
        rows::acceptance_probabilities::<T>(
            context.level,
            &scratch.log_ratios,
            &mut scratch.chances,
        );
        for (lane, log_density) in self.log_densities.iter_mut().enumerate() {
            let proposed = scratch.workspace.targets[lane];
            *log_density = if scratch.is_accepted::<T>(lane) {
                proposed
            } else {
                *log_density
            };
        }
        let (proposal, _) = scratch.workspace.input_and_output(0);
        let (thresholds, chances, level) = (&scratch.thresholds, &scratch.chances, context.level);
        rows::copy_accepted::<T>(level, thresholds, chances, proposal, &mut self.position);
    }
}

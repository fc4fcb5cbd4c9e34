//! Chains on CPU lanes. Threads share out blocks of chains, and no result depends on how.

mod block;
mod leapfrog;
pub mod rows;
mod run;
pub mod scratch;
pub mod shared;
mod whitening;

use super::compiled::{Compiled, Routine};
use super::kernel::{Kernel, Purpose, Steps, Tally};
use super::metric::Metric;
use super::reference::Reference;
use crate::points::Points;
pub use block::Block;
use fearless_simd::Level;
use manychain_base::ensemble::BLOCK;
use manychain_base::simd::{Line, Real, lanes};
use manychain_base::{Error, Result};
use rayon::prelude::*;
pub use run::{BlockRun, BlockTally, Failures, Step};
use scratch::Bench;
use shared::Shared;
use std::sync::{Arc, Mutex};
use whitening::Whitening;

/// Wider blocks spread the interpreter's overhead further, until their rows leave the cache.
const WIDEST: usize = 128;
/// Blocks are narrowed to keep a thread's workspace below the first size, and a model that
/// needs more than the second at the narrowest is refused.
const AMPLE_BYTES: usize = 64 << 20;
const MAX_BYTES: usize = 2 << 30;
/// An evaluation of so many operations takes a thousand times as long as reading the clock.
const HEAVY_OPERATIONS: f64 = 1e4;

pub struct Chains<T> {
    shared: Shared<T>,
    step: Arc<dyn Step<T>>,
    blocks: Vec<Block>,
    /// Workspaces that no thread is using.
    benches: Mutex<Vec<Bench>>,
}

impl<T: Real> Chains<T> {
    pub fn new(compiled: &Compiled, purpose: Purpose, step: Arc<dyn Step<T>>) -> Result<Chains<T>> {
        let code = compiled.code::<T>();
        if code.rows() * BLOCK * size_of::<T>() > MAX_BYTES {
            return Err(Error::TooLarge(format!(
                "the model's variables take {} numbers for each chain, and the limit is {}",
                code.rows(),
                MAX_BYTES / BLOCK / size_of::<T>(),
            )));
        }
        let shared = Shared {
            level: Level::new(),
            code,
            purpose,
            dimension: compiled.dimension(),
            quantities: compiled.quantities(),
            observed: compiled.observed(),
            metrics: Vec::new(),
            chains: 0,
            reference: Vec::new(),
            interrupt: compiled.model.density.interrupt.clone(),
            is_heavy: compiled.program(Routine::Density).operations() > HEAVY_OPERATIONS,
        };
        Ok(Chains {
            shared,
            step,
            blocks: Vec::new(),
            benches: Mutex::default(),
        })
    }

    /// Does some work on every block, in parallel.
    pub fn each_block<R: Send>(
        &mut self,
        work: impl Fn(&Shared<T>, &mut Block, &mut Bench) -> R + Sync,
    ) -> Result<Vec<R>> {
        let idle = || {
            self.benches
                .lock()
                .expect("no thread panics while it holds the lock")
        };
        let on_a_bench = |block: &mut Block| {
            let found = {
                let mut idle = idle();
                let fits = idle
                    .iter()
                    .position(|bench| bench.chains() == block.chains());
                fits.map(|at| idle.swap_remove(at))
            };
            let mut bench = found.unwrap_or_else(|| Bench::new(&self.shared, block.chains()));
            let result = work(&self.shared, block, &mut bench);
            idle().push(bench);
            result
        };
        let results = self.blocks.par_iter_mut().map(on_a_bench).collect();
        self.shared.interrupt.check().map(|()| results)
    }

    fn evaluate(&mut self) -> Result<()> {
        self.each_block(|shared, block, bench| block.evaluate(shared, bench))
            .map(drop)
    }

    /// Joins one table of each block into a table with `columns` chains.
    fn join<'t>(&self, columns: usize, tables: impl Iterator<Item = &'t Vec<Line>>) -> Vec<f64> {
        let parts = tables
            .zip(&self.blocks)
            .take_while(|(_, block)| block.first < columns);
        let parts: Vec<_> = parts
            .map(|(table, block)| (lanes::<T>(table), block))
            .collect();
        let rows = parts
            .first()
            .map_or(0, |(table, block)| table.len() / block.chains());
        let mut joined = Vec::with_capacity(rows * columns);
        for row in 0..rows {
            for (table, block) in &parts {
                let wanted = block.chains().min(columns - block.first);
                joined.extend(
                    table[row * block.chains()..][..wanted]
                        .iter()
                        .map(|&x| x.into()),
                );
            }
        }
        joined
    }
}

impl<T: Real> Kernel for Chains<T> {
    fn place(&mut self, positions: &[f64]) -> Result<()> {
        let chains = positions.len() / self.shared.dimension;
        // The narrowest blocks that give each thread the same number of them.
        let ample = AMPLE_BYTES / (self.shared.code.rows() * size_of::<T>());
        let blocks = chains.div_ceil(ample.clamp(BLOCK, WIDEST));
        let blocks = blocks.next_multiple_of(rayon::current_num_threads());
        let width = chains.div_ceil(blocks).next_multiple_of(BLOCK);
        self.blocks = (0..chains)
            .step_by(width)
            .map(|first| Block::new::<T>(positions, chains, first..chains.min(first + width)))
            .collect();
        self.shared.chains = chains;
        self.evaluate()
    }

    fn points(&mut self) -> Result<Points> {
        if !self.shared.purpose.uses_gradient {
            self.evaluate()?;
        }
        let (chains, blocks) = (self.shared.chains, &self.blocks);
        Ok(Points {
            positions: self.join(chains, blocks.iter().map(|block| &block.position)),
            gradients: self.join(chains, blocks.iter().map(|block| &block.gradient)),
            log_densities: (blocks
                .iter()
                .flat_map(|block| &block.log_densities)
                .copied())
            .collect(),
        })
    }

    fn set_metrics(&mut self, metrics: &[&Metric], reference: Option<&Reference>) -> Result<()> {
        let axes = reference
            .iter()
            .flat_map(|q| q.means.iter().zip(&q.deviations));
        self.shared.reference = axes
            .map(|(&mean, deviation)| (mean, deviation.powi(-2)))
            .collect();
        self.shared.metrics = metrics
            .iter()
            .map(|metric| Whitening::new(metric))
            .collect();
        Ok(())
    }

    fn run(&mut self, steps: &Steps) -> Result<Tally> {
        let step = self.step.clone();
        let tallies = self.each_block(|shared, block, bench| {
            let mut run = BlockRun::new(shared, block, bench, steps);
            step.run(&mut run);
            run.tally
        })?;
        Ok(Tally {
            acceptance: tallies
                .iter()
                .flat_map(|tally| &tally.acceptance)
                .copied()
                .collect(),
            divergences: tallies
                .iter()
                .flat_map(|tally| &tally.divergences)
                .copied()
                .collect(),
            failures: (tallies.iter().flat_map(|tally| &tally.failures.0))
                .flatten()
                .cloned()
                .collect(),
            leapfrog_steps: tallies.iter().map(|tally| tally.leapfrog_steps).sum(),
            deepest_trees: tallies.iter().map(|tally| tally.deepest_trees).sum(),
            moments: self.join(
                self.shared.chains,
                tallies.iter().map(|tally| &tally.moments),
            ),
            draws: self.join(steps.traced(), tallies.iter().map(|tally| &tally.draws)),
        })
    }
}

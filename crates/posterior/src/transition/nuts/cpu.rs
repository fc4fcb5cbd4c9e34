//! NUTS on a block of chains.
//!
//! All lanes take each leapfrog step together, and each is at its own place in its own tree. One
//! that finishes a tree starts its next at once, and leaves its draw on a *trail*. So a lane waits
//! only at the end of the trail, where the differences between trees have mostly averaged out.

use super::tree::{Next, Point, Tree};
use crate::cpu::scratch::{Bench, table};
use crate::cpu::shared::Shared;
use crate::cpu::{Block, BlockTally, Failures, rows};
use crate::statistic::{self, Statistic};
use manychain_base::rng::{Purpose, Stream};
use manychain_base::simd::{Line, Real, lanes, lanes_mut};
use manychain_base::variable::Kind;

const TREE_DEPTH: Statistic = Statistic::new(6, "tree_depth", "TREE_DEPTH", Kind::Integer);
const REACHED_LIMIT: Statistic =
    Statistic::new(7, "reached_max_treedepth", "REACHED_LIMIT", Kind::Flag);
pub const STATISTICS: &[Statistic] = &[
    statistic::LOG_DENSITY,
    statistic::ACCEPTANCE,
    statistic::STEP_SIZE,
    statistic::DIVERGED,
    statistic::ENERGY,
    statistic::LEAPFROG_STEPS,
    TREE_DEPTH,
    REACHED_LIMIT,
];

/// The transitions that a chain takes without waiting.
pub const TRAIL: usize = 32;

pub struct Grove<T> {
    growers: Vec<Grower<T>>,
    trail: Vec<Footprint>,
    /// `[axis][chain]`: the gradient at the end that is growing.
    gradient: Vec<Line>,
}

struct Grower<T> {
    tree: Tree<T>,
    stream: Stream<u32>,
    /// Its transitions on this trail.
    done: usize,
}

/// One transition of every chain.
struct Footprint {
    /// The momentum that it starts with, and then the position that it ends at.
    vectors: Vec<Line>,
    step_sizes: Vec<Line>,
    log_densities: Vec<f64>,
    statistics: Vec<Line>,
}

/// One chain's column of a `[component][chain]` table.
#[derive(Clone, Copy)]
struct Lane {
    index: usize,
    chains: usize,
}

impl Lane {
    fn of<T: Real>(self, row: &[Line]) -> f64 {
        lanes::<T>(row)[self.index].into()
    }

    fn read<T: Real>(self, table: &[Line], vector: &mut [T]) {
        let column = lanes::<T>(table)[self.index..].iter().step_by(self.chains);
        vector
            .iter_mut()
            .zip(column)
            .for_each(|(to, &from)| *to = from);
    }

    fn column<T: Real>(self, table: &mut [Line]) -> impl Iterator<Item = &mut T> {
        lanes_mut::<T>(table)[self.index..]
            .iter_mut()
            .step_by(self.chains)
    }

    fn write<T: Real>(self, table: &mut [Line], vector: &[T]) {
        self.column(table)
            .zip(vector)
            .for_each(|(to, &from)| *to = from);
    }

    fn swap<T: Real>(self, table: &mut [Line], vector: &mut [T]) {
        self.column(table)
            .zip(vector)
            .for_each(|(a, b)| std::mem::swap(a, b));
    }
}

impl<T: Real> Grove<T> {
    pub fn new(shared: &Shared<T>, chains: usize, max_depth: u32) -> Grove<T> {
        let grower = |_| Grower {
            tree: Tree::new(shared.dimension, max_depth),
            stream: shared.purpose.streams.whole_run(0),
            done: 0,
        };
        Grove {
            growers: (0..chains).map(grower).collect(),
            trail: Vec::new(),
            gradient: table::<T>(shared.dimension, chains),
        }
    }

    /// Takes `count` transitions from step `first`. [`Grove::replay`] then shows each.
    pub fn grow(
        &mut self,
        block: &mut Block,
        shared: &Shared<T>,
        bench: &mut Bench,
        (first, count): (u64, usize),
        failures: &mut Failures,
    ) {
        let chains = block.chains();
        let footprint = |step| {
            bench.draw(shared, block.first, step);
            Footprint {
                vectors: bench.momentum.clone(),
                step_sizes: bench.step_sizes.clone(),
                log_densities: vec![0.0; chains],
                statistics: table::<T>(STATISTICS.len(), chains),
            }
        };
        self.trail = (first..first + count as u64).map(footprint).collect();
        let all = (0..chains).map(|index| Lane { index, chains });
        for lane in all.clone() {
            let Grower { tree, done, .. } = &mut self.growers[lane.index];
            lane.read(&block.position, &mut tree.chosen.position);
            lane.read(&block.gradient, &mut tree.chosen.gradient);
            (tree.chosen.log_density, *done) = (block.log_densities[lane.index], 0);
            self.plant(lane, block.first, shared, bench, first);
        }
        while self.growers.iter().any(|grower| grower.done < count) && !shared.interrupt.is_due() {
            block.leapfrog(shared, bench, &self.gradient, 1);
            (self.gradient).copy_from_slice(bench.workspace.input_and_output(shared.dimension).1);
            rows::excess_kinetic_energy::<T>(shared.level, &bench.momentum, &mut bench.kinetic[1]);
            for lane in all.clone() {
                let has_more = |grove: &Self| grove.growers[lane.index].done < count;
                let has_ended = has_more(self) && self.add_leaf(lane, block.first, bench, failures);
                if has_ended && has_more(self) {
                    self.plant(lane, block.first, shared, bench, first);
                }
            }
        }
        for (lane, grower) in all.zip(&self.growers) {
            lane.write(&mut block.gradient, &grower.tree.chosen.gradient);
        }
    }

    /// Puts the block in the state after the `nth` transition of the trail, but for its gradient.
    pub fn replay(&self, nth: usize, block: &mut Block, bench: &mut Bench, tally: &mut BlockTally) {
        let footprint = &self.trail[nth];
        block.position.copy_from_slice(&footprint.vectors);
        block
            .log_densities
            .copy_from_slice(&footprint.log_densities);
        bench.step_sizes.copy_from_slice(&footprint.step_sizes);
        bench.statistics.copy_from_slice(&footprint.statistics);
        let mut sum = |column| {
            bench
                .statistic::<T>(column)
                .iter()
                .map(|&x| x.into() as u64)
                .sum::<u64>()
        };
        tally.leapfrog_steps += sum(statistic::LEAPFROG_STEPS);
        tally.deepest_trees += sum(REACHED_LIMIT);
    }

    /// The momentum is symmetric, so the first doubling can always go forwards.
    fn plant(
        &mut self,
        lane: Lane,
        first_chain: usize,
        shared: &Shared<T>,
        bench: &mut Bench,
        first: u64,
    ) {
        let Grower { tree, stream, done } = &mut self.growers[lane.index];
        let footprint = &self.trail[*done];
        *stream = (shared.purpose.streams).chain(
            Purpose::Tree,
            first_chain + lane.index,
            first + *done as u64,
        );
        let momentum = tree.next_momentum();
        lane.read(&footprint.vectors, momentum);
        lane.write(&mut bench.momentum, momentum);
        let kinetic: f64 = momentum.iter().map(|&p| 0.5 * (p * p).into()).sum();
        let start = &tree.chosen;
        lane.write(bench.workspace.input_and_output(0).0, &start.position);
        lane.write(&mut self.gradient, &start.gradient);
        lane.write(
            &mut bench.step_sizes,
            &[T::of(lane.of::<T>(&footprint.step_sizes))],
        );
        let axes = start.position.iter().zip(&shared.reference);
        let log_reference: f64 = axes
            .map(|(&x, (mean, precision))| -0.5 * precision * (x.into() - mean).powi(2))
            .sum();
        tree.plant(kinetic - tempered::<T>(lane, bench, start.log_density, log_reference));
    }

    /// Returns whether that ended a transition.
    fn add_leaf(
        &mut self,
        lane: Lane,
        first_chain: usize,
        bench: &mut Bench,
        failures: &mut Failures,
    ) -> bool {
        let Grower { tree, stream, done } = &mut self.growers[lane.index];
        lane.read(&bench.momentum, tree.next_momentum());
        let kinetic = 0.5 * tree.chosen.position.len() as f64 + lane.of::<T>(&bench.kinetic[1]);
        let log_density = bench.workspace.targets[lane.index];
        let energy = kinetic
            - tempered::<T>(
                lane,
                bench,
                log_density,
                lane.of::<T>(&bench.log_references[1]),
            );
        if !energy.is_finite() {
            failures.add::<T>(first_chain, lane.index, bench);
        }
        let (position, _) = bench.workspace.input_and_output(0);
        let next = tree.add(energy, stream, |point: &mut Point<T>| {
            lane.read(position, &mut point.position);
            lane.read(&self.gradient, &mut point.gradient);
            point.log_density = log_density;
        });
        let step_size = &mut lanes_mut::<T>(&mut bench.step_sizes)[lane.index];
        if next == Next::Reverse {
            lane.swap(position, &mut tree.far_end.position);
            lane.swap(&mut self.gradient, &mut tree.far_end.gradient);
            lane.write(&mut bench.momentum, tree.momentum());
            *step_size = T::of(0.0) - *step_size;
        }
        if matches!(next, Next::GoOn | Next::Reverse) {
            return false;
        }
        // A lane that waits stays at a point which is known to be harmless.
        *step_size = T::of(0.0);
        lane.write(position, &tree.chosen.position);
        lane.write(&mut self.gradient, &tree.chosen.gradient);
        lane.column(&mut bench.momentum)
            .for_each(|p| *p = T::of(0.0));
        let footprint = &mut self.trail[*done];
        lane.write(&mut footprint.vectors, &tree.chosen.position);
        footprint.log_densities[lane.index] = tree.chosen.log_density;
        let mut statistics = [0.0; STATISTICS.len()];
        statistics[statistic::ACCEPTANCE.column] =
            tree.acceptance_sum / f64::from(tree.leapfrog_steps);
        statistics[statistic::DIVERGED.column] = f64::from(next == Next::StopDiverged);
        statistics[statistic::ENERGY.column] = tree.chosen.energy;
        statistics[statistic::LEAPFROG_STEPS.column] = tree.leapfrog_steps.into();
        statistics[TREE_DEPTH.column] = tree.depth().into();
        statistics[REACHED_LIMIT.column] = f64::from(next == Next::StopAtLimit);
        lane.write(&mut footprint.statistics, &statistics.map(T::of));
        *done += 1;
        true
    }
}

/// β·log π + w·log q
fn tempered<T: Real>(lane: Lane, bench: &Bench, log_density: f64, log_reference: f64) -> f64 {
    lane.of::<T>(&bench.betas) * log_density + lane.of::<T>(&bench.pulls) * log_reference
}

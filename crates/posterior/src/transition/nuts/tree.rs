//! One chain's trajectory in multinomial NUTS (Betancourt, arXiv 1701.02434), grown leaf by leaf.
//! The twin of `shaders/nuts.wgsl`.
//!
//! The count of leaves is a binary counter. Each set bit stands for a finished subtree of that many
//! leaves, and each carry joins two subtrees and tests them for a U-turn.

use crate::kernel::DIVERGENCE;
use manychain_base::rng::Stream;
use manychain_base::simd::Real;

/// What the U-turn test needs of a subtree. Its first leaf is the one that was added first.
#[derive(Clone)]
struct Subtree<T> {
    first_momentum: Vec<T>,
    last_momentum: Vec<T>,
    momentum_sum: Vec<T>,
}

/// A place on the trajectory.
#[derive(Clone)]
pub struct Point<T> {
    pub position: Vec<T>,
    pub gradient: Vec<T>,
    pub log_density: f64,
    pub energy: f64,
}

/// What the integrator is to do next.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Next {
    GoOn,
    /// Go the other way, from [`Tree::far_end`] with [`Tree::momentum`].
    Reverse,
    Stop,
    StopDiverged,
    StopAtLimit,
}

pub struct Tree<T> {
    /// One for each bit of `leaves`, and the one that is being carried.
    subtrees: Vec<Subtree<T>>,
    carried: Subtree<T>,
    leaves: u32,
    first_energy: f64,
    /// Log Σ exp(−energy + first energy), over the whole tree and over its newest half.
    weight: f64,
    half_weight: f64,
    /// The multinomial draws from the whole tree and from its newest half.
    pub chosen: Point<T>,
    candidate: Point<T>,
    pub far_end: Point<T>,
    pub leapfrog_steps: u32,
    pub acceptance_sum: f64,
}

impl<T: Real> Tree<T> {
    pub fn new(dimension: usize, max_depth: u32) -> Tree<T> {
        let zeros = || vec![T::of(0.0); dimension];
        let subtree = Subtree {
            first_momentum: zeros(),
            last_momentum: zeros(),
            momentum_sum: zeros(),
        };
        let point = Point {
            position: zeros(),
            gradient: zeros(),
            log_density: 0.0,
            energy: 0.0,
        };
        Tree {
            subtrees: vec![subtree.clone(); max_depth as usize],
            carried: subtree,
            leaves: 0,
            first_energy: 0.0,
            weight: 0.0,
            half_weight: 0.0,
            chosen: point.clone(),
            candidate: point.clone(),
            far_end: point,
            leapfrog_steps: 0,
            acceptance_sum: 0.0,
        }
    }

    /// Where the caller puts the momentum of the next leaf.
    pub fn next_momentum(&mut self) -> &mut [T] {
        &mut self.carried.last_momentum
    }

    /// The momentum at the end that is growing.
    pub fn momentum(&self) -> &[T] {
        &self.subtrees[self.depth() as usize].last_momentum
    }

    /// The doublings that were completed.
    pub fn depth(&self) -> u32 {
        self.leaves.ilog2()
    }

    /// Starts from the point that was last chosen, which has this energy with the next momentum.
    pub fn restart(&mut self, energy: f64) {
        self.carry_leaf();
        std::mem::swap(&mut self.carried, &mut self.subtrees[0]);
        self.far_end.position.copy_from_slice(&self.chosen.position);
        self.far_end.gradient.copy_from_slice(&self.chosen.gradient);
        (self.first_energy, self.chosen.energy) = (energy, energy);
        (self.leaves, self.weight) = (1, 0.0);
        (self.leapfrog_steps, self.acceptance_sum) = (0, 0.0);
    }

    /// Adds a leaf. `fill` copies its point, and is called only if that may be chosen.
    pub fn add(
        &mut self,
        energy: f64,
        stream: &mut Stream<u32>,
        fill: impl FnOnce(&mut Point<T>),
    ) -> Next {
        let log_ratio = self.first_energy - energy;
        self.leapfrog_steps += 1;
        if !log_ratio.is_finite() || log_ratio < -f64::from(DIVERGENCE) {
            return Next::StopDiverged;
        }
        self.acceptance_sum += log_ratio.min(0.0).exp();
        self.half_weight = match self.leaves.is_power_of_two() {
            true => log_ratio,
            false => log_add_exp(self.half_weight, log_ratio),
        };
        if stream.uniform() < (log_ratio - self.half_weight).exp() {
            fill(&mut self.candidate);
            self.candidate.energy = energy;
        }
        self.carry_leaf();
        let (carries, depth) = (self.leaves.trailing_ones(), self.depth());
        for level in 0..carries {
            if level == depth {
                // The new half has no U-turn inside. Biased progressive sampling favours it.
                if stream.uniform() < (self.half_weight - self.weight).exp() {
                    std::mem::swap(&mut self.chosen, &mut self.candidate);
                }
                self.weight = log_add_exp(self.weight, self.half_weight);
                self.leaves += 1;
            }
            if !self.carried.join(&mut self.subtrees[level as usize]) {
                return Next::Stop;
            }
        }
        let Some(subtree) = self.subtrees.get_mut(carries as usize) else {
            return Next::StopAtLimit;
        };
        std::mem::swap(subtree, &mut self.carried);
        if carries <= depth {
            self.leaves += 1;
        } else if stream.bits() >> 31 == 1 {
            std::mem::swap(&mut subtree.first_momentum, &mut subtree.last_momentum);
            return Next::Reverse;
        }
        Next::GoOn
    }

    fn carry_leaf(&mut self) {
        let subtree = &mut self.carried;
        subtree
            .first_momentum
            .copy_from_slice(&subtree.last_momentum);
        subtree.momentum_sum.copy_from_slice(&subtree.last_momentum);
    }
}

impl<T: Real> Subtree<T> {
    /// Absorbs the subtree before it, and returns whether there is no U-turn. As in Stan, it also
    /// tests each subtree together with the nearest leaf of the other.
    fn join(&mut self, before: &mut Subtree<T>) -> bool {
        let are_apart = |first: &[T], last: &[T], sum: &[T], more: &[T]| {
            let mut along = [[T::of(0.0); 4]; 2];
            let axes = first.iter().zip(last).zip(sum.iter().zip(more));
            for (axis, ((&first, &last), (&sum, &more))) in axes.enumerate() {
                along[0][axis % 4] += first * (sum + more);
                along[1][axis % 4] += last * (sum + more);
            }
            along.iter().all(|&[a, b, c, d]| a + b + c + d > T::of(0.0))
        };
        let (a, b) = (&*before, &*self);
        let goes_on = are_apart(
            &a.first_momentum,
            &b.last_momentum,
            &a.momentum_sum,
            &b.momentum_sum,
        ) && are_apart(
            &a.first_momentum,
            &b.first_momentum,
            &a.momentum_sum,
            &b.first_momentum,
        ) && are_apart(
            &a.last_momentum,
            &b.last_momentum,
            &b.momentum_sum,
            &a.last_momentum,
        );
        std::mem::swap(&mut self.first_momentum, &mut before.first_momentum);
        (self.momentum_sum.iter_mut().zip(&before.momentum_sum))
            .for_each(|(sum, &more)| *sum += more);
        goes_on
    }
}

fn log_add_exp(a: f64, b: f64) -> f64 {
    a.max(b) + (-(a - b).abs()).exp().ln_1p()
}

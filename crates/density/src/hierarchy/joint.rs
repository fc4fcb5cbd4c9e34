//! Groups whose elements are linear in each other: correlated effects, and first-order recurrences.
//!
//! Their values u are m + K⁻¹·e, with standard normal innovations e, and a lower triangular K that
//! depends on other parameters. If the rest of the density is about exp(rᵀu − ½uᵀQu), then with
//! GᵀG = KᵀK + Q the coordinates
//!
//! ```text
//! z = G·(u − m) − G⁻ᵀ·(r − Q·m)
//! ```
//!
//! are about standard normal (Kleppe, arXiv 1806.02068). The program's own coordinates are u in a
//! centred form, and e in a non-centred one.

use super::{Band, Likelihood, at_points};
use crate::Builder;
use crate::program::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Coupling {
    /// u = m + A·e in each run, with one m and one lower triangular A. Q has a block for each run. The
    /// coefficients are m, and then each column of A.
    Block,
    /// u₁ = b₁ + σ₁·e₁, and uₜ = a·uₜ₋₁ + b + σ·eₜ. Q is diagonal. The coefficients are b₁, σ₁, a, b and σ,
    /// each for all runs.
    Recurrence,
}

/// Runs of equal length in a vector. A likelihood holds one run after another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    pub runs: usize,
    pub length: usize,
    pub(super) first: usize,
    /// From one run to the next, and from one step to the next.
    pub(super) strides: [usize; 2],
}

impl Layout {
    pub fn size(&self) -> usize {
        self.runs * self.length
    }

    /// The places in the vector, one run after another.
    pub fn places(self) -> impl Iterator<Item = usize> {
        let [across, along] = self.strides;
        (0..self.size())
            .map(move |nth| self.first + nth / self.length * across + nth % self.length * along)
    }

    pub(super) fn place(&self, out: &mut Builder, run: Value, step: Value) -> Value {
        let across = out.scale(run, self.strides[0] as f64);
        let along = out.scale(step, self.strides[1] as f64);
        let sum = if self.runs == 1 {
            along
        } else {
            out.add(across, along)
        };
        out.shift(sum, self.first as f64)
    }

    /// Of the same runs, one after another.
    pub(super) fn packed(self) -> Layout {
        Layout {
            first: 0,
            strides: [self.length, 1],
            ..self
        }
    }
}

pub struct Joint {
    pub coupling: Coupling,
    /// Where the covered elements lie in the group.
    pub layout: Layout,
    /// Takes all the coordinates, and outputs those of the [`Coupling`].
    pub(super) coefficients: Program,
}

/// m and K at one point.
pub struct Prior {
    pub mean: Vec<f64>,
    pub root: Band,
}

/// The distribution of u at one point, under some likelihood.
pub struct Conditional {
    /// G
    pub root: Band,
    /// r − Q·m
    pull: Vec<f64>,
}

impl Joint {
    /// The rows of each diagonal block of Q. A likelihood has this many precisions for each element.
    pub fn block(&self) -> usize {
        match self.coupling {
            Coupling::Block => self.layout.length,
            Coupling::Recurrence => 1,
        }
    }

    /// How many lists of coefficients there are, and their length.
    pub(super) fn shape(&self) -> [usize; 2] {
        match self.coupling {
            Coupling::Block => [1 + self.layout.length, self.layout.length],
            Coupling::Recurrence => [5, self.layout.runs],
        }
    }

    /// At some points in the program's own coordinates.
    pub fn priors(&self, points: &[f64], count: usize) -> Vec<Prior> {
        let [lists, length] = self.shape();
        let all = at_points(&self.coefficients, points, count, lists * length);
        let at = |point: usize| self.prior(|list, nth| all[(list * length + nth) * count + point]);
        (0..count).map(at).collect()
    }

    fn prior(&self, coefficient: impl Fn(usize, usize) -> f64) -> Prior {
        let (size, length) = (self.layout.size(), self.layout.length);
        let (mut mean, mut band) = (vec![0.0; size], Band::zeros(size, self.block().max(2)));
        for (run, first) in (0..size).step_by(length).enumerate() {
            if self.coupling == Coupling::Block {
                for i in 0..length {
                    mean[first + i] = coefficient(0, i);
                    (0..=i).for_each(|j| band[(first + i, first + j)] = coefficient(1 + j, i));
                }
                continue;
            }
            let [first_mean, first_scale, a, b, scale] =
                std::array::from_fn(|list| coefficient(list, run));
            (mean[first], band[(first, first)]) = (first_mean, first_scale.recip());
            for row in first + 1..first + length {
                mean[row] = a * mean[row - 1] + b;
                (band[(row, row - 1)], band[(row, row)]) = (-a / scale, scale.recip());
            }
        }
        let root = match self.coupling {
            Coupling::Block => band.inverse_of_blocks(),
            Coupling::Recurrence => band,
        };
        Prior { mean, root }
    }

    pub fn conditional(&self, prior: &Prior, likelihood: Likelihood) -> Conditional {
        let (block, length) = (self.block(), self.layout.length);
        let (mut precisions, mut pull) =
            (likelihood.precisions.to_vec(), likelihood.slopes.to_vec());
        for (last, end) in (length - 1..).step_by(length).zip(likelihood.ends) {
            let (diagonal, q) = (prior.root[(last, last)], precisions[last]);
            let (a, variance) = (prior.root[(last, last - 1)] / diagonal, diagonal.powi(-2));
            let c = 1.0 - a * a - q * variance;
            let sum = c.abs() + (c * c + 4.0 * q * variance).sqrt();
            precisions[last] = if c > 0.0 {
                2.0 * q / sum
            } else {
                0.5 * sum / variance
            };
            pull[last] += (precisions[last] - q) * end;
        }
        let blocks = precisions
            .chunks(block * block)
            .zip(prior.mean.chunks(block));
        for (pulls, (rows, means)) in pull.chunks_mut(block).zip(blocks) {
            for (pull, row) in pulls.iter_mut().zip(rows.chunks(block)) {
                *pull -= row.iter().zip(means).map(|(q, m)| q * m).sum::<f64>();
            }
        }
        let root = prior.root.plus(block, &precisions);
        Conditional { root, pull }
    }
}

impl Conditional {
    /// z, from u − m.
    pub fn standardised(&self, deviations: &[f64]) -> Vec<f64> {
        let mut z = self.root.times(deviations);
        let centres = self.root.transpose_solve(self.pull.clone());
        z.iter_mut()
            .zip(centres)
            .for_each(|(z, centre)| *z -= centre);
        z
    }
}

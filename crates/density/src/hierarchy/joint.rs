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

use super::{Band, Form, Likelihood, at_points};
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

/// K and K·m at one point. m itself grows as aᵗ in an explosive recurrence, and u − m would lose u.
pub struct Prior {
    pub root: Band,
    offsets: Vec<f64>,
}

/// The group at one point.
pub struct State {
    pub prior: Prior,
    /// u and e.
    pub values: Vec<f64>,
    pub innovations: Vec<f64>,
}

/// The distribution of u at one point, under some likelihood.
pub struct Conditional {
    /// G
    pub root: Band,
    /// Q·u − r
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
        let (mut offsets, mut band) = (vec![0.0; size], Band::zeros(size, self.block().max(2)));
        for (run, first) in (0..size).step_by(length).enumerate() {
            if self.coupling == Coupling::Block {
                for i in 0..length {
                    offsets[first + i] = coefficient(0, i);
                    (0..=i).for_each(|j| band[(first + i, first + j)] = coefficient(1 + j, i));
                }
                continue;
            }
            let [first_mean, first_scale, a, b, scale] =
                std::array::from_fn(|list| coefficient(list, run));
            (offsets[first], band[(first, first)]) =
                (first_mean / first_scale, first_scale.recip());
            for row in first + 1..first + length {
                offsets[row] = b / scale;
                (band[(row, row - 1)], band[(row, row)]) = (-a / scale, scale.recip());
            }
        }
        let (offsets, root) = match self.coupling {
            Coupling::Block => (band.solve(offsets), band.inverse_of_blocks()),
            Coupling::Recurrence => (offsets, band),
        };
        Prior { root, offsets }
    }

    pub fn conditional(&self, state: &State, likelihood: Likelihood) -> Conditional {
        let State { prior, values, .. } = state;
        let (block, length) = (self.block(), self.layout.length);
        let (mut precisions, mut slopes) =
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
            slopes[last] += (precisions[last] - q) * end;
        }
        let pull = |(i, row): (usize, &[f64])| {
            let products = row.iter().zip(&values[i - i % block..]).map(|(q, u)| q * u);
            products.sum::<f64>() - slopes[i]
        };
        Conditional {
            root: prior.root.plus(block, &precisions),
            pull: precisions.chunks(block).enumerate().map(pull).collect(),
        }
    }
}

impl Prior {
    /// From the program's own coordinates, in the order of the layout.
    pub fn state(self, form: Form, own: Vec<f64>) -> State {
        let shifted = |x: &[f64], sign: f64| {
            Vec::from_iter(x.iter().zip(&self.offsets).map(|(x, c)| x + sign * c))
        };
        let (values, innovations) = match form {
            Form::Centred => (own.clone(), shifted(&self.root.times(&own), -1.0)),
            Form::NonCentred => (self.root.solve(shifted(&own, 1.0)), own),
        };
        State {
            prior: self,
            values,
            innovations,
        }
    }
}

impl Conditional {
    /// z = G⁻ᵀ·(Kᵀe + Q·u − r)
    pub fn standardised(&self, state: &State) -> Vec<f64> {
        let mut sums = state.prior.root.transpose_times(&state.innovations);
        sums.iter_mut().zip(&self.pull).for_each(|(x, y)| *x += y);
        self.root.transpose_solve(sums)
    }
}

//! Small random problems, and their answers by enumeration.

use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};

pub struct Small {
    pub variables: usize,
    pub binary: bool,
    pub terms: Vec<(usize, usize, f64)>,
}

impl Small {
    /// Half of all pairs interact. `weight` makes each from a number uniform on (−1, 1).
    pub fn random(seed: u64, binary: bool, fields: bool, weight: fn(f64) -> f64) -> Small {
        let (variables, mut terms) = (16, Vec::new());
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        for first in 0..variables {
            for second in first + usize::from(!fields)..variables {
                if second <= first + 1 || rng.random_bool(0.5) {
                    terms.push((first, second, weight(rng.random_range(-1.0..1.0))));
                }
            }
        }
        Small {
            variables,
            binary,
            terms,
        }
    }

    /// One of each kind of arithmetic, with and without fields, in both kinds of variable.
    pub fn assortment() -> [Small; 4] {
        [
            Small::random(1, false, false, f64::signum),
            Small::random(2, true, true, |x| (300.0 * x).round() / 100.0),
            Small::random(3, false, true, |x| (1e6 * x).round() / 1e6),
            Small::random(4, false, true, |x| x),
        ]
    }

    pub fn coo(&self) -> String {
        let header = format!(
            "# vartype={}\n",
            if self.binary { "BINARY" } else { "SPIN" }
        );
        let lines = self
            .terms
            .iter()
            .map(|(i, j, weight)| format!("{i} {j} {weight}\n"));
        header + &lines.collect::<String>()
    }

    pub fn energy(&self, values: &[i64]) -> f64 {
        let product = |i: usize, j: usize| {
            if i == j {
                values[i]
            } else {
                values[i] * values[j]
            }
        };
        self.terms
            .iter()
            .map(|&(i, j, weight)| weight * product(i, j) as f64)
            .sum()
    }

    /// The energy of every state. Bit i of its index is set if variable i is 1.
    pub fn energies(&self) -> Vec<f64> {
        let low = if self.binary { 0 } else { -1 };
        let value = |state: usize, bit: usize| if state >> bit & 1 == 1 { 1 } else { low };
        let values = |state| Vec::from_iter((0..self.variables).map(|bit| value(state, bit)));
        (0..1 << self.variables)
            .map(|state| self.energy(&values(state)))
            .collect()
    }
}

/// The Boltzmann distribution over the states of a [`Small`] problem.
pub struct Distribution {
    pub log_z: f64,
    probabilities: Vec<f64>,
}

impl Distribution {
    pub fn new(energies: &[f64], beta: f64) -> Distribution {
        let lowest = energies.iter().copied().fold(f64::INFINITY, f64::min);
        let weights: Vec<f64> = energies
            .iter()
            .map(|e| (-beta * (e - lowest)).exp())
            .collect();
        let total: f64 = weights.iter().sum();
        Distribution {
            log_z: total.ln() - beta * lowest,
            probabilities: weights.iter().map(|weight| weight / total).collect(),
        }
    }

    pub fn mean(&self, of: impl Fn(usize) -> f64) -> f64 {
        self.probabilities
            .iter()
            .enumerate()
            .map(|(state, p)| p * of(state))
            .sum()
    }

    /// The mean of a function of the overlap between two independent states. The distribution of
    /// their difference is a convolution, which the Walsh–Hadamard transform turns into a square.
    pub fn overlap_mean(&self, of: impl Fn(f64) -> f64) -> f64 {
        let squared: Vec<f64> = hadamard(self.probabilities.clone())
            .iter()
            .map(|x| x * x)
            .collect();
        let (states, spins) = (squared.len() as f64, f64::from(squared.len().ilog2()));
        let overlap = |difference: usize| 1.0 - 2.0 * f64::from(difference.count_ones()) / spins;
        let differences = hadamard(squared).into_iter().enumerate();
        differences
            .map(|(difference, mass)| mass / states * of(overlap(difference)))
            .sum()
    }
}

fn hadamard(mut values: Vec<f64>) -> Vec<f64> {
    for bit in (0..values.len().ilog2()).map(|place| 1 << place) {
        for low in (0..values.len()).filter(|index| index & bit == 0) {
            let (a, b) = (values[low], values[low | bit]);
            (values[low], values[low | bit]) = (a + b, a - b);
        }
    }
    values
}

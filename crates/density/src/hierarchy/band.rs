//! Lower triangular band matrices.

use std::ops::{Index, IndexMut, Range};

#[derive(Clone)]
pub struct Band {
    /// The entries of a row, up to the diagonal.
    width: usize,
    entries: Vec<f64>,
}

impl Index<(usize, usize)> for Band {
    type Output = f64;
    fn index(&self, (row, column): (usize, usize)) -> &f64 {
        &self.entries[row * self.width + row - column]
    }
}

impl IndexMut<(usize, usize)> for Band {
    fn index_mut(&mut self, (row, column): (usize, usize)) -> &mut f64 {
        &mut self.entries[row * self.width + row - column]
    }
}

impl Band {
    pub fn zeros(size: usize, width: usize) -> Band {
        let entries = vec![0.0; size * width];
        Band { width, entries }
    }

    pub fn size(&self) -> usize {
        self.entries.len() / self.width
    }

    /// The columns of a row's entries, short of the diagonal.
    fn before(&self, row: usize) -> Range<usize> {
        (row + 1).saturating_sub(self.width)..row
    }

    /// The rows below `row` that reach `column`.
    fn below(&self, row: usize, column: usize) -> Range<usize> {
        row + 1..(column + self.width).min(self.size())
    }

    /// L·x
    pub fn times(&self, x: &[f64]) -> Vec<f64> {
        let row = |i: usize| {
            (self.before(i).start..=i)
                .map(|j| self[(i, j)] * x[j])
                .sum()
        };
        (0..x.len()).map(row).collect()
    }

    /// Lᵀ·x
    pub fn transpose_times(&self, x: &[f64]) -> Vec<f64> {
        let column = |j: usize| (j..self.below(j, j).end).map(|i| self[(i, j)] * x[i]).sum();
        (0..x.len()).map(column).collect()
    }

    /// L⁻¹·x
    pub fn solve(&self, mut x: Vec<f64>) -> Vec<f64> {
        for i in 0..x.len() {
            let known: f64 = self.before(i).map(|j| self[(i, j)] * x[j]).sum();
            x[i] = (x[i] - known) * self[(i, i)].recip();
        }
        x
    }

    /// L⁻ᵀ·x
    pub fn transpose_solve(&self, mut x: Vec<f64>) -> Vec<f64> {
        for j in (0..x.len()).rev() {
            let known: f64 = self.below(j, j).map(|i| self[(i, j)] * x[i]).sum();
            x[j] = (x[j] - known) * self[(j, j)].recip();
        }
        x
    }

    /// L⁻¹, for an L that is block diagonal with blocks as wide as the band.
    pub(super) fn inverse_of_blocks(&self) -> Band {
        let mut inverse = self.clone();
        for i in 0..self.size() {
            for j in i - i % self.width..=i {
                let known: f64 = (j..i).map(|k| self[(i, k)] * inverse[(k, j)]).sum();
                inverse[(i, j)] = (f64::from(i == j) - known) / self[(i, i)];
            }
        }
        inverse
    }

    /// The G with GᵀG = LᵀL + S, for an S with these symmetric blocks on its diagonal. G's diagonal has
    /// the signs of L's.
    pub(super) fn plus(&self, block: usize, blocks: &[f64]) -> Band {
        let mut root = self.clone();
        for (i, row) in blocks.chunks(block).enumerate().rev() {
            let first = if block == 1 { i } else { i - i % block };
            for j in (self.before(i).start..=i).rev() {
                let change = |k| self[(k, i)] * self[(k, j)] - root[(k, i)] * root[(k, j)];
                let own = j.checked_sub(first).map_or(0.0, |at| row[at]);
                let added = own + self.below(i, j).map(change).sum::<f64>();
                root[(i, j)] = match i == j {
                    true => (self[(i, i)].powi(2) + added.max(0.0)).sqrt() * self[(i, i)].signum(),
                    false => (self[(i, i)] * self[(i, j)] + added) / root[(i, i)],
                };
            }
        }
        root
    }

    /// The part of (LᵀL)⁻¹ within the band, by Takahashi's recursion.
    pub fn covariance(&self) -> Band {
        let mut found = self.clone();
        for i in 0..self.size() {
            for j in self.before(i).start..=i {
                let term = |k: usize| self[(i, k)] * found[(k.max(j), k.min(j))];
                let known: f64 = self.before(i).map(term).sum();
                found[(i, j)] = (f64::from(i == j) / self[(i, i)] - known) / self[(i, i)];
            }
        }
        found
    }
}

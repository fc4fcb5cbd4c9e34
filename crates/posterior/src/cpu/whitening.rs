//! A metric, laid out for multiplying lines of chains.

use crate::metric::Metric;
use fearless_simd::{Level, Simd, dispatch, prelude::*};
use manychain_base::simd::{Line, Real, Vector};

/// Matrix rows are multiplied in tiles of this many, for instruction-level parallelism.
const TILE: usize = 4;

pub struct Whitening<T> {
    dimension: usize,
    matrix: Matrix<T>,
    transpose: Matrix<T>,
}

enum Matrix<T> {
    /// A diagonal, plus Σ b·aᵀ: for each tile of pairs, the entries of a and those of b.
    LowRank(Vec<T>, Vec<[Vec<[T; TILE]>; 2]>),
    /// For each tile of rows: its first nonzero column, and its columns from there.
    Dense(Vec<(usize, Vec<[T; TILE]>)>),
}

impl<T: Real> Whitening<T> {
    pub fn new(metric: &Metric) -> Whitening<T> {
        let dimension = metric.dimension();
        let laid_out = |transposed: bool| match metric {
            Metric::LowRank { scales, pairs } => {
                let tile = |pairs: &[(Vec<f64>, Vec<f64>)]| {
                    [transposed, !transposed].map(|takes_b| {
                        let entry = |axis: usize, nth: usize| match pairs.get(nth) {
                            Some((a, b)) => T::of(if takes_b { b[axis] } else { a[axis] }),
                            None => T::of(0.0),
                        };
                        Vec::from_iter(
                            (0..dimension).map(|axis| std::array::from_fn(|nth| entry(axis, nth))),
                        )
                    })
                };
                let scales = scales.iter().map(|&x| T::of(x)).collect();
                Matrix::LowRank(scales, pairs.chunks(TILE).map(tile).collect())
            }
            Metric::Dense(lower) => {
                let entry = |row: usize, column: usize| {
                    let (i, j) = if transposed {
                        (column, row)
                    } else {
                        (row, column)
                    };
                    let entry = lower.get(i).and_then(|row| row.get(j));
                    T::of(entry.copied().unwrap_or(0.0))
                };
                let tile = |top: usize| {
                    let columns = if transposed {
                        top..dimension
                    } else {
                        0..dimension.min(top + TILE)
                    };
                    let entries = |column| std::array::from_fn(|below| entry(top + below, column));
                    (columns.start, columns.map(entries).collect())
                };
                Matrix::Dense((0..dimension).step_by(TILE).map(tile).collect())
            }
        };
        Whitening {
            dimension,
            matrix: laid_out(false),
            transpose: laid_out(true),
        }
    }

    /// position += size·A·momentum, in one column of lines.
    pub fn drift(
        &self,
        level: Level,
        column: usize,
        size: Line,
        momentum: &[Line],
        position: &mut [Line],
    ) {
        let width = momentum.len() / self.dimension;
        let (from, to) = (&momentum[column..], &mut position[column..]);
        self.matrix.add_product(level, width, size, from, to);
    }

    /// momentum += size·Aᵀ·gradient, in one column of lines.
    pub fn kick(
        &self,
        level: Level,
        column: usize,
        size: Line,
        gradient: &[Line],
        momentum: &mut [Line],
    ) {
        let width = gradient.len() / self.dimension;
        let (from, to) = (&gradient[column..], &mut momentum[column..]);
        self.transpose.add_product(level, width, size, from, to);
    }
}

impl<T: Real> Matrix<T> {
    /// to += size·self·from, where the elements of both vectors lie `stride` lines apart.
    fn add_product(&self, level: Level, stride: usize, size: Line, from: &[Line], to: &mut [Line]) {
        dispatch!(level, simd => {
            let size = T::load(simd, size);
            match self {
                Matrix::LowRank(scales, tiles) => {
                    for (row, &scale) in scales.iter().enumerate() {
                        let (at, scale) = (row * stride, T::splat(simd, scale.into()));
                        let product = T::load(simd, from[at]) * scale;
                        to[at] = T::line(simd, product.mul_add(size, T::load(simd, to[at])));
                    }
                    for [inward, outward] in tiles {
                        let sums = products(simd, inward, from, stride).map(|sum| sum * size);
                        for (row, entries) in outward.iter().enumerate() {
                            let mut change = T::splat(simd, 0.0);
                            for (sum, &entry) in sums.iter().zip(entries) {
                                change = sum.mul_add(T::splat(simd, entry.into()), change);
                            }
                            to[row * stride] = T::line(simd, T::load(simd, to[row * stride]) + change);
                        }
                    }
                }
                Matrix::Dense(tiles) => {
                    for (nth, (first, columns)) in tiles.iter().enumerate() {
                        let sums = products(simd, columns, &from[first * stride..], stride);
                        for (below, sum) in sums.into_iter().enumerate() {
                            if let Some(line) = to.get_mut((nth * TILE + below) * stride) {
                                *line = T::line(simd, sum.mul_add(size, T::load(simd, *line)));
                            }
                        }
                    }
                }
            }
        });
    }
}

/// The products of a tile's rows with a vector.
#[inline(always)]
fn products<T: Real, S: Simd>(
    simd: S,
    columns: &[[T; TILE]],
    from: &[Line],
    stride: usize,
) -> [Vector<T, S>; TILE] {
    let mut sums = [T::splat(simd, 0.0); TILE];
    for (column, entries) in columns.iter().enumerate() {
        let x = T::load(simd, from[column * stride]);
        for (sum, &entry) in sums.iter_mut().zip(entries) {
            *sum = x.mul_add(T::splat(simd, entry.into()), *sum);
        }
    }
    sums
}

//! A metric, laid out for multiplying lines of chains.

use crate::posterior::metric::Metric;
use crate::simd::{Line, Real};
use fearless_simd::{Level, dispatch, prelude::*};

/// Rows of a matrix that are multiplied together, to keep that many sums in flight.
const PANEL: usize = 4;

pub(super) struct Whitening<T> {
    dimension: usize,
    matrix: Matrix<T>,
    transpose: Matrix<T>,
}

enum Matrix<T> {
    Diagonal(Vec<T>),
    /// For each panel of rows: its first column that is not zero, and its columns from there.
    Panels(Vec<(usize, Vec<[T; PANEL]>)>),
}

impl<T: Real> Whitening<T> {
    pub fn new(metric: &Metric) -> Whitening<T> {
        let dimension = metric.dimension();
        let laid_out = |transposed: bool| match metric {
            Metric::Diagonal(scales) => {
                Matrix::Diagonal(scales.iter().map(|&x| T::of(x)).collect())
            }
            Metric::Dense(lower) => {
                let entry = |row: usize, column: usize| {
                    let (i, j) = if transposed {
                        (column, row)
                    } else {
                        (row, column)
                    };
                    T::of(
                        lower
                            .get(i)
                            .and_then(|row| row.get(j))
                            .copied()
                            .unwrap_or(0.0),
                    )
                };
                let panel = |top: usize| {
                    let columns = if transposed {
                        top..dimension
                    } else {
                        0..dimension.min(top + PANEL)
                    };
                    let entries = |column| std::array::from_fn(|below| entry(top + below, column));
                    (columns.start, columns.map(entries).collect())
                };
                Matrix::Panels((0..dimension).step_by(PANEL).map(panel).collect())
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
        (self.matrix).add_product(
            level,
            width,
            size,
            &momentum[column..],
            &mut position[column..],
        );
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
        (self.transpose).add_product(
            level,
            width,
            size,
            &gradient[column..],
            &mut momentum[column..],
        );
    }
}

impl<T: Real> Matrix<T> {
    /// to += size·self·from, where the elements of both vectors lie `stride` lines apart.
    fn add_product(&self, level: Level, stride: usize, size: Line, from: &[Line], to: &mut [Line]) {
        dispatch!(level, simd => {
            let size = T::load(simd, size);
            match self {
                Matrix::Diagonal(scales) => {
                    for (row, &scale) in scales.iter().enumerate() {
                        let (at, scale) = (row * stride, T::splat(simd, scale.into()));
                        let product = T::load(simd, from[at]) * scale;
                        to[at] = T::line(simd, product.mul_add(size, T::load(simd, to[at])));
                    }
                }
                Matrix::Panels(panels) => {
                    for (nth, (first, columns)) in panels.iter().enumerate() {
                        let mut sums = [T::splat(simd, 0.0); PANEL];
                        for (column, entries) in columns.iter().enumerate() {
                            let x = T::load(simd, from[(first + column) * stride]);
                            for (sum, &entry) in sums.iter_mut().zip(entries) {
                                *sum = x.mul_add(T::splat(simd, entry.into()), *sum);
                            }
                        }
                        for (below, sum) in sums.into_iter().enumerate() {
                            if let Some(line) = to.get_mut((nth * PANEL + below) * stride) {
                                *line = T::line(simd, sum.mul_add(size, T::load(simd, *line)));
                            }
                        }
                    }
                }
            }
        });
    }
}

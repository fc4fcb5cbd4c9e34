//! The points that a metric is fitted to.

use crate::points::Points;
use nalgebra::{DMatrix, DVector};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;

/// Each half keeps only its latest points: up to this many numbers, but at least `MIN_POINTS`.
const MAX_NUMBERS: usize = 1 << 21;
const MIN_POINTS: usize = 128;
/// More would hardly improve a fit, and memory would grow with the length of warm-up.
const MAX_POINTS: usize = 4096;

/// Finite points, one after another. The even and the odd chains are kept apart, because they
/// are independent of each other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pool([Half; 2]);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Half {
    positions: VecDeque<f64>,
    gradients: VecDeque<f64>,
}

/// Centred points, one in each column: x/scales and g·scales.
pub struct Sample {
    pub x: DMatrix<f64>,
    pub g: DMatrix<f64>,
    pub scales: DVector<f64>,
    /// The first so many come from the even chains.
    pub even: usize,
}

impl Pool {
    /// The points that both halves hold together.
    pub fn room(dimension: usize) -> usize {
        2 * (MAX_NUMBERS / dimension).clamp(MIN_POINTS, MAX_POINTS)
    }

    /// `force` is the gradient to keep, given the axis, x and g.
    pub fn add(
        &mut self,
        points: &Points,
        chains: &[usize],
        force: impl Fn(usize, f64, f64) -> f64,
    ) {
        let dimension = points.positions.len() / points.log_densities.len();
        let room = Pool::room(dimension) / 2 * dimension;
        for &chain in chains {
            let half = &mut self.0[chain % 2];
            if half.positions.is_empty() {
                let ample = room.min(4 * chains.len() * dimension);
                (half.positions, half.gradients) = [ample; 2].map(VecDeque::with_capacity).into();
            }
            while half.positions.len() >= room {
                half.positions.drain(..dimension);
                half.gradients.drain(..dimension);
            }
            let position = || points.of(&points.positions, chain);
            let axes = position().zip(points.of(&points.gradients, chain));
            let forces = axes.enumerate().map(|(axis, (x, g))| force(axis, x, g));
            half.positions.extend(position());
            half.gradients.extend(forces);
        }
    }

    /// At most `count` of its points, evenly spread. Their densities are NaN.
    pub fn spread(&self, dimension: usize, count: usize) -> Points {
        let starts = |half: usize| {
            (0..self.0[half].positions.len())
                .step_by(dimension)
                .map(move |at| (half, at))
        };
        let all: Vec<(usize, usize)> = starts(0).chain(starts(1)).collect();
        let count = count.min(all.len());
        let table = |part: fn(&Half) -> &VecDeque<f64>| {
            let mut table = vec![0.0; dimension * count];
            for nth in 0..count {
                let (half, start) = all[nth * all.len() / count];
                let point = part(&self.0[half]).range(start..start + dimension);
                (table[nth..].iter_mut().step_by(count).zip(point)).for_each(|(to, &x)| *to = x);
            }
            table
        };
        Points {
            positions: table(|half| &half.positions),
            gradients: table(|half| &half.gradients),
            log_densities: vec![f64::NAN; count],
        }
    }

    /// The points and their mean gradient, or `None` if they are too few.
    pub(super) fn centred(self, dimension: usize) -> Option<(Sample, DVector<f64>)> {
        let [even, odd] = self.0;
        let counts = [&even, &odd].map(|half| half.positions.len() / dimension);
        let centred = |first: VecDeque<f64>, second: VecDeque<f64>| {
            let numbers = first.into_iter().chain(second);
            let mut matrix = DMatrix::from_iterator(dimension, counts[0] + counts[1], numbers);
            let mean = matrix.column_mean();
            matrix
                .column_iter_mut()
                .for_each(|mut point| point -= &mean);
            (matrix, mean)
        };
        (counts[0].min(counts[1]) >= 2).then(|| {
            let (g, mean_gradient) = centred(even.gradients, odd.gradients);
            let sample = Sample {
                x: centred(even.positions, odd.positions).0,
                g,
                scales: DVector::repeat(dimension, 1.0),
                even: counts[0],
            };
            (sample, mean_gradient)
        })
    }
}

impl Sample {
    pub fn rescale(&mut self, by: &DVector<f64>) {
        self.scales.component_mul_assign(by);
        (self.x.column_iter_mut()).for_each(|mut point| point.component_div_assign(by));
        (self.g.column_iter_mut()).for_each(|mut point| point.component_mul_assign(by));
    }
}

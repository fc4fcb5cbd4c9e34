//! One step of the linearly implicit Euler method, extrapolated to order 6. It stays stable on
//! stiff problems, and its order does not rest on the Jacobian being exact (Deuflhard 1985).

use super::trial::{Trial, each, each_row};

const ORDER: u32 = 6;

/// The weight of the result of so many substeps, when those of `min`, …, `ORDER` are extrapolated
/// to a substep of zero.
fn weight(substeps: u32, min: u32) -> f64 {
    let others = (min..=ORDER).filter(|&other| other != substeps);
    let factors =
        others.map(|other| f64::from(substeps) / (f64::from(substeps) - f64::from(other)));
    f64::from(substeps >= min) * factors.product::<f64>()
}

#[inline(always)]
pub(super) fn attempt<const N: usize>(trial: &mut Trial<N>) {
    let (size, room) = (trial.size, || trial.slope.to_vec());
    let (mut point, mut slope, mut change) = (room(), room(), room());
    let (jacobian, mut end) = (jacobian(trial), trial.state.to_vec());
    trial.error.fill([0.0; N]);
    for substeps in 1..=ORDER {
        let share = f64::from(substeps).recip();
        let small: [f64; N] = each(|lane| share * trial.step[lane]);
        let damping = damping(&jacobian, size, &small);
        change.fill([0.0; N]);
        for substep in 1..=substeps {
            for ((to, state), change) in point.iter_mut().zip(&*trial.state).zip(&change) {
                *to = each(|lane| state[lane] + change[lane]);
            }
            trial.evaluate(f64::from(substep) * share, &point, &mut slope);
            // The state and each sensitivity have the same Jacobian.
            for (row, change) in change.iter_mut().enumerate() {
                let (i, first) = (row % size, row / size * size);
                for (factor, slope) in damping[i * size..][..size].iter().zip(&slope[first..]) {
                    *change = each(|lane| change[lane] + factor[lane] * slope[lane]);
                }
            }
        }
        let best = weight(substeps, 1);
        for (sums, weight) in [
            (&mut end[..], best),
            (&mut *trial.error, best - weight(substeps, 2)),
        ] {
            each_row(
                sums.len(),
                #[inline(always)]
                |row| {
                    let (sum, change) = (&sums[row], &change[row]);
                    sums[row] = each(|lane| sum[lane] + weight * change[lane]);
                },
            );
        }
    }
    trial.evaluate(1.0, &end, &mut slope);
    trial.next_state.copy_from_slice(&end);
    trial.next_slope.copy_from_slice(&slope);
}

/// By central differences, row after row.
#[inline(always)]
fn jacobian<const N: usize>(trial: &mut Trial<N>) -> Vec<[f64; N]> {
    let (size, mut point) = (trial.size, trial.state.to_vec());
    let (mut low, mut high) = (point.clone(), point.clone());
    let mut jacobian = vec![[0.0; N]; size * size];
    for j in 0..size {
        let middle = point[j];
        let shift: [f64; N] = each(|lane| 6e-6 * (middle[lane].abs() + 1e-4));
        for (side, slope) in [(-1.0, &mut low), (1.0, &mut high)] {
            point[j] = each(|lane| middle[lane] + side * shift[lane]);
            trial.evaluate(0.0, &point, slope);
        }
        point[j] = middle;
        for i in 0..size {
            jacobian[i * size + j] =
                each(|lane| (high[i][lane] - low[i][lane]) / (2.0 * shift[lane]));
        }
    }
    jacobian
}

/// step · (I − step · J)⁻¹, by Gauss–Jordan elimination. Each lane has its own pivots.
#[inline(always)]
fn damping<const N: usize>(jacobian: &[[f64; N]], size: usize, step: &[f64; N]) -> Vec<[f64; N]> {
    let width = 2 * size;
    let mut rows = vec![[0.0; N]; size * width];
    for i in 0..size {
        for j in 0..size {
            let slope = &jacobian[i * size + j];
            rows[i * width + j] = each(|lane| f64::from(i == j) - step[lane] * slope[lane]);
        }
        rows[i * width + size + i] = *step;
    }
    for k in 0..size {
        for i in k + 1..size {
            let (pivot, rival) = (rows[k * width + k], rows[i * width + k]);
            for lane in (0..N).filter(|&lane| rival[lane].abs() > pivot[lane].abs()) {
                for j in k..width {
                    let upper = rows[k * width + j][lane];
                    rows[k * width + j][lane] =
                        std::mem::replace(&mut rows[i * width + j][lane], upper);
                }
            }
        }
        let inverse: [f64; N] = each(|lane| rows[k * width + k][lane].recip());
        for x in &mut rows[k * width..][k..width] {
            *x = each(|lane| x[lane] * inverse[lane]);
        }
        for i in (0..size).filter(|&i| i != k) {
            let factor = rows[i * width + k];
            for j in k..width {
                let (x, pivot) = (rows[i * width + j], rows[k * width + j]);
                rows[i * width + j] = each(|lane| x[lane] - factor[lane] * pivot[lane]);
            }
        }
    }
    Vec::from_iter((0..size * size).map(|at| rows[at / size * width + size + at % size]))
}

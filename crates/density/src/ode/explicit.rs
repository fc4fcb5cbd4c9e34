//! One step of the explicit 5(4) pair of Dormand and Prince (1980).

use super::trial::{Trial, each, each_row};

/// The rows that a step needs for each row of the state: five slopes and one point.
pub(super) const STAGES: usize = 6;

/// The method is stable while the step times the Jacobian's largest eigenvalue is below 3.3.
const EDGE_OF_STABILITY: f64 = 2.8;

/// The weights of the slopes in the difference between the two orders, but for the second's zero.
const ERROR: [f64; 6] = [
    71.0 / 57600.0,
    -71.0 / 16695.0,
    71.0 / 1920.0,
    -17253.0 / 339200.0,
    22.0 / 525.0,
    -1.0 / 40.0,
];

/// Σ weight · slope, in one row.
#[inline(always)]
fn weighted<const N: usize, const K: usize>(
    weights: &[f64; K],
    slopes: &[&[[f64; N]]; K],
    row: usize,
) -> [f64; N] {
    let mut terms = [&slopes[0][row]; K];
    for (term, slope) in terms.iter_mut().zip(slopes) {
        *term = &slope[row];
    }
    each(|lane| {
        let mut sum = weights[0] * terms[0][lane];
        for term in 1..K {
            sum += weights[term] * terms[term][lane];
        }
        sum
    })
}

/// to = state + step · Σ weight · slope
#[inline(always)]
fn advance<const N: usize, const K: usize>(
    to: &mut [[f64; N]],
    trial: &Trial<N>,
    weights: [f64; K],
    slopes: [&[[f64; N]]; K],
) {
    let (states, step) = (&trial.state[..to.len()], trial.step);
    each_row(
        to.len(),
        #[inline(always)]
        |row| {
            let (state, sum) = (&states[row], weighted(&weights, &slopes, row));
            to[row] = each(|lane| state[lane] + step[lane] * sum[lane]);
        },
    );
}

/// Returns 1 in the lanes whose step is limited by stability, and 0 in the others. That test
/// compares the last two stages (Hairer and Wanner, Solving ODEs II, section IV.2).
#[inline(always)]
pub(super) fn attempt<const N: usize>(trial: &mut Trial<N>, stages: &mut [[f64; N]]) -> [f64; N] {
    let (width, mut rest) = (trial.state.len(), stages);
    let [k2, k3, k4, k5, k6, point] =
        [(); STAGES].map(|()| rest.split_off_mut(..width).unwrap_or_default());
    advance(point, trial, [1.0 / 5.0], [trial.slope]);
    trial.evaluate(0.2, point, k2);
    advance(point, trial, [3.0 / 40.0, 9.0 / 40.0], [trial.slope, k2]);
    trial.evaluate(0.3, point, k3);
    let weights = [44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0];
    advance(point, trial, weights, [trial.slope, k2, k3]);
    trial.evaluate(0.8, point, k4);
    let weights = [
        19372.0 / 6561.0,
        -25360.0 / 2187.0,
        64448.0 / 6561.0,
        -212.0 / 729.0,
    ];
    advance(point, trial, weights, [trial.slope, k2, k3, k4]);
    trial.evaluate(8.0 / 9.0, point, k5);
    let weights = [
        9017.0 / 3168.0,
        -355.0 / 33.0,
        46732.0 / 5247.0,
        49.0 / 176.0,
        -5103.0 / 18656.0,
    ];
    advance(point, trial, weights, [trial.slope, k2, k3, k4, k5]);
    trial.evaluate(1.0, point, k6);
    let weights = [
        35.0 / 384.0,
        500.0 / 1113.0,
        125.0 / 192.0,
        -2187.0 / 6784.0,
        11.0 / 84.0,
    ];
    let end = std::mem::take(&mut trial.next_state);
    let k7 = std::mem::take(&mut trial.next_slope);
    advance(end, trial, weights, [trial.slope, k3, k4, k5, k6]);
    trial.evaluate(1.0, end, k7);

    let (mut slope_gap, mut state_gap) = ([0.0; N], [0.0; N]);
    each_row(
        trial.size,
        #[inline(always)]
        |row| {
            let sum = weighted(&ERROR, &[trial.slope, k3, k4, k5, k6, k7], row);
            trial.error[row] = each(|lane| trial.step[lane] * sum[lane]);
            slope_gap = each(|lane| slope_gap[lane] + (k7[row][lane] - k6[row][lane]).abs());
            state_gap = each(|lane| state_gap[lane] + (end[row][lane] - point[row][lane]).abs());
        },
    );
    (trial.next_state, trial.next_slope) = (end, k7);
    each(|lane| f64::from(trial.step[lane] * slope_gap[lane] > EDGE_OF_STABILITY * state_gap[lane]))
}

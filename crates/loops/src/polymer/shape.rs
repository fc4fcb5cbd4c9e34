//! The size and the contacts of sampled structures. Errors come from the spread between them.

use super::sampler::Samples;
use manychain_host::stats::{Estimate, Verdict};
use rayon::prelude::*;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use std::iter::zip;

const FALSE_ALARM_RATE: f64 = 0.002;
/// With fewer structures, the test for drift has too little power.
const MIN_STRUCTURES: usize = 8;
/// A structure with a lower acceptance rate counts as stuck.
const MIN_ACCEPTANCE: f64 = 0.1;

/// The radius of gyration, in bonds. A figure that does not exist is NaN.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct GyrationRadius {
    pub verdict: Verdict,
    pub mean: f64,
    pub sd: f64,
    pub mcse: f64,
    pub ess: f64,
    /// The integrated autocorrelation time within a structure, in trajectories.
    pub tau: f64,
    pub drift: f64,
    pub drift_t: f64,
    pub final_mean: f64,
    pub final_se: f64,
    pub acceptance: f64,
    pub stuck_structures: usize,
}

impl GyrationRadius {
    /// Structures have different loops, so they need not agree, and there is no R-hat.
    pub fn of(samples: &Samples) -> GyrationRadius {
        let count = samples.structures;
        let estimate = Estimate::of_trace(&samples.radii, count, count);
        let is_drift = StudentsT::new(0.0, 1.0, count as f64 - 1.0).is_ok_and(|student| {
            estimate.drift_t.is_finite()
                && 2.0 * student.sf(estimate.drift_t.abs()) < FALSE_ALARM_RATE
        });
        let is_stuck = |&&acceptance: &&f64| acceptance < MIN_ACCEPTANCE;
        let stuck_structures = samples.acceptance.iter().filter(is_stuck).count();
        let tau = autocorrelation_time(&samples.radii, count);
        let is_long = (samples.radii.len() / count) as f64 > 5.0 * tau;
        GyrationRadius {
            verdict: match is_drift {
                true => Verdict::Drifting,
                false if count >= MIN_STRUCTURES && stuck_structures == 0 && is_long => {
                    Verdict::Converged
                }
                false => Verdict::NotConverged,
            },
            mean: estimate.mean,
            sd: estimate.sd,
            mcse: estimate.mcse,
            ess: estimate.ess,
            tau,
            drift: estimate.drift,
            drift_t: estimate.drift_t,
            final_mean: estimate.final_mean,
            final_se: estimate.final_se,
            acceptance: samples.acceptance.iter().sum::<f64>() / count as f64,
            stuck_structures,
        }
    }
}

/// Sums the autocorrelation about each structure's own mean, until it first turns negative.
fn autocorrelation_time(trace: &[f64], structures: usize) -> f64 {
    let draws = (trace.len() / structures) as f64;
    let mean = |nth: usize| trace[nth..].iter().step_by(structures).sum::<f64>() / draws;
    let means = Vec::from_iter((0..structures).map(mean));
    let centred = Vec::from_iter(zip(trace, means.iter().cycle()).map(|(x, mean)| x - mean));
    let product = |lag: usize| -> f64 {
        let pairs = zip(&centred, &centred[lag * structures..]);
        pairs.map(|(a, b)| a * b).sum()
    };
    let products = (0..draws as usize).map(product);
    2.0 * products.take_while(|&product| product > 0.0).sum::<f64>() / product(0) - 1.0
}

/// `[bead][bead]` among some `beads`: the mean of exp(−r² / 2·radius²), and its standard error.
/// `None` once `keep_going` is false.
pub fn contacts(
    samples: &Samples,
    beads: &[usize],
    radius: f32,
    keep_going: impl Fn() -> bool + Sync,
) -> Option<[Vec<f32>; 2]> {
    let (size, count) = (beads.len(), samples.structures as f64);
    let row = |nth: usize| {
        let mut sums = vec![[0.0; 2]; size - nth];
        for structure in 0..samples.structures {
            let mut own = vec![0.0; size - nth];
            for frame in &samples.frames {
                let places = &frame[structure * samples.beads..];
                let [x, y, z] = places[beads[nth]];
                for (sum, &other) in own.iter_mut().zip(&beads[nth..]) {
                    let [u, v, w] = places[other];
                    let square = (x - u).powi(2) + (y - v).powi(2) + (z - w).powi(2);
                    let power = square * (-0.5 / (radius * radius));
                    *sum += if power > -30.0 { power.exp() } else { 0.0 };
                }
            }
            for ([sum, squares], own) in sums.iter_mut().zip(own) {
                let mean = f64::from(own) / samples.frames.len() as f64;
                (*sum, *squares) = (*sum + mean, *squares + mean * mean);
            }
        }
        let moments = |[sum, squares]: [f64; 2]| {
            let variance = (squares - sum * sum / count).max(0.0) / (count - 1.0);
            [(sum / count) as f32, (variance / count).sqrt() as f32]
        };
        Vec::from_iter(sums.into_iter().map(moments))
    };
    let rows = (0..size).into_par_iter();
    let rows = rows.map(|nth| keep_going().then(|| row(nth)));
    let upper: Vec<Vec<[f32; 2]>> = rows.collect::<Option<_>>()?;
    Some([0, 1].map(|moment| {
        let cell = |cell: usize| {
            let (i, j) = (cell / size, cell % size);
            upper[i.min(j)][i.abs_diff(j)][moment]
        };
        (0..size * size).map(cell).collect()
    }))
}

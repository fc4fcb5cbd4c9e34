//! Tells a chain that has settled in a mode of its own from one that is only slow to arrive.

use super::Auditor;
use crate::compiled::Evaluation;
use manychain_base::Result;
use manychain_base::ensemble::BLOCK;
use manychain_host::stats::THRESHOLDS;

impl Auditor {
    /// How many of these points lie in a local mode. Beyond [`BLOCK`] points, it extrapolates.
    ///
    /// In a normal, the peak is about d/2 above a draw. A point from which the density can be
    /// climbed much further was only slow. The ascent is Rprop (Riedmiller and Braun, 1993), which
    /// uses the gradient's signs alone and so needs no scales.
    pub fn count_local_modes(&mut self, mut points: Vec<Vec<f64>>) -> Result<usize> {
        const ITERATIONS: usize = 100;
        let (all, dimension) = (points.len(), self.compiled.dimension());
        points.truncate(BLOCK);
        let (tried, first) = (points.len(), self.evaluate(&points)?);
        let [margin, _] = THRESHOLDS.margins(dimension, u32::MAX);
        let start = |(position, at): (Vec<f64>, Evaluation)| Ascent {
            position,
            steps: (at.gradient.iter().map(|g| (0.1 / g).clamp(-0.1, 0.1))).collect(),
            goal: at.log_density + (dimension as f64 + margin) / 2.0,
        };
        let mut ascents = Vec::from_iter(points.into_iter().zip(first).map(start));
        for _ in 0..ITERATIONS {
            let places = Vec::from_iter(ascents.iter_mut().map(Ascent::advance));
            let mut found = self.evaluate(&places)?.into_iter();
            ascents.retain_mut(|one| found.next().is_some_and(|at| one.goes_on(&at)));
        }
        Ok((all * ascents.len()).div_ceil(tried.max(1)))
    }
}

struct Ascent {
    position: Vec<f64>,
    steps: Vec<f64>,
    /// Reaching this log density shows that the start was not in a local mode.
    goal: f64,
}

impl Ascent {
    fn advance(&mut self) -> Vec<f64> {
        (self.position.iter_mut().zip(&self.steps)).for_each(|(x, step)| *x += step);
        self.position.clone()
    }

    /// Grows each step whose gradient kept its sign, and reverses and halves the others. Returns
    /// whether the goal is still unmet.
    fn goes_on(&mut self, at: &Evaluation) -> bool {
        for (step, g) in self.steps.iter_mut().zip(&at.gradient) {
            *step *= if *step * g > 0.0 { 1.4 } else { -0.5 };
        }
        at.log_density.is_nan() || at.log_density < self.goal
    }
}

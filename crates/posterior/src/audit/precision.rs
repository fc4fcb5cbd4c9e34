//! Tests whether floating point is precise enough for a posterior, at the chains' positions.

use super::Auditor;
use crate::compiled::{Compiled, Evaluation, Routine};
use crate::points::Points;
use manychain_base::Result;
use manychain_base::variable::Kind;
use manychain_density::reference::Machine;
use manychain_host::stats::{THRESHOLDS, mean_and_deviation, median};
use std::ops::RangeInclusive;

/// How many chains are checked against f64. They include the `HIGHEST` in density, since false
/// peaks made by rounding errors attract chains.
const CHECKED: usize = 64;
const HIGHEST: usize = 8;
/// Log density errors with standard deviation s bias no mean by more than s posterior standard
/// deviations, and by far less if they are uncorrelated noise.
const MAX_DENSITY_ERROR: f64 = 0.01;
/// The widest gap between neighbouring floats, as a share of a parameter's spread.
const COARSEST_GRID: f64 = 0.02;
/// The standard deviations whose squares the kernels can sum in f32.
const SPREADS: RangeInclusive<f64> = 1e-17..=1e17;
/// A parameter seen below this size is likely to underflow f32 in other draws.
const SMALLEST_PARAMETER: f64 = 1e-20;

impl Auditor {
    /// For chains in f64: the largest rounding error in the log density, if it can trap a chain.
    pub fn noise(&mut self, points: &Points) -> Result<Option<f64>> {
        let errors = self.errors(points)?.into_iter().map(f64::abs);
        let largest = errors.filter(|error| error.is_finite()).fold(0.0, f64::max);
        Ok((largest > THRESHOLDS.max_error).then_some(largest))
    }

    /// What single precision gets wrong, if anything. `turn` rotates the chains that are checked.
    pub fn imprecision(&mut self, points: &Points, turn: u64) -> Result<Option<String>> {
        let chains = checked_chains(points, turn);
        if chains.is_empty() {
            return Ok(Some("the log density or its gradient overflows".to_owned()));
        }
        let positions = Vec::from_iter(chains.iter().map(|&chain| points.position(chain)));
        let exact = self.evaluate(&positions)?;
        let error = |(&chain, exact): (&usize, &Evaluation)| {
            points.log_densities[chain] - exact.log_density
        };
        let errors = Vec::from_iter(chains.iter().zip(&exact).map(error));
        let (_, error) = mean_and_deviation(&errors);
        if !error.is_finite() {
            return Ok(Some("chains stand at points that f64 rejects".to_owned()));
        } else if error > MAX_DENSITY_ERROR {
            return Ok(Some(format!(
                "differences in the log density are off by {error:.2}"
            )));
        }
        let coordinate = self.coarse_coordinate(&positions)?;
        Ok(coarse_quantity(&self.compiled, &positions).or(coordinate))
    }

    /// Finds a coordinate whose f32 spacing is too coarse. The gradient's spread is the inverse of
    /// the conditional standard deviation, which a leapfrog step must resolve. It is taken one
    /// float away, since it vanishes if all chains sit on the float nearest the peak.
    fn coarse_coordinate(&mut self, positions: &[Vec<f64>]) -> Result<Option<String>> {
        let nudge = |position: &Vec<f64>| position.iter().map(|&x| x + gap_at(x)).collect();
        let nudged = Vec::from_iter(positions.iter().take(CHECKED / 4).map(nudge));
        let slopes = self.evaluate(&nudged)?;
        let is_coarse = |&axis: &usize| {
            let each = nudged.iter().zip(&slopes);
            median(each.map(|(x, found)| gap_at(x[axis]) * found.gradient[axis].abs()))
                > COARSEST_GRID
        };
        let numbered = (0..self.compiled.dimension())
            .find(is_coarse)
            .map(|axis| axis + 1);
        Ok(numbered.map(|n| format!("unconstrained coordinate {n} is too narrow for its size")))
    }
}

fn checked_chains(points: &Points, turn: u64) -> Vec<usize> {
    let all = 0..points.log_densities.len();
    let mut chains = Vec::from_iter(all.filter(|&chain| points.is_finite(chain)));
    if chains.len() > CHECKED {
        let height = |&chain: &usize| points.log_densities[chain];
        let mut by_height = chains.clone();
        by_height.sort_by(|a, b| height(b).total_cmp(&height(a)));
        let first = turn as usize * CHECKED % chains.len();
        chains.rotate_left(first);
        chains.splice(CHECKED - HIGHEST.., by_height.into_iter().take(HIGHEST));
    }
    chains
}

/// A bound or an offset can put a reported value beyond f32 although its coordinate is fine.
fn coarse_quantity(compiled: &Compiled, positions: &[Vec<f64>]) -> Option<String> {
    let mut observer = Machine::new(compiled.program(Routine::Observe).program(), 0);
    let observe = |position: &Vec<f64>| {
        let mut quantities = vec![0.0; compiled.observed()];
        observer.run(position, &mut quantities).ok()?;
        Some(quantities)
    };
    let observed = Vec::from_iter(positions.iter().filter_map(observe));
    let variables = compiled.model.quantities.iter();
    let scalars = variables.flat_map(|variable| (0..variable.size()).map(move |at| (variable, at)));
    scalars.enumerate().find_map(|(column, (variable, at))| {
        let values = Vec::from_iter(observed.iter().map(|quantities| quantities[column]));
        let (mean, deviation) = mean_and_deviation(&values);
        let is_parameter = variable.kind == Kind::Parameter && !compiled.model.pinned[column];
        let smallest = match is_parameter {
            true => SMALLEST_PARAMETER,
            false => f32::MIN_POSITIVE.into(),
        };
        let varies = deviation > 1e-13 * mean.abs();
        // A probability that rounds to 1 is still right as a probability.
        let is_coarse = (is_parameter || (varies && mean.abs() > 1.0))
            && gap_at(mean) > COARSEST_GRID * deviation;
        let name = || variable.element_name(at);
        // What is zero but for rounding has a tiny spread, and is of no interest.
        let is_extreme = varies
            && deviation.is_finite()
            && !SPREADS.contains(&deviation)
            && (is_parameter || deviation > 1.0 || values.iter().all(|&x| x != 0.0));
        if let Some(tiny) = values.iter().find(|&&x| x != 0.0 && x.abs() < smallest) {
            Some(format!("{} is as small as {tiny:.1e}", name()))
        } else if is_coarse || is_extreme {
            Some(format!(
                "{} varies by {deviation:.1e} around {mean:.7e}",
                name()
            ))
        } else {
            None
        }
    })
}

fn gap_at(x: f64) -> f64 {
    x.abs() * f64::from(f32::EPSILON)
}

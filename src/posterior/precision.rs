//! Judges whether single precision carries a posterior, at points where its chains stand.

use super::compiled::{Compiled, Routine};
use super::kernel::Points;
use crate::Result;
use crate::density::reference::Machine;
use crate::target::{Backend, Kind, Precision};

/// How many chains are checked against f64.
const CHECKED: usize = 32;
/// An error in the log density with this standard deviation moves no mean by more than as many
/// posterior standard deviations, and by far less when it is mere rounding noise.
const MOST_DENSITY_ERROR: f64 = 0.01;
/// The widest gap between neighbouring floats, as a share of a parameter's spread.
const COARSEST_GRID: f64 = 0.02;

/// What single precision gets wrong, if anything.
pub(super) fn fault(compiled: &Compiled, points: &Points) -> Result<Option<String>> {
    let chains = 0..points.log_densities.len().min(CHECKED);
    if !chains.clone().any(|chain| points.is_finite(chain)) {
        return Ok(Some("the log density or its gradient overflows".to_owned()));
    }
    let positions =
        Vec::from_iter(chains.map(|chain| Vec::from_iter(points.of(&points.positions, chain))));
    let in_double = compiled.evaluate(&Backend::Cpu(Precision::F64), &positions)?;
    let mut observer = Machine::new(compiled.program(Routine::Observe).program(), 0);
    let (mut errors, mut observed) = (Vec::new(), Vec::new());
    for ((position, exact), rough) in positions.iter().zip(in_double).zip(&points.log_densities) {
        let mut quantities = vec![0.0; compiled.quantities()];
        // Rounding can carry a point just across a bound.
        if exact.log_density > f64::NEG_INFINITY && observer.run(position, &mut quantities).is_ok()
        {
            errors.push(rough - exact.log_density);
            observed.push(quantities);
        }
    }
    let (_, error) = mean_and_deviation(&errors);
    if error > MOST_DENSITY_ERROR {
        return Ok(Some(format!(
            "differences in the log density are off by {error:.2}"
        )));
    }
    Ok(coarse_coordinate(points).or_else(|| coarse_quantity(compiled, &observed)))
}

/// The gradient's spread is the inverse of a coordinate's spread with the others held fixed,
/// which is the scale that a leapfrog step has to resolve.
fn coarse_coordinate(points: &Points) -> Option<String> {
    let chains = points.log_densities.len();
    let mut axes = points
        .positions
        .chunks_exact(chains)
        .zip(points.gradients.chunks_exact(chains));
    let axis = axes.position(|(positions, gradients)| {
        let mut coarseness: Vec<f64> = positions
            .iter()
            .zip(gradients)
            .map(|(&x, g)| gap_at(x) * g.abs())
            .collect();
        *coarseness
            .select_nth_unstable_by(chains / 2, f64::total_cmp)
            .1
            > COARSEST_GRID
    })?;
    Some(format!(
        "unconstrained coordinate {} is too narrow for its size",
        axis + 1
    ))
}

/// A bound or an offset can make a reported value coarse although its coordinate is fine.
fn coarse_quantity(compiled: &Compiled, observed: &[Vec<f64>]) -> Option<String> {
    let variables = compiled.model.quantities.iter();
    let scalars = variables.flat_map(|variable| (0..variable.size()).map(move |at| (variable, at)));
    scalars.enumerate().find_map(|(column, (variable, at))| {
        let values: Vec<f64> = observed
            .iter()
            .map(|quantities| quantities[column])
            .collect();
        let (mean, deviation) = mean_and_deviation(&values);
        let varies = deviation > 1e-13 * mean.abs();
        // A probability that rounds to 1 is still right as a probability.
        let matters = variable.kind == Kind::Parameter || mean.abs() > 1.0;
        (varies && matters && gap_at(mean) > COARSEST_GRID * deviation).then(|| {
            format!(
                "{} varies by only {deviation:.1e} around {mean:.7e}",
                variable.element_name(at)
            )
        })
    })
}

fn gap_at(x: f64) -> f64 {
    x.abs() * f64::from(f32::EPSILON)
}

pub(super) fn mean_and_deviation(numbers: &[f64]) -> (f64, f64) {
    let count = numbers.len() as f64;
    let mean = numbers.iter().sum::<f64>() / count;
    let squares: f64 = numbers.iter().map(|x| (x - mean).powi(2)).sum();
    (mean, (squares / count).sqrt())
}

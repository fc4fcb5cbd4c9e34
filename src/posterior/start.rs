//! Finds a starting point for each chain.

use super::compiled::Compiled;
use super::kernel::{Kernel, Points};
use crate::density::reference::Machine;
use crate::ensemble::pick_chains;
use crate::rng::{Purpose, Streams};
use crate::{Error, Result};

const ATTEMPTS: u64 = 100;

/// Places the chains uniformly in (−2, 2), as Stan does, and draws again for any at which the
/// density or its gradient is not finite. Later attempts keep closer to zero.
///
/// If no point is finite on the device but one is in f64, the chains stay where they are, and
/// the audit of precision will say so.
pub(super) fn place(
    compiled: &Compiled,
    kernel: &mut dyn Kernel,
    chains: usize,
    streams: Streams,
) -> Result<Points> {
    let mut positions = vec![0.0; compiled.dimension() * chains];
    let mut unplaced: Vec<usize> = (0..chains).collect();
    let mut points = Points::default();
    for attempt in 0..ATTEMPTS {
        let radius = 2.0 / (1 << (attempt / 20)) as f64;
        for &chain in &unplaced {
            let mut stream = streams.chain(Purpose::Start, chain, attempt);
            for x in positions[chain..].iter_mut().step_by(chains) {
                *x = radius * (2.0 * stream.uniform() - 1.0);
            }
        }
        kernel.place(&positions)?;
        points = kernel.points()?;
        unplaced.retain(|&chain| !points.is_finite(chain));
        if unplaced.is_empty() {
            return Ok(points);
        }
    }
    let placed: Vec<usize> = (0..chains)
        .filter(|&chain| points.is_finite(chain))
        .collect();
    if placed.is_empty() {
        let point: Vec<f64> = points.of(&positions, 0).collect();
        return explain(compiled, &point).map_or(Ok(points), |cause| {
            Err(Error::Input(format!(
                "no chain can start: the model rejects all {} points tried, which lie between -2 \
                 and 2 on the unconstrained scale. Check that each parameter is declared with the \
                 bounds of its support. At the last point:\n{cause}",
                chains as u64 * ATTEMPTS
            )))
        });
    }
    let mut ancestors: Vec<usize> = (0..chains).collect();
    for (chain, &ancestor) in unplaced.into_iter().zip(placed.iter().cycle()) {
        ancestors[chain] = ancestor;
    }
    kernel.place(&pick_chains(&positions, chains, &ancestors))?;
    kernel.points()
}

/// What is wrong at a point in f64, if anything.
fn explain(compiled: &Compiled, point: &[f64]) -> Option<String> {
    let model = &compiled.model;
    let log_density = match Machine::new(&model.density, 0).run(point, &mut []) {
        Ok(log_density) => log_density,
        Err(failure) => return Some((model.explain)(&failure)),
    };
    if !log_density.is_finite() {
        return Some(format!(
            "the log density is {log_density}. A variable may be read before it is assigned, or \
             a function given an argument outside its domain"
        ));
    }
    let gradient = compiled.reference(point).gradient;
    let axis = gradient.iter().position(|slope| !slope.is_finite())?;
    Some(format!(
        "the gradient is {} in unconstrained coordinate {}",
        gradient[axis],
        axis + 1
    ))
}

//! Starts some chains at the modes of a density that is written as a mixture.
//!
//! A narrow term far from zero has a tiny basin, which no random start finds. With the other terms
//! left out, its basin is everything.

use super::climb::climb;
use super::peaks::{NEGLIGIBLE, Peaks};
use super::probe::Probe;
use crate::compiled::Compiled;
use crate::start::Start;
use manychain_base::rng::{Purpose, Streams};
use manychain_base::{Error, Result};
use manychain_density::{Model, Program};

/// The climbs on each term.
const STARTS: usize = 4;
/// For each chain that starts at a mode, so many start at random.
const OTHERS: usize = 3;

/// `components` are the model's density with one term of each mixture. It gives `None` unless they
/// lead to several modes that matter.
pub fn at_components(model: &Model, components: Vec<Program>) -> Result<Option<Start>> {
    let (scales, mut summits) = (vec![1.0; model.dimension], Vec::new());
    let start = |nth: usize| {
        let mut stream = Streams::new(0).chain(Purpose::Start, nth, 0);
        Vec::from_iter(scales.iter().map(|_| 4.0 * stream.uniform() - 2.0))
    };
    let starts = Vec::from_iter((0..STARTS).map(start));
    for density in components.into_iter().filter(|_| model.dimension > 0) {
        let component = Model {
            density,
            ..model.clone()
        };
        // The whole model reports any fault of the program.
        let compiled = match Compiled::new(component) {
            Ok(compiled) if compiled.needs_batches().is_none() => compiled,
            Ok(_) | Err(Error::Input(_)) => return Ok(None),
            Err(error) => return Err(error),
        };
        let found = climb(&mut Probe::new(&compiled)?, starts.clone(), &scales)?.into_iter();
        let highest = found.flatten().max_by(|a, b| a.height.total_cmp(&b.height));
        summits.extend(highest.map(|summit| summit.position));
    }
    if summits.len() < 2 {
        return Ok(None);
    }
    let (whole, mut peaks) = (Compiled::new(model.clone())?, Peaks::new(scales, 1.0));
    let mut probe = Probe::new(&whole)?;
    peaks.reach(&mut probe, summits)?;
    // The other chains must be able to start.
    let at_random = probe.at(&starts)?;
    if peaks.all.len() < 2 || at_random.iter().all(Option::is_none) {
        return Ok(None);
    }
    peaks.fit(&mut probe, true)?;
    let masses = Vec::from_iter((0..peaks.all.len()).map(|peak| peaks.log_mass(peak)));
    let floor = masses.iter().copied().fold(f64::MIN, f64::max) - NEGLIGIBLE;
    let mut points = Vec::new();
    for (peak, _) in (peaks.all.iter().zip(masses)).filter(|(_, mass)| *mass > floor) {
        points.push(peak.frame.peak.iter().copied().map(Some).collect());
        points.extend(std::iter::repeat_n(vec![None; model.dimension], OTHERS));
    }
    Ok((points.len() > 1 + OTHERS).then_some(Start::Points(points)))
}

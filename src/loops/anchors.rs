//! From measured loops to the binding profiles and energy scales of the model.

use super::bedpe::Loop;
use super::parameters::{Parameters, check_beads};
use super::region::Region;
use crate::{Error, Result};
use std::collections::HashSet;

/// One bead for every 2 kb, but from 50 to 10,000 beads.
pub fn default_beads(region: &Region) -> usize {
    (region.length() / 2000).clamp(50, 10_000) as usize
}

/// A region's loops, laid on beads.
#[derive(Clone, Debug, PartialEq)]
pub struct Anchors {
    /// Twice the number of distinct pairs of beads that loops join, two or more beads apart.
    pub count: usize,
    /// The weight with which each bead holds a left and a right leg, before smoothing.
    left: Vec<f64>,
    right: Vec<f64>,
}

impl Anchors {
    /// Loops with both ends on one bead are dropped, as are those that leave the region.
    pub fn new(loops: &[Loop], region: &Region, beads: usize) -> Result<Anchors> {
        check_beads(beads)?;
        if region.length() < beads as u64 {
            return Err(Error::Input(format!(
                "the region {region} has fewer base pairs than the {beads} beads"
            )));
        }
        let bead_of = |position: u64| {
            (u128::from(position - region.start) * beads as u128 / u128::from(region.length()))
                as usize
        };
        let (mut left, mut right) = (vec![0.0; beads], vec![0.0; beads]);
        let mut pairs = HashSet::new();
        for each in loops
            .iter()
            .filter(|each| each.anchors.iter().all(|&at| region.contains(at)))
        {
            let [first, second] = each.anchors.map(bead_of);
            if first.abs_diff(second) >= 2 {
                pairs.insert((first.min(second), first.max(second)));
            }
            for (end, bead) in [first, second]
                .into_iter()
                .enumerate()
                .filter(|_| first != second)
            {
                left[bead] += each.weight * each.reverse.map_or(1.0, |reverse| 1.0 - reverse[end]);
                right[bead] += each.weight * each.reverse.map_or(1.0, |reverse| reverse[end]);
            }
        }
        Ok(Anchors {
            count: 2 * pairs.len(),
            left,
            right,
        })
    }

    /// One extruder for each input loop, but no more than one for five beads.
    pub fn default_extruders(&self) -> usize {
        (self.count / 2).min(self.left.len() / 5).max(1)
    }

    /// The model with LoopSage's scales, at which `fold` and `bind` are usually 1.
    pub fn parameters(&self, extruders: usize, fold: f64, bind: f64) -> Result<Parameters> {
        let beads = self.left.len() as f64;
        if bind != 0.0 && self.count == 0 {
            return Err(Error::Input(format!(
                "at {beads} beads no loop of the region spans two beads or more, so there are \
                 no anchors; raise --beads"
            )));
        }
        if bind != 0.0
            && self
                .left
                .iter()
                .chain(&self.right)
                .all(|&weight| weight == 0.0)
        {
            return Err(Error::Input(
                "every loop of the region has weight 0; choose another column with \
                 --weight-column, or give --weight-column 0 for equal weights"
                    .into(),
            ));
        }
        let spacing = beads / extruders as f64;
        Ok(Parameters {
            extruders,
            folding: -fold * spacing / libm::log(spacing),
            binding: -2.0 * bind * beads / self.count.max(1) as f64,
            left: profile(&self.left),
            right: profile(&self.right),
            ..Parameters::default()
        })
    }
}

/// Blurs weights with a Gaussian cut at four σ, repeating the end beads, and scales to mean 1.
fn profile(weights: &[f64]) -> Vec<f64> {
    let beads = weights.len();
    let sigma = (beads as f64 / 300.0).max(1.5);
    let reach = (4.0 * sigma).round() as isize;
    let bell: Vec<(isize, f64)> = (-reach..=reach)
        .map(|offset| {
            (
                offset,
                libm::exp(-0.5 * (offset * offset) as f64 / (sigma * sigma)),
            )
        })
        .collect();
    let blur = |bead: usize| {
        let near = |offset| weights[bead.saturating_add_signed(offset).min(beads - 1)];
        bell.iter()
            .map(|&(offset, height)| height * near(offset))
            .sum()
    };
    let blurred: Vec<f64> = (0..beads).map(blur).collect();
    let mean = blurred.iter().sum::<f64>() / beads as f64;
    let scaled = |&value: &f64| if mean > 0.0 { value / mean } else { 0.0 };
    blurred.iter().map(scaled).collect()
}

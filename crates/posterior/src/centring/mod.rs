//! Chooses, during warm-up, how far each coordinate of a hierarchy is centred.
//!
//! The chains then move in other coordinates than the program's, with a model and a kernel of their
//! own. [`manychain_density::hierarchy`] has the map.

mod describe;
mod fit;
mod joint;

pub use describe::describe;

use crate::compiled::Compiled;
use crate::points::Points;
use fit::{Observation, Site};
use manychain_base::Result;
use manychain_base::variable::{Kind, Variable};
use manychain_density::hierarchy::{
    Coupling, Form, Group, Hierarchy, Likelihood, MAP_OUTPUTS, at_points,
};
use manychain_density::{Model, Program};
use manychain_host::stats::{mean_and_deviation, median};
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// So many pooled points are enough for a fit.
pub const POINTS: usize = 256;
/// Each change compiles the model again, and starts warm-up afresh.
const MAX_CHANGES: u32 = 4;
/// The [distances](fit::distance) that are worth a change. A centred form may hide a funnel that no
/// chain has entered yet. The distance from a fitted form doubles with each change.
const FROM_CENTRED: f64 = 0.5;
const FROM_NON_CENTRED: f64 = 1.0;
const FROM_FITTED: f64 = 0.5;
/// A provisional fit is replaced at this distance, or if the log odds of its degree are off by this.
const FROM_PROVISIONAL: f64 = 0.1;
const ODDS_OF_DEGREE: f64 = 0.2;
/// The map of a joint group makes a gradient 2 to 6 times as dear, so it must gain more. A centred
/// recurrence slows the chains by about the inverse of its degree.
const FROM_BLOCKS: f64 = 3.0;
const FROM_RECURRENCE: f64 = 10.0;
const MAX_RECURRENCE_DEGREE: f64 = 0.25;
/// A small group shows little of its neck, and costs little to map.
const FOR_EACH_CENTRED: f64 = 0.01;
/// Once some group changes, every centred one is mapped, and any other that is this far off.
const ALONG_WITH_OTHERS: f64 = 0.2;
/// A chain whose log density is below the median by this times √dimension has not arrived.
const STRAY: f64 = 5.0;

/// How far warm-up has brought the chains.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Arrival {
    Far,
    /// They are spread about as the posterior is, though some may lag.
    Near,
    Complete,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Change {
    /// A provisional fit is replaced. It needs no proof that it helps, and no new approach.
    Refinement,
    Large,
}

/// The part of a checkpoint that says which coordinates the chains move in.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Centring {
    /// Of the groups that are not as they are written.
    pub fits: Vec<Fit>,
    changes: u32,
    /// Whether some warm-up has considered it.
    pub is_chosen: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fit {
    /// The group's first coordinate.
    pub start: usize,
    #[serde(default)]
    is_joint: bool,
    precisions: Vec<f64>,
    slopes: Vec<f64>,
    #[serde(default)]
    ends: Vec<f64>,
    /// Whether the elements of a joint group have one Q.
    #[serde(default)]
    is_shared: bool,
    /// Whether it is yet to be checked against chains that have arrived.
    #[serde(default)]
    is_provisional: bool,
    /// The mean of 1 − κ at the last points seen: 0 is non-centred, and 1 is centred.
    pub degree: f64,
}

impl Fit {
    fn flat(group: &Group) -> Fit {
        let [precisions, slopes] = group.likelihood_sizes().map(|size| vec![0.0; size]);
        Fit {
            start: group.coordinates.start,
            is_joint: group.joint.is_some(),
            precisions,
            slopes,
            ends: Vec::new(),
            is_shared: false,
            is_provisional: false,
            degree: 0.0,
        }
    }

    fn is_of(&self, group: &Group) -> bool {
        self.start == group.coordinates.start && self.is_joint == group.joint.is_some()
    }

    fn likelihood(&self) -> Likelihood<'_> {
        Likelihood {
            precisions: &self.precisions,
            slopes: &self.slopes,
            ends: &self.ends,
        }
    }

    fn of(fit: Option<&Fit>, element: usize) -> fit::Centring {
        fit.map(|fit| (fit.precisions[element], fit.slopes[element]))
    }
}

impl Centring {
    /// For another run, which may change it as often.
    pub fn inherited(self) -> Centring {
        Centring { changes: 0, ..self }
    }

    /// Counts a change that was tried and given up.
    pub fn count_attempt(&mut self) {
        self.changes += 1;
    }

    fn of(&self, group: &Group) -> Option<&Fit> {
        self.fits.iter().find(|fit| fit.is_of(group))
    }

    pub fn suits(&self, hierarchy: &Hierarchy) -> bool {
        let suited = hierarchy
            .groups
            .iter()
            .filter(|group| (self.of(group)).is_some_and(|fit| group.takes(fit.likelihood())));
        suited.count() == self.fits.len()
    }
}

/// A model in the coordinates of one centring.
#[derive(Clone)]
pub struct Coordinates {
    /// Unless it is the model as it is written, its latent scalars end with the [`MAP_OUTPUTS`].
    pub compiled: Arc<Compiled>,
    pub centring: Centring,
    pub written: Arc<Compiled>,
    pub hierarchy: Arc<Hierarchy>,
    to_written: Option<Program>,
}

impl Coordinates {
    pub fn as_written(written: &Arc<Compiled>, hierarchy: &Arc<Hierarchy>) -> Coordinates {
        Coordinates {
            compiled: written.clone(),
            centring: Centring::default(),
            written: written.clone(),
            hierarchy: hierarchy.clone(),
            to_written: None,
        }
    }

    pub fn may_change(&self) -> bool {
        !self.hierarchy.groups.is_empty() && self.centring.changes < MAX_CHANGES
    }

    /// The same model under a centring that [suits](Centring::suits) it.
    pub fn with(&self, centring: Centring) -> Result<Coordinates> {
        let (written, hierarchy) = (&self.written, &self.hierarchy);
        let mut coordinates = Coordinates::as_written(written, hierarchy);
        if !centring.fits.is_empty() {
            let likelihood = |group| centring.of(group).map(Fit::likelihood);
            let likelihoods = Vec::from_iter(hierarchy.groups.iter().map(likelihood));
            let of_map = Variable {
                shape: vec![MAP_OUTPUTS],
                ..Variable::scalar("map", Kind::Real)
            };
            let model = &written.model;
            coordinates.compiled = Arc::new(Compiled::new(Model {
                density: hierarchy.density(&likelihoods, &model.density),
                observe: hierarchy.outputs(&likelihoods, &model.observe, written.observed()),
                latent: [&model.latent[..], &[of_map]].concat(),
                ..model.clone()
            })?);
            coordinates.to_written = Some(hierarchy.coordinates(&likelihoods));
        }
        coordinates.centring = centring;
        Ok(coordinates)
    }

    /// The program's own coordinates, for a table of positions.
    pub fn to_written(&self, positions: &[f64]) -> Vec<f64> {
        let Some(map) = &self.to_written else {
            return positions.to_vec();
        };
        let dimension = self.written.dimension();
        let mut table = at_points(
            map,
            positions,
            positions.len() / dimension,
            dimension + MAP_OUTPUTS,
        );
        table.truncate(positions.len());
        table
    }

    /// The inverse of [`Coordinates::to_written`].
    pub fn positions(&self, written: &[f64]) -> Vec<f64> {
        let (mut positions, count) = (written.to_vec(), written.len() / self.written.dimension());
        for group in &self.hierarchy.groups {
            let Some(fit) = self.centring.of(group) else {
                continue;
            };
            if let Some(joint) = &group.joint {
                joint::standardise(group, joint, fit, written, count, &mut positions);
                continue;
            }
            for_each_element(group, written, count, |element, sites| {
                let row = &mut positions[(group.coordinates.start + element) * count..];
                for (x, site) in row.iter_mut().zip(sites) {
                    *x = site.standardised(Fit::of(Some(fit), element), *x);
                }
            });
        }
        positions
    }

    /// The same, if they lead back to these points. A recurrence is recognised at one point, and may
    /// have a change point at others.
    pub fn exact_positions(&self, written: &[f64]) -> Option<Vec<f64>> {
        let positions = self.positions(written);
        let is_displaced = |(back, x): (&f64, &f64)| (back - x).abs() > 1e-3 * (1.0 + x.abs());
        let back = self.to_written(&positions);
        (!back.iter().zip(written).any(is_displaced)).then_some(positions)
    }

    /// Whether the other parameters are freer in these coordinates, judged at the same chains `before`
    /// and `after` they moved here. Var(x)·Var(g) is 1 for an independent normal, and more otherwise.
    /// Elements that the data inform only jointly, like the shocks of a time series, fail this. A
    /// centred form needs no proof, since its neck may be out of the chains' sight.
    pub fn eases(&self, before: &Points, after: &Points) -> bool {
        let groups = || {
            self.hierarchy
                .groups
                .iter()
                .filter(|group| self.centring.of(group).is_some())
        };
        // A chain on a wall would outweigh all the others.
        let heights = &before.log_densities;
        let floor =
            median(heights.iter().copied()) - STRAY * (self.written.dimension() as f64).sqrt();
        let deviation = |axis: &[f64]| {
            let kept = axis
                .iter()
                .zip(heights)
                .filter(|(_, height)| **height > floor);
            mean_and_deviation(&Vec::from_iter(kept.map(|(x, _)| *x))).1
        };
        let coupling = |points: &Points| -> f64 {
            let count = points.log_densities.len();
            let axes = points
                .positions
                .chunks(count)
                .zip(points.gradients.chunks(count));
            let others = axes
                .enumerate()
                .filter(|(axis, _)| !groups().any(|group| group.coordinates.contains(axis)));
            others
                .map(|(_, (x, g))| (deviation(x) * deviation(g)).powi(2))
                .sum()
        };
        groups().any(|group| group.form == Form::Centred) || coupling(after) < coupling(before)
    }

    /// A centring that suits these points much better, if there is one. It also brings the present
    /// degrees up to date.
    pub fn improve(&mut self, points: &Points, arrival: Arrival) -> Option<(Centring, Change)> {
        let (written, groups) = (self.to_written(&points.positions), &self.hierarchy.groups);
        let (mut fits, mut change) = (Vec::new(), None);
        let allowed = FROM_FITTED * f64::from(1 << self.centring.changes);
        self.centring.is_chosen = true;
        let is_replaced = |group: &Group| {
            let is_joint =
                |other: &Group| other.coordinates == group.coordinates && other.joint.is_some();
            group.joint.is_none() && groups.iter().any(is_joint)
        };
        for group in groups.iter().filter(|group| !is_replaced(group)) {
            let present = self.centring.fits.iter_mut().find(|fit| fit.is_of(group));
            // Only a centred form, whose neck may trap the chains, is changed while they are far away.
            if group.form == Form::NonCentred && arrival == Arrival::Far {
                fits.extend(present.cloned());
                continue;
            }
            let mut trial = Trial::of(group, present.as_deref(), &written, points);
            let is_plain_and_centred = group.joint.is_none() && group.form == Form::Centred;
            let is_worth_mapping = match group.joint {
                Some(_) => trial.beats_written(group),
                None => is_plain_and_centred || trial.from_written > ALONG_WITH_OTHERS,
            };
            let wanted = match present {
                None => trial.beats_written(group).then_some(Change::Large),
                Some(present) => {
                    present.degree = trial.present_degree;
                    if arrival < Arrival::Complete {
                        None
                    } else if std::mem::take(&mut present.is_provisional) {
                        (!is_worth_mapping || trial.differs_from(present))
                            .then_some(Change::Refinement)
                    } else {
                        (trial.from_present > allowed).then_some(Change::Large)
                    }
                }
            };
            change = change.max(wanted);
            trial.fit.is_provisional = arrival < Arrival::Complete && !is_plain_and_centred;
            fits.extend(is_worth_mapping.then_some(trial.fit));
        }
        let centring = Centring {
            fits,
            changes: self.centring.changes + 1,
            is_chosen: true,
        };
        Some((centring, change?))
    }
}

/// A new fit of a group, and its distances from other forms.
struct Trial {
    fit: Fit,
    from_written: f64,
    from_present: f64,
    present_degree: f64,
}

impl Trial {
    /// Whether a provisional fit was so far off that it is worth another compilation.
    fn differs_from(&self, present: &Fit) -> bool {
        let log_odds = |degree: f64| ((degree + 0.01) / (1.01 - degree)).ln();
        self.from_present > FROM_PROVISIONAL
            || (log_odds(self.fit.degree) - log_odds(self.present_degree)).abs() > ODDS_OF_DEGREE
            || (self.fit.is_shared && !present.is_shared)
    }

    fn beats_written(&self, group: &Group) -> bool {
        let threshold = match (group.form, group.joint.as_ref().map(|joint| joint.coupling)) {
            (Form::Centred, Some(_)) => return self.fit.degree < MAX_RECURRENCE_DEGREE,
            (Form::Centred, None) => {
                FROM_CENTRED.min(FOR_EACH_CENTRED * group.coordinates.len() as f64)
            }
            (Form::NonCentred, None) => FROM_NON_CENTRED,
            (Form::NonCentred, Some(Coupling::Block)) => FROM_BLOCKS,
            (Form::NonCentred, Some(Coupling::Recurrence)) => FROM_RECURRENCE,
        };
        self.from_written > threshold
    }

    /// `written` has the points in the program's own coordinates.
    fn of(group: &Group, present: Option<&Fit>, written: &[f64], points: &Points) -> Trial {
        let (start, count) = (group.coordinates.start, points.log_densities.len());
        if let Some(joint) = &group.joint {
            return joint::trial(group, joint, present, written, points);
        }
        let mut trial = Trial {
            fit: Fit::flat(group),
            from_written: 0.0,
            from_present: 0.0,
            present_degree: 0.0,
        };
        let covered = group.is_covered.iter().filter(|is| **is).count() as f64;
        for_each_element(group, written, count, |element, sites| {
            let (first, present) = ((start + element) * count, Fit::of(present, element));
            let observe = |(nth, &site): (usize, &Site)| Observation {
                site,
                x: written[first + nth],
                gradient: points.gradients[first + nth] / site.map(present).1,
            };
            let seen = Vec::from_iter(sites.iter().enumerate().map(observe));
            let (q, r) = fit::fit(&seen);
            (trial.fit.precisions[element], trial.fit.slopes[element]) = (q, r);
            trial.fit.degree += fit::degree(sites, q) / covered;
            trial.from_written += fit::distance(&seen, [None, Some((q, r))]);
            if let Some((present_q, _)) = present {
                trial.present_degree += fit::degree(sites, present_q) / covered;
                trial.from_present += fit::distance(&seen, [present, Some((q, r))]);
            }
        });
        trial
    }
}

/// Gives each covered element of a group with its sites, at `count` points in the program's own
/// coordinates.
fn for_each_element(
    group: &Group,
    written: &[f64],
    count: usize,
    mut see: impl FnMut(usize, &[Site]),
) {
    let table = group.locations_and_scales(written, count);
    let (locations, scales) = table.split_at(table.len() / 2);
    let rows = locations
        .chunks_exact(count)
        .zip(scales.chunks_exact(count));
    for (element, (locations, scales)) in rows.enumerate().filter(|(at, _)| group.is_covered[*at]) {
        let form = group.form;
        let site = |(&location, &scale)| Site {
            form,
            location,
            scale,
        };
        see(
            element,
            &Vec::from_iter(locations.iter().zip(scales).map(site)),
        );
    }
}

//! Finds the parameters whose scale depends on other parameters, and writes a density in
//! coordinates that undo it.
//!
//! If u has location μ and scale σ, and the rest of the density is about exp(r·u − ½q·u²), then
//! given the other parameters u is about normal. With κ = 1 / (1 + q·σ²), the coordinate z in
//!
//! ```text
//! u = κ·(μ + r·σ²) + |σ|·√κ·z
//! ```
//!
//! is then about standard normal, whatever σ is. q = 0 gives the non-centred form, and a large q
//! the centred one. μ and σ depend only on coordinates that are mapped earlier, so the map is
//! triangular, and exact for any q and r. Elements that are linear in each other are mapped together,
//! as `joint.rs` describes.

mod affine;
mod band;
mod compose;
mod joint;
mod joint_map;
mod joint_sites;
mod sites;
mod slice;

pub use band::Band;
pub use compose::MAP_OUTPUTS;
pub use joint::{Conditional, Coupling, Joint, Prior, State};

use crate::batch::MaskedBatch;
use crate::passes::Variation;
use crate::program::*;
use crate::reference::{Machine, Observer};
use crate::walk::visit;
use sites::Sites;
use std::collections::{BTreeSet, HashMap};
use std::ops::Range;

/// How the program is written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    /// The coordinate is u, and has a location-scale prior.
    Centred,
    /// The coordinate is u / σ: the program multiplies it by σ.
    NonCentred,
}

/// The coordinates of one parameter.
pub struct Group {
    pub coordinates: Range<usize>,
    pub form: Form,
    /// Whether each coordinate has a location and a scale. The others are never mapped.
    pub is_covered: Vec<bool>,
    pub joint: Option<Joint>,
    /// Takes all the coordinates. For each element in turn, it stores the location in the first third
    /// of its output, the scale in the second, and u − μ in the last if later elements read that. A joint
    /// group that is not centred has its coefficients here instead.
    slice: Program,
    /// The density's values of u − μ, with their coordinates. Where σ is tiny, u has lost them to
    /// rounding, and the density would be flat in z.
    deviations: HashMap<Value, Place>,
}

/// q and r, for each coordinate of a group. A joint group has them in the order of its layout, with a row
/// of Q's block in place of q.
#[derive(Clone, Copy, Default)]
pub struct Likelihood<'a> {
    pub precisions: &'a [f64],
    pub slopes: &'a [f64],
    /// Empty, unless each run of a recurrence has one q and its filter is in the steady state, which costs
    /// far less. Then it has a typical last u of each run.
    pub ends: &'a [f64],
}

/// The groups of a density. Each depends only on earlier ones. A parameter may have both a joint group and
/// a plain one, of which at most one is mapped.
#[derive(Default)]
pub struct Hierarchy {
    pub groups: Vec<Group>,
    dimension: usize,
}

impl Hierarchy {
    pub fn of(density: &Program) -> Hierarchy {
        let dimension = density.vector_lengths().0;
        let found = Sites::of(density).groups().into_iter();
        let usable = found.filter_map(|group| group.if_usable(dimension));
        let mut left = Vec::from_iter(usable.map(|group| (group.inputs(), group)));
        let mut groups = Vec::new();
        while !left.is_empty() {
            let waiting = BTreeSet::from_iter(left.iter().map(|(_, one)| one.coordinates.start));
            let is_ready = |(inputs, group): &(BTreeSet<usize>, Group)| {
                (inputs.intersection(&waiting)).all(|&start| start == group.coordinates.start)
            };
            match left.iter().position(is_ready) {
                Some(ready) => groups.push(left.remove(ready).1),
                // Of groups that scale each other, one stays as it is written.
                None => {
                    let rank = |&nth: &usize| {
                        let group = &left[nth].1;
                        (group.form == Form::Centred, group.coordinates.len())
                    };
                    left.remove((0..left.len()).min_by_key(rank).expect("some are left"));
                }
            }
        }
        Hierarchy { groups, dimension }
    }
}

/// A point with no special values.
fn trial_point(dimension: usize) -> Vec<f64> {
    Vec::from_iter((0..dimension).map(|axis| 0.2 + 0.1 * (axis as f64).sin()))
}

/// Whether a run has met a NaN, as it does in an element that is not yet written.
struct MeetsNan(bool);

impl Observer for MeetsNan {
    fn value(&mut self, _: Value, number: f64) {
        self.0 |= number.is_nan();
    }
}

impl Group {
    /// How many precisions and slopes its [`Likelihood`] has.
    pub fn likelihood_sizes(&self) -> [usize; 2] {
        match &self.joint {
            Some(joint) => [joint.block(), 1].map(|each| each * joint.layout.size()),
            None => [self.coordinates.len(); 2],
        }
    }

    pub fn takes(&self, likelihood: Likelihood) -> bool {
        let recurrence =
            (self.joint.as_ref()).filter(|joint| joint.coupling == Coupling::Recurrence);
        [likelihood.precisions.len(), likelihood.slopes.len()] == self.likelihood_sizes()
            && [0, recurrence.map_or(0, |joint| joint.layout.runs)].contains(&likelihood.ends.len())
    }

    /// All chains must map it alike, and no element may read a later one.
    fn if_usable(self, dimension: usize) -> Option<Group> {
        Variation::of(&self.slice)
            .require_lockstep(&self.slice)
            .ok()?;
        let maps_innovations = self.joint.is_some() && self.form == Form::NonCentred;
        if maps_innovations || !self.inputs().contains(&self.coordinates.start) {
            return Some(self);
        }
        let [precisions, slopes] = self.likelihood_sizes().map(|size| vec![0.0; size]);
        let mut alone = Hierarchy {
            groups: vec![self],
            dimension,
        };
        let flat = Likelihood {
            precisions: &precisions,
            slopes: &slopes,
            ends: &[],
        };
        let map = alone.coordinates(&[Some(flat)]).output_only();
        let (mut output, mut meets) = (vec![0.0; dimension + MAP_OUTPUTS], MeetsNan(false));
        Machine::new(&map, 0)
            .run_observed(&trial_point(dimension), &mut output, &mut meets)
            .ok()?;
        alone.groups.pop().filter(|_| !meets.0)
    }

    /// The first coordinate of each parameter that its locations and scales are computed from.
    fn inputs(&self) -> BTreeSet<usize> {
        let mut starts = BTreeSet::new();
        visit(&self.slice.body, &mut |statement| {
            if let Some(place) = self.slice.place_of(statement)
                && let Role::Input(start) = self.slice.array(place.array).role
            {
                starts.insert(start);
            }
        });
        starts
    }

    /// The locations and then the scales, at some points in the program's own coordinates.
    pub fn locations_and_scales(&self, points: &[f64], count: usize) -> Vec<f64> {
        let mut table = at_points(&self.slice, points, count, 3 * self.coordinates.len());
        table.truncate(2 * self.coordinates.len() * count);
        table
    }
}

/// Runs a program without requirements on a `[component][point]` table, and gives such a table.
pub fn at_points(program: &Program, points: &[f64], count: usize, outputs: usize) -> Vec<f64> {
    const LANES: usize = 16;
    let mut batch = MaskedBatch::<LANES>::new(program, false);
    let (mut table, mut output) = (vec![0.0; outputs * count], vec![[0.0; LANES]; outputs]);
    for first in (0..count).step_by(LANES) {
        let lanes = |row: &[f64]| std::array::from_fn(|lane| row[(first + lane).min(count - 1)]);
        let input = Vec::from_iter(points.chunks_exact(count).map(lanes));
        if batch.run(&input, &mut output).is_none() {
            output.fill([f64::NAN; LANES]);
        }
        let present = LANES.min(count - first);
        for (row, lanes) in table.chunks_exact_mut(count).zip(&output) {
            row[first..first + present].copy_from_slice(&lanes[..present]);
        }
    }
    table
}

//! Mean counts over the groups of chains, and the error of anything that follows from them.

use crate::census::{Census, GROUPS};
use crate::extruder::Extruder;
use std::collections::BTreeMap;

/// Arrays of results, by name.
pub type Measures = BTreeMap<&'static str, Vec<f32>>;

/// A census, in a form from which any one group is quickly left out.
pub struct Pool {
    /// Every loop that was seen, in order.
    pub loops: Vec<Extruder>,
    groups: Vec<Group>,
    /// Those of `loops`, and then those of each `[bead][state]`.
    totals: Vec<u64>,
}

struct Group {
    snapshots: u64,
    /// A place in the totals, and this group's part of it.
    counts: Vec<(u32, u64)>,
}

/// What one chain holds on average.
pub struct Means {
    /// For each of [`Pool::loops`].
    pub loops: Vec<f32>,
    /// `[bead][state]`. It is empty without a Potts term.
    pub states: Vec<f32>,
}

/// Results and their standard errors.
pub struct Estimates {
    pub values: Measures,
    pub errors: Measures,
}

impl Pool {
    pub fn new(census: Census) -> Pool {
        let counts =
            Vec::from_iter((0..GROUPS).map(|nth| std::mem::take(&mut *census.group_of(nth))));
        // With the left leg in the high half, keys sort as loops do.
        let all = counts.iter().flat_map(|group| group.loops.keys());
        let mut keys = Vec::from_iter(all.map(|legs| legs.rotate_left(16)));
        keys.sort_unstable();
        keys.dedup();
        let mut totals = vec![0; keys.len() + counts[0].states.len()];
        let mut groups = Vec::new();
        for group in counts.into_iter().filter(|group| group.snapshots > 0) {
            let place = |legs: u32| keys.partition_point(|&key| key < legs.rotate_left(16)) as u32;
            let loops = group
                .loops
                .into_iter()
                .map(|(legs, times)| (place(legs), times));
            let counts = Vec::from_iter(loops.chain((keys.len() as u32..).zip(group.states)));
            counts
                .iter()
                .for_each(|&(place, times)| totals[place as usize] += times);
            groups.push(Group {
                snapshots: group.snapshots,
                counts,
            });
        }
        let loops = keys
            .iter()
            .map(|key| Extruder::unpack(key.rotate_left(16)))
            .collect();
        Pool {
            loops,
            groups,
            totals,
        }
    }

    /// Over all chains.
    pub fn snapshots(&self) -> u64 {
        self.groups.iter().map(|group| group.snapshots).sum()
    }

    pub fn means(&self) -> Means {
        self.means_of(&self.totals, self.snapshots())
    }

    fn means_of(&self, totals: &[u64], snapshots: u64) -> Means {
        let mut loops = Vec::from_iter(
            totals
                .iter()
                .map(|&sum| (sum as f64 / snapshots as f64) as f32),
        );
        let states = loops.split_off(self.loops.len());
        Means { loops, states }
    }

    /// `values` is what `measure` makes of all chains. Its errors come from leaving out each group
    /// in turn, weighted for unequal groups (Busing, Meijer and van der Leeden, 1999).
    pub fn jackknife(
        &self,
        values: Measures,
        measure: impl Fn(&Means) -> Option<Measures>,
    ) -> Option<Estimates> {
        let (mut errors, all) = (values.clone(), self.snapshots());
        let start = if self.groups.len() > 1 { 0.0 } else { f32::NAN };
        errors
            .values_mut()
            .for_each(|variances| variances.fill(start));
        for group in self.groups.iter().filter(|group| group.snapshots < all) {
            let mut totals = self.totals.clone();
            (group.counts.iter()).for_each(|&(place, times)| totals[place as usize] -= times);
            let rest = all - group.snapshots;
            let weight = rest as f32 / group.snapshots as f32 / self.groups.len() as f32;
            let without = measure(&self.means_of(&totals, rest))?;
            for (name, variances) in &mut errors {
                let pairs = values[name].iter().zip(&without[name]);
                for (variance, (whole, part)) in variances.iter_mut().zip(pairs) {
                    *variance += weight * (whole - part).powi(2);
                }
            }
        }
        errors
            .values_mut()
            .flatten()
            .for_each(|variance| *variance = variance.sqrt());
        Some(Estimates { values, errors })
    }
}

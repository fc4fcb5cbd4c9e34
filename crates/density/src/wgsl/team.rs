//! Finds the loops whose trips a *team* of invocations can share, to fill a GPU with few chains.
//!
//! Each member takes some trips, and keeps what they add up in rows of its own. A further dispatch
//! adds those to the chain's. `shaders/team.wgsl` has the part that is not generated.

use crate::program::*;
use crate::walk::visit;
use std::collections::{BTreeMap, BTreeSet};

/// A shorter loop, in iterations, is done sooner than the dispatches that would share it.
pub(super) const SHORTEST: u64 = 256;
/// A member's first rows: its proof, then its target, that sum's error and its rejections.
pub(super) const FIRST_SUM: usize = 4;
const MAX_SUMS: usize = 1 << 14;
const MIN_MEMBERS: u64 = 4;
const MAX_MEMBERS: u64 = 256;
/// The loop iterations of one member: at least the first, and in one dispatch at most the second.
const SHARE: (u64, u64) = (16, 1 << 13);

/// An outermost loop that a team can share.
#[derive(Clone, Copy, Debug)]
pub struct SharedLoop {
    /// Its units.
    pub first: u32,
    pub end: u32,
    pub cost_each: u64,
    /// How many numbers it adds to, besides the target.
    pub sums: u32,
    /// Where `wholes` lists the chain's row for the target, and then for each of those.
    pub table: u32,
}

impl SharedLoop {
    /// The team that pays, if one of at most this size does.
    pub fn members(&self, most: usize) -> Option<u32> {
        let trips = u64::from(self.end - self.first);
        // Each member also clears its own sums, and has them added up.
        let worthwhile = trips * self.cost_each / SHARE.0.max(2 * u64::from(self.sums));
        let members = worthwhile.min(trips).min(MAX_MEMBERS).min(most as u64);
        (members >= MIN_MEMBERS).then_some(members as u32)
    }

    /// The trips of each member in one dispatch. The cut sets the order of the additions, so it
    /// must not follow the device's pace.
    pub fn trips_at_once(&self) -> u32 {
        (SHARE.1 / self.cost_each).max(1) as u32
    }
}

/// If the trips of a loop are independent: the outer arrays that they only add to. Any other
/// array that they change is their own, or has a slice for each trip.
pub(super) fn accumulators(
    program: &Program,
    counter: Value,
    body: &Block,
) -> Option<Vec<ArrayId>> {
    let mut uses = BTreeMap::<ArrayId, Vec<(&Statement, &Place)>>::new();
    let mut own = BTreeSet::new();
    visit(body, &mut |statement| {
        if let Statement::Declare(array, _) = statement {
            own.insert(*array);
        }
        if let Some(place) = program.place_of(statement) {
            uses.entry(place.array)
                .or_default()
                .push((statement, place));
        }
    });
    let (mut found, mut outputs) = (Vec::new(), Vec::new());
    for (array, uses) in uses.into_iter().filter(|(array, _)| !own.contains(array)) {
        let Array {
            role,
            extents,
            strides,
            ..
        } = program.array(array);
        if let Role::Output(start) = *role {
            let span = 1 + extents
                .iter()
                .zip(strides)
                .map(|(n, stride)| n.saturating_sub(1) * stride)
                .sum::<usize>();
            let overlaps = |&(first, end): &(usize, usize)| first < start + span && start < end;
            if span != program.array(array).size() || outputs.iter().any(overlaps) {
                return None;
            }
            outputs.push((start, start + span));
        }
        let is_sliced = (0..extents.len())
            .any(|axis| uses.iter().all(|(_, place)| place.index[axis] == counter));
        if is_sliced
            || uses
                .iter()
                .all(|(statement, _)| matches!(statement, Statement::Let(_)))
        {
            continue;
        }
        if !uses
            .iter()
            .all(|(statement, _)| matches!(statement, Statement::Add(..)))
        {
            return None;
        }
        found.push(array);
    }
    let sums: usize = found.iter().map(|&array| program.array(array).size()).sum();
    (sums <= MAX_SUMS).then_some(found)
}

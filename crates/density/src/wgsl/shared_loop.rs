//! Finds the loops that several threads per chain can share, to fill a GPU with few chains.
//!
//! Each thread takes some trips, and keeps its partial sums in rows of its own. A further dispatch
//! adds those to the chain's. `shaders/shared_loop.wgsl` has the part that is not generated.

use crate::program::*;
use crate::walk::{declared_in, visit};
use std::collections::BTreeMap;

/// A loop of fewer iterations takes less time than the dispatches that would share it.
pub(super) const MIN_COST: u64 = 256;
/// A thread's first rows: its completion flag, its target, that sum's error and its rejections.
pub(super) const FIRST_SUM: usize = 4;
const MAX_SUMS: usize = 1 << 14;
const MIN_THREADS: u64 = 4;
const MAX_THREADS: u64 = 256;
/// The fewest loop iterations that are worth a thread.
const MIN_THREAD_COST: u64 = 16;
/// The most loop iterations of one thread in one dispatch.
const MAX_THREAD_COST: u64 = 1 << 13;

/// An outermost loop that threads can share.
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
    /// The best number of threads per chain, up to `max_threads`. `None` if sharing gains nothing.
    pub fn threads(&self, max_threads: usize) -> Option<u32> {
        let trips = u64::from(self.end - self.first);
        // Each thread also clears its own sums, and has them added up.
        let worthwhile = trips * self.cost_each / MIN_THREAD_COST.max(2 * u64::from(self.sums));
        let limit = MAX_THREADS.min(max_threads as u64);
        let threads = worthwhile.min(trips).min(limit);
        (threads >= MIN_THREADS).then_some(threads as u32)
    }

    /// The trips of each thread in one dispatch. This sets the order of the additions, so it must
    /// not depend on the device's speed.
    pub fn trips_at_once(&self) -> u32 {
        (MAX_THREAD_COST / self.cost_each).max(1) as u32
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
    let own = declared_in(body);
    visit(body, &mut |statement| {
        if let Some(place) = program.place_of(statement) {
            uses.entry(place.array)
                .or_default()
                .push((statement, place));
        }
    });
    let (mut found, mut outputs) = (Vec::new(), Vec::new());
    for (array, uses) in uses.into_iter().filter(|(array, _)| !own.contains(array)) {
        let shape = program.array(array);
        if let Role::Output(start) = shape.role {
            let axes = shape.extents.iter().zip(&shape.strides);
            let last: usize = axes.map(|(n, stride)| n.saturating_sub(1) * stride).sum();
            let span = 1 + last;
            let overlaps = |&(first, end): &(usize, usize)| first < start + span && start < end;
            if span != shape.size() || outputs.iter().any(overlaps) {
                return None;
            }
            outputs.push((start, start + span));
        }
        let is_sliced = (0..shape.extents.len())
            .any(|axis| uses.iter().all(|(_, place)| place.index[axis] == counter));
        let only = |is: fn(&Statement) -> bool| uses.iter().all(|(statement, _)| is(statement));
        if is_sliced || only(|one| matches!(one, Statement::Let(_))) {
            continue;
        }
        if !only(|one| matches!(one, Statement::Add(..))) {
            return None;
        }
        found.push(array);
    }
    let sums: usize = found.iter().map(|&array| program.array(array).size()).sum();
    (sums <= MAX_SUMS).then_some(found)
}

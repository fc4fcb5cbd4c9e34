//! The sampling phase: where its legs end, and when it stops.
//!
//! Every choice here is made at fixed snapshot numbers, from the plan and the draws alone.

use super::driver::Driver;
use super::observer::Phase;
use super::plan::{Length, Plan};
use super::tally::Tally;
use crate::Result;
use crate::ensemble::{Batch, Record};
use crate::store::Stop;

/// The most that the traced snapshots of one batch may take, unless a single one is larger.
const BATCH_BYTES: usize = 16 << 20;

/// The traces make room for this many snapshots at first, and then for twice as many at a time.
/// A very long run that is stopped early has then not thinned what little it has.
const FIRST_ROOM: usize = 1024;

pub fn sample(driver: &mut Driver, tally: &mut Tally, plan: &Plan) -> Result<Stop> {
    let ends = possible_ends(plan.length);
    let middles: Vec<usize> = ends.iter().map(|end| end / 2).collect();
    for &end in &ends {
        driver.expected_snapshots = driver.expected_snapshots.max(end);
        while tally.snapshots() < end {
            let room = (tally.snapshots() + 1).next_power_of_two().max(FIRST_ROOM);
            let until = end.min(room);
            tally.traces.make_room(until);
            if let Some(stop) = stretch(driver, tally, plan.every, until, &middles)? {
                return Ok(stop);
            }
        }
        let Length::Until {
            target_ess, max, ..
        } = plan.length
        else {
            return Ok(Stop::Length);
        };
        if tally.is_enough(target_ess, driver.steps.sampling) {
            return Ok(Stop::Rule);
        }
        let shortfall = tally.least_ess().map_or(1.0, |(_, ess)| target_ess / ess);
        driver.expected_snapshots = ((end as f64 * shortfall) as usize).min(max);
    }
    Ok(Stop::MaxSnapshots)
}

/// The snapshot counts at which the run may end: four in each doubling. Half of each is an
/// earlier one, so knowing the run's middle takes few extra legs.
fn possible_ends(length: Length) -> Vec<usize> {
    let (min, max) = length.range();
    let mut ends = vec![min];
    let mut end = min;
    while end < max {
        let spacing = (1 << end.ilog2() >> 2).max(1);
        end = (end + 1).next_multiple_of(spacing).min(max);
        ends.push(end);
    }
    ends
}

/// Samples until each chain has `until` snapshots. Each batch is digested while the next is
/// made, if the pool has a thread to spare. Returns the reason if it had to stop.
fn stretch(
    driver: &mut Driver,
    tally: &mut Tally,
    every: u64,
    until: usize,
    middles: &[usize],
) -> Result<Option<Stop>> {
    let traces = &tally.traces;
    let traced = traces.chains();
    let snapshot_bytes = 8 * traced * (traces.quantities.len() + traces.statistics.len());
    let most_in_a_batch = (BATCH_BYTES / snapshot_bytes.max(1)).max(1);
    let mut taken = tally.snapshots();
    // Steps taken since the last snapshot.
    let mut lead = 0;
    let mut digest = |batch: Batch| {
        tally.add(&batch);
        if middles.contains(&tally.snapshots()) {
            tally.mark();
        }
    };
    let mut pending = Batch::default();
    let mut stop = None;
    while taken < until {
        stop = driver.must_stop();
        if stop.is_some() {
            break;
        }
        let middle = middles.iter().find(|&&middle| middle > taken);
        let wanted = middle.map_or(until, |&middle| middle.min(until)) - taken;
        let shape = LegShape {
            every,
            lead,
            most_steps: driver.leg_steps(),
            most_snapshots: wanted.min(most_in_a_batch),
        };
        let (steps, interval) = shape.steps_and_interval();
        let record = interval.map(|every| Record { every, traced });
        let (batch, ()) = rayon::join(
            || driver.advance(Phase::Sampling, steps, record),
            || digest(pending),
        );
        pending = batch?;
        taken += pending.snapshots;
        lead = (lead + steps) % every;
    }
    digest(pending);
    Ok(stop)
}

/// What bounds the next leg.
struct LegShape {
    every: u64,
    lead: u64,
    most_steps: u64,
    most_snapshots: usize,
}

impl LegShape {
    /// The leg's steps, and those between its snapshots if it takes any. An interval that is
    /// longer than a leg is covered by several, of which the last takes the snapshot.
    fn steps_and_interval(&self) -> (u64, Option<u64>) {
        let to_next = self.every - self.lead;
        if to_next > self.most_steps {
            (self.most_steps, None)
        } else if self.lead > 0 {
            (to_next, Some(to_next))
        } else {
            let snapshots = (self.most_steps / self.every).min(self.most_snapshots as u64);
            (snapshots * self.every, Some(self.every))
        }
    }
}

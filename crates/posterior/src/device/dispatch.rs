//! Cuts evaluations into dispatches that fit the device's budget and its cap on loops.

use super::Chains;
use super::layout::{Arguments, metric_cost};
use crate::compiled::Routine;
use crate::metric::MAX_DENSE;

use manychain_base::{Error, Result, rng};
use manychain_density::wgsl::{Function, SharedLoop};
use manychain_gpu::Job;

/// The most loop iterations that one invocation may have to take in one dispatch. Each waits for
/// the last, for up to a microsecond, and a display's watchdog allows a second or two.
const MAX_SERIAL_ITERATIONS: u32 = 1 << 18;

impl Chains {
    /// The loop iterations that some dispatch cannot do without, given those of the metric.
    pub(super) fn min_dispatch(&self, metric: u64) -> u64 {
        self.min_window() + self.cost_once(metric) + self.cost_each_run(metric)
    }

    /// The loop iterations that no dispatch may reach.
    pub(super) fn loop_cap(&self) -> u64 {
        // The passes over the axes read memory in order, and are far quicker than a recurrence.
        let own = u64::from(MAX_SERIAL_ITERATIONS) + 64 * self.dimension as u64;
        self.gpu.loop_cap().map_or(own, |cap| own.min(cap.into()))
    }

    pub(super) fn check_loop_cap(&self) -> Result<()> {
        let panels = (self.dimension > MAX_DENSE).then_some(0);
        let needed = self.min_dispatch(metric_cost(self.dimension, panels));
        let (limit, advice) = match self.gpu.loop_cap() {
            _ if needed < self.loop_cap() => return Ok(()),
            _ if self.min_window() >= MAX_SERIAL_ITERATIONS.into() => (
                format!("a card's watchdog may end one of more than {MAX_SERIAL_ITERATIONS}"),
                "",
            ),
            _ => (
                format!(
                    "the driver of {} ends loops after {}",
                    self.gpu.name(),
                    self.loop_cap()
                ),
                ", or a newer driver",
            ),
        };
        Err(Error::TooLarge(format!(
            "this model needs up to {needed} loop iterations in one dispatch, and {limit}. Use \
             --backend cpu{advice}"
        )))
    }

    /// Bounds the loop iterations of a dispatch that come before its first run of a function or
    /// after its last: beginning and ending a trajectory, or taking a snapshot.
    pub fn cost_once(&self, metric: u64) -> u64 {
        let trajectory = 8 * (self.dimension as u64 + 1) + metric;
        trajectory.max(self.observed as u64) + 16
    }

    /// Bounds those around each run.
    fn cost_each_run(&self, metric: u64) -> u64 {
        self.step.loop_cost(self.dimension as u64, metric)
    }

    /// `total` is the number of evaluations in the step.
    pub fn arguments(&self, step: u64, total: u32) -> Arguments {
        Arguments {
            seed: self.purpose.streams.seed_words(),
            step: rng::split(step),
            first_chain: self.purpose.streams.first_chain,
            total,
            rung_chains: (self.chains / self.rungs) as u32,
            metric_size: self.metric_size as u32,
            ..Arguments::default()
        }
    }

    /// Queues an entry point until it has run its function `runs` times. A dispatch holds several
    /// runs if the budget allows, and otherwise one window of one run.
    pub fn queue(
        &mut self,
        entry: &str,
        routine: Routine,
        runs: u32,
        mut arguments: Arguments,
    ) -> Result<()> {
        let (once, each_run) = (
            self.cost_once(self.metric_cost),
            self.cost_each_run(self.metric_cost),
        );
        let function = &self.functions[routine as usize];
        let with_team =
            |shared: &SharedLoop| Some((*shared, shared.members(self.team_places / self.chains)?));
        let teams = Vec::from_iter(function.shared.iter().filter_map(with_team));
        while arguments.done < runs {
            self.interrupt.check()?;
            let next = teams
                .iter()
                .find(|(shared, _)| shared.end > arguments.first);
            if let Some(&(shared, members)) =
                next.filter(|(shared, _)| shared.first == arguments.first)
            {
                let arguments_of_team = Arguments {
                    routine: routine as u32,
                    members,
                    ..arguments
                };
                queue_team(&mut self.job, shared, arguments_of_team)?;
                arguments.first = shared.end;
                continue;
            }
            let budget = u64::from(self.job.budget()).saturating_sub(once);
            // Windows smaller than their own overhead would never let the budget grow.
            let window = function.window(
                arguments.first,
                next.map_or(u32::MAX, |(shared, _)| shared.first),
                budget.saturating_sub(each_run).max(self.min_window()),
            );
            let (cost, is_last) = (window.cost + each_run, window.end == function.units());
            let most = if window.first == 0 && is_last {
                budget / cost
            } else {
                1
            };
            arguments.repeats = most.clamp(1, u64::from(runs - arguments.done)) as u32;
            arguments.end = window.end;
            let total = once + cost * u64::from(arguments.repeats);
            (self.job).queue(entry, &arguments, u32::try_from(total).unwrap_or(u32::MAX))?;
            (arguments.done, arguments.first) = match is_last {
                true => (arguments.done + arguments.repeats, 0),
                false => (arguments.done, window.end),
            };
        }
        Ok(())
    }

    fn min_window(&self) -> u64 {
        self.functions
            .iter()
            .map(Function::min_cost)
            .max()
            .unwrap_or(0)
    }
}

fn queue_team(job: &mut Job, shared: SharedLoop, arguments: Arguments) -> Result<()> {
    let (members, at_once) = (arguments.members, shared.trips_at_once());
    for first in (shared.first..shared.end).step_by((members * at_once) as usize) {
        let end = shared.end.min(first.saturating_add(members * at_once));
        let arguments = Arguments {
            first,
            end,
            table: shared.table,
            ..arguments
        };
        let cost =
            u64::from((end - first).div_ceil(members)) * shared.cost_each + u64::from(shared.sums);
        job.queue_wide(
            "share",
            &arguments,
            u32::try_from(cost).unwrap_or(u32::MAX),
            members,
        )?;
        job.queue_wide("gather", &arguments, members, 1 + shared.sums)?;
    }
    Ok(())
}

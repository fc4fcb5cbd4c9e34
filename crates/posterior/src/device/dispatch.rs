//! Cuts evaluations into dispatches that fit the device's budget and its cap on loops.

use super::DeviceKernel;
use super::layout::{Arguments, metric_cost};
use crate::compiled::Routine;
use crate::metric::MAX_DENSE;
use manychain_base::{Error, Result, rng};
use manychain_density::wgsl::{Function, SharedLoop};
use manychain_gpu::Job;

/// The most loop iterations of one invocation in one dispatch. A dependent iteration takes up to a
/// microsecond, and a display's watchdog allows a second or two.
const MAX_SERIAL_ITERATIONS: u32 = 1 << 18;

impl DeviceKernel {
    /// The loop iterations of the smallest possible dispatch, given those of a metric product.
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
        let rank_blocks = (self.dimension > MAX_DENSE).then_some(0);
        let needed = self.min_dispatch(metric_cost(self.dimension, rank_blocks));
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

    /// Bounds the loop iterations that a dispatch spends once, outside its evaluations: to begin
    /// and end a trajectory, or to take a snapshot.
    pub fn cost_once(&self, metric: u64) -> u64 {
        let trajectory = 8 * (self.dimension as u64 + 1) + metric;
        trajectory.max(self.observed as u64) + 16
    }

    /// Bounds the loop iterations that the transition spends around each evaluation.
    fn cost_each_run(&self, metric: u64) -> u64 {
        self.step.loop_cost(self.dimension as u64, metric)
    }

    /// The uniform for a step. `step` selects its random streams, and the shader reads `total`,
    /// usually the number of evaluations in the step, as `args.total`.
    pub fn arguments(&self, step: u64, total: u32) -> Arguments {
        Arguments {
            seed: self.spec.streams.seed_words(),
            step: rng::split(step),
            first_chain: self.spec.streams.first_chain,
            total,
            rung_chains: (self.chains / self.rungs) as u32,
            metric_size: self.metric_size as u32,
            ..Arguments::default()
        }
    }

    /// Dispatches `entry` until it has evaluated `routine` `runs` times, counted from
    /// `arguments.done`.
    ///
    /// A dispatch holds `args.repeats` whole evaluations if the device's budget allows. Otherwise
    /// it holds the window `args.first..args.end` of one. So the entry point starts an evaluation
    /// when `args.first == 0`, and uses its result when `args.end` is the routine's `_UNITS`
    /// constant.
    pub fn queue(
        &mut self,
        entry: &str,
        routine: Routine,
        runs: u32,
        mut arguments: Arguments,
    ) -> Result<()> {
        let once = self.cost_once(self.metric_cost);
        let each_run = self.cost_each_run(self.metric_cost);
        let function = &self.functions[routine as usize];
        let with_threads = |parallel: &SharedLoop| {
            Some((*parallel, parallel.threads(self.max_threads / self.chains)?))
        };
        let parallel_loops = Vec::from_iter(function.shared.iter().filter_map(with_threads));
        while arguments.done < runs {
            self.interrupt.check()?;
            let is_ahead = |(parallel, _): &&(SharedLoop, u32)| parallel.end > arguments.first;
            let next = parallel_loops.iter().find(is_ahead);
            if let Some(&(parallel, threads)) =
                next.filter(|(parallel, _)| parallel.first == arguments.first)
            {
                let with_loop = Arguments {
                    routine: routine as u32,
                    threads,
                    ..arguments
                };
                queue_parallel_loop(&mut self.job, parallel, with_loop)?;
                arguments.first = parallel.end;
                continue;
            }
            let budget = u64::from(self.job.budget()).saturating_sub(once);
            // Windows smaller than their own overhead would never let the budget grow.
            let window = function.window(
                arguments.first,
                next.map_or(u32::MAX, |(parallel, _)| parallel.first),
                budget.saturating_sub(each_run).max(self.min_window()),
            );
            let (cost, is_last) = (window.cost + each_run, window.end == function.units());
            let max = if window.first == 0 && is_last {
                budget / cost
            } else {
                1
            };
            arguments.repeats = max.clamp(1, u64::from(runs - arguments.done)) as u32;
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
        let costs = self.functions.iter().map(Function::min_cost);
        costs.max().unwrap_or(0)
    }
}

/// Dispatches one loop of the model with `arguments.threads` threads per chain.
fn queue_parallel_loop(job: &mut Job, parallel: SharedLoop, arguments: Arguments) -> Result<()> {
    let (threads, at_once) = (arguments.threads, parallel.trips_at_once());
    for first in (parallel.first..parallel.end).step_by((threads * at_once) as usize) {
        let end = parallel.end.min(first.saturating_add(threads * at_once));
        let arguments = Arguments {
            first,
            end,
            table: parallel.table,
            ..arguments
        };
        let cost = u64::from((end - first).div_ceil(threads)) * parallel.cost_each
            + u64::from(parallel.sums);
        let cost = u32::try_from(cost).unwrap_or(u32::MAX);
        job.queue_wide("share", &arguments, cost, threads)?;
        job.queue_wide("gather", &arguments, threads, 1 + parallel.sums)?;
    }
    Ok(())
}

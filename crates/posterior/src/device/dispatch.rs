//! Packs evaluations into dispatches that fit the device's budget and its cap on loops.

use super::DeviceKernel;
use super::layout::Arguments;
use crate::compiled::Routine;
use crate::kernel::{STREAM_AXES, Steps};
use crate::metric::MAX_DENSE;
use manychain_base::{Error, Result, rng};
use manychain_density::wgsl::{Cost, Function, WideLoop};
use manychain_gpu::{Gpu, WORKGROUP};

/// The most loop iterations of one invocation in one dispatch. A dependent iteration takes up to a
/// microsecond, and a display's watchdog allows a second or two.
pub const MAX_SERIAL_ITERATIONS: u32 = 1 << 18;

/// A bound on the loops in the sampler's own text, each of which may be charged though it is skipped.
const SAMPLER_LOOPS: u64 = 64;

/// The loop iterations that no dispatch may reach.
pub fn loop_cap(gpu: &Gpu) -> u64 {
    gpu.loop_cap()
        .unwrap_or(u32::MAX)
        .min(MAX_SERIAL_ITERATIONS)
        .into()
}

/// The loop iterations of a thread in the parts of a transition.
#[derive(Clone, Copy)]
pub struct Iterations {
    /// One pass over the axes.
    pub pass: u64,
    /// One sum over the workgroup.
    pub sum: u64,
    /// One kick or one drift.
    pub metric: u64,
    /// `begin_proposal`.
    pub proposal: u64,
}

/// One evaluation of the model by every chain.
#[derive(Clone, Copy)]
pub struct Evaluation {
    pub routine: Routine,
    /// The step of the run that it belongs to, and that step's earlier evaluations.
    pub step: usize,
    pub done: u32,
    /// A bound on the transition's loop iterations before it and after it.
    pub iterations: u64,
}

impl DeviceKernel {
    fn threads(&self) -> usize {
        self.functions.layout.threads.workgroup
    }

    /// With so many low-rank blocks, or else a dense metric.
    pub(super) fn iterations_with(&self, rank_blocks: Option<usize>) -> Iterations {
        let (dimension, threads) = (self.programs.dimension, self.threads());
        let (pass, sum) = (
            dimension.div_ceil(threads) as u64 + 1,
            Cost::reduction(threads).iterations,
        );
        let streams = dimension.div_ceil(STREAM_AXES).div_ceil(threads) as u64;
        let metric = match rank_blocks {
            None => pass * (dimension as u64 + 2),
            Some(blocks) => 2 * pass + blocks as u64 * (2 * pass + sum + 1),
        };
        let pairs = dimension.min(STREAM_AXES).div_ceil(2) as u64;
        Iterations {
            pass,
            sum,
            metric: metric + 8,
            proposal: streams * (pairs + 2) + 2 * pass + sum + 1,
        }
    }

    /// What a step may be charged for the loops that it skips.
    pub fn skipped_loops(&self) -> u64 {
        SAMPLER_LOOPS
            + self
                .functions
                .shader
                .functions
                .iter()
                .map(|function| function.loops)
                .sum::<u64>()
    }

    fn snapshot_iterations(&self) -> u64 {
        self.iterations.pass
            + self.programs.observed.div_ceil(self.threads()) as u64
            + self.skipped_loops()
    }

    /// The loop iterations of the smallest possible dispatch.
    pub(super) fn min_dispatch(&self, iterations: Iterations) -> u64 {
        let window = self
            .functions
            .shader
            .functions
            .iter()
            .map(Function::min_iterations)
            .max();
        let around = self
            .step
            .max_iterations(iterations)
            .max(self.snapshot_iterations());
        window
            .unwrap_or(0)
            .saturating_add(around + 2 * self.skipped_loops())
    }

    pub(super) fn check_loop_cap(&self) -> Result<()> {
        let rank_blocks = (self.programs.dimension > MAX_DENSE).then_some(0);
        let (needed, cap) = (
            self.min_dispatch(self.iterations_with(rank_blocks)),
            loop_cap(&self.gpu),
        );
        let (limit, advice) = match needed >= MAX_SERIAL_ITERATIONS.into() {
            _ if needed < cap => return Ok(()),
            true => (
                format!("a card's watchdog may end one of more than {MAX_SERIAL_ITERATIONS}"),
                "",
            ),
            false => (
                format!("the driver of {} ends loops after {cap}", self.gpu.name()),
                ", or a newer driver",
            ),
        };
        Err(Error::TooLarge(format!(
            "this model needs up to {needed} loop iterations in one dispatch, and {limit}. Use \
             --backend cpu{advice}"
        )))
    }

    /// The uniform for a run whose random streams start at step number `first`.
    pub fn arguments(&self, steps: &Steps, first: u64) -> Arguments {
        Arguments {
            first_step: rng::split(first),
            every: steps
                .record
                .map_or(0, |record| record.every.min(u32::MAX.into()) as u32),
            traced: steps.traced() as u32,
            lengths: self.metrics.len() as u32,
            ..self.plain_arguments()
        }
    }

    pub(super) fn plain_arguments(&self) -> Arguments {
        Arguments {
            seed: self.spec.streams.seed_words(),
            first_chain: self.spec.streams.first_chain,
            rung_chains: (self.chains / self.rungs).max(1) as u32,
            metric_size: self.metric_size as u32,
            first_real: self.functions.literals[0],
            first_whole: self.functions.literals[1],
            ..Arguments::default()
        }
    }

    /// Gives the snapshot after a step of so many evaluations, if one is due.
    pub fn snapshots<'s>(
        &self,
        steps: &'s Steps,
    ) -> impl Fn(usize, u32) -> Option<Evaluation> + use<'s> {
        let (routine, iterations) = (Routine::Observe, self.snapshot_iterations());
        move |step, done| {
            steps.snapshot_after(step).map(|_| Evaluation {
                routine,
                step,
                done,
                iterations,
            })
        }
    }

    /// Dispatches `entry` until it has made these evaluations. A dispatch holds as many as the
    /// device's budget allows, and may start or end within one. It ends before a wide loop.
    pub fn queue(
        &mut self,
        entry: &str,
        arguments: Arguments,
        evaluations: impl IntoIterator<Item = Evaluation>,
    ) -> Result<()> {
        let (functions, mut open) = (self.functions.clone(), None::<(Arguments, u64)>);
        let frame = self.skipped_loops();
        for Evaluation {
            routine,
            step,
            done,
            iterations,
        } in evaluations
        {
            let nth = functions.routines.iter().position(|&own| own == routine);
            let function = &functions.shader.functions[nth.expect("the transition has listed it")];
            let (mut unit, units) = (0, function.units());
            while unit < units {
                if let Some(wide) = function.wide_loop_at(unit) {
                    self.queue_wide(wide)?;
                    unit += 1;
                    continue;
                }
                let budget = u64::from(self.job.budget());
                let window =
                    |spent: u64| function.window(unit, budget.saturating_sub(spent + iterations));
                if open.is_some_and(|(_, spent)| {
                    spent + iterations + window(spent).iterations > budget
                }) {
                    self.close(entry, open.take())?;
                }
                let fresh = (
                    Arguments {
                        step: step as u32,
                        done,
                        first: unit,
                        ..arguments
                    },
                    frame,
                );
                let (dispatch, spent) = open.get_or_insert(fresh);
                let window = window(*spent);
                (dispatch.runs, dispatch.end, unit) = (dispatch.runs + 1, window.end, window.end);
                *spent += iterations + window.iterations + 1;
                if unit < units {
                    self.close(entry, open.take())?;
                }
            }
        }
        self.close(entry, open)
    }

    /// Dispatches an entry point that only makes a few passes over the axes.
    pub(super) fn queue_pass(&mut self, entry: &str) -> Result<()> {
        self.close(
            entry,
            Some((
                self.plain_arguments(),
                2 * self.iterations.pass + SAMPLER_LOOPS,
            )),
        )
    }

    fn close(&mut self, entry: &str, dispatch: Option<(Arguments, u64)>) -> Result<()> {
        let Some((arguments, iterations)) = dispatch else {
            return Ok(());
        };
        self.interrupt.check()?;
        let groups = if self.threads() > 1 {
            self.chains
        } else {
            self.chains.div_ceil(WORKGROUP)
        };
        self.job
            .queue_groups(entry, &arguments, clamped(iterations), [groups as u32, 1])
    }

    fn queue_wide(&mut self, wide: &WideLoop) -> Result<()> {
        let &WideLoop {
            threads,
            thread_rows,
            first_row,
            table,
            ..
        } = wide;
        for first in 0..wide.passes {
            self.interrupt.check()?;
            let arguments = Arguments {
                first,
                threads,
                thread_rows,
                first_row,
                table,
                ..self.plain_arguments()
            };
            self.job.queue_wide(
                &wide.entry,
                &arguments,
                clamped(wide.cost.iterations),
                threads,
            )?;
            if wide.sums > 0 {
                self.job.queue_wide(
                    "gather",
                    &arguments,
                    clamped(wide.gather.iterations),
                    wide.sums,
                )?;
            }
        }
        Ok(())
    }
}

fn clamped(iterations: u64) -> u32 {
    iterations.try_into().unwrap_or(u32::MAX)
}

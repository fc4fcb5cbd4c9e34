//! Trajectories whose kicks and drifts use several threads per chain. The shader is
//! `shaders/wide.wgsl`.

use crate::compiled::Routine;
use crate::device::{Arguments, DeviceKernel, Row, ShaderParts};
use crate::metric::{MAX_DENSE, MAX_RANK};
use manychain_base::Result;

/// A metric product with fewer loop iterations than this is faster than a dispatch of its own.
const SHORTEST: u64 = 1024;
const MIN_THREADS: usize = 4;
const MAX_THREADS: usize = 64;
const MIN_AXES_EACH: usize = 8;

/// Each thread's partial sums in the products with a low-rank metric.
const PARTS: Row = Row("PARTS");

enum Update {
    Drift,
    /// By this share of a step.
    Kick(f32),
}

pub fn add_to(parts: &mut ShaderParts, dimension: usize) {
    if max_threads(dimension) > 0 {
        parts.sources.push(manychain_shaders::WIDE);
        parts.rows.push((PARTS, MAX_RANK * max_threads(dimension)));
    }
}

/// The most threads per chain that this dimension can keep busy, or zero.
fn max_threads(dimension: usize) -> usize {
    let threads = (dimension / MIN_AXES_EACH).min(MAX_THREADS);
    threads * usize::from(threads >= MIN_THREADS)
}

/// The threads per chain for the present metric and number of chains, if several are worthwhile.
pub fn threads_per_chain(kernel: &DeviceKernel) -> Option<u32> {
    let threads = max_threads(kernel.dimension).min(kernel.max_threads / kernel.chains);
    (threads >= MIN_THREADS && kernel.metric_cost >= SHORTEST).then_some(threads as u32)
}

pub fn queue_trajectory(kernel: &mut DeviceKernel, arguments: Arguments) -> Result<()> {
    let once = kernel.cost_once(0) as u32;
    kernel.job.queue("wide_begin", &arguments, once)?;
    queue_update(kernel, Update::Kick(0.5), arguments)?;
    for _ in 1..arguments.total {
        queue_drift_and(kernel, "leapfrog", Routine::Gradient, arguments)?;
        queue_update(kernel, Update::Kick(1.0), arguments)?;
    }
    queue_drift_and(
        kernel,
        "last_leapfrog",
        Routine::DensityAndGradient,
        arguments,
    )?;
    queue_update(kernel, Update::Kick(0.5), arguments)?;
    kernel.job.queue("wide_accept", &arguments, once)
}

fn queue_drift_and(
    kernel: &mut DeviceKernel,
    entry: &str,
    routine: Routine,
    mut arguments: Arguments,
) -> Result<()> {
    queue_update(kernel, Update::Drift, arguments)?;
    let function = &kernel.functions[routine as usize];
    if let Some((first, cost)) = function.after_clearing() {
        // An empty window initialises the function's variables.
        let empty = Arguments {
            repeats: 1,
            ..arguments
        };
        kernel.job.queue(entry, &empty, cost as u32)?;
        arguments.first = first;
    }
    kernel.queue(entry, routine, 1, arguments)
}

fn queue_update(kernel: &mut DeviceKernel, update: Update, arguments: Arguments) -> Result<()> {
    let share = match update {
        Update::Drift => 0.0,
        Update::Kick(share) => share,
    };
    let (threads, arguments) = (arguments.threads, Arguments { share, ..arguments });
    let own = (kernel.metric_cost as u32 + kernel.dimension as u32).div_ceil(threads);
    let cost =
        own + kernel.dimension.min(MAX_DENSE) as u32 + kernel.rank_blocks as u32 * (threads + 4);
    if kernel.rank_blocks > 0 {
        kernel
            .job
            .queue_wide("project", &arguments, cost, threads)?;
    }
    kernel
        .job
        .queue_wide("kick_or_drift", &arguments, cost, threads)
}

//! Trajectories whose kicks and drifts a team shares. The host's side of `shaders/wide.wgsl`.

use crate::compiled::Routine;
use crate::device::{Arguments, Chains, Row, ShaderParts};
use crate::metric::{MAX_DENSE, MAX_RANK};
use manychain_base::Result;

/// A product with the metric of fewer loop iterations is done sooner than its own dispatch.
const SHORTEST: u64 = 1024;
const MIN_MEMBERS: usize = 4;
const MAX_MEMBERS: usize = 64;
const MIN_AXES_EACH: usize = 8;

/// Each member's part of the products with a low-rank metric.
const PARTS: Row = Row("PARTS");

enum Push {
    Drift,
    /// By this share of a step.
    Kick(f32),
}

pub fn add_to(parts: &mut ShaderParts, dimension: usize) {
    if max_members(dimension) > 0 {
        parts.sources.push(manychain_shaders::WIDE);
        parts.rows.push((PARTS, MAX_RANK * max_members(dimension)));
    }
}

/// The largest team that so many dimensions can keep busy, or zero.
fn max_members(dimension: usize) -> usize {
    let members = (dimension / MIN_AXES_EACH).min(MAX_MEMBERS);
    members * usize::from(members >= MIN_MEMBERS)
}

/// The team that pays for the present metric and number of chains, if any does.
pub fn team(kernel: &Chains) -> Option<u32> {
    let members = max_members(kernel.dimension).min(kernel.team_places / kernel.chains);
    (members >= MIN_MEMBERS && kernel.metric_cost >= SHORTEST).then_some(members as u32)
}

pub fn queue_trajectory(kernel: &mut Chains, arguments: Arguments) -> Result<()> {
    let once = kernel.cost_once(0) as u32;
    kernel.job.queue("depart", &arguments, once)?;
    queue_push(kernel, Push::Kick(0.5), arguments)?;
    for _ in 1..arguments.total {
        queue_drift_and(kernel, "leapfrog", Routine::Gradient, arguments)?;
        queue_push(kernel, Push::Kick(1.0), arguments)?;
    }
    queue_drift_and(kernel, "conclude", Routine::DensityAndGradient, arguments)?;
    queue_push(kernel, Push::Kick(0.5), arguments)?;
    kernel.job.queue("arrive", &arguments, once)
}

fn queue_drift_and(
    kernel: &mut Chains,
    entry: &str,
    routine: Routine,
    mut arguments: Arguments,
) -> Result<()> {
    queue_push(kernel, Push::Drift, arguments)?;
    let function = &kernel.functions[routine as usize];
    if let Some((first, cost)) = function.after_clearing() {
        // An empty window starts the function's variables.
        let empty = Arguments {
            repeats: 1,
            ..arguments
        };
        kernel.job.queue(entry, &empty, cost as u32)?;
        arguments.first = first;
    }
    kernel.queue(entry, routine, 1, arguments)
}

fn queue_push(kernel: &mut Chains, push: Push, arguments: Arguments) -> Result<()> {
    let share = match push {
        Push::Drift => 0.0,
        Push::Kick(share) => share,
    };
    let (members, arguments) = (arguments.members, Arguments { share, ..arguments });
    let own = (kernel.metric_cost as u32 + kernel.dimension as u32).div_ceil(members);
    let cost = own + kernel.dimension.min(MAX_DENSE) as u32 + kernel.panels as u32 * (members + 4);
    if kernel.panels > 0 {
        kernel
            .job
            .queue_wide("project", &arguments, cost, members)?;
    }
    kernel.job.queue_wide("push", &arguments, cost, members)
}

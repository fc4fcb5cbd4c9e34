//! Trajectories whose kicks and drifts a team shares. The host's side of `shaders/wide.wgsl`.

use super::{Arguments, Chains};
use crate::compiled::Routine;
use crate::metric::MAX_DENSE;
use manychain_base::Result;

/// A product with the metric of fewer loop iterations is done sooner than its own dispatch.
const SHORTEST: u64 = 1024;
const MIN_MEMBERS: usize = 4;
const MAX_MEMBERS: usize = 64;
const MIN_AXES_EACH: usize = 8;
/// A kick that takes no share of a step stands for a drift.
const DRIFT: f32 = 0.0;

/// The largest team that so many dimensions can keep busy, or zero.
pub fn max_members(dimension: usize) -> usize {
    let members = (dimension / MIN_AXES_EACH).min(MAX_MEMBERS);
    members * usize::from(members >= MIN_MEMBERS)
}

impl Chains {
    /// The team that pays for the present metric and number of chains, if any does.
    pub(super) fn wide_team(&self) -> Option<u32> {
        let members = max_members(self.dimension).min(self.team_places / self.chains);
        (members >= MIN_MEMBERS && self.metric_cost >= SHORTEST).then_some(members as u32)
    }

    pub(super) fn queue_wide_trajectory(&mut self, arguments: Arguments) -> Result<()> {
        let once = self.cost_once(0) as u32;
        self.job.queue("depart", &arguments, once)?;
        self.queue_push(0.5, arguments)?;
        for _ in 1..arguments.total {
            self.queue_drift_and("leapfrog", Routine::Gradient, arguments)?;
            self.queue_push(1.0, arguments)?;
        }
        self.queue_drift_and("conclude", Routine::DensityAndGradient, arguments)?;
        self.queue_push(0.5, arguments)?;
        self.job.queue("arrive", &arguments, once)
    }

    fn queue_drift_and(
        &mut self,
        entry: &str,
        routine: Routine,
        mut arguments: Arguments,
    ) -> Result<()> {
        self.queue_push(DRIFT, arguments)?;
        let function = &self.functions[routine as usize];
        if let Some((first, cost)) = function.after_clearing() {
            // An empty window starts the function's variables.
            let empty = Arguments {
                repeats: 1,
                ..arguments
            };
            self.job.queue(entry, &empty, cost as u32)?;
            arguments.first = first;
        }
        self.queue(entry, routine, 1, arguments)
    }

    fn queue_push(&mut self, share: f32, arguments: Arguments) -> Result<()> {
        let (members, arguments) = (arguments.members, Arguments { share, ..arguments });
        let own = (self.metric_cost as u32 + self.dimension as u32).div_ceil(members);
        let cost = own + self.dimension.min(MAX_DENSE) as u32 + self.panels as u32 * (members + 4);
        if self.panels > 0 {
            self.job.queue_wide("project", &arguments, cost, members)?;
        }
        self.job.queue_wide("push", &arguments, cost, members)
    }
}

//! What a run is to do, in steps and temperatures.

#![deny(missing_docs)]

use super::{Options, Resources, limits};
use crate::target::{Backend, Target};
use manychain_base::ensemble::BLOCK;
use manychain_base::{Error, Result};
use serde::{Deserialize, Serialize};

/// Errors come from the spread between independent groups, and fewer would make them noisy.
const MIN_GROUPS: usize = 32;

/// Cooling holds each of at most this many temperatures in turn.
const MAX_COOLING_LEVELS: u64 = 256;

/// The kinds of device that call for different default plans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hardware {
    /// The CPU's own SIMD kernels.
    Cpu,
    /// Shaders that run on the CPU, several times more slowly than its own kernels.
    SoftwareDriver,
    /// A hardware GPU.
    Gpu,
}

impl Hardware {
    /// The kind of this device.
    pub fn of(backend: &Backend) -> Hardware {
        match backend {
            Backend::Cpu(_) => Hardware::Cpu,
            Backend::Gpu(gpu) if gpu.is_software() => Hardware::SoftwareDriver,
            Backend::Gpu(_) => Hardware::Gpu,
        }
    }
}

/// The phases of a run, in their order: cooling, tuning, cloning or placing a ladder, burn-in
/// and sampling.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    /// The default number of chains.
    pub chains: usize,
    /// The temperature, and any cooling to it.
    pub temperature: Temperature,
    /// Steps in which the ensemble tunes itself, after any cooling. It may ask for more.
    pub tuning_steps: u64,
    /// If set, only this many chains cool and tune. Each is then cloned into a group.
    pub clone_from: Option<usize>,
    /// Whether to use parallel tempering.
    pub tempering: Tempering,
    /// The temperatures of the ladder, from the held one upwards. With none, the host places them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rungs: Vec<f64>,
    /// Whether the ensemble looks for modes to jump between, before any ladder is raised. Runs that
    /// were stored without this field did not.
    #[serde(default)]
    pub seeks_modes: bool,
    /// The variables and elements that the verdict covers. With none, it covers all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub judged: Vec<String>,
    /// Unrecorded steps between tuning and sampling.
    pub burn_in_steps: u64,
    /// Steps from one snapshot to the next.
    pub every: u64,
    /// When sampling ends.
    pub length: Length,
    /// Whether the target ages like a glass, so that the answer is the ensemble at the last step.
    pub ages: bool,
}

/// Whether each chain becomes the cold end of a ladder, whose rungs swap states after so many
/// steps. The host chooses the rungs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tempering {
    /// No ladder, and no jumps between modes.
    Never,
    /// If the chains turn out to be in separate modes, between which they cannot jump.
    IfNeeded(u64),
    /// From the end of tuning.
    Always(u64),
}

/// How many snapshots each chain takes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Length {
    /// Exactly this many.
    Fixed(usize),
    /// Until the run has converged, with this ESS for every quantity that varies.
    Until {
        /// The effective sample size to reach.
        target_ess: f64,
        /// The fewest snapshots.
        min: usize,
        /// The most snapshots.
        max: usize,
    },
}

/// The temperatures of a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Temperature {
    /// Where cooling ends, and the rest of the run stays.
    pub held: f64,
    /// `None` starts at the held temperature.
    pub cooling: Option<Cooling>,
}

/// A fall in temperature at the start of a run.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cooling {
    /// The first temperature.
    pub hot: f64,
    /// The steps that it lasts.
    pub steps: u64,
    /// How it falls.
    pub schedule: Schedule,
}

manychain_base::choices! {
    /// How a temperature falls.
    #[derive(Default)]
    pub enum Schedule {
        /// The temperature falls by equal differences
        #[default]
        Linear,
        /// The temperature falls by equal ratios
        Geometric,
    }
}

impl Temperature {
    /// No cooling.
    pub fn constant(held: f64) -> Temperature {
        let cooling = None;
        Temperature { held, cooling }
    }

    /// The steps of cooling, or zero.
    pub fn cooling_steps(&self) -> u64 {
        self.cooling.map_or(0, |cooling| cooling.steps)
    }

    /// The steps and temperature of each level of the cooling, from hot to held.
    pub(super) fn cooling_levels(&self) -> Vec<(u64, f64)> {
        let Some(cooling) = self.cooling else {
            return Vec::new();
        };
        let count = cooling.steps.min(MAX_COOLING_LEVELS);
        let start = |level: u64| level * cooling.steps / count;
        let temperature = |level: u64| {
            let done = level as f64 / (count - 1).max(1) as f64;
            match cooling.schedule {
                Schedule::Linear => cooling.hot * (1.0 - done) + self.held * done,
                // `libm` gives the same bits on every platform.
                Schedule::Geometric => {
                    libm::pow(cooling.hot, 1.0 - done) * libm::pow(self.held, done)
                }
            }
        };
        (0..count)
            .map(|level| (start(level + 1) - start(level), temperature(level)))
            .collect()
    }
}

impl Length {
    /// The fewest and the most snapshots.
    pub fn range(self) -> (usize, usize) {
        match self {
            Length::Fixed(snapshots) => (snapshots, snapshots),
            Length::Until { min, max, .. } => (min.min(max), max),
        }
    }
}

impl Plan {
    /// Sampling alone: at temperature 1, with a snapshot after every step.
    pub fn new(chains: usize, length: Length) -> Plan {
        Plan {
            chains,
            temperature: Temperature::constant(1.0),
            tuning_steps: 0,
            clone_from: None,
            tempering: Tempering::Never,
            rungs: Vec::new(),
            seeks_modes: true,
            judged: Vec::new(),
            burn_in_steps: 0,
            every: 1,
            length,
            ages: false,
        }
    }

    /// The number of independent groups, which is also the number of chains that start.
    pub fn groups(&self) -> usize {
        self.clone_from.unwrap_or(self.chains)
    }

    /// The plan as it will run, and a note if the user's number of chains had to change.
    pub(super) fn resolved(
        mut self,
        options: &Options,
        target: &dyn Target,
    ) -> Result<(Plan, Option<String>)> {
        let chains = options.chains;
        if let Tempering::Always(_) = self.tempering {
            self.chains = self.groups();
            self.clone_from = None;
        }
        let whole_blocks = |count: usize| count.max(MIN_GROUPS).next_multiple_of(BLOCK);
        let asked = chains.unwrap_or(self.chains);
        limits::check_chains(asked)?;
        self.chains = whole_blocks(asked);
        self.clone_from = (self.clone_from)
            .map(|groups| whole_blocks(groups.min(asked)))
            .filter(|&groups| groups < self.chains);
        self.validate()?;
        let note = (chains.is_some() && asked != self.chains).then(|| {
            format!(
                "Running {} chains, not {asked}: they come in blocks of {BLOCK}, and error bars \
                 need at least {MIN_GROUPS}.",
                self.chains
            )
        });
        if let Some(shard) = options.shard {
            self = shard.share_of(self)?;
        }
        self.check_limits(target, options.storage_budget, &options.resources)?;
        Ok((self, note))
    }

    pub(super) fn check_limits(
        &self,
        target: &dyn Target,
        storage_budget: usize,
        resources: &Resources,
    ) -> Result<()> {
        let (min, max) = self.length.range();
        let cooling_steps = self.temperature.cooling_steps();
        let warm_up = cooling_steps as f64 + self.tuning_steps as f64 + self.burn_in_steps as f64;
        let steps = warm_up + max as f64 * self.every as f64;
        limits::check_length(steps, self.min_core_seconds(target))?;
        limits::check_memory(self.chains, min, storage_budget, target, resources)
    }

    pub(super) fn validate(&self) -> Result<()> {
        let refuse = |cause: &str| Err(Error::Input(cause.to_owned()));
        let usable = |temperature: f64| temperature > 0.0 && temperature.is_normal();
        let Temperature { held, cooling } = self.temperature;
        if !usable(held) || cooling.is_some_and(|cooling| !usable(cooling.hot)) {
            return refuse("a temperature must be a positive, finite number");
        }
        if let Tempering::IfNeeded(0) | Tempering::Always(0) = self.tempering {
            return refuse("the interval between swaps must be at least one step");
        }
        if self.every == 0 {
            return refuse("the interval between snapshots must be at least one step");
        }
        if self.length.range().0 == 0 {
            return refuse("the run must take at least one snapshot after its warm-up");
        }
        match self.length {
            Length::Until { target_ess, .. } if !(target_ess > 0.0 && target_ess.is_finite()) => {
                refuse("--target-ess must be a positive, finite number")
            }
            _ => Ok(()),
        }
    }

    /// The steps of all chains together, in a run of so many snapshots.
    pub(super) fn chain_steps(&self, snapshots: usize) -> f64 {
        let before_cloning = self.temperature.cooling_steps() as f64 + self.tuning_steps as f64;
        let after = self.burn_in_steps as f64 + snapshots as f64 * self.every as f64;
        before_cloning * self.groups() as f64 + after * self.chains as f64
    }

    /// A rough time for the shortest run of this plan, on one CPU core.
    pub(super) fn min_core_seconds(&self, target: &dyn Target) -> f64 {
        self.chain_steps(self.length.range().0) * target.step_cost() * 1e-9
    }
}

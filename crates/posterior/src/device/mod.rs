//! Chains on a GPU, one invocation each, or a team for a long loop. The host cuts every step into
//! dispatches that fit the device's budget, and all that passes between them is in buffers.

mod buffers;
mod layout;
mod wide;

use super::Sampler;
use super::compiled::{Compiled, Routine};
use super::kernel::{Failed, Kernel, Points, Purpose, Steps, Tally};
use super::metric::{MAX_DENSE, MAX_RANK, Metric};
use super::reference::Reference;
use buffers::{Buffers, per_chain};
use bytemuck::{Pod, Zeroable};
use layout::{PANEL, Rows, TRAIL, metric_cost};
use manychain_base::{Error, Interrupt, Result, rng};
use manychain_density::wgsl::{Function, SharedLoop};
use manychain_gpu::{self as gpu, Gpu, Job};
use std::sync::Arc;

/// About how many invocations keep a device busy. Fewer chains than that get teams.
const HARDWARE_INVOCATIONS: usize = 1 << 17;
const SOFTWARE_INVOCATIONS: usize = 1 << 8;
/// The most memory that teams take.
const TEAM_NUMBERS: usize = 1 << 23;

/// The most loop iterations that one invocation may have to take in one dispatch. Each waits for
/// the last, for up to a microsecond, and a display's watchdog allows a second or two.
const MAX_SERIAL_ITERATIONS: u32 = 1 << 18;

/// The uniform of `shaders/posterior.wgsl`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Arguments {
    seed: [u32; 2],
    step: [u32; 2],
    first_chain: u32,
    first: u32,
    end: u32,
    repeats: u32,
    done: u32,
    total: u32,
    snapshot: u32,
    traced: u32,
    rung_chains: u32,
    metric_size: u32,
    members: u32,
    routine: u32,
    table: u32,
    share: f32,
}

pub(super) struct Chains {
    gpu: Arc<Gpu>,
    kernel: gpu::Kernel,
    functions: Vec<Function>,
    purpose: Purpose,
    dimension: usize,
    quantities: usize,
    /// The quantities and the latent scalars.
    observed: usize,
    statistics: usize,
    rows: Rows,
    /// The members that the teams of all chains may have together.
    team_places: usize,
    rungs: usize,
    /// The numbers in the largest metric, and the loop iterations in applying any.
    metric_size: usize,
    metric_cost: u64,
    /// The most panels of any metric.
    panels: usize,
    chains: usize,
    job: Job,
    buffers: Buffers,
    interrupt: Interrupt,
}

impl Chains {
    /// Makes room for `max_chains` at once, so that a job too large is refused before it starts.
    pub fn new(
        gpu: &Arc<Gpu>,
        compiled: &Compiled,
        purpose: Purpose,
        max_chains: usize,
    ) -> Result<Chains> {
        let shader = compiled.shader();
        let (dimension, quantities) = (compiled.dimension(), compiled.quantities());
        let rows = Rows::new(dimension, purpose);
        let sizes = [shader.rows, rows.count(), 4 * quantities];
        let full = if gpu.is_software() {
            SOFTWARE_INVOCATIONS
        } else {
            HARDWARE_INVOCATIONS
        };
        let team_places = full.min(TEAM_NUMBERS / shader.member_rows.max(1));
        let spare = team_places * shader.member_rows;
        let [work, state, moments] = per_chain(gpu, sizes, spare, max_chains)?;
        let buffers = Buffers {
            capacity: max_chains,
            rows: sizes,
            spare,
            work,
            reals: gpu.upload("the data", &shader.reals)?,
            wholes: gpu.upload("the data's indices", &shader.wholes)?,
            state,
            metrics: gpu.zeroed("the metric", 0)?,
            moments,
            draws: gpu.zeroed("the draws", 0)?,
        };
        let kernel = gpu.compile(
            "the sampler",
            &(rows.source(purpose, quantities, compiled.observed()) + &density_source(&shader)),
        )?;
        let chains = Chains {
            gpu: gpu.clone(),
            job: buffers.bind(&kernel, max_chains)?,
            kernel,
            functions: shader.functions,
            purpose,
            dimension,
            quantities,
            observed: compiled.observed(),
            statistics: purpose.sampler.statistics().len(),
            rows,
            team_places,
            rungs: 1,
            metric_size: 0,
            metric_cost: 0,
            panels: 0,
            chains: max_chains,
            buffers,
            interrupt: compiled.model.density.interrupt.clone(),
        };
        chains.check_loop_cap()?;
        Ok(chains)
    }

    /// The loop iterations that some dispatch cannot do without, given those of the metric.
    fn min_dispatch(&self, metric: u64) -> u64 {
        self.min_window() + self.cost_once(metric) + self.cost_each_run(metric)
    }

    /// The loop iterations that no dispatch may reach.
    fn loop_cap(&self) -> u64 {
        // The passes over the axes read memory in order, and are far quicker than a recurrence.
        let own = u64::from(MAX_SERIAL_ITERATIONS) + 64 * self.dimension as u64;
        self.gpu.loop_cap().map_or(own, |cap| own.min(cap.into()))
    }

    fn check_loop_cap(&self) -> Result<()> {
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
        Err(Error::Input(format!(
            "this model needs up to {needed} loop iterations in one dispatch, and {limit}. Use \
             --backend cpu{advice}"
        )))
    }

    /// Bounds the loop iterations of a dispatch that come before its first run of a function or
    /// after its last: beginning and ending a trajectory, or taking a snapshot.
    fn cost_once(&self, metric: u64) -> u64 {
        let trajectory = 8 * (self.dimension as u64 + 1) + metric;
        trajectory.max(self.observed as u64) + 16
    }

    /// Bounds those around each run: a drift and a kick, a whole proposal, or a leaf of a tree.
    fn cost_each_run(&self, metric: u64) -> u64 {
        let pass = self.dimension as u64 + 2;
        match self.purpose.sampler {
            Sampler::Hmc => 2 * metric,
            Sampler::Metropolis => metric + 5 * pass,
            Sampler::Nuts => 3 * metric + (25 + u64::from(self.purpose.max_depth)) * (pass + 1),
        }
    }

    fn arguments(&self, step: u64, total: u32) -> Arguments {
        Arguments {
            seed: self.purpose.streams.seed_words(),
            step: rng::split(step),
            first_chain: self.purpose.streams.first_chain,
            total,
            rung_chains: (self.chains / self.rungs) as u32,
            metric_size: self.metric_size as u32,
            ..Arguments::zeroed()
        }
    }

    /// Queues an entry point until it has run its function `runs` times. A dispatch holds several
    /// runs if the budget allows, and otherwise one window of one run.
    fn queue(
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

    /// Grows trees until every chain has taken so many transitions. `lengths` suggests how long
    /// they will be.
    fn grow_trail(&mut self, first: u64, lengths: &[u32]) -> Result<()> {
        let (mut arguments, count) = (
            self.arguments(first, lengths.len() as u32),
            lengths.len() as f64,
        );
        let mut leaves = lengths.iter().sum::<u32>();
        loop {
            self.queue(
                "grow",
                Routine::DensityAndGradient,
                arguments.done + leaves,
                arguments,
            )?;
            arguments.done += leaves;
            let slowest = self.read_rows("DONE", 1)?.into_iter().fold(count, f64::min);
            if slowest == count {
                return Ok(());
            }
            leaves =
                (f64::from(arguments.done) * (count - slowest) / (slowest + 1.0)).ceil() as u32;
            leaves = leaves.min(arguments.done);
        }
    }

    fn queue_step(&mut self, steps: &Steps, nth: usize) -> Result<()> {
        let (step, length) = (steps.first + nth as u64, steps.lengths[nth]);
        match steps.transition {
            Sampler::Nuts => {
                if nth.is_multiple_of(TRAIL) {
                    self.grow_trail(
                        step,
                        &steps.lengths[nth..steps.lengths.len().min(nth + TRAIL)],
                    )?;
                }
                let arguments = Arguments {
                    done: (nth % TRAIL) as u32,
                    ..self.arguments(0, 1)
                };
                self.job
                    .queue("replay", &arguments, self.dimension as u32 + 16)
            }
            Sampler::Hmc => {
                let arguments = self.arguments(step, length);
                if let Some(members) = self.wide_team() {
                    return self.queue_wide_trajectory(Arguments {
                        members,
                        ..arguments
                    });
                }
                self.queue("leapfrog", Routine::Gradient, length - 1, arguments)?;
                self.queue("conclude", Routine::DensityAndGradient, 1, arguments)
            }
            Sampler::Metropolis => {
                let arguments = self.arguments(step * u64::from(length), length + 1);
                self.queue("walk", Routine::Density, length + 1, arguments)
            }
        }
    }

    fn evaluate(&mut self) -> Result<()> {
        self.queue(
            "evaluate",
            Routine::DensityAndGradient,
            1,
            self.arguments(0, 1),
        )
    }

    /// Binds the buffers afresh, once the work on the old ones is proven.
    fn rebind(&mut self) -> Result<()> {
        self.job.finish()?;
        self.job = self.buffers.bind(&self.kernel, self.chains)?;
        Ok(())
    }

    fn write_rows(&mut self, first: &str, numbers: impl Iterator<Item = f64>) -> Result<()> {
        let numbers: Vec<f32> = numbers.map(|x| x as f32).collect();
        (self.job).write_at(
            &self.buffers.state,
            self.rows.of(first) * self.chains,
            &numbers,
        )
    }

    /// Takes each chain's count of failures, and reads their points if there are any.
    fn failures(&mut self, counts: &[f64]) -> Result<Vec<Failed>> {
        if counts.iter().all(|&count| count == 0.0) {
            return Ok(Vec::new());
        }
        let points = self.read_rows("FAILED_POINT", self.dimension)?;
        let failed = |chain: usize| Failed {
            chain,
            count: counts[chain],
            point: points[chain..]
                .iter()
                .step_by(self.chains)
                .copied()
                .collect(),
        };
        Ok((0..self.chains)
            .filter(|&chain| counts[chain] > 0.0)
            .map(failed)
            .collect())
    }

    fn read_rows(&mut self, first: &str, rows: usize) -> Result<Vec<f64>> {
        let first_row = self.rows.of(first);
        let part = first_row * self.chains..(first_row + rows) * self.chains;
        Ok(widen(self.job.read_part(&self.buffers.state, part)?))
    }
}

/// A model's generated functions, with the shaders that they call.
pub fn density_source(shader: &manychain_density::wgsl::Shader) -> String {
    use manychain_shaders::{DENSITY, NONFINITE, TEAM};
    let team = if shader.member_rows > 0 { TEAM } else { "" };
    [NONFINITE, DENSITY, team, &shader.source].concat()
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

fn widen(numbers: Vec<f32>) -> Vec<f64> {
    numbers.into_iter().map(f64::from).collect()
}

impl Kernel for Chains {
    fn place(&mut self, positions: &[f64]) -> Result<()> {
        let chains = positions.len() / self.dimension;
        if chains > self.buffers.capacity {
            let (rows, spare) = (self.buffers.rows, self.buffers.spare);
            let Buffers {
                work,
                state,
                moments,
                ..
            } = &mut self.buffers;
            [*work, *state, *moments] = per_chain(&self.gpu, rows, spare, chains)?;
            self.buffers.capacity = chains;
        }
        if chains != self.chains {
            self.chains = chains;
            self.rebind()?;
        }
        self.write_rows("POSITION", positions.iter().copied())?;
        self.evaluate()
    }

    fn points(&mut self) -> Result<Points> {
        if self.purpose.sampler == Sampler::Metropolis {
            self.evaluate()?;
        }
        let table = self.read_rows("LOG_DENSITY", 2 + 2 * self.dimension)?;
        let (large, rest) = table.split_at(self.chains);
        let (small, rest) = rest.split_at(self.chains);
        let (positions, gradients) = rest.split_at(self.dimension * self.chains);
        // An infinite sum leaves NaN in its error term.
        let add = |(large, small): (&f64, &f64)| {
            if large.is_finite() {
                large + small
            } else {
                *large
            }
        };
        Ok(Points {
            positions: positions.to_vec(),
            gradients: gradients.to_vec(),
            log_densities: large.iter().zip(small).map(add).collect(),
        })
    }

    fn set_metrics(&mut self, metrics: &[&Metric], reference: Option<&Reference>) -> Result<()> {
        let panels = metrics.iter().map(|metric| match metric {
            Metric::Dense(_) => None,
            Metric::LowRank { pairs, .. } => Some(pairs.len().div_ceil(PANEL)),
        });
        self.panels = panels.clone().flatten().max().unwrap_or(0);
        let costs = panels.map(|panels| metric_cost(self.dimension, panels));
        self.metric_cost = costs.max().unwrap_or(0);
        let packed = Vec::from_iter(metrics.iter().map(|metric| layout::packed(metric)));
        (self.rungs, self.metric_size) = (
            metrics.len(),
            packed.iter().map(Vec::len).max().unwrap_or(0),
        );
        let mut numbers = vec![0.0; 2 * self.dimension];
        if let Some(Reference { means, deviations }) = reference {
            numbers = means
                .iter()
                .copied()
                .chain(deviations.iter().map(|sd| sd.powi(-2)))
                .collect();
        }
        for mut metric in packed {
            metric.resize(self.metric_size, 0.0);
            numbers.extend(metric);
        }
        if numbers.len() > self.buffers.metrics.len() {
            self.buffers.metrics = self.gpu.zeroed("the metric", numbers.len())?;
            self.rebind()?;
        }
        let numbers = Vec::from_iter(numbers.into_iter().map(|x| x as f32));
        self.job.write(&self.buffers.metrics, &numbers)
    }

    fn max_rank(&self) -> usize {
        let cap = self.loop_cap();
        let fits =
            |panels: &usize| self.min_dispatch(metric_cost(self.dimension, Some(*panels))) < cap;
        PANEL * (0..=MAX_RANK / PANEL).rfind(fits).unwrap_or(0)
    }

    fn run(&mut self, steps: &Steps) -> Result<Tally> {
        let drawn = steps.snapshots() * (self.observed + self.statistics) * steps.traced();
        if drawn > self.buffers.draws.len() {
            self.buffers.draws = self.gpu.zeroed("the draws of one segment", drawn)?;
            self.rebind()?;
        }
        let sums = std::iter::repeat_n(0.0, 5 * self.chains);
        let settings = steps
            .betas
            .iter()
            .chain(steps.pulls)
            .chain(steps.step_sizes)
            .copied();
        self.write_rows("BETA", settings.chain(sums))?;
        for nth in 0..steps.lengths.len() {
            self.queue_step(steps, nth)?;
            if let Some(snapshot) = steps.snapshot_after(nth) {
                let arguments = Arguments {
                    snapshot: snapshot as u32,
                    traced: steps.traced() as u32,
                    ..self.arguments(0, 1)
                };
                self.queue("record", Routine::Observe, 1, arguments)?;
            }
        }
        let sums = self.read_rows("ACCEPTANCE_SUM", 5)?;
        let failures = match steps.locates_failures {
            true => self.failures(&sums[4 * self.chains..])?,
            false => Vec::new(),
        };
        let sum = |row: usize| &sums[row * self.chains..][..self.chains];
        let moments = 4 * self.quantities * self.chains * steps.snapshots().min(1);
        Ok(Tally {
            acceptance: sum(0).to_vec(),
            divergences: sum(1).to_vec(),
            failures,
            leapfrog_steps: sum(2).iter().sum::<f64>() as u64,
            deepest_trees: sum(3).iter().sum::<f64>() as u64,
            moments: widen(self.job.read_part(&self.buffers.moments, 0..moments)?),
            draws: widen(self.job.read_part(&self.buffers.draws, 0..drawn)?),
        })
    }
}

//! The ensemble of a posterior: a kernel on some device, and the tuning that steers it.

mod problems;

use crate::audit::{Auditor, Walls, stop_if_fatal};
use crate::compiled::{Compiled, Routine};
use crate::kernel::{Kernel, Steps, Tally};
use crate::points::Points;
use crate::reference::Reference;
use crate::start::{self, Start};
use crate::statistic;
use crate::transition::{self, Transition};
use crate::tuning::{FIRST_STEP_SIZE, Rules, Step, Tuning};
use manychain_base::ensemble::{
    Batch, Ensemble, Problem, Segment, State, Work, add_rejections, pick_chains,
};
use manychain_base::rng::{self, Streams};
use manychain_base::variable::Precision;
use manychain_base::{Error, Result};
use manychain_host::target::Backend;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Draws from the reference law take their streams from here on, clear of the starting points'.
const FRESH_DRAWS: u64 = 1 << 62;

pub struct Chains {
    compiled: Arc<Compiled>,
    transition: Arc<dyn Transition>,
    rules: Rules,
    streams: Streams,
    kernel: Box<dyn Kernel>,
    auditor: Auditor,
    is_single_precision: bool,
    step: u64,
    memory: Memory,
    /// Each chain's own, which it uses on its approach.
    step_sizes: Vec<f64>,
    /// Where the chains stand, if that has been read since they last moved.
    points: Option<Arc<Points>>,
}

/// What the chains share, and keep in a saved state.
#[derive(Serialize, Deserialize)]
struct Memory {
    tuning: Tuning,
    /// The transitions since tuning ended, and those of them that a limit cut short.
    trees: u64,
    deepest_trees: u64,
    /// Proposals of high density at which only single precision failed.
    #[serde(default)]
    single_failures: f64,
}

impl Chains {
    pub fn start(
        compiled: &Arc<Compiled>,
        transition: &Arc<dyn Transition>,
        mut rules: Rules,
        start: &Start,
        backend: &Backend,
        chains: usize,
        streams: Streams,
    ) -> Result<Chains> {
        let mut kernel =
            transition::kernel(transition.clone(), compiled, backend, streams, chains)?;
        rules.costs.max_rank = kernel.max_rank();
        let points = start::place(compiled, start, kernel.as_mut(), chains, streams)?;
        let mut ensemble = Chains {
            compiled: compiled.clone(),
            transition: transition.clone(),
            rules,
            streams,
            kernel,
            auditor: Auditor::new(compiled.clone()),
            is_single_precision: !matches!(backend, Backend::Cpu(Precision::F64)),
            step: 0,
            memory: Memory {
                tuning: Tuning::new(&rules, &points),
                trees: 0,
                deepest_trees: 0,
                single_failures: 0.0,
            },
            points: None,
            step_sizes: vec![FIRST_STEP_SIZE; chains],
        };
        ensemble.send_metrics()?;
        Ok(ensemble)
    }

    fn points(&mut self) -> Result<Arc<Points>> {
        let points = match self.points.take() {
            Some(points) => points,
            None => Arc::new(self.kernel.points()?),
        };
        Ok(self.points.insert(points).clone())
    }

    fn place(&mut self, positions: &[f64]) -> Result<()> {
        self.points = None;
        self.kernel.place(positions)
    }

    fn send_metrics(&mut self) -> Result<()> {
        let tuning = &self.memory.tuning;
        self.kernel
            .set_metrics(&tuning.metrics(), tuning.reference.as_ref())
    }

    /// Runs the steps of `segment` at the present tuning.
    fn run(&mut self, segment: &Segment, is_tuning: bool) -> Result<(Tally, Work)> {
        let tuning = &self.memory.tuning;
        let average = tuning.average_length();
        let length = |step| {
            self.transition
                .length(average, self.streams.whole_run(step).uniform())
        };
        let lengths: Vec<u32> = (self.step..self.step + segment.steps).map(length).collect();
        let pull = |beta: &f64| {
            tuning
                .reference
                .as_ref()
                .map_or(0.0, |_| 1.0 - beta / segment.betas[0])
        };
        let steps = Steps {
            first: self.step,
            is_tuning,
            lengths: &lengths,
            betas: segment.betas,
            pulls: &Vec::from_iter(segment.betas.iter().map(pull)),
            step_sizes: &tuning
                .step_sizes(&self.step_sizes, self.transition.shares_length(is_tuning)),
            record: segment.record,
            locates_failures: self.compiled.can_abort() || !tuning.is_approaching(),
        };
        let tally = self.kernel.run(&steps)?;
        let work = self.transition.work(&steps, &tally);
        (self.step, self.points) = (self.step + segment.steps, None);
        self.memory.trees += steps.transitions();
        self.memory.deepest_trees += tally.deepest_trees;
        Ok((tally, work))
    }

    /// How many chains sample the target itself. They come first.
    fn cold_chains(&self) -> usize {
        self.chains() / self.memory.tuning.rungs()
    }

    /// Examines the failed proposals of the coldest chains. One that ends the run is an error.
    fn examine(&mut self, tally: &Tally) -> Result<Walls> {
        let cold = self.cold_chains();
        let failed = &tally.failures[..tally.failures.partition_point(|one| one.chain < cold)];
        for one in failed {
            stop_if_fatal(&self.compiled, &one.point)?;
        }
        if failed.is_empty() || self.memory.tuning.is_approaching() {
            return Ok(Walls::default());
        }
        let points = self.points()?;
        let walls = self.auditor.walls(failed, &points)?;
        self.memory.single_failures += walls.in_single_precision;
        Ok(walls)
    }

    fn learn(&mut self, tally: &Tally, walls: f64) -> Result<()> {
        let pools = self.memory.tuning.count_step();
        let points = pools.then(|| self.points()).transpose()?;
        let mut stream = self.streams.chain(rng::Purpose::Shared, 0, self.step);
        let step = Step {
            tally,
            walls: walls.min(tally.divergences.iter().sum()),
            points: points.as_deref(),
        };
        let errors = |points: &Points| self.auditor.errors(points);
        let tuning = &mut self.memory.tuning;
        let lesson = tuning.learn(&self.rules, step, &mut self.step_sizes, &mut stream, errors)?;
        (self.memory.trees, self.memory.deepest_trees) = (0, 0);
        if lesson.has_new_metrics {
            self.send_metrics()?;
        }
        let Some(points) = points.filter(|_| !lesson.replacements.is_empty()) else {
            return Ok(());
        };
        let mut ancestors: Vec<usize> = (0..self.chains()).collect();
        let mut settled = Vec::new();
        for one in lesson.replacements {
            ancestors[one.chain] = one.ancestor;
            settled.extend(one.had_settled.then(|| points.position(one.chain)));
        }
        self.memory.tuning.replaced += self.auditor.count_local_modes(settled)?;
        self.rebuild(&ancestors)
    }

    /// Puts a kernel's snapshots in the host's terms, with the density's constant restored.
    fn unpack(&self, segment: &Segment, tally: &Tally) -> Batch {
        let mut batch = Batch::default();
        let Some(record) = segment
            .record
            .filter(|record| segment.steps >= record.every)
        else {
            return batch;
        };
        batch.snapshots = (segment.steps / record.every) as usize;
        let part =
            |nth: usize| &tally.moments[nth * tally.moments.len() / 4..][..tally.moments.len() / 4];
        batch.means = part(0)
            .iter()
            .zip(part(1))
            .map(|(first, rest)| first + rest)
            .collect();
        (batch.squares, batch.last) = (part(2).to_vec(), part(3).to_vec());

        let listed = self.transition.profile().statistics;
        let traced = record.traced.min(self.chains());
        let constant = self.compiled.constant(Routine::Density);
        for snapshot in tally
            .draws
            .chunks((tally.draws.len() / batch.snapshots).max(1))
        {
            let (quantities, statistics) = snapshot.split_at(self.compiled.observed() * traced);
            batch.draws.extend_from_slice(quantities);
            for (&own, row) in listed.iter().zip(statistics.chunks_exact(traced)) {
                let (shift, tempered_shift) = match own {
                    statistic::LOG_DENSITY => (constant, 0.0),
                    statistic::ENERGY => (0.0, -constant),
                    _ => (0.0, 0.0),
                };
                (batch.statistics).extend(
                    row.iter()
                        .zip(segment.betas)
                        .map(|(x, beta)| x + shift + beta * tempered_shift),
                );
            }
        }
        batch
    }
}

impl Ensemble for Chains {
    fn chains(&self) -> usize {
        self.step_sizes.len()
    }

    /// A segment that records is never tuned, so its snapshots come from one fixed transition.
    fn advance(&mut self, segment: &Segment) -> Result<Batch> {
        if self.memory.tuning.place_rungs(segment.betas) {
            self.send_metrics()?;
        }
        let mut batch = Batch {
            acceptance: vec![0.0; self.chains()],
            ..Batch::default()
        };
        let (end, cold) = (self.step + segment.steps, self.cold_chains());
        while self.step < end {
            let is_tuning = self.tuning_left() > 0 && segment.record.is_none();
            // A kernel locates one failure of each chain, and one that ends the run must be seen.
            let steps = match is_tuning || self.compiled.can_abort() {
                true => segment.record.map_or(1, |record| record.every),
                false => end - self.step,
            };
            let piece = Segment { steps, ..*segment };
            let (tally, work) = self.run(&piece, is_tuning)?;
            batch.work += work;
            batch.divergences += tally.divergences[..cold].iter().sum::<f64>() as u64;
            for (mean, sum) in batch.acceptance.iter_mut().zip(&tally.acceptance) {
                *mean += sum / segment.steps as f64;
            }
            batch.append(self.unpack(&piece, &tally));
            let walls = self.examine(&tally)?;
            if is_tuning {
                self.learn(&tally, walls.count())?;
            } else {
                add_rejections(&mut batch.rejections, &walls.explain(&self.compiled)?);
            }
        }
        Ok(batch)
    }

    /// On a ladder, q·exp(−β·energy) is π^β·q^w.
    fn energies(&mut self) -> Result<Vec<f64>> {
        let (points, tuning) = (self.points()?, &self.memory.tuning);
        let constant = self.compiled.constant(Routine::DensityAndGradient);
        let reference = tuning.reference.as_ref().map(|q| (q, q.constant()));
        let energy = |(chain, log_density): (usize, &f64)| {
            let position = points.of(&points.positions, chain);
            let log_q = reference.map_or(0.0, |(q, constant)| q.log_density(position) + constant);
            match log_density.is_finite() {
                true => log_q / tuning.coldest() - log_density - constant,
                false => f64::INFINITY,
            }
        };
        Ok(points
            .log_densities
            .iter()
            .enumerate()
            .map(energy)
            .collect())
    }

    /// The hottest rung of a ladder takes independent draws from its law instead.
    fn rebuild(&mut self, ancestors: &[usize]) -> Result<()> {
        let mut positions = pick_chains(&self.points()?.positions, self.chains(), ancestors);
        let (chains, tuning) = (ancestors.len(), &self.memory.tuning);
        if let Some(reference) = &tuning.reference {
            for chain in chains - chains / tuning.rungs()..chains {
                let mut stream =
                    self.streams
                        .chain(rng::Purpose::Start, chain, FRESH_DRAWS + self.step);
                for (axis, x) in positions[chain..].iter_mut().step_by(chains).enumerate() {
                    *x = reference.draw(axis, &mut stream);
                }
            }
        }
        self.step_sizes = pick_chains(&self.step_sizes, self.chains(), ancestors);
        self.place(&positions)
    }

    fn temper(&mut self, rungs: usize) -> Result<()> {
        let tuning = &mut self.memory.tuning;
        if tuning.reference.is_none() {
            tuning.reference = Some(Reference::around(&self.kernel.points()?));
        }
        tuning.temper(rungs);
        Ok(())
    }

    fn tuning_left(&self) -> u64 {
        self.memory.tuning.left()
    }

    fn retune(&mut self, diverging: bool) -> bool {
        self.memory.tuning.begin_again(&self.rules, diverging)
    }

    /// The components are the position and then the step size.
    fn save(&mut self) -> Result<State> {
        Ok(State {
            step: self.step,
            chains: self.chains(),
            reals: [&self.points()?.positions[..], &self.step_sizes].concat(),
            tuning: serde_json::to_value(&self.memory).expect("the tuning is plain data"),
            ..State::default()
        })
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        let dimension = self.compiled.dimension();
        let fits = |memory: &Memory| {
            let metrics = memory.tuning.metrics();
            metrics.iter().all(|metric| metric.dimension() == dimension)
                && state.reals.len() == (dimension + 1) * state.chains
        };
        self.memory = (Memory::deserialize(&state.tuning).ok().filter(fits))
            .ok_or_else(|| Error::Input("the saved state is not one of this model".to_owned()))?;
        let (positions, step_sizes) = state.reals.split_at(dimension * state.chains);
        (self.step, self.step_sizes) = (state.step, step_sizes.to_vec());
        self.place(positions)?;
        self.send_metrics()
    }

    fn audit(&mut self) -> Result<Vec<Problem>> {
        self.problems()
    }
}

//! The ensemble of a posterior: a kernel on some device, and the tuning that steers it.

use super::audit::{Auditor, Walls, stop_if_fatal};
use super::compiled::{Compiled, Routine};
use super::kernel::{self, Kernel, Points, Purpose, Steps, Tally, statistic};
use super::reference::Reference;
use super::tuning::{FIRST_STEP_SIZE, LONGEST, Rules, Step, Tuning};
use super::{Posterior, Sampler, start};
use manychain_base::ensemble::{
    Batch, Ensemble, Problem, ProblemKind, Segment, State, Work, add_rejections, pick_chains,
};
use manychain_base::rng::{self, Streams};
use manychain_base::variable::Precision;
use manychain_base::{Error, Result};
use manychain_host::target::Backend;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// Draws from the reference law take their streams from here on, clear of the starting points'.
const FRESH_DRAWS: u64 = 1 << 62;

/// Trajectories that would need this many times the most leapfrog steps have collapsed.
const COLLAPSE: f64 = 10.0;

/// Single precision may fail, where f64 does not, in this share of the transitions and once more.
const MAX_SINGLE_FAILURES: f64 = 1e-4;

pub(super) struct Chains {
    compiled: Arc<Compiled>,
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
    /// The trees of NUTS since tuning ended, and those of them that reached the depth limit.
    trees: u64,
    deepest_trees: u64,
    /// Proposals of high density at which only single precision failed.
    #[serde(default)]
    single_failures: f64,
}

impl Chains {
    pub fn start(
        posterior: &Posterior,
        backend: &Backend,
        chains: usize,
        streams: Streams,
    ) -> Result<Chains> {
        let (compiled, mut rules) = (&posterior.compiled, posterior.rules);
        let purpose = Purpose {
            sampler: rules.settings.sampler,
            streams,
            max_depth: rules.settings.max_depth,
        };
        let mut kernel = kernel::build(compiled, backend, purpose, chains)?;
        rules.costs.max_rank = kernel.max_rank();
        let points = start::place(compiled, &posterior.start, kernel.as_mut(), chains, streams)?;
        let mut ensemble = Chains {
            compiled: compiled.clone(),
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
    fn run(&mut self, segment: &Segment, transition: Sampler) -> Result<(Tally, Work)> {
        let tuning = &self.memory.tuning;
        let average = tuning.average_length();
        let length = |step| match transition {
            Sampler::Metropolis => self.rules.proposals(),
            _ => {
                let jitter = 0.5 + self.streams.whole_run(step).uniform();
                (average * jitter).round().clamp(1.0, LONGEST) as u32
            }
        };
        let lengths: Vec<u32> = (self.step..self.step + segment.steps).map(length).collect();
        let pull = |beta: &f64| {
            tuning
                .reference
                .as_ref()
                .map_or(0.0, |_| 1.0 - beta / segment.betas[0])
        };
        let tally = self.kernel.run(&Steps {
            first: self.step,
            transition,
            lengths: &lengths,
            betas: segment.betas,
            pulls: &Vec::from_iter(segment.betas.iter().map(pull)),
            step_sizes: &tuning.step_sizes(&self.step_sizes, transition == Sampler::Hmc),
            record: segment.record,
            locates_failures: self.compiled.can_abort() || !tuning.is_approaching(),
        })?;
        (self.step, self.points) = (self.step + segment.steps, None);
        let chains = self.chains() as u64;
        let total = chains * lengths.iter().map(|&length| u64::from(length)).sum::<u64>();
        let (moves, gradients) = match transition {
            Sampler::Hmc => (chains * segment.steps, total),
            Sampler::Nuts => (chains * segment.steps, tally.leapfrog_steps),
            Sampler::Metropolis => (total, 0),
        };
        if transition == Sampler::Nuts {
            self.memory.trees += moves;
            self.memory.deepest_trees += tally.deepest_trees;
        }
        Ok((tally, Work { moves, gradients }))
    }

    /// Examines the failed proposals of the coldest chains. One that ends the run is an error.
    fn examine(&mut self, tally: &Tally) -> Result<Walls> {
        let cold = self.chains() / self.memory.tuning.rungs();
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

    fn length_problem(&self) -> Option<String> {
        let Memory {
            tuning,
            trees,
            deepest_trees,
            ..
        } = &self.memory;
        let advice =
            "so chains move slowly. Rescale or reparameterise the model, or tighten its priors";
        match self.rules.settings.sampler {
            Sampler::Hmc if tuning.average_length() > LONGEST => Some(format!(
                "Trajectories need about {:.0} leapfrog steps and are cut at {LONGEST}, {advice}.",
                tuning.average_length()
            )),
            Sampler::Nuts if *deepest_trees > 0 => Some(format!(
                "{deepest_trees} of {trees} trees were cut at the depth limit of {}, {advice}. \
                 --max-depth raises the limit.",
                self.rules.settings.max_depth
            )),
            _ => None,
        }
    }

    fn collapse(&self) -> Option<String> {
        let needed = self.memory.tuning.needed_length();
        (needed > COLLAPSE * LONGEST).then(|| {
            format!(
                "The step size has collapsed: a chain would need {needed:.1e} steps to cross the \
                 posterior once. The density has a spike or an edge, has lost its digits there, or \
                 is improper."
            )
        })
    }

    fn imprecision(&mut self) -> Result<Option<String>> {
        let cold = self.chains() / self.memory.tuning.rungs();
        let points = self.kernel.points()?.first(cold);
        if !self.is_single_precision {
            return Ok(self.auditor.noise(&points)?.map(|noise| {
                format!(
                    "Even in f64 the log density has rounding errors of {noise:.1e}, and chains \
                     stick on them. Look for a difference of huge terms, as of lgamma at a very \
                     large argument. Use a built-in distribution there, or bound the parameter."
                )
            }));
        }
        let allowed = 1.0 + MAX_SINGLE_FAILURES * self.step as f64 * cold as f64;
        let fault = match self.memory.single_failures > allowed {
            true => Some(
                "the log density or its gradient is not finite in a part of the posterior".into(),
            ),
            false => self.auditor.imprecision(&points, self.step)?,
        };
        Ok(fault.map(|fault| format!("Single precision cannot carry this model: {fault}.")))
    }

    fn lost_modes(&self) -> Option<String> {
        let Tuning {
            replaced,
            reference,
            ..
        } = &self.memory.tuning;
        let advice = match reference {
            None => " If that mode may matter, --temper weighs it.",
            Some(_) => "",
        };
        (*replaced > 0).then(|| {
            format!(
                "Warm-up replaced {replaced} of the chains, which had settled in a separate mode \
                 whose density and mass are both far below the others'.{advice}"
            )
        })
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

        let traced = record.traced.min(self.chains());
        let constant = self.compiled.constant(Routine::Density);
        for snapshot in tally
            .draws
            .chunks((tally.draws.len() / batch.snapshots).max(1))
        {
            let (quantities, statistics) = snapshot.split_at(self.compiled.observed() * traced);
            batch.draws.extend_from_slice(quantities);
            for (column, row) in statistics.chunks_exact(traced).enumerate() {
                (batch.statistics).extend(row.iter().zip(segment.betas).map(
                    |(x, beta)| match column {
                        statistic::LOG_DENSITY => x + constant,
                        statistic::ENERGY => x - beta * constant,
                        _ => *x,
                    },
                ));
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
        let (end, cold) = (
            self.step + segment.steps,
            self.chains() / self.memory.tuning.rungs(),
        );
        while self.step < end {
            let is_tuning = self.tuning_left() > 0 && segment.record.is_none();
            // A kernel locates one failure of each chain, and one that ends the run must be seen.
            let steps = match is_tuning || self.compiled.can_abort() {
                true => segment.record.map_or(1, |record| record.every),
                false => end - self.step,
            };
            let piece = Segment { steps, ..*segment };
            let transition = match self.rules.settings.sampler {
                Sampler::Nuts if is_tuning => Sampler::Hmc,
                sampler => sampler,
            };
            let (tally, work) = self.run(&piece, transition)?;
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
        let collapse = self.collapse();
        let length_problem = self.length_problem().filter(|_| collapse.is_none());
        let found = [
            (ProblemKind::Precision, self.imprecision()?),
            (ProblemKind::ReplacedChains, self.lost_modes()),
            (ProblemKind::Collapse, collapse),
            (ProblemKind::TrajectoryLimit, length_problem),
        ];
        let problem = |(kind, message): (_, Option<String>)| {
            Some(Problem {
                kind,
                message: message?,
            })
        };
        Ok(found.into_iter().filter_map(problem).collect())
    }
}

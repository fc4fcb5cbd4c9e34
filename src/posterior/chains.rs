//! The ensemble of a posterior: a kernel on some device, and the tuning that steers it.

use super::compiled::{Compiled, Routine};
use super::kernel::{self, Kernel, Purpose, Steps, Tally, rung_of, statistic};
use super::warmup::{self, LONGEST, Observation, Rules, Tuner};
use super::{Sampler, precision, start};
use crate::ensemble::{Batch, Ensemble, Leg, Problem, ProblemKind, State, Work, pick_chains};
use crate::rng::{self, Streams};
use crate::target::{Backend, Precision};
use crate::{Error, Result};
use std::sync::Arc;

pub(super) struct Chains {
    compiled: Arc<Compiled>,
    rules: Rules,
    streams: Streams,
    kernel: Box<dyn Kernel>,
    is_single_precision: bool,
    step: u64,
    /// One for each rung.
    tuners: Vec<Tuner>,
    /// One for each chain.
    step_sizes: Vec<f64>,
}

impl Chains {
    pub fn start(
        compiled: &Arc<Compiled>,
        rules: Rules,
        backend: &Backend,
        chains: usize,
        streams: Streams,
    ) -> Result<Chains> {
        let purpose = Purpose {
            sampler: rules.settings.sampler,
            streams,
            rungs: rules.settings.rungs,
        };
        let mut kernel = kernel::build(compiled, backend, purpose, chains)?;
        let points = start::place(compiled, kernel.as_mut(), chains, streams)?;
        let mut ensemble = Chains {
            compiled: compiled.clone(),
            rules,
            streams,
            kernel,
            is_single_precision: !matches!(backend, Backend::Cpu(Precision::F64)),
            step: 0,
            tuners: vec![Tuner::new(&rules, &points); purpose.rungs],
            step_sizes: vec![warmup::FIRST_STEP_SIZE; chains],
        };
        ensemble.send_metrics()?;
        Ok(ensemble)
    }

    fn send_metrics(&mut self) -> Result<()> {
        let metrics: Vec<_> = self.tuners.iter().map(|tuner| &tuner.metric).collect();
        self.kernel.set_metrics(&metrics)
    }

    /// The leapfrog steps that each chain would like in an average trajectory.
    fn wanted_lengths(&self) -> impl Iterator<Item = Option<f64>> {
        (self.step_sizes.iter().enumerate()).map(|(chain, &size)| {
            self.tuners[rung_of(chain, self.tuners.len())].leapfrog_steps(size)
        })
    }

    /// All chains take the leapfrog steps of the rung that needs the most.
    fn average_length(&self) -> Option<f64> {
        self.wanted_lengths().flatten().reduce(f64::max)
    }

    /// Runs the steps of `leg` at the present tuning, and returns their lengths too.
    fn run(&mut self, leg: &Leg) -> Result<(Tally, Vec<u32>)> {
        let steps = self.step..self.step + leg.steps;
        let mut step_sizes = self.step_sizes.clone();
        let lengths: Vec<u32> = match self.rules.settings.sampler {
            Sampler::Metropolis => steps.map(|_| self.rules.proposals()).collect(),
            Sampler::Hmc => {
                let average = self.average_length();
                // The other rungs shorten their steps, and so keep their own durations.
                for (size, wanted) in step_sizes.iter_mut().zip(self.wanted_lengths()) {
                    *size *= wanted
                        .zip(average)
                        .map_or(1.0, |(wanted, all)| wanted / all);
                }
                let length =
                    |step| warmup::trajectory_length(average, &mut self.streams.whole_run(step));
                steps.map(length).collect()
            }
        };
        let tally = self.kernel.run(&Steps {
            first: self.step,
            lengths: &lengths,
            betas: leg.betas,
            step_sizes: &step_sizes,
            record: leg.record,
        })?;
        self.step += leg.steps;
        Ok((tally, lengths))
    }

    fn learn(&mut self, betas: &[f64], tally: &Tally) -> Result<()> {
        let pools = self.rules.schedule.pools(self.step);
        let points = pools.then(|| self.kernel.points()).transpose()?;
        let everyone: Vec<usize> = (0..self.chains()).collect();
        let mut ancestors = everyone.clone();
        let mut stream = self.streams.chain(rng::Purpose::Shared, 0, self.step);
        let (rungs, mut refitted) = (self.tuners.len(), false);
        for (rung, tuner) in self.tuners.iter_mut().enumerate() {
            let mut members = everyone.clone();
            members.retain(|&chain| rung_of(chain, rungs) == rung);
            let seen = Observation {
                steps: self.step,
                members: &members,
                betas,
                acceptance: &tally.acceptance,
                divergences: &tally.divergences,
                points: points.as_ref(),
            };
            refitted |= !members.is_empty()
                && tuner.learn(
                    &self.rules,
                    &seen,
                    &mut stream,
                    &mut self.step_sizes,
                    &mut ancestors,
                );
        }
        if refitted {
            self.send_metrics()?;
        }
        if ancestors != everyone {
            self.rebuild(&ancestors)?;
        }
        Ok(())
    }

    fn work(&self, lengths: &[u32]) -> Work {
        let chains = self.chains() as u64;
        let total = chains * lengths.iter().map(|&length| u64::from(length)).sum::<u64>();
        let (moves, gradients) = match self.rules.settings.sampler {
            Sampler::Hmc => (chains * lengths.len() as u64, total),
            Sampler::Metropolis => (total, 0),
        };
        Work { moves, gradients }
    }

    /// Puts a kernel's snapshots in the host's terms, with the density's constant restored.
    fn unpack(&self, leg: &Leg, tally: &Tally, batch: &mut Batch) {
        let Some(record) = leg.record.filter(|record| leg.steps >= record.every) else {
            return;
        };
        batch.snapshots = (leg.steps / record.every) as usize;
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
            let (quantities, statistics) = snapshot.split_at(self.compiled.quantities() * traced);
            batch.draws.extend_from_slice(quantities);
            for (column, row) in statistics.chunks_exact(traced).enumerate() {
                (batch.statistics).extend(row.iter().zip(leg.betas).map(
                    |(x, beta)| match column {
                        statistic::LOG_DENSITY => x + constant,
                        statistic::ENERGY => x - beta * constant,
                        _ => *x,
                    },
                ));
            }
        }
    }
}

impl Ensemble for Chains {
    fn chains(&self) -> usize {
        self.step_sizes.len()
    }

    /// A leg that records is never tuned, so its snapshots come from one fixed transition.
    fn advance(&mut self, leg: &Leg) -> Result<Batch> {
        let mut batch = Batch {
            acceptance: vec![0.0; self.chains()],
            ..Batch::default()
        };
        let end = self.step + leg.steps;
        while self.step < end {
            let tuning = self.step < self.rules.schedule.end && leg.record.is_none();
            let steps = if tuning { 1 } else { end - self.step };
            let (tally, lengths) = self.run(&Leg { steps, ..*leg })?;
            batch.work += self.work(&lengths);
            batch.divergences += tally.divergences.iter().sum::<f64>() as u64;
            for (mean, sum) in batch.acceptance.iter_mut().zip(&tally.acceptance) {
                *mean += sum / leg.steps as f64;
            }
            self.unpack(leg, &tally, &mut batch);
            if tuning {
                self.learn(leg.betas, &tally)?;
            }
        }
        Ok(batch)
    }

    fn energies(&mut self) -> Result<Vec<f64>> {
        let constant = self.compiled.constant(Routine::DensityAndGradient);
        let log_densities = self.kernel.points()?.log_densities;
        Ok(log_densities.iter().map(|x| -(x + constant)).collect())
    }

    fn rebuild(&mut self, ancestors: &[usize]) -> Result<()> {
        let (chains, positions) = (self.chains(), self.kernel.points()?.positions);
        self.kernel
            .place(&pick_chains(&positions, chains, ancestors))?;
        // Once a rung shares its step size, a chain takes that of the rung it lands on.
        let rungs = self.tuners.len();
        let own_rung = |chain| (rung_of(chain, rungs) * crate::ensemble::BLOCK).min(chains - 1);
        let sources: Vec<usize> = match self.average_length() {
            Some(_) => (0..ancestors.len()).map(own_rung).collect(),
            None => ancestors.to_vec(),
        };
        self.step_sizes = pick_chains(&self.step_sizes, chains, &sources);
        Ok(())
    }

    /// The components are the position and then the step size.
    fn save(&mut self) -> Result<State> {
        Ok(State {
            step: self.step,
            chains: self.chains(),
            reals: [self.kernel.points()?.positions, self.step_sizes.clone()].concat(),
            tuning: serde_json::to_value(&self.tuners).expect("the tuning is plain data"),
            ..State::default()
        })
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        let dimension = self.compiled.dimension();
        let fits = |tuners: &Vec<Tuner>| {
            tuners.len() == self.tuners.len()
                && tuners
                    .iter()
                    .all(|tuner| tuner.metric.dimension() == dimension)
                && state.reals.len() == (dimension + 1) * state.chains
        };
        self.tuners = (serde_json::from_value(state.tuning.clone())
            .ok()
            .filter(fits))
        .ok_or_else(|| Error::Input("the saved state is not one of this model".to_owned()))?;
        let (positions, step_sizes) = state.reals.split_at(dimension * state.chains);
        (self.step, self.step_sizes) = (state.step, step_sizes.to_vec());
        self.kernel.place(positions)?;
        self.send_metrics()
    }

    fn audit(&mut self) -> Result<Vec<Problem>> {
        let mut problems = Vec::new();
        let mut report = |kind, message| problems.push(Problem { kind, message });
        if self.is_single_precision
            && let Some(fault) = precision::fault(&self.compiled, &self.kernel.points()?)
        {
            report(
                ProblemKind::Precision,
                format!("single precision cannot carry this model: {fault}"),
            );
        }
        let replaced: usize = self.tuners.iter().map(|tuner| tuner.replaced).sum();
        if replaced > 0 {
            report(
                ProblemKind::ReplacedChains,
                format!(
                    "{replaced} times during warm-up, a chain that lay far below the others in \
                     density was replaced by a copy of one of them. If the posterior has a broad, \
                     low mode, this can hide it. A longer --warmup gives such chains more time."
                ),
            );
        }
        let is_hmc = self.rules.settings.sampler == Sampler::Hmc;
        if let Some(wanted) = self
            .average_length()
            .filter(|&n| is_hmc && n > f64::from(LONGEST))
        {
            report(
                ProblemKind::TrajectoryLimit,
                format!(
                    "trajectories need about {wanted:.0} leapfrog steps and are cut at {LONGEST}, so \
                     chains move slowly. Rescale or reparameterise the model, or tighten its priors."
                ),
            );
        }
        Ok(problems)
    }
}

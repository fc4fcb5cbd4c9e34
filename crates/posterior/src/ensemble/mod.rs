//! The ensemble of a posterior: a kernel on some device, with its tuning and its audits.

mod coordinates;
mod modes;
mod problems;

use crate::audit::{Auditor, Boundaries, beyond_bound, stop_if_fatal};
use crate::centring::{self, Centring, Coordinates};
use crate::compiled::{Compiled, Routine};
use crate::kernel::{Kernel, MAX_LENGTH, StepTotals, Steps};
use crate::modes::Atlas;
use crate::points::Points;
use crate::reference::Reference;
use crate::start::{self, Start};
use crate::statistic;
use crate::transition::{self, Transition};
use crate::tuning::{FIRST_STEP_SIZE, Replacement, StepResult, Tuning, TuningConfig};
use manychain_base::ensemble::{
    Batch, Ensemble, ModeSearch, Occasion, Problem, Record, Segment, State, Work, add_rejections,
    pick_chains,
};
use manychain_base::rng::{self, Streams};
use manychain_base::{Error, Result};
use manychain_host::target::Backend;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// The first stream step for draws from the reference distribution. Starting points use lower ones.
const FRESH_DRAWS: u64 = 1 << 62;

/// Pairs of steps are rounded down by this. One pair too many can take a short trajectory through half
/// a period, which leaves every square as it was.
const PAIR_BIAS: f64 = 0.2;

pub struct PosteriorEnsemble {
    /// The model in the coordinates that the chains move in.
    compiled: Arc<Compiled>,
    coordinates: Coordinates,
    transition: Arc<dyn Transition>,
    config: TuningConfig,
    streams: Streams,
    backend: Backend,
    /// The chains that a kernel is made for.
    room: usize,
    kernel: Box<dyn Kernel>,
    auditor: Auditor,
    step: u64,
    saved: SavedTuning,
    /// Each chain's own step size, used in the approach stage.
    step_sizes: Vec<f64>,
    /// The chains' positions, if they have been read since they last moved.
    points: Option<Arc<Points>>,
}

/// The part of a checkpoint that is common to all chains.
#[derive(Serialize, Deserialize)]
struct SavedTuning {
    tuning: Tuning,
    /// The transitions since tuning ended, and how many of them hit the depth limit.
    trees: u64,
    #[serde(rename = "deepest_trees")]
    max_depth_hits: u64,
    /// Proposals of high density at which only single precision failed.
    #[serde(default)]
    single_failures: f64,
    /// Of the traced draws since tuning ended, those in which single precision rounds a
    /// reparameterised value too coarsely, and all.
    #[serde(default)]
    coarse_draws: [u64; 2],
    /// In the present coordinates, which must then stay.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    modes: Option<Atlas>,
    /// Whether tuning has had its one look for modes.
    #[serde(default)]
    has_sought_modes: bool,
}

/// The key of a checkpoint's [`Centring`], beside those of [`SavedTuning`].
const CENTRING: &str = "centring";

impl PosteriorEnsemble {
    pub fn start(
        coordinates: Coordinates,
        transition: &Arc<dyn Transition>,
        mut config: TuningConfig,
        start: &Start,
        backend: &Backend,
        chains: usize,
        streams: Streams,
    ) -> Result<PosteriorEnsemble> {
        let compiled = &coordinates.compiled.clone();
        let mut kernel =
            transition::kernel(transition.clone(), compiled, backend, streams, chains)?;
        config.costs.max_rank = kernel.max_rank();
        let points = start::place(compiled, start, kernel.as_mut(), chains, streams)?;
        if compiled.is_bounded_on(backend) && !points.is_finite(0) {
            beyond_bound(compiled, &points.position(0)).map_or(Ok(()), Err)?;
        }
        let mut ensemble = PosteriorEnsemble {
            compiled: compiled.clone(),
            coordinates,
            backend: backend.clone(),
            room: chains,
            transition: transition.clone(),
            config,
            streams,
            kernel,
            auditor: Auditor::new(compiled.clone()),
            step: 0,
            saved: SavedTuning {
                tuning: Tuning::new(&config, &points),
                trees: 0,
                max_depth_hits: 0,
                single_failures: 0.0,
                coarse_draws: [0; 2],
                modes: None,
                has_sought_modes: false,
            },
            points: None,
            step_sizes: vec![FIRST_STEP_SIZE; chains],
        };
        if let Start::Run(earlier) = start
            && let Ok(SavedTuning { tuning, .. }) = SavedTuning::deserialize(&earlier.tuning)
            && let Some(centring) = ensemble.suited_centring(&earlier.tuning)
            && let is_final =
                (centring.is_chosen || ensemble.coordinates.hierarchy.groups.is_empty())
            && (centring.fits.is_empty() || ensemble.try_centring(centring.inherited(), false)?)
            && let Some(step_size) = (ensemble.saved.tuning).inherit(
                &config,
                tuning,
                earlier.is_same_posterior && is_final,
            )
        {
            ensemble.step_sizes.fill(step_size);
            ensemble.coordinates.centring.is_chosen = is_final;
        }
        ensemble.send_metrics()?;
        Ok(ensemble)
    }

    pub fn centring_of(state: &State) -> Option<Centring> {
        Centring::deserialize(&state.tuning[CENTRING]).ok()
    }

    /// The centring of a saved tuning, if it suits this model.
    fn suited_centring(&self, tuning: &serde_json::Value) -> Option<Centring> {
        let centring = Option::<Centring>::deserialize(&tuning[CENTRING]).ok()?;
        Some(centring.unwrap_or_default()).filter(|own| own.suits(&self.coordinates.hierarchy))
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
        let tuning = &self.saved.tuning;
        let (metrics, reference) = (tuning.metrics(), tuning.reference.as_ref());
        self.kernel.set_metrics(&metrics, reference)
    }

    /// Runs the steps of `segment` at the present tuning.
    fn run(&mut self, segment: &Segment, is_tuning: bool) -> Result<(StepTotals, Work)> {
        let tuning = &self.saved.tuning;
        let average = tuning.average_length();
        let uniform = |step| self.streams.whole_run(step).uniform();
        let kick_contrast = tuning.kick_contrast();
        let length = |step| match kick_contrast {
            0.0 => self.transition.length(average, uniform(step)),
            _ => {
                let pairs = self
                    .transition
                    .length(average / 2.0 - PAIR_BIAS, uniform(step));
                (2 * pairs).min(MAX_LENGTH as u32)
            }
        };
        let lengths: Vec<u32> = (self.step..self.step + segment.steps).map(length).collect();
        let weight = |beta: &f64| match tuning.reference {
            Some(_) => 1.0 - beta / segment.betas[0],
            None => 0.0,
        };
        let steps = Steps {
            first: self.step,
            is_tuning,
            kick_contrast,
            lengths: &lengths,
            betas: segment.betas,
            reference_weights: &Vec::from_iter(segment.betas.iter().map(weight)),
            step_sizes: &tuning
                .step_sizes(&self.step_sizes, self.transition.shares_length(is_tuning)),
            record: segment.record,
            locates_failures: self.compiled.can_abort() || !tuning.is_approaching(),
        };
        let totals = self.kernel.run(&steps)?;
        let work = self.transition.work(&steps, &totals);
        (self.step, self.points) = (self.step + segment.steps, None);
        self.saved.trees += steps.transitions();
        self.saved.max_depth_hits += totals.max_depth_hits;
        Ok((totals, work))
    }

    /// How many chains sample the target itself. They come first.
    fn cold_chains(&self) -> usize {
        self.chains() / self.saved.tuning.rungs()
    }

    /// Examines the failed proposals of the coldest chains. One that ends the run is an error.
    fn examine(&mut self, totals: &StepTotals) -> Result<Boundaries> {
        let cold = self.cold_chains();
        let failed = &totals.failures[..totals.failures.partition_point(|one| one.chain < cold)];
        for one in failed {
            stop_if_fatal(&self.compiled, &one.point)?;
        }
        if failed.is_empty() || self.saved.tuning.is_approaching() {
            return Ok(Boundaries::default());
        }
        let points = self.points()?;
        let boundaries = self.auditor.boundaries(failed, &points, &self.backend)?;
        self.saved.single_failures += boundaries.in_single_precision;
        Ok(boundaries)
    }

    fn adapt(&mut self, totals: &StepTotals, boundaries: f64) -> Result<()> {
        let pools = self.saved.tuning.count_step();
        let needs_points = pools
            && self
                .saved
                .tuning
                .needs_points(&self.config, self.cold_chains());
        let points = needs_points.then(|| self.points()).transpose()?;
        let measurements = pools
            .then(|| self.kernel.measure(points.as_deref()))
            .transpose()?;
        let mut stream = self.streams.chain(rng::Purpose::Shared, 0, self.step);
        let centred = self.within_modes(points.as_deref());
        let step = StepResult {
            totals,
            boundaries: boundaries.min(totals.divergences.iter().sum()),
            measurements: measurements.as_deref(),
            points: centred.as_ref().or(points.as_deref()),
            wanted_points: match self.coordinates.may_change() && self.saved.modes.is_none() {
                true => centring::POINTS,
                false => 0,
            },
        };
        let errors = |seen: &Points| self.auditor.errors(points.as_deref().unwrap_or(seen));
        let tuning = &mut self.saved.tuning;
        let update = tuning.adapt(
            &self.config,
            step,
            &mut self.step_sizes,
            &mut stream,
            errors,
        )?;
        (self.saved.trees, self.saved.max_depth_hits) = (0, 0);
        self.saved.coarse_draws = [0; 2];
        if update.has_new_metrics {
            self.send_metrics()?;
        }
        if let Some(points) = points.filter(|_| !update.replacements.is_empty()) {
            self.replace(&update.replacements, &points)?;
        }
        update
            .pooled
            .map_or(Ok(()), |pooled| self.recentre(&pooled))
    }

    fn replace(&mut self, replacements: &[Replacement], points: &Points) -> Result<()> {
        let mut ancestors: Vec<usize> = (0..self.chains()).collect();
        let mut settled = Vec::new();
        for one in replacements {
            ancestors[one.chain] = one.ancestor;
            settled.extend(one.had_settled.then(|| points.position(one.chain)));
        }
        self.saved.tuning.replaced += self.auditor.count_local_modes(settled)?;
        self.rebuild(&ancestors)
    }

    /// Converts a kernel's snapshots to a [`Batch`], with the log density of the program as it is written.
    fn unpack(&mut self, segment: &Segment, totals: &StepTotals) -> Batch {
        let mut batch = Batch::default();
        let has_snapshots = |record: &Record| segment.steps >= record.every;
        let Some(record) = segment.record.filter(has_snapshots) else {
            return batch;
        };
        batch.snapshots = (segment.steps / record.every) as usize;
        let part = |nth: usize| {
            &totals.moments[nth * totals.moments.len() / 4..][..totals.moments.len() / 4]
        };
        batch.means = Vec::from_iter(
            part(0)
                .iter()
                .zip(part(1))
                .map(|(first, rest)| first + rest),
        );
        (batch.squares, batch.last) = (part(2).to_vec(), part(3).to_vec());

        let listed = self.transition.info().statistics;
        let traced = record.traced.min(self.chains());
        let constant = self.compiled.constant(Routine::Density);
        let snapshot_size = (totals.draws.len() / batch.snapshots).max(1);
        let numbers = batch.snapshots * traced;
        batch.draws.reserve(numbers * self.compiled.observed());
        batch.statistics.reserve(numbers * listed.len());
        for snapshot in totals.draws.chunks(snapshot_size) {
            let (quantities, statistics) = snapshot.split_at(self.compiled.observed() * traced);
            let (quantities, of_map) =
                quantities.split_at(self.coordinates.written.observed() * traced);
            batch.draws.extend_from_slice(quantities);
            let (jacobians, coarse) = of_map.split_at(of_map.len() / 2);
            self.saved.coarse_draws[0] +=
                coarse.iter().filter(|&&count| count > 0.0).count() as u64;
            self.saved.coarse_draws[1] += coarse.len() as u64;
            for (&own, row) in listed.iter().zip(statistics.chunks_exact(traced)) {
                let (shift, tempered_shift) = match own {
                    statistic::LOG_DENSITY => (constant, 0.0),
                    statistic::ENERGY => (0.0, -constant),
                    _ => (0.0, 0.0),
                };
                let shifted = |(x, beta): (&f64, &f64)| x + shift + beta * tempered_shift;
                let first = batch.statistics.len();
                (batch.statistics).extend(row.iter().zip(segment.betas).map(shifted));
                if own == statistic::LOG_DENSITY {
                    (batch.statistics[first..].iter_mut().zip(jacobians))
                        .for_each(|(x, j)| *x -= j);
                }
            }
        }
        batch
    }
}

impl Ensemble for PosteriorEnsemble {
    fn chains(&self) -> usize {
        self.step_sizes.len()
    }

    /// A segment that records is never tuned, so its snapshots come from one fixed transition.
    fn advance(&mut self, segment: &Segment) -> Result<Batch> {
        if self.saved.tuning.place_rungs(segment.betas) {
            self.send_metrics()?;
        }
        let mut batch = Batch {
            acceptance: vec![0.0; self.chains()],
            ..Batch::default()
        };
        let (end, cold) = (self.step + segment.steps, self.cold_chains());
        while self.step < end {
            let is_tuning = self.tuning_left() > 0 && segment.record.is_none();
            // A kernel keeps only each chain's first failed point. If a failure can be fatal, go
            // one snapshot at a time so that none is missed.
            let steps = match is_tuning || self.compiled.can_abort() {
                true => segment.record.map_or(1, |record| record.every),
                false => end - self.step,
            };
            let piece = self.jump_before_step(segment, end, &mut batch.work)?;
            let piece = piece.unwrap_or(Segment { steps, ..*segment });
            let (totals, work) = self.run(&piece, is_tuning)?;
            batch.work += work;
            batch.divergences += totals.divergences[..cold].iter().sum::<f64>() as u64;
            for (mean, sum) in batch.acceptance.iter_mut().zip(&totals.acceptance) {
                *mean += sum / segment.steps as f64;
            }
            batch.append(self.unpack(&piece, &totals));
            let boundaries = self.examine(&totals)?;
            if is_tuning {
                self.adapt(&totals, boundaries.count())?;
            } else {
                add_rejections(&mut batch.rejections, &boundaries.explain(&self.compiled)?);
            }
        }
        Ok(batch)
    }

    /// On a ladder, the energy is defined so that q·exp(−β·energy) = π^β·q^w.
    fn energies(&mut self) -> Result<Vec<f64>> {
        let constant = self.compiled.constant(Routine::DensityAndGradient);
        let points = self
            .saved
            .tuning
            .reference
            .is_some()
            .then(|| self.points())
            .transpose()?;
        let log_densities = match &points {
            Some(points) => points.log_densities.clone(),
            None => self.kernel.log_densities()?,
        };
        let tuning = &self.saved.tuning;
        let reference = tuning
            .reference
            .as_ref()
            .zip(points)
            .map(|(q, points)| (q, q.constant(), points));
        let energy = |(chain, log_density): (usize, f64)| {
            let log_q = (reference.as_ref()).map_or(0.0, |(q, constant, points)| {
                q.log_density(points.of(&points.positions, chain)) + constant
            });
            match log_density.is_finite() {
                true => log_q / tuning.coldest_beta() - log_density - constant,
                false => f64::INFINITY,
            }
        };
        Ok(log_densities.into_iter().enumerate().map(energy).collect())
    }

    /// The hottest rung of a ladder gets independent draws from the reference distribution instead.
    fn rebuild(&mut self, ancestors: &[usize]) -> Result<()> {
        let mut positions = pick_chains(&self.points()?.positions, self.chains(), ancestors);
        let (chains, tuning) = (ancestors.len(), &self.saved.tuning);
        if let Some(reference) = &tuning.reference {
            for chain in chains - chains / tuning.rungs()..chains {
                let step = FRESH_DRAWS + self.step;
                let mut stream = self.streams.chain(rng::Purpose::Start, chain, step);
                for (axis, x) in positions[chain..].iter_mut().step_by(chains).enumerate() {
                    *x = reference.draw(axis, &mut stream);
                }
            }
        }
        self.step_sizes = pick_chains(&self.step_sizes, self.chains(), ancestors);
        self.place(&positions)
    }

    fn temper(&mut self, rungs: usize) -> Result<()> {
        let tuning = &mut self.saved.tuning;
        if tuning.reference.is_none() {
            tuning.reference = Some(Reference::around(&self.kernel.points()?));
        }
        tuning.temper(rungs);
        Ok(())
    }

    fn tuning_left(&self) -> u64 {
        self.saved.tuning.steps_left_in_round()
    }

    fn retune(&mut self, diverging: bool) -> bool {
        self.saved.tuning.begin_again(&self.config, diverging)
    }

    fn find_modes(&mut self, occasion: Occasion) -> Result<ModeSearch> {
        self.survey_modes(occasion)
    }

    fn save(&mut self) -> Result<State> {
        let mut tuning = serde_json::json!(self.saved);
        tuning[CENTRING] = serde_json::json!(self.coordinates.centring);
        Ok(State {
            step: self.step,
            chains: self.chains(),
            reals: self.rows()?,
            tuning,
            ..State::default()
        })
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        let dimension = self.compiled.dimension();
        let fits = |saved: &SavedTuning| {
            let metrics = saved.tuning.metrics();
            metrics.iter().all(|metric| metric.dimension() == dimension)
                && [1, 2]
                    .map(|n| (n * dimension + 1) * state.chains)
                    .contains(&state.reals.len())
        };
        let centring;
        (self.saved, centring) = (SavedTuning::deserialize(&state.tuning).ok().filter(fits))
            .zip(self.suited_centring(&state.tuning))
            .ok_or_else(|| Error::Input("the saved state is not one of this model".to_owned()))?;
        self.step = state.step;
        self.restore_rows(centring, &state.reals, state.chains)?;
        self.send_metrics()
    }

    fn audit(&mut self) -> Result<Vec<Problem>> {
        self.problems()
    }
}

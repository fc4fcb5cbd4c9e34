//! The ensemble of spin replicas, written once over the kernels that sweep them.

use super::chance::{Dice, Tariff};
use super::graph::Graph;
use super::model::Model;
use super::overlap::Overlaps;
use super::packed::Packed;
use super::tally::{Reading, Tally};
use manychain_base::ensemble::{BLOCK, Batch, Ensemble, Record, Segment, State, Work, admit};
use manychain_base::rng::Streams;
use manychain_base::{Error, Result};
use std::ops::Range;
use std::sync::Arc;

/// The most memory that chains may take on the host.
const MAX_BYTES: usize = 16 << 30;

/// An engine hands back at most this many readings at a time, or one snapshot of all chains.
pub const MAX_READINGS: usize = 1 << 17;

/// Holds the spins of the chains, and for each chain the best that it held at the end of a sweep.
pub trait Engine: Send + 'static {
    /// Refuses a number of chains that the device cannot hold.
    fn admit(&self, _chains: usize) -> Result<()> {
        Ok(())
    }

    /// Replaces all chains: their spins, and their best.
    fn load(&mut self, tables: &[Packed; 2]) -> Result<()>;

    fn unload(&mut self) -> Result<[Packed; 2]>;

    /// Gives chain `i` the spins of `ancestors[i]`. Each keeps its own best.
    fn reorder(&mut self, ancestors: &[usize]) -> Result<()>;

    /// Brings the accounts up to date, and returns `[snapshot][chain]` if asked to record.
    fn run(&mut self, task: &Task, accounts: &mut [Account]) -> Result<Vec<Reading>>;
}

/// Some stretches of sweeps, with a snapshot after each if `record` is set.
pub struct Task<'a> {
    pub streams: Streams,
    pub first_step: u64,
    pub stretches: u64,
    pub stretch_steps: u64,
    pub record: bool,
    /// One for each block.
    pub tariffs: &'a [Tariff],
}

impl Task<'_> {
    pub fn steps(&self, stretch: u64) -> Range<u64> {
        let start = self.first_step + stretch * self.stretch_steps;
        start..start + self.stretch_steps
    }

    pub fn dice(&self, graph: &Graph, step: u64) -> Dice {
        Dice::new(self.streams, step, graph.sites())
    }
}

/// One chain's energies, in units, and its flips in this segment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Account {
    pub energy: i64,
    pub best: i64,
    pub flips: u64,
}

pub struct Chains {
    graph: Arc<Graph>,
    stiffness: f64,
    engine: Box<dyn Engine>,
    streams: Streams,
    step: u64,
    accounts: Vec<Account>,
    overlaps: Overlaps,
}

impl Chains {
    pub fn start(
        model: &Model,
        engine: Box<dyn Engine>,
        count: usize,
        streams: Streams,
    ) -> Result<Box<dyn Ensemble>> {
        let mut chains = Chains {
            graph: model.graph.clone(),
            stiffness: model.stiffness,
            engine,
            streams,
            step: 0,
            accounts: Vec::new(),
            overlaps: Overlaps::new(1),
        };
        chains.admit(count)?;
        let spins = Packed::random(chains.graph.sites(), count, streams);
        chains.load([spins.clone(), spins])?;
        Ok(Box::new(chains))
    }

    fn admit(&self, chains: usize) -> Result<()> {
        self.engine.admit(chains)?;
        // The spins, the best, a copy for swaps and the saved state; then a segment's batch.
        let bytes_each = 4 * self.graph.sites() + 400;
        admit(chains, self.streams, bytes_each, MAX_BYTES)
    }

    fn load(&mut self, tables: [Packed; 2]) -> Result<()> {
        self.engine.load(&tables)?;
        let energies = tables[0].energies(&self.graph);
        let bests = match tables[0] == tables[1] {
            true => energies.clone(),
            false => tables[1].energies(&self.graph),
        };
        let account = |(energy, best)| Account {
            energy,
            best,
            flips: 0,
        };
        self.accounts = energies.into_iter().zip(bests).map(account).collect();
        Ok(())
    }

    fn check(&self, segment: &Segment) -> Result<()> {
        let count = self.chains();
        let fits = |Record { every, traced }| {
            every > 0 && segment.steps.is_multiple_of(every) && traced <= count
        };
        let is_level =
            |block: &[f64]| block[0] >= 0.0 && block.iter().all(|&beta| beta == block[0]);
        let problem = if segment.betas.len() != count {
            format!(
                "{} temperatures were given for {count} chains",
                segment.betas.len()
            )
        } else if !segment.betas.chunks(BLOCK).all(is_level) {
            format!("each block of {BLOCK} chains needs one inverse temperature, of zero or more")
        } else if !segment.record.is_none_or(fits) || self.step.checked_add(segment.steps).is_none()
        {
            format!(
                "a segment of {} steps cannot take {:?}",
                segment.steps, segment.record
            )
        } else {
            return Ok(());
        };
        Err(Error::Input(problem))
    }
}

impl Ensemble for Chains {
    fn chains(&self) -> usize {
        self.accounts.len()
    }

    fn advance(&mut self, segment: &Segment) -> Result<Batch> {
        self.check(segment)?;
        let (graph, count) = (&self.graph, self.accounts.len());
        let tariff = |beta: &f64| Tariff::new(beta * graph.unit(), self.stiffness);
        let tariffs: Vec<Tariff> = segment.betas.iter().step_by(BLOCK).map(tariff).collect();
        let stretch_steps = segment
            .record
            .map_or(segment.steps.max(1), |record| record.every);
        let mut tally = Tally::new(graph, self.streams, count, segment.record);
        self.accounts
            .iter_mut()
            .for_each(|account| account.flips = 0);
        let end = self.step + segment.steps;
        while self.step < end {
            let room = (MAX_READINGS / count).max(1) as u64;
            let task = Task {
                streams: self.streams,
                first_step: self.step,
                stretches: ((end - self.step) / stretch_steps).min(room),
                stretch_steps,
                record: segment.record.is_some(),
                tariffs: &tariffs,
            };
            let readings = self.engine.run(&task, &mut self.accounts)?;
            for (stretch, snapshot) in (0..).zip(readings.chunks(count)) {
                tally.add(task.steps(stretch).end, snapshot);
                self.overlaps.add(graph, self.streams.first_chain, snapshot);
            }
            self.step += task.stretches * stretch_steps;
        }
        let visits = segment.steps.saturating_mul(graph.sites() as u64);
        let share = |account: &Account| account.flips as f64 / visits.max(1) as f64;
        Ok(Batch {
            acceptance: self.accounts.iter().map(share).collect(),
            work: Work {
                moves: visits.saturating_mul(count as u64),
                gradients: 0,
            },
            ..tally.into_batch()
        })
    }

    fn energies(&mut self) -> Result<Vec<f64>> {
        let energy = |account: &Account| self.graph.energy(account.energy);
        Ok(self.accounts.iter().map(energy).collect())
    }

    /// At the same size, which is how a ladder swaps, the record of the best state stays with
    /// the place: it serves the whole ladder as well from there, and halves the copying.
    fn rebuild(&mut self, ancestors: &[usize]) -> Result<()> {
        let count = self.chains();
        if let Some(missing) = ancestors.iter().find(|&&chain| chain >= count) {
            return Err(Error::Input(format!(
                "there is no chain {missing} to copy among {count}"
            )));
        }
        if ancestors.len() != count {
            self.admit(ancestors.len())?;
            let state = self.save()?.descendants(ancestors);
            return self.restore(&state);
        }
        self.engine.reorder(ancestors)?;
        let inherit = |(own, &ancestor): (&Account, &usize)| Account {
            energy: self.accounts[ancestor].energy,
            ..*own
        };
        self.accounts = self.accounts.iter().zip(ancestors).map(inherit).collect();
        Ok(())
    }

    fn temper(&mut self, rungs: usize) -> Result<()> {
        self.overlaps = Overlaps::new(rungs);
        Ok(())
    }

    fn save(&mut self) -> Result<State> {
        Ok(State {
            step: self.step,
            chains: self.chains(),
            integers: self.engine.unload()?.map(|table| table.words).concat(),
            sums: self.overlaps.to_sums(),
            ..State::default()
        })
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        self.admit(state.chains)?;
        let overlaps = Overlaps::of(std::slice::from_ref(state), self.overlaps.rungs())?;
        self.load(Packed::from_state(&self.graph, state)?)?;
        (self.step, self.overlaps) = (state.step, overlaps);
        Ok(())
    }
}

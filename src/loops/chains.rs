//! The ensemble of loop-extrusion chains, written once over the kernels that move them.

use super::extruder::{is_legal, of_chain, scatter};
use super::model::{Model, Tables};
use super::tally::{self, Tally};
use super::threshold::Tariff;
use crate::ensemble::{BLOCK, Batch, Ensemble, Leg, Record, State};
use crate::rng::{Purpose, Streams};
use crate::{Error, Result};
use std::sync::Arc;

/// The most memory that chains may take on the host.
const MOST_BYTES: usize = 16 << 30;

/// Holds chains and moves them. Tables are `[extruder][chain]`.
pub trait Engine: Send + 'static {
    /// Refuses a number of chains that the device cannot hold.
    fn admit(&self, _chains: usize) -> Result<()> {
        Ok(())
    }

    /// Replaces all chains. Their extruders are packed, and legal.
    fn load(&mut self, extruders: &[u32], chains: usize) -> Result<()>;

    /// The packed extruders, and the running energy of each.
    fn unload(&mut self) -> Result<Vec<[u32; 2]>>;

    /// One tally for each chain.
    fn run(&mut self, plan: &Plan) -> Result<Vec<Tally>>;
}

/// A leg, as kernels take it.
pub struct Plan {
    pub streams: Streams,
    pub first_step: u64,
    pub steps: u64,
    pub tariffs: Vec<Tariff>,
    pub record: Option<Record>,
}

impl Plan {
    /// The runs of steps between snapshots. With no record there is one, and no snapshot.
    pub fn stretches(&self) -> impl Iterator<Item = std::ops::Range<u64>> {
        let length = self.record.map_or(self.steps.max(1), |record| record.every);
        let starts = (0..self.steps / length).map(move |nth| self.first_step + nth * length);
        starts.map(move |start| start..start + length)
    }
}

pub struct Chains<E> {
    tables: Arc<Tables>,
    engine: E,
    streams: Streams,
    count: usize,
    step: u64,
}

impl<E: Engine> Chains<E> {
    pub fn start(
        model: &Model,
        engine: E,
        count: usize,
        streams: Streams,
    ) -> Result<Box<dyn Ensemble>> {
        let Tables {
            beads, extruders, ..
        } = *model.tables;
        let mut chains = Chains {
            tables: model.tables.clone(),
            engine,
            streams,
            count,
            step: 0,
        };
        chains.admit(count)?;
        let mut table = vec![0; extruders * count];
        for chain in 0..count {
            let placed = scatter(
                beads,
                extruders,
                &mut streams.chain(Purpose::Start, chain, 0),
            );
            for (nth, extruder) in placed.into_iter().enumerate() {
                table[nth * count + chain] = extruder.pack();
            }
        }
        chains.engine.load(&table, count)?;
        Ok(Box::new(chains))
    }

    fn admit(&self, chains: usize) -> Result<()> {
        let first = self.streams.first_chain as usize;
        if chains == 0 || !chains.is_multiple_of(BLOCK) || !first.is_multiple_of(BLOCK) {
            return Err(Error::Input(format!(
                "{chains} chains from chain {first} are not whole blocks of {BLOCK}"
            )));
        }
        self.engine.admit(chains)?;
        // The map, the extruders with a copy for loading, and a leg's tally and batch.
        let bytes_each = self.tables.beads + 16 * self.tables.extruders + 400;
        let most = (MOST_BYTES / bytes_each).min(u32::MAX as usize - first) / BLOCK * BLOCK;
        if chains > most {
            return Err(Error::Input(format!(
                "{chains} chains do not fit: each needs {bytes_each} bytes, and the limit for \
                 all is {} GiB. At most {most} chains would fit",
                MOST_BYTES >> 30
            )));
        }
        Ok(())
    }

    fn check(&self, leg: &Leg) -> Result<()> {
        let fits = |Record { every, traced }| {
            let whole = every > 0 && leg.steps.is_multiple_of(every);
            whole && leg.steps / every <= u32::MAX.into() && traced <= self.count
        };
        let problem = if leg.betas.len() != self.count {
            format!(
                "{} temperatures were given for {} chains",
                leg.betas.len(),
                self.count
            )
        } else if let Some(beta) = leg.betas.iter().find(|beta| beta.is_nan() || **beta < 0.0) {
            format!("an inverse temperature must be zero or more, not {beta}")
        } else if !leg.record.is_none_or(fits) || self.step.checked_add(leg.steps).is_none() {
            format!("a leg of {} steps cannot take {:?}", leg.steps, leg.record)
        } else {
            return Ok(());
        };
        Err(Error::Input(problem))
    }
}

impl<E: Engine> Ensemble for Chains<E> {
    fn chains(&self) -> usize {
        self.count
    }

    fn advance(&mut self, leg: &Leg) -> Result<Batch> {
        self.check(leg)?;
        let tariff = |&beta| Tariff::new(beta, self.tables.unit);
        let tallies = self.engine.run(&Plan {
            streams: self.streams,
            first_step: self.step,
            steps: leg.steps,
            tariffs: leg.betas.iter().map(tariff).collect(),
            record: leg.record,
        })?;
        self.step += leg.steps;
        Ok(tally::batch(&self.tables, &tallies, leg.steps, leg.record))
    }

    fn energies(&mut self) -> Result<Vec<f64>> {
        let mut totals = vec![0u64; self.count];
        for (nth, [_, energy]) in self.engine.unload()?.into_iter().enumerate() {
            totals[nth % self.count] += u64::from(energy);
        }
        let floor = self.tables.folding_floor + self.tables.binding_floor;
        let energy = |units| floor + units as f64 * self.tables.unit;
        Ok(totals.into_iter().map(energy).collect())
    }

    fn rebuild(&mut self, ancestors: &[usize]) -> Result<()> {
        if let Some(missing) = ancestors.iter().find(|&&chain| chain >= self.count) {
            return Err(Error::Input(format!(
                "there is no chain {missing} to copy among {}",
                self.count
            )));
        }
        self.admit(ancestors.len())?;
        let state = self.save()?.descendants(ancestors);
        self.restore(&state)
    }

    fn save(&mut self) -> Result<State> {
        Ok(State {
            step: self.step,
            chains: self.count,
            integers: (self.engine.unload()?.iter())
                .map(|&[legs, _]| legs)
                .collect(),
            ..State::default()
        })
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        let Tables {
            beads, extruders, ..
        } = *self.tables;
        self.admit(state.chains)?;
        let legal = |chain| is_legal(beads, of_chain(&state.integers, state.chains, chain));
        if state.integers.len() != extruders * state.chains || !(0..state.chains).all(legal) {
            return Err(Error::Input(format!(
                "the saved state is not an arrangement of {extruders} extruders on {beads} beads"
            )));
        }
        self.engine.load(&state.integers, state.chains)?;
        (self.count, self.step) = (state.chains, state.step);
        Ok(())
    }
}

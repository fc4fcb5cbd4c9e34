//! The ensemble of loop-extrusion chains, written once over the kernels that move them.

use super::census::Census;
use super::extruder::Arrangement;
use super::model::Model;
use super::tables::Tables;
use super::tally::{self, Tally};
use super::threshold::Tariff;
use manychain_base::ensemble::{Batch, Ensemble, Record, Segment, State, admit, pick_chains};
use manychain_base::rng::{Purpose, Streams};
use manychain_base::{Error, Result};
use std::sync::Arc;

/// The most memory that chains may take on the host.
const MAX_BYTES: usize = 16 << 30;

/// Holds chains and moves them. Tables are `[row][chain]`, as [`Tables::state_rows`] says.
pub trait Engine: Send + 'static {
    /// Refuses a number of chains that the device cannot hold.
    fn admit(&self, _chains: usize) -> Result<()> {
        Ok(())
    }

    /// Replaces all chains by legal ones.
    fn load(&mut self, table: &[u32], chains: usize) -> Result<()>;

    fn unload(&mut self) -> Result<Vec<u32>>;

    /// Makes each chain a copy of its ancestor. Their number stays the same.
    fn rearrange(&mut self, ancestors: &[usize]) -> Result<()> {
        let table = pick_chains(&self.unload()?, ancestors.len(), ancestors);
        self.load(&table, ancestors.len())
    }

    /// Each chain's running energy, in units.
    fn energies(&mut self) -> Result<Vec<u64>>;

    /// One tally for each chain.
    fn run(&mut self, plan: &Plan) -> Result<Vec<Tally>>;

    /// Hands over any counts that [`Engine::run`] has kept on a device.
    fn settle(&mut self, _census: &Census) -> Result<()> {
        Ok(())
    }
}

/// A segment, as kernels take it.
pub struct Plan<'a> {
    pub streams: Streams,
    pub first_step: u64,
    pub steps: u64,
    pub tariffs: Vec<Tariff>,
    pub record: Option<Record>,
    pub census: &'a Census,
    /// The chains before this one enter the census. The others are the hot rungs of ladders.
    pub cold: usize,
}

impl Plan<'_> {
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
    rungs: usize,
    census: Census,
}

impl<E: Engine> Chains<E> {
    pub fn start(
        model: &Model,
        engine: E,
        count: usize,
        streams: Streams,
    ) -> Result<Box<dyn Ensemble>> {
        let tables = &*model.tables;
        let mut chains = Chains {
            tables: model.tables.clone(),
            engine,
            streams,
            count,
            step: 0,
            rungs: 1,
            census: Census::new(tables),
        };
        chains.admit(count)?;
        let column = |chain| {
            Arrangement::random(tables, &mut streams.chain(Purpose::Start, chain, 0)).column()
        };
        let table = Arrangement::table(tables.state_rows(), (0..count).map(column));
        chains.engine.load(&table, count)?;
        Ok(Box::new(chains))
    }

    fn admit(&self, chains: usize) -> Result<()> {
        self.engine.admit(chains)?;
        // The map, the state with a copy for loading, and a segment's tally and batch.
        let bytes_each = self.tables.beads + 16 * self.tables.state_rows() + 500;
        admit(chains, self.streams, bytes_each, MAX_BYTES)
    }

    fn check(&self, segment: &Segment) -> Result<()> {
        let fits = |Record { every, traced }| {
            let whole = every > 0 && segment.steps.is_multiple_of(every);
            whole && segment.steps / every <= u32::MAX.into() && traced <= self.count
        };
        let problem = if segment.betas.len() != self.count {
            format!(
                "{} temperatures were given for {} chains",
                segment.betas.len(),
                self.count
            )
        } else if let Some(beta) = segment
            .betas
            .iter()
            .find(|beta| beta.is_nan() || **beta < 0.0)
        {
            format!("an inverse temperature must be zero or more, not {beta}")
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

impl<E: Engine> Ensemble for Chains<E> {
    fn chains(&self) -> usize {
        self.count
    }

    fn advance(&mut self, segment: &Segment) -> Result<Batch> {
        self.check(segment)?;
        let tariff = |&beta| Tariff::new(beta, self.tables.unit);
        let tallies = self.engine.run(&Plan {
            streams: self.streams,
            first_step: self.step,
            steps: segment.steps,
            tariffs: segment.betas.iter().map(tariff).collect(),
            record: segment.record,
            census: &self.census,
            cold: self.count / self.rungs,
        })?;
        self.step += segment.steps;
        Ok(tally::batch(
            &self.tables,
            &tallies,
            segment.steps,
            segment.record,
        ))
    }

    fn energies(&mut self) -> Result<Vec<f64>> {
        let floor: f64 = self.tables.floors.iter().sum();
        let energy = |units| floor + units as f64 * self.tables.unit;
        Ok(self.engine.energies()?.into_iter().map(energy).collect())
    }

    fn rebuild(&mut self, ancestors: &[usize]) -> Result<()> {
        if let Some(missing) = ancestors.iter().find(|&&chain| chain >= self.count) {
            return Err(Error::Input(format!(
                "there is no chain {missing} to copy among {}",
                self.count
            )));
        }
        if ancestors.len() == self.count {
            return self.engine.rearrange(ancestors);
        }
        self.admit(ancestors.len())?;
        self.engine.settle(&self.census)?;
        let table = pick_chains(&self.engine.unload()?, self.count, ancestors);
        self.engine.load(&table, ancestors.len())?;
        self.count = ancestors.len();
        Ok(())
    }

    fn temper(&mut self, rungs: usize) -> Result<()> {
        self.rungs = rungs.max(1);
        Ok(())
    }

    fn save(&mut self) -> Result<State> {
        self.engine.settle(&self.census)?;
        Ok(State {
            step: self.step,
            chains: self.count,
            integers: self.engine.unload()?,
            ..self.census.to_state()
        })
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        self.admit(state.chains)?;
        check_state(&self.tables, state)?;
        let census = Census::new(&self.tables);
        census.add_state(state)?;
        self.engine.settle(&self.census)?;
        self.engine.load(&state.integers, state.chains)?;
        (self.count, self.step, self.census) = (state.chains, state.step, census);
        Ok(())
    }
}

/// Kernels read their tables unchecked, so a state from outside must be legal.
pub fn check_state(tables: &Tables, state: &State) -> Result<()> {
    let chain = |chain| Arrangement::of_chain(tables, &state.integers, state.chains, chain);
    let whole = tables.state_rows().checked_mul(state.chains) == Some(state.integers.len());
    if whole && (0..state.chains).all(|nth| chain(nth).is_legal(tables)) {
        return Ok(());
    }
    Err(Error::Input(format!(
        "the saved state is not an arrangement of {} extruders on {} beads",
        tables.extruders, tables.beads
    )))
}

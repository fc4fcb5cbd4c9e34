//! The ensemble of loop-extrusion chains, generic over the kernel that moves them.

use super::acceptance::AcceptanceRule;
use super::arrangement::Arrangement;
use super::histogram::Histogram;
use super::measure::{self, ChainSums};
use super::tables::Tables;
use manychain_base::ensemble::{Batch, Ensemble, Record, Segment, State, admit, pick_chains};
use manychain_base::rng::{Purpose, Streams};
use manychain_base::{Error, Result};
use std::sync::Arc;

/// The most memory that chains may take on the host.
const MAX_BYTES: usize = 16 << 30;

/// Holds chains and moves them. Tables are `[row][chain]`, as [`Tables::state_rows`] says.
pub trait LoopEngine: Send + 'static {
    /// Refuses a number of chains that the device cannot hold.
    fn admit(&self, _chains: usize) -> Result<()> {
        Ok(())
    }

    /// Replaces all chains. The caller has checked that they are legal.
    fn load(&mut self, table: &[u32], chains: usize) -> Result<()>;

    fn unload(&mut self) -> Result<Vec<u32>>;

    /// Makes each chain a copy of its ancestor. Their number stays the same.
    fn rearrange(&mut self, ancestors: &[usize]) -> Result<()> {
        let table = pick_chains(&self.unload()?, ancestors.len(), ancestors);
        self.load(&table, ancestors.len())
    }

    /// Each chain's running energy, in units.
    fn energies(&mut self) -> Result<Vec<u64>>;

    /// Runs a segment, and returns each chain's sums.
    fn run(&mut self, task: &SegmentTask) -> Result<Vec<ChainSums>>;

    /// Moves any counts that [`LoopEngine::run`] left on the device into `histogram`.
    fn flush(&mut self, _census: &Histogram) -> Result<()> {
        Ok(())
    }
}

/// A segment, as kernels take it.
pub struct SegmentTask<'a> {
    pub streams: Streams,
    pub first_step: u64,
    pub steps: u64,
    pub rules: Vec<AcceptanceRule>,
    pub record: Option<Record>,
    pub histogram: &'a Histogram,
    /// The number of chains that enter the histogram. Later chains are the hot rungs of ladders.
    pub cold: usize,
}

impl SegmentTask<'_> {
    /// The ranges of steps between snapshots. Without a record, the whole segment is one range.
    pub fn intervals(&self) -> impl Iterator<Item = std::ops::Range<u64>> {
        let length = self.record.map_or(self.steps.max(1), |record| record.every);
        let starts = (0..self.steps / length).map(move |nth| self.first_step + nth * length);
        starts.map(move |start| start..start + length)
    }
}

pub struct LoopChains<E> {
    tables: Arc<Tables>,
    engine: E,
    streams: Streams,
    count: usize,
    step: u64,
    rungs: usize,
    histogram: Histogram,
}

impl<E: LoopEngine> LoopChains<E> {
    pub fn start(
        tables: &Arc<Tables>,
        engine: E,
        count: usize,
        streams: Streams,
    ) -> Result<Box<dyn Ensemble>> {
        let mut chains = LoopChains {
            tables: tables.clone(),
            engine,
            streams,
            count,
            step: 0,
            rungs: 1,
            histogram: Histogram::new(tables),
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
        // The occupancy map, the state with a copy for loading, and a segment's sums and batch.
        let bytes_each = self.tables.beads + 16 * self.tables.state_rows() + 500;
        admit(chains, self.streams, bytes_each, MAX_BYTES)
    }

    fn check(&self, segment: &Segment) -> Result<()> {
        let (steps, betas, record, count) =
            (segment.steps, segment.betas, segment.record, self.count);
        let fits = |Record { every, traced }| {
            let whole = every > 0 && steps.is_multiple_of(every);
            whole && steps / every <= u32::MAX.into() && traced <= count
        };
        let problem = if betas.len() != count {
            format!("{} temperatures were given for {count} chains", betas.len())
        } else if let Some(beta) = betas.iter().find(|beta| beta.is_nan() || **beta < 0.0) {
            format!("an inverse temperature must be zero or more, not {beta}")
        } else if !record.is_none_or(fits) || self.step.checked_add(steps).is_none() {
            format!("a segment of {steps} steps cannot take {record:?}")
        } else {
            return Ok(());
        };
        Err(Error::Input(problem))
    }
}

impl<E: LoopEngine> Ensemble for LoopChains<E> {
    fn chains(&self) -> usize {
        self.count
    }

    fn advance(&mut self, segment: &Segment) -> Result<Batch> {
        self.check(segment)?;
        let rule = |&beta| AcceptanceRule::new(beta, self.tables.unit);
        let chain_sums = self.engine.run(&SegmentTask {
            streams: self.streams,
            first_step: self.step,
            steps: segment.steps,
            rules: segment.betas.iter().map(rule).collect(),
            record: segment.record,
            histogram: &self.histogram,
            cold: self.count / self.rungs,
        })?;
        self.step += segment.steps;
        Ok(measure::batch(&self.tables, &chain_sums, segment))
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
        self.engine.flush(&self.histogram)?;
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
        self.engine.flush(&self.histogram)?;
        Ok(State {
            step: self.step,
            chains: self.count,
            integers: self.engine.unload()?,
            ..self.histogram.to_state()
        })
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        self.admit(state.chains)?;
        check_state(&self.tables, state)?;
        let histogram = Histogram::new(&self.tables);
        histogram.add_state(state)?;
        self.engine.flush(&self.histogram)?;
        self.engine.load(&state.integers, state.chains)?;
        (self.count, self.step, self.histogram) = (state.chains, state.step, histogram);
        Ok(())
    }
}

/// Kernels read their tables unchecked, so a state from outside must be legal.
fn check_state(tables: &Tables, state: &State) -> Result<()> {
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

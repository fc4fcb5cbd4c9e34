//! Makes a target from the energy and the proposal of a single chain.

use manychain_base::ensemble::{Batch, Ensemble, Segment, State, Work};
use manychain_base::rng::{Purpose, Stream, Streams};
use manychain_base::variable::{Layout, Variable, scalar_count};
use manychain_base::{Error, Result};
use manychain_host::target::{Backend, Target};
use rayon::prelude::*;
use std::sync::Arc;

const START_ATTEMPTS: u64 = 100;

/// The random numbers of one chain for one step. They depend on the run's seed alone.
pub type Random = Stream<u32>;

/// A distribution proportional to exp(−energy / T), with a random move. To be tempered, it must have a
/// finite mass at infinite temperature.
pub trait Walk: Send + Sync + 'static {
    /// The parts of the state, which holds their elements one after another in row-major order.
    fn variables(&self) -> Vec<Variable>;

    /// Draws a first state. Only if they are spread widely can the verdict see separate modes.
    fn start(&self, random: &mut Random, state: &mut [f64]);

    /// A state whose energy is not finite is never entered.
    fn energy(&self, state: &[f64]) -> f64;

    /// Changes the state at random. The reverse of each change must be as likely as the change.
    fn propose(&self, random: &mut Random, state: &mut [f64]);
}

pub struct Walker {
    walk: Arc<dyn Walk>,
    layout: Layout,
}

impl Walker {
    pub fn new(walk: impl Walk) -> Result<Walker> {
        let layout = Layout {
            quantities: walk.variables(),
            ..Layout::default()
        };
        if scalar_count(&layout.quantities) == 0 {
            let cause = "the walk has no variables, so there is nothing to sample";
            return Err(Error::Input(cause.to_owned()));
        }
        let walk = Arc::new(walk);
        Ok(Walker { walk, layout })
    }
}

impl Target for Walker {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn step_cost(&self) -> f64 {
        100.0 + 10.0 * scalar_count(&self.layout.quantities) as f64
    }

    fn start(&self, _: &Backend, chains: usize, streams: Streams) -> Result<Box<dyn Ensemble>> {
        let size = scalar_count(&self.layout.quantities);
        let start = |chain: usize| {
            (0..START_ATTEMPTS).find_map(|attempt| {
                let mut state = vec![0.0; size];
                (self.walk).start(
                    &mut streams.chain(Purpose::Start, chain, attempt),
                    &mut state,
                );
                self.walk.energy(&state).is_finite().then_some(state)
            })
        };
        let states = (0..chains)
            .map(start)
            .collect::<Option<_>>()
            .ok_or_else(|| {
                Error::Input(format!(
                    "none of {START_ATTEMPTS} first states had a finite energy"
                ))
            })?;
        Ok(Box::new(WalkEnsemble {
            walk: self.walk.clone(),
            streams,
            step: 0,
            states,
        }))
    }
}

struct WalkEnsemble {
    walk: Arc<dyn Walk>,
    streams: Streams,
    step: u64,
    /// `[chain][component]`.
    states: Vec<Vec<f64>>,
}

/// One chain's segment.
struct ChainSegment {
    last: Vec<f64>,
    accepted: u64,
    means: Vec<f64>,
    squares: Vec<f64>,
    /// `[snapshot][component]`, if the chain is traced.
    draws: Vec<f64>,
}

impl WalkEnsemble {
    fn run_chain(&self, chain: usize, segment: &Segment) -> ChainSegment {
        let (mut state, mut proposal) = (self.states[chain].clone(), self.states[chain].clone());
        let (mut means, mut squares) = (vec![0.0; state.len()], vec![0.0; state.len()]);
        let (mut energy, mut accepted, mut draws) = (self.walk.energy(&state), 0, Vec::new());
        for done in 1..=segment.steps {
            let mut random = self.streams.chain(Purpose::Move, chain, self.step + done);
            proposal.copy_from_slice(&state);
            self.walk.propose(&mut random, &mut proposal);
            let proposed = self.walk.energy(&proposal);
            if proposed.is_finite()
                && libm::log(random.uniform()) < segment.betas[chain] * (energy - proposed)
            {
                std::mem::swap(&mut state, &mut proposal);
                (energy, accepted) = (proposed, accepted + 1);
            }
            let Some(record) = segment.record.filter(|record| done % record.every == 0) else {
                continue;
            };
            for ((mean, squares), value) in means.iter_mut().zip(&mut squares).zip(&state) {
                let shift = value - *mean;
                *mean += shift / (done / record.every) as f64;
                *squares += shift * (value - *mean);
            }
            if chain < record.traced {
                draws.extend(&state);
            }
        }
        ChainSegment {
            last: state,
            accepted,
            means,
            squares,
            draws,
        }
    }
}

/// Turns a list for each chain into one `[item][chain]` table.
fn by_chain<T>(chains: &[T], list: impl Fn(&T) -> &Vec<f64>) -> Vec<f64> {
    let items = chains.first().map_or(0, |first| list(first).len());
    let list = &list;
    Vec::from_iter((0..items).flat_map(|item| chains.iter().map(move |chain| list(chain)[item])))
}

impl Ensemble for WalkEnsemble {
    fn chains(&self) -> usize {
        self.states.len()
    }

    fn advance(&mut self, segment: &Segment) -> Result<Batch> {
        let all = (0..self.chains())
            .into_par_iter()
            .map(|chain| self.run_chain(chain, segment));
        let all = Vec::from_par_iter(all);
        let mut batch = Batch {
            acceptance: Vec::from_iter(
                all.iter()
                    .map(|each| each.accepted as f64 / segment.steps as f64),
            ),
            work: Work {
                moves: segment.steps * all.len() as u64,
                gradients: 0,
            },
            ..Batch::default()
        };
        if let Some(record) = segment.record {
            batch.snapshots = (segment.steps / record.every) as usize;
            batch.means = by_chain(&all, |each| &each.means);
            batch.squares = by_chain(&all, |each| &each.squares);
            batch.last = by_chain(&all, |each| &each.last);
            batch.draws = by_chain(&all[..record.traced], |each| &each.draws);
        }
        self.step += segment.steps;
        self.states = all.into_iter().map(|each| each.last).collect();
        Ok(batch)
    }

    fn energies(&mut self) -> Result<Vec<f64>> {
        Ok(self
            .states
            .par_iter()
            .map(|state| self.walk.energy(state))
            .collect())
    }

    fn rebuild(&mut self, ancestors: &[usize]) -> Result<()> {
        self.states = ancestors
            .iter()
            .map(|&chain| self.states[chain].clone())
            .collect();
        Ok(())
    }

    fn save(&mut self) -> Result<State> {
        Ok(State {
            step: self.step,
            chains: self.chains(),
            reals: by_chain(&self.states, |state| state),
            ..State::default()
        })
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        let of_chain = |chain: usize| {
            state.reals[chain..]
                .iter()
                .step_by(state.chains)
                .copied()
                .collect()
        };
        (self.step, self.states) = (state.step, (0..state.chains).map(of_chain).collect());
        Ok(())
    }
}

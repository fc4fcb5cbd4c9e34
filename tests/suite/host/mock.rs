//! A target whose quantities are any function of a stationary AR(1) process with unit variance.

use manychain_base::Result;
use manychain_base::ensemble::{
    Batch, Ensemble, Problem, ProblemKind, Segment, State, Work, pick_chains,
};
use manychain_base::rng::{Purpose, Streams};
use manychain_base::variable::{Kind, Layout, Precision, Variable, scalar_count};
use manychain_host::progress::Unobserved;
use manychain_host::run::{self, BackendChoice, Length, Options, Plan, Run};
use manychain_host::store::Summary;
use manychain_host::target::{Backend, Target};
use std::sync::{Arc, Mutex};

/// What a quantity's value may depend on.
pub struct Site {
    pub quantity: usize,
    pub chain: usize,
    /// From 1, over all phases.
    pub step: u64,
    pub beta: f64,
    pub noise: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Event {
    Start(usize),
    Segment {
        steps: u64,
        beta: f64,
        recorded: bool,
    },
    Rebuild(Vec<usize>),
    Audit,
}

#[derive(Clone)]
pub struct Mock {
    pub layout: Layout,
    /// The lag-1 autocorrelation of the noise.
    pub phi: f64,
    pub step_cost: f64,
    pub value: fn(&Site) -> f64,
    pub derive: fn(&[f64], u64, &mut [f64]) -> Result<()>,
    /// One trajectory diverges at every step that is a multiple of this.
    pub diverge_every: u64,
    /// The audit's finding at a step and a precision.
    pub audit: fn(u64, Precision) -> Option<ProblemKind>,
    pub events: Arc<Mutex<Vec<Event>>>,
}

pub fn variable(name: &str, shape: &[usize], kind: Kind) -> Variable {
    Variable {
        shape: shape.to_vec(),
        ..Variable::scalar(name, kind)
    }
}

pub fn fixed(chains: usize, snapshots: usize) -> Plan {
    Plan::new(chains, Length::Fixed(snapshots))
}

pub fn until(chains: usize, target_ess: f64, max: usize) -> Plan {
    let min = 32;
    Plan::new(
        chains,
        Length::Until {
            target_ess,
            min,
            max,
        },
    )
}

pub fn options(seed: u64) -> Options {
    Options {
        backend: BackendChoice::Cpu,
        ..Options::new(seed)
    }
}

pub fn kinds(summary: &Summary) -> Vec<ProblemKind> {
    summary
        .problems
        .iter()
        .map(|problem| problem.kind)
        .collect()
}

impl Mock {
    /// A vector `x` of independent processes, each with τ = (1 + φ)/(1 − φ).
    pub fn ar1(size: usize, phi: f64) -> Mock {
        Mock {
            layout: Layout {
                quantities: vec![variable("x", &[size], Kind::Parameter)],
                ..Layout::default()
            },
            phi,
            step_cost: 10.0,
            value: |site| site.noise,
            derive: |_, _, _| Ok(()),
            diverge_every: u64::MAX,
            audit: |_, _| None,
            events: Arc::default(),
        }
    }

    pub fn valued(self, value: fn(&Site) -> f64) -> Mock {
        Mock { value, ..self }
    }

    pub fn run(&self, plan: &Plan, options: &Options) -> Result<Run> {
        run::run(self, &|_| plan.clone(), options, &Unobserved)
    }

    pub fn summary(&self, plan: &Plan) -> Summary {
        self.run(plan, &options(1)).unwrap().summary
    }

    pub fn events(&self) -> Vec<Event> {
        self.events.lock().unwrap().clone()
    }

    fn log(&self, event: Event) {
        self.events.lock().unwrap().push(event);
    }
}

impl Target for Mock {
    fn layout(&self) -> &Layout {
        &self.layout
    }

    fn step_cost(&self) -> f64 {
        self.step_cost
    }

    fn start(
        &self,
        backend: &Backend,
        chains: usize,
        streams: Streams,
    ) -> Result<Box<dyn Ensemble>> {
        self.log(Event::Start(chains));
        let mut ensemble = Chains {
            mock: self.clone(),
            streams,
            precision: match backend {
                Backend::Cpu(precision) => *precision,
                Backend::Gpu(_) => Precision::F32,
            },
            state: State {
                chains,
                reals: vec![0.0; scalar_count(&self.layout.quantities) * chains],
                ..State::default()
            },
        };
        ensemble.refresh(0.0);
        Ok(Box::new(ensemble))
    }

    fn derive(&self, quantities: &[f64], seed: u64, derived: &mut [f64]) -> Result<()> {
        (self.derive)(quantities, seed, derived)
    }
}

struct Chains {
    mock: Mock,
    streams: Streams,
    precision: Precision,
    state: State,
}

impl Chains {
    fn refresh(&mut self, phi: f64) {
        let State { chains, step, .. } = self.state;
        // The sum of four uniform bytes is normal enough, and quick.
        let scale = ((1.0 - phi * phi) / (4.0 * (65_536.0 - 1.0) / 12.0)).sqrt();
        for chain in 0..chains {
            let mut stream = self.streams.chain(Purpose::Move, chain, step);
            for noise in self.state.reals[chain..].iter_mut().step_by(chains) {
                let bytes: f64 = stream.bits().to_le_bytes().map(f64::from).iter().sum();
                *noise = phi * *noise + scale * (bytes - 510.0);
            }
        }
    }

    fn record(&self, segment: &Segment, traced: usize, batch: &mut Batch) {
        let State { chains, step, .. } = self.state;
        let size = self.state.reals.len();
        for table in [&mut batch.means, &mut batch.squares, &mut batch.last] {
            table.resize(size, 0.0);
        }
        batch.snapshots += 1;
        for (quantity, noises) in self.state.reals.chunks(chains).enumerate() {
            for (chain, (&noise, &beta)) in noises.iter().zip(segment.betas).enumerate() {
                let value = (self.mock.value)(&Site {
                    quantity,
                    chain,
                    step,
                    beta,
                    noise,
                });
                let index = quantity * chains + chain;
                let shift = value - batch.means[index];
                batch.means[index] += shift / batch.snapshots as f64;
                batch.squares[index] += shift * (value - batch.means[index]);
                batch.last[index] = value;
            }
            batch
                .draws
                .extend(&batch.last[quantity * chains..][..traced]);
        }
        // Each statistic is 1 in the odd chains.
        for _ in &self.mock.layout.statistics {
            (batch.statistics).extend((0..traced).map(|chain| (chain % 2) as f64));
        }
    }
}

impl Ensemble for Chains {
    fn chains(&self) -> usize {
        self.state.chains
    }

    fn advance(&mut self, segment: &Segment) -> Result<Batch> {
        assert_eq!(segment.betas.len(), self.chains());
        assert!(
            segment
                .record
                .is_none_or(|record| segment.steps.is_multiple_of(record.every))
        );
        self.mock.log(Event::Segment {
            steps: segment.steps,
            beta: segment.betas[0],
            recorded: segment.record.is_some(),
        });
        let mut batch = Batch {
            acceptance: vec![0.5 * segment.betas[0]; self.chains()],
            work: Work {
                moves: segment.steps * self.chains() as u64,
                gradients: 0,
            },
            ..Batch::default()
        };
        for done in 1..=segment.steps {
            self.state.step += 1;
            self.refresh(self.mock.phi);
            batch.divergences += u64::from(self.state.step.is_multiple_of(self.mock.diverge_every));
            if let Some(record) = segment.record.filter(|record| done % record.every == 0) {
                self.record(segment, record.traced, &mut batch);
            }
        }
        Ok(batch)
    }

    fn energies(&mut self) -> Result<Vec<f64>> {
        Ok(vec![0.0; self.chains()])
    }

    fn rebuild(&mut self, ancestors: &[usize]) -> Result<()> {
        self.mock.log(Event::Rebuild(ancestors.to_vec()));
        self.state.reals = pick_chains(&self.state.reals, self.state.chains, ancestors);
        self.state.chains = ancestors.len();
        Ok(())
    }

    fn save(&mut self) -> Result<State> {
        Ok(self.state.clone())
    }

    fn restore(&mut self, state: &State) -> Result<()> {
        self.state = state.clone();
        Ok(())
    }

    fn audit(&mut self) -> Result<Vec<Problem>> {
        self.mock.log(Event::Audit);
        let kind = (self.mock.audit)(self.state.step, self.precision);
        let message = "The audit found this.".to_owned();
        Ok(Vec::from_iter(kind.map(|kind| Problem { kind, message })))
    }
}

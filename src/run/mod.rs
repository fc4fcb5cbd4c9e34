//! The host: takes any [`Target`] through cooling, tuning, burn-in and sampling on any device,
//! and summarises the result. `docs/runs.md` describes the phases.

mod backend;
mod driver;
mod limits;
mod observer;
mod plan;
mod sampling;
mod tally;

pub use backend::{BackendChoice, Hardware};
pub use observer::{Observer, Phase, Progress, Unobserved};
pub use plan::{Cooling, Length, Plan, Schedule, Temperature, Tempering};

use crate::ensemble::{Problem, ProblemKind};
use crate::products::{Ending, Products};
use crate::rng::Streams;
use crate::stats::Verdict;
use crate::store::{self, Seconds, Stop, Summary, Traces};
use crate::target::{Backend, Precision, Target};
use crate::{Error, Result};
use driver::Driver;
use serde_json::{Map, Value, json};
use std::time::{Duration, Instant};
use tally::Tally;

/// Gives the plan that suits a kind of hardware. A run asks again if it changes device.
pub type Planner<'a> = &'a (dyn Fn(Hardware) -> Plan + Sync);

/// The user's choices that hold for any target.
#[derive(Clone, Debug)]
pub struct Options {
    pub seed: u64,
    /// Overrides the plan's number of chains.
    pub chains: Option<usize>,
    pub backend: BackendChoice,
    /// The name or index of a GPU. Naming one asks for it, as [`BackendChoice::Gpu`] does.
    pub device: Option<String>,
    /// `None` is single precision, unless the target finds that it needs double.
    pub precision: Option<Precision>,
    /// When the job began, which may be before its inputs were read.
    pub started: Instant,
    pub max_time: Option<Duration>,
    /// Bytes of draws to keep.
    pub storage_budget: usize,
}

impl Options {
    /// The defaults, for a job that begins now.
    pub fn new(seed: u64) -> Options {
        Options {
            seed,
            chains: None,
            backend: BackendChoice::Auto,
            device: None,
            precision: None,
            started: Instant::now(),
            max_time: None,
            storage_budget: store::DEFAULT_BUDGET,
        }
    }
}

/// A finished run, ready for [`store::Destination::write`].
pub struct Run {
    pub summary: Summary,
    pub traces: Traces,
    pub products: Products,
}

/// Samples a target, on the current rayon pool.
pub fn run(
    target: &dyn Target,
    planner: Planner,
    options: &Options,
    observer: &dyn Observer,
) -> Result<Run> {
    let mut host = Host {
        target,
        planner,
        options,
        observer,
        notes: Vec::new(),
        preparation: Duration::ZERO,
    };
    let (cpu_plan, rounding) = planner(Hardware::Cpu).resolved(options.chains, target)?;
    host.note(rounding);
    let (mut backend, remark) = match target.needs_double() {
        Some(cause) => backend::double(options, &cause)?,
        None => backend::choose(options, cpu_plan.least_core_seconds(target))?,
    };
    host.note(remark);
    host.preparation = options.started.elapsed();
    loop {
        let may_leave_gpu = matches!(backend, Backend::Gpu(_)) && !backend::insists_on_gpu(options);
        let remark;
        (backend, remark) = match host.attempt(&backend) {
            Ok(Attempt::Finished(run)) => return Ok(*run),
            Ok(Attempt::NeedsDouble(problem)) => (
                Backend::Cpu(Precision::F64),
                format!("Starting again on the CPU in f64. {}", problem.message),
            ),
            Err(error @ (Error::Input(_) | Error::Device(_))) if may_leave_gpu => (
                Backend::Cpu(Precision::F32),
                format!("Starting again on the CPU, because the GPU cannot run this job: {error}"),
            ),
            Err(error) => return Err(error),
        };
        host.note(Some(remark));
    }
}

struct Host<'a> {
    target: &'a dyn Target,
    planner: Planner<'a>,
    options: &'a Options,
    observer: &'a dyn Observer,
    notes: Vec<String>,
    /// The time taken before the first attempt.
    preparation: Duration,
}

enum Attempt {
    Finished(Box<Run>),
    NeedsDouble(Problem),
}

/// What the chains of one attempt did.
struct Outcome<'a> {
    driver: Driver<'a>,
    tally: Tally<'a>,
    stop: Stop,
    audit: Vec<Problem>,
    seconds: Seconds,
}

impl Host<'_> {
    fn note(&mut self, note: Option<String>) {
        if let Some(note) = note {
            self.observer.note(&note);
            self.notes.push(note);
        }
    }

    fn attempt(&self, backend: &Backend) -> Result<Attempt> {
        let (target, options) = (self.target, self.options);
        let (plan, _) = (self.planner)(Hardware::of(backend)).resolved(options.chains, target)?;
        let precision = backend::precision(backend);
        let streams = Streams::new(options.seed);
        let needs_double = |audit: &[Problem]| {
            let automatic = options.precision.is_none() && precision == Precision::F32;
            let mut problems = audit.iter().filter(|_| automatic);
            (problems.find(|problem| problem.kind == ProblemKind::Precision)).cloned()
        };
        let mut clock = Instant::now();
        let mut lap = || std::mem::replace(&mut clock, Instant::now()).elapsed();
        let mut seconds = Seconds::default();

        // All start, so that an ensemble too large for the device is refused before warm-up.
        let mut ensemble = target.start(backend, plan.chains, streams)?;
        if let Some(groups) = plan.clone_from {
            ensemble.rebuild(&Vec::from_iter(0..groups))?;
        }
        let mut driver = Driver::new(ensemble, target, &plan, options, self.observer);
        seconds.compile = (self.preparation + lap()).as_secs_f64();

        let stopped = driver.warm_up()?;
        let mut audit = match stopped {
            None => driver.audit()?,
            Some(_) => Vec::new(),
        };
        if let Some(problem) = needs_double(&audit) {
            return Ok(Attempt::NeedsDouble(problem));
        }
        seconds.warmup = lap().as_secs_f64();

        let mut tally = Tally::new(target, &plan, precision, streams, options.storage_budget);
        let stop = match stopped {
            Some(stop) => stop,
            None => {
                let stop = sampling::sample(&mut driver, &mut tally, &plan)?;
                audit = driver.audit()?;
                stop
            }
        };
        // With no time left to start again, the draws are kept along with their problem.
        if let Some(problem) = needs_double(&audit).filter(|_| driver.must_stop().is_none()) {
            return Ok(Attempt::NeedsDouble(problem));
        }
        seconds.sampling = lap().as_secs_f64();

        let outcome = Outcome {
            driver,
            tally,
            stop,
            audit,
            seconds,
        };
        let run = self.summarise(outcome, backend, &plan)?;
        Ok(Attempt::Finished(Box::new(run)))
    }

    fn summarise(&self, mut outcome: Outcome, backend: &Backend, plan: &Plan) -> Result<Run> {
        outcome.driver.report(Phase::Summarising);
        let steps = outcome.driver.steps;
        let (quantities, judgement) = outcome.tally.conclude(steps.sampling);
        let mut problems = Vec::from_iter(stop_problem(&outcome, plan));
        problems.extend(judgement.problems);
        problems.extend(outcome.audit);
        let fails = |problem: &Problem| {
            [ProblemKind::Precision, ProblemKind::StoppedEarly].contains(&problem.kind)
        };
        let (backend_name, device) = backend::names(backend);
        let mut summary = Summary {
            format_version: store::FORMAT_VERSION,
            manychain_version: env!("CARGO_PKG_VERSION").to_owned(),
            verdict: match problems.iter().any(fails) {
                true => Verdict::NotConverged,
                false => judgement.verdict,
            },
            problems,
            notes: self.notes.clone(),
            stop: outcome.stop,
            ages: plan.ages,
            backend: backend_name.to_owned(),
            device,
            precision: backend::precision(backend),
            seed: self.options.seed,
            chains: plan.chains,
            groups: plan.groups(),
            snapshots: outcome.tally.snapshots(),
            steps,
            acceptance: outcome.driver.sampling_acceptance(),
            divergences: outcome.tally.divergences,
            seconds: outcome.seconds,
            work: outcome.driver.work,
            stored: outcome.tally.traces.stored(),
            settings: settings(plan, self.options),
            inputs: Vec::new(),
            target: Map::new(),
            findings: Vec::new(),
            files: Vec::new(),
            results: Map::new(),
            quantities,
        };
        let mut products = self.target.products(&Ending {
            summary: &summary,
            states: &[outcome.driver.ensemble.save()?],
            rungs: &[outcome.tally.moments.rung(1.0 / plan.temperature.held)],
            backend,
            observer: self.observer,
        })?;
        if let Some((verdict, problems)) = products.judgement.take() {
            summary
                .problems
                .retain(|problem| problem.kind == ProblemKind::StoppedEarly);
            summary.verdict = if summary.problems.is_empty() {
                verdict
            } else {
                Verdict::NotConverged
            };
            summary.problems.extend(problems);
        }
        summary.results = std::mem::take(&mut products.fields);
        summary.findings = std::mem::take(&mut products.findings);
        summary.files = (products.files.iter().map(|(name, _)| name.clone())).collect();
        summary.seconds.total = self.options.started.elapsed().as_secs_f64();
        Ok(Run {
            summary,
            traces: outcome.tally.traces,
            products,
        })
    }
}

fn settings(plan: &Plan, options: &Options) -> Map<String, Value> {
    let max_time = options.max_time.map(|limit| limit.as_secs_f64());
    let settings = [("plan", json!(plan)), ("max_time", json!(max_time))];
    Map::from_iter(settings.map(|(name, value)| (name.to_owned(), value)))
}

fn stop_problem(outcome: &Outcome, plan: &Plan) -> Option<Problem> {
    let snapshots = outcome.tally.snapshots();
    let early = |cause: &str, advice: &str| Problem {
        kind: ProblemKind::StoppedEarly,
        message: format!(
            "{cause} after {} steps, with {snapshots} snapshots a chain. {advice}",
            outcome.driver.steps.total()
        ),
    };
    match (outcome.stop, plan.length) {
        (Stop::Interrupted, _) => Some(early("A signal stopped the run", "Run it to its end.")),
        (Stop::MaxTime, _) => Some(early("The time limit stopped the run", "Raise --max-time.")),
        (Stop::MaxSnapshots, Length::Until { target_ess, .. }) => {
            let (name, ess) = outcome.tally.least_ess()?;
            (ess < target_ess).then(|| Problem {
                kind: ProblemKind::TargetEss,
                message: format!(
                    "After the maximum of {snapshots} snapshots a chain, the ESS of {name} is \
                     {ess:.0}, short of the {target_ess} asked for. Use more chains, or set the \
                     run's length yourself."
                ),
            })
        }
        _ => None,
    }
}

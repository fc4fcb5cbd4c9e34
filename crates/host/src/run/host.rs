//! The main loop of a run. It starts the run on a device, and moves it to another if that one
//! fails.

use super::accumulator::Accumulator;
use super::driver::Driver;
use super::outcome::{StopPoint, interruption};
use super::sampling::{self, Action};
use super::state::{Checkpoint, RunState};
use super::{
    CheckpointWriter, Hardware, Options, Planner, Race, Run, backend, limits, remedy, split,
};
use crate::progress::{Observer, Phase};
use crate::store::{Stop, Traces};
use crate::target::{Backend, Target};
use manychain_base::ensemble::{Problem, ProblemKind};
use manychain_base::variable::Precision;
use manychain_base::{Error, Result};
use std::path::Path;
use std::time::Instant;

pub struct Host<'a> {
    target: &'a dyn Target,
    planner: Planner<'a>,
    options: &'a Options,
    observer: &'a dyn Observer,
    writer: Option<&'a CheckpointWriter<'a>>,
    notes: Vec<String>,
    /// The seconds that earlier processes spent on this run.
    earlier_seconds: f64,
    /// The last checkpoint and the stored draws, from which to recover after a failure.
    recovery: Option<Checkpoint>,
    traces: Option<Traces>,
}

enum Attempt {
    Finished(Box<Run>),
    NeedsDouble(Problem),
}

impl<'a> Host<'a> {
    pub fn new(
        target: &'a dyn Target,
        planner: Planner<'a>,
        options: &'a Options,
        observer: &'a dyn Observer,
        writer: Option<&'a CheckpointWriter<'a>>,
    ) -> Host<'a> {
        Host {
            target,
            planner,
            options,
            observer,
            writer,
            notes: Vec::new(),
            earlier_seconds: 0.0,
            recovery: None,
            traces: None,
        }
    }

    pub fn run(mut self, resumed: Option<(Checkpoint, Traces)>) -> Result<Run> {
        let (target, options) = (self.target, self.options);
        (self.recovery, self.traces) = resumed.unzip();
        let cpu_plan = match &self.recovery {
            Some(Checkpoint { run_state, .. }) => {
                (self.notes, self.earlier_seconds) =
                    (run_state.notes.clone(), run_state.seconds.total);
                run_state.plan.clone()
            }
            None => {
                let (plan, rounding) = (self.planner)(Hardware::Cpu).resolved(options, target)?;
                self.note(rounding);
                plan
            }
        };
        let (draws, budget) = (cpu_plan.length.range().0, options.storage_budget);
        let bytes = limits::memory_needed(cpu_plan.chains, draws, budget, target);
        let _reservation = options.resources.reserve(bytes as u64);
        let race = Race::with_plan(target, self.planner, options, cpu_plan);
        let (mut devices, remark) = backend::for_target(target, options, &race)?;
        self.note(remark);
        let mut may_reopen = true;
        loop {
            let is_on_gpu = matches!(devices[0], Backend::Gpu(_));
            let (precision, outcome) = (devices[0].precision(), self.attempt(&devices));
            // An ODE may have f32 in shaders, and never on the CPU.
            let on_cpu = || {
                vec![Backend::Cpu(
                    target.needs_double().map_or(precision, |_| Precision::F64),
                )]
            };
            let remark;
            (devices, remark) = match (outcome, &self.recovery) {
                (Ok(Attempt::Finished(run)), _) => return Ok(*run),
                (Ok(Attempt::NeedsDouble(problem)), _) => {
                    (self.recovery, self.traces) = (None, None);
                    let devices = backend::for_double(&devices, options, &race)?;
                    let kind = backend::names(&devices).0.to_uppercase();
                    (
                        devices,
                        format!("Starting again on the {kind} in f64. {}", problem.message),
                    )
                }
                (Err(Error::Interrupted(_)), Some(checkpoint)) => {
                    return Ok(self.fall_back(checkpoint.clone(), &devices));
                }
                (Err(error @ Error::Device(_)), Some(checkpoint)) if is_on_gpu => {
                    let reopened =
                        std::mem::take(&mut may_reopen).then(|| backend::reopen(&devices, options));
                    let devices = reopened.flatten().unwrap_or_else(on_cpu);
                    let remark = format!(
                        "The GPU failed, so the run goes on from its checkpoint at step {} on {}. {error}",
                        checkpoint.run_state.steps.total(),
                        backend::names(&devices).1
                    );
                    (devices, remark)
                }
                (Err(error @ (Error::TooLarge(_) | Error::Device(_))), _)
                    if is_on_gpu && !backend::insists_on_gpu(options) =>
                {
                    let remark =
                        format!("Moving to the CPU, because the GPU cannot run this job: {error}");
                    (on_cpu(), remark)
                }
                (Err(error), _) => return Err(error),
            };
            self.note(Some(remark));
        }
    }

    fn folder(&self) -> Option<&Path> {
        self.writer.and_then(CheckpointWriter::folder)
    }

    fn note(&mut self, note: Option<String>) {
        if let Some(note) = note {
            self.observer.note(&note);
            self.notes.push(note);
        }
    }

    fn attempt(&mut self, devices: &[Backend]) -> Result<Attempt> {
        let (mut driver, mut accumulator) = self.start(devices)?;
        let outcome = self.run_to_end(&mut driver, &mut accumulator, devices);
        if outcome.is_err() {
            self.traces = Some(accumulator.traces);
        }
        outcome
    }

    /// Starts the chains, from the last checkpoint if there is one.
    fn start(&mut self, devices: &[Backend]) -> Result<(Driver<'a>, Accumulator<'a>)> {
        let (target, options) = (self.target, self.options);
        let mut run_state = match &self.recovery {
            Some(checkpoint) => checkpoint.run_state.clone(),
            None => {
                let plan = (self.planner)(Hardware::of(&devices[0]));
                let (plan, _) = plan.resolved(options, target)?;
                RunState::new(plan, options, devices[0].precision())
            }
        };
        // Start all chains, so that an ensemble too large for the device is refused before warm-up.
        let mut ensemble =
            split::start(target, devices, run_state.plan.chains, run_state.streams())?;
        if let Some(ladder) = &run_state.ladder {
            ensemble.temper(ladder.betas.len())?;
        }
        let saved = self
            .recovery
            .as_ref()
            .and_then(|checkpoint| checkpoint.state.as_ref());
        match (saved, run_state.plan.clone_from) {
            (Some(state), _) => ensemble.restore(state)?,
            (None, Some(groups)) => ensemble.rebuild(&Vec::from_iter(0..groups))?,
            (None, None) => {}
        }
        let accumulator = self.recover_accumulator(&run_state);
        if run_state.steps.total() == 0 {
            run_state.seconds.compile = options.started.elapsed().as_secs_f64();
        }
        let mut driver = Driver::new(ensemble, run_state, target, options, self.observer);
        driver.hardware = Hardware::of(&devices[0]);
        Ok((driver, accumulator))
    }

    /// The snapshots up to the last checkpoint, if there is one.
    fn recover_accumulator(&mut self, run_state: &RunState) -> Accumulator<'a> {
        let (target, budget) = (self.target, self.options.storage_budget);
        let accumulator = match (&self.recovery, self.traces.take()) {
            (Some(Checkpoint { moments, .. }), Some(stored)) if moments.snapshots() > 0 => {
                let traces = Traces::resumed(stored, moments.snapshots(), target.layout(), budget);
                Accumulator::resumed(target, run_state, moments.clone(), traces)
            }
            _ => Accumulator::new(target, run_state, budget, self.folder()),
        };
        accumulator.observed_by(self.observer)
    }

    /// Ends a run at its last checkpoint, after an interrupt abandoned the segment that followed.
    fn fall_back(&mut self, mut checkpoint: Checkpoint, devices: &[Backend]) -> Run {
        self.update(&mut checkpoint.run_state);
        let run_state = checkpoint.run_state.clone();
        let point = StopPoint {
            run_state: &run_state,
            devices,
            stop: interruption(self.observer),
            audit: Vec::new(),
        };
        point.interim(&mut self.recover_accumulator(&run_state), checkpoint)
    }

    fn run_to_end(
        &mut self,
        driver: &mut Driver,
        accumulator: &mut Accumulator<'a>,
        devices: &[Backend],
    ) -> Result<Attempt> {
        if self.recovery.is_none() {
            self.checkpoint(driver, accumulator, devices)?;
            // That has made the folder, in which draws are paged.
            *accumulator = self.recover_accumulator(&driver.run_state);
        }
        let mut extension_point = None;
        let stop = loop {
            let (clock, phase) = (Instant::now(), driver.run_state.phase);
            let is_complete = accumulator.snapshots() == driver.run_state.plan.length.range().1;
            if let Some(stop) = driver.must_stop().filter(|_| !is_complete) {
                break stop;
            }
            let action = match phase {
                Phase::Sampling => {
                    sampling::sample_further(driver, accumulator, &mut extension_point)?
                }
                _ => {
                    driver.warm_up_further()?;
                    remedy::while_tuning(driver)?.map_or(Action::GoOn, Action::Apply)
                }
            };
            let seconds = &mut driver.run_state.seconds;
            *match phase {
                Phase::Sampling => &mut seconds.sampling,
                _ => &mut seconds.warmup,
            } += clock.elapsed().as_secs_f64();
            let is_warm = phase != Phase::Sampling && driver.run_state.phase == Phase::Sampling;
            if let Err(error) = accumulator.check() {
                return self
                    .checkpoint(driver, accumulator, devices)
                    .and(Err(error));
            }
            if (is_warm || matches!(action, Action::Audit))
                && let Some(problem) = self.needs_double(driver)?
            {
                return Ok(Attempt::NeedsDouble(problem));
            }
            match action {
                Action::End(stop) => break stop,
                Action::Apply(remedy) => {
                    self.note(Some(remedy.apply(driver)?));
                    let seconds = &mut driver.run_state.seconds;
                    seconds.warmup += std::mem::take(&mut seconds.sampling);
                    let budget = self.options.storage_budget;
                    *accumulator =
                        Accumulator::new(self.target, &driver.run_state, budget, self.folder())
                            .observed_by(self.observer);
                    extension_point = None;
                    self.checkpoint(driver, accumulator, devices)?;
                }
                _ if self.observer.wants_checkpoint() => {
                    self.checkpoint(driver, accumulator, devices)?
                }
                _ if driver.is_slow => self.recovery = Some(Checkpoint::of(driver, accumulator)?),
                Action::GoOn | Action::Audit => {}
            }
        };
        self.finish(driver, accumulator, devices, stop, extension_point)
    }

    fn finish(
        &mut self,
        driver: &mut Driver,
        accumulator: &mut Accumulator,
        devices: &[Backend],
        stop: Stop,
        extension_point: Option<Checkpoint>,
    ) -> Result<Attempt> {
        let audit = match driver.run_state.phase {
            Phase::Sampling => driver.ensemble.audit(),
            _ => Ok(Vec::new()),
        };
        let (audit, stop) = match audit {
            Err(Error::Interrupted(_)) => (Vec::new(), interruption(self.observer)),
            audit => (audit?, stop),
        };
        // With no time left to start again, the draws are kept along with their problem.
        if let Some(problem) = self.imprecision(&audit, driver)
            && driver.must_stop().is_none()
        {
            return Ok(Attempt::NeedsDouble(problem));
        }
        driver.report(Phase::Summarising);
        self.update(&mut driver.run_state);
        let states = [driver.ensemble.save()?];
        let run_state = &driver.run_state;
        let point = StopPoint {
            run_state,
            devices,
            stop,
            audit,
        };
        let mut run = match point.conclude(self.target, accumulator, &states, self.observer) {
            Ok(run) => run,
            Err(error) => {
                return self
                    .checkpoint(driver, accumulator, devices)
                    .and(Err(error));
            }
        };
        let [state] = states;
        let mut checkpoint =
            match extension_point.filter(|_| !matches!(stop, Stop::Interrupted | Stop::MaxTime)) {
                Some(extension_point) => extension_point,
                None => Checkpoint {
                    run_state: run_state.clone(),
                    state: Some(state),
                    moments: accumulator.moments.clone(),
                },
            };
        self.update(&mut checkpoint.run_state);
        run.summary.seconds.total = checkpoint.run_state.seconds.total;
        run.checkpoint = Some(checkpoint);
        Ok(Attempt::Finished(Box::new(run)))
    }

    fn checkpoint(
        &mut self,
        driver: &mut Driver,
        accumulator: &mut Accumulator,
        devices: &[Backend],
    ) -> Result<()> {
        let clock = Instant::now();
        self.update(&mut driver.run_state);
        let checkpoint = Checkpoint::of(driver, accumulator)?;
        let Some(writer) = self.writer else {
            self.recovery = Some(checkpoint);
            return Ok(());
        };
        let point = StopPoint {
            run_state: &driver.run_state,
            devices,
            stop: Stop::Checkpoint,
            audit: Vec::new(),
        };
        let mut run = point.interim(accumulator, checkpoint);
        let kept = writer.checkpoint(&mut run);
        (accumulator.traces, self.recovery) = (run.traces, run.checkpoint);
        driver.run_state.seconds.checkpoints += clock.elapsed().as_secs_f64();
        kept
    }

    fn update(&self, run_state: &mut RunState) {
        run_state.notes.clone_from(&self.notes);
        run_state.seconds.total =
            self.earlier_seconds + self.options.started.elapsed().as_secs_f64();
    }

    fn needs_double(&self, driver: &mut Driver) -> Result<Option<Problem>> {
        if !self.may_move_to_double(driver) {
            return Ok(None);
        }
        let audit = driver.ensemble.audit()?;
        Ok(self.imprecision(&audit, driver))
    }

    fn imprecision(&self, audit: &[Problem], driver: &Driver) -> Option<Problem> {
        let mut problems = audit.iter().filter(|_| self.may_move_to_double(driver));
        (problems.find(|problem| problem.kind == ProblemKind::Precision)).cloned()
    }

    fn may_move_to_double(&self, driver: &Driver) -> bool {
        self.options.precision.is_none() && driver.run_state.precision == Precision::F32
    }
}

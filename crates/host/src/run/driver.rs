//! Advances an ensemble segment by segment, takes it through warm-up, and counts its steps and
//! work.

use super::ladder::Ladder;
use super::plan::{Length, Tempering};
use super::state::RunState;
use super::{Hardware, Options, limits};
use crate::progress::{Observer, Pace, Phase, Progress, TimeLeft};
use crate::store::{HistoryEntry, Stop};
use crate::target::Target;
use manychain_base::Result;
use manychain_base::ensemble::{Batch, Ensemble, Modes, Occasion, Record, Segment, add_rejections};
use std::time::{Duration, Instant};

/// The time of a segment on one CPU core. That is short enough for a progress bar and Ctrl-C.
const SEGMENT_NANOSECONDS: f64 = 2e8;
/// A GPU's segments hold this many times the work, since each ends with a readback.
const GPU_SEGMENTS: f64 = 64.0;

/// A long phase of warm-up takes at least this many segments, to give its history some detail.
const MIN_SEGMENTS_IN_PHASE: u64 = 16;

/// An interruption may abandon a segment that takes longer than this.
const SLOW_SEGMENT: Duration = Duration::from_millis(500);

pub struct Driver<'a> {
    pub ensemble: Box<dyn Ensemble + 'a>,
    pub run_state: RunState,
    pub target: &'a dyn Target,
    pub options: &'a Options,
    pub observer: &'a dyn Observer,
    /// The length that the run is now expected to reach, for the progress report alone.
    pub expected_snapshots: usize,
    /// Whether the last segment was slow, so that the host keeps a state to fall back to.
    pub is_slow: bool,
    pub hardware: Hardware,
    /// The steps and temperature of each level of the cooling.
    cooling_levels: Vec<(u64, f64)>,
    temperature: f64,
    last_acceptance: f64,
    /// In steps of one chain, or in shares of a search, up to the end of the last segment.
    pace: Pace,
    last_segment: Instant,
}

impl<'a> Driver<'a> {
    pub fn new(
        ensemble: Box<dyn Ensemble + 'a>,
        run_state: RunState,
        target: &'a dyn Target,
        options: &'a Options,
        observer: &'a dyn Observer,
    ) -> Driver<'a> {
        Driver {
            ensemble,
            target,
            options,
            observer,
            expected_snapshots: run_state.plan.length.range().0,
            is_slow: false,
            hardware: Hardware::Cpu,
            cooling_levels: run_state.plan.temperature.cooling_levels(),
            temperature: run_state.plan.temperature.held,
            last_acceptance: 0.0,
            pace: Pace::default(),
            last_segment: Instant::now(),
            run_state,
        }
    }

    /// Takes the next segment of warm-up, or else enters the next phase.
    pub fn warm_up_further(&mut self) -> Result<()> {
        let (phase, done, due) = (
            self.run_state.phase,
            self.run_state.done,
            self.run_state.due,
        );
        self.temperature = self.run_state.plan.temperature.held;
        let mut left = due.saturating_sub(done);
        match phase {
            Phase::Cooling if let Some(search) = self.ensemble.search() => {
                (left, self.temperature) = (search.steps, search.temperature);
            }
            Phase::Cooling => {
                let mut end = 0;
                let level = self.cooling_levels.iter().find(|(steps, _)| {
                    end += steps;
                    end > done
                });
                if let Some(&(_, temperature)) = level {
                    (left, self.temperature) = (end - done, temperature);
                }
            }
            _ => left = left.max(self.ensemble.tuning_left()),
        }
        if left == 0 {
            return self.leave_phase();
        }
        let detailed = (due / MIN_SEGMENTS_IN_PHASE).max(MIN_SEGMENTS_IN_PHASE);
        let steps = left.min(self.segment_steps()).min(detailed);
        self.advance(steps, None).map(drop)
    }

    fn leave_phase(&mut self) -> Result<()> {
        let (run_state, ensemble) = (&mut self.run_state, self.ensemble.as_mut());
        let plan = &run_state.plan;
        let (phase, due) = match (run_state.phase, plan.tempering, &mut run_state.ladder) {
            (Phase::Cooling, ..) => (Phase::Tuning, plan.tuning_steps),
            (Phase::Tuning, Tempering::Always(swap_every), ladder @ None) => {
                limits::check_ladders(plan.chains, self.target, &self.options.resources)?;
                if plan.seeks_modes && run_state.modes != Modes::Weighed {
                    let search = ensemble.find_modes(Occasion::Ladder)?;
                    run_state.work += search.work;
                    run_state.modes = search.modes;
                }
                let raised = match &plan.rungs[..] {
                    [] => Ladder::new(ensemble, 1.0 / plan.temperature.held, swap_every)?,
                    temperatures => Ladder::fixed(ensemble, temperatures, swap_every)?,
                };
                (Phase::Tempering, ladder.insert(raised).round_steps())
            }
            (Phase::Tuning, ..) => {
                let present = ensemble.chains();
                if present < plan.chains {
                    // Clones are interleaved, so that the first chains, which are stored, span the
                    // groups.
                    let ancestors = (0..plan.chains).map(|chain| chain % present);
                    ensemble.rebuild(&Vec::from_iter(ancestors))?;
                }
                (Phase::BurnIn, plan.burn_in_steps)
            }
            (Phase::Tempering, _, Some(ladder)) => {
                match plan.rungs.is_empty() && ladder.improve(ensemble)? {
                    true => (Phase::Tempering, ladder.round_steps()),
                    false => (
                        Phase::BurnIn,
                        plan.burn_in_steps.max(ladder.settling_steps()),
                    ),
                }
            }
            (_, _, ladder) => {
                ladder.iter_mut().for_each(Ladder::clear);
                run_state.warm_up_work = run_state.work;
                (Phase::Sampling, 0)
            }
        };
        run_state.enter(phase, due);
        Ok(())
    }

    /// The steps of a full segment.
    pub fn segment_steps(&self) -> u64 {
        let step = self.target.step_cost().max(1.0) * self.ensemble.chains() as f64;
        let scale = if self.hardware == Hardware::Gpu {
            GPU_SEGMENTS
        } else {
            1.0
        };
        ((scale * SEGMENT_NANOSECONDS / step) as u64).max(1)
    }

    /// Takes one segment of the present phase.
    pub fn advance(&mut self, steps: u64, record: Option<Record>) -> Result<Batch> {
        let (run_state, ensemble) = (&mut self.run_state, self.ensemble.as_mut());
        let (phase, streams, clock) = (run_state.phase, run_state.streams(), Instant::now());
        let searched = ensemble.search().map(|search| search.done);
        let batch = match &mut run_state.ladder {
            Some(ladder) => {
                ladder.advance(ensemble, streams, steps, record, phase == Phase::Sampling)?
            }
            None => ensemble.advance(&Segment {
                steps,
                betas: &vec![1.0 / self.temperature; ensemble.chains()],
                record,
            })?,
        };
        self.is_slow = clock.elapsed() > SLOW_SEGMENT;
        let work = match searched.zip(ensemble.search()) {
            Some((before, search)) => search.done - before,
            None => steps as f64 * ensemble.chains() as f64,
        };
        let since = std::mem::replace(&mut self.last_segment, Instant::now());
        self.pace.add(work, since.elapsed());
        let chains = batch.acceptance.len();
        self.last_acceptance = batch.acceptance.iter().sum::<f64>() / chains as f64;
        run_state.work += batch.work;
        run_state.done += steps;
        match phase {
            Phase::Cooling => run_state.steps.cooling += steps,
            Phase::Tuning | Phase::Tempering => run_state.steps.tuning += steps,
            Phase::BurnIn => run_state.steps.burn_in += steps,
            Phase::Sampling | Phase::Summarising => {
                run_state.steps.sampling += steps;
                run_state.accepted_steps += steps as f64 * self.last_acceptance;
                run_state.divergences += batch.divergences;
                add_rejections(&mut run_state.rejections, &batch.rejections);
            }
        }
        self.note_history(chains)?;
        self.report(phase);
        Ok(batch)
    }

    fn note_history(&mut self, cold_chains: usize) -> Result<()> {
        let (step, phase) = (self.run_state.steps.total(), self.run_state.phase);
        if self.run_state.history.wants(step, phase) {
            let mut energies = self.ensemble.energies()?;
            let cold = &mut energies[..cold_chains];
            let at = |share| (share * cold_chains as f64) as usize;
            self.run_state.history.add(HistoryEntry {
                step,
                phase,
                temperature: self.temperature,
                acceptance: self.last_acceptance,
                energies: [0.05, 0.5, 0.95]
                    .map(|share| *cold.select_nth_unstable_by(at(share), f64::total_cmp).1),
            });
        }
        Ok(())
    }

    /// Why no further segment may start, if none may.
    pub fn must_stop(&self) -> Option<Stop> {
        if self.observer.interrupted() {
            return Some(Stop::Interrupted);
        }
        let out_of_time = self.options.started.elapsed() >= self.options.max_time?;
        out_of_time.then_some(Stop::MaxTime)
    }

    pub fn report(&self, phase: Phase) {
        let RunState { plan, steps, .. } = &self.run_state;
        let rest_of_phase = self.run_state.due.saturating_sub(self.run_state.done);
        let rest_of_phase = match self.run_state.phase {
            Phase::Cooling | Phase::Sampling => rest_of_phase,
            _ => rest_of_phase.max(self.ensemble.tuning_left()),
        };
        let warm_up_left = match self.run_state.phase {
            Phase::Cooling => rest_of_phase + plan.tuning_steps + plan.burn_in_steps,
            Phase::Tuning | Phase::Tempering => rest_of_phase + plan.burn_in_steps,
            _ => rest_of_phase,
        };
        let sampling = self.expected_snapshots as f64 * plan.every as f64;
        let left = warm_up_left as f64 + (sampling - steps.sampling as f64).max(0.0);
        let planned = steps.total() as f64 / (steps.total() as f64 + left);
        let (search, chains) = (self.ensemble.search(), self.ensemble.chains());
        let done = search.as_ref().map_or(planned, |search| search.done);
        let work = match search {
            Some(_) => 1.0 - done,
            None => left * chains.max(plan.chains) as f64,
        };
        self.observer.progress(&Progress {
            phase,
            temperature: self.temperature,
            acceptance: self.last_acceptance,
            done,
            left: self.time_left(work).filter(|_| phase != Phase::Summarising),
        });
    }

    fn time_left(&self, work: f64) -> Option<TimeLeft> {
        let RunState { plan, steps, .. } = &self.run_state;
        let is_open = match plan.length {
            // Only a judgement of the run so far plans more than this.
            Length::Until { min, .. } => {
                self.expected_snapshots <= min.max((steps.sampling / plan.every) as usize)
            }
            Length::Fixed(_) => self.run_state.phase == Phase::Tempering,
        };
        let (duration, limit) = (self.pace.time_for(work)?, self.options.max_time);
        let allowed = limit.map_or(Duration::MAX, |limit| {
            limit.saturating_sub(self.options.started.elapsed())
        });
        Some(TimeLeft {
            duration: duration.min(allowed),
            is_open: is_open && duration < allowed,
        })
    }
}

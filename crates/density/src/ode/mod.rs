//! Solves `N` initial-value problems side by side, each with its own time and step size.
//!
//! A problem starts with explicit steps, and goes on with implicit ones if it proves stiff. Only
//! the state's error sets the steps, so the sensitivities are the derivatives of the steps taken.
//! All of it is inlined, to be compiled for the instruction set of its caller.

mod explicit;
mod implicit;
mod trial;

pub(crate) use trial::each_row;

use explicit::STAGES;
use manychain_base::Interrupt;
use std::mem::take;
use trial::{Function, Trial, aligned_rows, each};

/// The most steps in all, whatever the program allows. A whole block waits for its slowest chain.
const MAX_STEPS: u32 = 50_000;
/// So many explicit steps between two times mark a problem as stiff.
const STIFF_STEPS: u32 = 300;
/// So do this many at the edge of stability, if over `LONG_WAY` more remain for each time and ten.
const EDGE_STEPS: u32 = 12;
const LONG_WAY: f64 = 10.0;
const POLL_INTERVAL: u32 = 64;

pub(crate) struct Problem<'a, const N: usize> {
    /// The lanes to solve for.
    pub lanes: u32,
    /// The first time, the relative and the absolute tolerance, and the most steps between two times.
    pub controls: [[f64; N]; 4],
    /// They are finite and in order.
    pub times: &'a [[f64; N]],
    /// The `size` elements of the state, and then as many for each sensitivity.
    pub first: Vec<[f64; N]>,
    pub size: usize,
    /// Whether the last sensitivity is to the first time, and so starts at minus the slope.
    pub varies_start: bool,
    /// To solve as a shader does: by explicit steps alone, at most so many besides one for each time.
    pub bound: Option<u32>,
    pub interrupt: &'a Interrupt,
}

pub(crate) struct Solution<const N: usize> {
    /// For each time: the state, the sensitivities, and the state's slope.
    pub rows: Vec<[f64; N]>,
    pub endings: [Ending; N],
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Ending {
    Solved,
    /// By the function.
    Rejected,
    /// At this time, after so many steps.
    GaveUp(f64, u32),
    Interrupted,
}

/// How far one lane has come.
#[derive(Clone, Copy, Default)]
struct Course {
    ending: Option<Ending>,
    /// The times that it has reached.
    reached: usize,
    proposed: f64,
    /// Its steps since the last time, in all, and lately at the edge of stability.
    steps: u32,
    all_steps: u32,
    edge_steps: u32,
    is_stiff: bool,
}

/// The factor on a step that had this error: 0.9 · error^(−3/16), from 0.1 to 5.
#[inline(always)]
fn growth(error: f64) -> f64 {
    let eighth = error.sqrt().sqrt().sqrt();
    let factor = 0.9 / (eighth * eighth.sqrt());
    if factor > 0.1 { factor.min(5.0) } else { 0.1 }
}

#[inline(always)]
pub(crate) fn solve<const N: usize>(
    problem: Problem<N>,
    function: &mut Function<N>,
) -> Solution<N> {
    let (times, size, width) = (problem.times, problem.size, problem.first.len());
    let [start, relative, absolute, allowed] = problem.controls;
    let max_steps = (problem.bound).map_or(MAX_STEPS, |bound| bound + times.len() as u32);
    let mut numbers = Vec::new();
    let mut free = aligned_rows(&mut numbers, (4 + STAGES) * width + size);
    let mut room = |rows: usize| free.split_off_mut(..rows).unwrap_or_default();
    let mut trial = Trial {
        function,
        rejected: 0,
        size,
        now: start,
        step: [0.0; N],
        state: room(width),
        slope: room(width),
        next_state: room(width),
        next_slope: room(width),
        error: room(size),
    };
    trial.state.copy_from_slice(&problem.first);
    let mut courses = [Course::default(); N];
    for (lane, course) in courses.iter_mut().enumerate() {
        course.proposed = f64::INFINITY;
        if problem.lanes >> lane & 1 == 0 || times.is_empty() {
            course.ending = Some(Ending::Solved);
            trial.abandon(lane);
        }
    }
    let (state, slope) = (take(&mut trial.state), take(&mut trial.slope));
    trial.evaluate(0.0, state, slope);
    if problem.varies_start {
        for (row, slope) in state[width - size..].iter_mut().zip(&*slope) {
            *row = each(|lane| -slope[lane]);
        }
        trial.evaluate(0.0, state, slope);
    }
    (trial.state, trial.slope) = (state, slope);

    let (mut rows, stages) = (
        vec![[0.0; N]; times.len() * (width + size)],
        room(STAGES * width),
    );
    for round in 1.. {
        let open = || courses.iter().filter(|course| course.ending.is_none());
        if open().next().is_none() || (round % POLL_INTERVAL == 0 && problem.interrupt.is_due()) {
            break;
        }
        // Stiff lanes wait until no other is left.
        let is_stiff = open().all(|course| course.is_stiff);
        let (mut moving, mut arriving) = ([false; N], [false; N]);
        for (lane, course) in courses.iter().enumerate() {
            moving[lane] = course.ending.is_none() && course.is_stiff == is_stiff;
            trial.step[lane] = 0.0;
            if moving[lane] {
                let left = times[course.reached][lane] - trial.now[lane];
                arriving[lane] = course.proposed >= 0.99 * left;
                trial.step[lane] = if arriving[lane] {
                    left
                } else {
                    course.proposed
                };
            }
        }
        let at_edge = if is_stiff {
            implicit::attempt(&mut trial);
            [0.0; N]
        } else {
            explicit::attempt(&mut trial, stages)
        };
        let errors = trial.relative_error(&relative, &absolute);
        let passes: [f64; N] = each(|lane| f64::from(moving[lane] & (errors[lane] <= 1.0)));
        let next: [f64; N] = each(|lane| growth(errors[lane]) * trial.step[lane]);
        trial.accept(&passes);

        for (lane, course) in courses.iter_mut().enumerate() {
            if !moving[lane] {
                continue;
            }
            let (before, step, passed) = (trial.now[lane], trial.step[lane], passes[lane] != 0.0);
            let arrived = passed && arriving[lane];
            // A step that was cut short to reach a time says little about the next.
            course.proposed = match arrived && (course.proposed.is_finite() || step == 0.0) {
                true => course.proposed.max(next[lane]),
                false => next[lane],
            };
            (course.steps, course.all_steps) = (course.steps + 1, course.all_steps + 1);
            if passed {
                trial.now[lane] = before + step;
                course.edge_steps = match at_edge[lane] != 0.0 {
                    true => course.edge_steps + 1,
                    false => course.edge_steps.saturating_sub(1),
                };
            }
            course.is_stiff |= course.steps > STIFF_STEPS
                || (course.edge_steps >= EDGE_STEPS && {
                    let steps_left = (times[times.len() - 1][lane] - before) / course.proposed;
                    steps_left > LONG_WAY * (times.len() - course.reached + 10) as f64
                });
            course.is_stiff &= problem.bound.is_none();
            let has_slope = passed || trial.slope[..size].iter().all(|row| row[lane].is_finite());
            let goes_on = has_slope
                && f64::from(course.steps) <= allowed[lane]
                && course.all_steps <= max_steps
                && before + course.proposed > before;
            let is_rejected = trial.rejected >> lane & 1 == 1;
            if is_rejected || !goes_on {
                course.ending = Some(match is_rejected {
                    true => Ending::Rejected,
                    false => Ending::GaveUp(before, course.all_steps),
                });
                trial.abandon(lane);
            } else if arrived {
                let found = trial.state.iter().chain(&trial.slope[..size]);
                for (to, row) in rows[course.reached * (width + size)..]
                    .iter_mut()
                    .zip(found)
                {
                    to[lane] = row[lane];
                }
                trial.now[lane] = times[course.reached][lane];
                (course.reached, course.steps) = (course.reached + 1, 0);
                course.ending = (course.reached == times.len()).then_some(Ending::Solved);
            }
        }
    }
    Solution {
        rows,
        endings: courses.map(|course| course.ending.unwrap_or(Ending::Interrupted)),
    }
}

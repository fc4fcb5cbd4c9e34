//! Solves an initial-value problem with adaptive steps, under whichever name it is called.
//!
//! It starts with the explicit 5(4) pair of Dormand and Prince (1980). Once that needs very many
//! steps, it goes on with the linearly implicit Euler method, extrapolated to order 6, which stays
//! stable on stiff problems.

use super::{Callee, jacobian, sized};
use crate::diagnostic::Outcome;
use crate::emit::{Num, Storage, Tensor};
use crate::library::{identity, product, solve};
use std::sync::Arc;

/// The explicit steps between two wanted times that mark a problem as stiff.
const STIFF_STEPS: f64 = 300.0;
/// The most steps in all, whatever the program allows. Each step stays on the gradient's tape.
const MAX_STEPS: f64 = 50_000.0;

/// The weights of the earlier slopes in each stage. The last stage is the step's result.
const STAGES: [&[f64]; 6] = [
    &[1.0 / 5.0],
    &[3.0 / 40.0, 9.0 / 40.0],
    &[44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0],
    &[
        19372.0 / 6561.0,
        -25360.0 / 2187.0,
        64448.0 / 6561.0,
        -212.0 / 729.0,
    ],
    &[
        9017.0 / 3168.0,
        -355.0 / 33.0,
        46732.0 / 5247.0,
        49.0 / 176.0,
        -5103.0 / 18656.0,
    ],
    &[
        35.0 / 384.0,
        0.0,
        500.0 / 1113.0,
        125.0 / 192.0,
        -2187.0 / 6784.0,
        11.0 / 84.0,
    ],
];
const ERROR: [f64; 7] = [
    71.0 / 57600.0,
    0.0,
    -71.0 / 16695.0,
    71.0 / 1920.0,
    -17253.0 / 339200.0,
    22.0 / 525.0,
    -1.0 / 40.0,
];
const EXTRAPOLATION_ORDER: u32 = 6;

struct Stepper<'a, 'f, 'c> {
    f: &'a mut Callee<'f, 'c>,
    /// The state and its slope, now and after the step being tried, and that step's error.
    state: Storage<'c>,
    slope: Storage<'c>,
    next_state: Storage<'c>,
    next_slope: Storage<'c>,
    error: Storage<'c>,
}

/// The state at each of the times. The arguments are those of `Solver::Ode`.
pub fn ode<'c>(arguments: &[Tensor<'c>], f: &mut Callee<'_, 'c>) -> Outcome<Tensor<'c>> {
    let (code, first, times) = (arguments[0].code, arguments[0].map(|x| x), &arguments[2]);
    let [start, relative, absolute, allowed] = [1, 3, 4, 5].map(|at| arguments[at].scalar());
    let are_positive = relative.min(absolute).gt(0.0);
    are_positive.require("the tolerances must be positive", &[]);
    let room = || code.declare(&first.extents, false);
    let mut stepper = Stepper {
        f,
        state: first.stored(),
        slope: room(),
        next_state: room(),
        next_slope: room(),
        error: room(),
    };
    let first_slope = stepper.slope_at(start, &stepper.state.tensor())?;
    stepper.slope.fill(&first_slope);
    let solution = code.declare(&[times.length(), first.length()], false);
    let (time, trial) = (code.cell(start, false), code.cell(f64::INFINITY, false));
    let (is_stiff, all_steps) = (code.cell(0.0, true), code.cell(0.0, true));
    code.repeat(times.length(), |at| {
        let (goal, steps) = (times.at(&[at]), code.cell(0.0, true));
        let message = "the time {} must be finite, and not before {}";
        goal.ge(time.get())
            .and(goal.is_finite())
            .require(message, &[goal, time.get()]);
        // A time that is already reached still takes a step, to give the state its slope in time.
        code.repeat_until_zero(code.number(1.0), || {
            let (now, proposed) = (time.get(), trial.get());
            let arrives = proposed.ge(0.99 * (goal - now));
            let step = arrives.select(goal - now, proposed);
            code.when(is_stiff.get(), || {
                stepper.implicit(now, step)?;
                code.otherwise();
                stepper.explicit(now, step)
            })?;
            let error = stepper.relative_error(relative, absolute);
            let passes = error.le(1.0);
            code.when(passes, || {
                stepper.state.fill(&stepper.next_state.tensor());
                stepper.slope.fill(&stepper.next_slope.tensor());
                time.set(arrives.select(goal, now + step));
            });
            let growth = error
                .is_finite()
                .select((0.9 * error.pow(-0.2)).max(0.1).min(5.0), 0.1);
            let (next, done) = ((growth * step).detached(), passes.and(arrives));
            let keeps_proposed = done.and(proposed.is_finite().or(step.is_zero()));
            trial.set(keeps_proposed.select(proposed.max(next), next));
            steps.add(code.number(1.0));
            all_steps.add(code.number(1.0));
            is_stiff.set(is_stiff.get().or(steps.get().gt(STIFF_STEPS)));
            let has_steps = steps.get().le(allowed).and(all_steps.get().le(MAX_STEPS));
            let goes_on = has_steps.and((now + trial.get()).gt(now));
            let message = "the ODE solver gives up at the time {}, after {} steps";
            goes_on.require(message, &[now, all_steps.get()]);
            Ok(done.is_zero())
        })?;
        solution.fill_part(&[at], &stepper.state.tensor());
        Ok(())
    })?;
    Ok(solution.tensor())
}

/// sum += weight · x
fn add_scaled<'c>(sum: &Storage<'c>, weight: Num<'c>, x: &Tensor<'c>) {
    sum.fill(&sum.tensor().with(x, move |sum, x| sum + weight * x));
}

/// step · Σ weight · slope
fn advance<'c>(step: Num<'c>, weights: &'static [f64], slopes: &[Tensor<'c>]) -> Tensor<'c> {
    Tensor::zip(slopes, move |slopes| {
        let terms = (weights.iter().zip(slopes)).filter(|(weight, _)| **weight != 0.0);
        step * terms.fold(step.code.number(0.0), |sum, (&weight, &slope)| {
            sum + weight * slope
        })
    })
}

/// The weights that extrapolate the results of `min`, …, `EXTRAPOLATION_ORDER` substeps to a
/// substep of zero. The results of fewer substeps get zero.
fn extrapolation_weights(min: u32) -> Arc<[f64]> {
    let weight = |j: u32| {
        let others = (min..=EXTRAPOLATION_ORDER).filter(|&i| i != j);
        others
            .map(|i| f64::from(j) / (f64::from(j) - f64::from(i)))
            .product()
    };
    (1..=EXTRAPOLATION_ORDER)
        .map(|j| if j < min { 0.0 } else { weight(j) })
        .collect()
}

impl<'c> Stepper<'_, '_, 'c> {
    fn slope_at(&mut self, time: Num<'c>, state: &Tensor<'c>) -> Outcome<Tensor<'c>> {
        let slope = (self.f)(&[time.into(), state.clone()])?;
        Ok(sized(slope, state.length()))
    }

    fn explicit(&mut self, now: Num<'c>, step: Num<'c>) -> Outcome<()> {
        let (mut slopes, mut stage) = (vec![self.slope.tensor()], self.state.tensor());
        for weights in STAGES {
            let change = advance(step, weights, &slopes);
            stage = self.state.tensor().plus(&change).copied();
            slopes.push(self.slope_at(now + step * weights.iter().sum::<f64>(), &stage)?);
        }
        self.next_state.fill(&stage);
        self.next_slope.fill(&slopes[STAGES.len()]);
        let slopes = Vec::from_iter(slopes.iter().map(|slope| slope.map(Num::detached)));
        self.error.fill(&advance(step.detached(), &ERROR, &slopes));
        Ok(())
    }

    /// The order does not rest on the Jacobian being exact, so that needs no derivative.
    fn implicit(&mut self, now: Num<'c>, step: Num<'c>) -> Outcome<()> {
        let (code, state) = (now.code, self.state.tensor());
        let jacobian = jacobian(&state, |state| self.slope_at(now, state))?;
        let [best, second] = [1, 2].map(|min| code.table(&extrapolation_weights(min)));
        let (one, zero) = (identity(state.length()), state.map(|x| x.code.number(0.0)));
        self.next_state.fill(&state);
        self.error.fill(&zero);
        code.repeat(best.length(), |j| {
            let (small, change) = (step / (j + 1.0), zero.stored());
            let matrix = one.with(&jacobian, move |one, x| one - small.detached() * x);
            let damping = solve(&matrix, &one).copied();
            code.repeat(j + 1.0, |k| {
                let slope =
                    self.slope_at(now + (k + 1.0) * small, &state.plus(&change.tensor()))?;
                add_scaled(&change, small, &product(&damping, &slope));
                Ok(())
            })?;
            let weights = [best.at(&[j]), best.at(&[j]) - second.at(&[j])];
            add_scaled(&self.next_state, weights[0], &change.tensor());
            add_scaled(&self.error, weights[1], &change.tensor());
            Ok(())
        })?;
        // Only explicit steps read the slope, and none follows.
        self.next_slope.fill(&zero);
        Ok(())
    }

    /// The scaled error, summed over the state so that a NaN in any element propagates.
    fn relative_error(&self, relative: Num<'c>, absolute: Num<'c>) -> Num<'c> {
        let parts = [&self.error, &self.state, &self.next_state]
            .map(|part| part.tensor().map(Num::detached));
        Tensor::zip(&parts, move |x| {
            x[0].abs() / (absolute + relative * x[1].abs().max(x[2].abs()))
        })
        .sum()
    }
}

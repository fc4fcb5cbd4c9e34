//! Hidden Markov models, by the forward and backward recursions.
//!
//! They run on the log scale. If some transitions are impossible, later observations may be
//! explained only by a state whose probability would underflow.

use super::categorical::category;
use super::checks::{simplex, square_size};
use super::reductions::log_softmax;
use super::{Table, log_sum_exp};
use crate::emit::{Num, Tensor};

pub(super) fn define(table: &mut Table) {
    let signature = "matrix matrix vector -> real";
    table.terms("hmm_marginal", signature, |[logs, transitions, first]| {
        filter(logs, &log_transitions(transitions), first).1
    });
    let signature = "matrix matrix vector -> matrix";
    table.function(
        "hmm_hidden_state_prob",
        signature,
        |[logs, transitions, first]| {
            let (code, transitions) = (logs.code, log_transitions(transitions));
            let filtered = filter(logs, &transitions, first).0;
            let smoothed = filtered.stored();
            code.repeat(filtered.length() - 1.0, |done| {
                let (t, now) = (filtered.length() - 2.0 - done, smoothed.tensor());
                let predicted = log_product(&transitions.transposed(), &filtered.part(&[t]));
                let gains = now.part(&[t + 1.0]).with(&predicted, |p, q| {
                    q.equals(f64::NEG_INFINITY).select(q, p - q)
                });
                let onward = log_product(&transitions, &gains.copied());
                smoothed.fill_part(&[t], &filtered.part(&[t]).plus(&onward));
            });
            let chances = code.declare(&filtered.extents, false);
            code.repeat(filtered.length(), |t| {
                let logs = log_softmax(&smoothed.tensor().part(&[t]));
                chances.fill_part(&[t], &logs.map(Num::exp))
            });
            chances.tensor().transposed()
        },
    );
    let signature = "matrix matrix vector -> int[]";
    table.function("hmm_latent_rng", signature, |[logs, transitions, first]| {
        let (code, transitions) = (logs.code, log_transitions(transitions));
        let filtered = filter(logs, &transitions, first).0;
        let path = code.declare(&[filtered.length()], true);
        code.repeat(filtered.length(), |done| {
            let t = filtered.length() - 1.0 - done;
            let onward = transitions
                .transposed()
                .part(&[path.load(&[t + 1.0]) - 1.0]);
            let chances = filtered
                .part(&[t])
                .with(&onward, move |p, step| done.select(p + step, p));
            let state = category(&log_softmax(&chances).map(Num::exp).copied());
            path.store(&[t], state);
        });
        path.tensor()
    });
}

fn log_transitions<'c>(transitions: &Tensor<'c>) -> Tensor<'c> {
    let transitions = transitions.reusable();
    (transitions.code).repeat(square_size(&transitions), |from| {
        drop(simplex(&transitions.part(&[from])))
    });
    transitions.map(Num::log).copied()
}

/// The product of a matrix and a vector, all on the log scale.
fn log_product<'c>(matrix: &Tensor<'c>, vector: &Tensor<'c>) -> Tensor<'c> {
    matrix
        .plus(vector)
        .per_list(|terms| log_sum_exp(&terms.copied()))
}

/// For each time, the log chances of the states given the observations so far, up to a constant.
/// Then the terms of the log density of all observations. `transitions` holds logs too.
fn filter<'c>(
    logs: &Tensor<'c>,
    transitions: &Tensor<'c>,
    first: &Tensor<'c>,
) -> (Tensor<'c>, Vec<Tensor<'c>>) {
    let (code, states, times) = (logs.code, logs.length(), logs.width());
    code.require_same_size(states, square_size(transitions));
    code.require_same_size(states, first.length());
    let filtered = code.declare(&[times, states], false);
    let shifts = code.declare(&[times], false);
    let update = |t: Num<'c>, predicted: &Tensor<'c>| {
        let joint = predicted.plus(&logs.transposed().part(&[t])).copied();
        // Any shift would do, and cancels, so it needs no derivative.
        let peak = joint.fold(f64::NEG_INFINITY, Num::max).detached();
        let shift = peak.is_finite().select(peak, 0.0);
        filtered.fill_part(&[t], &joint.map(move |x| x - shift));
        shifts.store(&[t], shift);
    };
    code.when(times.gt(0.0), || {
        update(code.number(0.0), &simplex(first).map(Num::log))
    });
    code.repeat(times - 1.0, |t| {
        update(
            t + 1.0,
            &log_product(&transitions.transposed(), &filtered.tensor().part(&[t])),
        )
    });
    let last = || log_sum_exp(&filtered.tensor().part(&[times - 1.0]));
    let rest = times.gt(0.0).branch(last, || code.number(0.0));
    (filtered.tensor(), vec![shifts.tensor(), rest.into()])
}

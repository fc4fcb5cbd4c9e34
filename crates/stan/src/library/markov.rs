//! Hidden Markov models, by the forward and backward recursions.
//!
//! They run on logs. Where a transition is impossible, the only way to explain later observations
//! can lead through a state whose chance has underflowed.

use super::categorical::{category, simplex};
use super::factor::square_size;
use super::reductions::log_softmax;
use super::{Table, log_sum_exp};
use crate::emit::{Num, Tensor};

pub(super) fn define(table: &mut Table) {
    table.terms(
        "hmm_marginal",
        "matrix matrix vector -> real",
        |[logs, moves, first]| filter(logs, &log_moves(moves), first).1,
    );
    table.function(
        "hmm_hidden_state_prob",
        "matrix matrix vector -> matrix",
        |[logs, moves, first]| {
            let (code, moves) = (logs.code, log_moves(moves));
            let filtered = filter(logs, &moves, first).0;
            let smoothed = filtered.stored();
            code.repeat(filtered.length() - 1.0, |done| {
                let (t, now) = (filtered.length() - 2.0 - done, smoothed.tensor());
                let predicted = log_product(&moves.transposed(), &filtered.part(&[t]));
                let gains = now.part(&[t + 1.0]).with(&predicted, |p, q| {
                    q.equals(f64::NEG_INFINITY).select(q, p - q)
                });
                let onward = log_product(&moves, &gains.copied());
                smoothed.fill_part(&[t], &filtered.part(&[t]).with(&onward, |a, b| a + b));
            });
            let chances = code.declare(&filtered.extents, false);
            code.repeat(filtered.length(), |t| {
                chances.fill_part(
                    &[t],
                    &log_softmax(&smoothed.tensor().part(&[t])).map(Num::exp),
                )
            });
            chances.tensor().transposed()
        },
    );
    table.function(
        "hmm_latent_rng",
        "matrix matrix vector -> int[]",
        |[logs, moves, first]| {
            let (code, moves) = (logs.code, log_moves(moves));
            let filtered = filter(logs, &moves, first).0;
            let path = code.declare(&[filtered.length()], true);
            code.repeat(filtered.length(), |done| {
                let t = filtered.length() - 1.0 - done;
                let onward = moves.transposed().part(&[path.load(&[t + 1.0]) - 1.0]);
                let chances = filtered
                    .part(&[t])
                    .with(&onward, move |p, step| done.select(p + step, p));
                path.store(
                    &[t],
                    category(&log_softmax(&chances).map(Num::exp).copied()),
                );
            });
            path.tensor()
        },
    );
}

fn log_moves<'c>(moves: &Tensor<'c>) -> Tensor<'c> {
    let moves = moves.reusable();
    (moves.code).repeat(square_size(&moves), |from| {
        drop(simplex(&moves.part(&[from])))
    });
    moves.map(Num::log).copied()
}

/// The product of a matrix and a vector, all on the log scale.
fn log_product<'c>(matrix: &Tensor<'c>, vector: &Tensor<'c>) -> Tensor<'c> {
    matrix
        .with(vector, |a, b| a + b)
        .per_list(|terms| log_sum_exp(&terms.copied()))
}

/// For each time, the log chances of the states given the observations so far, up to a constant.
/// Then the terms of the log density of all observations. `moves` holds logs too.
fn filter<'c>(
    logs: &Tensor<'c>,
    moves: &Tensor<'c>,
    first: &Tensor<'c>,
) -> (Tensor<'c>, Vec<Tensor<'c>>) {
    let (code, states, times) = (logs.code, logs.length(), logs.width());
    code.require_same_size(states, square_size(moves));
    code.require_same_size(states, first.length());
    let (filtered, shifts) = (
        code.declare(&[times, states], false),
        code.declare(&[times], false),
    );
    let update = |t: Num<'c>, predicted: &Tensor<'c>| {
        let joint = predicted
            .with(&logs.transposed().part(&[t]), |a, b| a + b)
            .copied();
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
            &log_product(&moves.transposed(), &filtered.tensor().part(&[t])),
        )
    });
    let last = || log_sum_exp(&filtered.tensor().part(&[times - 1.0]));
    let rest = times.gt(0.0).branch(last, || code.number(0.0));
    (filtered.tensor(), vec![shifts.tensor(), rest.into()])
}

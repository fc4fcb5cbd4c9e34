//! Hidden Markov models, by the forward and backward recursions.

use super::categorical::{category, simplex};
use super::factor::square_size;
use super::{Table, product};
use crate::stan::emit::{Num, Tensor};

pub(super) fn define(table: &mut Table) {
    table.terms(
        "hmm_marginal",
        "matrix matrix vector -> real",
        |[logs, moves, first]| vec![filter(logs, &moves.reusable(), first).1],
    );
    table.function(
        "hmm_hidden_state_prob",
        "matrix matrix vector -> matrix",
        |[logs, moves, first]| {
            let (code, moves) = (logs.code, moves.reusable());
            let filtered = filter(logs, &moves, first).0;
            let smoothed = filtered.stored();
            code.repeat(filtered.length() - 1.0, |done| {
                let (t, now) = (filtered.length() - 2.0 - done, smoothed.tensor());
                let predicted = product(&filtered.part(&[t]), &moves);
                let gains = now
                    .part(&[t + 1.0])
                    .with(&predicted, |p, q| q.select(p / q, 0.0))
                    .copied();
                smoothed.fill_part(
                    &[t],
                    &filtered
                        .part(&[t])
                        .with(&product(&moves, &gains), |a, b| a * b),
                );
            });
            smoothed.tensor().transposed()
        },
    );
    table.function(
        "hmm_latent_rng",
        "matrix matrix vector -> int[]",
        |[logs, moves, first]| {
            let (code, moves) = (logs.code, moves.reusable());
            let filtered = filter(logs, &moves, first).0;
            let path = code.declare(&[filtered.length()], true);
            code.repeat(filtered.length(), |done| {
                let t = filtered.length() - 1.0 - done;
                let onward = moves.transposed().part(&[path.load(&[t + 1.0]) - 1.0]);
                let chances = filtered
                    .part(&[t])
                    .with(&onward, move |p, step| done.select(p * step, p));
                path.store(&[t], category(&chances.copied()));
            });
            path.tensor()
        },
    );
}

/// For each time, the chances of the states given the observations so far, and the log density of
/// its observation given the earlier ones.
fn filter<'c>(
    logs: &Tensor<'c>,
    moves: &Tensor<'c>,
    first: &Tensor<'c>,
) -> (Tensor<'c>, Tensor<'c>) {
    let (code, states, times) = (logs.code, logs.length(), logs.width());
    code.require_same_size(states, square_size(moves));
    code.require_same_size(states, first.length());
    code.repeat(states, |from| drop(simplex(&moves.part(&[from]))));
    let (filtered, evidence) = (
        code.declare(&[times, states], false),
        code.declare(&[times], false),
    );
    let update = |t: Num<'c>, predicted: &Tensor<'c>| {
        let logs = logs.transposed().part(&[t]).reusable();
        let peak = logs.fold(f64::NEG_INFINITY, Num::max).detached();
        let joint = predicted
            .with(&logs, move |p, log| p * (log - peak).exp())
            .copied();
        let total = joint.sum();
        filtered.fill_part(&[t], &joint.map(move |x| x / total));
        evidence.store(&[t], peak + total.log());
    };
    code.when(times.gt(0.0), || update(code.number(0.0), &simplex(first)));
    code.repeat(times - 1.0, |t| {
        update(t + 1.0, &product(&filtered.tensor().part(&[t]), moves))
    });
    (filtered.tensor(), evidence.tensor())
}

//! The code that takes the z of a [joint](super::joint) group to its innovations.
//!
//! It holds in single precision down the whole neck, since it has no difference of large precisions.
//! Where all elements share their Q, the builder lifts most of it out of the loops.

use super::Likelihood;
use super::joint::{Joint, Layout};
use crate::Builder;
use crate::primitive::{Binary, Unary};
use crate::program::*;

pub(super) struct JointMap<'a> {
    pub joint: &'a Joint,
    pub likelihood: Likelihood<'a>,
    /// The group's z.
    pub input: ArrayId,
    /// The lists of its coefficients.
    pub coefficients: Vec<ArrayId>,
}

/// The q and r that each element of a recurrence gets from itself and all later ones, by its place.
#[derive(Clone, Copy)]
pub(super) struct Filtered {
    /// In the steady state it has one number for each run.
    precisions: ArrayId,
    steady: Option<Layout>,
    slopes: ArrayId,
}

impl Filtered {
    pub fn at(&self, out: &mut Builder, element: Value) -> [Value; 2] {
        let at = self.steady.map_or(element, |layout| {
            let mut runs = vec![0.0; out.program.array(self.slopes).size()];
            (layout.places().enumerate())
                .for_each(|(nth, at)| runs[at] = (nth / layout.length) as f64);
            out.look_up(runs, element)
        });
        [
            out.load(self.precisions, &[at]),
            out.load(self.slopes, &[element]),
        ]
    }
}

fn dot(out: &mut Builder, pairs: impl Iterator<Item = (Value, Value)>) -> Value {
    let zero = out.constant(0.0);
    pairs.fold(zero, |sum, (x, y)| {
        let product = out.mul(x, y);
        out.add(sum, product)
    })
}

/// x − Σ pairs
fn less(out: &mut Builder, x: Value, pairs: impl Iterator<Item = (Value, Value)>) -> Value {
    let sum = dot(out, pairs);
    out.sub(x, sum)
}

/// 1/(1 + q·σ²)
fn kappa(out: &mut Builder, q: Value, scale: Value) -> Value {
    let variance = out.mul(scale, scale);
    let ratio = out.mul(q, variance);
    let sum = out.shift(ratio, 1.0);
    out.reciprocal(sum)
}

/// The positive root of Q = q + a²·Q/(1 + Q·σ²), in the form that does not cancel.
fn steady_state(out: &mut Builder, q: Value, a: Value, scale: Value) -> Value {
    let (zero, one, variance) = (out.constant(0.0), out.constant(1.0), out.mul(scale, scale));
    let c = less(out, one, [(a, a), (q, variance)].into_iter());
    let [twice, four_times] = [2.0, 4.0].map(|factor| out.scale(q, factor));
    let square = dot(out, [(c, c), (four_times, variance)].into_iter());
    let (size, root) = (out.unary(Unary::Abs, c), out.unary(Unary::Sqrt, square));
    let (sum, doubled) = (out.add(size, root), out.scale(variance, 2.0));
    let is_positive = out.binary(Binary::Less, zero, c);
    let (above, below) = (
        out.select(is_positive, twice, sum),
        out.select(is_positive, sum, doubled),
    );
    out.div(above, below)
}

/// Each of these gives `keep` an element's place, its innovation, and its term of the log Jacobian.
impl JointMap<'_> {
    /// With EᵀE = I + AᵀQA, the innovations are E⁻¹·(E⁻ᵀ·Aᵀ(r − Q·m) + z).
    pub fn block(&self, out: &mut Builder, run: Value, keep: impl Fn(&mut Builder, [Value; 3])) {
        let (layout, n) = (self.joint.layout, self.joint.layout.length);
        let Likelihood {
            precisions, slopes, ..
        } = self.likelihood;
        let column = |out: &mut Builder, numbers: &[f64], first: usize, stride: usize| {
            out.look_up(
                numbers[first..].iter().step_by(stride).copied().collect(),
                run,
            )
        };
        let steps = Vec::from_iter((0..n).map(|step| out.constant(step as f64)));
        let mut row = |i: usize| {
            Vec::from_iter((0..=i + 1).map(|list| out.load(self.coefficients[list], &[steps[i]])))
        };
        let coefficients = Vec::from_iter((0..n).map(&mut row));
        let (mean, a) = (
            |i: usize| coefficients[i][0],
            |i: usize, j: usize| coefficients[i][1 + j],
        );
        let mut row =
            |i: usize| Vec::from_iter((0..=i).map(|j| column(out, precisions, i * n + j, n * n)));
        let lower = Vec::from_iter((0..n).map(&mut row));
        let q = |i: usize, j: usize| lower[i.max(j)][i.min(j)];
        let pull = Vec::from_iter((0..n).map(|i| {
            let r = column(out, slopes, i, n);
            less(out, r, (0..n).map(|j| (q(i, j), mean(j))))
        }));

        // The rows of E, with the inverse of the diagonal, and E⁻ᵀ·Aᵀ(r − Q·m).
        let (mut e, mut y) = (coefficients.clone(), pull.clone());
        for i in (0..n).rev() {
            let qa = Vec::from_iter((0..n).map(|k| dot(out, (i..n).map(|l| (q(k, l), a(l, i))))));
            for j in (0..=i).rev() {
                let entry = dot(out, (j..n).map(|k| (a(k, j), qa[k])));
                let rest = less(out, entry, (i + 1..n).map(|k| (e[k][i], e[k][j])));
                e[i][j] = if j < i {
                    out.mul(rest, e[i][i])
                } else {
                    // Only rounding takes the pivot below 1.
                    let (pivot, floor) = (out.shift(rest, 1.0), out.constant(0.5));
                    let is_low = out.binary(Binary::Less, pivot, floor);
                    let pivot = out.select(is_low, floor, pivot);
                    let root = out.unary(Unary::Sqrt, pivot);
                    out.reciprocal(root)
                };
            }
            let pulled = dot(out, (i..n).map(|k| (a(k, i), pull[k])));
            let rest = less(out, pulled, (i + 1..n).map(|k| (e[k][i], y[k])));
            y[i] = out.mul(rest, e[i][i]);
        }
        for i in 0..n {
            let element = layout.place(out, run, steps[i]);
            let z = out.load(self.input, &[element]);
            let sum = out.add(y[i], z);
            let rest = less(out, sum, (0..i).map(|j| (e[i][j], y[j])));
            y[i] = out.mul(rest, e[i][i]);
            let log_jacobian = out.unary(Unary::Log, e[i][i]);
            keep(out, [element, y[i], log_jacobian]);
        }
    }

    fn of_run(&self, out: &mut Builder, run: Value) -> [Value; 5] {
        std::array::from_fn(|list| out.load(self.coefficients[list], &[run]))
    }

    /// The backward information filter of a group of this size: with κₜ = 1/(1 + Qₜ·σ²),
    /// Qₜ₋₁ = qₜ₋₁ + a²·κₜ·Qₜ and Rₜ₋₁ = rₜ₋₁ + a·κₜ·(Rₜ − Qₜ·b).
    pub fn filter(&self, out: &mut Builder, size: usize) -> Filtered {
        let layout @ Layout { runs, length, .. } = self.joint.layout;
        let Likelihood {
            precisions,
            slopes,
            ends,
        } = self.likelihood;
        let steady = (!ends.is_empty()).then_some(layout);
        let filtered = Filtered {
            precisions: out.declare_sized(0, &[steady.map_or(size, |_| runs)]),
            slopes: out.declare_sized(0, &[size]),
            steady,
        };
        out.each_index(&[runs], |out, at| {
            let (run, last) = (at[0], out.constant((length - 1) as f64));
            let [_, _, a, b, scale] = self.of_run(out, run);
            let own = |out: &mut Builder, step: Value| {
                let nth = layout.packed().place(out, run, step);
                [precisions, slopes].map(|table| out.look_up(table.to_vec(), nth))
            };
            let store = |out: &mut Builder, step: Value, [q, r]: [Value; 2]| {
                let element = layout.place(out, run, step);
                out.store(filtered.slopes, &[element], r);
                steady
                    .is_none()
                    .then(|| out.store(filtered.precisions, &[element], q));
            };
            let [mut last_q, mut last_r] = own(out, last);
            if steady.is_some() {
                // As if the series went on, near the end that was fitted.
                let (q, end) = (last_q, out.look_up(ends.to_vec(), run));
                last_q = steady_state(out, q, a, scale);
                let added = out.sub(q, last_q);
                last_r = less(out, last_r, [(added, end)].into_iter());
                out.store(filtered.precisions, &[run], last_q);
            }
            store(out, last, [last_q, last_r]);
            out.each_index(&[length - 1], |out, at| {
                let (later, before_last) = (out.sub(last, at[0]), out.shift(last, -1.0));
                let (element, step) = (layout.place(out, run, later), out.sub(before_last, at[0]));
                let later_q =
                    steady.map_or_else(|| out.load(filtered.precisions, &[element]), |_| last_q);
                let (later_r, kappa) = (
                    out.load(filtered.slopes, &[element]),
                    kappa(out, later_q, scale),
                );
                let (gain, tilt) = (out.mul(a, kappa), out.mul(a, later_q));
                let pull = less(out, later_r, [(later_q, b)].into_iter());
                let [q, r] = own(out, step);
                let sums = [(q, tilt), (r, pull)].map(|(own, passed)| {
                    let passed = out.mul(gain, passed);
                    out.add(own, passed)
                });
                store(out, step, sums);
            });
        });
        filtered
    }

    /// With μ = a·uₜ₋₁ + b, the innovation is κσ·(R − Q·μ) + √κ·z.
    pub fn recurrence(
        &self,
        out: &mut Builder,
        run: Value,
        filtered: Filtered,
        keep: impl Fn(&mut Builder, [Value; 3]),
    ) {
        let layout = self.joint.layout;
        let [first_mean, first_scale, a, b, scale] = self.of_run(out, run);
        let values = out.declare_sized(out.depth(), &[layout.length]);
        let steady = filtered
            .steady
            .map(|_| out.load(filtered.precisions, &[run]));
        let advance = |out: &mut Builder, step: Value, location: Value, scale: Value| {
            let element = layout.place(out, run, step);
            let q = steady.unwrap_or_else(|| out.load(filtered.precisions, &[element]));
            let (r, z) = (
                out.load(filtered.slopes, &[element]),
                out.load(self.input, &[element]),
            );
            let kappa = kappa(out, q, scale);
            let (gain, root) = (out.mul(kappa, scale), out.unary(Unary::Sqrt, kappa));
            let pull = less(out, r, [(q, location)].into_iter());
            let innovation = dot(out, [(gain, pull), (root, z)].into_iter());
            let deviation = out.mul(scale, innovation);
            let (value, log_jacobian) = (out.add(location, deviation), out.unary(Unary::Log, root));
            out.store(values, &[step], value);
            keep(out, [element, innovation, log_jacobian]);
        };
        let first = out.constant(0.0);
        advance(out, first, first_mean, first_scale);
        out.each_index(&[layout.length - 1], |out, at| {
            let (earlier, step) = (out.load(values, at), out.shift(at[0], 1.0));
            let kept = out.mul(a, earlier);
            let location = out.add(kept, b);
            advance(out, step, location, scale);
        });
    }
}

//! Fits Q and r of a joint group to pooled points.
//!
//! As in `fit.rs`, the likelihood's share h of the gradient g in u is regressed on u, one block of Q at
//! a time. The instrument is w = C·g, with C the conditional covariance of u. That is about the conditional
//! mean minus u, and by Stein's identity cov(w, u) = −C and cov(w, h) = C·Q.

use super::fit::Correlation;
use super::{Fit, Trial};
use crate::points::Points;
use manychain_density::hierarchy::{Band, Coupling, Form, Group, Joint, State};
use nalgebra::{DMatrix, DVector};

const REWEIGHTINGS: usize = 2;
/// A Q that the elements share makes a far cheaper map. It is taken if its distance from their own is
/// within this share of that of no Q at all, and within this much for each element.
const SHARED_OF_WHOLE: f64 = 0.125;
const SHARED_FOR_EACH: f64 = 0.1;

/// `written` has `count` points in the program's own coordinates.
fn states(group: &Group, joint: &Joint, written: &[f64], count: usize) -> Vec<State> {
    let own = (0..count).map(|nth| column(group, joint, written, count, nth));
    let priors = joint.priors(written, count).into_iter().zip(own);
    Vec::from_iter(priors.map(|(prior, own)| prior.state(group.form, own)))
}

/// The sum of 1 − κ, where κ is the ratio of an element's conditional variance to its prior one.
fn degree(state: &State, root: &Band) -> f64 {
    (0..root.size())
        .map(|i| 1.0 - (state.prior.root[(i, i)] / root[(i, i)]).powi(2))
        .sum()
}

/// The group's part of one point of a table, in the order of its layout.
fn column(group: &Group, joint: &Joint, table: &[f64], count: usize, nth: usize) -> Vec<f64> {
    let rows = joint.layout.places().map(|at| group.coordinates.start + at);
    rows.map(|row| table[row * count + nth]).collect()
}

/// Writes the group's z into `positions`.
pub fn standardise(
    group: &Group,
    joint: &Joint,
    fit: &Fit,
    written: &[f64],
    count: usize,
    positions: &mut [f64],
) {
    for (nth, state) in states(group, joint, written, count).iter().enumerate() {
        let conditional = joint.conditional(state, fit.likelihood());
        for (at, z) in joint.layout.places().zip(conditional.standardised(state)) {
            positions[(group.coordinates.start + at) * count + nth] = z;
        }
    }
}

struct Observation {
    state: State,
    /// g and h.
    gradient: Vec<f64>,
    share: Vec<f64>,
    /// The coordinates that the chains move in.
    position: Vec<f64>,
}

impl Observation {
    /// u and h.
    fn pair(&self, i: usize) -> [f64; 2] {
        [self.state.values[i], self.share[i]]
    }
}

pub fn trial(
    group: &Group,
    joint: &Joint,
    present: Option<&Fit>,
    written: &[f64],
    points: &Points,
) -> Trial {
    let (count, size, block) = (
        points.log_densities.len(),
        joint.layout.size(),
        joint.block(),
    );
    let (mut seen, mut present_degree) = (Vec::new(), 0.0);
    for (nth, state) in states(group, joint, written, count).into_iter().enumerate() {
        let given = column(group, joint, &points.gradients, count, nth);
        let root = present.map(|fit| joint.conditional(&state, fit.likelihood()).root);
        let gradient = match (&root, group.form) {
            (Some(root), _) => root.transpose_times(&given),
            (None, Form::NonCentred) => state.prior.root.transpose_times(&given),
            (None, Form::Centred) => given,
        };
        let mut share = state.prior.root.transpose_times(&state.innovations);
        share.iter_mut().zip(&gradient).for_each(|(h, g)| *h += g);
        if share.iter().sum::<f64>().is_finite() {
            present_degree += root.map_or(0.0, |root| degree(&state, &root));
            seen.push(Observation {
                state,
                gradient,
                share,
                position: column(group, joint, &points.positions, count, nth),
            });
        }
    }
    let mut fit = Fit::flat(group);
    // A first guess that is as precise as the prior keeps the instrument local.
    for i in 0..size {
        let variances = seen.iter().map(|one| one.state.prior.root[(i, i)].powi(-2));
        fit.precisions[i * block + i % block] = seen.len() as f64 / variances.sum::<f64>();
    }
    let means = means(&seen, size);
    for _ in 0..REWEIGHTINGS {
        regress(joint, &seen, &means, &mut fit);
    }
    let mut shared = share(joint, &fit, &means);

    // The distances from each element's own fit, of the innovations, the shared fit, and the two forms.
    let mut correlations = vec![[Correlation::default(); 4]; size];
    for Observation {
        state, position, ..
    } in &seen
    {
        let [own, common] = [&fit, &shared].map(|fit| joint.conditional(state, fit.likelihood()));
        fit.degree += degree(state, &own.root) / (size * seen.len()) as f64;
        let others = [
            &state.innovations,
            &common.standardised(state),
            match group.form {
                Form::Centred => &state.values,
                Form::NonCentred => &state.innovations,
            },
            position,
        ];
        for (i, z) in own.standardised(state).into_iter().enumerate() {
            (correlations[i].iter_mut().zip(others))
                .for_each(|(sums, other)| sums.add(other[i], z));
        }
    }
    let [from_innovations, from_shared, from_written, from_present] = std::array::from_fn(|nth| {
        correlations
            .iter()
            .map(|all| all[nth].distance())
            .sum::<f64>()
    });
    (shared.degree, shared.is_shared) = (fit.degree, true);
    let allowed = (SHARED_OF_WHOLE * from_innovations).min(SHARED_FOR_EACH * size as f64);
    let is_shared = from_shared < allowed;
    Trial {
        fit: if is_shared { shared } else { fit },
        from_written,
        from_present: from_present - if is_shared { from_shared } else { 0.0 },
        present_degree: present_degree / (size * seen.len().max(1)) as f64,
    }
}

/// Of u and h, for each element.
fn means(seen: &[Observation], size: usize) -> Vec<[f64; 2]> {
    let mean = |i: usize, nth: usize| {
        seen.iter().map(|one| one.pair(i)[nth]).sum::<f64>() / seen.len() as f64
    };
    (0..size).map(|i| [mean(i, 0), mean(i, 1)]).collect()
}

/// The fit with one Q for all blocks, or one q for all the steps of a run. The mean of h stays as it was.
fn share(joint: &Joint, fit: &Fit, means: &[[f64; 2]]) -> Fit {
    let (mut shared, block, length) = (fit.clone(), joint.block(), joint.layout.length);
    let span = match joint.coupling {
        Coupling::Block => fit.precisions.len(),
        Coupling::Recurrence => length,
    };
    for precisions in shared.precisions.chunks_mut(span) {
        let mean = DMatrix::from_column_slice(block * block, span / (block * block), precisions)
            .column_mean();
        (precisions.chunks_mut(block * block)).for_each(|one| one.copy_from_slice(mean.as_slice()));
    }
    for (i, row) in shared.precisions.chunks(block).enumerate() {
        let tilt: f64 = row
            .iter()
            .zip(&means[i - i % block..])
            .map(|(q, [u, _])| q * u)
            .sum();
        shared.slopes[i] = means[i][1] + tilt;
    }
    if joint.coupling == Coupling::Recurrence {
        shared.ends = means.chunks(length).map(|run| run[length - 1][0]).collect();
    }
    shared
}

/// Replaces the fit, which gives the instrument.
fn regress(joint: &Joint, seen: &[Observation], means: &[[f64; 2]], fit: &mut Fit) {
    let block = joint.block();
    // The rows of the blocks of cov(w, u), cov(w, h) and C.
    let mut moments = vec![[0.0; 3]; fit.precisions.len()];
    for one in seen {
        let root = joint.conditional(&one.state, fit.likelihood()).root;
        let (instrument, covariance) = (
            root.solve(root.transpose_solve(one.gradient.clone())),
            root.covariance(),
        );
        for (i, row) in moments.chunks_mut(block).enumerate() {
            for (j, sums) in (i - i % block..).zip(row) {
                let [u, h] = one.pair(j);
                sums[0] += instrument[i] * (u - means[j][0]);
                sums[1] += instrument[i] * (h - means[j][1]);
                sums[2] += covariance[(i.max(j), i.min(j))];
            }
        }
    }
    let blocks = fit
        .precisions
        .chunks_mut(block * block)
        .zip(fit.slopes.chunks_mut(block));
    for ((precisions, slopes), (moments, means)) in
        blocks.zip(moments.chunks(block * block).zip(means.chunks(block)))
    {
        let (q, r) = solve_block(moments, means)
            .unwrap_or((DMatrix::zeros(block, block), DVector::zeros(block)));
        precisions.copy_from_slice(q.as_slice());
        slopes.copy_from_slice(r.as_slice());
    }
}

fn solve_block(moments: &[[f64; 3]], means: &[[f64; 2]]) -> Option<(DMatrix<f64>, DVector<f64>)> {
    let block = means.len();
    // In units of each element's conditional sd.
    let units = DMatrix::from_fn(block, block, |i, j| {
        f64::from(i == j) * moments[i * block + i][2].sqrt()
    });
    let inverse = units.clone().try_inverse()?;
    let part =
        |nth: usize| &inverse * DMatrix::from_fn(block, block, |i, j| moments[i * block + j][nth]);
    let (with_u, with_h, covariance) = (-part(0) * &inverse, part(1) * &units, part(2) * &inverse);
    // Chains that are still arriving raise both covariances. Only noise brings the first near 0.
    let is_sound = (&with_u + with_u.transpose() - &covariance)
        .cholesky()
        .is_some();
    let q = if is_sound { with_u } else { covariance }
        .lu()
        .solve(&with_h)?;
    q.sum().is_finite().then_some(())?;
    let mut eigen = ((&q + q.transpose()) / 2.0).try_symmetric_eigen(1e-12, 100 * block)?;
    eigen.eigenvalues.apply(|value| *value = value.max(0.0));
    let q = &inverse * eigen.recompose() * &inverse;
    let [u, h] = [0, 1].map(|nth| DVector::from_fn(block, |i, _| means[i][nth]));
    let r = h + &q * u;
    ((q.abs().sum() + r.abs().sum()) as f32)
        .is_finite()
        .then_some((q, r))
}

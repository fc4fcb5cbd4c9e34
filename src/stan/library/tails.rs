//! The logs of both tails of distributions that have no closed form.
//!
//! Each density here is log-concave in a suitable variable, so the tail that leads away from its
//! mode falls at least exponentially. One fixed double-exponential rule then integrates it to
//! nearly double precision for any parameters, in lockstep and with no recurrence to tape.

use super::special::log_beta;
use crate::density::special::LOG_ROOT_TAU;
use crate::stan::emit::Num;
use std::f64::consts::LN_2;
use std::sync::{Arc, LazyLock};

/// log P(Y ≤ y) and log P(Y > y).
pub type Tails<'c> = [Num<'c>; 2];

/// Nodes s = exp(τ − exp(−τ)) and their weights, for τ from −3.5 to 4.5.
static RULE: LazyLock<[Arc<[f64]>; 2]> = LazyLock::new(|| {
    const STEP: f64 = 1.0 / 12.0;
    let points = || (-42..=54).map(|k| f64::from(k) * STEP);
    let node = |tau: f64| (tau - (-tau).exp()).exp();
    [
        points().map(node).collect(),
        points()
            .map(|tau| STEP * node(tau) * (1.0 + (-tau).exp()))
            .collect(),
    ]
});

/// log ∫₀^∞ exp(fall(s)) ds, where `fall` starts at 0 with this slope and curvature.
pub fn log_integral<'c>(
    slope: Num<'c>,
    curvature: Num<'c>,
    fall: impl FnOnce(Num<'c>) -> Num<'c>,
) -> Num<'c> {
    let code = slope.code;
    let scale = (1.0 / (slope.abs() + curvature.abs().sqrt())).detached();
    let [nodes, weights] = RULE.each_ref().map(|numbers| code.table(numbers));
    let sum = code.sum(nodes.length(), |k| {
        weights.at(&[k]) * fall(scale * nodes.at(&[k])).exp()
    });
    (scale * sum).log()
}

/// Both tails from the log of one, which is the lower if `is_lower`.
pub fn from_one<'c>(is_lower: Num<'c>, log_tail: Num<'c>) -> Tails<'c> {
    let rest = log_tail.log1m_exp();
    [
        is_lower.select(log_tail, rest),
        is_lower.select(rest, log_tail),
    ]
}

pub fn from_upper(log_tail: Num) -> Tails {
    [log_tail.log1m_exp(), log_tail]
}

pub fn swapped([lower, upper]: Tails) -> Tails {
    [upper, lower]
}

pub fn normal(z: Num) -> Tails {
    [z.log_phi(), (-z).log_phi()]
}

pub fn logistic(z: Num) -> Tails {
    [-(-z).log1p_exp(), -z.log1p_exp()]
}

/// Far enough out that nothing is left of a tail, and near enough that its exp is a finite f32.
const FARTHEST: f64 = 40.0;

/// Of Gamma(a, 1) at x > 0, integrated over log x. The lower tail is taken at the shape a + 1,
/// which falls quickly even for a tiny a: P(a, x) = P(a + 1, x) + xᵃ e⁻ˣ / Γ(a + 1).
pub fn gamma<'c>(x: Num<'c>, a: Num<'c>) -> Tails<'c> {
    let is_lower = x.lt(a + 1.0);
    let (direction, shape) = (is_lower.select(-1.0, 1.0), a + is_lower);
    let rest = log_integral(x - shape, x, |s| {
        let step = (direction * s).min(FARTHEST);
        shape * step - x * step.expm1()
    });
    let front = a * x.log() - x - a.lgamma();
    from_one(
        is_lower,
        front + is_lower.select((rest + x.log()).log1p_exp() - a.log(), rest),
    )
}

/// Of Beta(a, b) at x = 1 / (1 + exp(−logit)), integrated over the logit. As for [`gamma`],
/// Iₓ(a, b) = Iₓ(a + 1, b) + xᵃ (1 − x)ᵇ / (a B(a, b)).
pub fn beta<'c>(logit: Num<'c>, a: Num<'c>, b: Num<'c>) -> Tails<'c> {
    let is_lower = logit.lt(((a + 1.0) / (b + 1.0)).log());
    let (logit, a, b) = (
        is_lower.select(logit, -logit),
        is_lower.select(a, b),
        is_lower.select(b, a),
    );
    let ([log_x, log_rest], total) = (logistic(logit), a + b + 1.0);
    // Of the two ways to write the density, this takes the one whose terms do not cancel.
    let is_high = logit.gt(0.0);
    let (near, direction) = (
        (-logit.sign() * logit).inv_logit(),
        is_high.select(1.0, -1.0),
    );
    let power = is_high.select(b, a + 1.0);
    let rest = log_integral(power - total * near, total * near * (1.0 - near), |s| {
        let step = (direction * s).min(FARTHEST);
        power * step - total * (near * step.expm1()).log1p()
    });
    let front = a * log_x + b * log_rest - log_beta(a, b) - a.log();
    from_one(is_lower, front + (rest + log_x + (a + b).log()).log1p_exp())
}

/// Of Student's t: P(|T| > |t|) = Iₓ(ν/2, 1/2) with x = ν / (ν + t²).
pub fn student<'c>(t: Num<'c>, nu: Num<'c>) -> Tails<'c> {
    let half = t.code.number(0.5);
    // The logit has no derivative at the centre, where the distribution function is a line.
    let log_outer = t.abs().lt(1e-6).branch(
        || (0.5 - t.sign() * t * (-log_beta(0.5 * nu, half)).exp() / nu.sqrt()).log(),
        || beta(nu.log() - t.square().log(), 0.5 * nu, half)[0] - LN_2,
    );
    from_one(t.lt(0.0), log_outer)
}

/// Of the density 2 φ(z) Φ(αz).
pub fn skew_normal<'c>(z: Num<'c>, alpha: Num<'c>) -> Tails<'c> {
    let (skew, log_skew) = (alpha * z, (alpha * z).log_phi());
    let hazard = (-0.5 * skew.square() - LOG_ROOT_TAU - log_skew).exp();
    let slope = alpha * hazard - z;
    let is_lower = slope.gt(0.0);
    let rest = log_integral(
        slope,
        1.0 + alpha.square() * hazard * (hazard + skew),
        |s| {
            let step = is_lower.select(-s, s);
            (alpha * (z + step)).log_phi() - log_skew - step * (z + 0.5 * step)
        },
    );
    from_one(
        is_lower,
        LN_2 - 0.5 * z.square() - LOG_ROOT_TAU + log_skew + rest,
    )
}

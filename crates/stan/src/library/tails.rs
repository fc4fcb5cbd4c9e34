//! The logs of both tails of distributions.
//!
//! Where there is no closed form, the density is log-concave in a suitable variable, so the tail
//! that leads away from its mode falls at least exponentially. One fixed rule then integrates it to
//! nearly double precision for any parameters, in lockstep and with no recurrence to tape.

use super::quadrature::{GAUSS_5, HALF_LINE, log_integral, mean_over};
use super::special::erf;
use super::stirling::{beta_kernel, gamma_kernel, log_rising_ratio, log_rising_slightly};
use crate::emit::Num;
use manychain_density::special::LOG_ROOT_TAU;
use std::f64::consts::{FRAC_1_SQRT_2, LN_2};

/// log P(Y ≤ y) and log P(Y > y).
pub type Tails<'c> = [Num<'c>; 2];

/// Far enough out that nothing is left of a tail, and near enough that its exp is a finite f32.
const FARTHEST: f64 = 40.0;

/// Below this shape, nearly all of a gamma or beta law lies at its end. The tail from there is then
/// close to 1, and its log needs a small relative error for the other tail to follow from it.
const SMALL_SHAPE: f64 = 0.5;

/// From [`SMALL_SHAPE`] on, the log of a tail that is integrated is below this. Where rounding has
/// lost the bulk of a narrow law, the bound keeps both tails probabilities.
const MAX_LOG_TAIL: f64 = -0.05;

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

/// From the cumulative hazard and its log. The lower tail is the hazard where that may underflow.
pub fn from_hazard<'c>(hazard: Num<'c>, log_hazard: Num<'c>) -> Tails<'c> {
    let is_tiny = hazard.lt((-FARTHEST).exp());
    let lower = (-is_tiny.select(1.0, hazard)).log1m_exp();
    [is_tiny.select(log_hazard, lower), -hazard]
}

pub fn swapped([lower, upper]: Tails) -> Tails {
    [upper, lower]
}

/// The tails of `inside`, unless `is_below` or `is_above` puts the variate outside the support.
pub fn within<'c>(
    [is_below, is_above]: [Num<'c>; 2],
    inside: impl FnOnce() -> Tails<'c>,
) -> Tails<'c> {
    let (code, is_inside) = (is_below.code, is_below.or(is_above).is_zero());
    let ends = [is_below, is_above].map(|is_empty| is_empty.select(f64::NEG_INFINITY, 0.0));
    if let Some(known) = is_inside.constant() {
        return if known != 0.0 { inside() } else { ends };
    }
    let cells = ends.map(|end| code.cell(end, false));
    code.when(is_inside, || {
        (cells.iter().zip(inside())).for_each(|(cell, tail)| cell.set(tail))
    });
    cells.map(|cell| cell.get())
}

pub fn normal(z: Num) -> Tails {
    [z.log_phi(), (-z).log_phi()]
}

pub fn logistic(z: Num) -> Tails {
    [-(-z).log1p_exp(), -z.log1p_exp()]
}

/// Of Gamma(a, 1) at x > 0, integrated over log x. The lower tail is integrated by parts, so that
/// it falls quickly even for a tiny a:
///
/// P(a, x) Γ(a + 1) / xᵃ = e⁻ˣ + x ∫₀¹ tᵃ e⁻ˣᵗ dt = 1 − x ∫₀¹ (1 − tᵃ) e⁻ˣᵗ dt.
pub fn gamma<'c>(x: Num<'c>, log_x: Num<'c>, a: Num<'c>) -> Tails<'c> {
    let (one, is_lower) = (x.code.number(1.0), x.lt(a + 1.0));
    let is_small = a
        .lt(SMALL_SHAPE)
        .anywhere()
        .and(a.lt(SMALL_SHAPE))
        .and(is_lower);
    let (direction, power) = (
        is_lower.select(-1.0, 1.0),
        is_small.select(1.0, a + is_lower),
    );
    let rest = log_integral(
        &HALF_LINE,
        [x - power, x],
        [power, x, a],
        |s, [power, x, a]| {
            let step = (direction * s).min(FARTHEST);
            let excess = step.exp_excess();
            let base = ((power - x) * step - x * excess).exp();
            let (value, in_shape) = with_small_shape(is_small, base, a * step);
            (
                value,
                [value * step, -value * (excess + step), in_shape * step],
            )
        },
    );
    let front = gamma_kernel(a, one, x, log_x);
    let usual = front + is_lower.select((rest + log_x).log1p_exp() - a.log(), rest);
    let log_tail = is_small.branch(
        || a * log_x - log_rising_slightly(one, a) + (-(rest + log_x - x).exp()).log1p(),
        || usual.min(MAX_LOG_TAIL),
    );
    from_one(is_lower, log_tail)
}

/// The integrand, times 1 − exp(`log_power`) if `is_small`, and its derivative in `log_power`.
fn with_small_shape<'c>(
    is_small: Num<'c>,
    base: Num<'c>,
    log_power: Num<'c>,
) -> (Num<'c>, Num<'c>) {
    let lost = base * log_power.expm1();
    (
        is_small.select(-lost, base),
        is_small.select(-lost - base, 0.0),
    )
}

/// Of Beta(a, b) at x = 1 / (1 + exp(−logit)).
pub fn beta<'c>(logit: Num<'c>, a: Num<'c>, b: Num<'c>) -> Tails<'c> {
    beta_tails(logit, a, b, a.min(b).lt(SMALL_SHAPE).anywhere())
}

/// It integrates over the logit, and by parts as [`gamma`] does. Unless `mind_small`, a tail that
/// is tiny because a shape is has only a small absolute error.
fn beta_tails<'c>(logit: Num<'c>, a: Num<'c>, b: Num<'c>, mind_small: Num<'c>) -> Tails<'c> {
    let is_lower = logit.lt(((a + 1.0) / (b + 1.0)).log());
    let (logit, a, b) = (
        is_lower.select(logit, -logit),
        is_lower.select(a, b),
        is_lower.select(b, a),
    );
    let ([log_x, log_rest], total) = (logistic(logit), a + b + 1.0);
    let is_small = mind_small.and(a.lt(SMALL_SHAPE));
    // Of the two ways to write the density, this takes the one whose terms do not cancel.
    let is_high = logit.gt(0.0).and(is_small.is_zero());
    let direction = is_high.select(1.0, -1.0);
    let (near, power) = (
        (-direction * logit).inv_logit(),
        is_high.select(b, is_small.select(1.0, a + 1.0)),
    );
    let start = [power - total * near, total * near * (1.0 - near)];
    let rest = log_integral(
        &HALF_LINE,
        start,
        [power, total, near, a],
        |s, [power, total, near, a]| {
            let step = (direction * s).min(FARTHEST);
            let (growth, log_growth) = (step.expm1(), (near * step.expm1()).log1p());
            // Only rounding could take it above 1.
            let base = (power * step - total * log_growth).min(1.0).exp();
            let (value, in_shape) = with_small_shape(is_small, base, a * step);
            let in_near = -total * (value * growth / (1.0 + near * growth));
            (
                value,
                [value * step, -value * log_growth, in_near, in_shape * step],
            )
        },
    );
    let log_share = rest + log_x + (a + b).log();
    let usual = beta_kernel([a, b], [log_x, log_rest]) - a.log() + log_share.log1p_exp();
    let near_one = || {
        let rise = |x| log_rising_slightly(x, a);
        let front = a * logit + rise(b + 1.0) - rise(a.code.number(1.0)) - (a / b).log1p();
        front + (-(log_share + (a + b) * log_rest).exp()).log1p()
    };
    let limit = a.lt(SMALL_SHAPE).select(0.0, MAX_LOG_TAIL);
    from_one(is_lower, is_small.branch(near_one, || usual.min(limit)))
}

/// Of Student's t: P(|T| > |t|) = Iₓ(ν/2, 1/2) with x = ν / (ν + t²).
pub fn student<'c>(t: Num<'c>, nu: Num<'c>) -> Tails<'c> {
    let ([zero, half], size) = ([0.0, 0.5].map(|x| t.code.number(x)), t.sign() * t);
    // The logit has no derivative at the centre, where the distribution function is a line.
    let log_outer = size.lt(1e-8 * nu.min(1.0).sqrt()).branch(
        || (0.5 - size * (log_rising_ratio(0.5 * nu, half) - LOG_ROOT_TAU).exp()).log(),
        || beta_tails(nu.log() - 2.0 * size.log(), 0.5 * nu, half, zero)[0] - LN_2,
    );
    from_one(t.lt(0.0), log_outer)
}

/// log 2 ∫ φ(t) Φ(−αt) dt from h on, for h and α from 0: the short tail of a skew normal.
pub fn log_short_tail<'c>(h: Num<'c>, alpha: Num<'c>) -> Num<'c> {
    let hazard = |x: Num<'c>| x + (-x).scaled_hazard();
    let [h0, alpha0] = [h, alpha].map(Num::detached);
    let (first, spread) = (hazard(alpha0 * h0), 1.0 + alpha0.square());
    let rest = log_integral(&HALF_LINE, [h0 + alpha0 * first, spread], [], |s, []| {
        let fall = (-spread * s * (h0 + 0.5 * s)).exp();
        (fall * first / hazard(alpha0 * (h0 + s)), [])
    });
    let value = LN_2 - 0.5 * h0.square() - LOG_ROOT_TAU + (-alpha0 * h0).log_phi() + rest;
    let rate = (-rest).exp();
    value - h.with_slope(rate) - alpha.with_slope(rate / spread * first)
}

/// Of the density 2 φ(z) Φ(αz). For α from 0, the density at z and that at −z add up to 2 φ(z),
/// so each tail follows from the short one without cancellation.
pub fn skew_normal<'c>(z: Num<'c>, alpha: Num<'c>) -> Tails<'c> {
    let (z, is_mirrored) = (alpha.sign() * z, alpha.lt(0.0));
    let is_long = z.gt(0.0);
    let h = is_long.select(z, -z);
    let short = log_short_tail(h, alpha.sign() * alpha);
    // Both have the factor exp(−h²/2), whose rounding must not hide their ratio, which is below ½.
    let both = LN_2 + (-h).log_phi();
    let long = both + (-(short - both).exp().min(0.75)).log1p();
    let lower = is_long.select((erf(FRAC_1_SQRT_2 * h) + short.exp()).log(), short);
    let upper = is_long.select(long, short.log1m_exp());
    [
        is_mirrored.select(upper, lower),
        is_mirrored.select(lower, upper),
    ]
}

/// log (e^(s²/2 − sz) Φ(z − s)): the density of a standard normal plus an exponential of rate s,
/// over s. It is also what the exponential moves to the upper tail.
pub fn log_delayed<'c>(z: Num<'c>, s: Num<'c>) -> Num<'c> {
    (z - s).scaled_log_phi() + delay_exponent(z, s)
}

fn delay_exponent<'c>(z: Num<'c>, s: Num<'c>) -> Num<'c> {
    z.lt(s).select(-0.5 * z.square(), s * (0.5 * s - z))
}

/// Of a standard normal plus an exponential of rate s.
pub fn delayed_normal<'c>(z: Num<'c>, s: Num<'c>) -> Tails<'c> {
    // The log of the share of Φ(z) that moves. It is −∫ (t + φ(t) / Φ(t)) dt from z − s to z.
    let log_share = s.lt(0.1 * (1.0 + z.abs())).branch(
        || {
            -s * mean_over(&GAUSS_5, z.code, |part| {
                let t = z - s * part;
                t.scaled_hazard() + t.max(0.0)
            })
        },
        || {
            let exponent = z.lt(0.0).select(0.0, delay_exponent(z, s));
            (z - s).scaled_log_phi() - z.scaled_log_phi() + exponent
        },
    );
    let [lower, upper] = normal(z);
    [
        lower + log_share.log1m_exp(),
        upper.log_sum_exp(log_delayed(z, s)),
    ]
}

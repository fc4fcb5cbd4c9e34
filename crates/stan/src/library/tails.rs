//! The logs of both tails of distributions.
//!
//! Where there is no closed form, the density is log-concave in a suitable variable, so the tail
//! that leads away from its mode falls at least exponentially. One fixed rule then integrates it to
//! nearly double precision for any parameters, in lockstep and with no recurrence to tape.

use super::quadrature::{GAUSS_5, HALF_LINE, log_integral, mean_over};

use super::stirling::{beta_kernel, gamma_kernel, log_rising_ratio, log_rising_slightly};
use crate::emit::Num;
use manychain_density::special::LOG_ROOT_TAU;
use std::f64::consts::{FRAC_1_SQRT_2, LN_2, PI, SQRT_2};

/// log P(Y ≤ y) and log P(Y > y).
pub type Tails<'c> = [Num<'c>; 2];

/// The cut-off of the integrals: the tail beyond it is negligible, and its exp is a finite f32.
const MAX_EXPONENT: f64 = 40.0;

/// Below this shape, nearly all of a gamma or beta distribution lies at its end. The tail from
/// there is then close to 1, and its log needs a small relative error for the other tail to follow
/// from it.
const SMALL_SHAPE: f64 = 0.5;

/// An upper bound on the log of an integrated tail, for shapes from [`SMALL_SHAPE`] on. It keeps
/// both tails below 1 when rounding has lost the bulk of a narrow distribution.
const MAX_LOG_TAIL: f64 = -0.05;

/// Both tails from the log of one, which is the lower if `is_lower`.
pub fn from_one<'c>(is_lower: Num<'c>, log_tail: Num<'c>) -> Tails<'c> {
    let rest = log_tail.log1m_exp();
    swapped_unless(is_lower, [log_tail, rest])
}

pub fn from_upper(log_tail: Num) -> Tails {
    [log_tail.log1m_exp(), log_tail]
}

/// Both tails from the cumulative hazard H and its log. For a tiny H, the lower tail is H itself.
pub fn from_hazard<'c>(hazard: Num<'c>, log_hazard: Num<'c>) -> Tails<'c> {
    let is_tiny = hazard.lt((-MAX_EXPONENT).exp());
    let lower = (-is_tiny.select(1.0, hazard)).log1m_exp();
    [is_tiny.select(log_hazard, lower), -hazard]
}

fn swapped_unless<'c>(keeps: Num<'c>, [a, b]: Tails<'c>) -> Tails<'c> {
    [keeps.select(a, b), keeps.select(b, a)]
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

/// The tails of Gamma(a, 1) at x > 0, integrated over log x. The lower tail is integrated by parts,
/// so that it falls quickly even for a tiny a:
///
/// P(a, x) Γ(a + 1) / xᵃ = e⁻ˣ + x ∫₀¹ tᵃ e⁻ˣᵗ dt = 1 − x ∫₀¹ (1 − tᵃ) e⁻ˣᵗ dt.
pub fn gamma<'c>(x: Num<'c>, log_x: Num<'c>, a: Num<'c>) -> Tails<'c> {
    let (one, is_lower) = (x.code.number(1.0), x.lt(a + 1.0));
    let may_be_small = a.lt(SMALL_SHAPE).anywhere();
    let is_small = may_be_small.and(a.lt(SMALL_SHAPE)).and(is_lower);
    let direction = is_lower.select(-1.0, 1.0);
    let power = is_small.select(1.0, a + is_lower);
    let rest = log_integral(
        &HALF_LINE,
        [x - power, x],
        [power, x, a],
        |s, [power, x, a]| {
            let step = (direction * s).min(MAX_EXPONENT);
            let excess = step.exp_excess();
            let base = ((power - x) * step - x * excess).exp();
            let (value, in_shape) = with_small_shape(is_small, base, a * step);
            let slopes = [value * step, -value * (excess + step), in_shape * step];
            (value, slopes)
        },
    );
    let front = gamma_kernel(a, one, x, log_x);
    let general = front + is_lower.select((rest + log_x).log1p_exp() - a.log(), rest);
    let log_tail = is_small.branch(
        || a * log_x - log_rising_slightly(one, a) + (-(rest + log_x - x).exp()).log1p(),
        || general.min(MAX_LOG_TAIL),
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
    let value = is_small.select(-lost, base);
    (value, is_small.select(-lost - base, 0.0))
}

/// The tails of Beta(a, b) at x = 1 / (1 + exp(−logit)).
pub fn beta<'c>(logit: Num<'c>, a: Num<'c>, b: Num<'c>) -> Tails<'c> {
    beta_tails(logit, a, b, a.min(b).lt(SMALL_SHAPE).anywhere())
}

/// Integrates over the logit, and by parts as [`gamma`] does. Without `refine_small`, a tail that
/// is tiny because of a tiny shape has a small absolute error, but not a small relative one.
fn beta_tails<'c>(logit: Num<'c>, a: Num<'c>, b: Num<'c>, refine_small: Num<'c>) -> Tails<'c> {
    let is_lower = logit.lt(((a + 1.0) / (b + 1.0)).log());
    let logit = is_lower.select(logit, -logit);
    let (a, b) = (is_lower.select(a, b), is_lower.select(b, a));
    let ([log_x, log_rest], total) = (logistic(logit), a + b + 1.0);
    let is_small = refine_small.and(a.lt(SMALL_SHAPE));
    // Of the two ways to write the density, this takes the one whose terms do not cancel.
    let is_high = logit.gt(0.0).and(is_small.is_zero());
    let direction = is_high.select(1.0, -1.0);
    let near = (-direction * logit).inv_logit();
    let power = is_high.select(b, is_small.select(1.0, a + 1.0));
    let start = [power - total * near, total * near * (1.0 - near)];
    let rest = log_integral(
        &HALF_LINE,
        start,
        [power, total, near, a],
        |s, [power, total, near, a]| {
            let step = (direction * s).min(MAX_EXPONENT);
            let (growth, log_growth) = (step.expm1(), (near * step.expm1()).log1p());
            // Only rounding could take it above 1.
            let base = (power * step - total * log_growth).min(1.0).exp();
            let (value, in_shape) = with_small_shape(is_small, base, a * step);
            let in_near = -total * (value * growth / (1.0 + near * growth));
            let slopes = [value * step, -value * log_growth, in_near, in_shape * step];
            (value, slopes)
        },
    );
    let log_share = rest + log_x + (a + b).log();
    let general = beta_kernel([a, b], [log_x, log_rest]) - a.log() + log_share.log1p_exp();
    let near_one = || {
        let rise = |x| log_rising_slightly(x, a);
        let front = a * logit + rise(b + 1.0) - rise(a.code.number(1.0)) - (a / b).log1p();
        front + (-(log_share + (a + b) * log_rest).exp()).log1p()
    };
    let limit = a.lt(SMALL_SHAPE).select(0.0, MAX_LOG_TAIL);
    from_one(is_lower, is_small.branch(near_one, || general.min(limit)))
}

/// The tails of Student's t: P(|T| > |t|) = Iₓ(ν/2, 1/2) with x = ν / (ν + t²).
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

pub fn erf(x: Num) -> Num {
    // The series is 2x / √π · Σ (−x²)ᵏ / (k! (2k + 1)).
    let is_small = x.abs().lt(0.25);
    let square = is_small.select(x, 0.0).square();
    let series = (1..10)
        .rev()
        .map(f64::from)
        .fold(x.code.number(1.0), |sum, k| {
            1.0 - square * sum * ((2.0 * k - 1.0) / (k * (2.0 * k + 1.0)))
        });
    let elsewhere = -x.sign() * (LN_2 + (-SQRT_2 * x.sign() * x).log_phi()).expm1();
    is_small.select(2.0 / PI.sqrt() * x * series, elsewhere)
}

/// The tails of the density 2 φ(z) Φ(αz). For α ≥ 0, the density at z and that at −z add up to 2
/// φ(z), so each tail follows from the short one without cancellation.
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
    swapped_unless(is_mirrored, [upper, lower])
}

/// log (e^(s²/2 − sz) Φ(z − s)): the density of a standard normal plus an exponential of rate s,
/// over s. It is also what the exponential moves to the upper tail.
pub fn log_exp_modified<'c>(z: Num<'c>, s: Num<'c>) -> Num<'c> {
    (z - s).scaled_log_phi() + exp_modified_exponent(z, s)
}

fn exp_modified_exponent<'c>(z: Num<'c>, s: Num<'c>) -> Num<'c> {
    z.lt(s).select(-0.5 * z.square(), s * (0.5 * s - z))
}

/// The tails of a standard normal plus an exponential of rate s.
pub fn exp_modified_normal<'c>(z: Num<'c>, s: Num<'c>) -> Tails<'c> {
    // The log of the share of Φ(z) that moves. It is −∫ (t + φ(t) / Φ(t)) dt from z − s to z.
    let log_share = s.lt(0.1 * (1.0 + z.abs())).branch(
        || {
            -s * mean_over(&GAUSS_5, z.code, |part| {
                let t = z - s * part;
                t.scaled_hazard() + t.max(0.0)
            })
        },
        || {
            let exponent = z.lt(0.0).select(0.0, exp_modified_exponent(z, s));
            (z - s).scaled_log_phi() - z.scaled_log_phi() + exponent
        },
    );
    let [lower, upper] = normal(z);
    let lower = lower + log_share.log1m_exp();
    [lower, upper.log_sum_exp(log_exp_modified(z, s))]
}

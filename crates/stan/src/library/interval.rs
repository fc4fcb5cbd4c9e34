//! The mass that a distribution puts between two bounds, which a truncation divides by.
//!
//! An error in it goes straight into the log density. A difference of distribution functions
//! cancels in the far tail, and also when the scale is far wider than the interval.

use super::quadrature::{GAUSS_8, gram_rule, tables};
use super::reductions::log_sum_exp;
use super::tails::{Tails, from_hazard};
use crate::emit::{Num, Tensor};
use manychain_density::special::LOG_ROOT_TAU;

/// An interval of no more counts than this is summed.
const MAX_SUMMED: f64 = 64.0;

/// An interval is narrow if it holds less than this share of the tail that it lies in.
const NARROW: f64 = 1.0 / 32.0;

/// In standard deviations. It stands for an infinite bound, and its square is a finite f32.
const FAR: f64 = 1e18;

/// The log masses of the counts from `first` to `last`.
pub fn log_masses<'c>(
    first: Num<'c>,
    last: Num<'c>,
    mass: impl Fn(Num<'c>) -> Num<'c> + 'c,
) -> Tensor<'c> {
    Tensor::generate(&[(last - first + 1.0).max(0.0)], move |at| {
        mass(first + at[0])
    })
}

/// The log mass between two points with these tails. Where it is a small share of the tail that it
/// lies in, it is `log_size` plus the log of the weighted mean of exp(`logs`).
fn by_tails_or_rule<'c>(
    [low, high]: [Tails<'c>; 2],
    rule: impl FnOnce() -> (Num<'c>, [Tensor<'c>; 2]),
) -> Num<'c> {
    let is_upper = low[0].gt(high[1]);
    let outer = is_upper.select(low[1], high[0]);
    let beyond = is_upper.select(high[1], low[0]);
    let log_share = beyond - outer.equals(f64::NEG_INFINITY).select(0.0, outer);
    let by_tails = || outer + log_share.log1m_exp();
    let by_rule = || {
        let (log_size, [logs, weights]) = rule();
        let (logs, end) = (logs.copied(), logs.length() - 1.0);
        let [first, middle, last] = [0.0, 0.5, 1.0].map(|part| logs.at(&[(part * end).floor()]));
        let level = middle.detached();
        let mean = logs
            .with(&weights, move |log, weight| weight * (log - level).exp())
            .sum();
        // A heavy tail can be narrow in mass, and yet too wide for the rule.
        let is_flat = ((first - middle).abs() + (last - middle).abs()).lt(4.0 * NARROW);
        (is_flat.or(log_share.gt(-1e-6))).branch(|| log_size + level + mean.log(), by_tails)
    };
    log_share.gt(-NARROW).branch(by_rule, by_tails)
}

/// log P(low < Y ≤ high) for a count. `mass` is −∞ outside the support, and smooth between counts.
pub fn of_counts<'c>(
    [low, high]: [Num<'c>; 2],
    tails: impl Fn(Num<'c>) -> Tails<'c>,
    mass: impl Fn(Num<'c>) -> Num<'c> + Copy + 'c,
) -> Num<'c> {
    let count = high - low;
    let by_tails = || {
        by_tails_or_rule([low, high].map(&tails), || {
            let [nodes, weights] = gram_rule(count);
            let logs = nodes.map(move |node| mass(low + node));
            (count.log(), [logs, weights])
        })
    };
    // `anywhere` makes this true if the count depends on parameters, since a sum of that length
    // could not run in lockstep.
    let is_long = count.is_nan().anywhere().or(count.gt(MAX_SUMMED));
    is_long.branch(by_tails, || {
        log_sum_exp(&log_masses(low + 1.0, high, mass).copied())
    })
}

/// log P(low < Y ≤ high). A narrow interval is integrated, over log y if `is_positive`.
pub fn of_reals<'c>(
    [low, high]: [Num<'c>; 2],
    is_positive: bool,
    tails: impl Fn(Num<'c>) -> Tails<'c>,
    log_density: impl Fn(Num<'c>) -> Num<'c> + 'c,
) -> Num<'c> {
    by_tails_or_rule([low, high].map(tails), || {
        let [nodes, weights] = tables(&GAUSS_8, low.code);
        let width = if is_positive {
            ((high - low) / low).log1p()
        } else {
            high - low
        };
        let logs = nodes.map(move |part| match is_positive {
            true => log_density(low * (width * part).exp()) + low.log() + width * part,
            false => log_density(low + width * part),
        });
        (width.log(), [logs, weights])
    })
}

/// The log mass of a normal distribution between bounds `width` apart, plus half the square of
/// their distance in standard deviations from its mean. Either bound may be infinite.
pub fn scaled_normal<'c>(
    [low, high]: [Num<'c>; 2],
    width: Num<'c>,
    mu: Num<'c>,
    sigma: Num<'c>,
) -> Num<'c> {
    let inverse = 1.0 / sigma;
    match [low, high].map(|bound| bound.constant().is_some_and(f64::is_infinite)) {
        [true, true] => return mu.code.number(0.0),
        [true, false] => return ((high - mu) * inverse).scaled_log_phi(),
        [false, true] => return ((mu - low) * inverse).scaled_log_phi(),
        [false, false] => {}
    }
    let standard = |x: Num<'c>, origin: Num<'c>, far: f64| {
        let is_far = x.abs().equals(f64::INFINITY);
        is_far.select(far, (is_far.select(0.0, x) - origin) * inverse)
    };
    let (a, b) = (standard(low, mu, -FAR), standard(high, mu, FAR));
    let width = standard(width, mu.code.number(0.0), FAR);
    // By symmetry, the interval's centre lies above the mean.
    let is_mirrored = (a + b).lt(0.0);
    let (a, b) = (is_mirrored.select(-b, a), is_mirrored.select(-a, b));
    let is_outside = a.gt(0.0);
    let (distance, inner) = (is_outside.select(a, 0.0), is_outside.select(0.0, a));
    let outer = (-a).scaled_log_phi();
    let fall = 0.5 * is_outside.select(width, b) * (b + distance);
    let wide = outer + ((-b).scaled_log_phi() - outer - fall).log1m_exp();
    // Around the centre c, the mean of φ is φ(c) Σ He₂ₖ(c) h²ᵏ / (2k + 1)!, with h half the width.
    let h = 0.5 * width.min(1.0);
    let is_narrow = (width * (2.0 + (a + b).abs())).lt(0.2);
    let (p, q) = (is_narrow.select((a + h) * h, 0.0).square(), h.square());
    let constant = -q * (1.0 / 6.0 - q * (1.0 / 40.0 - q * (1.0 / 336.0)));
    let linear = 1.0 / 6.0 - q * (1.0 / 20.0 - q * (1.0 / 112.0));
    let series =
        constant + p * (linear + p * (1.0 / 120.0 - q * (1.0 / 336.0) + p * (1.0 / 5040.0)));
    let level = width.log() - LOG_ROOT_TAU;
    let narrow = level + series.log1p() - 0.5 * (inner + h) * (a + h + distance);
    is_narrow.select(narrow, wide)
}

/// The point of an interval that is nearest to `mu`, and how far `mu` lies below it and above it.
pub fn nearest<'c>([low, high]: [Num<'c>; 2], mu: Num<'c>) -> [Num<'c>; 3] {
    let beyond = |bound: Num<'c>, holds: Num<'c>| match bound.constant() {
        Some(bound) if bound.is_infinite() => mu.code.number(0.0),
        _ => holds,
    };
    let (is_below, is_above) = (beyond(low, mu.lt(low)), beyond(high, mu.gt(high)));
    [
        is_below.select(low, is_above.select(high, mu)),
        is_below.select(low - mu, 0.0),
        is_above.select(mu - high, 0.0),
    ]
}

/// The log mass of a normal distribution between bounds `width` apart.
pub fn normal<'c>(bounds: [Num<'c>; 2], width: Num<'c>, mu: Num<'c>, sigma: Num<'c>) -> Num<'c> {
    let [_, below, above] = nearest(bounds, mu);
    scaled_normal(bounds, width, mu, sigma) - 0.5 * ((below + above) / sigma).square()
}

/// The log density of a truncated normal distribution. Far from the mean, the density and the mass
/// share a huge factor. Here both are measured from the interval's nearest point, so it never
/// appears.
pub fn truncated_normal<'c>(
    y: Num<'c>,
    bounds: [Num<'c>; 2],
    width: Num<'c>,
    mu: Num<'c>,
    sigma: Num<'c>,
) -> Num<'c> {
    let ([origin, below, above], inverse) = (nearest(bounds, mu), 1.0 / sigma);
    let tilt = (y - bounds[0]).times(below) + (bounds[1] - y).times(above);
    let exponent = -0.5 * ((y - origin) * inverse).square() - tilt * inverse * inverse;
    exponent - LOG_ROOT_TAU - sigma.log() - scaled_normal(bounds, width, mu, sigma)
}

/// The log mass of a standard logistic distribution between two points that are `width` apart.
pub fn logistic<'c>([low, high]: [Num<'c>; 2], width: Num<'c>) -> Num<'c> {
    (-width).log1m_exp() - (-high).log1p_exp() - low.log1p_exp()
}

/// The log mass between two points with these logs of the cumulative hazard, `width` apart.
pub fn of_hazards<'c>([low, high]: [Num<'c>; 2], width: Num<'c>) -> Num<'c> {
    let log_gain = high + (-width).log1m_exp();
    from_hazard(log_gain.exp(), log_gain)[0] - low.exp()
}

/// For a density that is 1 at the interval's point nearest to `mu`, and falls exponentially at
/// these rates below and above that: that point, and the log of its integral over the interval.
pub fn two_exponentials<'c>(
    bounds: [Num<'c>; 2],
    mu: Num<'c>,
    rates: [Num<'c>; 2],
) -> [Num<'c>; 2] {
    let [origin, ..] = nearest(bounds, mu);
    let lengths = [origin - bounds[0], bounds[1] - origin];
    let falls = [0, 1].map(|side| -lengths[side].times(rates[side]));
    let over_rates = |f: fn(Num<'c>) -> Num<'c>| {
        f(falls[0]).times(1.0 / rates[0]) + f(falls[1]).times(1.0 / rates[1])
    };
    // The first form keeps the digits of the slope in `mu` where the density is nearly flat.
    let narrow = bounds[1] - bounds[0] - over_rates(Num::exp_excess);
    let integral = (falls[0] + falls[1])
        .gt(-1.0)
        .select(narrow, -over_rates(Num::expm1));
    [origin, integral.log()]
}

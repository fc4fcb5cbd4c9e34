//! Ratios of gamma functions, in forms that stay accurate for arguments of any size.
//!
//! log Γ(x) is about x log x, so the rounding errors in a sum of several can swamp a log density.
//! With Stirling's formula the large parts cancel analytically. That leaves small remainders, named
//! `_rest` here, and deviances, which all have one sign (Loader 2000, "Fast and accurate
//! computation of binomial probabilities"). The gradients have simpler formulas, and are attached
//! with `with_slope`.

use super::quadrature::{GAUSS_8, mean_over};
use crate::emit::Num;
use manychain_density::special::LOG_ROOT_TAU;

/// Below this count or shape, the textbook formulas lose no more than two digits.
const LARGE: f64 = 64.0;

/// Whether a count or a shape can be large: it is so in some row, or it depends on parameters.
pub fn may_be_large(size: Num) -> Num {
    size.ge(LARGE).anywhere()
}

/// log Γ(x) − x log x + x
pub fn log_gamma_rest(x: Num) -> Num {
    x.stirling() - 0.5 * x.log() + LOG_ROOT_TAU
}

/// log n! − n log n + n
pub fn log_factorial_rest(n: Num) -> Num {
    n.select(n.stirling() + 0.5 * n.log() + LOG_ROOT_TAU, 0.0)
}

/// How [`log_gamma_rest`] changes from x to x + n.
pub fn rest_step<'c>(x: Num<'c>, n: Num<'c>) -> Num<'c> {
    (x + n).stirling() - x.stirling() - 0.5 * (n / x).log1p()
}

/// log (Γ(x + n) / (Γ(x) xⁿ)), which tends to zero as x grows.
pub fn log_rising_ratio<'c>(x: Num<'c>, n: Num<'c>) -> Num<'c> {
    let [x0, n0] = [x, n].map(Num::detached);
    let value = (x0 + n0) * (n0 / x0).log1p() - n0 + rest_step(x0, n0);
    value
        + x.with_slope(x0.digamma_step(n0) - n0 / x0)
        + n.with_slope((x0 + n0).digamma() - x0.log())
}

/// log (Γ(x + n) / Γ(x))
pub fn log_rising<'c>(x: Num<'c>, n: Num<'c>) -> Num<'c> {
    let by_stirling = || {
        let [x0, n0] = [x, n].map(Num::detached);
        let value = n0 * (x0 + n0).log() + x0 * (n0 / x0).log1p() - n0 + rest_step(x0, n0);
        value + x.with_slope(x0.digamma_step(n0)) + n.with_slope((x0 + n0).digamma())
    };
    // If either is small, there is nothing large to cancel.
    (x.min(x + n).gt(8.0)).branch(by_stirling, || (x + n).lgamma() - x.lgamma())
}

/// As [`log_rising`], for x ≥ 1 and n ≤ ½, with a small relative error however small n is.
pub fn log_rising_slightly<'c>(x: Num<'c>, n: Num<'c>) -> Num<'c> {
    n * mean_over(&GAUSS_8, x.code, |t| (x + n * t).digamma())
}

/// log B(a, b) less a log (a / (a + b)) and b log (b / (a + b)).
fn log_beta_rest<'c>(a: Num<'c>, b: Num<'c>) -> Num<'c> {
    log_gamma_rest(a) - rest_step(b, a)
}

/// The derivatives of −log B(a, b).
fn beta_slopes<'c>(a: Num<'c>, b: Num<'c>) -> Num<'c> {
    let [a0, b0] = [a, b].map(Num::detached);
    a.with_slope(a0.digamma_step(b0)) + b.with_slope(b0.digamma_step(a0))
}

pub fn log_beta<'c>(a: Num<'c>, b: Num<'c>) -> Num<'c> {
    let [a0, b0] = [a, b].map(Num::detached);
    let value = log_beta_rest(a0, b0) - a0 * (b0 / a0).log1p() - b0 * (a0 / b0).log1p();
    value - beta_slopes(a, b)
}

pub fn log_choose<'c>(n: Num<'c>, k: Num<'c>) -> Num<'c> {
    let (fewer, more) = (k.min(n - k), (n - k).max(k));
    log_rising(more + 1.0, fewer) - (fewer + 1.0).lgamma()
}

/// log ((b y)ᵃ e^(−b y) / Γ(a)). The data in y and log y stand apart, so that their sums fold.
pub fn gamma_kernel<'c>(a: Num<'c>, b: Num<'c>, y: Num<'c>, log_y: Num<'c>) -> Num<'c> {
    let by_deviance = || {
        let [a0, b0, y0, log_y0] = [a, b, y, log_y].map(Num::detached);
        let shift = (b0 / a0).log();
        let slopes = a.with_slope(shift)
            + a.with_slope(log_y0)
            + log_y.with_slope(a0)
            + b.with_slope(a0 / b0)
            - b.with_slope(y0)
            - y.with_slope(b0);
        slopes - a0 * (shift + log_y0).exp_excess() - log_gamma_rest(a)
    };
    may_be_large(a).branch(by_deviance, || a * b.log() + a * log_y - b * y - a.lgamma())
}

/// log (xᵃ (1 − x)ᵇ / B(a, b)), from the logs of x and 1 − x.
pub fn beta_kernel<'c>([a, b]: [Num<'c>; 2], logs: [Num<'c>; 2]) -> Num<'c> {
    let by_deviance = || {
        let [a0, b0] = [a, b].map(Num::detached);
        let side = |shape: Num<'c>, other: Num<'c>, log: Num<'c>| {
            let (shape0, log0) = (shape.detached(), log.detached());
            let deviance = shape0 * (log0 + (other / shape0).log1p()).exp_excess();
            shape.with_slope(log0) + log.with_slope(shape0) - deviance
        };
        side(a, b0, logs[0]) + side(b, a0, logs[1]) - log_beta_rest(a0, b0) + beta_slopes(a, b)
    };
    may_be_large(a.min(b)).branch(by_deviance, || a * logs[0] + b * logs[1] - log_beta(a, b))
}

/// log (λⁿ e^−λ / n!)
pub fn poisson_mass<'c>(n: Num<'c>, rate: Num<'c>, log_rate: Num<'c>) -> Num<'c> {
    let by_deviance = || {
        let deviance = n.times((log_rate.detached() - n.max(1.0).log()).exp_excess())
            + n.is_zero().times(rate.detached());
        n.times(log_rate.tangent()) - rate.tangent() - deviance - log_factorial_rest(n)
    };
    may_be_large(n).branch(by_deviance, || {
        n.times(log_rate) - rate - (n + 1.0).lgamma()
    })
}

/// The share of one category in the log of a multinomial mass. The remaining part is
/// [`log_factorial_rest`] of the total.
pub fn category_deviance<'c>(n: Num<'c>, total: Num<'c>, log_chance: Num<'c>) -> Num<'c> {
    let deviance = n.times((log_chance - (n.max(1.0) / total.max(1.0)).log()).exp_excess())
        + (n.is_zero() * total).times(log_chance.exp());
    -deviance - log_factorial_rest(n)
}

/// log (Γ(n + φ) pᵠ (1 − p)ⁿ / (Γ(φ) n!)), from the logs of p and 1 − p.
pub fn negative_binomial_mass<'c>(
    n: Num<'c>,
    phi: Num<'c>,
    [log_p, log_q]: [Num<'c>; 2],
) -> Num<'c> {
    let [phi0, log_p0, log_q0] = [phi, log_p, log_q].map(Num::detached);
    let own = n.times((log_q0 + (phi0 / n.max(1.0)).log1p()).exp_excess());
    // Where n is zero, this is all of the mass.
    let other = n.select((log_p0 + (n / phi0).log1p()).exp_excess(), -log_p0);
    let slopes = phi.with_slope(log_p0)
        + phi.with_slope(phi0.digamma_step(n))
        + log_p.with_slope(phi0)
        + n.times(log_q.tangent());
    slopes - own - phi0 * other + rest_step(phi0, n) - log_factorial_rest(n)
}

/// Σ x log (m / x) over one column of a table of two rows, where m is what x would be if the rows
/// were proportional. `others` is the rest of each row. It is minus the column's deviance. Its
/// gradient is that of the sum over all columns, and is given in this column's cells.
pub fn column_deviance<'c>(cells: [Num<'c>; 2], others: [Num<'c>; 2]) -> Num<'c> {
    let (x, others) = (cells.map(Num::detached), others.map(Num::detached));
    let (column, total) = (x[0] + x[1], (x[0] + x[1]) + (others[0] + others[1]));
    let shortfall = x[1].times(others[0] / total) - x[0].times(others[1] / total);
    let term = |row: usize, gap: Num<'c>| {
        // It only underflows beside a cell too small to matter.
        let expected = ((x[row] + others[row]) / total * column).max(1e-37);
        let smaller = gap.lt(0.0).select(expected, x[row]);
        cells[row].times(gap.sign() * (gap.abs() / smaller).log1p())
    };
    term(0, shortfall) + term(1, -shortfall)
}

/// The share of one category in the log of a Dirichlet-multinomial mass. `others` is the count and
/// the shape of all the rest. The remaining part is [`polya_total`].
pub fn polya_category<'c>([n, a]: [Num<'c>; 2], others: [Num<'c>; 2]) -> Num<'c> {
    let (a, slope) = with_rising_slope(a, n, n + others[0]);
    column_deviance([n, a], others) + rest_step(a, n) - log_factorial_rest(n) + slope
}

pub fn polya_total<'c>(total: Num<'c>, shape: Num<'c>) -> Num<'c> {
    let (shape, slope) = with_rising_slope(shape, total, total);
    log_factorial_rest(total) - rest_step(shape, total) - slope
}

/// For small totals, the derivative of log Γ(a + n) − log Γ(a) costs less than that of a deviance,
/// and cancels little. This gives it as a term, with `a` detached. Otherwise `a` stays as it is.
fn with_rising_slope<'c>(a: Num<'c>, n: Num<'c>, total: Num<'c>) -> (Num<'c>, Num<'c>) {
    let (is_large, a0) = (may_be_large(total), a.detached());
    let shape = is_large.select(a, a0);
    (
        shape,
        is_large.select(0.0, a.with_slope(a0.digamma_step(n))),
    )
}

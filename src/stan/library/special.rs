//! Special functions: the gamma family, the normal integral, Bessel's I and Lambert's W.

use super::scalar::{BINARY, UNARY};
use super::{Table, tails};
use crate::stan::emit::Num;
use std::f64::consts::{E, LN_2, PI, SQRT_2};

const WITH_COUNT: &str = "T int -> real(T); V int[] -> V; real[] int[] -> real[]";

pub(super) fn define(table: &mut Table) {
    gammas(table);
    normal_integral(table);
    let ordered = "int T -> real(T); int[] V -> V; int[] real[] -> real[]";
    table.elementwise("modified_bessel_first_kind", ordered, |[n, x]| {
        (x.sign().pow(n)) * log_bessel_i(n.abs(), x.sign() * x).exp()
    });
    table.elementwise("log_modified_bessel_first_kind", BINARY, |[v, x]| {
        x.code.require(
            v.ge(0.0).and(x.ge(0.0)),
            "the order {} and the argument {} must be at least 0",
            &[v, x],
        );
        log_bessel_i(v, x)
    });
    table.elementwise("lambert_w0", UNARY, |[x]| {
        let grown = x.max(-0.25).log1p();
        let guess = grown * (1.0 - grown.log1p() / (2.0 + grown));
        lambert(x, x.lt(-0.25).select(near_branch_point(x, 1.0), guess))
    });
    table.elementwise("lambert_wm1", UNARY, |[x]| {
        let log = (-x).log();
        lambert(
            x,
            x.lt(-0.25)
                .select(near_branch_point(x, -1.0), log - (-log).log()),
        )
    });
}

fn gammas(table: &mut Table) {
    table.elementwise("lgamma", UNARY, |[x]| x.lgamma());
    table.elementwise("tgamma", UNARY, |[x]| {
        x.lt(0.0).select(x.code.number(-1.0).pow(x.floor()), 1.0) * x.lgamma().exp()
    });
    table.elementwise("digamma", UNARY, |[x]| x.digamma());
    table.elementwise("trigamma", UNARY, |[x]| x.trigamma());
    table.elementwise("lmgamma", "int T -> real(T)", |[n, x]| log_multigamma(n, x));
    table.elementwise("lbeta", BINARY, |[a, b]| log_beta(a, b));
    table.elementwise("beta", BINARY, |[a, b]| log_beta(a, b).exp());
    table.elementwise("lchoose", BINARY, |[n, k]| log_choose(n, k));
    table.elementwise("choose", "ints ints -> ints", |[n, k]| {
        let ways = k.gt(n).select(0.0, (log_choose(n, k).exp() + 0.5).floor());
        let fits = n.min(k).ge(0.0).and(ways.le(f64::from(i32::MAX)));
        n.code.require(
            fits,
            "{} choose {} is not defined, or is too large for an integer",
            &[n, k],
        );
        ways
    });
    table.elementwise("log_rising_factorial", BINARY, |[x, n]| {
        (x + n).lgamma() - x.lgamma()
    });
    table.elementwise("log_falling_factorial", BINARY, |[x, n]| {
        (x + 1.0).lgamma() - (x - n + 1.0).lgamma()
    });
    table.elementwise("rising_factorial", WITH_COUNT, |[x, n]| {
        stepped_product(x, n, 1.0)
    });
    table.elementwise("falling_factorial", WITH_COUNT, |[x, n]| {
        stepped_product(x, n, -1.0)
    });
    table.elementwise("gamma_p", BINARY, |[a, x]| incomplete_gamma(a, x, 0));
    table.elementwise("gamma_q", BINARY, |[a, x]| incomplete_gamma(a, x, 1));
    table.elementwise("inc_beta", "real real real -> real", |[a, b, x]| {
        let holds = a.min(b).gt(0.0).and(x.between(0.0, 1.0));
        x.code.require(
            holds,
            "the shapes {} and {} must be positive, and {} between 0 and 1",
            &[a, b, x],
        );
        (x * (1.0 - x))
            .is_zero()
            .branch(|| x.detached(), || tails::beta(logit(x), a, b)[0].exp())
    });
}

fn normal_integral(table: &mut Table) {
    table.elementwise("Phi", UNARY, |[x]| x.log_phi().exp());
    table.elementwise("Phi_approx", UNARY, |[x]| {
        (x * (1.5976 + 0.07056 * x.square())).inv_logit()
    });
    table.elementwise("erfc", UNARY, |[x]| 2.0 * (-SQRT_2 * x).log_phi().exp());
    table.elementwise("erf", UNARY, |[x]| {
        let near_zero = 2.0 / PI.sqrt() * x * (1.0 - x.square() * (1.0 / 3.0 - x.square() / 10.0));
        let elsewhere = -x.sign() * (LN_2 + (-SQRT_2 * x.sign() * x).log_phi()).expm1();
        x.abs().lt(0.005).select(near_zero, elsewhere)
    });
    for name in ["inv_Phi", "std_normal_qf"] {
        table.elementwise(name, UNARY, |[p]| {
            p.code.require(
                p.between(0.0, 1.0),
                "the probability is {}, but must lie between 0 and 1",
                &[p],
            );
            p.inv_phi()
        });
    }
    table.elementwise("inv_erfc", UNARY, |[x]| (0.5 * x).inv_phi() / -SQRT_2);
    // The skew normal's distribution function is Φ(h) − 2 T(h, a), and T is even in h.
    table.elementwise("owens_t", BINARY, |[h, a]| {
        let h = -h.sign() * h;
        0.5 * (h.log_phi().exp() - tails::skew_normal(h, a)[0].exp())
    });
}

pub(super) fn logit(p: Num) -> Num {
    p.log() - (-p).log1p()
}

pub(super) fn log_beta<'c>(a: Num<'c>, b: Num<'c>) -> Num<'c> {
    a.lgamma() + b.lgamma() - (a + b).lgamma()
}

pub(super) fn log_choose<'c>(n: Num<'c>, k: Num<'c>) -> Num<'c> {
    (n + 1.0).lgamma() - (k + 1.0).lgamma() - (n - k + 1.0).lgamma()
}

pub(super) fn log_multigamma<'c>(n: Num<'c>, x: Num<'c>) -> Num<'c> {
    0.25 * PI.ln() * n * (n - 1.0) + x.code.sum(n, |j| (x - 0.5 * j).lgamma())
}

/// x (x + step) (x + 2 step) …, with `count` factors.
fn stepped_product<'c>(x: Num<'c>, count: Num<'c>, step: f64) -> Num<'c> {
    x.code.require(
        count.ge(0.0),
        "the count is {}, but must be at least 0",
        &[count],
    );
    let product = x.code.cell(1.0, false);
    x.code
        .repeat(count, |k| product.set(product.get() * (x + step * k)));
    product.get()
}

fn incomplete_gamma<'c>(a: Num<'c>, x: Num<'c>, tail: usize) -> Num<'c> {
    let holds = a.gt(0.0).and(x.ge(0.0));
    x.code.require(
        holds,
        "the shape {} must be positive, and {} at least 0",
        &[a, x],
    );
    let at_ends = || x.is_zero().equals(tail as f64);
    x.gt(0.0)
        .and(x.is_finite())
        .branch(|| tails::gamma(x, a)[tail].exp(), at_ends)
}

/// Poisson's integral, with t = tanh u: I(x) = (x/2)ᵛ / (√π Γ(v + ½)) ∫ sech²ᵛ⁺¹u e^(x tanh u) du.
pub(super) fn log_bessel_i<'c>(v: Num<'c>, x: Num<'c>) -> Num<'c> {
    let power = 2.0 * v + 1.0;
    let ratio = 2.0 * x / power;
    let mode = (0.5 * (ratio + (1.0 + ratio.square()).sqrt()).log()).detached();
    // The log of the integrand, less x + (2v + 1) log 2.
    let exponent =
        |u: Num<'c>| -power * (u + (-2.0 * u).log1p_exp()) - 2.0 * x * (-2.0 * u).inv_logit();
    let (peak, curvature) = (exponent(mode), power * (1.0 + mode.tanh().square()));
    let both = tails::log_integral(x.code.number(0.0), curvature, |s| {
        (exponent(mode + s) - peak).log_sum_exp(exponent(mode - s) - peak)
    });
    v.times_log(0.5 * x) - 0.5 * PI.ln() - (v + 0.5).lgamma() + x + power * LN_2 + peak + both
}

fn near_branch_point(x: Num, side: f64) -> Num {
    let p = side * (2.0 * (E * x + 1.0)).sqrt();
    p * (1.0 - p / 3.0) - 1.0
}

/// Solves w eʷ = x by Halley's method. The last step alone carries the derivative.
fn lambert<'c>(x: Num<'c>, guess: Num<'c>) -> Num<'c> {
    let step = |w: Num<'c>| {
        let (w, miss) = (w.detached(), w.detached() - x * (-w.detached()).exp());
        w - miss / (w + 1.0 - (w + 2.0) * miss / (2.0 * w + 2.0))
    };
    (0..4).fold(guess, |w, _| step(w))
}

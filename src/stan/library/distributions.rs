//! The univariate distributions: log densities with their constants, and random draws.
//!
//! Each density is a plain sum of terms, so that a later pass can fold those that depend on data
//! alone and lift those that do not depend on the row.

use super::Table;
use super::law::Argument;
use super::law::Domain::*;
use super::scalar::{log_beta, log_choose};
use crate::density::Random;
use crate::stan::emit::{Code, Num};
use std::f64::consts::{LN_2, PI, TAU};

const VARIATE: Argument = ("variate", Real);
const SIZE: Argument = ("variate", NonNegative);
const COUNT: Argument = ("count", Count);
const LOCATION: Argument = ("location", Finite);
const SCALE: Argument = ("scale", Positive);
const SHAPE: Argument = ("shape", Positive);
const RATE: Argument = ("rate", Positive);
const FREEDOM: Argument = ("number of degrees of freedom", Positive);
const CHANCE: Argument = ("probability", Probability);
const LOG_ODDS: Argument = ("log odds", Real);

pub(super) fn define(table: &mut Table) {
    unbounded(table);
    positive(table);
    bounded(table);
    trials(table);
    counts(table);
}

/// (y − mu) / sigma. The reciprocal of a scalar `sigma` is computed once for all rows.
fn standardised<'c>(y: Num<'c>, mu: Num<'c>, sigma: Num<'c>) -> Num<'c> {
    (y - mu) * (1.0 / sigma)
}

fn standard_normal(z: Num) -> Num {
    -0.5 * z.square() - 0.5 * TAU.ln()
}

fn uniform(code: &Code) -> Num<'_> {
    code.random(Random::Uniform, &[])
}

fn normal(code: &Code) -> Num<'_> {
    code.random(Random::Normal, &[])
}

fn exponential(code: &Code) -> Num<'_> {
    -uniform(code).log()
}

fn gamma(shape: Num) -> Num {
    shape.code.random(Random::Gamma, &[shape])
}

/// The log of a gamma draw, which for a small shape would itself round to zero.
pub(super) fn log_gamma_draw(shape: Num) -> Num {
    gamma(shape + 1.0).log() - exponential(shape.code) / shape
}

fn poisson(rate: Num) -> Num {
    let message = "the rate is {}, but a draw needs it below 2^30";
    rate.code
        .require(rate.lt(f64::from(1 << 30)), message, &[rate]);
    rate.code.random(Random::Poisson, &[rate])
}

fn unbounded(table: &mut Table) {
    table
        .law("std_normal", [VARIATE], |[y]| standard_normal(y))
        .draw(|code, []| normal(code));
    table
        .law("normal", [VARIATE, LOCATION, SCALE], |[y, mu, sigma]| {
            standard_normal(standardised(y, mu, sigma)) - sigma.log()
        })
        .draw(|code, [mu, sigma]| mu + sigma * normal(code))
        .regression("normal_id_glm");
    table
        .law("cauchy", [VARIATE, LOCATION, SCALE], |[y, mu, sigma]| {
            -standardised(y, mu, sigma).square().log1p() - sigma.log() - PI.ln()
        })
        .draw(|code, [mu, sigma]| mu + sigma * normal(code) / normal(code));
    table
        .law(
            "student_t",
            [VARIATE, FREEDOM, LOCATION, SCALE],
            |[y, nu, mu, sigma]| {
                let tail = (standardised(y, mu, sigma).square() * (1.0 / nu)).log1p();
                let half = 0.5 * (nu + 1.0);
                half.lgamma()
                    - (0.5 * nu).lgamma()
                    - 0.5 * (nu * PI).log()
                    - sigma.log()
                    - half * tail
            },
        )
        .summed("lcdf", |[y, nu, mu, sigma]| {
            student_t_log_tail(standardised(mu, y, sigma), nu)
        })
        .summed("lccdf", |[y, nu, mu, sigma]| {
            student_t_log_tail(standardised(y, mu, sigma), nu)
        })
        .draw(|code, [nu, mu, sigma]| {
            mu + sigma * normal(code) * (0.5 * nu / gamma(0.5 * nu)).sqrt()
        });
    table
        .law(
            "double_exponential",
            [VARIATE, LOCATION, SCALE],
            |[y, mu, sigma]| -standardised(y, mu, sigma).abs() - sigma.log() - LN_2,
        )
        .draw(|code, [mu, sigma]| mu + sigma * (exponential(code) - exponential(code)));
    table
        .law("logistic", [VARIATE, LOCATION, SCALE], |[y, mu, sigma]| {
            let z = standardised(y, mu, sigma);
            z - 2.0 * z.log1p_exp() - sigma.log()
        })
        .draw(|code, [mu, sigma]| mu + sigma * (exponential(code) / exponential(code)).log());
    table
        .law("gumbel", [VARIATE, LOCATION, SCALE], |[y, mu, beta]| {
            let z = standardised(y, mu, beta);
            -z - (-z).exp() - beta.log()
        })
        .draw(|code, [mu, beta]| mu - beta * exponential(code).log());
}

/// log P(T > t) for Student's t. With x = ν / (ν + t²), P(|T| > |t|) = Iₓ(ν/2, 1/2).
fn student_t_log_tail<'c>(t: Num<'c>, nu: Num<'c>) -> Num<'c> {
    let (a, half) = (0.5 * nu, t.code.number(0.5));
    let spread = nu + t.square();
    let (x, signed_root) = (nu / spread, t / spread.sqrt());
    let log_front = -a * (t.square() / nu).log1p() - log_beta(a, half);
    // The fraction converges quickly only on one side of this point, so Iₓ(a, b) = 1 − I₁₋ₓ(b, a)
    // serves the other.
    let far = x.lt((a + 1.0) / (a + 2.5));
    let (first, second) = (far.select(a, half), far.select(half, a));
    let fraction = beta_fraction(far.select(x, signed_root.square()), first, second);
    let log_outer = log_front + (far.select(signed_root.abs(), 1.0) * fraction / nu).log();
    let upper = far.and(t.gt(0.0));
    let rest = far.select(
        log_outer.exp(),
        0.5 + signed_root * log_front.exp() * fraction,
    );
    upper.select(log_outer, (-rest).log1p())
}

/// The continued fraction in Iₓ(a, b) = xᵃ (1 − x)ᵇ / (a B(a, b)) · fraction, from its far end.
fn beta_fraction<'c>(x: Num<'c>, a: Num<'c>, b: Num<'c>) -> Num<'c> {
    // With a or b at 1/2, this many pairs of terms reach double precision for any ν.
    const PAIRS: f64 = 100.0;
    let code = x.code;
    let tail = code.cell(1.0, false);
    code.repeat(code.number(PAIRS), |done| {
        let m = PAIRS - 1.0 - done;
        let level = a + 2.0 * m;
        let even = (m + 1.0) * (b - m - 1.0) * x / ((level + 1.0) * (level + 2.0));
        let odd = -(a + m) * (a + b + m) * x / (level * (level + 1.0));
        tail.set(1.0 + odd / (1.0 + even / tail.get()));
    });
    1.0 / tail.get()
}

fn positive(table: &mut Table) {
    table
        .law("lognormal", [SIZE, LOCATION, SCALE], |[y, mu, sigma]| {
            y.supported(y.gt(0.0), |y| {
                standard_normal(standardised(y.log(), mu, sigma)) - sigma.log() - y.log()
            })
        })
        .draw(|code, [mu, sigma]| (mu + sigma * normal(code)).exp());
    table
        .law("exponential", [SIZE, RATE], |[y, beta]| {
            beta.log() - beta * y
        })
        .draw(|code, [beta]| exponential(code) / beta);
    table
        .law("gamma", [SIZE, SHAPE, RATE], |[y, alpha, beta]| {
            alpha * beta.log() - alpha.lgamma() + (alpha - 1.0).times_log(y) - beta * y
        })
        .draw(|_, [alpha, beta]| gamma(alpha) / beta);
    table
        .law("inv_gamma", [VARIATE, SHAPE, SCALE], |[y, alpha, beta]| {
            y.supported(y.gt(0.0), |y| {
                alpha * beta.log() - alpha.lgamma() - (alpha + 1.0) * y.log() - beta / y
            })
        })
        .draw(|_, [alpha, beta]| beta / gamma(alpha));
    table
        .law("chi_square", [SIZE, FREEDOM], |[y, nu]| {
            let half = 0.5 * nu;
            (half - 1.0).times_log(y) - 0.5 * y - half * LN_2 - half.lgamma()
        })
        .draw(|_, [nu]| 2.0 * gamma(0.5 * nu));
    table
        .law("weibull", [SIZE, SHAPE, SCALE], |[y, alpha, sigma]| {
            let hazard = (y * (1.0 / sigma)).pow(alpha);
            alpha.log() + (alpha - 1.0).times_log(y) - alpha * sigma.log() - hazard
        })
        .draw(|code, [alpha, sigma]| sigma * exponential(code).pow(1.0 / alpha));
}

fn bounded(table: &mut Table) {
    fn width<'c>(low: Num<'c>, high: Num<'c>) -> Num<'c> {
        let message = "the lower bound is {}, but must be below the upper bound, {}";
        low.code.require(low.lt(high), message, &[low, high]);
        high - low
    }
    let ends = [VARIATE, ("lower bound", Finite), ("upper bound", Finite)];
    table
        .law("uniform", ends, |[y, low, high]| {
            let log_width = width(low, high).log();
            y.supported(y.between(low, high), |_| -log_width)
        })
        .draw(|code, [low, high]| low + width(low, high) * uniform(code));
    table
        .law(
            "beta",
            [("variate", Probability), SHAPE, SHAPE],
            |[y, a, b]| {
                let log_rest = (-b.equals(1.0).and(y.equals(1.0)).select(0.0, y)).log1p();
                (a - 1.0).times_log(y) + (b - 1.0) * log_rest - log_beta(a, b)
            },
        )
        .draw(|_, [a, b]| (log_gamma_draw(a) - log_gamma_draw(b)).inv_logit());
}

fn trials(table: &mut Table) {
    fn log_ways<'c>(n: Num<'c>, total: Num<'c>) -> Num<'c> {
        let message = "there are {} successes in only {} trials";
        n.code.require(n.le(total), message, &[n, total]);
        log_choose(total, n)
    }
    let (outcome, total) = (("outcome", Bit), ("number of trials", Count));
    table
        .law("bernoulli", [outcome, CHANCE], |[y, p]| {
            y.select(p, 1.0 - p).log()
        })
        .draw(|code, [p]| uniform(code).lt(p));
    table
        .law("bernoulli_logit", [outcome, LOG_ODDS], |[y, eta]| {
            -((1.0 - 2.0 * y) * eta).log1p_exp()
        })
        .draw(|code, [eta]| uniform(code).lt(eta.inv_logit()))
        .regression("bernoulli_logit_glm");
    table
        .law("binomial", [COUNT, total, CHANCE], |[n, total, p]| {
            let misses = total - n;
            let (log_hit, log_miss) = (n.select(p, 1.0).log(), (-misses.select(p, 0.0)).log1p());
            log_ways(n, total) + n * log_hit + misses * log_miss
        })
        .draw(|code, [total, p]| code.random(Random::Binomial, &[total, p]));
    table.law(
        "binomial_logit",
        [COUNT, total, LOG_ODDS],
        |[n, total, eta]| {
            log_ways(n, total) - n * (-eta).log1p_exp() - (total - n) * eta.log1p_exp()
        },
    );
    table
        .law(
            "beta_binomial",
            [COUNT, total, SHAPE, SHAPE],
            |[n, total, a, b]| log_ways(n, total) + log_beta(n + a, total - n + b) - log_beta(a, b),
        )
        .draw(|code, [total, a, b]| {
            let p = (log_gamma_draw(a) - log_gamma_draw(b)).inv_logit();
            code.random(Random::Binomial, &[total, p])
        });
}

fn counts(table: &mut Table) {
    fn log_ways<'c>(n: Num<'c>, phi: Num<'c>) -> Num<'c> {
        (n + phi).lgamma() - phi.lgamma() - (n + 1.0).lgamma()
    }
    table
        .law("poisson", [COUNT, ("rate", NonNegative)], |[n, rate]| {
            n * n.select(rate, 1.0).log() - rate - (n + 1.0).lgamma()
        })
        .draw(|_, [rate]| poisson(rate));
    table
        .law("poisson_log", [COUNT, ("log rate", Real)], |[n, eta]| {
            n * n.select(eta, 0.0) - eta.exp() - (n + 1.0).lgamma()
        })
        .draw(|_, [eta]| poisson(eta.exp()))
        .regression("poisson_log_glm");
    let precision = ("precision", Positive);
    table
        .law(
            "neg_binomial_2",
            [COUNT, ("mean", Positive), precision],
            |[n, mu, phi]| {
                log_ways(n, phi) - phi * (mu * (1.0 / phi)).log1p() - n * (phi / mu).log1p()
            },
        )
        .draw(|_, [mu, phi]| poisson(gamma(phi) * mu / phi));
    table
        .law(
            "neg_binomial_2_log",
            [COUNT, ("log mean", Finite), precision],
            |[n, eta, phi]| {
                let excess = eta - phi.log();
                log_ways(n, phi) - phi * excess.log1p_exp() - n * (-excess).log1p_exp()
            },
        )
        .draw(|_, [eta, phi]| poisson(gamma(phi) * eta.exp() / phi))
        .regression("neg_binomial_2_log_glm");
}

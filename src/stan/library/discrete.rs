//! Distributions of counts.

use super::Table;
use super::draws::{beta, binomial, gamma, poisson, uniform};
use super::law::Domain::*;
use super::law::{COUNT, RATE, SHAPE};
use super::special::{log_beta, log_choose, logit};
use super::tails::{self, Tails, from_upper, swapped};
use crate::stan::emit::{Num, Tensor};

pub(super) fn define(table: &mut Table) {
    trials(table);
    counts(table);
    urns(table);
}

fn log_ways<'c>(n: Num<'c>, total: Num<'c>) -> Num<'c> {
    let message = "there are {} successes in only {} trials";
    n.code.require(n.le(total), message, &[n, total]);
    log_choose(total, n)
}

/// log Σ exp(mass(k)) for k from `first` to `last`.
fn log_total<'c>(first: Num<'c>, last: Num<'c>, mass: impl Fn(Num<'c>) -> Num<'c> + 'c) -> Num<'c> {
    let masses = Tensor::generate(&[(last - first + 1.0).max(0.0)], move |at| {
        mass(first + at[0])
    });
    super::log_sum_exp(&masses)
}

fn trials(table: &mut Table) {
    let (outcome, total) = (("outcome", Bit), ("number of trials", Count));
    let (chance, log_odds) = (("probability", Probability), ("log odds", Real));
    table
        .law("bernoulli", [outcome, chance], |[y, p]| {
            y.select(p, 1.0 - p).log()
        })
        .tails(|[_, p]| [(-p).log1p(), p.log()])
        .draw(|code, [p]| uniform(code).lt(p));
    table
        .law("bernoulli_logit", [outcome, log_odds], |[y, eta]| {
            -((1.0 - 2.0 * y) * eta).log1p_exp()
        })
        .draw(|code, [eta]| uniform(code).lt(eta.inv_logit()))
        .regression("bernoulli_logit_glm", 1);
    table.function(
        "bernoulli_logit_glm_rng",
        "matrix reals vector -> int[]",
        |[x, alpha, beta]| {
            alpha
                .with(&super::product(x, beta), |a, b| {
                    uniform(a.code).lt((a + b).inv_logit())
                })
                .copied()
        },
    );
    table
        .law("binomial", [COUNT, total, chance], |[n, total, p]| {
            let misses = total - n;
            let (log_hit, log_miss) = (n.select(p, 1.0).log(), (-misses.select(p, 0.0)).log1p());
            log_ways(n, total) + n * log_hit + misses * log_miss
        })
        .tails(|[n, total, p]| {
            below(n, total, || {
                swapped(tails::beta(logit(p), n + 1.0, total - n))
            })
        })
        .draw(|_, [total, p]| binomial(total, p));
    table
        .law(
            "binomial_logit",
            [COUNT, total, log_odds],
            |[n, total, eta]| {
                log_ways(n, total) - n * (-eta).log1p_exp() - (total - n) * eta.log1p_exp()
            },
        )
        .regression("binomial_logit_glm", 2);
    fn mixed<'c>([n, total, a, b]: [Num<'c>; 4]) -> Num<'c> {
        log_ways(n, total) + log_beta(n + a, total - n + b) - log_beta(a, b)
    }
    table
        .law("beta_binomial", [COUNT, total, SHAPE, SHAPE], mixed)
        .tails(|[n, total, a, b]| {
            let mass = move |k| mixed([k, total, a, b]);
            [
                log_total(n.code.number(0.0), n.min(total), mass),
                log_total(n + 1.0, total, mass),
            ]
        })
        .draw(|_, [total, a, b]| binomial(total, beta(a, b)));
}

/// `tails`, unless `n` is the most that the count can be, or more.
fn below<'c>(n: Num<'c>, most: Num<'c>, tails: impl Fn() -> Tails<'c>) -> Tails<'c> {
    let ends = [0.0, f64::NEG_INFINITY];
    [0, 1].map(|side| {
        n.lt(most)
            .branch(|| tails()[side], || n.code.number(ends[side]))
    })
}

fn counts(table: &mut Table) {
    fn log_ways<'c>(n: Num<'c>, phi: Num<'c>) -> Num<'c> {
        (n + phi).lgamma() - phi.lgamma() - (n + 1.0).lgamma()
    }
    table
        .law("poisson", [COUNT, ("rate", NonNegative)], |[n, rate]| {
            n * n.select(rate, 1.0).log() - rate - (n + 1.0).lgamma()
        })
        .tails(|[n, rate]| {
            below(n.code.number(0.0), rate, || {
                swapped(tails::gamma(rate, n + 1.0))
            })
        })
        .draw(|_, [rate]| poisson(rate));
    table
        .law("poisson_log", [COUNT, ("log rate", Real)], |[n, eta]| {
            n * n.select(eta, 0.0) - eta.exp() - (n + 1.0).lgamma()
        })
        .draw(|_, [eta]| poisson(eta.exp()))
        .regression("poisson_log_glm", 1);
    table
        .law("neg_binomial", [COUNT, SHAPE, RATE], |[n, alpha, beta]| {
            log_ways(n, alpha) - alpha * (1.0 / beta).log1p() - n * beta.log1p()
        })
        .tails(|[n, alpha, beta]| tails::beta(beta.log(), alpha, n + 1.0))
        .draw(|_, [alpha, beta]| poisson(gamma(alpha) / beta));
    let precision = ("precision", Positive);
    table
        .law(
            "neg_binomial_2",
            [COUNT, ("mean", Positive), precision],
            |[n, mu, phi]| {
                log_ways(n, phi) - phi * (mu * (1.0 / phi)).log1p() - n * (phi / mu).log1p()
            },
        )
        .tails(|[n, mu, phi]| tails::beta(phi.log() - mu.log(), phi, n + 1.0))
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
        .regression("neg_binomial_2_log_glm", 1);
    table
        .law(
            "beta_neg_binomial",
            [COUNT, SHAPE, SHAPE, SHAPE],
            |[n, r, a, b]| log_ways(n, b) + log_beta(n + r, a + b) - log_beta(r, a),
        )
        .draw(|_, [r, a, b]| poisson(gamma(r) * gamma(b) / gamma(a)));
}

fn urns(table: &mut Table) {
    fn choices<'c>(low: Num<'c>, high: Num<'c>) -> Num<'c> {
        let message = "the lower bound is {}, but cannot be above the upper bound, {}";
        low.code.require(low.le(high), message, &[low, high]);
        high - low + 1.0
    }
    let ends = [
        ("variate", Integer),
        ("lower bound", Integer),
        ("upper bound", Integer),
    ];
    table
        .law("discrete_range", ends, |[y, low, high]| {
            y.supported(y.between(low, high), |_| -choices(low, high).log())
        })
        .tails(|[y, low, high]| {
            from_upper(((high - y) / choices(low, high)).max(0.0).min(1.0).log())
        })
        .draw(|code, [low, high]| low + (choices(low, high) * uniform(code)).floor());
    let arguments = [
        COUNT,
        ("number of draws", Count),
        ("number of successes", Count),
        ("number of failures", Count),
    ];
    table
        .law("hypergeometric", arguments, |[n, total, a, b]| {
            log_ways(n, a) + log_ways(total - n, b) - log_ways(total, a + b)
        })
        .draw(|code, [total, a, b]| {
            code.require(
                total.le(a + b),
                "there are {} draws from only {}",
                &[total, a + b],
            );
            let hits = code.cell(0.0, true);
            code.repeat(total, |k| {
                hits.add((uniform(code) * (a + b - k)).lt(a - hits.get()))
            });
            hits.get()
        });
}

//! Distributions of categories, ordered or not, and of their counts and chances.

use super::checks::{Argument, COUNT, Domain, checked, simplex};
use super::draws::{binomial, log_gamma_draw, normal, uniform};
use super::positive::gamma_density;
use super::reductions::log_softmax;
use super::special::logit;
use super::stirling::*;
use super::{Table, interval, product};
use crate::emit::{Num, Tensor};

const CONCENTRATION: Argument = ("concentration", Domain::Positive);

pub(super) fn define(table: &mut Table) {
    unordered(table);
    ordered(table);
    multinomials(table);
    let signature = "vectors vectors -> real";
    table.terms("dirichlet_lpdf", signature, |[theta, alpha]| {
        let (theta, alpha) = (theta.reusable(), alpha.reusable());
        (theta.code).each_index(&theta.extents[..theta.rank() - 1], |at| {
            drop(simplex(&theta.part(at)))
        });
        let alpha = theta.with(&checked(&alpha, CONCENTRATION), |_, a| a);
        let theta = theta.with(&alpha, |x, _| x);
        let outer = &theta.extents[..theta.rank() - 1];
        let each = Tensor::from_fn([&theta, &alpha], outer, |[theta, alpha], at| {
            dirichlet(&theta.part(at), &alpha.part(at))
        });
        vec![each]
    });
    table.function("dirichlet_rng", "vector -> vector", |[alpha]| {
        dirichlet_draw(alpha)
    });
}

fn dirichlet<'c>(theta: &Tensor<'c>, alpha: &Tensor<'c>) -> Num<'c> {
    let total = alpha.sum();
    let direct = || {
        theta
            .with(alpha, |x, a| (a - 1.0).times(x.log()) - a.lgamma())
            .sum()
            + total.lgamma()
    };
    // It is the distribution of gamma variates of the rate `total`, given that they sum to 1.
    let by_deviance = || {
        let each = theta.with(alpha, move |x, a| gamma_density(x, a, total));
        each.sum() + log_gamma_rest(total)
    };
    may_be_large(total / alpha.length()).branch(by_deviance, direct)
}

fn unordered(table: &mut Table) {
    table.terms("categorical_lpmf", "ints vector -> real", |[y, chances]| {
        vec![chosen(y, &simplex(chances)).map(Num::log)]
    });
    let signature = "ints vector -> real";
    table.terms("categorical_logit_lpmf", signature, |[y, scores]| {
        vec![chosen(y, &log_softmax(scores))]
    });
    let designs = "ints matrix vector matrix -> real; ints row_vector vector matrix -> real";
    table.terms(
        "categorical_logit_glm_lpmf",
        designs,
        |[y, x, alpha, beta]| {
            let scores = product(x, beta).plus(alpha);
            vec![by_row(y, &scores, |y, scores| {
                chosen(&y.into(), &log_softmax(scores)).scalar()
            })]
        },
    );
    table.function("categorical_rng", "vector -> int", |[chances]| {
        category(&simplex(chances)).into()
    });
    table.function("categorical_logit_rng", "vector -> int", |[scores]| {
        category(&simplex(&log_softmax(scores).map(Num::exp))).into()
    });
}

fn ordered(table: &mut Table) {
    let signatures = "ints reals vector -> real; ints reals vector[] -> real";
    table.terms("ordered_logistic_lpmf", signatures, |[y, eta, cuts]| {
        vec![between_cuts(y, eta, cuts, LOGISTIC)]
    });
    table.terms("ordered_probit_lpmf", signatures, |[y, eta, cuts]| {
        vec![between_cuts(y, eta, cuts, NORMAL)]
    });
    let designs = "ints matrix vector vector -> real; ints row_vector vector vector -> real";
    table.terms(
        "ordered_logistic_glm_lpmf",
        designs,
        |[y, x, beta, cuts]| vec![between_cuts(y, &product(x, beta), cuts, LOGISTIC)],
    );
    let signature = "real vector -> int";
    table.function("ordered_logistic_rng", signature, |[eta, cuts]| {
        level(eta.scalar() + logit(uniform(eta.code)), cuts)
    });
    table.function("ordered_probit_rng", "real vector -> int", |[eta, cuts]| {
        level(eta.scalar() + normal(eta.code), cuts)
    });
}

fn multinomials(table: &mut Table) {
    fn multinomial<'c>(counts: &Tensor<'c>, logs: &Tensor<'c>) -> Vec<Tensor<'c>> {
        let total = checked(counts, COUNT).sum();
        let is_large = may_be_large(total);
        let each = counts.with(logs, move |n, log| {
            let direct = || n.times(log) - n.times((n / total).log()) - log_factorial_rest(n);
            is_large.branch(|| category_deviance(n, total, log), direct)
        });
        vec![each, log_factorial_rest(total).into()]
    }
    let (mass, draw) = ("int[] vector -> real", "vector int -> int[]");
    table.terms("multinomial_lpmf", mass, |[counts, chances]| {
        multinomial(counts, &simplex(chances).map(Num::log))
    });
    table.terms("multinomial_logit_lpmf", mass, |[counts, scores]| {
        multinomial(counts, &log_softmax(scores))
    });
    table.terms("dirichlet_multinomial_lpmf", mass, |[counts, alpha]| {
        let alpha = alpha.reusable();
        let total = checked(counts, COUNT).sum();
        let shape = checked(&alpha, CONCENTRATION).sum();
        // `shape − a` cancels if `a` is most of the sum, so the other shapes are summed directly.
        let minors = alpha.map(move |a| a.gt(0.75 * shape).select(0.0, a));
        let minor = minors.sum().detached();
        let each = counts.with(&alpha, move |n, a| {
            let others = [total - n, a.gt(0.75 * shape).select(minor, shape - a)];
            polya_category([n, a], others)
        });
        vec![each, polya_total(total, shape).into()]
    });
    table.function("multinomial_rng", draw, |[chances, n]| {
        multinomial_draw(&simplex(chances), n)
    });
    table.function("multinomial_logit_rng", draw, |[scores, n]| {
        multinomial_draw(&log_softmax(scores).map(Num::exp), n)
    });
    table.function("dirichlet_multinomial_rng", draw, |[alpha, n]| {
        multinomial_draw(&dirichlet_draw(alpha), n)
    });
}

/// The element of `options` for each one-based category in `y`.
fn chosen<'c>(y: &Tensor<'c>, options: &Tensor<'c>) -> Tensor<'c> {
    Tensor::from_fn([y, options], &y.extents, |[y, options], at| {
        let (y, count) = (y.at(at), options.length());
        let message = "the category is {}, but must lie between 1 and {}";
        y.between(1.0, count).require(message, &[y, count]);
        options.at(&[y - 1.0])
    })
}

/// Draws a one-based category, by counting the partial sums that a uniform draw passes.
pub(super) fn category<'c>(chances: &Tensor<'c>) -> Num<'c> {
    let code = chances.code;
    let point = uniform(code) * chances.sum();
    let below = code.cell(0.0, false);
    code.sum(chances.length(), |at| {
        let passed = below.get().lt(point);
        below.set(below.get() + chances.at(&[at]));
        passed
    })
}

fn dirichlet_draw<'c>(alpha: &Tensor<'c>) -> Tensor<'c> {
    log_softmax(&checked(alpha, CONCENTRATION).map(log_gamma_draw).copied()).map(Num::exp)
}

/// A multinomial draw, as a binomial draw for each category from what the earlier ones left.
fn multinomial_draw<'c>(chances: &Tensor<'c>, total: &Tensor<'c>) -> Tensor<'c> {
    let (code, chances) = (chances.code, chances.reusable());
    let counts = code.declare(&chances.extents, true);
    let left = code.cell(checked(total, COUNT).scalar(), true);
    let mass = code.cell(chances.sum(), false);
    chances.for_each(|at, p| {
        let takes_all = at[0].equals(chances.length() - 1.0).or(p.ge(mass.get()));
        let count = binomial(left.get(), takes_all.select(1.0, p / mass.get()));
        counts.store(at, count);
        left.add(-count);
        mass.add(-p);
    });
    counts.tensor()
}

/// One number for each outcome in `y`, with its own list of `lists` or with the only one.
fn by_row<'c>(
    y: &Tensor<'c>,
    lists: &Tensor<'c>,
    f: impl Fn(Num<'c>, &Tensor<'c>) -> Num<'c> + 'c,
) -> Tensor<'c> {
    let rows = y.with(&lists.per_list(|list| list.length()), |y, _| y);
    Tensor::from_fn([&rows, lists], &rows.extents, move |[y, lists], at| {
        f(y.at(at), &lists.part(&at[..lists.rank() - 1]))
    })
}

fn between_cuts<'c>(
    y: &Tensor<'c>,
    eta: &Tensor<'c>,
    cuts: &Tensor<'c>,
    family: Cumulative,
) -> Tensor<'c> {
    let (code, cuts) = (y.code, cuts.reusable());
    code.each_index(&cuts.extents[..cuts.rank() - 1], |at| {
        require_rising(&cuts.part(at))
    });
    let rows = y
        .with(eta, |y, _| y)
        .with(&cuts.per_list(|list| list.length()), |y, _| y);
    Tensor::from_fn(
        [&rows, eta, &cuts],
        &rows.extents,
        move |[y, eta, cuts], at| {
            let y = y.at(at);
            let eta = eta.at(&at[..eta.rank()]);
            let cuts = cuts.part(&at[..cuts.rank() - 1]);
            let last = cuts.length() + 1.0;
            let message = "the category is {}, but must lie between 1 and {}";
            y.between(1.0, last).require(message, &[y, last]);
            let cut = |k: Num<'c>| cuts.at(&[k - 1.0]);
            let inner = || (family.between)(cut(y - 1.0), cut(y), eta);
            let above_first = || {
                y.equals(last)
                    .branch(|| (family.below)(eta - cut(y - 1.0)), inner)
            };
            y.equals(1.0)
                .branch(|| (family.below)(cut(y) - eta), above_first)
        },
    )
}

/// A symmetric distribution of the latent noise.
#[derive(Clone, Copy)]
struct Cumulative {
    /// log P(noise < x)
    below: for<'c> fn(Num<'c>) -> Num<'c>,
    /// log P(low < location + noise < high)
    between: for<'c> fn(Num<'c>, Num<'c>, Num<'c>) -> Num<'c>,
}

const LOGISTIC: Cumulative = Cumulative {
    below: |x| -(-x).log1p_exp(),
    between: |low, high, eta| {
        (low - high).log1m_exp() - (eta - high).log1p_exp() - (low - eta).log1p_exp()
    },
};

const NORMAL: Cumulative = Cumulative {
    below: |x| x.log_phi(),
    between: |low, high, eta| interval::normal([low, high], high - low, eta, eta.code.number(1.0)),
};

fn require_rising(cuts: &Tensor) {
    let code = cuts.code;
    cuts.length()
        .ge(1.0)
        .require("this needs at least one cut point", &[]);
    code.repeat(cuts.length() - 1.0, |at| {
        let (before, x) = (cuts.at(&[at]), cuts.at(&[at + 1.0]));
        let message = "the cut point {} is not above the one before it, {}";
        x.gt(before).require(message, &[x, before]);
    });
}

fn level<'c>(latent: Num<'c>, cuts: &Tensor<'c>) -> Tensor<'c> {
    require_rising(cuts);
    (cuts.map(move |cut| cut.lt(latent)).sum() + 1.0).into()
}

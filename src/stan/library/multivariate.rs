//! Distributions with a vector for a variate or a parameter.

use super::Table;
use super::distributions::log_gamma_draw;
use super::law::{Argument, Domain, checked};
use super::reductions::log_softmax;
use crate::density::Random;
use crate::stan::emit::{Num, Tensor};

const CONCENTRATION: Argument = ("concentration", Domain::Positive);

pub(super) fn define(table: &mut Table) {
    table.terms("categorical_lpmf", "ints vector -> real", |[y, chances]| {
        vec![chosen(y, &simplex(chances)).map(Num::log)]
    });
    table.terms(
        "categorical_logit_lpmf",
        "ints vector -> real",
        |[y, scores]| vec![chosen(y, &log_softmax(scores))],
    );
    table.function("categorical_rng", "vector -> int", |[chances]| {
        category(&simplex(chances)).into()
    });
    table.function("categorical_logit_rng", "vector -> int", |[scores]| {
        category(&simplex(&log_softmax(scores).map(Num::exp))).into()
    });
    table.terms(
        "dirichlet_lpdf",
        "vector vector -> real",
        |[theta, alpha]| {
            let alpha = alpha.reusable();
            let operands = [simplex(theta), checked(&alpha, CONCENTRATION)];
            let each = Tensor::zip(&operands, |x| (x[1] - 1.0).times_log(x[0]) - x[1].lgamma());
            vec![each, alpha.sum().lgamma().into()]
        },
    );
    table.function("dirichlet_rng", "vector -> vector", |[alpha]| {
        log_softmax(&checked(alpha, CONCENTRATION).map(log_gamma_draw).copied()).map(Num::exp)
    });
    table.terms(
        "multinomial_lpmf",
        "int[] vector -> real",
        |[counts, chances]| {
            let operands = [checked(counts, ("count", Domain::Count)), simplex(chances)];
            let each = Tensor::zip(&operands, |x| {
                x[0] * x[0].select(x[1], 1.0).log() - (x[0] + 1.0).lgamma()
            });
            vec![each, (counts.sum() + 1.0).lgamma().into()]
        },
    );
}

/// How far a constrained sum may be from its value. Stan's own figure suits data, but not
/// what is computed or stored in single precision.
pub fn tolerance(x: &Tensor) -> f64 {
    if x.fixed { 1e-8 } else { 1e-4 }
}

/// Checks that a vector holds probabilities that sum to one.
fn simplex<'c>(x: &Tensor<'c>) -> Tensor<'c> {
    let x = x.reusable();
    let total = checked(&x, ("probability", Domain::NonNegative)).sum();
    let message = "the probabilities sum to {}, but must sum to 1";
    (x.code).require((total - 1.0).abs().le(tolerance(&x)), message, &[total]);
    x
}

/// The element of `options` for each one-based category in `y`.
fn chosen<'c>(y: &Tensor<'c>, options: &Tensor<'c>) -> Tensor<'c> {
    Tensor::from_recipe([y, options], &y.extents, |[y, options], at| {
        let (y, count) = (y.at(at), options.length());
        let message = "the category is {}, but must lie between 1 and {}";
        y.code.require(y.between(1.0, count), message, &[y, count]);
        options.at(&[y - 1.0])
    })
}

/// Draws a one-based category, by counting the partial sums that a uniform draw passes.
fn category<'c>(chances: &Tensor<'c>) -> Num<'c> {
    let code = chances.code;
    let point = code.random(Random::Uniform, &[]) * chances.sum();
    let below = code.cell(0.0, false);
    code.sum(chances.length(), |at| {
        let passed = below.get().lt(point);
        below.set(below.get() + chances.at(&[at]));
        passed
    })
}

//! Covariance functions of Gaussian processes.
//!
//! Each takes one list of inputs or two, and then its parameters. An input is a number or a vector.

use super::checks::{Domain, checked};
use super::{Definition, Table};
use crate::emit::{Num, Tensor};
use std::f64::consts::PI;

/// The covariance of two inputs, given the parameters.
type CovarianceFunction = for<'c> fn([Tensor<'c>; 2], &[Tensor<'c>]) -> Num<'c>;

pub(super) fn define(table: &mut Table) {
    let scaled = ["real real", "real real[]"];
    table.kernel("gp_exp_quad_cov", &scaled, |x, p| {
        p[0].scalar().square() * (-0.5 * squared(x, &p[1])).exp()
    });
    table.kernel("gp_exponential_cov", &scaled, |x, p| {
        p[0].scalar().square() * (-squared(x, &p[1]).sqrt()).exp()
    });
    table.kernel("gp_matern32_cov", &scaled, |x, p| {
        let r = (3.0 * squared(x, &p[1])).sqrt();
        p[0].scalar().square() * (1.0 + r) * (-r).exp()
    });
    table.kernel("gp_matern52_cov", &scaled, |x, p| {
        let r = (5.0 * squared(x, &p[1])).sqrt();
        p[0].scalar().square() * (1.0 + r + r.square() / 3.0) * (-r).exp()
    });
    table.kernel("gp_periodic_cov", &["real real real"], |x, p| {
        let wave = (PI * squared(x, &p[2]).sqrt()).sin() / p[1].scalar();
        p[0].scalar().square() * (-2.0 * wave.square()).exp()
    });
    table.kernel("gp_dot_prod_cov", &["real"], |[a, b], p| {
        p[0].scalar().square() + a.times(&b).sum()
    });
}

/// The squared distance in units of `scale`, which may differ by coordinate.
fn squared<'c>([a, b]: [Tensor<'c>; 2], scale: &Tensor<'c>) -> Num<'c> {
    let squares = a.with(&b, |a, b| (a - b).square());
    match scale.rank() {
        0 => squares.sum() / scale.scalar().square(),
        _ => squares
            .with(scale, |square, scale| square / scale.square())
            .sum(),
    }
}

impl Table {
    fn kernel(&mut self, name: &str, forms: &[&str], kernel: CovarianceFunction) {
        let count = forms[0].split(' ').count();
        let inputs = ["real[]", "real[] real[]", "vector[]", "vector[] vector[]"];
        let signatures: Vec<String> = (forms
            .iter()
            .flat_map(|form| inputs.map(|x| format!("{x} {form} -> matrix"))))
        // Only vectors have a scale for each coordinate.
        .filter(|text| text.starts_with("vector") || !text.contains("[] ->"))
        .collect();
        let domain = match count {
            1 => Domain::NonNegative,
            _ => Domain::Positive,
        };
        let definition = Definition::Value(Box::new(move |_, all| {
            let (lists, parameters) = all.split_at(all.len() - count);
            let check = |x| checked(x, ("kernel's parameter", domain)).copied();
            let parameters = Vec::from_iter(parameters.iter().map(check));
            let (a, b) = (lists[0].reusable(), lists[lists.len() - 1].reusable());
            Tensor::from_fn([&a, &b], &[a.length(), b.length()], move |[a, b], at| {
                kernel([a.part(&at[..1]), b.part(&at[1..])], &parameters)
            })
        }));
        self.add(name, &signatures.join(";"), definition);
    }
}

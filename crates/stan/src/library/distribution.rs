//! Turns the formulas of a univariate distribution into vectorised library functions, with
//! Stan's checks of their arguments.

use super::algebra::product;
use super::checks::{Argument, Domain, VARIATE, checked};
use super::tails::{self, Tails};
use super::{Definition, Table, interval};
use crate::emit::{Code, Num, Tensor};

fn vectorised<'c>(
    given: &[Tensor<'c>],
    arguments: &[Argument],
    formula: impl Fn(&[Num<'c>]) -> Num<'c> + 'c,
) -> Tensor<'c> {
    let check = |(x, &rule)| checked(x, rule);
    let operands = Vec::from_iter(given.iter().zip(arguments).map(check));
    Tensor::zip(&operands, formula)
}

fn words(arguments: &[Argument]) -> String {
    let words: Vec<&str> = arguments.iter().map(|argument| argument.1.word()).collect();
    words.join(" ")
}

/// Both tails at any variate, from a formula that holds inside the support.
fn tails_at<'c, const N: usize>(
    x: [Num<'c>; N],
    support: Domain,
    formula: fn([Num<'c>; N]) -> Tails<'c>,
) -> Tails<'c> {
    let y = x[0];
    let outside = match support {
        Domain::Count => [y.lt(0.0), y.code.number(0.0)],
        Domain::Bit => [y.lt(0.0), y.ge(1.0)],
        Domain::NonNegative => [y.le(0.0), y.equals(f64::INFINITY)],
        Domain::Probability => [y.le(0.0), y.ge(1.0)],
        _ => [y.equals(f64::NEG_INFINITY), y.equals(f64::INFINITY)],
    };
    tails::within(outside, || formula(x))
}

fn first<T: Copy, const N: usize>(all: &[T]) -> [T; N] {
    std::array::from_fn(|n| all[n])
}

/// The same arguments at another variate.
fn at_variate<'c, const N: usize>(mut x: [Num<'c>; N], y: Num<'c>) -> [Num<'c>; N] {
    x[0] = y;
    x
}

/// The name of the entry for the log mass in (low, high]. It takes high, the parameters and low.
pub fn interval_name(family: &str) -> String {
    format!("{family} between")
}

/// The name of the entry for a truncated log density, where a distribution has a form of its own
/// for that. It takes the variate, the parameters, and the two bounds.
pub fn truncated_name(family: &str) -> String {
    format!("{family} truncated")
}

/// A formula of a distribution's arguments and of two bounds.
type Bounded<const N: usize> = for<'c> fn([Num<'c>; N], [Num<'c>; 2]) -> Num<'c>;
type Formula<const N: usize> = for<'c> fn([Num<'c>; N]) -> Num<'c>;

type TailFormula<const N: usize> = for<'c> fn([Num<'c>; N]) -> Tails<'c>;

/// A distribution whose other functions are being added. It has `N` arguments, variate first.
pub struct Distribution<'t, const N: usize> {
    table: &'t mut Table,
    name: &'static str,
    arguments: [Argument; N],
    log_density: Formula<N>,
}

impl Table {
    /// Adds a distribution's `_lpdf` or `_lpmf`.
    pub(super) fn distribution<const N: usize>(
        &mut self,
        name: &'static str,
        arguments: [Argument; N],
        log_density: Formula<N>,
    ) -> Distribution<'_, N> {
        let family = Distribution {
            table: self,
            name,
            arguments,
            log_density,
        };
        let terms = Definition::Terms(Box::new(move |given| {
            vec![vectorised(given, &arguments, move |x| {
                log_density(first(x))
            })]
        }));
        let suffix = family.density_suffix();
        family.add(suffix, terms)
    }
}

impl<const N: usize> Distribution<'_, N> {
    fn density_suffix(&self) -> &'static str {
        match self.arguments[0].1.word() {
            "ints" => "lpmf",
            _ => "lpdf",
        }
    }

    fn add(self, suffix: &str, definition: Definition) -> Self {
        let signature = format!("{} -> real", words(&self.arguments));
        (self.table).add(&format!("{}_{suffix}", self.name), &signature, definition);
        self
    }

    /// Adds `_lcdf`, `_lccdf` and `_cdf`. The formula only sees a variate inside its domain.
    pub fn tails(self, formula: TailFormula<N>) -> Self {
        let domain = self.arguments[0].1;
        self.tails_within(domain, formula)
    }

    /// As [`Self::tails`], for a support that differs from the domain of the variate.
    pub fn tails_within(self, support: Domain, formula: TailFormula<N>) -> Self {
        let mut arguments = self.arguments;
        arguments[0] = VARIATE;
        let logs = move |side: usize| -> Box<super::MakeTerms> {
            Box::new(move |given| {
                vec![vectorised(given, &arguments, move |x| {
                    tails_at(first(x), support, formula)[side]
                })]
            })
        };
        let lower = logs(0);
        let product =
            Definition::Value(Box::new(move |_, given| lower(given)[0].sum().exp().into()));
        let (log_density, is_count) = (self.log_density, self.density_suffix() == "lpmf");
        self.add("lcdf", Definition::Terms(logs(0)))
            .add("lccdf", Definition::Terms(logs(1)))
            .add("cdf", product)
            .add_interval(move |x, bounds| {
                let tails = |y| tails_at(at_variate(x, y), support, formula);
                let density = move |y| log_density(at_variate(x, y));
                if !is_count {
                    let is_positive = matches!(support, Domain::NonNegative | Domain::Probability);
                    return interval::of_reals(bounds, is_positive, tails, density);
                }
                let bounds = match support {
                    Domain::Count => [bounds[0].max(-1.0), bounds[1]],
                    Domain::Bit => [bounds[0].max(-1.0), bounds[1].min(1.0)],
                    _ => bounds,
                };
                interval::of_counts(bounds, tails, density)
            })
    }

    /// Gives the mass between two bounds a closed form, in place of the general one. The formula's
    /// variate is the upper bound.
    pub fn interval(self, formula: Bounded<N>) -> Self {
        self.add_interval(formula)
    }

    fn add_interval(
        self,
        formula: impl for<'c> Fn([Num<'c>; N], [Num<'c>; 2]) -> Num<'c> + Copy + Send + Sync + 'static,
    ) -> Self {
        let mut arguments = [&self.arguments[..], &[VARIATE]].concat();
        arguments[0] = VARIATE;
        let kinds = self.arguments.iter().chain(&self.arguments[..1]);
        let scalars = String::from_iter(kinds.map(|(_, domain)| domain.word().replace('s', " ")));
        let definition = Definition::Value(Box::new(move |_, given| {
            vectorised(given, &arguments, move |x| formula(first(x), [x[N], x[0]]))
        }));
        let name = interval_name(self.name);
        self.table.0.remove(&name);
        self.table
            .add(&name, &format!("{scalars}-> real"), definition);
        self
    }

    /// Adds the truncated density, for a distribution whose density and mass would cancel in its
    /// far tail.
    pub fn truncated(self, formula: Bounded<N>) -> Self {
        let arguments = [&self.arguments[..], &[("bound", Domain::Real); 2]].concat();
        let signature = format!("{} real real -> real", words(&self.arguments));
        let definition = Definition::Terms(Box::new(move |given| {
            vec![vectorised(given, &arguments, move |x| {
                formula(first(x), first(&x[N..]))
            })]
        }));
        self.table
            .add(&truncated_name(self.name), &signature, definition);
        self
    }

    /// Adds the `_rng` function, of the `M` parameters.
    pub fn draw<const M: usize>(self, draw: for<'c> fn(&'c Code, [Num<'c>; M]) -> Num<'c>) -> Self {
        const { assert!(M + 1 == N) };
        let arguments = self.arguments;
        let definition = Definition::Value(Box::new(move |code, given| {
            let formula = move |x: &[_]| draw(code, first(x));
            match given {
                [] => formula(&[]).into(),
                // A lazy element would be drawn afresh at each reading.
                _ => vectorised(given, &arguments[1..], formula).copied(),
            }
        }));
        let signature = format!("{} -> {}", words(&arguments[1..]), words(&arguments[..1]));
        (self.table).add(&format!("{}_rng", self.name), &signature, definition);
        self
    }

    /// Adds the regression form, whose parameter number `at` is `alpha + x * beta`.
    pub fn regression(self, name: &str, at: usize) -> Self {
        let (arguments, formula) = (self.arguments, self.log_density);
        let definition = Definition::Terms(Box::new(move |given| {
            let predictor = given[at + 1].plus(&product(&given[at], &given[at + 2]));
            let given = [&given[..at], &[predictor], &given[at + 3..]].concat();
            vec![vectorised(&given, &arguments, move |x| formula(first(x)))]
        }));
        let (before, after) = (words(&arguments[..at]), words(&arguments[at + 1..]));
        let signatures = ["matrix", "row_vector"]
            .map(|design| format!("{before} {design} reals vector {after} -> real"));
        let name = format!("{name}_{}", self.density_suffix());
        self.table.add(&name, &signatures.join(";"), definition);
        self
    }
}

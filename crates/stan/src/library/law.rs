//! Turns the formulas of a univariate distribution into vectorised library functions, with
//! Stan's checks of their arguments.

use super::algebra::product;
use super::tails::{self, Tails};
use super::{Definition, Table, window};
use crate::emit::{Code, Num, Tensor};

/// The values that an argument may take.
#[derive(Clone, Copy, PartialEq)]
pub enum Domain {
    /// Anything but NaN.
    Real,
    Finite,
    /// Above zero, and finite.
    Positive,
    NonNegative,
    Probability,
    /// An integer from zero.
    Count,
    /// The integer 0 or 1.
    Bit,
    Integer,
}

/// An argument's name in messages, and its domain.
pub type Argument = (&'static str, Domain);

pub const VARIATE: Argument = ("variate", Domain::Real);
pub const SIZE: Argument = ("variate", Domain::NonNegative);
pub const COUNT: Argument = ("count", Domain::Count);
pub const LOCATION: Argument = ("location", Domain::Finite);
pub const SCALE: Argument = ("scale", Domain::Positive);
pub const SHAPE: Argument = ("shape", Domain::Positive);
pub const RATE: Argument = ("rate", Domain::Positive);
pub const FREEDOM: Argument = ("number of degrees of freedom", Domain::Positive);

impl Domain {
    fn word(self) -> &'static str {
        match self {
            Domain::Count | Domain::Bit | Domain::Integer => "ints",
            _ => "reals",
        }
    }

    /// A NaN or an infinity that comes from parameters rejects the point by itself, so only
    /// `fixed` arguments and those of a random draw are searched for those.
    fn require(self, x: Num, name: &str, fixed: bool) {
        let fixed = fixed || x.code.is_drawing();
        let (holds, demand) = match self {
            Domain::Integer => return,
            Domain::Real | Domain::Finite if !fixed => return,
            Domain::Real => (x.equals(x), "be a number"),
            Domain::Finite => (x.is_finite(), "be finite"),
            Domain::Positive if fixed => (x.gt(0.0).and(x.is_finite()), "be positive and finite"),
            Domain::Positive => (x.gt(0.0), "be positive"),
            Domain::NonNegative | Domain::Count => (x.ge(0.0), "be at least 0"),
            Domain::Probability => (x.between(0.0, 1.0), "lie between 0 and 1"),
            Domain::Bit => (x.between(0.0, 1.0), "be 0 or 1"),
        };
        (x.code).require(
            holds,
            &format!("the {name} is {{}}, but must {demand}"),
            &[x],
        );
    }
}

/// An argument whose elements are checked as they are read.
pub fn checked<'c>(x: &Tensor<'c>, (name, domain): Argument) -> Tensor<'c> {
    let fixed = x.fixed;
    x.map(move |x| {
        domain.require(x, name, fixed);
        x
    })
}

fn vectorised<'c>(
    given: &[Tensor<'c>],
    arguments: &[Argument],
    formula: impl Fn(&[Num<'c>]) -> Num<'c> + 'c,
) -> Tensor<'c> {
    let operands: Vec<_> = (given
        .iter()
        .zip(arguments)
        .map(|(x, &rule)| checked(x, rule)))
    .collect();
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
pub fn window_name(law: &str) -> String {
    format!("{law} between")
}

/// The name of the entry for a truncated log density, where a law has a form of its own for that.
/// It takes the variate, the parameters, and the two bounds.
pub fn truncated_name(law: &str) -> String {
    format!("{law} truncated")
}

/// A formula of a distribution's arguments and of two bounds.
type Bounded<const N: usize> = for<'c> fn([Num<'c>; N], [Num<'c>; 2]) -> Num<'c>;
type Formula<const N: usize> = for<'c> fn([Num<'c>; N]) -> Num<'c>;

/// A distribution whose other functions are being added. It has `N` arguments, variate first.
pub struct Law<'t, const N: usize> {
    table: &'t mut Table,
    name: &'static str,
    arguments: [Argument; N],
    log_density: Formula<N>,
}

impl Table {
    /// Adds a distribution's `_lpdf` or `_lpmf`.
    pub(super) fn law<const N: usize>(
        &mut self,
        name: &'static str,
        arguments: [Argument; N],
        log_density: Formula<N>,
    ) -> Law<'_, N> {
        let law = Law {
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
        let suffix = law.density_suffix();
        law.add(suffix, terms)
    }
}

impl<const N: usize> Law<'_, N> {
    fn density_suffix(&self) -> &'static str {
        if self.arguments[0].1.word() == "ints" {
            "lpmf"
        } else {
            "lpdf"
        }
    }

    fn add(self, suffix: &str, definition: Definition) -> Self {
        let signature = format!("{} -> real", words(&self.arguments));
        (self.table).add(&format!("{}_{suffix}", self.name), &signature, definition);
        self
    }

    /// Adds `_lcdf`, `_lccdf` and `_cdf`. The formula only sees a variate inside its domain.
    pub fn tails(self, formula: for<'c> fn([Num<'c>; N]) -> Tails<'c>) -> Self {
        let domain = self.arguments[0].1;
        self.tails_within(domain, formula)
    }

    pub fn tails_within(
        self,
        support: Domain,
        formula: for<'c> fn([Num<'c>; N]) -> Tails<'c>,
    ) -> Self {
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
            .add_window(move |x, bounds| {
                let tails = |y| tails_at(at_variate(x, y), support, formula);
                let density = move |y| log_density(at_variate(x, y));
                if !is_count {
                    let is_positive = matches!(support, Domain::NonNegative | Domain::Probability);
                    return window::of_reals(bounds, is_positive, tails, density);
                }
                let bounds = match support {
                    Domain::Count => [bounds[0].max(-1.0), bounds[1]],
                    Domain::Bit => [bounds[0].max(-1.0), bounds[1].min(1.0)],
                    _ => bounds,
                };
                window::of_counts(bounds, tails, density)
            })
    }

    /// Gives the mass between two bounds a closed form, in place of the general one. The formula's
    /// variate is the upper bound.
    pub fn window(self, formula: Bounded<N>) -> Self {
        self.add_window(formula)
    }

    fn add_window(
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
        let name = window_name(self.name);
        self.table.0.remove(&name);
        self.table
            .add(&name, &format!("{scalars}-> real"), definition);
        self
    }

    /// Adds the truncated density, for a law whose density and mass would cancel in its far tail.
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
            let predictor = given[at + 1].with(&product(&given[at], &given[at + 2]), |a, b| a + b);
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

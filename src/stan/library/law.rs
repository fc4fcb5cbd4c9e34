//! Turns the formulas of a univariate distribution into vectorised library functions, with
//! Stan's checks of their arguments.

use super::algebra::product;
use super::tails::Tails;
use super::{Definition, Table};
use crate::stan::emit::{Code, Num, Tensor};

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
    /// `fixed` arguments are searched for those.
    fn require(self, x: Num, name: &str, fixed: bool) {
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

/// The log of the lower tail (side 0) or the upper tail (side 1) at each element.
fn tail<'c, const N: usize>(
    given: &[Tensor<'c>],
    arguments: [Argument; N],
    support: Domain,
    formula: fn([Num<'c>; N]) -> Tails<'c>,
    side: usize,
) -> Tensor<'c> {
    vectorised(given, &arguments, move |x| {
        let y = x[0];
        let (below, above) = match support {
            Domain::Count => (y.lt(0.0), y.code.number(0.0)),
            Domain::Bit => (y.lt(0.0), y.ge(1.0)),
            Domain::NonNegative => (y.le(0.0), y.equals(f64::INFINITY)),
            Domain::Probability => (y.le(0.0), y.ge(1.0)),
            _ => (y.equals(f64::NEG_INFINITY), y.equals(f64::INFINITY)),
        };
        let at_ends = || [below, above][side].select(f64::NEG_INFINITY, 0.0);
        below
            .or(above)
            .branch(at_ends, || formula(std::array::from_fn(|n| x[n]))[side])
    })
}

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
                log_density(std::array::from_fn(|n| x[n]))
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
        let logs = |side: usize| {
            Definition::Terms(Box::new(move |given| {
                vec![tail(given, arguments, support, formula, side)]
            }))
        };
        let product = Definition::Value(Box::new(move |_, given| {
            tail(given, arguments, support, formula, 0)
                .sum()
                .exp()
                .into()
        }));
        self.add("lcdf", logs(0))
            .add("lccdf", logs(1))
            .add("cdf", product)
    }

    /// Adds the `_rng` function, of the `M` parameters.
    pub fn draw<const M: usize>(self, draw: for<'c> fn(&'c Code, [Num<'c>; M]) -> Num<'c>) -> Self {
        const { assert!(M + 1 == N) };
        let arguments = self.arguments;
        let definition = Definition::Value(Box::new(move |code, given| {
            let formula = move |x: &[_]| draw(code, std::array::from_fn(|n| x[n]));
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
            vec![vectorised(&given, &arguments, move |x| {
                formula(std::array::from_fn(|n| x[n]))
            })]
        }));
        let (before, after) = (words(&arguments[..at]), words(&arguments[at + 1..]));
        let signatures = ["matrix", "row_vector"]
            .map(|design| format!("{before} {design} reals vector {after} -> real"));
        let name = format!("{name}_{}", self.density_suffix());
        self.table.add(&name, &signatures.join(";"), definition);
        self
    }
}

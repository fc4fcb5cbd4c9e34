//! Turns the formulas of a univariate distribution into vectorised library functions, with
//! Stan's checks of their arguments.

use super::algebra::product;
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
}

/// An argument's name in messages, and its domain.
pub type Argument = (&'static str, Domain);

impl Domain {
    fn word(self) -> &'static str {
        match self {
            Domain::Count | Domain::Bit => "ints",
            _ => "reals",
        }
    }

    /// A NaN or an infinity that comes from parameters rejects the point by itself, so only
    /// `fixed` arguments are searched for those.
    fn require(self, x: Num, name: &str, fixed: bool) {
        let (holds, demand) = match self {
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
        let suffix = law.density_suffix();
        law.summed(suffix, log_density)
    }
}

impl<const N: usize> Law<'_, N> {
    fn density_suffix(&self) -> &'static str {
        match self.arguments[0].1 {
            Domain::Count | Domain::Bit => "lpmf",
            _ => "lpdf",
        }
    }

    /// Adds a function that sums a formula over the elements of its arguments.
    pub fn summed(self, suffix: &str, formula: Formula<N>) -> Self {
        let arguments = self.arguments;
        let definition = Definition::Terms(Box::new(move |given| {
            vec![vectorised(given, &arguments, move |x| {
                formula(std::array::from_fn(|n| x[n]))
            })]
        }));
        let signature = format!("{} -> real", words(&arguments));
        (self.table).add(&format!("{}_{suffix}", self.name), &signature, definition);
        self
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

    /// Adds the regression form, whose first parameter is `alpha + x * beta`.
    pub fn regression(self, name: &str) -> Self {
        let (arguments, formula) = (self.arguments, self.log_density);
        let definition = Definition::Terms(Box::new(move |given| {
            let (x, alpha, beta) = (&given[1], &given[2], &given[3]);
            let predictor = Tensor::zip(&[alpha.clone(), product(x, beta)], |x| x[0] + x[1]);
            let given = [&[given[0].clone(), predictor], &given[4..]].concat();
            vec![vectorised(&given, &arguments, move |x| {
                formula(std::array::from_fn(|n| x[n]))
            })]
        }));
        let (variate, rest) = (words(&arguments[..1]), words(&arguments[2..]));
        let signatures = ["matrix", "row_vector"]
            .map(|design| format!("{variate} {design} reals vector {rest} -> real"));
        let name = format!("{name}_{}", self.density_suffix());
        self.table.add(&name, &signatures.join(";"), definition);
        self
    }
}

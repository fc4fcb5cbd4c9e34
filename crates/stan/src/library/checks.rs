//! Stan's checks of the arguments of functions and distributions.

use crate::emit::{Num, Tensor};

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
pub const NON_NEGATIVE: Argument = ("variate", Domain::NonNegative);
pub const COUNT: Argument = ("count", Domain::Count);
pub const LOCATION: Argument = ("location", Domain::Finite);
pub const SCALE: Argument = ("scale", Domain::Positive);
pub const SHAPE: Argument = ("shape", Domain::Positive);
pub const RATE: Argument = ("rate", Domain::Positive);
pub const FREEDOM: Argument = ("number of degrees of freedom", Domain::Positive);

impl Domain {
    /// Its class in a signature.
    pub fn word(self) -> &'static str {
        match self {
            Domain::Count | Domain::Bit | Domain::Integer => "ints",
            _ => "reals",
        }
    }

    /// A NaN or an infinity that comes from parameters rejects the point by itself, so only
    /// `fixed` arguments and those of a random draw are searched for those.
    fn require(self, x: Num, name: &str, fixed: bool) {
        let fixed = fixed || x.code.in_rng();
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
        holds.require(&format!("the {name} is {{}}, but must {demand}"), &[x]);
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

/// How far a constrained sum may be from its value. Stan's 1e-8 suits data, but is too tight for
/// what is computed or stored in single precision.
pub fn tolerance(x: &Tensor) -> f64 {
    if x.fixed { 1e-8 } else { 1e-4 }
}

/// Checks that a vector holds probabilities that sum to one.
pub fn simplex<'c>(x: &Tensor<'c>) -> Tensor<'c> {
    let x = x.reusable();
    let total = checked(&x, ("probability", Domain::NonNegative)).sum();
    let message = "the probabilities sum to {}, but must sum to 1";
    let is_close = (total - 1.0).abs().le(tolerance(&x));
    is_close.require(message, &[total]);
    x
}

/// The size of a square matrix.
pub fn square_size<'c>(x: &Tensor<'c>) -> Num<'c> {
    let message = "the matrix has {} rows and {} columns, but must be square";
    x.extents[0]
        .equals(x.extents[1])
        .require(message, &x.extents);
    x.length()
}

/// `name` has a `{}` for each number of `index`.
pub fn require_symmetric<'c>(x: &Tensor<'c>, name: &str, index: &[Num<'c>]) {
    let message =
        format!("{name} is not symmetric: row {{}}, column {{}} is {{}}, and its mirror {{}}");
    x.code.repeat(square_size(x), |i| {
        x.code.repeat(i, |j| {
            let (low, high) = (x.at(&[i, j]), x.at(&[j, i]));
            let scale = (x.at(&[i, i]).abs() + x.at(&[j, j]).abs()).max(1.0);
            let evidence = [index, &[i + 1.0, j + 1.0, low, high]].concat();
            let is_close = (low - high).abs().le(tolerance(x) * scale);
            is_close.require(&message, &evidence);
        });
    });
}

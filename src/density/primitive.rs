//! The scalar operations that every density is made of, and their meaning in f64.
//!
//! A primitive needs a derivative and an implementation in each executor, so there are few.
//! Distributions and transforms are written in terms of them.

use rand::{Rng, RngExt};
use rand_distr::{Binomial, Distribution, Gamma, Poisson, StandardNormal};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unary {
    Neg,
    Abs,
    Floor,
    Sqrt,
    Exp,
    /// exp(x) − 1
    Expm1,
    Log,
    /// log(1 + x)
    Log1p,
    /// 1 / (1 + exp(−x))
    InvLogit,
    /// log(1 + exp(x))
    Log1pExp,
    /// log |Γ(x)|
    Lgamma,
    /// The derivative of `Lgamma`.
    Digamma,
}

/// Comparisons give 1 or 0. Any comparison with NaN gives 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Binary {
    Add,
    Sub,
    Mul,
    Div,
    Pow,
    Less,
    LessOrEqual,
    Equal,
}

/// Random draws. Only the reference executor makes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Random {
    /// On the open interval (0, 1).
    Uniform,
    /// Standard normal.
    Normal,
    /// Takes the shape; the scale is 1.
    Gamma,
    /// Takes the rate.
    Poisson,
    /// Takes the number of trials and the chance of success.
    Binomial,
}

impl Unary {
    pub fn apply(self, x: f64) -> f64 {
        match self {
            Unary::Neg => -x,
            Unary::Abs => x.abs(),
            Unary::Floor => x.floor(),
            Unary::Sqrt => x.sqrt(),
            Unary::Exp => x.exp(),
            Unary::Expm1 => x.exp_m1(),
            Unary::Log => x.ln(),
            Unary::Log1p => x.ln_1p(),
            Unary::InvLogit if x < 0.0 => x.exp() / (1.0 + x.exp()),
            Unary::InvLogit => 1.0 / (1.0 + (-x).exp()),
            Unary::Log1pExp if x > 0.0 => x + (-x).exp().ln_1p(),
            Unary::Log1pExp => x.exp().ln_1p(),
            Unary::Lgamma => libm::lgamma(x),
            Unary::Digamma => digamma(x),
        }
    }
}

impl Binary {
    pub fn apply(self, x: f64, y: f64) -> f64 {
        match self {
            Binary::Add => x + y,
            Binary::Sub => x - y,
            Binary::Mul => x * y,
            Binary::Div => x / y,
            Binary::Pow => x.powf(y),
            Binary::Less => f64::from(x < y),
            Binary::LessOrEqual => f64::from(x <= y),
            Binary::Equal => f64::from(x == y),
        }
    }

    pub fn is_comparison(self) -> bool {
        matches!(self, Binary::Less | Binary::LessOrEqual | Binary::Equal)
    }
}

impl Random {
    /// One draw, or NaN if the arguments are outside the distribution's domain.
    pub fn draw(self, arguments: &[f64], rng: &mut impl Rng) -> f64 {
        let drawn = match (self, arguments) {
            (Random::Uniform, []) => Some(rng.sample(rand::distr::Open01)),
            (Random::Normal, []) => Some(rng.sample(StandardNormal)),
            (Random::Gamma, &[shape]) => Gamma::new(shape, 1.0).ok().map(|law| law.sample(rng)),
            (Random::Poisson, &[0.0]) => Some(0.0),
            (Random::Poisson, &[rate]) => Poisson::new(rate).ok().map(|law| law.sample(rng)),
            (Random::Binomial, &[trials, chance]) if trials >= 0.0 => {
                let law = Binomial::new(trials as u64, chance).ok();
                law.map(|law| law.sample(rng) as f64)
            }
            _ => None,
        };
        drawn.unwrap_or(f64::NAN)
    }
}

/// ψ(x), by ψ(x) = ψ(x + 1) − 1/x up to 12 and the asymptotic series from there.
fn digamma(mut x: f64) -> f64 {
    use std::f64::consts::PI;
    if x <= 0.0 {
        let pole = x == x.floor();
        return if pole {
            f64::NAN
        } else {
            digamma(1.0 - x) - PI / (PI * x).tan()
        };
    }
    let mut shift = 0.0;
    while x < 12.0 {
        shift += 1.0 / x;
        x += 1.0;
    }
    // B₂ₖ / 2k, from the highest term down.
    let series = [
        -691.0 / 32760.0,
        1.0 / 132.0,
        -1.0 / 240.0,
        1.0 / 252.0,
        -1.0 / 120.0,
        1.0 / 12.0,
    ];
    let tail = (series.iter()).fold(0.0, |sum, term| (sum + term) / (x * x));
    x.ln() - 0.5 / x - tail - shift
}

//! The random draws that all others are made of.

use crate::emit::{Code, Num};
use manychain_density::Random;

pub fn uniform(code: &Code) -> Num<'_> {
    code.random(Random::Uniform, &[])
}

pub fn normal(code: &Code) -> Num<'_> {
    code.random(Random::Normal, &[])
}

pub fn exponential(code: &Code) -> Num<'_> {
    -uniform(code).log()
}

pub fn gamma(shape: Num) -> Num {
    shape.code.random(Random::Gamma, &[shape])
}

/// The log of a gamma draw, which for a small shape would itself round to zero.
pub fn log_gamma_draw(shape: Num) -> Num {
    gamma(shape + 1.0).log() - exponential(shape.code) / shape
}

pub fn poisson(rate: Num) -> Num {
    let message = "the rate is {}, but a draw needs it below 2^30";
    rate.lt(f64::from(1 << 30)).require(message, &[rate]);
    rate.code.random(Random::Poisson, &[rate])
}

pub fn beta<'c>(a: Num<'c>, b: Num<'c>) -> Num<'c> {
    (log_gamma_draw(a) - log_gamma_draw(b)).inv_logit()
}

pub fn binomial<'c>(trials: Num<'c>, chance: Num<'c>) -> Num<'c> {
    trials.code.random(Random::Binomial, &[trials, chance])
}

/// The first result that `attempt` accepts. It gives a result, and whether to accept it.
pub fn by_rejection<'c>(code: &'c Code, attempt: impl FnOnce() -> [Num<'c>; 2]) -> Num<'c> {
    let (result, again) = (code.cell(0.0, false), code.cell(1.0, true));
    code.repeat_while(&again, || {
        let [drawn, accepted] = attempt();
        result.set(drawn);
        again.set(accepted.is_zero());
    });
    result.get()
}

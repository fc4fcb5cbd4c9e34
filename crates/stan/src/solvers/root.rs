//! Solves f(x) = 0 by Newton's method, with each step halved until it brings f closer to zero.

use super::{Callee, jacobian, sized};
use crate::diagnostic::Outcome;
use crate::emit::{Num, Tensor};
use crate::library::solve;

/// The arguments are those of `Solver::Root`.
pub fn root<'c>(arguments: &[Tensor<'c>], f: &mut Callee<'_, 'c>) -> Outcome<Tensor<'c>> {
    let (code, size) = (arguments[0].code, arguments[0].length());
    let (tolerance, max_steps) = (arguments[1].scalar(), arguments[2].scalar());
    let mut f = |x: &Tensor<'c>| Ok(sized(f(std::slice::from_ref(x))?, size));
    let norm = |x: &Tensor<'c>| x.map(Num::square).sum().sqrt();
    let x = arguments[0].map(Num::detached).stored();
    let step = x.tensor().map(|x| x.code.number(0.0)).stored();
    let slopes = code.declare(&[size; 2], false);
    let (min, steps) = (code.cell(f64::INFINITY, false), code.cell(0.0, true));
    code.repeat_until_zero(code.number(1.0), || {
        let trial = x.tensor().minus(&step.tensor()).copied();
        let miss = f(&trial)?.map(Num::detached);
        let distance = norm(&miss);
        code.when(distance.lt(min.get()), || {
            x.fill(&trial);
            min.set(distance);
            steps.add(code.number(1.0));
            slopes.fill(&jacobian(&trial, &mut f)?);
            step.fill(&solve(&slopes.tensor(), &miss));
            code.otherwise();
            step.fill(&step.tensor().map(|step| 0.5 * step));
            Ok(())
        })?;
        let length = norm(&step.tensor());
        let moves = length.gt(1e-13 * norm(&x.tensor())).and(length.is_finite());
        Ok(moves.and(steps.get().le(max_steps)))
    })?;
    let message = "the solver finds no root: the function's norm stays at {}";
    min.get().le(tolerance).require(message, &[min.get()]);
    // One more Newton step, not detached, gives the derivative by the implicit function theorem.
    let change = f(&x.tensor())?.map(|miss| miss - miss.detached());
    Ok(x.tensor().minus(&solve(&slopes.tensor(), &change)).copied())
}

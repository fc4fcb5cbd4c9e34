//! Checks the calls that take a function, and brings the old and new names of a solver to one form.

use super::call::normalised;
use super::expression::{compound, number, types_of};
use super::tree::*;
use super::{Checker, name_error};
use crate::diagnostic::{Diagnostic, Outcome, Span};
use crate::library::solver_names;
use crate::parse::ast::{self, Name};
use crate::types::{Base, Type};
use std::ops::Range;

const VECTOR: Type = Base::Vector.array(0);
const REALS: Type = Base::Real.array(1);
const CONTROLS: [Type; 3] = [Type::REAL; 3];

/// A call's arguments after the function. Those that the solver does not take go to the function.
struct Call<'a> {
    name: Name<'a>,
    rest: Vec<Expr>,
}

impl Call<'_> {
    fn take(&mut self, at: Range<usize>, wanted: &[Type]) -> Outcome<Vec<Expr>> {
        if at.end > self.rest.len() {
            return Err(name_error(self.name, "needs more arguments"));
        }
        let taken: Vec<Expr> = self.rest.drain(at).collect();
        for (given, wanted) in taken.iter().zip(wanted) {
            if !wanted.accepts(given.ty) {
                let message = format!("this must be `{wanted}`, but is `{}`", given.ty);
                return Err(Diagnostic::new(given.span, message));
            }
        }
        Ok(taken)
    }

    /// The tolerances and limits. A new name that ends in `_tol` has them next, and an old name
    /// may have them after its three arguments for the function.
    fn controls(&mut self, is_old: bool, defaults: &[f64]) -> Outcome<Vec<Expr>> {
        let constant = |&x: &f64| number(x, Type::REAL, self.name.span);
        match is_old {
            false if self.name.text.ends_with("_tol") => self.take(0..defaults.len(), &CONTROLS),
            true if self.rest.len() > 3 => self.take(3..3 + defaults.len(), &CONTROLS),
            _ => Ok(defaults.iter().map(constant).collect()),
        }
    }
}

impl Checker<'_> {
    /// `None` if the name is no solver's.
    pub(super) fn solver(
        &self,
        name: Name,
        arguments: &[ast::Expr],
        span: Span,
    ) -> Outcome<Option<Expr>> {
        if !solver_names().any(|known| known == name.text) {
            return Ok(None);
        }
        let Some(ast::Expr {
            kind: ast::ExprKind::Variable(text),
            span: place,
            ..
        }) = arguments.first()
        else {
            return Err(name_error(name, "takes the name of a function first"));
        };
        let function = Name {
            text: &normalised(text),
            span: *place,
        };
        let mut call = Call {
            name,
            rest: self.all(&arguments[1..])?,
        };
        let is_old = name.text.starts_with("integrate") || name.text.starts_with("algebra");
        if name.text.starts_with("reduce_sum") {
            return self.whole_sum(function, call, span).map(Some);
        }
        // The solver, its own arguments, the types that it passes to the function, and the
        // function's result.
        let (solver, own, gives, wants) = if name.text.contains("ode") {
            let state = if is_old { REALS } else { VECTOR };
            let is_multistep = name.text.contains("bdf") || name.text.contains("adams");
            let tolerance = if is_multistep { 1e-10 } else { 1e-6 };
            let mut own = call.take(0..3, &[state, Type::REAL, REALS])?;
            own.extend(call.controls(is_old, &[tolerance, tolerance, 1e6])?);
            (Solver::Ode, own, vec![Type::REAL, state], state)
        } else if name.text == "integrate_1d" {
            let mut own = call.take(0..2, &CONTROLS)?;
            own.extend(call.controls(true, &[f64::EPSILON.sqrt()])?);
            (Solver::Integral, own, vec![Type::REAL; 2], Type::REAL)
        } else if name.text == "map_rect" {
            let job = [VECTOR, REALS, Base::Int.array(1)];
            let [parameters, reals, ints] = job.map(array_of);
            let own = call.take(0..4, &[VECTOR, parameters, reals, ints])?;
            (Solver::Map, own, [&[VECTOR], &job[..]].concat(), VECTOR)
        } else {
            let mut own = call.take(0..1, &[VECTOR])?;
            own.extend(call.controls(is_old, &[0.0, 1e-6, 1000.0])?.split_off(1));
            (Solver::Root, own, vec![VECTOR], VECTOR)
        };
        let ty = match solver {
            Solver::Ode => array_of(wants),
            _ => wants,
        };
        let probes: Vec<Expr> = (gives.into_iter().map(|ty| number(0.0, ty, span)))
            .chain(call.rest.clone())
            .collect();
        let id = self.passed_function(function, &probes, wants)?;
        Ok(Some(compound([own, call.rest].concat(), ty, span, |all| {
            ExprKind::Solver(solver, id, all)
        })))
    }

    /// The chains are the parallelism here, so `reduce_sum` takes its array as one slice.
    fn whole_sum(&self, function: Name, mut call: Call, span: Span) -> Outcome<Expr> {
        call.take(1..2, &[Type::INT])?;
        let array = call.take(0..1, &[])?;
        if array[0].ty.dimensions == 0 {
            let message = "what is sliced must be an array";
            return Err(Diagnostic::new(array[0].span, message));
        }
        let last = self.resolve(Name { text: "size", span }, array.clone(), span)?;
        let arguments = [array, vec![number(1.0, Type::INT, span), last], call.rest].concat();
        let id = self.passed_function(function, &arguments, Type::REAL)?;
        Ok(compound(arguments, Type::REAL, span, |all| {
            ExprKind::User(id, all)
        }))
    }

    fn passed_function(&self, name: Name, arguments: &[Expr], result: Type) -> Outcome<FunctionId> {
        if !self.overloads.contains_key(name.text) {
            return Err(name_error(name, "is not a function of this program")
                .suggest(name.text, self.overloads.keys().copied()));
        }
        if super::ends_in(name.text, &["_rng", "_lp", "_jacobian"]) {
            return Err(name_error(name, "has side effects, so it cannot be passed"));
        }
        match self.user_function(name, arguments)? {
            Some(id) if self.definitions[id].result == Some(result) => Ok(id),
            Some(_) => Err(name_error(name, &format!("must return `{result}`"))),
            None => Err(self.mismatch(name, &types_of(arguments))),
        }
    }
}

fn array_of(element: Type) -> Type {
    element.base.array(element.dimensions + 1)
}

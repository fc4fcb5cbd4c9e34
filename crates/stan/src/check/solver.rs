//! Checks the calls that take a function, and brings each family's spellings to one form.

use super::call::normalised;
use super::expression::{compound, number, types_of};
use super::tree::*;
use super::{Checker, name_error};
use crate::diagnostic::{Diagnostic, Outcome, Span};
use crate::parse::ast::{self, Name};
use crate::types::{Base, Type};
use std::ops::Range;

const NAMES: &str = "algebra_solver algebra_solver_newton integrate_1d integrate_ode \
    integrate_ode_adams integrate_ode_bdf integrate_ode_rk45 map_rect ode_adams ode_adams_tol \
    ode_bdf ode_bdf_tol ode_ckrk ode_ckrk_tol ode_rk45 ode_rk45_tol reduce_sum reduce_sum_static \
    solve_newton solve_newton_tol solve_powell solve_powell_tol";

const VECTOR: Type = Base::Vector.array(0);
const REALS: Type = Base::Real.array(1);
const CONTROLS: [Type; 3] = [Type::REAL; 3];

pub fn solver_names() -> impl Iterator<Item = &'static str> {
    NAMES.split(' ')
}

/// A call's arguments after the function. Those that are never taken are passed on.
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
        match taken
            .iter()
            .zip(wanted)
            .find(|(given, wanted)| !wanted.accepts(given.ty))
        {
            Some((given, wanted)) => Err(Diagnostic::new(
                given.span,
                format!("this must be `{wanted}`, but is `{}`", given.ty),
            )),
            None => Ok(taken),
        }
    }

    /// The tolerances and limits. A new name that ends in `_tol` has them next, and an old name
    /// may have them after its three arguments for the function.
    fn controls(&mut self, is_old: bool, defaults: &[f64]) -> Outcome<Vec<Expr>> {
        match is_old {
            false if self.name.text.ends_with("_tol") => self.take(0..defaults.len(), &CONTROLS),
            true if self.rest.len() > 3 => self.take(3..3 + defaults.len(), &CONTROLS),
            _ => Ok((defaults
                .iter()
                .map(|&x| number(x, Type::REAL, self.name.span)))
            .collect()),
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
        // The solver, its own arguments, what it gives the function and wants back, and its result.
        let (solver, own, gives, wants, ty) = if name.text.contains("ode") {
            let state = if is_old { REALS } else { VECTOR };
            let tolerance = if name.text.contains("bdf") || name.text.contains("adams") {
                1e-10
            } else {
                1e-6
            };
            let own = [
                call.take(0..3, &[state, Type::REAL, REALS])?,
                call.controls(is_old, &[tolerance, tolerance, 1e6])?,
            ];
            (
                Solver::Ode,
                own.concat(),
                vec![Type::REAL, state],
                state,
                state.base.array(state.dimensions + 1),
            )
        } else if name.text == "integrate_1d" {
            let own = [
                call.take(0..2, &CONTROLS)?,
                call.controls(true, &[f64::EPSILON.sqrt()])?,
            ];
            (
                Solver::Integral,
                own.concat(),
                vec![Type::REAL; 2],
                Type::REAL,
                Type::REAL,
            )
        } else if name.text == "map_rect" {
            let own = call.take(
                0..4,
                &[
                    VECTOR,
                    Base::Vector.array(1),
                    Base::Real.array(2),
                    Base::Int.array(2),
                ],
            )?;
            (
                Solver::Map,
                own,
                vec![VECTOR, VECTOR, REALS, Base::Int.array(1)],
                VECTOR,
                VECTOR,
            )
        } else {
            let own = [
                call.take(0..1, &[VECTOR])?,
                call.controls(is_old, &[0.0, 1e-6, 1000.0])?.split_off(1),
            ];
            (Solver::Root, own.concat(), vec![VECTOR], VECTOR, VECTOR)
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
            return Err(Diagnostic::new(
                array[0].span,
                "what is sliced must be an array",
            ));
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

//! Turns each ODE that varies into a [`BoundedOde`], so that chains stay in lockstep around it.
//!
//! The call gives the state y and its sensitivity S to each number θ that varies. The program then
//! uses Detach(y) + Σ Detach(S) · Tangent(θ), so reverse mode never looks inside the solver.

use super::profile::Profile;
use super::prune::{Keep, prune};
use super::rewrite::Rewriter;
use super::simplify::unrolled;
use super::{Lockstep, Variation, tangents};
use crate::Builder;
use crate::primitive::{Binary, Unary};
use crate::program::ode::{BoundedOde, CONTROLS, Ode, STATE, TIMES};
use crate::program::*;
use crate::reference::{Cause, Failure, Observer, Operand};
use crate::walk::visit;
use std::collections::HashMap;
use std::sync::Arc;

/// A thread's variables hold the function's arguments, and nine copies of the state with its
/// sensitivities. The function is written out at each stage. Drivers take minutes to compile much more.
const MAX_WIDTH: usize = 128;
const MAX_ARGUMENTS: usize = 256;
const MAX_OPERATIONS: f64 = 2048.0;

/// The tightest relative and absolute tolerance for f32. A step rounds the state by 6e-8 of its size.
const SINGLE_TOLERANCES: [f64; 2] = [1e-6, 1e-30];

/// Why no shader can run a program.
#[derive(Clone, Debug)]
pub struct Obstacle {
    pub failure: Failure,
    /// If that is at an ODE: what keeps it out, as a clause.
    pub cause: Option<String>,
}

impl From<Failure> for Obstacle {
    fn from(failure: Failure) -> Obstacle {
        let cause = None;
        Obstacle { failure, cause }
    }
}

/// What all the calls of one ODE pass as one operand.
struct Passed {
    extents: Vec<usize>,
    is_ragged: bool,
    /// Its numbers, if they are the same in every call and for every chain.
    known: Option<Arc<[f64]>>,
    /// For each element, whether it differs between chains.
    varies: Vec<bool>,
}

struct Calls {
    ode: Arc<Ode>,
    operands: Vec<Passed>,
    needs_double: bool,
}

/// Collects the calls that vary, in one run of the program.
struct Survey {
    /// For each array, the elements that get a value that varies. `None` stands for any element.
    varying: Per<ArrayId, Vec<Option<usize>>>,
    calls: Vec<Calls>,
}

impl Survey {
    /// The program has masks in place of its varying branches.
    fn of(program: &Program) -> Result<Vec<Calls>, Failure> {
        let (variation, mut varying) = (Variation::of(program), program.per_array(Vec::new()));
        variation.require_one_path(program)?;
        visit(&program.body, &mut |statement| {
            if let Statement::Store(place, value) | Statement::Add(place, value) = statement
                && variation.values[*value]
            {
                let (address, array) = (program.address(place, 0), program.array(place.array));
                let is_known = address.terms.is_empty() && array.size() > 0;
                varying[place.array].push(is_known.then_some(address.base as usize));
            }
        });
        let calls = Vec::new();
        let mut survey = Survey { varying, calls };
        Profile::with(program, &mut survey)?;
        Ok(survey.calls)
    }
}

impl Observer for Survey {
    fn skips_solve(&mut self, ode: &Arc<Ode>, operands: &[Operand]) {
        let is_same = |calls: &Calls| Arc::ptr_eq(&calls.ode, ode);
        let nth = self.calls.iter().position(is_same).unwrap_or_else(|| {
            let first = |operand: &Operand| Passed {
                extents: operand.extents.to_vec(),
                is_ragged: false,
                known: Some(operand.numbers.into()),
                varies: vec![false; operand.numbers.len().max(1)],
            };
            self.calls.push(Calls {
                ode: ode.clone(),
                operands: operands.iter().map(first).collect(),
                needs_double: false,
            });
            self.calls.len() - 1
        });
        let calls = &mut self.calls[nth];
        for (passed, operand) in calls.operands.iter_mut().zip(operands) {
            let varying = &self.varying[operand.array];
            passed.is_ragged |= passed.extents != operand.extents;
            (passed.known).take_if(|known| !varying.is_empty() || **known != *operand.numbers);
            for element in varying {
                match element.and_then(|at| passed.varies.get_mut(at)) {
                    Some(varies) => *varies = true,
                    None => passed.varies.fill(true),
                }
            }
        }
        let mut tolerances = operands[CONTROLS].numbers[1..3]
            .iter()
            .zip(SINGLE_TOLERANCES);
        calls.needs_double |= tolerances.any(|(&given, tightest)| given < tightest);
    }
}

/// An element of one of a call's operands.
type Element = (usize, usize);

/// How the calls of one ODE are written.
struct Plan {
    calls: Calls,
    bounded: Arc<BoundedOde>,
    /// The function's arguments that are not compiled into it.
    arguments: Vec<Element>,
    /// What each sensitivity belongs to. That of the first time is the last.
    directions: Vec<Element>,
    follows_times: bool,
}

impl Plan {
    fn new(calls: Calls, has_sensitivities: bool, caller: &Program) -> Result<Plan, String> {
        let (ode, operands) = (&calls.ode, &calls.operands);
        if operands[STATE..].iter().any(|passed| passed.is_ragged) {
            return Err("the sizes of its state or arguments differ from call to call".into());
        } else if operands[CONTROLS].varies[1..].contains(&true) {
            return Err("its tolerances depend on the parameters".into());
        }
        let elements = |operand: usize| {
            (0..operands[operand].extents.iter().product()).map(move |at| (operand, at))
        };
        let unknown = (STATE + 1..operands.len()).filter(|&at| operands[at].known.is_none());
        let arguments: Vec<Element> = unknown.flat_map(elements).collect();
        let sources = (arguments.iter().copied().chain(elements(STATE))).chain([(CONTROLS, 0)]);
        let directions = Vec::from_iter(
            sources.filter(|&(operand, at)| has_sensitivities && operands[operand].varies[at]),
        );
        let size = operands[STATE].extents[0];
        let width = size * (1 + directions.len());
        if !(1..=MAX_WIDTH).contains(&width) {
            return Err(format!(
                "its state and sensitivities are {width} numbers, and a shader holds 1 to {MAX_WIDTH}"
            ));
        }

        let extents = Vec::from_iter(operands[STATE..].iter().map(|one| one.extents.clone()));
        let known = |operand: usize, _| operands[operand].known.clone().filter(|_| operand > STATE);
        let plain = ode.with_arguments(&extents, known, width - size, &caller.interrupt);
        let seed = |source| Some(1 + width + arguments.iter().position(|own| own == source)?);
        let seeds = Vec::from_iter(directions.iter().map(seed));
        let function = Lockstep::new(&tangents(&plain, 1..1 + size, &seeds))
            .map_err(|_| "its function fails whatever the parameters are")?;
        if function.obstacle().is_some() {
            return Err("the indices or loops of its function depend on its arguments".into());
        }
        let operations = function.operations();
        if operations > MAX_OPERATIONS || arguments.len() > MAX_ARGUMENTS {
            return Err(format!(
                "its function takes {} numbers and, with its derivatives, {operations:.0} \
                 operations. A shader holds {MAX_ARGUMENTS} and {MAX_OPERATIONS}",
                arguments.len()
            ));
        }
        // A loop in the function would count towards a driver's cap at each stage of each step.
        let function = prune(unrolled(&function.program), Keep::Everything);
        Ok(Plan {
            bounded: Arc::new(BoundedOde {
                function,
                size,
                width,
                arguments: arguments.len(),
                varies_start: directions.last() == Some(&(CONTROLS, 0)),
                needs_double: calls.needs_double,
            }),
            follows_times: has_sensitivities && operands[TIMES].varies.contains(&true),
            calls,
            arguments,
            directions,
        })
    }
}

struct Bounder<'p> {
    rewriter: Rewriter<'p>,
    plans: &'p [Plan],
    variation: Variation,
    extents: HashMap<ArrayId, &'p [Value]>,
}

impl<'p> AsMut<Rewriter<'p>> for Bounder<'p> {
    fn as_mut(&mut self) -> &mut Rewriter<'p> {
        &mut self.rewriter
    }
}

/// `masked` is `program` with masks in place of its varying branches. Without sensitivities, the
/// result must not be differentiated.
pub(super) fn bound(
    program: &Program,
    masked: &Program,
    has_sensitivities: bool,
) -> Result<Program, Obstacle> {
    let plan = |calls: Calls| {
        let (site, cause) = (calls.ode.site, Cause::NotLockstep);
        Plan::new(calls, has_sensitivities, program).map_err(|clause| Obstacle {
            failure: Failure { site, cause },
            cause: Some(clause),
        })
    };
    let plans = Survey::of(masked)?.into_iter().map(plan);
    let mut pass = Bounder {
        rewriter: Rewriter::new(program),
        plans: &plans.collect::<Result<Vec<_>, _>>()?,
        variation: Variation::of(program),
        extents: HashMap::new(),
    };
    pass.block(&program.body);
    Ok(pass.rewriter.out.finish())
}

impl<'p> Bounder<'p> {
    fn block(&mut self, block: &'p Block) {
        for statement in block {
            if let Statement::Declare(array, extents) = statement {
                self.extents.insert(*array, extents);
            }
            let Statement::Call(Callee::Ode(ode), operands, result) = statement else {
                Rewriter::copy(self, statement, Self::block);
                continue;
            };
            match (self.plans.iter()).find(|plan| Arc::ptr_eq(&plan.calls.ode, ode)) {
                Some(plan) => self.solve(plan, operands, *result),
                // The data keeps every chain from this call.
                None if self.variation.arrays[*result] => {}
                None => Rewriter::copy(self, statement, Self::block),
            }
        }
    }

    fn solve(&mut self, plan: &Plan, operands: &[ArrayId], result: ArrayId) {
        let BoundedOde { size, width, .. } = *plan.bounded;
        let count = self.rewriter.value(self.extents[&result][0]);
        let operands = Vec::from_iter(operands.iter().map(|&id| self.rewriter.array(id)));
        let (result, out) = (self.rewriter.array(result), &mut self.rewriter.out);
        let site = plan.calls.ode.site;
        out.at(site);
        let mut load = |&(operand, at): &Element| {
            let extents = &plan.calls.operands[operand].extents;
            let axes = row_major_strides(extents).into_iter().zip(extents);
            let index = Vec::from_iter(axes.map(|(step, n)| out.constant((at / step % n) as f64)));
            out.load(operands[operand], &index)
        };
        let controls = [0, 1, 2, 3].map(|at| load(&(CONTROLS, at)));
        let state = Vec::from_iter((0..size).map(|at| load(&(STATE, at))));
        let arguments = Vec::from_iter(plan.arguments.iter().map(&mut load));
        let sources = Vec::from_iter(plan.directions.iter().map(&mut load));

        let mut numbers = [&controls[..], &[count], &state].concat();
        for &source in &plan.directions {
            numbers.extend((0..size).map(|at| out.constant((source == (STATE, at)).into())));
        }
        numbers.extend(arguments);
        let given = out.declare_sized(out.depth(), &[numbers.len()]);
        for (at, x) in numbers.into_iter().enumerate() {
            let (index, x) = (out.constant(at as f64), out.unary(Unary::Detach, x));
            out.store(given, &[index], x);
        }
        let columns = out.constant((width + size) as f64);
        let rows = out.declare(&[count, columns], false);
        let callee = Callee::Bounded(plan.bounded.clone());
        out.push(Statement::Call(callee, vec![given, operands[TIMES]], rows));

        let mut tangents = Vec::from_iter(sources.iter().map(|&x| out.unary(Unary::Tangent, x)));
        let time = out.open_loop(count);
        // The slope, which follows the sensitivities, is the derivative in the time.
        if plan.follows_times {
            let x = out.load(operands[TIMES], &[time]);
            tangents.push(out.unary(Unary::Tangent, x));
        }
        for element in 0..size {
            let found = |out: &mut Builder, nth: usize| {
                let column = out.constant((nth * size + element) as f64);
                let x = out.load(rows, &[time, column]);
                out.unary(Unary::Detach, x)
            };
            let mut y = found(out, 0);
            if element == 0 {
                let is_solved = out.binary(Binary::Equal, y, y);
                out.require(is_solved, site, &[]);
            }
            for (nth, &tangent) in (1..).zip(&tangents) {
                let sensitivity = found(out, nth);
                let term = out.binary(Binary::MulOrZero, sensitivity, tangent);
                y = out.add(y, term);
            }
            let column = out.constant(element as f64);
            out.store(result, &[time, column], y);
        }
        out.close();
    }
}

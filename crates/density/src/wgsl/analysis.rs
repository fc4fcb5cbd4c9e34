//! What the scheduler and the writer both need to know about a program.

use super::Cost;
use super::inspector::{TripCount, trip_counts};
use crate::passes::Lockstep;
use crate::primitive::{Binary, Unary};
use crate::program::ode::{BoundedOde, MAX_BOUNDED_STEPS};
use crate::program::*;
use crate::walk::{declared_in, visit};
use std::collections::{BTreeSet, HashMap};

/// A lockstep program, rearranged for some number of threads per chain.
pub struct Arranged {
    pub(super) program: Program,
    pub(super) trips: HashMap<Value, TripCount>,
    /// For a local array that is only indexed by constants, the offsets used. Each is a variable.
    pub(super) variables: Per<ArrayId, Option<BTreeSet<i64>>>,
    /// Whether its costs are for an input and output that are variables too.
    pub in_variables: bool,
}

impl Arranged {
    pub fn new(lockstep: &Lockstep, threads: usize) -> Arranged {
        let carried = super::carry::carry(&lockstep.program).map(|program| program.simplified());
        let program = carried.unwrap_or_else(|| lockstep.program.clone());
        let sorted = (threads > 1)
            .then(|| super::sort::sort(&program, threads))
            .flatten();
        Arranged::of(sorted.map_or(program, |sorted| sorted.simplified()))
    }

    /// The same output, without the work that only the target needs.
    pub fn output_only(&self) -> Arranged {
        Arranged {
            in_variables: self.in_variables,
            ..Arranged::of(self.program.output_only())
        }
    }

    /// The function of an ODE, whose input and output are a thread's own.
    pub(super) fn of_function(ode: &BoundedOde) -> Arranged {
        Arranged {
            in_variables: true,
            ..Arranged::of(ode.function.clone())
        }
    }

    fn of(program: Program) -> Arranged {
        let mut variables = program.per_array(None);
        visit(&program.body, &mut |statement| match statement {
            Statement::Declare(array, _) => variables[*array] = Some(BTreeSet::new()),
            Statement::Call(_, operands, result) => operands
                .iter()
                .chain([result])
                .for_each(|&id| variables[id] = None),
            _ => {
                let Some(place) = program.place_of(statement) else {
                    return;
                };
                let address = program.address(place, 0);
                match &mut variables[place.array] {
                    Some(offsets) if address.terms.is_empty() => _ = offsets.insert(address.base),
                    in_memory => *in_memory = None,
                }
            }
        });
        Arranged {
            trips: trip_counts(&program),
            variables,
            in_variables: false,
            program,
        }
    }

    /// Whether the input and output are only indexed by constants, and so can be variables.
    pub fn has_fixed_places(&self) -> bool {
        let mut is_fixed = true;
        visit(&self.program.body, &mut |statement| {
            if let Some(place) = self.program.place_of(statement)
                && let array @ Array {
                    role: Role::Input(_) | Role::Output(_),
                    ..
                } = self.program.array(place.array)
            {
                let address = self.program.address(place, 0);
                is_fixed &=
                    address.terms.is_empty() && (0..array.span() as i64).contains(&address.base);
            }
        });
        is_fixed
    }

    pub(super) fn is_in_memory(&self, array: ArrayId) -> bool {
        self.variables[array].is_none() && !matches!(self.program.array(array).role, Role::Data(_))
    }

    /// The rows that some arrays take.
    pub(super) fn rows_of<'a>(&self, arrays: impl IntoIterator<Item = &'a ArrayId>) -> usize {
        let in_memory = arrays
            .into_iter()
            .filter(|&&array| self.is_in_memory(array));
        in_memory
            .map(|&array| self.program.array(array).span_in_memory())
            .sum()
    }

    /// The rows of the arrays that a block declares.
    pub(super) fn own_rows(&self, block: &Block) -> usize {
        self.rows_of(&declared_in(block))
    }

    /// Of one thread that runs a block alone.
    pub(super) fn cost(&self, block: &[Statement]) -> Cost {
        let access = |place: &Place, count: f64| match self.program.array(place.array).role {
            // Four come in one load.
            Role::Data(_) => Cost::accesses(0.25),
            Role::Input(_) | Role::Output(_) if self.in_variables => Cost::default(),
            _ => Cost::accesses(count * f64::from(self.is_in_memory(place.array))),
        };
        let each = block.iter().map(|statement| match statement {
            Statement::Let(value) => match self.program.op(*value) {
                Op::Load(place) => access(place, 1.0),
                Op::Unary(Unary::Neg | Unary::Abs, _) => Cost::default(),
                Op::Binary(Binary::Add | Binary::Sub, ..) => Cost::operations(0.5),
                Op::Unary(..) | Op::Binary(Binary::Pow | Binary::DigammaStep, ..) => {
                    Cost::operations(10.0)
                }
                _ => Cost::operations(1.0),
            },
            Statement::Store(place, _) => access(place, 1.0),
            Statement::Add(place, _) => access(place, 2.0) + Cost::operations(0.5),
            Statement::Target(_) => Cost::operations(8.0),
            Statement::Loop(counter, _, body) => {
                let (TripCount { max, mean }, body) = (self.trips[counter], self.cost(body));
                Cost {
                    iterations: body.repeated(max).iterations,
                    ..body.repeated(mean.ceil() as u64)
                }
            }
            Statement::Call(Callee::Bounded(ode), _, rows) => {
                let function = Arranged::of_function(ode).cost(&ode.function.body);
                let times = self.program.array(*rows).extents[0] as u64;
                Cost::solve(function, ode.width, times, MAX_BOUNDED_STEPS.into())
            }
            _ => statement.blocks().map(|arm| self.cost(arm)).sum(),
        });
        each.sum()
    }
}

impl Array {
    /// The rows from its first element to just past its last.
    pub(super) fn span_in_memory(&self) -> usize {
        match self.role {
            Role::Local => self.size(),
            _ => self.span(),
        }
    }
}

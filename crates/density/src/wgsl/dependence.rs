//! Dependence analysis: how the trips of a loop share the arrays that they write.

use super::inspector::Inspector;
use crate::memory::Affine;
use crate::program::*;
use crate::walk::{declared_in, visit};
use std::collections::{BTreeMap, BTreeSet};

/// A statement that loads, stores or adds, with its element.
pub(super) type Use<'p> = (&'p Statement, &'p Place);

/// The arrays from outside a loop that it writes, by kind.
#[derive(Clone, Default)]
pub(super) struct Dependence<'p> {
    /// Elements at a fixed place that the trips only add to.
    pub sums: Vec<&'p Place>,
    /// Elements at a fixed place that one trip may leave for the next to read.
    pub carried: Vec<&'p Place>,
    /// Arrays that the trips only add to, at places that they may share.
    pub scattered: Vec<ArrayId>,
    /// Arrays in which each trip has elements of its own.
    pub partitioned: Vec<ArrayId>,
    /// Any other array.
    pub entangled: Vec<ArrayId>,
    /// A matrix operation takes all the threads of a chain. A solve takes one, but is too costly to repeat.
    pub has_matrix: bool,
    pub has_solve: bool,
    pub has_target: bool,
}

/// The uses of each array that a loop's body may change and does not declare.
pub(super) fn outer_uses<'p>(
    program: &'p Program,
    body: &'p Block,
) -> BTreeMap<ArrayId, Vec<Use<'p>>> {
    let (own, mut uses) = (declared_in(body), BTreeMap::<_, Vec<_>>::new());
    visit(body, &mut |statement| {
        if let Some(place) = program.place_of(statement)
            && !own.contains(&place.array)
            && !matches!(program.array(place.array).role, Role::Data(_))
        {
            uses.entry(place.array)
                .or_default()
                .push((statement, place));
        }
    });
    uses
}

/// The values that a block defines, with the counters of its loops.
pub(super) fn defined_in(body: &Block) -> BTreeSet<Value> {
    let mut values = BTreeSet::new();
    visit(body, &mut |statement| {
        if let Statement::Let(value) | Statement::Loop(value, ..) = statement {
            values.insert(*value);
        }
    });
    values
}

pub(super) fn is_load(&(statement, _): &Use) -> bool {
    matches!(statement, Statement::Let(_))
}

pub(super) fn is_addition(&(statement, _): &Use) -> bool {
    matches!(statement, Statement::Add(..))
}

/// Whether a trip may load what it has itself written to an array with these uses.
pub(super) fn reads_own_writes(body: &Block, uses: &[Use]) -> bool {
    let is_nested = |&(statement, _): &Use| !body.iter().any(|own| std::ptr::eq(own, statement));
    let (before, after) = uses.split_at(uses.iter().take_while(|one| is_load(one)).count());
    // An inner loop may come back to a load after a write.
    after.iter().any(is_load) || (before.iter().any(is_nested) && after.iter().any(is_nested))
}

impl<'p> Dependence<'p> {
    /// `trips` is given for an outermost loop, whose indices can then be followed one by one.
    pub fn of(
        program: &'p Program,
        counter: Value,
        body: &'p Block,
        trips: Option<usize>,
    ) -> Dependence<'p> {
        let (mut found, inside) = (Dependence::default(), defined_in(body));
        visit(body, &mut |statement| {
            found.has_matrix |= matches!(statement, Statement::Call(Callee::Matrix(_), ..));
            found.has_solve |= matches!(statement, Statement::Call(Callee::Bounded(_), ..));
            found.has_target |= matches!(statement, Statement::Target(_) | Statement::Require(..));
        });
        let is_outer = |sum: &Affine| {
            sum.terms
                .keys()
                .all(|term| *term == counter || !inside.contains(term))
        };
        // The element is touched after the loop, so it must exist even if no trip reaches it.
        let is_fixed = |&(statement, place): &Use| {
            let (address, extents) = (
                program.address(place, 0),
                &program.array(place.array).extents,
            );
            let exists = (place.index.iter().zip(extents)).all(|(&at, &extent)| {
                program
                    .constant(at)
                    .is_some_and(|at| (0.0..extent as f64).contains(&at))
            });
            let is_reached = body.iter().any(|own| std::ptr::eq(own, statement));
            exists || (is_reached && is_outer(&address) && !address.depends_on(counter))
        };
        let all_uses = outer_uses(program, body);
        for (&array, uses) in all_uses
            .iter()
            .filter(|(_, uses)| !uses.iter().all(is_load))
        {
            let is_constant = |(_, place): &Use| program.address(place, 0).terms.is_empty();
            let is_sliced = |uses: &[Use]| {
                (0..uses[0].1.index.len()).any(|axis| {
                    let first = program.affine(uses[0].1.index[axis]);
                    let is_same = |(_, place): &Use| program.affine(place.index[axis]) == first;
                    first.depends_on(counter) && is_outer(&first) && uses.iter().all(is_same)
                })
            };
            let (fixed, moving): (Vec<Use>, Vec<Use>) = uses.iter().partition(|one| is_fixed(one));
            let only_adds = uses.iter().all(is_addition);
            if all_uses
                .keys()
                .any(|&other| other != array && overlap(program, array, other))
            {
                found.entangled.push(array);
            } else if moving.is_empty() && (only_adds || uses.iter().all(is_constant)) {
                found.add_cells(program, uses);
            } else if only_adds && is_sliced(&moving) {
                found.add_cells(program, &fixed);
                found.partitioned.push(array);
            } else if is_sliced(uses)
                || (fixed.is_empty()
                    && trips.is_some_and(|trips| {
                        Inspector::new(program).is_partitioned(array, counter, trips, body)
                    }))
            {
                found.partitioned.push(array);
            } else if only_adds {
                found.scattered.push(array);
            } else {
                found.entangled.push(array);
            }
        }
        found
    }

    fn add_cells(&mut self, program: &Program, uses: &[Use<'p>]) {
        let mut cells: Vec<(Affine, Vec<Use>)> = Vec::new();
        for &(statement, place) in uses {
            let address = program.address(place, 0);
            match cells.iter_mut().find(|(other, _)| *other == address) {
                Some((_, uses)) => uses.push((statement, place)),
                None => cells.push((address, vec![(statement, place)])),
            }
        }
        for (_, uses) in cells.iter().filter(|(_, uses)| !uses.iter().all(is_load)) {
            match uses.iter().all(is_addition) {
                true => self.sums.push(uses[0].1),
                false => self.carried.push(uses[0].1),
            }
        }
    }

    /// Whether the trips could run in any order, but for the `carried` elements.
    pub fn is_orderly(&self) -> bool {
        self.entangled.is_empty() && !self.has_matrix
    }
}

/// Whether two arrays are views of the output that may share a row.
pub(super) fn overlap(program: &Program, one: ArrayId, other: ArrayId) -> bool {
    let (one, other) = (program.array(one), program.array(other));
    matches!((&one.role, &other.role), (&Role::Output(a), &Role::Output(b))
        if a < b + other.span() && b < a + one.span())
}

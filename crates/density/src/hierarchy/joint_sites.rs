//! Finds [joint](super::joint) groups, and writes the code of their coefficients.
//!
//! A non-centred form can be written in many ways, so no pattern is sought. A value that is affine in
//! several elements of a parameter, and that is computed about once for each, is tried as u in each
//! layout. The map is exact whatever is chosen.

use super::affine::{Affine, Dependence};
use super::joint::{Coupling, Joint, Layout};
use super::slice::slice;
use super::{Form, Group, trial_point};
use crate::Builder;
use crate::passes::Variation;
use crate::program::*;
use crate::reference::Machine;
use crate::walk::visit;
use std::collections::HashMap;

/// The code of a block grows with the cube of its length.
const MAX_BLOCK: usize = 12;
const MAX_CANDIDATES: usize = 4;
/// Keeps a ratio of two slopes finite where both have underflowed.
const TINY: f64 = 1e-30;

/// A value that may be u.
struct Candidate<'p> {
    value: Value,
    statement: &'p Statement,
    /// The counter and the trips of each loop around it, outermost first.
    loops: Vec<(Value, usize)>,
}

impl Candidate<'_> {
    fn visits(&self) -> usize {
        self.loops
            .iter()
            .fold(1, |product, (_, trips)| product.saturating_mul(*trips))
    }

    /// A program that outputs it at each visit.
    fn slice(&self, program: &Program) -> Program {
        slice(program, |rewriter, statement, is_after| {
            if is_after && std::ptr::eq(statement, self.statement) {
                let mut visit = rewriter.out.constant(0.0);
                for &(counter, trips) in &self.loops {
                    let counter = rewriter.value(counter);
                    let earlier = rewriter.out.scale(visit, trips as f64);
                    visit = rewriter.out.add(earlier, counter);
                }
                let value = rewriter.value(self.value);
                let output = rewriter
                    .out
                    .array(Array::new(Role::Output(0), &[self.visits()]));
                rewriter.out.store(output, &[visit], value);
            }
        })
    }
}

fn gather<'p>(
    (program, affine): (&'p Program, &Affine),
    block: &'p Block,
    loops: &mut Vec<(Value, usize)>,
    found: &mut Vec<Candidate<'p>>,
) {
    for statement in block {
        match *statement {
            Statement::Let(value) if affine.values[value] == Dependence::Sum => {
                let loops = loops.clone();
                found.push(Candidate {
                    value,
                    statement,
                    loops,
                });
            }
            Statement::Loop(counter, trips, ref body)
                if let Some(trips) = program.constant_trips(trips) =>
            {
                loops.push((counter, trips));
                gather((program, affine), body, loops, found);
                loops.pop();
            }
            _ => {}
        }
    }
}

/// A vector is one run, and a matrix has runs along either axis. Each run leaves out its first `skipped`.
fn layouts(view: &Array, skipped: usize) -> Vec<Layout> {
    let along = |axis: usize, runs: usize, across: usize| Layout {
        runs,
        length: view.extents[axis].saturating_sub(skipped),
        first: skipped * view.strides[axis],
        strides: [across, view.strides[axis]],
    };
    let mut all = match view.extents[..] {
        [_] => vec![along(0, 1, 0)],
        [rows, columns] => vec![
            along(0, columns, view.strides[1]),
            along(1, rows, view.strides[0]),
        ],
        _ => Vec::new(),
    };
    all.retain(|layout| layout.length > 1 && layout.runs > 0 && view.size() == view.span());
    all
}

/// Each layout of the parameter, with one of the visits that could match it. A series may have a first
/// element without an innovation, or one whose innovation another statement adds.
fn matchings(view: &Array, visits: usize) -> Vec<[Layout; 2]> {
    let mut found = Vec::new();
    for (skipped, extra) in [(0, 0), (0, 1), (1, 0)] {
        for own in layouts(view, skipped) {
            let Layout { runs, length, .. } = own;
            let orders = [[length + extra, 1], [1, runs]].into_iter().take(runs);
            let of_visits = |strides: [usize; 2]| Layout {
                first: extra * strides[1],
                strides,
                ..own
            };
            if visits == runs * (length + extra) {
                found.extend(orders.map(|strides| [own, of_visits(strides)]));
            }
        }
    }
    found
}

fn coverage(layout: Layout, size: usize) -> Vec<bool> {
    let mut is_covered = vec![false; size];
    layout.places().for_each(|at| is_covered[at] = true);
    is_covered
}

/// The group of a parameter that the program takes as innovations, if it has one.
pub(super) fn non_centred(program: &Program, variation: &Variation, view: &Array) -> Option<Group> {
    let Role::Input(start) = view.role else {
        return None;
    };
    layouts(view, 0).first()?;
    let mut candidates = Vec::new();
    let affine = Affine::of(program, variation, start);
    gather(
        (program, &affine),
        &program.body,
        &mut Vec::new(),
        &mut candidates,
    );
    candidates.retain(|one| !matchings(view, one.visits()).is_empty());
    // The last is nearest to the likelihood.
    candidates.sort_by_key(|one| one.visits().min(view.size()));
    (candidates.iter().rev().take(MAX_CANDIDATES)).find_map(|candidate| {
        let values = candidate.slice(program);
        let variation = Variation::of(&values);
        let mut has_call = false;
        visit(&values.body, &mut |one| {
            has_call |= matches!(one, Statement::Call(..))
        });
        variation
            .require_lockstep(&values)
            .ok()
            .filter(|()| !has_call)?;
        let affine = Affine::of(&values, &variation, start);
        let point = trial_point(program.vector_lengths().0);
        let u = output_at(&values, &point)?;
        matchings(view, candidate.visits())
            .into_iter()
            .find_map(|[layout, visits]| {
                let coupling = match layout.length <= MAX_BLOCK {
                    true => Coupling::Block,
                    false => Coupling::Recurrence,
                };
                let is_covered = coverage(layout, view.size());
                let coefficients = match coupling {
                    Coupling::Block => block_of_values(&affine, layout, &is_covered, visits),
                    Coupling::Recurrence => {
                        recurrence_of_values(&affine, layout, &is_covered, visits)
                    }
                };
                let joint = Joint {
                    coupling,
                    layout,
                    coefficients,
                };
                let pairs = visits
                    .places()
                    .zip(layout.places())
                    .map(|(visit, at)| (u[visit], point[start + at]));
                describes(&joint, &point, pairs).then(|| Group {
                    coordinates: start..start + view.size(),
                    form: Form::NonCentred,
                    slice: joint.coefficients.clone(),
                    is_covered,
                    joint: Some(joint),
                    deviations: HashMap::new(),
                })
            })
    })
}

/// The recurrence of a centred group whose locations read its own elements, if it is one.
pub(super) fn centred(group: &Group, view: &Array, dimension: usize) -> Option<Joint> {
    let (start, size) = (group.coordinates.start, group.coordinates.len());
    let variation = Variation::of(&group.slice);
    variation.require_lockstep(&group.slice).ok()?;
    let affine = Affine::of(&group.slice, &variation, start);
    (affine.of_output(0) < Dependence::Other && affine.of_output(size) == Dependence::None)
        .then_some(())?;
    let point = trial_point(dimension);
    let (u, noted) = (&point[start..], output_at(&group.slice, &point)?);
    let all = [0, 1]
        .into_iter()
        .flat_map(|skipped| layouts(view, skipped));
    all.filter(|&layout| coverage(layout, size) == group.is_covered)
        .find_map(|layout| {
            let mut out = Builder::default();
            let parts = affine.split(
                &mut out,
                &group.is_covered,
                &combs(layout, size, 1),
                &first_steps(layout),
            );
            let coefficients = outputs(out, layout.runs, |out, run| {
                let (location, scale) = (&parts[&0], parts[&size][0]);
                let wanted = [
                    (location[0], 0),
                    (scale, 0),
                    (location[1], 1),
                    (location[0], 1),
                    (scale, 1),
                ];
                wanted
                    .map(|(part, step)| load(out, part, layout, run, step))
                    .to_vec()
            });
            let coupling = Coupling::Recurrence;
            let joint = Joint {
                coupling,
                layout,
                coefficients,
            };
            let pairs = layout
                .places()
                .map(|at| (u[at], (u[at] - noted[at]) / noted[size + at]));
            describes(&joint, &point, pairs).then_some(joint)
        })
}

/// Whether K·(u − m) = e for these pairs of u and e, with a K that is not diagonal.
fn describes(joint: &Joint, point: &[f64], pairs: impl Iterator<Item = (f64, f64)>) -> bool {
    let (values, innovations): (Vec<f64>, Vec<f64>) = pairs.unzip();
    let found = joint
        .priors(point, 1)
        .remove(0)
        .state(Form::Centred, values);
    let root = &found.prior.root;
    (found.innovations.iter().zip(innovations))
        .all(|(found, e)| (found - e).abs() < 1e-6 * (1.0 + e.abs()))
        && (1..root.size()).any(|row| (root[(row, row - 1)] / root[(row, row)]).abs() > 1e-9)
}

/// The coefficients come from the first run, so the loops over runs take one trip.
fn block_of_values(
    affine: &Affine,
    layout: Layout,
    is_covered: &[bool],
    visits: Layout,
) -> Program {
    let mut out = Builder::default();
    let first_run = |trips| {
        if trips == layout.runs && trips != layout.length {
            1
        } else {
            trips
        }
    };
    let parts = affine.split(
        &mut out,
        is_covered,
        &combs(layout, is_covered.len(), layout.length),
        &first_run,
    );
    outputs(out, layout.length, |out, step| {
        let run = out.constant(0.0);
        let at = visits.place(out, run, step);
        parts[&0]
            .iter()
            .map(|&part| out.load(part, &[at]))
            .collect()
    })
}

fn recurrence_of_values(
    affine: &Affine,
    layout: Layout,
    is_covered: &[bool],
    visits: Layout,
) -> Program {
    let mut out = Builder::default();
    let parts = affine.split(
        &mut out,
        is_covered,
        &combs(layout, is_covered.len(), 2),
        &first_steps(layout),
    );
    outputs(out, layout.runs, |out, run| {
        let [first_mean, mean, first_scale, carried, scale] =
            [(0, 0), (0, 1), (1, 0), (1, 1), (2, 1)]
                .map(|(part, step)| load(out, parts[&0][part], visits, run, step));
        let divisor = out.shift(first_scale, TINY);
        let a = out.div(carried, divisor);
        let kept = out.mul(a, first_mean);
        vec![first_mean, first_scale, a, out.sub(mean, kept), scale]
    })
}

/// The coefficients of a recurrence come from its first steps, so the loops along it stop there.
fn first_steps(layout: Layout) -> impl Fn(usize) -> usize {
    move |trips| match trips.abs_diff(layout.length) <= 1 && trips != layout.runs {
        true => trips.min(3),
        false => trips,
    }
}

/// The directions that are 1 at every `period`th step of each run.
fn combs(layout: Layout, size: usize, period: usize) -> Vec<Vec<f64>> {
    let mut combs = vec![vec![0.0; size]; period];
    for (nth, at) in layout.places().enumerate() {
        combs[nth % layout.length % period][at] = 1.0;
    }
    combs
}

fn load(out: &mut Builder, array: ArrayId, layout: Layout, run: Value, step: usize) -> Value {
    let step = out.constant(step as f64);
    let at = layout.place(out, run, step);
    out.load(array, &[at])
}

/// Ends a program of coefficients. `entries` gives one of each list.
fn outputs(
    mut out: Builder,
    length: usize,
    entries: impl FnOnce(&mut Builder, Value) -> Vec<Value>,
) -> Program {
    out.each_index(&[length], |out, at| {
        for (list, entry) in entries(out, at[0]).into_iter().enumerate() {
            let output = out.array(Array::new(Role::Output(list * length), &[length]));
            out.store(output, at, entry);
        }
    });
    out.finish().output_only()
}

fn output_at(program: &Program, point: &[f64]) -> Option<Vec<f64>> {
    let mut output = vec![0.0; program.vector_lengths().1];
    Machine::new(program, 0).run(point, &mut output).ok()?;
    Some(output)
}

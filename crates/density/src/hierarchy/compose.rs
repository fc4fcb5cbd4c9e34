//! Puts the map from z to a program's own coordinates ahead of that program.

use super::joint_map::{Filtered, JointMap};
use super::sites::{NOTES, element};
use super::{Coupling, Form, Group, Hierarchy, Joint, Likelihood};
use crate::Builder;
use crate::passes::Rewriter;
use crate::primitive::{Binary, Unary};
use crate::program::*;
use std::collections::HashMap;

/// After the `outputs` of a program come the map's log Jacobian, and a count of the coordinates that
/// are too coarse for single precision.
pub const MAP_OUTPUTS: usize = 2;
/// Below this ratio of u's conditional sd to u, f32 rounds u by over 0.3% of that sd.
const COARSE: f64 = 1e-5;

/// Each of these takes a likelihood for each group, or `None` to leave the group as it is written.
impl Hierarchy {
    /// The log density of z.
    pub fn density(&self, likelihoods: &[Option<Likelihood>], density: &Program) -> Program {
        let mut map = Map::new(self, likelihoods, None);
        map.inline(Rewriter::new(density), None);
        map.finish(density)
    }

    /// The `outputs` of a program of the coordinates, and then the [`MAP_OUTPUTS`].
    pub fn outputs(
        &self,
        likelihoods: &[Option<Likelihood>],
        program: &Program,
        outputs: usize,
    ) -> Program {
        let mut map = Map::new(self, likelihoods, Some(outputs));
        map.inline(Rewriter::new(program), None);
        map.finish(program).output_only()
    }

    /// Takes z, and outputs the program's own coordinates and then the [`MAP_OUTPUTS`].
    pub fn coordinates(&self, likelihoods: &[Option<Likelihood>]) -> Program {
        let (mut map, all) = (
            Map::new(self, likelihoods, Some(self.dimension)),
            [self.dimension],
        );
        let input = map.out.array(Array::new(Role::Input(0), &all));
        let output = map.out.array(Array::new(Role::Output(0), &all));
        let mut copy = |from: ArrayId, start: usize, size: usize| {
            map.out.each_index(&[size], |out, at| {
                let (x, to) = (out.load(from, at), out.shift(at[0], start as f64));
                out.store(output, &[to], x);
            });
        };
        copy(input, 0, self.dimension);
        for (Group { coordinates, .. }, likelihood) in self.groups.iter().zip(likelihoods) {
            if let Some(mapping) = likelihood.and(map.mapped.get(&coordinates.start)) {
                copy(mapping.local, coordinates.start, coordinates.len());
            }
        }
        map.out.finish()
    }
}

struct Map<'a> {
    out: Builder,
    /// By each group's first coordinate.
    mapped: HashMap<usize, Mapping<'a>>,
    /// The cells of the [`MAP_OUTPUTS`]. Without them the log Jacobian goes to the target.
    sums: Option<[ArrayId; MAP_OUTPUTS]>,
}

impl<'a> Map<'a> {
    /// `output` is the place of the [`MAP_OUTPUTS`], if they are wanted.
    fn new(
        hierarchy: &'a Hierarchy,
        likelihoods: &[Option<Likelihood<'a>>],
        output: Option<usize>,
    ) -> Map<'a> {
        let mut out = Builder::default();
        let sums = output.map(|_| [(); MAP_OUTPUTS].map(|()| out.declare(&[], false)));
        sums.iter().flatten().for_each(|&cell| out.fill(cell, 0.0));
        let mapped = HashMap::new();
        let mut map = Map { out, mapped, sums };
        for (group, likelihood) in hierarchy.groups.iter().zip(likelihoods) {
            likelihood.inspect(|&likelihood| map.add(group, likelihood));
        }
        for (start, cell) in (output.unwrap_or(0)..).zip(sums.into_iter().flatten()) {
            let output = map.out.array(Array::new(Role::Output(start), &[]));
            let sum = map.out.load(cell, &[]);
            map.out.store(output, &[], sum);
        }
        map
    }

    fn add(&mut self, group: &'a Group, likelihood: Likelihood<'a>) {
        let (start, size) = (group.coordinates.start, group.coordinates.len());
        let input = self.out.array(Array::new(Role::Input(start), &[size]));
        let [local, deviations] = [(); 2].map(|()| self.out.declare_sized(0, &[size]));
        let others = Vec::from_iter((0..size).filter(|&at| !group.is_covered[at]));
        if !others.is_empty() {
            let element = self.out.open_elements(&others);
            let x = self.out.load(input, &[element]);
            self.out.store(local, &[element], x);
            self.out.close();
        }
        let mut mapping = Mapping {
            group,
            likelihood,
            input,
            local,
            deviations,
            filtered: None,
        };
        // Coefficients read only the elements that are not covered, and those from the input.
        let joint = (group.joint.as_ref()).map(|joint| self.prepare(joint, mapping));
        let is_recurrence = |map: &&JointMap| map.joint.coupling == Coupling::Recurrence;
        mapping.filtered =
            (joint.as_ref().filter(is_recurrence)).map(|map| map.filter(&mut self.out, size));
        self.mapped.insert(start, mapping);
        // A centred recurrence takes the program's own locations, so its deviations are exact.
        let Some(map) = joint.filter(|_| group.form == Form::NonCentred) else {
            return self.inline(Rewriter::new(&group.slice), Some(mapping));
        };
        let keep = |out: &mut Builder, [element, innovation, log_jacobian]: [Value; 3]| {
            out.store(local, &[element], innovation);
            match self.sums {
                Some([jacobian, _]) => out.add_to(jacobian, &[], log_jacobian),
                None => out.target(log_jacobian),
            }
        };
        self.out
            .each_index(&[map.joint.layout.runs], |out, at| match mapping.filtered {
                Some(filtered) => map.recurrence(out, at[0], filtered, keep),
                None => map.block(out, at[0], keep),
            });
    }

    /// Writes the code of a joint group's coefficients.
    fn prepare(&mut self, joint: &'a Joint, mapping: Mapping<'a>) -> JointMap<'a> {
        let [lists, length] = joint.shape();
        let coefficients = Vec::from_iter((0..lists).map(|_| self.out.declare_sized(0, &[length])));
        let mut rewriter = Rewriter::new(&joint.coefficients);
        for (id, view) in (0..).map(ArrayId).zip(&joint.coefficients.arrays) {
            if let Role::Output(start) = view.role {
                rewriter.arrays[id] = Some(coefficients[start / length]);
            }
        }
        self.inline(rewriter, None);
        JointMap {
            joint,
            likelihood: mapping.likelihood,
            input: mapping.input,
            coefficients,
        }
    }

    fn inline(&mut self, rewriter: Rewriter, mapping: Option<Mapping>) {
        let program = rewriter.source;
        let mut pass = Inliner {
            rewriter,
            mapped: &self.mapped,
            sums: self.sums,
            mapping,
            location: None,
        };
        std::mem::swap(&mut pass.rewriter.out, &mut self.out);
        pass.block(&program.body);
        self.out = pass.rewriter.out;
    }

    fn finish(self, like: &Program) -> Program {
        Program {
            interrupt: like.interrupt.clone(),
            ..self.out.finish()
        }
    }
}

/// A group, with the arrays of its z, its own coordinates and its u − μ.
#[derive(Clone, Copy)]
struct Mapping<'a> {
    group: &'a Group,
    likelihood: Likelihood<'a>,
    input: ArrayId,
    local: ArrayId,
    deviations: ArrayId,
    filtered: Option<Filtered>,
}

struct Inliner<'p> {
    rewriter: Rewriter<'p>,
    mapped: &'p HashMap<usize, Mapping<'p>>,
    sums: Option<[ArrayId; MAP_OUTPUTS]>,
    /// The group whose slice is being inlined.
    mapping: Option<Mapping<'p>>,
    /// A slice stores it just before the scale.
    location: Option<Value>,
}

impl<'p> AsMut<Rewriter<'p>> for Inliner<'p> {
    fn as_mut(&mut self) -> &mut Rewriter<'p> {
        &mut self.rewriter
    }
}

impl<'p> Inliner<'p> {
    fn block(&mut self, block: &'p Block) {
        let source = self.rewriter.source;
        for statement in block {
            let place = source.place_of(statement);
            let array = place.map(|place| (place, source.array(place.array)));
            match (statement, array) {
                (&Statement::Let(value), Some((place, view)))
                    if let Some(array) = self.stand_in(view) =>
                {
                    self.load(value, array, place);
                }
                (&Statement::Store(_, value), Some((place, view)))
                    if let (&Role::Output(start), Some(mapping)) = (&view.role, self.mapping) =>
                {
                    let (element, value) = (
                        self.rewriter.value(place.index[0]),
                        self.rewriter.value(value),
                    );
                    match self.location.take() {
                        Some(location) => self.map(mapping, element, location, value),
                        None => self.location = (start == 0).then_some(value),
                    }
                }
                (Statement::Require(_, site, noted), _) if NOTES.contains(site) => {
                    for mapping in self.mapped.values() {
                        if let Some(place) = mapping.group.deviations.get(&noted[0]) {
                            self.load(noted[0], mapping.deviations, place);
                        }
                    }
                }
                _ => Rewriter::copy(self, statement, Self::block),
            }
        }
    }

    /// The array to read in place of a view.
    fn stand_in(&self, view: &Array) -> Option<ArrayId> {
        match view.role {
            Role::Input(start) if view.size() > 0 => Some(self.mapped.get(&start)?.local),
            Role::Output(_) => Some(self.mapping?.deviations),
            _ => None,
        }
    }

    fn load(&mut self, value: Value, array: ArrayId, place: &Place) {
        self.rewriter.locate(value);
        let element = element(&mut self.rewriter, place);
        self.rewriter.values[value] = Some(self.rewriter.out.load(array, &[element]));
    }

    fn map(&mut self, mapping: Mapping, element: Value, location: Value, scale: Value) {
        let out = &mut self.rewriter.out;
        let Likelihood {
            precisions, slopes, ..
        } = mapping.likelihood;
        let z = out.load(mapping.input, &[element]);
        let is_centred = mapping.group.form == Form::Centred;
        let width = match is_centred {
            true => out.unary(Unary::Abs, scale),
            false => out.constant(1.0),
        };
        let (mut noise, mut log_jacobian) = (out.mul(width, z), out.unary(Unary::Log, width));
        // The mean, and that minus the location.
        let (mut mean, mut pull) = (location, out.constant(0.0));
        if mapping.filtered.is_some() || precisions.iter().any(|&q| q != 0.0) {
            let [q, r] = match mapping.filtered {
                Some(filtered) => filtered.at(out, element),
                None => [precisions, slopes].map(|table| out.look_up(table.to_vec(), element)),
            };
            let variance = out.mul(scale, scale);
            let ratio = out.mul(q, variance);
            let sum = out.shift(ratio, 1.0);
            let (kappa, log_sum) = (out.reciprocal(sum), out.unary(Unary::Log, sum));
            let gain = out.mul(kappa, if is_centred { variance } else { scale });
            mean = out.mul(gain, r);
            pull = mean;
            if out.as_constant(location) != Some(0.0) {
                let (kept, tilt) = (out.mul(kappa, location), out.mul(q, location));
                let slope = out.sub(r, tilt);
                (mean, pull) = (out.add(mean, kept), out.mul(gain, slope));
            }
            let (root, log_root) = (out.unary(Unary::Sqrt, kappa), out.scale(log_sum, -0.5));
            (noise, log_jacobian) = (out.mul(root, noise), out.add(log_jacobian, log_root));
        }
        for (array, centre) in [(mapping.local, mean), (mapping.deviations, pull)] {
            let value = out.add(centre, noise);
            out.store(array, &[element], value);
        }
        let Some([jacobian, coarse]) = self.sums else {
            return out.target(log_jacobian);
        };
        out.add_to(jacobian, &[], log_jacobian);
        if is_centred {
            let size = out.unary(Unary::Abs, mean);
            let finest = out.scale(size, COARSE);
            let is_coarse = out.binary(Binary::Less, width, finest);
            out.add_to(coarse, &[], is_coarse);
        }
    }
}

//! Finds where a program gives a coordinate a scale, and slices out the code for that scale.

use super::slice::slice;
use super::{Form, Group, joint_sites};
use crate::Builder;
use crate::passes::{Rewriter, Variation};
use crate::primitive::{Binary, Unary};
use crate::program::*;
use crate::reference::Machine;
use crate::walk::visit;
use std::collections::{BTreeMap, HashMap};

impl Builder {
    /// Whether a value is an element of the input, or may be the log of one's exponential.
    pub fn may_be_coordinate(&self, value: Value) -> bool {
        let role = |value| match self.program.op(value) {
            Op::Load(place) => Some(&self.program.array(place.array).role),
            _ => None,
        };
        match *self.program.op(value) {
            Op::Unary(Unary::Log, x) => matches!(role(x), Some(Role::Local)),
            _ => matches!(role(value), Some(Role::Input(_))),
        }
    }

    /// The x and y of a difference x − y between two elements of one parameter, as in a random walk.
    fn as_step(&self, value: Value) -> Option<[Value; 2]> {
        let Op::Binary(Binary::Sub, x, y) = *self.program.op(value) else {
            return None;
        };
        let (Op::Load(one), Op::Load(other)) = (self.program.op(x), self.program.op(y)) else {
            return None;
        };
        (one.array == other.array && self.may_be_coordinate(x)).then_some([x, y])
    }

    /// Notes that a coordinate has this location and scale, and gives `variate − location`, which the
    /// density must use. If `is_conditional`, they may depend on earlier elements of the same
    /// parameter. `None` if it is no coordinate, or the scale is fixed.
    ///
    /// The note is a requirement that always holds, so the first pass drops it.
    pub fn note_scale(
        &mut self,
        [variate, location, scale]: [Value; 3],
        is_conditional: bool,
    ) -> Option<Value> {
        let is_fixed = self.program.data_satisfies(scale, |_| true).is_some();
        let step = self.as_step(variate);
        if !(step.is_some() || self.may_be_coordinate(variate)) || (is_fixed && !is_conditional) {
            return None;
        }
        // No other statement may share it, since the map puts its own value in its place.
        let deviation = self.define(Op::Binary(Binary::Sub, variate, location), self.depth());
        let (variate, location) =
            step.map_or((variate, location), |[x, y]| (x, self.add(y, location)));
        let (holds, site) = (self.constant(1.0), NOTES[usize::from(is_conditional)]);
        self.push(Statement::Require(
            holds,
            site,
            vec![deviation, variate, location, scale],
        ));
        Some(deviation)
    }
}

pub(super) const NOTES: [Site; 2] = [Site(u32::MAX), Site(u32::MAX - 1)];

/// A statement that gives one coordinate a scale each time that it runs.
struct Scaling<'p> {
    statement: &'p Statement,
    /// The statement of the outermost block that holds it.
    outermost: &'p Statement,
    coordinate: Place,
    /// In a centred form: the location, and the coordinate minus that.
    location: Option<[Value; 2]>,
    /// The scale is the product of these values, each to the power 1, or −1 if its flag is set.
    factors: Vec<(Value, bool)>,
    is_conditional: bool,
    /// Whether the scale is the same throughout `outermost`.
    is_invariant: bool,
    /// How often it visits each element of its parameter.
    visits: Vec<f64>,
}

impl Scaling<'_> {
    fn form(&self) -> Form {
        match self.location {
            Some(_) => Form::Centred,
            None => Form::NonCentred,
        }
    }

    /// Whether it comes back to some element, as a loop over rows does to a group.
    fn repeats(&self) -> bool {
        self.visits.iter().any(|&count| count > 1.0)
    }
}

pub(super) struct Sites<'p> {
    program: &'p Program,
    variation: Variation,
    /// Whether each value is a factor of a larger product.
    is_factor: Per<Value, bool>,
    found: Vec<Scaling<'p>>,
}

impl<'p> Sites<'p> {
    pub fn of(program: &'p Program) -> Sites<'p> {
        let mut is_factor = program.per_value(false);
        for definition in &program.values {
            match definition.op {
                Op::Binary(Binary::Mul, x, y) => (is_factor[x], is_factor[y]) = (true, true),
                Op::Binary(Binary::Div, x, _) => is_factor[x] = true,
                _ => {}
            }
        }
        let mut sites = Sites {
            program,
            variation: Variation::of(program),
            is_factor,
            found: Vec::new(),
        };
        (program.body.iter()).for_each(|outermost| sites.search(outermost, outermost));
        sites.count_visits();
        sites
    }

    /// It enters only the loops and branches that all chains take alike.
    fn search(&mut self, statement: &'p Statement, outermost: &'p Statement) {
        let varies = |values: &[Value]| values.iter().any(|&value| self.variation.values[value]);
        if matches!(statement, Statement::Loop(_, Trips::While(_), _))
            || varies(self.program.controls(statement))
        {
            return;
        }
        let found = match *statement {
            Statement::Require(_, site, ref noted) if NOTES.contains(&site) => {
                let (scale, is_conditional) = (vec![(noted[3], false)], site == NOTES[1]);
                (self.coordinate(noted[1]).filter(|_| varies(&noted[3..])))
                    .map(|place| (place, Some([noted[2], noted[0]]), scale, is_conditional))
            }
            Statement::Let(value) if !self.is_factor[value] => {
                (self.scaled(value)).map(|(place, factors)| (place, None, factors, false))
            }
            _ => None,
        };
        if let Some((coordinate, location, factors, is_conditional)) = found
            && !varies(&coordinate.index)
        {
            let invariant = invariants(self.program, outermost);
            self.found.push(Scaling {
                statement,
                outermost,
                coordinate,
                location,
                is_invariant: factors.iter().all(|&(factor, _)| invariant[factor]),
                factors,
                is_conditional,
                visits: Vec::new(),
            });
        }
        (statement.blocks().flatten()).for_each(|inner| self.search(inner, outermost));
    }

    /// The element of the input that a value is.
    fn coordinate(&self, value: Value) -> Option<Place> {
        match self.program.op(value) {
            Op::Load(place) => matches!(self.program.array(place.array).role, Role::Input(_))
                .then(|| place.clone()),
            // A positive parameter is stored as the exponential of its coordinates.
            Op::Unary(Unary::Log, x) if let Op::Load(read) = self.program.op(*x) => {
                let mut writes = Vec::new();
                visit(&self.program.body, &mut |statement| match statement {
                    Statement::Store(place, _) | Statement::Add(place, _) => {
                        writes.extend((place.array == read.array).then_some(statement));
                    }
                    _ => {}
                });
                let [Statement::Store(written, stored)] = writes[..] else {
                    return None;
                };
                let Op::Unary(Unary::Exp, free) = *self.program.op(*stored) else {
                    return None;
                };
                let Place { array, index } = self.coordinate(free)?;
                let index = (index == written.index).then(|| read.index.clone())?;
                Some(Place { array, index })
            }
            _ => None,
        }
    }

    /// For a product of one coordinate and of other values that vary: that coordinate, and those.
    fn scaled(&self, product: Value) -> Option<(Place, Vec<(Value, bool)>)> {
        /// Powers of one value would otherwise unfold without end.
        const MAX_FACTORS: usize = 16;
        let (mut open, mut factors, mut coordinates) = (vec![product], Vec::new(), Vec::new());
        while let Some(value) = open.pop() {
            match (self.program.op(value), self.variation.values[value]) {
                _ if open.len() + factors.len() + coordinates.len() > MAX_FACTORS => return None,
                (_, false) => {}
                (&Op::Binary(Binary::Mul, x, y), _) => open.extend([x, y]),
                (&Op::Binary(Binary::Div, x, y), _) => {
                    open.push(x);
                    factors.extend(self.variation.values[y].then_some((y, true)));
                }
                (Op::Load(_), _) if let Some(place) = self.coordinate(value) => {
                    coordinates.push(place);
                }
                _ => factors.push((value, false)),
            }
        }
        let only = coordinates.pop().filter(|_| coordinates.is_empty())?;
        (!factors.is_empty()).then_some((only, factors))
    }

    fn count_visits(&mut self) {
        if self.found.is_empty() {
            return;
        }
        let (mut starts, mut total) = (Vec::new(), 0);
        let mut at = HashMap::new();
        for site in &self.found {
            at.insert(std::ptr::from_ref(site.statement), (site, total));
            starts.push(total);
            total += self.program.array(site.coordinate.array).size();
        }
        let counting = slice(self.program, |rewriter, statement, is_after| {
            if is_after && let Some(&(site, start)) = at.get(&std::ptr::from_ref(statement)) {
                let size = self.program.array(site.coordinate.array).size();
                let counts = rewriter.out.array(Array::new(Role::Output(start), &[size]));
                let (element, one) = (
                    element(rewriter, &site.coordinate),
                    rewriter.out.constant(1.0),
                );
                rewriter.out.add_to(counts, &[element], one);
            }
        });
        let (input, mut counts) = (vec![0.0; self.program.vector_lengths().0], vec![0.0; total]);
        if Machine::new(&counting, 0).run(&input, &mut counts).is_err() {
            return self.found.clear();
        }
        for (site, start) in self.found.iter_mut().zip(starts) {
            site.visits =
                counts[start..][..self.program.array(site.coordinate.array).size()].to_vec();
        }
    }

    /// A group for each parameter whose elements get one scale each, and one for each that is joint.
    pub fn groups(&self) -> Vec<Group> {
        let mut by_parameter: BTreeMap<ArrayId, Vec<&Scaling>> = BTreeMap::new();
        for site in &self.found {
            by_parameter
                .entry(site.coordinate.array)
                .or_default()
                .push(site);
        }
        let mut groups = Vec::new();
        for (id, view) in (0..).map(ArrayId).zip(&self.program.arrays) {
            let own = range(view);
            let overlaps =
                |other: &&Array| range(other).start.max(own.start) < range(other).end.min(own.end);
            if own.is_empty() || self.program.arrays.iter().filter(overlaps).count() > 1 {
                continue;
            }
            let all = by_parameter.remove(&id).unwrap_or_default();
            // A prior on differences makes a joint group or none, and leaves any other prior its own.
            let sites = Vec::from_iter(all.iter().copied().filter(|site| !self.is_step(site)));
            let has_steps = sites.len() < all.len();
            let joint = match sites.iter().all(|site| site.form() == Form::NonCentred) {
                true => joint_sites::non_centred(self.program, &self.variation, view),
                false => None,
            };
            let of_steps = || self.group(view, all).filter(|group| group.joint.is_some());
            groups.extend(joint.or_else(|| has_steps.then(of_steps).flatten()));
            groups.extend(self.group(view, sites));
        }
        groups
    }

    fn is_step(&self, site: &Scaling) -> bool {
        (site.location).is_some_and(|[_, deviation]| {
            let variate = self.program.op(deviation).operands()[0];
            matches!(self.program.op(variate), Op::Binary(Binary::Sub, ..))
        })
    }

    fn group(&self, view: &Array, mut sites: Vec<&Scaling>) -> Option<Group> {
        let form = match sites.iter().any(|site| site.form() == Form::Centred) {
            true => Form::Centred,
            false => Form::NonCentred,
        };
        sites.retain(|site| site.form() == form);
        let group = self.group_of(view, form, sites.clone())?;
        // In a recurrence the later elements depend on σ too, so no fixed q describes them.
        let is_recurrence = group.inputs().contains(&group.coordinates.start)
            && !sites.iter().all(|site| site.is_conditional);
        if !is_recurrence {
            return Some(group);
        }
        (form == Form::Centred && sites.iter().all(|site| !site.is_conditional)).then_some(())?;
        // The map runs in the program's order, so a first element whose prior comes last is left out.
        let steps =
            (0..sites.len()).max_by_key(|&nth| sites[nth].visits.iter().sum::<f64>() as usize)?;
        let group = self.group_of(view, form, sites[..=steps].to_vec())?;
        let joint = joint_sites::centred(&group, view, self.program.vector_lengths().0);
        joint.is_some().then_some(Group { joint, ..group })
    }

    fn group_of(&self, view: &Array, form: Form, mut sites: Vec<&Scaling>) -> Option<Group> {
        let coordinates = range(view);
        let mut is_covered = vec![false; coordinates.len()];
        let mut is_ambiguous = false;
        sites.retain(|site| {
            let mut both = site.visits.iter().zip(&is_covered);
            let clashes = both.any(|(&count, &is_covered)| count > 0.0 && is_covered);
            let is_usable =
                !clashes && (!site.repeats() || (site.is_invariant && form == Form::NonCentred));
            for (is_covered, &count) in is_covered.iter_mut().zip(&site.visits) {
                *is_covered |= is_usable && count > 0.0;
            }
            // Two priors on one element are a mixture or a soft constraint.
            is_ambiguous |= !is_usable && form == Form::Centred;
            is_usable
        });
        if is_ambiguous || !is_covered.contains(&true) {
            return None;
        }
        Some(Group {
            slice: self.scales(&sites, coordinates.len()),
            deviations: (sites.iter())
                .filter_map(|site| Some((site.location?[1], site.coordinate.clone())))
                .collect(),
            coordinates,
            form,
            is_covered,
            joint: None,
        })
    }

    /// See [`Group::slice`].
    fn scales(&self, sites: &[&Scaling], size: usize) -> Program {
        let store = |rewriter: &mut Rewriter, site: &Scaling, element: Value| {
            let zero = rewriter.out.constant(0.0);
            let location = site
                .location
                .map_or(zero, |[location, _]| rewriter.value(location));
            let mut scale = rewriter.out.constant(1.0);
            for &(factor, divides) in &site.factors {
                let (op, factor) = (
                    [Binary::Mul, Binary::Div][usize::from(divides)],
                    rewriter.value(factor),
                );
                scale = rewriter.out.binary(op, scale, factor);
            }
            for (start, value) in [(0, location), (size, scale)] {
                let output = rewriter.out.array(Array::new(Role::Output(start), &[size]));
                rewriter.out.store(output, &[element], value);
            }
            if let Some([_, deviation]) = site.location.filter(|_| site.is_conditional) {
                let output = rewriter
                    .out
                    .array(Array::new(Role::Output(2 * size), &[size]));
                let value = rewriter.value(deviation);
                rewriter.out.store(output, &[element], value);
                rewriter.values[deviation] = Some(rewriter.out.load(output, &[element]));
            }
        };
        slice(self.program, |rewriter, statement, is_after| {
            for &site in sites {
                if !site.repeats() && is_after && std::ptr::eq(statement, site.statement) {
                    let element = element(rewriter, &site.coordinate);
                    store(rewriter, site, element);
                } else if site.repeats() && !is_after && std::ptr::eq(statement, site.outermost) {
                    // A loop over the elements takes the place of the loop over the rows.
                    let invariant = invariants(self.program, statement);
                    statement.visit(&mut |inner| match *inner {
                        Statement::Let(value) if invariant[value] => rewriter.compute(value),
                        _ => {}
                    });
                    let visited = Vec::from_iter((0..size).filter(|&at| site.visits[at] > 0.0));
                    let element = rewriter.out.open_elements(&visited);
                    store(rewriter, site, element);
                    rewriter.out.close();
                }
            }
        })
    }
}

impl Builder {
    /// Opens a loop over some elements, which are in order, and gives the element of a trip.
    pub(super) fn open_elements(&mut self, elements: &[usize]) -> Value {
        let count = self.constant(elements.len() as f64);
        let trip = self.open_loop(count);
        let step = elements.get(1).map_or(1, |second| second - elements[0]);
        if elements.windows(2).all(|pair| pair[1] - pair[0] == step) {
            let offset = self.scale(trip, step as f64);
            return self.shift(offset, elements[0] as f64);
        }
        self.look_up(elements.iter().map(|&at| at as f64).collect(), trip)
    }
}

/// The coordinates of a view of the input.
fn range(view: &Array) -> std::ops::Range<usize> {
    match view.role {
        Role::Input(start) => start..start + view.span(),
        _ => 0..0,
    }
}

/// How far an element of a view of the input lies from the view's start.
pub(super) fn element(rewriter: &mut Rewriter, place: &Place) -> Value {
    let mut offset = rewriter.out.constant(0.0);
    for (&at, &stride) in place
        .index
        .iter()
        .zip(&rewriter.source.array(place.array).strides)
    {
        let at = rewriter.value(at);
        let step = rewriter.out.scale(at, stride as f64);
        offset = rewriter.out.add(offset, step);
    }
    offset
}

/// Whether each value is the same throughout a statement, and could be computed before it.
fn invariants(program: &Program, statement: &Statement) -> Per<Value, bool> {
    let (mut invariant, effects) = (program.per_value(true), program.effects(statement));
    statement.visit(&mut |inner| match *inner {
        Statement::Loop(counter, ..) => invariant[counter] = false,
        Statement::Let(value) => {
            let is_written = |place: &Place| effects.writes.contains(&place.array);
            invariant[value] = !program.place_of(inner).is_some_and(is_written)
                && program.op(value).operands().iter().all(|&x| invariant[x]);
        }
        _ => {}
    });
    invariant
}

//! Decides how a chain's threads run each statement of a program, by the cost of each way.

use super::analysis::Arranged;
use super::dependence::{Dependence, is_load, outer_uses};
use super::linear::Recurrence;
use super::stages::{Function, Stage, WideLoop};
use super::{Cost, Threads};
use crate::matrix::Matrix;
use crate::program::*;
use crate::walk::visit;

/// The most that one thread does in one unit, unless a single trip is more. Units fix the order of
/// additions, so they must not depend on the device's speed.
const MAX_UNIT_ITERATIONS: u64 = 1 << 13;
const MAX_UNIT_CYCLES: f64 = (1 << 20) as f64;
/// A loop is wide from this many cycles for a chain. It then outlasts its further dispatches.
const MIN_WIDE_CYCLES: f64 = (1 << 22) as f64;
/// A wide loop reaches the chain's own rows without coalescing, so it needs this much work for each.
const WIDE_CYCLES_A_ROW: f64 = 1024.0;
/// The rows of a thread for its target: the sum, its rounding error and the rejections.
pub(super) const TARGET_ROWS: usize = 3;

pub(super) struct Step<'p> {
    pub statement: &'p Statement,
    pub mode: Mode<'p>,
    /// Runs of units, with the cost of one.
    pub units: Vec<(u32, Cost)>,
}

pub(super) enum Mode<'p> {
    /// A statement without blocks. All threads compute it, and the first makes any write to memory.
    Plain,
    /// The first thread runs it, and passes on the variables that it changed, in so many
    /// reductions. A unit is a trip.
    Alone(u64),
    /// All threads go through its blocks together, and share the loops inside. A unit is a trip.
    Together(Vec<Vec<Step<'p>>>),
    Shared(Box<Shared<'p>>),
    /// With the arrays that it reads so often that they get a coalesced copy.
    Wide(Box<Shared<'p>>, Vec<ArrayId>),
    /// A unit is one step of a function in `shaders/matrix.wgsl`.
    Matrix,
}

/// A loop whose trips are divided among threads.
pub(super) struct Shared<'p> {
    pub dependence: Dependence<'p>,
    pub recurrence: Option<Recurrence<'p>>,
    /// If an inner loop's trips are divided too, their greatest number.
    pub collapsed: Option<u64>,
    pub threads: usize,
    /// The trips of each thread in a unit.
    pub rounds: u64,
    /// The rows of each thread, for the scattered arrays and those of the body.
    pub thread_rows: usize,
}

impl Step<'_> {
    pub fn cost(&self) -> Cost {
        self.units
            .iter()
            .map(|&(units, cost)| cost * units.into())
            .sum()
    }

    pub fn unit_count(&self) -> u32 {
        self.units.iter().map(|&(units, _)| units).sum()
    }
}

pub(super) struct Scheduler<'p> {
    pub arranged: &'p Arranged,
    pub threads: Threads,
}

impl<'p> Scheduler<'p> {
    pub fn block(&self, block: &'p Block, is_outermost: bool) -> Vec<Step<'p>> {
        block
            .iter()
            .map(|statement| self.step(statement, is_outermost))
            .collect()
    }

    fn step(&self, statement: &'p Statement, is_outermost: bool) -> Step<'p> {
        let (arranged, threads) = (self.arranged, self.threads.workgroup);
        let step = |mode, units| Step {
            statement,
            mode,
            units,
        };
        let alone = arranged.cost(std::slice::from_ref(statement));
        if let Statement::Call(Callee::Matrix(op), operands, result) = statement {
            let shapes = [operands[0], *result].map(|array| arranged.program.array(array).shape());
            return step(Mode::Matrix, matrix_units(*op, shapes, threads));
        } else if let Statement::Call(..) = statement {
            return step(Mode::Alone(0), vec![(1, alone)]);
        } else if !statement.is_compound() {
            return step(Mode::Plain, vec![(1, alone)]);
        }
        let (mut has_matrix, mut loops) = (false, 0);
        statement.blocks().for_each(|block| {
            visit(block, &mut |inner| {
                has_matrix |= matches!(inner, Statement::Call(Callee::Matrix(_), ..));
                loops += usize::from(matches!(inner, Statement::Loop(..)));
            })
        });
        let (trips, trip) = match statement {
            Statement::Loop(counter, _, body) => {
                (arranged.trips[counter].max as u32, arranged.cost(body))
            }
            _ => (1, alone),
        };
        let mut ways = Vec::new();
        if let Statement::Loop(counter, _, body) = statement {
            let dependence = Dependence::of(
                &arranged.program,
                *counter,
                body,
                is_outermost.then_some(trips as usize),
            );
            if is_outermost && let Some((mode, units)) = self.wide(body, &dependence, trips.into())
            {
                return step(mode, units);
            }
            ways.extend(
                self.shared(body, dependence, trips.into())
                    .map(|(mode, units)| step(mode, units)),
            );
        }
        if !has_matrix {
            let effects = arranged.program.effects(statement);
            let changed = effects
                .writes
                .difference(&effects.declares)
                .flat_map(|&array| &arranged.variables[array]);
            let broadcasts = changed.flatten().count().div_ceil(4) as u64;
            ways.push(step(
                Mode::Alone(broadcasts),
                vec![(trips, trip + Cost::ITERATION)],
            ));
        }
        if has_matrix || (threads > 1 && loops > 0) {
            let blocks = Vec::from_iter(statement.blocks().map(|block| self.block(block, false)));
            let each = |step: &Step| match step.mode {
                Mode::Plain => step.cost(),
                _ => step.cost() + step.overhead(threads),
            };
            let trip = blocks.iter().flatten().map(each).sum::<Cost>() + Cost::ITERATION;
            ways.push(step(Mode::Together(blocks), vec![(trips, trip)]));
        }
        // A lone thread still gains by a shared loop's form, whose sums are variables.
        let time = |step: &Step| match (&step.mode, threads) {
            (Mode::Shared(_), 1) => 0.0,
            _ => (step.cost() + step.overhead(threads)).cycles,
        };
        (ways.into_iter().min_by(|a, b| time(a).total_cmp(&time(b)))).expect("there is a way")
    }

    /// The way to share a loop within the chain's workgroup.
    fn shared(
        &self,
        body: &'p Block,
        dependence: Dependence<'p>,
        trips: u64,
    ) -> Option<(Mode<'p>, Vec<(u32, Cost)>)> {
        let (arranged, all) = (self.arranged, self.threads.workgroup);
        dependence.is_orderly().then_some(())?;
        let recurrence = match &dependence.carried[..] {
            [] => None,
            _ if dependence.has_solve => return None,
            state if all > 1 && state.iter().all(|cell| !arranged.is_in_memory(cell.array)) => {
                Some(Recurrence::of(arranged, body, state)?)
            }
            _ => return None,
        };
        let collapsed = self
            .collapsible(body, &dependence)
            .filter(|inner| trips * inner < 1 << 31);
        let (trips, mut trip) = match (collapsed, body.split_last()) {
            (Some(inner), Some((Statement::Loop(_, _, innermost), before))) => (
                trips * inner,
                arranged.cost(before) + arranged.cost(innermost) + Cost::operations(4.0),
            ),
            _ => (trips, arranged.cost(body)),
        };
        let scattered = if all > 1 {
            arranged.rows_of(&dependence.scattered)
        } else {
            0
        };
        let thread_rows = if all > 1 {
            scattered + arranged.own_rows(body)
        } else {
            0
        };
        let threads = match thread_rows {
            0 => all,
            _ => self.most_threads(all, trips, trip, scattered, thread_rows),
        };
        (threads == all || (threads > 1 && recurrence.is_none())).then_some(())?;
        let reductions = (dependence.sums.len() + dependence.carried.len()).div_ceil(4) as u64;
        let mut fixed =
            Cost::reduction(all) * reductions + Cost::accesses(1.0).repeated(scattered as u64);
        fixed = fixed
            + Cost::accesses(1.0)
                .repeated(threads as u64)
                .repeated(scattered.div_ceil(all) as u64);
        fixed = fixed + Cost::ITERATION * (4 * dependence.scattered.len() as u64);
        if let Some(recurrence) = &recurrence {
            trip = trip + arranged.cost(&recurrence.slice) + Cost::ITERATION;
            fixed = fixed + Cost::reduction(all) * 2 + Cost::ITERATION;
        }
        let (units, rounds) = in_units(trips, threads, trip);
        let shared = Shared {
            dependence,
            recurrence,
            collapsed,
            threads,
            rounds,
            thread_rows,
        };
        Some((
            Mode::Shared(Box::new(shared)),
            vec![(units, trip.repeated(rounds) + fixed + Cost::ITERATION)],
        ))
    }

    /// Each thread clears its copy of the scattered rows, and has it added up, so it needs more work
    /// than that.
    fn most_threads(
        &self,
        all: usize,
        trips: u64,
        trip: Cost,
        scattered: usize,
        thread_rows: usize,
    ) -> usize {
        let worthwhile =
            trips as f64 * trip.cycles / Cost::accesses(2.0 * scattered.max(1) as f64).cycles;
        let fitting = self.threads.spare_rows / thread_rows.max(1);
        all.min(trips as usize)
            .min(worthwhile as usize)
            .min(fitting)
    }

    /// The most trips of an inner loop that ends the body, if the two can be one loop over both counters.
    fn collapsible(&self, body: &'p Block, outer: &Dependence) -> Option<u64> {
        let (program, (last, before)) = (&self.arranged.program, body.split_last()?);
        let Statement::Loop(counter, _, innermost) = last else {
            return None;
        };
        let (trips, writes) = (self.arranged.trips[counter], program.effects(last).writes);
        let is_pure = |one: &Statement| {
            matches!(one, Statement::Let(_))
                && program
                    .place_of(one)
                    .is_none_or(|place| !writes.contains(&place.array))
        };
        let inner = Dependence::of(program, *counter, innermost, None);
        let is_free = |one: &Dependence| {
            one.is_orderly() && one.carried.is_empty() && one.scattered.is_empty()
        };
        let is_even = trips.mean >= 0.4 * trips.max as f64 && trips.max > 0;
        let has_no_more_sums = inner.sums.iter().all(|sum| outer.sums.contains(sum));
        (self.threads.workgroup > 1
            && before.iter().all(is_pure)
            && is_free(outer)
            && is_free(&inner)
            && has_no_more_sums
            && is_even)
            .then_some(trips.max)
    }

    fn wide(
        &self,
        body: &'p Block,
        dependence: &Dependence<'p>,
        trips: u64,
    ) -> Option<(Mode<'p>, Vec<(u32, Cost)>)> {
        let (arranged, trip) = (self.arranged, self.arranged.cost(body));
        let (program, cycles) = (&arranged.program, trips as f64 * trip.cycles);
        (dependence.is_orderly() && dependence.carried.is_empty() && cycles >= MIN_WIDE_CYCLES)
            .then_some(())?;
        let mut uses = outer_uses(program, body);
        uses.retain(|&array, uses| {
            arranged.is_in_memory(array)
                && uses
                    .iter()
                    .any(|(_, place)| !program.address(place, 0).terms.is_empty())
        });
        (arranged.rows_of(uses.keys()) as f64 * WIDE_CYCLES_A_ROW <= cycles).then_some(())?;
        let scattered = arranged.rows_of(&dependence.scattered);
        let thread_rows = TARGET_ROWS + dependence.sums.len() + scattered + arranged.own_rows(body);
        let threads = self.most_threads(
            self.threads.wide,
            trips,
            trip,
            scattered + dependence.sums.len(),
            thread_rows,
        );
        (threads > 1).then_some(())?;
        uses.retain(|&array, uses| {
            let is_nested = |one| !body.iter().any(|own| std::ptr::eq(own, one));
            let is_reread = 4 * program.array(array).size() as u64 <= trips
                || uses.iter().any(|&(one, _)| is_nested(one));
            uses.iter().all(is_load) && is_reread
        });
        let (staged, (_, rounds)) = (
            Vec::from_iter(uses.into_keys()),
            in_units(trips, threads, trip),
        );
        let copies = staged
            .iter()
            .map(|array| Cost::shared(arranged.rows_of([array]), self.threads.workgroup, 2.0));
        let units = vec![(1, copies.sum()), (1, Cost::default())];
        let dependence = dependence.clone();
        let shared = Shared {
            dependence,
            recurrence: None,
            collapsed: None,
            threads,
            rounds,
            thread_rows,
        };
        Some((Mode::Wide(Box::new(shared), staged), units))
    }

    /// The stages of some outermost steps. Each run of plain statements is one unit. The first unit
    /// clears the output, and the last sums the target.
    pub fn function(&self, steps: &[Step], outputs: usize) -> Function {
        let threads = self.threads.workgroup;
        let plain = |cost| Stage {
            units: 1,
            cost,
            wide: None,
        };
        let clearing = if self.arranged.in_variables {
            Cost::default()
        } else {
            Cost::shared(outputs, threads, 1.0)
        };
        let mut function = Function {
            stages: vec![plain(
                clearing + Cost::BARRIER * (2 * u64::from(threads > 1)),
            )],
            loops: 4,
        };
        for step in steps {
            if let Mode::Plain = step.mode {
                let last = function.stages.last_mut().expect("there is a first");
                last.cost = last.cost + step.cost();
                continue;
            }
            let stages = step.units.iter().map(|&(units, cost)| Stage {
                units,
                cost,
                wide: None,
            });
            function.stages.extend(stages);
            if let (Mode::Wide(shared, staged), Statement::Loop(counter, _, body)) =
                (&step.mode, step.statement)
            {
                let last = function.stages.last_mut().expect("it has a unit");
                last.wide =
                    Some(self.wide_loop(shared, self.arranged.trips[counter].max, body, staged));
            }
            function.stages.push(plain(Cost {
                iterations: 0,
                ..step.overhead(threads)
            }));
            function.loops += step.loops() + step.overhead(threads).iterations;
        }
        if has_target(&self.arranged.program) {
            function.loops += Cost::reduction(threads).iterations;
        }
        function
    }

    fn wide_loop(&self, shared: &Shared, trips: u64, body: &Block, staged: &[ArrayId]) -> WideLoop {
        let Shared {
            dependence,
            threads,
            rounds,
            ..
        } = shared;
        let sums = dependence.sums.len() + self.arranged.rows_of(&dependence.scattered);
        let clearing =
            Cost::accesses(1.0).repeated(self.arranged.rows_of(&dependence.scattered) as u64);
        let ends =
            clearing + Cost::accesses(2.0 * dependence.sums.len() as f64) + Cost::ITERATION * 8;
        WideLoop {
            entry: String::new(),
            threads: *threads as u32,
            passes: trips.div_ceil(*threads as u64 * rounds) as u32,
            cost: self.arranged.cost(body).repeated(*rounds) + ends,
            sums: (sums + usize::from(sums > 0 || dependence.has_target)) as u32,
            gather: Cost::accesses(1.0).repeated(*threads as u64) + Cost::ITERATION * 8,
            thread_rows: shared.thread_rows as u32,
            first_row: self.arranged.rows_of(staged) as u32,
            table: 0,
        }
    }
}

impl Step<'_> {
    /// What a call spends on it once, whichever of its units it runs.
    fn overhead(&self, threads: usize) -> Cost {
        let broadcasts = if let Mode::Alone(count) = self.mode {
            count
        } else {
            0
        };
        Cost::BARRIER * u64::from(threads > 1)
            + Cost::ITERATION
            + Cost::reduction(threads) * broadcasts
    }

    /// A bound on the loops in its text.
    fn loops(&self) -> u64 {
        let mut loops = 0;
        self.statement.visit(&mut |inner| {
            loops += match inner {
                Statement::Call(Callee::Bounded(_), ..) => 2,
                _ => u64::from(inner.is_compound()),
            }
        });
        match &self.mode {
            Mode::Plain => 0,
            Mode::Alone(_) => loops,
            Mode::Together(blocks) => blocks.iter().flatten().map(|step| 3 + step.loops()).sum(),
            Mode::Matrix => 6,
            Mode::Wide(_, staged) => staged.len() as u64,
            Mode::Shared(shared) => {
                let Dependence {
                    sums, scattered, ..
                } = &shared.dependence;
                2 * loops
                    + (6 * usize::from(shared.recurrence.is_some())
                        + sums.len().div_ceil(2)
                        + 3 * scattered.len()) as u64
            }
        }
    }
}

pub(super) fn has_target(program: &Program) -> bool {
    let mut found = false;
    visit(&program.body, &mut |one| {
        found |= matches!(one, Statement::Target(_) | Statement::Require(..))
    });
    found
}

/// The units of a shared loop, and each thread's trips in one.
fn in_units(trips: u64, threads: usize, trip: Cost) -> (u32, u64) {
    let all = trips.div_ceil(threads as u64).max(1);
    let most = (MAX_UNIT_ITERATIONS / (trip.iterations + 1))
        .min((MAX_UNIT_CYCLES / trip.cycles.max(1.0)) as u64);
    let units = all.div_ceil(most.max(1));
    (units as u32, all.div_ceil(units))
}

/// The steps of a function in `shaders/matrix.wgsl`, given the shapes of its first operand and its
/// result.
fn matrix_units(
    op: Matrix,
    [first, [rows, columns]]: [[usize; 2]; 2],
    threads: usize,
) -> Vec<(u32, Cost)> {
    let frame = Cost::BARRIER + Cost::ITERATION * 6;
    let (pass, term) = (
        Cost::shared(rows * columns, threads, 2.0),
        Cost::accesses(2.0) + Cost::operations(2.0),
    );
    let each = |cost: &dyn Fn(usize) -> Cost| {
        Vec::from_iter((0..rows).map(|rest| (1, frame + cost(rest))))
    };
    let falling = |cost: &dyn Fn(usize) -> Cost| each(&|done| cost(rows - 1 - done));
    match op {
        Matrix::Cholesky => {
            let tile = threads.min(16);
            let column = |rest: usize| {
                let update =
                    Cost::shared(rest, tile, 3.0).repeated(rest.div_ceil(threads / tile) as u64);
                update + Cost::BARRIER + Cost::shared(rest + 1, threads, 2.0)
            };
            [vec![(1, frame + pass)], falling(&column)].concat()
        }
        Matrix::CholeskyAdjoint => each(&|rest| {
            term.repeated(rest as u64)
                .repeated(rest.div_ceil(threads) as u64)
                + Cost::reduction(threads)
        }),
        Matrix::Solve { .. } => {
            let ends = vec![(1, frame + pass)];
            [
                ends.clone(),
                falling(&|rest| Cost::shared(rest * columns, threads, 4.0)),
                ends,
            ]
            .concat()
        }
        Matrix::Product { transposed } => {
            let depth = first[usize::from(!transposed[0])];
            vec![(
                (rows * columns).div_ceil(threads) as u32,
                term.repeated(depth as u64) + Cost::ITERATION,
            )]
        }
    }
}

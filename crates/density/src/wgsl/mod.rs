//! The GPU executor: writes lockstep programs as WGSL functions.
//!
//! Each is `fn NAME(chain: u32, first: u32, end: u32)`. Its work is a row of *units*: one for
//! each trip of an outermost loop, and one for each run of statements between those loops. A call
//! does the units from `first` up to `end`, so a long gradient can span several dispatches.
//! `shaders/density.wgsl` declares the buffers and the primitives that the functions use.
//! No text from the user's program reaches the shader.

mod function;
mod shared_loop;

pub use shared_loop::SharedLoop;

use super::memory::Tables;
use super::passes::Lockstep;
use manychain_base::simd::special::MEAN_EXCESS_F32;

/// A function of at most this many loop iterations always runs in one call.
const MAX_UNCUT_COST: u64 = shared_loop::MIN_COST;

/// Lockstep programs over one input vector.
pub struct Shader {
    pub source: String,
    pub functions: Vec<Function>,
    pub reals: Vec<f32>,
    pub wholes: Vec<i32>,
    /// How many numbers each chain needs in the buffer `work`: first the input, then the output,
    /// the target (two numbers, to be added) and scratch.
    pub rows: usize,
    /// The further rows for each thread of a shared loop. It is zero if no loop is shared.
    pub thread_rows: usize,
}

/// How the work of one function can be cut. Costs are loop iterations.
#[derive(Clone, Debug, Default)]
pub struct Function {
    stages: Vec<Stage>,
    pub shared: Vec<SharedLoop>,
}

/// Consecutive units of equal cost.
#[derive(Clone, Copy, Debug)]
struct Stage {
    units: u32,
    cost_each: u64,
}

/// The units of one call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Window {
    pub first: u32,
    pub end: u32,
    pub cost: u64,
}

impl Shader {
    /// Each program comes with its function's name and the length of its output. The source
    /// also defines `NAME_UNITS` in capitals.
    pub fn new(inputs: usize, programs: &[(&str, &Lockstep, usize)]) -> Shader {
        let longest_output = programs.iter().map(|&(.., outputs)| outputs).max();
        let target_row = inputs + longest_output.unwrap_or(0);
        let mut source = format!("const INPUTS = {inputs}u;\nconst TARGET_ROW = {target_row}u;\n");
        let horner = |sum, term: &f64| format!("({sum}) * u + {term:e}");
        let polynomial = (MEAN_EXCESS_F32.iter().rev()).fold("0.0".to_owned(), horner);
        source += &format!("fn mean_excess_polynomial(u: f32) -> f32 {{ return {polynomial}; }}\n");
        let mut tables = Tables::default();
        let (mut functions, mut rows, mut thread_rows) = (Vec::new(), 0, 0);
        let mut cases = String::new();
        for &(name, lockstep, outputs) in programs {
            let signature = function::Signature {
                name,
                inputs,
                outputs,
                first_free_row: target_row + 2,
            };
            let written = function::write(lockstep, &signature, &mut tables);
            source += &written.source;
            if written.thread_rows > 0 {
                let nth = functions.len();
                cases += &format!(
                    "if which == {nth}u {{ share_{name}(chain, nth, threads, first, end); }}\n"
                );
            }
            thread_rows = thread_rows.max(written.thread_rows);
            functions.push(written.function);
            rows = rows.max(written.rows);
        }
        if thread_rows > 0 {
            source += &format!(
                "const FIRST_THREAD_ROW = {rows}u;\nconst THREAD_ROWS = {thread_rows}u;\nconst FIRST_SUM = {}u;\n\
                 fn share_loop(which: u32, chain: u32, nth: u32, threads: u32, first: u32, end: u32) {{\n{cases}}}\n",
                shared_loop::FIRST_SUM
            );
        }
        Shader {
            thread_rows,
            source,
            functions,
            reals: tables.reals.iter().map(|&x| x as f32).collect(),
            wholes: tables.wholes,
            rows,
        }
    }
}

impl Function {
    pub fn units(&self) -> u32 {
        self.stages.iter().map(|stage| stage.units).sum()
    }

    /// If the output is long enough to clear in a separate dispatch: the unit that follows the
    /// clearing, and the cost of an empty window.
    pub fn after_clearing(&self) -> Option<(u32, u64)> {
        let units = self.stages[0].units;
        (u64::from(units) > MAX_UNCUT_COST).then(|| (units, self.overhead()))
    }

    /// The cost of the smallest window that is sure to make progress.
    pub fn min_cost(&self) -> u64 {
        match self.whole().cost {
            cost if cost <= MAX_UNCUT_COST => cost,
            _ => self.overhead() + self.stages.iter().map(|s| s.cost_each).max().unwrap_or(0),
        }
    }

    /// The longest window from `first` that fits the budget, and ends by the start of a stage at
    /// `limit`. It has at least one unit.
    pub fn window(&self, first: u32, limit: u32, budget: u64) -> Window {
        let whole = self.whole();
        if whole.cost <= MAX_UNCUT_COST {
            return whole;
        }
        let (mut end, mut cost, mut stage_end) = (first, self.overhead(), 0);
        for stage in &self.stages {
            stage_end += stage.units;
            let left = u64::from(stage_end.min(limit).saturating_sub(end));
            let affordable = budget.saturating_sub(cost).checked_div(stage.cost_each);
            let taken = left.min(affordable.unwrap_or(left).max(u64::from(end == first)));
            end += taken as u32;
            cost += taken * stage.cost_each;
            if taken < left {
                break;
            }
        }
        Window { first, end, cost }
    }

    fn whole(&self) -> Window {
        let costs = (self.stages.iter()).map(|s| s.cost_each.saturating_mul(s.units.into()));
        Window {
            first: 0,
            end: self.units(),
            cost: costs.fold(self.overhead(), u64::saturating_add),
        }
    }

    /// Every call enters every outermost loop, if only to leave it.
    fn overhead(&self) -> u64 {
        self.stages.len() as u64
    }
}

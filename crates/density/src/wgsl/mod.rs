//! The GPU executor: writes lockstep programs as WGSL functions.
//!
//! ```text
//! Lockstep -> carry, sort -> Arranged -> schedule -> function, shared, text -> Shader
//! ```
//!
//! Each is `fn NAME(first: u32, end: u32)`, which all the threads of a chain call together. Its work
//! is a row of *units*. A call does those from `first` up to `end`, so a long gradient can span
//! several dispatches. `shaders/density.wgsl` lists what the functions call. No text from the user's
//! program reaches the shader.

mod analysis;
mod carry;
mod cost;
mod dependence;
mod function;
mod inspector;
mod linear;
mod literals;
mod ode;
mod records;
mod schedule;
mod shared;
mod sort;
mod stages;
mod text;

pub use analysis::Arranged;
pub use cost::Cost;
pub use ode::Solver;
pub use stages::{Function, WideLoop};

use manychain_base::simd::special::{MEAN_EXCESS_F32, MEAN_EXCESS_F64};

/// The threads of each chain.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Threads {
    /// A power of two. With more than one, each chain has a workgroup to itself.
    pub workgroup: usize,
    /// The most in a wide loop. With fewer than two, no loop is wide.
    pub wide: usize,
    /// The most rows that the threads of one loop may take for themselves.
    pub spare_rows: usize,
}

/// How a shader holds and runs its chains.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Layout {
    pub threads: Threads,
    pub is_double: bool,
    /// A chain's rows are the input, the output, rows of the caller's, and from `first_row` scratch.
    pub inputs: usize,
    pub first_row: usize,
    /// Whether the input and output are in the private array `vectors`.
    pub in_variables: bool,
}

/// Lockstep programs over one input vector.
pub struct Shader {
    pub source: String,
    pub functions: Vec<Function>,
    /// Each needs a copy of `shaders/ode.wgsl`.
    pub solvers: Vec<Solver>,
    pub reals: Vec<f64>,
    pub wholes: Vec<i32>,
    /// The numbers that each chain needs in the buffer `work`, and the further ones for wide loops.
    pub rows: usize,
    pub wide_rows: usize,
}

impl Arranged {
    /// How its function would be cut, and what that would cost, for an output of this length.
    pub fn function(&self, threads: Threads, outputs: usize) -> Function {
        let scheduler = schedule::Scheduler {
            arranged: self,
            threads,
        };
        scheduler.function(&scheduler.block(&self.program.body, true), outputs)
    }
}

impl Shader {
    /// Each program comes with its function's name and the length of its output. The source also
    /// defines `NAME_UNITS` in capitals. A later program shares an earlier one's records if it can.
    pub fn new(layout: &Layout, programs: &[(&str, &Arranged, usize)]) -> Shader {
        let terms = if layout.is_double {
            &MEAN_EXCESS_F64[..]
        } else {
            &MEAN_EXCESS_F32
        };
        let polynomial = (terms.iter().rev()).fold("0.0".to_owned(), |sum, term| {
            format!("({sum}) * u + {term:e}")
        });
        let mut source =
            format!("fn mean_excess_polynomial(u: real) -> real {{ return {polynomial}; }}\n");
        let (mut data, mut functions, mut rows) =
            (records::Data::default(), Vec::new(), layout.first_row);
        for &(name, arranged, outputs) in programs {
            let written = function::write(name, arranged, outputs, layout, &mut data);
            source += &written.source;
            functions.push(written.function);
            rows = rows.max(written.rows);
        }
        let mut solvers = Vec::new();
        for (nth, ode) in std::mem::take(&mut data.solvers).iter().enumerate() {
            source += &ode::function(nth, ode, layout, &mut data);
            let (size, width) = (ode.size, ode.width);
            solvers.push(Solver { size, width });
        }
        source += &format!("\nconst MAX_ORDER = {}u;\n", data.max_order.max(1));
        let wide_loops = functions.iter().flat_map(Function::wide_loops);
        let wide_rows = wide_loops
            .map(|wide| wide.first_row + wide.threads * wide.thread_rows)
            .max();
        let (reals, wholes) = (data.tables.reals, data.tables.wholes);
        Shader {
            source,
            wide_rows: wide_rows.unwrap_or(0) as usize,
            functions,
            solvers,
            reals,
            wholes,
            rows,
        }
    }
}

//! Writes a bounded solve for one thread: the ODE's function, and the loop over the steps of
//! `shaders/ode.wgsl`.

use super::Layout;
use super::analysis::Arranged;
use super::records::Data;
use super::text::Writer;
use crate::program::ode::{BoundedOde, MAX_BOUNDED_STEPS};
use crate::program::*;
use std::sync::Arc;

/// The places, in a call's first operand, of the number of times and of the first state.
const COUNT: usize = 4;
const FIRST: usize = 5;

/// A solver of a shader. Its names start with `ode` or `ODE`, its place in the list and `_`.
#[derive(Clone, Copy, Debug)]
pub struct Solver {
    /// The elements of the state, and those with the sensitivities.
    pub size: usize,
    pub width: usize,
}

/// The constants and the function that the `nth` copy of `shaders/ode.wgsl` needs.
pub(super) fn function(nth: usize, ode: &BoundedOde, layout: &Layout, data: &mut Data) -> String {
    let arranged = Arranged::of_function(ode);
    let (program, mut out) = (&arranged.program, Writer::new(&arranged, layout, data));
    for (id, array) in (0..).map(ArrayId).zip(&program.arrays) {
        let before = match array.role {
            Role::Input(start) => format!("ode{nth}_input[{start}u + "),
            Role::Output(start) => format!("ode{nth}_output[{start}u + "),
            Role::Local | Role::Data(_) => continue,
        };
        out.private.arrays.insert(id, [before, "]".to_owned()]);
    }
    out.block(&program.body);
    format!(
        "\nconst ODE{nth}_SIZE = {}u;\nconst ODE{nth}_WIDTH = {}u;\nconst ODE{nth}_INPUTS = {}u;\n\
         const ODE{nth}_VARIES_START = {};\n\n\
         fn ode{nth}_function() -> real {{\nvar rejected = real();\n{}return rejected;\n}}\n",
        ode.size,
        ode.width,
        1 + ode.width + ode.arguments,
        ode.varies_start,
        out.text
    )
}

impl Writer<'_> {
    /// One loop takes all the steps, so neighbouring threads do not wait for each other at each time.
    pub(super) fn solve(&mut self, ode: &Arc<BoundedOde>, operands: &[ArrayId], rows: ArrayId) {
        let solvers = &mut self.data.solvers;
        let nth = (solvers.iter().position(|own| Arc::ptr_eq(own, ode))).unwrap_or_else(|| {
            solvers.push(ode.clone());
            solvers.len() - 1
        });
        let given = |at: usize| self.stored(operands[0], &format!("{at}u"));
        let columns = ode.width + ode.size;
        let row = |number: &dyn Fn(usize) -> String| -> String {
            let place = |at| self.stored(rows, &format!("reached * {columns}u + {at}u"));
            String::from_iter((0..columns).map(|at| format!("{} = {};\n", place(at), number(at))))
        };
        let found = row(&|at| match at.checked_sub(ode.width) {
            Some(element) => format!("ode{nth}_slope[{element}]"),
            None => format!("ode{nth}_state[{at}]"),
        });
        let input = (0..ode.width + ode.arguments)
            .map(|at| format!("ode{nth}_input[{}] = {};\n", 1 + at, given(FIRST + at)));
        let text = format!(
            "{{\n{}ode{nth}_begin({});\nlet count = u32({});\nvar reached = 0u;\n\
             for (var tried = 0u; tried < {MAX_BOUNDED_STEPS}u + count && reached < count && !ode{nth}_course.has_failed; tried++) {{\n\
             if ode{nth}_advance({}) {{\n{found}reached++;\n}}\n}}\n\
             for (; reached < count; reached++) {{\n{}}}\n}}",
            String::from_iter(input),
            [0, 1, 2, 3].map(given).join(", "),
            given(COUNT),
            self.stored(operands[1], "reached"),
            row(&|_| "not_a_number()".to_owned()),
        );
        self.line(text);
    }
}

//! An ODE in a masked batch. The tape gets its sensitivities, and none of its steps.

use super::MaskedBatch;
use super::entry::Entry;
use super::mask::{Mask, each, lanes_of};
use super::tape::{CONSTANT, Node, Slope};
use crate::ode::{Ending, Problem};
use crate::program::ArrayId;
use crate::program::ode::{CONTROLS, Ode, STATE, TIMES, Variant};
use manychain_base::ensemble::BLOCK;

impl<const N: usize> MaskedBatch<'_, N> {
    /// `None` if the chains differ in an integer argument, or the tape would overflow.
    #[inline(never)]
    pub(super) fn ode(
        &mut self,
        ode: &Ode,
        operands: &[ArrayId],
        result: ArrayId,
        active: Mask,
    ) -> Option<()> {
        let cells = |operand: usize| &self.locals[operands[operand]].0;
        let row = |x: &Entry<N>| -> [f64; BLOCK] { each(|lane| x.numbers[lane % N]) };
        let extents = |&id: &ArrayId| self.shapes[usize::from(id)].extents.clone();
        let mut variant = Variant {
            extents: operands[STATE..].iter().map(extents).collect(),
            wholes: Vec::new(),
            directions: Vec::new(),
        };
        // The node that each sensitivity belongs to.
        let (mut sources, mut reals) = (Vec::<Node>::new(), Vec::new());
        let mut first = Vec::from_iter(cells(STATE).iter().map(row));
        let size = first.len();
        let mut follow = |x: &Entry<N>, argument: Option<usize>, element: Option<usize>| {
            if x.node != CONSTANT {
                sources.push(x.node);
                variant.directions.push(argument);
                first.extend((0..size).map(|at| [f64::from(Some(at) == element); BLOCK]));
            }
        };
        for operand in STATE + 1..operands.len() {
            for x in cells(operand) {
                if ode.is_whole(operand) {
                    variant.wholes.push(x.common(active)?.to_bits());
                } else {
                    follow(x, Some(reals.len()), None);
                    reals.push(row(x));
                }
            }
        }
        (cells(STATE).iter().enumerate()).for_each(|(at, x)| follow(x, None, Some(at)));
        follow(&cells(CONTROLS)[0], None, None);
        let time_nodes = Vec::from_iter(cells(TIMES).iter().map(|time| time.node));
        if !self.tape.has_room(time_nodes.len() * (first.len() - size)) {
            return None;
        }
        let stride = first.len() + size;
        let problem = Problem {
            lanes: active,
            controls: [0, 1, 2, 3].map(|at| row(&cells(CONTROLS)[at])),
            times: &Vec::from_iter(cells(TIMES).iter().map(row)),
            first,
            size,
            varies_start: cells(CONTROLS)[0].node != CONSTANT,
            bound: None,
            interrupt: &self.program.interrupt,
        };
        let Some(solution) = ode.on_lanes.solve(ode, &variant, problem, &reals) else {
            self.alive &= !active;
            return Some(());
        };
        for lane in lanes_of(active).filter(|&lane| solution.endings[lane] != Ending::Solved) {
            self.alive &= !(1 << lane);
        }
        for (at, cell) in self.locals[result].0.iter_mut().enumerate() {
            let (time, element) = (at / size, at % size);
            let part = |nth: usize| -> [f64; N] {
                let row = &solution.rows[time * stride + nth * size + element];
                each(|lane| row[lane])
            };
            *cell = Entry::varying(part(0), CONSTANT);
            // The slope, which follows the sensitivities, is the derivative in the time.
            for (nth, &source) in (1..).zip(sources.iter().chain([&time_nodes[time]])) {
                match (source, cell.node) {
                    (CONSTANT, _) => {}
                    (_, CONSTANT) => cell.node = self.tape.record(source, Slope::Each(&part(nth))),
                    _ => self.tape.link(source, Slope::Each(&part(nth))),
                }
            }
        }
        Some(())
    }
}

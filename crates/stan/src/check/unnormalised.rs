//! Refuses a program whose posterior depends on the constants that Stan drops from `_lupdf` and
//! `_lupmf`. We keep them, which is the same only while they merely shift the target: so such a
//! term may be added, and scaled by data, on a path that no parameter decides.

use super::call::normalised;
use super::ends_in;
use crate::diagnostic::{Diagnostic, Outcome, Span};
use crate::parse::ast::*;
use std::collections::HashMap;

/// Calls nested deeper than this are left to the limits of lowering.
const MAX_CALL_DEPTH: usize = 40;

pub(super) fn check(program: &Program) -> Outcome<()> {
    let mut tracer = Tracer {
        functions: &program.functions,
        results: HashMap::new(),
        depth: 0,
    };
    let mut frame = Frame {
        drops: true,
        ..Frame::default()
    };
    for block in [Block::Parameters, Block::TransformedParameters] {
        for statement in &program.blocks[block as usize] {
            if let StatementKind::Declare(_, names) = &statement.kind {
                names
                    .iter()
                    .for_each(|(name, _)| frame.declare(*name, VARYING));
            }
        }
    }
    tracer.run(&mut frame, &program.blocks[Block::Model as usize], false)
}

/// What is known of a value.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
struct Flow {
    varies: bool,
    /// A call whose constant it may hold.
    constant_of: Option<Span>,
}

const VARYING: Flow = Flow {
    varies: true,
    constant_of: None,
};

impl Flow {
    fn join(self, other: Flow) -> Flow {
        Flow {
            varies: self.varies || other.varies,
            constant_of: self.constant_of.or(other.constant_of),
        }
    }

    /// Requires that it holds no such constant, since it is used in this way.
    fn plain(self, usage: &str) -> Outcome<Flow> {
        let Some(span) = self.constant_of else {
            return Ok(self);
        };
        let message = format!(
            "Stan drops the constants of this density, which can change the posterior, since it is {usage}"
        );
        Err(Diagnostic::new(span, message).help("write `_lpdf` or `_lpmf`, which keep them"))
    }

    /// As it is on a path that parameters decide, if `steered`.
    fn on_path(self, steered: bool) -> Outcome<Flow> {
        match steered {
            true => Ok(self
                .plain("in a branch or loop that depends on parameters")?
                .join(VARYING)),
            false => Ok(self),
        }
    }
}

/// One run of the model block, or of a function.
#[derive(Default)]
struct Frame<'a> {
    /// Whether Stan drops constants here. It does not in a density that is called as `_lpdf`.
    drops: bool,
    /// By the place of their declaration: all that each variable is ever given.
    variables: HashMap<Span, Flow>,
    visible: HashMap<&'a str, Span>,
    result: Flow,
    changed: bool,
    /// Whether parameters may have ended the function by now, or the trip of the loop.
    has_returned: bool,
    has_left: bool,
}

impl<'a> Frame<'a> {
    fn declare(&mut self, name: Name<'a>, flow: Flow) {
        self.visible.insert(name.text, name.span);
        self.assign(name.text, flow);
    }

    fn assign(&mut self, name: &str, flow: Flow) {
        if let Some(&span) = self.visible.get(name) {
            let known = self.variables.entry(span).or_default();
            self.changed |= known.join(flow) != *known;
            *known = known.join(flow);
        }
    }

    fn read(&self, name: &str) -> Flow {
        self.visible
            .get(name)
            .map_or(Flow::default(), |span| self.variables[span])
    }

    fn is_steered(&self, by_branch: bool) -> bool {
        by_branch || self.has_returned || self.has_left
    }
}

struct Tracer<'a> {
    functions: &'a [Function<'a>],
    /// By function, arguments, `drops` and whether the call is steered.
    results: HashMap<(usize, Vec<Flow>, bool, bool), Flow>,
    depth: usize,
}

impl<'a> Tracer<'a> {
    /// Goes over a body until nothing more is learnt.
    fn run(
        &mut self,
        frame: &mut Frame<'a>,
        body: &'a [Statement<'a>],
        steered: bool,
    ) -> Outcome<()> {
        loop {
            (frame.changed, frame.has_returned) = (false, false);
            body.iter()
                .try_for_each(|statement| self.statement(frame, statement, steered))?;
            if !frame.changed {
                return Ok(());
            }
        }
    }

    fn statement(
        &mut self,
        frame: &mut Frame<'a>,
        statement: &'a Statement<'a>,
        steered: bool,
    ) -> Outcome<()> {
        let steered = frame.is_steered(steered);
        match &statement.kind {
            StatementKind::Declare(_, names) => {
                for (name, value) in names {
                    let flow = self
                        .all(frame, value, steered)?
                        .on_path(steered && value.is_some())?;
                    frame.declare(*name, flow);
                }
            }
            StatementKind::Assign(place, operator, value) => {
                let operands = [
                    self.expression(frame, place, steered)?,
                    self.expression(frame, value, steered)?,
                ];
                let flow = operator.map_or(Ok(operands[1]), |sign| built_in(sign, &operands))?;
                let is_sum = matches!(operator, Some("+" | "-"));
                let (mut flow, mut place) = (if is_sum { operands[1] } else { flow }, place);
                while let ExprKind::Index(base, indices) = &place.kind {
                    let at =
                        self.all(frame, indices.iter().flat_map(Index::expressions), steered)?;
                    (flow, place) = (flow.on_path(at.varies)?, base);
                }
                if let ExprKind::Variable(name) = place.kind {
                    frame.assign(name, flow.on_path(steered)?);
                    // What it held is lost on some paths only.
                    if operator.is_none() {
                        frame.read(name).on_path(steered)?;
                    }
                }
            }
            StatementKind::Tilde(name, arguments, _) => {
                for suffix in ["_lupdf", "_lupmf"] {
                    let text = &format!("{}{suffix}", name.text);
                    let flows = self.each(frame, arguments, steered)?;
                    match self.own_function(frame, text, &flows, steered)? {
                        Some(flow) => _ = flow.on_path(steered)?,
                        None if self.is_defined(name.text) => {}
                        None => _ = built_in(name.text, &flows)?,
                    }
                }
            }
            StatementKind::Target(term) | StatementKind::Jacobian(term) => {
                self.expression(frame, term, steered)?.on_path(steered)?;
            }
            StatementKind::Call(name, arguments) => {
                _ = self.call(frame, *name, arguments, steered)?
            }
            StatementKind::For(counter, first, last, body) => {
                let bounds = self.all(frame, [first, last], steered)?;
                frame.declare(*counter, bounds);
                self.repeat(frame, body, steered || bounds.varies)?;
            }
            StatementKind::ForEach(element, container, body) => {
                let flow = self.expression(frame, container, steered)?;
                frame.declare(*element, flow);
                self.repeat(frame, body, steered)?;
            }
            StatementKind::While(test, body) => {
                let varies = self.expression(frame, test, steered)?.varies;
                self.repeat(frame, body, steered || varies)?;
            }
            StatementKind::If(test, then, otherwise) => {
                let varies = self.expression(frame, test, steered)?.varies;
                for arm in [then].into_iter().chain(otherwise) {
                    self.statement(frame, arm, steered || varies)?;
                }
            }
            StatementKind::Block(body) => {
                body.iter()
                    .try_for_each(|inner| self.statement(frame, inner, steered))?;
            }
            StatementKind::Break | StatementKind::Continue => frame.has_left |= steered,
            // This rejects the point, so it leaves the other paths as they are.
            StatementKind::Return(Some(Expr {
                kind: ExprKind::Call(name, ..),
                ..
            })) if name.text == "negative_infinity" => {}
            StatementKind::Return(value) => {
                frame.result = frame
                    .result
                    .join(self.all(frame, value, steered)?.on_path(steered)?);
                frame.has_returned |= steered;
            }
            _ => {}
        }
        Ok(())
    }

    fn repeat(
        &mut self,
        frame: &mut Frame<'a>,
        body: &'a Statement<'a>,
        steered: bool,
    ) -> Outcome<()> {
        let (outer, steered) = (frame.has_left, frame.is_steered(steered));
        self.statement(frame, body, steered)?;
        // A jump also decides whether the next trip starts.
        if !steered && frame.is_steered(false) {
            self.statement(frame, body, true)?;
        }
        frame.has_left = outer;
        Ok(())
    }

    fn each(
        &mut self,
        frame: &Frame,
        exprs: impl IntoIterator<Item = &'a Expr<'a>>,
        steered: bool,
    ) -> Outcome<Vec<Flow>> {
        exprs
            .into_iter()
            .map(|expr| self.expression(frame, expr, steered))
            .collect()
    }

    fn all(
        &mut self,
        frame: &Frame,
        exprs: impl IntoIterator<Item = &'a Expr<'a>>,
        steered: bool,
    ) -> Outcome<Flow> {
        Ok(joined(&self.each(frame, exprs, steered)?))
    }

    fn expression(&mut self, frame: &Frame, expr: &'a Expr<'a>, steered: bool) -> Outcome<Flow> {
        match &expr.kind {
            ExprKind::Variable(name) => Ok(frame.read(name)),
            ExprKind::Operator(sign, operands) => {
                built_in(sign, &self.each(frame, operands, steered)?)
            }
            ExprKind::Call(name, arguments, _) => self.call(frame, *name, arguments, steered),
            ExprKind::Conditional(parts) => {
                let varies = self.expression(frame, &parts[0], steered)?.varies;
                self.all(frame, &parts[1..], steered || varies)?
                    .on_path(varies)
            }
            ExprKind::Index(base, indices) => {
                let at = self.all(frame, indices.iter().flat_map(Index::expressions), steered)?;
                self.expression(frame, base, steered)?.on_path(at.varies)
            }
            ExprKind::Array(parts) | ExprKind::Row(parts) => self.all(frame, parts, steered),
            ExprKind::Integer(_) | ExprKind::Real(_) => Ok(Flow::default()),
        }
    }

    fn call(
        &mut self,
        frame: &Frame,
        name: Name,
        arguments: &'a [Expr<'a>],
        steered: bool,
    ) -> Outcome<Flow> {
        let mut flows = self.each(frame, arguments, steered)?;
        let mut callee = name.text;
        if name.text.starts_with("reduce_sum")
            && let [
                Expr {
                    kind: ExprKind::Variable(function),
                    ..
                },
                _,
                _,
                ..,
            ] = arguments
        {
            // The slice, its two ends, and the rest.
            (callee, flows[0], flows[1]) = (function, flows[1], Flow::default());
        }
        if let Some(flow) = self.own_function(frame, callee, &flows, steered)? {
            return Ok(flow);
        }
        let drops = frame.drops && ends_in(callee, &["_lupdf", "_lupmf"]);
        Ok(Flow {
            constant_of: drops.then_some(name.span),
            varies: false,
        }
        .join(built_in(callee, &flows)?))
    }

    fn is_defined(&self, law: &str) -> bool {
        let stems = self
            .functions
            .iter()
            .filter_map(|function| function.name.text.rsplit_once('_'));
        stems
            .into_iter()
            .any(|(stem, suffix)| stem == law && ["lpdf", "lpmf"].contains(&suffix))
    }

    /// What any of the program's functions of this name and number of arguments may return.
    fn own_function(
        &mut self,
        caller: &Frame,
        name: &str,
        flows: &[Flow],
        steered: bool,
    ) -> Outcome<Option<Flow>> {
        let drops = caller.drops && ends_in(name, &["_lupdf", "_lupmf", "_lp"]);
        // Other functions only return a value, and their caller judges where that goes.
        let (steered, name) = (steered && name.ends_with("_lp"), normalised(name));
        let mut result = None;
        for (id, function) in self.functions.iter().enumerate() {
            let fits = function.name.text == name && function.arguments.len() == flows.len();
            let Some(body) = function.body.as_ref().filter(|_| fits) else {
                continue;
            };
            let key = (id, flows.to_vec(), drops, steered);
            if !self.results.contains_key(&key) {
                // A recursive call finds this guess.
                self.results.insert(key.clone(), joined(flows));
                let mut frame = Frame {
                    drops,
                    ..Frame::default()
                };
                (function.arguments.iter().zip(flows))
                    .for_each(|(argument, &flow)| frame.declare(argument.name, flow));
                if self.depth < MAX_CALL_DEPTH {
                    self.depth += 1;
                    self.run(&mut frame, body, steered)?;
                    self.depth -= 1;
                    self.results.insert(key.clone(), frame.result);
                }
            }
            result = Some(self.results[&key].join(result.unwrap_or_default()));
        }
        Ok(result)
    }
}

fn joined(flows: &[Flow]) -> Flow {
    flows.iter().copied().fold(Flow::default(), Flow::join)
}

fn built_in(name: &str, flows: &[Flow]) -> Outcome<Flow> {
    const SCALED: &str = "scaled by what depends on parameters";
    match (name, flows) {
        ("size" | "rows" | "cols" | "num_elements" | "dims", _) => return Ok(Flow::default()),
        ("+" | "-" | "'" | "sum" | "mean" | "to_vector" | "to_row_vector" | "to_array_1d", _) => {}
        ("*" | ".*" | "dot_product", &[x, y]) => {
            for (term, factor) in [(x, y), (y, x)] {
                if factor.varies {
                    term.plain(SCALED)?;
                }
            }
        }
        ("/" | "./", &[x, y]) if y.constant_of.is_none() => {
            if y.varies {
                x.plain(SCALED)?;
            }
        }
        _ => _ = joined(flows).plain(&format!("given to `{name}`"))?,
    }
    Ok(joined(flows))
}

//! The type checker: scopes, blocks and functions. It turns the syntax tree into a typed tree.

mod call;
mod expression;
mod solver;
mod statement;
pub mod tree;
mod truncation;
mod unnormalised;
mod uses;

use super::diagnostic::{Diagnostic, Outcome};
use super::parse::ast::{self, Name};
use super::types::Type;
use super::{library, types};
use std::collections::HashMap;
use tree::*;

pub fn program(syntax: &ast::Program) -> Outcome<Program> {
    let mut checker = Checker {
        variables: Vec::new(),
        visible: HashMap::new(),
        declared: Vec::new(),
        definitions: Vec::new(),
        overloads: HashMap::new(),
        enclosing: Enclosing::Block(Block::Data),
        loops: 0,
        sizing: false,
        prints: false,
    };
    checker.collect(&syntax.functions)?;
    let functions = (checker.definitions.clone().into_iter())
        .map(|definition| checker.function(definition))
        .collect::<Outcome<_>>()?;
    let mut blocks: [Vec<Statement>; 6] = Default::default();
    for block in Block::ALL {
        blocks[block as usize] = checker.block(block, &syntax.blocks[block as usize])?;
    }
    unnormalised::check(syntax)?;
    Ok(Program {
        variables: checker.variables,
        functions,
        blocks,
        prints: checker.prints,
    })
}

struct Checker<'a> {
    variables: Vec<Variable>,
    /// Stan has no shadowing, so one table serves all open scopes.
    visible: HashMap<&'a str, VariableId>,
    /// The visible names, oldest first.
    declared: Vec<&'a str>,
    definitions: Vec<&'a ast::Function<'a>>,
    overloads: HashMap<&'a str, Vec<FunctionId>>,
    enclosing: Enclosing<'a>,
    /// How many loops are open.
    loops: usize,
    /// Whether this is the size of a block's variable, which only data may decide.
    sizing: bool,
    prints: bool,
}

#[derive(Clone, Copy)]
enum Enclosing<'a> {
    Block(Block),
    Function(&'a ast::Function<'a>),
}

impl<'a> Checker<'a> {
    /// Notes every function first, since one may call another that is defined later.
    fn collect(&mut self, functions: &'a [ast::Function<'a>]) -> Outcome<()> {
        let (defined, promised): (Vec<_>, Vec<_>) =
            (functions.iter()).partition(|function| function.body.is_some());
        for function in defined {
            check_signature(function)?;
            if self.is_defined(function) {
                let fault = "is already defined for these types";
                return Err(name_error(function.name, fault));
            }
            let overloads = self.overloads.entry(function.name.text).or_default();
            overloads.push(self.definitions.len());
            self.definitions.push(function);
        }
        match promised.iter().find(|function| !self.is_defined(function)) {
            Some(function) => Err(name_error(function.name, "is declared but never defined")),
            None => Ok(()),
        }
    }

    fn is_defined(&self, function: &ast::Function) -> bool {
        let wanted = argument_types(function);
        (self.overloads.get(function.name.text).into_iter().flatten())
            .any(|&other| argument_types(self.definitions[other]) == wanted)
    }

    fn function(&mut self, function: &'a ast::Function<'a>) -> Outcome<Function> {
        self.enclosing = Enclosing::Function(function);
        self.loops = 0;
        let (arguments, body) = self.scoped(|checker| {
            let arguments = (function.arguments.iter())
                .map(|argument| checker.declare(argument.name, argument.ty, Origin::Argument))
                .collect::<Outcome<Vec<_>>>()?;
            let body = function.body.as_deref().unwrap_or_default();
            Ok((arguments, checker.statements(body, Origin::Local)))
        })?;
        match &body {
            Err(error) if !error.unsupported => return Err(error.clone()),
            Ok(body) if function.result.is_some() && !always_returns(body) => {
                let fault = "may end without returning a value";
                return Err(name_error(function.name, fault));
            }
            _ => {}
        }
        Ok(Function {
            name: function.name.text.to_owned(),
            result: function.result,
            arguments,
            body,
        })
    }

    fn block(&mut self, block: Block, body: &'a [ast::Statement<'a>]) -> Outcome<Vec<Statement>> {
        self.enclosing = Enclosing::Block(block);
        self.loops = 0;
        if block == Block::Model {
            return self.scoped(|checker| checker.statements(body, Origin::Local));
        }
        if matches!(block, Block::Data | Block::Parameters) {
            let stray = body.iter().find(|statement| match &statement.kind {
                ast::StatementKind::Declare(_, names) => names.iter().any(|name| name.1.is_some()),
                ast::StatementKind::Block(inner) => !inner.is_empty(),
                _ => true,
            });
            if let Some(statement) = stray {
                let name = block.name();
                let message = format!("the {name} block may only declare variables");
                return Err(Diagnostic::new(statement.span, message)
                    .help(format!("compute values in the transformed {name} block")));
            }
        }
        self.statements(body, Origin::Block(block))
    }

    /// Forgets, afterwards, the names that `check` declares.
    fn scoped<T>(&mut self, check: impl FnOnce(&mut Self) -> Outcome<T>) -> Outcome<T> {
        let outer = self.declared.len();
        let checked = check(self);
        for name in self.declared.drain(outer..) {
            self.visible.remove(name);
        }
        checked
    }

    fn declare(&mut self, name: Name<'a>, ty: Type, origin: Origin) -> Outcome<VariableId> {
        if self.visible.contains_key(name.text) {
            return Err(name_error(name, "is already declared"));
        }
        if self.overloads.contains_key(name.text) {
            return Err(name_error(name, "is already the name of a function"));
        }
        let id = self.variables.len();
        self.variables.push(Variable {
            name: name.text.to_owned(),
            ty,
            span: name.span,
            origin,
            fixed: ty.holds_ints() || self.in_blocks(&[Block::Data, Block::TransformedData]),
            reassigned: false,
        });
        self.visible.insert(name.text, id);
        self.declared.push(name.text);
        Ok(id)
    }

    fn in_blocks(&self, blocks: &[Block]) -> bool {
        matches!(self.enclosing, Enclosing::Block(block) if blocks.contains(&block))
    }

    fn in_function_ending(&self, suffixes: &[&str]) -> bool {
        matches!(self.enclosing, Enclosing::Function(function) if ends_in(function.name.text, suffixes))
    }
}

fn ends_in(name: &str, suffixes: &[&str]) -> bool {
    suffixes.iter().any(|suffix| name.ends_with(suffix))
}

fn name_error(name: Name, fault: &str) -> Diagnostic {
    Diagnostic::new(name.span, format!("`{}` {fault}", name.text))
}

fn argument_types(function: &ast::Function) -> Vec<Type> {
    (function.arguments.iter().map(|argument| argument.ty)).collect()
}

/// The rules that a function's name sets for its types.
fn check_signature(function: &ast::Function) -> Outcome<()> {
    let (name, arguments) = (function.name, argument_types(function));
    let discrete = arguments.first().map(|ty| ty.holds_ints());
    let fault = if ends_in(name.text, &["_lupdf", "_lupmf"]) {
        "cannot be defined: define the `_lpdf` or `_lpmf` form".to_owned()
    } else if ends_in(name.text, &["_lpdf", "_lpmf"]) && function.result != Some(Type::REAL) {
        "must return a real".to_owned()
    } else if name.text.ends_with("_lpdf") && discrete != Some(false) {
        "must take a real variate first; for integers, end the name in `_lpmf`".to_owned()
    } else if name.text.ends_with("_lpmf") && discrete != Some(true) {
        "must take an integer variate first; for reals, end the name in `_lpdf`".to_owned()
    } else if library::has_exactly(name.text, &arguments) {
        format!("is already built in for {}", types::list(&arguments))
    } else {
        return Ok(());
    };
    Err(name_error(name, &fault))
}

fn always_returns(body: &[Statement]) -> bool {
    body.iter().any(|statement| match &statement.kind {
        StatementKind::Return(_) | StatementKind::Reject(..) | StatementKind::FatalError(..) => {
            true
        }
        StatementKind::Block(inner) => always_returns(inner),
        StatementKind::If(_, then, otherwise) => always_returns(then) && always_returns(otherwise),
        StatementKind::While(condition, inner) => {
            matches!(condition.kind, ExprKind::Number(x) if x != 0.0) && !breaks(inner)
        }
        _ => false,
    })
}

/// Whether a loop's body holds a `break` of that loop.
fn breaks(body: &[Statement]) -> bool {
    body.iter().any(|statement| match &statement.kind {
        StatementKind::Break => true,
        StatementKind::Block(inner) => breaks(inner),
        StatementKind::If(_, then, otherwise) => breaks(then) || breaks(otherwise),
        _ => false,
    })
}

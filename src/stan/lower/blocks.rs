//! Turns a program's blocks into a model. Data and transformed data are computed here, once;
//! the other blocks become the model's three programs.

use super::Lowerer;
use super::constraint::{free_shape, pins};
use crate::density::reference::{Cause, Failure, Machine};
use crate::density::{self, Array, Model, Role, Value};
use crate::stan::check::tree::{Block, Declaration, Program, VariableId};
use crate::stan::data::DataFile;
use crate::stan::diagnostic::{Diagnostic, Outcome};
use crate::stan::emit::{Code, Sites};
use crate::stan::initial::Initial;
use crate::stan::listing::Listing;
use crate::stan::{Source, limits};
use crate::target::{Kind, Variable};
use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

/// Draws in transformed data are part of the model, so they do not follow the run's seed.
const TRANSFORMED_DATA_SEED: u64 = 0;

pub fn model(program: &Program, file: Option<DataFile>, listing: Arc<Listing>) -> Outcome<Model> {
    let mut unit = Unit {
        program,
        data: HashMap::new(),
        sites: Rc::default(),
        printed: RefCell::default(),
    };
    unit.read_data(file)?;
    unit.transform_data()?;
    let reports = unit.reports()?;
    let (density, ()) = unit.write(|lowerer| lowerer.density(&reports))?;
    let (observe, ()) = unit.write(|lowerer| lowerer.observe(&reports))?;
    let (derive, ()) = unit.write(|lowerer| lowerer.derive(&reports, false))?;
    let (unconstrain, ()) = unit.write(|lowerer| lowerer.initial(&reports.parameters))?;
    let others = reports.observed.iter().chain(reports.derived());
    let initial = Initial {
        parameters: (reports.parameters.iter())
            .map(|one| (one.variable.clone(), dimension(std::slice::from_ref(one))))
            .collect(),
        ignored: others.map(|shaped| shaped.variable.name.clone()).collect(),
        unconstrain,
    };
    if program.prints {
        unit.print_once(&reports, &observe)?;
    }
    let sites = unit.sites.take();
    let explain = Arc::new(move |failure: &Failure| {
        let error = sites.explain(failure);
        match failure.cause {
            Cause::NotLockstep => format!("{} {}", listing.place(error.span), error.message),
            _ => listing.render(error),
        }
    });
    Ok(Model {
        dimension: dimension(&reports.parameters),
        density,
        observe,
        quantities: variables(reports.quantities()),
        derive: derive.tidied(),
        derived: variables(reports.derived()),
        explain: explain.clone(),
        printed: unit.printed.take(),
        initial: Arc::new(move |name, text| {
            let (name, text) = (name.to_owned(), text.to_owned());
            initial.read(Source { name, text }, &*explain)
        }),
    })
}

/// What all the programs of one model share.
struct Unit<'p> {
    program: &'p Program,
    data: HashMap<VariableId, Array>,
    sites: Rc<RefCell<Sites>>,
    printed: RefCell<String>,
}

/// A variable at the top level of a block, with its shape.
struct Shaped<'p> {
    declaration: &'p Declaration,
    variable: Variable,
}

/// The variables that a model reports.
struct Reports<'p> {
    parameters: Vec<Shaped<'p>>,
    /// The transformed parameters that each chain keeps, and those too large for that.
    observed: Vec<Shaped<'p>>,
    deferred: Vec<Shaped<'p>>,
    generated: Vec<Shaped<'p>>,
}

impl<'p> Reports<'p> {
    fn quantities(&self) -> impl Iterator<Item = &Shaped<'p>> {
        self.parameters.iter().chain(&self.observed)
    }

    fn derived(&self) -> impl Iterator<Item = &Shaped<'p>> {
        self.deferred.iter().chain(&self.generated)
    }
}

fn variables<'a>(all: impl Iterator<Item = &'a Shaped<'a>>) -> Vec<Variable> {
    all.map(|shaped| shaped.variable.clone()).collect()
}

fn dimension(parameters: &[Shaped]) -> usize {
    let free = |shaped: &Shaped| free_shape(shaped.declaration, &shaped.variable.shape);
    (parameters
        .iter()
        .map(|shaped| free(shaped).iter().product::<usize>()))
    .sum()
}

impl<'p> Unit<'p> {
    fn write<T>(
        &self,
        lower: impl FnOnce(&mut Lowerer) -> Outcome<T>,
    ) -> Outcome<(density::Program, T)> {
        let code = Code::new(&self.sites);
        let written = lower(&mut Lowerer::new(&code, self.program, &self.data))?;
        Ok((code.finish(), written))
    }

    /// Writes a program without input, runs it, and lets `read` take what it computed.
    fn run<T, R>(
        &self,
        lower: impl FnOnce(&mut Lowerer) -> Outcome<T>,
        read: impl FnOnce(&mut Machine, T) -> R,
    ) -> Outcome<R> {
        let (program, written) = self.write(lower)?;
        let mut machine = Machine::new(&program, TRANSFORMED_DATA_SEED);
        match self.run_printing(&mut machine, &[], &mut []) {
            Ok(_) => Ok(read(&mut machine, written)),
            Err(failure) => {
                let (error, printed) = (self.sites.borrow().explain(&failure), self.printed.take());
                Err(match printed.is_empty() {
                    true => error,
                    false => error.help(format!(
                        "before this, the program printed:\n{}",
                        printed.trim_end()
                    )),
                })
            }
        }
    }

    fn run_printing(
        &self,
        machine: &mut Machine,
        input: &[f64],
        output: &mut [f64],
    ) -> Result<f64, Failure> {
        let (sites, mut printed) = (self.sites.borrow(), self.printed.borrow_mut());
        machine.run_judged(input, output, |failure| {
            let text = sites.printed(&failure);
            if printed.len() < limits::PRINTED_BYTES {
                printed.push_str(text.as_deref().unwrap_or_default());
            }
            text.is_none()
        })
    }

    /// Thousands of chains cannot all print, so the later blocks print at one point.
    fn print_once(&self, reports: &Reports, observe: &density::Program) -> Outcome<()> {
        let start = self.printed.borrow().len();
        let (density, ()) = self.write(|lowerer| {
            lowerer.printing = true;
            lowerer.density(reports)
        })?;
        let (derive, ()) = self.write(|lowerer| lowerer.derive(reports, true))?;
        let point = vec![0.0; dimension(&reports.parameters)];
        let [mut quantities, mut derived] =
            [observe, &derive].map(|one| vec![0.0; one.vector_lengths().1]);
        // A rejection only ends the printing.
        _ = (self.run_printing(&mut Machine::new(&density, 0), &point, &mut []))
            .and_then(|_| Machine::new(observe, 0).run(&point, &mut quantities))
            .and_then(|_| {
                self.run_printing(&mut Machine::new(&derive, 0), &quantities, &mut derived)
            });
        let note =
            "Chains do not print. With every unconstrained parameter at 0, the program prints:\n";
        let mut printed = self.printed.borrow_mut();
        if printed.len() > start {
            printed.insert_str(start, note);
        }
        Ok(())
    }

    fn shaped(&self, declaration: &'p Declaration, kind: Kind) -> Outcome<Shaped<'p>> {
        let declared = &self.program.variables[declaration.variable];
        let shape: Vec<usize> = self.run(
            |lowerer| {
                let (code, sizes) = (lowerer.code, lowerer.sizes(declaration)?);
                code.at(declared.span, || code.require_room(&sizes));
                Ok(sizes.iter().map(|size| size.value).collect::<Vec<Value>>())
            },
            |machine, sizes| {
                sizes
                    .iter()
                    .map(|&size| machine.number(size) as usize)
                    .collect()
            },
        )?;
        let kind = match kind {
            _ if declared.ty.holds_ints() => Kind::Integer,
            _ if pins(declaration, &shape) => Kind::Real,
            _ => kind,
        };
        let name = declared.name.clone();
        Ok(Shaped {
            declaration,
            variable: Variable { name, shape, kind },
        })
    }

    fn read_data(&mut self, mut file: Option<DataFile>) -> Outcome<()> {
        for declaration in self.program.declarations(Block::Data) {
            let Shaped { variable, .. } = self.shaped(declaration, Kind::Real)?;
            let span = self.program.variables[declaration.variable].span;
            let numbers = match file.as_mut().and_then(|file| file.take(&variable)) {
                Some(fitted) => fitted.map_err(|message| Diagnostic::new(span, message))?,
                // As in CmdStan, an empty container may be left out.
                None if variable.size() == 0 => Vec::new(),
                None => return Err(self.missing(declaration, file.as_ref())),
            };
            let array = Array::new(Role::Data(numbers.into()), &variable.shape);
            self.data.insert(declaration.variable, array);
            let mut verified = self.run(|lowerer| lowerer.verify(declaration), |_, ()| ());
            if let (Err(error), Some(file)) = (&mut verified, &file) {
                error.message = format!("{}: {}", file.name, error.message);
            }
            verified?;
        }
        Ok(())
    }

    fn missing(&self, declaration: &Declaration, file: Option<&DataFile>) -> Diagnostic {
        let variable = &self.program.variables[declaration.variable];
        let needed: Vec<&str> = (self.program.declarations(Block::Data))
            .map(|needed| self.program.variables[needed.variable].name.as_str())
            .collect();
        let Some(file) = file else {
            let message = format!("the program needs data: `{}`", needed.join("`, `"));
            return Diagnostic::new(variable.span, message).help("give a JSON file with --data");
        };
        let message = format!("{}: `{}` is missing", file.name, variable.name);
        let error = Diagnostic::new(variable.span, message);
        match file
            .similar(&variable.name)
            .filter(|other| !needed.contains(other))
        {
            Some(other) => error.help(format!("the file has `{other}`")),
            None => error,
        }
    }

    fn transform_data(&mut self) -> Outcome<()> {
        let ids = || (self.program.declarations(Block::TransformedData)).map(|one| one.variable);
        let arrays: Vec<Array> = self.run(
            |lowerer| {
                lowerer.printing = true;
                lowerer.verified_block(Block::TransformedData)?;
                Ok(ids().map(|id| lowerer.storage(id).id).collect::<Vec<_>>())
            },
            |machine, arrays| arrays.into_iter().map(|id| machine.take_data(id)).collect(),
        )?;
        self.data.extend(ids().zip(arrays));
        Ok(())
    }

    fn reports(&self) -> Outcome<Reports<'p>> {
        let mut total = 0;
        let mut shapes = |block, kind| -> Outcome<Vec<Shaped<'p>>> {
            let shape = |declaration: &'p Declaration| {
                let shaped = self.shaped(declaration, kind)?;
                total += shaped.variable.size();
                if total > limits::REPORTED_SCALARS {
                    let most = limits::REPORTED_SCALARS;
                    let message = format!("with this, the model reports more than {most} numbers");
                    let span = self.program.variables[declaration.variable].span;
                    return Err(Diagnostic::new(span, message));
                }
                Ok(shaped)
            };
            self.program.declarations(block).map(shape).collect()
        };
        let parameters = shapes(Block::Parameters, Kind::Parameter)?;
        let transformed = shapes(Block::TransformedParameters, Kind::Real)?;
        let generated = shapes(Block::GeneratedQuantities, Kind::Real)?;
        let (observed, deferred) =
            split_by_size(transformed, (4 * dimension(&parameters)).max(256));
        Ok(Reports {
            parameters,
            observed,
            deferred,
            generated,
        })
    }
}

/// Keeps the smallest variables that fit in `room` scalars, so that a chain's state does not grow
/// with the rows of data. Both lists stay in the order of declaration.
fn split_by_size(all: Vec<Shaped>, room: usize) -> (Vec<Shaped>, Vec<Shaped>) {
    let key = |shaped: &Shaped| (shaped.variable.size(), shaped.declaration.variable);
    let mut keys: Vec<_> = all.iter().map(key).collect();
    keys.sort_unstable();
    let mut used = 0;
    let first_left_out = keys.into_iter().find(|(size, _)| {
        used += size;
        used > room
    });
    (all.into_iter()).partition(|shaped| first_left_out.is_none_or(|limit| key(shaped) < limit))
}

impl Lowerer<'_> {
    fn density(&mut self, reports: &Reports) -> Outcome<()> {
        self.unconstrained_input(&reports.parameters)?;
        self.verified_block(Block::TransformedParameters)?;
        self.statements(self.program.block(Block::Model))
    }

    fn observe(&mut self, reports: &Reports) -> Outcome<()> {
        self.muted = true;
        self.unconstrained_input(&reports.parameters)?;
        if !reports.observed.is_empty() {
            self.statements(self.program.block(Block::TransformedParameters))?;
        }
        self.output(reports.quantities());
        Ok(())
    }

    /// The input may have been rounded to single precision, so it is not checked again.
    fn derive(&mut self, reports: &Reports, printing: bool) -> Outcome<()> {
        self.muted = true;
        let mut offset = 0;
        for shaped in reports.quantities() {
            let view = Array::new(Role::Input(offset), &shaped.variable.shape);
            offset += view.size();
            self.bind(shaped.declaration.variable, self.code.view(view).tensor());
        }
        if !reports.deferred.is_empty() {
            self.statements(self.program.block(Block::TransformedParameters))?;
        }
        self.printing = printing;
        self.verified_block(Block::GeneratedQuantities)?;
        self.output(reports.derived());
        Ok(())
    }

    fn verified_block(&mut self, block: Block) -> Outcome<()> {
        self.statements(self.program.block(block))?;
        (self.program.declarations(block)).try_for_each(|declaration| self.verify(declaration))
    }

    fn unconstrained_input(&mut self, parameters: &[Shaped]) -> Outcome<()> {
        let mut offset = 0;
        for shaped in parameters {
            let (declaration, view) = (
                shaped.declaration,
                self.free_view(shaped, Role::Input(offset)),
            );
            offset += view.size();
            let (free, extents) = (
                self.code.view(view).tensor(),
                self.code.counts(&shaped.variable.shape),
            );
            let span = self.program.variables[declaration.variable].span;
            let value = self.node(span, |lowerer| {
                lowerer.constrain(declaration, free, &extents)
            })?;
            self.bind(declaration.variable, value);
        }
        Ok(())
    }

    /// A parameter's free numbers in Stan's order: arrays row-major, and each matrix column-major.
    fn free_view(&self, shaped: &Shaped, role: Role) -> Array {
        let mut view = Array::new(
            role,
            &free_shape(shaped.declaration, &shaped.variable.shape),
        );
        let outer = self.program.variables[shaped.declaration.variable]
            .ty
            .dimensions;
        if let [rows, _] = view.extents[outer..] {
            view.strides[outer..].copy_from_slice(&[1, rows]);
        }
        view
    }

    /// See [`Initial::unconstrain`].
    fn initial(&mut self, parameters: &[Shaped]) -> Outcome<()> {
        let (code, mut input, mut output) = (self.code, 0, 0);
        for shaped in parameters {
            let (declaration, id) = (shaped.declaration, shaped.declaration.variable);
            let given = code.view(Array::new(Role::Input(input), &[])).get();
            let value = Array::new(Role::Input(input + 1), &shaped.variable.shape);
            let free = self.free_view(shaped, Role::Output(output));
            (input, output) = (input + 1 + value.size(), output + free.size());
            self.bind(id, code.view(value).tensor());
            self.node(self.program.variables[id].span, |lowerer| {
                code.when(given, || lowerer.unconstrain(declaration, &code.view(free)))
            })?;
        }
        Ok(())
    }

    fn output<'a>(&mut self, all: impl Iterator<Item = &'a Shaped<'a>>) {
        let mut offset = 0;
        for shaped in all {
            let view = Array::new(Role::Output(offset), &shaped.variable.shape);
            offset += view.size();
            let (view, value) = (self.code.view(view), self.read(shaped.declaration.variable));
            (self.code).each_index(&view.extents, |at| view.store(at, value.at(at)));
        }
    }
}

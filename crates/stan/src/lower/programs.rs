//! Writes each of a model's programs from the blocks that it needs.

use super::Lowerer;
use super::constraint::free_shape;
use super::reports::{Reports, SizedVariable};
use crate::check::tree::Block;
use crate::diagnostic::Outcome;
use crate::emit::Tensor;
use manychain_base::variable::scalar_count;
use manychain_density::{Array, Role};

impl<'c> Lowerer<'c> {
    pub(super) fn density(&mut self, reports: &Reports) -> Outcome<()> {
        self.unconstrained_input(&reports.parameters)?;
        self.verified_block(Block::TransformedParameters)?;
        self.statements(self.program.block(Block::Model))
    }

    pub(super) fn observe(&mut self, reports: &Reports) -> Outcome<()> {
        self.drops_target = true;
        self.unconstrained_input(&reports.parameters)?;
        if !reports.observed.is_empty() {
            self.statements(self.program.block(Block::TransformedParameters))?;
        }
        let (mut input, mut output) = (0, self.output(reports.quantities()));
        for parameter in &reports.parameters {
            let size = parameter.dimension();
            if reports.is_latent(parameter) {
                let [from, to] = [Role::Input(input), Role::Output(output)]
                    .map(|role| self.code.view(Array::new(role, &[size])));
                to.fill(&from.tensor());
                output += size;
            }
            input += size;
        }
        Ok(())
    }

    /// See [`Model::derive`](manychain_density::Model::derive).
    pub(super) fn derive(&mut self, reports: &Reports, printing: bool) -> Outcome<()> {
        if !reports.derives {
            return Ok(());
        }
        self.drops_target = true;
        let (code, mut stored) = (self.code, 0);
        let mut latent: usize = reports.quantities().map(|one| one.variable.size()).sum();
        let flag = Role::Input(latent + scalar_count(&reports.latent()));
        let has_latent = code.view(Array::new(flag, &[])).get();
        for shaped in &reports.parameters {
            let view = code.view(Array::new(Role::Input(stored), &shaped.variable.shape));
            stored += shaped.variable.size();
            let mut value = view.tensor();
            if reports.is_latent(shaped) {
                let cells = code.declare(&view.extents, false);
                code.when(has_latent.gt(0.0), || {
                    cells.fill(&self.constrained(shaped, latent)?);
                    code.otherwise();
                    cells.fill(&value);
                    Ok(())
                })?;
                (value, latent) = (cells.tensor(), latent + shaped.dimension());
            }
            self.bind(shaped.declaration.variable, value);
        }
        // The chains have passed this block's checks.
        self.statements(self.program.block(Block::TransformedParameters))?;
        self.printing = printing;
        self.verified_block(Block::GeneratedQuantities)?;
        self.output(reports.derived());
        Ok(())
    }

    pub(super) fn verified_block(&mut self, block: Block) -> Outcome<()> {
        self.statements(self.program.block(block))?;
        (self.program.declarations(block)).try_for_each(|declaration| self.verify(declaration))
    }

    fn unconstrained_input(&mut self, parameters: &[SizedVariable]) -> Outcome<()> {
        let mut offset = 0;
        for shaped in parameters {
            let value = self.constrained(shaped, offset)?;
            self.bind(shaped.declaration.variable, value);
            offset += shaped.dimension();
        }
        Ok(())
    }

    /// A parameter's value, from its coordinates at this offset of the input.
    fn constrained(&mut self, shaped: &SizedVariable, offset: usize) -> Outcome<Tensor<'c>> {
        let free = self.code.view(self.free_view(shaped, Role::Input(offset)));
        let extents = self.code.counts(&shaped.variable.shape);
        let span = self.program.variables[shaped.declaration.variable].span;
        self.node(span, |lowerer| {
            lowerer.constrain(shaped.declaration, free.tensor(), &extents)
        })
    }

    /// A parameter's free numbers in Stan's order: arrays row-major, and each matrix column-major.
    fn free_view(&self, shaped: &SizedVariable, role: Role) -> Array {
        let shape = free_shape(shaped.declaration, &shaped.variable.shape);
        let mut view = Array::new(role, &shape);
        let ty = self.program.variables[shaped.declaration.variable].ty;
        let outer = ty.dimensions;
        if let [rows, _] = view.extents[outer..] {
            view.strides[outer..].copy_from_slice(&[1, rows]);
        }
        view
    }

    /// See [`Initial::unconstrain`](crate::initial::Initial::unconstrain).
    pub(super) fn initial(&mut self, parameters: &[SizedVariable]) -> Outcome<()> {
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

    /// Returns how many numbers it wrote.
    fn output<'a>(&mut self, all: impl Iterator<Item = &'a SizedVariable<'a>>) -> usize {
        let mut offset = 0;
        for shaped in all {
            let view = Array::new(Role::Output(offset), &shaped.variable.shape);
            offset += view.size();
            let (view, value) = (self.code.view(view), self.read(shaped.declaration.variable));
            (self.code).each_index(&view.extents, |at| view.store(at, value.at(at)));
        }
        offset
    }
}

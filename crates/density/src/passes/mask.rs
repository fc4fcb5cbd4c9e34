//! If-conversion of branches that differ between chains: all chains run both arms, and each keeps
//! the effects of its own.
//!
//! An arm that a chain should have skipped may compute NaN, and so may its derivative. So each
//! number passes through a selection on its way into the arm, which stops that derivative from
//! coming out.

use super::Variation;
use super::rewrite::Rewriter;
use crate::primitive::Binary;
use crate::program::*;
use crate::walk::{declared_in, visit};
use std::collections::BTreeSet;

/// The operand for a chain that does not take the arm. Most functions are finite there.
const IDLE_NUMBER: f64 = 0.5;

struct Masker<'p> {
    rewriter: Rewriter<'p>,
    variation: Variation,
    /// Inside an arm: which chains take it, and the arrays that it declares.
    arm: Option<(Value, BTreeSet<ArrayId>)>,
}

impl<'p> AsMut<Rewriter<'p>> for Masker<'p> {
    fn as_mut(&mut self) -> &mut Rewriter<'p> {
        &mut self.rewriter
    }
}

/// Masks the outermost branches that vary, if there are any. What they write then varies too, so
/// another round may find more.
pub(super) fn mask(program: &Program) -> Option<Program> {
    let (variation, mut has_any) = (Variation::of(program), false);
    visit(&program.body, &mut |statement| {
        has_any |=
            matches!(statement, Statement::If(condition, ..) if variation.values[*condition]);
    });
    has_any.then_some(())?;
    let mut pass = Masker {
        rewriter: Rewriter::new(program),
        variation,
        arm: None,
    };
    pass.block(&program.body);
    Some(pass.rewriter.out.finish())
}

impl<'p> Masker<'p> {
    fn block(&mut self, block: &'p Block) {
        for statement in block {
            match statement {
                _ if self.arm.is_some() => self.masked(statement),
                Statement::If(condition, then, otherwise) if self.variation.values[*condition] => {
                    let (condition, out) =
                        (self.rewriter.value(*condition), &mut self.rewriter.out);
                    let zero = out.constant(0.0);
                    let fails = out.binary(Binary::Equal, condition, zero);
                    self.run_arm(then, condition);
                    self.run_arm(otherwise, fails);
                }
                _ => Rewriter::copy(self, statement, Self::block),
            }
        }
    }

    fn run_arm(&mut self, arm: &'p Block, mask: Value) {
        let source = self.rewriter.source;
        let mut entering = BTreeSet::new();
        visit(arm, &mut |statement| {
            let operands = source.operands(statement).into_iter();
            entering.extend(
                operands.filter(|&x| self.variation.values[x] && self.rewriter.values[x].is_some()),
            );
        });
        let outside: Vec<_> = entering.iter().map(|&x| self.rewriter.values[x]).collect();
        entering.iter().for_each(|&value| self.guard(value, mask));
        self.arm = Some((mask, declared_in(arm)));
        self.block(arm);
        self.arm = None;
        (entering.into_iter().zip(outside)).for_each(|(x, copy)| self.rewriter.values[x] = copy);
    }

    fn guard(&mut self, value: Value, mask: Value) {
        self.rewriter.values[value] = Some(self.or_else(mask, value, IDLE_NUMBER));
    }

    fn or_else(&mut self, mask: Value, value: Value, number: f64) -> Value {
        let copy = self.rewriter.value(value);
        let number = self.rewriter.out.constant(number);
        self.rewriter.out.select(mask, copy, number)
    }

    fn masked(&mut self, statement: &'p Statement) {
        let (mask, own) = self.arm.as_ref().expect("an arm is open");
        let place = (self.rewriter.source.place_of(statement)).filter(|p| !own.contains(&p.array));
        let mask = *mask;
        match (statement, place) {
            (Statement::Let(value), Some(_)) if self.variation.values[*value] => {
                self.rewriter.compute(*value);
                self.guard(*value, mask);
            }
            (Statement::Store(_, value), Some(place)) => {
                let (place, value) = (self.rewriter.place(place), self.rewriter.value(*value));
                let out = &mut self.rewriter.out;
                let before = out.load(place.array, &place.index);
                let after = out.select(mask, value, before);
                out.store(place.array, &place.index, after);
            }
            (Statement::Add(_, term), Some(place)) => {
                let (place, term) = (self.rewriter.place(place), self.or_else(mask, *term, 0.0));
                self.rewriter.out.add_to(place.array, &place.index, term);
            }
            (Statement::Target(term), _) => {
                let term = self.or_else(mask, *term, 0.0);
                self.rewriter.out.target(term);
            }
            (Statement::Require(condition, site, _), _) => {
                let condition = self.or_else(mask, *condition, 1.0);
                self.rewriter.out.require(condition, *site, &[]);
            }
            _ => Rewriter::copy(self, statement, Self::block),
        }
    }
}

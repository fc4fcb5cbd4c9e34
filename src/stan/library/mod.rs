//! Stan's functions, operators and distributions. Each entry is a name, its signatures and its
//! definition in the density primitives, so a new one needs no derivative and no kernel.

mod algebra;
mod containers;
mod distributions;
mod factor;
mod law;
mod missing;
mod multivariate;
mod reductions;
mod scalar;
mod signature;

pub use algebra::gram;
pub use factor::{cholesky, lower_triangle, named_cholesky};
pub use missing::{is_missing, is_partial, replacement};
pub use multivariate::tolerance;
pub use reductions::log_sum_exp;

use super::emit::{Code, Num, Tensor};
use super::types::Type;
use signature::Signature;
use std::collections::BTreeMap;
use std::sync::LazyLock;

pub struct Function {
    pub name: String,
    signatures: Vec<Signature>,
    pub definition: Definition,
}

type MakeValue = dyn for<'c> Fn(&'c Code, &[Tensor<'c>]) -> Tensor<'c> + Send + Sync;
type MakeTerms = dyn for<'c> Fn(&[Tensor<'c>]) -> Vec<Tensor<'c>> + Send + Sync;

pub enum Definition {
    Value(Box<MakeValue>),
    /// The value is the sum of all elements of these, which may go to the target one by one.
    Terms(Box<MakeTerms>),
}

/// For each name, its entries. The first that fits a call is taken.
#[derive(Default)]
struct Table(BTreeMap<String, Vec<Function>>);

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table = Table::default();
    scalar::define(&mut table);
    algebra::define(&mut table);
    containers::define(&mut table);
    reductions::define(&mut table);
    distributions::define(&mut table);
    multivariate::define(&mut table);
    table
});

impl Table {
    /// See [`signature`] for the notation.
    fn add(&mut self, name: &str, signatures: &str, definition: Definition) {
        self.0.entry(name.to_owned()).or_default().push(Function {
            name: name.to_owned(),
            signatures: signatures.split(';').map(Signature::parse).collect(),
            definition,
        });
    }

    fn function<const N: usize>(
        &mut self,
        name: &str,
        signatures: &str,
        define: for<'c> fn([&Tensor<'c>; N]) -> Tensor<'c>,
    ) {
        let definition = Definition::Value(Box::new(move |_, all| define(references(all))));
        self.add(name, signatures, definition);
    }

    /// A function of scalars, which applies to containers element by element.
    fn elementwise<const N: usize>(
        &mut self,
        name: &str,
        signatures: &str,
        define: for<'c> fn([Num<'c>; N]) -> Num<'c>,
    ) {
        let definition = Definition::Value(Box::new(move |_, all| {
            Tensor::zip(all, move |x| define(std::array::from_fn(|n| x[n])))
        }));
        self.add(name, signatures, definition);
    }

    fn terms<const N: usize>(
        &mut self,
        name: &str,
        signatures: &str,
        define: for<'c> fn([&Tensor<'c>; N]) -> Vec<Tensor<'c>>,
    ) {
        let definition = Definition::Terms(Box::new(move |all| define(references(all))));
        self.add(name, signatures, definition);
    }
}

fn references<T, const N: usize>(all: &[T]) -> [&T; N] {
    std::array::from_fn(|n| &all[n])
}

/// The names of the built-in functions that compile, in alphabetical order.
pub fn function_names() -> impl Iterator<Item = &'static str> {
    let names = TABLE.0.keys().map(String::as_str);
    names.filter(|name| name.starts_with(char::is_alphabetic))
}

pub fn overloads(name: &str) -> &'static [Function] {
    TABLE.0.get(name).map_or(&[], Vec::as_slice)
}

fn signatures(name: &str) -> impl Iterator<Item = (&'static Function, &'static Signature)> {
    (overloads(name).iter()).flat_map(|entry| entry.signatures.iter().map(move |one| (entry, one)))
}

/// The entry for a call, and the type of its result.
pub fn resolve(name: &str, arguments: &[Type]) -> Option<(&'static Function, Type)> {
    signatures(name).find_map(|(entry, signature)| Some((entry, signature.result(arguments)?)))
}

/// Whether a call fits an entry with no integer promoted.
pub fn has_exactly(name: &str, arguments: &[Type]) -> bool {
    signatures(name).any(|(_, signature)| signature.fits_exactly(arguments))
}

/// What a function takes, for a message.
pub fn argument_lists(name: &str) -> impl Iterator<Item = String> {
    signatures(name).map(|(_, signature)| signature.to_string())
}

//! The Stan compiler: a program and its data in, a [`Model`] out.
//!
//! ```text
//! listing -> lex -> parse -> check -> lower -> density programs
//!                              |        | \
//!                              library -+  data, solvers
//! ```
//!
//! `library` holds each function's signature, for `check`, beside its definition, for `lower`.
//! Definitions are written in the numbers and lazy tensors of `emit`.

mod centring;
mod check;
mod data;
mod diagnostic;
mod emit;
mod initial;
mod lex;
mod library;
mod limits;
mod listing;
mod lower;
mod parse;
mod solvers;
mod thread;
mod types;

use manychain_base::input::Source;
use manychain_base::{Error, Interrupt, Result};
use manychain_density::{Model, Program};
use std::sync::Arc;

pub use data::json::data_as_json;
pub use data::root_name;
pub use library::{function_names, reference_page};
pub use thread::spawn_compiler;

/// Finds the file that an `#include` names, or says why it cannot.
pub type Include<'a> = dyn FnMut(&str) -> std::result::Result<Source, String> + Send + 'a;

/// What a compilation takes from the run that it is for.
#[derive(Clone, Debug, Default)]
pub struct Context {
    /// Of the random draws in transformed data.
    pub seed: u64,
    /// It reaches the model's programs too.
    pub interrupt: Interrupt,
    /// Whether the density leaves out every log Jacobian, so that its mode is that of the
    /// constrained parameters.
    pub drops_jacobian: bool,
}

/// Compiles a Stan program of one file against its data, which is in one of CmdStan's formats.
///
/// Whatever is wrong with either, or is not supported, is an [`Error::Input`].
pub fn compile(program: Source, data: Option<Source>) -> Result<Model> {
    compile_with(program, data, &Context::default(), &mut no_includes)
}

/// The [`Include`] of a program that is one file.
pub fn no_includes(_name: &str) -> std::result::Result<Source, String> {
    Err("this program has no files to include".to_owned())
}

/// Like [`compile`], for a given run, and for a program that may include other files.
pub fn compile_with(
    program: Source,
    data: Option<Source>,
    context: &Context,
    include: &mut Include,
) -> Result<Model> {
    compile_components(program, data, context, include, None)
}

/// Like [`compile_with`]. If the density is a mixture, `components` gets it once with each of its terms
/// alone.
pub fn compile_components(
    program: Source,
    data: Option<Source>,
    context: &Context,
    include: &mut Include,
    components: Option<&mut Vec<Program>>,
) -> Result<Model> {
    thread::on_deep_stack(|| run_stages(program, data, context, include, components))
}

fn run_stages(
    program: Source,
    data: Option<Source>,
    context: &Context,
    include: &mut Include,
    components: Option<&mut Vec<Program>>,
) -> Result<Model> {
    let listing = Arc::new(listing::Listing::new(program, include)?);
    let report = |diagnostic| Error::Input(listing.render(diagnostic));
    let checked = thread::checked(&listing.text, || {
        let tokens = lex::tokens(&listing.text).map_err(report)?;
        check::program(&parse::program(&tokens).map_err(report)?).map_err(report)
    })?;
    let data = data.map(data::DataFile::parse).transpose()?;
    let model = lower::model(&checked, data, listing.clone(), context, components);
    model.map_err(|diagnostic| match context.interrupt.is_due() {
        true => Error::Interrupted(listing.render(diagnostic)),
        false => report(diagnostic),
    })
}

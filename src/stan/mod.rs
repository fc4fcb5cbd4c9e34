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
mod types;

use crate::density::Model;
use crate::{Error, Result};
use std::sync::Arc;

pub use library::{function_names, reference_page};

/// A file's text, and the name that messages call it by.
#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

/// Finds the file that an `#include` names, or says why it cannot.
pub type Include<'a> = dyn FnMut(&str) -> std::result::Result<Source, String> + Send + 'a;

/// Compiles a Stan program of one file against its data, which is in one of CmdStan's formats.
///
/// Whatever is wrong with either, or is not supported, is an [`Error::Input`].
pub fn compile(program: Source, data: Option<Source>) -> Result<Model> {
    compile_with(program, data, &mut |_| {
        Err("this program has no files to include".to_owned())
    })
}

/// Like [`compile`], for a program that may include other files.
pub fn compile_with(program: Source, data: Option<Source>, include: &mut Include) -> Result<Model> {
    // The stages recurse, so they get a stack that holds whatever the limits let through.
    std::thread::scope(|scope| {
        let compiler = std::thread::Builder::new()
            .stack_size(limits::STACK_BYTES)
            .spawn_scoped(scope, || run_stages(program, data, include))
            .map_err(|cause| Error::Device(format!("cannot start the Stan compiler: {cause}")))?;
        (compiler.join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

fn run_stages(program: Source, data: Option<Source>, include: &mut Include) -> Result<Model> {
    let listing = Arc::new(listing::Listing::new(program, include)?);
    let report = |diagnostic| Error::Input(listing.render(diagnostic));
    let tokens = lex::tokens(&listing.text).map_err(report)?;
    let syntax = parse::program(&tokens).map_err(report)?;
    let checked = check::program(&syntax).map_err(report)?;
    let data = data.map(data::DataFile::parse).transpose()?;
    lower::model(&checked, data, listing.clone()).map_err(report)
}

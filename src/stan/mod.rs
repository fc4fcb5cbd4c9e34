//! The Stan compiler: a program and its data in, a [`Model`] out.
//!
//! ```text
//! text -> lex -> parse -> check -> lower -> density programs
//!                           |        | \
//!                           library -+  data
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
mod lower;
mod parse;
mod types;

use crate::density::Model;
use crate::{Error, Result};

pub use library::function_names;

/// A file's text, and the name that messages call it by.
#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

/// Compiles a Stan program against its data, which is in CmdStan's JSON format.
///
/// Whatever is wrong with either, or is not supported, is an [`Error::Input`].
pub fn compile(program: Source, data: Option<Source>) -> Result<Model> {
    // The stages recurse, so they get a stack that holds whatever the limits let through.
    let compiler = std::thread::Builder::new()
        .stack_size(limits::STACK_BYTES)
        .spawn(|| run_stages(without_mark(program), data.map(without_mark)))
        .map_err(|cause| Error::Device(format!("cannot start the Stan compiler: {cause}")))?;
    let compiled = compiler.join();
    compiled.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

fn run_stages(program: Source, data: Option<Source>) -> Result<Model> {
    if program.text.len() > limits::SOURCE_BYTES {
        return Err(Error::Input(format!(
            "{}: a Stan program may have at most {} bytes, and this has {}",
            program.name,
            limits::SOURCE_BYTES,
            program.text.len()
        )));
    }
    let report = |diagnostic: diagnostic::Diagnostic| Error::Input(diagnostic.render(&program));
    let tokens = lex::tokens(&program.text).map_err(report)?;
    let syntax = parse::program(&tokens).map_err(report)?;
    let checked = check::program(&syntax).map_err(report)?;
    let data = data.map(data::DataFile::parse).transpose()?;
    lower::model(&checked, data, &program).map_err(report)
}

/// Drops the byte-order mark that some editors write.
fn without_mark(mut source: Source) -> Source {
    if source.text.starts_with('\u{feff}') {
        source.text.remove(0);
    }
    source
}

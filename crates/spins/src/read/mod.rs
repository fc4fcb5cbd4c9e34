//! Reads G-set, dimod COO and qbsolv files. A line is used, or is a comment, or is an error.

mod coo;
mod foreign;
mod gset;
mod line;
mod qubo;

use super::instance::{Instance, Vartype};
use line::Text;
use manychain_base::{Error, Result};

manychain_base::choices! {
    /// The file formats of problems.
    #[deny(missing_docs)]
    pub enum Format {
        /// A graph to cut: `nodes edges`, then `i j weight`, counted from 1
        Gset,
        /// dimod's text form: `i j bias`, counted from 0
        Coo,
        /// qbsolv's: `p qubo 0 size nodes couplers`, then `i j weight`, counted from 0
        Qubo,
    }
}

#[derive(Clone, Debug)]
pub struct InstanceFile {
    pub instance: Instance,
    pub format: Format,
    /// Notes on lines that another program might read differently.
    pub remarks: Vec<String>,
}

/// Reads a file's text. With no `format`, the first line that is not a comment decides it.
pub fn parse(
    name: &str,
    text: &str,
    format: Option<Format>,
    vartype: Option<Vartype>,
) -> Result<InstanceFile> {
    let text = Text { name, text };
    if let Some(cause) = foreign::declared(&text) {
        return Err(text.error(&cause));
    }
    if text.text.contains('\0') {
        return Err(text.error("this is not text, plain or compressed with gzip or xz"));
    }
    let format = format.map_or_else(|| detect(&text), Ok)?;
    let file = match format {
        Format::Gset => gset::parse(&text),
        Format::Coo => coo::parse(&text, vartype),
        Format::Qubo => qubo::parse(&text),
    }?;
    let found = file.instance.vartype;
    match vartype {
        Some(asked) if asked != found => {
            let cause = format!(
                "the file's variables are {found:?}, and --vartype says {asked:?}. Leave it out"
            );
            Err(text.error(&cause.to_lowercase()))
        }
        _ => Ok(file),
    }
}

fn detect(text: &Text) -> Result<Format> {
    let first = text.lines().next().ok_or_else(|| text.empty())?;
    match first.count {
        _ if first.fields[0].eq_ignore_ascii_case("p") => Ok(Format::Qubo),
        _ if coo::declarations(text).next().is_some() => Ok(Format::Coo),
        2 => Ok(Format::Gset),
        _ if let Some(cause) = foreign::matrix(text) => Err(text.error(&cause)),
        3 => Ok(Format::Coo),
        _ => Err(first.malformed("`nodes edges` (G-set), `i j bias` (COO) or `p qubo …` (qbsolv)")),
    }
}

/// A remark about some lines, if there are any.
fn remark(lines: &[usize], what: &str) -> Option<String> {
    let others = match lines.len() {
        0 | 1 => String::new(),
        count => format!(" (and {} more)", count - 1),
    };
    Some(format!("Line {}{others} {what}", lines.first()?))
}

fn too_large(text: &Text, count: usize) -> Error {
    text.error(&format!(
        "the problem has {count} variables, and the limit is {}",
        super::instance::MAX_VARIABLES
    ))
}

//! Reads the text files that a command is given.

use manychain_base::Result;
use manychain_base::input::{self, Source};
use manychain_host::store::Input;
use std::path::Path;

/// A text file, and its entry in the summary.
pub fn read_text(path: &Path) -> Result<(Source, Input)> {
    let stored = input::read(path)?;
    let source = Source {
        name: path.display().to_string(),
        text: input::text(path, &stored)?,
    };
    Ok((source, Input::new(path, &stored)))
}

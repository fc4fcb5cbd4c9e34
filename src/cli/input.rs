//! Reads the files that a command is given.

use crate::stan::Source;
use crate::store::Input;
use crate::{Error, Result};
use std::io::Read;
use std::path::Path;

const MOST_BYTES: u64 = 1 << 30;

pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path);
    let cause = match file.and_then(|file| file.take(MOST_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= MOST_BYTES => return Ok(bytes),
        Ok(_) => format!("the limit for an input file is {} GiB", MOST_BYTES >> 30),
        Err(error) => error.to_string(),
    };
    Err(Error::Input(format!("{}: {cause}", path.display())))
}

/// A text file, and its entry in the summary. Bytes that are not UTF-8 can do harm only outside
/// comments, where the reader then points at them.
pub fn read_text(path: &Path) -> Result<(Source, Input)> {
    let bytes = read(path)?;
    let source = Source {
        name: path.display().to_string(),
        text: encoding_rs::UTF_8.decode(&bytes).0.into_owned(),
    };
    Ok((source, Input::new(path, &bytes)))
}

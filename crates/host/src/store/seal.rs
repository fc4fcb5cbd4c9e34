//! Marks the report and Stan CSV files as ours, with a *seal*: a line near the start that has the
//! SHA-256 of the file's name and contents. A file that the user made, edited or renamed does not
//! match its seal, and so is never replaced.

use super::files;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;

/// The text that a file must have among its first [`HEAD_BYTES`], to be sealed.
pub const BLANK: &str =
    "manychain_sha256 = 0000000000000000000000000000000000000000000000000000000000000000";

const DIGITS: usize = 64;
const HEAD_BYTES: u64 = 4096;

struct Seal {
    offset: usize,
    written: Vec<u8>,
    due: String,
}

fn read(path: &Path, file: &mut File) -> io::Result<Option<Seal>> {
    let mut head = Vec::new();
    (&mut *file).take(HEAD_BYTES).read_to_end(&mut head)?;
    let key = &BLANK.as_bytes()[..BLANK.len() - DIGITS];
    let Some(start) = (head.windows(BLANK.len())).position(|text| text.starts_with(key)) else {
        return Ok(None);
    };
    let offset = start + key.len();
    let written = head.drain(offset..offset + DIGITS).collect();
    let name = path.file_name().unwrap_or_default().as_encoded_bytes();
    let due = files::digest_of(name.chain(&head[..]).chain(file))?;
    Ok(Some(Seal {
        offset,
        written,
        due,
    }))
}

/// Fills in the [`BLANK`] of a file that has its final name.
pub fn seal(path: &Path) -> io::Result<()> {
    let mut file = File::options().read(true).write(true).open(path)?;
    let seal = read(path, &mut file)?.expect("the file was written with a blank seal");
    file.seek(SeekFrom::Start(seal.offset as u64))?;
    file.write_all(seal.due.as_bytes())
}

pub fn is_intact(path: &Path) -> io::Result<bool> {
    if !files::is_file(path)? {
        return Ok(false);
    }
    let seal = match File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
        file => read(path, &mut file?)?,
    };
    Ok(seal.is_some_and(|seal| seal.written == seal.due.as_bytes()))
}

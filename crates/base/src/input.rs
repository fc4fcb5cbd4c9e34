//! The one way in which input files are opened, so that every reader takes the same forms.

use crate::{Error, Result};
use std::borrow::Cow;
use std::io::Read;
use std::path::Path;

const MAX_FILE_BYTES: u64 = 1 << 30;
const MAX_UNPACKED_BYTES: u64 = 2 << 30;

/// A file's text, and the name that messages call it by.
#[derive(Clone, Debug)]
pub struct Source {
    pub name: String,
    pub text: String,
}

fn fault(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Input(format!("{}: {cause}", path.display()))
}

/// A file's bytes as they are stored. It may be a pipe.
pub fn read(path: &Path) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let file = std::fs::File::open(path);
    match file.and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)) {
        Ok(length) if length as u64 <= MAX_FILE_BYTES => Ok(bytes),
        Ok(_) => {
            let limit = MAX_FILE_BYTES >> 30;
            let cause = format!("the limit for an input file is {limit} GiB");
            Err(fault(path, cause))
        }
        Err(error) => Err(fault(path, error)),
    }
}

/// Undoes gzip or xz, which are known by their first bytes and not by the file's name.
pub fn unpack<'a>(path: &Path, stored: &'a [u8]) -> Result<Cow<'a, [u8]>> {
    let unsupported = |kind: &str| {
        let cause = format!("this is {kind}. Only plain, gzip and xz files are read");
        Err(fault(path, cause))
    };
    let reader: Box<dyn Read> = match stored {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(stored)),
        [0xfd, b'7', b'z', ..] => Box::new(lzma_rust2::XzReader::new(stored, true)),
        [b'P', b'K', 3, 4, ..] => return unsupported("a zip archive or a workbook"),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => return unsupported("a bzip2 file"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => return unsupported("a Zstandard file"),
        _ => return Ok(stored.into()),
    };
    let mut bytes = Vec::new();
    let cause = match reader.take(MAX_UNPACKED_BYTES + 1).read_to_end(&mut bytes) {
        Ok(length) if length as u64 <= MAX_UNPACKED_BYTES => return Ok(bytes.into()),
        Ok(_) => format!("it unpacks to over {} GiB", MAX_UNPACKED_BYTES >> 30),
        Err(error) if error.kind() == std::io::ErrorKind::OutOfMemory => error.to_string(),
        Err(error) => format!("it is damaged or cut short: {error}"),
    };
    Err(fault(path, cause))
}

/// The text in a file's stored bytes. Bytes that are not UTF-8 can do harm only outside comments,
/// where the reader then points at them.
pub fn text(path: &Path, stored: &[u8]) -> Result<String> {
    let bytes = unpack(path, stored)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// The error of a spreadsheet that a line starts with. Such a line would pass for a comment, and
/// its row would be lost.
pub fn spreadsheet_error(line: &str) -> Option<&'static str> {
    let errors = ["#DIV/0!", "#N/A", "#NAME?", "#NUM!", "#REF!", "#VALUE!"];
    errors.into_iter().find(|error| line.starts_with(error))
}

//! Reads the tables and the signal tracks that a job names.

use crate::read::{self, Table};
use crate::region::Grid;
use manychain_base::{Error, Result, input};
use manychain_host::job::Files;
use manychain_host::store::{Input, digest};
use std::fs::File;
use std::io::{BufRead, BufReader, Cursor};
use std::path::Path;

pub fn table(files: &mut Files, path: &Path) -> Result<Table> {
    Table::new(path, &files.read(path)?)
}

pub fn signal(files: &mut Files, path: &Path, grid: &Grid) -> Result<Vec<f64>> {
    let fault = |error| Error::Input(format!("{}: {error}", path.display()));
    if let Some(sha256) = hash_of_bigwig(&files.locate(path)).map_err(fault)? {
        files.inputs.push(Input {
            path: path.display().to_string(),
            sha256,
        });
        return read::read_bigwig(path, File::open(files.locate(path)).map_err(fault)?, grid);
    }
    let stored = files.read(path)?;
    let contents = input::unpack(path, &stored)?;
    match read::is_bigwig(&contents) {
        true => read::read_bigwig(path, Cursor::new(contents), grid),
        false => read::read_bedgraph(&Table::new(path, &contents)?, grid),
    }
}

/// A bigWig may hold gigabytes, so it is in memory whole only if it is compressed or in a pipe.
fn hash_of_bigwig(path: &Path) -> std::io::Result<Option<String>> {
    let is_bigwig =
        path.is_file() && read::is_bigwig(BufReader::new(File::open(path)?).fill_buf()?);
    is_bigwig.then(|| digest(path)).transpose()
}

//! Reads the arrays of a run folder's Zarr store.

use super::DRAWS_FILE;
use super::open::check_version;
use super::traces::{DEFAULT_BUDGET, Traces};
use super::zarr::{HEADER, Header};
use crate::target::Variable;
use crate::{Error, Result};
use std::path::Path;
use std::sync::Arc;
use zarrs::array::{Array, ElementOwned, data_type};
use zarrs::filesystem::FilesystemStore;
use zarrs::group::Group;

type Outcome<T> = std::result::Result<T, Box<dyn std::error::Error>>;

fn damaged(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::Input(format!(
        "{}: this is missing or damaged: {cause}",
        path.display()
    ))
}

pub(super) fn read_header(folder: &Path) -> Result<Header> {
    let root = folder.join(DRAWS_FILE);
    let read = || -> Outcome<serde_json::Value> {
        let group = Group::open(Arc::new(FilesystemStore::new(&root)?), "/")?;
        Ok(group
            .attributes()
            .get(HEADER)
            .ok_or("it is not a run's store")?
            .clone())
    };
    let header = read().map_err(|cause| damaged(&root, cause))?;
    check_version(&root, header["format_version"].as_u64().unwrap_or(0))?;
    serde_json::from_value(header).map_err(|cause| damaged(&root, cause))
}

/// The stored draws of a run.
pub fn read_traces(folder: &Path) -> Result<Traces> {
    let header = read_header(folder)?;
    let (layout, chains) = (&header.layout, header.chains);
    if chains == 0 || header.thin == 0 {
        return Err(damaged(&folder.join(DRAWS_FILE), "it has no chains"));
    }
    let draws = header.snapshots.div_ceil(header.thin);
    let read = |group: &str, variables: &[Variable]| {
        let mut tables = Vec::new();
        for variable in variables {
            let name = header.renamed.get(&variable.name).unwrap_or(&variable.name);
            let path = format!("{group}/{name}");
            let (shape, values) = read_array(folder, &path)?;
            if shape != [&[chains, draws], &variable.shape[..]].concat() {
                return Err(damaged(
                    &folder.join(DRAWS_FILE).join(path),
                    "its shape has changed",
                ));
            }
            let size = variable.size();
            tables.extend((0..size).map(|element| {
                let value =
                    |at: usize| values[(at % chains * draws + at / chains) * size + element];
                Vec::from_iter((0..draws * chains).map(value))
            }));
        }
        Ok(tables)
    };
    let quantities = read("posterior", &layout.quantities)?;
    let derived = read("posterior", &layout.derived)?;
    let statistics = read("sample_stats", &layout.statistics)?;
    let mut traces = Traces::new(layout, header.precision, chains, DEFAULT_BUDGET);
    (traces.quantities, traces.derived, traces.statistics) = (quantities, derived, statistics);
    (traces.snapshots, traces.thin) = (header.snapshots, header.thin);
    Ok(traces)
}

/// The shape and the row-major values of an array, such as `history/step`.
pub fn read_array(folder: &Path, path: &str) -> Result<(Vec<usize>, Vec<f64>)> {
    let root = folder.join(DRAWS_FILE);
    let read = || -> Outcome<_> {
        let array = Array::open(Arc::new(FilesystemStore::new(&root)?), &format!("/{path}"))?;
        let values = match array.data_type() {
            kind if *kind == data_type::bool() => widened::<bool>(&array, f64::from),
            kind if *kind == data_type::int8() => widened::<i8>(&array, f64::from),
            kind if *kind == data_type::int64() => widened(&array, |x: i64| x as f64),
            kind if *kind == data_type::float16() => widened(&array, half::f16::to_f64),
            kind if *kind == data_type::float32() => widened::<f32>(&array, f64::from),
            _ => widened::<f64>(&array, |x| x),
        };
        Ok((
            array
                .shape()
                .iter()
                .map(|&extent| extent as usize)
                .collect(),
            values?,
        ))
    };
    read().map_err(|cause| damaged(&root.join(path), cause))
}

/// Chunks are read one by one, because Zarr would put its fill value in place of a missing one.
fn widened<T: ElementOwned>(
    array: &Array<FilesystemStore>,
    widen: fn(T) -> f64,
) -> Outcome<Vec<f64>> {
    let size = array.shape().iter().product::<u64>() as usize;
    let (mut values, mut chunk) = (Vec::new(), vec![0; array.dimensionality()]);
    while values.len() < size {
        let elements: Option<Vec<T>> = array.retrieve_chunk_if_exists(&chunk)?;
        values.extend(elements.ok_or("a chunk is missing")?.into_iter().map(widen));
        chunk[0] += 1;
    }
    values.truncate(size);
    Ok(values)
}

//! What a target makes of a finished run, beyond the table of its quantities.

#![deny(missing_docs)]

use super::summary::Stop;
use manychain_base::ensemble::Problem;
use serde_json::{Map, Value};

/// The results that a target adds to the run folder.
#[derive(Clone, Debug, Default)]
pub struct Products {
    /// Further top-level fields of `summary.json`.
    pub fields: Map<String, Value>,
    /// Lines for people, printed under the table.
    pub findings: Vec<String>,
    /// For a run that does not sample a distribution, such as an optimisation. These replace the
    /// problems that the statistics found, and so decide the verdict.
    pub problems: Option<Vec<Problem>>,
    /// Files of the run folder, by name.
    pub files: Vec<(String, Vec<u8>)>,
    /// Arrays of the Zarr store.
    pub arrays: Vec<Array>,
    /// Why some are missing although the chains have ended. The run then counts as unfinished.
    pub stop: Option<Stop>,
}

/// A row-major array in a group of the Zarr store.
#[derive(Clone, Debug)]
pub struct Array {
    /// The name of the group.
    pub group: String,
    /// The name of the array.
    pub name: String,
    /// The name and extent of each. There is at least one.
    pub dimensions: Vec<(String, usize)>,
    /// The elements.
    pub numbers: Numbers,
}

/// The elements of an [`Array`], in the type that is stored.
#[derive(Clone, Debug)]
pub enum Numbers {
    /// Zarr's `int8`.
    I8(Vec<i8>),
    /// Zarr's `int64`.
    I64(Vec<i64>),
    /// Zarr's `float16`.
    F16(Vec<half::f16>),
    /// Zarr's `float32`.
    F32(Vec<f32>),
    /// Zarr's `float64`.
    F64(Vec<f64>),
}

//! What a target makes of a finished run, beyond the table of its quantities.

use super::summary::Stop;
use manychain_base::ensemble::Problem;
use serde_json::{Map, Value};

#[derive(Clone, Debug, Default)]
pub struct Products {
    /// Further top-level fields of `summary.json`.
    pub fields: Map<String, Value>,
    /// Lines for people, printed under the table.
    pub findings: Vec<String>,
    /// For a run whose aim is not a law, such as an optimisation. These take the place of the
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
    pub group: String,
    pub name: String,
    /// The name and extent of each. There is at least one.
    pub dimensions: Vec<(String, usize)>,
    pub numbers: Numbers,
}

#[derive(Clone, Debug)]
pub enum Numbers {
    I8(Vec<i8>),
    I64(Vec<i64>),
    F16(Vec<half::f16>),
    F32(Vec<f32>),
    F64(Vec<f64>),
}

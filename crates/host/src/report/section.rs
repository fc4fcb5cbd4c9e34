//! What a target adds to the report.

use crate::store::{self, Selection, Summary};
use crate::table::Table;
use manychain_base::Result;
use serde_json::Value;
use std::path::Path;

/// The draws that the report plots.
pub struct Plotted<'a> {
    /// All the stored draws.
    pub stored: &'a Selection,
    /// The places of the plotted quantities in the summary.
    pub places: &'a [usize],
    /// For each of them, a bounded share of its draws.
    pub tables: &'a [&'a Table],
}

/// A target's part of the page. The figures of each method are a JSON object, or null.
pub trait Section: Sync {
    /// JavaScript that may set `target.first` and `target.afterQuantities` to functions of the run.
    fn script(&self) -> &'static str;

    /// Further fields of `run`, from the target's own results.
    fn figures(&self, _folder: &Path, _summary: &Summary) -> Result<Value> {
        Ok(Value::Null)
    }

    /// Further fields of `run.sampled`.
    fn figures_of_draws(&self, _summary: &Summary, _plotted: &Plotted) -> Result<Value> {
        Ok(Value::Null)
    }

    /// What follows the input's name in the title.
    fn subtitle(&self, _summary: &Summary) -> Option<String> {
        None
    }

    /// What `converged` means, if not that the means can be trusted.
    fn meaning_of_converged(&self, _summary: &Summary) -> Option<&'static str> {
        None
    }
}

/// Whether the run stored this group or array.
pub fn has_array(folder: &Path, path: &str) -> bool {
    store::draws_path(folder).join(path).is_dir()
}

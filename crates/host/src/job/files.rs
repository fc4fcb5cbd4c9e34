//! Reads a job's input files, and records their hashes.

use crate::store::Input;
use manychain_base::Result;
use manychain_base::input::{self, Source};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

#[derive(Default)]
pub struct Files<'a> {
    /// Where relative paths start. Empty is the working directory.
    pub directory: PathBuf,
    /// Contents that are read in place of the files of these names.
    pub texts: Option<&'a BTreeMap<PathBuf, String>>,
    /// What has been read, under the paths that the job gave.
    pub inputs: Vec<Input>,
}

impl Files<'_> {
    pub fn locate(&self, path: &Path) -> PathBuf {
        self.directory.join(path)
    }

    pub fn exists(&self, path: &Path) -> bool {
        self.texts.is_some_and(|texts| texts.contains_key(path)) || self.locate(path).is_file()
    }

    /// A file's bytes as they are stored.
    pub fn read(&mut self, path: &Path) -> Result<Vec<u8>> {
        let bytes = match self.texts.and_then(|texts| texts.get(path)) {
            Some(text) => text.clone().into_bytes(),
            None => input::read(&self.locate(path))?,
        };
        self.inputs.push(Input::new(path, &bytes));
        Ok(bytes)
    }

    pub fn text(&mut self, path: &Path) -> Result<Source> {
        Ok(Source {
            name: path.display().to_string(),
            text: input::text(path, &self.read(path)?)?,
        })
    }
}

//! The list of all that a run wrote in its folder. Whatever it does not list is the user's.

use super::contents::Run;
use super::{CHECKPOINT_FILE, DRAWS_FILE, MANIFEST_FILE, SUMMARY_FILE, files};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Component, Path, PathBuf};
use std::{fs, io};

/// How far a run has come. A run never takes the place of one that has come further.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Stage {
    #[default]
    Sampling,
    /// The chains have ended, and some of the target's results are still to be made.
    Results,
    Finished,
}

impl Stage {
    pub fn of<C>(run: &Run<C>) -> Stage {
        match (run.products.stop, run.summary.stop.is_early()) {
            (Some(_), _) => Stage::Results,
            (None, true) => Stage::Sampling,
            (None, false) => Stage::Finished,
        }
    }
}

/// The default lists nothing.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Manifest {
    pub stage: Stage,
    /// Whether the run is to replace the one in the folder above.
    pub is_pending: bool,
    pub has_checkpoint: bool,
    /// The target's files, each with its SHA-256. One that has been edited is the user's.
    pub files: BTreeMap<String, String>,
    /// The stamp in the Zarr store's header.
    pub stamp: u64,
    /// The files of the Zarr store, with `/` between names.
    pub draws: BTreeSet<String>,
}

impl Manifest {
    /// `None` if there is none, or it is damaged.
    pub fn read(folder: &Path) -> io::Result<Option<Manifest>> {
        let manifest: Option<Manifest> = files::read_json(&folder.join(MANIFEST_FILE))?;
        Ok(manifest.filter(Manifest::stays_inside))
    }

    pub fn write(&self, folder: &Path) -> io::Result<()> {
        fs::write(folder.join(MANIFEST_FILE), serde_json::to_vec_pretty(self)?)
    }

    fn stays_inside(&self) -> bool {
        let descends = |path: &String| {
            (Path::new(path).components()).all(|part| matches!(part, Component::Normal(_)))
        };
        self.files.keys().all(|name| files::is_plain_name(name)) && self.draws.iter().all(descends)
    }

    /// The entries beside the Zarr store, in the order in which they take their places.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        (self.has_checkpoint.then_some(CHECKPOINT_FILE).into_iter())
            .chain(self.files.keys().map(String::as_str))
            .chain((!self.draws.is_empty()).then_some(SUMMARY_FILE))
    }

    /// Every path that it lists, from the folder.
    pub fn paths(&self) -> impl Iterator<Item = PathBuf> {
        let draws = self.draws.iter().map(|own| Path::new(DRAWS_FILE).join(own));
        draws.chain(self.names().chain([MANIFEST_FILE]).map(PathBuf::from))
    }

    /// Whether the entry of this name is still the file that the run wrote.
    pub fn owns(&self, folder: &Path, name: &str) -> io::Result<bool> {
        let path = folder.join(name);
        if !self.names().any(|own| own == name) || !files::is_file(&path)? {
            return Ok(false);
        }
        match self.files.get(name) {
            Some(digest) => Ok(files::digest(&path)? == *digest),
            None => Ok(true),
        }
    }

    /// Whether a new file of this name would take the place of nothing that is the user's.
    pub fn is_free(&self, folder: &Path, name: &str) -> io::Result<bool> {
        Ok(!files::exists(&folder.join(name))? || self.owns(folder, name)?)
    }

    /// Whether a path in the Zarr store is a folder that holds some of the listed files.
    pub fn has_node(&self, path: &str) -> bool {
        let prefix = format!("{path}/");
        let next = self.draws.range(prefix.clone()..).next();
        next.is_some_and(|own| own.starts_with(&prefix))
    }

    /// Removes the run from a folder, and then the folder if the user has nothing in it.
    pub fn remove(&self, folder: &Path) -> io::Result<()> {
        let mut nodes = BTreeSet::new();
        for own in &self.draws {
            let path = Path::new(DRAWS_FILE).join(own);
            files::found(fs::remove_file(folder.join(&path)))?;
            nodes.extend(path.ancestors().skip(1).map(Path::to_owned));
        }
        for name in self.names() {
            if self.owns(folder, name)? {
                fs::remove_file(folder.join(name))?;
            }
        }
        for node in nodes.iter().rev() {
            files::remove_if_empty(&folder.join(node))?;
        }
        fs::remove_file(folder.join(MANIFEST_FILE))?;
        files::remove_if_empty(folder)
    }
}

//! Finds a run folder's state and who owns its files, and lets one process at a time write it.

use super::files::{self, failed, refused};
use super::manifest::{Manifest, Stage};
use super::workspace::{WORK_FOLDER, Workspace};
use super::{PENDING_FOLDER, migrate, publish};
use manychain_base::{Error, Result};
use std::collections::BTreeSet;
use std::io;
use std::path::{Path, PathBuf};

/// Becomes the folder's one writer, and finishes what the last one left half done.
pub(super) fn take(folder: &Path) -> Result<Workspace> {
    let workspace = Workspace::exclusive(folder).map_err(unwritable(folder))?;
    let is_locked = migrate::is_locked(folder).map_err(failed(folder))?;
    let cause = "another process is writing this run. Wait for it, or stop it";
    let workspace = (workspace.filter(|_| !is_locked)).ok_or_else(|| refused(folder, cause))?;
    settle(folder, &workspace).map_err(failed(folder))?;
    migrate::adopt(folder, &workspace).map_err(failed(folder))?;
    Ok(workspace)
}

pub(super) fn settle(folder: &Path, workspace: &Workspace) -> io::Result<()> {
    publish::settle(folder, workspace)?;
    let pending = folder.join(PENDING_FOLDER);
    match publish::manifest(&pending)? {
        Some(manifest) if !manifest.is_pending => return Ok(()),
        Some(_) => publish::settle(&pending, workspace)?,
        None => {}
    }
    if files::exists(&pending.join(WORK_FOLDER))? {
        // A new workspace clears those of processes that have ended.
        Workspace::new(&pending)?;
    }
    files::remove_if_empty(&pending)
}

/// Clears what a kill left in a run's folder. It refuses a folder that is being written.
pub fn repair(run: &Path) -> Result<()> {
    let folder = enclosing_run(run)?;
    let pending_work = Path::new(PENDING_FOLDER).join(WORK_FOLDER);
    for trace in [
        WORK_FOLDER.as_ref(),
        pending_work.as_path(),
        migrate::PREVIOUS_DRAWS.as_ref(),
    ] {
        if files::exists(&folder.join(trace)).map_err(failed(run))? {
            return take(&folder).map(drop);
        }
    }
    Ok(())
}

/// The folder of the unfinished run that is to replace the one in `folder`, if there is one.
pub fn unfinished(folder: &Path) -> Result<Option<PathBuf>> {
    publish::pending(folder).map_err(failed(folder))
}

/// What to tell a user who reads a run that is not the newest work in its folder.
pub fn unfinished_notice(folder: &Path) -> Option<String> {
    let unfinished = unfinished(folder).ok()??;
    let (folder, unfinished) = (folder.display(), unfinished.display());
    Some(format!(
        "{folder} keeps its earlier result, and newer work is in {unfinished}. \
         `manychain resume {folder}` finishes that work, which then replaces the result. \
         To give it up, delete {unfinished}."
    ))
}

/// Whether the run has all its results.
pub fn is_finished(run: &Path) -> Result<bool> {
    let manifest = publish::manifest(run).map_err(failed(run))?;
    Ok(manifest.is_some_and(|manifest| manifest.stage == Stage::Finished))
}

/// The folder that a run belongs to: its own, or the one above if it is pending there.
pub fn enclosing_run(run: &Path) -> Result<PathBuf> {
    let above = || -> io::Result<Option<PathBuf>> {
        if !publish::manifest(run)?.is_some_and(|manifest| manifest.is_pending) {
            return Ok(None);
        }
        let path = run.canonicalize()?;
        match path.parent().filter(|_| path.ends_with(PENDING_FOLDER)) {
            Some(parent) => Ok(publish::manifest(parent)?.map(|_| parent.to_owned())),
            None => Ok(None),
        }
    };
    Ok(above().map_err(failed(run))?.unwrap_or(run.to_owned()))
}

/// The canonical path of the run that wrote this file, if one did.
pub fn run_holding(file: &Path) -> io::Result<Option<PathBuf>> {
    let Some(file) = files::found(file.canonicalize())? else {
        return Ok(None);
    };
    // No file of a run lies deeper than `draws.zarr/GROUP/ARRAY/CHUNK`.
    for folder in file.ancestors().skip(1).take(4) {
        let manifest = match publish::manifest(folder) {
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied => None,
            manifest => manifest?,
        };
        let mut paths = manifest.iter().flat_map(Manifest::paths);
        let Some(path) = paths.find(|path| folder.join(path) == file) else {
            continue;
        };
        let name = path.to_string_lossy();
        let lists = |manifest: &&Manifest| manifest.files.contains_key(&*name);
        return match manifest.as_ref().filter(lists) {
            Some(manifest) if !manifest.owns(folder, &name)? => Ok(None),
            _ => Ok(Some(folder.to_owned())),
        };
    }
    Ok(None)
}

/// A part of the run that the user has made read-only. A rename would not notice it.
pub(super) fn protected(folder: &Path) -> io::Result<Option<PathBuf>> {
    let manifest = publish::manifest(folder)?;
    let paths = manifest.iter().flat_map(Manifest::paths);
    let with_folders = |path: PathBuf| Vec::from_iter(path.ancestors().map(Path::to_owned));
    let mut paths = BTreeSet::from_iter(paths.flat_map(with_folders));
    // Windows marks a folder read-only to say that it has its own icon.
    paths.retain(|path| !cfg!(windows) || !folder.join(path).is_dir());
    for path in paths {
        if files::is_read_only(&folder.join(&path))? {
            return Ok(Some(folder.join(path)));
        }
    }
    Ok(None)
}

pub(super) fn unwritable(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| {
        let kind = error.kind();
        let cause = format!("the run cannot be written there ({kind}). Choose another --output");
        refused(path, &cause)
    }
}

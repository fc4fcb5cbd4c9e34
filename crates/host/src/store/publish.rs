//! Replaces the run in a folder atomically.
//!
//! The commit renames a whole draft to `.manychain/incoming`. From then on readers take each entry
//! from there, until it has moved to its place. The moves can be repeated, so the next process
//! finishes those that a kill or a failure cut short.

use super::additions::Additions;
use super::files::{self, found};
use super::header::read_links;
use super::manifest::Manifest;
use super::workspace::{WORK_FOLDER, Workspace};
use super::{DRAWS_FILE, MANIFEST_FILE, PENDING_FOLDER, REPORT_FILE, migrate, seal};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// Where the old store goes, within the incoming folder, if the two cannot be exchanged.
const REPLACED_DRAWS: &str = ".replaced.zarr";

pub fn incoming(folder: &Path) -> PathBuf {
    folder.join(WORK_FOLDER).join("incoming")
}

/// The contents of a file of a run.
pub fn read(folder: &Path, name: &str) -> io::Result<Vec<u8>> {
    found(fs::read(incoming(folder).join(name)))?.map_or_else(|| fs::read(folder.join(name)), Ok)
}

/// Where a run's Zarr store is.
pub fn draws_path(folder: &Path) -> PathBuf {
    let new = incoming(folder);
    match Manifest::read(&new) {
        Ok(Some(manifest)) if holds_store(&new, &manifest).is_ok_and(|holds| holds) => &new,
        _ => folder,
    }
    .join(DRAWS_FILE)
}

/// After an exchange, the store in the incoming folder is the old one.
fn holds_store(new: &Path, manifest: &Manifest) -> io::Result<bool> {
    Ok(read_links(&new.join(DRAWS_FILE))?.is_some_and(|links| links.stamp == manifest.stamp))
}

/// The manifest of the run that readers see.
pub fn manifest(folder: &Path) -> io::Result<Option<Manifest>> {
    for place in [&incoming(folder), folder] {
        if let Some(manifest) = Manifest::read(place)? {
            return Ok(Some(manifest));
        }
    }
    migrate::manifest(folder)
}

/// The folder of the unfinished run that is to replace the one in `folder`, if there is one.
pub fn pending(folder: &Path) -> io::Result<Option<PathBuf>> {
    let path = folder.join(PENDING_FOLDER);
    let is_pending = manifest(&path)?.is_some_and(|manifest| manifest.is_pending);
    let is_superseded = files::exists(&incoming(folder).join(MANIFEST_FILE))?;
    Ok((is_pending && !is_superseded).then_some(path))
}

/// A file of the user's whose name the new run needs, if there is one.
pub fn obstacle(folder: &Path, old: &Manifest, new: &Manifest) -> io::Result<Option<PathBuf>> {
    for name in new.names().filter(|&name| !new.files.contains_key(name)) {
        if !old.is_free(folder, name)? {
            return Ok(Some(folder.join(name)));
        }
    }
    Ok(Additions::find(&folder.join(DRAWS_FILE), old)?.obstacle(new))
}

pub fn in_the_way(path: &Path) -> io::Error {
    io::Error::other(format!(
        "{} is not a file that the run wrote, and the new result needs its name. Move it away",
        path.display()
    ))
}

/// The atomic step. [`settle`] then moves the files into place.
pub fn commit(folder: &Path, draft: &Path, workspace: &Workspace) -> io::Result<()> {
    workspace.check()?;
    fs::create_dir_all(folder.join(WORK_FOLDER))?;
    fs::rename(draft, incoming(folder))
}

/// Moves an incoming run into its folder. Only the folder's one writer may call it.
pub fn settle(folder: &Path, workspace: &Workspace) -> io::Result<()> {
    let incoming = incoming(folder);
    if let Some(new) = Manifest::read(&incoming)? {
        let old = Manifest::read(folder)?.unwrap_or_default();
        remove_report(folder)?;
        if holds_store(&incoming, &new)? {
            replace_store(folder, &old, &new, workspace)?;
        }
        for name in old.names() {
            if !new.names().any(|own| own == name) && old.owns(folder, name)? {
                fs::remove_file(folder.join(name))?;
            }
        }
        for name in new.names() {
            if !files::exists(&incoming.join(name))? {
                continue;
            } else if !old.is_free(folder, name)? {
                return Err(in_the_way(&folder.join(name)));
            }
            fs::rename(incoming.join(name), folder.join(name))?;
        }
        remove_pending(&folder.join(PENDING_FOLDER))?;
        fs::rename(incoming.join(MANIFEST_FILE), folder.join(MANIFEST_FILE))?;
    }
    if files::exists(&incoming)? {
        // Only the old store is left. It may be slow to remove, or open in a reader.
        let trash = workspace.draft(&format!("trash-{}", rand::random::<u32>()))?;
        fs::rename(incoming, trash.join("incoming"))?;
        drop(files::remove_tree(&trash));
    }
    files::remove_if_empty(&folder.join(WORK_FOLDER))
}

fn replace_store(
    folder: &Path,
    old: &Manifest,
    new: &Manifest,
    workspace: &Workspace,
) -> io::Result<()> {
    let (store, incoming) = (folder.join(DRAWS_FILE), incoming(folder));
    let new_store = incoming.join(DRAWS_FILE);
    if files::exists(&store)? {
        let additions = Additions::find(&store, old)?;
        if let Some(path) = additions.obstacle(new) {
            return Err(in_the_way(&path));
        }
        additions.carry(&new_store, &workspace.draft("metadata")?)?;
        // Where the two can be exchanged, other programs never find the store absent.
        #[cfg(any(target_os = "linux", target_os = "macos"))]
        {
            use rustix::fs::{CWD, RenameFlags, renameat_with};
            if renameat_with(CWD, &new_store, CWD, &store, RenameFlags::EXCHANGE).is_ok() {
                return Ok(());
            }
        }
        fs::rename(&store, incoming.join(REPLACED_DRAWS))?;
    }
    fs::rename(new_store, store)
}

/// Removes the report pages of the old run.
fn remove_report(folder: &Path) -> io::Result<()> {
    for name in files::numbered(REPORT_FILE) {
        let path = folder.join(&name);
        if owns_report(folder, &name)? {
            fs::remove_file(path)?;
        } else if name != REPORT_FILE && !files::exists(&path)? {
            break;
        }
    }
    Ok(())
}

/// A page that the user has made read-only is the user's.
pub fn owns_report(folder: &Path, name: &str) -> io::Result<bool> {
    let path = folder.join(name);
    let is_ours = seal::is_intact(&path)? || migrate::is_report(folder, name)?;
    Ok(is_ours && !files::is_read_only(&path)?)
}

fn remove_pending(pending: &Path) -> io::Result<()> {
    match Manifest::read(pending)? {
        Some(manifest) if manifest.is_pending => {
            remove_report(pending)?;
            manifest.remove(pending)
        }
        _ => Ok(()),
    }
}

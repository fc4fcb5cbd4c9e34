//! Gives a manifest to a run that has none: one of format 1, or one that has lost it.

use super::files::{self, found};
use super::header::read_links;
use super::manifest::{Manifest, Stage};
use super::summary::{Stop, sha256};
use super::workspace::Workspace;
use super::{CHECKPOINT_FILE, DRAWS_FILE, MANIFEST_FILE, REPORT_FILE, SUMMARY_FILE};
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::Path;

/// What a process of format 1 could leave.
pub const NEXT_CHECKPOINT: &str = ".checkpoint-next";
pub const PREVIOUS_DRAWS: &str = ".draws-previous";
const LOCK_FILE: &str = ".lock";

/// The fields of a summary that matter here.
#[derive(Deserialize)]
struct SummaryFields {
    format_version: u64,
    #[serde(rename = "manychain_version")]
    _manychain_version: String,
    stop: Stop,
    snapshots: usize,
    files: Vec<String>,
    shard: Option<Value>,
    settings: Value,
    structures: Option<Value>,
}

fn summary_fields(folder: &Path) -> io::Result<Option<SummaryFields>> {
    files::read_json(&folder.join(SUMMARY_FILE))
}

/// What the run wrote, as far as that can be told. A summary without its draws is only a copy.
pub fn manifest(folder: &Path) -> io::Result<Option<Manifest>> {
    let Some(summary) = summary_fields(folder)? else {
        return Ok(None);
    };
    let mut store = folder.join(DRAWS_FILE);
    if !files::exists(&store)? {
        store = folder.join(PREVIOUS_DRAWS);
    }
    let Some(links) = read_links(&store)? else {
        return Ok(None);
    };
    let mut manifest = Manifest {
        stamp: links.stamp,
        has_checkpoint: links.checkpoint.is_some(),
        draws: store_files(&store)?,
        ..Manifest::default()
    };
    let lacks_structures = summary.settings["structures"].is_object()
        && summary.structures.is_none()
        && summary.shard.is_none();
    // A kill could leave the draws of one write with the summary of another.
    let is_mixed = links.snapshots != summary.snapshots;
    manifest.stage = match (summary.stop.is_early() || is_mixed, lacks_structures) {
        (true, _) => Stage::Sampling,
        (false, true) => Stage::Results,
        (false, false) => Stage::Finished,
    };
    // In later formats, only the lost manifest could tell these files from the user's.
    let names = summary.files.iter().filter(|_| summary.format_version == 1);
    for name in names.filter(|name| files::is_plain_name(name)) {
        if files::is_file(&folder.join(name))? {
            (manifest.files).insert(name.clone(), files::digest(&folder.join(name))?);
        } else if manifest.has_checkpoint {
            manifest.stage = manifest.stage.min(Stage::Results);
        }
    }
    Ok(Some(manifest))
}

/// Our arrays have the attribute `_zarrs`, and dots in the names of their chunks. Python's have
/// slashes, even where they are copies of ours.
fn store_files(store: &Path) -> io::Result<BTreeSet<String>> {
    let names_in = |node: &str| -> io::Result<Vec<String>> {
        let names = files::names_in(&store.join(node))?.into_iter();
        Ok(names.flat_map(|name| name.into_string()).collect())
    };
    let mut paths = BTreeSet::from(["zarr.json".to_owned()]);
    for group in names_in("")? {
        for array in names_in(&group)? {
            let node = format!("{group}/{array}");
            let metadata: Value =
                files::read_json(&store.join(&node).join("zarr.json"))?.unwrap_or_default();
            if metadata["attributes"]["_zarrs"].is_null()
                || metadata["chunk_key_encoding"]["configuration"]["separator"] != "."
            {
                continue;
            }
            let is_chunk = |name: &str| {
                (name.strip_prefix("c."))
                    .is_some_and(|rest| rest.split('.').all(|index| index.parse::<u64>().is_ok()))
            };
            let own = names_in(&node)?.into_iter();
            let own = own.filter(|name| name == "zarr.json" || is_chunk(name));
            paths.extend(own.map(|name| format!("{node}/{name}")));
            paths.insert(format!("{group}/zarr.json"));
        }
    }
    Ok(paths)
}

/// A report of format 1 has no seal, and is known by its title.
pub fn is_report(folder: &Path, name: &str) -> io::Result<bool> {
    let path = folder.join(name);
    if name != REPORT_FILE || !files::is_file(&path)? {
        return Ok(false);
    }
    let page = String::from_utf8_lossy(&fs::read(path)?).into_owned();
    Ok(page.contains(" · manychain</title>")
        && !page.contains("manychain_sha256")
        && summary_fields(folder)?.is_some_and(|summary| summary.format_version == 1))
}

/// Whether a release that writes format 1 holds the folder's lock.
pub fn is_locked(folder: &Path) -> io::Result<bool> {
    let lock = found(File::open(folder.join(LOCK_FILE)))?;
    Ok(lock.is_some_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock))))
}

/// Finishes a move of format 1 that was cut off, and writes the manifest.
pub fn adopt(folder: &Path, workspace: &Workspace) -> io::Result<()> {
    if Manifest::read(folder)?.is_some() {
        return Ok(());
    }
    let Some(manifest) = manifest(folder)? else {
        return Ok(());
    };
    let (store, next) = (folder.join(DRAWS_FILE), folder.join(NEXT_CHECKPOINT));
    if !files::exists(&store)? {
        fs::rename(folder.join(PREVIOUS_DRAWS), &store)?;
    }
    match found(fs::read(&next))? {
        Some(bytes)
            if read_links(&store)?.and_then(|links| links.checkpoint) == Some(sha256(&bytes)) =>
        {
            fs::rename(next, folder.join(CHECKPOINT_FILE))?
        }
        Some(_) => fs::remove_file(next)?,
        None => {}
    }
    let draft = workspace.draft("manifest")?;
    manifest.write(&draft)?;
    fs::rename(draft.join(MANIFEST_FILE), folder.join(MANIFEST_FILE))
}

//! Opens the summary and the checkpoint of a run folder, of this format version or an older one.

use super::publish::NEXT_CHECKPOINT;
use super::reader::{read_header, read_traces};
use super::summary::{FORMAT_VERSION, Input, Invocation, Stop, Summary, sha256};
use super::{CHECKPOINT_FILE, SUMMARY_FILE, Traces};
use crate::run::Checkpoint;
use crate::{Error, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::fs;
use std::path::{Path, PathBuf};

/// The fields by which the summary of any release is known.
#[derive(Deserialize)]
struct Signature {
    format_version: u64,
    #[serde(rename = "manychain_version")]
    _manychain_version: String,
}

/// The contents of the file `checkpoint`, in MessagePack.
#[derive(Serialize, Deserialize)]
pub(super) struct Saved<C> {
    pub invocation: Option<Invocation>,
    pub inputs: Vec<Input>,
    pub stop: Stop,
    pub checkpoint: C,
}

/// All that a folder holds for going on with its run.
pub struct StoredRun {
    pub folder: PathBuf,
    pub summary: Summary,
    pub inputs: Vec<Input>,
    pub is_finished: bool,
    pub checkpoint: Checkpoint,
    pub traces: Traces,
}

impl StoredRun {
    pub fn open(folder: &Path) -> Result<StoredRun> {
        let summary = read_summary(folder)?;
        let saved: Saved<Checkpoint> = read_saved(folder)?;
        Ok(StoredRun {
            folder: folder.to_owned(),
            is_finished: !saved.stop.is_early() && !summary.stop.is_early(),
            summary,
            inputs: saved.inputs,
            checkpoint: saved.checkpoint,
            traces: read_traces(folder)?,
        })
    }

    /// Refuses inputs other than those that the run was made from.
    pub fn check_inputs(&self, present: &[Input]) -> Result<()> {
        let was_read = |index: usize| self.inputs.get(index).map(|input| &input.sha256);
        let changed = (present.iter().enumerate())
            .find(|(index, input)| was_read(*index) != Some(&input.sha256));
        let missing = self.inputs.get(present.len());
        changed.map(|(_, input)| input).or(missing).map_or(Ok(()), |input| {
            Err(Error::Input(format!(
                "{} is not the file that {} was made from. Put the old file back, or start a new run",
                input.path,
                self.folder.display()
            )))
        })
    }
}

/// The command that made a run.
pub fn read_invocation(folder: &Path) -> Result<Invocation> {
    read_summary(folder)?;
    let saved: Saved<serde::de::IgnoredAny> = read_saved(folder)?;
    saved.invocation.ok_or_else(|| {
        Error::Input(format!(
            "{}: this run was not made from the command line, so its target cannot be built again",
            folder.display()
        ))
    })
}

/// The checkpoint that goes with the stored draws. After a kill, it may not have its name yet.
pub(super) fn matching_checkpoint(folder: &Path) -> Result<(PathBuf, Vec<u8>)> {
    let refuse = |cause: &str| {
        Error::Input(format!(
            "{}: {cause}",
            folder.join(CHECKPOINT_FILE).display()
        ))
    };
    let digest = (read_header(folder)?.checkpoint)
        .ok_or_else(|| refuse("a merged run has no checkpoint. Use its shards"))?;
    let paths = [CHECKPOINT_FILE, NEXT_CHECKPOINT].map(|name| folder.join(name));
    let mut files = paths
        .into_iter()
        .filter_map(|path| fs::read(&path).ok().map(|bytes| (path, bytes)));
    (files.find(|(_, bytes)| sha256(bytes) == digest)).ok_or_else(|| {
        refuse("this is missing or damaged, so the run cannot go on. Its draws are not affected")
    })
}

fn read_saved<C: DeserializeOwned>(folder: &Path) -> Result<Saved<C>> {
    let (path, bytes) = matching_checkpoint(folder)?;
    rmp_serde::from_slice(&bytes)
        .map_err(|error| Error::Input(format!("{}: this is damaged: {error}", path.display())))
}

pub(super) fn holds_run(folder: &Path) -> bool {
    let text = fs::read(folder.join(SUMMARY_FILE));
    text.is_ok_and(|text| serde_json::from_slice::<Signature>(&text).is_ok())
}

pub(super) fn check_version(path: &Path, version: u64) -> Result<()> {
    if version <= FORMAT_VERSION {
        return Ok(());
    }
    Err(Error::Input(format!(
        "{}: this is in format {version}, and this release reads up to format {FORMAT_VERSION}. \
         Upgrade manychain",
        path.display()
    )))
}

/// Reads the summary of a run, given its folder or its `summary.json`.
pub fn read_summary(run: &Path) -> Result<Summary> {
    let path = match run.is_dir() {
        true => run.join(SUMMARY_FILE),
        false => run.to_owned(),
    };
    let refuse = |cause: String| Error::Input(format!("{}: {cause}", path.display()));
    let damaged = |error| refuse(format!("this is not the summary of a run: {error}"));
    let text = fs::read_to_string(&path).map_err(|error| refuse(error.to_string()))?;
    let text = text.trim_start_matches('\u{feff}');
    let signature: Signature = serde_json::from_str(text).map_err(damaged)?;
    check_version(&path, signature.format_version)?;
    serde_json::from_str(text).map_err(damaged)
}

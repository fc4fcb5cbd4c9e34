//! Chooses, guards, writes and reads the run folder.

use super::summary::{FORMAT_VERSION, Summary};
use super::zarr;
use crate::run::Run;
use crate::{Error, Result};
use serde::Deserialize;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};
use std::time::Instant;
use tempfile::TempDir;

pub const SUMMARY_FILE: &str = "summary.json";
pub const DRAWS_FILE: &str = "draws.zarr";

/// Where a run will be written. Nothing is there until [`Destination::write`].
pub struct Destination {
    path: PathBuf,
    /// Whether the user chose the name, and so perhaps made the folder.
    chosen: bool,
    overwrite: bool,
}

impl Destination {
    /// A folder that the user named. It must be new or empty or, with `overwrite`, hold a run.
    pub fn chosen(path: &Path, overwrite: bool) -> Result<Destination> {
        let destination = Destination {
            // Collecting the components drops a trailing slash.
            path: path.components().collect(),
            chosen: true,
            overwrite,
        };
        if destination.path.symlink_metadata().is_ok() {
            destination.check_existing()?;
        }
        destination.check_writable()
    }

    /// A new folder in the working directory: `model-run` for `model.stan`, then `model-run-2`.
    pub fn named_after(input: &Path) -> Result<Destination> {
        let stem = input.file_stem().unwrap_or("manychain".as_ref());
        let stem: String = stem.to_string_lossy().chars().take(60).collect();
        let destination = Destination {
            path: PathBuf::from(stem + "-run"),
            chosen: false,
            overwrite: false,
        };
        destination.check_writable()
    }

    /// Writes the run, completes its summary, and returns the folder.
    ///
    /// If something else took a chosen folder while the run went on, the run goes beside it
    /// under a numbered name. Of an old run, only its own entries are replaced.
    pub fn write(&self, run: &mut Run) -> Result<PathBuf> {
        let failed = |path: &Path, source| Error::Output {
            path: path.to_owned(),
            source,
        };
        let reused = self.chosen && self.check_existing().is_ok();
        let folder = match reused {
            true => self.path.clone(),
            false => create_unused(&self.path).map_err(|source| failed(&self.path, source))?,
        };
        if let Err(source) = fill(&folder, run) {
            if !reused {
                // The error to report is the first. This removes only an empty folder.
                let _ = fs::remove_dir(&folder);
            }
            return Err(failed(&folder, source));
        }
        Ok(folder)
    }

    fn check_existing(&self) -> Result<()> {
        let refuse = |cause: &str| Err(Error::Input(format!("{}: {cause}", self.path.display())));
        if !self.path.is_dir() {
            return refuse("this exists, and is not a folder. Choose another --output");
        }
        let is_empty = match fs::read_dir(&self.path) {
            Ok(mut entries) => entries.next().is_none(),
            Err(error) => return refuse(&error.to_string()),
        };
        if is_empty {
            Ok(())
        } else if !holds_run(&self.path) {
            refuse("this folder holds other files, and no run to replace. Choose another --output")
        } else if self.overwrite {
            Ok(())
        } else {
            refuse("this folder already holds a run. Choose another --output, or pass --overwrite")
        }
    }

    /// Tries the names that will be needed in a temporary folder, which leaves nothing behind.
    fn check_writable(self) -> Result<Destination> {
        let path = Path::new(".").join(&self.path);
        let mut ancestors = path.ancestors().skip(usize::from(!self.chosen));
        let existing = ancestors.find(|ancestor| ancestor.symlink_metadata().is_ok());
        let existing = existing.unwrap_or(Path::new("."));
        let probe = staging(existing).and_then(|probe| {
            let missing = path.strip_prefix(existing).into_iter().flatten();
            let names: PathBuf = missing.filter(|&name| name != "..").collect();
            fs::create_dir_all(probe.path().join(names))
        });
        match probe {
            Ok(()) => Ok(self),
            Err(error) => Err(Error::Input(format!(
                "{}: the run cannot be written there ({}). Choose another --output",
                self.path.display(),
                error.kind()
            ))),
        }
    }
}

/// Creates the first of `path`, `path-2`, `path-3`, … that does not exist.
fn create_unused(path: &Path) -> io::Result<PathBuf> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    let mut candidate = path.to_owned();
    for number in 2u64.. {
        match fs::create_dir(&candidate) {
            Ok(()) => break,
            Err(error) if error.kind() != ErrorKind::AlreadyExists => return Err(error),
            Err(_) => {
                candidate = path.to_owned();
                candidate.as_mut_os_string().push(format!("-{number}"));
            }
        }
    }
    Ok(candidate)
}

fn staging(folder: &Path) -> io::Result<TempDir> {
    TempDir::with_prefix_in(".manychain-", folder)
}

/// Writes everything out of sight first, so that a failure leaves an old run as it was.
fn fill(folder: &Path, run: &mut Run) -> io::Result<()> {
    let started = Instant::now();
    let mut staging = staging(folder)?;
    let [new, old] = ["new", "old"].map(|name| staging.path().join(name));
    fs::create_dir(&new)?;
    fs::create_dir(&old)?;
    let summary = &mut run.summary;
    summary.stored.renamed = zarr::write(&new.join(DRAWS_FILE), &run.traces, &run.products.arrays)?;
    for (name, contents) in &run.products.files {
        fs::write(new.join(name), contents)?;
    }
    summary.seconds.total += started.elapsed().as_secs_f64();
    let mut file = File::create(new.join(SUMMARY_FILE))?;
    file.write_all(summary.to_json().as_bytes())?;
    file.sync_all()?;
    drop(file);

    // If a move fails, what it leaves in the staging folder is the only copy.
    staging.disable_cleanup(true);
    let old_files = read_summary(folder).map_or(Vec::new(), |old| old.files);
    // Names come from the folder itself, so that an edited summary cannot reach outside it.
    for entry in fs::read_dir(folder)? {
        let name = entry?.file_name();
        if name == DRAWS_FILE || old_files.iter().any(|old| name == old.as_str()) {
            fs::rename(folder.join(&name), old.join(&name))?;
        }
    }
    let files = summary.files.iter().map(String::as_str);
    for name in files.chain([DRAWS_FILE, SUMMARY_FILE]) {
        fs::rename(new.join(name), folder.join(name))?;
    }
    staging.disable_cleanup(false);
    Ok(())
}

/// The fields by which the summary of any release is known.
#[derive(Deserialize)]
struct Signature {
    format_version: u64,
    manychain_version: String,
}

fn holds_run(folder: &Path) -> bool {
    let text = fs::read(folder.join(SUMMARY_FILE));
    text.is_ok_and(|text| serde_json::from_slice::<Signature>(&text).is_ok())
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
    if signature.format_version > FORMAT_VERSION {
        return Err(refuse(format!(
            "manychain {} wrote this in format {}, and this release reads format \
             {FORMAT_VERSION}. Upgrade manychain",
            signature.manychain_version, signature.format_version
        )));
    }
    serde_json::from_str(text).map_err(damaged)
}

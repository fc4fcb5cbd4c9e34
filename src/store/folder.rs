//! Chooses, guards and locks the run folder.

use super::open::{StoredRun, holds_run, read_summary};
use super::publish::{self, LOCK_FILE, staging};
use crate::run::Run;
use crate::{Error, Result};
use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

/// Where a run will be written. Nothing is there until the first [`Destination::write`].
pub struct Destination {
    path: PathBuf,
    /// Whether the user chose the name, and so perhaps made the folder.
    chosen: bool,
    overwrite: bool,
    /// The folder that it has taken, with the lock that keeps other processes out.
    claim: OnceLock<(PathBuf, File)>,
}

impl Destination {
    /// A folder that the user named. It must be new or empty or, with `overwrite`, hold a run.
    pub fn chosen(path: &Path, overwrite: bool) -> Result<Destination> {
        let destination = Destination {
            // Collecting the components drops a trailing slash.
            path: path.components().collect(),
            chosen: true,
            overwrite,
            claim: OnceLock::new(),
        };
        if destination.path.symlink_metadata().is_ok() {
            destination.check_existing()?;
            if holds_run(path) {
                destination.take(path)?;
            }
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
            claim: OnceLock::new(),
        };
        destination.check_writable()
    }

    /// The folder of a run that is to go on, and what it holds.
    pub fn resumed(path: &Path) -> Result<(Destination, StoredRun)> {
        read_summary(path)?;
        let destination = Destination::chosen(path, true)?;
        Ok((destination, StoredRun::open(path)?))
    }

    /// Whether the folder holds an earlier run, or a checkpoint of this one.
    pub fn is_occupied(&self) -> bool {
        self.claim.get().is_some()
    }

    /// The bytes that may still be written there, if the system knows.
    pub fn room(&self) -> Option<u64> {
        fs4::available_space(self.nearest_existing()).ok()
    }

    /// Writes the run in place of what it last wrote, completes its summary, and returns the
    /// folder. If something else has taken a chosen folder, the run goes beside it under a
    /// numbered name.
    pub fn write(&self, run: &mut Run) -> Result<PathBuf> {
        if !self.is_occupied() && self.chosen && self.check_existing().is_ok() {
            self.take(&self.path)?;
        }
        let Some((folder, _)) = self.claim.get() else {
            let folder = self
                .create(run)
                .map_err(|source| failed(&self.path, source))?;
            self.take(&folder)?;
            return Ok(folder);
        };
        let replaced = staging(folder).and_then(|staging| {
            let new = staging.path().join("new");
            write_at(folder, &new, run)?;
            publish::move_into(folder, &new, &run.summary.files)
        });
        replaced.map_err(|source| failed(folder, source))?;
        Ok(folder.clone())
    }

    /// Makes the first of `path`, `path-2`, `path-3`, … that does not exist, whole and at once.
    fn create(&self, run: &mut Run) -> io::Result<PathBuf> {
        let parent = Path::new(".").join(self.path.parent().unwrap_or(&self.path));
        fs::create_dir_all(&parent)?;
        let staging = staging(&parent)?;
        let new = staging.path().join("new");
        write_at(&self.path, &new, run)?;
        let is_taken = |path: &Path| path.symlink_metadata().is_ok();
        let (mut candidate, mut number) = (self.path.clone(), 1);
        loop {
            match (!is_taken(&candidate)).then(|| fs::rename(&new, &candidate)) {
                Some(Ok(())) => return Ok(candidate),
                Some(Err(error)) if !is_taken(&candidate) => return Err(error),
                _ => number += 1,
            }
            candidate.clone_from(&self.path);
            candidate.as_mut_os_string().push(format!("-{number}"));
        }
    }

    /// Locks a folder until the process ends. Some cluster file systems have no locks.
    fn take(&self, folder: &Path) -> Result<()> {
        let lock = File::create(folder.join(LOCK_FILE)).map_err(|source| failed(folder, source))?;
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            let cause = "another process is writing this run. Wait for it, or stop it";
            return Err(Error::Input(format!("{}: {cause}", folder.display())));
        }
        publish::recover(folder).map_err(|source| failed(folder, source))?;
        self.claim.get_or_init(|| (folder.to_owned(), lock));
        Ok(())
    }

    fn nearest_existing(&self) -> PathBuf {
        let path = Path::new(".").join(&self.path);
        let mut ancestors = path.ancestors().skip(usize::from(!self.chosen));
        let existing = ancestors.find(|ancestor| ancestor.symlink_metadata().is_ok());
        existing.unwrap_or(Path::new(".")).to_owned()
    }

    fn check_existing(&self) -> Result<()> {
        let refuse = |cause: &str| Err(Error::Input(format!("{}: {cause}", self.path.display())));
        if !self.path.is_dir() {
            return refuse("this exists, and is not a folder. Choose another --output");
        }
        let is_empty = match fs::read_dir(&self.path) {
            Ok(mut entries) => entries
                .all(|entry| entry.is_ok_and(|entry| publish::is_leftover(&entry.file_name()))),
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
        let existing = &self.nearest_existing();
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

fn failed(path: &Path, source: io::Error) -> Error {
    let path = path.to_owned();
    Error::Output { path, source }
}

/// Writes a run into `new`, on its way to `folder`.
fn write_at(folder: &Path, new: &Path, run: &mut Run) -> io::Result<()> {
    if let Some(invocation) = &mut run.summary.invocation {
        let parent = Path::new(".").join(folder.parent().unwrap_or(folder));
        let folder = (folder.canonicalize()).or_else(|_| {
            Ok::<_, io::Error>(
                parent
                    .canonicalize()?
                    .join(folder.file_name().unwrap_or_default()),
            )
        })?;
        let relative = pathdiff::diff_paths(&invocation.directory, folder);
        invocation.directory = relative.unwrap_or(invocation.directory.clone());
    }
    publish::write(new, run)
}

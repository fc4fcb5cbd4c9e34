//! Chooses the run folder, locks it, and decides where in it a run belongs.

use super::contents::Run;
use super::files::{self, failed, refused};
use super::guard::{enclosing_run, protected, run_holding, settle, take, unwritable};
use super::manifest::{Manifest, Stage};
use super::open::{StoredRun, read_summary};
use super::summary::Input;
use super::workspace::{WORK_FOLDER, Workspace};
use super::{MANIFEST_FILE, PENDING_FOLDER, draft, publish};
use manychain_base::{Error, Result};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};
use std::{fs, io};

/// A shorter run is quicker to repeat than to flush to the disk.
const DURABLE_FROM_SECONDS: f64 = 5.0;

/// Where a run will be written. Nothing is there until the first [`Destination::write`].
pub struct Destination {
    path: PathBuf,
    /// Whether the user chose the name, and so perhaps made the folder.
    chosen: bool,
    /// The folder that it has taken, with the workspace that keeps other writers out.
    claim: OnceLock<(PathBuf, Workspace)>,
    /// Whether the folder holds another run, or an earlier end of this one. That stays until this
    /// one has finished.
    is_successor: AtomicBool,
    /// A folder that it created, which is removed again if nothing could be written.
    made: OnceLock<PathBuf>,
}

impl Destination {
    fn new(path: PathBuf, chosen: bool) -> Destination {
        Destination {
            path,
            chosen,
            claim: OnceLock::new(),
            is_successor: AtomicBool::new(false),
            made: OnceLock::new(),
        }
    }

    /// A folder that the user named. It must be new or empty or, with `overwrite`, hold a run.
    pub fn chosen(path: &Path, overwrite: bool) -> Result<Destination> {
        // Collecting the components drops a trailing slash.
        let destination = Destination::new(path.components().collect(), true);
        let path = &destination.path;
        let cause = match Contents::of(path).map_err(unwritable(path))? {
            Contents::Nothing => return destination.check_writable(),
            Contents::File => "this exists, and is not a folder. Choose another --output",
            Contents::Other => {
                "this folder holds other files, and no run to replace. Choose another --output"
            }
            Contents::Run if !overwrite => {
                "this folder already holds a run. Choose another --output, or pass --overwrite"
            }
            Contents::Run if enclosing_run(path)? != *path => {
                "this is part of the run in the folder above. Choose that as the --output"
            }
            Contents::Run => {
                destination.take_run()?;
                destination.is_successor.store(true, Ordering::Relaxed);
                return Ok(destination);
            }
        };
        Err(refused(path, cause))
    }

    /// A new folder in the working directory: `model-run` for `model.stan`, then `model-run-2`.
    pub fn named_after(input: &Path) -> Result<Destination> {
        let stem = input.file_stem().unwrap_or("manychain".as_ref());
        let stem: String = stem.to_string_lossy().chars().take(60).collect();
        Destination::new(PathBuf::from(stem + "-run"), false).check_writable()
    }

    /// The folder of a run that is to go on, and the newest work that it holds.
    pub fn resumed<C: serde::de::DeserializeOwned>(
        path: &Path,
    ) -> Result<(Destination, StoredRun<C>)> {
        read_summary(path)?;
        if Contents::of(path).map_err(failed(path))? != Contents::Run {
            // Opening it gives the error that names what is missing.
            StoredRun::<C>::open(path, None)?;
        }
        let destination = Destination::new(enclosing_run(path)?, true);
        destination.take_run()?;
        let pending = publish::pending(&destination.path).map_err(failed(path))?;
        (destination.is_successor).store(pending.is_some(), Ordering::Relaxed);
        let newest = pending.as_ref().unwrap_or(&destination.path);
        let stored = StoredRun::open(newest, Some(&destination.path))?;
        Ok((destination, stored))
    }

    /// Refuses inputs that the run would replace. Their paths start from `directory`.
    pub fn refuse_to_replace(&self, inputs: &[Input], directory: &Path) -> Result<()> {
        let Some(folder) = self.folder() else {
            return Ok(());
        };
        let own = folder.canonicalize().map_err(failed(folder))?;
        for input in inputs {
            let path = &directory.join(&input.path);
            let run = run_holding(path).map_err(failed(path))?;
            if run.is_some_and(|run| run == own || run == own.join(PENDING_FOLDER)) {
                return Err(Error::Input(format!(
                    "{}: this input is part of the run in {}, which would be replaced. Choose \
                     another --output",
                    input.path,
                    folder.display()
                )));
            }
        }
        Ok(())
    }

    /// The folder that it has taken.
    pub fn folder(&self) -> Option<&Path> {
        self.claim.get().map(|(folder, _)| folder.as_path())
    }

    /// The bytes that may still be written there, if the system knows.
    pub fn room(&self) -> Option<u64> {
        fs4::available_space(self.nearest_existing()).ok()
    }

    /// Writes the run in place of what it last wrote, completes its summary, and returns where it
    /// is. A successor waits in the folder `unfinished` until it has finished. If something else
    /// has taken a chosen folder, the run goes beside it under a numbered name.
    pub fn write(&self, run: &mut Run<impl serde::Serialize>) -> Result<PathBuf> {
        let (folder, workspace) = match self.claim.get() {
            Some(claim) => claim,
            None => {
                let claim = self.create().map_err(failed(&self.path))?;
                self.claim.get_or_init(|| claim)
            }
        };
        self.replace(folder, workspace, run).map_err(failed(folder))
    }

    fn replace(
        &self,
        folder: &Path,
        workspace: &Workspace,
        run: &mut Run<impl serde::Serialize>,
    ) -> io::Result<PathBuf> {
        settle(folder, workspace)?;
        if let Some(invocation) = &mut run.summary.invocation {
            let relative = pathdiff::diff_paths(&invocation.directory, folder.canonicalize()?);
            invocation.directory = relative.unwrap_or(invocation.directory.clone());
        }
        let (stage, old) = (Stage::of(run), Manifest::read(folder)?);
        let is_behind = old.is_some_and(|old| stage < old.stage);
        let waits =
            is_behind || (stage < Stage::Finished && self.is_successor.load(Ordering::Relaxed));
        let mut obstacle = None;
        if !waits {
            obstacle = put(folder, false, workspace, run)?;
            if obstacle.is_none() {
                self.is_successor.store(false, Ordering::Relaxed);
                return Ok(folder.to_owned());
            }
        }
        let pending = folder.join(PENDING_FOLDER);
        if let Some(path) = put(&pending, true, workspace, run)? {
            return Err(publish::in_the_way(&path));
        }
        match obstacle.filter(|_| stage == Stage::Finished) {
            Some(path) => Err(io::Error::other(format!(
                "{}, and give `manychain resume`. Meanwhile the result is in {}",
                publish::in_the_way(&path),
                pending.display()
            ))),
            None => Ok(pending),
        }
    }

    /// Takes the first of `path`, `path-2`, `path-3`, … that holds nothing.
    fn create(&self) -> io::Result<(PathBuf, Workspace)> {
        let (mut candidate, mut number) = (self.path.clone(), 1);
        loop {
            let is_vacant = || Ok::<_, io::Error>(Contents::of(&candidate)? == Contents::Nothing);
            let is_new = !files::exists(&candidate)?;
            if is_vacant()?
                && let Some(workspace) = Workspace::exclusive(&candidate)?
                && is_vacant()?
            {
                if is_new {
                    self.made.get_or_init(|| candidate.clone());
                }
                return Ok((candidate, workspace));
            }
            number += 1;
            candidate = match self.path.file_name() {
                Some(_) => self.path.clone(),
                None => self.path.canonicalize()?,
            };
            candidate.as_mut_os_string().push(format!("-{number}"));
        }
    }

    /// Takes a folder whose run is to be replaced.
    fn take_run(&self) -> Result<()> {
        let folder = &self.path;
        if let Some(path) = protected(folder).map_err(failed(folder))? {
            let cause = "this is read-only, so the run is not replaced. Make it writable, or \
                         work in another folder";
            return Err(refused(&path, cause));
        }
        let workspace = take(folder)?;
        let pending = folder.join(PENDING_FOLDER);
        let is_taken = match Contents::of(&pending).map_err(failed(folder))? {
            Contents::Run => publish::pending(folder).map_err(failed(folder))?.is_none(),
            contents => contents == Contents::File,
        };
        if is_taken {
            let cause = "the run needs this name for its unfinished work. Move this away";
            return Err(refused(&pending, cause));
        }
        self.claim.get_or_init(|| (folder.clone(), workspace));
        Ok(())
    }

    fn nearest_existing(&self) -> PathBuf {
        let path = Path::new(".").join(&self.path);
        let mut ancestors = path.ancestors().skip(usize::from(!self.chosen));
        let existing = ancestors.find(|ancestor| ancestor.symlink_metadata().is_ok());
        existing.unwrap_or(Path::new(".")).to_owned()
    }

    fn check_writable(self) -> Result<Destination> {
        files::check_writable(&self.nearest_existing()).map_err(unwritable(&self.path))?;
        Ok(self)
    }
}

impl Drop for Destination {
    fn drop(&mut self) {
        self.claim.take();
        drop(self.made.get().map(fs::remove_dir));
    }
}

#[derive(PartialEq)]
enum Contents {
    /// No folder, an empty one, or only what a kill leaves before the first checkpoint.
    Nothing,
    Run,
    Other,
    /// Or anything else that is not a folder.
    File,
}

impl Contents {
    fn of(path: &Path) -> io::Result<Contents> {
        Ok(if files::exists(path)? && !files::is_folder(path)? {
            Contents::File
        } else if publish::manifest(path)?.is_some() {
            Contents::Run
        } else if (files::names_in(path)?.iter()).all(|name| name == WORK_FOLDER) {
            Contents::Nothing
        } else {
            Contents::Other
        })
    }
}

/// Writes a run and publishes it in `folder`, or returns the user's file that is in its way.
fn put(
    folder: &Path,
    is_pending: bool,
    workspace: &Workspace,
    run: &mut Run<impl serde::Serialize>,
) -> io::Result<Option<PathBuf>> {
    let present = Manifest::read(folder)?;
    if present.is_none() && files::exists(&folder.join(MANIFEST_FILE))? {
        return Ok(Some(folder.join(MANIFEST_FILE)));
    }
    let old = present.unwrap_or_default();
    run.summary.files.clear();
    for (own, _) in &run.products.files {
        let name = files::first_free(own, |name| old.is_free(folder, name))?;
        let note = format!("{own} in the run folder is yours, so the run's is {name}.");
        if name != *own && !run.summary.notes.contains(&note) {
            run.summary.notes.push(note);
        }
        run.summary.files.push(name);
    }
    let draft = workspace.draft("run")?;
    let new = draft::write(&draft, run, is_pending)?;
    if let Some(path) = publish::obstacle(folder, &old, &new)? {
        return Ok(Some(path));
    }
    let is_durable =
        run.summary.seconds.total >= DURABLE_FROM_SECONDS || old.stage == Stage::Finished;
    if is_durable {
        draft::sync(&draft, &new)?;
    }
    publish::commit(folder, &draft, workspace)?;
    if is_durable {
        files::sync_entries(&folder.join(WORK_FOLDER));
    }
    publish::settle(folder, workspace).map_err(|error| {
        let advice = "The run is stored, and `manychain resume` puts its files in place";
        io::Error::new(error.kind(), format!("{error}. {advice}"))
    })?;
    Ok(None)
}

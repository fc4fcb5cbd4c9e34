//! Puts a report in a run folder. It needs no lock, so a run that is under way can be drawn.

use super::workspace::Workspace;
use super::{REPORT_FILE, files, publish, seal};
use std::path::{Path, PathBuf};
use std::{fs, io};

/// `report.html`, or a numbered name if that is the user's.
pub fn report_path(folder: &Path) -> io::Result<PathBuf> {
    files::first_free(REPORT_FILE, |name| {
        Ok(!files::exists(&folder.join(name))? || publish::owns_report(folder, name)?)
    })
    .map(|name| folder.join(name))
}

/// Seals and publishes the page that `write` makes, which must contain a [`seal::BLANK`].
pub fn write_report(
    folder: &Path,
    write: impl FnOnce(&Path) -> io::Result<()>,
) -> io::Result<PathBuf> {
    let (workspace, path) = (Workspace::new(folder)?, report_path(folder)?);
    let name = path.file_name().unwrap_or_default();
    let draft = workspace.draft("report")?.join(name);
    write(&draft)?;
    seal::seal(&draft)?;
    fs::rename(draft, &path).map(|()| path)
}

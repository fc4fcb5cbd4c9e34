//! File operations that tell a missing file from a failed call. So a transient disk error cannot
//! make a name look free or a run look gone.

use super::summary::hex;
use manychain_base::Error;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// An input error about a path.
pub fn refused(path: &Path, cause: &str) -> Error {
    Error::Input(format!("{}: {cause}", path.display()))
}

/// Turns a failed write into an output error.
pub fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |source| Error::Output {
        path: path.to_owned(),
        source,
    }
}

/// `None` if the file or one of its folders does not exist.
pub fn found<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error) if [ErrorKind::NotFound, ErrorKind::NotADirectory].contains(&error.kind()) => {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}

/// A link exists even if it leads nowhere.
pub fn exists(path: &Path) -> io::Result<bool> {
    Ok(found(path.symlink_metadata())?.is_some())
}

pub fn is_file(path: &Path) -> io::Result<bool> {
    Ok(found(path.metadata())?.is_some_and(|entry| entry.is_file()))
}

pub fn is_folder(path: &Path) -> io::Result<bool> {
    Ok(found(path.metadata())?.is_some_and(|entry| entry.is_dir()))
}

pub fn is_read_only(path: &Path) -> io::Result<bool> {
    Ok(found(path.metadata())?.is_some_and(|entry| entry.permissions().readonly()))
}

/// Tests for write access without creating a file that a kill could leave behind.
pub fn check_writable(folder: &Path) -> io::Result<()> {
    // The dot makes it fail for a file.
    let folder = folder.join(".");
    #[cfg(any(target_os = "linux", target_os = "macos"))]
    return Ok(rustix::fs::access(folder, rustix::fs::Access::WRITE_OK)?);
    #[cfg(not(any(target_os = "linux", target_os = "macos")))]
    tempfile::tempfile_in(folder).map(drop)
}

pub fn is_plain_name(name: &str) -> bool {
    Path::new(name).file_name() == Some(name.as_ref())
}

/// The names in a folder, if there is one.
pub fn names_in(folder: &Path) -> io::Result<Vec<OsString>> {
    let entries = found(fs::read_dir(folder))?.into_iter().flatten();
    entries.map(|entry| Ok(entry?.file_name())).collect()
}

/// `None` if the file is absent, or holds something else.
pub fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    if !is_file(path)? {
        return Ok(None);
    }
    let parsed = |text: Vec<u8>| {
        serde_json::from_slice(text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text)).ok()
    };
    Ok(found(fs::read(path))?.and_then(parsed))
}

/// The SHA-256 of a file.
pub fn digest(path: &Path) -> io::Result<String> {
    digest_of(File::open(path)?)
}

pub fn digest_of(mut reader: impl Read) -> io::Result<String> {
    let (mut hasher, mut buffer) = (Sha256::new(), vec![0; 1 << 16]);
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(hex(&hasher.finalize())),
            length => hasher.update(&buffer[..length]),
        }
    }
}

pub fn remove_if_empty(folder: &Path) -> io::Result<()> {
    match found(fs::remove_dir(folder)) {
        // POSIX allows either.
        Err(error)
            if [ErrorKind::DirectoryNotEmpty, ErrorKind::AlreadyExists].contains(&error.kind()) =>
        {
            Ok(())
        }
        outcome => outcome.map(drop),
    }
}

/// Removes a folder of our own. It may hold links to files of the user's, in read-only folders.
pub fn remove_tree(folder: &Path) -> io::Result<()> {
    #[cfg(unix)]
    fn unlock(path: &Path) -> io::Result<()> {
        use std::os::unix::fs::PermissionsExt;
        if path.symlink_metadata()?.is_dir() {
            fs::set_permissions(path, fs::Permissions::from_mode(0o700))?;
            (names_in(path)?.iter()).try_for_each(|name| unlock(&path.join(name)))?;
        }
        Ok(())
    }
    match found(fs::remove_dir_all(folder)) {
        #[cfg(unix)]
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            unlock(folder).and_then(|()| fs::remove_dir_all(folder))
        }
        outcome => outcome.map(drop),
    }
}

/// Waits until a folder's entries are on the disk. Windows and some network file systems cannot
/// be asked, and order such changes by themselves.
pub fn sync_entries(folder: &Path) {
    drop(File::open(folder).and_then(|folder| folder.sync_all()));
}

/// `tracks.tsv`, `tracks-2.tsv`, `tracks-3.tsv`, …
pub fn numbered(name: &str) -> impl Iterator<Item = String> {
    let (stem, extensions) = name.split_at(name.find('.').unwrap_or(name.len()));
    let others = (2..).map(move |number| format!("{stem}-{number}{extensions}"));
    std::iter::once(name.to_owned()).chain(others)
}

/// The first of the [`numbered`] names that is free.
pub fn first_free(name: &str, is_free: impl Fn(&str) -> io::Result<bool>) -> io::Result<String> {
    let free = |name: String| is_free(&name).map(|free| free.then_some(name)).transpose();
    numbered(name).find_map(free).expect("the names never end")
}

//! The guards on the run folder: nothing of the user's is lost, and neither is a run.

use super::mock::{Mock, fixed, options};
use manychain_base::{Error, Result};
use manychain_host::store::{Destination, read_summary};
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

crate::tests![
    nothing_exists_until_the_run_is_written,
    a_run_is_replaced_only_when_asked,
    what_is_not_a_run_is_never_replaced,
    a_failed_write_leaves_things_as_they_were,
    a_run_goes_beside_a_folder_that_was_taken_meanwhile,
];

pub fn write(destination: &Destination, mock: &Mock, seed: u64) -> Result<PathBuf> {
    let mut run = mock.run(&fixed(32, 100), &options(seed))?;
    destination.write(&mut run)
}

fn store(path: &Path, overwrite: bool, seed: u64) -> Result<PathBuf> {
    write(
        &Destination::chosen(path, overwrite)?,
        &Mock::ar1(1, 0.0),
        seed,
    )
}

fn entries(folder: &Path) -> Vec<String> {
    let names = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name());
    let mut names: Vec<String> = names.map(|name| name.into_string().unwrap()).collect();
    names.sort();
    names
}

fn assert_refused(path: &Path, overwrite: bool, cause: &str) {
    let Err(Error::Input(message)) = Destination::chosen(path, overwrite) else {
        panic!("{} was not refused", path.display());
    };
    assert!(
        message.starts_with(path.to_str().unwrap()) && message.contains(cause),
        "{message}"
    );
}

fn nothing_exists_until_the_run_is_written() {
    let root = TempDir::new().unwrap();
    let path = root.path().join("new/deep/run");
    let destination = Destination::chosen(&path, false).unwrap();
    assert!(entries(root.path()).is_empty());
    let mut run = Mock::ar1(3, 0.5).run(&fixed(32, 50), &options(1)).unwrap();
    assert_eq!(destination.write(&mut run).unwrap(), path);
    drop(destination);
    assert_eq!(
        entries(&path),
        [
            "checkpoint",
            "draws.zarr",
            "run-manifest.json",
            "summary.json"
        ]
    );
    assert_eq!(read_summary(&path).unwrap(), run.summary);
}

fn a_run_is_replaced_only_when_asked() {
    let root = TempDir::new().unwrap();
    let path = root.path();
    store(path, false, 1).unwrap();
    fs::write(path.join("figure.png"), "mine").unwrap();
    assert_refused(path, false, "--overwrite");

    let destination = Destination::chosen(path, true).unwrap();
    assert_eq!(read_summary(path).unwrap().seed, 1);
    let mut other = Mock::ar1(1, 0.0);
    other.layout.quantities[0].name = "y".into();
    write(&destination, &other, 2).unwrap();
    drop(destination);
    assert_eq!(read_summary(path).unwrap().seed, 2);
    assert_eq!(
        entries(path),
        [
            "checkpoint",
            "draws.zarr",
            "figure.png",
            "run-manifest.json",
            "summary.json"
        ]
    );
    assert_eq!(
        entries(&path.join("draws.zarr/posterior")),
        ["chain", "draw", "y", "zarr.json"]
    );
}

fn what_is_not_a_run_is_never_replaced() {
    let root = TempDir::new().unwrap();
    let file = root.path().join("summary.json");
    fs::write(&file, r#"{"format_version": 1, "thesis": "chapter 3"}"#).unwrap();
    assert_refused(root.path(), true, "other files");
    assert_refused(&file, true, "not a folder");
    assert_refused(&file.join("run"), true, "cannot be written");
    assert_refused(
        &root.path().join("n".repeat(300)),
        true,
        "cannot be written",
    );
    assert_eq!(entries(root.path()), ["summary.json"]);
}

fn a_failed_write_leaves_things_as_they_were() {
    let root = TempDir::new().unwrap();
    let old = store(&root.path().join("old"), false, 1).unwrap();
    let mut unwritable = Mock::ar1(1, 0.0);
    unwritable.layout.quantities[0].name = "n".repeat(300);
    for path in [old.clone(), root.path().join("new")] {
        let outcome = write(&Destination::chosen(&path, true).unwrap(), &unwritable, 2);
        assert!(matches!(outcome, Err(Error::Output { .. })));
    }
    assert_eq!(entries(root.path()), ["old"]);
    assert_eq!(
        entries(&old),
        [
            "checkpoint",
            "draws.zarr",
            "run-manifest.json",
            "summary.json"
        ]
    );
    assert_eq!(read_summary(&old).unwrap().seed, 1);
    assert!(old.join("draws.zarr/posterior/x").is_dir());
}

fn a_run_goes_beside_a_folder_that_was_taken_meanwhile() {
    let root = TempDir::new().unwrap();
    let path = root.path().join("run");
    let slow = Destination::chosen(&path, false).unwrap();
    store(&path, false, 1).unwrap();
    let folder = write(&slow, &Mock::ar1(1, 0.0), 2).unwrap();
    assert_eq!(folder, root.path().join("run-2"));
    assert_eq!(
        [path, folder].map(|run| read_summary(&run).unwrap().seed),
        [1, 2]
    );
}

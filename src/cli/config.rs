//! Turns a `--config` file into flags.

use std::ffi::OsString;

pub fn expanded(_: &clap::Command, words: Vec<OsString>) -> crate::Result<Vec<OsString>> {
    Ok(words)
}

//! What a sampling command is given for.
//!
//! `resume` and `merge` need a run's target again. They get it by giving the run's own command
//! once more, with an errand in a hidden flag, so they work for every target alike.

use manychain_base::{Error, Result};
use manychain_host::run::Extension;
use manychain_host::store::{self, Invocation};
use serde::{Deserialize, Serialize};
use std::ffi::OsString;
use std::path::{Path, PathBuf};

/// Flags that `resume` and `merge` take anew or find in the checkpoint.
const PASSING_FLAGS: [&str; 11] = [
    "config",
    "shard",
    "output",
    "overwrite",
    "backend",
    "device",
    "threads",
    "max-time",
    "checkpoint-every",
    "quiet",
    "json",
];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Errand {
    pub invocation: Invocation,
    pub task: Task,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Task {
    Run,
    Resume {
        folder: PathBuf,
        extension: Option<Extension>,
    },
    Merge {
        folders: Vec<PathBuf>,
    },
}

impl std::str::FromStr for Errand {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> serde_json::Result<Errand> {
        serde_json::from_str(text)
    }
}

impl Errand {
    /// A fresh run of this command line, which starts with the program's name.
    pub fn of(words: &[OsString]) -> Option<Errand> {
        let words = words
            .iter()
            .skip(1)
            .map(|word| word.to_str().map(str::to_owned));
        let invocation = Invocation {
            words: lasting(words.collect::<Option<_>>()?),
            directory: Path::new(".").canonicalize().ok()?,
        };
        Some(Errand {
            invocation,
            task: Task::Run,
        })
    }

    /// A task for the run in `folder`. It moves this process to where the run's command was
    /// given, if the inputs are still there, so all other paths must be absolute by now.
    pub fn again(folder: &Path, task: Task) -> Result<Errand> {
        let mut invocation = store::read_invocation(folder)?;
        let home = store::owner(folder)?.join(&invocation.directory);
        let inputs = store::read_summary(folder)?.inputs;
        let has_inputs = inputs.iter().all(|input| home.join(&input.path).exists());
        let directory = if has_inputs { &home } else { Path::new(".") }.canonicalize();
        invocation.directory = (directory
            .and_then(|directory| std::env::set_current_dir(&directory).map(|()| directory)))
        .or_else(|_| std::env::current_dir())
        .map_err(|error| Error::Input(format!("{}: {error}", home.display())))?;
        Ok(Errand { invocation, task })
    }

    /// Adds itself to a command line, before any `--`.
    pub fn add_to(&self, words: &mut Vec<OsString>) {
        if let Ok(text) = serde_json::to_string(self) {
            words.insert(2, format!("--errand={text}").into());
        }
    }
}

/// The words that define the run itself. A configuration file is among them, written out.
fn lasting(words: Vec<String>) -> Vec<String> {
    let mut kept = Vec::new();
    let mut words = words.into_iter();
    while let Some(word) = words.next() {
        let (flag, has_value) = word
            .split_once('=')
            .map_or((&word[..], false), |(flag, _)| (flag, true));
        let is_passing = flag
            .strip_prefix("--")
            .is_some_and(|name| PASSING_FLAGS.contains(&name));
        let is_short = flag.starts_with("-o") || flag.starts_with("-q");
        let takes_next = match is_short {
            true => ["-o", "-qo"].contains(&&word[..]),
            false => !has_value && !["--overwrite", "--quiet", "--json"].contains(&flag),
        };
        if !is_passing && !is_short {
            kept.push(word);
        } else if takes_next {
            words.next();
        }
    }
    kept
}

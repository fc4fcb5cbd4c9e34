//! The typed job that every front end builds, and that a run folder stores.

use crate::targets::Command;
use manychain_base::options::{Arity, Entry, Options, Texts, texts_of};
use manychain_base::{Error, Result};
use manychain_host::job::RunOptions;
use manychain_host::store::Invocation;
use serde_json::{Map, Value};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// What to sample, and with which options. It serialises as one flat object, whose keys are
/// `command` and the options' names.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(into = "Map<String, Value>", try_from = "Map<String, Value>")]
pub struct Job {
    /// The target and its own options.
    pub command: Command,
    /// The ensemble, and the run folder.
    pub run: RunOptions,
    /// Contents that are read in place of the files of these names. They are not stored, so a run
    /// that is to be resumed needs real files.
    pub texts: BTreeMap<PathBuf, String>,
}

impl Job {
    /// A job with the default ensemble.
    pub fn new(command: impl Into<Command>) -> Job {
        Job {
            command: command.into(),
            run: RunOptions::default(),
            texts: BTreeMap::new(),
        }
    }

    fn named(command: &str) -> Result<Job> {
        (Command::named(command).map(Job::new))
            .ok_or_else(|| Error::Input(format!("`{command}` is not a command that samples")))
    }

    pub(crate) fn options(&mut self) -> &mut dyn Options {
        self
    }

    /// What a run folder stores. Its checkpoint has the shard, and its place is the output.
    pub(crate) fn invocation(&self) -> Invocation {
        let run = RunOptions {
            chains: self.run.chains,
            seed: self.run.seed,
            ..RunOptions::default()
        };
        let mut job = Job {
            run,
            ..Job::new(self.command.clone())
        };
        Invocation {
            words: [
                vec![job.command.name().to_owned()],
                job.options().to_words(),
            ]
            .concat(),
            job: Some(job.into()),
            directory: PathBuf::new(),
        }
    }

    /// The job of a run folder of any format.
    pub(crate) fn stored(invocation: &Invocation) -> Result<Job> {
        let mut job = match &invocation.job {
            Some(fields) => fields.clone().try_into(),
            None => Job::from_words(&invocation.words),
        }?;
        job.options().validate().map(|()| job)
    }

    /// The migration from formats 1 and 2, which stored a command line that had been accepted.
    fn from_words(words: &[String]) -> Result<Job> {
        let mut words = words.iter();
        let mut job = Job::named(words.next().map_or("", String::as_str))?;
        let mut flags_have_ended = false;
        while let Some(word) = words.next() {
            let (mut entry, text) = match word.strip_prefix("--").filter(|_| !flags_have_ended) {
                Some("") => {
                    flags_have_ended = true;
                    continue;
                }
                Some(flag) => {
                    let (name, text) = flag
                        .split_once('=')
                        .map_or((flag, None), |(name, text)| (name, Some(text)));
                    let entry = job.options().entry(name).map_err(Error::Input)?;
                    let switch = (entry.field.arity() == Arity::Switch).then_some("true");
                    (
                        entry,
                        text.or(switch).or_else(|| words.next().map(String::as_str)),
                    )
                }
                None => {
                    let entry = job
                        .entries()
                        .into_iter()
                        .find(|entry| entry.spec.is_positional);
                    (
                        entry.expect("every command has an input"),
                        Some(word.as_str()),
                    )
                }
            };
            let earlier = if entry.field.arity() == Arity::List {
                entry.field.texts()
            } else {
                Texts::new()
            };
            let texts = Vec::from_iter(earlier.into_iter().chain(text.map(Into::into)));
            (entry.set_typed(&texts))
                .map_err(|cause| Error::Input(format!("{}: {cause}", entry.spec)))?;
        }
        Ok(job)
    }
}

impl Options for Job {
    fn entries(&mut self) -> Vec<Entry<'_>> {
        self.command
            .entries()
            .into_iter()
            .chain(self.run.entries())
            .collect()
    }
}

impl From<Job> for Map<String, Value> {
    fn from(mut job: Job) -> Map<String, Value> {
        let command = ("command".to_owned(), job.command.name().into());
        [command]
            .into_iter()
            .chain(job.options().to_json())
            .collect()
    }
}

impl TryFrom<Map<String, Value>> for Job {
    type Error = Error;

    fn try_from(mut fields: Map<String, Value>) -> Result<Job> {
        let mut job = Job::named(
            fields
                .remove("command")
                .unwrap_or_default()
                .as_str()
                .unwrap_or_default(),
        )?;
        for (name, value) in fields {
            let mut entry = job.options().entry(&name).map_err(Error::Input)?;
            (texts_of(&value).and_then(|texts| entry.set(&texts)))
                .map_err(|cause| Error::Input(format!("{name}: {cause}")))?;
        }
        Ok(job)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn migrated(line: &str) -> Job {
        Job::from_words(&Vec::from_iter(line.split(' ').map(String::from))).unwrap()
    }

    #[test]
    fn every_form_of_a_stored_command_line_migrates() {
        let line = "loops --beads=40 --track a --fold -0.5 --one-way --track=b --direction-columns 8,9 \
                    --beads 50 --dynamics EQUILIBRIUM --region 1:1M-2M --resolution 5kb -- --in.bedpe";
        let fields = json!(migrated(line));
        let expected = json!({
            "command": "loops", "input": "--in.bedpe", "beads": 50, "track": ["a", "b"], "fold": -0.5, "one_way": true,
            "direction_columns": [8, 9], "dynamics": "equilibrium", "region": "1:1000000-2000000", "resolution": 5000,
        });
        for (name, value) in expected.as_object().unwrap() {
            assert_eq!(fields[name], *value, "{name}");
        }
        assert_eq!(
            json!(migrated("sample 007 --max-treedepth 3"))["max_depth"],
            3
        );
    }

    #[cfg(unix)]
    #[test]
    fn any_path_survives_the_json() {
        use std::os::unix::ffi::OsStrExt;
        let program = crate::ProgramOptions {
            model: std::ffi::OsStr::from_bytes(b"caf\xe9.stan").into(),
            data: None,
            include_paths: vec!["x,y".into()],
        };
        let job = Job::new(crate::SampleOptions {
            program,
            ..Default::default()
        });
        assert_eq!(Job::stored(&job.invocation()).unwrap(), job);
    }

    #[test]
    fn a_job_survives_its_json_and_its_command_line() {
        for line in [
            "sample 1e3 --data true --init 0.1 --anneal 3.5:1 --seed 18446744073709551615 --adapt-delta 0.9000000000000001",
            "spins --lattice 4X4 --field -1e-9 --maximise --keep 3",
            "loops 1.50 --region chr1:1k-9k --potts 1 --track-energy 1 --track-energy -2",
        ] {
            let job = migrated(line);
            let Invocation {
                job: fields, words, ..
            } = job.invocation();
            let text = json!(fields).to_string();
            assert_eq!(serde_json::from_str::<Job>(&text).unwrap(), job);
            assert_eq!(Job::from_words(&words).unwrap(), job);
        }
    }
}

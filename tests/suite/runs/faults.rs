//! Fails or kills a command at each of its file-system calls in turn. After each, the user's files
//! are intact, the last finished result opens, and plain `resume` completes the job.

use super::resuming::{send, wait_for};
use super::tracer::{Call, Fault, FileSystem, trace};
use super::{Desk, copy};
use crate::harness::{Finished, finished};
use manychain_host::store::{is_finished, read_summary, read_traces};
use rand::{SeedableRng, rngs::StdRng, seq::SliceRandom};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use tempfile::TempDir;

crate::tests![
    a_sample_of_calls_fail_or_are_killed,
    every_call_of_a_run: Patience,
    every_call_of_a_resume: Patience,
    every_call_of_an_extension: Patience,
    every_call_of_an_overwrite: Patience,
    every_call_of_a_migration: Patience,
    every_call_of_an_export: Patience,
    a_second_writer_is_refused_without_flock,
];

const FIRST: &str = "spins --lattice 4x4 --temperature 2.5 --sweeps 40 --chains 32 --seed 1 -o run";

struct Job {
    /// The commands that lay the desk.
    before: &'static [&'static str],
    fixture: Option<&'static str>,
    line: &'static str,
}

const fn job(before: &'static [&'static str], line: &'static str) -> Job {
    Job {
        before,
        fixture: None,
        line,
    }
}

const RUN: Job = job(&[], FIRST);
const RESUME: Job = job(
    &["spins --lattice 4x4 --sweeps 40 --chains 32 --seed 1 -o run --max-time 1e-9"],
    "resume run",
);
const EXTENSION: Job = job(&[FIRST], "resume run --sweeps 80");
/// It writes other files and arrays than the first.
const OVERWRITE: Job = job(
    &[FIRST],
    "spins --lattice 4x6 --sweeps 20 --chains 32 --seed 2 -o run --overwrite",
);
const MIGRATION: Job = Job {
    fixture: Some("tests/fixtures/format-1/spins"),
    ..job(&[], "resume run --draws 40")
};
const EXPORTS: [Job; 2] = [
    job(
        &[FIRST, "export run -o out.csv --chains 3"],
        "export run -o out.csv --chains 2 --overwrite",
    ),
    job(
        &[FIRST, "export run --format stan-csv -o out.csv --chains 3"],
        "export run --format stan-csv -o out.csv --chains 2 --overwrite",
    ),
];

const USER_FILES: [&str; 6] = [
    "out_2019.csv",
    "run/notes.txt",
    "run/.manychain-notes/todo",
    "run/draws.zarr/predictions/y/c/0",
    "run/draws.zarr/predictions/notes.txt",
    "run/draws.zarr/posterior/.DS_Store",
];

/// In memory, since the tens of thousands of trials would wait for the disk.
fn desk() -> Desk {
    Desk(
        TempDir::new_in("/dev/shm")
            .or_else(|_| TempDir::new())
            .unwrap(),
    )
}

fn copy_of(original: &Desk) -> Desk {
    let desk = desk();
    copy(&original.path(""), &desk.path(""));
    desk
}

/// Every file and folder, with the contents of the exports.
fn tree(desk: &Desk) -> BTreeMap<PathBuf, Vec<u8>> {
    let (mut all, mut folders) = (BTreeMap::new(), vec![PathBuf::new()]);
    while let Some(folder) = folders.pop() {
        for entry in desk.path("").join(&folder).read_dir().unwrap().flatten() {
            let path = folder.join(entry.file_name());
            let is_export = path.to_str().unwrap().starts_with("out");
            let contents = is_export.then(|| fs::read(entry.path()).unwrap());
            folders.extend(entry.path().is_dir().then(|| path.clone()));
            all.insert(path, contents.unwrap_or_default());
        }
    }
    all
}

/// The draws, the figures and the target's files, if the run is finished.
fn finished_result(desk: &Desk) -> Option<Value> {
    let run = desk.path("run");
    is_finished(&run).unwrap().then(|| {
        // Reading the summary moves files into place, and the draws must open before that too.
        let early = read_traces(&run).unwrap().quantities;
        let result = desk.result("run");
        assert!(json!(early) == result["draws"][0]);
        let names = read_summary(&run).unwrap().files;
        let files = names
            .iter()
            .map(|name| fs::read_to_string(run.join(name)).unwrap());
        json!([result, names, Vec::from_iter(files)])
    })
}

fn give(
    desk: &Desk,
    line: &str,
    system: FileSystem,
    fault: Option<(usize, Fault)>,
) -> (Finished, Vec<Call>) {
    let mut command = desk.command(line);
    // With one thread, the calls come in the same order each time.
    command.env("RAYON_NUM_THREADS", "1");
    trace(
        &mut command,
        &desk.path("").canonicalize().unwrap(),
        system,
        fault,
    )
}

/// A job, with what there is before it and after it.
struct Trials {
    line: &'static str,
    system: FileSystem,
    start: Desk,
    user_files: Vec<&'static str>,
    calls: Vec<Call>,
    /// Filling and removing the drafts is the same on every file system, and in a migration.
    skips_drafts: bool,
    results: [Option<Value>; 2],
    trees: [BTreeMap<PathBuf, Vec<u8>>; 2],
}

impl Trials {
    fn new(job: &Job, system: FileSystem) -> Trials {
        let start = desk();
        if let Some(fixture) = job.fixture {
            copy(
                &Path::new(env!("CARGO_MANIFEST_DIR")).join(fixture),
                &start.path("run"),
            );
        }
        job.before.iter().for_each(|line| drop(start.run(line)));
        let user_files = USER_FILES[..if start.path("run").exists() { 6 } else { 1 }].to_vec();
        user_files.iter().for_each(|name| start.write(name, name));
        let end = copy_of(&start);
        let (outcome, calls) = give(&end, job.line, system, None);
        assert_eq!(outcome.status, Some(0), "{outcome:?}");
        let trials = Trials {
            line: job.line,
            skips_drafts: system == FileSystem::Cluster || job.fixture.is_some(),
            results: [&start, &end].map(finished_result),
            trees: [&start, &end].map(tree),
            system,
            start,
            user_files,
            calls,
        };
        assert!(trials.results[1].is_some() && trials.calls.len() > 50);
        trials
    }

    fn all(&self) -> Vec<(usize, Fault)> {
        let at_call = |(at, call): (usize, &Call)| {
            let faults = [Fault::Kill, Fault::Fail, Fault::FullDisk].into_iter();
            faults
                .take(2 + usize::from(call.needs_space))
                .map(move |fault| (at, fault))
        };
        let is_in_draft = |call: &Call| {
            let path = call.path.to_str().unwrap().split_once("/.manychain/");
            path.is_some_and(|(_, rest)| {
                rest.contains("/run/draws.zarr") || rest.contains("/trash")
            })
        };
        let calls = self.calls.iter().enumerate();
        let calls = calls.filter(|(_, call)| !(self.skips_drafts && is_in_draft(call)));
        calls.flat_map(at_call).collect()
    }

    fn check(&self, (at, fault): (usize, Fault)) {
        let desk = copy_of(&self.start);
        let (outcome, calls) = give(&desk, self.line, self.system, Some((at, fault)));
        let (line, system) = (self.line, self.system);
        let context = format!(
            "{line}: {system:?}, {fault:?} at {at}, {:?}: {}",
            calls.get(at),
            outcome.stderr
        );
        assert!(!calls.get(at).expect(&context).was_made, "{context}");
        match fault {
            Fault::Kill => assert_eq!(outcome.status, None, "{context}"),
            _ => assert!(matches!(outcome.status, Some(0..=2)), "{context}"),
        }
        let checks = || match line.starts_with("export") {
            true => self.check_export(&desk, &outcome),
            false => self.check_run(&desk, &outcome, &calls),
        };
        assert!(std::panic::catch_unwind(checks).is_ok(), "{context}");
    }

    fn check_user_files(&self, desk: &Desk, in_store_too: bool) {
        for name in &self.user_files {
            if in_store_too || !name.contains(".zarr") {
                assert_eq!(desk.read(name), *name);
            }
        }
    }

    fn check_run(&self, desk: &Desk, outcome: &Finished, calls: &[Call]) {
        // Without the exchange, the store is absent between two renames, until the run is opened.
        let was_exchanged = (calls.iter()).all(|call| call.name != "renameat2" || call.was_made);
        self.check_user_files(desk, was_exchanged);
        // Opening finishes a move, and `resume` must cope with one that is unfinished.
        let spare = desk
            .path("run/.manychain/incoming")
            .exists()
            .then(|| copy_of(desk));
        let opened = spare.as_ref().unwrap_or(desk);
        let result = finished_result(opened);
        assert!(self.results.contains(&result));
        assert!(outcome.status != Some(0) || result == self.results[1]);
        if result.is_none() && self.start.path("run").exists() {
            opened.result("run");
        }
        self.check_user_files(opened, true);

        // Before its first checkpoint nothing is known of a job, so its command is given again.
        let is_commit = |call: &Call| call.name == "rename" && call.path.ends_with("run");
        let is_known = calls.iter().any(|call| is_commit(call) && call.was_made);
        let line = if is_known { "resume run" } else { self.line };
        let again = match self.system {
            FileSystem::Local => finished(desk.command(line).env("RAYON_NUM_THREADS", "1")),
            FileSystem::Cluster => give(desk, line, self.system, None).0,
        };
        assert_eq!(again.status, Some(0), "{line}: {}", again.stderr);
        assert!(finished_result(desk) == self.results[1]);
        self.check_user_files(desk, true);
        self.check_tree(desk);
    }

    fn check_export(&self, desk: &Desk, outcome: &Finished) {
        self.check_user_files(desk, true);
        assert!(finished_result(desk) == self.results[0]);
        let exports = |tree: &BTreeMap<PathBuf, Vec<u8>>| {
            Vec::from_iter(
                tree.clone()
                    .into_iter()
                    .filter(|(_, contents)| !contents.is_empty()),
            )
        };
        let (left, [old, new]) = (exports(&tree(desk)), self.trees.each_ref().map(exports));
        let is_part_of = |whole: &Vec<_>| left.iter().all(|file| whole.contains(file));
        assert!(is_part_of(&old) || is_part_of(&new));
        assert!(outcome.status != Some(0) || left == new);
        assert!(self.line.contains("stan-csv") || left == old || left == new);
        assert_eq!(give(desk, self.line, self.system, None).0.status, Some(0));
        self.check_tree(desk);
    }

    /// Nothing is missing, and nothing is left over.
    fn check_tree(&self, desk: &Desk) {
        let (seen, expected) = (tree(desk), &self.trees[1]);
        let all = seen.keys().chain(expected.keys());
        let differing = Vec::from_iter(all.filter(|&path| seen.get(path) != expected.get(path)));
        assert!(differing.is_empty(), "{differing:?}");
    }
}

/// Half of the sample is at renames, which are few and matter most.
fn a_sample_of_calls_fail_or_are_killed() {
    let mut random = StdRng::seed_from_u64(1);
    for job in [RUN, RESUME, EXTENSION, OVERWRITE, MIGRATION]
        .iter()
        .chain(&EXPORTS)
    {
        for system in [FileSystem::Local, FileSystem::Cluster] {
            let trials = Trials::new(job, system);
            let mut all = trials.all();
            all.shuffle(&mut random);
            let is_rename =
                |(at, _): &&(usize, Fault)| trials.calls[*at].name.starts_with("rename");
            let sample = all
                .iter()
                .take(5)
                .chain(all.iter().filter(is_rename).take(5));
            sample.for_each(|&trial| trials.check(trial));
        }
    }
}

fn every_call(job: &Job) {
    for system in [FileSystem::Local, FileSystem::Cluster] {
        let trials = Trials::new(job, system);
        let all = trials.all();
        let fails =
            |&&trial: &&(usize, Fault)| std::panic::catch_unwind(|| trials.check(trial)).is_err();
        let failures = all.iter().filter(fails).take(20).count();
        let calls = all.iter().filter(|trial| trial.1 == Fault::Kill).count();
        let faults = all.len();
        println!("{}: {system:?}, {calls} calls, {faults} faults", job.line);
        assert_eq!(failures, 0);
    }
}

fn every_call_of_a_run() {
    every_call(&RUN);
}

fn every_call_of_a_resume() {
    every_call(&RESUME);
}

fn every_call_of_an_extension() {
    every_call(&EXTENSION);
}

fn every_call_of_an_overwrite() {
    every_call(&OVERWRITE);
}

fn every_call_of_a_migration() {
    every_call(&MIGRATION);
}

fn every_call_of_an_export() {
    EXPORTS.iter().for_each(every_call);
}

/// The first writer's locks are of no use, since the second cannot see them.
fn a_second_writer_is_refused_without_flock() {
    let desk = desk();
    let endless = FIRST.replace("--sweeps 40", "--sweeps 1000000000");
    let mut command = desk.command(&format!("{endless} --threads 1 --checkpoint-every 0.2"));
    let mut first = command.spawn().unwrap();
    wait_for(&desk, &mut first, 0);
    let second = || {
        give(
            &desk,
            "resume run --max-time 0.01",
            FileSystem::Cluster,
            None,
        )
        .0
    };
    let while_running = second();
    send("STOP", &first);
    let while_suspended = second();
    first.kill().unwrap();
    first.wait().unwrap();
    for outcome in [while_running, while_suspended] {
        assert!(
            outcome.status == Some(2) && outcome.stderr.contains("another process"),
            "{outcome:?}"
        );
    }
    assert_eq!(second().status, Some(0));
}

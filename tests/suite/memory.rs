//! How much memory a process takes, and its limits, as Linux tells and enforces them.

use crate::harness::{Finished, finished};
use std::process::{Command, Stdio};
use tempfile::TempDir;

crate::tests![
    memory_on_a_gpu_does_not_follow_the_dispatches: Adapter,
    memory_does_not_follow_the_draws,
    a_limit_on_memory_is_an_error_and_no_abort,
];

const SCHOOLS: &str = r#"sample "$1/eight_schools.stan" --data "$1/eight_schools.json""#;

/// A shell script, in which `$0` is the program and `$1` the examples.
fn shell(folder: &TempDir, script: &str) -> Command {
    let mut shell = Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_manychain")]);
    shell.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/examples"));
    shell.current_dir(folder);
    shell
}

/// The most memory that a command held, in kB, as Linux last told it.
fn peak_memory(folder: &TempDir, line: &str) -> u64 {
    let mut command = shell(folder, &format!("exec \"$0\" {line}"));
    let mut child = command.stdout(Stdio::null()).spawn().unwrap();
    let mut peak = 0;
    loop {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id())).unwrap();
        if let Some(line) = status.lines().find(|line| line.starts_with("VmHWM:")) {
            peak = line.split_whitespace().nth(1).unwrap().parse().unwrap();
        }
        if let Some(status) = child.try_wait().unwrap() {
            assert!(status.success() && peak > 0, "{line}");
            return peak;
        }
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
}

fn memory_on_a_gpu_does_not_follow_the_dispatches() {
    let folder = TempDir::new().unwrap();
    let job = format!("{SCHOOLS} --seed 1 --chains 32 --backend gpu --warmup 50 --quiet");
    // The short run may have to compile what the long one finds in the driver's cache.
    let [short, long] =
        [50, 500].map(|draws| peak_memory(&folder, &format!("{job} --draws {draws}")));
    assert!(long < short + short / 10, "{short} kB, and then {long} kB");
}

fn memory_does_not_follow_the_draws() {
    // With more threads, the peak varies by 5% with the arenas that the allocator gives them.
    const PROCESS: &str = "--backend cpu --threads 1 --quiet";
    let folder = TempDir::new().unwrap();
    let job = format!("{SCHOOLS} --seed 1 {PROCESS}");
    let [short, long] = [1000, 10_000]
        .map(|draws| peak_memory(&folder, &format!("{job} --draws {draws} -o {draws}")));
    let resumed = peak_memory(&folder, &format!("resume 10000 --draws 10100 {PROCESS}"));
    assert!(
        long.max(resumed) < short + short / 10,
        "{short} kB, and then {long} and {resumed} kB"
    );
}

fn a_limit_on_memory_is_an_error_and_no_abort() {
    let folder = TempDir::new().unwrap();
    let limited = |line: &str| {
        let script = format!("ulimit -v 700000 && exec \"$0\" {line} --backend cpu --threads 1");
        let Finished { status, stderr, .. } = finished(&mut shell(&folder, &script));
        (status, stderr)
    };
    assert_eq!(
        limited(&format!("{SCHOOLS} --chains 32 --draws 50")).0,
        Some(0)
    );
    let (status, message) = limited(&format!("{SCHOOLS} --chains 1000000 --draws 50"));
    assert!(
        status == Some(2) && message.contains("`ulimit -v` leaves"),
        "{message}"
    );
    // The lattice is built before anything is planned.
    let (status, message) = limited("spins --lattice 256x256x256");
    assert!(
        status == Some(1) && message.starts_with("error: out of memory"),
        "{message}"
    );
}

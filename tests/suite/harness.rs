//! Declares tests with their needs, and runs them.

use libtest_mimic::{Arguments, Trial};
use manychain_gpu::{self as gpu, Gpu};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};

/// What a test needs beyond a clean clone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Need {
    /// A Vulkan, Metal or DX12 adapter. A software driver will do.
    Adapter,
    /// Real inputs and independent answers: see [`shared`].
    Shared,
    /// Minutes of sampling. Such a test runs only under `--ignored`.
    Patience,
}

pub struct Test {
    pub name: String,
    pub needs: Vec<Need>,
    pub body: fn(),
}

/// Lists a module's tests: `tests![plain, on_the_gpu: Adapter, on_real_data: Adapter + Shared]`.
#[macro_export]
macro_rules! tests {
    ($($body:ident $(: $first:ident $(+ $more:ident)*)?),* $(,)?) => {
        pub fn tests() -> Vec<$crate::harness::Test> {
            vec![$($crate::harness::Test {
                name: format!("{}::{}", module_path!(), stringify!($body)).replace("suite::", ""),
                needs: vec![$($crate::harness::Need::$first $(, $crate::harness::Need::$more)*)?],
                body: $body,
            }),*]
        }
    };
}

/// A path in the folder of third-party inputs and answers: `MANYCHAIN_SHARED`, or else
/// `../shared` beside the checkout.
pub fn shared(path: &str) -> PathBuf {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    let folder = std::env::var_os("MANYCHAIN_SHARED").map_or_else(beside, PathBuf::from);
    folder.join(path)
}

/// The device that tests with [`Need::Adapter`] share.
pub fn gpu() -> Arc<Gpu> {
    static GPU: LazyLock<Arc<Gpu>> = LazyLock::new(|| gpu::open(None).unwrap());
    GPU.clone()
}

/// The binary, ready for arguments. [`finished`] runs it.
pub fn manychain() -> Command {
    Command::new(env!("CARGO_BIN_EXE_manychain"))
}

/// What a command left behind.
#[derive(Debug)]
pub struct Finished {
    /// `None` if a signal ended it.
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// Runs a command to its end.
pub fn finished(command: &mut Command) -> Finished {
    let output = command.output().unwrap();
    Finished {
        status: output.status.code(),
        stdout: String::from_utf8(output.stdout).unwrap(),
        stderr: String::from_utf8(output.stderr).unwrap(),
    }
}

pub fn run(tests: impl Iterator<Item = Test>) {
    // SAFETY: no test has started yet.
    unsafe { gpu::quiet_drivers() };
    let required = std::env::var_os("MANYCHAIN_REQUIRE_ALL").is_some();
    let mut absent = Vec::new();
    if !shared("reference").is_dir() {
        absent.push(Need::Shared);
    }
    if gpu::adapters().is_empty() {
        absent.push(Need::Adapter);
    }
    let trials = tests.map(|test| {
        let missing = test
            .needs
            .iter()
            .copied()
            .find(|need| absent.contains(need));
        let ignored = test.needs.contains(&Need::Patience) || (missing.is_some() && !required);
        let trial = Trial::test(test.name, move || match missing {
            Some(need) => Err(format!("this test needs: {need:?}").into()),
            None => {
                (test.body)();
                Ok(())
            }
        });
        trial.with_ignored_flag(ignored)
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit();
}

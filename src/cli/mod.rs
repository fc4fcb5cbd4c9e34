//! The command line: flags, progress and printing.
//!
//! A command that samples flattens [`RunArgs`] and [`TemperatureArgs`] into its flags, reads its
//! inputs, and hands a [`Job`] to [`execute`].

mod args;
mod bench;
mod config;
mod devices;
mod errand;
mod execute;
mod input;
mod log_density;
mod loops;
mod model;
mod number;
mod progress;
mod resume;
mod sample;
mod spins;
mod summary;
mod table;

pub use args::{Anneal, RunArgs, TemperatureArgs, count, positive};
pub use execute::{Job, execute};

use crate::{Error, Result};
use clap::{CommandFactory, Parser};
use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

const SAMPLING_COMMANDS: [&str; 3] = ["sample", "loops", "spins"];

/// Many-chain MCMC on any GPU and on CPU vector lanes
#[derive(Parser)]
#[command(name = "manychain", version, args_override_self = true)]
enum Command {
    Sample(Box<sample::SampleArgs>),
    Loops(Box<loops::LoopsArgs>),
    Spins(Box<spins::SpinsArgs>),
    Summary(summary::SummaryArgs),
    Resume(resume::ResumeArgs),
    Merge(resume::MergeArgs),
    LogDensity(log_density::LogDensityArgs),
    Devices(devices::DevicesArgs),
    Bench(bench::BenchArgs),
}

/// Runs the command that the process was given, and returns its exit status.
pub fn main() -> ExitCode {
    let words = config::expanded(&Command::command(), std::env::args_os().collect());
    let outcome = words.and_then(|mut words| {
        let samples = SAMPLING_COMMANDS
            .iter()
            .any(|&command| words.get(1).is_some_and(|word| word == command));
        if let Some(errand) = errand::Errand::of(&words).filter(|_| samples) {
            errand.add_to(&mut words);
        }
        dispatch(words)
    });
    outcome.unwrap_or_else(|error| {
        let message = error.to_string();
        // A rendered compiler message has its own heading.
        let headed = message.starts_with("error");
        tell(&format!("{}{message}", if headed { "" } else { "error: " }));
        ExitCode::from(match error {
            Error::Input(_) => 2,
            Error::Device(_) | Error::Output { .. } => 1,
        })
    })
}

fn dispatch(words: Vec<OsString>) -> Result<ExitCode> {
    match Command::parse_from(words) {
        Command::Sample(args) => sample::run(&args),
        Command::Loops(args) => loops::run(&args),
        Command::Spins(args) => spins::run(&args),
        Command::Summary(args) => summary::run(&args),
        Command::Resume(args) => resume::resume(&args),
        Command::Merge(args) => resume::merge(&args),
        Command::LogDensity(args) => log_density::run(&args),
        Command::Devices(args) => devices::run(&args),
        Command::Bench(args) => bench::run(&args),
    }
}

/// Writes results to standard output. A reader that has gone, such as `head`, is no failure.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match (stdout.write_all(text.as_bytes())).and_then(|()| stdout.flush()) {
        Err(source) if source.kind() != ErrorKind::BrokenPipe => Err(Error::Output {
            path: "standard output".into(),
            source,
        }),
        _ => Ok(()),
    }
}

/// Writes a line to standard error. If that fails there is nowhere left to say so.
pub fn tell(message: &str) {
    let _ = writeln!(io::stderr(), "{message}");
}

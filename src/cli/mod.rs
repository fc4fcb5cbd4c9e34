//! The command line: flags, progress and printing.
//!
//! A command that samples flattens [`RunArgs`] and [`TemperatureArgs`] into its flags, reads its
//! inputs, and hands a [`Job`] to [`execute`].

mod args;
mod bench;
mod completions;
mod config;
mod devices;
mod embedded;
mod errand;
mod execute;
mod export;
mod help;
mod input;
mod log_density;
mod loops;
mod model;
mod progress;
mod report;
mod resume;
mod sample;
mod spins;
mod summary;

pub use args::{Anneal, RunArgs, TemperatureArgs, count, positive};
pub use embedded::{Call, News};
pub use execute::{Job, execute};
pub use progress::label as progress_label;

use clap::{CommandFactory, Parser};
use manychain_base::{Error, Result};
use manychain_host::report::{number, table};
use std::ffi::OsString;
use std::io::{self, ErrorKind, Write};
use std::process::ExitCode;

const SAMPLING_COMMANDS: [&str; 3] = ["sample", "loops", "spins"];

/// Many-chain MCMC on any GPU and on CPU vector lanes
#[derive(Parser)]
#[command(name = "manychain", version, args_override_self = true, after_help = help::PROGRAM)]
enum Command {
    #[command(after_help = help::SAMPLE)]
    Sample(Box<sample::SampleArgs>),
    #[command(after_help = help::LOOPS)]
    Loops(Box<loops::LoopsArgs>),
    #[command(after_help = help::SPINS)]
    Spins(Box<spins::SpinsArgs>),
    Summary(summary::SummaryArgs),
    Report(report::ReportArgs),
    Export(export::ExportArgs),
    Resume(resume::ResumeArgs),
    Merge(resume::MergeArgs),
    #[command(after_help = help::LOG_DENSITY)]
    LogDensity(log_density::LogDensityArgs),
    #[command(after_help = help::DEVICES)]
    Devices(devices::DevicesArgs),
    Bench(bench::BenchArgs),
    Completions(completions::CompletionsArgs),
}

/// Runs the command that the process was given, and returns its exit status.
pub fn main() -> ExitCode {
    run(std::env::args_os().collect())
}

/// Runs a command line, which starts with the program's name.
pub fn run(words: Vec<OsString>) -> ExitCode {
    attempt(words).unwrap_or_else(|error| {
        let message = error.to_string();
        // A rendered compiler message has its own heading.
        let headed = message.starts_with("error");
        tell(&format!("{}{message}", if headed { "" } else { "error: " }));
        ExitCode::from(match error {
            Error::Input(_) => 2,
            Error::Interrupted(_) if progress::signalled() => 130,
            _ => 1,
        })
    })
}

fn attempt(words: Vec<OsString>) -> Result<ExitCode> {
    let mut words = config::expanded(&Command::command(), words)?;
    let samples = SAMPLING_COMMANDS
        .iter()
        .any(|&command| words.get(1).is_some_and(|word| word == command));
    if let Some(errand) = errand::Errand::of(&words).filter(|_| samples) {
        errand.add_to(&mut words);
    }
    dispatch(words)
}

fn dispatch(words: Vec<OsString>) -> Result<ExitCode> {
    let command = Command::try_parse_from(words).map_err(|error| match Call::current() {
        Some(_) => Error::Input(error.to_string()),
        None => error.exit(),
    });
    match command? {
        Command::Sample(args) => sample::run(&args),
        Command::Loops(args) => loops::run(&args),
        Command::Spins(args) => spins::run(&args),
        Command::Summary(args) => summary::run(&args),
        Command::Report(args) => report::run(&args),
        Command::Export(args) => export::run(&args),
        Command::Resume(args) => resume::resume(&args),
        Command::Merge(args) => resume::merge(&args),
        Command::LogDensity(args) => log_density::run(&args),
        Command::Devices(args) => devices::run(&args),
        Command::Bench(args) => bench::run(&args),
        Command::Completions(args) => completions::run(&args),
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
    match Call::current() {
        Some(call) => call.tell(message),
        None => drop(writeln!(io::stderr(), "{message}")),
    }
}

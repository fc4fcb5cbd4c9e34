//! `manychain completions`: a script with which a shell completes commands and flags.

use super::{Command, help, print};
use clap::{Args, CommandFactory};
use clap_complete::Shell;
use manychain_base::Result;
use std::process::ExitCode;

/// Print the script with which a shell completes commands and flags
#[derive(Args, Debug)]
#[command(after_help = help::COMPLETIONS)]
pub struct CompletionsArgs {
    /// The shell
    #[arg(value_enum, ignore_case = true)]
    shell: Shell,
}

pub fn run(args: &CompletionsArgs) -> Result<ExitCode> {
    let mut script = Vec::new();
    clap_complete::generate(
        args.shell,
        &mut Command::command(),
        "manychain",
        &mut script,
    );
    print(&String::from_utf8_lossy(&script))?;
    Ok(ExitCode::SUCCESS)
}

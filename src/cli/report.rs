//! `manychain report`: draws a run's page again.

use super::{help, print};
use crate::store::{REPORT_FILE, SUMMARY_FILE};
use crate::{Result, report};
use clap::Args;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Draw the report.html of a run again
#[derive(Args, Debug)]
#[command(after_help = help::REPORT)]
pub struct ReportArgs {
    /// The run folder
    run: PathBuf,
    /// Plot these variables or elements [default: up to 20, the worst included]
    #[arg(long, value_name = "NAME", num_args = 1..)]
    show: Vec<String>,
}

pub fn run(args: &ReportArgs) -> Result<ExitCode> {
    let page = report::draw(folder_of(&args.run), &args.show)?;
    print(&format!("{}\n", page.display()))?;
    Ok(ExitCode::SUCCESS)
}

/// One of a run's own files stands for its folder.
pub fn folder_of(run: &Path) -> &Path {
    let mut own = [SUMMARY_FILE, REPORT_FILE, crate::store::DRAWS_FILE].into_iter();
    match run.parent().filter(|_| own.any(|name| run.ends_with(name))) {
        Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
        parent => parent.unwrap_or(run),
    }
}

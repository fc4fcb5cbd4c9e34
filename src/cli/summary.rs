//! `manychain summary`: prints a stored run again.

use super::{print, table};
use crate::Result;
use crate::store::{self, Summary};
use clap::Args;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Print the results of a run again
#[derive(Args, Debug)]
pub struct SummaryArgs {
    /// A run folder, or its summary.json
    run: PathBuf,
    /// Give every quantity a row, however many there are
    #[arg(long, conflicts_with = "json")]
    all: bool,
    /// Print the contents of summary.json in place of the table
    #[arg(long)]
    json: bool,
}

pub fn run(args: &SummaryArgs) -> Result<ExitCode> {
    let summary = store::read_summary(&args.run)?;
    match args.all {
        true => print(&table::render(&summary, Some(&args.run), usize::MAX))?,
        false => show(&summary, Some(&args.run), args.json)?,
    }
    Ok(ExitCode::SUCCESS)
}

/// Prints a run's table or its JSON.
pub fn show(summary: &Summary, folder: Option<&Path>, json: bool) -> Result<()> {
    print(&match json {
        true => summary.to_json(),
        false => table::render(summary, folder, table::USUAL_ROWS),
    })
}

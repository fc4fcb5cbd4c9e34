//! `manychain report`: draws a run's page again.

use super::{help, print, tell};
use clap::Args;
use manychain_base::Result;
use manychain_host::report;
use manychain_host::store::{self, REPORT_FILE, SUMMARY_FILE};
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
    mention_unfinished(&args.run);
    print(&format!("{}\n", page.display()))?;
    Ok(ExitCode::SUCCESS)
}

/// Says so if the run that is read is not the newest work in its folder.
pub fn mention_unfinished(run: &Path) {
    let folder = folder_of(run);
    if let Ok(Some(unfinished)) = store::unfinished(folder) {
        let (folder, unfinished) = (folder.display(), unfinished.display());
        tell(&format!(
            "note: {folder} keeps its earlier result, and newer work is in {unfinished}. \
             `manychain resume {folder}` finishes that work, which then replaces the result. \
             To give it up, delete {unfinished}."
        ));
    }
}

/// Draws the page of a run that is stored. The run counts without it.
pub fn draw_or_warn(folder: &Path) -> Option<String> {
    match report::draw(folder, &[]) {
        Ok(page) if page.ends_with(REPORT_FILE) => None,
        Ok(page) => Some(format!(
            "note: {REPORT_FILE} in the run folder is yours, so the report is {}.",
            page.display()
        )),
        Err(error) => Some(format!(
            "warning: The run is stored, but it has no report: {error}"
        )),
    }
}

/// One of a run's own files stands for its folder.
pub fn folder_of(run: &Path) -> &Path {
    let mut own = [SUMMARY_FILE, REPORT_FILE, store::DRAWS_FILE].into_iter();
    match run.parent().filter(|_| own.any(|name| run.ends_with(name))) {
        Some(parent) if parent.as_os_str().is_empty() => Path::new("."),
        parent => parent.unwrap_or(run),
    }
}

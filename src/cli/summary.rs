//! `manychain summary`: prints a stored run again, or diagnoses another sampler's draws.

use super::{count, input, print, table};
use clap::Args;
use manychain_base::{Error, Result};
use manychain_host::foreign::{self, Draws};
use manychain_host::store::{self, Summary};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Print the results of a run again, or diagnose the draws of another sampler
#[derive(Args, Debug)]
#[command(
    after_help = "Examples:\n  manychain summary model-run --all\n  manychain summary output_*.csv"
)]
pub struct SummaryArgs {
    /// A run folder or its summary.json; or Stan CSV files; or tables with chain and draw columns
    #[arg(required = true, value_name = "RUN|DRAWS.csv")]
    paths: Vec<PathBuf>,
    /// So many consecutive chains of the tables share a starting point. `rhat` is then nested
    #[arg(long, value_name = "N", value_parser = count)]
    chains_per_superchain: Option<usize>,
    /// Give every quantity a row, however many there are
    #[arg(long, conflicts_with = "json")]
    all: bool,
    /// Print JSON, in the form of summary.json, in place of the table
    #[arg(long)]
    json: bool,
}

pub fn run(args: &SummaryArgs) -> Result<ExitCode> {
    let rows = if args.all {
        usize::MAX
    } else {
        table::DEFAULT_ROWS
    };
    let is_run =
        |path: &&PathBuf| path.is_dir() || path.extension().is_some_and(|end| end == "json");
    let run = args.paths.iter().find(is_run);
    run.inspect(|run| super::report::mention_unfinished(run));
    print(&match run {
        Some(run) if args.paths.len() > 1 || args.chains_per_superchain.is_some() => {
            let cause = "a run is summarised alone, and knows its own superchains. `manychain merge` pools shards";
            return Err(Error::Input(format!("{}: {cause}", run.display())));
        }
        Some(run) if args.json => store::read_summary(run)?.to_json(),
        Some(run) => table::render(&store::read_summary(run)?, Some(run), rows),
        None => {
            let files = args.paths.iter().map(|path| Ok(input::read_text(path)?.0));
            let diagnosis = foreign::diagnose(Draws::read(files)?, args.chains_per_superchain)?;
            match args.json {
                true => {
                    serde_json::to_string_pretty(&diagnosis).expect("every key is a string") + "\n"
                }
                false => table::render_foreign(&diagnosis, rows),
            }
        }
    })?;
    Ok(ExitCode::SUCCESS)
}

/// Prints a run's table or its JSON.
pub fn show(summary: &Summary, folder: Option<&Path>, json: bool) -> Result<()> {
    print(&match json {
        true => summary.to_json(),
        false => table::render(summary, folder, table::DEFAULT_ROWS),
    })
}

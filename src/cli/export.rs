//! `manychain export`: a run's draws as CSV, for R and for Stan's tools.

mod output;

use super::{count, execute, help, progress, report, tell};
use clap::{Args, ValueEnum};
use manychain_base::{Error, Result};
use manychain_host::export::Export;
use manychain_host::stats::list_names;
use output::{Output, failed};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

/// Write the draws of a run as CSV, for R and for Stan's tools
#[derive(Args, Debug)]
#[command(after_help = help::EXPORT)]
pub struct ExportArgs {
    /// The run folder
    run: PathBuf,
    /// The layout
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    format: Format,
    /// The file, for csv [default: standard output]. For stan-csv a folder, or NAME.csv for
    /// NAME_1.csv, NAME_2.csv and so on
    #[arg(short, long, value_name = "PATH", required_if_eq("format", "stan-csv"))]
    output: Option<PathBuf>,
    /// Replace that file or, for stan-csv, the files of an earlier export
    #[arg(long, requires = "output")]
    overwrite: bool,
    /// Write only the first N chains [default: all that are stored]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    chains: Option<usize>,
    /// Leave out generated quantities that were too large to store for every draw, and write all
    /// the draws of the rest
    #[arg(long)]
    without_bulk: bool,
}

#[derive(Clone, Copy, Debug, Default, ValueEnum)]
enum Format {
    /// One table with a row for each draw, as R's posterior package reads it
    #[default]
    Csv,
    /// A file for each chain, as CmdStan writes them
    StanCsv,
}

pub fn run(args: &ExportArgs) -> Result<ExitCode> {
    let run = report::folder_of(&args.run);
    let export = Export::open(run, args.chains, !args.without_bulk)?;
    report::mention_unfinished(run);
    let output = args
        .output
        .as_deref()
        .filter(|path| *path != Path::new("-"))
        .map(|path| Output {
            export: &export,
            run,
            path,
            overwrite: args.overwrite,
        });
    let written = match (output, args.format) {
        (Some(output), Format::Csv) => output.flat(),
        (Some(output), Format::StanCsv) => output.by_chain(),
        (None, Format::StanCsv) => {
            let cause = "stan-csv is a file for each chain, so --output must name a folder";
            return Err(Error::Input(cause.to_owned()));
        }
        (None, Format::Csv) => match export.write_flat(&mut io::stdout().lock()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(ExitCode::SUCCESS),
            written => {
                let place = PathBuf::from("standard output");
                written.map_err(failed(&place))?;
                Ok(place)
            }
        },
    };
    let place = match written {
        Err(_) if progress::signalled() => return Ok(ExitCode::from(execute::INTERRUPTED)),
        written => written?,
    };
    let summary = export.summary();
    let part = |written: usize, all: usize| match written < all {
        true => format!("{written} of {all}"),
        false => written.to_string(),
    };
    tell(&format!(
        "Wrote {} chains, with {} draws each, to {}",
        part(export.chains(), summary.chains),
        part(export.draws(), summary.snapshots),
        place.display()
    ));
    if let Some(bulk) = summary.stored.bulk.as_ref().filter(|_| !args.without_bulk) {
        tell(&format!(
            "note: Only those draws have {}. --without-bulk writes all the draws of the rest.",
            list_names(&bulk.variables)
        ));
    }
    Ok(ExitCode::SUCCESS)
}

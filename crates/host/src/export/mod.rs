//! Exports a run's draws as CSV, for R and for Stan's tools.

#![deny(missing_docs)]

mod columns;
mod draws;
mod output;
mod stan;

use crate::progress::Observer;
use crate::stats::list_names;
use crate::store;
use draws::Export;
use manychain_base::options::{COUNT, Options};
use manychain_base::{Error, Result, choices, options};
use output::Output;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use store::files::failed;

choices! {
    /// The layouts of exported draws.
    #[derive(Default)]
    pub enum ExportFormat {
        /// One table with a row for each draw, as R's posterior package reads it
        #[default]
        Csv,
        /// A file for each chain, as CmdStan writes them
        StanCsv,
    }
}

options! {
    /// What to export, and where.
    pub struct ExportOptions under "Options" {
        /// The run folder
        run: PathBuf => positional("RUN").required(),
        /// The layout
        format: ExportFormat,
        /// The file, for csv [default: standard output]. For stan-csv a folder, or NAME.csv for
        /// NAME_1.csv, NAME_2.csv and so on
        output: Option<PathBuf> => value("PATH").short('o'),
        /// Replace that file or, for stan-csv, the files of an earlier export
        overwrite: bool => requires(&["output"]),
        /// Write only the first N chains [default: all that are stored]
        chains: Option<usize> => number("N", COUNT),
        /// Leave out generated quantities that were too large to store for every draw, and write
        /// all the draws of the rest
        without_bulk: bool,
    }
}

/// Writes the draws of a run as CSV, and tells the observer what it wrote.
pub fn export(options: &ExportOptions, observer: &dyn Observer) -> Result<()> {
    (&mut options.clone() as &mut dyn Options).validate()?;
    let (run, overwrite) = (store::folder_of(&options.run), options.overwrite);
    let export = &Export::open(run, options.chains, !options.without_bulk)?;
    store::unfinished_notice(run).inspect(|notice| observer.warn(notice));
    let path = options.output.as_deref();
    let output = path
        .filter(|path| *path != Path::new("-"))
        .map(|path| Output {
            export,
            run,
            path,
            overwrite,
            observer,
        });
    let written = match (output, options.format) {
        (Some(output), ExportFormat::Csv) => output.flat(),
        (Some(output), ExportFormat::StanCsv) => output.by_chain(),
        (None, ExportFormat::StanCsv) => {
            let cause = "stan-csv is a file for each chain, so --output must name a folder";
            return Err(Error::Input(cause.to_owned()));
        }
        (None, ExportFormat::Csv) => match export.write_flat(&mut io::stdout().lock()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(()),
            written => written
                .map(|()| "standard output".into())
                .map_err(failed("standard output".as_ref())),
        },
    };
    let place = written.map_err(|error| match observer.interrupted() {
        true => Error::Interrupted("a signal stopped the export".to_owned()),
        false => error,
    })?;
    let summary = export.summary();
    let part = |written: usize, all: usize| match written < all {
        true => format!("{written} of {all}"),
        false => written.to_string(),
    };
    observer.info(&format!(
        "Wrote {} chains, with {} draws each, to {}",
        part(export.chains(), summary.chains),
        part(export.draws(), summary.snapshots),
        place.display()
    ));
    if !options.without_bulk
        && let Some(bulk) = &summary.stored.bulk
    {
        observer.note(&format!(
            "Only those draws have {}. --without-bulk writes all the draws of the rest.",
            list_names(&bulk.variables)
        ));
    }
    Ok(())
}

//! `manychain export`: a run's draws as CSV, for R and for Stan's tools.

use super::{count, help, tell};
use crate::export::Export;
use crate::{Error, Result};
use clap::{Args, ValueEnum};
use std::fs::{self, File};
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
    /// Replace an earlier export
    #[arg(long, requires = "output")]
    overwrite: bool,
    /// Write only the first N chains [default: all that are stored]
    #[arg(long, value_name = "N", value_parser = count, allow_negative_numbers = true)]
    chains: Option<usize>,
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
    let export = Export::open(super::report::folder_of(&args.run), args.chains)?;
    let output = args
        .output
        .as_deref()
        .filter(|path| *path != Path::new("-"));
    let place = match (output, args.format) {
        (Some(path), Format::Csv) => flat(&export, path, args.overwrite)?,
        (Some(path), Format::StanCsv) => by_chain(&export, path, args.overwrite)?,
        (None, Format::StanCsv) => {
            let cause = "stan-csv is a file for each chain, so --output must name a folder";
            return Err(Error::Input(cause.to_owned()));
        }
        (None, Format::Csv) => match export.write_flat(&mut io::stdout().lock()) {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => return Ok(ExitCode::SUCCESS),
            written => {
                let place = PathBuf::from("standard output");
                written.map_err(failed(&place))?;
                place
            }
        },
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
    Ok(ExitCode::SUCCESS)
}

fn failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |source| Error::Output {
        path: path.to_owned(),
        source,
    }
}

fn taken(path: &Path) -> Error {
    let cause = "this exists. Choose another --output, or pass --overwrite";
    Error::Input(format!("{}: {cause}", path.display()))
}

/// Files are written here and then moved out, so that a failure leaves no half of an export.
fn staging(folder: &Path) -> Result<tempfile::TempDir> {
    let folder = Path::new(".").join(folder);
    let staging = fs::create_dir_all(&folder)
        .and_then(|()| tempfile::TempDir::with_prefix_in(".manychain-", &folder));
    staging.map_err(|error| {
        let (place, cause) = (folder.display(), error.kind());
        Error::Input(format!("{place}: nothing can be written there ({cause})"))
    })
}

fn flat(export: &Export, path: &Path, overwrite: bool) -> Result<PathBuf> {
    let write = |path: &Path| export.write_flat(&mut File::create(path)?);
    if path.is_dir() {
        let cause = "this is a folder, and --format csv writes one file";
        return Err(Error::Input(format!("{}: {cause}", path.display())));
    } else if path.is_file() && !overwrite {
        return Err(taken(path));
    } else if path.symlink_metadata().is_ok_and(|entry| !entry.is_file()) {
        // A pipe, a device or a link is written through, and stays what it is.
        write(path).map_err(failed(path))?;
    } else {
        let staging = staging(path.parent().unwrap_or(path))?;
        let draft = staging.path().join("draws");
        (write(&draft).and_then(|()| fs::rename(&draft, path))).map_err(failed(path))?;
    }
    Ok(path.to_owned())
}

/// An earlier export goes whole, or a pattern would pick up its last chains with the new ones.
fn by_chain(export: &Export, path: &Path, overwrite: bool) -> Result<PathBuf> {
    let names_files = path.extension().is_some_and(|end| end == "csv") && !path.is_dir();
    let (folder, stem) = match (path.parent(), path.file_stem()) {
        (Some(parent), Some(stem)) if names_files => (parent, stem.to_string_lossy()),
        _ => (path, "chain".into()),
    };
    let name = |chain: &dyn std::fmt::Display| format!("{stem}_{chain}.csv");
    let is_ours = |own: &String| {
        let number = own
            .strip_suffix(".csv")
            .and_then(|rest| rest.rsplit_once('_'));
        let number = number.and_then(|(_, number)| number.parse::<usize>().ok());
        number.is_some_and(|chain| name(&chain) == *own)
    };
    let entries = fs::read_dir(Path::new(".").join(folder))
        .into_iter()
        .flatten()
        .flatten();
    let names = entries.flat_map(|entry| entry.file_name().into_string());
    let earlier = Vec::from_iter(names.filter(is_ours).map(|own| folder.join(own)));
    if let Some(first) = earlier.iter().min().filter(|_| !overwrite) {
        return Err(taken(first));
    }
    let staging = staging(folder)?;
    let draft = |chain: usize| staging.path().join(name(&chain));
    let publish = |chain: usize| fs::rename(draft(chain), folder.join(name(&chain)));
    (export.write_stan(|chain| File::create(draft(chain))))
        .and_then(|()| earlier.iter().try_for_each(fs::remove_file))
        .and_then(|()| (1..=export.chains()).try_for_each(publish))
        .map_err(failed(path))?;
    Ok(folder.join(name(&"*")))
}

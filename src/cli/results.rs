//! `manychain summary` and `manychain report`, which show a stored run again.

use super::terminal::{Terminal, print};
use crate::{Error, Observer, Result, Summary};
use manychain_base::options;
use manychain_base::options::COUNT;
use manychain_host::report::table;
use manychain_host::store::{folder_of, unfinished_notice};
use std::path::{Path, PathBuf};

options! {
    pub struct SummaryOptions under "Options" {
        /// A run folder or its summary.json; or Stan CSV files; or tables with chain and draw columns
        paths: Vec<PathBuf> => positional("RUN|DRAWS.csv").required(),
        /// So many consecutive chains of the tables share a starting point. `rhat` is then nested
        chains_per_superchain: Option<usize> => number("N", COUNT),
        /// Give every quantity a row, however many there are
        all: bool => excludes(&["json"]),
        /// Print JSON, in the form of summary.json, in place of the table
        json: bool,
    }
}

options! {
    pub struct ReportOptions under "Options" {
        /// The run folder
        run: PathBuf => positional("RUN").required(),
        /// Plot these variables or elements [default: up to 20, the worst included]
        show: Vec<String> => value("NAME"),
    }
}

fn max_rows(all: bool) -> usize {
    if all { usize::MAX } else { table::DEFAULT_ROWS }
}

pub fn render(summary: &Summary, folder: Option<&Path>, json: bool, all: bool) -> String {
    match json {
        true => summary.to_json(),
        false => table::render(summary, folder, max_rows(all)),
    }
}

fn mention_unfinished(run: &Path) {
    unfinished_notice(folder_of(run)).inspect(|notice| Terminal::new(true).warn(notice));
}

pub fn summary(options: SummaryOptions) -> Result<()> {
    let SummaryOptions {
        paths,
        chains_per_superchain,
        all,
        json,
    } = options;
    let is_run =
        |path: &&PathBuf| path.is_dir() || path.extension().is_some_and(|end| end == "json");
    let Some(run) = paths.iter().find(is_run) else {
        let diagnosis = crate::diagnose(&paths, chains_per_superchain)?;
        return print(&match json {
            true => format!("{:#}\n", serde_json::json!(diagnosis)),
            false => table::render_foreign(&diagnosis, max_rows(all)),
        });
    };
    if paths.len() > 1 || chains_per_superchain.is_some() {
        let cause = "a run is summarised alone, and knows its own superchains. `manychain merge` pools shards";
        return Err(Error::Input(format!("{}: {cause}", run.display())));
    }
    mention_unfinished(run);
    print(&render(&crate::read_summary(run)?, Some(run), json, all))
}

pub fn report(options: ReportOptions) -> Result<()> {
    let page = crate::draw_report(&options.run, &options.show)?;
    mention_unfinished(&options.run);
    print(&format!("{}\n", page.display()))
}

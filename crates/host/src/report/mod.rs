//! Shows a run to people: as a table, and as `report.html`.
//!
//! The page is drawn from the run folder alone. Its words and its table are plain HTML. For the
//! figures, this module reduces the draws to a bounded amount of JSON, and the scripts in `page/`
//! plot that with plotly.js. `docs/report.md` describes the figures.

mod genome;
mod hamiltonian;
mod histogram;
pub mod number;
mod packed;
mod page;
mod series;
pub mod table;

use crate::stats::Verdict;
use crate::store::{self, Quantity, Selection, StoredArray, Summary};
use manychain_base::{Error, Result};
use packed::packed;
use rayon::prelude::*;
use serde_json::{Map, Value, json};
use series::Series;
use std::path::{Path, PathBuf};

/// The quantities that get figures, unless the user names them.
const DEFAULT_PLOTTED: usize = 20;
const MAX_PLOTTED: usize = 100;

/// A quantity's figures rest on about this many draws, and on at least so many chains.
const PLOTTED_DRAWS: usize = 1 << 17;
const MIN_CHAINS: usize = 32;

/// A larger lattice gets no picture.
const MAX_PICTURED_SPINS: usize = 512 * 512;

/// Writes the run's `report.html`, and returns its path. `names` are the variables or scalars to
/// plot. With none, it chooses.
pub fn draw(folder: &Path, names: &[String]) -> Result<PathBuf> {
    let (summary, figures) = store::read_together(folder, || figures(folder, names))?;
    store::write_report(folder, |path| page::write(path, &summary, &figures)).map_err(|source| {
        let path = folder.join(store::REPORT_FILE);
        Error::Output { path, source }
    })
}

fn figures(folder: &Path, names: &[String]) -> Result<(Summary, Value)> {
    let summary = store::read_summary(folder)?;
    let plotted = match names.is_empty() {
        true => usual(&summary),
        false => named(summary.fully_stored(), names)?,
    };
    let (sampled, surroundings) = rayon::join(
        || sampled(folder, &summary, &plotted),
        || surroundings(folder, &summary),
    );
    let mut figures = surroundings?;
    figures["sampled"] = sampled?;
    figures["named"] = (!names.is_empty()).into();
    Ok((summary, figures))
}

/// The worst come first where there is trouble, or where they could hide among many.
fn usual(summary: &Summary) -> Vec<usize> {
    let all = summary.fully_stored();
    // What is not finite has nothing to plot, and the verdict names it.
    let varying = (0..all.len()).filter(|&index| !all[index].constant && all[index].sd.is_some());
    let mut chosen = table::choose(all, varying.collect(), DEFAULT_PLOTTED);
    let is_troubled = summary.verdict != Verdict::Converged && !summary.ages;
    if is_troubled || all.len() > table::DEFAULT_ROWS {
        worst_first(all, &mut chosen);
    }
    chosen
}

fn worst_first(all: &[Quantity], places: &mut [usize]) {
    places.sort_by(|&a, &b| table::trouble(&all[b]).total_cmp(&table::trouble(&all[a])));
}

fn named(all: &[Quantity], names: &[String]) -> Result<Vec<usize>> {
    let mut chosen = Vec::new();
    for name in names {
        let wanted = name.replace(' ', "");
        let is_meant = |&index: &usize| {
            let rest = all[index].name.strip_prefix(&wanted);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('['))
        };
        let meant = Vec::from_iter((0..all.len()).filter(is_meant));
        if meant.is_empty() {
            let likeness = |own: &&String| strsim::levenshtein(own, &wanted);
            let nearest = all
                .iter()
                .map(|quantity| &quantity.name)
                .min_by_key(likeness);
            let hint = nearest.map_or(String::new(), |own| format!(". The nearest is `{own}`"));
            return Err(Error::Input(format!(
                "the run has no quantity `{name}`{hint}"
            )));
        }
        for index in meant {
            if !chosen.contains(&index) {
                chosen.push(index);
            }
            if chosen.len() > MAX_PLOTTED {
                return Err(Error::Input(format!(
                    "a report plots at most {MAX_PLOTTED} quantities, and with `{name}` there are \
                     more. Name single elements, such as `{}`",
                    all[index].name
                )));
            }
        }
    }
    Ok(chosen)
}

/// The figures that rest on the stored draws.
fn sampled(folder: &Path, summary: &Summary, plotted: &[usize]) -> Result<Value> {
    let mut selection = Selection::open(folder)?;
    let draws = selection.draws();
    if draws == 0 {
        return Ok(Value::Null);
    }
    // Divergences are rare, so any chain may hold the only ones.
    if summary.divergences == 0 {
        selection = selection.at_most((PLOTTED_DRAWS / draws).max(MIN_CHAINS));
    }
    let mut places = plotted.to_vec();
    let energy = (summary.quantities.iter()).position(|quantity| quantity.name == "energy");
    places.extend(energy);
    places.sort_unstable();
    places.dedup();
    let tables = selection.scalars(&places)?;
    let table_of = |place: usize| &tables[places.partition_point(|&other| other < place)][..];
    let series = Series::new(summary, &selection);

    let quantities = || {
        let figures = |&place: &usize| series.figures(&summary.quantities[place], table_of(place));
        Vec::from_par_iter(plotted.par_iter().map(figures))
    };
    let others = || -> Result<[Value; 2]> {
        let halves = match (selection.statistic("lp")?, energy) {
            (Some(lp), _) => series.halves("−lp", &Vec::from_iter(lp.iter().map(|x| -x)), None),
            (None, Some(place)) => {
                series.halves("energy", table_of(place), Some(&summary.quantities[place]))
            }
            (None, None) => Value::Null,
        };
        let plotted = Vec::from_iter(plotted.iter().map(|&place| table_of(place)));
        Ok([halves, hamiltonian::figures(summary, &selection, &plotted)?])
    };
    let (quantities, others) = rayon::join(quantities, others);
    let [halves, hamiltonian] = others?;
    let mut figures = series.axes();
    figures["quantities"] = quantities.into();
    figures["halves"] = halves;
    figures["hamiltonian"] = hamiltonian;
    Ok(figures)
}

/// The run's course, its ladder, and what its target added.
fn surroundings(folder: &Path, summary: &Summary) -> Result<Value> {
    let columns = [
        "step",
        "phase",
        "temperature",
        "acceptance",
        "energy_q05",
        "energy_q50",
        "energy_q95",
    ];
    let column = |name: &str| -> Result<(String, Value)> {
        let (_, values) = store::read_array(folder, &format!("history/{name}"))?;
        Ok((name.to_owned(), values.into()))
    };
    let mut figures = json!({
        "history": columns.into_iter().map(column).collect::<Result<Map<_, _>>>()?,
        "steps": summary.steps,
        "ladder": summary.ladder,
        "count": summary.quantities.len(),
        "thermodynamics": summary.results.get("thermodynamics"),
        "histogram": summary.results.get("histogram"),
        "best": summary.results.get("best").map(|best| json!({"name": best["name"], "objective": best["objective"]})),
    });
    figures["genome"] = genome::figures(folder, summary)?;
    figures["lattice"] = lattice(folder, summary)?;
    Ok(figures)
}

/// One state of a square lattice: a sample if there is one, or else the best.
fn lattice(folder: &Path, summary: &Summary) -> Result<Value> {
    let size = (summary.settings.get("lattice")).and_then(|lattice| lattice["size"].as_str());
    let sides = Vec::from_iter(
        size.unwrap_or_default()
            .split('x')
            .flat_map(str::parse::<usize>),
    );
    let group = ["samples", "best"]
        .into_iter()
        .find(|group| has(folder, group));
    let (Some(group), &[rows, columns]) = (group, &sides[..]) else {
        return Ok(Value::Null);
    };
    let mut figure = Value::Null;
    if rows.saturating_mul(columns) <= MAX_PICTURED_SPINS {
        StoredArray::open(folder, &format!("{group}/state"))?.visit(1, |_, spins| {
            figure = json!({"columns": columns, "group": group, "spins": packed(spins)});
        })?;
    }
    Ok(figure)
}

/// Whether the run stored this group or array.
fn has(folder: &Path, path: &str) -> bool {
    store::draws_path(folder).join(path).is_dir()
}

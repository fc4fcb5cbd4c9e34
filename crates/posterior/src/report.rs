//! The report's section on a posterior: the corner plot and the energy plot.

use manychain_base::Result;
use manychain_host::report::{Bins, Plotted, Section, packed, spread_over};
use manychain_host::stats::mean;
use manychain_host::store::Summary;
use manychain_host::table::PAGE_DRAWS;
use serde_json::{Value, json};

const MAX_POINTS: usize = 800;
const MAX_DIVERGENT_POINTS: usize = 300;

pub struct Report;

impl Section for Report {
    fn script(&self) -> &'static str {
        include_str!("report.js")
    }

    /// Only a run of `sample` has these figures, and only one with trajectories has an energy plot.
    fn figures_of_draws(&self, summary: &Summary, plotted: &Plotted) -> Result<Value> {
        if !summary.settings.contains_key("sampler") && summary.e_bfmi.is_none() {
            return Ok(Value::Null);
        }
        let points = |table: &[f64]| {
            let places = spread_over(table.len(), MAX_POINTS);
            packed(&Vec::from_iter(places.map(|at| table[at])))
        };
        let mut figures = json!({"divergences": summary.divergences, "e_bfmi": summary.e_bfmi});
        figures["points"] = plotted.tables.iter().map(|table| points(table)).collect();
        figures["divergent"] = divergent_points(summary, plotted)?;
        // Between thinned draws, the change is not that of one transition.
        let stored = plotted.stored;
        if stored.thin() == 1 && stored.draws() > 1 {
            let first_draws = stored.picking(0..stored.draws().min(PAGE_DRAWS));
            let energies = first_draws.statistic("energy")?;
            figures["energy"] = json!(energies.and_then(|all| energy(&all, stored.chains())));
        }
        Ok(json!({ "hamiltonian": figures }))
    }
}

/// Divergences are rare, so they are sought among all the stored draws.
fn divergent_points(summary: &Summary, Plotted { stored, places, .. }: &Plotted) -> Result<Value> {
    let all = match summary.divergences {
        0 => Vec::new(),
        _ => stored.divergences()?,
    };
    if all.is_empty() {
        return Ok(places.iter().map(|_| packed(&[])).collect());
    }
    let shown = Vec::from_iter(spread_over(all.len(), MAX_DIVERGENT_POINTS).map(|nth| all[nth]));
    let mut draws = Vec::from_iter(shown.iter().map(|[draw, _]| *draw));
    let mut sorted = places.to_vec();
    draws.sort_unstable();
    draws.dedup();
    sorted.sort_unstable();
    let tables = stored.picking(draws.clone()).scalars(&sorted)?;
    let at = |&[draw, chain]: &[usize; 2]| {
        draws.partition_point(|&other| other < draw) * stored.chains() + chain
    };
    let column = |place: &usize| {
        let table = &tables[sorted.partition_point(|other| other < place)];
        packed(&Vec::from_iter(shown.iter().map(|point| table[at(point)])))
    };
    Ok(places.iter().map(column).collect())
}

/// The energy about its mean, and its change from one draw to the next.
fn energy(energies: &[f64], chains: usize) -> Option<Value> {
    let centre = mean(energies);
    let centred = Vec::from_iter(energies.iter().map(|energy| energy - centre));
    let pairs = energies[chains..].iter().zip(energies);
    let both = [centred, pairs.map(|(next, last)| next - last).collect()];
    let bins = Bins::suiting(&both.concat())?;
    Some(both.iter().map(|values| bins.density(values)).collect())
}

//! The points of the corner plot, and the two histograms of the energy plot.

use super::histogram::{Bins, spread_over};
use super::packed::packed;
use crate::stats::mean;
use crate::store::{Selection, Summary};
use manychain_base::Result;
use serde_json::{Value, json};

const MAX_POINTS: usize = 800;
const MAX_DIVERGENT_POINTS: usize = 300;

/// Only a sampler of a density has them, and only one with trajectories has an energy plot.
pub fn figures(summary: &Summary, selection: &Selection, tables: &[&[f64]]) -> Result<Value> {
    if !summary.settings.contains_key("sampler") && summary.e_bfmi.is_none() {
        return Ok(Value::Null);
    }
    let flags = selection.statistic("diverging")?.unwrap_or_default();
    let flagged = Vec::from_iter((0..flags.len()).filter(|&at| flags[at] != 0.0));
    let divergent = spread_over(flagged.len(), MAX_DIVERGENT_POINTS).map(|nth| flagged[nth]);
    let divergent = Vec::from_iter(divergent);
    let usual = Vec::from_iter(spread_over(
        selection.draws() * selection.chains(),
        MAX_POINTS,
    ));
    let points = |places: &[usize]| -> Value {
        let column = |table: &&[f64]| packed(&Vec::from_iter(places.iter().map(|&at| table[at])));
        tables.iter().map(column).collect()
    };
    let mut figures = json!({"divergences": summary.divergences, "e_bfmi": summary.e_bfmi});
    figures["points"] = points(&usual);
    figures["divergent"] = points(&divergent);
    // Between thinned draws, the change is not that of one transition.
    if selection.thin() == 1 && selection.draws() > 1 {
        let energies = selection.statistic("energy")?;
        figures["energy"] = energies
            .and_then(|all| energy(&all, selection.chains()))
            .into();
    }
    Ok(figures)
}

/// The energy about its mean, and its change from one draw to the next.
fn energy(energies: &[f64], chains: usize) -> Option<Value> {
    let centre = mean(energies);
    let centred = Vec::from_iter(energies.iter().map(|energy| energy - centre));
    let changes = energies[chains..]
        .iter()
        .zip(energies)
        .map(|(next, last)| next - last);
    let both = [centred, changes.collect()];
    let bins = Bins::suiting(&both.concat())?;
    Some(both.iter().map(|values| bins.density(values)).collect())
}

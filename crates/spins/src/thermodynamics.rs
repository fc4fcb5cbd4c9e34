//! The observables of statistical mechanics at each temperature, with jackknife errors.

use super::model::Model;
use super::moments::QUANTITIES;
use super::overlap::Overlaps;
use super::packed::Packed;
use manychain_base::Result;
use manychain_host::stats::Rung;
use manychain_host::store::{Array, Products};
use manychain_host::target::Ending;
use serde_json::{Map, Value, json};
use std::array::from_fn;

const FILE: &str = "thermodynamics.csv";

/// The store keeps the last states of as many chains as come to this many spins.
const MAX_STORED_SPINS: usize = 1 << 25;

/// The printed table has at most this many temperatures.
const MAX_ROWS: usize = 12;

/// The printed columns: a heading, and the observable under it.
const COLUMNS: [(&str, &str); 6] = [
    ("E/N", "energy_per_spin"),
    ("C/N", "specific_heat_per_spin"),
    ("|M|/N", "abs_magnetization_per_spin"),
    ("chi/N", "susceptibility_per_spin"),
    ("Binder", "binder_ratio"),
    ("overlap", "overlap"),
];

/// A value and its standard error.
type Estimate = (f64, f64);

/// The observables at one temperature.
struct Observables {
    beta: f64,
    estimates: Vec<(&'static str, Estimate)>,
}

pub fn report(model: &Model, ending: &Ending, products: &mut Products) -> Result<()> {
    if ending.summary.snapshots == 0 {
        return Ok(());
    }
    let overlaps = Overlaps::of(ending.states, ending.rungs.len())?;
    let row = |(nth, rung)| Observables::new(model, rung, &Vec::from_iter(overlaps.pools(nth)));
    let rows: Vec<Observables> = ending.rungs.iter().enumerate().map(row).collect();
    let records: Vec<_> = rows.iter().map(Observables::record).collect();
    let (file, field) = (csv(&records).into_bytes(), json!(records));
    products.files.push((FILE.into(), file));
    products.fields.insert("thermodynamics".into(), field);
    products.findings.extend(table(&rows));
    products.arrays.extend(last_states(model, ending)?);
    Ok(())
}

impl Observables {
    fn new(model: &Model, rung: &Rung, overlaps: &[[f64; 4]]) -> Observables {
        let (beta, spins) = (rung.beta, model.variables() as f64);
        let chains = rung.means.len() / QUANTITIES.len();
        let [energy, signed, absolute, squared] = from_fn(|quantity| {
            let part = quantity * chains..(quantity + 1) * chains;
            Centred::new(&rung.means[part.clone()], &rung.variances[part])
        });
        // Without fields, a finite system's M averages to zero at every temperature.
        let symmetric = model.graph.symmetric;
        let order = if symmetric { &absolute } else { &signed };
        let binder = |second: f64, fourth: f64| 1.0 - fourth / (3.0 * second * second);
        let per_spin = |mean: f64, _| mean / spins;
        let heat = energy.estimate(|_, variance| beta * beta * variance / spins);
        let susceptibility = order.estimate(|_, variance| beta * variance / spins);
        let binder_ratio = squared.estimate(|mean, variance| binder(mean, mean * mean + variance));
        let overlap = jackknife(overlaps, |[n, q, ..]| q / n);
        let overlap_squared = jackknife(overlaps, |[n, _, q2, _]| q2 / n);
        let overlap_binder = jackknife(overlaps, |[n, _, q2, q4]| binder(q2 / n, q4 / n));
        let estimates = vec![
            ("energy_per_spin", energy.estimate(per_spin)),
            ("specific_heat_per_spin", heat),
            ("magnetization_per_spin", signed.estimate(per_spin)),
            ("abs_magnetization_per_spin", absolute.estimate(per_spin)),
            ("susceptibility_per_spin", susceptibility),
            ("binder_ratio", binder_ratio),
            ("overlap", overlap),
            ("overlap_squared", overlap_squared),
            ("overlap_binder_ratio", overlap_binder),
            ("log_z", rung.log_z.unwrap_or((f64::NAN, f64::NAN))),
        ];
        Observables { beta, estimates }
    }

    /// Numbers that are not finite become null.
    fn record(&self) -> Map<String, Value> {
        let temperature = [
            ("temperature".to_owned(), 1.0 / self.beta),
            ("beta".to_owned(), self.beta),
        ];
        let estimates = (self.estimates.iter()).flat_map(|&(name, (value, error))| {
            [(name.to_owned(), value), (format!("{name}_se"), error)]
        });
        let fields = temperature.into_iter().chain(estimates);
        fields.map(|(name, number)| (name, json!(number))).collect()
    }
}

/// Each chain's first two moments of a quantity, about the first chain's mean.
struct Centred {
    centre: f64,
    moments: Vec<[f64; 2]>,
}

impl Centred {
    fn new(means: &[f64], variances: &[f64]) -> Centred {
        let centre = means[0];
        let moments =
            |(mean, variance): (&f64, &f64)| [mean - centre, variance + (mean - centre).powi(2)];
        Centred {
            centre,
            moments: means.iter().zip(variances).map(moments).collect(),
        }
    }

    /// A function of the quantity's mean and variance.
    fn estimate(&self, function: impl Fn(f64, f64) -> f64) -> Estimate {
        jackknife(&self.moments, |[first, second]| {
            function(self.centre + first, second - first * first)
        })
    }
}

/// A function of the means over independent units, and its error from leaving out each in turn.
fn jackknife<const N: usize>(units: &[[f64; N]], function: impl Fn([f64; N]) -> f64) -> Estimate {
    let count = units.len() as f64;
    let sums: [f64; N] = from_fn(|nth| units.iter().map(|unit| unit[nth]).sum());
    let value = function(sums.map(|sum| sum / count));
    let without = |unit: &[f64; N]| from_fn(|nth| (sums[nth] - unit[nth]) / (count - 1.0));
    let square = |unit| (function(without(unit)) - value).powi(2);
    let squares: f64 = units.iter().map(square).sum();
    (value, (squares * (count - 1.0) / count).sqrt())
}

fn csv(records: &[Map<String, Value>]) -> String {
    let heading: Vec<String> = records[0].keys().cloned().collect();
    let cell = |value: &Value| value.as_f64().map_or(String::new(), |x| format!("{x:?}"));
    let rows = records.iter().map(|row| row.values().map(cell).collect());
    (std::iter::once(heading).chain(rows))
        .map(|cells| cells.join(",") + "\n")
        .collect()
}

fn table(rows: &[Observables]) -> Vec<String> {
    let line = |first: &str, cells: [String; COLUMNS.len()]| {
        cells.iter().fold(format!("{first:>7}"), |line, cell| {
            format!("{line} {cell:>13}")
        })
    };
    let mut lines = vec![line("T", COLUMNS.map(|column| column.0.to_owned()))];
    let stride = rows.len().div_ceil(MAX_ROWS);
    for row in rows.iter().step_by(stride) {
        let cell = |(_, wanted)| {
            let found = row.estimates.iter().find(|(name, _)| *name == wanted);
            found.map_or(String::new(), |&(_, estimate)| concise(estimate))
        };
        let temperature = 1.0 / row.beta;
        let temperature = match (0.01..1000.0).contains(&temperature) {
            true => format!("{temperature:.3}"),
            false => format!("{temperature:.1e}"),
        };
        lines.push(line(&temperature, COLUMNS.map(cell)));
    }
    let rest = if stride > 1 {
        format!("all {} temperatures", rows.len())
    } else {
        "more".to_owned()
    };
    lines.push(format!(
        "In brackets: the standard error of the last digits. {FILE} has {rest}."
    ));
    lines
}

/// −1.43366 ± 0.00012 as `-1.43366(12)`.
fn concise((value, error): Estimate) -> String {
    let places = 1.0 - error.log10().floor();
    if !value.is_finite() {
        "-".to_owned()
    } else if (-4.0..=9.0).contains(&places) {
        let places = places.max(0.0) as usize;
        format!("{value:.places$}({:.0})", error * 10f64.powi(places as i32))
    } else if value.abs() < 1e6 && places > 0.0 {
        format!("{value:.6}")
    } else {
        format!("{value:.4e}")
    }
}

/// One sample from each chain at the held temperature.
fn last_states(model: &Model, ending: &Ending) -> Result<[Array; 2]> {
    let (spins, mut values) = (model.variables(), Vec::new());
    for state in ending.states {
        let [table, _] = Packed::from_state(&model.graph, state)?;
        let room = (MAX_STORED_SPINS - values.len()) / spins;
        for chain in 0..room.min(state.chains / ending.rungs.len()) {
            values.extend(model.values(|site| table.is_down(site, chain)));
        }
    }
    Ok(model.state_arrays("samples", "chain", values))
}

//! The observables of statistical mechanics at each temperature, with jackknife errors.

use super::model::Model;
use super::overlap::Overlaps;
use super::packed::Packed;
use super::tally::QUANTITIES;
use manychain_base::Result;
use manychain_host::stats::Rung;
use manychain_host::store::{Array, Numbers, Products};
use manychain_host::target::Ending;
use serde_json::{Map, Value, json};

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
struct Row {
    beta: f64,
    estimates: Vec<(&'static str, Estimate)>,
}

pub fn report(model: &Model, ending: &Ending, products: &mut Products) -> Result<()> {
    if ending.summary.snapshots == 0 {
        return Ok(());
    }
    let overlaps = Overlaps::of(ending.states, ending.rungs.len())?;
    let row = |(nth, rung)| Row::new(model, rung, &Vec::from_iter(overlaps.pools(nth)));
    let rows: Vec<Row> = ending.rungs.iter().enumerate().map(row).collect();
    let records: Vec<_> = rows.iter().map(Row::record).collect();
    products
        .files
        .push((FILE.into(), csv(&records).into_bytes()));
    products
        .fields
        .insert("thermodynamics".into(), json!(records));
    products.findings.extend(table(&rows));
    products.arrays.extend(last_states(model, ending)?);
    Ok(())
}

impl Row {
    fn new(model: &Model, rung: &Rung, overlaps: &[[f64; 4]]) -> Row {
        let (beta, spins) = (rung.beta, model.variables() as f64);
        let chains = rung.means.len() / QUANTITIES.len();
        let [energy, signed, absolute, squared] = std::array::from_fn(|quantity| {
            let part = quantity * chains..(quantity + 1) * chains;
            Centred::new(&rung.means[part.clone()], &rung.variances[part])
        });
        // Without fields, a finite system's M averages to zero at every temperature.
        let order = if model.graph.symmetric {
            &absolute
        } else {
            &signed
        };
        let binder = |second: f64, fourth: f64| 1.0 - fourth / (3.0 * second * second);
        let per_spin = |mean: f64, _| mean / spins;
        let estimates = vec![
            ("energy_per_spin", energy.estimate(per_spin)),
            (
                "specific_heat_per_spin",
                energy.estimate(|_, variance| beta * beta * variance / spins),
            ),
            ("magnetization_per_spin", signed.estimate(per_spin)),
            ("abs_magnetization_per_spin", absolute.estimate(per_spin)),
            (
                "susceptibility_per_spin",
                order.estimate(|_, variance| beta * variance / spins),
            ),
            (
                "binder_ratio",
                squared.estimate(|mean, variance| binder(mean, mean * mean + variance)),
            ),
            (
                "overlap",
                jackknife(overlaps, |[count, first, ..]| first / count),
            ),
            (
                "overlap_squared",
                jackknife(overlaps, |[count, _, second, _]| second / count),
            ),
            (
                "overlap_binder_ratio",
                jackknife(overlaps, |[count, _, second, fourth]| {
                    binder(second / count, fourth / count)
                }),
            ),
            ("log_z", rung.log_z.unwrap_or((f64::NAN, f64::NAN))),
        ];
        Row { beta, estimates }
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
    let sums: [f64; N] = std::array::from_fn(|nth| units.iter().map(|unit| unit[nth]).sum());
    let value = function(sums.map(|sum| sum / count));
    let without = |unit: &[f64; N]| {
        function(std::array::from_fn(|nth| {
            (sums[nth] - unit[nth]) / (count - 1.0)
        }))
    };
    let squares: f64 = units
        .iter()
        .map(|unit| (without(unit) - value).powi(2))
        .sum();
    (value, (squares * (count - 1.0) / count).sqrt())
}

fn csv(records: &[Map<String, Value>]) -> String {
    let heading: Vec<String> = records[0].keys().cloned().collect();
    let cell = |value: &Value| {
        value
            .as_f64()
            .map_or(String::new(), |number| format!("{number:?}"))
    };
    let rows = records
        .iter()
        .map(|record| record.values().map(cell).collect());
    (std::iter::once(heading).chain(rows))
        .map(|cells| cells.join(",") + "\n")
        .collect()
}

fn table(rows: &[Row]) -> Vec<String> {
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
    let (chains, variables) = (
        ("chain".to_owned(), values.len() / spins),
        ("variable".to_owned(), spins),
    );
    let arrays = [
        (
            "variable",
            vec![variables.clone()],
            Numbers::I64(model.instance.labels.clone()),
        ),
        ("state", vec![chains, variables], Numbers::I8(values)),
    ];
    Ok(arrays.map(|(name, dimensions, numbers)| Array {
        group: "samples".into(),
        name: name.into(),
        dimensions,
        numbers,
    }))
}

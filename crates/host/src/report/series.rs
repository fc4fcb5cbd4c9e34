//! Reduces one quantity's `[draw][chain]` table to its band, trace, running means,
//! autocorrelation and marginal.

use super::histogram::{Bins, spread_over};
use super::packed::packed;
use super::page::shortened;
use crate::stats::{lagged_product, mean};
use crate::store::{Quantity, Selection, Summary};
use serde_json::{Value, json};
use std::ops::Range;

/// The band and the running means have a point for each window of draws.
const MAX_WINDOWS: usize = 48;

/// A window's quantiles use 1/`BAND_SHARE` of all values, but at least `MIN_BAND_VALUES`.
const BAND_SHARE: usize = 4 * MAX_WINDOWS;
const MIN_BAND_VALUES: usize = 128;

const MAX_TRACE_POINTS: usize = 160;

/// A replica pools whole groups of chains, so replicas are independent.
const REPLICAS: usize = 8;

const MIN_LAGS: usize = 10;
const MAX_LAGS: usize = 48;

/// Autocorrelations rest on this many draws for each lag shown, and on traces this many times as
/// long as the last lag, as far as the run has them.
const DRAWS_FOR_A_LAG: usize = 512;
const LENGTH_TO_LAG: usize = 8;

/// What the tables of a run have in common.
pub struct Series {
    chains: usize,
    draws: usize,
    thin: usize,
    groups: usize,
    /// The step of the first draw, and the steps from one to the next.
    first_step: f64,
    interval: f64,
    windows: Vec<Range<usize>>,
}

impl Series {
    /// The selection has one snapshot in `thin`.
    pub fn new(summary: &Summary, selection: &Selection, thin: usize) -> Series {
        let (draws, steps) = (selection.draws(), summary.steps);
        let every = steps.sampling as f64 / summary.snapshots.max(1) as f64;
        let count = draws.min(MAX_WINDOWS);
        let window = |nth: usize| nth * draws / count..(nth + 1) * draws / count;
        Series {
            chains: selection.chains(),
            draws,
            thin,
            groups: summary.groups.clamp(1, selection.chains()),
            first_step: (steps.total() - steps.sampling) as f64 + every,
            interval: every * thin as f64,
            windows: (0..count).map(window).collect(),
        }
    }

    /// The steps at which the figures' points lie.
    pub fn axes(&self) -> Value {
        let step = |draw: f64| self.first_step + draw * self.interval;
        let middle = |window: &Range<usize>| step((window.start + window.end - 1) as f64 / 2.0);
        json!({
            "chains": self.chains,
            "draws": self.draws,
            "middles": Vec::from_iter(self.windows.iter().map(middle)),
            "ends": Vec::from_iter(self.windows.iter().map(|window| step((window.end - 1) as f64))),
            "traced": Vec::from_iter(self.traced().map(|draw| step(draw as f64))),
        })
    }

    pub fn figures(&self, quantity: &Quantity, table: &[f64]) -> Value {
        let trace = Vec::from_iter(self.traced().map(|draw| table[draw * self.chains]));
        let mut figures = json!({
            "name": shortened(&quantity.name),
            "mean": quantity.mean,
            "mcse": quantity.mcse,
            "tau": quantity.tau,
            "quantiles": [quantity.q05, quantity.q50, quantity.q95],
        });
        let running = self.running_means(table);
        figures["band"] = self.band(table);
        figures["trace"] = packed(&trace);
        figures["running"] = running.iter().map(|means| packed(means)).collect();
        figures["autocorrelation"] = self.autocorrelation(table, quantity.tau);
        figures["marginal"] = Bins::suiting(table).map(|bins| bins.density(table)).into();
        figures
    }

    /// The histograms of the run's two halves, and the change of the mean between them: in sd,
    /// and in standard errors. Those of a summarised quantity rest on all chains.
    pub fn halves(&self, name: &str, table: &[f64], summarised: Option<&Quantity>) -> Value {
        let half = self.draws / 2 * self.chains;
        let Some(bins) = Bins::suiting(table).filter(|_| half > 0) else {
            return Value::Null;
        };
        let (first, second) = (&table[..half], &table[table.len() - half..]);
        let (drift, drift_t) = summarised.map_or_else(
            || self.drift(first, second, deviation(table)),
            |quantity| (quantity.drift, quantity.drift_t),
        );
        let densities = [first, second].map(|half| bins.density(half));
        json!({"name": name, "densities": densities, "drift": drift, "drift_t": drift_t})
    }

    fn drift(&self, first: &[f64], second: &[f64], sd: f64) -> (Option<f64>, Option<f64>) {
        let mut sums = vec![0.0; self.chains];
        let differences =
            Vec::from_iter(second.iter().zip(first).map(|(late, early)| late - early));
        self.add_rows(&differences, &mut sums);
        let changes = self.pooled(&sums, self.draws / 2, self.groups);
        let error = deviation(&changes) / (changes.len() as f64).sqrt();
        (Some(mean(&changes) / sd), Some(mean(&changes) / error))
    }

    fn traced(&self) -> impl Iterator<Item = usize> {
        (0..self.draws).step_by(self.draws.div_ceil(MAX_TRACE_POINTS))
    }

    fn rows<'a>(&self, table: &'a [f64], draws: &Range<usize>) -> &'a [f64] {
        &table[draws.start * self.chains..draws.end * self.chains]
    }

    fn add_rows(&self, rows: &[f64], sums: &mut [f64]) {
        for row in rows.chunks_exact(self.chains) {
            sums.iter_mut()
                .zip(row)
                .for_each(|(sum, value)| *sum += value);
        }
    }

    /// The mean of each of so many pools of whole groups, from each chain's sum over `draws`.
    fn pooled(&self, sums: &[f64], draws: usize, pools: usize) -> Vec<f64> {
        let mut totals = vec![(0.0, 0); pools];
        for groups in sums.chunks(self.groups) {
            for (pool, sum) in (0..pools).cycle().zip(groups) {
                totals[pool] = (totals[pool].0 + sum, totals[pool].1 + draws);
            }
        }
        Vec::from_iter(totals.iter().map(|&(sum, count)| sum / count as f64))
    }

    /// The ensemble's 5% point, mean and 95% point in each window.
    fn band(&self, table: &[f64]) -> Value {
        let max = (table.len() / BAND_SHARE).max(MIN_BAND_VALUES);
        let (mut lines, mut values) = ([const { Vec::new() }; 3], Vec::new());
        // Every window is at least this long, so one set of places serves them all.
        let places = Vec::from_iter(spread_over(self.windows[0].len() * self.chains, max));
        for window in &self.windows {
            let rows = self.rows(table, window);
            values.clear();
            let key = |&at: &usize| ordered(rows[at].to_bits().cast_signed());
            values.extend(places.iter().map(key));
            let tail = values.len() / 20;
            let (_, &mut low, above) = values.select_nth_unstable(tail);
            let high = (above.len().checked_sub(tail + 1))
                .map_or(low, |at| *above.select_nth_unstable(at).1);
            let [low, high] = [low, high].map(|key| f64::from_bits(ordered(key).cast_unsigned()));
            (lines.iter_mut().zip([low, mean(rows), high]))
                .for_each(|(line, value)| line.push(value));
        }
        lines.iter().map(|line| packed(line)).collect()
    }

    /// Each replica's mean from the first draw to the end of each window.
    fn running_means(&self, table: &[f64]) -> Vec<Vec<f64>> {
        let mut lines = vec![Vec::new(); REPLICAS.min(self.groups)];
        let mut sums = vec![0.0; self.chains];
        for window in &self.windows {
            self.add_rows(self.rows(table, window), &mut sums);
            let means = self.pooled(&sums, window.end, lines.len());
            for (line, mean) in lines.iter_mut().zip(means) {
                line.push(mean);
            }
        }
        lines
    }

    /// The autocorrelation about the mean of all chains, so that chains which stay apart show as a
    /// plateau. The lags reach 4τ if the run is long enough.
    fn autocorrelation(&self, table: &[f64], tau: Option<f64>) -> Value {
        let reach = (4.0 * tau.unwrap_or(0.0) / self.thin as f64) as usize;
        let reach = reach.max(MIN_LAGS).min(self.draws / 2);
        if reach == 0 {
            return Value::Null;
        }
        let stride = reach.div_ceil(MAX_LAGS);
        let kept = reach / stride * (DRAWS_FOR_A_LAG / self.chains).max(LENGTH_TO_LAG);
        let mut centred = Vec::with_capacity(table.len().min(kept * self.chains));
        for row in table.chunks_exact(self.chains).step_by(stride).take(kept) {
            centred.extend_from_slice(row);
        }
        let centre = mean(&centred);
        centred.iter_mut().for_each(|value| *value -= centre);
        let covariance = |lag: usize| {
            lagged_product(&centred, self.chains, lag) / (centred.len() - lag * self.chains) as f64
        };
        let variance = covariance(0);
        let values = (0..=reach / stride).map(|lag| covariance(lag) / variance);
        json!({"stride": stride * self.thin, "values": packed(&Vec::from_iter(values))})
    }
}

/// Turns a float's bits into an integer that sorts as the float does, and back.
fn ordered(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

fn deviation(values: &[f64]) -> f64 {
    let centre = mean(values);
    let squares: f64 = values.iter().map(|value| (value - centre).powi(2)).sum();
    (squares / (values.len() as f64 - 1.0)).sqrt()
}

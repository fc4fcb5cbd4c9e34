//! How well a map agrees with the input, and with a measured map.
//!
//! Two things would inflate a correlation, and both are left out: the decay with distance that all
//! maps share, and the places where both sides are empty.

use super::jackknife::Measures;
use super::map::ContactMap;
use crate::anchors::Anchors;
use crate::read::MeasuredMap;
use std::iter::zip;

/// A spread below this share of the mean counts as rounding error.
const FLAT: f64 = 1e-5;

/// Sums for Pearson's correlation.
#[derive(Clone, Copy, Default)]
struct Scatter {
    count: f64,
    sums: [f64; 2],
    squares: [f64; 2],
    products: f64,
}

impl Scatter {
    fn add(&mut self, pair: [f64; 2]) {
        self.count += 1.0;
        self.products += pair[0] * pair[1];
        for (side, value) in pair.into_iter().enumerate() {
            self.sums[side] += value;
            self.squares[side] += value * value;
        }
    }

    fn of(pairs: impl IntoIterator<Item = [f64; 2]>) -> Scatter {
        let mut scatter = Scatter::default();
        pairs.into_iter().for_each(|pair| scatter.add(pair));
        scatter
    }

    /// The sum of squares about the mean, if that side varies.
    fn spread(&self, side: usize) -> Option<f64> {
        let spread = self.squares[side] - self.sums[side].powi(2) / self.count;
        (self.count >= 3.0 && spread > FLAT * FLAT * self.squares[side]).then_some(spread)
    }

    fn covariation(&self) -> f64 {
        self.products - self.sums[0] * self.sums[1] / self.count
    }

    /// Side 0 is the data, and side 1 the model. The result is NaN if the data are constant, and 0
    /// if only the model is.
    fn correlation(&self) -> f32 {
        match (self.spread(0), self.spread(1)) {
            (Some(a), Some(b)) => (self.covariation() / (a * b).sqrt()) as f32,
            (Some(_), None) => 0.0,
            (None, _) => f32::NAN,
        }
    }
}

/// Ties share the mean of their ranks.
fn ranks(values: &[f64]) -> Vec<f64> {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let rank = |value: &f64| {
        sorted.partition_point(|other| other < value)
            + sorted.partition_point(|other| other <= value)
    };
    Vec::from_iter(values.iter().map(|value| 0.5 * rank(value) as f64))
}

fn paired(first: &[f64], second: &[f64]) -> Scatter {
    Scatter::of(first.iter().zip(second).map(|(&a, &b)| [a, b]))
}

fn spearman(first: &[f64], second: &[f64]) -> f32 {
    paired(&ranks(first), &ranks(second)).correlation()
}

/// The weights of the anchors against the legs on them, over the beads that hold an anchor.
pub fn with_anchors(anchors: &Anchors, legs: &[f32]) -> Measures {
    let pairs = zip(anchors.weights(), legs).filter(|(weight, _)| *weight > 0.0);
    let (weights, legs): (Vec<f64>, Vec<f64>) =
        pairs.map(|(w, &legs)| (w, f64::from(legs))).unzip();
    Measures::from([("anchors_spearman", vec![spearman(&weights, &legs)])])
}

/// The map's observed/expected at each input loop, and its correlation with the input's: the loops'
/// weights divided by a power law fitted to their lengths.
pub fn with_loops(anchors: &Anchors, map: &ContactMap, decay: &[f32]) -> Measures {
    let enrichment = |(pair, _): ([usize; 2], f64)| map.at(pair) / decay[pair[1] - pair[0]];
    let enrichments = Vec::from_iter(anchors.loops().map(enrichment));
    let (mut logs, mut ours) = (Vec::new(), Vec::new());
    for (([left, right], weight), &enrichment) in anchors.loops().zip(&enrichments) {
        if weight > 0.0 {
            logs.push([libm::log(weight), libm::log((right - left) as f64)]);
            ours.push(libm::log(enrichment.into()));
        }
    }
    let fit = Scatter::of(logs.iter().copied());
    let slope = match (fit.spread(0), fit.spread(1)) {
        (Some(_), Some(spread)) => fit.covariation() / spread,
        _ => 0.0,
    };
    let theirs = Vec::from_iter(logs.iter().map(|[weight, length]| weight - slope * length));
    let typical = libm::exp(ours.iter().sum::<f64>() / ours.len() as f64);
    Measures::from([
        ("loops_pearson", vec![paired(&theirs, &ours).correlation()]),
        ("loops_spearman", vec![spearman(&theirs, &ours)]),
        ("loops_enrichment", vec![typical as f32]),
        ("enrichment", enrichments),
    ])
}

/// Compares the mapped pixels from one bin apart to half the region. `ours` has the same bins.
pub fn with_map(measured: &MeasuredMap, ours: &[f32]) -> Measures {
    let size = measured.bins.len();
    let mut diagonals = vec![Scatter::default(); size / 2];
    let pixels = |row: usize| {
        let cells = row * (size + 1) + 1..(row + 1) * size;
        let pairs = measured.values[cells.clone()].iter().zip(&ours[cells]);
        let pairs = pairs.map(|(&a, &b)| [a, b].map(f64::from)).take(size / 2);
        pairs.enumerate().filter(|(_, pair)| pair[0].is_finite())
    };
    (0..size)
        .flat_map(pixels)
        .for_each(|(nth, pair)| diagonals[nth].add(pair));
    let means = |each: &Scatter| each.sums.map(|sum| sum / each.count);
    let expected = Vec::from_iter(diagonals.iter().map(means));
    let relative = |(nth, pair): (usize, [f64; 2])| {
        (expected[nth][0] > 0.0).then(|| [0, 1].map(|side| pair[side] / expected[nth][side]))
    };
    let relative = Scatter::of((0..size).flat_map(pixels).filter_map(relative));
    let decays = expected.iter().filter(|means| means[0] > 0.0);
    let decays = Scatter::of(decays.map(|means| means.map(libm::log)));
    let by_diagonal = Vec::from_iter(diagonals.iter().map(Scatter::correlation));
    let (mut sum, mut weight) = (0.0, 0.0);
    for (each, &correlation) in zip(&diagonals, &by_diagonal).filter(|(_, r)| r.is_finite()) {
        sum += each.count * f64::from(correlation);
        weight += each.count;
    }
    Measures::from([
        ("map_by_diagonal", vec![(sum / weight) as f32]),
        ("map_observed_expected", vec![relative.correlation()]),
        ("map_decay", vec![decays.correlation()]),
        ("correlation", by_diagonal),
    ])
}

//! The figures that need a quantity's whole traces: quantiles, autocorrelation, rank R-hat, and
//! bulk and tail ESS (Vehtari et al., arXiv 1903.08008).

use super::autocovariance::lagged_product;
use super::ess::{centre, split_ess};
use super::groups;
use super::mixing::split_rhat;
use super::moments::Estimate;
use super::sort::Sorter;
use rustfft::FftPlanner;
use statrs::distribution::{ContinuousCDF, Normal};
use std::hint::select_unpredictable;

const LAGS: usize = 10;

/// What ArviZ and Stan ask of a set of draws. The limit on R-hat is a shade under their 1.01,
/// because storing a derived value in single precision can move its rank.
pub const RANK_RHAT_LIMIT: f64 = 1.0099;
pub const MIN_ESS: f64 = 400.0;

/// In shorter traces the sum of autocorrelations ends before it has begun, and the ESS comes
/// out many times too large. The spread between groups is used instead.
const MIN_DRAWS_FOR_AUTOCORRELATION: usize = 20;

/// The spread between fewer groups than this is too noisy to be the only source of an error.
const MIN_GROUPS_FOR_SPREAD: usize = 32;

/// The shape of a `[draw][chain]` table.
#[derive(Clone, Copy, Debug)]
pub struct TraceShape {
    pub draws: usize,
    pub chains: usize,
    pub groups: usize,
}

/// What the traces say of one quantity. A figure that does not exist is NaN.
#[derive(Clone, Debug)]
pub struct Profile {
    /// At 5%, 50% and 95%.
    pub quantiles: [f64; 3],
    pub ess_bulk: f64,
    pub ess_tail: f64,
    /// From lag 1, averaged over the chains that move.
    pub autocorrelation: Vec<f64>,
    /// The larger of the split R-hats of the ranks, and of the ranks of distances from the median.
    pub rhat: f64,
    /// The mean normal score of the marked draws, and their median value.
    pub marked: Option<(f64, f64)>,
}

impl Default for Profile {
    fn default() -> Profile {
        Profile::constant(f64::NAN)
    }
}

impl Profile {
    pub fn constant(value: f64) -> Profile {
        Profile {
            quantiles: [value; 3],
            ess_bulk: f64::NAN,
            ess_tail: f64::NAN,
            autocorrelation: Vec::new(),
            rhat: f64::NAN,
            marked: None,
        }
    }

    /// About how many times longer the traces must be to pass. Below 1, they do.
    pub fn shortfall(&self) -> f64 {
        let disagreement = (self.rhat.powi(2) - 1.0) / (RANK_RHAT_LIMIT.powi(2) - 1.0);
        [
            disagreement,
            MIN_ESS / self.ess_bulk,
            MIN_ESS / self.ess_tail,
        ]
        .into_iter()
        .fold(0.0, f64::max)
    }

    /// Four decimals are finer than the autocorrelations' errors, and halve the summary's size.
    pub fn rounded(mut self) -> Profile {
        (self.autocorrelation.iter_mut()).for_each(|value| *value = (*value * 1e4).round() / 1e4);
        self
    }
}

/// Profiles any number of traces of one shape.
pub struct Profiler {
    shape: TraceShape,
    /// The normal score of each zero-based rank, in steps of ½ for ties, up to the median.
    scores: Vec<f64>,
    /// The places of some draws of interest.
    marked: Vec<usize>,
}

/// One thread's buffers, kept from one trace to the next.
pub struct Scratch {
    sorter: Sorter,
    table: Vec<f64>,
    ranks: Vec<u32>,
    planner: FftPlanner<f64>,
}

impl Default for Scratch {
    fn default() -> Scratch {
        Scratch {
            sorter: Sorter::default(),
            table: Vec::new(),
            ranks: Vec::new(),
            planner: FftPlanner::new(),
        }
    }
}

impl Profiler {
    pub fn new(shape: TraceShape) -> Profiler {
        let ranked = shape.draws / 2 * 2 * shape.chains;
        let normal = Normal::standard();
        // Blom's offsets: (rank − ⅜) / (count + ¼), for ranks from 1.
        let share = |halves: usize| (halves as f64 / 2.0 + 0.625) / (ranked as f64 + 0.25);
        Profiler {
            shape,
            scores: (0..ranked).map(|i| normal.inverse_cdf(share(i))).collect(),
            marked: Vec::new(),
        }
    }

    /// Marks the draws at which a `[draw][chain]` table of flags is not zero.
    pub fn marking(self, flags: &[f64]) -> Profiler {
        let marked = (0..flags.len()).filter(|&at| flags[at] != 0.0).collect();
        Profiler { marked, ..self }
    }

    pub fn profile(&self, trace: &[f64], scratch: &mut Scratch) -> Profile {
        if trace.is_empty() || !trace.iter().all(|value| value.is_finite()) {
            return Profile::default();
        }
        let mut profile = Profile::constant(trace[0]);
        if trace.iter().all(|&value| value == trace[0]) {
            return profile;
        }
        scratch.sorter.sort(trace);
        profile.quantiles = [0.05, 0.5, 0.95].map(|p| quantile(&scratch.sorter.sorted, p));
        if self.shape.draws > 1 {
            let [low, median, high] = profile.quantiles;
            self.normal_scores(scratch);
            profile.marked = self.marked_draws(trace, &scratch.table);
            profile.rhat = split_rhat(&scratch.table, self.shape.chains);
            profile.ess_bulk = self.ess(scratch);
            profile.rhat = profile.rhat.max(self.folded_rhat(median, scratch));
            let [low, high] = [low, high].map(|cut| self.ess_below(cut, trace, scratch));
            profile.ess_tail = low.min(high);
            profile.autocorrelation = self.autocorrelation(trace, &mut scratch.table);
        }
        profile
    }

    /// The ESS of the mean, from the traces alone.
    pub fn ess_of_mean(&self, trace: &[f64], scratch: &mut Scratch) -> f64 {
        trace.clone_into(&mut scratch.table);
        self.ess(scratch)
    }

    /// Chains that differ in spread disagree about the distance from the median.
    fn folded_rhat(&self, median: f64, scratch: &mut Scratch) -> f64 {
        scratch.sorter.fold(median);
        self.normal_scores(scratch);
        split_rhat(&scratch.table, self.shape.chains)
    }

    fn marked_draws(&self, trace: &[f64], scores: &[f64]) -> Option<(f64, f64)> {
        let mut values: Vec<f64> = self.marked.iter().map(|&at| trace[at]).collect();
        let count = values.len();
        let score = self.marked.iter().map(|&at| scores[at]).sum::<f64>() / count as f64;
        (count > 0).then(|| {
            (
                score,
                *values.select_nth_unstable_by(count / 2, f64::total_cmp).1,
            )
        })
    }

    /// The estimate with the error that Stan and ArviZ give it, unless the traces are too short.
    pub fn classic(&self, estimate: Estimate, trace: &[f64], scratch: &mut Scratch) -> Estimate {
        match self.shape.draws >= MIN_DRAWS_FOR_AUTOCORRELATION && estimate.varies() {
            true => estimate.with_ess(self.ess_of_mean(trace, scratch), trace.len()),
            false => self.steady(estimate, trace, scratch),
        }
    }

    /// Widens the error of an estimate that rests on few groups to what the autocorrelation of
    /// its traces implies, if that is more.
    pub fn steady(&self, estimate: Estimate, trace: &[f64], scratch: &mut Scratch) -> Estimate {
        let TraceShape { draws, groups, .. } = self.shape;
        if groups >= MIN_GROUPS_FOR_SPREAD || !estimate.varies() {
            return estimate;
        }
        let mut ess = estimate.ess.min(trace.len() as f64);
        if draws >= MIN_DRAWS_FOR_AUTOCORRELATION {
            ess = ess.min(self.ess_of_mean(trace, scratch));
        }
        Estimate {
            final_se: (estimate.final_se).max(estimate.sd / (self.shape.chains as f64).sqrt()),
            ..estimate.with_ess(ess, trace.len())
        }
    }

    /// Fills the scratch table with the normal scores of the ranks. Ties share their mean rank.
    /// The middle draw of an odd trace belongs to neither half, and is not ranked.
    fn normal_scores(&self, scratch: &mut Scratch) {
        let Scratch { sorter, table, .. } = scratch;
        let (ranked, count) = (self.scores.len(), self.shape.draws * self.shape.chains);
        let middle = ranked / 2..count - ranked / 2;
        if !middle.is_empty() {
            sorter
                .sorted
                .retain(|&(_, index)| !middle.contains(&(index as usize)));
        }
        table.resize(count, 0.0);
        table[middle].fill(0.0);
        // Two passes find the first and the last rank of each run of ties, with no branches.
        let (firsts, sorted) = (&mut scratch.ranks, &sorter.sorted);
        let (mut previous, mut first) = (f64::NAN, 0);
        firsts.clear();
        firsts.extend(sorted.iter().zip(0..).map(|(&(value, _), rank)| {
            first = select_unpredictable(value == previous, first, rank);
            previous = value;
            first
        }));
        let (mut previous, mut last) = (u32::MAX, 0);
        for (rank, (&first, &(_, index))) in firsts.iter().zip(sorted).enumerate().rev() {
            last = select_unpredictable(first == previous, last, rank);
            previous = first;
            let halves = first as usize + last;
            table[index as usize] = match self.scores.get(halves) {
                Some(&score) => score,
                None => -self.scores[2 * (ranked - 1) - halves],
            };
        }
    }

    /// The ESS of the share of draws at or below a cut.
    fn ess_below(&self, cut: f64, trace: &[f64], scratch: &mut Scratch) -> f64 {
        scratch.table.clear();
        (scratch.table).extend(trace.iter().map(|&value| f64::from(value <= cut)));
        self.ess(scratch)
    }

    /// The ESS of the mean of the scratch table.
    fn ess(&self, scratch: &mut Scratch) -> f64 {
        let TraceShape { chains, groups, .. } = self.shape;
        if self.shape.draws >= MIN_DRAWS_FOR_AUTOCORRELATION {
            return split_ess(&mut scratch.table, chains, &mut scratch.planner);
        }
        if self.shape.draws % 2 == 1 {
            let middle = self.shape.draws / 2 * chains;
            scratch.table.drain(middle..middle + chains);
        }
        Estimate::of_trace(&scratch.table, chains, groups).ess
    }

    fn autocorrelation(&self, trace: &[f64], table: &mut Vec<f64>) -> Vec<f64> {
        let TraceShape { draws, chains, .. } = self.shape;
        trace.clone_into(table);
        centre(table, chains);
        let squares = groups::chain_squares(table, &vec![0.0; chains]);
        let moving = squares.iter().filter(|&&sum| sum > 0.0).count();
        if moving == 0 {
            return Vec::new();
        }
        let scales: Vec<f64> = (squares.iter())
            .map(|&sum| if sum > 0.0 { sum.sqrt().recip() } else { 0.0 })
            .collect();
        for row in table.chunks_exact_mut(chains) {
            for (value, scale) in row.iter_mut().zip(&scales) {
                *value *= scale;
            }
        }
        (1..draws.min(LAGS + 1))
            .map(|lag| lagged_product(table, chains, lag) / moving as f64)
            .collect()
    }
}

/// Interpolates between order statistics, as R and NumPy do by default.
fn quantile(sorted: &[(f64, u32)], probability: f64) -> f64 {
    let position = probability * (sorted.len() - 1) as f64;
    let [below, above] = [position.floor(), position.ceil()].map(|rank| sorted[rank as usize].0);
    below + position.fract() * (above - below)
}

//! The figures that need a quantity's whole traces: quantiles, autocorrelation, rank R-hat, and
//! bulk and tail ESS (Vehtari et al., arXiv 1903.08008).

use super::autocovariance::lagged_product;
use super::ess::{centre, split_ess};
use super::groups;
use super::mixing::split_rhat;
use super::moments::{Estimate, Moments};
use super::sort::Sorter;
use super::strips::Strips;
use crate::table::{PAGE_DRAWS, Table};
use rustfft::FftPlanner;
use statrs::distribution::{Continuous, ContinuousCDF, Normal};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::hint::select_unpredictable;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

const LAGS: usize = 10;
const QUANTILES: [f64; 3] = [0.05, 0.5, 0.95];

/// What ArviZ and Stan ask of a set of draws. The limit on R-hat is a shade under their 1.01,
/// because storing a derived value in single precision can move its rank.
pub const RANK_RHAT_LIMIT: f64 = 1.0099;
pub const MIN_ESS: f64 = 400.0;

/// In shorter traces the sum of autocorrelations ends before it has begun, and the ESS comes
/// out many times too large. The spread between groups is used instead.
const MIN_DRAWS_FOR_AUTOCORRELATION: usize = 20;

/// The spread between fewer groups than this is too noisy to be the only source of an error.
const MIN_GROUPS_FOR_SPREAD: usize = 32;

/// For traces of up to so many values, making the scores and the buffers costs as much as the
/// figures, so both are kept from one run to the next.
const SHORT_TRACE: usize = 1 << 14;
const MAX_KEPT_SCORES: usize = 16;

/// By the number of ranks.
static KEPT_SCORES: Mutex<BTreeMap<usize, Arc<[f64]>>> = Mutex::new(BTreeMap::new());

thread_local! {
    static KEPT_BUFFERS: Cell<(Sorter, Vec<f64>, Vec<u32>)> = Cell::default();
}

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
    scores: OnceLock<Arc<[f64]>>,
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
        let (sorter, table, ranks) = KEPT_BUFFERS.take();
        Scratch {
            sorter,
            table,
            ranks,
            planner: FftPlanner::new(),
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        use std::mem::take;
        if self.table.capacity().max(self.sorter.sorted.capacity()) <= SHORT_TRACE {
            KEPT_BUFFERS.set((
                take(&mut self.sorter),
                take(&mut self.table),
                take(&mut self.ranks),
            ));
        }
    }
}

impl Profiler {
    pub fn new(shape: TraceShape) -> Profiler {
        Profiler {
            shape,
            scores: OnceLock::new(),
            marked: Vec::new(),
        }
    }

    /// Marks the draws at which a `[draw][chain]` table of flags is not zero.
    pub fn marking(mut self, flags: &Table) -> Profiler {
        let mut places = 0..;
        for block in flags.blocks(flags.size(), 1) {
            let flagged = block
                .iter()
                .zip(&mut places)
                .filter(|(flag, _)| **flag != 0.0);
            self.marked.extend(flagged.map(|(_, at)| at));
        }
        self
    }

    fn size(&self) -> usize {
        self.shape.draws * self.shape.chains
    }

    /// The draws that are ranked: all but the middle ones of odd traces.
    fn ranked(&self) -> usize {
        self.shape.draws / 2 * 2 * self.shape.chains
    }

    /// The normal score of twice a zero-based rank. Blom's offsets: (rank − ⅜) / (count + ¼), from 1.
    fn score(&self, halves: usize) -> f64 {
        let share = (halves as f64 / 2.0 + 0.625) / (self.ranked() as f64 + 0.25);
        Normal::standard().inverse_cdf(share)
    }

    fn all_scores(&self) -> Arc<[f64]> {
        let ranked = self.ranked();
        let all = || (0..ranked).map(|halves| self.score(halves)).collect();
        if ranked > SHORT_TRACE {
            return all();
        }
        let mut kept = KEPT_SCORES.lock().unwrap_or_else(PoisonError::into_inner);
        if kept.len() == MAX_KEPT_SCORES && !kept.contains_key(&ranked) {
            kept.pop_last();
        }
        kept.entry(ranked).or_insert_with(all).clone()
    }

    /// [`Profiler::score`] for ranks that lie close together, by a Taylor series about the last exact
    /// one: z + w + zw²/2 + (1 + 2z²)w³/6, with w = Δp/φ(z). Its error is below 10⁻¹².
    fn neighbouring_scores(&self) -> impl FnMut(usize) -> f64 {
        let (mut anchor, mut z, mut slope) = (f64::NAN, 0.0, 0.0);
        move |halves| {
            let w: f64 = (halves as f64 - anchor) * slope;
            if w.abs() < 4e-4 {
                return z + w * (1.0 + w * (z / 2.0 + w * (1.0 + 2.0 * z * z) / 6.0));
            }
            (anchor, z) = (halves as f64, self.score(halves));
            slope = 0.5 / (self.ranked() as f64 + 0.25) / Normal::standard().pdf(z);
            z
        }
    }

    /// As [`Profiler::profile`], for a table that may be paged.
    pub fn profile_table(&self, table: &Table, scratch: &mut Scratch) -> Profile {
        if let Some(trace) = self.in_memory(table) {
            return self.profile(&trace, scratch);
        }
        let (TraceShape { draws, chains, .. }, first) = (self.shape, table.read(0..1)[0]);
        if !table.all(self.size(), f64::is_finite) {
            return Profile::default();
        } else if table.all(self.size(), |value| value == first) {
            return Profile::constant(first);
        }
        let whole = Strips::of(table, draws, chains);
        let mut marked = whole.pick(&self.marked);
        let (mut moving, lags) = (0, 1..=LAGS);
        let mut autocorrelation = vec![0.0; LAGS];
        for (strip, width) in whole.iter() {
            let mut strip = strip.into_owned();
            moving += normalise(&mut strip, width);
            (autocorrelation.iter_mut().zip(lags.clone()))
                .for_each(|(sum, lag)| *sum += lagged_product(&strip, width, lag));
        }
        autocorrelation.truncate(LAGS * moving.min(1));
        autocorrelation
            .iter_mut()
            .for_each(|sum| *sum /= moving as f64);

        let odd_quantiles = (draws % 2 == 1).then(|| self.rank(&whole).1);
        let halves = whole.without_middle();
        let (scores, quantiles) = self.rank(&halves);
        let quantiles @ [low, median, high] = odd_quantiles.unwrap_or(quantiles);
        let middle = self.ranked() / 2..self.size() - self.ranked() / 2;
        let places = self.marked.iter().filter(|at| !middle.contains(at));
        let places =
            Vec::from_iter(places.map(|&at| at - middle.len() * usize::from(at >= middle.end)));
        let marked = summarise_marked(scores.pick(&places).iter().sum(), &mut marked);
        let (rhat, ess_bulk) = (
            scores.split_rhat(),
            scores.split_ess(|z| z, &mut scratch.planner),
        );
        drop(scores);
        let [low, high] =
            [low, high].map(|cut| halves.split_ess(|x| f64::from(x <= cut), &mut scratch.planner));
        let folded = { halves }.map_values(|x| (x - median).abs());
        Profile {
            quantiles,
            ess_bulk,
            ess_tail: low.min(high),
            autocorrelation,
            rhat: rhat.max(self.rank(&folded).0.split_rhat()),
            marked,
        }
    }

    fn in_memory<'t>(&self, table: &'t Table) -> Option<std::borrow::Cow<'t, [f64]>> {
        let is_short = self.shape.draws < PAGE_DRAWS / 8;
        (self.size() <= table.page() || is_short).then(|| table.read(0..self.size()))
    }

    /// The normal scores of a paged trace, and its quantiles.
    fn rank(&self, trace: &Strips) -> (Strips, [f64; 3]) {
        let last = trace.draws * self.shape.chains - 1;
        let positions = QUANTILES.map(|probability| probability * last as f64);
        let wanted = positions.map(|at| [at.floor() as usize, at.ceil() as usize]);
        let (mut found, mut score) = ([[0.0; 2]; 3], self.neighbouring_scores());
        let scores = trace.ranked(|value, ranks| {
            let pairs = wanted.as_flattened().iter().zip(found.as_flattened_mut());
            pairs
                .filter(|(rank, _)| ranks.contains(rank))
                .for_each(|(_, slot)| *slot = value);
            let halves = ranks.start + ranks.end - 1;
            if halves <= last {
                score(halves)
            } else {
                -score(2 * last - halves)
            }
        });
        let between =
            |nth: usize| found[nth][0] + positions[nth].fract() * (found[nth][1] - found[nth][0]);
        (scores, std::array::from_fn(between))
    }

    /// The estimate from a table that may be paged, with the error that [`Profiler::steady`] gives it.
    pub fn estimate_table(&self, table: &Table, scratch: &mut Scratch) -> Estimate {
        let TraceShape {
            draws,
            chains,
            groups,
        } = self.shape;
        if let Some(trace) = self.in_memory(table) {
            return self.steady(Estimate::of_trace(&trace, chains, groups), || {
                self.ess_of_mean(&trace, scratch)
            });
        }
        let (mut moments, step) = (
            Moments::new(1, chains, groups),
            (table.page() / chains).max(1),
        );
        for half in [0..draws / 2, draws / 2..draws] {
            for start in half.clone().step_by(step) {
                let rows = table.read(start * chains..half.end.min(start + step) * chains);
                moments.add_draws([(rows, chains)]);
            }
            moments.mark();
        }
        self.steady(moments.estimate(0), || {
            let halves = Strips::of(table, draws, chains).without_middle();
            halves.split_ess(|x| x, &mut scratch.planner)
        })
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
        profile.quantiles = QUANTILES.map(|p| quantile(&scratch.sorter.sorted, p));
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
        summarise_marked(self.marked.iter().map(|&at| scores[at]).sum(), &mut values)
    }

    /// The estimate with the error that Stan and ArviZ give it, unless the traces are too short.
    pub fn classic(&self, estimate: Estimate, trace: &[f64], scratch: &mut Scratch) -> Estimate {
        match self.shape.draws >= MIN_DRAWS_FOR_AUTOCORRELATION && estimate.varies() {
            true => estimate.with_ess(self.ess_of_mean(trace, scratch), trace.len()),
            false => self.steady(estimate, || self.ess_of_mean(trace, scratch)),
        }
    }

    /// Widens the error of an estimate that rests on few groups to what the autocorrelation of
    /// its traces implies, if that is more.
    pub fn steady(&self, estimate: Estimate, ess_of_mean: impl FnOnce() -> f64) -> Estimate {
        let TraceShape { draws, groups, .. } = self.shape;
        if groups >= MIN_GROUPS_FOR_SPREAD || !estimate.varies() {
            return estimate;
        }
        let mut ess = estimate.ess.min(self.size() as f64);
        if draws >= MIN_DRAWS_FOR_AUTOCORRELATION {
            ess = ess.min(ess_of_mean());
        }
        Estimate {
            final_se: (estimate.final_se).max(estimate.sd / (self.shape.chains as f64).sqrt()),
            ..estimate.with_ess(ess, self.size())
        }
    }

    /// Fills the scratch table with the normal scores of the ranks. Ties share their mean rank.
    /// The middle draw of an odd trace belongs to neither half, and is not ranked.
    fn normal_scores(&self, scratch: &mut Scratch) {
        let Scratch { sorter, table, .. } = scratch;
        let (ranked, count) = (self.ranked(), self.size());
        let scores = self.scores.get_or_init(|| self.all_scores());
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
            table[index as usize] = match scores.get(halves) {
                Some(&score) => score,
                None => -scores[2 * (ranked - 1) - halves],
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
        let moving = normalise(table, chains);
        if moving == 0 {
            return Vec::new();
        }
        (1..draws.min(LAGS + 1))
            .map(|lag| lagged_product(table, chains, lag) / moving as f64)
            .collect()
    }
}

/// Gives each chain that moves a mean of 0 and a sum of squares of 1, and counts those chains.
fn normalise(table: &mut [f64], chains: usize) -> usize {
    centre(table, chains);
    let squares = groups::chain_squares(table, &vec![0.0; chains]);
    let scales = Vec::from_iter(
        squares
            .iter()
            .map(|&sum| if sum > 0.0 { sum.sqrt().recip() } else { 0.0 }),
    );
    for row in table.chunks_exact_mut(chains) {
        row.iter_mut()
            .zip(&scales)
            .for_each(|(value, scale)| *value *= scale);
    }
    squares.iter().filter(|&&sum| sum > 0.0).count()
}

/// The mean normal score of the marked draws, and their median value.
fn summarise_marked(score_sum: f64, values: &mut [f64]) -> Option<(f64, f64)> {
    let count = values.len();
    (count > 0).then(|| {
        (
            score_sum / count as f64,
            *values.select_nth_unstable_by(count / 2, f64::total_cmp).1,
        )
    })
}

/// Interpolates between order statistics, as R and NumPy do by default.
fn quantile(sorted: &[(f64, u32)], probability: f64) -> f64 {
    let position = probability * (sorted.len() - 1) as f64;
    let [below, above] = [position.floor(), position.ceil()].map(|rank| sorted[rank as usize].0);
    below + position.fract() * (above - below)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::table::Pager;
    use manychain_base::rng::Streams;

    /// Fast and slow chains, of even and odd length, with ties and without.
    #[test]
    fn a_paged_trace_has_the_profile_of_one_in_memory() {
        let folder = tempfile::tempdir().unwrap();
        for (draws, chains, memory, grain) in [
            (3000, 37, 0.3, 1e9),
            (2501, 40, 0.99, 1e9),
            (4001, 32, 0.5, 2.0),
            (40_000, 3, -0.4, 1e3),
        ] {
            let (mut stream, mut trace) =
                (Streams::new(draws as u64).whole_run(0), vec![0.0; chains]);
            for at in chains..draws * chains {
                trace.push(memory * trace[at - chains] + stream.uniform() - 0.5);
            }
            trace
                .iter_mut()
                .for_each(|x| *x = (*x * grain).round() / grain);
            let flags = Table::from(Vec::from_iter(
                (0..trace.len()).map(|at| f64::from(at % 7 == 0)),
            ));
            let profiler = Profiler::new(TraceShape {
                draws,
                chains,
                groups: 3,
            })
            .marking(&flags);
            let mut paged = Table::new(Some(Pager::new(folder.path(), 1)));
            paged.add(&trace);
            assert!(paged.in_memory().is_none());
            let [whole, paged] = [Table::from(trace), paged].map(|table| {
                let scratch = &mut Scratch::default();
                let (profile, estimate) = (
                    profiler.profile_table(&table, scratch),
                    profiler.estimate_table(&table, scratch),
                );
                let (score, median) = profile.marked.unwrap();
                let mixing = crate::stats::energy_mixing(&table, chains).unwrap();
                let scalars = [
                    profile.ess_bulk,
                    profile.ess_tail,
                    profile.rhat,
                    score,
                    median,
                    mixing,
                ];
                let moments = [
                    estimate.mean,
                    estimate.sd,
                    estimate.ess,
                    estimate.rhat,
                    estimate.drift_t,
                ];
                [
                    &profile.quantiles[..],
                    &profile.autocorrelation,
                    &scalars,
                    &moments,
                ]
                .concat()
            });
            assert_eq!(whole.len(), paged.len());
            for (nth, (a, b)) in whole.iter().zip(paged).enumerate() {
                assert!(
                    (a - b).abs() < 1e-9 * (1.0 + a.abs()),
                    "{draws} draws, figure {nth}: {a} and {b}"
                );
            }
        }
    }
}

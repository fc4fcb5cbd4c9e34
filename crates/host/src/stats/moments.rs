//! Streaming moments of every chain, and the estimates that follow from them.

use super::groups::{self, fold};
use manychain_base::ensemble::{Batch, join_chains};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

/// The drift test merges groups into at most this many pools. More would cost memory at every mark,
/// and add no statistical power.
const MAX_POOLS: usize = 128;

/// Below this many values, a pass is quicker than handing it to another thread.
const VALUES_PER_TASK: usize = 1 << 14;

/// The moments of each quantity in each chain. Their size does not grow with the run.
#[derive(Clone, Serialize, Deserialize)]
pub struct Moments {
    chains: usize,
    group_sizes: Vec<f64>,
    pool_sizes: Vec<f64>,
    snapshots: usize,
    /// These three are `[quantity][chain]`, as in a [`Batch`].
    means: Vec<f64>,
    squares: Vec<f64>,
    last: Vec<f64>,
    marks: Vec<Mark>,
}

/// A point at which the drift test can later cut the run into halves.
#[derive(Clone, Serialize, Deserialize)]
struct Mark {
    snapshots: usize,
    /// `[quantity][pool]`: the sum of the chains' means up to that point.
    sums: Vec<f64>,
}

/// The moments of the chains at one temperature.
#[derive(Clone, Debug, PartialEq)]
#[deny(missing_docs)]
pub struct Rung {
    /// The inverse temperature.
    pub beta: f64,
    /// `[quantity][chain]`: the mean over the snapshots.
    pub means: Vec<f64>,
    /// `[quantity][chain]`: the mean square about that mean.
    pub variances: Vec<f64>,
    /// log Σ exp(−β·energy) and its standard error, if the run estimates them.
    pub log_z: Option<(f64, f64)>,
}

/// What the moments say of one quantity. A figure that does not exist is NaN.
#[derive(Clone, Copy, Debug)]
pub struct Estimate {
    pub mean: f64,
    pub sd: f64,
    pub mcse: f64,
    pub ess: f64,
    /// The integrated autocorrelation time, in snapshots.
    pub tau: f64,
    /// Nested R-hat.
    pub rhat: f64,
    /// (second half's mean − first half's) / sd.
    pub drift: f64,
    /// That difference over its standard error.
    pub drift_t: f64,
    pub final_mean: f64,
    pub final_se: f64,
}

impl Estimate {
    /// The estimate from no snapshots.
    pub const UNKNOWN: Estimate = Estimate {
        mean: f64::NAN,
        sd: f64::NAN,
        mcse: f64::NAN,
        ess: f64::NAN,
        tau: f64::NAN,
        rhat: f64::NAN,
        drift: f64::NAN,
        drift_t: f64::NAN,
        final_mean: f64::NAN,
        final_se: f64::NAN,
    };

    pub fn constant(value: f64) -> Estimate {
        Estimate {
            mean: value,
            sd: 0.0,
            mcse: 0.0,
            final_mean: value,
            final_se: 0.0,
            ..Estimate::UNKNOWN
        }
    }

    /// The estimate from one quantity's `[draw][chain]` table.
    pub fn of_trace(trace: &[f64], chains: usize, groups: usize) -> Estimate {
        Moments::of_traces(&[trace], chains, groups).estimate(0)
    }

    pub(super) fn with_ess(self, ess: f64, draws: usize) -> Estimate {
        Estimate {
            ess,
            mcse: self.sd / ess.sqrt(),
            tau: draws as f64 / ess,
            ..self
        }
    }

    pub fn is_finite(&self) -> bool {
        self.mean.is_finite() && self.sd.is_finite()
    }

    /// Whether every snapshot of every chain had the same value.
    pub fn is_constant(&self) -> bool {
        self.sd == 0.0
    }

    pub fn varies(&self) -> bool {
        self.is_finite() && !self.is_constant()
    }
}

impl Moments {
    /// With more groups than chains, each chain is a group.
    pub fn new(quantities: usize, chains: usize, groups: usize) -> Moments {
        let group_sizes = groups::sizes(chains, groups.min(chains));
        Moments {
            chains,
            pool_sizes: fold(&group_sizes, group_sizes.len().min(MAX_POOLS)),
            group_sizes,
            snapshots: 0,
            means: vec![0.0; quantities * chains],
            squares: vec![0.0; quantities * chains],
            last: vec![0.0; quantities * chains],
            marks: Vec::new(),
        }
    }

    /// The moments of some `[draw][chain]` tables, one for each quantity.
    pub fn of_traces(traces: &[&[f64]], chains: usize, groups: usize) -> Moments {
        let mut moments = Moments::new(traces.len(), chains, groups);
        let draws = traces.first().map_or(0, |trace| trace.len() / chains);
        let halves = [0..draws / 2, draws / 2..draws];
        for half in halves.into_iter().filter(|half| !half.is_empty()) {
            let rows = half.start * chains..half.end * chains;
            moments.add_draws(traces.iter().map(|trace| (&trace[rows.clone()], chains)));
        }
        moments
    }

    /// Adds further draws: a `[draw][chain]` table for each quantity, with its number of chains.
    pub fn add_draws(&mut self, tables: impl IntoIterator<Item = (impl AsRef<[f64]>, usize)>) {
        let mut batch = Batch::default();
        for (table, chains) in tables {
            let table = table.as_ref();
            let means = groups::chain_means(table, chains);
            batch.snapshots = table.len() / chains;
            batch.squares.extend(groups::chain_squares(table, &means));
            batch.means.extend(means);
            batch.last.extend(&table[table.len() - chains..]);
        }
        self.add(&batch);
    }

    /// Σ(x − its chain's mean)², over all quantities and chains.
    pub fn within_squares(&self) -> f64 {
        self.squares.iter().sum()
    }

    /// Puts the uncloned chains of equally long runs side by side.
    pub fn join(parts: &[Moments]) -> Moments {
        let chains = parts.iter().map(|part| part.chains).sum();
        let joined = |table: fn(&Moments) -> &Vec<f64>| {
            join_chains(&Vec::from_iter(
                parts.iter().map(|part| (&table(part)[..], part.chains)),
            ))
        };
        let mut whole = Moments {
            snapshots: parts[0].snapshots,
            means: joined(|part| &part.means),
            squares: joined(|part| &part.squares),
            last: joined(|part| &part.last),
            ..Moments::new(0, chains, chains)
        };
        let joined_mark = |&Mark { snapshots, .. }: &Mark| {
            let (mut sums, mut first) = (vec![0.0; whole.quantities() * whole.pools()], 0);
            for part in parts {
                let mark = part.marks.iter().find(|mark| mark.snapshots == snapshots)?;
                for (at, sum) in mark.sums.iter().enumerate() {
                    let (quantity, pool) = (at / part.pools(), at % part.pools());
                    sums[quantity * whole.pools() + (first + pool) % whole.pools()] += sum;
                }
                first += part.chains;
            }
            Some(Mark { snapshots, sums })
        };
        whole.marks = parts[0].marks.iter().filter_map(joined_mark).collect();
        whole
    }

    pub fn quantities(&self) -> usize {
        self.means.len() / self.chains
    }

    pub fn chains(&self) -> usize {
        self.chains
    }

    pub fn groups(&self) -> usize {
        self.group_sizes.len()
    }

    /// The independent units of the drift test.
    pub fn pools(&self) -> usize {
        self.pool_sizes.len()
    }

    /// Snapshots taken by each chain.
    pub fn snapshots(&self) -> usize {
        self.snapshots
    }

    /// Merges a batch's moments into the totals (Chan, Golub and LeVeque's update).
    pub fn add(&mut self, batch: &Batch) {
        if batch.snapshots == 0 {
            return;
        }
        batch.add_moments_to(self.snapshots, &mut self.means, &mut self.squares);
        self.snapshots += batch.snapshots;
        self.last.copy_from_slice(&batch.last);
        // Mark the first batch, so that even the shortest run has two parts to compare.
        if self.marks.is_empty() {
            self.mark();
        }
    }

    /// Remembers the present point, in case it turns out to be the middle of the run.
    pub fn mark(&mut self) {
        let snapshots = self.snapshots;
        if self.marks.last().map_or(0, |mark| mark.snapshots) == snapshots {
            return;
        }
        let passed = (self.marks).partition_point(|mark| 2 * mark.snapshots < snapshots);
        self.marks.drain(..passed.saturating_sub(1));
        let sums = (self.means.chunks_exact(self.chains))
            .flat_map(|means| self.pool_sums(means))
            .collect();
        self.marks.push(Mark { snapshots, sums });
    }

    pub fn estimates(&self) -> Vec<Estimate> {
        (0..self.quantities())
            .into_par_iter()
            .with_min_len(VALUES_PER_TASK.div_ceil(self.chains))
            .map(|quantity| self.estimate(quantity))
            .collect()
    }

    /// Each chain's mean and variance.
    pub fn rung(&self, beta: f64) -> Rung {
        let variance = |squares: &f64| squares / self.snapshots as f64;
        Rung {
            beta,
            means: self.means.clone(),
            variances: self.squares.iter().map(variance).collect(),
            log_z: None,
        }
    }

    /// The chains in which a quantity never changed.
    pub fn still_chains(&self, quantity: usize) -> impl Iterator<Item = usize> {
        let squares = self.row(&self.squares, quantity);
        (0..self.chains).filter(|&chain| squares[chain] == 0.0)
    }

    pub(super) fn estimate(&self, quantity: usize) -> Estimate {
        if self.snapshots == 0 {
            return Estimate::UNKNOWN;
        }
        let means = self.row(&self.means, quantity);
        let squares = self.row(&self.squares, quantity);
        let last = self.row(&self.last, quantity);
        let (mean, mcse) = groups::mean_and_error_of_chains(means, &self.group_sizes);
        let (final_mean, final_se) = groups::mean_and_error_of_chains(last, &self.group_sizes);
        let offsets: Vec<f64> = means.iter().map(|chain_mean| chain_mean - mean).collect();
        let between: f64 = offsets.iter().map(|offset| offset * offset).sum();
        let draws = self.snapshots as f64 * self.chains as f64;
        let total = squares.iter().sum::<f64>() + self.snapshots as f64 * between;
        let sd = (total / (draws - 1.0)).sqrt();
        let ess = (sd / mcse).powi(2);
        let (change, change_error) = self.change_between_halves(quantity);
        Estimate {
            mean,
            sd,
            mcse,
            ess,
            tau: draws / ess,
            rhat: self.nested_rhat(&offsets, squares),
            drift: change / sd,
            drift_t: change / change_error,
            final_mean,
            final_se,
        }
    }

    /// √(1 + B/W) of Margossian et al. (arXiv 2110.13017). B is the variance of the groups'
    /// means. W is the variance within a group: that of its chains' means, plus that in a chain.
    fn nested_rhat(&self, means: &[f64], squares: &[f64]) -> f64 {
        let groups = self.groups();
        if self.snapshots == 1 && groups == self.chains {
            return f64::NAN;
        }
        let mut group_means = fold(means, groups);
        for (sum, size) in group_means.iter_mut().zip(&self.group_sizes) {
            *sum /= size;
        }
        let centre = groups::mean(&group_means);
        let between: f64 = group_means.iter().map(|mean| (mean - centre).powi(2)).sum();
        let chain_freedom = (self.snapshots - 1).max(1) as f64;
        let group_of_chain = group_means.iter().zip(&self.group_sizes).cycle();
        let within: f64 = (means.iter().zip(squares).zip(group_of_chain))
            .map(|((mean, squares), (group_mean, size))| {
                (mean - group_mean).powi(2) / (size - 1.0).max(1.0)
                    + squares / (chain_freedom * size)
            })
            .sum();
        (1.0 + between / (groups - 1) as f64 / (within / groups as f64)).sqrt()
    }

    /// The mean after the mark nearest the middle, less the mean before it, with its error.
    fn change_between_halves(&self, quantity: usize) -> (f64, f64) {
        let middle = (self.marks.iter())
            .filter(|mark| mark.snapshots < self.snapshots)
            .min_by_key(|mark| (2 * mark.snapshots).abs_diff(self.snapshots));
        let Some(middle) = middle else {
            return (f64::NAN, f64::NAN);
        };
        // With n snapshots, k of them before the mark: second − first = (all − first)·n/(n − k).
        let scale = self.snapshots as f64 / (self.snapshots - middle.snapshots) as f64;
        let mut changes = self.pool_sums(self.row(&self.means, quantity));
        for (sum, first) in (changes.iter_mut()).zip(&middle.sums[quantity * self.pools()..]) {
            *sum = (*sum - first) * scale;
        }
        groups::mean_and_error(&changes, &self.pool_sizes)
    }

    fn pool_sums(&self, of_chains: &[f64]) -> Vec<f64> {
        fold(&fold(of_chains, self.groups()), self.pools())
    }

    fn row<'a>(&self, table: &'a [f64], quantity: usize) -> &'a [f64] {
        &table[quantity * self.chains..][..self.chains]
    }
}

//! The temperatures between which annealing does its work, from the couplings alone.

use super::graph::Graph;
use super::polish::Descent;
use manychain_base::rng::Streams;
use manychain_host::run::Schedule;

/// Frustrated spins freeze at about the typical size of their local field, or a little below.
const HOT_SHARE: f64 = 0.7;

/// At the cold end, a local minimum has this many spins out of place on average.
const STRAY_SPINS: f64 = 0.01;

/// Cooling by equal differences serves spins that freeze down to this far below the hot end.
const LINEAR_SPAN: f64 = 10.0;

/// Local minima are found until they have about this many spins in all.
const SAMPLED_SPINS: usize = 1024;

/// Only the smallest rises matter at the cold end.
const LEVELS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Range {
    pub hot: f64,
    pub cold: f64,
    pub schedule: Schedule,
}

impl Range {
    pub(super) fn of(graph: &Graph) -> Range {
        let cold = cold_end(graph);
        // Fields raise no barriers, so only couplings count at the hot end.
        let spread = |site| {
            let couplings = graph.couplings[graph.bonds(site)].iter();
            couplings
                .map(|&coupling| (coupling as f64).powi(2))
                .sum::<f64>()
        };
        let mut spreads: Vec<f64> = (0..graph.sites())
            .map(spread)
            .filter(|&sum| sum > 0.0)
            .collect();
        let typical = (spreads.iter().sum::<f64>() / spreads.len().max(1) as f64).sqrt();
        // A few strong bonds among many weak ones must melt as well.
        let strongest = graph
            .couplings
            .iter()
            .map(|coupling| coupling.abs())
            .fold(0, i64::max);
        let hot = (HOT_SHARE * typical)
            .max(strongest as f64 / 2.0)
            .max(2.0 * cold);
        let softest = match spreads.len() {
            0 => hot,
            count => spreads
                .select_nth_unstable_by(count / 100, f64::total_cmp)
                .1
                .sqrt(),
        };
        Range {
            hot: hot * graph.unit(),
            cold: cold * graph.unit(),
            schedule: match hot > LINEAR_SPAN * softest {
                true => Schedule::Geometric,
                false => Schedule::Linear,
            },
        }
    }
}

/// Solves Σ exp(−ΔE / T) = [`STRAY_SPINS`], over the single flips out of a local minimum.
fn cold_end(graph: &Graph) -> f64 {
    let minima = SAMPLED_SPINS.div_ceil(graph.sites());
    let mut stream = Streams::new(0).whole_run(0);
    let mut rises = Vec::new();
    for _ in 0..minima {
        let random = (0..graph.sites()).map(|_| stream.below(2) == 1);
        let mut descent = Descent::new(graph, random.collect());
        descent.by_single_flips();
        rises.extend(
            (0..graph.sites())
                .map(|site| descent.rise(site))
                .filter(|&rise| rise > 0),
        );
    }
    rises.sort_unstable();
    let levels: Vec<(f64, f64)> = (rises.chunk_by(i64::eq).take(LEVELS))
        .map(|level| (2.0 * level[0] as f64, level.len() as f64 / minima as f64))
        .collect();
    let Some(&(gap, _)) = levels.first() else {
        return 1.0;
    };
    let strays = |temperature: f64| -> f64 {
        let each = |&(change, count): &(f64, f64)| count * libm::exp(-change / temperature);
        levels.iter().map(each).sum()
    };
    let (mut below, mut above) = (gap / 32.0, gap);
    for _ in 0..12 {
        let middle = (below * above).sqrt();
        match strays(middle) > STRAY_SPINS {
            true => above = middle,
            false => below = middle,
        }
    }
    below
}

//! The default range of temperatures for annealing, from the couplings alone.

use super::graph::Graph;
use super::polish::Descent;
use manychain_base::rng::Streams;
use manychain_host::run::Schedule;

/// Frustrated spins freeze at about the typical size of their local field, or a little below.
const HOT_SHARE: f64 = 0.7;

/// At the cold end, a local minimum has this many spins out of place on average.
const STRAY_SPINS: f64 = 0.01;

/// Cooling is linear if the most weakly coupled spins freeze within this factor of the hot end.
const LINEAR_SPAN: f64 = 10.0;

/// Local minima are found until they have about this many spins in all.
const SAMPLED_SPINS: usize = 1024;

/// The number of distinct ΔE that are kept. Only the smallest matter at the cold end.
const LEVELS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TemperatureRange {
    pub hot: f64,
    pub cold: f64,
    pub schedule: Schedule,
}

impl TemperatureRange {
    pub(super) fn of(graph: &Graph) -> TemperatureRange {
        let cold = cold_end(graph);
        // Fields raise no barriers, so only couplings count at the hot end.
        let spread = |site| {
            let couplings = graph.couplings[graph.bonds(site)].iter();
            couplings.map(|&j| (j as f64).powi(2)).sum::<f64>()
        };
        let mut spreads = Vec::from_iter((0..graph.sites()).map(spread).filter(|&sum| sum > 0.0));
        let typical = (spreads.iter().sum::<f64>() / spreads.len().max(1) as f64).sqrt();
        // A few strong bonds among many weak ones must melt as well.
        let strongest = graph.couplings.iter().map(|j| j.abs()).fold(0, i64::max);
        let hot = (HOT_SHARE * typical)
            .max(strongest as f64 / 2.0)
            .max(2.0 * cold);
        let softest = match spreads.len() {
            0 => hot,
            count => {
                let (_, percentile, _) =
                    spreads.select_nth_unstable_by(count / 100, f64::total_cmp);
                percentile.sqrt()
            }
        };
        TemperatureRange {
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
    let mut half_deltas = Vec::new();
    for _ in 0..minima {
        let random = (0..graph.sites()).map(|_| stream.below(2) == 1);
        let mut descent = Descent::new(graph, random.collect());
        descent.by_single_flips();
        let all = (0..graph.sites()).map(|site| descent.half_delta(site));
        half_deltas.extend(all.filter(|&half_delta| half_delta > 0));
    }
    half_deltas.sort_unstable();
    let levels: Vec<(f64, f64)> = (half_deltas.chunk_by(i64::eq).take(LEVELS))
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

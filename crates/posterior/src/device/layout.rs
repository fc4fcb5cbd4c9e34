//! What the host and the shaders agree on: the rows of the buffer `state`, the form of a metric,
//! and the source that declares them.

use super::wide::max_members;
use crate::Sampler;
use crate::kernel::{self, Purpose, statistic};
use crate::metric::{MAX_RANK, Metric};

/// The transitions that a chain of NUTS takes without waiting.
pub const TRAIL: usize = 16;
/// Pairs of vectors in a panel of a low-rank metric.
pub const PANEL: usize = 4;

/// The rows that hold one number each. The first three are written before a run, the next five
/// are its sums, and from `ACCEPTANCE` they follow the statistics' order.
const SCALARS: [&str; 24] = [
    "BETA",
    "PULL",
    "TUNED_STEP_SIZE",
    "ACCEPTANCE_SUM",
    "DIVERGENCES",
    "LEAPFROG_SUM",
    "DEEPEST_TREES",
    "FAILURES",
    "DONE",
    "THRESHOLD",
    "FIRST_KINETIC",
    "FIRST_REFERENCE",
    "FIRST_ENERGY",
    "LEAVES",
    "WEIGHT",
    "HALF_WEIGHT",
    "CANDIDATE_GAIN",
    "ACCEPTANCE",
    "STEP_SIZE",
    "DIVERGED",
    "ENERGY",
    "LEAPFROG_STEPS",
    "TREE_DEPTH",
    "REACHED_LIMIT",
];

pub struct Rows(Vec<(&'static str, usize)>);

impl Rows {
    pub fn new(dimension: usize, purpose: Purpose) -> Rows {
        // The log density is two numbers, to be added.
        let point = [
            ("LOG_DENSITY", 2),
            ("POSITION", dimension),
            ("GRADIENT", dimension),
        ];
        let mut parts = Vec::from_iter(SCALARS.map(|name| (name, 1)).into_iter().chain(point));
        parts.extend([("MOMENTUM", dimension), ("FAILED_POINT", dimension)]);
        if purpose.sampler != Sampler::Metropolis && max_members(dimension) > 0 {
            parts.push(("PARTS", MAX_RANK * max_members(dimension)));
        }
        if purpose.sampler == Sampler::Nuts {
            parts.extend([
                ("CANDIDATE", 2 + 2 * dimension),
                ("FAR_END", 2 + 2 * dimension),
                ("SPANS", 3 * dimension * (purpose.max_depth as usize + 1)),
                ("TRAIL", TRAIL * (statistic::COUNT + 1 + dimension)),
            ]);
        }
        Rows(parts)
    }

    /// The first row of a part.
    pub fn of(&self, name: &str) -> usize {
        let before = self.0.iter().take_while(|(part, _)| *part != name);
        before.map(|(_, rows)| rows).sum()
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|(_, rows)| rows).sum()
    }

    /// The sampler's shader, but for the model's functions. `observed` includes latent scalars.
    pub fn source(&self, purpose: Purpose, quantities: usize, observed: usize) -> String {
        let hmc = manychain_shaders::HMC;
        let mut source = String::from(manychain_shaders::POSTERIOR);
        source.extend(match purpose.sampler {
            Sampler::Hmc => [hmc, ""],
            Sampler::Nuts => [hmc, manychain_shaders::NUTS],
            Sampler::Metropolis => [manychain_shaders::METROPOLIS, ""],
        });
        if self.of("PARTS") < self.count() {
            source += manychain_shaders::WIDE;
        }
        let wholes = self
            .0
            .iter()
            .map(|&(name, _)| (name, self.of(name)))
            .chain([
                ("QUANTITIES", quantities),
                ("OBSERVED", observed),
                ("STATISTICS", purpose.sampler.statistics().len()),
                ("MAX_DEPTH", purpose.max_depth as usize),
            ]);
        let reals = [
            ("STEP_JITTER", kernel::STEP_JITTER),
            ("SHORT_STEP_CHANCE", kernel::SHORT_STEP_CHANCE),
            ("SHORT_STEP_RANGE", kernel::SHORT_STEP_RANGE),
            ("DIVERGENCE", kernel::DIVERGENCE),
        ];
        source.extend(wholes.map(|(name, value)| format!("const {name} = {value}u;\n")));
        source.extend(reals.map(|(name, value)| format!("const {name} = {value:?}f;\n")));
        source
    }
}

/// A metric as `shaders/posterior.wgsl` reads it.
pub fn packed(metric: &Metric) -> Vec<f64> {
    match metric {
        Metric::Dense(lower) => [vec![-1.0], lower.concat()].concat(),
        Metric::LowRank { scales, pairs } => {
            let mut numbers = vec![pairs.len().div_ceil(PANEL) as f64];
            numbers.extend(scales);
            for panel in pairs.chunks(PANEL) {
                for axis in 0..scales.len() {
                    numbers
                        .extend((0..PANEL).map(|nth| panel.get(nth).map_or(0.0, |(a, _)| a[axis])));
                    numbers
                        .extend((0..PANEL).map(|nth| panel.get(nth).map_or(0.0, |(_, b)| b[axis])));
                }
            }
            numbers
        }
    }
}

/// The loop iterations of a drift or a kick, with a dense metric or with so many panels.
pub fn metric_cost(dimension: usize, panels: Option<usize>) -> u64 {
    2 + match panels {
        None => dimension * (dimension + 5) / 2,
        Some(panels) => dimension + panels * (2 * dimension + 3),
    } as u64
}

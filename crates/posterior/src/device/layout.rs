//! What the host and the shaders agree on: the rows of the buffer `state`, the form of a metric,
//! and the source that declares them.

use crate::kernel::{self, KernelSpec};
use crate::metric::Metric;
use manychain_density::wgsl::Shader;

/// The pairs of vectors in one block of a low-rank metric, which fill a `vec4f`.
pub const BLOCK_RANK: usize = 4;

manychain_gpu::uniform! {
    /// The uniform of `shaders/posterior.wgsl`, which describes its fields.
    pub struct Arguments {
        pub seed: [u32; 2],
        pub step: [u32; 2],
        pub first_chain: u32,
        pub first: u32,
        pub end: u32,
        pub repeats: u32,
        pub done: u32,
        pub total: u32,
        pub snapshot: u32,
        pub traced: u32,
        pub rung_chains: u32,
        pub metric_size: u32,
        pub threads: u32,
        pub routine: u32,
        pub table: u32,
        pub share: f32,
    }
}

/// A part of the buffer `state`, by the name of the WGSL constant that holds its first row.
#[derive(Clone, Copy, PartialEq)]
pub struct Row(pub &'static str);

/// The host writes this row, the next two and the five sums after them before each run.
pub const BETA: Row = Row("BETA");
pub const ACCEPTANCE_SUM: Row = Row("ACCEPTANCE_SUM");
/// Two numbers, to be added. The position and the gradient follow.
pub const LOG_DENSITY: Row = Row("LOG_DENSITY");
pub const POSITION: Row = Row("POSITION");
pub const FAILED_POINT: Row = Row("FAILED_POINT");

/// What a transition adds to `shaders/posterior.wgsl`.
#[derive(Default)]
pub struct ShaderParts {
    /// WGSL with its entry points.
    pub sources: Vec<&'static str>,
    /// Its own rows of `state`, each with the numbers that it holds for a chain.
    pub rows: Vec<(Row, usize)>,
    /// Declared as `u32` constants.
    pub constants: Vec<(&'static str, usize)>,
}

/// The layout of `state`.
pub struct Rows(Vec<(Row, usize)>);

impl Rows {
    pub fn new(dimension: usize, spec: KernelSpec, own: &ShaderParts) -> Rows {
        let settings = [BETA, Row("REFERENCE_WEIGHT"), Row("TUNED_STEP_SIZE")];
        let sums = [
            ACCEPTANCE_SUM,
            Row("DIVERGENCES"),
            Row("LEAPFROG_SUM"),
            Row("MAX_DEPTH_HITS"),
            Row("FAILURES"),
        ];
        let proposal = [Row("THRESHOLD"), Row("FIRST_REFERENCE")];
        let statistics = spec.statistics[1..].iter().map(|own| Row(own.row));
        let scalars = [&settings[..], &sums, &proposal].concat().into_iter();
        let scalars = scalars.chain(statistics);
        let vectors = [POSITION, Row("GRADIENT"), Row("MOMENTUM"), FAILED_POINT];
        let mut rows = Vec::from_iter(scalars.map(|row| (row, 1)).chain([(LOG_DENSITY, 2)]));
        rows.extend(vectors.map(|row| (row, dimension)));
        rows.extend(&own.rows);
        Rows(rows)
    }

    pub fn first(&self, row: Row) -> usize {
        let place = self.0.iter().position(|(own, _)| *own == row);
        let before = &self.0[..place.expect("the transition has declared this row")];
        before.iter().map(|(_, rows)| rows).sum()
    }

    pub fn count(&self) -> usize {
        self.0.iter().map(|(_, rows)| rows).sum()
    }

    /// The sampler's shader, without the model's functions.
    pub fn source(&self, own: &ShaderParts) -> String {
        let mut source = [
            manychain_shaders::POSTERIOR,
            manychain_shaders::LEAPFROG,
            &own.sources.concat(),
        ]
        .concat();
        let rows = self.0.iter().map(|&(row, _)| (row.0, self.first(row)));
        let wholes = rows.chain(own.constants.iter().copied());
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

/// A model's generated functions, with the shaders that they call.
pub fn density_source(shader: &Shader) -> String {
    use manychain_shaders::{DENSITY, NONFINITE, SHARED_LOOP};
    let shared_loops = if shader.thread_rows > 0 {
        SHARED_LOOP
    } else {
        ""
    };
    [NONFINITE, DENSITY, shared_loops, &shader.source].concat()
}

/// A metric as `shaders/posterior.wgsl` reads it.
pub fn packed(metric: &Metric) -> Vec<f64> {
    match metric {
        Metric::Dense(lower) => [vec![-1.0], lower.concat()].concat(),
        Metric::LowRank { scales, pairs } => {
            let mut numbers = vec![pairs.len().div_ceil(BLOCK_RANK) as f64];
            numbers.extend(scales);
            for block in pairs.chunks(BLOCK_RANK) {
                for axis in 0..scales.len() {
                    numbers.extend(
                        (0..BLOCK_RANK).map(|nth| block.get(nth).map_or(0.0, |(a, _)| a[axis])),
                    );
                    numbers.extend(
                        (0..BLOCK_RANK).map(|nth| block.get(nth).map_or(0.0, |(_, b)| b[axis])),
                    );
                }
            }
            numbers
        }
    }
}

/// The loop iterations of a drift or a kick, with so many low-rank blocks or else a dense metric.
pub fn metric_cost(dimension: usize, rank_blocks: Option<usize>) -> u64 {
    2 + match rank_blocks {
        None => dimension * (dimension + 5) / 2,
        Some(rank_blocks) => dimension + rank_blocks * (2 * dimension + 3),
    } as u64
}

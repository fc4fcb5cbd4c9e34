//! What the host and the shaders agree on: the rows of the buffers, and the form of a metric.

use crate::compiled::Routine;
use crate::kernel::KernelSpec;
use crate::metric::Metric;

/// The pairs of vectors in one block of a low-rank metric, which fill a `vec4`.
pub const BLOCK_RANK: usize = 4;

manychain_gpu::uniform! {
    /// The uniform of `shaders/posterior.wgsl`, which describes its fields.
    pub struct Arguments {
        pub seed: [u32; 2],
        pub first_step: [u32; 2],
        pub first_chain: u32,
        pub step: u32,
        pub done: u32,
        pub first: u32,
        pub runs: u32,
        pub end: u32,
        pub every: u32,
        pub traced: u32,
        pub rung_chains: u32,
        pub metric_size: u32,
        pub lengths: u32,
        pub total: u32,
        pub threads: u32,
        pub thread_rows: u32,
        pub first_row: u32,
        pub table: u32,
        pub first_real: u32,
        pub first_whole: u32,
    }
}

/// A part of a buffer, by the name of the WGSL constant that holds its first row.
#[derive(Clone, Copy, PartialEq)]
pub struct Row(pub &'static str);

/// The host writes this row, the next two and the five sums after them before each run.
pub const BETA: Row = Row("BETA");
pub const ACCEPTANCE_SUM: Row = Row("ACCEPTANCE_SUM");
/// The travel follows, and then the log density.
pub const LOG_STEEPNESS: Row = Row("LOG_STEEPNESS");
/// Two numbers, to be added.
pub const LOG_DENSITY: Row = Row("LOG_DENSITY");
/// A position and a gradient.
pub const POINT: Row = Row("POINT");
pub const FAILED_POINT: Row = Row("FAILED_POINT");
pub const MOMENTS: Row = Row("MOMENTS");
/// Past the last of the scalars, and of the vectors.
const SCALARS: Row = Row("SCALARS");
const VECTOR_ROWS: Row = Row("VECTOR_ROWS");

/// What a transition adds to `shaders/posterior.wgsl`.
#[derive(Default)]
pub struct ShaderParts {
    /// WGSL with its entry points.
    pub sources: Vec<&'static str>,
    /// What it evaluates, besides the density with its gradient and a snapshot.
    pub routines: Vec<Routine>,
    /// Its own entries of `own` and rows of `work`, each with the numbers that it holds for a chain.
    pub scalars: Vec<(Row, usize)>,
    pub rows: Vec<(Row, usize)>,
    /// Declared as `u32` constants.
    pub constants: Vec<(&'static str, usize)>,
}

/// The layout of a buffer.
pub struct Rows(Vec<(Row, usize)>);

impl Rows {
    /// The buffer `state`.
    pub fn of_state(
        dimension: usize,
        quantities: usize,
        spec: KernelSpec,
        own: &ShaderParts,
    ) -> Rows {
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
        let scalars = [&settings[..], &sums, &proposal]
            .concat()
            .into_iter()
            .chain(statistics);
        let mut rows = Vec::from_iter(scalars.map(|row| (row, 1)));
        rows.extend(&own.scalars);
        rows.extend([
            (LOG_STEEPNESS, 1),
            (Row("TRAVEL"), 1),
            (LOG_DENSITY, 2),
            (SCALARS, 0),
            (Row("TRUNCATION"), 1),
        ]);
        rows.extend([
            (POINT, 2 * dimension),
            (FAILED_POINT, dimension),
            (MOMENTS, 4 * quantities),
        ]);
        Rows(rows)
    }

    /// The sampler's part of the buffer `work`. The model's scratch follows.
    pub fn of_work(dimension: usize, observed: usize, own: &ShaderParts) -> Rows {
        let mut rows = vec![
            (Row("PROPOSAL"), dimension),
            (Row("OUTPUT"), dimension.max(observed)),
        ];
        rows.extend(["POSITION", "GRADIENT", "MOMENTUM"].map(|name| (Row(name), dimension)));
        rows.extend([(VECTOR_ROWS, 0), (Row("MEASURED"), dimension)]);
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

    pub fn constants(&self) -> impl Iterator<Item = (&'static str, usize)> {
        self.0.iter().map(|&(row, _)| (row.0, self.first(row)))
    }
}

/// A metric as `shaders/metric.wgsl` reads it.
pub fn packed(metric: &Metric) -> Vec<f64> {
    match metric {
        Metric::Dense(lower) => {
            let diagonal = lower.iter().enumerate().map(|(i, row)| &row[i]);
            let below = lower.iter().enumerate().flat_map(|(i, row)| &row[..i]);
            [&-1.0]
                .into_iter()
                .chain(diagonal)
                .chain(below)
                .copied()
                .collect()
        }
        Metric::LowRank { scales, pairs } => {
            let (mut numbers, zeros) = (
                vec![pairs.len().div_ceil(BLOCK_RANK) as f64],
                vec![0.0; scales.len()],
            );
            numbers.extend(scales);
            for block in pairs.chunks(BLOCK_RANK) {
                numbers.extend(
                    (0..BLOCK_RANK).flat_map(|nth| block.get(nth).map_or(&zeros, |(a, _)| a)),
                );
                numbers.extend(
                    (0..BLOCK_RANK).flat_map(|nth| block.get(nth).map_or(&zeros, |(_, b)| b)),
                );
            }
            numbers
        }
    }
}

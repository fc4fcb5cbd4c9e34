//! Sums over independent groups of chains, and the error that their spread implies.

use fearless_simd::{Level, dispatch};

/// Sums the values whose indices agree modulo `groups`.
pub fn fold(values: &[f64], groups: usize) -> Vec<f64> {
    let mut sums = vec![0.0; groups];
    for row in values.chunks(groups) {
        for (sum, value) in sums.iter_mut().zip(row) {
            *sum += value;
        }
    }
    sums
}

/// The mean of the values, which is exact when they are all equal, and NaN if there are none.
pub fn mean(values: &[f64]) -> f64 {
    let first = values.first().copied().unwrap_or(f64::NAN);
    // Independent sums allow instruction-level parallelism.
    let mut sums = [0.0; 8];
    for block in values.chunks(sums.len()) {
        (sums.iter_mut().zip(block)).for_each(|(sum, value)| *sum += value - first);
    }
    first + sums.iter().sum::<f64>() / values.len() as f64
}

/// The upper median, or NaN if there are no values.
pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    // Integers that sort as `f64::total_cmp` does. The map is its own inverse.
    let flip = |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64;
    let mut keys = Vec::with_capacity(values.size_hint().1.unwrap_or(0));
    keys.extend(values.map(|x| flip(x.to_bits() as i64)));
    let middle = keys.len() / 2;
    match keys.len() {
        0 => return f64::NAN,
        // A few numbers are sorted without branches, which is faster than selection.
        1..=64 => keys.sort_unstable(),
        _ => _ = keys.select_nth_unstable(middle),
    }
    f64::from_bits(flip(keys[middle]) as u64)
}

/// The median, and a standard deviation that outliers do not move (1.48 × the MAD).
pub fn centre_and_spread(values: impl Iterator<Item = f64> + Clone) -> (f64, f64) {
    let centre = median(values.clone());
    (centre, 1.48 * median(values.map(|x| (x - centre).abs())))
}

/// The mean, and the root mean square about it.
pub fn mean_and_deviation(values: &[f64]) -> (f64, f64) {
    let mean = mean(values);
    let squares: f64 = values.iter().map(|x| (x - mean).powi(2)).sum();
    (mean, (squares / values.len() as f64).sqrt())
}

/// The least and the greatest value.
pub fn range(values: &[f64]) -> (f64, f64) {
    let widen = |(low, high): (f64, f64), &x: &f64| (low.min(x), high.max(x));
    values.iter().fold((f64::MAX, f64::MIN), widen)
}

/// The mean over chains and its standard error, from each group's sum and number of chains.
pub fn mean_and_error(sums: &[f64], sizes: &[f64]) -> (f64, f64) {
    let (groups, chains) = (sums.len() as f64, sizes.iter().sum::<f64>());
    let mean = sums.iter().sum::<f64>() / chains;
    let residuals = sums.iter().zip(sizes).map(|(sum, size)| sum - size * mean);
    let squares: f64 = residuals.map(|residual| residual * residual).sum();
    (mean, (squares * groups / (groups - 1.0)).sqrt() / chains)
}

/// The mean of one value from each chain, and its standard error.
pub fn mean_and_error_of_chains(values: &[f64], sizes: &[f64]) -> (f64, f64) {
    let centre = mean(values);
    let offsets: Vec<f64> = values.iter().map(|value| value - centre).collect();
    let (_, error) = mean_and_error(&fold(&offsets, sizes.len()), sizes);
    (centre, error)
}

/// The number of chains in each group.
pub fn sizes(chains: usize, groups: usize) -> Vec<f64> {
    (0..groups)
        .map(|group| (chains - group).div_ceil(groups) as f64)
        .collect()
}

/// Each chain's mean over a `[draw][chain]` table. It is exact for a chain that never moves.
pub fn chain_means(table: &[f64], chains: usize) -> Vec<f64> {
    let (first, draws) = (&table[..chains], (table.len() / chains) as f64);
    let mut means = vec![0.0; chains];
    add_rows(table, first, &mut means, |offset| offset);
    for (mean, first) in means.iter_mut().zip(first) {
        *mean = first + *mean / draws;
    }
    means
}

/// Each chain's Σ(x − mean)² over a `[draw][chain]` table.
pub fn chain_squares(table: &[f64], means: &[f64]) -> Vec<f64> {
    let mut squares = vec![0.0; means.len()];
    add_rows(table, means, &mut squares, |offset| offset * offset);
    squares
}

/// Sums a function of each value's offset from its chain's centre, draw by draw.
fn add_rows(table: &[f64], centres: &[f64], sums: &mut [f64], term: impl Fn(f64) -> f64) {
    /// The sums of so many chains stay in registers.
    const LANES: usize = 16;
    /// So many rows stay in the cache while each block of chains takes its turn.
    const ROWS: usize = 64;
    let (chains, done) = (centres.len(), centres.len() / LANES * LANES);
    dispatch!(Level::new(), _simd => for rows in table.chunks(ROWS * chains) {
        let (blocks, rest) = sums.as_chunks_mut::<LANES>();
        for (nth, (block, centres)) in blocks.iter_mut().zip(centres.as_chunks::<LANES>().0).enumerate() {
            let mut sums = *block;
            for row in rows.chunks_exact(chains) {
                let values = &row.as_chunks::<LANES>().0[nth];
                for lane in 0..LANES {
                    sums[lane] += term(values[lane] - centres[lane]);
                }
            }
            *block = sums;
        }
        for row in rows.chunks_exact(chains) {
            for ((sum, value), centre) in rest.iter_mut().zip(&row[done..]).zip(&centres[done..]) {
                *sum += term(value - centre);
            }
        }
    });
}

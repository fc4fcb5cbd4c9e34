//! Computes a target's derived variables for the stored draws.

use crate::store::Traces;
use crate::target::Target;
use manychain_base::ensemble::BLOCK;
use manychain_base::rng::{Purpose, Streams};
use manychain_base::variable::{Variable, scalar_count};
use manychain_base::{Error, Result};
use rayon::prelude::*;
use std::array::from_fn;
use std::borrow::Cow;

/// Values are computed in slabs of about this many, so that they stay in cache.
const SLAB_VALUES: usize = 1 << 19;
/// An interrupted slab is lost, so it has at most this many blocks for each thread.
const SLAB_BLOCKS: usize = 32;

/// The draws for which the target could not compute its derived variables.
#[derive(Default)]
pub struct DeriveFailures {
    pub count: usize,
    pub attempts: usize,
    pub first: Option<String>,
}

impl DeriveFailures {
    fn then(self, later: DeriveFailures) -> DeriveFailures {
        DeriveFailures {
            count: self.count + later.count,
            attempts: self.attempts + later.attempts,
            first: self.first.or(later.first),
        }
    }
}

/// Computes the values that are still missing. A draw for which the target fails gets NaN, so that
/// the run is not lost. So do the draws that remain when an error ends the work.
pub fn derive(
    traces: &mut Traces,
    target: &dyn Target,
    streams: Streams,
    failures: &mut DeriveFailures,
) -> Result<()> {
    let total = traces.draws() * traces.chains();
    if traces.derived.is_empty() {
        traces.derived_draws = total;
        return Ok(());
    }
    let all = &target.layout().derived;
    let (width, columns) = (scalar_count(all), columns(all, &traces.layout.derived));
    let threads = rayon::current_num_threads();
    let slab_draws = BLOCK * (SLAB_VALUES / BLOCK / width).clamp(threads, SLAB_BLOCKS * threads);
    traces.pad_derived();
    // An endless loop is found far sooner in one draw than in a block of them.
    if traces.derived_draws == 0 && total > 0 {
        let draw = Vec::from_iter(inputs(traces, 0..1).iter().map(|table| table[0]));
        let seed = seed(traces, streams, 0);
        derive_one(target, &draw, seed, &mut vec![0.0; width])?;
    }
    let mut slab = Vec::new();
    for start in (traces.derived_draws..total).step_by(slab_draws) {
        let end = total.min(start + slab_draws);
        slab.resize((end - start).div_ceil(BLOCK) * width, [0.0; BLOCK]);
        let inputs = inputs(traces, start..end);
        let found = (slab.par_chunks_mut(width).enumerate())
            .map(|(block, values)| {
                let count = BLOCK.min(end - start - block * BLOCK);
                // A short block repeats its last draw.
                let places: [usize; BLOCK] = from_fn(|lane| block * BLOCK + lane.min(count - 1));
                let draws = Vec::from_iter(inputs.iter().map(|table| places.map(|at| table[at])));
                let seeds = places.map(|at| seed(traces, streams, start + at));
                derive_block(target, &draws, count, seeds, values)
            })
            .try_reduce(DeriveFailures::default, |a, b| Ok(a.then(b)))?;
        *failures = std::mem::take(failures).then(found);
        let tables = traces.derived.par_iter_mut().zip(&columns).with_min_len(64);
        tables.for_each_init(Vec::new, |gathered, (table, &column)| {
            gathered.clear();
            let blocks = slab[column..].iter().step_by(width);
            for (first, block) in (start..end).step_by(BLOCK).zip(blocks) {
                gathered.extend(&block[..BLOCK.min(end - first)]);
            }
            table.write(start, gathered);
        });
        traces.derived_draws = end;
    }
    Ok(())
}

/// Where the scalars of the `wanted` variables lie among those of `all`.
fn columns(all: &[Variable], wanted: &[Variable]) -> Vec<usize> {
    let (mut first, mut columns) = (0, Vec::new());
    for variable in all {
        if wanted.contains(variable) {
            columns.extend(first..first + variable.size());
        }
        first += variable.size();
    }
    columns
}

/// The quantities and the latent scalars at some places of the tables.
fn inputs(traces: &Traces, places: std::ops::Range<usize>) -> Vec<Cow<'_, [f64]>> {
    let tables = traces.quantities.iter().chain(&traces.latent);
    tables.map(|table| table.read(places.clone())).collect()
}

/// The first `count` lanes hold distinct draws.
fn derive_block(
    target: &dyn Target,
    draws: &[[f64; BLOCK]],
    count: usize,
    seeds: [u64; BLOCK],
    values: &mut [[f64; BLOCK]],
) -> Result<DeriveFailures> {
    let is_done = target.derive_block(draws, seeds, values);
    let mut failures = DeriveFailures {
        attempts: count,
        ..DeriveFailures::default()
    };
    for lane in (0..count).filter(|&lane| !is_done[lane]) {
        let draw = Vec::from_iter(draws.iter().map(|row| row[lane]));
        let mut own = vec![0.0; values.len()];
        if let Some(message) = derive_one(target, &draw, seeds[lane], &mut own)? {
            own.fill(f64::NAN);
            failures.count += 1;
            failures.first.get_or_insert(message);
        }
        (values.iter_mut().zip(own)).for_each(|(row, x)| row[lane] = x);
    }
    Ok(failures)
}

/// Returns the message of a failure that leaves the other draws alone.
fn derive_one(
    target: &dyn Target,
    draw: &[f64],
    seed: u64,
    values: &mut [f64],
) -> Result<Option<String>> {
    match target.derive(draw, seed, values) {
        Err(Error::Input(message)) => Ok(Some(message)),
        outcome => outcome.map(|()| None),
    }
}

/// A draw's seed depends only on its chain and snapshot, however the traces have been thinned.
fn seed(traces: &Traces, streams: Streams, at: usize) -> u64 {
    let snapshot = (at / traces.chains() * traces.thin()) as u64;
    let mut stream = streams.chain(Purpose::Derived, at % traces.chains(), snapshot);
    u64::from(stream.bits()) << 32 | u64::from(stream.bits())
}

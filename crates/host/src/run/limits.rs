//! Refuses a run that could never finish or fit, before any work is done.

use super::Resources;
use super::memory::MemoryLeft;
use crate::table::PAGE_DRAWS;
use crate::target::Target;
use manychain_base::variable::scalar_count;
use manychain_base::{Error, Result};

const MAX_CHAINS: usize = 1 << 24;

/// Of one chain, over all phases.
const MAX_STEPS: f64 = 1e12;

const MAX_CORE_YEARS: f64 = 100.0;

/// Each quantity of each chain has three f64 moments, held three times: in the totals, in the batch
/// being added, and in the batch being sampled.
const BYTES_PER_CHAIN_QUANTITY: f64 = 72.0;

/// A scalar's name, its line of the summary, and the few draws that are always kept.
const BYTES_PER_SCALAR: f64 = 2048.0;

const MIB: f64 = (1u64 << 20) as f64;

pub fn check_chains(chains: usize) -> Result<()> {
    if (1..=MAX_CHAINS).contains(&chains) {
        return Ok(());
    }
    Err(Error::Input(format!(
        "--chains {chains}: the number of chains must be from 1 to {MAX_CHAINS}"
    )))
}

/// Takes the most steps of one chain, and the least time of the whole run on one core.
pub fn check_length(steps: f64, core_seconds: f64) -> Result<()> {
    if steps > MAX_STEPS {
        return Err(Error::Input(format!(
            "the run would take {steps:.1e} steps a chain, and the limit is {MAX_STEPS:e}"
        )));
    }
    let years = core_seconds / (365.0 * 86_400.0);
    if years > MAX_CORE_YEARS {
        return Err(Error::Input(format!(
            "the run would take about {years:.0} years of one CPU core, and the limit is \
             {MAX_CORE_YEARS}. Ask for fewer chains or steps"
        )));
    }
    Ok(())
}

/// Refuses ladders that would not fit in memory with a typical number of rungs.
pub fn check_ladders(ladders: usize, target: &dyn Target, resources: &Resources) -> Result<()> {
    const DEFAULT_RUNGS: usize = 32;
    check_memory(ladders * DEFAULT_RUNGS, 0, 0, target, resources).map_err(|error| {
        Error::Input(format!(
            "{ladders} ladders of some {DEFAULT_RUNGS} rungs are too many: {error}"
        ))
    })
}

fn scalars(target: &dyn Target) -> f64 {
    let layout = target.layout();
    (scalar_count(&layout.quantities) + scalar_count(&layout.derived)) as f64
}

/// The bytes of a run. `budget` bounds the draws that are yet to be held.
pub fn memory_needed(chains: usize, draws: usize, budget: usize, target: &dyn Target) -> f64 {
    let (layout, scalars) = (target.layout(), scalars(target));
    let quantities = scalar_count(&layout.quantities) as f64;
    let values = (scalars + scalar_count(&layout.statistics) as f64) * draws.min(PAGE_DRAWS) as f64;
    // Draws are held as f64, a page of each scalar, and the budget counts them as f32.
    scalars * BYTES_PER_SCALAR
        + quantities * BYTES_PER_CHAIN_QUANTITY * chains as f64
        + (8.0 * values * chains as f64).min(2.0 * budget as f64)
}

pub fn check_memory(
    chains: usize,
    draws: usize,
    budget: usize,
    target: &dyn Target,
    resources: &Resources,
) -> Result<()> {
    let needed = |chains: usize| memory_needed(chains, draws, budget, target);
    let Some(MemoryLeft { bytes, bound }) = resources.room() else {
        return Ok(());
    };
    let fits = |chains: usize| needed(chains) <= bytes as f64;
    if fits(chains) {
        return Ok(());
    }
    let powers = (5..=chains.ilog2()).map(|bits| 1 << bits);
    let advice = match powers.into_iter().rfind(|&n| fits(n)) {
        Some(fitting) => format!("Keep --chains below {fitting}"),
        None => "Ask for fewer draws, or report fewer quantities".to_owned(),
    };
    let size = |bytes: f64| match bytes / MIB {
        mebibytes @ ..1024.0 => format!("{mebibytes:.0} MiB"),
        mebibytes => format!("{:.1} GiB", mebibytes / 1024.0),
    };
    Err(Error::Input(format!(
        "{chains} chains of {} quantities need {} of memory, and {bound} leaves {}. {advice}",
        scalars(target),
        size(needed(chains)),
        size(bytes as f64)
    )))
}

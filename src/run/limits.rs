//! Refuses a run that could never finish or fit, before any work is done.

use super::plan::Plan;
use crate::target::{Target, scalar_count};
use crate::{Error, Result};

const MAX_CHAINS: usize = 1 << 24;

/// Of one chain, over all phases.
const MAX_STEPS: f64 = 1e12;

const MAX_CORE_YEARS: f64 = 100.0;

/// Each quantity of each chain has three f64 moments: in the totals, in the batch being
/// digested, and in the batch being made.
const BYTES_PER_CHAIN_QUANTITY: f64 = 72.0;

/// A scalar's name, its line of the summary, and the few draws that are always kept.
const BYTES_PER_SCALAR: f64 = 2048.0;

const GIB: f64 = (1u64 << 30) as f64;

pub fn check_chains(chains: usize) -> Result<()> {
    if (1..=MAX_CHAINS).contains(&chains) {
        return Ok(());
    }
    Err(Error::Input(format!(
        "--chains {chains}: the number of chains must be from 1 to {MAX_CHAINS}"
    )))
}

pub fn check_plan(plan: &Plan, target: &dyn Target) -> Result<()> {
    let steps = plan.temperature.cooling_steps() as f64
        + plan.tuning_steps as f64
        + plan.burn_in_steps as f64
        + plan.length.range().1 as f64 * plan.every as f64;
    if steps > MAX_STEPS {
        return Err(Error::Input(format!(
            "the run would take {steps:.1e} steps a chain, and the limit is {MAX_STEPS:e}"
        )));
    }
    let years = plan.least_core_seconds(target) / (365.0 * 86_400.0);
    if years > MAX_CORE_YEARS {
        return Err(Error::Input(format!(
            "the run would take about {years:.0} years of one CPU core, and the limit is \
             {MAX_CORE_YEARS}. Ask for fewer chains or steps"
        )));
    }
    check_memory(plan.chains, target)
}

/// A ladder rarely needs more rungs than this.
pub fn check_ladders(ladders: usize, target: &dyn Target) -> Result<()> {
    const USUAL_RUNGS: usize = 32;
    check_memory(ladders * USUAL_RUNGS, target).map_err(|error| {
        Error::Input(format!(
            "{ladders} ladders of some {USUAL_RUNGS} rungs are too many: {error}"
        ))
    })
}

fn check_memory(chains: usize, target: &dyn Target) -> Result<()> {
    let layout = target.layout();
    let quantities = scalar_count(&layout.quantities) as f64;
    let scalars = quantities + scalar_count(&layout.derived) as f64;
    let (fixed, per_chain) = (
        scalars * BYTES_PER_SCALAR,
        quantities * BYTES_PER_CHAIN_QUANTITY,
    );
    let needed = fixed + per_chain * chains as f64;
    // Most runs are too small to be worth asking the system.
    let Some(memory) = (needed > GIB).then(machine_memory).flatten() else {
        return Ok(());
    };
    if needed <= memory {
        return Ok(());
    }
    let advice = match ((memory - fixed) / per_chain).floor() {
        fitting if fitting >= 32.0 => format!("Keep --chains well below {fitting}"),
        _ => "Report fewer quantities".to_owned(),
    };
    Err(Error::Input(format!(
        "{chains} chains of {scalars} quantities need {:.1} GiB of memory, and this machine has \
         {:.1} GiB. {advice}",
        needed / GIB,
        memory / GIB
    )))
}

/// The bytes of memory that the machine, or this container, has.
fn machine_memory() -> Option<f64> {
    let mut system = sysinfo::System::new().ok()?;
    system.refresh_memory();
    let container = system.cgroup_limits().map(|limits| limits.total_memory);
    let bytes = container.unwrap_or(system.total_memory());
    (bytes > 0).then_some(bytes as f64)
}

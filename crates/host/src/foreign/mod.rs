//! Diagnoses the draws of other samplers, from Stan CSV files or from tables.

mod columns;
mod number;
mod read;

pub use read::Draws;

use crate::stats::{
    self, ChainClasses, Circumstances, Estimate, Evidence, Moments, Profiler, Scalar, Scratch,
    TraceShape, Verdict,
};
use crate::store::{FORMAT_VERSION, Quantity};
use manychain_base::ensemble::Problem;
use manychain_base::variable::Kind;
use manychain_base::{Error, Result};
use rayon::prelude::*;
use serde::Serialize;
use std::borrow::Cow;

/// The part of a run's summary that draws alone can give.
#[derive(Clone, Debug, Serialize)]
#[deny(missing_docs)]
pub struct Diagnosis {
    /// The version of the JSON format.
    pub format_version: u64,
    /// Whether the draws have converged.
    pub verdict: Verdict,
    /// What was seen to be wrong, with advice.
    pub problems: Vec<Problem>,
    /// What was left out of the input, or cut from it.
    pub notes: Vec<String>,
    /// The number of chains.
    pub chains: usize,
    /// The number of superchains, or else of chains.
    pub groups: usize,
    /// The draws used from each chain.
    pub snapshots: usize,
    /// Divergent transitions, if the input has `divergent__`.
    pub divergences: Option<u64>,
    /// The E-BFMI, if the input has `energy__`.
    pub e_bfmi: Option<f64>,
    /// The results for each column of draws.
    pub quantities: Vec<Quantity>,
}

/// `superchain` is the number of consecutive chains that share a starting point, if any do.
/// Then `rhat` is the nested R-hat, and otherwise the rank R-hat.
pub fn diagnose(mut draws: Draws, superchain: Option<usize>) -> Result<Diagnosis> {
    let (chains, size) = (draws.chains, superchain.unwrap_or(1));
    if !chains.is_multiple_of(size) || (size > 1 && size == chains) {
        return Err(Error::Input(format!(
            "--chains-per-superchain {size}: {chains} chains do not make two or more such superchains"
        )));
    }
    let groups = chains / size;
    // The statistics take chain c to be in group c % groups.
    for (_, table) in &mut draws.columns {
        let dealt = |at: usize| {
            table[at - at % chains + at % chains % groups * size + at % chains / groups]
        };
        *table = (0..table.len()).map(dealt).collect();
    }
    let (diverging, energies) = (draws.column("divergent__"), draws.column("energy__"));
    let is_quantity = |name: &str| name == "lp__" || !name.ends_with("__");
    let columns = draws.columns.iter().filter(|(name, _)| is_quantity(name));
    let (scalars, traces): (Vec<Scalar>, Vec<&[f64]>) = columns
        .map(|(name, table)| (scalar(name, table), &table[..]))
        .unzip();
    let shape = TraceShape {
        draws: draws.length(),
        chains,
        groups,
    };
    let profiler = Profiler::new(shape).marking(&diverging.unwrap_or_default().to_vec().into());
    let moments = Moments::of_traces(&traces, chains, groups);
    let (estimates, profiles): (Vec<_>, Vec<_>) =
        (moments.estimates().into_par_iter().zip(&traces))
            .map_init(Scratch::default, |scratch, (estimate, trace)| {
                let estimate = match size {
                    1 => profiler.classic(estimate, trace, scratch),
                    _ => profiler.steady(estimate, || profiler.ess_of_mean(trace, scratch)),
                };
                (estimate, profiler.profile(trace, scratch))
            })
            .unzip();
    let divergences =
        diverging.map(|flags| flags.iter().filter(|&&flag| flag != 0.0).count() as u64);
    let e_bfmi =
        energies.and_then(|energies| stats::energy_mixing(&energies.to_vec().into(), chains));
    let trace_of = |quantity: usize| Cow::Owned(traces[quantity].to_vec().into());
    let name_of = |chain: usize| draws.chain_names[chain % groups * size + chain / groups].clone();
    let evidence = Evidence {
        moments: &moments,
        estimates: &estimates,
        profiles: &profiles,
        scalars: &scalars,
        chains: &ChainClasses::of(&moments, &estimates, &scalars, (&trace_of, chains)),
        divergences: divergences.unwrap_or(0),
        rejections: &[],
        transitions: (shape.draws * chains) as f64,
        energy_mixing: e_bfmi,
        circumstances: Circumstances {
            chain_names: &Vec::from_iter((0..chains).map(name_of)),
            ..Circumstances::default()
        },
    };
    let judgement = evidence.judge();
    let quantity = |((scalar, estimate), profile): ((Scalar, Estimate), stats::Profile)| {
        let rhat = superchain.map_or(profile.rhat, |_| estimate.rhat);
        Quantity::new(scalar.name, false, &Estimate { rhat, ..estimate }, profile)
    };
    let results = scalars.into_iter().zip(estimates).zip(profiles);
    Ok(Diagnosis {
        format_version: FORMAT_VERSION,
        verdict: judgement.verdict(),
        problems: judgement.problems(),
        notes: draws.notes.clone(),
        chains,
        groups,
        snapshots: shape.draws,
        divergences,
        e_bfmi,
        quantities: results.map(quantity).collect(),
    })
}

/// Integers and constants may stay fixed in a chain. Any other column counts as a parameter, so a
/// chain in which it never changes is frozen.
fn scalar(name: &str, table: &[f64]) -> Scalar {
    let may_stay = table.iter().all(|x| x.fract() == 0.0) || table.iter().all(|&x| x == table[0]);
    Scalar {
        name: name.to_owned(),
        kind: if may_stay {
            Kind::Real
        } else {
            Kind::Parameter
        },
    }
}

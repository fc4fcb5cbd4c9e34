//! Synthetic problems for benchmarks, and for comparing a GPU's chains with the CPU's.

use super::{Couplings, Goal, Instance, Lattice, Model, Term, Vartype};
use manychain_base::ensemble::{BLOCK, Record, Segment};
use manychain_base::rng::Streams;
use manychain_base::variable::Precision;
use manychain_base::{Error, Result};
use manychain_gpu::{Finding, Gpu};
use manychain_host::bench::{Unit, Workload};
use manychain_host::target::{Backend, Target};
use std::sync::Arc;

/// Spins with `terms` terms between random pairs. A pair of one spin with itself is a field.
/// `weight` makes each weight from a number that is uniform on (−1, 1).
pub fn synthetic(variables: u32, terms: usize, seed: u64, weight: impl Fn(f64) -> f64) -> Instance {
    let mut stream = Streams::new(seed).whole_run(0);
    let term = |_| Term {
        first: stream.below(variables),
        second: stream.below(variables),
        weight: weight(2.0 * stream.uniform() - 1.0),
    };
    Instance {
        labels: (0..variables.into()).collect(),
        terms: (0..terms).map(term).collect(),
        vartype: Vartype::Spin,
        goal: Goal::Minimum,
    }
}

/// Runs the same chains on the GPU and on the CPU, at many temperatures and in each width of
/// arithmetic. Every bit must agree.
pub fn compare_with_cpu(gpu: &Arc<Gpu>) -> Result<Finding> {
    const CHAINS: usize = 128;
    let betas = Vec::from_iter((0..CHAINS).map(|chain| (chain / BLOCK) as f64 / 4.0));
    let segment = Segment {
        steps: 20,
        betas: &betas,
        record: Some(Record {
            every: 5,
            traced: 16,
        }),
    };
    let (mut passed, mut moves) = (true, 0);
    let weights: [fn(f64) -> f64; 3] = [f64::signum, |x| (x * 1e6).round() / 1e6, |x| x / 3.0];
    for weight in weights {
        let model = Model::new(synthetic(400, 1200, 0, weight))?;
        let run = |backend| {
            let mut chains = model.start(&backend, CHAINS, Streams::new(1))?;
            Ok::<_, Error>((chains.advance(&segment)?, chains.save()?))
        };
        let on_cpu = run(Backend::Cpu(Precision::F32))?;
        passed &= on_cpu == run(Backend::Gpu(gpu.clone()))?;
        moves += on_cpu.0.work.moves;
    }
    let outcome = match passed {
        true => "equal the CPU's bit for bit",
        false => "differ from the CPU's",
    };
    Ok(Finding {
        name: "spins",
        passed,
        detail: format!("{CHAINS} chains, after {moves} moves in all, {outcome}"),
    })
}

/// What `manychain bench` times.
pub fn workloads() -> Result<Vec<Workload>> {
    let lattice: Lattice = "32x32".parse().map_err(Error::Input)?;
    let glass = lattice.instance(Couplings::Glass, 0, 0.0);
    let dense = synthetic(800, 19_200, 0, |x| x.signum() / 4.0);
    let real = synthetic(1000, 5000, 0, |x| x / 3.0);
    let instances = [
        ("spins, 32x32 glass", glass),
        ("spins, 800 of degree 48", dense),
        ("spins, 1000 with real weights", real),
    ];
    let workload = |(name, instance): (&str, Instance)| {
        Ok(Workload {
            name: name.to_owned(),
            unit: Unit::Moves,
            target: Box::new(Model::new(instance)?),
        })
    };
    instances.into_iter().map(workload).collect()
}

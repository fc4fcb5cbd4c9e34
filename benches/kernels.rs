//! Times the CPU kernels, for following the effect of a change.
//!
//!     cargo bench --features criterion --bench kernels

use criterion::{Criterion, criterion_group, criterion_main};
use manychain::ensemble::Leg;
use manychain::rng::Streams;
use manychain::target::{Backend, Precision};

const CHAINS: usize = 64;

/// Ten steps of each workload of `manychain bench`, after its tuning.
fn steps(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("ten steps");
    for workload in manychain::bench::workloads().unwrap() {
        let backend = Backend::Cpu(Precision::F32);
        let mut ensemble = workload
            .target
            .start(&backend, CHAINS, Streams::new(1))
            .unwrap();
        let mut advance = |steps| {
            ensemble
                .advance(&Leg {
                    steps,
                    betas: &[1.0; CHAINS],
                    record: None,
                })
                .unwrap()
        };
        advance(50);
        group.bench_function(&workload.name, |timer| timer.iter(|| advance(10)));
    }
}

criterion_group!(kernels, steps);
criterion_main!(kernels);

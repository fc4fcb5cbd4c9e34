//! Times the CPU kernels, for following the effect of a change.
//!
//!     cargo bench --features criterion --bench kernels

use criterion::{Criterion, criterion_group, criterion_main};
use manychain_base::ensemble::Segment;
use manychain_base::rng::Streams;
use manychain_base::variable::Precision;
use manychain_host::target::Backend;

const CHAINS: usize = 64;

/// Ten steps of each workload of `manychain bench`, after its tuning.
fn steps(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("ten steps");
    let lists = [
        manychain_loops::workloads(),
        manychain_posterior::workloads(),
        manychain_spins::workloads(),
    ];
    for workload in lists.into_iter().flat_map(Result::unwrap) {
        let backend = Backend::Cpu(Precision::F32);
        let mut ensemble = workload
            .target
            .start(&backend, CHAINS, Streams::new(1))
            .unwrap();
        let mut advance = |steps| {
            ensemble
                .advance(&Segment {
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

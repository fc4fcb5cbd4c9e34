//! Times the CPU kernels, and the compiled logistic regression beside one written by hand.
//!
//!     cargo bench --features criterion

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use fearless_simd::{Level, Simd, dispatch, f32x16, prelude::*};
use manychain::ensemble::Leg;
use manychain::posterior::Compiled;
use manychain::rng::{Purpose, Streams};
use manychain::simd::{lanes, lanes_mut, math};
use manychain::stan::{self, Source};
use manychain::target::{Backend, Precision};
use std::hint::black_box;

const ROWS: usize = 1000;
const PREDICTORS: usize = 8;
const CHAINS: usize = 64;
const LOGISTIC: &str = "
data { matrix[1000, 8] x; array[1000] int y; }
parameters { vector[8] beta; }
model { y ~ bernoulli_logit(x * beta); }";

/// Xᵀ(y − logit⁻¹(Xβ)) for 16 chains. Rows go in batches, so that each pass keeps its operands in
/// registers and the exponentials of a batch overlap.
#[inline(always)]
fn by_hand<S: Simd>(
    simd: S,
    x: &[[f32; PREDICTORS]],
    y: &[f32],
    beta: &[f32; PREDICTORS],
) -> [f32; PREDICTORS] {
    const BATCH: usize = 40;
    let zero = f32x16::splat(simd, 0.0);
    let beta = black_box(beta.map(|value| f32x16::splat(simd, value)));
    let (mut gradient, mut residuals) = ([zero; PREDICTORS], [zero; BATCH]);
    for (rows, y) in x
        .as_chunks::<BATCH>()
        .0
        .iter()
        .zip(y.as_chunks::<BATCH>().0)
    {
        for (odds, row) in residuals.iter_mut().zip(rows) {
            *odds = beta[0] * row[0];
            for k in 1..PREDICTORS {
                *odds = beta[k].mul_add(row[k], *odds);
            }
        }
        for (residual, &y) in residuals.iter_mut().zip(y) {
            *residual = f32x16::splat(simd, y) - math::inv_logit::<f32, S>(simd, *residual);
        }
        for first in [0, PREDICTORS / 2] {
            for (residual, row) in residuals.iter().zip(rows) {
                for k in first..first + PREDICTORS / 2 {
                    gradient[k] = residual.mul_add(row[k], gradient[k]);
                }
            }
        }
    }
    black_box(gradient).map(|lanes| lanes[0])
}

fn logistic_gradient(criterion: &mut Criterion) {
    let mut stream = Streams::new(1).chain(Purpose::Start, 0, 0);
    let mut draw = || stream.uniform() as f32 - 0.5;
    let x = Vec::from_iter((0..ROWS).map(|_| [(); PREDICTORS].map(|()| draw())));
    let y = Vec::from_iter((0..ROWS).map(|_| f32::from(draw() > 0.0)));
    let beta = [(); PREDICTORS].map(|()| draw());
    let source = |text: String| Source {
        name: String::new(),
        text,
    };
    let data = serde_json::json!({"x": x, "y": Vec::from_iter(y.iter().map(|&y| y as u8))});
    let model = stan::compile(source(LOGISTIC.to_owned()), Some(source(data.to_string()))).unwrap();
    let (code, level) = (Compiled::new(model).unwrap().code::<f32>(), Level::new());
    let mut workspace = code.workspace(CHAINS);
    let input = lanes_mut::<f32>(workspace.input_and_output(0).0);
    input
        .chunks_mut(CHAINS)
        .zip(beta)
        .for_each(|(row, value)| row.fill(value));

    const GRADIENT: usize = 1;
    let written = || dispatch!(level, simd => by_hand(simd, black_box(&x), &y, &beta));
    code.run(level, GRADIENT, &mut workspace);
    let compiled = lanes::<f32>(workspace.input_and_output(PREDICTORS).1)
        .iter()
        .step_by(CHAINS);
    assert!(compiled.zip(written()).all(|(a, b)| (a - b).abs() < 1e-3));

    let mut group = criterion.benchmark_group("logistic gradient");
    group.throughput(Throughput::Elements(CHAINS as u64));
    group.bench_function("compiled", |timer| {
        timer.iter(|| code.run(level, GRADIENT, &mut workspace))
    });
    group.bench_function("by hand", |timer| {
        timer.iter(|| [(); CHAINS / 16].map(|()| written()))
    });
}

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

criterion_group!(kernels, logistic_gradient, steps);
criterion_main!(kernels);

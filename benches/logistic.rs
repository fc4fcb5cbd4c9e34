//! Gradients a second of a compiled logistic regression, beside a kernel written by hand.
//!
//! `cargo bench --bench logistic`. Both run 64 chains on one thread, in turns, and each keeps its
//! best turn.

use fearless_simd::{Level, Simd, dispatch, prelude::*};
use manychain_base::input::Source;
use manychain_base::simd::{Line, Real, lanes, lanes_mut, math};
use manychain_density::Lockstep;
use manychain_density::lanes::Code;
use manychain_stan as stan;
use std::time::Instant;

const ROWS: usize = 3000;
const WIDTH: usize = 4;
const CHAINS: usize = WIDTH * f32::LANES;

const PROGRAM: &str = "
data { int N, K; matrix[N, K] x; array[N] int y; }
parameters { real alpha; vector[K] beta; }
model { y ~ bernoulli_logit_glm(x, alpha, beta); }";

/// Takes the rows `BLOCK` at a time. One keeps all in registers, and many overlap their latencies.
#[inline(always)]
fn by_hand<S: Simd, const K: usize, const BLOCK: usize>(
    simd: S,
    rows: &[([f32; K], f32)],
    input: &[Line],
    output: &mut [Line],
) {
    let zero = f32::splat(simd, 0.0);
    for column in 0..WIDTH {
        let (alpha, mut beta) = (f32::load(simd, input[column]), [zero; K]);
        for (k, beta) in beta.iter_mut().enumerate() {
            *beta = f32::load(simd, input[(k + 1) * WIDTH + column]);
        }
        let (mut total, mut slopes) = (zero, [zero; K]);
        let mut values = [zero; BLOCK];
        for block in rows.as_chunks::<BLOCK>().0 {
            for (eta, (x, _)) in values.iter_mut().zip(block) {
                *eta = alpha;
                for (beta, &x) in beta.iter().zip(x) {
                    *eta = beta.mul_add(x, *eta);
                }
            }
            for value in &mut values {
                *value = math::inv_logit::<f32, S>(simd, *value);
            }
            for (&chance, (x, y)) in values.iter().zip(block) {
                let residual = f32::splat(simd, f64::from(*y)) - chance;
                total += residual;
                for (slope, &x) in slopes.iter_mut().zip(x) {
                    *slope = residual.mul_add(x, *slope);
                }
            }
        }
        for (k, slope) in [total].into_iter().chain(slopes).enumerate() {
            output[k * WIDTH + column] = f32::line(simd, slope);
        }
    }
}

fn seconds(mut work: impl FnMut()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

fn compare<const K: usize>() {
    let row = |n: usize| {
        (
            std::array::from_fn(|k| ((n * (k + 1)) as f32).sin()),
            f32::from(n % 5 < 2),
        )
    };
    let rows: Vec<([f32; K], f32)> = (0..ROWS).map(row).collect();
    let (x, y): (Vec<_>, Vec<_>) = rows.iter().map(|(x, y)| (x.to_vec(), *y)).unzip();
    let data = serde_json::json!({ "N": ROWS, "K": K, "x": x, "y": y }).to_string();
    let source = |text: &str| Source {
        name: "logistic".to_owned(),
        text: text.to_owned(),
    };
    let model = stan::compile(source(PROGRAM), Some(source(&data))).unwrap();
    let gradient = Lockstep::new(&model.density)
        .unwrap()
        .with_gradient()
        .unwrap()
        .output_only();
    let code = Code::<f32>::new(K + 1, &[(&gradient, K + 1)]);

    let (level, mut workspace) = (Level::new(), code.workspace(CHAINS));
    let input = workspace.input_and_output(0).0;
    (lanes_mut::<f32>(input).iter_mut().zip(1u16..))
        .for_each(|(x, at)| *x = f32::from(at).cos() / 2.0);
    let (input, mut output) = (input.to_vec(), input.to_vec());
    let (mut compiled, mut written) = (f64::INFINITY, f64::INFINITY);
    for _ in 0..300 {
        compiled = compiled.min(seconds(|| code.run(level, 0, &mut workspace)));
        let plain = seconds(
            || dispatch!(level, simd => by_hand::<_, K, 1>(simd, &rows, &input, &mut output)),
        );
        let blocked = seconds(
            || dispatch!(level, simd => by_hand::<_, K, 60>(simd, &rows, &input, &mut output)),
        );
        written = written.min(plain).min(blocked);
    }
    let mut pairs = lanes::<f32>(workspace.input_and_output(K + 1).1)
        .iter()
        .zip(lanes::<f32>(&output));
    assert!(
        pairs.all(|(a, b)| (a - b).abs() < 1e-5 * ROWS as f32),
        "the gradients differ"
    );
    let [compiled, written] = [compiled, written].map(|seconds| CHAINS as f64 / seconds);
    println!(
        "| {K} | {compiled:.0} | {written:.0} | {:.0}% |",
        100.0 * compiled / written
    );
}

pub fn main() {
    println!("| Predictors | Compiled | By hand | Share |\n|---|---|---|---|");
    compare::<3>();
    compare::<8>();
    compare::<24>();
}

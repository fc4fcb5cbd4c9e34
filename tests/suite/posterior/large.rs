//! Five models that need a GPU, at any size: what their plans count, and what their kernels compute.

use super::forms::assert_matches_reference;
use super::*;
use crate::harness::gpu;
use manychain_density::hierarchy::{Hierarchy, Likelihood};
use manychain_gpu::Capacity;
use manychain_host::run::{Hardware, Race};
use manychain_host::target::Backend;
use manychain_posterior::{Compiled, Model};

crate::tests![
    each_fills_a_card,
    a_reparameterised_model_fills_it_too,
    a_small_model_stays_in_variables_and_on_the_cpu,
    gradients_match_f64: Adapter,
    gradients_match_in_the_plan_for_this_adapter: Adapter + Patience,
    transitions_need_no_readback: Adapter,
    posteriors_match_the_cpu: Adapter + Patience,
];

/// Each has its full size, and a small one that takes the same forms.
const MODELS: [(&str, [usize; 2], &str); 5] = [
    (
        "logistic",
        [100_000, 4000],
        "transformed data {
           matrix[N, 50] x = rep_matrix(0, N, 50); array[N] int y;
           for (n in 1 : N) { for (k in 1 : 50) x[n, k] = std_normal_rng(); y[n] = bernoulli_logit_rng(x[n, 1]); }
         }
         parameters { real a; vector[50] b; }
         model { a ~ normal(0, 2); b ~ std_normal(); y ~ bernoulli_logit(a + x * b); }",
    ),
    (
        "item response",
        [37_500, 3000],
        "transformed data {
           int P = N %/% 75; array[N] int person; array[N] int item; array[N] int y;
           for (n in 1 : N) { person[n] = 1 + (n - 1) %/% 75; item[n] = 1 + (n * 37 + person[n]) % 100; y[n] = bernoulli_rng(0.6); }
         }
         parameters { real a; vector[P] ability; vector[100] difficulty; vector[100] log_slope; }
         model {
           a ~ std_normal(); ability ~ std_normal(); difficulty ~ std_normal(); log_slope ~ normal(0, 0.3);
           vector[100] slope = exp(log_slope);
           y ~ bernoulli_logit(a + slope[item] .* (ability[person] - difficulty[item]));
         }",
    ),
    (
        "multilevel",
        [100_000, 15_000],
        "transformed data {
           int J = N %/% 50; matrix[N, 5] x; array[N] int g; array[N] int y;
           for (n in 1 : N) {
             for (k in 1 : 5) x[n, k] = std_normal_rng();
             g[n] = 1 + to_int(uniform_rng(0, J)); y[n] = bernoulli_logit_rng(x[n, 1] * sin(g[n]) + cos(g[n]));
           }
         }
         parameters { real a; vector[5] b; vector<lower=0>[2] s; vector[J] u; vector[J] v; }
         model {
           a ~ normal(0, 2); b ~ std_normal(); s ~ std_normal(); u ~ std_normal(); v ~ std_normal();
           y ~ bernoulli_logit(a + x * b + s[1] * u[g] + s[2] * v[g] .* col(x, 1));
         }",
    ),
    (
        "volatility",
        [2500, 300],
        "transformed data { vector[N] y; for (t in 1 : N) y[t] = normal_rng(0, exp(sin(0.05 * t))); }
         parameters { real level; real<lower=0, upper=1> phi; real<lower=0> shock; vector[N] z; }
         model {
           vector[N] h;
           h[1] = shock * z[1] / sqrt(1 - square(phi));
           for (t in 2 : N) h[t] = phi * h[t - 1] + shock * z[t];
           level ~ normal(0, 5); phi ~ beta(20, 1.5); shock ~ std_normal(); z ~ std_normal();
           y ~ normal(0, exp((level + h) / 2));
         }",
    ),
    (
        "Gaussian process",
        [100, 37],
        "transformed data {
           array[N] real x; vector[N] y;
           for (n in 1 : N) { x[n] = uniform_rng(0, 12); y[n] = normal_rng(sin(x[n]), 0.3); }
         }
         parameters { real<lower=0> scale; real<lower=0> amplitude; real<lower=0> noise; }
         model {
           scale ~ lognormal(0, 0.5); amplitude ~ lognormal(0, 0.5); noise ~ lognormal(-1, 0.5);
           y ~ multi_normal_cholesky(rep_vector(0, N), cholesky_decompose(add_diag(gp_exp_quad_cov(x, amplitude, scale), square(noise))));
         }",
    ),
];

const FULL: usize = 0;
const SMALL: usize = 1;

fn models(size: usize) -> impl Iterator<Item = (&'static str, Posterior)> {
    MODELS.into_iter().map(move |(name, sizes, program)| {
        let (program, data) = (
            format!("data {{ int N; }} {program}"),
            format!(r#"{{"N": {}}}"#, sizes[size]),
        );
        (name, compile(&program, &data, Settings::default()))
    })
}

fn prefers_gpu(posterior: &Posterior) -> bool {
    let (planner, options) = (
        |hardware| posterior.plan(hardware, DEFAULT_TARGET_ESS),
        Options::new(1),
    );
    let race = Race::new(posterior, &planner, &options).unwrap();
    race.prefers_gpu(Capacity::CARD, Precision::F32).unwrap().0
}

fn a_reparameterised_model_fills_it_too() {
    let (_, posterior) = models(FULL).nth(2).unwrap();
    let model = &posterior.compiled().model;
    let hierarchy = Hierarchy::of(&model.density);
    let numbers = Vec::from_iter((1..=2000).map(f64::from));
    let likelihood = Some(Likelihood {
        precisions: &numbers,
        slopes: &numbers,
        ends: &[],
    });
    assert_eq!(hierarchy.groups.len(), 2);
    let density = hierarchy.density(&[likelihood; 2], &model.density);
    let mapped = Compiled::new(Model {
        density,
        ..model.clone()
    })
    .unwrap();
    let counts = mapped.gpu_counts(256, Capacity::CARD);
    assert!(
        counts.invocations >= 32_768 && counts.serial_iterations <= 20_000,
        "{counts:?}"
    );
}

fn each_fills_a_card() {
    for (name, posterior) in models(FULL) {
        let counts = posterior.compiled().gpu_counts(256, Capacity::CARD);
        let max_iterations = if name == "volatility" { 499 } else { 20_000 };
        assert!(counts.invocations >= 32_768, "{name}: {counts:?}");
        assert!(
            counts.serial_iterations <= max_iterations,
            "{name}: {counts:?}"
        );
        if name == "multilevel" {
            assert!(
                posterior.plan(Hardware::Gpu, DEFAULT_TARGET_ESS).chains <= 256
                    && prefers_gpu(&posterior)
            );
        }
    }
}

fn a_small_model_stays_in_variables_and_on_the_cpu() {
    let read = |end| {
        std::fs::read_to_string(format!(
            "{}/examples/eight_schools.{end}",
            env!("CARGO_MANIFEST_DIR")
        ))
        .unwrap()
    };
    let posterior = compile(&read("stan"), &read("json"), Settings::default());
    let counts = posterior.compiled().gpu_counts(256, Capacity::CARD);
    assert!(counts.in_variables && counts.dispatches == 1, "{counts:?}");
    assert!(!prefers_gpu(&posterior));
}

fn assert_gradients_match(capacity: Capacity) {
    for (name, posterior) in models(SMALL) {
        assert_matches_reference(name, posterior.compiled(), capacity);
    }
}

fn gradients_match_f64() {
    assert_gradients_match(Capacity::CARD);
}

fn gradients_match_in_the_plan_for_this_adapter() {
    assert_gradients_match(gpu().capacity());
}

/// One readback has the draws, and one the sums. The first model has no wide loop, and the second has.
fn transitions_need_no_readback() {
    let small = compile(
        "parameters { real x; } model { x ~ std_normal(); }",
        "{}",
        Settings::default(),
    );
    let backend = Backend::Gpu(gpu());
    let traffic = small.compiled().traffic(&backend, 200).unwrap().unwrap();
    assert!(
        traffic.readbacks == 2 && traffic.dispatches < 200,
        "{traffic:?}"
    );
    let (_, large) = models(SMALL).next().unwrap();
    assert_eq!(
        large
            .compiled()
            .traffic(&backend, 4)
            .unwrap()
            .unwrap()
            .readbacks,
        2
    );
}

fn posteriors_match_the_cpu() {
    for (name, posterior) in models(SMALL) {
        let [on_gpu, on_cpu] = [BackendChoice::Gpu, BackendChoice::Cpu]
            .map(|backend| sample(&posterior, backend, 1 + backend as u64));
        assert_converged(&on_gpu);
        for (found, expected) in on_gpu.quantities.iter().zip(&on_cpu.quantities) {
            let error = found.mcse.unwrap().hypot(expected.mcse.unwrap());
            // Of 1,200 normal errors, one passes 5 with probability 0.0007.
            assert!(
                (found.mean.unwrap() - expected.mean.unwrap()).abs() < 5.0 * error,
                "{name}: {found:?}, {expected:?}"
            );
            assert!(
                (found.sd.unwrap() / expected.sd.unwrap() - 1.0).abs() < 0.1,
                "{name}: {found:?}, {expected:?}"
            );
        }
    }
}

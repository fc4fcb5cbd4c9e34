//! Each form that a loop or a matrix operation can take in a kernel, against the program as written.

use super::*;
use crate::harness::gpu;
use manychain_density::batch::MaskedBatch;
use manychain_density::reference::Machine;
use manychain_gpu::Capacity;
use manychain_host::target::Backend;
use manychain_posterior::Compiled;
use nalgebra::{DMatrix, DVector};
use std::sync::Arc;

crate::tests![
    loops_take_their_forms,
    loops_match_on_the_cpu,
    loops_match_in_shaders: Adapter,
    loops_match_in_the_plan_for_this_adapter: Adapter + Patience,
    matrix_operations_match_nalgebra,
    parts_of_a_loop_do_not_depend_on_the_threads,
    a_model_that_needs_f64_stays_on_the_gpu: Adapter,
    pipelines_are_kept_and_a_damaged_file_is_ignored: Adapter,
];

const HEAD: &str = "
transformed data {
  int N = 700; vector[N] x; array[N] int g; array[N] int h; array[N] int few; matrix[N, 90] X; array[41] int starts;
  for (n in 1 : N) {
    x[n] = sin(n); g[n] = 1 + n * n % 211 % 60; h[n] = 1 + n * 7 % 53; few[n] = n % 50 == 0 ? 0 : n % 7 == 0 ? 2 : 1;
    for (k in 1 : 90) X[n, k] = cos(n * k) / 9;
  }
  for (k in 1 : 41) starts[k] = 1 + (k * k) %/% 3;
}
parameters { real a; real b; vector[N] z; vector[90] u; matrix[60, 3] m; }";

/// Each model comes with text that its shader for a card must have, if any.
const FORMS: [(&str, &str); 20] = [
    (
        "workgroup_scan(1u",
        "real s = a; for (n in 1 : N) { s = tanh(b) * s + z[n]; x[n] ~ normal(s, 3); }",
    ),
    (
        "workgroup_scan(1u",
        "x ~ normal(cumulative_sum(z) / 30, exp(a));",
    ),
    (
        "workgroup_scan(2u",
        "vector[N] v = z; for (n in 3 : N) v[n] += 0.5 * a * v[n - 1] - 0.3 * b * v[n - 2]; x ~ student_t(3, v, 1);",
    ),
    (
        "workgroup_scan(1u",
        "vector[N] v; v[N] = a; for (k in 1 : N - 1) v[N - k] = (x[k] > 0 ? v[N - k + 1] : z[k]) * b + u[g[k]]; v ~ cauchy(0, 1);",
    ),
    (
        "workgroup_scan(1u",
        "vector[N] v; for (n in 1 : N) { if (n == 1 || few[n] == 0) v[n] = z[n]; else v[n] = b * v[n - 1] + X[n] * u; } x ~ logistic(v, 1);",
    ),
    // The recurrence is not linear, but its reverse is.
    (
        "workgroup_scan(1u",
        "vector[N] v; v[1] = exp(a); for (n in 2 : N) v[n] = sqrt(1 + square(z[n]) + square(b * v[n - 1]) / 2); x ~ normal(0, v);",
    ),
    (
        "workgroup_scan(2u",
        "matrix[N, 2] v; v[1] = [a, b]; for (n in 2 : N) { v[n, 1] = 0.6 * v[n - 1, 1] + v[n - 1, 2]; v[n, 2] = 0.5 * b * v[n - 1, 2] + z[n]; } to_vector(v) ~ cauchy(0, 1);",
    ),
    (
        "",
        "z[3 : ] ~ student_t(4, a * z[2 : N - 1] + b * z[ : N - 2], 1);",
    ),
    ("", "x ~ student_t(4, u[g] - u[h], exp(a));"),
    (
        "",
        "for (n in 1 : N) x[n] ~ student_t(4, m[g[n], 1] + m[h[n], 2] * z[n] + m[few[n] + 1, 1 + n % 3], 1);",
    ),
    (
        "",
        "for (n in 1 : N) if (few[n] > 0) x[n] ~ logistic(u[few[n]] * z[n], 1);",
    ),
    ("gradient_rows_", "x ~ student_t(4, X * u + m[g, 2], 1);"),
    ("add_copies", "x[ : 200] ~ student_t(4, X[ : 200] * u, 1);"),
    (
        "",
        "for (k in 1 : 40) for (n in starts[k] : starts[k + 1] - 1) z[n] ~ logistic(u[k] + x[n], 1);",
    ),
    (
        "(own + ",
        "for (n in 1 : N) { vector[90] v = X[n]' .* u + z[n]; target += v[g[n]] - log_sum_exp(v); }",
    ),
    (
        "barrier();\nfor (var w",
        "real s = a; for (k in 1 : 20) { for (n in 1 : N) target += -square(z[n] * x[n] - s) / 9; s = tanh(s + u[k]); }",
    ),
    (
        "product_step",
        "matrix[19, 30] p = to_matrix(z[ : 570], 19, 30); target += -sum(square(p * to_matrix(z[101 : 610], 30, 17))) / 99;",
    ),
    (
        "solve_lower_step",
        "matrix[21, 21] l = add_diag(to_matrix(z[ : 441], 21, 21), 9); target += sum(sin(mdivide_left_tri_low(l, to_matrix(z[301 : 657], 21, 17))));",
    ),
    (
        "cholesky_adjoint_step",
        "for (k in 1 : 17) u[k : k + 17] ~ multi_normal(z[k : k + 17], gp_exp_quad_cov(to_array_1d(x[k : k + 17]), exp(a), 1) + identity_matrix(18));",
    ),
    // The factors feed a recurrence, so they go on a tape.
    (
        "cholesky_adjoint_step",
        "real s = a; for (k in 1 : 16) { matrix[16, 16] l = cholesky_decompose(add_diag(u[k : k + 15] * u[k : k + 15]', exp(s))); s = tanh(l[16, 3] + l[9, 9]); } target += s;",
    ),
];

fn forms() -> impl Iterator<Item = (&'static str, &'static str, Posterior)> {
    let compiled = |model| {
        compile(
            &format!("{HEAD} model {{ {model} }}"),
            "{}",
            Settings::default(),
        )
    };
    FORMS
        .into_iter()
        .map(move |(mark, model)| (mark, model, compiled(model)))
}

fn points(dimension: usize) -> Vec<Vec<f64>> {
    let point = |nth: usize| {
        (0..dimension)
            .map(move |axis| ((axis * 37 + nth * 11) % 61) as f64 / 32.0 - 0.9375)
            .collect()
    };
    (0..3).map(point).collect()
}

/// Holds a back end to the program before any pass, and to the gradient that a tape finds for that.
fn assert_matches(name: &str, compiled: &Compiled, backend: &Backend) {
    let (points, program) = (points(compiled.dimension()), &compiled.model.density);
    let tolerance = if backend.precision() == Precision::F64 {
        1e-11
    } else {
        5e-5
    };
    for (point, found) in points
        .iter()
        .zip(compiled.evaluate(backend, &points).unwrap())
    {
        let mut gradient = vec![0.0; point.len()];
        MaskedBatch::<1>::new(program, true)
            .run(point.as_chunks().0, gradient.as_chunks_mut().0)
            .unwrap();
        let density = Machine::new(program, 0).run(point, &mut []).unwrap();
        let size = gradient.iter().fold(1.0, |size: f64, x| size.max(x.abs()));
        assert!(
            (found.log_density - density).abs() < tolerance * (density.abs() + size),
            "{name}: {} for {density}",
            found.log_density
        );
        for (axis, (found, expected)) in found.gradient.iter().zip(gradient).enumerate() {
            assert!(
                (found - expected).abs() < tolerance * size,
                "{name}, axis {axis}: {found} for {expected}"
            );
        }
    }
}

/// In the device's own plan, and in a card's.
pub fn assert_matches_reference(name: &str, compiled: &Compiled, capacity: Capacity) {
    let backend = Backend::Gpu(Arc::new(gpu().with_capacity(capacity)));
    assert_matches(name, compiled, &backend);
}

fn loops_take_their_forms() {
    for (mark, model, posterior) in forms() {
        let (counts, shader) = (
            posterior.compiled().gpu_counts(256, Capacity::CARD),
            posterior.compiled().shader_for(256, Capacity::CARD).1,
        );
        assert!(shader.source.contains(mark), "{model} has no {mark}");
        // A loop over the 700 rows that is left to one thread takes more.
        assert!(
            !mark.is_empty() || counts.serial_iterations < 700,
            "{model}: {counts:?}"
        );
    }
}

fn loops_match_on_the_cpu() {
    for (_, model, posterior) in forms() {
        for precision in [Precision::F64, Precision::F32] {
            assert_matches(model, posterior.compiled(), &Backend::Cpu(precision));
        }
    }
}

fn assert_loops_match(capacity: Capacity) {
    for (_, model, posterior) in forms() {
        assert_matches_reference(model, posterior.compiled(), capacity);
    }
}

fn loops_match_in_shaders() {
    assert_loops_match(Capacity::CARD);
}

fn loops_match_in_the_plan_for_this_adapter() {
    assert_loops_match(gpu().capacity());
}

/// The gradient of log N(y | 0, K) in K is ½ (K⁻¹ y yᵀ K⁻¹ − K⁻¹). The size passes the kernel's blocks.
fn matrix_operations_match_nalgebra() {
    const N: usize = 275;
    let program = format!(
        "transformed data {{ array[{N}] real x; for (n in 1 : {N}) x[n] = n; }}
         parameters {{ real a; real b; vector[{N}] y; }}
         model {{ y ~ multi_normal(rep_vector(0, {N}), add_diag(gp_exponential_cov(x, 1, exp(a)), b)); }}"
    );
    let (a, b, y) = (3.0_f64, 0.25, DVector::from_fn(N, |i, _| (i as f64).sin()));
    let distances = DMatrix::from_fn(N, N, |i, j| i.abs_diff(j) as f64 / a.exp());
    let factor = (distances.map(|d| (-d).exp()) + DMatrix::identity(N, N) * b)
        .cholesky()
        .unwrap();
    let solved = factor.solve(&y);
    let density =
        -0.5 * (y.dot(&solved) + factor.ln_determinant() + N as f64 * std::f64::consts::TAU.ln());
    let slopes = (&solved * solved.transpose() - factor.inverse()) / 2.0;
    let expected = [
        density,
        slopes.dot(&distances.map(|d| d * (-d).exp())),
        slopes.trace(),
    ]
    .into_iter()
    .chain(solved.iter().map(|x| -x));
    let (posterior, point) = (
        compile(&program, "{}", Settings::default()),
        [&[a, b], y.as_slice()].concat(),
    );
    let on = |precision| {
        posterior
            .compiled()
            .evaluate(&Backend::Cpu(precision), std::slice::from_ref(&point))
            .unwrap()
            .remove(0)
    };
    for (found, tolerance) in [
        (posterior.compiled().reference(&point), 1e-11),
        (on(Precision::F64), 1e-11),
        (on(Precision::F32), 1e-4),
    ] {
        for (found, expected) in [found.log_density]
            .into_iter()
            .chain(found.gradient)
            .zip(expected.clone())
        {
            assert!(
                (found - expected).abs() < tolerance * (1.0 + expected.abs()),
                "{found} for {expected}"
            );
        }
    }
    let indefinite = [&[a, -0.5], y.as_slice()].concat();
    assert_eq!(
        posterior.compiled().reference(&indefinite).log_density,
        f64::NEG_INFINITY
    );
}

fn parts_of_a_loop_do_not_depend_on_the_threads() {
    let program = "
    transformed data { vector[40000] x; array[40000] int g; for (n in 1 : 40000) { x[n] = sin(n); g[n] = 1 + n % 7; } }
    parameters { real a; vector[7] u; }
    model { x ~ student_t(3, u[g], exp(a)); }";
    let posterior = compile(program, "{}", Settings::default());
    let (compiled, backend) = (posterior.compiled(), Backend::Cpu(Precision::F32));
    let [one, five] = [1, 5].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| {
            assert_matches("parts", compiled, &backend);
            compiled.evaluate(&backend, &points(8)).unwrap()
        })
    });
    assert_eq!(one, five);
}

/// The spread is a hundredth of the spacing of f32 there.
fn a_model_that_needs_f64_stays_on_the_gpu() {
    let program = "parameters { real x; } model { x ~ normal(1000, 1e-6); }";
    let summary = sample(
        &compile(program, "{}", Settings::default()),
        BackendChoice::Gpu,
        1,
    );
    assert_converged(&summary);
    assert_eq!(summary.precision, Precision::F64);
    assert_mean(&summary, "x", 1000.0, 4.5);
    if let Some(gpu) = gpu().in_double() {
        let backend = Backend::Gpu(Arc::new(gpu));
        forms().step_by(4).for_each(|(_, model, posterior)| {
            assert_matches(model, posterior.compiled(), &backend)
        });
    }
}

fn pipelines_are_kept_and_a_damaged_file_is_ignored() {
    let folder = tempfile::tempdir().unwrap();
    let backend = Backend::Gpu(Arc::new(gpu().caching_in(folder.path())));
    let posterior = compile(
        "parameters { real x; } model { x ~ std_normal(); }",
        "{}",
        Settings::default(),
    );
    let files = || {
        Vec::from_iter(
            folder
                .path()
                .read_dir()
                .unwrap()
                .map(|entry| entry.unwrap().path()),
        )
    };
    assert_matches("first", posterior.compiled(), &backend);
    // Only Vulkan has such a cache.
    assert_eq!(
        files().len(),
        usize::from(gpu().info.backend.to_str() == "vulkan")
    );
    for file in files() {
        assert_matches("from the cache", posterior.compiled(), &backend);
        std::fs::write(&file, [7; 100]).unwrap();
        assert_matches("damaged", posterior.compiled(), &backend);
        assert_ne!(std::fs::read(&file).unwrap(), [7; 100]);
    }
}

//! The ODE solver and its sensitivities, against closed forms.

use super::*;

crate::tests![
    sensitivities_match_closed_forms,
    each_lane_has_its_own_steps_and_method,
    failures_are_explained,
    a_solver_inside_a_solver_is_refused,
    shaders_match_closed_forms: Adapter,
    a_shader_that_fails_has_no_gradient: Adapter,
    what_no_shader_solves_is_explained,
];

const FUNCTIONS: &str = "functions {
  vector decay(real t, vector y, real k) { return -k * y; }
  vector forced(real t, vector y, real k) { return -k * y + t; }
  vector rates(real t, vector y, vector k, array[] int which) {
    vector[rows(y)] slope;
    for (i in 1 : rows(y)) slope[i] = -k[which[i]] * y[i];
    return slope;
  }
  vector product(real t, vector y, matrix a) { return a * y; }
  vector branch(real t, vector y, real k) { if (k > 0) return -sqrt(k) * y; return k * y; }
  vector search(real t, vector y, real k) {
    real rate = k;
    while (rate > 0.5) rate /= 2;
    return -rate * y;
  }
  vector follow(real t, vector y, real fast, real slow) { return [fast * (y[2] - y[1]), -slow * y[2]]'; }
  vector guarded(real t, vector y, real k) { if (k > 1) reject(\"k is \", k); return -k * y; }
  vector explode(real t, vector y, real k) { return k * square(y); }
  vector blend(real t, vector y, vector k, vector w) {
    real rate = 0;
    for (n in 1 : rows(w)) rate += w[n] * k[1 + n % 4];
    return -rate * y;
  }
  vector short_of(real t, vector y) { return y[2 : ]; }
}";

/// The statements of a model over `vector[4] x`, and its target in closed form. `TOL` stands for
/// tight tolerances.
const CASES: [(&str, &str); 9] = [
    // In the first state, the first time, the times and an argument.
    (
        "target += ode_rk45_tol(forced, x[1 : 1], x[2], {2 + x[3], 4}, TOL, exp(x[4]))[1, 1];",
        "real k = exp(x[4]); real t = 2 + x[3];
         target += t / k - k^-2 + (x[1] - x[2] / k + k^-2) * exp(-k * (t - x[2]));",
    ),
    // Sizes and indices that differ from call to call.
    (
        "array[4] int which = {2, 1, 2, 3};
         for (n in 2 : 4) target += sum(ode_rk45_tol(rates, x[ : n], 0, {1}, TOL, x[5 - n : ], which[ : n])[1]);",
        "array[4] int which = {2, 1, 2, 3};
         for (n in 2 : 4) for (i in 1 : n) target += x[i] * exp(-x[4 - n + which[i]]);",
    ),
    // Too long to unroll.
    (
        "target += sum(ode_rk45_tol(rates, rep_vector(x[1], 40), 0, {1}, TOL, x, rep_array(3, 40))[1]);",
        "target += 40 * x[1] * exp(-x[3]);",
    ),
    (
        "target += sum(ode_rk45_tol(product, ones_vector(16), 0, {1}, TOL, rep_matrix(x[1] / 16, 16, 16))[1]);",
        "target += 16 * exp(x[1]);",
    ),
    (
        "target += ode_rk45_tol(branch, x[1 : 1], 0, {1}, TOL, x[2])[1, 1];",
        "if (x[2] > 0) target += x[1] * exp(-sqrt(x[2])); else target += x[1] * exp(x[2]);",
    ),
    // The function's own path differs between chains.
    (
        "target += ode_rk45_tol(search, x[1 : 1], 0, {1}, TOL, exp(2 * x[2]))[1, 1];",
        "real k = exp(2 * x[2]); while (k > 0.5) k /= 2; target += x[1] * exp(-k);",
    ),
    // Only some chains solve, and one time is the first.
    (
        "if (x[3] > 0) target += sum(ode_rk45_tol(decay, x[1 : 1], 0, {0, 1, 1}, TOL, x[2])[ : , 1]);",
        "if (x[3] > 0) target += x[1] * (1 + 2 * exp(-x[2]));",
    ),
    // Nothing varies.
    (
        "target += x[1] * ode_rk45_tol(decay, [2]', 0, {1}, TOL, 0.5)[1, 1];",
        "target += x[1] * 2 * exp(-0.5);",
    ),
    // Some chains are stiff, and some are not.
    (
        "target += ode_bdf_tol(follow, x[1 : 2], 0, {0.5, 2}, TOL, 5 + exp(8 + 8 * x[3]), exp(x[4]))[2, 1];",
        "real fast = 5 + exp(8 + 8 * x[3]); real slow = exp(x[4]); real held = x[2] * fast / (fast - slow);
         target += held * exp(-2 * slow) + (x[1] - held) * exp(-2 * fast);",
    ),
];

/// Forms that only shaders treat apart.
const SHADER_CASES: [(&str, &str); 3] = [
    // Threads share the calls, whose times and data differ.
    (
        "array[5] real times = {0.2, 0.4, 0.6, 0.8, 1};
         for (j in 1 : 20)
           target += sum(ode_rk45_tol(decay, [j / 200.0]', 0, times[ : 1 + j % 5], TOL, x[1 + j % 4])[ : , 1]);",
        "for (j in 1 : 20) for (n in 1 : 1 + j % 5) target += j / 200.0 * exp(-0.2 * n * x[1 + j % 4]);",
    ),
    // Each call starts where the last one ended.
    (
        "vector[1] y = x[1 : 1];
         for (dose in 1 : 3) y = ode_rk45_tol(decay, y + x[2], 0, {0.3}, TOL, x[3])[1];
         target += y[1];",
        "real y = x[1]; for (dose in 1 : 3) y = (y + x[2]) * exp(-0.3 * x[3]); target += y;",
    ),
    // The function has a loop over data.
    (
        "target += ode_rk45_tol(blend, x[1 : 1], 0, {1}, TOL, x, linspaced_vector(30, 0, 0.1))[1, 1];",
        "real k = 0; for (n in 1 : 30) k += 0.1 * (n - 1) / 29 * x[1 + n % 4]; target += x[1] * exp(-k);",
    ),
];

fn model(statements: &str) -> Compiled {
    with_tolerance(statements, 1e-10)
}

fn with_tolerance(statements: &str, tolerance: f64) -> Compiled {
    let statements = statements.replace("TOL", &format!("{tolerance:e}, {tolerance:e}, 100000"));
    let program = format!("{FUNCTIONS} parameters {{ vector[4] x; }} model {{ {statements} }}");
    compile(&program, "")
}

fn points() -> Vec<Vec<f64>> {
    let point = |k: i32| (1..5).map(|i| f64::from(k * i + i * i).sin()).collect();
    (0..16).map(point).collect()
}

fn on_lanes(compiled: &Compiled, points: &[Vec<f64>]) -> Vec<Evaluation> {
    (Executor::Lanes(Precision::F64).run(compiled, points)).unwrap()
}

fn sensitivities_match_closed_forms() {
    for (solved, closed) in CASES {
        let (compiled, exact, points) = (model(solved), model(closed), points());
        for (point, found) in points.iter().zip(on_lanes(&compiled, &points)) {
            let exact = exact.reference(point);
            // A hundred steps of the tolerance. The sensitivities' errors do not set the steps.
            let allowed = 1e-8 * (1.0 + exact.log_density.abs());
            for density in [found.log_density, plain_density(&compiled.model, point)] {
                let miss = (density - exact.log_density).abs();
                assert!(miss < allowed, "{solved}: {density} for {exact:?}");
            }
            assert!(
                distance(&found.gradient, &exact.gradient) < 1e-6 * (1.0 + norm(&exact.gradient)),
                "{solved} at {point:?}: {found:?} for {exact:?}"
            );
        }
    }
}

fn each_lane_has_its_own_steps_and_method() {
    let (compiled, points) = (model(CASES[8].0), points());
    for (point, together) in points.iter().zip(on_lanes(&compiled, &points)) {
        assert_eq!(together, compiled.reference(point));
    }
}

fn failures_are_explained() {
    for (function, message, all_fail) in [
        ("guarded, [1]', 0, {1}, x[1]", "k is 2", false),
        // The solution is 1 / (1 − kt).
        ("explode, [1]', 0, {1}, x[1]", "at the time 0.5", false),
        ("short_of, x, 0, {1}", "returns 3 numbers for 4", true),
        ("decay, x, x[1], {1}, 1", "not before 2", false),
    ] {
        let compiled = model(&format!("target += ode_rk45({function})[1, 1];"));
        let points = [vec![2.0; 4], vec![0.5; 4]];
        let found = on_lanes(&compiled, &points);
        assert_eq!(found[0].log_density, f64::NEG_INFINITY, "{function}");
        assert_eq!(found[1].log_density.is_finite(), !all_fail, "{function}");
        let failure = Machine::new(&compiled.model.density, 0).run(&points[0], &mut []);
        let said = (compiled.model.explain)(&failure.unwrap_err());
        assert!(said.contains(message), "{said}");
    }
}

fn a_solver_inside_a_solver_is_refused() {
    let program = "functions {
          vector inner(real t, vector y) { return -y; }
          vector outer(real t, vector y) { return ode_rk45(inner, y, 0, {1})[1]; }
        }
        parameters { vector[1] x; } model { target += ode_rk45(outer, x, 0, {1})[1]; }";
    assert!(refusal(program, "").contains("inside the function of another"));
}

fn shaders_match_closed_forms() {
    let double = gpu().in_double().map(|gpu| (gpu.into(), 1e-10));
    // A shader takes longer to compile than to run, so each has several cases.
    let groups = [[0, 4, 6].map(|nth| CASES[nth]), SHADER_CASES];
    for (gpu, tolerance) in [(gpu(), 1e-6)].into_iter().chain(double) {
        let backend = Backend::Gpu(gpu);
        for group in groups {
            let [solved, closed] = [group.map(|case| case.0), group.map(|case| case.1)]
                .map(|all| format!("{{ {} }}", all.join(" } { ")));
            let (compiled, exact) = (with_tolerance(&solved, tolerance), model(&closed));
            let found = compiled.evaluate(&backend, &points()).unwrap();
            for (point, found) in points().iter().zip(found) {
                let exact = exact.reference(point);
                // As on the CPU, a hundred steps of the tolerance, and more for the sensitivities.
                let allowed = 100.0 * tolerance * (1.0 + exact.log_density.abs());
                assert!(
                    (found.log_density - exact.log_density).abs() < allowed
                        && distance(&found.gradient, &exact.gradient)
                            < 1e3 * tolerance * (1.0 + norm(&exact.gradient)),
                    "{solved} at {point:?}: {found:?} for {exact:?}"
                );
            }
        }
    }
}

/// A gradient from what an earlier solve left in memory would make a trajectory irreversible.
fn a_shader_that_fails_has_no_gradient() {
    let compiled = model(
        "target += ode_rk45(guarded, [1]', 0, {1}, x[1])[1, 1] + ode_rk45(explode, [1]', 0, {1}, x[2])[1, 1];
         target += ode_rk45_tol(follow, [0, 1]', 0, {1}, 1e-6, 1e-6, 100000, exp(x[3]), 1)[1, 1];
         target += ode_rk45_tol(decay, [1]', 0, {1}, 1e-6, 1e-6, 20, x[4])[1, 1];",
    );
    // The first point is sound. The others meet a rejection, a pole, the shader's bound, and the program's.
    let mut points = vec![vec![0.5; 4]; 5];
    for (axis, x) in [2.0, 2.0, 12.0, -20.0].into_iter().enumerate() {
        points[1 + axis][axis] = x;
    }
    let found = compiled.evaluate(&Backend::Gpu(gpu()), &points).unwrap();
    assert!(found[0].log_density.is_finite() && norm(&found[0].gradient).is_finite());
    for (axis, found) in found[1..].iter().enumerate() {
        assert_eq!(found.log_density, f64::NEG_INFINITY, "{axis}");
        assert!(found.gradient[axis].is_nan(), "{axis}: {found:?}");
    }
    let is_ours = |point: &Vec<f64>| compiled.model.density.beyond_bound(point).is_some();
    let blamed = Vec::from_iter(points.iter().map(is_ours));
    assert_eq!(blamed, [false, false, false, true, false]);
}

fn what_no_shader_solves_is_explained() {
    for (statements, cause) in [
        (CASES[1].0, "differ from call to call"),
        (CASES[2].0, "state and sensitivities are 1800 numbers"),
        (CASES[5].0, "loops of its function"),
    ] {
        let said = model(statements).needs_cpu().unwrap();
        assert!(said.contains(cause), "{said}");
    }
    let needs_double = |tolerance| with_tolerance(CASES[0].0, tolerance).needs_double_on_gpu();
    assert_eq!(needs_double(1e-6), None);
    assert!(needs_double(1e-8).unwrap().contains("too tight for f32"));
}

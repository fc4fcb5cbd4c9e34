//! Random programs. Whatever the passes do to one, every executor must give the density that the
//! front end wrote, and its slope.

use super::*;
use rand::prelude::*;
use rand::rngs::Xoshiro256PlusPlus;

crate::tests![random_programs_on_the_cpu, random_programs_in_shaders: Adapter];

fn random_programs_on_the_cpu() {
    let rounds = std::env::var("MANYCHAIN_FUZZ").map_or(300, |text| text.parse().unwrap());
    (0..rounds).for_each(|seed| check(seed, &CPU));
}

fn random_programs_in_shaders() {
    (0..12).for_each(|seed| check(seed, &[Executor::Shader]));
}

fn check(seed: u64, executors: &[Executor]) {
    let mut writer = Writer(Xoshiro256PlusPlus::seed_from_u64(seed));
    let program = writer.program();
    let compiled = compile(&program, "");
    assert_eq!(compiled.needs_double(), None, "{program}");
    // Odd multiples of 1/64 stay clear of the branches at zero. The points fill two lines of lanes.
    let mut point = |_| {
        (0..compiled.dimension())
            .map(|_| f64::from(2 * writer.0.random_range(-32..32) + 1) / 64.0)
            .collect()
    };
    let points: Vec<Vec<f64>> = (0..19).map(&mut point).collect();
    let expected = [0, 18].map(|at| {
        let point = &points[at];
        (
            at,
            plain_density(&compiled.model, point),
            numerical_gradient(&compiled.model, point, point.len()),
        )
    });
    for executor in executors {
        let found = executor.run(&compiled, &points).unwrap();
        for (at, density, slopes) in &expected {
            let errors = [
                (found[*at].log_density - density).abs(),
                distance(&found[*at].gradient, slopes),
            ];
            let allowed = (10.0 + density.abs() + norm(slopes)) * executor.tolerance(1e-7);
            assert!(
                errors.iter().all(|&error| error < allowed),
                "seed {seed}, {executor:?}: off by {errors:?}\n{program}"
            );
        }
    }
}

struct Writer(Xoshiro256PlusPlus);

/// In a template, `#` is a real expression, `@` a statement of a loop and `$` a linear predictor.
const LEAVES: [&str; 14] = [
    "a",
    "b",
    "x[n]",
    "d[n]",
    "d[n]",
    "e[g[n]]",
    "e[h[n]]",
    "m[g[n], 2]",
    "m[g[n], h[n]]",
    "x[g[n]]",
    "0.5",
    "g[n]",
    "e[2]",
    "(X[n] * e)",
];
const STATE: [&str; 6] = [
    "s",
    "u[n]",
    "u[n]",
    "u[g[n]]",
    "z[g[n]]",
    "u[max(n - 1, 1)]",
];
const FORMS: [&str; 11] = [
    "(# + #)",
    "(# - #)",
    "(# * #)",
    "(# / (2 + square(#)))",
    "-(#)",
    "tanh(#)",
    "log1p_exp(#)",
    "inv_logit(#)",
    "$",
    "(a > 0 ? # : #)",
    "(h[n] == 1 ? # : #)",
];
const PREDICTORS: [&str; 4] = [
    "(# * x[n] + e[g[n]])",
    "(a + b * d[n])",
    "(e[g[n]] + m[h[n], 1] + m[g[n], 2] * x[n] - e[h[n]])",
    "(X[n] * e + #)",
];
const STATEMENTS: [&str; 18] = [
    "target += #;",
    "x[n] ~ normal($, sqrt(1 + square(#)));",
    "target += x[n] * #;",
    "x[n] ~ normal($, exp(b));",
    "x[n] ~ normal($, exp(e[h[n]]));",
    "(h[n] - 1) ~ bernoulli_logit($);",
    "s += 0.01 * tanh(#);",
    "s += 0.01 * normal_lpdf(d[n] | tanh($), 2);",
    "s = tanh(#);",
    "u[n] = tanh(#);",
    "u[n] += tanh(#);",
    "z[g[n]] += 0.01 * tanh(#);",
    "z[h[n]] = tanh(#);",
    "if (d[n] > 0) { @ } else { @ }",
    "if (e[g[n]] > 0) { @ }",
    "for (k in 1 : g[n]) target += e[k] * #;",
    "{ real t = #; target += t * tanh(t); }",
    "target += square(#) * d[n];",
];

impl Writer {
    fn program(&mut self) -> String {
        let rows = *[3, 20, 70, 150].choose(&mut self.0).unwrap();
        let mut loops = String::new();
        for _ in 0..self.0.random_range(1..4) {
            let body = "@ ".repeat(self.0.random_range(1..3));
            let first = self.0.random_range(1..3);
            loops += &format!("for (n in {first} : N) {{ {} }}\n", self.expand(&body, 3));
        }
        format!(
            "transformed data {{
               int N = {rows}; vector[N] x; vector[N] d; matrix[N, 3] X; array[N] int g; array[N] int h;
               for (n in 1 : N) {{ x[n] = sin(n); d[n] = n % 3 - 0.5; X[n] = [cos(n), n % 2, 1]; g[n] = 1 + n * n % 7 % 3; h[n] = 1 + n % 5 % 2; }}
             }}
             parameters {{ real a; real b; vector[3] e; matrix[3, 2] m; }}
             model {{
               real s = a; vector[N] u = b * x; vector[3] z = e;
               {loops}
               target += s ^ 2 + dot_self(z) + dot_product(u, d);
             }}"
        )
    }

    fn expand(&mut self, template: &str, depth: u32) -> String {
        let pieces = template.chars().map(|letter| {
            let choices: &[&str] = match letter {
                '@' if depth == 0 => &STATEMENTS[..1],
                '@' => &STATEMENTS,
                '$' => &PREDICTORS,
                '#' if depth > 0 && self.0.random_bool(0.7) => &FORMS,
                '#' if self.0.random_bool(0.15) => &STATE,
                '#' => &LEAVES,
                _ => return letter.to_string(),
            };
            let choice = choices.choose(&mut self.0).unwrap();
            // The factor keeps an integer from being divided as one.
            self.expand(
                if *choice == "g[n]" {
                    "(1.0 * g[n])"
                } else {
                    choice
                },
                depth.saturating_sub(1),
            )
        });
        pieces.collect()
    }
}

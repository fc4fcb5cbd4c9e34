//! What `manychain sample` does with a program's loops, random data and generated quantities.

use super::case;
use crate::harness::{Finished, finished, manychain};
use manychain_host::stats::Verdict;
use manychain_host::store::{Stop, Summary, read_summary, read_traces};
use std::fs;
use tempfile::TempDir;

crate::tests![
    a_loop_without_end_is_named,
    too_many_trips_are_refused_without_being_taken,
    the_time_limit_reaches_into_loops,
    a_bound_is_read_on_every_trip,
    transformed_data_follows_the_seed,
    tiny_generated_values_are_stored,
    tiny_generated_values_are_stored_on_twenty_seeds: Patience,
    large_generated_quantities_starve_nothing,
    large_generated_quantities_starve_nothing_on_twenty_seeds: Patience,
    large_generated_quantities_starve_nothing_in_shaders: Adapter + Patience,
];

/// A folder with `m.stan` and `d.json`.
struct Project(TempDir);

impl Project {
    fn new(program: &str, data: &str) -> Project {
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("m.stan"), program).unwrap();
        fs::write(folder.path().join("d.json"), data).unwrap();
        Project(folder)
    }

    fn run(&self, line: &str) -> Finished {
        finished(manychain().current_dir(&self.0).args(line.split(' ')))
    }

    fn sample(&self, run: &str, flags: &str) -> Summary {
        let outcome = self.run(&format!("sample m.stan --data d.json -o {run} {flags}"));
        assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
        self.summary(run)
    }

    fn summary(&self, run: &str) -> Summary {
        read_summary(&self.0.path().join(run)).unwrap()
    }
}

fn assert_fails(program: &str, flags: &str, parts: &[&str]) {
    let outcome = Project::new(program, "{}").run(&format!("sample m.stan {flags}"));
    let is_said = parts.iter().all(|part| outcome.stderr.contains(part));
    assert!(
        matches!(outcome.status, Some(1 | 2)) && is_said,
        "{outcome:?}"
    );
}

fn a_loop_without_end_is_named() {
    // The inner loop is the one without end.
    let nested = "parameters { real x; } model { x ~ std_normal(); int i = 0;
      while (i < 3) { i += 1; real t = x;
        while (t > 1.5) t += 0 * x;
        target += -square(t); }}";
    for (program, place) in [
        (&case("endless_model").0[..], "m.stan:1:44"),
        (&case("endless_generated").0, "m.stan:1:102"),
        (nested, "m.stan:3:9"),
    ] {
        assert_fails(program, "--seed 1", &["this loop has not ended", place]);
    }
}

/// Taking the trips that the limit allows would keep this test busy for minutes.
fn too_many_trips_are_refused_without_being_taken() {
    let triangle = "transformed data { real s = 0;
      for (i in 1:100000) for (j in 1:i) s += sin(i * 1.0 * j); }";
    for program in [&case("too_many_trips").0, triangle] {
        assert_fails(
            program,
            "--seed 1",
            &["more than 2147483648 trips", "m.stan:"],
        );
    }
}

/// Each of these would take minutes.
fn the_time_limit_reaches_into_loops() {
    let sum = "real s = 0; for (i in 1:2000000000) s += sin(s + i);";
    let program = format!("transformed data {{ {sum} }} parameters {{ real x; }}");
    assert_fails(&program, "--max-time 0.01", &["time limit", "m.stan:1:"]);

    let program = format!(
        "parameters {{ real x; }} model {{ x ~ std_normal(); }} generated quantities {{ {sum} }}"
    );
    let summary = Project::new(&program, "{}").sample("run", "--max-time 0.5");
    assert_eq!(summary.stop, Stop::MaxTime);
    assert_eq!(summary.quantity("s").unwrap().mean, None);
}

fn a_bound_is_read_on_every_trip() {
    let program =
        "transformed data { array[2] int n = {9, 0}; vector[3] v = [1, 2, 3]'; int trips = 0;
      for (i in 1:n[1]) { n[1] -= 1; if (i == 2) continue; trips += 1; }
      for (i in 1:size(v)) { v[i] *= 2; n[2] += i; }
      print(trips, \" \", n, \" \", v); }
    parameters { real x; } model { x ~ std_normal(); }";
    let outcome = Project::new(program, "{}").run("sample m.stan --draws 1");
    assert!(
        outcome.stderr.starts_with("4 [4,6] [2,4,6]\n"),
        "{outcome:?}"
    );
}

fn transformed_data_follows_the_seed() {
    let project = Project::new(&case("sbc_seed").0, "{}");
    let truth = |summary: Summary| summary.quantity("t").unwrap().mean.unwrap();
    let [one, again, two] = [("a", 1), ("b", 1), ("c", 2)]
        .map(|(run, seed)| truth(project.sample(run, &format!("--draws 16 --seed {seed}"))));
    assert!(one == again && one != two);

    // A seed that was drawn holds too, when the run goes on.
    let before = truth(project.sample("drawn", "--draws 16"));
    assert_eq!(project.run("resume drawn --draws 32").status, Some(0));
    let after = project.summary("drawn");
    assert!(after.snapshots == 32 && after.quantity("t").unwrap().constant);
    assert_eq!(truth(after), before);
}

/// An eighth of a gamma(0.02, 3) lies below the range of f32, and 4e-7 of it below that of f64.
fn assert_tiny_values_are_stored(seeds: std::ops::Range<u64>) {
    let project = Project::new(&case("tiny_draws").0, "{}");
    for seed in seeds {
        let run = format!("run{seed}");
        project.sample(&run, &format!("--seed {seed} --backend cpu"));
        let draws = &read_traces(&project.0.path().join(run)).unwrap().derived[0];
        assert!(draws.iter().all(|&x| x > 0.0) && draws.iter().any(|&x| x < 1e-46));
    }
}

fn tiny_generated_values_are_stored() {
    assert_tiny_values_are_stored(1..2);
}

fn tiny_generated_values_are_stored_on_twenty_seeds() {
    assert_tiny_values_are_stored(1..21);
}

fn assert_nothing_starves(program: &str, data: &str, flags: &str) -> Project {
    let project = Project::new(program, data);
    let summary = project.sample("run", flags);
    assert_eq!(
        summary.verdict,
        Verdict::Converged,
        "{:?}",
        summary.problems
    );
    assert!(
        summary.stored.chains * summary.stored.draws >= 8192,
        "{:?}",
        summary.stored
    );
    assert_eq!(
        summary.stored.bulk.as_ref().unwrap().variables,
        ["log_lik", "y_rep"]
    );
    assert_eq!(
        summary.quantities.len(),
        summary.fully_stored().len() + 2000
    );
    project
}

fn large_generated_quantities_starve_nothing() {
    let program = case("many_generated").0.replace(
        "vector[N] log_lik;",
        "real twice = 2 * a; vector[N] log_lik;",
    );
    let project = assert_nothing_starves(&program, r#"{"N": 8200}"#, "--seed 1 --backend cpu");
    let mut traces = read_traces(&project.0.path().join("run")).unwrap();
    assert_eq!(traces.derived[0].len(), traces.quantities[0].len());

    for (flags, rows) in [
        ("", traces.bulk.as_ref().unwrap().draws()),
        (" --without-bulk", traces.draws()),
    ] {
        let table = project.run(&format!("export run --chains 1{flags}")).stdout;
        assert_eq!(
            (table.lines().count() - 1, table.contains("y_rep[8200]")),
            (rows, flags.is_empty())
        );
    }

    // The few draws of log_lik belong to the right draws of the parameters: a normal's log density
    // is at most −log(s·√2π), and of so many observations some lie at its peak.
    traces.merge_bulk();
    for (at, s) in traces.quantities[2].iter().enumerate().step_by(97) {
        let highest = traces.derived[1..=8200]
            .iter()
            .map(|table| table[at])
            .fold(f64::MIN, f64::max);
        assert!(
            (highest + (s * std::f64::consts::TAU.sqrt()).ln()).abs() < 1e-4,
            "{at}"
        );
    }
}

fn large_generated_quantities_starve_nothing_on_twenty_seeds() {
    let (program, data) = case("many_generated");
    for seed in 1..21 {
        assert_nothing_starves(&program, &data, &format!("--seed {seed} --backend cpu"));
    }
}

fn large_generated_quantities_starve_nothing_in_shaders() {
    let (program, data) = case("many_generated");
    for seed in 1..4 {
        assert_nothing_starves(&program, &data, &format!("--seed {seed} --backend gpu"));
    }
}

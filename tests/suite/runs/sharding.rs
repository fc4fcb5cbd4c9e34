//! Shards, and the run that they merge into.

use super::{Desk, LOOPS, SCHOOLS, SPINS, WELLS};
use crate::harness::finished;
use manychain_host::stats::Verdict;
use manychain_host::store::read_summary;

crate::tests![
    merged_discrete_shards_equal_one_run,
    merged_posteriors_are_judged_together,
    wrong_sets_of_shards_are_refused,
    a_job_array_names_the_shard,
];

fn shards(desk: &Desk, job: &str, count: usize) {
    for index in 0..count {
        desk.run(&format!("{job} --shard {index}/{count} -o s{index}"));
    }
}

fn merged_discrete_shards_equal_one_run() {
    for job in [
        format!("{LOOPS} --steps 400"),
        "spins spins_ring.coo --temperature 1 --sweeps 400".to_owned(),
    ] {
        let (desk, job) = (Desk::new(), format!("{job} --seed 1 --chains 112"));
        shards(&desk, &job, 3);
        desk.run("merge s2 s0 s1 -o merged");
        desk.run(&format!("{job} -o whole"));
        let (merged, whole) = (desk.result("merged"), desk.result("whole"));
        for key in ["draws", "results", "work", "verdict"] {
            assert!(merged[key] == whole[key], "{job}: {key}");
        }
        for field in ["mean", "mcse", "rhat", "drift"] {
            let [a, b] = [&merged, &whole].map(|run| run["quantities"][0][field].as_f64().unwrap());
            assert!(
                (a - b).abs() < 1e-9 * b.abs(),
                "{job}: {field} is {a}, for {b}"
            );
        }
    }
}

fn merged_posteriors_are_judged_together() {
    let desk = Desk::new();
    shards(
        &desk,
        &format!("{WELLS} --temper --seed 1 --chains 64 --draws 1000"),
        2,
    );
    desk.run("merge s0 s1 -o merged");
    let merged = read_summary(&desk.path("merged")).unwrap();
    assert_eq!((merged.verdict, merged.chains), (Verdict::Converged, 64));
    let density = |i: i32| {
        (f64::from(i) / 1000.0 - 25.0 * ((f64::from(i) / 1000.0).powi(2) - 1.0).powi(2)).exp()
    };
    let log_z = ((-3000..3000).map(density).sum::<f64>() / 1000.0).ln();
    assert!((merged.log_z.unwrap() - log_z).abs() < 4.5 * merged.log_z_se.unwrap());

    // Each shard is content in a well of its own.
    let desk = Desk::new();
    let starts = [["{\"x\": -1}"; 32], ["{\"x\": 1}"; 32]].concat().join(",");
    std::fs::write(desk.path("starts.json"), format!("[{starts}]")).unwrap();
    let program = "parameters { real x; } model { target += -400 * square(square(x) - 1); }";
    std::fs::write(desk.path("deep.stan"), program).unwrap();
    shards(
        &desk,
        "sample deep.stan --init starts.json --seed 1 --chains 64 --draws 500",
        2,
    );
    desk.run("merge s0 s1 -o merged");
    let verdicts = ["s0", "s1", "merged"].map(|run| read_summary(&desk.path(run)).unwrap().verdict);
    assert_eq!(
        verdicts,
        [
            Verdict::Converged,
            Verdict::Converged,
            Verdict::NotConverged
        ]
    );
}

fn wrong_sets_of_shards_are_refused() {
    let (desk, job) = (Desk::new(), format!("{SCHOOLS} --chains 64 --draws 20"));
    shards(&desk, &format!("{job} --seed 1"), 4);
    desk.run(&format!("{job} --seed 1 --shard 1/4 -o again"));
    desk.run(&format!("{job} --seed 2 --shard 1/4 -o other"));
    desk.run(&format!("{job} --seed 1 -o whole"));
    for (runs, cause) in [
        ("s0 s2", "missing: 1/4 and 3/4"),
        ("s0 s1 s2 s3 again", "and so is"),
        ("s0 other s2 s3", "`seed`"),
        ("s0 whole", "not a shard"),
    ] {
        desk.assert_refused(&format!("merge {runs} -o merged"), cause);
    }
    desk.assert_refused("merge s0 s1 s2 s3 -o s1 --overwrite", "one of the shards");
    desk.assert_refused(
        &format!("{SCHOOLS} --seed 1 --chains 64 --shard 0/2"),
        "--draws",
    );
    desk.assert_refused(&format!("{job} --shard 0/2"), "--seed");
    desk.assert_refused(&format!("{job} --seed 1 --shard 0/5"), "at most 4 shards");
    assert!(!desk.path("merged").exists());
}

/// The shard that a task of this array runs, or why it is refused.
fn shard_of(desk: &Desk, flag: &str, array: &[usize], task: usize) -> Result<[usize; 2], String> {
    let job = format!("{SPINS} --seed 1 --chains 64 --sweeps 20 --shard {flag} -o run --overwrite");
    let (first, last, count) = (array[0], array[array.len() - 1], array.len());
    let variables = [
        ("ID", task),
        ("MIN", first),
        ("MAX", last),
        ("COUNT", count),
    ]
    .map(|(name, value)| (format!("SLURM_ARRAY_TASK_{name}"), value.to_string()));
    let outcome = finished(desk.command(&job).envs(variables));
    if outcome.status == Some(2) {
        return Err(outcome.stderr);
    }
    assert_eq!(outcome.status, Some(0), "{}", outcome.stderr);
    let shard = read_summary(&desk.path("run")).unwrap().shard.unwrap();
    Ok([shard.index, shard.count])
}

fn a_job_array_names_the_shard() {
    let desk = Desk::new();
    for (flag, array, task, index) in [
        ("slurm", &[0, 1, 2, 3][..], 2, 2),
        ("slurm/4", &[0, 1, 2, 3], 2, 2),
        ("slurm/4", &[2], 2, 2),
        ("slurm/4", &[1, 3], 3, 3),
        ("slurm/4", &[0, 1], 1, 1),
        ("slurm/4", &[1, 2, 3, 4], 1, 1),
        ("slurm/4", &[1, 2, 3, 4], 4, 0),
    ] {
        assert_eq!(
            shard_of(&desk, flag, array, task),
            Ok([index, 4]),
            "{array:?}"
        );
    }
    for (flag, array, cause) in [
        ("slurm", &[2][..], "`slurm/N`"),
        ("slurm", &[0], "`slurm/N`"),
        ("slurm", &[1, 3], "`slurm/N`"),
        ("slurm", &[0, 2], "`slurm/N`"),
        ("slurm", &[1, 2], "`slurm/N`"),
        ("slurm/4", &[0, 1, 2, 3, 4], "0 to 3 or 1 to 4"),
        ("slurm/4", &[3, 5], "0 to 3 or 1 to 4"),
    ] {
        let refusal = shard_of(&desk, flag, array, array[0]).unwrap_err();
        assert!(refusal.contains(cause), "{array:?}: {refusal}");
    }
}

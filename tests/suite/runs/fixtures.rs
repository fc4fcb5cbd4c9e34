//! Run folders that released versions wrote.

use super::Desk;
use manychain_host::store::{read_summary, read_traces};
use serde_json::Value;
use std::fs;

crate::tests![
    folders_of_format_1_open_whole,
    folders_of_format_2_open_whole,
    folders_of_format_3_open_whole,
    a_run_whose_input_is_now_read_another_way_is_refused,
    format_1_resumes_with_the_data_that_it_had
];

fn folders_of_format_1_open_whole() {
    assert_open_whole(&Desk::with("tests/fixtures/format-1"));
}

fn folders_of_format_2_open_whole() {
    assert_keep_derived_values(Desk::with("tests/fixtures/format-2"));
}

fn folders_of_format_3_open_whole() {
    assert_keep_derived_values(Desk::with("tests/fixtures/format-3"));
}

fn assert_keep_derived_values(desk: Desk) {
    assert_open_whole(&desk);
    let before = read_traces(&desk.path("seeded")).unwrap().derived;
    desk.run("resume seeded --draws 36");
    for (before, after) in before
        .iter()
        .zip(read_traces(&desk.path("seeded")).unwrap().derived)
    {
        assert_eq!(after[..before.len()], before[..]);
    }
}

fn assert_open_whole(desk: &Desk) {
    for run in [
        "sample",
        "first-shard",
        "second-shard",
        "merged",
        "loops",
        "optimised",
        "spins",
    ] {
        let stored: Value =
            serde_json::from_slice(&fs::read(desk.path(run).join("summary.json")).unwrap())
                .unwrap();
        let printed: Value =
            serde_json::from_str(&desk.run(&format!("summary {run} --json")).stdout).unwrap();
        for (field, value) in stored.as_object().unwrap() {
            assert!(printed[field] == *value, "{run}: {field}");
        }
        let first = &read_traces(&desk.path(run)).unwrap().quantities[0];
        let (mean, expected) = (
            first.iter().sum::<f64>() / first.len() as f64,
            &stored["quantities"][0]["mean"],
        );
        assert!(
            (mean - expected.as_f64().unwrap()).abs() < 1e-5 * (1.0 + mean.abs()),
            "{run}"
        );
        desk.run(&format!("report {run}"));
        desk.run(&format!("export {run} --format csv -o {run}.csv"));
    }
    desk.run("merge first-shard second-shard -o again");
    assert_eq!(
        desk.result("again")["draws"][0],
        desk.result("merged")["draws"][0]
    );
    for run in ["sample", "stopped", "loops", "spins"] {
        let before = read_traces(&desk.path(run)).unwrap().quantities.remove(0);
        let draws = read_summary(&desk.path(run)).unwrap().snapshots + 8;
        desk.run(&format!("resume {run} --draws {draws}"));
        let after = read_traces(&desk.path(run)).unwrap();
        assert_eq!(
            (after.draws(), after.quantities[0].len() - before.len()),
            (draws, 8 * 32),
            "{run}"
        );
        assert_eq!(read_summary(&desk.path(run)).unwrap().format_version, 3);
        // The draws now have checksums.
        let chunk = desk.path(run).join("draws.zarr/posterior");
        let chunk = chunk.join(&after.layout.quantities[0].name).join("c.0.0");
        fs::write(&chunk, vec![0; fs::read(&chunk).unwrap().len()]).unwrap();
        desk.assert_refused(&format!("export {run}"), "checksum");
    }
}

fn a_run_whose_input_is_now_read_another_way_is_refused() {
    let desk = Desk::with("tests/fixtures/format-1");
    let path = desk.path("loops/summary.json");
    let text = fs::read_to_string(&path).unwrap();
    fs::write(
        path,
        text.replace(r#""weight_column": 7"#, r#""weight_column": 8"#),
    )
    .unwrap();
    desk.assert_refused("resume loops --draws 20", "weight_column");
}

/// Format 1 drew transformed data whatever the seed, and stored no unconstrained coordinates.
fn format_1_resumes_with_the_data_that_it_had() {
    let desk = Desk::with("tests/fixtures/format-1");
    let before = read_traces(&desk.path("seeded")).unwrap().derived;
    for draws in [36, 40] {
        desk.run(&format!("resume seeded --draws {draws}"));
        let after = read_traces(&desk.path("seeded")).unwrap();
        assert_eq!(*after.derived[0], vec![before[0][0]; 32 * draws]);
        assert_eq!(after.derived[1][..before[1].len()], before[1][..]);
        let mut pairs = after.quantities[0].iter().zip(&after.derived[1]);
        assert!(pairs.all(|(x, log_x)| (x.ln() - log_x).abs() < 1e-6));
    }
}

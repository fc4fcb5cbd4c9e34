//! A careless user loses neither a file nor a finished result.

use super::resuming::{send, wait_for};
use super::{Desk, SCHOOLS, copy};
use crate::harness::finished;
use manychain_host::store::{Stop, read_summary};
use serde_json::{Value, json};
use std::fs::{self, File};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime};

crate::tests![
    an_input_is_never_replaced,
    a_copied_summary_is_not_a_run,
    a_finished_run_gives_way_only_to_a_finished_one,
    a_stopped_extension_spares_the_result,
    files_that_the_user_made_or_edited_stay,
    additions_to_the_store_stay,
    a_result_waits_for_a_name_that_the_user_has_taken,
    read_only_runs_are_not_replaced,
    resume_makes_what_a_stop_left_out,
    a_signal_does_not_wait_for_a_large_map,
    a_copied_or_renamed_run_goes_on_by_itself,
    a_writer_on_another_machine_is_heeded_while_it_lives,
    a_move_of_format_1_that_was_cut_off_is_completed,
];

const JOB: &str = "loops loops.bedpe --region chr1:1M-1.4M --beads 16 --extruders 2 --chains 32 \
                   --cool-steps 20 --burn-in 20 --every 2 --seed 1";
const STRUCTURES: &str = "--structures 2 --trajectories 20";

fn with_run(flags: &str) -> Desk {
    let desk = Desk::new();
    desk.run(format!("{JOB} --steps 240 -o run {flags}").trim_end());
    desk
}

fn an_input_is_never_replaced() {
    let desk = with_run("");
    let loops = desk.read("run/loops.bedpe");
    #[cfg_attr(not(unix), expect(unused_mut))]
    let mut inputs = vec!["run/loops.bedpe", "run/../run/loops.bedpe"];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("run/loops.bedpe", desk.path("link.bedpe")).unwrap();
        inputs.push("link.bedpe");
    }
    for input in inputs {
        let line = JOB.replace("loops.bedpe", input) + " -o run --overwrite";
        desk.assert_refused(&line, "this input is part of the run");
    }
    assert!(desk.read("run/loops.bedpe") == loops);

    // The user's own file, under a name that the run also writes.
    let own = desk.read("loops.bedpe");
    desk.write("run/loops.bedpe", &own);
    desk.run(&(JOB.replace("loops.bedpe", "run/loops.bedpe") + " --steps 240 -o run --overwrite"));
    assert!(desk.read("run/loops.bedpe") == own && desk.read("run/loops-2.bedpe") == loops);
    desk.run("resume run --steps 300");
    assert!(desk.read("run/loops.bedpe") == own && !desk.path("run/loops-3.bedpe").exists());
}

fn a_copied_summary_is_not_a_run() {
    let desk = with_run("");
    desk.write("paper/tracks.tsv", "mine");
    desk.write("paper/summary.json", &desk.read("run/summary.json"));
    desk.assert_refused(&format!("{JOB} -o paper --overwrite"), "no run to replace");
    desk.assert_refused("resume paper --steps 300", "draws.zarr");
    assert_eq!(desk.path("paper").read_dir().unwrap().count(), 2);

    desk.write("run/unfinished/summary.json", "mine");
    let outcome = finished(&mut desk.command("resume run --steps 300"));
    assert!(outcome.stderr.contains("Move it away"), "{outcome:?}");
    assert_eq!(desk.read("run/unfinished/summary.json"), "mine");

    copy(&desk.path("run/draws.zarr"), &desk.path("paper/draws.zarr"));
    desk.run(&format!("{JOB} --steps 240 -o paper --overwrite"));
    assert_eq!(desk.read("paper/tracks.tsv"), "mine");
}

fn a_finished_run_gives_way_only_to_a_finished_one() {
    let desk = with_run("");
    let old = desk.result("run");
    let other = format!("{SCHOOLS} --seed 2 --draws 20");
    let stopped = desk.run(&format!("{other} -o run --overwrite --max-time 1e-9"));
    for said in [stopped.stderr, desk.run("summary run").stderr] {
        assert!(said.contains("`manychain resume run` finishes"), "{said}");
    }
    desk.assert_same("run", &old, "after a stopped overwrite");
    assert!(desk.path("run/report.html").exists());
    desk.assert_refused(
        &format!("{other} -o run/unfinished --overwrite"),
        "folder above",
    );

    desk.write("run/unfinished/notes.txt", "mine");
    desk.run("resume run/unfinished");
    desk.run(&format!("{other} -o whole"));
    desk.assert_same("run", &desk.result("whole"), "after resuming");
    assert!(!desk.path("run/tracks.tsv").exists());
    assert_eq!(desk.path("run/unfinished").read_dir().unwrap().count(), 1);
    assert!(desk.run("resume run").stderr.contains("has ended"));
}

fn a_stopped_extension_spares_the_result() {
    let desk = with_run(STRUCTURES);
    let (old, structures) = (desk.result("run"), desk.read("run/structures.cif"));
    desk.run("resume run --steps 400 --max-time 1e-9");
    desk.assert_same("run", &old, "after a stopped extension");
    assert!(desk.read("run/structures.cif") == structures);
    // The unfinished work starts from 96 of the 100 snapshots.
    desk.assert_refused("resume run --draws 98", "cannot be made shorter");
    desk.run("resume run");
    desk.run(&format!("{JOB} --steps 400 {STRUCTURES} -o whole"));
    desk.assert_same("run", &desk.result("whole"), "after resuming");
    assert!(!desk.path("run/unfinished").exists());
}

fn files_that_the_user_made_or_edited_stay() {
    let desk = with_run("");
    let page = desk.read("run/report.html") + "<p>My remarks";
    let own = [
        ("run/tracks.tsv", "edited"),
        ("run/report.html", &page),
        ("run/structures.cif", "from elsewhere"),
        ("run/.lock", "mine"),
        ("run/.manychain-notes/todo", "mine"),
    ];
    own.iter().for_each(|(name, text)| desk.write(name, text));
    let said = desk.run("resume run --steps 300").stderr;
    assert!(
        said.contains("tracks-2.tsv") && said.contains("report-2.html"),
        "{said}"
    );
    assert!(desk.run("report run").stdout.contains("report-2.html"));
    desk.run(&format!(
        "{JOB} --steps 240 {STRUCTURES} -o run --overwrite"
    ));
    assert!(desk.read("run/structures-2.cif").starts_with("data_"));
    desk.run(&format!("{SCHOOLS} --draws 20 -o run --overwrite"));
    assert!(own.iter().all(|(name, text)| desk.read(name) == *text));
    assert!(!desk.path("run/tracks-2.tsv").exists());
}

/// The first command starts from format 1, which has no manifest.
fn additions_to_the_store_stay() {
    let desk = Desk::with("tests/fixtures/format-1");
    let array =
        |draws: usize| json!({"node_type": "array", "shape": [draws], "dimension_names": ["draw"]});
    let nodes = [
        ("predictions", json!({"node_type": "group"})),
        ("predictions/y", array(4)),
        ("posterior/outdated", array(4)),
    ];
    let root = || serde_json::from_str::<Value>(&desk.read("sample/draws.zarr/zarr.json")).unwrap();
    for (node, metadata) in &nodes {
        desk.write(
            &format!("sample/draws.zarr/{node}/zarr.json"),
            &metadata.to_string(),
        );
    }
    desk.write("sample/draws.zarr/predictions/y/c/0", "values");
    for line in [
        "resume sample --draws 8",
        "sample double_well.stan --draws 8 -o sample --overwrite",
    ] {
        desk.run(line);
        for (node, metadata) in &nodes {
            let text = desk.read(&format!("sample/draws.zarr/{node}/zarr.json"));
            assert_eq!(text, metadata.to_string());
            let listed = &root()["consolidated_metadata"]["metadata"][node];
            assert_eq!(listed == metadata, *node != "posterior/outdated", "{node}");
        }
        assert_eq!(desk.read("sample/draws.zarr/predictions/y/c/0"), "values");
    }
}

fn a_result_waits_for_a_name_that_the_user_has_taken() {
    let desk = with_run("");
    let old = desk.result("run");
    desk.write("run/draws.zarr/posterior/mu/zarr.json", "mine");
    let line = format!("{SCHOOLS} --seed 1 --draws 20 -o run --overwrite");
    let outcome = finished(&mut desk.command(&line));
    assert!(
        outcome.status == Some(1) && outcome.stderr.contains("posterior/mu is not"),
        "{outcome:?}"
    );
    desk.assert_same("run", &old, "with a name taken");
    let new = desk.result("run/unfinished");
    fs::rename(desk.path("run/draws.zarr/posterior/mu"), desk.path("mu")).unwrap();
    desk.run("resume run");
    desk.assert_same("run", &new, "with the name free");
}

fn read_only_runs_are_not_replaced() {
    let desk = with_run("");
    let path = desk.path("run/tracks.tsv");
    let mut permissions = path.metadata().unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(path, permissions).unwrap();
    for line in [
        &format!("{JOB} -o run --overwrite"),
        "resume run --steps 300",
    ] {
        desk.assert_refused(line, "tracks.tsv: this is read-only");
    }
    assert!(desk.run("resume run").stderr.contains("has ended"));
}

fn resume_makes_what_a_stop_left_out() {
    let desk = with_run(STRUCTURES);
    let structures = desk.read("run/structures.cif");
    fs::remove_file(desk.path("run/report.html")).unwrap();
    desk.run("resume run");
    assert!(desk.path("run/report.html").exists());

    for shard in 0..2 {
        let job = JOB.replace("--chains 32", "--chains 64");
        desk.run(&format!(
            "{job} --steps 240 {STRUCTURES} --shard {shard}/2 -o s{shard}"
        ));
    }
    desk.run("merge s0 s1 -o merged --max-time 1e-9");
    assert_eq!(
        read_summary(&desk.path("merged")).unwrap().stop,
        Stop::MaxTime
    );
    desk.run("resume merged");
    assert!(desk.read("merged/structures.cif") == structures);

    // These chains end long before the time is up, and the 3D stage long after.
    let mut limit = 0.25;
    let slow =
        format!("{JOB} --steps 240 --structures 2 --trajectories 1000000 -o slow --overwrite");
    while !read_summary(&desk.path("slow")).is_ok_and(|summary| summary.snapshots == 100) {
        drop(fs::remove_dir_all(desk.path("slow")));
        desk.run(&format!("{slow} --max-time {limit}"));
        limit *= 2.0;
    }
    assert_eq!(
        read_summary(&desk.path("slow")).unwrap().stop,
        Stop::MaxTime
    );
    let said = desk
        .run(&format!("resume slow --max-time {}", 2.0 * limit))
        .stderr;
    assert!(said.contains("Folding 2 structures"), "{said}");
}

/// This map has 10,000 bins, and takes many seconds.
fn a_signal_does_not_wait_for_a_large_map() {
    let desk = Desk::new();
    let line = "loops loops.bedpe --region chr1:1M-2M --beads 10000 --resolution 100 --extruders 2 \
                --chains 32 --cool-steps 1 --burn-in 1 --every 1 --steps 6 -q -o run";
    let mut command = desk.command(line);
    let mut child = command.stdout(std::process::Stdio::null()).spawn().unwrap();
    wait_for(&desk, &mut child, 0);
    send("TERM", &child);
    assert_eq!(child.wait().unwrap().code(), Some(130));
    let summary = read_summary(&desk.path("run")).unwrap();
    assert_eq!(summary.stop, Stop::Interrupted);
    assert!(desk.path("run/tracks.tsv").exists() && !desk.path("run/contacts.bg2.gz").exists());
}

fn a_copied_or_renamed_run_goes_on_by_itself() {
    let desk = with_run("");
    let old = desk.result("run");
    desk.run("resume run --steps 300 --max-time 1e-9");
    copy(&desk.path("run"), &desk.path("copy"));
    fs::rename(desk.path("run/unfinished"), desk.path("moved")).unwrap();
    desk.run("resume moved");
    // From within, as `-o .` is too.
    let within = finished(desk.command("resume .").current_dir(desk.path("copy")));
    assert_eq!(within.status, Some(0), "{within:?}");
    desk.assert_same("copy", &desk.result("moved"), "a copy");
    desk.assert_same("run", &old, "the original");
}

fn a_writer_on_another_machine_is_heeded_while_it_lives() {
    let desk = with_run("");
    let (heartbeat, has_ended) = (
        "run/.manychain/0123456789ab-1-1/heartbeat",
        AtomicBool::new(false),
    );
    desk.write("run/.manychain/0123456789ab-1-1/writer", "");
    desk.write(heartbeat, "");
    let outcome = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !has_ended.load(Ordering::Relaxed) {
                desk.write(heartbeat, "beat");
                std::thread::sleep(Duration::from_millis(50));
            }
        });
        let outcome = finished(&mut desk.command("resume run --steps 300"));
        has_ended.store(true, Ordering::Relaxed);
        outcome
    });
    assert!(
        outcome.status == Some(2) && outcome.stderr.contains("another process"),
        "{outcome:?}"
    );
    let file = File::options()
        .write(true)
        .open(desk.path(heartbeat))
        .unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(29))
        .unwrap();
    drop(file);
    desk.run("resume run --steps 300");
    assert!(!desk.path("run/.manychain").exists());
}

fn a_move_of_format_1_that_was_cut_off_is_completed() {
    let desk = Desk::with("tests/fixtures/format-1");
    let names = read_summary(&desk.path("loops")).unwrap().files;
    (names.iter()).for_each(|name| fs::remove_file(desk.path("loops").join(name)).unwrap());
    fs::rename(
        desk.path("loops/checkpoint"),
        desk.path("loops/.checkpoint-next"),
    )
    .unwrap();
    desk.run("resume loops");
    assert!(
        names
            .iter()
            .all(|name| desk.path("loops").join(name).exists())
    );
    assert!(!desk.path("loops/.checkpoint-next").exists());

    fs::rename(
        desk.path("spins/draws.zarr"),
        desk.path("spins/.draws-previous"),
    )
    .unwrap();
    desk.run("resume spins --draws 40");
    assert_eq!(read_summary(&desk.path("spins")).unwrap().format_version, 3);
}

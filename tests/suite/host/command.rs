//! The command line as a user meets it.

use super::folder::write;
use super::mock::Mock;
use crate::harness::{Finished, finished, manychain};
use manychain_host::store::{Destination, Input};
use std::fs;
use std::path::Path;
use tempfile::TempDir;

crate::tests![
    summary_reprints_the_json,
    a_long_table_is_cut_and_shows_the_worst,
    a_drifting_table_leads_with_the_final_mean,
    what_is_not_a_summary_is_refused,
    a_closed_pipe_is_no_failure,
    inputs_are_hashed_with_sha256,
];

fn stored(mock: &Mock) -> TempDir {
    let folder = TempDir::new().unwrap();
    write(&Destination::chosen(folder.path(), false).unwrap(), mock, 1).unwrap();
    folder
}

fn summary(run: &Path, flags: &[&str]) -> Finished {
    finished(manychain().arg("summary").arg(run).args(flags))
}

fn summary_reprints_the_json() {
    let run = stored(&Mock::ar1(3, 0.5));
    let text = fs::read_to_string(run.path().join("summary.json")).unwrap();
    assert_eq!(summary(run.path(), &["--json"]).stdout, text);
}

fn a_long_table_is_cut_and_shows_the_worst() {
    let mut mock = Mock::ar1(500, 0.0);
    mock.layout.quantities[0].kind = manychain::Kind::Real;
    let run = stored(&mock.valued(|site| match site.quantity {
        0 => 1.0,
        432 => site.noise + site.chain as f64,
        _ => site.noise,
    }));
    let table = summary(run.path(), &[]).stdout;
    let row = |name: &str| {
        let mut rows = table
            .lines()
            .map(|line| Vec::from_iter(line.split_whitespace()));
        rows.find(|cells| cells.first() == Some(&name)).unwrap()
    };
    assert!(table.lines().count() < 60, "{table}");
    assert_eq!(row("x[1]"), ["x[1]", "1", "constant"]);
    // The mean of 0, …, 31 is 15.5, and its standard error is 1.66.
    assert_eq!(row("x[433]")[1..3], ["15.5", "1.7"]);
    assert_eq!(row("Verdict:")[1], "not-converged");
    assert!(table.contains("40 of 500") && table.contains("disagree about x[433]"));
    let all = summary(run.path(), &["--all"]).stdout;
    assert_eq!(
        all.lines().filter(|line| line.starts_with("x[")).count(),
        500
    );
}

fn a_drifting_table_leads_with_the_final_mean() {
    let run = stored(&Mock::ar1(1, 0.0).valued(|site| site.noise + site.step as f64));
    let table = summary(run.path(), &[]).stdout;
    assert!(table.contains("final_mean  ± final_se"), "{table}");
    assert!(table.contains("Verdict: drifting. final_mean describes the ensemble at step 100."));
}

fn what_is_not_a_summary_is_refused() {
    let run = stored(&Mock::ar1(1, 0.0));
    let file = run.path().join("summary.json");
    let text = fs::read_to_string(&file).unwrap();
    let newer = text.replace(r#""format_version": 3"#, r#""format_version": 9"#);
    for (contents, cause) in [(&text[..500], "not the summary"), (&newer, "Upgrade")] {
        fs::write(&file, contents).unwrap();
        let Finished { status, stderr, .. } = summary(run.path(), &[]);
        assert_eq!(status, Some(2));
        assert!(
            stderr.contains("summary.json") && stderr.contains(cause),
            "{stderr}"
        );
    }
    assert_eq!(summary(&run.path().join("absent"), &[]).status, Some(2));
}

fn a_closed_pipe_is_no_failure() {
    let run = stored(&Mock::ar1(1, 0.0));
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let outcome = finished(manychain().arg("summary").arg(run.path()).stdout(writer));
    assert_eq!((outcome.status, outcome.stderr.as_str()), (Some(0), ""));
}

/// The first example of FIPS 180-2.
fn inputs_are_hashed_with_sha256() {
    assert_eq!(
        Input::new(Path::new("abc.txt"), b"abc").sha256,
        "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"
    );
}

//! `--config`, with TOML for any command and with LoopSage's INI files.

use super::command::{EXAMPLE, json};
use crate::harness::{Finished, finished, manychain};
use serde_json::json;

crate::tests![
    a_toml_file_sets_what_flags_do,
    the_command_line_wins,
    one_file_serves_several_commands,
    faults_name_the_file_and_key,
    a_loopsage_file_is_translated,
    the_example_runs,
];

const SHORT: &str =
    "input = 'loops.bedpe'\nregion = '1:1M-2M'\nbeads = 50\nsteps = 40\nchains = 32\nseed = 1\n";

/// Runs a command from a folder that holds `in/settings` and, beside it, the example's loops.
fn configured(command: &str, text: &str, flags: &str) -> Finished {
    let folder = tempfile::tempdir().unwrap();
    let inner = folder.path().join("in");
    std::fs::create_dir(&inner).unwrap();
    std::fs::write(inner.join("settings"), text).unwrap();
    std::fs::copy(EXAMPLE, inner.join("loops.bedpe")).unwrap();
    let words = format!("{command} --config in/settings --backend cpu --json {flags}");
    finished(
        manychain()
            .current_dir(&folder)
            .args(words.split_whitespace()),
    )
}

fn a_toml_file_sets_what_flags_do() {
    let text = format!("{SHORT}fold = -0.5\none_way = true\ncrossing = false\n[loops]\nbeads = 60");
    let from_file = json(&configured("loops", &text, ""));
    let flags = "in/loops.bedpe --region 1:1M-2M --beads 60 --steps 40 --chains 32 --seed 1 --fold -0.5 --one-way";
    let from_flags = json(&configured("loops", "", flags));
    assert_eq!(from_file["settings"]["one_way"], true);
    for field in ["settings", "quantities", "inputs"] {
        assert_eq!(from_file[field], from_flags[field]);
    }
}

fn the_command_line_wins() {
    let text = format!("{SHORT}anneal = '5:2'\ntrack = ['absent']");
    let signal = EXAMPLE.replace(".bedpe", "_signal.bw");
    let flags = format!("{EXAMPLE} --beads 70 --temperature 4 --track {signal}");
    let summary = json(&configured("loops", &text, &flags));
    assert_eq!(summary["settings"]["beads"], 70);
    assert_eq!(
        summary["settings"]["plan"]["temperature"],
        json!({"held": 4.0, "cooling": null})
    );
    assert_eq!(
        [&summary["inputs"][0]["path"], &summary["inputs"][1]["path"]],
        [EXAMPLE, &signal]
    );
}

fn one_file_serves_several_commands() {
    let text = "seed = 7\nchains = 32\n[loops]\nbeads = 50\n[spins]\nlattice = '4x4'\nsweeps = 100";
    let summary = json(&configured("spins", text, ""));
    assert_eq!([&summary["seed"], &summary["chains"]], [7, 32]);
}

fn faults_name_the_file_and_key() {
    for (line, said) in [
        ("extrudres = 5", "Did you mean `extruders`?"),
        ("extruders = 0", "extruders: expected a whole number from 1"),
        ("extruders = [1, 2]", "extruders: expected one value"),
        ("dynamics = 'fast'", "extrusion, equilibrium"),
        ("crossing = 'no'", "crossing: expected true or false"),
        ("fold = ", "line 7"),
    ] {
        let Finished { status, stderr, .. } = configured("loops", &format!("{SHORT}{line}"), "");
        assert!(
            status == Some(2) && stderr.contains("in/settings: ") && stderr.contains(said),
            "{stderr}"
        );
    }
}

fn a_loopsage_file_is_translated() {
    let text = "\u{feff}[Main]\r\n; a comment\r\nINTERACTION_FILE = in/loops.bedpe\r\nCHROM = chr1\r\n\
                REGION_START = 1000000\r\nREGION_END = 2000000\r\nN_BEADS = 60 ; beads\r\nN_LEF = 5\r\n\
                N_LEF2 = 0\r\nFOLDING_COEFF2 = 0.5\r\nLEF_TRACK_FILE =\r\n[monte_carlo]\r\nn_steps = 80\r\n\
                mc_step = 4\r\nburnin = 8\r\nt_init = 2.0\r\nlef_rw = False\r\nlef_drift = False\r\n\
                variable_sliding_step = True\r\nepi_coeff = 0.5\r\nn_epi_states = 4\r\nfriction = 0.1\r\n";
    let outcome = configured("loops", text, "--chains 32");
    assert!(
        outcome
            .stderr
            .contains("not honoured: friction, variable_sliding_step\n"),
        "{outcome:?}"
    );
    let settings = &json(&outcome)["settings"];
    let expected = json!({
        "region": "chr1:1000000-2000000", "beads": 60, "extruders": 5, "one_way": true, "potts": 0.5, "states": 4,
    });
    for (name, value) in expected.as_object().unwrap() {
        assert_eq!(&settings[name], value, "{name}");
    }
    assert_eq!(settings["plan"]["temperature"]["cooling"]["hot"], 2.0);
    assert_eq!(settings["plan"]["every"], 4);
}

fn the_example_runs() {
    let (folder, file) = (
        tempfile::tempdir().unwrap(),
        EXAMPLE.replace(".bedpe", ".toml"),
    );
    let flags = "--steps 100 --trajectories 20 --backend cpu --json".split(' ');
    let summary = json(&finished(
        manychain()
            .current_dir(&folder)
            .args(["loops", "--config", &file])
            .args(flags),
    ));
    assert_eq!(summary["structures"]["count"], 8);
    assert_eq!(summary["quantities"][5]["name"], "energy_tracks");
}

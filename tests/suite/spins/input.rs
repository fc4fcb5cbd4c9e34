//! The three file formats, and the flags.

use super::command::spins;
use manychain_base::Error;
use manychain_spins::{Format, Goal, InstanceFile, Vartype, parse};

crate::tests![
    each_format_keeps_its_conventions,
    files_as_people_save_them_read_alike,
    a_malformed_line_is_named,
    other_formats_are_refused_by_name,
    bad_flags_stop_before_any_work,
];

const GSET: &str = "4 3\n1 2 1\n2 3 -1\n1 3 2.5\n";
const COO: &str = "# vartype=SPIN\n0 0 0.5\n0 7 -1\n7 0 2\n7 30 1.5\n";
const QUBO: &str = "c a comment\np qubo 0 5 1 2\n1 1 -2\n0 1 3\n1 3 0.5\n";

fn read(text: &str) -> InstanceFile {
    parse("file", text, None, None).unwrap()
}

fn terms(file: &InstanceFile) -> Vec<(u32, u32, f64)> {
    (file
        .instance
        .terms
        .iter()
        .map(|term| (term.first, term.second, term.weight)))
    .collect()
}

fn each_format_keeps_its_conventions() {
    let graph = read(GSET);
    assert_eq!(
        (graph.format, graph.instance.goal),
        (Format::Gset, Goal::Cut)
    );
    assert_eq!(graph.instance.labels, [1, 2, 3, 4]);
    assert_eq!(terms(&graph), [(0, 1, 1.0), (1, 2, -1.0), (0, 2, 2.5)]);
    assert!(read("2 2\n1 2 1\n2 1 1").remarks[0].contains("such as 1 2"));

    let coo = read(COO);
    assert_eq!(coo.instance.labels, [0, 7, 30]);
    assert_eq!(
        terms(&coo),
        [(0, 0, 0.5), (0, 1, -1.0), (1, 0, 2.0), (1, 2, 1.5)]
    );
    assert!(coo.remarks.is_empty());
    let beyond_dimod = parse(
        "file",
        "0 1 1e-3\n1 2 1.\n2 3 4 # why",
        None,
        Some(Vartype::Binary),
    )
    .unwrap();
    assert_eq!(
        terms(&beyond_dimod),
        [(0, 1, 0.001), (1, 2, 1.0), (2, 3, 4.0)]
    );
    assert!(beyond_dimod.remarks[0].starts_with("Line 1 (and 2 more)"));

    let qubo = read(QUBO);
    assert_eq!(
        (qubo.instance.vartype, qubo.instance.labels.len()),
        (Vartype::Binary, 5)
    );
    assert_eq!(terms(&qubo), [(0, 1, 3.0), (1, 1, -2.0), (1, 3, 0.5)]);
    let repeated = read("p qubo unconstrained 2 0 2\n0 1 3\n0 1 4");
    assert_eq!(terms(&repeated), [(0, 1, 4.0)]);
    assert!(repeated.remarks[0].starts_with("Line 3 repeats"));
}

fn files_as_people_save_them_read_alike() {
    let changes: [fn(&str) -> String; 8] = [
        |text| text.replace('\n', " \r\n"),
        |text| text.replace('\n', "\r"),
        |text| text.replace(' ', "\t"),
        |text| text.replace(' ', ", ").replace("#,", "#"),
        |text| {
            text.replace(' ', ";")
                .replace("#;", "#")
                .replace('\n', ";;\n;;;\n")
        },
        |text| format!("\n# A title\n% and another\n\n{}", text.trim_end()),
        |text| text.to_uppercase(),
        |text| text.replace("\n1 ", "\n  1.000e+00   "),
    ];
    for text in [GSET, COO, QUBO] {
        for changed in changes.map(|change| change(text)) {
            assert_eq!(read(&changed).instance, read(text).instance, "{changed}");
        }
    }
}

fn a_malformed_line_is_named() {
    let cases = [
        ("", "empty"),
        ("0 1 1\n", "--vartype spin or --vartype binary"),
        (
            "# vartype=INTEGER\n0 1 1",
            "line 1: the vartype must be SPIN or BINARY",
        ),
        (
            "# vartype=SPIN\n# vartype=BINARY\n0 1 1",
            "line 2: an earlier line",
        ),
        ("# vartype=SPIN\n0 1\n", "line 2: expected three fields"),
        (
            "# vartype=SPIN\n0 1 1\n\n1 2 1,5\n",
            "line 4: the weight is `1,5`",
        ),
        ("# vartype=SPIN\n0 1 nan\n", "line 2: the weight is `nan`"),
        (
            "# vartype=SPIN\n0 1 1e999\n",
            "line 2: the weight is `1e999`",
        ),
        (
            "# vartype=SPIN\n0 -1 1\n",
            "line 2: a variable must be a whole number",
        ),
        (
            "# vartype=SPIN\n0 1.5 1\n",
            "line 2: a variable must be a whole number",
        ),
        (
            "# vartype=SPIN\n0 1 1\nc1 c2 1\n",
            "line 3: a variable must be a whole number",
        ),
        (
            "# vartype=SPIN\n0,1,1\n,2,1\n",
            "line 3: a variable must be a whole number",
        ),
        (
            "# vartype=SPIN\n0,1,1\n#REF!,2,1\n",
            "line 3: a variable must be",
        ),
        ("i j bias\n0 1 1\n", "begin it with #"),
        ("3 2\r\n1 2 1\r\n0 2 1\r\n", "line 3: there is no node 0"),
        (
            "3 2\n1 2 1\n2 2 1\n",
            "line 3: an edge joins node 2 to itself",
        ),
        (
            "3 2\n1 2 1\n",
            "line 1: the header gives 2 edges, and the file has 1",
        ),
        (
            "3 1\n1 2 1\n2 3 1\n",
            "line 3: the header, on line 1, gives 1 edges",
        ),
        ("99999999999 1\n1 2 1\n", "the limit is 16777216"),
        (
            "p qubo 0 3 0\n",
            "line 1: expected the header of a qbsolv file",
        ),
        (
            "p qubo 0 3 0 1\n2 1 1\n",
            "line 2: a coupler names its lower variable first",
        ),
        ("p qubo 0 3 0 1\n1 3 1\n", "line 2: there is no variable 3"),
        (
            "p qubo 0 3 1 1\n1 2 1\n",
            "line 1: the header gives 1 nodes and 1 couplers",
        ),
        ("DIMODBQM\x02\0", "dimod's binary format"),
        ("\x1f\u{8b}\x08\0", "not text"),
    ];
    for (text, expected) in cases {
        match parse("file", text, None, None) {
            Err(Error::Input(message)) => assert!(message.contains(expected), "{message}"),
            other => panic!("{text:?} gave {other:?}"),
        }
    }
}

fn other_formats_are_refused_by_name() {
    let entries = "3 3 4\n1 1 6\n2 1 -8\n2 2 -8\n3 2 1\n";
    let symmetric = format!("%%MatrixMarket matrix coordinate integer symmetric\n%\n{entries}");
    let declared = [
        (symmetric.as_str(), "a MatrixMarket file"),
        (
            "\n%%matrixmarket matrix array real general\n2 2\n1\n2\n3\n4",
            "a MatrixMarket file",
        ),
        (
            "{\"type\": \"BinaryQuadraticModel\", \"offset\": 10.0}",
            "JSON",
        ),
        (
            "\\ a model\nMinimize\n obj: - 1 a + [ 4 b * a ]/2\nEnd",
            "an LP file",
        ),
        (
            "# vartype=BINARY\na a -1\nb c -1\n",
            "numbers, and not names",
        ),
    ];
    let guessed = [
        (entries, "the sizes of a MatrixMarket file"),
        ("2 1 0\n1 3 4\n0 4 -5\n", "a dense matrix"),
        ("2 1 7\n0 3 4\n0 0 -5\n", "a dense matrix"),
        ("1 2 3 4\n2 1 0 0\n3 0 1 -1\n4 0 -1 1", "a dense matrix"),
    ];
    let read = |text, format| parse("file", text, format, Some(Vartype::Binary));
    let cases = (declared.iter().map(|case| (case, Some(Format::Coo))))
        .chain(declared.iter().chain(&guessed).map(|case| (case, None)));
    for (&(text, expected), format) in cases {
        let message = read(text, format).unwrap_err().to_string();
        assert!(message.contains(expected), "{message}");
    }
    let count = |text, format| read(text, format).unwrap().instance.terms.len();
    assert_eq!(count(entries, Some(Format::Coo)), 5);
    assert_eq!(count("0 0 1\n0 1 -2\n1 1 3\n", None), 3);
}

fn bad_flags_stop_before_any_work() {
    let cases = [
        (None, "", "or --lattice"),
        (None, "--lattice 32", "as in 32x32"),
        (None, "--lattice 1x8", "at least 2"),
        (None, "--lattice 99999x99999", "the limit is"),
        (None, "--lattice 4x4 --disorder-seed 1", "--couplings glass"),
        (None, "--lattice 4x4 --field nan", "--field"),
        (None, "--lattice 4x4 --sweeps 0", "from 1"),
        (Some(GSET), "--lattice 4x4", "cannot be used with"),
        (Some(GSET), "--format coo", "line 1: expected three fields"),
        (Some(GSET), "--target-ess 10", "is for sampling"),
        (Some(COO), "--vartype binary", "--vartype says binary"),
        (Some(COO), "--sweeps 18446744073709551615", "the limit"),
    ];
    for (problem, flags, expected) in cases {
        let finished = spins(problem, flags).finished;
        assert!(
            finished.status == Some(2) && finished.stderr.contains(expected),
            "{flags}: {finished:?}"
        );
    }
}

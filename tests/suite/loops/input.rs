//! BEDPE files and regions, as people save and type them.

use super::kernels::input_error;
use crate::harness::shared;
use manychain::loops::{Anchors, Loop, LoopFile, Region, parse_bedpe};

crate::tests![
    regions_are_read_as_people_type_them,
    the_form_of_a_file_does_not_matter,
    the_weight_column_is_found,
    an_unclear_weight_is_never_guessed,
    faults_name_the_file_and_line,
    an_empty_region_says_what_the_file_holds,
    profiles_follow_weights_and_directions,
    a_hiccups_list_is_weighted_by_its_counts: Shared,
];

const ROWS: [&str; 3] = [
    "chr1\t1000\t1200\tchr1\t5000\t5200",
    "chr1\t2000\t2200\tchr1\t100000\t100000",
    "chr2\t1000\t1200\tchr2\t5000\t5200",
];

fn read(text: &str, region: &str, weight_column: Option<usize>) -> manychain::Result<LoopFile> {
    parse_bedpe(
        "loops.bedpe".as_ref(),
        text.as_bytes(),
        &region.parse()?,
        weight_column,
    )
}

/// The three rows, each with more columns.
fn with_columns(header: &str, tails: [&str; 3]) -> String {
    let rows = ROWS
        .iter()
        .zip(tails)
        .map(|(row, tail)| format!("{row} {tail}\n"));
    format!("{header}\n{}", rows.collect::<String>()).replace(' ', "\t")
}

fn regions_are_read_as_people_type_them() {
    for text in [
        "chr22:26250000-27250000",
        " chr22:26,250,000 - 27,250,000 ",
        "22:26.25M-27.25M",
        "chr22:26.25–27.25 Mb",
        "chr22:26250kb..27250KB",
        "chr22:26250000-27.25M",
        "chr22 26250000 27250000",
    ] {
        let region: Region = text.parse().unwrap();
        assert_eq!(
            (region.start, region.end),
            (26_250_000, 27_250_000),
            "{text}"
        );
    }
    for text in [
        "",
        "chr22",
        ":1-2",
        "chr22:5",
        "chr22:1.5-9",
        "chr22:1,5M-9M",
        "chr1:0-1e99",
        "é:é-é",
    ] {
        assert!(
            input_error(text.parse::<Region>()).contains("not a region"),
            "{text}"
        );
    }
    for text in ["chr22:9-5", "chr22:5-5", "chr22:27-26M"] {
        assert!(
            input_error(text.parse::<Region>()).contains("end after"),
            "{text}"
        );
    }
}

fn the_form_of_a_file_does_not_matter() {
    let clean = with_columns("", ["3", "0.5", "9"]);
    let expected = LoopFile {
        loops: vec![
            Loop {
                anchors: [1100, 5100],
                weight: 3.0,
                reverse: None,
            },
            Loop {
                anchors: [2100, 100_000],
                weight: 0.5,
                reverse: None,
            },
        ],
        rows: 3,
        weight_column: Some(7),
    };
    let header = "chrom1\tstart1\tend1\tchrom2\tstart2\tend2\tcount";
    for text in [
        clean.clone(),
        clean.replace('\t', "   "),
        clean.replace('\t', ", ").replace("chr1", "\"chr1\""),
        clean.replace('\t', ";").replace('\n', ";;\r\n;;;;\r\n"),
        clean.replace('\n', "\r").replace("chr", ""),
        clean
            .replace("chr", "Chr")
            .replace("100000", "1e+05")
            .replace("5000", "5,000"),
        format!("\u{feff}{}", clean.trim()),
        format!("My loops\n\ntrack name=loops\n{header}{clean}# done 1 2 3\n{header}\n"),
    ] {
        assert_eq!(
            read(&text, "chr1:0-200k", None).unwrap(),
            expected,
            "{text}"
        );
    }
}

fn the_weight_column_is_found() {
    let juicer =
        "#chr1 x1 x2 chr2 y1 y2 name score strand1 strand2 color observed fdr\n# juicer_tools";
    for (header, tail, column, weight) in [
        ("", "", None, 1.0),
        ("", "loop", None, 1.0),
        ("", "loop 7", Some(8), 7.0),
        ("", "12 7 + -", Some(8), 7.0),
        ("", "loop . + -", None, 1.0),
        ("", "7 0.25 -1", Some(7), 7.0),
        ("chr1 s1 e1 chr2 s2 e2 name", "12", None, 1.0),
        (
            "chr1 s1 e1 chr2 s2 e2 p-value PET_count",
            "0.01 7",
            Some(8),
            7.0,
        ),
        (juicer, ". . . . 0,255,255 7 0.01", Some(12), 7.0),
    ] {
        let file = read(&with_columns(header, [tail; 3]), "1:0-9k", None).unwrap();
        assert_eq!(
            (file.weight_column, file.loops[0].weight),
            (column, weight),
            "{tail}"
        );
    }
    let directions = |header| {
        let text = with_columns(header, ["7 0.25 -1"; 3]);
        read(&text, "1:0-9k", None).unwrap().loops[0].reverse
    };
    assert_eq!(directions(""), Some([0.25, 0.5]));
    assert_eq!(directions("chr1 s1 e1 chr2 s2 e2 count pvalue FDR"), None);
}

fn an_unclear_weight_is_never_guessed() {
    let text = with_columns("", ["5 40"; 3]);
    assert!(input_error(read(&text, "1:0-9k", None)).contains("columns 7, 8 all hold numbers"));
    assert_eq!(
        read(&text, "1:0-9k", Some(8)).unwrap().loops[0].weight,
        40.0
    );
    assert_eq!(read(&text, "1:0-9k", Some(0)).unwrap().loops[0].weight, 1.0);
    assert!(input_error(read(&text, "1:0-9k", Some(9))).contains("column 9 is missing"));
    assert!(input_error(read(&text, "1:0-9k", Some(2))).contains("coordinate"));
}

fn faults_name_the_file_and_line() {
    let clean = with_columns("", ["3", "4", "5"]);
    for (text, expected) in [
        (
            with_columns("", ["3", "NA", "5"]),
            "line 3: column 7 is `NA`",
        ),
        (
            with_columns("", ["3", "-4", "5"]),
            "line 3: column 7 is `-4`",
        ),
        (with_columns("", ["3,5"; 3]), "line 2: column 7 is `3,5`"),
        (
            clean.replace("2200", "22OO"),
            "line 3: column 3 should be a position",
        ),
        (
            clean.replace("2200", "1999"),
            "line 3: an anchor starts at 2000",
        ),
        (
            format!("chr1\t5\t9{clean}"),
            "line 1: a loop needs six columns",
        ),
        (
            format!("{clean}the end"),
            "line 5: a loop needs six columns",
        ),
    ] {
        let message = input_error(read(&text, "1:0-200k", None));
        assert!(
            message.contains(&format!("loops.bedpe, {expected}")),
            "{message}"
        );
    }
    assert!(input_error(read("\u{1f}\0\0", "1:0-9k", None)).contains("not plain text"));
}

fn an_empty_region_says_what_the_file_holds() {
    let text = ROWS.join("\n");
    assert!(
        input_error(read(&text, "1:0-5200", None))
            .contains("has 2 on that chromosome, between 1000 and 100000")
    );
    assert!(input_error(read(&text, "X:0-9k", None)).contains("has loops on `chr1`, `chr2`"));
    assert!(input_error(read("", "X:0-9k", None)).contains("no row is a loop"));
}

fn profiles_follow_weights_and_directions() {
    let each = |anchors, weight| Loop {
        anchors,
        weight,
        reverse: Some([0.0, 1.0]),
    };
    let loops = [
        each([1105, 1309], 1.0),
        each([1100, 1300], 2.0),
        each([1600, 1800], 1.0),
        each([1450, 1459], 9.0),
    ];
    let anchors = Anchors::new(&loops, &"1:1000-2000".parse().unwrap(), 100).unwrap();
    assert_eq!((anchors.count, anchors.default_extruders()), (4, 2));
    let parameters = anchors.parameters(2, 1.0, 3.0).unwrap();
    assert_eq!(parameters.binding, -150.0);
    // A normal density with σ = 1.5, scaled so that the 100 beads have mean 1.
    let peak = 100.0 / (1.5 * std::f64::consts::TAU.sqrt());
    for (seen, expected) in [
        (parameters.left[10], 0.75 * peak),
        (parameters.left[63], 0.25 * peak * (-2f64).exp()),
        (parameters.right[80], 0.25 * peak),
        (
            parameters.left[30] + parameters.right[10] + parameters.left[45],
            0.0,
        ),
    ] {
        assert!((seen - expected).abs() < 1e-3, "{seen} {expected}");
    }
}

fn a_hiccups_list_is_weighted_by_its_counts() {
    let path = shared("reference/loops/gm12878_hiccups_motifs_hg19_chr22.txt");
    let file = read(
        &std::fs::read_to_string(path).unwrap(),
        "chr22:17M-21M",
        None,
    )
    .unwrap();
    assert_eq!(
        (file.rows, file.loops.len(), file.weight_column),
        (59, 11, Some(8))
    );
    assert_eq!(file.loops[0].weight, 197.0);
}

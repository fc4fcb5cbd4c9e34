//! Tables of loops as other tools lay them out, and what their headers say.

use super::input::select;
use super::kernels::input_error;
use manychain_loops::read::{Features, Selection};

crate::tests![
    coordinates_are_found_wherever_they_stand,
    names_outrank_values,
    peaks_follow_their_header,
    headers_among_the_rows_must_agree,
    dashes_are_no_directions,
    unsound_rows_matter_only_near_the_region,
    a_spoilt_row_is_no_title_or_comment,
];

const HEADER: &str = "chrom1 start1 end1 chrom2 start2 end2";
/// The starts of two intervals of 200 bp, and a weight.
const LOOPS: [[u64; 3]; 6] = [
    [1000, 5000, 9],
    [1500, 9000, 4],
    [5200, 8000, 12],
    [9200, 19000, 6],
    [16000, 17500, 3],
    [500, 19500, 5],
];

/// A row for each loop, on this pattern. `{i}` counts from 0 and `{n}` from 1.
fn rows(pattern: &str) -> String {
    let row = |(nth, [a, b, weight]): (u64, [u64; 3])| {
        let places = [("a", a), ("A", a + 200), ("b", b), ("B", b + 200)];
        let others = [("m", a + 100), ("M", b + 100), ("w", weight)];
        let values = places
            .into_iter()
            .chain(others)
            .chain([("i", nth), ("n", nth + 1)]);
        let pattern = pattern.replace("{loop}", "chr1 {a} {A} chr1 {b} {B}");
        values.fold(pattern + "\n", |row, (key, value)| {
            row.replace(&format!("{{{key}}}"), &value.to_string())
        })
    };
    (0..).zip(LOOPS).map(row).collect()
}

fn read_with(text: &str, weight_column: Option<usize>) -> manychain_base::Result<Features> {
    let selection = Selection {
        weight_column,
        ..Selection::default()
    };
    select(text.as_bytes(), "chr1:100-20000", &selection)
}

fn read(text: &str) -> Features {
    read_with(text, None).unwrap_or_else(|error| panic!("{error}\n{text}"))
}

/// The file holds exactly [`LOOPS`], without directions.
fn assert_loops(text: &str, weight_column: Option<usize>) -> Features {
    let file = read(text);
    let seen = (file.loops.iter()).map(|each| (each.anchors, each.weight, each.reverse));
    let expected = LOOPS.map(|[a, b, weight]| {
        let weight = weight_column.map_or(1.0, |_| weight as f64);
        ([a + 100, b + 100], weight, None)
    });
    assert_eq!(Vec::from_iter(seen), expected, "{text}");
    assert_eq!(file.weight_column, weight_column, "{text}");
    file
}

fn coordinates_are_found_wherever_they_stand() {
    for (header, pattern, column) in [
        (format!("\"\" {HEADER} count"), "{i} {loop} {w}", 8),
        (format!("{HEADER} count"), "\"{n}\" {loop} {w}", 8),
        (format!("{HEADER} count"), "{n} 1 {a} {A} 1 {b} {B} {w}", 8),
        ("\"\" 0 1 2 3 4 5 6".into(), "{i} {loop} {w}", 8),
        (String::new(), "{i} {loop} {w}", 8),
        (format!("id count {HEADER}"), "L{n} {w} {loop}", 2),
        (
            "chrA chrB startA startB endA endB PETs".into(),
            "chr1 chr1 {a} {b} {A} {B} {w}",
            7,
        ),
        (
            "chr start1 end1 start2 end2 score".into(),
            "chr1 {a} {A} {b} {B} {w}",
            6,
        ),
        (
            "chr1 fragmentMid1 chr2 fragmentMid2 contactCount p-value".into(),
            "1 {m} 1 {M} {w} 1e-9",
            5,
        ),
        (
            "start1 end1 chr2 start2 end2 score".into(),
            "{a} {A} chr1 {b} {B} {w}",
            6,
        ),
        ("chr start end chr start end count".into(), "{loop} {w}", 7),
        ("V1 V2 V3 V4 V5 V6 V7".into(), "{loop} {w}", 7),
        (format!("{HEADER} V7"), "{loop} {w}", 7),
    ] {
        let text = format!("{header}\n{}", rows(pattern));
        for separator in [" ", "\t", ",", ";"] {
            let text = text.replace(' ', separator);
            assert_loops(&text, Some(column));
            assert_eq!(read_with(&text, Some(column)).unwrap(), read(&text));
        }
    }
    let one_way = rows("chr1\t{a}\t{A}\tchr1:{b}-{B},{w}");
    let both_ways = rows("chr1 {a} {A} chr1:{b}-{B},{w} {n} +\nchr1 {b} {B} chr1:{a}-{A},{w} 9 -");
    assert_loops(&one_way, Some(4));
    assert_loops(&both_ways, Some(4));
    assert_loops(&rows("chr1:{a}-{A}\tchr1:{b}-{B}\t{w}"), Some(3));
    assert_loops(&rows("chr1,{a},{A}\tchr1,{b},{B}\t{w}"), Some(3));
    assert_eq!(
        read(&rows("chr1\t{a}\t{A}\tchr1:{a}-{A}\t{w}")).peaks.len(),
        6
    );
    let mistyped = format!(
        ",{}\n{}",
        HEADER.replace(' ', ","),
        rows("{i},1,{a},{A},1,x{b},{B}")
    );
    assert!(input_error(read_with(&mistyped, None)).contains("line 2: column 6 is `x5000`"));
}

fn names_outrank_values() {
    for (names, tail, column, unused) in [
        ("count p q", "{w} 0.001 0.9", Some(7), "8 (`p`), 9 (`q`)"),
        (
            "FDR DETECTION_SCALE",
            "0.01 1.9",
            None,
            "7 (`FDR`), 8 (`DETECTION_SCALE`)",
        ),
        ("exp_count n_reads", "2.5 {w}", Some(8), "7 (`exp_count`)"),
        (
            "count change side",
            "{w} + L",
            Some(7),
            "8 (`change`), 9 (`side`)",
        ),
        (
            "count strand1 strand2",
            "{w} 1 -1",
            Some(7),
            "8 (`strand1`), 9 (`strand2`)",
        ),
        ("name padj", "L{n} 0.2", None, "8 (`padj`)"),
    ] {
        let text = format!("{HEADER} {names}\n{}", rows(&format!("{{loop}} {tail}")));
        let file = assert_loops(&text, column);
        let account = file.describe(&"1:0-9".parse().unwrap());
        assert!(account.ends_with(unused), "{account}");
    }
    let reverse = |names| {
        let text = format!("{HEADER} {names}\n{}", rows("{loop} {w} 0.25 1"));
        read(&text).loops[0].reverse
    };
    assert_eq!(reverse("count prob1 prob2"), Some([0.25, 1.0]));
    assert_eq!(reverse("count forward1 forward2"), Some([0.75, 0.0]));
    let rivals = format!("{HEADER} count_a count_b\n{}", rows("{loop} {w} 2"));
    assert!(input_error(read_with(&rivals, None)).contains("7 (`count_a`), 8 (`count_b`)"));
    // Without a header, p-values would make every motif a forward one.
    let bare = rows("{loop} {w} 1e-{n} 0.0{n}");
    assert!(input_error(read_with(&bare, None)).contains("columns 7, 8, 9 all hold numbers"));
    assert_eq!(read_with(&bare, Some(7)).unwrap().loops[0].reverse, None);
}

fn peaks_follow_their_header() {
    for (header, pattern, column) in [
        (
            "chrom start end name score summit",
            "chr1 {a} {A} p {w} 99",
            5,
        ),
        ("name score seqnames start end", "p {w} chr1 {a} {A}", 2),
        ("# columns: chrom start end score", "chr1 {a} {A} {w}", 4),
        ("# start and end on the chromosome", "1 {a} {A} {w}", 4),
        (
            "# chr start end are counted from zero",
            "chr1 {a} {A} {w}",
            4,
        ),
        ("chrom start end score", "{n} 1 {a} {A} {w}", 5),
        (
            "chr start end count annotation geneChr geneStart geneEnd",
            "chr1 {a} {A} {w} intron chr1 {b} {B}",
            4,
        ),
    ] {
        let file = read(&format!("{header}\n{}", rows(pattern)));
        let seen = file.peaks.iter().map(|peak| (peak.span[0], peak.weight));
        let expected = LOOPS.map(|[a, _, weight]| (a + 100, weight as f64));
        assert_eq!(Vec::from_iter(seen), expected, "{header}");
        assert_eq!(file.weight_column, Some(column));
    }
}

fn headers_among_the_rows_must_agree() {
    let text = rows("{loop} 0.5 {w}");
    let (top, bottom) = text.split_at(text.find("chr1 9200").unwrap());
    let named = format!("{HEADER} p count\n");
    assert_loops(&format!("{top}{named}{bottom}"), Some(8));
    assert_loops(&format!("{text}{named}"), Some(8));
    assert_loops(
        &format!("#{named}{top}{}{bottom}", named.to_uppercase()),
        Some(8),
    );
    for other in [
        format!("{HEADER} count p"),
        format!("#{HEADER} count p"),
        "chrom1 chrom2 start1 start2 end1 end2 p count".to_owned(),
    ] {
        let message = input_error(read_with(&format!("{named}{top}{other}\n{bottom}"), None));
        assert!(
            message.contains("line 5: this header names other"),
            "{message}"
        );
    }
}

fn dashes_are_no_directions() {
    for tail in ["- {w} . .", "- {w}", "- {w} - -"] {
        assert_loops(&rows(&format!("{{loop}} {tail}")), Some(8));
    }
    let oriented = read(&rows("{loop} - {w} + -"));
    assert_eq!(oriented.direction_columns, [9, 10]);
    assert_eq!(oriented.loops[0].reverse, Some([0.0, 1.0]));
    assert_eq!(
        read(&rows("chr1 {a} {A} - {w} +")).peaks[0].reverse,
        Some(0.0)
    );
}

fn unsound_rows_matter_only_near_the_region() {
    let with = |row: &str| format!("{}{row} 1\n", rows("{loop} {w}"));
    for row in [
        "chr9 -4200 15000 chr9 30000 32000",
        "chr9 900 100 chr9 NA NA",
        "chr1 1000 1200 chrUn -1 -1",
        "chr1 -50 20 chr1 60 80",
        "chr1 90000 80000 chr1 95000 96000",
    ] {
        let account = assert_loops(&with(row), Some(7)).describe(&"1:0-9".parse().unwrap());
        assert!(account.ends_with("1, the first on line 7"), "{account}");
    }
    for row in [
        "chr1 -4200 15000 chr1 16000 17000",
        "7 chr1 1000 1200 chr1 5000",
    ] {
        assert!(input_error(read_with(&with(row), None)).contains("line 7: column 2"));
    }
}

fn a_spoilt_row_is_no_title_or_comment() {
    let sound = rows("chr1\t{a}\t{A}\tchr1\t{b}\t{B}");
    for (row, cause) in [
        (
            "chr1\t1.060.000\t1.062.000\tchr1\t1.210.000\t1.212.000",
            "column 2 is `1.060.000`",
        ),
        (
            "chr1\t1 000\t1 200\tchr1\t5 000\t5 200",
            "column 2 is `1 000`",
        ),
        (
            "#N/A\t1000\t1200\tchr1\t5000\t5200",
            "the row starts with a spreadsheet's error",
        ),
    ] {
        let message = input_error(read_with(&format!("{row}\n{sound}"), None));
        assert!(message.contains(&format!("line 1: {cause}")), "{message}");
    }
}

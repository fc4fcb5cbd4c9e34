//! The data reader, on files as CmdStan, R and Python write them.

use super::*;
use rand::SeedableRng;
use rand::rngs::Xoshiro256PlusPlus;

crate::tests![
    each_spelling_is_read,
    each_fault_names_the_variable,
    data_beyond_f32_needs_double,
    damaged_data_never_panics
];

/// The numbers of a variable `y`, which is declared as `ty`.
fn read(ty: &str, data: &str) -> Vec<f64> {
    let program = format!("data {{ {ty} y; }} generated quantities {{ {ty} copy = y; }}");
    reported(&compile(&program, data).model, &[], 0)[1].clone()
}

fn each_spelling_is_read() {
    let (inf, grid) = (f64::INFINITY, [11.0, 12.0, 13.0, 21.0, 22.0, 23.0]);
    let cases: [(&str, &str, &[f64]); 13] = [
        (
            "matrix[2, 3]",
            r#"{"y": [[11, 12, 13], [21, 22, 23]], "unused": ["a", null]}"#,
            &grid,
        ),
        (
            "matrix[2, 3]",
            "y <-\r\nstructure(c(11, 21, 12, 22, 13, 23), .Dim = 2:3)",
            &grid,
        ),
        (
            "array[3] int",
            "# note\n\"y\" <- c(1L, 2L, 3L)",
            &[1.0, 2.0, 3.0],
        ),
        ("matrix[0, 3]", r#"{"y": []}"#, &[]),
        ("matrix[2, 0]", r#"{"y": [[], []]}"#, &[]),
        ("vector[0]", "{}", &[]),
        ("vector[1]", r#"{"y": 42}"#, &[42.0]),
        ("int", r#"{"y": [3.0]}"#, &[3.0]),
        ("real", "\u{feff}{\r\n\"y\": 3000000000\r\n}\r\n", &[3e9]),
        ("array[2] int", r#"{"y": [true, false]}"#, &[1.0, 0.0]),
        ("vector[2]", r#"{"y": [Infinity, -Infinity]}"#, &[inf, -inf]),
        (
            "vector[3]",
            r#"{"y": ["Inf", "-Inf", "+infinity"]}"#,
            &[inf, -inf, inf],
        ),
        (
            "real",
            r#"{"y": 0.1234567890123456789}"#,
            &[0.123_456_789_012_345_68],
        ),
    ];
    for (ty, data, numbers) in cases {
        assert_eq!(read(ty, data), numbers, "{data}");
    }
    assert!(
        read("vector[2]", r#"{"y": [NaN, "NaN"]}"#)
            .iter()
            .all(|x| x.is_nan())
    );
}

fn each_fault_names_the_variable() {
    let deep = format!("{{\"y\": {}", "[".repeat(100_000));
    let cases = [
        (
            "array[1, 1] real",
            r#"{"y": []}"#,
            "`y` is an array of size [0], but is declared as an array of size [1, 1]",
        ),
        (
            "matrix[2, 2]",
            r#"{"y": [[1, 2], [3]]}"#,
            "`y[2]` is a list of 1, but should be a list of 2",
        ),
        ("vector[3]", r#"{"y": [1, null, 3]}"#, "`y[2]` is null"),
        ("vector[2]", "y <- c(1, NA)", "`y[2]` is NA"),
        ("int", r#"{"y": 3000000000}"#, "an `int` lies between"),
        (
            "array[2] int",
            r#"{"y": [1, 2.5]}"#,
            "`y[2]` is 2.5, but is declared `int`",
        ),
        (
            "array[2] int<lower=0>",
            r#"{"y": [1, -2]}"#,
            "`y[2]` is -2, but must be at least 0",
        ),
        ("simplex[2]", r#"{"y": [0.5, 0.6]}"#, "must sum to 1"),
        (
            "cov_matrix[2]",
            r#"{"y": [[1, 2], [2, 1]]}"#,
            "`y` is not positive definite",
        ),
        ("real", r#"{"Y": 1}"#, "the file has `Y`"),
        ("real", r#"{"y": 1, "y": 2}"#, "given twice"),
        ("real", r#"{"y": 1"#, "not valid JSON"),
        ("real", &deep, "levels of nesting"),
        ("real", "y <- 1:2000000000", "at most"),
    ];
    for (ty, data, cause) in cases {
        let message = refusal(&format!("data {{ {ty} y; }}"), data);
        assert!(
            message.contains(cause) && message.contains("data.json"),
            "{message}"
        );
    }
}

fn data_beyond_f32_needs_double() {
    let compiled = compile(
        "data { real y; } parameters { real m; } model { m ~ cauchy(y, 1); }",
        r#"{"y": 1e39}"#,
    );
    assert!(
        compiled
            .needs_double()
            .unwrap()
            .contains("beyond the range of f32")
    );
}

fn damaged_data_never_panics() {
    let program = "data { int<lower=0> n; matrix[n, 2] x; array[n] int g; } parameters { vector[2] b; } model { target += b[g] .* (x * b); }";
    let files = [
        r#"{"n": 3, "x": [[1, 2.5], [-3e2, "Inf"], [NaN, 0]], "g": [1, 2, 1]}"#,
        "n <- 3L\nx <- structure(c(1, 2.5, -3e2, Inf, 1:2), .Dim = c(3, 2))\ng <- c(1, 2, 1)\nz = integer(0)",
    ];
    let rounds = std::env::var("MANYCHAIN_FUZZ").map_or(3000, |text| text.parse().unwrap());
    let mut random = Xoshiro256PlusPlus::seed_from_u64(2);
    for file in files {
        let read = (0..rounds)
            .filter(|_| try_compile(program, &errors::damaged(file, &mut random)).is_ok());
        assert!((20..rounds).contains(&read.count()));
    }
}

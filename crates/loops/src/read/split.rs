//! Splits a line of a table into fields.

pub const MAX_COLUMNS: usize = 1000;

/// The sets of field separators, in the order in which they are tried.
pub const SEPARATORS: [&[char]; 4] = [&['\t'], &[';'], &[','], &[' ', '\t']];

/// How many intervals a row has.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Single,
    Paired,
}

impl Shape {
    /// The columns that hold chromosomes and positions.
    pub fn coordinates(self) -> usize {
        match self {
            Shape::Single => 3,
            Shape::Paired => 6,
        }
    }
}

pub fn split_at<'a>(line: &'a str, separators: &[char]) -> Vec<&'a str> {
    let mut quoted = false;
    let pieces = line.split(|c: char| {
        quoted ^= c == '"';
        !quoted && separators.contains(&c)
    });
    let runs_count_once = separators.contains(&' ');
    let mut fields: Vec<&str> = pieces
        .filter(|piece| !(runs_count_once && piece.is_empty()))
        .map(|piece| piece.trim().trim_matches('"'))
        .take(MAX_COLUMNS)
        .collect();
    while fields.pop_if(|field| field.is_empty()).is_some() {}
    fields
}

//! Works out which columns hold weights and motif directions, or refuses to guess.

use super::table::{Row, Shape, is_blank};

/// Header names for a weight, the most telling first.
const WEIGHT_NAMES: [&str; 14] = [
    "weight",
    "petcount",
    "petcounts",
    "pet",
    "pets",
    "count",
    "counts",
    "observed",
    "o",
    "signalvalue",
    "signal",
    "foldenrichment",
    "strength",
    "score",
];
/// Parts of header names for numbers that are neither weights nor motif directions.
const OTHER_NAMES: [&str; 9] = [
    "name", "id", "val", "fdr", "padj", "dist", "length", "color", "colour",
];

/// What the rows of the whole file hold in each column after the coordinates, so that the choice
/// does not depend on the region. Columns count from 0.
pub struct Columns {
    shape: Shape,
    pub header: Vec<String>,
    seen: Vec<Seen>,
    pub rows: usize,
}

/// How many rows had each kind of value in one column.
#[derive(Clone, Copy, Default)]
struct Seen {
    numbers: usize,
    positives: usize,
    /// −1, or from 0 to 1.
    probabilities: usize,
    /// The row's own number, as an identifier would be.
    serials: usize,
    /// A position within the row's own interval, as BED's thickStart is.
    within: usize,
    /// `+`, `-`, `.` or `*`.
    strands: usize,
    /// A symbol that can only mean a direction.
    directions: usize,
    /// `p`, in whose company `n` means negative. Among `L` and `R` it means none.
    positive_strands: usize,
    /// `n`, or no value.
    undecided: usize,
}

/// Where a file gives its motifs' directions: one column for each interval of a row.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Directions {
    pub columns: Vec<usize>,
    n_is_reverse: bool,
    /// Whether a number is the probability of a forward motif, and not of a reverse one.
    numbers_are_forward: bool,
}

fn is_probability(value: f64) -> bool {
    value == -1.0 || (0.0..=1.0).contains(&value)
}

fn is_reverse(symbol: &str) -> Option<bool> {
    let among = |words: &[&str]| words.iter().any(|word| symbol.eq_ignore_ascii_case(word));
    // A forward motif points right, into its loop.
    let forward = among(&["+", "p", "r", ">", "forward", "right", "plus"]);
    (forward || among(&["-", "−", "l", "<", "reverse", "left", "minus"])).then_some(!forward)
}

impl Directions {
    /// The probability that the motif of the row's `nth` interval is reversed.
    pub fn reverse(&self, row: &Row, nth: usize) -> Result<f64, String> {
        let expected = "a direction (+ or -, p or n, R or L), a probability, or -1";
        row.read(self.columns[nth], expected, |field| {
            match (is_reverse(field), field.parse::<f64>()) {
                (Some(reverse), _) => Some(reverse.into()),
                _ if field.eq_ignore_ascii_case("n") && self.n_is_reverse => Some(1.0),
                _ if field.eq_ignore_ascii_case("n") || is_blank(field) => Some(0.5),
                (_, Ok(-1.0)) => Some(0.5),
                (_, Ok(chance @ 0.0..=1.0)) if self.numbers_are_forward => Some(1.0 - chance),
                (_, Ok(chance @ 0.0..=1.0)) => Some(chance),
                _ => None,
            }
        })
    }
}

impl Columns {
    pub fn new(shape: Shape) -> Columns {
        Columns {
            shape,
            header: Vec::new(),
            seen: Vec::new(),
            rows: 0,
        }
    }

    pub fn observe(&mut self, fields: &[&str], [low, high]: [u64; 2]) {
        self.rows += 1;
        if self.seen.len() < fields.len() {
            self.seen.resize(fields.len(), Seen::default());
        }
        let columns = self.seen.iter_mut().zip(fields);
        for (seen, field) in columns.skip(self.shape.coordinates()) {
            // A decimal comma counts, so that such a weight is refused and not taken for a name.
            let value = (field
                .parse()
                .or_else(|_| field.replacen(',', ".", 1).parse()))
            .ok();
            if let Some(value) = value.filter(|value: &f64| value.is_finite()) {
                seen.numbers += 1;
                seen.positives += usize::from(value > 0.0);
                seen.probabilities += usize::from(is_probability(value));
                seen.serials += usize::from(value == self.rows as f64);
                seen.within += usize::from((low as f64..=high as f64).contains(&value));
            } else {
                seen.strands += usize::from(matches!(*field, "+" | "-" | "." | "*"));
                seen.directions += usize::from(is_reverse(field).is_some());
                seen.positive_strands += usize::from(field.eq_ignore_ascii_case("p"));
                seen.undecided += usize::from(is_blank(field) || field.eq_ignore_ascii_case("n"));
            }
        }
    }

    pub fn directions_in(&self, columns: Vec<usize>) -> Directions {
        let has_p = |&column: &usize| self.seen(column).positive_strands > 0;
        Directions {
            n_is_reverse: columns.iter().any(has_p),
            numbers_are_forward: self.is_narrow_peak(),
            columns,
        }
    }

    /// The columns of directions, which may be none, or why the user must choose.
    pub fn directions(&self) -> Result<Directions, String> {
        let has_symbols = |&column: &usize| {
            let seen = self.seen(column);
            // HiCCUPS lists in which all loops converge have only `n` in their second column.
            (seen.directions > 0 && self.mostly(seen.directions + seen.undecided))
                || self.title(column).starts_with("orientation")
        };
        let mut columns: Vec<usize> = (0..self.seen.len()).filter(has_symbols).collect();
        let is_motif = |column: &usize| {
            (["orient", "motif", "ctcf"].iter()).any(|part| self.title(*column).contains(part))
        };
        if columns.iter().any(is_motif) {
            columns.retain(is_motif);
        }
        let are_chances = |columns: &[usize]| {
            columns.iter().all(|&column| {
                let seen = self.seen(column);
                seen.probabilities == seen.numbers && self.is_plausible(column)
            })
        };
        let width = self.seen.len();
        let by_convention = match self.shape {
            Shape::Paired if width == 9 && self.is_plausible(6) => vec![7, 8],
            Shape::Single if self.is_narrow_peak() => vec![if width == 11 { 10 } else { 5 }],
            Shape::Single if width == 7 => vec![6],
            _ => Vec::new(),
        };
        if !by_convention.is_empty() && are_chances(&by_convention) {
            columns = by_convention;
        }
        if columns.is_empty() || 3 * columns.len() == self.shape.coordinates() {
            return Ok(self.directions_in(columns));
        }
        Err(format!(
            "directions stand in {}, and a row needs one for each of its intervals. Name the \
             columns with --direction-columns, or give --direction-columns 0 to use none",
            listed(&columns)
        ))
    }

    /// The column of weights, if there is one, or why the user must choose.
    pub fn weights(&self, directions: &Directions) -> Result<Option<usize>, String> {
        let plausible: Vec<usize> = (0..self.seen.len())
            .filter(|column| self.is_plausible(*column) && !directions.columns.contains(column))
            .collect();
        let named = |name: &&str| {
            (0..self.seen.len())
                .find(|&column| self.title(column) == *name && self.seen(column).positives > 0)
        };
        let is_standard = self.mostly(self.seen(8).strands) && self.mostly(self.seen(9).strands);
        // Files with nothing to say in a compulsory column of scores fill it with 0 or −1.
        let is_filled = |column: &usize| self.seen(*column).positives > 0;
        let among = |column| Some(column).filter(|column| plausible.contains(column));
        Ok(
            match (
                WEIGHT_NAMES.iter().find_map(named),
                self.shape,
                &plausible[..],
            ) {
                (Some(column), ..) => Some(column),
                (_, Shape::Single, _) if self.is_narrow_peak() => {
                    [6, 4].into_iter().find(is_filled)
                }
                (_, Shape::Single, _) if self.seen.len() > 4 && among(3).is_none() => {
                    among(4).filter(is_filled)
                }
                (_, Shape::Single, _) if self.mostly(self.seen(5).strands) => {
                    among(4).filter(is_filled)
                }
                (_, Shape::Paired, _) if is_standard && among(7).is_some() => {
                    Some(7).filter(is_filled)
                }
                (_, _, []) => None,
                (_, _, &[column]) => Some(column),
                (_, _, several) => {
                    return Err(format!(
                        "{} all hold numbers, and no header says which is the weight. Name it with \
                     --weight-column, or give --weight-column 0 for equal weights",
                        listed(several)
                    ));
                }
            },
        )
    }

    /// narrowPeak and broadPeak have a signal, a p-value and a q-value after BED's six columns.
    pub fn is_narrow_peak(&self) -> bool {
        self.shape == Shape::Single
            && (6..9).all(|column| self.mostly(self.seen(column).numbers))
            && self.seen(6).within < self.rows
    }

    pub fn width(&self) -> usize {
        self.seen.len()
    }

    fn seen(&self, column: usize) -> Seen {
        self.seen.get(column).copied().unwrap_or_default()
    }

    fn mostly(&self, count: usize) -> bool {
        2 * count > self.rows
    }

    fn title(&self, column: usize) -> &str {
        self.header.get(column).map_or("", String::as_str)
    }

    /// Whether the column holds numbers that are not known to be something else.
    fn is_plausible(&self, column: usize) -> bool {
        let numbers_the_rows = self.rows >= 5 && self.seen(column).serials == self.rows;
        self.seen(column).numbers > 0
            && !numbers_the_rows
            && !(OTHER_NAMES.iter()).any(|part| self.title(column).contains(part))
    }
}

/// "column 7" or "columns 7, 8", counted from 1.
pub fn listed(columns: &[usize]) -> String {
    let numbers = columns
        .iter()
        .take(12)
        .map(|column| (column + 1).to_string());
    let plural = if columns.len() == 1 { "" } else { "s" };
    format!("column{plural} {}", Vec::from_iter(numbers).join(", "))
}

//! Works out which columns hold weights and motif directions, or refuses to guess.
//!
//! A named column is classified by its name. Only unnamed ones are classified by value and
//! position.

use super::header::plain;
use super::layout::{Format, Layout};
use super::split::Shape;
use super::table::{Row, abridged, is_blank, quoted};
use std::fmt::Display;

/// Header names for a weight, in order of priority.
const WEIGHT_NAMES: [&str; 17] = [
    "weight",
    "petcount",
    "petcounts",
    "pet",
    "pets",
    "count",
    "counts",
    "observed",
    "o",
    "cc",
    "iab",
    "signalvalue",
    "signal",
    "foldenrichment",
    "strength",
    "score",
    "value",
];
/// Parts of longer names for a weight, such as `contactCount`.
const WEIGHT_WORDS: [&str; 13] = [
    "weight",
    "count",
    "pets",
    "reads",
    "tags",
    "contacts",
    "obs",
    "freq",
    "signal",
    "strength",
    "intensity",
    "enrich",
    "score",
];
/// Parts of names for numbers that derive from a weight, or describe something else.
const OTHER_WORDS: [&str; 11] = [
    "pval", "qval", "fdr", "padj", "exp", "log", "zscore", "dist", "length", "motif", "name",
];
/// Parts of names for a motif's direction. The first three outrank the others.
const DIRECTION_WORDS: [&str; 8] = [
    "orient", "motif", "ctcf", "strand", "dir", "prob", "reverse", "forward",
];
/// With fewer rows, a pattern in a column's values may be chance.
const MIN_ROWS_FOR_PATTERN: usize = 5;

/// Statistics of each column after the coordinates. They cover the whole file, so that the choice
/// does not depend on the region. Columns are indexed as in [`Layout::fields`].
pub struct Columns<'a> {
    layout: &'a Layout,
    shape: Shape,
    /// As the header spells them, and in plain form.
    names: Vec<(&'a str, String)>,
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
    /// Strictly between 0 and 1.
    fractions: usize,
    /// From 0 to ½, as the p-values of called loops are.
    low: usize,
    /// The row's own number, as an identifier would be.
    serials: usize,
    /// A position within the row's own interval, as BED's thickStart is.
    within: usize,
    /// `+`, `-`, `.` or `*`.
    strands: usize,
    /// A symbol that can only mean a direction.
    directions: usize,
    /// `-`, which also stands for no value.
    dashes: usize,
    /// `p`. In a file that has it, `n` means negative. Among `L` and `R`, `n` means none.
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

impl<'a> Columns<'a> {
    pub fn new(layout: &'a Layout) -> Columns<'a> {
        Columns {
            layout,
            shape: layout.shape,
            names: Vec::new(),
            seen: Vec::new(),
            rows: 0,
        }
    }

    pub fn name(&mut self, names: Vec<&'a str>) {
        self.names = names.into_iter().map(|name| (name, plain(name))).collect();
    }

    pub fn observe(&mut self, fields: &[&str], [low, high]: [u64; 2]) {
        self.rows += 1;
        if self.seen.len() < fields.len() {
            self.seen.resize(fields.len(), Seen::default());
        }
        let columns = self.seen.iter_mut().zip(fields);
        for (seen, field) in columns.skip(self.shape.coordinates()) {
            // A decimal comma counts, so that such a weight is refused and not taken for a name.
            let with_point = |_| field.replacen(',', ".", 1).parse();
            let value = field.parse().or_else(with_point).ok();
            if let Some(value) = value.filter(|value: &f64| value.is_finite()) {
                seen.numbers += 1;
                seen.positives += usize::from(value > 0.0);
                seen.probabilities += usize::from(is_probability(value));
                seen.fractions += usize::from(value > 0.0 && value < 1.0);
                seen.low += usize::from((0.0..=0.5).contains(&value));
                seen.serials += usize::from(value == self.rows as f64);
                seen.within += usize::from((low as f64..=high as f64).contains(&value));
            } else {
                seen.strands += usize::from(matches!(*field, "+" | "-" | "." | "*"));
                seen.directions += usize::from(is_reverse(field).is_some());
                seen.dashes += usize::from(*field == "-");
                seen.positive_strands += usize::from(field.eq_ignore_ascii_case("p"));
                seen.undecided += usize::from(is_blank(field) || field.eq_ignore_ascii_case("n"));
            }
        }
    }

    pub fn directions_in(&self, columns: Vec<usize>) -> Directions {
        let has_p = |&column: &usize| self.seen(column).positive_strands > 0;
        let says = |word| columns.iter().any(|&at| self.is_called(at, &[word]));
        Directions {
            n_is_reverse: columns.iter().any(has_p),
            numbers_are_forward: says("forward") || (self.is_narrow_peak() && !says("reverse")),
            columns,
        }
    }

    /// The columns of directions, which may be none, or why the user must choose.
    pub fn directions(&self) -> Result<Directions, String> {
        let columns = match self.layout.format {
            // Its last column tells on which side the other anchor lies.
            Format::LongRange => Vec::new(),
            _ => self.probabilities().unwrap_or_else(|| self.symbols()),
        };
        if columns.is_empty() || 3 * columns.len() == self.shape.coordinates() {
            return Ok(self.directions_in(columns));
        }
        Err(format!(
            "directions stand in {}, and a row needs one for each of its intervals. Name the \
             columns with --direction-columns, or give --direction-columns 0 to use none",
            listed(&self.in_file(&columns))
        ))
    }

    /// The columns that give directions as symbols.
    fn symbols(&self) -> Vec<usize> {
        let has_symbols = |&column: &usize| {
            let seen = self.seen(column);
            // HiCCUPS lists in which all loops converge have only `n` in their second column.
            self.title(column).starts_with("orientation")
                || (seen.directions > 0
                    && self.mostly(seen.directions + seen.undecided)
                    && self.may_be_direction(column))
        };
        let mut columns: Vec<usize> = (0..self.width()).filter(has_symbols).collect();
        let is_motif = |column: &usize| self.is_called(*column, &DIRECTION_WORDS[..3]);
        if columns.iter().any(is_motif) {
            columns.retain(is_motif);
        }
        let is_dashes = |column: &usize| {
            let seen = self.seen(*column);
            self.title(*column).is_empty() && seen.dashes == seen.directions
        };
        // The first column after the coordinates is BED's and BEDPE's name.
        let name = self.shape.coordinates();
        if is_dashes(&name) && !(self.shape == Shape::Paired && columns.contains(&(name + 1))) {
            columns.retain(|&column| column != name);
        }
        // Two columns of only dashes are missing values: no list of loops has only reverse motifs.
        let is_telling = columns.len() != 2 || self.rows >= MIN_ROWS_FOR_PATTERN;
        if self.shape == Shape::Paired && is_telling && columns.iter().all(is_dashes) {
            columns.clear();
        }
        columns
    }

    /// The columns in which LoopSage keeps probabilities, if they hold such.
    fn probabilities(&self) -> Option<Vec<usize>> {
        let width = self.width();
        let columns = match self.shape {
            Shape::Paired if width == 9 && self.has_numbers(6) => vec![7, 8],
            Shape::Single if self.is_narrow_peak() => vec![if width == 11 { 10 } else { 5 }],
            Shape::Single if width == 7 => vec![6],
            _ => return None,
        };
        let has_chances = |&column: &usize| {
            let seen = self.seen(column);
            // Some tools write strands as 1 and −1.
            let is_signed = self.is_called(column, &["strand"]) && seen.fractions == 0;
            seen.probabilities == seen.numbers
                && self.has_numbers(column)
                && self.may_be_direction(column)
                && !is_signed
        };
        let has_p_values = |&column: &usize| {
            let seen = self.seen(column);
            self.title(column).is_empty()
                && self.rows >= MIN_ROWS_FOR_PATTERN
                && seen.low == seen.numbers
                && self.mostly(seen.fractions)
        };
        (columns.iter().all(has_chances) && !columns.iter().all(has_p_values)).then_some(columns)
    }

    /// The column of weights, if there is one, or why the user must choose.
    pub fn weights(&self, directions: &Directions) -> Result<Option<usize>, String> {
        // Files fill an unused but compulsory column of scores with 0 or −1.
        let is_filled = |column: &usize| self.seen(*column).positives > 0;
        let free = || (0..self.width()).filter(|column| !directions.columns.contains(column));
        let named = |name: &&str| free().find(|at| self.title(*at) == *name && is_filled(at));
        if let Some(column) = WEIGHT_NAMES.iter().find_map(named) {
            return Ok(Some(column));
        }
        let is_like_weight = |column: &usize| {
            is_filled(column)
                && self.is_called(*column, &WEIGHT_WORDS)
                && !self.is_called(*column, &OTHER_WORDS)
        };
        let mut candidates = Vec::from_iter(free().filter(is_like_weight));
        if candidates.is_empty() {
            let is_open = |&at: &usize| self.title(at).is_empty() && self.has_numbers(at);
            candidates.extend(free().filter(is_open));
            if let Some(places) = self.default_weights(&candidates) {
                let is_usable = |column: &usize| is_filled(column) && candidates.contains(column);
                return Ok(places.iter().copied().find(is_usable));
            }
        }
        match candidates[..] {
            [] => Ok(None),
            [column] => Ok(Some(column)),
            _ => Err(format!(
                "{} all hold numbers, and no header says which is the weight. Name it with \
                 --weight-column, or give --weight-column 0 for equal weights",
                listed(&self.described(&candidates))
            )),
        }
    }

    /// Where a file keeps its weights, if it is of a known format. `numeric` are the columns that
    /// hold numbers.
    fn default_weights(&self, numeric: &[usize]) -> Option<&'static [usize]> {
        let has_strands = |column: usize| self.mostly(self.seen(column).strands);
        match self.shape {
            _ if self.layout.format == Format::LongRange => Some(&[6]),
            Shape::Single if self.is_narrow_peak() => Some(&[6, 4]),
            Shape::Single if self.width() > 4 && !numeric.contains(&3) => Some(&[4]),
            Shape::Single if has_strands(5) => Some(&[4]),
            Shape::Paired if has_strands(8) && has_strands(9) && numeric.contains(&7) => Some(&[7]),
            _ => None,
        }
    }

    /// The other columns that hold numbers or directions.
    pub fn unused(&self, weights: Option<usize>, directions: &Directions) -> Vec<String> {
        let is_unused = |column: &usize| {
            let seen = self.seen(*column);
            (seen.numbers > 0 || self.mostly(seen.directions))
                && weights != Some(*column)
                && !directions.columns.contains(column)
        };
        self.described(&Vec::from_iter((0..self.width()).filter(is_unused)))
    }

    /// The columns' numbers in the file, counted from 1.
    pub fn in_file(&self, columns: &[usize]) -> Vec<usize> {
        (columns.iter().map(|&column| self.layout.column_of(column))).collect()
    }

    /// Each column's number in the file, and its name if it has one.
    fn described(&self, columns: &[usize]) -> Vec<String> {
        let describe = |(&column, number): (&usize, usize)| match self.names.get(column) {
            Some((name, _)) if !name.is_empty() => format!("{number} ({})", quoted(name)),
            _ => number.to_string(),
        };
        (columns.iter().zip(self.in_file(columns)).map(describe)).collect()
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
        self.names.get(column).map_or("", |(_, plain)| plain)
    }

    fn is_called(&self, column: usize, words: &[&str]) -> bool {
        words.iter().any(|word| self.title(column).contains(word))
    }

    fn may_be_direction(&self, column: usize) -> bool {
        self.title(column).is_empty()
            || (self.is_called(column, &DIRECTION_WORDS)
                && !self.is_called(column, &["score", "val"]))
    }

    /// Whether the column holds numbers that are not just row numbers.
    fn has_numbers(&self, column: usize) -> bool {
        let seen = self.seen(column);
        seen.numbers > 0 && !(self.rows >= MIN_ROWS_FOR_PATTERN && seen.serials == self.rows)
    }
}

/// "column 7" or "columns 7, 8".
pub fn listed(columns: &[impl Display]) -> String {
    let plural = if columns.len() == 1 { "" } else { "s" };
    format!("column{plural} {}", abridged(columns.iter()))
}

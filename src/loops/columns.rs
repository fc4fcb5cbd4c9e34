//! Works out what the columns after a BEDPE file's six coordinates mean, or refuses to guess.

/// The columns that hold chromosomes and positions.
pub const COORDINATES: usize = 6;

/// Header names for a weight, the most telling first.
const WEIGHT_NAMES: [&str; 11] = [
    "weight",
    "petcount",
    "petcounts",
    "pet",
    "pets",
    "count",
    "counts",
    "observed",
    "o",
    "strength",
    "score",
];
/// Parts of header names for numbers that are neither weights nor motif directions.
const OTHER_NAMES: [&str; 9] = [
    "name", "id", "val", "fdr", "padj", "dist", "length", "color", "colour",
];

/// What the rows of the whole file hold in each later column, so that the choice does not
/// depend on the region.
#[derive(Default)]
pub struct Columns {
    header: Vec<String>,
    seen: Vec<Seen>,
    rows: u64,
}

/// How many rows had each kind of value in one column.
#[derive(Clone, Copy, Default)]
struct Seen {
    numbers: u64,
    /// −1, or from 0 to 1.
    probabilities: u64,
    strands: u64,
    /// The row's own number, as an identifier would be.
    serials: u64,
}

/// The columns to read, counted from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Choice {
    Unweighted,
    Weight(usize),
    /// LoopSage's form: a weight, then each anchor's probability of a reverse motif.
    WeightAndMotifs,
}

pub fn is_probability(value: f64) -> bool {
    value == -1.0 || (0.0..=1.0).contains(&value)
}

/// A decimal comma counts, so that such a weight is refused and not taken for a name.
fn looks_numeric(field: &str) -> bool {
    field
        .replacen(',', ".", 1)
        .parse::<f64>()
        .is_ok_and(f64::is_finite)
}

impl Columns {
    pub fn name(&mut self, header: &[&str]) {
        let plain = |name: &&str| {
            name.to_lowercase()
                .replace(|c: char| !c.is_alphanumeric(), "")
        };
        self.header = header.iter().map(plain).collect();
    }

    pub fn observe(&mut self, fields: &[&str]) {
        self.rows += 1;
        if self.seen.len() < fields.len() {
            self.seen.resize(fields.len(), Seen::default());
        }
        for (seen, field) in self.seen.iter_mut().zip(fields).skip(COORDINATES) {
            let value = field.parse::<f64>().ok();
            seen.numbers += u64::from(value.is_some_and(f64::is_finite) || looks_numeric(field));
            seen.probabilities += u64::from(value.is_some_and(is_probability));
            seen.strands += u64::from(matches!(*field, "+" | "-" | "." | "*"));
            seen.serials += u64::from(value == Some(self.rows as f64));
        }
    }

    /// The columns to read, or why the user must choose.
    pub fn choose(&self) -> Result<Choice, String> {
        let numeric: Vec<usize> = (COORDINATES..self.seen.len())
            .filter(|&column| self.seen[column].numbers > 0)
            .collect();
        let named = |name: &&str| numeric.iter().find(|&&column| self.title(column) == *name);
        let by_name = WEIGHT_NAMES.iter().find_map(named).copied();
        let plausible: Vec<usize> = (numeric.iter().copied())
            .filter(|&column| !self.is_something_else(column))
            .collect();
        let mostly = |count: u64| 2 * count > self.rows;
        let has_motifs = self.seen.len() == 9
            && plausible == [6, 7, 8]
            && (self.seen[7..].iter()).all(|seen| seen.probabilities == seen.numbers);
        let is_standard = (self.seen.get(8..10))
            .is_some_and(|strands| strands.iter().all(|seen| mostly(seen.strands)));
        match (by_name, &plausible[..]) {
            (None | Some(6), _) if has_motifs => Ok(Choice::WeightAndMotifs),
            (Some(column), _) => Ok(Choice::Weight(column)),
            _ if is_standard && plausible.contains(&7) => Ok(Choice::Weight(7)),
            (_, []) => Ok(Choice::Unweighted),
            (_, &[column]) => Ok(Choice::Weight(column)),
            (_, several) => {
                let listed = several
                    .iter()
                    .take(12)
                    .map(|column| (column + 1).to_string());
                Err(format!(
                    "columns {} all hold numbers, and no header says which is the weight. Name \
                     it with --weight-column, or give --weight-column 0 for equal weights",
                    listed.collect::<Vec<_>>().join(", ")
                ))
            }
        }
    }

    /// The column's name in the header, in lower case and without punctuation.
    fn title(&self, column: usize) -> &str {
        self.header.get(column).map_or("", String::as_str)
    }

    fn is_something_else(&self, column: usize) -> bool {
        let numbers_the_rows = self.rows >= 5 && self.seen[column].serials == self.rows;
        numbers_the_rows
            || OTHER_NAMES
                .iter()
                .any(|part| self.title(column).contains(part))
    }
}

//! Reads the loops of one region from a BEDPE file.

use super::columns::{COORDINATES, Choice, Columns, is_probability};
use super::region::{Region, position, same_chromosome};
use crate::Error;
use std::collections::BTreeMap;
use std::path::Path;

const MOST_COLUMNS: usize = 1000;
/// The columns that hold the start and end of both anchors.
const POSITIONS: [usize; 4] = [1, 2, 4, 5];

/// One row of the file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Loop {
    /// The midpoints of its two intervals.
    pub anchors: [u64; 2],
    pub weight: f64,
    /// Each anchor's probability of a reverse motif, if the file gives directions.
    pub reverse: Option<[f64; 2]>,
}

/// What a file holds for one region.
#[derive(Clone, Debug, PartialEq)]
pub struct LoopFile {
    /// The rows that lie wholly in the region. There is at least one.
    pub loops: Vec<Loop>,
    pub rows: usize,
    /// The column that gave the weights, counted from 1. Without one, every weight is 1.
    pub weight_column: Option<usize>,
}

impl LoopFile {
    pub fn has_directions(&self) -> bool {
        self.loops.iter().any(|each| each.reverse.is_some())
    }

    /// Says in one line how the file was read.
    pub fn account(&self, region: &Region) -> String {
        let weights = match self.weight_column {
            Some(column) => format!("weights from column {column}"),
            None => "no weight column, so equal weights".to_owned(),
        };
        let directions = match self.has_directions() {
            true => "reverse-motif probabilities from columns 8 and 9",
            false => "no motif directions",
        };
        let (inside, rows) = (self.loops.len(), self.rows);
        format!("{inside} of {rows} loops lie in {region}; {weights}; {directions}")
    }
}

/// Reads the loops in `region` from the `contents` of the file at `path`. `weight_column` counts
/// from 1, and 0 asks for equal weights. Without it the column is worked out from the file.
pub fn parse_bedpe(
    path: &Path,
    contents: &[u8],
    region: &Region,
    weight_column: Option<usize>,
) -> crate::Result<LoopFile> {
    parse(contents, region, weight_column).map_err(|fault| match fault {
        (Some(line), cause) => Error::Input(format!("{}, line {line}: {cause}", path.display())),
        (None, cause) => Error::Input(format!("{}: {cause}", path.display())),
    })
}

/// A line number, if one line is to blame, and the cause.
type Fault = (Option<usize>, String);

/// All that one pass over the file learns.
#[derive(Default)]
struct Scan<'a> {
    columns: Columns,
    rows: usize,
    /// For each chromosome, its number of loops and the span that they cover.
    holdings: BTreeMap<&'a str, (usize, u64, u64)>,
    inside: Vec<Row<'a>>,
    header: Vec<&'a str>,
}

struct Row<'a> {
    line: usize,
    anchors: [u64; 2],
    fields: Vec<&'a str>,
}

fn parse(
    contents: &[u8],
    region: &Region,
    weight_column: Option<usize>,
) -> Result<LoopFile, Fault> {
    if contents.contains(&0) {
        return Err((
            None,
            "this is not plain text; decompress it, or save it as UTF-8".into(),
        ));
    }
    let text = String::from_utf8_lossy(contents).replace("\r\n", "\n");
    let mut scan = Scan::default();
    for (line, content) in (1..).zip(text.split(['\n', '\r'])) {
        let content = content.trim_start_matches('\u{feff}');
        (scan.take(line, content, region)).map_err(|cause| (Some(line), cause))?;
    }
    if scan.inside.is_empty() {
        return Err((None, scan.why_empty(region)));
    }
    scan.columns.name(&scan.header);
    let choice = match weight_column {
        None => scan.columns.choose().map_err(|cause| (None, cause))?,
        Some(0) => Choice::Unweighted,
        Some(column) if column > COORDINATES => Choice::Weight(column - 1),
        Some(column) => {
            return Err((
                None,
                format!("column {column} is a coordinate, not a weight"),
            ));
        }
    };
    let loops = (scan.inside.iter())
        .map(|row| row.to_loop(choice).map_err(|cause| (Some(row.line), cause)));
    Ok(LoopFile {
        loops: loops.collect::<Result<_, _>>()?,
        rows: scan.rows,
        weight_column: match choice {
            Choice::Unweighted => None,
            Choice::Weight(column) => Some(column + 1),
            Choice::WeightAndMotifs => Some(COORDINATES + 1),
        },
    })
}

/// Splits at the first separator that gives a row its six coordinates.
fn split(line: &str) -> Vec<&str> {
    let split_at = |separators: &[char]| {
        let mut quoted = false;
        let pieces = line.split(|c: char| {
            quoted ^= c == '"';
            !quoted && separators.contains(&c)
        });
        let runs_count_once = separators.contains(&' ');
        let mut fields: Vec<&str> = (pieces.filter(|piece| !(runs_count_once && piece.is_empty())))
            .map(|piece| piece.trim().trim_matches('"'))
            .take(MOST_COLUMNS)
            .collect();
        while fields.pop_if(|field| field.is_empty()).is_some() {}
        fields
    };
    let mut best = Vec::new();
    let merit = |fields: &[&str]| (positions_in(fields), fields.len().min(COORDINATES));
    for separators in [&['\t'][..], &[';'], &[','], &[' ', '\t']] {
        let fields = split_at(separators);
        if fields.is_empty() || positions_in(&fields) == POSITIONS.len() {
            return fields;
        }
        if merit(&fields) > merit(&best) {
            best = fields;
        }
    }
    best
}

fn positions_in(fields: &[&str]) -> usize {
    let readable = |&&column: &&usize| fields.get(column).and_then(|text| position(text)).is_some();
    POSITIONS.iter().filter(readable).count()
}

/// A field as an error message quotes it.
fn quoted(field: &str) -> String {
    let shown: String = field.chars().take(40).collect();
    format!("`{}`", shown.escape_debug())
}

impl<'a> Scan<'a> {
    fn take(&mut self, line: usize, content: &'a str, region: &Region) -> Result<(), String> {
        let uncommented = content.trim_start().strip_prefix('#');
        let fields = split(uncommented.map_or(content, |rest| rest.trim_start()));
        let first_word = content.split_whitespace().next();
        if fields.is_empty() || matches!(first_word, Some("track" | "browser")) {
            return Ok(());
        }
        let is_prose = positions_in(&fields) < 2;
        if uncommented.is_some() || (is_prose && (self.rows == 0 || fields == self.header)) {
            if self.rows == 0 && is_header(&fields) {
                self.header = fields;
            }
            return Ok(());
        }
        self.take_row(line, fields, region)
    }

    fn take_row(
        &mut self,
        line: usize,
        fields: Vec<&'a str>,
        region: &Region,
    ) -> Result<(), String> {
        if fields.len() < COORDINATES {
            return Err(format!(
                "a loop needs six columns (chromosome, start and end, twice), and this has {}",
                fields.len()
            ));
        }
        self.rows += 1;
        self.columns.observe(&fields);
        // BEDPE marks an end that could not be placed with a dot.
        if fields[0] == "." || fields[3] == "." {
            return Ok(());
        }
        let [first, second] = [interval(&fields, 0)?, interval(&fields, 3)?];
        if !same_chromosome(fields[0], fields[3]) {
            return Ok(());
        }
        let (low, high) = (first[0].min(second[0]), first[1].max(second[1]));
        let held = self.holdings.entry(fields[0]).or_insert((0, low, high));
        *held = (held.0 + 1, held.1.min(low), held.2.max(high));
        if same_chromosome(fields[0], &region.chromosome)
            && region.contains(low)
            && region.contains(high)
        {
            let anchors = [first, second].map(|[start, end]| start.midpoint(end));
            self.inside.push(Row {
                line,
                anchors,
                fields,
            });
        }
        Ok(())
    }

    fn why_empty(&self, region: &Region) -> String {
        let same =
            (self.holdings.iter()).filter(|(name, _)| same_chromosome(name, &region.chromosome));
        let pooled = same
            .map(|(_, &held)| held)
            .reduce(|a, b| (a.0 + b.0, a.1.min(b.1), a.2.max(b.2)));
        if let Some((count, low, high)) = pooled {
            return format!(
                "no loop lies wholly in {region}. The file has {count} on that chromosome, \
                 between {low} and {high}"
            );
        }
        if self.holdings.is_empty() {
            return "no row is a loop within one chromosome. A BEDPE row starts with six \
                    columns: chromosome, start and end, twice"
                .to_owned();
        }
        let mut names: Vec<String> = self
            .holdings
            .keys()
            .take(30)
            .map(|name| quoted(name))
            .collect();
        if self.holdings.len() > names.len() {
            names.push(format!("and {} more", self.holdings.len() - names.len()));
        }
        let wanted = &region.chromosome;
        format!(
            "no loop is on chromosome `{wanted}`. The file has loops on {}",
            names.join(", ")
        )
    }
}

/// A header names the chromosome columns alike, as `chr1` and `chr2` or `chromA` and `chromB`.
/// A comment of six words or more does not.
fn is_header(fields: &[&str]) -> bool {
    let stem = |column: usize| {
        fields[column]
            .to_lowercase()
            .chars()
            .take(3)
            .collect::<String>()
    };
    let names_chromosome = |column: usize| fields[column].to_lowercase().contains("chr");
    fields.len() >= COORDINATES
        && positions_in(fields) == 0
        && (stem(0) == stem(3) || (names_chromosome(0) && names_chromosome(3)))
}

/// The start and end that follow the chromosome in column `chromosome`.
fn interval(fields: &[&str], chromosome: usize) -> Result<[u64; 2], String> {
    if fields[chromosome].is_empty() {
        return Err(format!(
            "column {} should be a chromosome, and is empty",
            chromosome + 1
        ));
    }
    let read = |column: usize| {
        position(fields[column]).ok_or_else(|| {
            let found = quoted(fields[column]);
            format!(
                "column {} should be a position in base pairs, not {found}",
                column + 1
            )
        })
    };
    match (read(chromosome + 1)?, read(chromosome + 2)?) {
        (start, end) if start <= end => Ok([start, end]),
        (start, end) => Err(format!(
            "an anchor starts at {start}, after its end at {end}"
        )),
    }
}

impl Row<'_> {
    fn to_loop(&self, choice: Choice) -> Result<Loop, String> {
        let weight = |column| {
            let expected = "a weight: a number like 12 or 0.5, not negative (--weight-column picks another column)";
            self.number(column, expected, |weight| (0.0..1e100).contains(&weight))
        };
        let reverse = |column| {
            let given = self.number(column, "a probability, or -1", is_probability);
            given.map(|given| if given < 0.0 { 0.5 } else { given })
        };
        let (weight, reverse) = match choice {
            Choice::Unweighted => (1.0, None),
            Choice::Weight(column) => (weight(column)?, None),
            Choice::WeightAndMotifs => (weight(6)?, Some([reverse(7)?, reverse(8)?])),
        };
        Ok(Loop {
            anchors: self.anchors,
            weight,
            reverse,
        })
    }

    fn number(
        &self,
        column: usize,
        expected: &str,
        is_valid: fn(f64) -> bool,
    ) -> Result<f64, String> {
        let field = self.fields.get(column);
        let value = field.and_then(|field| field.parse().ok());
        value.filter(|&value| is_valid(value)).ok_or_else(|| {
            let found = field.map_or("missing".to_owned(), |field| quoted(field));
            format!("column {} is {found}, and should be {expected}", column + 1)
        })
    }
}

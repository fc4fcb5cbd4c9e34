//! A text file whose rows start with a chromosome, a start and an end.

use crate::loops::region::{Region, position, same_chromosome};
use crate::{Error, Result};
use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};

const MOST_BYTES: u64 = 2 << 30;
const MOST_COLUMNS: usize = 1000;

/// How many intervals a row starts with.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Single,
    Paired,
}

pub struct Table {
    path: PathBuf,
    text: String,
}

pub struct Row<'a> {
    pub line: usize,
    pub fields: Vec<&'a str>,
}

impl Table {
    /// `contents` may be compressed with gzip or xz.
    pub fn new(path: &Path, contents: &[u8]) -> Result<Table> {
        let reader: Box<dyn Read> = match contents {
            [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(contents)),
            [0xfd, b'7', b'z', ..] => Box::new(lzma_rust2::XzReader::new(contents, true)),
            _ => Box::new(contents),
        };
        let mut bytes = Vec::new();
        let outcome = reader.take(MOST_BYTES + 1).read_to_end(&mut bytes);
        let table = Table {
            path: path.to_owned(),
            text: encoding_rs::UTF_8.decode(&bytes).0.into_owned(),
        };
        match outcome {
            Err(error) => Err(table.fault(format!("it is damaged or cut short: {error}"))),
            Ok(length) if length as u64 > MOST_BYTES => Err(table.fault(format!(
                "it holds more than {} GiB of text. Keep only the region's chromosome",
                MOST_BYTES >> 30
            ))),
            Ok(_) if table.text.contains('\0') => Err(table.fault(
                "this is not text, plain or compressed with gzip or xz. A .cool, .mcool or .hic \
                 file must be written out first, as by `cooler dump --join`",
            )),
            Ok(_) => Ok(table),
        }
    }

    pub(super) fn fault(&self, cause: impl std::fmt::Display) -> Error {
        Error::Input(format!("{}: {cause}", self.path.display()))
    }

    pub(super) fn fault_at(&self, line: usize, cause: String) -> Error {
        Error::Input(format!("{}, line {line}: {cause}", self.path.display()))
    }

    fn lines(&self) -> impl Iterator<Item = (usize, &str)> {
        let lines = self.text.lines().flat_map(|line| line.split('\r'));
        (1..).zip(lines.map(|line| line.trim_start_matches('\u{feff}')))
    }

    /// What most of the first rows look like.
    pub(super) fn shape(&self) -> Shape {
        let rows = self.lines().map(|(_, line)| Shape::Paired.split(line));
        let rows = rows.filter(|fields| Shape::Paired.positions_in(fields) >= 2);
        let vote = |fields: Vec<&str>| {
            let place = |column: usize| position(fields.get(column)?);
            let has_second = place(4).zip(place(5)).is_some_and(|(from, to)| from <= to);
            let repeats = fields.len() > 4 && same_chromosome(fields[0], fields[3]);
            if has_second || repeats { 1 } else { -1 }
        };
        match rows.take(200).map(vote).sum::<i32>() >= 0 {
            true => Shape::Paired,
            false => Shape::Single,
        }
    }

    /// Hands each row to `take`, passing over titles, comments and track lines. Returns the names
    /// in the header, if there is one, in lower case and without punctuation.
    pub(super) fn scan<'a>(
        &'a self,
        shape: Shape,
        mut take: impl FnMut(Row<'a>) -> std::result::Result<(), String>,
    ) -> Result<Vec<String>> {
        let (mut header, mut has_rows) = (Vec::new(), false);
        for (line, content) in self.lines() {
            let comment = content.trim_start().strip_prefix('#');
            let fields = shape.split(comment.map_or(content, str::trim_start));
            let first_word = content.split_whitespace().next();
            if fields.is_empty() || matches!(first_word, Some("track" | "browser")) {
                continue;
            }
            if comment.is_some() || (shape.is_prose(&fields) && (!has_rows || fields == header)) {
                if !has_rows && shape.is_header(&fields) {
                    header = fields;
                }
                continue;
            }
            has_rows = true;
            (shape.check_width(fields.len()))
                .and_then(|()| take(Row { line, fields }))
                .map_err(|cause| self.fault_at(line, cause))?;
        }
        let plain = |name: &str| (name.to_lowercase()).replace(|c: char| !c.is_alphanumeric(), "");
        Ok(header.into_iter().map(plain).collect())
    }
}

impl Shape {
    /// The columns that hold chromosomes and positions.
    pub fn coordinates(self) -> usize {
        match self {
            Shape::Single => 3,
            Shape::Paired => 6,
        }
    }

    fn positions_in(self, fields: &[&str]) -> usize {
        let columns = fields.iter().take(self.coordinates()).enumerate();
        (columns.filter(|(column, text)| column % 3 > 0 && position(text).is_some())).count()
    }

    /// Splits at the first separator that gives a row all its coordinates.
    fn split(self, line: &str) -> Vec<&str> {
        let split_at = |separators: &[char]| {
            let mut quoted = false;
            let pieces = line.split(|c: char| {
                quoted ^= c == '"';
                !quoted && separators.contains(&c)
            });
            let runs_count_once = separators.contains(&' ');
            let mut fields: Vec<&str> = pieces
                .filter(|piece| !(runs_count_once && piece.is_empty()))
                .map(|piece| piece.trim().trim_matches('"'))
                .take(MOST_COLUMNS)
                .collect();
            while fields.pop_if(|field| field.is_empty()).is_some() {}
            fields
        };
        let (mut best, mut most) = (Vec::new(), (0, 0));
        for separators in [&['\t'][..], &[';'], &[','], &[' ', '\t']] {
            let fields = split_at(separators);
            let merit = (
                self.positions_in(&fields),
                fields.len().min(self.coordinates()),
            );
            if fields.is_empty() || 3 * merit.0 == 2 * self.coordinates() {
                return fields;
            }
            if merit > most {
                (best, most) = (fields, merit);
            }
        }
        best
    }

    /// A title may hold one number. A row with one mistyped position is no title.
    fn is_prose(self, fields: &[&str]) -> bool {
        let first = fields[0].to_lowercase();
        let is_chromosome = first.trim_start_matches("chr").parse::<u8>().is_ok();
        self.positions_in(fields) < if is_chromosome { 1 } else { 2 }
    }

    /// A header names its coordinates, as in `chrom start end` or `chr1 x1 x2 chr2 y1 y2`. A
    /// comment of as many words does not.
    fn is_header(self, fields: &[&str]) -> bool {
        let has = |column: usize, part| fields[column].to_lowercase().contains(part);
        let stem = |column: usize| String::from_iter(fields[column].to_lowercase().chars().take(3));
        fields.len() >= self.coordinates()
            && self.positions_in(fields) == 0
            && match self {
                Shape::Single => has(1, "start") || has(2, "end"),
                Shape::Paired => stem(0) == stem(3) || (has(0, "chr") && has(3, "chr")),
            }
    }

    fn check_width(self, width: usize) -> std::result::Result<(), String> {
        let needs = match self {
            _ if width >= self.coordinates() => return Ok(()),
            Shape::Single => "three columns (chromosome, start and end)",
            Shape::Paired => "six columns (chromosome, start and end, twice)",
        };
        Err(format!("a row needs {needs}, and this has {width}"))
    }
}

/// A field as an error message quotes it.
fn quoted(field: &str) -> String {
    let shown: String = field.chars().take(40).collect();
    format!("`{}`", shown.escape_debug())
}

impl Row<'_> {
    /// The start and end that follow the chromosome in column `chromosome`.
    pub fn interval(&self, chromosome: usize) -> std::result::Result<[u64; 2], String> {
        self.read(chromosome, "a chromosome", |name| {
            (!name.is_empty()).then_some(())
        })?;
        let read = |column| self.read(column, "a position in base pairs", position);
        match (read(chromosome + 1)?, read(chromosome + 2)?) {
            (start, end) if start <= end => Ok([start, end]),
            (start, end) => Err(format!(
                "an interval starts at {start}, after its end at {end}"
            )),
        }
    }

    /// A column that the row lacks is read as empty.
    pub fn read<T>(
        &self,
        column: usize,
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> std::result::Result<T, String> {
        let field = self.fields.get(column);
        parse(field.unwrap_or(&"")).ok_or_else(|| {
            let found = field.map_or("missing".to_owned(), |field| quoted(field));
            format!("column {} is {found}, and should be {expected}", column + 1)
        })
    }
}

/// Whether a field says that there is no value.
pub fn is_blank(field: &str) -> bool {
    let marks = ["", ".", "*", "na", "n/a", "nan", "none", "null"];
    marks.iter().any(|mark| field.eq_ignore_ascii_case(mark))
}

/// For each chromosome, its number of rows and the span that they cover.
#[derive(Default)]
pub struct Holdings<'a>(BTreeMap<&'a str, (usize, u64, u64)>);

impl<'a> Holdings<'a> {
    pub fn add(&mut self, chromosome: &'a str, [low, high]: [u64; 2]) {
        let held = self.0.entry(chromosome).or_insert((0, low, high));
        *held = (held.0 + 1, held.1.min(low), held.2.max(high));
    }

    /// Says what the file holds, when the region has no `thing`.
    pub fn why_empty(&self, thing: &str, region: &Region) -> String {
        let same = (self.0.iter()).filter(|(name, _)| same_chromosome(name, &region.chromosome));
        let pooled =
            (same.map(|(_, &held)| held)).reduce(|a, b| (a.0 + b.0, a.1.min(b.1), a.2.max(b.2)));
        match pooled {
            Some((count, low, high)) => format!(
                "no {thing} lies wholly in {region}. The file has {count} on that chromosome, \
                 between {low} and {high}"
            ),
            None if self.0.is_empty() => format!(
                "no row is a {thing} within one chromosome. A row starts with a chromosome, a \
                 start and an end: once in BED, and twice in BEDPE"
            ),
            None => lacking_chromosome(thing, region, self.0.keys().copied()),
        }
    }
}

pub fn lacking_chromosome<'a>(
    thing: &str,
    region: &Region,
    present: impl ExactSizeIterator<Item = &'a str>,
) -> String {
    const SHOWN: usize = 30;
    let more = present.len().saturating_sub(SHOWN);
    let mut names: Vec<String> = present.take(SHOWN).map(quoted).collect();
    names.extend((more > 0).then(|| format!("and {more} more")));
    format!(
        "no {thing} is on chromosome `{}`. The file has {thing}s on {}",
        region.chromosome,
        names.join(", ")
    )
}

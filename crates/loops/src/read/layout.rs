//! Finds where a table keeps its coordinates, and puts its rows into the order of BED or BEDPE.

use super::header::{Header, is_placeholder};
use super::split::{MAX_COLUMNS, SEPARATORS, Shape, split_at};
use crate::region::{position, same_chromosome};

/// The number of rows from which the layout is inferred.
const SAMPLE_ROWS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    /// A column for each coordinate.
    Columns,
    /// WashU's `chr1 10 20 chr1:50-60,WEIGHT`, which may list each loop from both ends.
    LongRange,
    /// WashU's `chr1:10-20 chr1:50-60 WEIGHT`, or the same with `chr1,10,20`.
    Pairwise,
}

pub struct Layout {
    pub shape: Shape,
    pub format: Format,
    /// The file's column, from 0, for each field of an arranged row. The coordinates come first.
    order: Vec<usize>,
    /// 1 if the header has no entry for the rows' own names, as R writes it.
    unnamed: usize,
    /// The most columns in any of the first rows.
    pub width: usize,
}

fn is_numeral(text: &str) -> bool {
    let is_grouped = || {
        let groups = text.split(|c: char| c.is_whitespace() || ".'’".contains(c));
        groups.enumerate().all(|(nth, group)| {
            group.bytes().all(|byte| byte.is_ascii_digit())
                && (if nth == 0 { 1..=3 } else { 3..=3 }).contains(&group.len())
        })
    };
    position(text).is_some() || is_grouped()
}

/// The parts of `chr1:10-20` or `chr1,10,20`.
fn unpack(field: &str) -> Option<[&str; 3]> {
    let with = |first: char, second: char| {
        let (rest, end) = field.rsplit_once(second)?;
        let (chromosome, start) = rest.rsplit_once(first)?;
        Some([chromosome, start, end])
    };
    with(':', '-').or_else(|| with(',', ','))
}

impl Layout {
    /// Infers the layout from a header above the rows, or else from a majority of the first rows.
    pub fn of<'a>(lines: impl Iterator<Item = &'a str>) -> Layout {
        let (mut header, mut sample) = (None, Vec::new());
        for line in lines {
            let comment = line.trim_start().strip_prefix('#');
            let words = line.split(|c: char| c.is_whitespace() || ",;:-\"".contains(c));
            if comment.is_none() && words.filter(|word| is_numeral(word)).nth(1).is_some() {
                sample.push(line);
            } else if sample.is_empty() {
                header = Header::parse(comment.map_or(line, str::trim_start)).or(header);
            }
            if sample.len() == SAMPLE_ROWS {
                break;
            }
        }
        let layout = Layout::choose(header, &sample);
        let widths = sample.iter().map(|line| layout.split(line).len());
        Layout {
            width: widths.max().unwrap_or(0),
            ..layout
        }
    }

    fn choose(header: Option<Header>, sample: &[&str]) -> Layout {
        let fitting = |layout: &Layout| sample.iter().filter(|line| layout.fits(line)).count();
        let mostly_fits = |layout: &Layout| 2 * fitting(layout) > sample.len();
        let packed = [Format::LongRange, Format::Pairwise].map(Layout::packed);
        if let Some(layout) = packed.into_iter().find(mostly_fits) {
            return layout;
        }
        let [plain, indexed] = [0, 1].map(|lead| Layout::by_vote(sample, lead));
        let guessed = match 2 * plain.readable(sample) < sample.len() && mostly_fits(&indexed) {
            true => indexed,
            false => plain,
        };
        let Some(header) = header else {
            return guessed;
        };
        let [plain, shifted] = [0, 1].map(|unnamed| Layout::named(&header, unnamed));
        let is_wider = |line: &&str| shifted.split(line).len() == header.names.len() + 1;
        let margin = usize::from(sample.iter().all(is_wider));
        if mostly_fits(&shifted) && fitting(&shifted) + margin > fitting(&plain) {
            shifted
        } else if header.is_spaced && fitting(&plain) == 0 && mostly_fits(&guessed) {
            // That was a sentence, such as `columns: chrom start end`.
            guessed
        } else {
            plain
        }
    }

    /// `is_kept` selects the columns that follow the coordinates.
    fn new(coordinates: Vec<usize>, is_kept: impl Fn(usize) -> bool) -> Layout {
        let others = (0..MAX_COLUMNS).filter(|&at| is_kept(at) && !coordinates.contains(&at));
        Layout {
            shape: match coordinates.len() {
                3 => Shape::Single,
                _ => Shape::Paired,
            },
            format: Format::Columns,
            order: coordinates.iter().copied().chain(others).collect(),
            unnamed: 0,
            width: 0,
        }
    }

    fn packed(format: Format) -> Layout {
        let packed: &[usize] = match format {
            Format::LongRange => &[0, 1, 2, 3, 3, 3, 3],
            _ => &[0, 0, 0, 1, 1, 1],
        };
        let others = packed[packed.len() - 1] + 1..MAX_COLUMNS;
        Layout {
            shape: Shape::Paired,
            format,
            order: packed.iter().copied().chain(others).collect(),
            unnamed: 0,
            width: 0,
        }
    }

    /// Columns without a name that stand before the coordinates only number the rows.
    fn named(header: &Header, unnamed: usize) -> Layout {
        let coordinates = Vec::from_iter(header.coordinates.iter().map(|at| at + unnamed));
        let lead = coordinates.iter().copied().min().unwrap_or(0);
        let is_kept = |column: usize| {
            column >= lead || (column >= unnamed && !is_placeholder(header.names[column - unnamed]))
        };
        Layout {
            unnamed,
            ..Layout::new(coordinates, is_kept)
        }
    }

    /// BED or BEDPE after `lead` leading columns, by a majority vote of the rows.
    fn by_vote(sample: &[&str], lead: usize) -> Layout {
        let with = |shape: Shape| {
            let coordinates = Vec::from_iter(lead..lead + shape.coordinates());
            Layout::new(coordinates, |column| column >= lead)
        };
        let paired = with(Shape::Paired);
        let vote = |fields: Vec<&str>| {
            let place = |column: usize| position(fields.get(column)?);
            let has_second = place(4).zip(place(5)).is_some_and(|(from, to)| from <= to);
            let repeats = fields.len() > 4 && same_chromosome(fields[0], fields[3]);
            if has_second || repeats { 1 } else { -1 }
        };
        let rows = sample.iter().map(|line| paired.fields(line));
        let rows = rows.filter(|fields| paired.positions_in(fields) >= 2);
        match rows.map(vote).sum::<i32>() >= 0 {
            true => paired,
            false => with(Shape::Single),
        }
    }

    /// The number of lines whose starts and ends are all numerals.
    fn readable(&self, lines: &[&str]) -> usize {
        let is_readable = |line: &&&str| self.has_positions(&self.fields(line));
        lines.iter().filter(is_readable).count()
    }

    /// Whether a line is a valid row on one chromosome.
    fn fits(&self, line: &str) -> bool {
        let fields = self.fields(line);
        let last = self.shape.coordinates() - 3;
        let place = |at: usize| position(fields[at]);
        self.has_positions(&fields)
            && [0, last].iter().all(|at| place(at + 1) <= place(at + 2))
            && same_chromosome(fields[0], fields[last])
    }

    fn has_positions(&self, fields: &[&str]) -> bool {
        3 * self.positions_in(fields) == 2 * self.shape.coordinates()
    }

    /// How many of an arranged row's starts and ends are numerals. Malformed ones like `1.060.000`
    /// count, so that the row is reported as an error and not split again or skipped as a title.
    pub fn positions_in(&self, fields: &[&str]) -> usize {
        let columns = fields.iter().take(self.shape.coordinates()).enumerate();
        (columns.filter(|(column, text)| column % 3 > 0 && is_numeral(text))).count()
    }

    /// A line's fields in the file's own order.
    fn split<'a>(&self, line: &'a str) -> Vec<&'a str> {
        split_at(line, self.best_split(line).0)
    }

    /// A line's fields, arranged in the column order of BED or BEDPE.
    pub fn fields<'a>(&self, line: &'a str) -> Vec<&'a str> {
        self.best_split(line).1
    }

    /// Takes the first separator that gives a row all its coordinates.
    fn best_split<'a>(&self, line: &'a str) -> (&'static [char], Vec<&'a str>) {
        let (mut best, mut best_merit) = ((SEPARATORS[0], Vec::new()), (0, 0));
        for separators in SEPARATORS {
            let fields = split_at(line, separators);
            if fields.is_empty() {
                return (separators, fields);
            }
            let fields = self.arrange(fields);
            let (positions, needed) = (self.positions_in(&fields), self.shape.coordinates());
            let merit = (positions, fields.len().clamp(1, needed));
            if 3 * positions == 2 * needed {
                return (separators, fields);
            }
            if merit > best_merit {
                (best, best_merit) = ((separators, fields), merit);
            }
        }
        best
    }

    /// A row that lacks a coordinate comes out shorter than the coordinates, and never empty.
    fn arrange<'a>(&self, mut fields: Vec<&'a str>) -> Vec<&'a str> {
        let arranged = match (self.format, &fields[..]) {
            (Format::Columns, _) if self.order[..6] == [0, 1, 2, 3, 4, 5] => return fields,
            (Format::Columns, _) => {
                let present = self.order.iter().map_while(|&at| fields.get(at).copied());
                Some(Vec::from_iter(present)).filter(|arranged| !arranged.is_empty())
            }
            (Format::LongRange, [_, _, _, other, rest @ ..]) => {
                long_range(&fields[..3], other, rest)
            }
            (Format::Pairwise, [first, second, rest @ ..]) => (unpack(first).zip(unpack(second)))
                .map(|(first, second)| [&first[..], &second, rest].concat()),
            _ => None,
        };
        arranged.unwrap_or_else(|| {
            fields.truncate(match self.format {
                Format::Columns => 1,
                _ => self.order[3] + 1,
            });
            fields
        })
    }

    /// The file's column, counted from 1, that a field of an arranged row came from.
    pub fn column_of(&self, field: usize) -> usize {
        self.order.get(field).unwrap_or(&field) + 1
    }

    /// The field for a column of the file, counted from 1. Where a column holds several, the last.
    pub fn field_of(&self, column: usize) -> Option<usize> {
        self.order.iter().rposition(|&own| own + 1 == column)
    }

    /// A header's names for the fields of an arranged row, which are empty where it has none.
    /// `None` means that it puts the coordinates elsewhere.
    pub fn names<'a>(&self, header: &Header<'a>) -> Option<Vec<&'a str>> {
        let own = &self.order[..self.shape.coordinates()];
        let named = header.coordinates.iter().map(|at| at + self.unnamed);
        if self.format != Format::Columns {
            return Some(Vec::new());
        } else if !named.eq(own.iter().copied()) {
            return None;
        }
        let name = |at: &usize| header.names.get(at.checked_sub(self.unnamed)?).copied();
        let names = self.order.iter().map_while(name);
        let or_empty = |name: &'a str| if is_placeholder(name) { "" } else { name };
        Some(names.map(or_empty).collect())
    }
}

fn long_range<'a>(own: &[&'a str], other: &'a str, rest: &[&'a str]) -> Option<Vec<&'a str>> {
    let (interval, weight) = other.rsplit_once(',')?;
    // In `chr1:1,000-2,000`, which is a peak's name, the last comma only groups digits.
    let interval = unpack(interval).filter(|[_, start, _]| !start.contains(','))?;
    Some([own, &interval, &[weight], rest].concat())
}

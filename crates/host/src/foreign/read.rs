//! Reads draws from Stan CSV files, and from tables with a row for each draw.

use super::columns::{ColumnRoles, shown};
use super::number::{Notation, is_number};
use csv::StringRecord;
use manychain_base::input::{self, Source};
use manychain_base::{Error, Result};
use std::collections::HashMap;

/// A message names so many of the columns that are left out.
const MAX_NAMED: usize = 20;

/// Equally long chains.
pub struct Draws {
    pub chains: usize,
    /// What messages call each chain.
    pub chain_names: Vec<String>,
    /// Each name with its `[draw][chain]` table.
    pub columns: Vec<(String, Vec<f64>)>,
    pub notes: Vec<String>,
}

struct Chain {
    name: String,
    /// The number and the values of each draw.
    rows: Vec<(f64, Vec<f64>)>,
}

struct File {
    names: Vec<String>,
    chains: Vec<Chain>,
    left_out: Option<String>,
}

impl Draws {
    /// A file without a chain column is one chain.
    pub fn read(files: impl Iterator<Item = Result<Source>>) -> Result<Draws> {
        let (mut names, mut chains) = (None::<(String, Vec<String>)>, Vec::<Chain>::new());
        let mut notes = Vec::new();
        for file in files {
            let file = file?;
            let refuse = |cause: String| Error::Input(format!("{}: {cause}", file.name));
            let mut read = read_file(&file).map_err(refuse)?;
            notes.extend(read.left_out.filter(|note| !notes.contains(note)));
            let (own, more) = (read.names, &mut read.chains);
            let (first, expected) = names.get_or_insert_with(|| (file.name.clone(), own.clone()));
            if own != *expected {
                return Err(refuse(format!("its columns are not those of {first}")));
            }
            let is_copy = |old: &Chain| more[0].rows.len() > 1 && old.rows == more[0].rows;
            if let Some(old) = chains.iter().find(|old| is_copy(old)) {
                return Err(refuse(format!("it repeats the draws of {}", old.name)));
            }
            chains.append(more);
        }
        let lengths = || chains.iter().map(|chain| chain.rows.len());
        let (length, longest) = (lengths().min().unwrap_or(0), lengths().max().unwrap_or(0));
        let note = format!(
            "The chains have {length} to {longest} draws, and the first {length} of each are used."
        );
        notes.extend((length < longest).then_some(note));
        let table = |column: usize| {
            let value = |at: usize| chains[at % chains.len()].rows[at / chains.len()].1[column];
            Vec::from_iter((0..length * chains.len()).map(value))
        };
        let names = names.unwrap_or_default().1.into_iter().enumerate();
        Ok(Draws {
            chains: chains.len(),
            columns: names.map(|(column, name)| (name, table(column))).collect(),
            notes,
            chain_names: chains.into_iter().map(|chain| chain.name).collect(),
        })
    }

    pub fn length(&self) -> usize {
        self.columns
            .first()
            .map_or(0, |(_, table)| table.len() / self.chains)
    }

    pub fn column(&self, name: &str) -> Option<&[f64]> {
        let found = self.columns.iter().find(|(own, _)| own == name);
        found.map(|(_, table)| &table[..])
    }
}

/// The non-empty rows, each with the byte offset at which the reader began to look for it.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = (u64, StringRecord)> {
    let mut builder = csv::ReaderBuilder::new();
    builder
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .comment(Some(b'#'))
        .trim(csv::Trim::All);
    // Text that is in memory and is valid cannot fail to be read.
    let records = builder
        .from_reader(text.as_bytes())
        .into_records()
        .flatten();
    let filled = records.filter(|record| record.iter().any(|cell| !cell.is_empty()));
    filled.map(|record| (record.position().map_or(0, csv::Position::byte), record))
}

/// The line number of the first row at or after this byte offset.
fn line_at(text: &str, byte: u64) -> usize {
    let (before, after) = text.split_at(byte as usize);
    let skipped = after
        .split_inclusive('\n')
        .take_while(|line| line.trim().is_empty() || line.starts_with('#'));
    before.matches('\n').count() + skipped.count() + 1
}

/// Finds the separator, and the number of rows above the header. The header is the widest row
/// before the first mostly numeric one, so a title line is skipped.
fn layout(text: &str) -> Option<(u8, usize)> {
    let candidate = |separator: u8| {
        let count = |(_, row): (u64, StringRecord)| {
            let filled = row.iter().filter(|cell| !cell.is_empty()).count();
            (filled, row.iter().filter(|cell| is_number(cell)).count())
        };
        let counts = Vec::from_iter(rows(text, separator).take(100).map(count));
        let is_data = |&(cells, numbers): &(usize, usize)| 2 * numbers >= cells;
        let data = counts.iter().position(is_data)?;
        let names = counts[..data].iter().map(|&(cells, _)| cells).max()?;
        let is_header = |&(cells, _): &(usize, usize)| cells == names;
        let above = match names {
            1 => data - 1,
            _ => counts.iter().position(is_header)?,
        };
        Some((names, separator, above))
    };
    let candidates = [b'\t', b';', b','].into_iter().filter_map(candidate);
    let widest = candidates.max_by_key(|found| found.0);
    widest.map(|(_, separator, above)| (separator, above))
}

fn read_file(file: &Source) -> std::result::Result<File, String> {
    // The reader of CSV ends a comment only at a line feed.
    let text = &file.text.replace("\r\n", "\n").replace('\r', "\n");
    for (line, number) in text.lines().zip(1..) {
        if let Some(error) = input::spreadsheet_error(line) {
            return Err(format!(
                "line {number}: expected a number, and found {error:?}"
            ));
        }
    }
    let (separator, above) = layout(text).ok_or(
        "expected a row of names and then rows of numbers, with commas, semicolons or tabs between them",
    )?;
    let mut rows = rows(text, separator).skip(above);
    let mut header = rows.next().unwrap_or_default().1;
    let rows = Vec::from_iter(rows);
    if has_row_names(&header, &rows) {
        header = std::iter::once("").chain(&header).collect();
    }
    let records = Vec::from_iter(rows.iter().map(|(_, row)| row));
    let is_from_stan = setting(text, "stan_version_major").is_some();
    let columns = ColumnRoles::of(&header, &records, is_from_stan);
    let left_out = (!columns.left_out.is_empty()).then(|| {
        let named = &columns.left_out[..MAX_NAMED.min(columns.left_out.len())];
        match columns.left_out.len() - named.len() {
            0 => format!("Left out: {}.", named.join("; ")),
            more => format!("Left out: {}; and {more} more.", named.join("; ")),
        }
    });
    let kept = &columns.quantities;
    if kept.is_empty() {
        let left_out = left_out.unwrap_or_default();
        let cause = format!("it has no column of draws. {left_out}");
        return Err(cause.trim_end_matches(['.', ' ']).to_owned());
    }
    let cells = (records.iter()).flat_map(|row| row.iter().take(header.len()));
    let notation = Notation::of(cells, separator);
    let (mut chains, mut places) = (Vec::<Chain>::new(), HashMap::new());
    for (byte, row) in rows.iter().skip(saved_warm_up(text)?) {
        let refuse = |cause: String| format!("line {}: {cause}", line_at(text, *byte));
        if *row == header {
            match columns.chain {
                Some(_) => continue,
                None => {
                    let cause = "the header comes again. Give each chain's file by itself";
                    return Err(refuse(cause.to_owned()));
                }
            }
        }
        if row.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            let (values, names) = (row.len(), header.len());
            return Err(refuse(format!("{values} values for {names} names")));
        }
        let value = |column: usize| {
            let cell = row.get(column).unwrap_or_default();
            notation.number(cell).ok_or_else(|| {
                let (name, found) = (shown(&header[column]), shown(cell));
                refuse(match is_number(cell) {
                    true => format!(
                        "the comma of {found}, for {name}, may be a decimal mark or may group \
                         digits. Save the numbers with a decimal point, and ungrouped"
                    ),
                    false => format!("expected a number for {name}, and found {found}"),
                })
            })
        };
        let label = (columns.chain).map(|column| row.get(column).unwrap_or_default());
        if label == Some("") {
            return Err(refuse("the row names no chain".to_owned()));
        }
        let place = *places.entry(label).or_insert(chains.len());
        if place == chains.len() {
            let name = label.map_or(file.name.clone(), |label| format!("chain {label}"));
            chains.push(Chain {
                name,
                rows: Vec::new(),
            });
        }
        let rows = &mut chains[place].rows;
        let draw = columns.draw.map_or(Ok(rows.len() as f64), value)?;
        let values: std::result::Result<_, _> = kept.iter().copied().map(value).collect();
        rows.push((draw, values?));
    }
    for Chain { name, rows } in &mut chains {
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        if let Some(pair) = rows.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(format!(
                "{name} has draw {} twice. There must be one row for each draw, and a column named \
                 `chain` if there are several chains",
                pair[0].0
            ));
        }
    }
    chains.sort_by_key(|chain| chain.name.strip_prefix("chain ")?.parse::<u64>().ok());
    match chains.is_empty() {
        true => Err("it has no draws after warm-up".to_owned()),
        false => Ok(File {
            names: Vec::from_iter(kept.iter().map(|&column| with_brackets(&header[column]))),
            chains,
            left_out,
        }),
    }
}

/// R's `write.table` gives each row a name, and the header no entry for it.
fn has_row_names(header: &StringRecord, rows: &[(u64, StringRecord)]) -> bool {
    let is_named = |((_, row), number): (&(u64, StringRecord), usize)| {
        row.len() == header.len() + 1
            && !row[header.len()].is_empty()
            && row[0].parse() == Ok(number)
    };
    rows.len() > 1 && rows.iter().zip(1..).all(is_named)
}

/// One of the settings in the comments that Stan starts a file with.
fn setting<'a>(text: &'a str, wanted: &str) -> Option<&'a str> {
    let mut comments = text.lines().map_while(|line| line.strip_prefix('#'));
    comments.find_map(|comment| {
        let (key, value) = comment.split_once('=')?;
        (key.trim() == wanted).then(|| value.split_whitespace().next())?
    })
}

/// The rows of warm-up that Stan's comments say a file starts with.
fn saved_warm_up(text: &str) -> std::result::Result<usize, String> {
    let setting = |wanted| setting(text, wanted);
    if let Some(method) = setting("method")
        .filter(|method| !method.starts_with("sampl") && *method != "generate_quantities")
    {
        return Err(format!(
            "this is the output of Stan's method `{method}`, and not of a Markov chain"
        ));
    }
    let count = |key| setting(key).and_then(|value| value.parse::<usize>().ok());
    let steps = count("num_warmup").or(count("warmup")).unwrap_or(0);
    let is_saved = matches!(setting("save_warmup"), Some("1" | "true"));
    Ok(usize::from(is_saved) * steps.div_ceil(count("thin").unwrap_or(1).max(1)))
}

/// Stan's CSV files write `Omega[1,2]` as `Omega.1.2`.
fn with_brackets(name: &str) -> String {
    let is_index = |index: &str| index.parse::<usize>().is_ok();
    match name.split_once('.') {
        Some((base, indices)) if indices.split('.').all(is_index) => {
            format!("{base}[{}]", indices.replace('.', ","))
        }
        _ => name.to_owned(),
    }
}

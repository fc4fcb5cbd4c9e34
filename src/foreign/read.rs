//! Reads draws from Stan CSV files, and from tables with a row for each draw.

use crate::stan::Source;
use crate::{Error, Result};
use std::collections::HashMap;

/// In lower case, and in order of preference.
const CHAIN_COLUMNS: [&str; 4] = ["chain", ".chain", "chain__", "chain_id"];
const DRAW_COLUMNS: [&str; 7] = [
    ".iteration",
    "iteration",
    "iter__",
    "draw",
    ".draw",
    "draw__",
    "iter",
];
/// A row that starts with one of these would pass for a comment, and be lost.
const SPREADSHEET_ERRORS: [&str; 6] = ["#DIV/0!", "#N/A", "#NAME?", "#NUM!", "#REF!", "#VALUE!"];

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

impl Draws {
    /// A file without a chain column is one chain.
    pub fn read(files: impl Iterator<Item = Result<Source>>) -> Result<Draws> {
        let (mut names, mut chains) = (None::<(String, Vec<String>)>, Vec::<Chain>::new());
        for file in files {
            let file = file?;
            let refuse = |cause: String| Error::Input(format!("{}: {cause}", file.name));
            let (own, mut more) = read_file(&file).map_err(refuse)?;
            let (first, expected) = names.get_or_insert_with(|| (file.name.clone(), own.clone()));
            if own != *expected {
                return Err(refuse(format!("its columns are not those of {first}")));
            }
            let is_copy = |old: &Chain| more[0].rows.len() > 1 && old.rows == more[0].rows;
            if let Some(old) = chains.iter().find(|old| is_copy(old)) {
                return Err(refuse(format!("it repeats the draws of {}", old.name)));
            }
            chains.append(&mut more);
        }
        let lengths = || chains.iter().map(|chain| chain.rows.len());
        let (length, longest) = (lengths().min().unwrap_or(0), lengths().max().unwrap_or(0));
        let note = format!(
            "The chains have {length} to {longest} draws, and the first {length} of each are used."
        );
        let table = |column: usize| {
            let value = |at: usize| chains[at % chains.len()].rows[at / chains.len()].1[column];
            Vec::from_iter((0..length * chains.len()).map(value))
        };
        let names = names.unwrap_or_default().1.into_iter().enumerate();
        Ok(Draws {
            chains: chains.len(),
            columns: names.map(|(column, name)| (name, table(column))).collect(),
            notes: Vec::from_iter((length < longest).then_some(note)),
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

fn number(cell: &str, separator: u8) -> Option<f64> {
    cell.parse()
        .ok()
        .or_else(|| match &cell.to_ascii_lowercase()[..] {
            "na" => Some(f64::NAN),
            "true" => Some(1.0),
            "false" => Some(0.0),
            other => (separator != b',').then(|| other.replace(',', ".").parse().ok())?,
        })
}

/// The rows that hold anything, each with the byte from which it was sought.
fn rows(text: &str, separator: u8) -> impl Iterator<Item = (u64, csv::StringRecord)> {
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

/// The line of the row that the reader began to seek at this byte.
fn line_at(text: &str, byte: u64) -> usize {
    let (before, after) = text.split_at(byte as usize);
    let skipped = after
        .split_inclusive('\n')
        .take_while(|line| line.trim().is_empty() || line.starts_with('#'));
    before.matches('\n').count() + skipped.count() + 1
}

/// The separator, and the rows above the header. That is the widest row before the first that is
/// mostly numbers, so a title is passed over and a row of units is not.
fn layout(text: &str) -> Option<(u8, usize)> {
    let candidate = |separator: u8| {
        let count = |(_, row): (u64, csv::StringRecord)| {
            let numbers = row.iter().filter_map(|cell| number(cell, separator));
            (
                row.iter().filter(|cell| !cell.is_empty()).count(),
                numbers.count(),
            )
        };
        let counts = Vec::from_iter(rows(text, separator).take(100).map(count));
        let data = counts
            .iter()
            .position(|&(cells, numbers)| 2 * numbers >= cells)?;
        let names = counts[..data].iter().map(|&(cells, _)| cells).max()?;
        let is_header = |&(cells, _): &(usize, usize)| cells == names;
        let above = if names == 1 {
            data - 1
        } else {
            counts.iter().position(is_header)?
        };
        Some((names, separator, above))
    };
    let widest = [b'\t', b';', b',']
        .into_iter()
        .filter_map(candidate)
        .max_by_key(|found| found.0);
    widest.map(|(_, separator, above)| (separator, above))
}

fn read_file(file: &Source) -> std::result::Result<(Vec<String>, Vec<Chain>), String> {
    // The reader of CSV ends a comment only at a line feed.
    let text = &file.text.replace("\r\n", "\n").replace('\r', "\n");
    for (line, number) in text.lines().zip(1..) {
        if let Some(error) = SPREADSHEET_ERRORS
            .iter()
            .find(|&&error| line.starts_with(error))
        {
            return Err(format!(
                "line {number}: expected a number, and found {error:?}"
            ));
        }
    }
    let (separator, above) = layout(text).ok_or(
        "expected a row of names and then rows of numbers, with commas, semicolons or tabs between them",
    )?;
    let from_header = || rows(text, separator).skip(above);
    let mut rows = from_header();
    let header = rows.next().unwrap_or_default().1;
    let find = |names: &[&str]| {
        names.iter().find_map(|name| {
            header
                .iter()
                .position(|cell| cell.eq_ignore_ascii_case(name))
        })
    };
    let (chain_column, draw_column) = (find(&CHAIN_COLUMNS), find(&DRAW_COLUMNS));
    let is_index = |name: &str| {
        name.is_empty()
            || CHAIN_COLUMNS
                .iter()
                .chain(&DRAW_COLUMNS)
                .any(|index| name.eq_ignore_ascii_case(index))
    };
    // A column of labels or remarks is no quantity.
    let has_numbers = |column: usize| {
        (from_header().skip(1)).any(|(_, row)| {
            row.get(column)
                .and_then(|cell| number(cell, separator))
                .is_some()
        })
    };
    let first = from_header().nth(1).unwrap_or_default().1;
    let is_numeric = |column: usize| {
        first
            .get(column)
            .and_then(|cell| number(cell, separator))
            .is_some()
            || has_numbers(column)
    };
    let kept = Vec::from_iter(
        (0..header.len()).filter(|&column| !is_index(&header[column]) && is_numeric(column)),
    );
    let names = Vec::from_iter(kept.iter().map(|&column| with_brackets(&header[column])));
    if names.is_empty() {
        return Err("it has no column of draws".to_owned());
    }
    let (mut chains, mut places) = (Vec::<Chain>::new(), HashMap::new());
    for (byte, row) in rows.skip(saved_warm_up(text)?) {
        let refuse = |cause: String| format!("line {}: {cause}", line_at(text, byte));
        if row.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            return Err(refuse(format!(
                "{} values for {} names",
                row.len(),
                header.len()
            )));
        }
        let value = |column: usize| {
            let (cell, name) = (row.get(column).unwrap_or_default(), &header[column]);
            number(cell, separator).ok_or_else(|| {
                refuse(format!(
                    "expected a number for {name:?}, and found {cell:?}"
                ))
            })
        };
        let label = chain_column.map(|column| row.get(column).unwrap_or_default());
        let place = *places
            .entry(label.map(str::to_owned))
            .or_insert(chains.len());
        if place == chains.len() {
            let name = label.map_or(file.name.clone(), |label| format!("chain {label}"));
            chains.push(Chain {
                name,
                rows: Vec::new(),
            });
        }
        let rows = &mut chains[place].rows;
        let draw = draw_column.map_or(Ok(rows.len() as f64), value)?;
        rows.push((
            draw,
            kept.iter()
                .map(|&column| value(column))
                .collect::<std::result::Result<_, _>>()?,
        ));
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
    chains.sort_by_key(|chain| {
        chain
            .name
            .strip_prefix("chain ")
            .and_then(|label| label.parse::<u64>().ok())
    });
    match chains.is_empty() {
        true => Err("it has no draws after warm-up".to_owned()),
        false => Ok((names, chains)),
    }
}

/// The rows of warm-up that Stan's comments say a file starts with.
fn saved_warm_up(text: &str) -> std::result::Result<usize, String> {
    let setting = |wanted: &str| {
        let mut comments = text.lines().map_while(|line| line.strip_prefix('#'));
        comments.find_map(|comment| {
            let (key, value) = comment.split_once('=')?;
            (key.trim() == wanted).then(|| value.split_whitespace().next())?
        })
    };
    if let Some(method) = setting("method")
        .filter(|method| !method.starts_with("sampl") && *method != "generate_quantities")
    {
        return Err(format!(
            "this is the output of Stan's method `{method}`, and not of a Markov chain"
        ));
    }
    let count = |key: &str| setting(key).and_then(|value| value.parse::<usize>().ok());
    let steps = count("num_warmup").or(count("warmup")).unwrap_or(0);
    let is_saved = matches!(setting("save_warmup"), Some("1" | "true"));
    Ok(usize::from(is_saved) * steps.div_ceil(count("thin").unwrap_or(1).max(1)))
}

/// Stan's CSV files write `Omega[1,2]` as `Omega.1.2`.
fn with_brackets(name: &str) -> String {
    match name.split_once('.') {
        Some((base, indices))
            if indices
                .split('.')
                .all(|index| index.parse::<usize>().is_ok()) =>
        {
            format!("{base}[{}]", indices.replace('.', ","))
        }
        _ => name.to_owned(),
    }
}

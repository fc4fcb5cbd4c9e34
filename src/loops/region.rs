//! A stretch of one chromosome, as people type it.

use crate::Error;
use std::fmt;
use std::str::FromStr;

/// No chromosome is longer.
const LONGEST: f64 = 1e12;

/// The base pairs `start..end` of a chromosome.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Region {
    pub chromosome: String,
    pub start: u64,
    pub end: u64,
}

impl Region {
    pub fn length(&self) -> u64 {
        self.end.saturating_sub(self.start)
    }

    pub fn contains(&self, position: u64) -> bool {
        (self.start..self.end).contains(&position)
    }
}

/// Whether two names mean one chromosome, whatever their case and with or without `chr`.
pub fn same_chromosome(first: &str, second: &str) -> bool {
    fn bare(name: &str) -> &str {
        match name.split_at_checked(3) {
            Some((prefix, rest)) if prefix.eq_ignore_ascii_case("chr") => rest,
            _ => name,
        }
    }
    bare(first).eq_ignore_ascii_case(bare(second))
}

/// A whole number of base pairs: `26250000`, `26,250,000`, or `2.625e7` as R writes it.
pub fn position(text: &str) -> Option<u64> {
    text.parse()
        .ok()
        .filter(|&plain: &u64| plain as f64 <= LONGEST)
        .or_else(|| scaled(text, 1.0))
}

fn scaled(text: &str, unit: f64) -> Option<u64> {
    // A comma that is not before three digits could be a decimal one.
    let whole_part = text.split('.').next()?;
    if whole_part.split(',').skip(1).any(|group| group.len() != 3) {
        return None;
    }
    let value = text.replace([',', '_'], "").parse::<f64>().ok()? * unit;
    let whole = (0.0..=LONGEST).contains(&value) && (value - value.round()).abs() < 1e-3;
    whole.then_some(value.round() as u64)
}

/// Splits `26.25Mb` into its number and the base pairs in its unit, if it has one.
fn number_and_unit(text: &str) -> Option<(&str, Option<f64>)> {
    let number = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let unit = match text[number.len()..].to_ascii_lowercase().as_str() {
        "" => None,
        "b" | "bp" => Some(1.0),
        "k" | "kb" | "kbp" => Some(1e3),
        "m" | "mb" | "mbp" => Some(1e6),
        _ => return None,
    };
    Some((number, unit))
}

fn parse(text: &str) -> Option<Region> {
    let text = text.trim();
    let (chromosome, span) = (text.rsplit_once(':')).or(text.split_once(char::is_whitespace))?;
    let span = span.trim().replace("..", "-");
    let (start, end) =
        (span.split_once(['-', '–', '—'])).or(span.split_once(char::is_whitespace))?;
    let [start, end] = [start, end].map(|text| text.replace(char::is_whitespace, ""));
    let ((start, start_unit), (end, end_unit)) = (number_and_unit(&start)?, number_and_unit(&end)?);
    let end_unit = end_unit.unwrap_or(1.0);
    let end = scaled(end, end_unit)?;
    let start = match start_unit {
        Some(unit) => scaled(start, unit)?,
        // In "26.25-27.25Mb" the unit serves both ends. In "500000-2Mb" it cannot.
        None => (scaled(start, end_unit).filter(|&start| start / 10 < end)).or(position(start))?,
    };
    let chromosome = chromosome.trim().to_owned();
    (!chromosome.is_empty()).then_some(Region {
        chromosome,
        start,
        end,
    })
}

impl FromStr for Region {
    type Err = Error;

    fn from_str(text: &str) -> Result<Region, Error> {
        match parse(text) {
            Some(region) if region.start < region.end => Ok(region),
            Some(region) => Err(Error::Input(format!(
                "the region {region} must end after it starts"
            ))),
            None => Err(Error::Input(format!(
                "`{text}` is not a region; write one like chr22:26250000-27250000 or 22:26.25M-27.25M"
            ))),
        }
    }
}

impl fmt::Display for Region {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}:{}-{}", self.chromosome, self.start, self.end)
    }
}

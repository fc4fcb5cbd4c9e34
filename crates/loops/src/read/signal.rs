//! Reads a signal along the genome as its mean on each bead. Where there is none it counts as 0.

use super::bigwig::BigWig;
use super::header::plain;
use super::split::Shape;
use super::table::{ChromosomeSpans, Row, Table, is_blank, lacking_chromosome};
use crate::region::{Grid, same_chromosome};
use manychain_base::{Error, Result};
use std::io::{Read, Seek};
use std::path::Path;

/// Header names for the signal. The first two are what eigenvector tools call compartments.
const SIGNAL_NAMES: [&str; 4] = ["e1", "pc1", "value", "signal"];

/// Reads only the region's part of the file, which `path` names in messages.
pub fn read_bigwig(path: &Path, file: impl Read + Seek, grid: &Grid) -> Result<Vec<f64>> {
    let invalid = |cause: String| Error::Input(format!("{}: {cause}", path.display()));
    let damaged = |error: std::io::Error| invalid(format!("the bigWig is damaged: {error}"));
    let mut file = BigWig::open(file).map_err(damaged)?;
    let (region, chromosomes) = (&grid.region, file.chromosomes().map_err(damaged)?);
    let same = (chromosomes.iter()).filter(|(name, _)| same_chromosome(name, &region.chromosome));
    let Some(&(_, chromosome)) = same.min_by_key(|(name, _)| *name != region.chromosome) else {
        let names = chromosomes.iter().map(|(name, _)| name.as_str());
        return Err(invalid(lacking_chromosome("value", region, names)));
    };
    let (mut means, mut is_empty) = (vec![0.0; grid.beads], true);
    let take = |interval, value: f32| {
        if value.is_finite() {
            add(&mut means, grid, interval, value.into());
            is_empty = false;
        }
    };
    (file.values(chromosome, [region.start, region.end], take)).map_err(damaged)?;
    match is_empty {
        true => Err(invalid(format!("the bigWig has no value in {region}"))),
        false => Ok(means),
    }
}

fn add(means: &mut [f64], grid: &Grid, interval: [u64; 2], value: f64) {
    for (bead, share) in grid.overlaps(interval) {
        means[bead] += share * value;
    }
}

/// Reads a bedGraph, a table whose header names the signal, or a BED file of A and B compartments.
pub fn read_bedgraph(table: &Table, grid: &Grid) -> Result<Vec<f64>> {
    if table.layout.shape == Shape::Paired {
        return Err(table.error("a track is a bigWig or a bedGraph: chromosome, start, end, value"));
    }
    let (region, mut spans, mut inside) = (&grid.region, ChromosomeSpans::default(), Vec::new());
    let header = table.scan(|row, _| {
        let Some([interval, _]) = row.intervals(region)? else {
            return Ok(());
        };
        spans.add(row.fields[0], interval);
        let is_near = interval[0] < region.end && interval[1] > region.start;
        if is_near && same_chromosome(row.fields[0], &region.chromosome) {
            inside.push((row, interval));
        }
        Ok(())
    })?;
    if inside.is_empty() {
        return Err(table.error(spans.why_empty("value", region)));
    }
    let rows = || inside.iter().map(|(row, _)| row);
    let has_labels = rows().any(|row| row.fields.get(3).and_then(|text| label(text)).is_some());
    let has_ranks = rows().any(|row| rank(row).is_ok_and(|rank| rank.fract() != 0.0));
    let named =
        (SIGNAL_NAMES.iter()).find_map(|name| header.iter().position(|own| plain(own) == *name));
    let read = |row: &Row| match named {
        Some(column) => value(row, column),
        None if has_labels && has_ranks => rank(row),
        None if has_labels => row.read(3, "a compartment, such as A or B2", |field| {
            label(field).or(is_blank(field).then_some(0.0))
        }),
        None if row.fields.len() <= 4 => value(row, 3),
        None => Err(format!(
            "a bedGraph has four columns, and this has {}. Keep the chromosome, start, end and value",
            row.fields.len()
        )),
    };
    let mut means = vec![0.0; grid.beads];
    for (row, interval) in &inside {
        let value = read(row).map_err(|cause| table.error_at(row.line, cause))?;
        add(&mut means, grid, *interval, value);
    }
    match means.iter().all(|&mean| mean == 0.0) {
        true => Err(table.error(format!("every value in {region} is 0 or missing"))),
        false => Ok(means),
    }
}

fn value(row: &Row, column: usize) -> std::result::Result<f64, String> {
    row.read(column, "a number like 12 or -0.5", |field| {
        match is_blank(field) {
            true => Some(0.0),
            false => field.parse().ok().filter(|value: &f64| value.abs() < 1e100),
        }
    })
}

/// A score from 0 to 1 in column 5, as −1 to 1.
fn rank(row: &Row) -> std::result::Result<f64, String> {
    row.read(4, "a rank from 0 to 1", |field| {
        let score = field.parse().ok().filter(|s| (0.0..=1.0).contains(s));
        (score.map(|score: f64| 2.0 * score - 1.0)).or(is_blank(field).then_some(0.0))
    })
}

/// +1 for `A` and −1 for `B`, and a fifth more for each level of a label like `A1` or `B.2.1`.
fn label(field: &str) -> Option<f64> {
    let (sign, levels) = match field.split_at_checked(1)? {
        ("A" | "a", levels) => (1.0, levels),
        ("B" | "b", levels) => (-1.0, levels),
        _ => return None,
    };
    let depth = levels.chars().filter(char::is_ascii_digit).count();
    (levels.chars().all(|c| c == '.' || c.is_ascii_digit()))
        .then_some(sign * (1.0 + 0.2 * depth as f64))
}

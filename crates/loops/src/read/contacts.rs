//! Reads a measured contact map, as `cooler dump --join` writes it.

use super::header::plain;
use super::split::Shape;
use super::table::{ChromosomeSpans, Table, is_blank};
use crate::region::{Region, same_chromosome};
use manychain_base::Result;
use std::collections::BTreeSet;

const MIN_BINS: usize = 8;
const MAX_BINS: usize = 5000;

/// The contacts among the bins of one region.
#[derive(Clone, Debug, PartialEq)]
pub struct MeasuredMap {
    /// The start and end of each bin, in order and without gaps.
    pub bins: Vec<[u64; 2]>,
    /// `[bin][bin]`. A pixel that the file omits is 0. A bin without any contact could not be
    /// mapped, so its pixels are NaN.
    pub values: Vec<f32>,
    /// The file's column of counts, counted from 1.
    pub column: usize,
}

pub fn read_contacts(table: &Table, region: &Region) -> Result<MeasuredMap> {
    if table.layout.shape != Shape::Paired {
        return Err(table.error(
            "a map needs both bins' chromosome, start and end in each row, and then the count. \
             Write it with `cooler dump --join`",
        ));
    }
    let (mut spans, mut pixels, mut width) = (ChromosomeSpans::default(), Vec::new(), 0);
    let mut named = None;
    let header = table.scan(|row, names| {
        let Some(bins) = row.intervals(region)? else {
            return Ok(());
        };
        let named = *named.get_or_insert_with(|| {
            let find = |wanted: &&str| names.iter().position(|name| plain(name) == *wanted);
            ["balanced", "count"].iter().find_map(find)
        });
        width = width.max(row.fields.len());
        if same_chromosome(row.fields[0], row.fields[3]) {
            spans.add(row.fields[0], [bins[0][0], bins[1][1]]);
            let is_inside = |[start, end]: [u64; 2]| {
                start < end && region.holds(row.fields[0], [start, end - 1])
            };
            if bins.into_iter().all(is_inside) {
                let read = |column| row.read(column, "a count like 12 or 0.5", count);
                let counts = match named {
                    Some(column) => [read(column)?; 2],
                    None => [read(6)?, read(7)?],
                };
                pixels.push((bins, counts));
            }
        }
        Ok(())
    })?;
    if pixels.is_empty() {
        return Err(table.error(spans.why_empty("pixel", region)));
    }
    let is_balanced = width == 8 && header.get(7).is_none_or(|name| plain(name) == "balanced");
    let named = named.flatten();
    if named.is_none() && width != 7 && !is_balanced {
        return Err(table.error(format!(
            "a map has seven columns, or an eighth of balanced counts, and this has {width}"
        )));
    }
    let seen = pixels.iter().flat_map(|(bins, _)| *bins).collect();
    let bins = all_bins(&seen).map_err(|cause| table.error(cause))?;
    let size = bins.len();
    let (mut values, mut is_mapped) = (vec![0.0; size * size], vec![false; size]);
    for (pixel, counts) in pixels {
        let [i, j] = pixel.map(|[start, _]| bins.partition_point(|bin| bin[0] < start));
        let value = counts[usize::from(is_balanced)];
        if value > 0.0 {
            (values[i * size + j], values[j * size + i]) = (value, value);
            (is_mapped[i], is_mapped[j]) = (true, true);
        }
    }
    if !is_mapped.contains(&true) {
        return Err(table.error(format!("every count in {region} is 0 or missing")));
    }
    for (cell, value) in values.iter_mut().enumerate() {
        if !(is_mapped[cell / size] && is_mapped[cell % size]) {
            *value = f32::NAN;
        }
    }
    Ok(MeasuredMap {
        bins,
        values,
        column: table.layout.column_of(named.unwrap_or(width - 1)),
    })
}

fn count(field: &str) -> Option<f32> {
    let number = field.parse().ok().filter(|n| (0.0..1e30).contains(n));
    if is_blank(field) { Some(0.0) } else { number }
}

/// All bins from the first in `seen` to the last. They are equally long, except that the last bin
/// of a chromosome may be shorter.
fn all_bins(seen: &BTreeSet<[u64; 2]>) -> std::result::Result<Vec<[u64; 2]>, String> {
    let [first, last] = [seen.first(), seen.last()].map(|bin| *bin.expect("there is a pixel"));
    let size = first[1] - first[0];
    let is_even = |&&[start, end]: &&[u64; 2]| {
        (start - first[0]).is_multiple_of(size) && end == (start + size).min(last[1])
    };
    if let Some([start, end]) = seen.iter().find(|bin| !is_even(bin)) {
        return Err(format!(
            "the bins must be evenly {size} bp long, and one is {start}-{end}"
        ));
    }
    let count = ((last[0] - first[0]) / size + 1) as usize;
    if !(MIN_BINS..=MAX_BINS).contains(&count) {
        return Err(format!(
            "the region holds {count} bins of {size} bp, and a comparison takes from \
             {MIN_BINS} to {MAX_BINS}. Dump another resolution"
        ));
    }
    let starts = (first[0]..=last[0]).step_by(size as usize);
    let bin = |start: u64| [start, (start + size).min(last[1])];
    Ok(starts.map(bin).collect())
}

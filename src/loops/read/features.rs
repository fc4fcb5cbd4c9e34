//! Reads the loops or the peaks of one region.

use super::columns::{Columns, Directions, listed};
use super::table::{Holdings, Row, Shape, Table};
use crate::Result;
use crate::loops::region::{Region, same_chromosome};

/// A row of a BEDPE file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Loop {
    /// The midpoints of its two intervals.
    pub anchors: [u64; 2],
    pub weight: f64,
    /// Each anchor's probability of a reverse motif, if the file gives directions.
    pub reverse: Option<[f64; 2]>,
}

/// A row of a BED or narrowPeak file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Peak {
    /// The first and last base pair that it weighs on: in a BED file, its midpoint alone.
    pub span: [u64; 2],
    pub weight: f64,
    pub reverse: Option<f64>,
}

/// What the user says of a file. Columns count from 1, and 0 asks for none.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    pub weight_column: Option<usize>,
    pub direction_columns: Vec<usize>,
    /// Lighter rows are left out.
    pub least_weight: f64,
}

/// The rows that lie wholly in a region. They are all loops or all peaks, and there is one at least.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Features {
    pub loops: Vec<Loop>,
    pub peaks: Vec<Peak>,
    /// As the file spells it.
    pub chromosome: String,
    /// In the whole file.
    pub rows: usize,
    /// Counted from 1. Without one, every weight is 1.
    pub weight_column: Option<usize>,
    pub direction_columns: Vec<usize>,
}

impl Features {
    pub fn count(&self) -> usize {
        self.loops.len() + self.peaks.len()
    }

    pub fn kind(&self) -> &'static str {
        if self.loops.is_empty() {
            "peaks"
        } else {
            "loops"
        }
    }

    /// Says in one line how the file was read.
    pub fn account(&self, region: &Region) -> String {
        let weights = match self.weight_column {
            Some(column) => format!("weights from column {column}"),
            None => "no weight column, so equal weights".to_owned(),
        };
        let columns = Vec::from_iter(self.direction_columns.iter().map(|column| column - 1));
        let directions = match columns.is_empty() {
            true => "no motif directions".to_owned(),
            false => format!("motif directions from {}", listed(&columns)),
        };
        let (inside, rows, kind) = (self.count(), self.rows, self.kind());
        format!("{inside} of {rows} {kind} lie in {region}; {weights}; {directions}")
    }

    fn add(
        &mut self,
        (row, intervals): &(Row, Vec<[u64; 2]>),
        weight: f64,
        directions: &Directions,
        is_spread: bool,
    ) -> std::result::Result<(), String> {
        let reverse = |nth| {
            (!directions.columns.is_empty())
                .then(|| directions.reverse(row, nth))
                .transpose()
        };
        let middle = |[start, end]: [u64; 2]| start.midpoint(end);
        match intervals[..] {
            [first, second] => self.loops.push(Loop {
                anchors: [first, second].map(middle),
                weight,
                reverse: reverse(0)?.zip(reverse(1)?).map(<[f64; 2]>::from),
            }),
            _ => self.peaks.push(Peak {
                span: match intervals[0] {
                    [start, end] if is_spread && start < end => [start, end - 1],
                    interval => [middle(interval); 2],
                },
                weight,
                reverse: reverse(0)?,
            }),
        }
        Ok(())
    }
}

pub fn read_features(table: &Table, region: &Region, selection: &Selection) -> Result<Features> {
    let shape = table.shape();
    let (mut columns, mut holdings) = (Columns::new(shape), Holdings::default());
    let mut inside = Vec::new();
    columns.header = table.scan(shape, |row| {
        let chromosomes = (0..shape.coordinates()).step_by(3);
        // BEDPE marks an end that could not be placed with a dot.
        if chromosomes.clone().any(|column| row.fields[column] == ".") {
            columns.observe(&row.fields, [0; 2]);
            return Ok(());
        }
        let intervals = chromosomes.map(|column| row.interval(column));
        let intervals = intervals.collect::<std::result::Result<Vec<_>, _>>()?;
        let (first, last) = (intervals[0], intervals[intervals.len() - 1]);
        let span = [first[0].min(last[0]), first[1].max(last[1])];
        columns.observe(&row.fields, span);
        if same_chromosome(row.fields[0], row.fields[shape.coordinates() - 3]) {
            holdings.add(row.fields[0], span);
            if region.holds(row.fields[0], span) {
                inside.push((row, intervals));
            }
        }
        Ok(())
    })?;
    if inside.is_empty() {
        let thing = if shape == Shape::Paired {
            "loop"
        } else {
            "peak"
        };
        return Err(table.fault(holdings.why_empty(thing, region)));
    }
    let (weights, directions) =
        (selection.choose(shape, &columns)).map_err(|cause| table.fault(cause))?;
    let mut features = Features {
        chromosome: inside[0].0.fields[0].to_owned(),
        rows: columns.rows,
        weight_column: weights.map(|column| column + 1),
        direction_columns: directions.columns.iter().map(|column| column + 1).collect(),
        ..Features::default()
    };
    for entry @ (row, _) in &inside {
        let at_line = |cause| table.fault_at(row.line, cause);
        let weight = (weights.map_or(Ok(1.0), |column| weight(row, column))).map_err(at_line)?;
        if weight >= selection.least_weight {
            (features.add(entry, weight, &directions, columns.is_narrow_peak()))
                .map_err(at_line)?;
        }
    }
    if features.count() == 0 {
        return Err(table.fault(format!(
            "all {} rows in {region} weigh less than --min-weight {}",
            inside.len(),
            selection.least_weight
        )));
    }
    Ok(features)
}

fn weight(row: &Row, column: usize) -> std::result::Result<f64, String> {
    let expected =
        "a weight: a number like 12 or 0.5, not negative (--weight-column picks another column)";
    row.read(column, expected, |field| {
        field
            .parse()
            .ok()
            .filter(|weight| (0.0..1e100).contains(weight))
    })
}

impl Selection {
    /// The columns of weights and of directions, counted from 0.
    fn choose(
        &self,
        shape: Shape,
        columns: &Columns,
    ) -> std::result::Result<(Option<usize>, Directions), String> {
        let named = self.weight_column.iter().chain(&self.direction_columns);
        if let Some(column) = named
            .into_iter()
            .find(|n| (1..=shape.coordinates()).contains(n))
        {
            return Err(format!("column {column} is a coordinate"));
        }
        if let Some(column) = self
            .direction_columns
            .iter()
            .find(|&&n| n > columns.width())
        {
            return Err(format!("column {column} is missing from every row"));
        }
        let (found, needed) = (columns.directions(), shape.coordinates() / 3);
        let directions = match &self.direction_columns[..] {
            [] => found.clone()?,
            [0] => Directions::default(),
            named if named.len() == needed && !named.contains(&0) => {
                columns.directions_in(named.iter().map(|column| column - 1).collect())
            }
            _ => {
                return Err(format!(
                    "--direction-columns must name {needed} for this file"
                ));
            }
        };
        let weights = match self.weight_column {
            Some(column) => column.checked_sub(1),
            // Directions that the user turned off are still no weights.
            None if directions.columns.is_empty() => columns.weights(&found.unwrap_or_default())?,
            None => columns.weights(&directions)?,
        };
        Ok((weights, directions))
    }
}

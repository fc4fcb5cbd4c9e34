//! Writes a run's stored draws as text for other tools: one flat CSV, or a Stan CSV for each chain.

use super::columns::{ExportColumns, Style};
use super::stan;
use crate::store::{self, Summary, Traces};
use manychain_base::{Error, Result};
use rayon::prelude::*;
use std::io::{self, Write};
use std::path::Path;

/// Threads format about this many numbers before any are written.
const BATCH_VALUES: usize = 1 << 22;
const PIECE_VALUES: usize = 1 << 14;

/// The stored draws of a run. Elements of arrays go first index fastest, as in Stan and R.
pub struct Export {
    pub(super) summary: Summary,
    pub(super) traces: Traces,
    chains: usize,
}

impl Export {
    /// `max_chains` keeps the first so many. `with_bulk` keeps only the draws that have the bulk
    /// variables.
    pub fn open(folder: &Path, max_chains: Option<usize>, with_bulk: bool) -> Result<Export> {
        let (summary, mut traces) = store::read_together(folder, || {
            Ok((store::read_summary(folder)?, store::read_traces(folder)?))
        })?;
        if with_bulk {
            traces.merge_bulk();
        }
        if traces.draws() == 0 {
            return Err(Error::Input(format!(
                "{}: the run stopped before its first draw. `manychain resume` goes on from there",
                folder.display()
            )));
        }
        Ok(Export {
            chains: traces.chains().min(max_chains.unwrap_or(usize::MAX)),
            summary,
            traces,
        })
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    pub fn chains(&self) -> usize {
        self.chains
    }

    pub fn draws(&self) -> usize {
        self.traces.draws()
    }

    /// One table, with the columns `.chain`, `.iteration` and `.draw` of R's posterior package.
    pub fn write_flat(&self, out: &mut dyn Write) -> io::Result<()> {
        let columns = ExportColumns::new(&self.traces, Style::Flat);
        columns.write_heading(&[".chain", ".iteration", ".draw"], out)?;
        let draws = self.draws();
        self.write_rows(&columns, 0..self.chains * draws, out, |row| {
            format!("{},{},{},", row / draws + 1, row % draws + 1, row + 1)
        })
    }

    /// A Stan CSV for each chain. `create` opens the file of a chain, counted from 1.
    pub fn write_stan<W: Write>(
        &self,
        create: impl Fn(usize) -> io::Result<W> + Sync,
    ) -> io::Result<()> {
        let (columns, draws) = (ExportColumns::new(&self.traces, Style::Stan), self.draws());
        (0..self.chains).into_par_iter().try_for_each(|chain| {
            let mut out = create(chain + 1)?;
            out.write_all(stan::settings(&self.summary, &self.traces, chain).as_bytes())?;
            out.write_all(format!("# {}\n", store::seal::BLANK).as_bytes())?;
            columns.write_heading(&[], &mut out)?;
            out.write_all(stan::adaptation(&self.traces, chain).as_bytes())?;
            let rows = chain * draws..(chain + 1) * draws;
            self.write_rows(&columns, rows, &mut out, |_| String::new())?;
            out.write_all(stan::timing(&self.summary).as_bytes())?;
            out.flush()
        })
    }

    /// Rows are numbered through the draws of chain 0, then those of chain 1, and so on.
    fn write_rows(
        &self,
        columns: &ExportColumns,
        rows: std::ops::Range<usize>,
        out: &mut dyn Write,
        opening: impl Fn(usize) -> String + Sync,
    ) -> io::Result<()> {
        let (draws, stored_chains) = (self.draws(), self.traces.chains());
        let [batch, piece] =
            [BATCH_VALUES, PIECE_VALUES].map(|values| values.div_ceil(columns.count()));
        for first in rows.clone().step_by(batch) {
            let end = rows.end.min(first + batch);
            let pieces = (first..end).into_par_iter().step_by(piece).map(|start| {
                let mut text = String::new();
                for row in start..end.min(start + piece) {
                    text += &opening(row);
                    columns.add_row(row % draws * stored_chains + row / draws, &mut text);
                }
                text
            });
            (Vec::from_par_iter(pieces).iter())
                .try_for_each(|text| out.write_all(text.as_bytes()))?;
        }
        Ok(())
    }
}

//! Reads chosen scalars of the stored draws, without holding the rest in memory.

use super::DRAWS_FILE;
use super::reader::{StoredArray, damaged, read_header};
use super::zarr::{Header, POSTERIOR, STATISTICS, group_of};
use manychain_base::Result;
use manychain_base::variable::Variable;
use rayon::prelude::*;
use std::path::{Path, PathBuf};

/// The first chains of a run's store. Each scalar comes as a `[draw][chain]` table.
pub struct Selection {
    pub(super) header: Header,
    folder: PathBuf,
    chains: usize,
}

impl Selection {
    /// All the stored chains.
    pub fn open(folder: &Path) -> Result<Selection> {
        let header = read_header(folder)?;
        if header.chains == 0 || header.thin == 0 {
            return Err(damaged(&folder.join(DRAWS_FILE), "it has no chains"));
        }
        Ok(Selection {
            folder: folder.to_owned(),
            chains: header.chains,
            header,
        })
    }

    pub fn at_most(self, chains: usize) -> Selection {
        let chains = chains.clamp(1, self.chains);
        Selection { chains, ..self }
    }

    pub fn chains(&self) -> usize {
        self.chains
    }

    pub fn draws(&self) -> usize {
        self.header.snapshots.div_ceil(self.header.thin)
    }

    pub fn thin(&self) -> usize {
        self.header.thin
    }

    /// The scalars at these places, in rising order, among the summary's quantities.
    pub fn scalars(&self, places: &[usize]) -> Result<Vec<Vec<f64>>> {
        let layout = &self.header.layout;
        let (mut first, mut rest, mut wanted) = (0, places, Vec::new());
        for variable in layout.quantities.iter().chain(&layout.derived) {
            let own;
            (own, rest) = rest.split_at(rest.partition_point(|&at| at < first + variable.size()));
            if !own.is_empty() {
                wanted.push((variable, Vec::from_iter(own.iter().map(|at| at - first))));
            }
            first += variable.size();
        }
        if !rest.is_empty() {
            let cause = "it has fewer quantities than the summary";
            return Err(damaged(&self.folder.join(DRAWS_FILE), cause));
        }
        let read = (wanted.par_iter()).map(|(variable, elements)| {
            self.elements(group_of(variable, POSTERIOR), variable, elements)
        });
        Ok(Vec::from_iter(
            read.collect::<Result<Vec<_>>>()?.into_iter().flatten(),
        ))
    }

    /// A statistic of the transition, if the run has it.
    pub fn statistic(&self, name: &str) -> Result<Option<Vec<f64>>> {
        let all = &self.header.layout.statistics;
        let Some(variable) = all.iter().find(|variable| variable.name == name) else {
            return Ok(None);
        };
        Ok(self.elements(STATISTICS, variable, &[0])?.pop())
    }

    /// Every scalar of some variables, given the group of each.
    pub(super) fn whole(
        &self,
        variables: &[Variable],
        group: fn(&Variable) -> &'static str,
    ) -> Result<Vec<Vec<f64>>> {
        let mut tables = Vec::new();
        for variable in variables {
            let all = Vec::from_iter(0..variable.size());
            tables.extend(self.elements(group(variable), variable, &all)?);
        }
        Ok(tables)
    }

    /// The draws of the bulk variables and those variables, if the store has any.
    pub(super) fn into_bulk(mut self) -> Option<(Selection, Vec<Variable>)> {
        let bulk = (self.header.bulk.take()).filter(|bulk| bulk.chains > 0 && bulk.thin > 0)?;
        (self.header.chains, self.header.thin) = (bulk.chains, bulk.thin);
        self.chains = bulk.chains;
        Some((self, bulk.variables))
    }

    fn elements(
        &self,
        group: &str,
        variable: &Variable,
        offsets: &[usize],
    ) -> Result<Vec<Vec<f64>>> {
        let name = self.header.renamed.get(&variable.name);
        let path = format!("{group}/{}", name.unwrap_or(&variable.name));
        let (array, draws) = (StoredArray::open(&self.folder, &path)?, self.draws());
        if array.shape != [&[self.header.chains, draws], &variable.shape[..]].concat() {
            let place = self.folder.join(DRAWS_FILE).join(path);
            return Err(damaged(&place, "its shape has changed"));
        }
        let mut tables = vec![vec![0.0; draws * self.chains]; offsets.len()];
        let size = variable.size();
        array.visit(self.chains, |chain, trace| {
            for (table, &offset) in tables.iter_mut().zip(offsets) {
                let rows = table.chunks_exact_mut(self.chains);
                for (row, draw) in rows.zip(trace.chunks_exact(size)) {
                    row[chain] = draw[offset];
                }
            }
        })?;
        Ok(tables)
    }
}

//! A growing list of numbers whose earlier pages may be on the disk, so that a run's memory does
//! not follow its length.

use manychain_base::{Error, Result};
use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

/// A page holds this many draws of one scalar in every stored chain.
pub const PAGE_DRAWS: usize = 1024;

/// A nameless temporary file of pages. Like a C stream, it keeps its first error for
/// [`Pager::check`], and reads zeros after a failure.
pub struct Pager {
    folder: PathBuf,
    /// The numbers in a page.
    page: usize,
    pages: Mutex<Pages>,
    failure: OnceLock<io::Error>,
}

#[derive(Default)]
struct Pages {
    /// It is made for the first page.
    file: Option<File>,
    count: usize,
    free: Vec<usize>,
}

impl Pager {
    /// `folder` should be the run's own, since `/tmp` is often small or in memory.
    pub fn new(folder: &Path, chains: usize) -> Arc<Pager> {
        Arc::new(Pager {
            folder: folder.to_owned(),
            page: PAGE_DRAWS * chains.max(32),
            pages: Mutex::default(),
            failure: OnceLock::new(),
        })
    }

    /// Nothing that was computed from its tables may be used if this fails.
    pub fn check(&self) -> Result<()> {
        self.failure.get().map_or(Ok(()), |error| {
            let source = io::Error::new(error.kind(), error.to_string());
            Err(Error::Output {
                path: self.folder.clone(),
                source,
            })
        })
    }

    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.pages
            .lock()
            .expect("no thread panics while it holds the lock")
    }

    fn allocate(&self) -> usize {
        let mut pages = self.pages();
        pages.free.pop().unwrap_or_else(|| {
            pages.count += 1;
            pages.count - 1
        })
    }

    fn access(
        &self,
        page: usize,
        offset: usize,
        transfer: impl FnOnce(&mut File) -> io::Result<()>,
    ) {
        let attempt = || {
            let mut pages = self.pages();
            let file = match &mut pages.file {
                Some(file) => file,
                none => none.insert(tempfile::tempfile_in(&self.folder)?),
            };
            file.seek(SeekFrom::Start(8 * (page * self.page + offset) as u64))?;
            transfer(file)
        };
        if let Err(error) = attempt() {
            self.failure.get_or_init(|| error);
        }
    }
}

/// The values of one scalar, as `[draw][chain]`. A run that is held in memory has no pager, and
/// each of its tables dereferences to a `Vec`.
#[derive(Default)]
pub struct Table {
    pager: Option<Arc<Pager>>,
    /// Where the full pages are in the pager's file.
    pages: Vec<usize>,
    /// The values after them.
    tail: Vec<f64>,
}

impl Table {
    pub(crate) fn new(pager: Option<Arc<Pager>>) -> Table {
        Table {
            pager,
            pages: Vec::new(),
            tail: Vec::new(),
        }
    }

    /// An empty table with the same pager.
    pub(crate) fn sibling(&self) -> Table {
        Table::new(self.pager.clone())
    }

    /// The most values that it holds in memory.
    pub(crate) fn page(&self) -> usize {
        self.pager.as_ref().map_or(usize::MAX, |pager| pager.page)
    }

    fn paged(&self) -> usize {
        self.pages.len() * self.page()
    }

    pub(crate) fn size(&self) -> usize {
        self.paged() + self.tail.len()
    }

    pub(crate) fn in_memory(&self) -> Option<&[f64]> {
        self.pages.is_empty().then_some(&self.tail)
    }

    pub(crate) fn reserve_for(&mut self, size: usize) {
        self.tail
            .reserve_exact(size.min(self.page()).saturating_sub(self.tail.len()));
    }

    pub(crate) fn add(&mut self, mut values: &[f64]) {
        while let Some(pager) = &self.pager
            && let Some((now, rest)) = values.split_at_checked(pager.page - self.tail.len())
            && !rest.is_empty()
        {
            self.tail.reserve_exact(now.len());
            self.tail.extend_from_slice(now);
            let page = pager.allocate();
            pager.access(page, 0, |file| {
                file.write_all(bytemuck::cast_slice(&self.tail))
            });
            self.pages.push(page);
            self.tail.clear();
            values = rest;
        }
        self.tail.extend_from_slice(values);
    }

    /// As [`Table::add`], with no copy if these are the first values and they fit in memory.
    pub(crate) fn append(&mut self, values: Vec<f64>) {
        match self.size() == 0 && values.len() <= self.page() {
            true => self.tail = values,
            false => self.add(&values),
        }
    }

    /// Cuts it short, or pads it with NaN.
    pub(crate) fn set_size(&mut self, size: usize) {
        if let Some(pager) = self
            .pager
            .clone()
            .filter(|_| size <= self.paged() && !self.pages.is_empty())
        {
            let kept = size.saturating_sub(1) / pager.page;
            self.tail = self.read(kept * pager.page..size).into_owned();
            pager.pages().free.extend(self.pages.drain(kept..));
        }
        self.tail.truncate(size - self.paged());
        self.reserve_for(size);
        while self.size() < size {
            self.add(&[f64::NAN; 1024][..(size - self.size()).min(1024)]);
        }
    }

    /// Calls `transfer` with each part of a range that lies in one page, counted from the range's start.
    fn on_disk(
        &self,
        range: &Range<usize>,
        mut transfer: impl FnMut(&mut File, Range<usize>) -> io::Result<()>,
    ) {
        let (mut at, end) = (range.start, range.end.min(self.paged()));
        while let Some(pager) = self.pager.as_ref().filter(|_| at < end) {
            let next = (at + 1).next_multiple_of(pager.page).min(end);
            let part = at - range.start..next - range.start;
            pager.access(self.pages[at / pager.page], at % pager.page, |file| {
                transfer(file, part)
            });
            at = next;
        }
    }

    fn in_tail(&self, range: &Range<usize>) -> Range<usize> {
        range.start.saturating_sub(self.paged())..range.end.saturating_sub(self.paged())
    }

    pub(crate) fn read(&self, range: Range<usize>) -> Cow<'_, [f64]> {
        let tail = &self.tail[self.in_tail(&range)];
        if tail.len() == range.len() {
            return tail.into();
        }
        let mut values = vec![0.0; range.len()];
        self.on_disk(&range, |file, part| {
            file.read_exact(bytemuck::cast_slice_mut(&mut values[part]))
        });
        values[range.len() - tail.len()..].copy_from_slice(tail);
        values.into()
    }

    pub(crate) fn write(&mut self, start: usize, values: &[f64]) {
        let range = start..start + values.len();
        self.on_disk(&range, |file, part| {
            file.write_all(bytemuck::cast_slice(&values[part]))
        });
        let tail = self.in_tail(&range);
        self.tail[tail.clone()].copy_from_slice(&values[values.len() - tail.len()..]);
    }

    /// The first `size` values, in blocks of whole rows that fit a page.
    pub(crate) fn blocks(&self, size: usize, row: usize) -> impl Iterator<Item = Cow<'_, [f64]>> {
        let step = (self.page() / row).max(1) * row;
        (0..size)
            .step_by(step)
            .map(move |start| self.read(start..start + step.min(size - start)))
    }

    pub(crate) fn all(&self, size: usize, holds: impl Fn(f64) -> bool) -> bool {
        self.blocks(size, 1)
            .all(|block| block.iter().all(|&x| holds(x)))
    }

    /// The first `kept` values of every `skip`-th row.
    pub(crate) fn picked(&self, row: usize, kept: usize, skip: usize) -> Table {
        let mut picked = self.sibling();
        picked.reserve_for((self.size() / row).div_ceil(skip) * kept);
        for block in self.blocks(self.size(), row * skip) {
            block
                .chunks_exact(row)
                .step_by(skip)
                .for_each(|row| picked.add(&row[..kept]));
        }
        picked
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        if let Some(pager) = &self.pager {
            pager.pages().free.append(&mut self.pages);
        }
    }
}

impl From<Vec<f64>> for Table {
    fn from(tail: Vec<f64>) -> Table {
        Table {
            pager: None,
            pages: Vec::new(),
            tail,
        }
    }
}

impl std::ops::Deref for Table {
    type Target = Vec<f64>;

    fn deref(&self) -> &Vec<f64> {
        assert!(
            self.pager.is_none(),
            "a table with a pager is read in blocks"
        );
        &self.tail
    }
}

impl<'a> IntoIterator for &'a Table {
    type Item = &'a f64;
    type IntoIter = std::slice::Iter<'a, f64>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}

impl serde::Serialize for Table {
    fn serialize<S: serde::Serializer>(&self, out: S) -> std::result::Result<S::Ok, S::Error> {
        self.read(0..self.size()).serialize(out)
    }
}

impl PartialEq for Table {
    fn eq(&self, other: &Table) -> bool {
        self.read(0..self.size()) == other.read(0..other.size())
    }
}

impl Clone for Table {
    fn clone(&self) -> Table {
        let mut copy = self.sibling();
        self.blocks(self.size(), 1)
            .for_each(|block| copy.add(&block));
        copy
    }
}

impl std::fmt::Debug for Table {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        self.read(0..self.size()).fmt(out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use manychain_base::rng::Streams;

    #[test]
    fn a_paged_table_acts_as_a_vector() {
        let folder = tempfile::tempdir().unwrap();
        let pager = Pager::new(folder.path(), 1);
        let (mut table, mut plain) = (Table::new(Some(pager.clone())), Vec::new());
        let mut stream = Streams::new(1).whole_run(0);
        // Half of the places are on the edge of a page.
        let mut place = |end: usize| {
            let at = stream.below(end as u32 + 1) as usize;
            if stream.below(2) == 0 {
                at
            } else {
                at - at % pager.page
            }
        };
        for round in 0..300 {
            let values = Vec::from_iter((0..place(2 * pager.page)).map(|at| (at * round) as f64));
            match round % 4 {
                0 => {
                    plain.resize(place(plain.len() + pager.page), f64::NAN);
                    table.set_size(plain.len());
                }
                1 if values.len() <= plain.len() => {
                    let start = place(plain.len() - values.len());
                    plain[start..][..values.len()].copy_from_slice(&values);
                    table.write(start, &values);
                }
                _ => {
                    plain.extend(&values);
                    table.add(&values);
                }
            }
            let end = place(plain.len());
            let range = place(end)..end;
            let bits = |values: &[f64]| Vec::from_iter(values.iter().map(|x| x.to_bits()));
            assert!(bits(&table.read(range.clone())) == bits(&plain[range]));
            assert!(table.size() == plain.len() && table.tail.len() <= pager.page);
        }
        assert!(pager.check().is_ok() && pager.pages().count < 30);
    }

    #[test]
    fn a_page_that_cannot_be_written_is_an_error() {
        let pager = Pager::new("no such folder".as_ref(), 1);
        Table::new(Some(pager.clone())).set_size(2 * pager.page);
        assert!(matches!(pager.check(), Err(Error::Output { .. })));
    }
}

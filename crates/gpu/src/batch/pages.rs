//! Shares large buffers among the members of a batch, so that one bind group serves them all.
//!
//! Buffers of one name share pages. A dispatch may not bind one buffer both to read and to write,
//! so the buffers of one job must differ in name.

use super::locked;
use manychain_base::Result;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, Condvar, Mutex, PoisonError};

/// Regions start at multiples of this, and so at whole elements.
const ALIGNMENT: u64 = 256;
/// A page has room for each member to take twice what the first did, and at least this much.
const MIN_SHARE: u64 = 64 << 10;
const MAX_PAGE: u64 = 128 << 20;
/// A member does not start while the others hold so much that it would take more than this.
const BUDGET: u64 = 512 << 20;

/// A buffer, or a part of one.
#[derive(Clone)]
pub struct Region {
    pub(crate) buffer: wgpu::Buffer,
    pub(crate) bytes: Range<u64>,
    _lease: Option<Arc<Lease>>,
}

impl Region {
    pub(crate) fn whole(buffer: wgpu::Buffer) -> Region {
        Region {
            bytes: 0..buffer.size(),
            buffer,
            _lease: None,
        }
    }
}

pub struct Pages {
    width: u64,
    state: Mutex<State>,
    freed: Condvar,
}

#[derive(Default)]
struct State {
    pages: Vec<Page>,
    /// The bytes of each member that has any.
    held: HashMap<usize, u64>,
}

struct Page {
    what: String,
    buffer: wgpu::Buffer,
    /// From the start of each region to its end.
    regions: BTreeMap<u64, u64>,
    /// The bytes from here on are still zero.
    untouched: u64,
}

struct Lease {
    pages: Arc<Pages>,
    member: usize,
    buffer: wgpu::Buffer,
    bytes: Range<u64>,
}

/// The start of the first gap of so many bytes.
fn first_fit(regions: &BTreeMap<u64, u64>, size: u64, bytes: u64) -> Option<u64> {
    let mut free = 0;
    for (&start, &end) in regions.iter().chain([(&size, &size)]) {
        if free + bytes <= start {
            return Some(free);
        }
        free = end.next_multiple_of(ALIGNMENT);
    }
    None
}

impl Pages {
    pub fn new(width: usize) -> Pages {
        Pages {
            width: width as u64,
            state: Mutex::default(),
            freed: Condvar::new(),
        }
    }

    /// See [`Member::lease`](super::Member::lease).
    pub fn lease(
        self: &Arc<Pages>,
        member: usize,
        what: &str,
        [bytes, limit]: [u64; 2],
        allocate: impl FnOnce(u64) -> Result<wgpu::Buffer>,
    ) -> Result<(Region, bool)> {
        // Only a member that holds nothing waits, so no two wait for each other.
        let must_wait = |State { held, .. }: &mut State| {
            let is_new = !held.is_empty() && !held.contains_key(&member);
            is_new && held.values().sum::<u64>() + bytes > BUDGET
        };
        let mut state = (self.freed.wait_while(locked(&self.state), must_wait))
            .unwrap_or_else(PoisonError::into_inner);
        let State { pages, held } = &mut *state;
        let gap = |(nth, page): (usize, &Page)| {
            (page.what == what).then_some(())?;
            Some((nth, first_fit(&page.regions, page.buffer.size(), bytes)?))
        };
        let (nth, start) = match pages.iter().enumerate().find_map(gap) {
            Some(found) => found,
            None => {
                let ample = self.width * (2 * bytes).max(MIN_SHARE);
                let size = ample.min(MAX_PAGE).min(limit) / ALIGNMENT * ALIGNMENT;
                pages.push(Page {
                    what: what.to_owned(),
                    buffer: allocate(size.max(bytes))?,
                    regions: BTreeMap::new(),
                    untouched: 0,
                });
                (pages.len() - 1, 0)
            }
        };
        let (page, bytes) = (&mut pages[nth], start..start + bytes);
        let is_used = start < page.untouched;
        page.untouched = page.untouched.max(bytes.end);
        page.regions.insert(start, bytes.end);
        *held.entry(member).or_default() += bytes.end - start;
        let lease = Lease {
            pages: self.clone(),
            member,
            buffer: page.buffer.clone(),
            bytes: bytes.clone(),
        };
        let region = Region {
            buffer: page.buffer.clone(),
            bytes,
            _lease: Some(Arc::new(lease)),
        };
        Ok((region, is_used))
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let State { pages, held } = &mut *locked(&self.pages.state);
        for page in pages.iter_mut().filter(|page| page.buffer == self.buffer) {
            page.regions.remove(&self.bytes.start);
        }
        pages.retain(|page| !page.regions.is_empty());
        *held.entry(self.member).or_default() -= self.bytes.end - self.bytes.start;
        held.retain(|_, bytes| *bytes > 0);
        self.pages.freed.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_region_takes_the_first_aligned_gap_that_holds_it() {
        let regions = BTreeMap::from([(0, 100), (512, 768)]);
        let starts = [64, 256, 257, 1280, 1281].map(|bytes| first_fit(&regions, 2048, bytes));
        assert_eq!(starts, [Some(256), Some(256), Some(768), Some(768), None]);
    }
}

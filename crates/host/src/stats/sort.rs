//! Sorts a trace in linear time, remembering where each value came from.

use std::hint::select_unpredictable;

const DIGIT_BITS: u32 = 11;
const DIGITS: usize = 3;
const BUCKETS: usize = 1 << DIGIT_BITS;

/// A radix sort, with buffers that serve one trace after another.
#[derive(Default)]
pub struct Sorter {
    /// A 32-bit key in the high word, and the value's index in the low word.
    entries: Vec<u64>,
    spare: Vec<u64>,
    /// Each value with its index, smallest first.
    pub sorted: Vec<(f64, u32)>,
    folded: Vec<(f64, u32)>,
}

impl Sorter {
    /// Orders finite values, of which there are at least one and fewer than 2³².
    pub fn sort(&mut self, values: &[f64]) {
        // Keys are taken about a typical value, so that a large mean does not use up their bits.
        let centre = values[0];
        self.entries.clear();
        let entry = |(index, value): (usize, &f64)| key(value - centre) << 32 | index as u64;
        self.entries.extend(values.iter().enumerate().map(entry));
        self.sort_by_key();
        self.sorted.clear();
        let with_value = |&entry: &u64| (values[entry as u32 as usize], entry as u32);
        self.sorted.extend(self.entries.iter().map(with_value));
        // Only values that share a key can still be out of order.
        let mut next = 1;
        while let Some(offset) = self.sorted[next - 1..]
            .windows(2)
            .position(|pair| pair[0].0 > pair[1].0)
        {
            let at = next + offset;
            let shares_key = |entry: &&u64| *entry >> 32 == self.entries[at] >> 32;
            let before = self.entries[..at].iter().rev();
            let start = at - before.take_while(shares_key).count();
            next = at + self.entries[at..].iter().take_while(shares_key).count();
            self.sorted[start..next].sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        }
    }

    /// Replaces the values by their distances from a centre, in order, by merging the two sides.
    pub fn fold(&mut self, centre: f64) {
        let (sorted, count) = (&self.sorted, self.sorted.len());
        self.folded.resize(count, (0.0, 0));
        let distance = |at: usize| (sorted[at].0 - centre).abs();
        // Each step waits for the last, so the nearest values and the farthest are merged at once.
        // The next from within are `below - 1` and `above`, and from without `low` and `high - 1`.
        let split = sorted.partition_point(|&(value, _)| value < centre);
        let (mut low, mut below, mut above, mut high) = (0, split, split, count);
        let (near, far) = self.folded.split_at_mut(count / 2);
        let mut near = near.iter_mut();
        for slot in far.iter_mut().rev() {
            let is_low = centre - sorted[low].0 > sorted[high - 1].0 - centre;
            let at = select_unpredictable(is_low, low, high - 1);
            *slot = (distance(at), sorted[at].1);
            (low, high) = (low + usize::from(is_low), high - usize::from(!is_low));
            let Some(slot) = near.next() else { break };
            let is_below = below > 0 && (above == count || distance(below - 1) <= distance(above));
            let at = select_unpredictable(is_below, below.wrapping_sub(1), above);
            *slot = (distance(at), sorted[at].1);
            (below, above) = (
                below - usize::from(is_below),
                above + usize::from(!is_below),
            );
        }
        std::mem::swap(&mut self.sorted, &mut self.folded);
    }

    fn sort_by_key(&mut self) {
        let mut counts = [[0u32; BUCKETS]; DIGITS];
        for &entry in &self.entries {
            for (place, counts) in counts.iter_mut().enumerate() {
                counts[digit(entry, place)] += 1;
            }
        }
        self.spare.resize(self.entries.len(), 0);
        for (place, next) in counts.iter_mut().enumerate() {
            let mut total = 0;
            for slot in next.iter_mut() {
                total += std::mem::replace(slot, total);
            }
            for &entry in &self.entries {
                let slot = &mut next[digit(entry, place)];
                self.spare[*slot as usize] = entry;
                *slot += 1;
            }
            std::mem::swap(&mut self.entries, &mut self.spare);
        }
    }
}

/// The bits of the nearest f32, arranged to sort as the numbers do.
fn key(value: f64) -> u64 {
    let bits = (value as f32).to_bits();
    let negative = ((bits as i32) >> 31) as u32;
    u64::from(bits ^ (negative | 1 << 31))
}

fn digit(entry: u64, place: usize) -> usize {
    (entry >> (32 + DIGIT_BITS * place as u32)) as usize % BUCKETS
}

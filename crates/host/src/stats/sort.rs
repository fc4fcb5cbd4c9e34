//! Sorts a trace in linear time, remembering where each value came from.

use super::groups::range;
use std::hint::select_unpredictable;

const DIGIT_BITS: u32 = 11;
const BUCKETS: usize = 1 << DIGIT_BITS;

/// Up to so many values, two digits on an even grid tell nearly all of them apart.
const FEW_VALUES: usize = 1 << 14;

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
        if values.len() <= FEW_VALUES {
            // The grid is three times as wide as a sample of the values. The rest share its ends.
            let sample = values.iter().step_by(values.len() / 128 + 1);
            let (low, high) = range(&Vec::from_iter(sample.copied()));
            let cells = (BUCKETS * BUCKETS) as f64;
            let (start, scale) = (low - (high - low), cells / 3.0 / (high - low));
            let cell = |value: f64| ((value - start) * scale).max(0.0).min(cells - 1.0) as u32;
            self.sort_by_key::<2>(values, |value| cell(value).into());
        } else {
            // Keys are taken about a typical value, so that a large mean does not use up their bits.
            self.sort_by_key::<3>(values, |value| key(value - values[0]));
        }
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
        let sorted = &mut self.sorted[..];
        sorted
            .iter_mut()
            .for_each(|(value, _)| *value = (*value - centre).abs());
        self.folded.resize(sorted.len(), (0.0, 0));
        // The distances fall and then rise, so the farthest is at one end or the other. Each step
        // waits for the last, and their bits compare sooner than they do.
        let (mut low, mut high) = (0, sorted.len() - 1);
        for slot in self.folded.iter_mut().rev() {
            let is_low = sorted[low].0.to_bits() >= sorted[high].0.to_bits();
            *slot = sorted[select_unpredictable(is_low, low, high)];
            (low, high) = (
                low + usize::from(is_low),
                high.wrapping_sub(usize::from(!is_low)),
            );
        }
        std::mem::swap(&mut self.sorted, &mut self.folded);
    }

    fn sort_by_key<const DIGITS: usize>(&mut self, values: &[f64], key: impl Fn(f64) -> u64) {
        self.entries.clear();
        let entry = |(index, &value): (usize, &f64)| key(value) << 32 | index as u64;
        self.entries.extend(values.iter().enumerate().map(entry));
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

#[cfg(test)]
mod tests {
    use super::*;
    use manychain_base::rng::Streams;

    #[test]
    fn sorting_and_folding_agree_with_a_comparison_sort() {
        let shapes: [fn(f64) -> f64; 6] = [
            |u| 1e9 + u,
            |u| u.powi(-9),
            |u| (4.0 * u).floor(),
            |u| if u < 0.99 { 1.0 } else { u },
            |u| (2.0 * u - 1.0) * f64::MAX,
            |u| u * 1e-320,
        ];
        let (mut stream, mut sorter) = (Streams::new(1).whole_run(0), Sorter::default());
        for shape in shapes {
            for count in [1, 2, 3, 1001, FEW_VALUES + 1] {
                let mut values = Vec::from_iter((0..count).map(|_| shape(stream.uniform())));
                sorter.sort(&values);
                for _ in 0..2 {
                    let mut sorted = values.clone();
                    sorted.sort_unstable_by(f64::total_cmp);
                    assert!(sorter.sorted.iter().map(|pair| &pair.0).eq(&sorted));
                    let mut placed = vec![f64::NAN; count];
                    (sorter.sorted.iter()).for_each(|&(value, at)| placed[at as usize] = value);
                    assert!(placed == values);
                    let median = sorted[count / 2];
                    sorter.fold(median);
                    values.iter_mut().for_each(|x| *x = (*x - median).abs());
                }
            }
        }
    }
}

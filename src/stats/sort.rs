//! Sorts a trace in linear time, remembering where each value came from.

const DIGIT_BITS: u32 = 11;
const DIGITS: usize = 3;
const BUCKETS: usize = 1 << DIGIT_BITS;

/// A radix sort, with buffers that serve one trace after another.
#[derive(Default)]
pub struct Sorter {
    /// A 32-bit key in the high word, and the value's index in the low word.
    entries: Vec<u64>,
    spare: Vec<u64>,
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
        for run in self.entries.chunk_by_mut(|a, b| a >> 32 == b >> 32) {
            if run.len() > 1 {
                run.sort_unstable_by(|&a, &b| values[index(a)].total_cmp(&values[index(b)]));
            }
        }
    }

    /// Orders the same values by their distance from a centre, by merging the two sides.
    pub fn fold(&mut self, values: &[f64], centre: f64) {
        let distance = |entry: u64| (values[index(entry)] - centre).abs();
        let sorted = std::mem::replace(&mut self.entries, std::mem::take(&mut self.spare));
        self.entries.resize(sorted.len(), 0);
        let (mut low, mut high) = (0, sorted.len() - 1);
        for slot in self.entries.iter_mut().rev() {
            let is_low = distance(sorted[low]) >= distance(sorted[high]);
            *slot = sorted[if is_low { low } else { high }];
            (low, high) = (low + usize::from(is_low), high - usize::from(!is_low));
        }
        self.spare = sorted;
    }

    /// The index of the value with this zero-based rank.
    pub fn index_of_rank(&self, rank: usize) -> usize {
        index(self.entries[rank])
    }

    /// The values' indices, smallest value first.
    pub fn indices(&self) -> impl DoubleEndedIterator<Item = usize> {
        self.entries.iter().map(|&entry| index(entry))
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

fn index(entry: u64) -> usize {
    entry as u32 as usize
}

//! The order in which a sweep visits the spins.
//!
//! Spins are coloured so that no two neighbours match, and visited colour by colour. The order is
//! cut into *strips*, each with its own random streams. The strips of one colour do not see each
//! other, so a GPU can run them side by side and still give the chains of a plain sweep.

use std::ops::Range;

/// The byte kernel sums a strip's changes of energy in 16 bits.
pub const MAX_STRIP_SITES: usize = 128;

/// The work in a strip, in bonds. It is large enough to amortise opening a random stream.
const STRIP_COST: usize = 1024;

/// The work of a visit apart from its bonds.
const VISIT_COST: usize = 8;

/// A *site* is a place in the order.
pub struct Order {
    /// The variable at each site.
    pub variables: Vec<u32>,
    /// The first site of each strip, and then the number of sites.
    pub bounds: Vec<u32>,
    pub stages: Vec<Stage>,
}

/// A run of strips.
pub struct Stage {
    pub strips: Range<usize>,
    /// Whether they may run in any order.
    pub independent: bool,
}

impl Order {
    pub fn new<N: ExactSizeIterator<Item = u32>>(
        count: usize,
        neighbours: impl Fn(u32) -> N,
    ) -> Order {
        let cost = |&variable: &u32| VISIT_COST + neighbours(variable).len();
        let mut order = Order {
            variables: Vec::with_capacity(count),
            bounds: vec![0],
            stages: Vec::new(),
        };
        // Colours too small to share out are run one after another.
        let mut small = Vec::new();
        for mut colour in colours(count, &neighbours) {
            // Sorting by degree makes the lengths of the loops over bonds predictable.
            colour.sort_by_key(cost);
            if colour.iter().map(cost).sum::<usize>() > STRIP_COST {
                order.append(&colour, true, cost);
            } else {
                small.extend(colour);
            }
        }
        if !small.is_empty() {
            order.append(&small, false, cost);
        }
        order
    }

    pub fn strips(&self) -> impl Iterator<Item = Range<usize>> {
        (self.bounds.windows(2)).map(|pair| pair[0] as usize..pair[1] as usize)
    }

    fn append(&mut self, variables: &[u32], independent: bool, cost: impl Fn(&u32) -> usize) {
        let first = self.bounds.len() - 1;
        let (mut sites, mut work) = (0, 0);
        for (nth, variable) in variables.iter().enumerate() {
            self.variables.push(*variable);
            (sites, work) = (sites + 1, work + cost(variable));
            if sites == MAX_STRIP_SITES || work >= STRIP_COST || nth + 1 == variables.len() {
                self.bounds.push(self.variables.len() as u32);
                (sites, work) = (0, 0);
            }
        }
        self.stages.push(Stage {
            strips: first..self.bounds.len() - 1,
            independent,
        });
    }
}

/// Greedy colouring: each variable takes the first colour that no earlier neighbour has. Returns
/// the variables of each colour.
fn colours<N: Iterator<Item = u32>>(count: usize, neighbours: impl Fn(u32) -> N) -> Vec<Vec<u32>> {
    let mut colours: Vec<Vec<u32>> = Vec::new();
    let mut colour_of: Vec<u32> = Vec::with_capacity(count);
    // For each colour, the last variable that could not take it.
    let mut barred = Vec::new();
    for variable in 0..count as u32 {
        for earlier in neighbours(variable).filter(|&other| other < variable) {
            barred[colour_of[earlier as usize] as usize] = Some(variable);
        }
        let free = barred.iter().position(|&last| last != Some(variable));
        let colour = free.unwrap_or_else(|| {
            barred.push(None);
            colours.push(Vec::new());
            colours.len() - 1
        });
        colours[colour].push(variable);
        colour_of.push(colour as u32);
    }
    colours
}

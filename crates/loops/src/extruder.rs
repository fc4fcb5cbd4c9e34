//! An extruder, and the arrangements of them that exclusion allows.

use super::parameters::Dynamics;
use super::tables::Tables;
use manychain_base::rng::Stream;

/// What a bead holds, in a chain's map of beads. The low bit says that it is taken.
pub const FREE: u8 = 0;
pub const LEFT_LEG: u8 = 1;
pub const RIGHT_LEG: u8 = 3;

/// Two legs on the chain of beads, with `left < right`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Extruder {
    pub left: usize,
    pub right: usize,
}

impl Extruder {
    /// A newly bound extruder.
    pub fn bound_at(left: usize) -> Extruder {
        Extruder {
            left,
            right: left + 2,
        }
    }

    /// Reads one word of [`State::integers`](manychain_base::ensemble::State::integers).
    #[inline(always)]
    pub fn unpack(word: u32) -> Extruder {
        Extruder {
            left: (word & 0xffff) as usize,
            right: (word >> 16) as usize,
        }
    }

    pub fn pack(self) -> u32 {
        (self.left | self.right << 16) as u32
    }

    pub fn length(self) -> usize {
        self.right - self.left
    }

    /// Whether the two loops share a bead or, unless `crossing`, interleave. They may nest.
    pub fn clashes_with(self, other: Extruder, crossing: bool) -> bool {
        let legs = [other.left, other.right];
        let [first, second] = legs.map(|leg| (self.left..self.right).contains(&leg));
        legs.contains(&self.left) || legs.contains(&self.right) || (first != second && !crossing)
    }
}

/// The whole state of one chain.
#[derive(Clone, Debug)]
pub struct Arrangement {
    pub extruders: Vec<Extruder>,
    /// By bead. It is empty without a Potts term.
    pub states: Vec<u32>,
}

impl Arrangement {
    /// Extruders on disjoint blocks of three beads, and uniform states.
    pub fn random(tables: &Tables, stream: &mut Stream<u32>) -> Arrangement {
        let extruders = scatter(tables.beads, tables.extruders, stream);
        let counts = (tables.potts.iter()).flat_map(|potts| vec![potts.states; tables.beads]);
        let states = counts.map(|count| stream.below(count)).collect();
        Arrangement { extruders, states }
    }

    /// Reads one chain from a `[row][chain]` table.
    pub fn of_chain(tables: &Tables, table: &[u32], chains: usize, chain: usize) -> Arrangement {
        let mut words = table[chain..].iter().step_by(chains).copied();
        Arrangement {
            extruders: (words.by_ref().take(tables.extruders).map(Extruder::unpack)).collect(),
            states: words.collect(),
        }
    }

    pub fn legs(&self) -> impl Iterator<Item = u32> {
        self.extruders.iter().map(|each| each.pack())
    }

    /// The `[row][chain]` table of some chains, each given as its column.
    pub fn table<C: IntoIterator<Item = u32>>(
        rows: usize,
        columns: impl ExactSizeIterator<Item = C>,
    ) -> Vec<u32> {
        let chains = columns.len();
        let mut table = vec![0; rows * chains];
        for (chain, column) in columns.enumerate() {
            let slots = table[chain..].iter_mut().step_by(chains);
            slots.zip(column).for_each(|(slot, word)| *slot = word);
        }
        table
    }

    pub fn column(&self) -> Vec<u32> {
        self.legs().chain(self.states.iter().copied()).collect()
    }

    /// The map of the chain. Bead `b` is cell `b + 1`. The cells beyond the two ends hold legs
    /// that face inwards, so an end stops a leg just as a neighbouring loop does.
    pub fn map(&self, beads: usize) -> Vec<u8> {
        let mut cells = vec![FREE; beads + 2];
        (cells[0], cells[beads + 1]) = (RIGHT_LEG, LEFT_LEG);
        for Extruder { left, right } in &self.extruders {
            (cells[left + 1], cells[right + 1]) = (LEFT_LEG, RIGHT_LEG);
        }
        cells
    }

    pub fn potts_energy(&self, tables: &Tables) -> u64 {
        (tables.potts.as_ref()).map_or(0, |potts| potts.energy(&self.extruders, &self.states))
    }

    /// Whether all legs are on the chain, no two loops clash, and every state exists.
    pub fn is_legal(&self, tables: &Tables) -> bool {
        let shortest = match tables.dynamics {
            Dynamics::Extrusion => 1,
            Dynamics::Equilibrium => 2,
        };
        let states = tables.potts.as_ref().map_or(0, |potts| potts.states);
        let mut sorted = self.extruders.clone();
        sorted.sort_unstable();
        let mut taken = vec![false; tables.beads];
        let mut claim = |bead| (taken.get_mut(bead)).is_some_and(|t| !std::mem::replace(t, true));
        let mut open_ends: Vec<usize> = Vec::new();
        let fits = |&Extruder { left, right }: &Extruder| {
            while open_ends.pop_if(|end| *end < left).is_some() {}
            let nests = open_ends.last().is_none_or(|&end| right < end);
            open_ends.push(right);
            left + shortest <= right && claim(left) && claim(right) && (nests || tables.crossing)
        };
        sorted.iter().all(fits) && self.states.iter().all(|&state| state < states)
    }
}

/// Places `count` disjoint three-bead blocks, uniformly over all such arrangements.
fn scatter(beads: usize, count: usize, stream: &mut Stream<u32>) -> Vec<Extruder> {
    // With each block shrunk to one slot, any `count` slots are an arrangement.
    let slots = beads - 2 * count;
    let mut placed = Vec::with_capacity(count);
    for slot in 0..slots {
        if (stream.below((slots - slot) as u32) as usize) < count - placed.len() {
            placed.push(Extruder::bound_at(slot + 2 * placed.len()));
        }
    }
    // A block of chains moves the same extruder, which must not mean the same place.
    for last in 1..count {
        placed.swap(last, stream.below(last as u32 + 1) as usize);
    }
    placed
}

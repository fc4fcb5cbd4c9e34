//! An extruder, and the exclusion rule between two of them.

/// The cells of a chain's occupancy map. The low bit is set if the bead holds a leg.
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
        let right = left + 2;
        Extruder { left, right }
    }

    /// Reads one word of [`State::integers`](manychain_base::ensemble::State::integers).
    #[inline(always)]
    pub fn unpack(word: u32) -> Extruder {
        Extruder {
            left: (word & 0xffff) as usize,
            right: (word >> 16) as usize,
        }
    }

    /// The left leg in the low half, and the right leg in the high half.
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

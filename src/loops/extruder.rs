//! An extruder, and the arrangements of them that exclusion allows.

use crate::rng::Stream;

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

    /// Reads one word of [`State::integers`](crate::ensemble::State::integers).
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

    /// Whether the two loops share a bead or interleave. Nesting is allowed.
    pub fn clashes_with(self, other: Extruder) -> bool {
        let (first, second) = (self.min(other), self.max(other));
        let apart = first.right < second.left;
        let nested = first.left < second.left && second.right < first.right;
        !(apart || nested)
    }
}

/// One chain's extruders, from an `[extruder][chain]` table.
pub fn of_chain(table: &[u32], chains: usize, chain: usize) -> impl Iterator<Item = Extruder> {
    table[chain..]
        .iter()
        .step_by(chains)
        .map(|&word| Extruder::unpack(word))
}

/// The map of one chain. Bead `b` is cell `b + 1`. The cells beyond the two ends hold legs that
/// face inwards, so an end stops a leg just as a neighbouring loop does.
pub fn map_of(beads: usize, extruders: impl Iterator<Item = Extruder>) -> Vec<u8> {
    let mut cells = vec![FREE; beads + 2];
    (cells[0], cells[beads + 1]) = (RIGHT_LEG, LEFT_LEG);
    for Extruder { left, right } in extruders {
        (cells[left + 1], cells[right + 1]) = (LEFT_LEG, RIGHT_LEG);
    }
    cells
}

/// Whether all legs are on the chain, and no two loops clash.
pub fn is_legal(beads: usize, extruders: impl Iterator<Item = Extruder>) -> bool {
    let mut sorted: Vec<Extruder> = extruders.collect();
    sorted.sort_unstable();
    let mut enclosing: Vec<Extruder> = Vec::new();
    sorted.into_iter().all(|next| {
        while enclosing.pop_if(|outer| outer.right < next.left).is_some() {}
        let clash = enclosing
            .last()
            .is_some_and(|outer| outer.clashes_with(next));
        enclosing.push(next);
        next.left < next.right && next.right < beads && !clash
    })
}

/// Places `count` disjoint three-bead blocks, uniformly over all such arrangements.
pub fn scatter(beads: usize, count: usize, stream: &mut Stream<u32>) -> Vec<Extruder> {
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

//! The extruder moves of the equilibrium dynamics.
//!
//! Each leg moves by a random offset, around the chain as if it were a ring, and a result that is
//! not a legal loop is rejected. An offset's sign is one random bit, so every proposal is exactly
//! as likely as its reverse, and the Metropolis test needs no Hastings factor.

/// The largest offset of each leg in one proposal. A block of chains shares it.
#[derive(Clone, Copy, Debug)]
pub struct Jump {
    pub reaches: [u32; 2],
    /// Whether the right leg takes the left leg's offset.
    pub together: bool,
}

/// The number of hop scales. Each is half as long as the one before.
pub fn scales(beads: usize) -> u32 {
    (beads / 2).ilog2()
}

impl Jump {
    /// Three in eight are slides, three hop one leg or both on some scale, one carries the loop
    /// to any place, and one rebinds it to any pair of beads.
    #[inline(always)]
    pub fn new(beads: usize, bits: u32) -> Jump {
        let anywhere = beads as u32 / 2;
        let hop = anywhere >> (((bits >> 16) * scales(beads)) >> 16);
        let reaches = match bits & 7 {
            0..=2 => [1, 1],
            3 => [hop, 0],
            4 => [0, hop],
            5 => [hop, hop],
            _ => [anywhere, anywhere],
        };
        Jump {
            reaches,
            together: bits & 7 == 6,
        }
    }

    /// Legs that go at most one bead, onto free beads, pass no other leg.
    #[inline(always)]
    pub fn is_slide(self) -> bool {
        self.reaches == [1, 1]
    }

    /// The offsets of both legs, each from 16 bits of `choice`.
    pub fn offsets(self, choice: u32) -> [isize; 2] {
        let right_bits = if self.together { choice } else { choice >> 16 };
        [(choice, self.reaches[0]), (right_bits, self.reaches[1])].map(|(bits, reach)| {
            let size = (((bits & 0x7fff) * (2 * reach + 1)) >> 15).div_ceil(2) as isize;
            if bits & 0x8000 == 0 { size } else { -size }
        })
    }
}

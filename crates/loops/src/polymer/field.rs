//! The force field, with LoopSage's strengths as defaults.

use serde::Serialize;

pub const BOND_IN_NANOMETRES: f64 = 0.1;
/// kT in kJ/mol, at 310 K.
pub const KT_IN_KILOJOULES: f64 = 2.577;

/// Beads farther apart do not repel.
pub(super) const REPULSION_RANGE: f32 = 4.0;
/// Attraction ends at this many of its widths.
pub(super) const ATTRACTION_RANGE: f32 = 4.0;

/// The force field. Below, r is the distance between two beads, and φ the bend angle at a bead.
/// Repulsion and attraction are shifted to be zero at their cut-offs.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Field {
    /// ½·bond·(r − 1)² between neighbours.
    pub bond: f32,
    /// −bending·cos φ.
    pub bending: f32,
    /// ½·spring·(r − 1)² between the legs of a loop.
    pub spring: f32,
    /// repulsion·(2 / (r + 1))⁶ between all beads.
    pub repulsion: f32,
    /// −attraction·affinity·exp(−r² / 2·width²) between beads in the same state.
    pub attraction: f32,
    pub width: f32,
}

impl Field {
    pub fn for_beads(beads: usize) -> Field {
        Field {
            bond: 1164.0,
            bending: 19.4,
            spring: 233.0,
            repulsion: 1.48,
            attraction: 0.097,
            width: 0.3 * (beads as f32).sqrt(),
        }
    }

    /// The longest cut-off of the non-bonded forces.
    pub(super) fn reach(&self) -> f32 {
        let cut_off = |strength: f32, range: f32| if strength > 0.0 { range } else { 0.0 };
        let attraction = cut_off(self.attraction, ATTRACTION_RANGE * self.width);
        cut_off(self.repulsion, REPULSION_RANGE).max(attraction)
    }

    /// Repulsion and attraction at their cut-offs before the shift, at strength 1.
    pub(super) fn shifts() -> [f32; 2] {
        [
            (2.0 / (REPULSION_RANGE + 1.0)).powi(6),
            (-0.5 * ATTRACTION_RANGE * ATTRACTION_RANGE).exp(),
        ]
    }
}

/// One polymer's topology: its loops and the states of its beads.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Body {
    /// The legs of each loop. No two share a bead.
    pub loops: Vec<[usize; 2]>,
    /// Each bead's state, with that state's affinity for itself.
    pub states: Vec<(u8, f32)>,
}

impl Body {
    pub fn beads(&self) -> usize {
        self.states.len()
    }
}

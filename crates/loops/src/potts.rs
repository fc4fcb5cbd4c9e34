//! The Potts term in integers: which beads are bonded, and what their states cost.

use super::extruder::Extruder;
use super::parameters::Potts;
use std::collections::BTreeSet;

/// A chain's Potts energy is `depth − bond · matching bonds + Σ field[k] · Sₖ` units.
#[derive(Debug)]
pub struct PottsTables {
    pub states: u32,
    pub bond: i32,
    pub field: Vec<i32>,
    /// An offset that bounds the other terms, so that the energy is never negative.
    pub depth: u64,
    /// Whether the chain's present loops are bonds too.
    pub dynamic: bool,
    /// A move is a change of state if a random word is below this.
    pub threshold: u32,
    /// Bead k is always bonded to `neighbours[starts[k]..starts[k + 1]]`.
    pub starts: Vec<u32>,
    pub neighbours: Vec<u32>,
}

fn neighbours_by_bead(potts: &Potts) -> Vec<BTreeSet<u32>> {
    let mut lists = vec![BTreeSet::new(); potts.field.len()];
    let along_the_chain = (1..potts.field.len()).map(|bead| [bead - 1, bead]);
    for [left, right] in along_the_chain.chain(potts.fixed_loops.iter().flatten().copied()) {
        lists[left].insert(right as u32);
        lists[right].insert(left as u32);
    }
    lists
}

impl PottsTables {
    /// The most by which one move can change this term.
    pub fn range(potts: &Potts) -> f64 {
        let of_bead = |(neighbours, field): (&BTreeSet<u32>, &f64)| {
            (neighbours.len() + 1) as f64 + field.abs() * (potts.states - 1) as f64
        };
        let lists = neighbours_by_bead(potts);
        let largest = (lists.iter().zip(&potts.field).map(of_bead)).max_by(f64::total_cmp);
        potts.strength.abs() * largest.unwrap_or(0.0)
    }

    pub fn new(potts: &Potts, extruders: usize, unit: f64) -> PottsTables {
        let in_units = |factor: f64| (potts.strength * factor / unit).round() as i32;
        let field: Vec<i32> = potts.field.iter().map(|field| in_units(-field)).collect();
        let (mut starts, mut neighbours) = (vec![0], Vec::new());
        for list in neighbours_by_bead(potts) {
            neighbours.extend(list);
            starts.push(neighbours.len() as u32);
        }
        let size = |units: &i32| u64::from(units.unsigned_abs());
        PottsTables {
            states: potts.states as u32,
            bond: in_units(1.0),
            depth: size(&in_units(1.0)) * (neighbours.len() / 2 + extruders) as u64
                + field.iter().map(size).sum::<u64>() * (potts.states - 1) as u64,
            field,
            dynamic: potts.fixed_loops.is_none(),
            threshold: (potts.share * 4_294_967_296.0) as u32,
            starts,
            neighbours,
        }
    }

    #[inline(always)]
    pub fn neighbours_of(&self, bead: usize) -> &[u32] {
        &self.neighbours[self.starts[bead] as usize..self.starts[bead + 1] as usize]
    }

    pub fn max_neighbours(&self) -> u32 {
        (self.starts.windows(2).map(|pair| pair[1] - pair[0])).fold(0, u32::max)
    }

    /// The loops that add a bond. One of length 1 joins beads that are bonded already.
    fn bonding<'a>(&self, extruders: &'a [Extruder]) -> impl Iterator<Item = &'a Extruder> {
        let dynamic = self.dynamic;
        (extruders.iter()).filter(move |each| dynamic && each.length() > 1)
    }

    pub fn energy(&self, extruders: &[Extruder], states: &[u32]) -> u64 {
        let mut units = self.depth as i64;
        let mut matches = (self.bonding(extruders))
            .filter(|each| states[each.left] == states[each.right])
            .count();
        for (bead, &state) in states.iter().enumerate() {
            let matching =
                |&&other: &&u32| other as usize > bead && states[other as usize] == state;
            matches += self.neighbours_of(bead).iter().filter(matching).count();
            units += i64::from(self.field[bead]) * i64::from(state);
        }
        (units - i64::from(self.bond) * matches as i64) as u64
    }

    /// The word that kernels keep for each bead. The low half is its state. The high half is the
    /// bead that a loop bonds it to, or else the bead itself.
    pub fn words(&self, extruders: &[Extruder], states: &[u32]) -> Vec<u32> {
        let mut words = Vec::from_iter((0..).zip(states).map(|(k, state)| k << 16 | state));
        for &Extruder { left, right } in self.bonding(extruders) {
            words[left] = (right as u32) << 16 | states[left];
            words[right] = (left as u32) << 16 | states[right];
        }
        words
    }
}

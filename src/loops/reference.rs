//! The moves as they are defined: one chain at a time, comparing every pair of extruders.

use super::chains::{Engine, Plan};
use super::extruder::{Extruder, of_chain};
use super::model::{Model, Tables};
use super::tally::{Survey, Tally};
use crate::Result;
use crate::ensemble::BLOCK;
use crate::rng::Purpose;
use std::sync::Arc;

pub struct Reference {
    tables: Arc<Tables>,
    chains: Vec<Vec<Extruder>>,
}

impl Reference {
    pub fn new(model: &Model) -> Reference {
        Reference {
            tables: model.tables.clone(),
            chains: Vec::new(),
        }
    }

    /// Takes one step of one chain, and returns how many of its moves changed the chain.
    fn step(&mut self, plan: &Plan, chain: usize, step: u64) -> u64 {
        let (tables, all) = (&self.tables, &mut self.chains[chain]);
        let mut shared = (plan.streams).chain(Purpose::Shared, chain / BLOCK * BLOCK, step);
        let mut own = plan.streams.chain(Purpose::Move, chain, step);
        let mut accepted = 0;
        for _ in 0..tables.moves_per_step() {
            let moving = shared.below(all.len() as u32) as usize;
            let (choice, chance) = (own.bits(), own.bits());
            let old = all[moving];
            let new = match choice & 1 {
                0 => slide(tables.beads, all, old, choice),
                _ => rebind(tables.beads, choice),
            };
            let clash = (all.iter()).any(|&other| other != old && other.clashes_with(new));
            let rise = tables.energy(new) as i32 - tables.energy(old) as i32;
            if new != old && !clash && plan.tariffs[chain].accepts(rise, chance) {
                all[moving] = new;
                accepted += 1;
            }
        }
        accepted
    }

    fn survey(&self, chain: usize) -> Survey {
        let (tables, mut survey) = (&self.tables, Survey::default());
        let mut folded = vec![false; tables.beads];
        for extruder in &self.chains[chain] {
            survey.length += extruder.length() as u32;
            survey.folding += u64::from(tables.folding[extruder.length()]);
            survey.binding += u64::from(tables.left[extruder.left] + tables.right[extruder.right]);
            folded[extruder.left..extruder.right].fill(true);
        }
        survey.unfolded = folded.iter().filter(|&&folded| !folded).count() as u32;
        survey
    }
}

/// The left leg lands uniformly on beads 0 to N − 4.
fn rebind(beads: usize, choice: u32) -> Extruder {
    Extruder::bound_at(((u64::from(choice) * (beads as u64 - 3)) >> 32) as usize)
}

/// Each leg goes one bead either way. A leg that meets the near leg of a neighbouring loop
/// stays, while the other still moves: that is how a loop can come to have length 1.
fn slide(beads: usize, all: &[Extruder], old: Extruder, choice: u32) -> Extruder {
    let shifted = |bead: usize, up: bool| match up {
        true => (bead + 1).min(beads - 1),
        false => bead.saturating_sub(1),
    };
    let mut new = Extruder {
        left: shifted(old.left, choice & 2 != 0),
        right: shifted(old.right, choice & 4 != 0),
    };
    if new.right < new.left + 2 {
        return old;
    }
    if all.iter().any(|other| other.right == new.left) {
        new.left = old.left;
    }
    if all.iter().any(|other| other.left == new.right) {
        new.right = old.right;
    }
    new
}

impl Engine for Reference {
    fn load(&mut self, extruders: &[u32], chains: usize) -> Result<()> {
        let chain = |chain| of_chain(extruders, chains, chain).collect();
        self.chains = (0..chains).map(chain).collect();
        Ok(())
    }

    fn unload(&mut self) -> Result<Vec<[u32; 2]>> {
        let rows = 0..self.tables.extruders;
        let extruders = rows.flat_map(|nth| self.chains.iter().map(move |chain| chain[nth]));
        Ok(extruders
            .map(|each| [each.pack(), self.tables.energy(each)])
            .collect())
    }

    fn run(&mut self, plan: &Plan) -> Result<Vec<Tally>> {
        let mut tallies = vec![Tally::default(); self.chains.len()];
        for (chain, tally) in tallies.iter_mut().enumerate() {
            for stretch in plan.stretches() {
                for step in stretch {
                    tally.accepted += self.step(plan, chain, step);
                }
                if let Some(record) = plan.record {
                    tally.add(
                        self.tables.reading(self.survey(chain)),
                        chain < record.traced,
                    );
                }
            }
        }
        Ok(tallies)
    }
}

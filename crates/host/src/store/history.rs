//! How temperature, acceptance and energy went over the whole run, warm-up included.

use crate::progress::Phase;
use crate::store::{Array, Numbers};
use serde::{Deserialize, Serialize};

/// At this many sightings every second one goes, and they come half as often.
const MAX_SIGHTINGS: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    sightings: Vec<Sighting>,
    /// The fewest steps between two sightings in one phase.
    spacing: u64,
}

/// The ensemble after a segment.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sighting {
    pub step: u64,
    pub phase: Phase,
    pub temperature: f64,
    pub acceptance: f64,
    /// Over the chains, at 5%, 50% and 95%.
    pub energies: [f64; 3],
}

impl History {
    pub fn new(warm_up_steps: u64) -> History {
        History {
            sightings: Vec::new(),
            spacing: (warm_up_steps / 64).max(1),
        }
    }

    pub fn wants(&self, step: u64, phase: Phase) -> bool {
        (self.sightings.last())
            .is_none_or(|last| last.phase != phase || step >= last.step + self.spacing)
    }

    pub fn add(&mut self, sighting: Sighting) {
        if self.sightings.len() == MAX_SIGHTINGS {
            self.sightings = self.sightings.iter().copied().step_by(2).collect();
            self.spacing = (2 * self.spacing).max(2 * sighting.step / MAX_SIGHTINGS as u64);
        }
        self.sightings.push(sighting);
    }

    /// Snapshots that were thrown away count as burn-in.
    pub fn discard_sampling(&mut self) {
        let sampled = self
            .sightings
            .iter_mut()
            .filter(|seen| seen.phase == Phase::Sampling);
        sampled.for_each(|seen| seen.phase = Phase::BurnIn);
    }

    /// The group `history` of the Zarr store.
    pub fn arrays(&self) -> Vec<Array> {
        let all = self.sightings.iter();
        let reals = |field: fn(&Sighting) -> f64| Numbers::F64(all.clone().map(field).collect());
        let columns = [
            (
                "step",
                Numbers::I64(all.clone().map(|seen| seen.step as i64).collect()),
            ),
            (
                "phase",
                Numbers::I8(all.clone().map(|seen| seen.phase as i8).collect()),
            ),
            ("temperature", reals(|seen| seen.temperature)),
            ("acceptance", reals(|seen| seen.acceptance)),
            ("energy_q05", reals(|seen| seen.energies[0])),
            ("energy_q50", reals(|seen| seen.energies[1])),
            ("energy_q95", reals(|seen| seen.energies[2])),
        ];
        let array = |(name, numbers): (&str, Numbers)| Array {
            group: "history".to_owned(),
            name: name.to_owned(),
            dimensions: vec![("step".to_owned(), self.sightings.len())],
            numbers,
        };
        columns.map(array).into()
    }
}

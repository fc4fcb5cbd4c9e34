//! How temperature, acceptance and energy went over the whole run, warm-up included.

use crate::progress::Phase;
use crate::store::{Array, Numbers};
use serde::{Deserialize, Serialize};

/// At this many entries, every second one is dropped and the spacing doubles.
const MAX_ENTRIES: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct History {
    #[serde(rename = "sightings")]
    entries: Vec<HistoryEntry>,
    /// The fewest steps between two entries in one phase.
    spacing: u64,
}

/// The ensemble after a segment.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct HistoryEntry {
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
            entries: Vec::new(),
            spacing: (warm_up_steps / 64).max(1),
        }
    }

    pub fn wants(&self, step: u64, phase: Phase) -> bool {
        (self.entries.last())
            .is_none_or(|last| last.phase != phase || step >= last.step + self.spacing)
    }

    pub fn add(&mut self, entry: HistoryEntry) {
        if self.entries.len() == MAX_ENTRIES {
            self.entries = self.entries.iter().copied().step_by(2).collect();
            self.spacing = (2 * self.spacing).max(2 * entry.step / MAX_ENTRIES as u64);
        }
        self.entries.push(entry);
    }

    /// Snapshots that were thrown away count as burn-in.
    pub fn discard_sampling(&mut self) {
        let is_sampling = |entry: &&mut HistoryEntry| entry.phase == Phase::Sampling;
        let sampled = self.entries.iter_mut().filter(is_sampling);
        sampled.for_each(|entry| entry.phase = Phase::BurnIn);
    }

    /// The group `history` of the Zarr store.
    pub fn arrays(&self) -> Vec<Array> {
        let all = self.entries.iter();
        let reals =
            |field: fn(&HistoryEntry) -> f64| Numbers::F64(all.clone().map(field).collect());
        let steps = all.clone().map(|entry| entry.step as i64);
        let phases = all.clone().map(|entry| entry.phase as i8);
        let columns = [
            ("step", Numbers::I64(steps.collect())),
            ("phase", Numbers::I8(phases.collect())),
            ("temperature", reals(|entry| entry.temperature)),
            ("acceptance", reals(|entry| entry.acceptance)),
            ("energy_q05", reals(|entry| entry.energies[0])),
            ("energy_q50", reals(|entry| entry.energies[1])),
            ("energy_q95", reals(|entry| entry.energies[2])),
        ];
        let array = |(name, numbers): (&str, Numbers)| Array {
            group: "history".to_owned(),
            name: name.to_owned(),
            dimensions: vec![("step".to_owned(), self.entries.len())],
            numbers,
        };
        columns.map(array).into()
    }
}

//! Snapshots and their sums as integers, and their one conversion to real numbers.

use super::model::Tables;
use crate::ensemble::{Batch, Record, Work};

pub const QUANTITIES: [&str; 5] = [
    "mean_loop_length",
    "unfolded_fraction",
    "energy",
    "energy_folding",
    "energy_binding",
];

/// One snapshot of one chain: the [`QUANTITIES`], each as an integer below 2³¹.
pub type Reading = [u32; QUANTITIES.len()];

/// Sums over the extruders and beads of one chain.
#[derive(Clone, Copy, Debug, Default)]
pub struct Survey {
    pub length: u32,
    /// Beads that lie in no loop's [left, right).
    pub unfolded: u32,
    pub folding: u64,
    pub binding: u64,
}

impl Tables {
    /// A chain's energy terms are rounded by this many bits to fit a reading.
    pub fn energy_shift(&self) -> u32 {
        self.extruders.ilog2() + 1
    }

    pub fn reading(&self, survey: Survey) -> Reading {
        let shift = self.energy_shift();
        let rounded = |units: u64| ((units + (1 << (shift - 1))) >> shift) as u32;
        let (folding, binding) = (rounded(survey.folding), rounded(survey.binding));
        [
            survey.length,
            survey.unfolded,
            folding + binding,
            folding,
            binding,
        ]
    }

    /// Each quantity is `floor + reading · scale`.
    fn floors_and_scales(&self) -> [(f64, f64); QUANTITIES.len()] {
        let energy = self.unit * f64::from(1 << self.energy_shift());
        [
            (0.0, 1.0 / self.extruders as f64),
            (0.0, 1.0 / self.beads as f64),
            (self.folding_floor + self.binding_floor, energy),
            (self.folding_floor, energy),
            (self.binding_floor, energy),
        ]
    }
}

/// What one chain did in one leg. No sum can overflow within 2³² snapshots.
#[derive(Clone, Debug, Default)]
pub struct Tally {
    /// Moves that changed the chain.
    pub accepted: u64,
    pub sums: [u64; QUANTITIES.len()],
    pub squares: [u128; QUANTITIES.len()],
    pub last: Reading,
    /// Every snapshot, if the chain is traced.
    pub trace: Vec<Reading>,
}

impl Tally {
    pub fn add(&mut self, reading: Reading, traced: bool) {
        for (quantity, &value) in reading.iter().enumerate() {
            self.sums[quantity] += u64::from(value);
            self.squares[quantity] += u128::from(u64::from(value).pow(2));
        }
        self.last = reading;
        if traced {
            self.trace.push(reading);
        }
    }
}

pub fn batch(tables: &Tables, tallies: &[Tally], steps: u64, record: Option<Record>) -> Batch {
    let moves = steps.saturating_mul(tables.moves_per_step() as u64);
    let share = |tally: &Tally| tally.accepted as f64 / moves.max(1) as f64;
    let mut batch = Batch {
        acceptance: tallies.iter().map(share).collect(),
        work: Work {
            moves: moves.saturating_mul(tallies.len() as u64),
            gradients: 0,
        },
        ..Batch::default()
    };
    let Some(record) = record.filter(|_| steps > 0) else {
        return batch;
    };
    let count = steps / record.every;
    batch.snapshots = count as usize;
    let conversions = tables.floors_and_scales();
    for (quantity, &(floor, scale)) in conversions.iter().enumerate() {
        for tally in tallies {
            let sum = tally.sums[quantity];
            let spread = u128::from(count) * tally.squares[quantity] - u128::from(sum).pow(2);
            (batch.means).push(floor + sum as f64 / count as f64 * scale);
            (batch.squares).push(spread as f64 / count as f64 * scale * scale);
            (batch.last).push(floor + f64::from(tally.last[quantity]) * scale);
        }
    }
    for snapshot in 0..batch.snapshots {
        for (quantity, &(floor, scale)) in conversions.iter().enumerate() {
            let value = |tally: &Tally| floor + f64::from(tally.trace[snapshot][quantity]) * scale;
            batch
                .draws
                .extend(tallies[..record.traced].iter().map(value));
        }
    }
    batch
}

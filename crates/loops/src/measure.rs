//! Integer measurements of chains, their sums over a segment, and their conversion to reals.

use super::extruder::Extruder;
use super::tables::{TERMS, Tables};
use manychain_base::ensemble::{Batch, Segment, Work};

const NAMES: [&str; READINGS] = [
    "mean_loop_length",
    "unfolded_fraction",
    "energy",
    "energy_folding",
    "energy_binding",
    "energy_tracks",
    "energy_contrast",
    "energy_potts",
];

pub const READINGS: usize = 3 + TERMS;

/// One snapshot of one chain: each quantity that a model can have, as an integer below 2³¹.
pub type Reading = [u32; READINGS];

/// A quantity that the model has. Its value is `floor + reading[index] · scale`.
pub struct Quantity {
    pub name: &'static str,
    index: usize,
    floor: f64,
    scale: f64,
}

impl Quantity {
    fn value(&self, reading: &Reading) -> f64 {
        self.floor + f64::from(reading[self.index]) * self.scale
    }
}

/// Sums over the extruders and beads of one chain.
#[derive(Clone, Copy, Debug, Default)]
pub struct Measurement {
    length: u32,
    /// Beads that lie in no loop's [left, right).
    pub unfolded: u32,
    terms: [u64; TERMS],
}

impl Measurement {
    /// Starts from the energy of the chain's Potts term.
    pub fn new(potts: u64) -> Measurement {
        Measurement {
            terms: [0, 0, 0, 0, potts],
            ..Measurement::default()
        }
    }

    /// Adds extruder `nth`, whose whole energy is known.
    #[inline(always)]
    pub fn add(&mut self, tables: &Tables, nth: usize, extruder: Extruder, energy: u32) {
        let folding = tables.folding_of(nth)[extruder.length()];
        let part = |nth: usize| match &tables.parts[nth] {
            Some([left, right]) => left[extruder.left] + right[extruder.right],
            None => 0,
        };
        let (tracks, contrast) = (part(0), part(1));
        let binding = energy - folding - tracks - contrast;
        self.length += extruder.length() as u32;
        for (sum, term) in (self.terms.iter_mut()).zip([folding, binding, tracks, contrast]) {
            *sum += u64::from(term);
        }
    }
}

impl Tables {
    pub fn reading(&self, measurement: Measurement) -> Reading {
        let shift = self.energy_shift;
        let terms = (measurement.terms).map(|units| ((units + (1 << (shift - 1))) >> shift) as u32);
        let mut reading = [measurement.length; READINGS];
        (reading[1], reading[2]) = (measurement.unfolded, terms.iter().sum());
        reading[3..].copy_from_slice(&terms);
        reading
    }

    pub fn quantities(&self) -> Vec<Quantity> {
        let energy = self.unit * f64::from(1 << self.energy_shift);
        let conversions = [
            (0.0, 1.0 / self.extruders as f64),
            (0.0, 1.0 / self.beads as f64),
            (self.floors.iter().sum(), energy),
        ];
        let [tracks, contrast] = self.parts.each_ref().map(Option::is_some);
        let present = [&[true; 5][..], &[tracks, contrast, self.potts.is_some()]].concat();
        let terms = self.floors.map(|floor| (floor, energy));
        (conversions.into_iter().chain(terms).enumerate())
            .filter(|&(index, _)| present[index])
            .map(|(index, (floor, scale))| Quantity {
                name: NAMES[index],
                index,
                floor,
                scale,
            })
            .collect()
    }
}

/// One chain's sums over a segment. None can overflow within 2³² snapshots.
#[derive(Clone, Debug, Default)]
pub struct ChainSums {
    /// Moves that changed the chain.
    pub accepted: u64,
    pub totals: [u64; READINGS],
    pub squares: [u128; READINGS],
    pub last: Reading,
    /// Every snapshot, if the chain is traced.
    pub trace: Vec<Reading>,
}

impl ChainSums {
    pub fn add(&mut self, reading: Reading, traced: bool) {
        for (quantity, &value) in reading.iter().enumerate() {
            self.totals[quantity] += u64::from(value);
            self.squares[quantity] += u128::from(u64::from(value).pow(2));
        }
        self.last = reading;
        if traced {
            self.trace.push(reading);
        }
    }
}

pub fn batch(tables: &Tables, chain_sums: &[ChainSums], segment: &Segment) -> Batch {
    let (steps, record) = (segment.steps, segment.record);
    let moves = steps.saturating_mul(tables.moves_per_step() as u64);
    let share = |sums: &ChainSums| sums.accepted as f64 / moves.max(1) as f64;
    let mut batch = Batch {
        acceptance: chain_sums.iter().map(share).collect(),
        work: Work {
            moves: moves.saturating_mul(chain_sums.len() as u64),
            gradients: 0,
        },
        ..Batch::default()
    };
    let Some(record) = record.filter(|_| steps > 0) else {
        return batch;
    };
    let count = steps / record.every;
    batch.snapshots = count as usize;
    let quantities = tables.quantities();
    for quantity in &quantities {
        let (index, floor, scale) = (quantity.index, quantity.floor, quantity.scale);
        for sums in chain_sums {
            let sum = sums.totals[index];
            let spread = u128::from(count) * sums.squares[index] - u128::from(sum).pow(2);
            (batch.means).push(floor + sum as f64 / count as f64 * scale);
            (batch.squares).push(spread as f64 / count as f64 * scale * scale);
            batch.last.push(quantity.value(&sums.last));
        }
    }
    for snapshot in 0..batch.snapshots {
        for quantity in &quantities {
            let traced = chain_sums[..record.traced].iter();
            (batch.draws).extend(traced.map(|sums| quantity.value(&sums.trace[snapshot])));
        }
    }
    batch
}

//! The CPU kernel: a block of 16 chains in one vector, and blocks spread over threads.
//!
//! Each chain keeps a map of what its beads hold, which decides exclusion in constant time:
//!
//! - A leg that slides onto a free bead keeps its place in the order of all legs, so it cannot
//!   interleave two loops. Only the two beads that the legs land on matter.
//! - A rebind to (m, m + 2) is legal just when beads m, m + 1 and m + 2 hold no other
//!   extruder's leg, since the partner of a leg on m + 1 would lie outside the new loop.

use super::chains::{Engine, Plan};
use super::extruder::{Extruder, FREE, LEFT_LEG, RIGHT_LEG, map_of, of_chain};
use super::model::{Model, Tables};
use super::tally::{Survey, Tally};
use super::threshold::{PLACES, Tariff};
use crate::Result;
use crate::ensemble::BLOCK;
use crate::rng::Purpose;
use fearless_simd::{Level, Simd, dispatch, f32x16, i32x16, mask32x16, prelude::*, u32x16};
use rayon::prelude::*;
use std::ops::Range;
use std::sync::Arc;

pub struct Lanes {
    tables: Arc<Tables>,
    level: Level,
    blocks: Vec<Block>,
}

/// Sixteen chains. Every extruder in it is legal, which the unchecked reads rely on.
struct Block {
    rows: Vec<Row>,
    /// The chains' maps, one after another, and three spare bytes for reading whole words.
    cells: Vec<u8>,
}

/// One extruder in each chain of a block.
#[repr(align(64))]
struct Row {
    legs: [i32; BLOCK],
    energy: [i32; BLOCK],
}

/// What stays the same through a leg of one block.
struct Context<'a, S: Simd> {
    simd: S,
    tables: &'a Tables,
    tariffs: &'a [Tariff],
    /// The price of a unit of energy, in the 2⁻²³ bits in which an `f32` holds its logarithm.
    prices: f32x16<S>,
    /// The cell of each chain's bead 0.
    origins: i32x16<S>,
}

impl Lanes {
    pub fn new(model: &Model, level: Level) -> Lanes {
        Lanes {
            tables: model.tables.clone(),
            level,
            blocks: Vec::new(),
        }
    }
}

impl Engine for Lanes {
    fn load(&mut self, extruders: &[u32], chains: usize) -> Result<()> {
        let block = |nth| Block::new(&self.tables, extruders, chains, nth * BLOCK);
        self.blocks = (0..chains / BLOCK).into_par_iter().map(block).collect();
        Ok(())
    }

    fn unload(&mut self) -> Result<Vec<[u32; 2]>> {
        let rows = (0..self.tables.extruders)
            .flat_map(|nth| self.blocks.iter().map(move |block| &block.rows[nth]));
        let lanes = rows.flat_map(|row| row.legs.into_iter().zip(row.energy));
        Ok(lanes
            .map(|(legs, energy)| [legs as u32, energy as u32])
            .collect())
    }

    fn run(&mut self, plan: &Plan) -> Result<Vec<Tally>> {
        let mut tallies = vec![Tally::default(); self.blocks.len() * BLOCK];
        let blocks = (self.blocks.par_iter_mut()).zip(tallies.par_chunks_mut(BLOCK));
        blocks.enumerate().for_each(|(nth, (block, tallies))| {
            dispatch!(self.level, simd => block.run(simd, &self.tables, plan, nth * BLOCK, tallies));
        });
        Ok(tallies)
    }
}

impl Block {
    fn new(tables: &Tables, extruders: &[u32], chains: usize, first: usize) -> Block {
        let row = |all: &[u32]| Row {
            legs: std::array::from_fn(|lane| all[first + lane] as i32),
            energy: std::array::from_fn(|lane| {
                tables.energy(Extruder::unpack(all[first + lane])) as i32
            }),
        };
        let map = |chain| map_of(tables.beads, of_chain(extruders, chains, chain));
        Block {
            rows: extruders.chunks_exact(chains).map(row).collect(),
            cells: (first..first + BLOCK)
                .flat_map(map)
                .chain([FREE; 3])
                .collect(),
        }
    }

    #[inline(always)]
    fn run<S: Simd>(
        &mut self,
        simd: S,
        tables: &Tables,
        plan: &Plan,
        first: usize,
        tallies: &mut [Tally],
    ) {
        let tariffs = &plan.tariffs[first..first + BLOCK];
        let rescale = (1 << (PLACES - 23)) as f32;
        let context = Context {
            simd,
            tables,
            tariffs,
            prices: f32x16::from_fn(simd, |lane| tariffs[lane].estimate() / rescale),
            origins: i32x16::from_fn(simd, |lane| (lane * (tables.beads + 2) + 1) as i32),
        };
        for stretch in plan.stretches() {
            self.advance(&context, plan, first, stretch, tallies);
            if let Some(record) = plan.record {
                for (lane, tally) in tallies.iter_mut().enumerate() {
                    let reading = tables.reading(self.survey(tables, lane));
                    tally.add(reading, first + lane < record.traced);
                }
            }
        }
    }

    #[inline(always)]
    fn advance<S: Simd>(
        &mut self,
        context: &Context<S>,
        plan: &Plan,
        first: usize,
        steps: Range<u64>,
        tallies: &mut [Tally],
    ) {
        let Context { simd, tables, .. } = *context;
        for step in steps {
            let mut shared = plan.streams.chain(Purpose::Shared, first, step);
            let mut own = plan.streams.block(simd, Purpose::Move, first, step);
            let mut accepted = i32x16::splat(simd, 0);
            for _ in 0..tables.moves_per_step() {
                let moving = shared.below(tables.extruders as u32) as usize;
                // A true lane is −1.
                accepted -= self
                    .attempt(context, moving, own.bits(), own.bits())
                    .to_vector();
            }
            for (tally, count) in tallies.iter_mut().zip(accepted.to_array()) {
                tally.accepted += count as u64;
            }
        }
    }

    /// Tries one move in every lane, and returns the lanes that took it.
    #[inline(always)]
    fn attempt<S: Simd>(
        &mut self,
        context: &Context<S>,
        moving: usize,
        choice: u32x16<S>,
        chance: u32x16<S>,
    ) -> mask32x16<S> {
        let Context {
            simd,
            tables,
            origins,
            ..
        } = *context;
        let row = &mut self.rows[moving];
        let old_legs = i32x16::load_array_ref(simd, &row.legs);
        let old_energy = i32x16::load_array_ref(simd, &row.energy);
        let legs = propose(context, &self.cells, old_legs, choice);
        let energy = look_up(legs, |word| {
            let Extruder { left, right } = Extruder::unpack(word);
            // SAFETY: `propose` gives a legal extruder, and each table covers every bead.
            unsafe {
                (tables.folding.get_unchecked(right - left))
                    + tables.left.get_unchecked(left)
                    + tables.right.get_unchecked(right)
            }
        });
        let taken = accept(context, legs.simd_ne(old_legs), energy - old_energy, chance);
        taken.select(legs, old_legs).store_array(&mut row.legs);
        taken
            .select(energy, old_energy)
            .store_array(&mut row.energy);

        let (old_left, old_right) = unpack(old_legs);
        let (left, right) = unpack(legs);
        let places = [
            old_left + origins,
            old_right + origins,
            left + origins,
            right + origins,
        ];
        let mut lanes = taken.to_bitmask();
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize % BLOCK;
            for (place, cell) in places.iter().zip([FREE, FREE, LEFT_LEG, RIGHT_LEG]) {
                // SAFETY: each place is a bead of that lane's map.
                unsafe { *self.cells.get_unchecked_mut(place[lane] as u32 as usize) = cell };
            }
            lanes &= lanes - 1;
        }
        taken
    }

    fn survey(&self, tables: &Tables, lane: usize) -> Survey {
        let mut survey = Survey::default();
        for row in &self.rows {
            let length = Extruder::unpack(row.legs[lane] as u32).length();
            survey.length += length as u32;
            survey.folding += u64::from(tables.folding[length]);
            survey.binding += u64::from(row.energy[lane] as u32 - tables.folding[length]);
        }
        let mut depth = 0;
        for &cell in &self.cells[lane * (tables.beads + 2) + 1..][..tables.beads] {
            // +1 for a left leg, −1 for a right.
            depth += i32::from(cell & 1) - i32::from(cell & 2);
            survey.unfolded += u32::from(depth == 0);
        }
        survey
    }
}

#[inline(always)]
fn unpack<S: Simd>(legs: i32x16<S>) -> (i32x16<S>, i32x16<S>) {
    (legs & 0xffff, (legs.cast_unsigned() >> 16).cast_signed())
}

/// The legs after a move, or the old ones where exclusion forbids it.
#[inline(always)]
fn propose<S: Simd>(
    context: &Context<S>,
    cells: &[u8],
    legs: i32x16<S>,
    choice: u32x16<S>,
) -> i32x16<S> {
    let beads = context.tables.beads as i32;
    let (left, right) = unpack(legs);
    let sites = beads as u32 - 3;
    let site = (((choice >> 16) * sites + (((choice & 0xffff) * sites) >> 16)) >> 16).cast_signed();
    let choice = choice.cast_signed();
    let slides = (choice & 1).simd_eq(0);
    let (to_left, to_right) = (left + (choice & 2) - 1, right + ((choice >> 1) & 2) - 1);
    // SAFETY: a leg goes at most one bead beyond the chain, maps have a cell there, and three
    // spare bytes follow the last map.
    let four_cells = |cell: u32| unsafe {
        let bytes = cells.as_ptr().add(cell as usize).cast::<[u8; 4]>().read();
        u32::from_le_bytes(bytes)
    };
    let window = look_up(slides.select(to_left, site) + context.origins, four_cells);
    let at_right = look_up(to_right + context.origins, four_cells) & 0xff;
    let at_left = window & 0xff;
    let (left_leg, right_leg) = (i32::from(LEFT_LEG), i32::from(RIGHT_LEG));
    let wide = (to_right.min(beads - 1) - to_left.max(0)).simd_gt(1);
    let may_slide = wide & !(at_left.simd_eq(left_leg) | at_right.simd_eq(right_leg));
    let slid_left = at_left.simd_eq(right_leg).select(left, to_left);
    let slid_right = at_right.simd_eq(left_leg).select(right, to_right);

    let taken = window & 0x01_0101;
    let all_legs = (taken + (taken >> 8) + (taken >> 16)) & 3;
    let own_left = (left - site).cast_unsigned().simd_le(2).to_vector();
    let own_right = (right - site).cast_unsigned().simd_le(2).to_vector();
    let may_rebind = (all_legs + own_left + own_right).simd_eq(0);
    let moved = slides.select(slid_left, site) | (slides.select(slid_right, site + 2) << 16);
    slides.select(may_slide, may_rebind).select(moved, legs)
}

/// Reads memory for each lane in turn, which is faster than AVX2's gather instruction on Zen 3.
#[inline(always)]
fn look_up<S: Simd>(keys: i32x16<S>, read: impl Fn(u32) -> u32) -> i32x16<S> {
    let mut values = keys.to_array();
    for value in &mut values {
        *value = read(*value as u32) as i32;
    }
    i32x16::load_array(keys.simd, values)
}

/// The lanes among `candidates` in which [`Tariff::accepts`] holds.
///
/// Read as an integer, a float is its own log₂, too low by at most 0.087. That settles nearly
/// every lane, and the exact test settles the rest.
#[inline(always)]
fn accept<S: Simd>(
    context: &Context<S>,
    candidates: mask32x16<S>,
    rise: i32x16<S>,
    chance: u32x16<S>,
) -> mask32x16<S> {
    const ONE_BIT: f32 = (1 << 23) as f32;
    const ROUNDING: f32 = 0.0005 * ONE_BIT;
    const OVERESTIMATE: f32 = 0.087 * ONE_BIT;
    let odd: f32x16<S> = ((chance >> 1) | 1).cast_signed().to_float();
    let top = i32x16::splat(context.simd, 2_147_483_648f32.to_bits() as i32);
    let allowance: f32x16<S> = (top - odd.to_bits().cast_signed()).to_float();
    let spare = allowance - rise.to_float::<f32x16<S>>() * context.prices;
    let possible = candidates & spare.simd_gt(-ROUNDING);
    let doubtful = possible & rise.simd_gt(0) & spare.simd_lt(OVERESTIMATE + ROUNDING);
    if !doubtful.any_true() {
        return possible;
    }
    let (mut taken, mut lanes) = (possible.to_bitmask(), doubtful.to_bitmask());
    while lanes != 0 {
        let lane = lanes.trailing_zeros() as usize;
        taken ^= u64::from(!context.tariffs[lane].accepts(rise[lane], chance[lane])) << lane;
        lanes &= lanes - 1;
    }
    mask32x16::from_bitmask(context.simd, taken)
}

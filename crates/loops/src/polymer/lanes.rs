//! Leapfrog steps on the CPU: structures over threads, and a tile of neighbouring beads in a vector.
//!
//! Two tiles are compared bead by bead only if the spheres around them come within reach of each
//! other, so a step costs about as much for each bead however long the chain is.

use super::field::{ATTRACTION_RANGE, Body, Field, REPULSION_RANGE};
use super::integrator::{Integrator, PhaseState, Point};
use fearless_simd::{Level, Simd, dispatch, f32x8, prelude::*};
use manychain_base::Result;
use rayon::prelude::*;

const TILE: usize = 8;

/// x, y and z by bead, padded to whole tiles.
type Rows = [Vec<f32>; 3];
type Vector<S> = [f32x8<S>; 3];

pub struct CpuIntegrator<'a> {
    pub field: Field,
    pub bodies: &'a [Body],
}

/// One structure during a trajectory.
struct Polymer<'a> {
    field: Field,
    body: &'a Body,
    bonds: Rows,
    momenta: Rows,
    positions: Rows,
    /// First the forces on the beads, which a suffix sum turns into the forces on the bonds.
    forces: Rows,
    /// Unit vectors along the bonds, with a tile of zeros before and after them.
    tangents: Rows,
    lengths: Vec<f32>,
    /// By tile. The radii of the padding are −∞.
    centres: Rows,
    radii: Vec<f32>,
    states: Vec<f32>,
}

impl Integrator for CpuIntegrator<'_> {
    fn leapfrog(&mut self, state: &mut PhaseState, steps: u32) -> Result<Vec<f64>> {
        let (beads, level) = (self.bodies[0].beads(), Level::new());
        let points = (state.bonds.par_chunks_mut(beads)).zip(state.momenta.par_chunks_mut(beads));
        let each = points.zip(self.bodies).zip(&state.step_sizes);
        let energies = each.map(|(((bonds, momenta), body), &size)| {
            let mut polymer = Polymer::new(self.field, body, bonds, momenta);
            let energy = dispatch!(level, simd => polymer.leapfrog(simd, size, steps));
            for (points, rows) in [(bonds, &polymer.bonds), (momenta, &polymer.momenta)] {
                for (bead, point) in points.iter_mut().enumerate() {
                    *point = [rows[0][bead], rows[1][bead], rows[2][bead], 0.0];
                }
            }
            energy
        });
        Ok(energies.collect())
    }
}

#[inline(always)]
fn lanes<S: Simd>(simd: S, row: &[f32], at: usize) -> f32x8<S> {
    f32x8::from_slice(simd, &row[at..at + TILE])
}

#[inline(always)]
fn load<S: Simd>(simd: S, [x, y, z]: &Rows, at: usize) -> Vector<S> {
    [lanes(simd, x, at), lanes(simd, y, at), lanes(simd, z, at)]
}

#[inline(always)]
fn store<S: Simd>(rows: &mut Rows, at: usize, vector: Vector<S>) {
    for axis in 0..3 {
        vector[axis].store_slice(&mut rows[axis][at..at + TILE]);
    }
}

#[inline(always)]
fn dot<S: Simd>(a: Vector<S>, b: Vector<S>) -> f32x8<S> {
    a[0].mul_add(b[0], a[1].mul_add(b[1], a[2] * b[2]))
}

/// a·factor + b
#[inline(always)]
fn scale_add<S: Simd>(a: Vector<S>, factor: f32x8<S>, b: Vector<S>) -> Vector<S> {
    [
        a[0].mul_add(factor, b[0]),
        a[1].mul_add(factor, b[1]),
        a[2].mul_add(factor, b[2]),
    ]
}

/// The vector from entry `at` of `rows` to each lane.
#[inline(always)]
fn offset<S: Simd>(lanes: Vector<S>, rows: &Rows, at: usize) -> Vector<S> {
    [
        lanes[0] - rows[0][at],
        lanes[1] - rows[1][at],
        lanes[2] - rows[2][at],
    ]
}

/// exp(−x/2) for x from 0 to 16, as the sixteenth power of a short series.
#[inline(always)]
fn half_gaussian<S: Simd>(x: f32x8<S>) -> f32x8<S> {
    let (small, mut power) = (x * (-1.0 / 32.0), f32x8::splat(x.simd, 1.0 / 5040.0));
    for term in [720.0, 120.0, 24.0, 6.0, 2.0, 1.0, 1.0] {
        power = power.mul_add(small, 1.0 / term);
    }
    for _ in 0..4 {
        power *= power;
    }
    power
}

#[inline(always)]
fn total<S: Simd>(lanes: f32x8<S>) -> f64 {
    lanes.to_array().into_iter().map(f64::from).sum()
}

impl<'a> Polymer<'a> {
    fn new(field: Field, body: &'a Body, bonds: &[Point], momenta: &[Point]) -> Polymer<'a> {
        let padded = body.beads().next_multiple_of(TILE);
        let zeros = |length: usize| [(); 3].map(|()| vec![0.0; length]);
        let rows = |points: &[Point]| {
            let entry =
                |bead: usize, axis: usize| points.get(bead).map_or(0.0, |point| point[axis]);
            [0, 1, 2].map(|axis| (0..padded).map(|bead| entry(bead, axis)).collect())
        };
        let state = |bead: usize| body.states.get(bead).map_or(0.0, |state| state.0.into());
        let tiles = (padded / TILE).next_multiple_of(TILE);
        Polymer {
            field,
            body,
            bonds: rows(bonds),
            momenta: rows(momenta),
            positions: zeros(padded),
            forces: zeros(padded),
            tangents: zeros(padded + 2 * TILE),
            lengths: vec![0.0; padded],
            centres: zeros(tiles),
            radii: vec![f32::NEG_INFINITY; tiles],
            states: (0..padded).map(state).collect(),
        }
    }

    #[inline(always)]
    fn leapfrog<S: Simd>(&mut self, simd: S, size: f32, steps: u32) -> f64 {
        for step in 0..steps {
            self.find_forces::<S, false>(simd);
            self.kick_drift(simd, if step == 0 { 0.5 * size } else { size }, size);
        }
        let energy = self.find_forces::<S, true>(simd);
        if steps > 0 {
            self.kick_drift(simd, 0.5 * size, 0.0);
        }
        energy
    }

    #[inline(always)]
    fn kick_drift<S: Simd>(&mut self, simd: S, kick: f32, drift: f32) {
        let (kick, drift) = (f32x8::splat(simd, kick), f32x8::splat(simd, drift));
        for at in (0..self.lengths.len()).step_by(TILE) {
            let forces = load(simd, &self.forces, at);
            let momenta = scale_add(forces, kick, load(simd, &self.momenta, at));
            let bonds = scale_add(momenta, drift, load(simd, &self.bonds, at));
            store(&mut self.momenta, at, momenta);
            store(&mut self.bonds, at, bonds);
        }
    }

    /// Works out the force on each bond. The result is the potential energy if `ENERGY` is set.
    #[inline(always)]
    fn find_forces<S: Simd, const ENERGY: bool>(&mut self, simd: S) -> f64 {
        self.find_positions(simd);
        let mut energy = 0.0;
        for at in (0..self.lengths.len()).step_by(TILE) {
            energy += match self.field.attraction > 0.0 {
                true => self.pairs::<S, ENERGY, true>(simd, at),
                false => self.pairs::<S, ENERGY, false>(simd, at),
            };
        }
        energy += self.springs();
        // Changing a bond moves every later bead, so its force is the sum of theirs.
        let (mut sums, beads) = ([0.0; 3], self.body.beads());
        let [x, y, z] = &mut self.forces;
        let (x, y, z) = (&mut x[..beads], &mut y[..beads], &mut z[..beads]);
        for ((x, y), z) in x.iter_mut().zip(y).zip(z).rev() {
            sums = [sums[0] + *x, sums[1] + *y, sums[2] + *z];
            [*x, *y, *z] = sums;
        }
        energy + self.backbone::<S, ENERGY>(simd)
    }

    /// Finds the beads' positions, the spheres around the tiles, and the bonds' directions.
    #[inline(always)]
    fn find_positions<S: Simd>(&mut self, simd: S) {
        let ([x, y, z], [dx, dy, dz]) = (&mut self.positions, &self.bonds);
        let mut sums = [0.0; 3];
        for (((x, y), z), ((dx, dy), dz)) in
            x.iter_mut().zip(y).zip(z).zip(dx.iter().zip(dy).zip(dz))
        {
            sums = [sums[0] + dx, sums[1] + dy, sums[2] + dz];
            [*x, *y, *z] = sums;
        }
        let zero = f32x8::splat(simd, 0.0);
        for (tile, at) in (0..self.lengths.len()).step_by(TILE).enumerate() {
            for (centres, row) in self.centres.iter_mut().zip(&self.positions) {
                centres[tile] = 0.5 * (row[at + 1] + row[at + TILE - 2]);
            }
            let spokes = offset(load(simd, &self.positions, at), &self.centres, tile);
            let squares = dot(spokes, spokes).to_array().into_iter();
            self.radii[tile] = squares.fold(0.0, |a, b| if b > a { b } else { a }).sqrt();
            let bonds = load(simd, &self.bonds, at);
            let lengths = dot(bonds, bonds).sqrt();
            let exists = lengths.simd_gt(0.0);
            let inverses = exists.select(f32x8::splat(simd, 1.0) / lengths, zero);
            lengths.store_slice(&mut self.lengths[at..at + TILE]);
            let tangents = scale_add(bonds, inverses, [zero; 3]);
            store(&mut self.tangents, at + TILE, tangents);
        }
    }

    /// Sets the forces of all other beads on one tile. Each pair's energy is shared by its beads.
    #[inline(always)]
    fn pairs<S: Simd, const ENERGY: bool, const ATTRACTS: bool>(
        &mut self,
        simd: S,
        at: usize,
    ) -> f64 {
        let field = self.field;
        let (repulsion, attraction, width) = (field.repulsion, field.attraction, field.width);
        let (zero, one) = (f32x8::splat(simd, 0.0), f32x8::splat(simd, 1.0));
        let own = load(simd, &self.positions, at);
        let states = lanes(simd, &self.states, at);
        let (reach, beads, shifts) = (self.field.reach(), self.body.beads(), Field::shifts());
        let (mut force, mut energy) = ([zero; 3], zero);
        for first in (0..self.radii.len()).step_by(TILE).filter(|_| reach > 0.0) {
            let gaps = offset(load(simd, &self.centres, first), &self.centres, at / TILE);
            let touching = lanes(simd, &self.radii, first) + (self.radii[at / TILE] + reach);
            let is_near = dot(gaps, gaps).simd_lt(touching * touching.abs());
            let mut near = is_near.to_bitmask();
            while near != 0 {
                let start = (first + near.trailing_zeros() as usize) * TILE;
                near &= near - 1;
                for other in start..beads.min(start + TILE) {
                    let apart = offset(own, &self.positions, other);
                    let square = dot(apart, apart);
                    let is_other = square.simd_gt(0.0);
                    let repels = is_other & square.simd_lt(REPULSION_RANGE * REPULSION_RANGE);
                    let mut slope = zero;
                    if repels.any_true() {
                        let distance = square.sqrt();
                        let inverse = one / (square + distance);
                        let ratio = inverse * (distance + distance);
                        let cube = ratio * ratio * ratio;
                        let height = cube * cube * repulsion;
                        slope = repels.select(height * inverse * 6.0, zero);
                        if ENERGY {
                            energy += repels.select(height - repulsion * shifts[0], zero);
                        }
                    }
                    if ATTRACTS {
                        let scaled = square * (1.0 / (width * width));
                        let alike = states.simd_eq(self.states[other]);
                        let attracts =
                            is_other & alike & scaled.simd_lt(ATTRACTION_RANGE * ATTRACTION_RANGE);
                        let depth = attraction * self.body.states[other].1;
                        let bell = half_gaussian(scaled);
                        slope -= attracts.select(bell * (depth / (width * width)), zero);
                        if ENERGY {
                            energy -= attracts.select((bell - shifts[1]) * depth, zero);
                        }
                    }
                    force = scale_add(apart, slope, force);
                }
            }
        }
        store(&mut self.forces, at, force);
        let real = energy.to_array().into_iter().take(beads - at);
        if ENERGY {
            0.5 * real.map(f64::from).sum::<f64>()
        } else {
            0.0
        }
    }

    /// Adds the forces of the loops to those on the beads.
    #[inline(always)]
    fn springs(&mut self) -> f64 {
        let ([x, y, z], mut energy) = (&self.positions, 0.0);
        for &[left, right] in &self.body.loops {
            let apart = [x[right] - x[left], y[right] - y[left], z[right] - z[left]];
            let distance = (apart[0] * apart[0] + apart[1] * apart[1] + apart[2] * apart[2]).sqrt();
            let tension = self.field.spring * (distance - 1.0);
            for (forces, apart) in self.forces.iter_mut().zip(apart) {
                forces[left] += apart * (tension / distance);
                forces[right] -= apart * (tension / distance);
            }
            energy += f64::from(0.5 * tension * (distance - 1.0));
        }
        energy
    }

    /// Adds stretching and bending to the forces on the bonds.
    #[inline(always)]
    fn backbone<S: Simd, const ENERGY: bool>(&mut self, simd: S) -> f64 {
        let Field { bond, bending, .. } = self.field;
        let (zero, one) = (f32x8::splat(simd, 0.0), f32x8::splat(simd, 1.0));
        let mut energy = 0.0;
        for at in (0..self.lengths.len()).step_by(TILE) {
            let lengths = lanes(simd, &self.lengths, at);
            let along = load(simd, &self.tangents, at + TILE);
            let before = load(simd, &self.tangents, at + TILE - 1);
            let beside = scale_add(load(simd, &self.tangents, at + TILE + 1), one, before);
            let (stretch, straightness) = (lengths - 1.0, dot(along, beside));
            let turning = one * bending / lengths;
            let force = scale_add(beside, turning, load(simd, &self.forces, at));
            let [x, y, z] = scale_add(along, -(stretch * bond + straightness * turning), force);
            // The first bead and the padding have no bond.
            let exists = lengths.simd_gt(0.0);
            let (x, y) = (exists.select(x, zero), exists.select(y, zero));
            store(&mut self.forces, at, [x, y, exists.select(z, zero)]);
            if ENERGY {
                let twice = stretch * stretch * bond - straightness * bending;
                energy += 0.5 * total(lengths.simd_eq(0.0).select(zero, twice));
            }
        }
        energy
    }
}

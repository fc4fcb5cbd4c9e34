//! Leapfrog steps on the GPU, by `shaders/polymer.wgsl`.

use super::field::{ATTRACTION_RANGE, Body, Field, REPULSION_RANGE};
use super::integrator::{Integrator, PhaseState, Point};
use bytemuck::{Pod, Zeroable};
use manychain_base::Result;
use manychain_gpu::{Buffer, Gpu, Job};

const TILE: usize = 4;
/// The most pairs of beads in one dispatch, which keeps it under the driver's watchdog timeout.
const MAX_PAIRS: usize = 1 << 30;

// These structs mirror those of the shader, which documents the fields.

manychain_gpu::uniform! {
    struct KickDrift {
        first: u32,
        count: u32,
        kick: f32,
        drift: f32,
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Bead {
    partner: u32,
    state: u32,
    affinity: f32,
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Tile {
    geometry: [f32; 11],
    energy: f32,
}

pub struct GpuIntegrator {
    job: Job,
    beads: usize,
    bonds: Buffer<Point>,
    momenta: Buffer<Point>,
    tiles: Buffer<Tile>,
    step_sizes: Buffer<f32>,
}

fn beads_of(body: &Body) -> Vec<Bead> {
    let alone = |(partner, &(state, affinity)): (u32, &(u8, f32))| Bead {
        partner,
        state: state.into(),
        affinity,
    };
    let mut beads: Vec<Bead> = (0..).zip(&body.states).map(alone).collect();
    for &[left, right] in &body.loops {
        (beads[left].partner, beads[right].partner) = (right as u32, left as u32);
    }
    beads
}

fn constants(field: Field, beads: usize) -> String {
    let [repulsion_shift, attraction_shift] = Field::shifts();
    let reals = [
        ("BOND", field.bond),
        ("BENDING", field.bending),
        ("SPRING", field.spring),
        ("REPULSION", field.repulsion),
        ("REPULSION_RANGE", REPULSION_RANGE),
        ("REPULSION_SHIFT", repulsion_shift),
        ("ATTRACTION", field.attraction),
        ("ATTRACTION_RANGE", ATTRACTION_RANGE),
        ("ATTRACTION_SHIFT", attraction_shift),
        ("WIDTH", field.width),
        ("REACH", field.reach()),
    ];
    let reals = reals.map(|(name, value)| format!("const {name} = {value:e}f;\n"));
    let tiles = beads.div_ceil(TILE);
    format!("const BEADS = {beads}u;\nconst TILES = {tiles}u;\n") + &reals.concat()
}

impl GpuIntegrator {
    pub fn new(gpu: &Gpu, field: Field, bodies: &[Body]) -> Result<GpuIntegrator> {
        let beads = bodies[0].beads();
        let source = manychain_shaders::POLYMER.to_owned() + &constants(field, beads);
        let all_beads = Vec::from_iter(bodies.iter().flat_map(beads_of));
        let facts = gpu.upload("the beads", &all_beads)?;
        let points = |what| gpu.zeroed::<Point>(what, facts.len());
        let (bonds, momenta) = (points("the bonds")?, points("the momenta")?);
        let (positions, forces) = (points("the positions")?, points("the forces")?);
        let tiles = gpu.zeroed("the tiles", bodies.len() * beads.div_ceil(TILE))?;
        let step_sizes = gpu.zeroed("the step sizes", bodies.len())?;
        let buffers = [
            ("beads", facts.raw()),
            ("bonds", bonds.raw()),
            ("momenta", momenta.raw()),
            ("positions", positions.raw()),
            ("forces", forces.raw()),
            ("tiles", tiles.raw()),
            ("step_sizes", step_sizes.raw()),
        ];
        let kernel = gpu.compile("the polymer kernel", &source)?;
        Ok(GpuIntegrator {
            job: kernel.bind(tiles.len(), &buffers)?,
            beads,
            bonds,
            momenta,
            tiles,
            step_sizes,
        })
    }

    fn queue(&mut self, entries: &[&str], kick: f32, drift: f32) -> Result<()> {
        let count = (MAX_PAIRS / self.beads.pow(2)).max(1);
        let tiles = self.beads.div_ceil(TILE);
        for &entry in entries {
            let cost = 8 + tiles * if entry == "find_forces" { TILE + 2 } else { 1 };
            for first in (0..self.step_sizes.len() as u32).step_by(count) {
                let params = KickDrift {
                    first,
                    count: count as u32,
                    kick,
                    drift,
                };
                self.job.queue(entry, &params, cost as u32)?;
            }
        }
        Ok(())
    }
}

impl Integrator for GpuIntegrator {
    fn leapfrog(&mut self, state: &mut PhaseState, steps: u32) -> Result<Vec<f64>> {
        const STEP: [&str; 3] = ["kick_drift", "find_positions", "find_forces"];
        self.job.write(&self.bonds, &state.bonds)?;
        self.job.write(&self.momenta, &state.momenta)?;
        self.job.write(&self.step_sizes, &state.step_sizes)?;
        self.queue(&STEP, 0.0, 0.0)?;
        for step in 0..steps {
            self.queue(&STEP, if step == 0 { 0.5 } else { 1.0 }, 1.0)?;
        }
        if steps > 0 {
            self.queue(&["kick_drift"], 0.5, 0.0)?;
        }
        state.bonds = self.job.read(&self.bonds)?;
        state.momenta = self.job.read(&self.momenta)?;
        let tiles = self.job.read(&self.tiles)?;
        let energy = |tiles: &[Tile]| tiles.iter().map(|tile| f64::from(tile.energy)).sum();
        let structures = tiles.chunks(self.beads.div_ceil(TILE));
        Ok(structures.map(energy).collect())
    }
}

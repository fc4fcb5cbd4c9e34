//! The interface between the HMC sampler and the leapfrog kernels.

use manychain_base::Result;

/// x, y and z, padded to the 16-byte stride of WGSL's `vec3f`.
pub type Point = [f32; 4];

/// All structures in phase space. Tables are `[structure][bead]`. A bead's bond leads to it from
/// the bead before, so the first bead's bond and momentum are zero.
#[derive(Clone, Debug, Default)]
pub struct PhaseState {
    pub bonds: Vec<Point>,
    pub momenta: Vec<Point>,
    pub step_sizes: Vec<f32>,
}

pub trait Integrator {
    /// Takes leapfrog steps, and returns each structure's potential energy after them.
    fn leapfrog(&mut self, state: &mut PhaseState, steps: u32) -> Result<Vec<f64>>;
}

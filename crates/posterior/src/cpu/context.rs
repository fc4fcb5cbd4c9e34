//! The read-only inputs of the CPU kernel, which all blocks share.

use super::whitening::Whitening;
use crate::kernel::KernelSpec;
use fearless_simd::Level;
use manychain_base::Interrupt;
use manychain_density::lanes::Code;

pub struct CpuContext<T> {
    /// The SIMD instruction set.
    pub level: Level,
    pub code: Code<T>,
    pub spec: KernelSpec,
    pub dimension: usize,
    /// The reported scalars in a snapshot.
    pub quantities: usize,
    /// The quantities and the latent scalars.
    pub observed: usize,
    /// One for each rung.
    pub metrics: Vec<Whitening<T>>,
    pub chains: usize,
    /// The mean and precision of each axis of the reference distribution. Empty without a ladder.
    pub reference: Vec<(f64, f64)>,
    pub interrupt: Interrupt,
    /// Whether evaluations are slow enough to check the interrupt before each.
    pub is_heavy: bool,
}

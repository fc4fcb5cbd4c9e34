//! What all blocks of chains have in common.

use super::whitening::Whitening;
use crate::kernel::Purpose;
use fearless_simd::Level;
use manychain_base::Interrupt;
use manychain_density::lanes::Code;

/// What every block reads.
pub struct Shared<T> {
    pub level: Level,
    pub code: Code<T>,
    pub purpose: Purpose,
    pub dimension: usize,
    pub quantities: usize,
    /// The quantities and the latent scalars.
    pub observed: usize,
    /// One for each rung.
    pub metrics: Vec<Whitening<T>>,
    pub chains: usize,
    /// The mean and the precision of each axis of the reference law, on a ladder.
    pub reference: Vec<(f64, f64)>,
    pub interrupt: Interrupt,
    /// Whether one evaluation takes so long that the interrupt is looked at before each.
    pub is_heavy: bool,
}

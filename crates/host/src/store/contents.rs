//! A run in memory, as the store writes it.

#![deny(missing_docs)]

use super::products::Products;
use super::summary::Summary;
use super::traces::Traces;

/// A run in memory. The store does not look inside its checkpoint, of type `C`.
pub struct Run<C> {
    /// The verdict and the figures.
    pub summary: Summary,
    /// The stored draws.
    pub traces: Traces,
    /// The target's own files and arrays.
    pub products: Products,
    /// Where it would go on from. Merged shards have none.
    pub checkpoint: Option<C>,
}

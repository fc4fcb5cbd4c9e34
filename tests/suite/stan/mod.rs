//! The Stan compiler and the executors of its densities.

pub fn tests() -> Vec<crate::harness::Test> {
    Vec::new()
}

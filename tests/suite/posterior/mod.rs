//! The samplers of continuous densities.

pub fn tests() -> Vec<crate::harness::Test> {
    Vec::new()
}

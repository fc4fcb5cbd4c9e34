//! Ising and QUBO problems.

pub fn tests() -> Vec<crate::harness::Test> {
    Vec::new()
}

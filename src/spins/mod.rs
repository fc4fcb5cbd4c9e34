//! Ising and QUBO problems.

/// What `manychain bench` times.
pub fn workloads() -> crate::Result<Vec<crate::bench::Workload>> {
    Ok(Vec::new())
}

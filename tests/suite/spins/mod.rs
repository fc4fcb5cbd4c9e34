//! Ising and QUBO problems.

mod command;
mod exact;
mod input;
mod kernels;
mod optimising;
mod sampling;

pub fn tests() -> Vec<crate::harness::Test> {
    let modules = [
        input::tests(),
        kernels::tests(),
        optimising::tests(),
        sampling::tests(),
    ];
    modules.into_iter().flatten().collect()
}

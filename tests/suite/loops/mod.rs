//! Loop extrusion.

mod command;
mod definition;
mod exact;
mod input;
mod kernels;

pub fn tests() -> Vec<crate::harness::Test> {
    let modules = [
        command::tests(),
        exact::tests(),
        input::tests(),
        kernels::tests(),
    ];
    modules.into_iter().flatten().collect()
}

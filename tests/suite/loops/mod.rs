//! Loop extrusion.

mod command;
mod input;
mod kernels;

pub fn tests() -> Vec<crate::harness::Test> {
    let modules = [command::tests(), input::tests(), kernels::tests()];
    modules.into_iter().flatten().collect()
}

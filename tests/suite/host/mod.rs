//! Everything above the ensemble trait, tested on mock targets whose answers are known.

mod command;
mod diagnostics;
mod folder;
mod mock;
mod phases;
mod storage;
mod verdict;

pub fn tests() -> Vec<crate::harness::Test> {
    let modules = [
        command::tests(),
        diagnostics::tests(),
        folder::tests(),
        phases::tests(),
        storage::tests(),
        verdict::tests(),
    ];
    modules.into_iter().flatten().collect()
}

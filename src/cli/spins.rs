//! `manychain spins`

/// Anneal or sample an Ising or QUBO problem
#[derive(clap::Args, Debug)]
pub struct SpinsArgs {}

pub fn run(_: &SpinsArgs) -> crate::Result<std::process::ExitCode> {
    Err(crate::Error::Input("not supported yet".into()))
}

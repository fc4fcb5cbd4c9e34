//! What a front end hands to the samplers.

use super::program::Program;
use super::reference::Failure;
use crate::target::Variable;
use std::sync::Arc;

/// A log density over unconstrained real vectors, with the variables that it reports.
#[derive(Clone)]
pub struct Model {
    /// The length of the unconstrained vector.
    pub dimension: usize,
    /// Takes the unconstrained vector. Its target is the log density, Jacobian included.
    pub density: Program,
    /// Takes the unconstrained vector, and outputs `quantities`. It runs in lockstep.
    pub observe: Program,
    pub quantities: Vec<Variable>,
    /// Takes `quantities`, and outputs `derived`. It runs in gangs.
    pub derive: Program,
    pub derived: Vec<Variable>,
    /// Puts a failure of any of these programs in the user's terms, with its place.
    pub explain: Arc<dyn Fn(&Failure) -> String + Send + Sync>,
    /// What the program printed while it was compiled, for the user to see.
    pub printed: String,
    /// Reads a file of initial values, given its name and its text.
    pub initial: Arc<ReadInitial>,
}

/// Gives the unconstrained coordinates of each starting point in a file, of which there is at
/// least one. A coordinate is `None` where the file leaves its parameter out.
pub type ReadInitial = dyn Fn(&str, &str) -> crate::Result<Vec<Vec<Option<f64>>>> + Send + Sync;

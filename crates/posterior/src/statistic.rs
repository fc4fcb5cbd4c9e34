//! The scalars that a transition records about each step.

use manychain_base::variable::Kind;

/// Every transition's list starts with [`LOG_DENSITY`], [`ACCEPTANCE`] and [`STEP_SIZE`]. The
/// other constants here fit only at their own columns, and a transition may define more.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Statistic {
    /// Its place in the list.
    pub column: usize,
    /// Its name in ArviZ's `sample_stats`.
    pub name: &'static str,
    /// The WGSL constant that names its row of `state`.
    pub row: &'static str,
    pub kind: Kind,
}

impl Statistic {
    pub const fn new(
        column: usize,
        name: &'static str,
        row: &'static str,
        kind: Kind,
    ) -> Statistic {
        Statistic {
            column,
            name,
            row,
            kind,
        }
    }
}

pub const LOG_DENSITY: Statistic = Statistic::new(0, "lp", "LOG_DENSITY", Kind::Real);
pub const ACCEPTANCE: Statistic = Statistic::new(1, "acceptance_rate", "ACCEPTANCE", Kind::Real);
pub const STEP_SIZE: Statistic = Statistic::new(2, "step_size", "STEP_SIZE", Kind::Real);
pub const DIVERGED: Statistic = Statistic::new(3, "diverging", "DIVERGED", Kind::Flag);
pub const ENERGY: Statistic = Statistic::new(4, "energy", "ENERGY", Kind::Real);
pub const LEAPFROG_STEPS: Statistic = Statistic::new(5, "n_steps", "LEAPFROG_STEPS", Kind::Integer);

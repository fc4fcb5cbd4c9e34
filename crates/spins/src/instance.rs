//! A problem as the user states it, in the input's own variables and sign.

use manychain_base::{Error, Result};

pub const MAX_VARIABLES: usize = 1 << 24;

/// Beyond these sizes, the variance of an energy would leave the range of `f64`.
const WEIGHTS: std::ops::RangeInclusive<f64> = 1e-100..=1e100;

manychain_base::choices! {
    /// The values that a variable takes.
    #[deny(missing_docs)]
    pub enum Vartype {
        /// Variables are −1 or +1
        Spin,
        /// Variables are 0 or 1
        Binary,
    }
}

/// What is wanted of the sum of the terms. The *energy* is that sum, or for `Maximum` its
/// negative, so that lower is always better.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Goal {
    Minimum,
    Maximum,
    /// The largest weight of edges between unlike spins: (Σ weights − energy) / 2.
    Cut,
}

/// weight × first × second, or weight × first if they are the same variable.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Term {
    pub first: u32,
    pub second: u32,
    pub weight: f64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Instance {
    /// What the input calls each variable. Terms count variables from 0.
    pub labels: Vec<i64>,
    /// Repeated terms add.
    pub terms: Vec<Term>,
    pub vartype: Vartype,
    pub goal: Goal,
}

impl Vartype {
    /// The value of a variable whose spin is down or up.
    pub(crate) fn value(self, down: bool) -> i8 {
        match (self, down) {
            (_, false) => 1,
            (Vartype::Spin, true) => -1,
            (Vartype::Binary, true) => 0,
        }
    }
}

impl Term {
    pub fn new(first: u32, second: u32, weight: f64) -> Term {
        Term {
            first,
            second,
            weight,
        }
    }
}

impl Goal {
    /// The factor that turns the sum of the terms into the energy.
    pub(crate) fn sign(self) -> i64 {
        if self == Goal::Maximum { -1 } else { 1 }
    }

    /// What the objective is called.
    pub fn name(self) -> &'static str {
        match self {
            Goal::Minimum => "energy",
            Goal::Maximum => "objective",
            Goal::Cut => "cut",
        }
    }
}

/// Returns the weight, or why it is out of range.
pub fn check_weight(weight: f64) -> std::result::Result<f64, String> {
    match weight == 0.0 || WEIGHTS.contains(&weight.abs()) {
        true => Ok(weight),
        false => Err(format!(
            "a weight must be 0, or from {:e} to {:e} in size",
            WEIGHTS.start(),
            WEIGHTS.end()
        )),
    }
}

impl Instance {
    pub(super) fn check(&self) -> Result<()> {
        let count = self.labels.len();
        if !(1..=MAX_VARIABLES).contains(&count) {
            return Err(Error::Input(format!(
                "a problem must have from 1 to {MAX_VARIABLES} variables, and this has {count}"
            )));
        }
        for (nth, term) in self.terms.iter().enumerate() {
            let refuse = |cause: &str| Error::Input(format!("term {nth}: {cause}"));
            check_weight(term.weight).map_err(|cause| refuse(&cause))?;
            if term.first.max(term.second) as usize >= count {
                return Err(refuse(&format!("there are only {count} variables")));
            }
            let is_edge = term.first != term.second && self.vartype == Vartype::Spin;
            if self.goal == Goal::Cut && !is_edge {
                return Err(refuse("a cut is made of edges between two spins"));
            }
        }
        Ok(())
    }
}

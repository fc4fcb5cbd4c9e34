//! The variables that a target reports.

#![deny(missing_docs)]

use serde::{Deserialize, Serialize};

/// The floating-point type of a continuous target's kernels. Discrete targets ignore it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// Single precision.
    F32,
    /// Double precision.
    F64,
}

/// The variables that a target reports. Each list is flattened in order, and each variable in
/// row-major order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Layout {
    /// Measured by the kernel in every snapshot of every chain.
    pub quantities: Vec<Variable>,
    /// Stored with the quantities for `Target::derive` to read, and not summarised.
    #[serde(default)]
    pub latent: Vec<Variable>,
    /// Computed on the host, for stored draws only.
    pub derived: Vec<Variable>,
    /// Scalars about the transition, under ArviZ's names. They are stored, and not summarised.
    pub statistics: Vec<Variable>,
}

/// A named array that a target reports.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variable {
    /// Its name in the table and in the store.
    pub name: String,
    /// Empty for a scalar.
    pub shape: Vec<usize>,
    /// How it is stored and judged.
    pub kind: Kind,
}

/// The kinds of number in a [`Variable`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// A real coordinate of the chain's state. A chain in which it never moves is frozen.
    Parameter,
    /// Any other real number. It may be constant.
    Real,
    /// A whole number.
    Integer,
    /// Zero or one.
    Flag,
}

impl Variable {
    /// A variable of one number.
    pub fn scalar(name: &str, kind: Kind) -> Variable {
        Variable {
            name: name.to_owned(),
            shape: Vec::new(),
            kind,
        }
    }

    /// How many scalars it holds.
    pub fn size(&self) -> usize {
        self.shape.iter().product()
    }

    /// The name of the scalar at a row-major offset, one-based as in Stan: `Omega[1,2]`.
    pub fn element_name(&self, offset: usize) -> String {
        if self.shape.is_empty() {
            return self.name.clone();
        }
        let mut stride = self.size();
        let indices: Vec<String> = (self.shape.iter())
            .map(|&extent| {
                stride /= extent;
                (offset / stride % extent + 1).to_string()
            })
            .collect();
        format!("{}[{}]", self.name, indices.join(","))
    }
}

/// How many scalars a list of variables holds.
pub fn scalar_count(variables: &[Variable]) -> usize {
    variables.iter().map(Variable::size).sum()
}

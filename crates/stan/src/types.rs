//! Stan's types, without their sizes or constraints.

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Int,
    Real,
    Vector,
    RowVector,
    Matrix,
}

/// A base type inside any number of array dimensions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub base: Base,
    pub dimensions: usize,
}

impl Base {
    const NAMES: [(Base, &str); 5] = [
        (Base::Int, "int"),
        (Base::Real, "real"),
        (Base::Vector, "vector"),
        (Base::RowVector, "row_vector"),
        (Base::Matrix, "matrix"),
    ];

    pub fn named(name: &str) -> Option<Base> {
        let found = Base::NAMES.iter().find(|entry| entry.1 == name);
        found.map(|entry| entry.0)
    }

    /// How many indices pick out a scalar.
    pub fn rank(self) -> usize {
        match self {
            Base::Int | Base::Real => 0,
            Base::Vector | Base::RowVector => 1,
            Base::Matrix => 2,
        }
    }

    pub const fn array(self, dimensions: usize) -> Type {
        Type {
            base: self,
            dimensions,
        }
    }
}

impl Type {
    pub const INT: Type = Base::Int.array(0);
    pub const REAL: Type = Base::Real.array(0);

    /// How many indices pick out a scalar.
    pub fn rank(self) -> usize {
        self.dimensions + self.base.rank()
    }

    pub fn is_scalar(self) -> bool {
        self.rank() == 0
    }

    pub fn holds_ints(self) -> bool {
        self.base == Base::Int
    }

    /// The same shape, holding reals.
    pub fn promoted(self) -> Type {
        match self.base {
            Base::Int => Base::Real.array(self.dimensions),
            _ => self,
        }
    }

    /// `int` if it holds integers, and otherwise `real`.
    pub fn scalar(self) -> Type {
        match self.base {
            Base::Int => Type::INT,
            _ => Type::REAL,
        }
    }

    /// Whether a value of type `given` can stand where this type is wanted.
    pub fn accepts(self, given: Type) -> bool {
        self == given || self == given.promoted()
    }

    /// The narrowest type that accepts both.
    pub fn join(self, other: Type) -> Option<Type> {
        [self, other]
            .into_iter()
            .find(|ty| ty.accepts(self) && ty.accepts(other))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        if self.dimensions > 0 {
            write!(out, "array[{}] ", ",".repeat(self.dimensions - 1))?;
        }
        out.write_str(Base::NAMES[self.base as usize].1)
    }
}

/// Types as an argument list shows them.
pub fn list(types: &[Type]) -> String {
    let names: Vec<String> = types.iter().map(Type::to_string).collect();
    format!("({})", names.join(", "))
}

//! The notation for signatures, such as `vector int -> real; T[] -> T`.
//!
//! | Word | Stands for |
//! |---|---|
//! | `int`, `real`, `vector`, `row_vector`, `matrix` | That type. An integer is promoted to a real. |
//! | `T` | Any type |
//! | `V` | A vector, row vector or matrix |
//! | `L` | A list: a vector, a row vector, or a one-dimensional array of scalars |
//! | `reals`, `ints` | A scalar or a list. As a result: an array, unless all arguments are scalars. |
//! | `vectors` | A vector or row vector, or an array of them. As a result: a vector, or an array of them if such an argument is one. |
//! | `X[]` | An array of `X` |
//! | `real(T)` | As a result: `T`, with reals for integers |
//!
//! A signature has at most one of `T`, `V` and `L`, and it means the same type throughout.

use crate::types::{Base, Type};
use std::fmt;

pub struct Signature {
    arguments: Vec<Pattern>,
    result: Pattern,
}

#[derive(Clone, Copy)]
struct Pattern {
    class: Class,
    /// Array dimensions around the class.
    dimensions: usize,
}

#[derive(Clone, Copy)]
enum Class {
    Exactly(Base),
    Any,
    Promoted,
    Algebraic,
    List,
    Vectorised(Base),
    Vectors,
}

impl Signature {
    /// Panics on a fault in the library's own table.
    pub fn parse(text: &str) -> Signature {
        let (arguments, result) = text.split_once("->").expect("a signature has an arrow");
        Signature {
            arguments: arguments.split_whitespace().map(Pattern::parse).collect(),
            result: Pattern::parse(result.trim()),
        }
    }

    /// The type of the result, if the arguments fit.
    pub fn result(&self, given: &[Type]) -> Option<Type> {
        if given.len() != self.arguments.len() {
            return None;
        }
        let mut bound: Option<Type> = None;
        for (pattern, ty) in self.arguments.iter().zip(given) {
            let inner = ty
                .base
                .array(ty.dimensions.checked_sub(pattern.dimensions)?);
            if !pattern.class.admits(inner) {
                return None;
            }
            if matches!(pattern.class, Class::Any | Class::Algebraic | Class::List) {
                bound = Some(bound.unwrap_or(inner).join(inner)?);
            }
        }
        let inner = match self.result.class {
            Class::Exactly(base) => base.array(0),
            Class::Any | Class::Algebraic | Class::List => bound?,
            Class::Promoted => bound?.promoted(),
            Class::Vectorised(base) => base.array(given.iter().any(|ty| !ty.is_scalar()).into()),
            Class::Vectors => Base::Vector.array(given.iter().any(|ty| ty.dimensions > 0).into()),
        };
        Some(inner.base.array(inner.dimensions + self.result.dimensions))
    }

    pub fn fits_exactly(&self, given: &[Type]) -> bool {
        let promotes = |(pattern, ty): (&Pattern, &Type)| {
            ty.holds_ints() && matches!(pattern.class, Class::Exactly(Base::Real))
        };
        self.result(given).is_some() && !self.arguments.iter().zip(given).any(promotes)
    }
}

impl Pattern {
    fn parse(word: &str) -> Pattern {
        let class = match word.trim_end_matches("[]") {
            "T" => Class::Any,
            "real(T)" => Class::Promoted,
            "V" => Class::Algebraic,
            "L" => Class::List,
            "vectors" => Class::Vectors,
            "ints" => Class::Vectorised(Base::Int),
            "reals" => Class::Vectorised(Base::Real),
            name => Class::Exactly(Base::named(name).expect("a signature names a type")),
        };
        let dimensions = word.matches("[]").count();
        Pattern { class, dimensions }
    }
}

impl Class {
    fn admits(self, ty: Type) -> bool {
        match self {
            Class::Exactly(base) => base.array(0).accepts(ty),
            Class::Any | Class::Promoted => true,
            Class::Algebraic => ty.dimensions == 0 && !ty.is_scalar(),
            Class::List => ty.rank() == 1,
            Class::Vectors => ty.base.rank() == 1 && ty.dimensions <= 1,
            Class::Vectorised(base) => ty.rank() <= 1 && (base == Base::Real || ty.holds_ints()),
        }
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let show = |&Pattern { class, dimensions }: &Pattern| match class {
            Class::Exactly(base) => base.array(dimensions).to_string(),
            Class::Any | Class::Promoted => "array[] ".repeat(dimensions) + "T",
            Class::Algebraic => "vector|row_vector|matrix".to_owned(),
            Class::List => "vector|row_vector|array[] real".to_owned(),
            Class::Vectors => "vectors".to_owned(),
            Class::Vectorised(base) => format!("{}s", base.array(0)),
        };
        let arguments: Vec<String> = self.arguments.iter().map(show).collect();
        write!(out, "({})", arguments.join(", "))
    }
}

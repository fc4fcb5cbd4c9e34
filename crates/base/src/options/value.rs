//! The types that an option may have, and their text forms.

use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

/// One value of an option. `parse` must give back what `text` wrote.
pub trait Scalar: Sized {
    fn parse(text: &OsStr) -> Result<Self, String>;

    fn text(&self) -> OsString;

    /// Every value with its help, if they can be listed.
    fn choices() -> Vec<(OsString, &'static str)> {
        Vec::new()
    }

    /// Makes a relative path start from `folder`.
    fn rebase(&mut self, _folder: &Path) {}
}

/// Implements [`Scalar`] by `FromStr` and `Display`. A message may replace that of `FromStr`.
#[macro_export]
macro_rules! scalar_from_str {
    ($type:ty $(, $expected:literal)?) => {
        impl $crate::options::Scalar for $type {
            fn parse(text: &std::ffi::OsStr) -> std::result::Result<$type, String> {
                let text = text.to_string_lossy();
                let parsed = text.trim().parse::<$type>().map_err(|error| error.to_string());
                parsed$(.map_err(|_| format!("expected {}, and found `{text}`", $expected)))?
            }

            fn text(&self) -> std::ffi::OsString {
                self.to_string().into()
            }
        }
    };
}

scalar_from_str!(String);
scalar_from_str!(f64, "a number");
scalar_from_str!(u32, "a whole number, in digits and with no sign");
scalar_from_str!(u64, "a whole number, in digits and with no sign");
scalar_from_str!(usize, "a whole number, in digits and with no sign");

impl Scalar for PathBuf {
    fn parse(text: &OsStr) -> Result<PathBuf, String> {
        (!text.is_empty())
            .then(|| text.into())
            .ok_or("expected a path, and found nothing".into())
    }

    fn text(&self) -> OsString {
        self.into()
    }

    fn rebase(&mut self, folder: &Path) {
        *self = folder.join(&self);
    }
}

/// The one of `all` that has this name, in any case.
pub fn choose<T: Scalar + Copy>(text: &OsStr, all: &[T]) -> Result<T, String> {
    let found = all.iter().find(|one| one.text().eq_ignore_ascii_case(text));
    found.copied().ok_or_else(|| {
        let names = Vec::from_iter(all.iter().map(T::text)).join(", ".as_ref());
        format!(
            "expected one of {}, and found `{}`",
            names.display(),
            text.display()
        )
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arity {
    Switch,
    One,
    List,
}

/// A field of a struct of options.
pub trait Field {
    fn arity(&self) -> Arity {
        Arity::One
    }

    fn set(&mut self, texts: &[OsString]) -> Result<(), String>;

    /// It is empty if the field is not set.
    fn texts(&self) -> Vec<OsString>;

    fn choices(&self) -> Vec<(OsString, &'static str)> {
        Vec::new()
    }

    fn rebase(&mut self, _folder: &Path) {}
}

fn single<T: Scalar>(texts: &[OsString]) -> Result<T, String> {
    match texts {
        [text] => T::parse(text),
        _ => Err("expected one value, and found a list".into()),
    }
}

impl Field for bool {
    fn arity(&self) -> Arity {
        Arity::Switch
    }

    fn set(&mut self, texts: &[OsString]) -> Result<(), String> {
        *self = single::<String>(texts)?
            .parse()
            .or(Err("expected true or false"))?;
        Ok(())
    }

    fn texts(&self) -> Vec<OsString> {
        Vec::from_iter(self.then(|| "true".into()))
    }
}

/// `$parse` makes the field from its texts, and `$values` and `$values_mut` list its scalars.
macro_rules! field {
    ($type:ty, $arity:ident, $parse:expr, $values:expr, $values_mut:expr) => {
        impl<T: Scalar> Field for $type {
            fn arity(&self) -> Arity {
                Arity::$arity
            }

            fn set(&mut self, texts: &[OsString]) -> Result<(), String> {
                $parse(texts).map(|parsed| *self = parsed)
            }

            fn texts(&self) -> Vec<OsString> {
                $values(self).iter().map(T::text).collect()
            }

            fn choices(&self) -> Vec<(OsString, &'static str)> {
                T::choices()
            }

            fn rebase(&mut self, folder: &Path) {
                $values_mut(self)
                    .iter_mut()
                    .for_each(|value| T::rebase(value, folder));
            }
        }
    };
}

fn list<T: Scalar>(texts: &[OsString]) -> Result<Vec<T>, String> {
    texts.iter().map(|text| T::parse(text)).collect()
}

field!(T, One, single, std::slice::from_ref, std::slice::from_mut);
field!(
    Option<T>,
    One,
    |texts| single(texts).map(Some),
    Option::as_slice,
    Option::as_mut_slice
);
field!(Vec<T>, List, list, Vec::as_slice, Vec::as_mut_slice);

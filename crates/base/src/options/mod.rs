//! Typed options that every front end can also set by name.
//!
//! [`options!`](crate::options!) declares a struct, with each field's help and rules. Flags, Python's
//! keywords, configuration files and the stored job all come from that one declaration.
//!
//! A message names an option as its flag, `--target-ess`, which Python rewrites as its keyword.

mod spec;
mod value;

pub use spec::{COUNT, Domain, NOT_NEGATIVE, NUMBER, POSITIVE, PROBABILITY, Spec};
pub use value::{Arity, Field, Scalar, choose};

use crate::{Error, Result};
use serde_json::{Map, Value};
use std::ffi::OsString;

/// The values of one option, as a user would type them. A switch has `true` or `false`.
pub type Texts = Vec<OsString>;

/// One option of a struct.
pub struct Entry<'a> {
    pub spec: Spec,
    pub field: &'a mut dyn Field,
    pub default: Texts,
}

impl Entry<'_> {
    pub fn differs_from_default(&self) -> bool {
        self.field.texts() != self.default
    }

    /// The error is the cause alone, without the option's name.
    pub fn set(&mut self, texts: &[OsString]) -> std::result::Result<(), String> {
        if let Some(domain) = self.spec.domain {
            (texts.iter()).try_for_each(|text| domain.check(text).map(drop))?;
        }
        self.field.set(texts)
    }

    /// As [`Entry::set`], for what a user typed, in which commas may separate values.
    pub fn set_typed(&mut self, texts: &[OsString]) -> std::result::Result<(), String> {
        let split = |text: &OsString| match text.to_str().filter(|_| self.spec.splits_at_commas) {
            Some(list) => list.split(',').map(OsString::from).collect(),
            None => vec![text.clone()],
        };
        self.set(&Vec::from_iter(texts.iter().flat_map(split)))
    }
}

/// A struct of options.
pub trait Options {
    /// Its own options, and then those of its groups.
    fn entries(&mut self) -> Vec<Entry<'_>>;
}

impl dyn Options + '_ {
    /// The option of this name, in any case and with `-` or `_`.
    pub fn entry(&mut self, name: &str) -> std::result::Result<Entry<'_>, String> {
        let wanted = name
            .trim_start_matches('-')
            .to_lowercase()
            .replace('-', "_");
        let mut entries = self.entries();
        let is_wanted =
            |Entry { spec, .. }: &Entry| spec.name == wanted || spec.alias == Some(&wanted);
        if let Some(at) = entries.iter().rposition(is_wanted) {
            return Ok(entries.swap_remove(at));
        }
        let likeness =
            |entry: &Entry| strsim::normalized_damerau_levenshtein(entry.spec.name, &wanted);
        let nearest = (entries.into_iter()).max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
        match nearest.filter(|entry| likeness(entry) >= 0.6) {
            Some(entry) => Err(format!(
                "`{name}` is not an option. Did you mean `{}`?",
                entry.spec.name
            )),
            None => Err(format!("`{name}` is not an option of this command")),
        }
    }

    /// Sets an option to what a user typed.
    pub fn set(&mut self, name: &str, texts: &[OsString]) -> Result<()> {
        let mut entry = self.entry(name).map_err(Error::Input)?;
        (entry.set_typed(texts)).map_err(|cause| Error::Input(format!("{}: {cause}", entry.spec)))
    }

    /// Applies every rule, so that values set in Rust are checked as typed ones are.
    pub fn validate(&mut self) -> Result<()> {
        let entries = self.entries();
        let given = Vec::from_iter(
            entries
                .iter()
                .filter(|entry| entry.differs_from_default())
                .map(|entry| entry.spec),
        );
        let find = |name: &&str| given.iter().find(|spec| spec.name == *name);
        for mut entry in entries {
            let spec = entry.spec;
            let refusal = if !entry.differs_from_default() {
                spec.is_required.then(|| format!("{spec} is missing"))
            } else if let Err(cause) = entry.set(&entry.field.texts()) {
                Some(format!("{spec}: {cause}"))
            } else if let Some(other) = spec.excludes.iter().find_map(find) {
                Some(format!("{spec} cannot be used with {other}"))
            } else {
                let missing = spec.requires.iter().find(|name| find(name).is_none());
                missing.map(|name| format!("{spec} needs --{}", name.replace('_', "-")))
            };
            refusal.map_or(Ok(()), |message| Err(Error::Input(message)))?;
        }
        Ok(())
    }

    /// Every value that is set, defaults included, so that a later default changes no stored job.
    pub fn to_json(&mut self) -> Map<String, Value> {
        let json = |text: &OsString| {
            let Some(text) = text.to_str() else {
                return serde_json::json!(text);
            };
            // A text becomes a number only if that is written the same way, so `1.50` stays a name.
            let is_plain = |value: &Value| {
                let written = value.to_string();
                (value.is_number() || value.is_boolean()) && written == text
            };
            text.parse().ok().filter(is_plain).unwrap_or(text.into())
        };
        let pair = |Entry { spec, field, .. }: Entry| {
            let values = Vec::from_iter(field.texts().iter().map(json));
            let first = values.first()?.clone();
            let value = if field.arity() == Arity::List {
                values.into()
            } else {
                first
            };
            Some((spec.name.to_owned(), value))
        };
        self.entries().into_iter().filter_map(pair).collect()
    }

    /// The arguments of a command line that gives the same options.
    pub fn to_words(&mut self) -> Vec<String> {
        let mut words = Vec::new();
        for entry in self
            .entries()
            .into_iter()
            .filter(Entry::differs_from_default)
        {
            let (spec, is_switch) = (entry.spec, entry.field.arity() == Arity::Switch);
            words.extend(
                entry
                    .field
                    .texts()
                    .iter()
                    .map(|text| match text.to_string_lossy() {
                        _ if is_switch => spec.to_string(),
                        text if !spec.is_positional => format!("{spec}={text}"),
                        path if path.starts_with('-') => format!("./{path}"),
                        path => path.into_owned(),
                    }),
            );
        }
        words
    }
}

/// The texts of a JSON scalar, or of a list of them.
pub fn texts_of(value: &Value) -> std::result::Result<Texts, String> {
    let text = |value: &Value| match value {
        Value::String(text) => Ok(text.into()),
        // As a float, 1e4 would not be read as a count.
        Value::Number(number) if number.is_f64() => {
            Ok(number.as_f64().unwrap_or_default().to_string().into())
        }
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string().into()),
        // A path that is not Unicode is stored as serde writes an `OsString`.
        _ => serde_json::from_value(value.clone()).or(Err(
            "expected a string, a finite number, true or false".to_owned(),
        )),
    };
    let values = value
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice);
    values.iter().map(text).collect()
}

/// Declares a struct of options. A field is a `bool`, or a [`Scalar`] that may be in an `Option` or
/// a `Vec`. Its doc comment is its help, `= value` its default, and after `=>` come methods of
/// [`Spec`]. Other structs of options may follow, as groups.
#[macro_export]
macro_rules! options {
    (@default) => { Default::default() };
    (@default $value:expr) => { $value };
    (
        $(#[$about:meta])*
        pub struct $name:ident under $heading:literal {
            $($(#[doc = $help:literal])+ $field:ident: $type:ty $(= $default:expr)?
                $(=> $($rule:ident($($argument:expr),*)).+)?,)*
        }
        $(with { $($(#[$group_about:meta])+ $group:ident: $group_type:ty,)+ })?
    ) => {
        $(#[$about])*
        #[derive(Clone, Debug, PartialEq)]
        pub struct $name {
            $($(#[doc = $help])+ pub $field: $type,)*
            $($($(#[$group_about])+ pub $group: $group_type,)+)?
        }

        impl Default for $name {
            fn default() -> $name {
                $name {
                    $($field: $crate::options!(@default $($default)?),)*
                    $($($group: Default::default(),)+)?
                }
            }
        }

        impl $crate::options::Options for $name {
            fn entries(&mut self) -> Vec<$crate::options::Entry<'_>> {
                use $crate::options::{Entry, Field, Spec};
                let defaults = $name::default();
                let own = vec![$(Entry {
                    spec: Spec::new(stringify!($field), concat!($($help),+), $heading)
                        $($(.$rule($($argument),*))+)?,
                    default: defaults.$field.texts(),
                    field: &mut self.$field,
                }),*];
                own.into_iter()$($(.chain(self.$group.entries()))+)?.collect()
            }
        }
    };
}

/// Declares an enum whose variants a user picks by their names in lower case.
#[macro_export]
macro_rules! choices {
    ($(#[$about:meta])* pub enum $name:ident {
        $(#[doc = $help:literal] $(#[$default:ident])? $variant:ident,)+
    }) => {
        $(#[$about])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "kebab-case")]
        pub enum $name {
            $(#[doc = $help] $(#[$default])? $variant,)+
        }

        impl $crate::options::Scalar for $name {
            fn parse(text: &std::ffi::OsStr) -> std::result::Result<$name, String> {
                $crate::options::choose(text, &[$($name::$variant),+])
            }

            fn text(&self) -> std::ffi::OsString {
                serde_json::json!(self).as_str().unwrap_or_default().into()
            }

            fn choices() -> Vec<(std::ffi::OsString, &'static str)> {
                vec![$(($name::$variant.text(), $help.trim())),+]
            }
        }
    };
}

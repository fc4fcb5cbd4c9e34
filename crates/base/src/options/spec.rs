//! The help and the rules of one option.

use std::ffi::OsStr;
use std::fmt;

/// The numbers that an option accepts: their description, and their test.
#[derive(Clone, Copy, Debug)]
pub struct Domain(pub &'static str, pub fn(f64) -> bool);

pub const COUNT: Domain = Domain("a whole number from 1", |x| x >= 1.0 && x.fract() == 0.0);
pub const POSITIVE: Domain = Domain("a number above 0", |x| x > 0.0 && x.is_normal());
pub const NOT_NEGATIVE: Domain = Domain("a number from 0", |x| x >= 0.0 && x.is_finite());
pub const NUMBER: Domain = Domain("a number", f64::is_finite);
pub const PROBABILITY: Domain = Domain("a number between 0 and 1", |x| x > 0.0 && x < 1.0);

impl Domain {
    pub fn check(self, text: &OsStr) -> Result<f64, String> {
        let (Domain(expected, holds), text) = (self, text.to_string_lossy());
        (text.trim().parse().ok().filter(|&number| holds(number)))
            .ok_or_else(|| format!("expected {expected}, and found `{text}`"))
    }
}

/// It displays as the option's flag, or as the placeholder of a positional argument.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spec {
    pub name: &'static str,
    pub help: &'static str,
    pub heading: &'static str,
    /// What stands for the value in help.
    pub placeholder: Option<&'static str>,
    pub domain: Option<Domain>,
    pub short: Option<char>,
    pub alias: Option<&'static str>,
    pub is_positional: bool,
    pub is_required: bool,
    pub splits_at_commas: bool,
    /// The names of other options.
    pub requires: &'static [&'static str],
    pub excludes: &'static [&'static str],
}

impl Spec {
    pub fn new(name: &'static str, help: &'static str, heading: &'static str) -> Spec {
        Spec {
            name,
            help: help.trim(),
            heading,
            ..Spec::default()
        }
    }

    pub fn value(mut self, placeholder: &'static str) -> Spec {
        self.placeholder = Some(placeholder);
        self
    }

    pub fn number(mut self, placeholder: &'static str, domain: Domain) -> Spec {
        self.domain = Some(domain);
        self.value(placeholder)
    }

    pub fn positional(mut self, placeholder: &'static str) -> Spec {
        self.is_positional = true;
        self.value(placeholder)
    }

    pub fn short(mut self, letter: char) -> Spec {
        self.short = Some(letter);
        self
    }

    pub fn alias(mut self, name: &'static str) -> Spec {
        self.alias = Some(name);
        self
    }

    pub fn required(mut self) -> Spec {
        self.is_required = true;
        self
    }

    pub fn commas(mut self) -> Spec {
        self.splits_at_commas = true;
        self
    }

    pub fn requires(self, requires: &'static [&'static str]) -> Spec {
        Spec { requires, ..self }
    }

    pub fn excludes(self, excludes: &'static [&'static str]) -> Spec {
        Spec { excludes, ..self }
    }

    pub fn conflicts_with(&self, other: &Spec) -> bool {
        self.excludes.contains(&other.name) || other.excludes.contains(&self.name)
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self.placeholder.filter(|_| self.is_positional) {
            Some(placeholder) => write!(out, "<{placeholder}>"),
            None => write!(out, "--{}", self.name.replace('_', "-")),
        }
    }
}

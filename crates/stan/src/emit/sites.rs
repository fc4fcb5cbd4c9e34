//! What each site of a density program stands for, so that a failure can be explained.

use crate::diagnostic::{Diagnostic, Span, show_number};
use manychain_density::reference::{Cause, Failure, MAX_TRIPS};
use manychain_density::{Consequence, Site};
use std::collections::HashMap;

/// A span and, for a requirement, the pieces of its message. What is printed has no span.
type Meaning = (Option<Span>, Vec<String>);

#[derive(Default)]
pub struct Sites {
    meanings: HashMap<Site, Meaning>,
    known: HashMap<Meaning, Site>,
    consequences: HashMap<Site, Consequence>,
}

impl Sites {
    pub(super) fn site(&mut self, span: Span, pieces: Vec<String>) -> Site {
        self.number((Some(span), pieces))
    }

    pub(super) fn mark(&mut self, span: Span, pieces: Vec<String>, consequence: Consequence) {
        let site = self.site(span, pieces);
        self.consequences.insert(site, consequence);
    }

    pub fn consequence(&self, site: Site) -> Consequence {
        self.consequences.get(&site).copied().unwrap_or_default()
    }

    pub(super) fn printing_site(&mut self, pieces: Vec<String>) -> Site {
        self.number((None, pieces))
    }

    /// The text, if this is no failure but something to print.
    pub fn printed(&self, failure: &Failure) -> Option<String> {
        let is_text = matches!(self.meanings.get(&failure.site), Some((None, _)));
        is_text.then(|| self.explain(failure).message)
    }

    fn number(&mut self, meaning: Meaning) -> Site {
        *(self.known.entry(meaning)).or_insert_with_key(|meaning| {
            // Site 0 is the builder's default, and means no place.
            let site = Site(self.meanings.len() as u32 + 1);
            self.meanings.insert(site, meaning.clone());
            site
        })
    }

    pub fn explain(&self, failure: &Failure) -> Diagnostic {
        let meaning = self.meanings.get(&failure.site);
        let (span, pieces) = meaning.cloned().unwrap_or_default();
        let message = match &failure.cause {
            Cause::Required(evidence) => {
                let mut numbers = evidence.iter().map(|&x| show_number(x));
                let fill = |piece| piece + numbers.next().unwrap_or_default().as_str();
pieces.into_iter().map(fill).collect()
            }
            Cause::Extents(extents) => format!("an array cannot have the sizes {extents:?}"),
            Cause::Endless(limit) => format!("this loop has not ended after {limit} operations"),
            Cause::TooManyTrips => format!("this loop takes more than {MAX_TRIPS} trips, with those in and before it"),
            Cause::Interrupted => "a signal or the time limit stopped the program in this loop".to_owned(),
            Cause::NonFinite(term) if term.is_nan() => "this term of the log density is NaN. A variable may be read before it is assigned, or a function given an argument outside its domain".to_owned(),
            Cause::NonFinite(term) => format!("this term of the log density is {term}"),
            Cause::OutOfBounds => "an index falls outside its variable".to_owned(),
            Cause::NotLockstep => "takes steps that depend on the parameters".to_owned(),
        };
        Diagnostic::new(span.unwrap_or_default(), message)
    }
}

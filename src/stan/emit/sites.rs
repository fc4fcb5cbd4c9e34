//! What each site of a density program stands for, so that a failure can be explained.

use crate::density::Site;
use crate::density::reference::{Cause, Failure, MOST_TRIPS, WHILE_WEIGHT};
use crate::stan::diagnostic::{Diagnostic, Span, show_number};
use std::collections::HashMap;

/// A span and, for a requirement, the pieces of its message. What is printed has no span.
type Meaning = (Option<Span>, Vec<String>);

#[derive(Default)]
pub struct Sites {
    meanings: HashMap<Site, Meaning>,
    known: HashMap<Meaning, Site>,
}

impl Sites {
    pub(super) fn site(&mut self, span: Span, pieces: Vec<String>) -> Site {
        self.number((Some(span), pieces))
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
        let (span, pieces) = self
            .meanings
            .get(&failure.site)
            .cloned()
            .unwrap_or_default();
        let message = match &failure.cause {
            Cause::Required(evidence) => {
                let mut numbers = evidence.iter().map(|&x| show_number(x));
                (pieces
                    .into_iter()
                    .map(|piece| piece + &numbers.next().unwrap_or_default()))
                .collect()
            }
            Cause::Extents(extents) => format!("an array cannot have the sizes {extents:?}"),
            Cause::Endless => format!(
                "the loops have not ended after {MOST_TRIPS} trips, or {} of a `while` loop",
                MOST_TRIPS / WHILE_WEIGHT
            ),
            Cause::OutOfBounds => "an index falls outside its variable".to_owned(),
            Cause::NotLockstep => "takes steps that depend on the parameters".to_owned(),
        };
        Diagnostic::new(span.unwrap_or_default(), message)
    }
}

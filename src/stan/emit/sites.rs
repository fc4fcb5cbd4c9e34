//! What each site of a density program stands for, so that a failure can be explained.

use crate::density::Site;
use crate::density::reference::{Cause, Failure, MOST_TRIPS};
use crate::stan::diagnostic::{Diagnostic, Span, show_number};
use std::collections::HashMap;

/// A span and, for a requirement, the pieces of its message.
type Meaning = (Span, Vec<String>);

#[derive(Default)]
pub struct Sites {
    meanings: HashMap<Site, Meaning>,
    known: HashMap<Meaning, Site>,
}

impl Sites {
    pub(super) fn site(&mut self, span: Span, pieces: Vec<String>) -> Site {
        *(self.known.entry((span, pieces))).or_insert_with_key(|meaning| {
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
            Cause::Endless => format!("the loops have not ended after {MOST_TRIPS} trips"),
            Cause::OutOfBounds => "this assignment falls outside its variable".to_owned(),
            Cause::NotLockstep => {
                let what = "a branch, loop bound, size or index that depends on a parameter";
                return Diagnostic::unsupported(span, what);
            }
        };
        Diagnostic::new(span, message)
    }
}

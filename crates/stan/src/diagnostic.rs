//! Places in the source, and the errors that point at them.

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use manychain_base::input::Source;

/// A range of bytes in the program's text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Span {
    pub start: usize,
    pub end: usize,
}

impl Span {
    /// From the start of this span to the end of `last`.
    pub fn to(self, last: Span) -> Span {
        Span {
            start: self.start,
            end: last.end,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub span: Span,
    pub message: String,
    pub help: Option<String>,
    /// The program may well be valid Stan.
    pub unsupported: bool,
}

pub type Outcome<T> = Result<T, Diagnostic>;

impl Diagnostic {
    pub fn new(span: Span, message: impl Into<String>) -> Diagnostic {
        Diagnostic {
            span,
            message: message.into(),
            help: None,
            unsupported: false,
        }
    }

    /// Refuses a part of Stan that this compiler lacks. `what` is a singular noun phrase.
    pub fn unsupported(span: Span, what: impl std::fmt::Display) -> Diagnostic {
        Diagnostic {
            unsupported: true,
            ..Diagnostic::new(span, format!("{what} is not supported yet"))
        }
    }

    pub fn help(mut self, help: impl Into<String>) -> Diagnostic {
        self.help = Some(help.into());
        self
    }

    /// Suggests the candidate nearest to a misspelt name, if one is near.
    pub fn suggest<'a>(self, name: &str, candidates: impl Iterator<Item = &'a str>) -> Diagnostic {
        match nearest(name, candidates) {
            Some(meant) => self.help(format!("did you mean `{meant}`?")),
            None => self,
        }
    }

    /// Plain text in the manner of rustc. The caller puts `error: ` in front.
    pub fn render(&self, source: &Source) -> String {
        let snippet = Snippet::source(&source.text)
            .path(&source.name)
            .annotation(AnnotationKind::Primary.span(self.span.start..self.span.end));
        let report = (Level::ERROR.no_name().primary_title(&self.message))
            .element(snippet)
            .elements(self.help.iter().map(|help| Level::HELP.message(help)));
        Renderer::plain().render(&[report])
    }
}

/// The candidate that differs least from `name`, if only in case or in a third of its letters.
pub fn nearest<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    // Comparing takes time in the square of the length.
    const MAX_LENGTH: usize = 64;
    let (name, allowed) = (name.to_lowercase(), name.len() / 3);
    candidates
        .filter(|other| name.len() <= MAX_LENGTH && other.len().abs_diff(name.len()) <= allowed)
        .map(|other| (strsim::osa_distance(&name, &other.to_lowercase()), other))
        .filter(|&(distance, _)| distance <= allowed)
        .min()
        .map(|(_, other)| other)
}

/// A number as a message shows it.
pub fn show_number(x: f64) -> String {
    if x == 0.0 || (1e-5..1e15).contains(&x.abs()) {
        format!("{x}")
    } else {
        format!("{x:e}")
    }
}

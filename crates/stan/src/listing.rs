//! A program's text with its `#include` files in place, and the way back to each file.

use super::diagnostic::{Diagnostic, Span};
use super::lex::{self, Kind};
use super::{Include, limits};
use manychain_base::input::Source;
use manychain_base::{Error, Result};

#[derive(Default)]
pub struct Listing {
    pub text: String,
    files: Vec<Source>,
    pieces: Vec<Piece>,
}

/// A run of the text that comes from one place in one file.
struct Piece {
    start: usize,
    file: usize,
    span: Span,
}

impl Listing {
    pub fn new(program: Source, include: &mut Include) -> Result<Listing> {
        let mut listing = Listing::default();
        listing.add(program, include, 0)?;
        Ok(listing)
    }

    fn add(&mut self, mut source: Source, include: &mut Include, depth: usize) -> Result<()> {
        if source.text.starts_with('\u{feff}') {
            source.text.remove(0);
        }
        let files = self.files.iter().chain([&source]);
        let bytes: usize = files.map(|file| file.text.len()).sum();
        if bytes > limits::SOURCE_BYTES {
            let (name, max) = (source.name, limits::SOURCE_BYTES);
            return Err(Error::Input(format!(
                "{name}: a Stan program may have at most {max} bytes"
            )));
        }
        let file = self.files.len();
        self.files.push(source.clone());
        let report = |error: Diagnostic| Error::Input(error.render(&source));
        let mut start = 0;
        // Any other fault of a lone file shows when the whole listing is split into tokens.
        let is_lone = depth == 0 && !source.text.contains("#include");
        let text = if is_lone { "" } else { &source.text };
        for token in lex::tokens(text).map_err(report)? {
            if token.kind != Kind::Include {
                continue;
            }
            self.append(file, start, token.span.start);
            start = token.span.end;
            let name = token.text["#include".len()..]
                .trim()
                .trim_matches(['"', '\'', '<', '>']);
            let included = if depth == limits::INCLUDE_NESTING {
                Err(format!(
                    "files include one another more than {depth} levels deep"
                ))
            } else if self.files.len() == limits::FILES {
                let max = limits::FILES;
                Err(format!("a program may have at most {max} files"))
            } else {
                include(name)
            };
            let included = included.map_err(|cause| report(Diagnostic::new(token.span, cause)))?;
            self.add(included, include, depth + 1)?;
        }
        self.append(file, start, source.text.len());
        Ok(())
    }

    /// The line break ends any comment on a file's last line.
    fn append(&mut self, file: usize, start: usize, end: usize) {
        self.pieces.push(Piece {
            start: self.text.len(),
            file,
            span: Span { start, end },
        });
        self.text += &self.files[file].text[start..end];
        self.text.push('\n');
    }

    /// The file in which a span starts, and the part of the span that lies there.
    fn locate(&self, span: Span) -> (&Source, Span) {
        let next = self.pieces.partition_point(|one| one.start <= span.start);
        let piece = &self.pieces[next - 1];
        let within =
            |at: usize| (at.max(span.start) - piece.start + piece.span.start).min(piece.span.end);
        let (start, end) = (within(span.start), within(span.end));
        (&self.files[piece.file], Span { start, end })
    }

    pub fn render(&self, error: Diagnostic) -> String {
        let (source, span) = self.locate(error.span);
        Diagnostic { span, ..error }.render(source)
    }

    /// `line 3 of model.stan`
    pub fn place(&self, span: Span) -> String {
        let (source, span) = self.locate(span);
        let line = 1 + source.text[..span.start].matches('\n').count();
        format!("line {line} of {}", source.name)
    }
}

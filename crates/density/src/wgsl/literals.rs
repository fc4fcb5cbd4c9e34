//! Moves the numbers that may follow from data out of a shader's text and into its buffers, so that
//! data sets of one shape give one text.
//!
//! Those are the real constants, the offsets of tables, and the trip counts of loops. Whatever else
//! differs gives another text, so equal texts always compute alike.

use super::Shader;
use rustc_hash::FxHashMap;
use std::fmt::Write;

/// What a whole number follows if it is an offset, a trip count, or the trips of a unit.
const BEFORE_WHOLES: [&str; 11] = [
    "reals[",
    "records[",
    "wholes[",
    "i32(",
    "let stop = min(",
    " + 1u) * ",
    "trip = 0u * ",
    "min(stop, 0u * ",
    "unit * ",
    "thread() * ",
    "args.first * ",
];

impl Shader {
    /// The text then reads `args.first_real` and `args.first_whole`, whose values this returns.
    pub fn lift_literals(&mut self) -> [u32; 2] {
        let firsts = [self.reals.len(), self.wholes.len()];
        let (mut done, mut rest) = (String::new(), self.source.as_str());
        let mut names = FxHashMap::default();
        while let Some(first) = rest.chars().next() {
            if let Some((number, after)) = real_literal(rest) {
                let nth = self.reals.len() - firsts[0];
                _ = write!(done, "(reals[args.first_real + {nth}u])");
                self.reals.push(number);
                rest = after;
                continue;
            }
            let is_beyond = |letter: char| !letter.is_ascii_alphanumeric() && letter != '_';
            let length = rest.find(is_beyond).unwrap_or(rest.len());
            let word;
            (word, rest) = rest.split_at(length.max(first.len_utf8()));
            if let Some(number) = word.strip_suffix('u').and_then(|n| n.parse::<u32>().ok())
                && BEFORE_WHOLES.iter().any(|start| done.ends_with(start))
            {
                let nth = self.wholes.len() - firsts[1];
                _ = write!(done, "wholes[args.first_whole + {nth}u]");
                self.wholes.push(number as i32);
            } else if is_numbered(word) {
                // Equal constants share a value, which shifts the numbers of all later ones.
                let count = names.len();
                _ = write!(done, "{first}{}", names.entry(word).or_insert(count));
            } else {
                if word == "fn" {
                    names.clear();
                }
                done += word;
            }
        }
        self.source = done;
        firsts.map(|first| first as u32)
    }
}

/// A constant at the start of the text, as `Writer::real` writes it, and the text after it.
fn real_literal(text: &str) -> Option<(f64, &str)> {
    let inside = text.strip_prefix('(')?;
    let is_beyond = |letter: char| !letter.is_ascii_digit() && !".e-".contains(letter);
    let (digits, after) = inside.split_at(inside.find(is_beyond)?);
    match after.strip_prefix("lf)") {
        Some(after) => Some((digits.parse().ok()?, after)),
        None => Some((
            digits.parse::<f32>().ok()?.into(),
            after.strip_prefix("f)")?,
        )),
    }
}

/// Whether a name is that of a value or of an array's element, such as `v12` or `a3_0`.
fn is_numbered(word: &str) -> bool {
    word.strip_prefix(['v', 'w', 'r', 'a'])
        .is_some_and(|number| {
            !number.is_empty()
                && number
                    .chars()
                    .all(|letter| letter.is_ascii_digit() || letter == '_')
        })
}

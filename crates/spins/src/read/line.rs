//! The lines and fields that all three formats are made of.

use crate::instance::check_weight;
use manychain_base::{Error, Result, input};

/// No line of any format has more.
const MAX_FIELDS: usize = 6;

/// A message shows at most this many characters of the input.
const MAX_SHOWN: usize = 60;

pub struct Text<'a> {
    pub name: &'a str,
    pub text: &'a str,
}

/// A line that holds data.
pub struct Line<'a> {
    name: &'a str,
    pub number: usize,
    /// Without its comment.
    content: &'a str,
    pub has_comment: bool,
    /// The first few of `count` fields.
    pub fields: [&'a str; MAX_FIELDS],
    pub count: usize,
}

impl<'a> Text<'a> {
    /// Every line with its number, whichever way lines end.
    pub fn numbered(&self) -> impl Iterator<Item = (usize, &'a str)> + Clone + use<'a> {
        let lines =
            (self.text.split('\n')).flat_map(|line| line.trim_end_matches('\r').split('\r'));
        (1..).zip(lines)
    }

    pub fn lines(&self) -> impl Iterator<Item = Line<'a>> + use<'a> {
        let name = self.name;
        (self.numbered()).filter_map(move |(number, line)| Line::new(name, number, line))
    }

    pub fn error(&self, cause: &str) -> Error {
        Error::Input(format!("{}: {cause}", self.name))
    }

    pub fn error_at(&self, line: usize, cause: &str) -> Error {
        Error::Input(format!("{}, line {line}: {cause}", self.name))
    }

    pub fn empty(&self) -> Error {
        self.error("the file holds no problem: it is empty, or has only comments")
    }
}

impl<'a> Line<'a> {
    fn new(name: &'a str, number: usize, whole: &'a str) -> Option<Line<'a>> {
        let content = match input::spreadsheet_error(whole) {
            Some(_) => whole.trim(),
            None => whole.split('#').next()?.trim(),
        };
        let mut line = Line {
            name,
            number,
            content,
            has_comment: whole.contains('#'),
            fields: [""; MAX_FIELDS],
            count: 0,
        };
        // A comma separates only where nothing else does, so a decimal comma stays in its field.
        let is_one_word = |field: &str| !field.trim().contains(char::is_whitespace);
        if content.contains(';') {
            line.fill(content.split(';'));
        } else if content.contains(',') && content.split(',').all(is_one_word) {
            line.fill(content.split(','));
        } else {
            line.fill(content.split_whitespace());
        }
        let marks_comment = |word| matches!(word, "c" | "C");
        let mut words =
            content.split(|letter: char| letter.is_whitespace() || ",;".contains(letter));
        let is_comment = words.next().is_some_and(marks_comment) || content.starts_with('%');
        (line.count > 0 && !is_comment).then_some(line)
    }

    /// Empty fields at the end, as a spreadsheet leaves them, do not count.
    fn fill(&mut self, fields: impl Iterator<Item = &'a str>) {
        for (nth, field) in fields.enumerate() {
            let field = field.trim().trim_matches('"');
            if nth < MAX_FIELDS {
                self.fields[nth] = field;
            }
            if !field.is_empty() {
                self.count = nth + 1;
            }
        }
    }

    pub fn error(&self, cause: &str) -> Error {
        Error::Input(format!("{}, line {}: {cause}", self.name, self.number))
    }

    pub fn malformed(&self, expected: &str) -> Error {
        self.error(&format!(
            "expected {expected}, and found `{}`{}",
            shown(self.content),
            self.hint()
        ))
    }

    fn hint(&self) -> &'static str {
        match self.fields[0].starts_with(char::is_alphabetic) {
            true => {
                ". Variables have numbers, and not names. If this is a title or a heading, begin \
                 it with #"
            }
            false => "",
        }
    }

    /// A field that counts or names something. `1.0` will do, as `numpy.savetxt` writes it.
    pub fn whole(&self, nth: usize, what: &str) -> Result<usize> {
        let field = self.fields[nth];
        let is_whole = |number: &f64| number.fract() == 0.0 && (0.0..9e15).contains(number);
        let as_float = || Some(field.parse().ok().filter(is_whole)? as i64);
        let number = field.parse::<i64>().ok().or_else(as_float);
        (number.and_then(|number| number.try_into().ok())).ok_or_else(|| {
            self.error(&format!(
                "{what} must be a whole number, zero or more, and is `{}`{}",
                shown(field),
                self.hint()
            ))
        })
    }

    /// The line as `i j weight`.
    pub fn term(&self) -> Result<([usize; 2], f64)> {
        if self.count != 3 {
            return Err(self.malformed("three fields, `i j weight`"));
        }
        let ends = [self.whole(0, "a variable")?, self.whole(1, "a variable")?];
        let field = self.fields[2];
        let weight = field.parse().map_err(|_| match field.contains(',') {
            true => "write a number with a decimal point, and no commas".to_owned(),
            false => "expected a number, as in -1, 0.25 or 3e-4".to_owned(),
        });
        match weight.and_then(check_weight) {
            Ok(weight) => Ok((ends, weight)),
            Err(cause) => Err(self.error(&format!("the weight is `{}`: {cause}", shown(field)))),
        }
    }
}

/// The start of some input, safe for a terminal.
pub fn shown(text: &str) -> String {
    let visible = |letter: char| if letter.is_control() { ' ' } else { letter };
    let start = text.chars().take(MAX_SHOWN).map(visible);
    String::from_iter(start.chain(text.chars().nth(MAX_SHOWN).map(|_| '…')))
}

//! Numbers as spreadsheets write them, with either decimal mark and with grouped digits.

/// The digit group separators, besides whichever of `.` and `,` is not the decimal mark.
const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

/// What a file's cells show of its decimal mark.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Notation {
    Point,
    Comma,
    /// No cell decides it, and the separator is a semicolon, which suggests a decimal comma. Both
    /// `1.270` and `1,270` are then read as 1.27.
    Either,
    /// No cell decides it, or cells disagree. `1.270` is then read as 1.27, and `1,270` is refused.
    Unclear,
}

impl Notation {
    pub fn of<'a>(cells: impl Iterator<Item = &'a str>, separator: u8) -> Notation {
        let (mut has_point, mut has_comma) = (false, false);
        for cell in cells.filter(|cell| cell.contains(['.', ','])) {
            if has_point && !cell.contains(',') {
                continue;
            }
            let [point, comma] = ['.', ','].map(|mark| with_mark(cell, mark).is_some());
            has_point |= point && !comma;
            has_comma |= comma && !point;
        }
        match (has_point, has_comma) {
            (true, false) => Notation::Point,
            (false, true) => Notation::Comma,
            (false, false) if separator == b';' => Notation::Either,
            _ => Notation::Unclear,
        }
    }

    pub fn number(self, cell: &str) -> Option<f64> {
        if self != Notation::Comma
            && let Ok(plain) = cell.parse()
        {
            return Some(plain);
        }
        match (with_mark(cell, '.'), with_mark(cell, ','), self) {
            (Some(point), Some(_), Notation::Point) => Some(point),
            (Some(point), Some(comma), Notation::Unclear) if point != comma => None,
            (point, comma, _) => comma.or(point).or_else(|| word(cell)),
        }
    }
}

/// Whether a cell is a number in some notation.
pub fn is_number(cell: &str) -> bool {
    Notation::Point.number(cell).is_some()
}

fn word(cell: &str) -> Option<f64> {
    let words = [("na", f64::NAN), ("true", 1.0), ("false", 0.0)];
    (words.into_iter()).find_map(|(word, value)| cell.eq_ignore_ascii_case(word).then_some(value))
}

fn with_mark(cell: &str, mark: char) -> Option<f64> {
    let cell = cell.replace('−', "-");
    let (whole, fraction) = cell.split_once(mark).unwrap_or((&cell, ""));
    let is_group_mark = |c: char| ['.', ','].contains(&c) || GROUP_MARKS.contains(&c);
    if !whole.contains(is_group_mark) {
        return (!fraction.contains(is_group_mark))
            .then(|| cell.replace(mark, ".").parse().ok())?;
    }
    let mut groups = whole.trim_start_matches(['+', '-']).split(is_group_mark);
    let first = groups.next()?;
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let is_grouped = (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && groups.all(|group| group.len() == 3 && is_digits(group))
        && is_digits(fraction);
    let plain = || format!("{}.{fraction}", whole.replace(is_group_mark, ""));
    is_grouped.then(|| plain().parse().ok())?
}

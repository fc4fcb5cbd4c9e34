//! Recognises a table's header, and finds the coordinates that it names.

use super::split::{SEPARATORS, Shape, split_at};
use crate::region::position;

const CHROMOSOME_WORDS: [&str; 6] = [
    "chromosome",
    "chrom",
    "chr",
    "seqnames",
    "seqname",
    "contig",
];

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Chromosome,
    Start,
    End,
    /// One position that stands for the whole interval.
    Middle,
}

pub struct Header<'a> {
    pub names: Vec<&'a str>,
    /// The columns of chromosome, start and end: three for each interval.
    pub coordinates: Vec<usize>,
    /// Spaces separate the names, so they may be only the words of a sentence.
    pub is_spaced: bool,
}

/// A name in lower case, without punctuation.
pub fn plain(name: &str) -> String {
    (name.to_lowercase()).replace(|letter: char| !letter.is_alphanumeric(), "")
}

/// Whether a name is only what R or pandas call a column that has none, such as `V7`.
pub fn is_placeholder(name: &str) -> bool {
    let name = plain(name);
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit());
    ["", "unnamed"].contains(&stem)
        || (stem != name && ["v", "x", "col", "column", "field"].contains(&stem))
}

impl Header<'_> {
    /// `line` is without the `#` of a comment.
    pub fn parse(line: &str) -> Option<Header<'_>> {
        SEPARATORS.into_iter().find_map(|separators| {
            let names = split_at(line, separators);
            let coordinates = coordinates(&Vec::from_iter(names.iter().map(|name| plain(name))))?;
            let has_position = (coordinates.iter()).any(|&at| position(names[at]).is_some());
            (!has_position).then_some(Header {
                names,
                coordinates,
                is_spaced: separators.contains(&' '),
            })
        })
    }
}

/// What a name stands for, and the rest of it, which tells the intervals apart: `BIN1_START` is
/// the start of `bin1`.
fn role(name: &str) -> Option<(Role, String)> {
    // Juicer's and FitHiChIP's names.
    let name = match name {
        "x1" | "s1" => "start1",
        "x2" | "e1" => "end1",
        "y1" | "s2" => "start2",
        "y2" | "e2" => "end2",
        other => other,
    };
    let roles = [
        (Role::Start, &["start", "begin"][..]),
        (Role::End, &["end", "stop"]),
        (Role::Middle, &["midpoint", "mid", "position", "pos"]),
        (Role::Chromosome, &CHROMOSOME_WORDS),
    ];
    roles.into_iter().find_map(|(role, words)| {
        let word = words.iter().find(|word| name.contains(**word))?;
        let fillers = CHROMOSOME_WORDS.iter().chain(&["fragment"]);
        let rest = name.replacen(word, "", 1);
        let tag = fillers.fold(rest, |rest, word| rest.replace(word, ""));
        Some((role, tag))
    })
}

fn coordinates(names: &[String]) -> Option<Vec<usize>> {
    let roles = Vec::from_iter(names.iter().map(|name| role(name)));
    let find = |role: Role, tag: &str| {
        let is_wanted = |own: &Option<_>| matches!(own, Some((r, t)) if *r == role && t == tag);
        roles.iter().position(is_wanted)
    };
    let interval = |tag: &str| {
        // As in `chr start1 end1 start2 end2`.
        let chromosome = |tag: &&str| find(Role::Chromosome, tag);
        let any = || ["", "1", "2"].iter().find_map(chromosome);
        let shared = || any().filter(|_| ["1", "2"].contains(&tag));
        let ends = find(Role::Start, tag).zip(find(Role::End, tag));
        let middle = || find(Role::Middle, tag).map(|column| (column, column));
        let (start, end) = ends.or_else(|| middle().filter(|_| !tag.is_empty()))?;
        Some([find(Role::Chromosome, tag).or_else(shared)?, start, end])
    };
    let tags = roles.iter().flatten().map(|(_, tag)| tag);
    let mut tagged = (tags.filter(|tag| !tag.is_empty())).filter_map(|tag| interval(tag));
    let first = tagged.next();
    if let Some((first, second)) = first.zip(tagged.find(|other| Some(*other) != first)) {
        return Some([first, second].concat());
    }
    // Otherwise, accept names that stand in the column order of BED or BEDPE.
    let is =
        |column: usize, role: Role| matches!(roles.get(column), Some(Some(own)) if own.0 == role);
    let is_pair_from = |lead: usize| {
        let is_repeated = || names[lead] == names[lead + 3] && !names[lead].is_empty();
        names.len() >= lead + 6
            && ((is(lead, Role::Chromosome) && is(lead + 3, Role::Chromosome))
                || (is(lead + 1, Role::Start) && is(lead + 4, Role::Start))
                || (is_repeated() && is(lead + 2, Role::End)))
    };
    let in_order = |lead: usize, shape: Shape| Vec::from_iter(lead..lead + shape.coordinates());
    if let Some(lead) = (0..2).find(|&lead| is_pair_from(lead)) {
        return Some(in_order(lead, Shape::Paired));
    }
    let is_single = names.len() >= 3 && is(1, Role::Start) && is(2, Role::End);
    (interval("").or(first.filter(|[_, start, end]| start != end)))
        .map(Vec::from)
        .or_else(|| is_single.then(|| in_order(0, Shape::Single)))
}

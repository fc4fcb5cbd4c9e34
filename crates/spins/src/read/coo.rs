//! dimod's COO text: `i j bias`, where `i i bias` is a linear term and repeats add. The variables
//! are the numbers that appear.

use super::line::{Line, Text, shown};
use super::{Format, InstanceFile, remark, too_large};
use crate::instance::{Goal, Instance, MAX_VARIABLES, Term, Vartype};
use manychain_base::Result;
use manychain_base::options::Scalar;

pub fn parse(text: &Text, asked: Option<Vartype>) -> Result<InstanceFile> {
    let (mut entries, mut unread_by_dimod) = (Vec::new(), Vec::new());
    for line in text.lines() {
        entries.push(line.term()?);
        if dimod_skips(&line) {
            unread_by_dimod.push(line.number);
        }
    }
    let mut labels: Vec<usize> = entries.iter().flat_map(|&(ends, _)| ends).collect();
    labels.sort_unstable();
    labels.dedup();
    match labels.len() {
        0 => return Err(text.empty()),
        1..=MAX_VARIABLES => {}
        count => return Err(too_large(text, count)),
    }
    let vartype = declared(text)?.or(asked).ok_or_else(|| {
        text.error(
            "the file does not say whether its variables are spins (−1, +1) or binary (0, 1). \
             Give --vartype spin or --vartype binary, or begin it with `# vartype=SPIN` or \
             `# vartype=BINARY`",
        )
    })?;
    let index = |label: usize| match labels.get(label) {
        Some(&found) if found == label => label as u32,
        _ => labels.partition_point(|&other| other < label) as u32,
    };
    let term = |([i, j], weight): ([usize; 2], f64)| Term::new(index(i), index(j), weight);
    let difference = "has an exponent, a final point or a comment. It counts here, though dimod's \
                      own reader skips such lines.";
    Ok(InstanceFile {
        instance: Instance {
            terms: entries.into_iter().map(term).collect(),
            labels: labels.iter().map(|&label| label as i64).collect(),
            vartype,
            goal: Goal::Minimum,
        },
        format: Format::Coo,
        remarks: Vec::from_iter(remark(&unread_by_dimod, difference)),
    })
}

fn dimod_skips(line: &Line) -> bool {
    line.has_comment || line.fields[2].contains(['e', 'E']) || line.fields[2].ends_with('.')
}

/// The line and the value of each comment `# vartype=VALUE`.
pub fn declarations<'a>(text: &Text<'a>) -> impl Iterator<Item = (usize, &'a str)> + use<'a> {
    let lines = text.text.contains('#').then(|| text.numbered());
    lines.into_iter().flatten().filter_map(|(number, line)| {
        let (key, value) = line.split_once('#')?.1.split_once(['=', ':'])?;
        let value = value.trim_matches(|letter: char| !letter.is_alphanumeric());
        (key.trim().eq_ignore_ascii_case("vartype")).then_some((number, value))
    })
}

fn declared(text: &Text) -> Result<Option<Vartype>> {
    let mut declared = None;
    for (number, value) in declarations(text) {
        let vartype = Vartype::parse(value.as_ref()).map_err(|_| {
            let value = shown(value);
            let cause = format!("the vartype must be SPIN or BINARY, and is `{value}`");
            text.error_at(number, &cause)
        })?;
        if *declared.get_or_insert(vartype) != vartype {
            return Err(text.error_at(number, "an earlier line gives the other vartype"));
        }
    }
    Ok(declared)
}

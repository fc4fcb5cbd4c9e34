//! Generates `docs/stan-functions.md` from the function table.

use super::names::{missing_names, solver_names};
use super::{argument_lists, function_names};
use std::collections::BTreeMap;

const SUFFIXES: [&str; 6] = ["lpdf", "lpmf", "cdf", "lcdf", "lccdf", "rng"];

/// The page of the manual that lists what compiles and what is refused.
pub fn reference_page() -> String {
    let (mut families, mut functions) = (BTreeMap::<_, Vec<_>>::new(), String::new());
    for name in function_names() {
        match name.rsplit_once('_') {
            Some((family, suffix)) if SUFFIXES.contains(&suffix) => {
                families.entry(family).or_default().push(suffix)
            }
            _ => {
                let forms = Vec::from_iter(argument_lists(name)).join(", ");
                functions += &format!("| `{name}` | {} |\n", forms.replace('|', " or "));
            }
        }
    }
    let mut distributions = String::new();
    for (family, found) in &families {
        let suffixes = Vec::from_iter(SUFFIXES.into_iter().filter(|one| found.contains(one)));
        let forms = Vec::from_iter(argument_lists(&format!("{family}_{}", suffixes[0]))).join(", ");
        distributions += &format!("| `{family}` | {} | {forms} |\n", quoted(suffixes));
    }
    format!(
        include_str!("page.md"),
        distributions = distributions,
        functions = functions,
        solvers = quoted(solver_names()),
        missing = quoted(missing_names())
    )
}

fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    Vec::from_iter(names.into_iter().map(|name| format!("`{name}`"))).join(", ")
}

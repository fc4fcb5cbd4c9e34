//! The report's words and numbers, and the library's short ways in. `tests/python/test_report.py`
//! looks at the page in a browser.

mod command;
mod figures;
mod page;

pub fn tests() -> Vec<crate::harness::Test> {
    [command::tests(), figures::tests()]
        .into_iter()
        .flatten()
        .collect()
}

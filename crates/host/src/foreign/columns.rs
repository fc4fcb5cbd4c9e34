//! Decides which columns of a table number the chains and draws, and which hold quantities.

use super::number::is_number;
use csv::StringRecord;

/// The names for one kind of index, in lower case and in order of preference.
struct Names {
    /// Stan allows no variable these names.
    reserved: &'static [&'static str],
    /// A model may have a variable with one of these.
    plain: &'static [&'static str],
}

const CHAIN: Names = Names {
    reserved: &[".chain", "chain__"],
    plain: &["chain", "chain_id"],
};
const DRAW: Names = Names {
    reserved: &[".iteration", "iter__", ".draw", "draw__"],
    plain: &["iteration", "draw", "iter"],
};

pub struct ColumnRoles {
    pub chain: Option<usize>,
    pub draw: Option<usize>,
    pub quantities: Vec<usize>,
    /// Each column that is left out, and why.
    pub left_out: Vec<String>,
}

impl ColumnRoles {
    /// In a file that Stan wrote, every plain name is a variable's.
    pub fn of(header: &StringRecord, rows: &[&StringRecord], is_from_stan: bool) -> ColumnRoles {
        let cells = |column: usize| {
            let cells = rows.iter().filter_map(move |row| row.get(column));
            cells.filter(|cell| !cell.is_empty())
        };
        let called = |names: &[&str]| {
            let places =
                |name| (0..header.len()).filter(move |&at| header[at].eq_ignore_ascii_case(name));
            Vec::from_iter(names.iter().copied().flat_map(places))
        };
        let can_count = |&column: &usize| {
            let is_fraction = |cell: &str| cell.parse::<f64>().is_ok_and(|x| x.fract().abs() > 0.0);
            !is_from_stan && !cells(column).any(is_fraction)
        };
        let [chains, draws] = [CHAIN, DRAW].map(|names| match called(names.reserved) {
            reserved if reserved.is_empty() => {
                Vec::from_iter(called(names.plain).into_iter().filter(can_count).take(1))
            }
            reserved => reserved,
        });
        let mut columns = ColumnRoles {
            chain: chains.first().copied(),
            draw: draws.first().copied(),
            quantities: Vec::new(),
            left_out: Vec::new(),
        };
        let width = rows.iter().map(|row| row.len()).max().unwrap_or(0);
        for (column, name) in header.iter().enumerate() {
            // R and pandas put the rows' own names first.
            let is_row_name = column == 0 && ["", "Unnamed: 0"].contains(&name);
            if is_row_name || chains.contains(&column) || draws.contains(&column) {
                continue;
            }
            let first = (column < width).then(|| cells(column).next()).flatten();
            let (name, number) = (shown(name), column + 1);
            match first {
                None if header[column].is_empty() => {}
                None => columns.left_out.push(format!("{name}, which is empty")),
                Some(_) if header[column].is_empty() => {
                    (columns.left_out).push(format!("column {number}, which has no name"))
                }
                Some(_) if cells(column).any(is_number) => columns.quantities.push(column),
                Some(cell) => (columns.left_out)
                    .push(format!("{name}, which holds text such as {}", shown(cell))),
            }
        }
        columns
    }
}

/// The start of a cell, as a message quotes it.
pub fn shown(cell: &str) -> String {
    format!("{:?}", String::from_iter(cell.chars().take(60)))
}

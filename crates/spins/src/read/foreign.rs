//! Recognises formats that are not read, some of which would pass for one that is.

use super::line::Text;

const CONVERT: &str = "Write the problem as COO text: `# vartype=BINARY` or `# vartype=SPIN`, and \
                       then `i j weight` for each term, with the variables numbered from 0";

/// Why a file is refused, if it declares another format.
pub fn declared(text: &Text) -> Option<String> {
    let mut lines = (text.numbered().map(|(_, line)| line.trim())).filter(|line| !line.is_empty());
    let is_comment = |line: &&str| line.starts_with(['%', '#']);
    let mut comments = lines.clone().take_while(is_comment);
    let first = lines.find(|line| !line.starts_with(['%', '#', '\\']));
    let first = first.and_then(|line| line.split_whitespace().next());
    let word = first.unwrap_or_default().to_lowercase();
    let is_banner = |line: &str| {
        let line = line.trim_start_matches(['%', '#', ' ']).to_lowercase();
        line.starts_with("matrixmarket")
    };
    let kind = match word.trim_end_matches(':') {
        _ if text.text.starts_with("DIMODBQM") => "dimod's binary format",
        _ if comments.any(is_banner) => {
            return Some(format!(
                "this is a MatrixMarket file, which is not read. {CONVERT}. Leave out the line of \
                 sizes, and double the weights off the diagonal of a `symmetric` matrix"
            ));
        }
        _ if word.starts_with(['{', '[']) => "JSON",
        "minimize" | "maximize" | "minimise" | "maximise" | "min" | "max" => "an LP file",
        _ => return None,
    };
    Some(format!(
        "this is {kind}, which is not read. {CONVERT}. For a dimod model, that is \
         dimod.serialization.coo.dump(bqm, file, vartype_header=True), which drops the offset"
    ))
}

/// Why a file that does not say what it is looks like a matrix, if it does.
pub fn matrix(text: &Text) -> Option<String> {
    let first = text.lines().next()?;
    let number = |field: &str| field.parse::<f64>().ok();
    let [rows, columns, entries] = [0, 1, 2].map(|nth| number(first.fields[nth]));
    let (size, rows) = (first.count, rows?);
    let is_square = || text.lines().map(|line| line.count).eq(vec![size; size]);
    let advice = "If it is a list of terms after all, give --format coo";
    if size > 3 && is_square() {
        return Some(format!(
            "this is a dense matrix, which is not read. {CONVERT}"
        ));
    }
    if size == 3 && is_square() {
        let lines = Vec::from_iter(text.lines());
        let at = |row: usize, column: usize| number(lines[row].fields[column]);
        let below = [(1, 0), (2, 0), (2, 1)];
        let is_matrix = below.iter().all(|&(i, j)| at(i, j) == at(j, i))
            || below.iter().all(|&(i, j)| at(i, j) == Some(0.0))
            || below.iter().all(|&(i, j)| at(j, i) == Some(0.0));
        if is_matrix {
            return Some(format!(
                "this looks like a dense matrix. {CONVERT}. {advice}"
            ));
        }
    }
    let lists_entries = || {
        let is_index = |field: &&str| number(field).is_some_and(|at| (1.0..=rows).contains(&at));
        let terms = || text.lines().skip(1);
        terms().all(|line| line.fields[..2].iter().all(is_index))
            && entries == Some(terms().count() as f64)
    };
    (size == 3 && columns == Some(rows) && entries > Some(0.0) && lists_entries()).then(|| {
        format!(
            "line {} looks like the sizes of a MatrixMarket file, and not like a term. \
             {CONVERT}. {advice}",
            first.number
        )
    })
}

//! Rewrites a kernel so that one dispatch runs it for several members, one at each z.
//!
//! The uniform of arguments becomes a [`Table`]. An index into a storage buffer is clamped to the
//! member's region, as it would be to a buffer of its own, and then moved there.

use super::Region;
use crate::shader::Slot;

const MAX_ROWS: usize = 256;

/// A row for each member: its arguments, and the first and last element of each of its regions.
#[derive(Clone, Copy)]
pub struct Table {
    pub argument_bytes: usize,
    pub row_bytes: usize,
    pub rows: usize,
}

impl Table {
    /// No table is larger.
    pub const MAX_BYTES: usize = 64 << 10;

    pub fn of(slots: &[Slot], limits: &wgpu::Limits) -> Table {
        let arguments = slots.iter().find(|slot| slot.is_arguments());
        let argument_bytes = arguments.map_or(0, |slot| slot.bytes.next_multiple_of(16));
        let regions = slots.iter().filter(|slot| slot.stride.is_some()).count();
        let row_bytes = (argument_bytes + 8 * regions).next_multiple_of(16);
        let room = (limits.max_uniform_buffer_binding_size as usize).min(Table::MAX_BYTES);
        Table {
            argument_bytes,
            row_bytes,
            rows: (room / row_bytes).min(MAX_ROWS),
        }
    }

    /// A row whose arguments are still zero. Each region comes with the bytes of an element, and
    /// must start at one.
    pub fn row(&self, regions: &[(Region, u64)]) -> Option<Vec<u8>> {
        let mut row = vec![0; self.argument_bytes];
        for (Region { bytes, .. }, stride) in regions {
            bytes.start.is_multiple_of(*stride).then_some(())?;
            let ends = [bytes.start / stride, bytes.end / stride - 1];
            row.extend(ends.iter().flat_map(|&end| (end as u32).to_ne_bytes()));
        }
        row.resize(self.row_bytes, 0);
        Some(row)
    }
}

fn is_in_word(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_'
}

/// `None` unless the source declares its arguments as a uniform on a line of their own.
pub fn side_by_side(source: &str, slots: &[Slot], table: &Table) -> Option<String> {
    let arguments = &slots.iter().find(|slot| slot.is_arguments())?.name;
    let lines = source
        .lines()
        .map(|line| line.split("//").next().unwrap_or(line));
    let code = Vec::from_iter(lines).join("\n");
    let (before, rest) = code.split_once(&format!("var<uniform> {arguments}:"))?;
    let (kind, after) = rest.split_once(';')?;
    let arrays = slots.iter().filter(|slot| slot.stride.is_some());
    let arrays = Vec::from_iter(arrays.map(|slot| slot.name.as_str()));
    let rows = table.rows;
    let code = format!("{before}var<uniform> batch_table: array<BatchRow, {rows}>;{after}");
    let code = finding_members(&redirected(&code, arguments, &arrays))?;
    let regions = String::from_iter(arrays.iter().map(|name| format!("{name}: vec2u, ")));
    Some(format!(
        "{code}\nstruct BatchRow {{ arguments:{kind}, @align(16) {regions}}}\n\
         var<private> batch_member: u32;\n\
         fn batch_index(region: vec2u, index: u32) -> u32 {{\n\
         return region.x + min(index, region.y - region.x);\n}}\n"
    ))
}

/// Makes each use of the arguments and of the arrays go through the member's row.
fn redirected(mut rest: &str, arguments: &str, arrays: &[&str]) -> String {
    const ROW: &str = "batch_table[batch_member]";
    // What ends each open bracket.
    let (mut done, mut closings) = (String::new(), Vec::new());
    while let Some(first) = rest.chars().next() {
        let word = rest
            .find(|letter| !is_in_word(letter))
            .unwrap_or(rest.len());
        let token;
        (token, rest) = rest.split_at(word.max(first.len_utf8()));
        let is_field = done.ends_with('.');
        match token {
            "[" => {
                closings.push("]");
                done += token;
            }
            "]" => done += closings.pop().unwrap_or(token),
            _ if !is_field && token == arguments => done += &format!("{ROW}.arguments"),
            _ if !is_field && arrays.contains(&token) && rest.starts_with('[') => {
                closings.push("))]");
                done += &format!("{token}[batch_index({ROW}.{token}, u32(");
                rest = &rest[1..];
            }
            _ => done += token,
        }
    }
    done
}

/// Starts each entry point by taking its member from the workgroup's z.
fn finding_members(code: &str) -> Option<String> {
    const BUILTIN: &str = "@builtin(workgroup_id) ";
    let mut pieces = code.split("@compute");
    let mut done = pieces.next()?.to_owned();
    for piece in pieces {
        let (header, body) = piece.split_once('{')?;
        let header = match header.contains(BUILTIN) {
            true => header.to_owned(),
            false => {
                let (start, parameters) = header.split_at(header.find("fn ")?);
                let added = format!("({BUILTIN}batch_group: vec3u, ");
                start.to_owned() + &parameters.replacen('(', &added, 1)
            }
        };
        let (group, _) = header.split_once(BUILTIN)?.1.split_once(':')?;
        done += &format!("@compute{header}{{ batch_member = {group}.z;{body}");
    }
    Some(done)
}

//! Names of arrays that every file system can hold, so that a run folder can be copied anywhere.

use std::collections::HashSet;

/// Entries that a group has besides its variables.
const GROUP_ENTRIES: [&str; 3] = ["chain", "draw", "zarr.json"];

/// The name of each variable's array. It is the variable's own, unless the group uses that name,
/// Windows forbids it, or it differs from another only in case, which Windows and macOS ignore.
pub fn array_names(variables: &[&str]) -> Vec<String> {
    let mut taken = HashSet::from(GROUP_ENTRIES.map(String::from));
    let mut names = Vec::from_iter(variables.iter().map(|own| portable(own)));
    // Lower-case names choose first, so that one shared with a sampler statistic is never renamed.
    let mut order = Vec::from_iter(0..variables.len());
    order.sort_by_key(|&nth| variables[nth].chars().any(char::is_uppercase));
    order.retain(|&nth| names[nth] != variables[nth] || !taken.insert(names[nth].to_lowercase()));
    for nth in order {
        while !taken.insert(names[nth].to_lowercase()) {
            names[nth].push('_');
        }
    }
    names
}

fn portable(name: &str) -> String {
    let is_forbidden = |letter: char| letter.is_control() || r#"<>:"/\|?*"#.contains(letter);
    let mut name = name.replace(is_forbidden, "_");
    let stem = name.split('.').next().unwrap_or_default().trim_end();
    if is_device(stem) {
        name.insert(stem.len(), '_');
    }
    if name.is_empty() || name.ends_with(['.', ' ']) {
        name.push('_');
    }
    name
}

/// Windows takes these for devices in every folder, in any case and with any extension.
fn is_device(stem: &str) -> bool {
    let stem = stem.to_lowercase();
    let port = stem.strip_prefix("com").or(stem.strip_prefix("lpt"));
    let is_digit = |port: &str| port.chars().count() == 1 && "0123456789¹²³".contains(port);
    ["con", "prn", "aux", "nul"].contains(&&stem[..]) || port.is_some_and(is_digit)
}

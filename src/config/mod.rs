//! Sets options from a configuration file: TOML for any command, or LoopSage's INI for `loops`.

mod loopsage;

use crate::targets::Command;
use manychain_base::options::{Options, texts_of};
use manychain_base::{Error, Result};
use manychain_host::job::Files;
use manychain_host::progress::Observer;
use serde_json::{Map, Value};
use std::path::Path;

/// Leaves out the options that `given` names, and those that conflict with them.
pub fn apply(
    path: &Path,
    command: &str,
    options: &mut dyn Options,
    given: &[&str],
    observer: &dyn Observer,
) -> Result<()> {
    let fault = |cause: String| Error::Input(format!("{}: {cause}", path.display()));
    let text = Files::default().text(path)?.text;
    // Python reads an INI file with any line ends.
    let ini = text.replace("\r\n", "\n").replace('\r', "\n");
    // LoopSage's paths start from the working directory, and TOML's from the file.
    let (settings, folder) = if command == "loops" && loopsage::recognises(&ini) {
        let (settings, remarks) = loopsage::settings(&ini).map_err(fault)?;
        (remarks.iter()).for_each(|remark| observer.warn(&format!("{}: {remark}", path.display())));
        (
            settings
                .into_iter()
                .map(|(name, texts)| (name, texts.into()))
                .collect(),
            None,
        )
    } else {
        (from_toml(&text, command).map_err(fault)?, path.parent())
    };
    let specs = options.entries().into_iter().map(|entry| entry.spec);
    let winners = Vec::from_iter(specs.filter(|spec| given.contains(&spec.name)));
    for (key, value) in settings {
        let mut entry = options.entry(&key).map_err(fault)?;
        if entry.spec.name == "config" {
            return Err(fault(
                "one configuration file cannot name another".to_owned(),
            ));
        } else if !(winners.iter())
            .any(|spec| spec.name == entry.spec.name || spec.conflicts_with(&entry.spec))
        {
            (texts_of(&value).and_then(|texts| entry.set_typed(&texts)))
                .map_err(|cause| fault(format!("{key}: {cause}")))?;
            entry.field.rebase(folder.unwrap_or("".as_ref()));
        }
    }
    Ok(())
}

/// The keys at the top, and then those of the command's own table.
fn from_toml(text: &str, command: &str) -> std::result::Result<Vec<(String, Value)>, String> {
    let mut top: Map<String, Value> =
        toml::from_str(text).map_err(|error| error.to_string().trim().to_owned())?;
    let Value::Object(own) = top.remove(command).unwrap_or(Map::new().into()) else {
        return Err(format!("`{command}` must be a table, headed [{command}]"));
    };
    top.retain(|key, value| !(value.is_object() && Command::named(key).is_some()));
    Ok(top.into_iter().chain(own).collect())
}

//! Turns a `--config` file into flags.
//!
//! The flags go before those of the command line, and the parser then treats both alike. So a
//! file can set exactly what a command line can, and the run's record needs no file.

mod loopsage;

use super::{input, tell};
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, Command};
use manychain_base::{Error, Result};
use std::any::TypeId;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use toml::{Table, Value};

/// A flag's long name, or a positional argument's, with its values. A switch has `true` or `false`.
type Setting = (String, Vec<String>);

/// The command line with its configuration file, if it names one, written out.
pub fn expanded(program: &Command, mut words: Vec<OsString>) -> Result<Vec<OsString>> {
    // The parser proper will complain of whatever is wrong with the line itself.
    let lenient = program
        .clone()
        .ignore_errors(true)
        .try_get_matches_from(&words);
    let Some((name, typed)) = lenient.as_ref().ok().and_then(|all| all.subcommand()) else {
        return Ok(words);
    };
    let Ok(Some(path)) = typed.try_get_one::<PathBuf>("config") else {
        return Ok(words);
    };
    let mut command = program
        .find_subcommand(name)
        .expect("it was matched")
        .clone();
    command.build();
    let fault = |cause: String| Error::Input(format!("{}: {cause}", path.display()));
    let text = input::read_text(path)?.0.text;
    let settings = if name == "loops" && loopsage::recognises(&text) {
        let (settings, remarks) = loopsage::settings(&text).map_err(fault)?;
        (remarks.iter()).for_each(|remark| tell(&format!("note: {}: {remark}", path.display())));
        settings
    } else {
        let folder = path.parent().unwrap_or(Path::new(""));
        from_toml(&text, program, &command, folder).map_err(fault)?
    };
    let is_typed = |arg: &&Arg| {
        let id = arg.get_id().as_str();
        matches!(typed.try_contains_id(id), Ok(true))
            && typed.value_source(id) == Some(ValueSource::CommandLine)
    };
    let mut flags = Vec::new();
    for (key, values) in settings {
        let arg = argument(&command, &key).map_err(fault)?;
        let mut rivals = command.get_arguments().filter(is_typed);
        if !rivals.any(|rival| rival == arg || conflict(&command, rival, arg)) {
            flags.extend(written(arg, &values).map_err(|cause| fault(format!("{key}: {cause}")))?);
        }
    }
    words.splice(2..2, flags.into_iter().map(OsString::from));
    Ok(words)
}

fn conflict(command: &Command, first: &Arg, second: &Arg) -> bool {
    command.get_arg_conflicts_with(first).contains(&second)
        || command.get_arg_conflicts_with(second).contains(&first)
}

/// Keys at the top, then those of the command's own table. Other commands' tables are theirs.
fn from_toml(
    text: &str,
    program: &Command,
    command: &Command,
    folder: &Path,
) -> std::result::Result<Vec<Setting>, String> {
    let mut top: Table = text
        .parse()
        .map_err(|error| format!("{error}").trim().to_owned())?;
    let own = top
        .remove(command.get_name())
        .unwrap_or(Table::new().into());
    let Value::Table(own) = own else {
        return Err(format!(
            "`{0}` must be a table, headed [{0}]",
            command.get_name()
        ));
    };
    top.retain(|key, value| !(value.is_table() && program.find_subcommand(key).is_some()));
    let mut settings: Vec<Setting> = Vec::new();
    for (key, value) in top.into_iter().chain(own) {
        let arg = argument(command, &key)?;
        let is_path = arg.get_value_parser().type_id() == TypeId::of::<PathBuf>();
        let text_of = |value: &Value| match value {
            Value::String(path) if is_path => Ok(folder.join(path).display().to_string()),
            Value::String(text) => Ok(text.clone()),
            Value::Float(number) => Ok(number.to_string()),
            Value::Integer(_) | Value::Boolean(_) => Ok(value.to_string()),
            _ => Err(format!("{key}: expected a string, a number, true or false")),
        };
        let values = value
            .as_array()
            .map_or(std::slice::from_ref(&value), Vec::as_slice);
        settings.retain(|(earlier, _)| earlier != key_of(arg));
        settings.push((
            key_of(arg).to_owned(),
            values
                .iter()
                .map(text_of)
                .collect::<std::result::Result<_, _>>()?,
        ));
    }
    Ok(settings)
}

fn key_of(arg: &Arg) -> &str {
    arg.get_long().unwrap_or(arg.get_id().as_str())
}

fn argument<'a>(command: &'a Command, key: &str) -> std::result::Result<&'a Arg, String> {
    let wanted = key.trim_start_matches('-').to_lowercase().replace('_', "-");
    let is_settable = |arg: &&Arg| !arg.is_hide_set() && !["config", "help"].contains(&key_of(arg));
    let likeness = |arg: &Arg| strsim::normalized_damerau_levenshtein(key_of(arg), &wanted);
    let all = command.get_arguments().filter(is_settable);
    let unknown = format!(
        "`{key}` is not a setting of `manychain {}`",
        command.get_name()
    );
    match all.max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(arg) if key_of(arg) == wanted => Ok(arg),
        Some(arg) if likeness(arg) >= 0.6 => {
            Err(format!("{unknown}. Did you mean `{}`?", key_of(arg)))
        }
        _ => Err(format!(
            "{unknown}. The settings are the flags that --help lists"
        )),
    }
}

/// The words that give an argument these values, once its own parser has accepted them.
fn written(arg: &Arg, values: &[String]) -> std::result::Result<Vec<String>, String> {
    let flag = format!("--{}", key_of(arg));
    match (arg.get_action(), values) {
        (ArgAction::SetTrue, [on]) if on == "true" => return Ok(vec![flag]),
        (ArgAction::SetTrue, [off]) if off == "false" => return Ok(Vec::new()),
        (ArgAction::SetTrue, _) => return Err("expected true or false".into()),
        (ArgAction::Append, _) | (_, [_]) => {}
        _ => return Err("expected one value, and found a list".into()),
    }
    let alone = (Arg::new("value")
        .long("value")
        .value_parser(arg.get_value_parser().clone()))
    .ignore_case(arg.is_ignore_case_set())
    .value_delimiter(arg.get_value_delimiter());
    let mut trial = Command::new("trial").no_binary_name(true).arg(alone);
    let word = |value: &String| {
        if let Err(error) = trial.try_get_matches_from_mut([format!("--value={value}")]) {
            let choices = arg.get_possible_values();
            let choices = Vec::from_iter(choices.iter().map(|choice| choice.get_name()));
            let cause = std::error::Error::source(&error).map(ToString::to_string);
            let cause = cause.unwrap_or(format!("expected one of {}", choices.join(", ")));
            return Err(format!("`{value}` will not do: {cause}"));
        }
        Ok(match arg.is_positional() {
            true if value.starts_with('-') => format!("./{value}"),
            true => value.clone(),
            false => format!("{flag}={value}"),
        })
    };
    values.iter().map(word).collect()
}

//! Turns a struct of options into clap's arguments, and their matches back into named values.

use crate::request::Given;
use clap::builder::{OsStringValueParser, PossibleValue, TypedValueParser};
use clap::{Arg, ArgAction, ArgMatches, Command, ValueHint};
use manychain_base::options::{Arity, Entry, Options};
use std::ffi::{OsStr, OsString};

/// Lists the choices for help and completions, and leaves their checking to the option.
#[derive(Clone)]
struct AnyText(Vec<PossibleValue>);

impl TypedValueParser for AnyText {
    type Value = OsString;

    fn parse_ref(
        &self,
        command: &Command,
        arg: Option<&Arg>,
        text: &OsStr,
    ) -> Result<OsString, clap::Error> {
        OsStringValueParser::new().parse_ref(command, arg, text)
    }

    fn possible_values(&self) -> Option<Box<dyn Iterator<Item = PossibleValue> + '_>> {
        (!self.0.is_empty()).then(|| Box::new(self.0.iter().cloned()) as _)
    }
}

pub fn with_arguments(command: Command, options: &mut dyn Options) -> Command {
    // A configuration file may give what is required, and then the job checks it.
    let has_config = options.entry("config").is_ok();
    let required = |entry: &Entry| argument(entry).required(entry.spec.is_required && !has_config);
    // Help starts with the group that names the input.
    let mut entries = options.entries();
    let first = entries
        .iter()
        .find(|entry| entry.spec.is_positional)
        .map(|entry| entry.spec.heading);
    entries.sort_by_key(|entry| Some(entry.spec.heading) != first);
    command.args(entries.iter().map(required))
}

fn argument(
    Entry {
        spec,
        field,
        default,
    }: &Entry,
) -> Arg {
    let default = default
        .first()
        .filter(|text| !text.is_empty())
        .map(|text| format!(" [default: {}]", text.display()));
    let mut arg = Arg::new(spec.name).help(format!("{}{}", spec.help, default.unwrap_or_default()));
    if !spec.is_positional {
        let flag = |name: &str| name.replace('_', "-");
        arg = (arg.long(flag(spec.name)).short(spec.short))
            .aliases(spec.alias.map(flag))
            .help_heading(spec.heading);
    }
    let action = match field.arity() {
        Arity::Switch => return arg.action(ArgAction::SetTrue),
        Arity::One => ArgAction::Set,
        Arity::List => ArgAction::Append,
    };
    let choice = |(name, help): (OsString, &'static str)| {
        PossibleValue::new(name.display().to_string()).help(help)
    };
    let choices = Vec::from_iter(field.choices().into_iter().map(choice));
    (arg.action(action)
        .allow_negative_numbers(!spec.is_positional))
    .value_name(
        spec.placeholder
            .map_or(spec.name.to_uppercase(), String::from),
    )
    .value_hint(if choices.is_empty() && spec.domain.is_none() {
        ValueHint::AnyPath
    } else {
        ValueHint::Other
    })
    .value_parser(AnyText(choices))
}

/// What the command line gave for these options.
pub fn given(matches: &ArgMatches, options: &mut dyn Options) -> Given {
    let typed = |Entry { spec, field, .. }: Entry| {
        let texts = match field.arity() {
            Arity::Switch => matches.get_flag(spec.name).then(|| vec!["true".into()])?,
            _ => matches.get_many(spec.name)?.cloned().collect(),
        };
        Some((spec.name.to_owned(), texts))
    };
    options.entries().into_iter().filter_map(typed).collect()
}

pub fn parse<T: Options + Default>(matches: &ArgMatches) -> crate::Result<T> {
    let mut options = T::default();
    for (name, texts) in given(matches, &mut options) {
        (&mut options as &mut dyn Options).set(&name, &texts)?;
    }
    (&mut options as &mut dyn Options).validate()?;
    Ok(options)
}

//! The flags that name a Stan program and its data, and compile them.

use super::input;
use clap::{Args, ValueEnum};
use manychain_base::Result;
use manychain_base::variable::Precision;
use manychain_density::Model;
use manychain_host::store::Input;
use manychain_stan::{self as stan, Context};
use std::io::Write;
use std::path::PathBuf;

#[derive(Args, Debug)]
pub struct ModelArgs {
    /// The Stan program
    #[arg(value_name = "MODEL.stan")]
    model: PathBuf,
    /// Its data, in CmdStan's JSON format or as an R dump
    #[arg(long, value_name = "DATA.json")]
    data: Option<PathBuf>,
    /// Folders to search for `#include` files, before the program's own
    #[arg(long, value_name = "DIR", value_delimiter = ',')]
    include_paths: Vec<PathBuf>,
}

impl ModelArgs {
    pub fn compile(&self, context: &Context) -> Result<(Model, Vec<Input>)> {
        let (program, first) = input::read_text(&self.model)?;
        let data = self.data.as_deref().map(input::read_text).transpose()?;
        let (data, second) = data.unzip();
        let mut inputs: Vec<Input> = std::iter::once(first).chain(second).collect();
        let model = stan::compile_with(program, data, context, &mut |name| {
            let (source, input) =
                input::read_text(&self.find(name)?).map_err(|error| error.to_string())?;
            inputs.push(input);
            Ok(source)
        })?;
        // A closed standard error is no reason to stop.
        _ = std::io::stderr().write_all(model.printed.as_bytes());
        Ok((model, inputs))
    }

    /// As in Stan, a name that starts with `/` is also looked for inside the folders.
    fn find(&self, name: &str) -> std::result::Result<PathBuf, String> {
        let folders = (self.include_paths.iter().map(PathBuf::as_path)).chain(self.model.parent());
        let inside = folders.map(|folder| folder.join(name.trim_start_matches('/')));
        (inside
            .chain([PathBuf::from(name)])
            .find(|path| path.is_file()))
        .ok_or_else(|| {
            format!(
                "there is no file `{name}` beside the program. Give its folder with --include-paths"
            )
        })
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, ValueEnum)]
pub enum PrecisionChoice {
    #[default]
    Auto,
    F32,
    F64,
}

impl PrecisionChoice {
    pub fn chosen(self) -> Option<Precision> {
        match self {
            PrecisionChoice::Auto => None,
            PrecisionChoice::F32 => Some(Precision::F32),
            PrecisionChoice::F64 => Some(Precision::F64),
        }
    }
}

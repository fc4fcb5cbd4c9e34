//! The options that name a Stan program and its data, and compile them.

#![deny(missing_docs)]

use manychain_base::variable::Precision;
use manychain_base::{Result, choices, options};
use manychain_density::Model;
use manychain_host::job::Files;
use manychain_stan::{Context, compile_with};
use std::io::Write;
use std::path::PathBuf;

options! {
    /// A Stan program with its data.
    pub struct ProgramOptions under "Program" {
        /// The Stan program
        model: PathBuf => positional("MODEL.stan").required(),
        /// Its data, in CmdStan's JSON format or as an R dump
        data: Option<PathBuf> => value("DATA.json"),
        /// Folders to search for `#include` files, before the program's own
        include_paths: Vec<PathBuf> => value("DIR").commas(),
    }
}

choices! {
    /// The floats of the kernels.
    #[derive(Default)]
    pub enum PrecisionChoice {
        /// Whichever suits the model and the device
        #[default]
        Auto,
        /// Single precision
        F32,
        /// Double precision, on the CPU
        F64,
    }
}

impl ProgramOptions {
    pub(super) fn compile(&self, files: &mut Files, context: &Context) -> Result<Model> {
        let program = files.text(&self.model)?;
        let data = self.data.as_ref().map(|path| files.text(path));
        let data = data.transpose()?;
        let model = compile_with(program, data, context, &mut |name| {
            let path = self.find(name, files)?;
            files.text(&path).map_err(|error| error.to_string())
        })?;
        // A closed standard error is no reason to stop.
        _ = std::io::stderr().write_all(model.printed.as_bytes());
        Ok(model)
    }

    /// As in Stan, a name that starts with `/` is also looked for inside the folders.
    fn find(&self, name: &str, files: &Files) -> std::result::Result<PathBuf, String> {
        let folders = (self.include_paths.iter().map(PathBuf::as_path)).chain(self.model.parent());
        let inside = folders.map(|folder| folder.join(name.trim_start_matches('/')));
        let found = inside.chain([name.into()]).find(|path| files.exists(path));
        found.ok_or(format!(
            "there is no file `{name}` beside the program. Give its folder with --include-paths"
        ))
    }
}

impl PrecisionChoice {
    pub(super) fn chosen(self) -> Option<Precision> {
        match self {
            PrecisionChoice::Auto => None,
            PrecisionChoice::F32 => Some(Precision::F32),
            PrecisionChoice::F64 => Some(Precision::F64),
        }
    }
}

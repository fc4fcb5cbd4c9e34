//! The flags that name a Stan program and its data, and compile them.

use super::input;
use crate::density::Model;
use crate::store::Input;
use crate::target::Precision;
use crate::{Result, stan};
use clap::{Args, ValueEnum};
use std::path::PathBuf;

#[derive(Args, Debug)]
pub struct ModelArgs {
    /// The Stan program
    #[arg(value_name = "MODEL.stan")]
    model: PathBuf,
    /// Its data, in CmdStan's JSON format
    #[arg(long, value_name = "DATA.json")]
    data: Option<PathBuf>,
}

impl ModelArgs {
    pub fn compile(&self) -> Result<(Model, Vec<Input>)> {
        let (program, first) = input::read_text(&self.model)?;
        let data = self.data.as_deref().map(input::read_text).transpose()?;
        let (data, second) = data.unzip();
        let inputs = std::iter::once(first).chain(second).collect();
        Ok((stan::compile(program, data)?, inputs))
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

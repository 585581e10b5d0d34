//! What the commands share.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use crate::config::{Environment, Source};

pub type Outcome = Result<ExitCode, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Args)]
pub struct ConfigOption {
    /// The config file [env: TOLMACH_CONFIG] [default: none; providers come from the environment]
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigOption {
    pub fn source(self) -> Source {
        let from_variable = || Environment::of_process().get("TOLMACH_CONFIG").map(PathBuf::from);
        Source { file: self.config.or_else(from_variable), ..Source::default() }
    }
}

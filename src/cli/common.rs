//! What the commands share.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use crate::config::Source;

pub type Outcome = Result<ExitCode, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Args)]
pub struct ConfigOption {
    /// The config file [env: TOLMACH_CONFIG] [default: none; providers come from the environment]
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl ConfigOption {
    pub fn source(self) -> Source {
        let from_variable = std::env::var_os("TOLMACH_CONFIG").filter(|path| !path.is_empty());
        Source { file: self.config.or(from_variable.map(PathBuf::from)), ..Source::default() }
    }
}

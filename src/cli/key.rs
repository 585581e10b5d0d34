//! `tolmach key new`: a fresh client key and the config that accepts it.

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{Subcommand, ValueEnum};
use jiff::Timestamp;
use serde_json::json;

use super::common::Outcome;
use crate::config::{self, Digest, Expiry};

#[derive(Subcommand)]
pub enum Key {
    /// Print a new key and its config block
    New {
        /// What the key's spend is kept under
        name: String,
        /// The key's team
        #[arg(long, value_name = "NAME")]
        team: Option<String>,
        /// The last day on which the key works (2027-06-30), in UTC, or the time at which it stops
        #[arg(long, value_name = "DATE")]
        expires: Option<Expiry>,
        #[arg(long, value_enum, ignore_case = true, default_value_t = Format::Text)]
        format: Format,
    },
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Format {
    Text,
    Json,
}

impl Key {
    pub(super) fn run(self) -> Outcome {
        let Self::New { name, team, expires, format } = self;
        let (name, team) = (name.trim(), team.as_deref().map(str::trim));
        [name].into_iter().chain(team).try_for_each(config::check_name)?;
        if let Some(Expiry(time)) = expires.filter(|Expiry(time)| *time <= Timestamp::now()) {
            return Err(format!("--expires is in the past: the key would have stopped working at {time}").into());
        }
        let mut random = [0; 24];
        getrandom::fill(&mut random).map_err(|error| error.to_string())?;
        let key = format!("tolmach-{}", hex::encode(random));
        let (sha256, expires) = (Digest::of(key.as_bytes()).to_hex(), expires.map(|Expiry(time)| time.to_string()));

        let is_bare = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let table = if is_bare { name.to_owned() } else { quoted(name) };
        let mut config = format!("[keys.{table}]\nkey = {{ sha256 = \"{sha256}\" }}\n");
        config.extend(team.map(|team| format!("team = {}\n", quoted(team))));
        config.extend(expires.as_ref().map(|time| format!("expires = {time}\n")));

        let mut out = io::stdout().lock();
        match format {
            Format::Text => {
                writeln!(out, "Give this key to the client. It is shown only once:\n\n{key}\n")?;
                write!(out, "Add this to the config:\n\n{config}")?;
            }
            Format::Json => {
                let made = json!({
                    "name": name, "key": key, "sha256": sha256, "team": team, "expires": expires, "config": config,
                });
                writeln!(out, "{made}")?;
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Without control characters, a JSON string is a TOML string.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

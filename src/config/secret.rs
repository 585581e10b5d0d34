//! Secrets, which the config points to and never holds.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::Environment;

/// Text that stays out of logs and messages.
#[derive(Clone)]
pub struct Secret(Arc<str>);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into().into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("Secret(..)")
    }
}

/// Where a secret is kept.
#[derive(Clone, Debug, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum SecretSource {
    /// The name of an environment variable.
    Env(String),
    /// A file, relative to the config. A change to it takes effect without a restart.
    File(PathBuf),
}

/// Text, or where it is kept if it is secret.
#[derive(Debug, JsonSchema)]
#[serde(untagged)]
pub enum TextOrSecret {
    Text(String),
    Secret(SecretSource),
}

const HOW_TO_WRITE: &str = r#"{ env = "VARIABLE" } or { file = "path" }"#;

impl<'de> Deserialize<'de> for SecretSource {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match TextOrSecret::deserialize(deserializer)? {
            TextOrSecret::Secret(source) => Ok(source),
            // Serde's own message would quote the secret.
            TextOrSecret::Text(_) => {
                Err(D::Error::custom(format!("keep secrets out of the file: write {HOW_TO_WRITE}")))
            }
        }
    }
}

impl<'de> Deserialize<'de> for TextOrSecret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(TextOrSecretVisitor)
    }
}

struct TextOrSecretVisitor;

impl<'de> Visitor<'de> for TextOrSecretVisitor {
    type Value = TextOrSecret;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "text in quotes, {HOW_TO_WRITE}")
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<TextOrSecret, E> {
        Ok(TextOrSecret::Text(text.to_owned()))
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<TextOrSecret, A::Error> {
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct Table {
            env: Option<String>,
            file: Option<PathBuf>,
        }
        match Table::deserialize(MapAccessDeserializer::new(map))? {
            Table { env: Some(name), file: None } => Ok(TextOrSecret::Secret(SecretSource::Env(name))),
            Table { env: None, file: Some(path) } => Ok(TextOrSecret::Secret(SecretSource::File(path))),
            _ => Err(A::Error::custom(format!("write either {HOW_TO_WRITE}"))),
        }
    }
}

impl fmt::Display for SecretSource {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Env(name) => write!(formatter, "the variable {name}"),
            Self::File(path) => write!(formatter, "the file {}", path.display()),
        }
    }
}

/// The variables and files that a config refers to. Remembers the files, so that they can be watched.
pub struct Surroundings {
    pub environment: Environment,
    /// Nothing will be sent, so secrets are not read.
    pub offline: bool,
    directory: PathBuf,
    files_read: Vec<PathBuf>,
}

impl Surroundings {
    pub(super) fn new(environment: Environment, directory: &Path, offline: bool) -> Self {
        Self { environment, offline, directory: directory.to_owned(), files_read: Vec::new() }
    }

    pub fn secret(&mut self, source: &SecretSource) -> Result<Secret, String> {
        if self.offline {
            return Ok(Secret::new("unread"));
        }
        let text = match source {
            SecretSource::Env(name) => self.environment.get(name).ok_or_else(|| unset(name))?.to_owned(),
            SecretSource::File(path) => self.read(path)?.trim().to_owned(),
        };
        if text.is_empty() {
            return Err(format!("{source} is empty"));
        }
        if !text.bytes().all(|byte| byte.is_ascii_graphic() || byte == b' ') {
            return Err(format!("{source} must hold one line of plain ASCII: the secret and nothing else"));
        }
        Ok(Secret::new(text))
    }

    pub fn read(&mut self, path: &Path) -> Result<String, String> {
        let path = self.path(path);
        let text = read_text(&path)?;
        self.files_read.push(path);
        Ok(text)
    }

    /// A path as the config means it: from the home directory after `~/`, else from the config's own.
    pub fn path(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), self.environment.get("HOME")) {
            (Ok(rest), Some(home)) => Path::new(home).join(rest),
            _ => self.directory.join(path),
        }
    }

    pub(super) fn into_files_read(self) -> Vec<PathBuf> {
        self.files_read
    }
}

/// A file's UTF-8 text, without a byte-order mark.
pub fn read_text(path: &Path) -> Result<String, String> {
    let bytes = std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let text = str::from_utf8(&bytes).map_err(|_| format!("{} is not UTF-8 text; save it as UTF-8", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').to_owned())
}

fn unset(name: &str) -> String {
    // Anything else may be the secret itself, put here by mistake.
    if name.bytes().all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit() || byte == b'_') {
        format!("the variable {name} is not set; export it before starting")
    } else {
        "no variable of that name is set; `env` takes a variable's name, such as OPENAI_API_KEY".to_owned()
    }
}

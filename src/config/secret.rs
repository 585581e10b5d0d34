//! Secrets, which the config points to and never holds.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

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

/// The config points to a secret and never holds it.
#[derive(Clone, Debug, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(title = "secret")]
pub enum SecretSource {
    /// This environment variable holds the secret.
    Env(String),
    /// This file holds the secret. A change to it takes effect without a restart.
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

//! The `[capture]` table.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::values;

/// Keeps whole requests and replies, and so prompts, in files. Without this table, nothing is kept.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Capture {
    /// A directory, relative to the config. Default `captures`.
    pub path: PathBuf,
    /// Which requests are kept. Default `errors`.
    #[serde(deserialize_with = "values::word")]
    pub when: CaptureWhen,
    /// For all captures together. The oldest are deleted to make room. Default 256MiB.
    #[serde(deserialize_with = "values::size")]
    #[schemars(with = "values::Quantity")]
    pub max_size: usize,
}

impl Default for Capture {
    fn default() -> Self {
        Self { path: "captures".into(), when: CaptureWhen::Errors, max_size: 256 << 20 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, JsonSchema, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum CaptureWhen {
    /// Those that failed, or had an attempt that failed.
    Errors,
    /// Every request.
    All,
}

//! The `[search]` table.

use std::num::NonZeroU8;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::values;

const DEFAULT_MAX_USES: NonZeroU8 = NonZeroU8::new(8).unwrap();

/// Tolmach searches the web for models that cannot do so themselves. Set either `to` or `searxng`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    /// This model runs the searches. Write `provider/model`, or the name of a route.
    pub to: Option<String>,
    /// The SearXNG server at this address runs the searches. Its `json` format must be switched on.
    pub searxng: Option<String>,
    /// One request may run at most this many searches. A client may ask for fewer.
    pub max_uses: NonZeroU8,
    /// One search may take this long. It cannot be 0.
    #[serde(deserialize_with = "values::time_limit", serialize_with = "values::write_duration")]
    #[schemars(with = "values::Time")]
    pub timeout: Duration,
}

impl Default for Search {
    fn default() -> Self {
        Self { to: None, searxng: None, max_uses: DEFAULT_MAX_USES, timeout: Duration::from_secs(60) }
    }
}

impl Search {
    /// The file's table, with the command line's model in place of its `to` or `searxng`.
    pub(super) fn chosen(in_file: Option<Self>, model: Option<&str>) -> Option<Self> {
        let Some(model) = model else { return in_file };
        Some(Self { to: Some(model.to_owned()), searxng: None, ..in_file.unwrap_or_default() })
    }
}

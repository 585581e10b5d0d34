//! The `[search]` table.

use std::num::NonZeroU8;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use super::values;

const DEFAULT_MAX_USES: NonZeroU8 = NonZeroU8::new(8).unwrap();

/// Web search for models that have none of their own. Set one of `to` and `searxng`.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Search {
    /// A model that searches, as `provider/model` or the name of a route.
    pub to: Option<String>,
    /// The address of a SearXNG whose `json` format is switched on.
    pub searxng: Option<String>,
    /// The most searches for one request. A client may ask for fewer. Default 8.
    pub max_uses: NonZeroU8,
    /// How long one search may take. Default 60s.
    #[serde(deserialize_with = "values::time_limit")]
    #[schemars(with = "values::Quantity", skip_serializing)]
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

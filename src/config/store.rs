//! The `[store]` table.

use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};
use url::Url;

use super::{Inputs, Problem, SecretSource, TextOrSecret, values};

const DEFAULT_DIRECTORY: &str = "state";

/// The store keeps spend, and model output that clients refer to later. Set either `path` or `url`. Without this table,
/// there is a store only if a key, a team or an issuer has a budget.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StoreEntry {
    /// The embedded SQLite store is kept in this directory. The default applies when a budget or `responses` needs a
    /// store and `url` is not set.
    #[schemars(extend("default" = DEFAULT_DIRECTORY))]
    path: Option<PathBuf>,
    /// Replicas share the Valkey or Redis at this address, such as `redis://valkey:6379`. Write `rediss://` for TLS.
    url: Option<TextOrSecret>,
    /// This is the password for `url`.
    password: Option<SecretSource>,
    /// The store keeps stored responses, and so prompts, for this long, encrypted. If it is not set, they stay in
    /// memory only.
    #[serde(default, deserialize_with = "lifetime")]
    #[schemars(with = "Option<values::Time>", skip_serializing)]
    pub responses: Option<Duration>,
}

/// Stores count in whole seconds.
fn lifetime<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Duration>, D::Error> {
    match values::duration(deserializer)?.as_secs() {
        0 => Err(serde::de::Error::custom(r#"write a time of a second or more, such as "24h", or leave it out"#)),
        seconds => Ok(Some(Duration::from_secs(seconds))),
    }
}

#[derive(Clone, PartialEq, Eq)]
pub enum StoreLocation {
    /// An SQLite file.
    Embedded(PathBuf),
    /// A Valkey or Redis. The URL may hold a password.
    Shared(Url),
}

impl fmt::Display for StoreLocation {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Embedded(file) => file.display().fmt(formatter),
            Self::Shared(url) => {
                let address = &url[url::Position::BeforeHost..url::Position::AfterPath];
                write!(formatter, "{}://{address}", url.scheme())
            }
        }
    }
}

pub(super) fn location(
    entry: Option<&StoreEntry>,
    has_budget: bool,
    inputs: &mut Inputs,
) -> Result<Option<StoreLocation>, Problem> {
    let embedded = |path: &Path| Ok(Some(StoreLocation::Embedded(inputs.path(path).join("tolmach.sqlite3"))));
    match entry {
        // A budget that a restart resets would be none.
        None if has_budget => embedded(Path::new(DEFAULT_DIRECTORY)),
        None => Ok(None),
        // Each replica would keep a ledger of its own, and so have a whole budget. A URL may hold a password, too.
        Some(StoreEntry { path: Some(path), .. }) if path.to_string_lossy().contains("://") => {
            Err(Problem::at("store.path", "this is a directory's path; write a Valkey or Redis address as `url`"))
        }
        Some(StoreEntry { path: Some(path), url: None, password: None, .. }) => embedded(path),
        Some(StoreEntry { path: None, url: None, password: None, responses: Some(_) }) => {
            embedded(Path::new(DEFAULT_DIRECTORY))
        }
        Some(StoreEntry { path: None, url: Some(_), .. }) if inputs.offline => Ok(None),
        Some(StoreEntry { path: None, url: Some(url), password, .. }) => {
            let url = shared(url, password.as_ref(), inputs).map_err(|problem| problem.within("store"))?;
            Ok(Some(StoreLocation::Shared(url)))
        }
        Some(_) => Err(Problem::at("store", "set either `path`, or `url` with an optional `password`")),
    }
}

fn shared(url: &TextOrSecret, password: Option<&SecretSource>, inputs: &mut Inputs) -> Result<Url, Problem> {
    let mut secret = |key, source| inputs.secret(source).map_err(|why| Problem::at(key, why));
    let text = match url {
        TextOrSecret::Text(text) => text.clone(),
        TextOrSecret::Secret(source) => secret("url", source)?.expose().to_owned(),
    };
    // The text may hold a password, so it is not quoted.
    let invalid = || Problem::at("url", "write it like redis://valkey:6379, or rediss:// for TLS");
    let mut url = Url::parse(&text).map_err(|_| invalid())?;
    if !["redis", "rediss", "valkey", "valkeys"].contains(&url.scheme()) || !url.has_host() {
        return Err(invalid());
    }
    if let Some(source) = password {
        let escaped = secret("password", source)?.expose().replace('%', "%25");
        url.set_password(Some(&escaped)).map_err(|()| invalid())?;
    }
    Ok(url)
}

//! Who may use the proxy. These checks run on every path, before the body is read.

pub mod admin;
mod browser;
pub mod cors;
mod key;
mod keyring;

use std::sync::Arc;

use http::request::Parts;
use tolmach_filters::{Error, ErrorKind};

pub use self::browser::require_json;
pub use self::keyring::{Digest, Key, Keyring};
use crate::config::Config;

/// Whom a request is from. Stored model output is kept apart by caller.
#[derive(Clone, Debug, Default)]
pub struct Caller {
    /// `None` for the single unnamed key, or no key.
    pub key: Option<Arc<Key>>,
}

impl Caller {
    pub fn name(&self) -> Option<&str> {
        self.key.as_ref().map(|key| &*key.name)
    }

    pub fn team(&self) -> Option<&str> {
        self.key.as_ref().map(|key| &*key.team).filter(|team| !team.is_empty())
    }

    /// Its key, if that has a rate limit or a budget.
    pub fn limited(&self) -> Option<&Key> {
        self.key.as_deref().filter(|key| !key.allowance.is_unlimited())
    }
}

/// Identifies the caller, or says why the request is refused.
pub fn identify(config: &Config, request: &Parts) -> Result<Caller, Error> {
    if crate::providers::is_own_request(&request.headers) {
        // A 400, since the sending side would retry a 5xx.
        return Err(Error::new(
            ErrorKind::InvalidRequest,
            "this request has looped back to the Tolmach process that sent it: a provider's base_url points at the proxy itself",
        ));
    }
    browser::require_listed_origin(&request.headers, &config.allowed_origins)?;
    if !config.keys.is_empty() {
        return key::identify(&request.headers, &config.keys);
    }
    browser::require_known_host(request, &config.allowed_hosts)?;
    Ok(Caller::default())
}

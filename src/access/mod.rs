//! Who may use the proxy. These checks run on every path, before the body is read.

pub mod admin;
mod browser;
pub mod cors;
mod key;

use std::sync::Arc;

use http::request::Parts;
use tolmach_filters::{Error, ErrorKind};

pub use self::browser::require_json;
use crate::config::Config;

/// Whom a request is from. Stored model output is kept apart by caller.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Caller {
    /// The name of the client key; `None` for the single unnamed key, or no key.
    pub name: Option<Arc<str>>,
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
    match &config.client_key {
        Some(expected) => key::require(&request.headers, expected.expose())?,
        None => browser::require_known_host(request, &config.allowed_hosts)?,
    }
    Ok(Caller::default())
}

//! Who may use the proxy. These checks run on every path, before the body is read.

pub mod admin;
mod browser;
mod caller;
pub mod cors;
mod key;
mod keyring;
mod models;
pub mod path_key;
pub mod rate_headers;
mod team;
mod tokens;

use http::request::Parts;
use tolmach_filters::{Error, ErrorKind};

pub use self::browser::{is_form, require_json};
pub use self::caller::{Caller, Key, Person};
pub use self::keyring::Keyring;
pub use self::team::Team;
use crate::config::Config;

/// Identifies the caller, or says why the request is refused. A token that is new needs [`sign_in`] after this.
pub fn identify(config: &Config, keys: &Keyring, request: &Parts) -> Result<Caller, Error> {
    browser::require_listed_origin(&request.headers, &config.allowed_origins)?;
    if config.needs_key {
        return key::identify(request, keys);
    }
    browser::require_known_host(request, &config.allowed_hosts)?;
    Ok(Caller::default())
}

/// Verifies the token of a request that [`identify`] has refused. If it has none, the `refusal` stands.
pub async fn sign_in(keys: &Keyring, request: &Parts, refusal: Error) -> Result<Caller, Error> {
    let Some(issuers) = keys.issuers.as_ref().filter(|_| refusal.kind() == ErrorKind::Authentication) else {
        return Err(refusal);
    };
    let presented = Vec::from_iter(key::candidates(request));
    issuers.sign_in(presented).await.unwrap_or(Err(refusal))
}

//! Who may see the status page and the metrics.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{StatusCode, header::AUTHORIZATION, request::Parts};
use subtle::ConstantTimeEq;

use super::browser::require_known_host;
use crate::config::{Config, Secret};

/// Goes by the address that the port is bound to, since a service mesh makes every peer look local.
pub fn admit(config: &Config, request: &Parts) -> Result<(), (StatusCode, &'static str)> {
    let on_loopback = config.admin.is_some_and(|address| address.ip().to_canonical().is_loopback());
    match &config.admin_key {
        Some(expected) if presents(request, expected) => Ok(()),
        Some(_) => Err((
            StatusCode::UNAUTHORIZED,
            "the status page needs the admin key, as a bearer token or as the password of any user\n",
        )),
        None if on_loopback => require_known_host(request, &config.allowed_hosts).map_err(|_| {
            (
                StatusCode::FORBIDDEN,
                "without an admin key, the Host header must name this machine or be in allowed_hosts\n",
            )
        }),
        None => Err((
            StatusCode::FORBIDDEN,
            "other machines can reach this port, so the status page is off until admin_key or TOLMACH_ADMIN_KEY is set\n",
        )),
    }
}

/// The metrics are open unless they have a key.
pub fn admit_scraper(config: &Config, request: &Parts) -> bool {
    config.metrics_key.as_ref().is_none_or(|expected| presents(request, expected))
}

fn presents(request: &Parts, expected: &Secret) -> bool {
    presented(request).is_some_and(|key| key.trim_ascii().ct_eq(expected.expose().as_bytes()).into())
}

fn presented(request: &Parts) -> Option<Vec<u8>> {
    let (scheme, token) = request.headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(token.into()),
        "basic" => {
            let user_and_password = BASE64_STANDARD.decode(token.trim()).ok()?;
            user_and_password.splitn(2, |byte| *byte == b':').nth(1).map(Vec::from)
        }
        _ => None,
    }
}

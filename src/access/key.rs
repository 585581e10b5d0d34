//! The client key or token, wherever an SDK puts it.

use http::{HeaderMap, header::AUTHORIZATION, request::Parts};
use tolmach_filters::{Error, ErrorKind};

use super::{Caller, Keyring, path_key};

pub fn identify(request: &Parts, keys: &Keyring) -> Result<Caller, Error> {
    let mut expired = None;
    // Any one may match: some clients send a placeholder in one header and the key in another.
    for caller in candidates(request).filter_map(|key| keys.find(key)) {
        match caller.key {
            Some(key) if key.has_expired() => expired = Some(key),
            _ => return Ok(caller),
        }
    }
    let message = match (expired.as_ref().and_then(|key| Some((key, key.expires?))), presented(&request.headers).next()) {
        (Some((key, time)), _) if key.person.is_some() => format!("the token expired at {time}"),
        (Some((key, time)), _) => format!("the key `{}` expired at {time}", key.name),
        (None, Some(_)) if keys.issuers.is_some() => {
            "the API key is not one that this Tolmach proxy accepts, and it is not a JSON Web Token".into()
        }
        (None, Some(_)) => "the API key is not one that this Tolmach proxy accepts".into(),
        (None, None) => {
            "this Tolmach proxy needs an API key, in `Authorization: Bearer`, `x-api-key`, `x-goog-api-key` or `api-key`"
                .into()
        }
    };
    Err(Error::new(ErrorKind::Authentication, message))
}

/// All that may be a key or a token.
pub(super) fn candidates(request: &Parts) -> impl Iterator<Item = &[u8]> {
    path_key::split(request.uri.path()).0.map(str::as_bytes).into_iter().chain(presented(&request.headers))
}

fn presented(headers: &HeaderMap) -> impl Iterator<Item = &[u8]> {
    let bearer = headers.get(AUTHORIZATION).and_then(|value| {
        let (scheme, key) = value.as_bytes().trim_ascii().split_at_checked("bearer ".len())?;
        scheme.eq_ignore_ascii_case(b"bearer ").then_some(key)
    });
    let plain = ["x-api-key", "x-goog-api-key", "api-key"].into_iter().filter_map(|name| headers.get(name));
    let signer = || access_key_id(headers.get(AUTHORIZATION)?.to_str().ok()?);
    bearer
        .or_else(signer)
        .into_iter()
        .chain(plain.map(|value| value.as_bytes()))
        .map(<[u8]>::trim_ascii)
        .filter(|key| !key.is_empty())
}

/// For AWS's SDKs that cannot send a bearer token. The signature itself is not checked, so the id is the secret.
fn access_key_id(authorization: &str) -> Option<&[u8]> {
    let (_, rest) = authorization.strip_prefix("AWS4-")?.split_once("Credential=")?;
    let scope = rest.split(',').next()?;
    // The date, the region, the service and `aws4_request` follow the id, which may hold a slash itself.
    scope.rsplitn(5, '/').nth(4).map(str::as_bytes)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::{ClientKey, Digest};

    fn accepts(headers: &[(&str, &str)]) -> bool {
        let (mut request, ()) = http::Request::new(()).into_parts();
        request.headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let keys =
            Keyring::of_keys(&[ClientKey { entry: None, digests: vec![Digest::of(b"sesame")] }], Default::default());
        identify(&request, &keys).is_ok()
    }

    #[test]
    fn takes_the_key_from_any_sdk_header() {
        assert!(accepts(&[("authorization", "Bearer sesame")]));
        assert!(accepts(&[("authorization", "bearer   sesame ")]));
        assert!(accepts(&[("x-api-key", "sesame")]));
        assert!(accepts(&[("api-key", "sesame")]));
        assert!(accepts(&[("x-goog-api-key", "sesame")]));
        assert!(accepts(&[(
            "authorization",
            "AWS4-HMAC-SHA256 Credential=sesame/20270102/r/bedrock/aws4_request, S=1"
        )]));
        assert!(accepts(&[("x-api-key", "placeholder"), ("authorization", "Bearer sesame")]));
    }

    #[test]
    fn refuses_anything_else() {
        assert!(!accepts(&[]));
        assert!(!accepts(&[("x-api-key", "")]));
        assert!(!accepts(&[("x-api-key", "sesam")]));
        assert!(!accepts(&[("x-api-key", "SESAME")]));
        assert!(!accepts(&[("authorization", "AWS4-HMAC-SHA256 Credential=other/sesame/r/bedrock/aws4_request")]));
        assert!(!accepts(&[("authorization", "Basic sesame")]));
    }
}

//! A provider's key, token or signature.

use std::fmt;
use std::time::SystemTime;

use http::header::AUTHORIZATION;
use http::request::Parts;
use http::{HeaderName, HeaderValue};

use super::sigv4::Scope;
use super::{Cache, aws, entra, google};
use crate::config::{Secret, SecretSource};

pub enum Credential {
    /// The server asks for none, or gets it in a static header.
    None,
    /// The service needs a key, and this variable would give it.
    Missing {
        variable: &'static str,
    },
    Key {
        /// Each of them carries it.
        headers: &'static [&'static str],
        value: HeaderValue,
        secret: Secret,
        source: SecretSource,
    },
    Aws {
        cache: Cache<aws::Chain>,
        /// Its name in a SigV4 scope.
        service: &'static str,
    },
    Google(Cache<google::Tokens>),
    Entra(Cache<entra::Tokens>),
}

impl Credential {
    /// Takes over what `earlier` has fetched, if both are for the same identity.
    pub fn inherit(&self, earlier: &Self) {
        match (self, earlier) {
            (Self::Aws { cache, .. }, Self::Aws { cache: earlier, .. }) => cache.inherit(earlier),
            (Self::Google(cache), Self::Google(earlier)) => cache.inherit(earlier),
            (Self::Entra(cache), Self::Entra(earlier)) => cache.inherit(earlier),
            _ => {}
        }
    }

    pub fn travels_in(&self, header: &HeaderName) -> bool {
        match self {
            Self::None | Self::Missing { .. } => false,
            Self::Key { headers, .. } => headers.contains(&header.as_str()),
            Self::Aws { .. } | Self::Google(_) | Self::Entra(_) => header == AUTHORIZATION,
        }
    }

    /// Adds the key, token or signature to a finished request. The error says what was tried and what to do.
    pub async fn authorize(&self, request: &mut Parts, region: &str, body_sha256: &[u8; 32]) -> Result<(), String> {
        match self {
            Self::None => {}
            Self::Missing { variable } => {
                return Err(format!("set {variable} where the proxy runs"));
            }
            Self::Key { headers, value, .. } => {
                for header in *headers {
                    request.headers.insert(*header, value.clone());
                }
            }
            Self::Aws { cache, service } => {
                let signed =
                    cache.get().await?.sign(request, &Scope { region, service, body_sha256 }, SystemTime::now());
                signed.map_err(|_| "the AWS credentials hold characters that are not valid in a header")?;
            }
            Self::Google(cache) => request.headers.extend(cache.get().await?.headers.iter().cloned()),
            Self::Entra(cache) => drop(request.headers.insert(AUTHORIZATION, cache.get().await?.header.clone())),
        }
        Ok(())
    }

    /// The service refused the credential, as `expired` or for another reason.
    pub fn refused(&self, expired: bool) {
        match self {
            Self::Aws { cache, .. } => cache.refused(expired),
            // Any refusal, since a fetch also reads the credentials file again, which may name another identity.
            Self::Google(cache) => cache.refused(true),
            Self::Entra(cache) => cache.refused(expired),
            Self::None | Self::Missing { .. } | Self::Key { .. } => {}
        }
    }

    /// Whether a failure to get it may well pass.
    pub fn has_worked(&self) -> bool {
        match self {
            Self::Aws { cache, .. } => cache.has_worked(),
            Self::Google(cache) => cache.has_worked(),
            Self::Entra(cache) => cache.has_worked(),
            Self::None | Self::Missing { .. } | Self::Key { .. } => false,
        }
    }

    /// Visits each secret that a provider may have been sent lately.
    pub fn each_secret(&self, mut visit: impl FnMut(&str)) {
        match self {
            Self::None | Self::Missing { .. } => {}
            Self::Key { secret, .. } => visit(secret.expose()),
            Self::Aws { cache, .. } => cache.recent().iter().flat_map(|signer| signer.secrets()).for_each(visit),
            Self::Google(cache) => cache.recent().iter().for_each(|token| visit(token.secret.expose())),
            Self::Entra(cache) => cache.recent().iter().for_each(|token| visit(token.secret.expose())),
        }
    }
}

/// Where the credential comes from.
impl fmt::Display for Credential {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::None => formatter.write_str("no key"),
            Self::Missing { variable } => write!(formatter, "none, as {variable} is not set"),
            Self::Key { source, .. } => write!(formatter, "the key in {source}"),
            Self::Aws { cache, .. } => cache.source().fmt(formatter),
            Self::Google(cache) => cache.source().fmt(formatter),
            Self::Entra(cache) => cache.source().fmt(formatter),
        }
    }
}

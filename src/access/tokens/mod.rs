//! Sign-in by token: JSON Web Tokens from an OIDC provider or from Kubernetes.

mod claims;
mod crypto;
mod issuer;
mod issuers;
mod key_set;
mod signing_keys;
mod token;

pub use self::issuers::Issuers;

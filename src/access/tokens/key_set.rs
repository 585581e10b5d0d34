//! The signing keys that an issuer published at one time.

use jsonwebtoken::jwk::{Jwk, PublicKeyUse};
use jsonwebtoken::{AlgorithmFamily, DecodingKey};
use serde_json::Value;

use super::token::Token;

/// A token that names no key is tried against each.
const MOST_KEYS: usize = 100;

pub struct KeySet(Vec<(Jwk, DecodingKey)>);

impl KeySet {
    /// Reads a JWK Set. Keys that cannot check a signature here are passed over, as RFC 7517 asks.
    pub fn parse(json: &[u8]) -> Result<Self, String> {
        let set: Value = serde_json::from_slice(json).unwrap_or_default();
        let keys = set["keys"].as_array().ok_or(r#"expected a JWK Set, which starts with {"keys": ["#)?;
        let usable = |key: &Value| {
            let jwk: Jwk = serde_json::from_value(key.clone()).ok()?;
            let key = DecodingKey::from_jwk(&jwk).ok().filter(|key| key.family() != AlgorithmFamily::Hmac)?;
            matches!(jwk.common.public_key_use, None | Some(PublicKeyUse::Signature)).then_some((jwk, key))
        };
        Ok(Self(keys.iter().filter_map(usable).take(MOST_KEYS).collect()))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether the token's key id is among them. Without an id, any key may be its own.
    pub fn knows(&self, token: &Token) -> bool {
        self.named_by(token).next().is_some()
    }

    /// Those that may have signed it: a key that names its algorithm is used with no other.
    pub fn candidates(&self, token: &Token) -> impl Iterator<Item = &DecodingKey> {
        let fits = |(jwk, key): &&(Jwk, DecodingKey)| {
            key.family().algorithms().contains(&token.algorithm)
                && jwk.common.key_algorithm.is_none_or(|own| own.to_string().parse() == Ok(token.algorithm))
        };
        self.named_by(token).filter(fits).map(|(_, key)| key)
    }

    fn named_by(&self, token: &Token) -> impl Iterator<Item = &(Jwk, DecodingKey)> {
        self.0.iter().filter(|(jwk, _)| match (&jwk.common.key_id, &token.key_id) {
            (Some(own), Some(wanted)) => own == wanted,
            _ => true,
        })
    }
}

impl PartialEq for KeySet {
    /// In any order, since some issuers shuffle them.
    fn eq(&self, other: &Self) -> bool {
        let is_within = |a: &Self, b: &Self| a.0.iter().all(|(jwk, _)| b.0.iter().any(|(other, _)| jwk == other));
        is_within(self, other) && is_within(other, self)
    }
}

//! Makes JSON Web Tokens as an issuer does, with none of the library that the product checks them with.

use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use ring::rand::SystemRandom;
use ring::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING as ES256, ECDSA_P384_SHA384_FIXED_SIGNING as ES384, EcdsaKeyPair, KeyPair,
};
use serde_json::{Value, json};

/// One ES256 signing key.
pub struct Signer {
    id: String,
    key: EcdsaKeyPair,
}

impl Signer {
    pub fn new(id: &str) -> Self {
        Self::from_pkcs8(id, EcdsaKeyPair::generate_pkcs8(&ES256, &SystemRandom::new()).unwrap().as_ref())
    }

    /// It may be an ES384 key too, for use with [`Self::sign_under`].
    pub fn from_pkcs8(id: &str, der: &[u8]) -> Self {
        let read = |algorithm| EcdsaKeyPair::from_pkcs8(algorithm, der, &SystemRandom::new());
        Self { id: id.to_owned(), key: read(&ES256).or_else(|_| read(&ES384)).unwrap() }
    }

    /// The JWK Set that publishes these keys.
    pub fn jwks(signers: &[&Self]) -> Value {
        let jwk = |signer: &&Self| {
            let (x, y) = signer.key.public_key().as_ref()[1..].split_at(32);
            json!({"kty": "EC", "crv": "P-256", "use": "sig", "kid": signer.id, "x": encode(x), "y": encode(y)})
        };
        json!({"keys": Vec::from_iter(signers.iter().map(jwk))})
    }

    /// The claims of a token for the audience `tolmach` that lasts an hour.
    pub fn claims(issuer: &str, subject: &str) -> Value {
        json!({"iss": issuer, "sub": subject, "aud": "tolmach", "exp": Self::now() + 3600})
    }

    /// In Unix seconds.
    pub fn now() -> u64 {
        SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs()
    }

    pub fn sign(&self, claims: &Value) -> String {
        self.sign_under(&json!({"alg": "ES256", "typ": "JWT", "kid": self.id}), claims)
    }

    pub fn sign_under(&self, header: &Value, claims: &Value) -> String {
        Self::assemble(header, claims, |text| self.key.sign(&SystemRandom::new(), text).unwrap().as_ref().to_vec())
    }

    /// A token with whatever signature `sign` gives.
    pub fn assemble(header: &Value, claims: &Value, sign: impl FnOnce(&[u8]) -> Vec<u8>) -> String {
        let text = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
        format!("{text}.{}", encode(sign(text.as_bytes())))
    }

    /// A token's header and claims.
    pub fn read(token: &str) -> [Value; 2] {
        let part = |at| BASE64_URL_SAFE_NO_PAD.decode(token.split('.').nth(at).unwrap()).unwrap();
        [0, 1].map(|at| serde_json::from_slice(&part(at)).unwrap())
    }
}

fn encode(bytes: impl AsRef<[u8]>) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(bytes)
}

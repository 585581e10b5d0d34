//! A token as it was presented. Nothing in it is trusted yet: it only says which key to try.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jsonwebtoken::Algorithm;
use serde_json::Value;
use tolmach_filters::{Error, ErrorKind};

use super::crypto;

/// Entra ID's largest, with 200 groups, has about a third of this.
const LONGEST_TOKEN: usize = 32 << 10;

pub struct Token<'t> {
    pub text: &'t [u8],
    pub algorithm: Algorithm,
    pub key_id: Option<String>,
    pub issuer: String,
}

impl<'t> Token<'t> {
    /// `None` for what is not meant as a token, such as a placeholder.
    pub fn read(text: &'t [u8]) -> Option<Result<Self, Error>> {
        // How Base64 writes the start of a JSON object.
        let starts_as_json = text.starts_with(b"ey") || text.starts_with(b"ew");
        (starts_as_json && text.contains(&b'.')).then(|| Self::parse(text))
    }

    fn parse(text: &'t [u8]) -> Result<Self, Error> {
        if text.len() > LONGEST_TOKEN {
            return Err(refusal(format!("the token is longer than {LONGEST_TOKEN} bytes")));
        }
        let malformed = || refusal("the token is malformed: a JSON Web Token has a header, claims and a signature");
        let json = |part| serde_json::from_slice::<Value>(&BASE64_URL_SAFE_NO_PAD.decode(part).ok()?).ok();
        let [header, claims, _] = Vec::from_iter(text.splitn(4, |byte| *byte == b'.'))[..] else {
            return Err(malformed());
        };
        let (header, claims) = json(header).zip(json(claims)).ok_or_else(malformed)?;
        let name = header["alg"].as_str().unwrap_or("none");
        let algorithm = name.parse().ok().filter(|algorithm| crypto::is_supported(*algorithm)).ok_or_else(|| {
            refusal(format!(
                "the token's algorithm `{}` is not accepted: it needs a signature by RS256, RS384, RS512, PS256, \
                 PS384, PS512, ES256, ES384 or EdDSA",
                excerpt(name)
            ))
        })?;
        if header.get("crit").is_some() {
            return Err(refusal("the token's header demands an extension (`crit`) that this proxy does not know"));
        }
        let issuer = claims["iss"].as_str().ok_or_else(|| refusal("the token names no issuer in `iss`"))?;
        Ok(Self { text, algorithm, key_id: header["kid"].as_str().map(str::to_owned), issuer: issuer.to_owned() })
    }
}

pub fn refusal(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Authentication, message)
}

/// A token's text, fit for a message or a label.
pub fn excerpt(text: &str) -> String {
    let is_odd = |c: char| c.is_control() || (c.is_whitespace() && c != ' ');
    text.trim().chars().take(128).map(|c| if is_odd(c) { '_' } else { c }).collect()
}

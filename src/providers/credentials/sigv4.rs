//! AWS Signature Version 4.
//!
//! `aws_sigv4::http_request::sign` derives the signing key and rebuilds the header map on every call. This keeps the
//! key for a second and writes the canonical request once; a test holds the two to the same result.

use std::sync::Arc;
use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::sign::v4::generate_signing_key;
use http::header::{AUTHORIZATION, CONTENT_TYPE, HOST, InvalidHeaderValue};
use http::request::Parts;
use http::{HeaderName, HeaderValue};
use jiff::Timestamp;
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use ring::hmac;
use sha2::{Digest, Sha256};

use super::sensitive;

const ESCAPED_IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
pub const ESCAPED_IN_PATH: &AsciiSet = &ESCAPED_IN_QUERY.remove(b'/');
const X_AMZ_DATE: HeaderName = HeaderName::from_static("x-amz-date");
const X_AMZ_SECURITY_TOKEN: HeaderName = HeaderName::from_static("x-amz-security-token");

/// What a signature covers besides the request's head.
pub struct Scope<'a> {
    pub region: &'a str,
    pub service: &'static str,
    pub body_sha256: &'a [u8; 32],
}

pub struct Signer {
    credentials: Credentials,
    last: Mutex<Option<Arc<Stamp>>>,
}

/// What all the signatures of one second, region and service share.
struct Stamp {
    second: i64,
    region: String,
    service: &'static str,
    time: HeaderValue,
    /// Each up to the part that depends on the request.
    string_to_sign: String,
    authorization: String,
    key: hmac::Key,
}

impl Signer {
    pub fn new(credentials: Credentials) -> Self {
        Self { credentials, last: Mutex::default() }
    }

    pub fn secrets(&self) -> impl Iterator<Item = &str> {
        [self.credentials.access_key_id(), self.credentials.secret_access_key()]
            .into_iter()
            .chain(self.credentials.session_token())
    }

    pub fn sign(&self, request: &mut Parts, scope: &Scope, now: SystemTime) -> Result<(), InvalidHeaderValue> {
        let stamp = self.stamp(scope, now)?;
        request.headers.insert(X_AMZ_DATE, stamp.time.clone());
        if let Some(token) = self.credentials.session_token() {
            request.headers.insert(X_AMZ_SECURITY_TOKEN, sensitive(token)?);
        }

        let (signed_headers, request_hash) = hash_canonical_request(request, scope.body_sha256);
        let mut signing = hmac::Context::with_key(&stamp.key);
        signing.update(stamp.string_to_sign.as_bytes());
        signing.update(&request_hash);
        let signature = hex_of(signing.sign().as_ref());
        let signature = str::from_utf8(&signature).unwrap_or_default();
        let authorization = [&stamp.authorization, &signed_headers, ", Signature=", signature].concat();
        request.headers.insert(AUTHORIZATION, sensitive(&authorization)?);
        Ok(())
    }

    fn stamp(&self, scope: &Scope, now: SystemTime) -> Result<Arc<Stamp>, InvalidHeaderValue> {
        let Scope { region, service, .. } = *scope;
        let timestamp = Timestamp::try_from(now).unwrap_or_default();
        let second = timestamp.as_second();
        let mut last = self.last.lock();
        if let Some(stamp) =
            last.as_ref().filter(|it| (it.second, &*it.region, it.service) == (second, region, service))
        {
            return Ok(stamp.clone());
        }
        let time = timestamp.strftime("%Y%m%dT%H%M%SZ").to_string();
        let credential_scope = format!("{}/{region}/{service}/aws4_request", &time[..8]);
        let (id, secret) = (self.credentials.access_key_id(), self.credentials.secret_access_key());
        let stamp = Stamp {
            second,
            region: region.to_owned(),
            service,
            time: HeaderValue::try_from(&time)?,
            string_to_sign: format!("AWS4-HMAC-SHA256\n{time}\n{credential_scope}\n"),
            authorization: format!("AWS4-HMAC-SHA256 Credential={id}/{credential_scope}, SignedHeaders="),
            key: hmac::Key::new(hmac::HMAC_SHA256, generate_signing_key(secret, now, region, service).as_ref()),
        };
        Ok(last.insert(stamp.into()).clone())
    }
}

fn hex_of(sha256: &[u8]) -> [u8; 64] {
    let mut digits = [0; 64];
    // It fails only for another length.
    let _ = hex::encode_to_slice(sha256, &mut digits);
    digits
}

/// The names of the signed headers, and the hash. Only the headers that AWS acts on are signed, so that a proxy on the
/// way may touch the others.
fn hash_canonical_request(request: &Parts, body_sha256: &[u8; 32]) -> (String, [u8; 64]) {
    let is_signed = |name: &HeaderName| name == HOST || name == CONTENT_TYPE || name.as_str().starts_with("x-amz");
    let mut headers: Vec<_> = request.headers.iter().filter(|(name, _)| is_signed(name)).collect();
    headers.sort_unstable_by_key(|(name, _)| name.as_str());

    let mut text = Vec::with_capacity(512);
    text.extend_from_slice(request.method.as_str().as_bytes());
    text.push(b'\n');
    // The path is encoded already, and is signed encoded a second time.
    percent_encode(request.uri.path().as_bytes(), ESCAPED_IN_PATH).for_each(|s| text.extend_from_slice(s.as_bytes()));
    text.push(b'\n');
    text.extend_from_slice(request.uri.query().map(canonical_query).unwrap_or_default().as_bytes());
    text.push(b'\n');
    for (name, value) in &headers {
        text.extend_from_slice(name.as_str().as_bytes());
        text.push(b':');
        for (index, word) in value.as_bytes().split(|byte| *byte == b' ').filter(|word| !word.is_empty()).enumerate() {
            text.extend((index > 0).then_some(b' '));
            text.extend_from_slice(word);
        }
        text.push(b'\n');
    }
    let names = headers.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>().join(";");
    for part in [b"\n", names.as_bytes(), b"\n", &hex_of(body_sha256)] {
        text.extend_from_slice(part);
    }
    (names, hex_of(&Sha256::digest(text)))
}

fn canonical_query(query: &str) -> String {
    let encode = |text: &str| percent_encode(text.as_bytes(), ESCAPED_IN_QUERY).to_string();
    let mut pairs: Vec<_> =
        url::form_urlencoded::parse(query.as_bytes()).map(|(name, value)| [encode(&name), encode(&value)]).collect();
    pairs.sort_unstable();
    pairs.iter().map(|pair| pair.join("=")).collect::<Vec<_>>().join("&")
}

#[cfg(test)]
mod tests {
    use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
    use aws_sigv4::sign::v4::SigningParams;

    use super::*;

    const HOST_NAME: &str = "bedrock-runtime.us-east-1.amazonaws.com";

    fn at(time: &str) -> SystemTime {
        time.parse::<Timestamp>().unwrap().try_into().unwrap()
    }

    fn authorization(signer: &Signer, path: &str, headers: &[(&str, &str)], region: &str, time: &str) -> String {
        let request = http::Request::post(path).header("host", HOST_NAME).header("user-agent", "unsigned");
        let request = headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let (mut parts, ()) = request.body(()).unwrap().into_parts();
        let scope = Scope { region, service: "bedrock", body_sha256: &Sha256::digest("{}").into() };
        signer.sign(&mut parts, &scope, at(time)).unwrap();
        parts.headers[AUTHORIZATION].to_str().unwrap().to_owned()
    }

    #[test]
    fn matches_a_signature_computed_with_botocore() {
        let signer = Signer::new(Credentials::new("AKIDEXAMPLE", "secret", None, None, "test"));
        let (path, headers) = ("/model/us.amazon.nova-pro-v1%3A0/invoke", [("content-type", "application/json")]);
        assert_eq!(
            authorization(&signer, path, &headers, "us-east-1", "2026-01-01T00:00:00Z"),
            "AWS4-HMAC-SHA256 Credential=AKIDEXAMPLE/20260101/us-east-1/bedrock/aws4_request, \
             SignedHeaders=content-type;host;x-amz-date, \
             Signature=a475b40d2350d7335bcf172228276472fe5d93514b9b332379fff6d19c6aad08"
        );
    }

    #[test]
    fn matches_the_sdk_as_path_day_and_region_change() {
        let credentials = Credentials::new("AKID", "secret", Some("session/token+=".to_owned()), None, "test");
        let (signer, identity) = (Signer::new(credentials.clone()), credentials.into());
        let headers = [("x-amzn-bedrock-request-metadata", r#" {"a":  "b   c"} "#), ("content-type", "text/plain")];
        for (path, region, time) in [
            ("/model/arn%3Aaws%3Abedrock%3A%3A1%3Aprofile%2Fa_b~c/converse", "us-east-1", "2026-03-01T23:59:59Z"),
            ("/model/a-v1:0/invoke", "us-east-1", "2026-03-02T00:00:00Z"),
            ("/openai/v1/responses?b=2&a=x%20y&a-b=%2F&c", "us-east-2", "2026-03-02T00:00:01Z"),
        ] {
            let parameters = SigningParams::builder().identity(&identity).region(region).name("bedrock");
            let parameters = parameters.time(at(time)).settings(SigningSettings::default()).build().unwrap().into();
            let url = format!("https://{HOST_NAME}{path}");
            let request = SignableRequest::new("POST", url, headers.into_iter(), SignableBody::Bytes(b"{}")).unwrap();
            let (by_sdk, _) = sign(request, &parameters).unwrap().into_parts();
            let (_, expected) = by_sdk.headers().find(|(name, _)| *name == "authorization").unwrap();
            assert_eq!(authorization(&signer, path, &headers, region, time), expected);
        }
    }
}

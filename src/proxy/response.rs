//! What goes to the client, and the headers that we add to it.

use http::header::{CACHE_CONTROL, CONTENT_LENGTH, CONTENT_TYPE, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Response, response::Parts};
use tolmach_filters::Protocol;

use crate::accounting::store::Pending;
use crate::attempts::Provenance;

const ACCEL_BUFFERING: HeaderName = HeaderName::from_static("x-accel-buffering");
const PROVIDER: HeaderName = HeaderName::from_static("x-tolmach-provider");
const MODEL: HeaderName = HeaderName::from_static("x-tolmach-model");
const ATTEMPTS: HeaderName = HeaderName::from_static("x-tolmach-attempts");
const DEGRADATION: HeaderName = HeaderName::from_static("x-tolmach-degradation");
const AMZN_REQUEST_ID: HeaderName = HeaderName::from_static("x-amzn-requestid");
const REQUEST_ID: HeaderName = HeaderName::from_static("request-id");
const X_REQUEST_ID: HeaderName = HeaderName::from_static("x-request-id");

/// A piece of a reply.
pub struct Output {
    pub head: Option<Parts>,
    pub body: Vec<u8>,
    pub is_last: bool,
    /// The store is still taking what the client may refer to once it has these bytes.
    pub storing: Option<Pending<()>>,
}

impl From<Response<Vec<u8>>> for Output {
    fn from(response: Response<Vec<u8>>) -> Self {
        let (mut head, body) = response.into_parts();
        head.headers.insert(CONTENT_LENGTH, body.len().into());
        Self { head: Some(head), body, is_last: true, storing: None }
    }
}

pub fn ok(content_type: &'static str, body: Vec<u8>) -> Response<Vec<u8>> {
    let mut response = Response::new(body);
    response.headers_mut().reserve(12);
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub fn no_content() -> Response<Vec<u8>> {
    let mut response = Response::new(Vec::new());
    *response.status_mut() = http::StatusCode::NO_CONTENT;
    response
}

/// For a reply whose length is not known, and that nothing on the way should hold back.
pub fn mark_as_stream(headers: &mut HeaderMap, is_chunked: bool) {
    headers.insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    headers.insert(ACCEL_BUFFERING, HeaderValue::from_static("no"));
    if is_chunked {
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
}

/// The provider's id for a call, from its reply's headers.
pub fn request_id(headers: &HeaderMap) -> Option<HeaderValue> {
    [AMZN_REQUEST_ID, REQUEST_ID, X_REQUEST_ID].iter().find_map(|name| headers.get(name)).cloned()
}

/// Names who answered, and what was lost on the way.
pub fn describe(headers: &mut HeaderMap, protocol: Protocol, attempt: &Provenance) {
    let (provider, model) = (attempt.destination.provider.name(), attempt.destination.target.id());
    let degradations = (!attempt.degradations.is_empty()).then(|| attempt.degradations.to_string());
    for (name, text) in [(PROVIDER, Some(provider)), (MODEL, Some(model)), (DEGRADATION, degradations.as_deref())] {
        if let Some(value) = text.and_then(|text| HeaderValue::from_str(text).ok()) {
            headers.insert(name, value);
        }
    }
    headers.insert(ATTEMPTS, attempt.number.into());
    if let Some(id) = &attempt.request_id {
        // Under the name that the client's SDK reads.
        let name = match protocol {
            Protocol::Messages => REQUEST_ID,
            Protocol::Converse | Protocol::Invoke => AMZN_REQUEST_ID,
            _ => X_REQUEST_ID,
        };
        headers.insert(name, id.clone());
    }
}

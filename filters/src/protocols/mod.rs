//! The wire protocols. Each folder has the same files: `read_request`, `write_request`,
//! `read_reply`, `write_reply` and `error`, less those for a side on which it never appears.

mod aws_error;
pub(crate) mod cache_control;
pub(crate) mod chat;
mod citations;
pub(crate) mod converse;
mod error_members;
pub(crate) mod gemini;
pub(crate) mod invoke;
pub(crate) mod messages;
pub(crate) mod openai;
mod reply;
pub(crate) mod responses;
mod search_options;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Response, StatusCode};

use self::reply::named_event;
pub(crate) use self::reply::{Opening, Patch, ReplyReader, ReplyStyle, ReplyWriter, relay_json};
use crate::conversation::Request;
use crate::{Api, Error, ErrorKind, Protocol, Target};

/// A request's members, but for those of `write_prompt`.
pub(crate) fn write_settings(request: &Request<'_>, target: &Target, out: &mut Vec<u8>) {
    match target.api() {
        Api::Invoke | Api::Messages => messages::write_settings(request, target, out),
        Api::Converse => converse::write_settings(request, target, out),
        Api::Gemini => gemini::write_settings(request, target, out),
        Api::Responses => responses::write_settings(request, target, out),
        Api::Chat => chat::write_settings(request, target, out),
    }
}

/// The members that hold the conversation and its tools.
pub(crate) fn write_prompt(request: &Request<'_>, target: &Target, out: &mut Vec<u8>) {
    match target.api() {
        Api::Invoke | Api::Messages => messages::write_prompt(request, target, out),
        Api::Converse => converse::write_prompt(request, target, out),
        Api::Gemini => gemini::write_prompt(request, target, out),
        Api::Responses => responses::write_prompt(request, target, out),
        Api::Chat => chat::write_prompt(request, target, out),
    }
}

pub(crate) fn reply_reader(api: Api) -> Box<dyn ReplyReader> {
    match api {
        Api::Invoke | Api::Messages => Box::<messages::Reader>::default(),
        Api::Converse => Box::<converse::Reader>::default(),
        Api::Gemini => Box::<gemini::Reader>::default(),
        Api::Responses => Box::<responses::Reader>::default(),
        Api::Chat => Box::<chat::Reader>::default(),
    }
}

pub(crate) fn reply_writer(protocol: Protocol, style: ReplyStyle) -> Box<dyn ReplyWriter> {
    match protocol {
        Protocol::Chat => Box::new(chat::Writer::new(style)),
        Protocol::Messages => Box::<messages::Writer>::default(),
        Protocol::Responses => Box::new(responses::Writer::new(style)),
        Protocol::Gemini => Box::new(gemini::Writer::new(style)),
        Protocol::Converse => Box::<converse::Writer>::default(),
        Protocol::Invoke => Box::<invoke::Writer>::default(),
    }
}

pub(crate) fn write_error(protocol: Protocol, error: &Error, out: &mut Vec<u8>) {
    match protocol {
        Protocol::Chat | Protocol::Responses => openai::write_error(error, out),
        Protocol::Messages => messages::write_error(error, out),
        Protocol::Gemini => gemini::write_error(error, out),
        Protocol::Converse | Protocol::Invoke => aws_error::write_error(error, out),
    }
}

impl Error {
    /// The whole HTTP response, in the client's shape.
    pub fn response(&self, protocol: Protocol) -> Response<Vec<u8>> {
        let mut response = Response::new(Vec::new());
        write_error(protocol, self, response.body_mut());
        let model_is_overloaded = self.kind() == ErrorKind::Overloaded && self.provider_said().is_some();
        let status = if protocol == Protocol::Messages && model_is_overloaded { 529 } else { self.status() };
        *response.status_mut() = StatusCode::from_u16(status).unwrap_or(StatusCode::BAD_GATEWAY);

        let headers = response.headers_mut();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        if protocol.is_bedrock() {
            headers.insert("x-amzn-errortype", HeaderValue::from_static(aws_error::error_type(self)));
        }
        // Codex gives up on a 429 that names no delay.
        let needs_delay = protocol == Protocol::Responses && self.kind() == ErrorKind::RateLimited;
        if let Some(seconds) = self.retry_seconds().or(needs_delay.then_some(1)) {
            headers.insert(RETRY_AFTER, seconds.into());
        }
        if !self.is_retryable() && (status == 429 || status >= 500) {
            headers.insert("x-should-retry", HeaderValue::from_static("false"));
        }
        response
    }
}

//! A request as it reached the stand-in.

use bytes::Bytes;
use http::request::Parts;
use http::{HeaderMap, Version};
use serde_json::Value;

use crate::{Form, Signed};

#[derive(Clone, Debug)]
pub struct Seen {
    pub form: Form,
    /// As on the wire, with any query.
    pub path: String,
    pub version: Version,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Who signed it, if it has a SigV4 signature and that is right.
    pub signed: Option<Signed>,
    /// Which connection it came on, counted from zero.
    pub connection: usize,
}

impl Seen {
    pub(super) fn new(head: Parts, body: Bytes, signed: Option<Signed>, connection: usize) -> Self {
        let path = head.uri.path_and_query().map_or("", |path| path.as_str()).to_owned();
        Self {
            form: Form::of_path(&path),
            path,
            version: head.version,
            headers: head.headers,
            body,
            signed,
            connection,
        }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap()
    }

    /// The number that follows `label` in the body: how a stand-in tells concurrent requests apart.
    pub fn number_after(&self, label: &str) -> u64 {
        let rest = self.text().split_once(label).unwrap_or_else(|| panic!("no {label:?} in {}", self.text())).1;
        rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap()
    }

    /// Whether it asks for a stream. The body is searched rather than parsed, which keeps large requests cheap.
    pub fn streams(&self) -> bool {
        match self.form {
            Form::Invoke | Form::Converse => self.path.ends_with("-stream"),
            Form::Gemini => self.path.contains(":streamGenerateContent"),
            Form::Responses | Form::Chat | Form::Messages => self.text().contains(r#""stream":true"#),
        }
    }
}

//! A capture's file. Every later release must read what this one writes, so fields are only ever added.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

pub const VERSION: u32 = 1;
/// Stands where a credential was, or might have been.
pub const REDACTED: &str = "[redacted]";

#[derive(Serialize, Deserialize)]
pub struct Capture {
    /// The format's version.
    pub tolmach_capture: u32,
    /// Of the Tolmach that wrote it.
    pub release: String,
    pub id: String,
    pub time: String,
    pub outcome: String,
    /// The name of the client's key.
    pub key: Option<String>,
    pub request: Request,
    /// The last target that the request was translated for, even if nothing was sent there.
    pub target: Option<Target>,
    #[serde(default)]
    pub context: Context,
    pub calls: Vec<Call>,
    /// What the client got.
    pub reply: Option<Reply>,
}

#[derive(Serialize, Deserialize)]
pub struct Request {
    pub method: String,
    pub path: String,
    pub headers: Headers,
    pub body: Body,
}

/// What translation used beside the request.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Context {
    /// The stored turns that `previous_response_id` stood for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub history: Option<Body>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub recalled: BTreeMap<String, Body>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub media: Vec<Media>,
}

#[derive(Serialize, Deserialize)]
pub struct Media {
    pub url: String,
    pub content_type: Option<String>,
    pub body: Body,
}

/// Enough of a provider to translate for it on a machine that lacks its config.
#[derive(Serialize, Deserialize)]
pub struct Target {
    /// `provider/model`.
    pub name: String,
    /// `None` for the built-in model.
    pub kind: Option<String>,
    pub address: String,
    pub region: Option<String>,
    pub server: Option<String>,
    /// The provider's own `api` setting.
    pub api: Option<String>,
}

/// One request to a provider.
#[derive(Serialize, Deserialize)]
pub struct Call {
    /// From 1. An attempt at embeddings can take many calls.
    pub attempt: u32,
    pub target: Target,
    /// It follows the target's address.
    pub path: String,
    pub headers: Headers,
    pub body: Body,
    /// `None` if no header came.
    pub reply: Option<Reply>,
}

#[derive(Serialize, Deserialize)]
pub struct Reply {
    pub status: u16,
    pub headers: Headers,
    pub body: Body,
}

/// Each as `name: value`.
#[derive(Serialize, Deserialize)]
pub struct Headers(pub Vec<String>);

#[derive(Serialize, Deserialize)]
pub struct Body {
    #[serde(flatten)]
    content: Content,
    /// Its end is missing, as there was no room for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub cut: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Content {
    Text(String),
    Base64(String),
}

impl Capture {
    pub fn parse(text: &str) -> Result<Self, String> {
        #[derive(Deserialize)]
        struct Version {
            tolmach_capture: u32,
        }
        let malformed = |error| format!("this is not a whole capture: {error}");
        let version = serde_json::from_str::<Version>(text).map_err(malformed)?.tolmach_capture;
        if version > VERSION {
            return Err(format!("this capture is in format {version}, which needs a later release of Tolmach"));
        }
        serde_json::from_str(text).map_err(malformed)
    }
}

impl Headers {
    /// Those whose value was kept.
    pub fn to_map(&self) -> HeaderMap {
        let parse = |line: &String| {
            let (name, value) = line.split_once(": ").filter(|(_, value)| *value != REDACTED)?;
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(value).ok()?))
        };
        self.0.iter().filter_map(parse).collect()
    }
}

impl Body {
    pub fn new(bytes: Vec<u8>, cut: bool) -> Self {
        let content = match String::from_utf8(bytes) {
            Ok(text) => Content::Text(text),
            Err(binary) => Content::Base64(BASE64_STANDARD.encode(binary.as_bytes())),
        };
        Self { content, cut }
    }

    /// Fails unless it is whole.
    pub fn bytes(&self) -> Result<Vec<u8>, String> {
        match &self.content {
            _ if self.cut => Err("the capture holds only the start of a body, as there was no room for it".to_owned()),
            Content::Text(text) => Ok(text.clone().into_bytes()),
            Content::Base64(text) => {
                BASE64_STANDARD.decode(text).map_err(|error| format!("a body is damaged: {error}"))
            }
        }
    }
}

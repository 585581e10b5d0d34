//! The path and the headers that go with a translated body.

use std::borrow::Cow;

use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderName, HeaderValue};
use percent_encoding::{AsciiSet, utf8_percent_encode};

use crate::conversation::Request;
use crate::encoding::SEGMENT;
use crate::json::{Text, WriteJson};
use crate::{Api, Error, Host, Target};

/// Vertex's Claude ids have an `@`.
const GOOGLE_SEGMENT: &AsciiSet = &SEGMENT.remove(b'@');

/// A POST for the caller to address, authorise and send.
#[derive(Clone, Debug)]
pub struct UpstreamRequest {
    /// The path and any query, to append to the service's base URL. For an OpenAI-style server
    /// that base ends in `/v1`; for Vertex, in `/v1/projects/{project}/locations/{location}`.
    pub path: String,
    /// The headers that the protocol needs: no host, length or credentials.
    pub headers: Vec<(HeaderName, HeaderValue)>,
    /// The JSON body.
    pub body: Vec<u8>,
}

impl UpstreamRequest {
    pub(crate) fn json(path: String, body: Vec<u8>) -> Self {
        Self { path, headers: vec![(CONTENT_TYPE, HeaderValue::from_static("application/json"))], body }
    }

    /// Adds the headers that `request` needs at `target`.
    pub(crate) fn with_headers(mut self, request: &Request<'_>, target: &Target) -> Result<Self, Error> {
        match target.api() {
            Api::Invoke => self.add_invoke_headers(request)?,
            Api::Messages => {
                if target.host() != Host::Vertex {
                    let own_version = request.api_version.filter(|_| target.host() != Host::Mantle);
                    self.add("anthropic-version", Some(own_version.unwrap_or("2023-06-01")))?;
                }
                self.add("anthropic-beta", Some(request.betas.join(",")).filter(|betas| !betas.is_empty()))?;
            }
            _ => {}
        }
        if let Some(name) = &target.rules().service_tier_header {
            self.add(name, request.service_tier.as_ref().map(Text::as_str))?;
        }
        self.headers.extend(request.headers.iter().map(|(name, value)| ((*name).clone(), (*value).clone())));
        if request.stream && target.host() != Host::Bedrock {
            self.headers.push((ACCEPT, HeaderValue::from_static("text/event-stream")));
        }
        Ok(self)
    }

    fn add_invoke_headers(&mut self, request: &Request<'_>) -> Result<(), Error> {
        let options = &request.bedrock;
        if let Some((id, version)) = &options.guardrail {
            self.add_guardrail(&id.decode(), &version.decode())?;
        }
        self.add("x-amzn-bedrock-trace", options.trace.map(str::to_ascii_uppercase))?;
        self.add("x-amzn-bedrock-performanceconfig-latency", options.latency)?;
        let metadata = || {
            Vec::written(|out| {
                out.object(|out| options.metadata.iter().for_each(|(key, value)| out.key(key).text(value)))
            })
        };
        self.add("x-amzn-bedrock-request-metadata", (!options.metadata.is_empty()).then(metadata))
    }

    /// For InvokeModel.
    pub(crate) fn add_guardrail(&mut self, id: &str, version: &str) -> Result<(), Error> {
        self.add("x-amzn-bedrock-guardrailidentifier", Some(id))?;
        self.add("x-amzn-bedrock-guardrailversion", Some(version))
    }

    fn add(&mut self, name: &str, value: Option<impl AsRef<str>>) -> Result<(), Error> {
        let Some(value) = value else { return Ok(()) };
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::from_str(value.as_ref()).ok());
        let header =
            header.ok_or_else(|| Error::invalid(format!("the value for {name} cannot be sent in a header")))?;
        self.headers.push(header);
        Ok(())
    }
}

pub(crate) fn generation_path(target: &Target, stream: bool) -> Result<String, Error> {
    let pick = |whole, streamed| if stream { streamed } else { whole };
    match (target.api(), target.host()) {
        (Api::Invoke, _) => bedrock_path(target.id(), pick("invoke", "invoke-with-response-stream")),
        (Api::Converse, _) => bedrock_path(target.id(), pick("converse", "converse-stream")),
        (Api::Gemini, _) => {
            Ok(google_path(target, target.id(), pick("generateContent", "streamGenerateContent?alt=sse")))
        }
        (Api::Messages, Host::Vertex) => Ok(google_path(target, target.id(), pick("rawPredict", "streamRawPredict"))),
        (Api::Messages, _) => Ok(versioned_path(target, "/messages")),
        (Api::Responses, _) => Ok(versioned_path(target, "/responses")),
        (Api::Chat, _) => Ok(versioned_path(target, "/chat/completions")),
    }
}

pub(crate) fn versioned_path(target: &Target, operation: &str) -> String {
    let prefix = match target.host() {
        Host::Mantle => &target.rules().mantle_path,
        Host::OpenAiChat | Host::OpenAiResponses => "",
        _ => "/v1",
    };
    [prefix, operation].concat()
}

pub(crate) fn bedrock_path(id: &str, operation: &str) -> Result<String, Error> {
    // The one kind of segment that a server resolves even when it is encoded.
    if matches!(id, "" | "." | "..") {
        return Err(Error::invalid("this is not a model id").located("model"));
    }
    Ok(["/model/", &Cow::from(utf8_percent_encode(id, SEGMENT)), "/", operation].concat())
}

pub(crate) fn google_path(target: &Target, id: &str, verb: &str) -> String {
    let parent = match (target.host(), target.api()) {
        (Host::Vertex, Api::Messages) => "/publishers/anthropic",
        (Host::Vertex, _) => "/publishers/google",
        _ => "/v1beta",
    };
    let id = Cow::from(utf8_percent_encode(id.trim_start_matches("models/"), GOOGLE_SEGMENT));
    [parent, "/models/", &id, ":", verb].concat()
}

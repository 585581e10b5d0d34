//! What a client's URL asks for.

use std::str::FromStr;

use http::{HeaderMap, Method};
use percent_encoding::percent_decode_str;

use crate::{Error, ErrorKind, Protocol, StoredCall, Task, deployment_path};

const SERVED: &str = "POST /v1/chat/completions, /v1/responses, /v1/messages, /v1/messages/count_tokens and /v1/embeddings; \
     POST /v1/responses/input_tokens and /compact; GET and DELETE /v1/responses/{id}; GET /v1/responses/{id}/input_items; \
     POST /v1beta/models/{model}:generateContent, :streamGenerateContent and :countTokens; \
     POST /model/{model}/converse, /converse-stream, /invoke, /invoke-with-response-stream and /count-tokens; GET /v1/models; \
     and embedContent, completions, images, audio, moderations and rerank";

/// What a base URL may put before an endpoint's path: a version, or on Azure a vendor.
const ROOTS: [&str; 6] = ["", "v1", "v1beta", "v1alpha", "openai", "anthropic"];

/// The kind of work that a request asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operation {
    /// Generate a reply.
    Generate,
    /// Count a prompt's tokens.
    CountTokens,
    /// Embed texts.
    Embed,
    /// List models, or show one.
    ListModels,
    /// Get or delete a stored response, or list its input; see [`Endpoint::stored`].
    StoredResponse,
    /// One of OpenAI's other endpoints.
    Task(Task),
}

/// A client protocol and an operation.
#[derive(Clone, Debug)]
pub struct Endpoint {
    /// The protocol of the request, and of its reply.
    pub protocol: Protocol,
    /// What is asked.
    pub operation: Operation,
    /// The model that the URL names, if it does.
    pub model: Option<String>,
    /// The stored response that the URL names, if it does.
    pub stored: Option<Box<StoredCall>>,
    /// The reply is a summary of the conversation.
    pub(crate) compacts: bool,
    /// Gemini and Bedrock ask for a stream in the URL.
    pub(crate) stream: bool,
    /// Without `alt=sse`, Gemini streams one JSON array.
    pub(crate) json_array: bool,
    /// Codex asks for a model catalogue of its own.
    pub(crate) for_codex: bool,
}

impl Endpoint {
    /// A protocol's endpoint for generating.
    pub fn generate(protocol: Protocol) -> Self {
        Self {
            protocol,
            operation: Operation::Generate,
            model: None,
            stored: None,
            compacts: false,
            stream: false,
            json_array: false,
            for_codex: false,
        }
    }

    /// Recognises a request line, or gives a 404 or a 405. Base URLs get typed in many ways, so
    /// letter case, extra slashes and a missing or doubled version make no difference.
    pub fn of(method: &Method, path_and_query: &str, headers: &HeaderMap) -> Result<Self, Error> {
        let (path, query) = path_and_query.split_once('?').unwrap_or((path_and_query, ""));
        let mut rest = path.trim_matches('/');
        while let Some((first, after)) = rest.split_once('/')
            && ROOTS.iter().any(|root| root.eq_ignore_ascii_case(first))
        {
            rest = after;
        }
        let recognise = |rest: &str| Self::recognise(rest, || Protocol::guess(path, headers));
        let Some(mut endpoint) = recognise(rest).or_else(|| Self::behind_deployment(rest, recognise)) else {
            let rest = deployment_path::readings(rest).next().map_or(rest, |(_, tail)| tail);
            if let Some(call) = StoredCall::of(method, rest, query)? {
                let (operation, stored) = (Operation::StoredResponse, Some(Box::new(call)));
                return Ok(Self { operation, stored, ..Self::generate(Protocol::Responses) });
            }
            return Err(Error::new(
                ErrorKind::NotFound,
                format!("there is no {method} {:.200} here. We serve {SERVED}", quotable(path)),
            ));
        };
        let allowed = if endpoint.operation == Operation::ListModels { Method::GET } else { Method::POST };
        if method != allowed {
            return Err(
                Error::invalid(format!("{:.200} takes {allowed}, not {method}", quotable(path))).with_status(405)
            );
        }
        let is_gemini_stream = endpoint.stream && endpoint.protocol == Protocol::Gemini;
        endpoint.json_array = is_gemini_stream && !query.split('&').any(|pair| pair.eq_ignore_ascii_case("alt=sse"));
        endpoint.for_codex = query.split('&').any(|pair| pair.starts_with("client_version="));
        Ok(endpoint)
    }

    /// Any endpoint may follow the name of an Azure deployment, which is then the model.
    fn behind_deployment(path: &str, recognise: impl Fn(&str) -> Option<Self>) -> Option<Self> {
        let (name, mut endpoint) = deployment_path::readings(path).find_map(|(name, tail)| {
            // A tail that names a model of its own is still a part of the name, as in `accounts/a/models/b`.
            Some((name, recognise(tail).filter(|found| found.model.is_none())?))
        })?;
        if endpoint.operation != Operation::ListModels {
            endpoint.model = Some(percent_decode_str(name).decode_utf8().ok()?.into_owned());
        }
        Some(endpoint)
    }

    fn recognise(path: &str, guess: impl Fn() -> Protocol) -> Option<Self> {
        let endpoint = |protocol, operation| Self { operation, ..Self::generate(protocol) };
        for (known, protocol, operation) in [
            ("chat/completions", Protocol::Chat, Operation::Generate),
            ("messages", Protocol::Messages, Operation::Generate),
            ("responses", Protocol::Responses, Operation::Generate),
            ("responses/input_tokens", Protocol::Responses, Operation::CountTokens),
            ("messages/count_tokens", Protocol::Messages, Operation::CountTokens),
            ("embeddings", Protocol::Chat, Operation::Embed),
        ] {
            if path.eq_ignore_ascii_case(known) {
                return Some(endpoint(protocol, operation));
            }
        }
        if path.eq_ignore_ascii_case("responses/compact") {
            return Some(Self { compacts: true, ..Self::generate(Protocol::Responses) });
        }
        if let Some(task) = Task::at(path) {
            return Some(endpoint(Protocol::Chat, Operation::Task(task)));
        }
        let (first, model) = path.split_once('/').unwrap_or((path, ""));
        if first.eq_ignore_ascii_case("model") {
            return Self::on_bedrock(model);
        }
        let model = percent_decode_str(model).decode_utf8().ok().filter(|_| first.eq_ignore_ascii_case("models"))?;
        // A model's name may itself hold a colon or a slash.
        let (name, verb) = model.rsplit_once(':').unwrap_or((&model, ""));
        let (operation, stream) = match verb.to_ascii_lowercase().as_str() {
            "generatecontent" => (Operation::Generate, false),
            "streamgeneratecontent" => (Operation::Generate, true),
            "counttokens" => (Operation::CountTokens, false),
            "embedcontent" | "batchembedcontents" => (Operation::Embed, false),
            "predict" | "predictlongrunning" | "batchgeneratecontent" => {
                return None;
            }
            _ => {
                return Some(Self {
                    model: (!model.is_empty()).then(|| model.to_string()),
                    ..endpoint(guess(), Operation::ListModels)
                });
            }
        };
        Some(Self { model: Some(name.to_owned()), stream, ..endpoint(Protocol::Gemini, operation) })
    }

    /// `path` is a model's id and a verb. Not every client encodes the slashes of an ARN.
    fn on_bedrock(path: &str) -> Option<Self> {
        let (model, verb) = path.rsplit_once('/')?;
        let (protocol, operation, stream) = match verb.to_ascii_lowercase().as_str() {
            "converse" => (Protocol::Converse, Operation::Generate, false),
            "converse-stream" => (Protocol::Converse, Operation::Generate, true),
            "invoke" => (Protocol::Invoke, Operation::Generate, false),
            "invoke-with-response-stream" => (Protocol::Invoke, Operation::Generate, true),
            "count-tokens" => (Protocol::Converse, Operation::CountTokens, false),
            _ => return None,
        };
        let model = percent_decode_str(model).decode_utf8().ok()?.into_owned();
        Some(Self { model: Some(model), operation, stream, ..Self::generate(protocol) })
    }
}

/// A base URL may hold `/key/KEY`, and one that is put together wrongly has it in the middle.
fn quotable(path: &str) -> String {
    const BEFORE_KEY: &str = "/key/";
    match path.to_ascii_lowercase().find(BEFORE_KEY) {
        Some(at) => format!("{}...", &path[..at + BEFORE_KEY.len()]),
        None => path.to_owned(),
    }
}

impl FromStr for Protocol {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.into_iter().find(|protocol| protocol.name().eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| {
            Error::invalid(format!("{name:?} is not one of chat, messages, responses, gemini, converse and invoke"))
        })
    }
}

//! What the providers put on the wire, in each of the six upstream forms.

mod answer;
mod chat;
mod converse;
mod errors;
mod framing;
mod gemini;
mod messages;
mod responses;
pub(crate) mod side;

pub use answer::{Answer, Call, Tokens};

use bytes::Bytes;
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    Invoke,
    Converse,
    Gemini,
    Responses,
    Chat,
    Messages,
}

impl Form {
    pub const ALL: [Self; 6] =
        [Self::Invoke, Self::Converse, Self::Gemini, Self::Responses, Self::Chat, Self::Messages];

    /// The model name that `Launch::upstream` routes to this form.
    pub fn route(self) -> &'static str {
        self.names().0
    }

    pub fn provider(self) -> &'static str {
        self.names().1
    }

    pub fn model(self) -> &'static str {
        self.names().2
    }

    /// `provider/model`, with the provider's name ending in `suffix`.
    pub fn target(self, suffix: &str) -> String {
        format!("{}{suffix}/{}", self.provider(), self.model())
    }

    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Invoke => ("to-invoke", "aws", "us.anthropic.claude-sonnet-4-5-20250929-v1:0"),
            Self::Converse => ("to-converse", "aws", "us.amazon.nova-pro-v1:0"),
            Self::Gemini => ("to-gemini", "google", "gemini-3-flash-preview"),
            Self::Responses => ("to-responses", "mantle", "openai.gpt-5.5"),
            Self::Chat => ("to-chat", "openai", "gpt-4o"),
            Self::Messages => ("to-messages", "anthropic", "claude-sonnet-4-5"),
        }
    }

    pub(crate) fn of_path(path: &str) -> Self {
        match path {
            _ if path.starts_with("/model/") && path.contains("/converse") => Self::Converse,
            _ if path.starts_with("/model/") => Self::Invoke,
            _ if path.contains("/v1/messages") || path.contains("/publishers/anthropic/") => Self::Messages,
            _ if path.contains("/models/") => Self::Gemini,
            _ if path.contains("/responses") => Self::Responses,
            _ => Self::Chat,
        }
    }

    /// Whether it is one of Bedrock's own APIs, whose streams are AWS event streams.
    pub fn is_bedrock(self) -> bool {
        matches!(self, Self::Invoke | Self::Converse)
    }

    /// The counts that this form can carry: Gemini has none for cache writes.
    pub fn reported(self, tokens: Tokens) -> Tokens {
        if self == Self::Gemini { Tokens { cache_write: 0, ..tokens } } else { tokens }
    }

    pub fn whole(self, answer: &Answer) -> Bytes {
        let body = match self {
            Self::Invoke | Self::Messages => messages::whole(answer),
            Self::Converse => converse::whole(answer),
            Self::Gemini => gemini::whole(answer),
            Self::Responses => responses::whole(answer),
            Self::Chat => chat::whole(answer),
        };
        body.to_string().into()
    }

    /// The frames of a streamed answer.
    pub fn frames(self, answer: &Answer) -> Vec<Bytes> {
        let named = |event: Value| self.frame(event["type"].as_str().unwrap(), &event.to_string());
        let unnamed = |event: Value| self.frame("", &event.to_string());
        match self {
            Self::Invoke | Self::Messages => messages::events(answer).into_iter().map(named).collect(),
            Self::Responses => responses::events(answer).into_iter().map(named).collect(),
            Self::Gemini => gemini::events(answer).into_iter().map(unnamed).collect(),
            Self::Chat => chat::events(answer).into_iter().map(unnamed).chain([self.frame("", "[DONE]")]).collect(),
            Self::Converse => {
                converse::events(answer).into_iter().map(|(name, event)| self.frame(name, &event.to_string())).collect()
            }
        }
    }

    /// How many frames it takes to deliver the first fragment of an answer that opens with text.
    pub(crate) fn frames_to_first_text(self) -> usize {
        match self {
            Self::Gemini => 1,
            Self::Converse | Self::Chat => 2,
            Self::Invoke | Self::Messages => 3,
            Self::Responses => 4,
        }
    }
}

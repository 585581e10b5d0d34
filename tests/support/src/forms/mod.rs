//! The six upstream forms, and what the stand-in says in them.

mod answer;
pub(crate) mod side;
mod wire;

pub use answer::{Answer, Call, Tokens};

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

    pub(crate) fn stream_content_type(self) -> &'static str {
        if self.is_bedrock() { "application/vnd.amazon.eventstream" } else { "text/event-stream" }
    }

    /// How many frames it takes to deliver the first fragment of an answer that opens with text.
    pub fn frames_to_first_text(self) -> usize {
        match self {
            Self::Gemini => 1,
            Self::Converse | Self::Chat => 2,
            Self::Invoke | Self::Messages => 3,
            Self::Responses => 4,
        }
    }
}

//! The protocols that clients speak, the forms that upstreams take, and the kinds of service.

use std::fmt;

use http::HeaderMap;
use serde::Deserialize;

/// A protocol that clients speak.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Protocol {
    /// OpenAI Chat Completions.
    Chat,
    /// Anthropic Messages.
    Messages,
    /// OpenAI Responses.
    Responses,
    /// Google's generateContent.
    Gemini,
    /// Bedrock Converse.
    Converse,
    /// Bedrock InvokeModel: Messages in another envelope for Claude, and each other vendor's own body.
    Invoke,
}

impl Protocol {
    /// Every protocol.
    pub const ALL: [Self; 6] =
        [Self::Chat, Self::Messages, Self::Responses, Self::Gemini, Self::Converse, Self::Invoke];

    /// `chat`, `messages`, `responses`, `gemini`, `converse` or `invoke`.
    pub fn name(self) -> &'static str {
        ["chat", "messages", "responses", "gemini", "converse", "invoke"][self as usize]
    }

    /// Whether it is one of Bedrock's own, whose streams are binary and whose errors are AWS's.
    pub fn is_bedrock(self) -> bool {
        matches!(self, Self::Converse | Self::Invoke)
    }

    /// The protocol of its bodies and events, apart from their envelope.
    pub(crate) fn unwrapped(self) -> Self {
        if self == Self::Invoke { Self::Messages } else { self }
    }

    /// Whose shape to answer in, when the path alone does not settle it.
    pub fn guess(path: &str, headers: &HeaderMap) -> Self {
        let google_path = path.contains("/v1beta") || path.contains("/v1alpha") || path.contains("enerateContent");
        if path.contains("/model/") {
            Self::Converse
        } else if path.contains("/chat/") {
            Self::Chat
        } else if path.contains("/responses") {
            Self::Responses
        } else if path.contains("/messages") || headers.contains_key("anthropic-version") {
            Self::Messages
        } else if google_path || headers.contains_key("x-goog-api-key") {
            Self::Gemini
        } else if headers.contains_key("x-amz-date") {
            Self::Converse
        } else {
            Self::Chat
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// The form that a request takes upstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema, serde::Serialize))]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Api {
    /// This is Bedrock's InvokeModel, which wraps Messages.
    Invoke,
    /// This is Bedrock's Converse.
    Converse,
    /// This is Google's generateContent.
    Gemini,
    /// This is OpenAI's Responses.
    Responses,
    /// This is OpenAI's Chat Completions.
    Chat,
    /// This is Anthropic's Messages.
    Messages,
}

impl Api {
    /// The name, in lower case.
    pub fn name(self) -> &'static str {
        ["invoke", "converse", "gemini", "responses", "chat", "messages"][self as usize]
    }

    pub(crate) fn protocol(self) -> Option<Protocol> {
        match self {
            Self::Invoke | Self::Messages => Some(Protocol::Messages),
            Self::Converse => Some(Protocol::Converse),
            Self::Gemini => Some(Protocol::Gemini),
            Self::Responses => Some(Protocol::Responses),
            Self::Chat => Some(Protocol::Chat),
        }
    }

    pub(crate) fn is_messages(self) -> bool {
        matches!(self, Self::Invoke | Self::Messages)
    }
}

/// A kind of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Host {
    /// Amazon Bedrock's runtime: InvokeModel for Claude, Converse for the rest.
    Bedrock,
    /// Amazon Bedrock's mantle endpoint.
    Mantle,
    /// The Gemini API.
    Gemini,
    /// Google Vertex AI, for Gemini and Claude.
    Vertex,
    /// Anthropic's API, or a server that imitates it.
    Anthropic,
    /// An OpenAI-style server, through Chat Completions.
    OpenAiChat,
    /// An OpenAI-style server, through Responses.
    OpenAiResponses,
    /// The built-in model; see [`echo`](crate::echo).
    Echo,
}

impl Host {
    /// The name that rules know it by.
    pub(crate) fn name(self) -> &'static str {
        ["bedrock", "mantle", "gemini", "vertex", "anthropic", "openai", "openai", "echo"][self as usize]
    }

    pub(crate) fn usual_api(self) -> Api {
        self.apis()[0]
    }

    pub(crate) fn serves(self, api: Api) -> bool {
        self.apis().contains(&api)
    }

    fn apis(self) -> &'static [Api] {
        match self {
            Self::Bedrock => &[Api::Converse, Api::Invoke],
            Self::Mantle => &[Api::Chat, Api::Responses, Api::Messages],
            Self::Gemini => &[Api::Gemini],
            Self::Vertex => &[Api::Gemini, Api::Messages],
            Self::Anthropic | Self::Echo => &[Api::Messages],
            Self::OpenAiChat => &[Api::Chat, Api::Responses],
            Self::OpenAiResponses => &[Api::Responses, Api::Chat],
        }
    }
}

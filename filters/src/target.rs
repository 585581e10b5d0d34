//! One model at one service.

use std::fmt;

use crate::conversation::Effort;
use crate::models::MantleApi;
use crate::{Model, Protocol, Vendor, digest};

/// Claude's signatures hold across its models and hosts.
pub(crate) const CLAUDE_ISSUER: &str = "claude";

/// A kind of service.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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

/// The form that a request takes upstream.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Api {
    /// Bedrock InvokeModel: Messages in another envelope.
    Invoke,
    /// Bedrock Converse.
    Converse,
    /// Google's generateContent.
    Gemini,
    /// OpenAI Responses.
    Responses,
    /// OpenAI Chat Completions.
    Chat,
    /// Anthropic Messages.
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
            Self::Converse => None,
            Self::Gemini => Some(Protocol::Gemini),
            Self::Responses => Some(Protocol::Responses),
            Self::Chat => Some(Protocol::Chat),
        }
    }

    pub(crate) fn is_messages(self) -> bool {
        matches!(self, Self::Invoke | Self::Messages)
    }

    pub(crate) fn is_openai(self) -> bool {
        matches!(self, Self::Chat | Self::Responses)
    }
}

/// An Amazon Bedrock guardrail.
#[derive(Clone, Debug, serde::Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub struct Guardrail {
    /// Its id or ARN.
    pub id: String,
    /// A number as a string, or `DRAFT`.
    pub version: String,
}

/// One model at one service: all that translation needs to know about where a request goes.
#[derive(Clone, Debug)]
pub struct Target {
    host: Host,
    api: Api,
    id: String,
    model: Model,
    account: String,
    issuer: String,
    guardrail: Option<Guardrail>,
    compatible_server: bool,
}

impl Target {
    /// `id` is what goes upstream, and `model` is its entry in a [`ModelTable`](crate::ModelTable).
    pub fn new(host: Host, id: &str, mut model: Model) -> Self {
        let is_claude = model.vendor == Vendor::Anthropic;
        let api = match (host, model.mantle_api) {
            (Host::Bedrock, _) if is_claude => Api::Invoke,
            (Host::Bedrock, _) => Api::Converse,
            (Host::Vertex, _) if is_claude => Api::Messages,
            (Host::Vertex | Host::Gemini, _) => Api::Gemini,
            (Host::Anthropic | Host::Echo, _) | (Host::Mantle, MantleApi::Messages) => Api::Messages,
            (Host::OpenAiChat, _) | (Host::Mantle, MantleApi::Chat) => Api::Chat,
            (Host::OpenAiResponses, _) | (Host::Mantle, MantleApi::Responses) => Api::Responses,
        };
        // Resellers turn an effort into a budget for the models that take only that.
        let takes_only_budgets =
            model.efforts == Some(Vec::new()) && model.thinking.as_ref().is_some_and(|t| !t.is_empty());
        if api.is_openai() && takes_only_budgets {
            model.efforts = Some(vec![Effort::Low, Effort::Medium, Effort::High]);
        }
        let (account, issuer) = (String::new(), String::new());
        let target =
            Self { host, api, id: id.to_owned(), model, account, issuer, guardrail: None, compatible_server: false };
        target.with_account(&format!("{host:?}").to_lowercase())
    }

    /// Names the account. Encrypted reasoning goes back only to the account and model that made it.
    pub fn with_account(mut self, name: &str) -> Self {
        self.account = name.to_owned();
        let origin = match self.api {
            Api::Gemini => digest::token(&[&self.model.name], 10),
            _ => digest::token(&[name, &self.id], 10),
        };
        self.issuer = match self.api.is_messages() && self.model.vendor == Vendor::Anthropic {
            true => CLAUDE_ISSUER.to_owned(),
            false => format!("{}:{origin}", self.api.name()),
        };
        self
    }

    /// Sets a guardrail that no client can change or remove.
    pub fn with_guardrail(mut self, guardrail: Guardrail) -> Self {
        self.guardrail = Some(guardrail);
        self
    }

    /// Marks an OpenAI-style server that is not OpenAI's own, and so gets only the common fields.
    pub fn compatible_server(mut self) -> Self {
        self.compatible_server = true;
        self
    }

    /// The kind of service.
    pub fn host(&self) -> Host {
        self.host
    }

    /// The form that requests take.
    pub fn api(&self) -> Api {
        self.api
    }

    /// The model's id at the service.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What the model takes.
    pub fn model(&self) -> &Model {
        &self.model
    }

    pub(crate) fn account(&self) -> &str {
        &self.account
    }

    pub(crate) fn issuer(&self) -> &str {
        &self.issuer
    }

    pub(crate) fn guardrail(&self) -> Option<&Guardrail> {
        self.guardrail.as_ref()
    }

    /// Neither the server nor the model is OpenAI's, so we know little of what it takes.
    pub(crate) fn is_third_party(&self) -> bool {
        (self.compatible_server || self.host == Host::Mantle) && self.model.vendor != Vendor::OpenAi
    }

    /// Claude on a cloud, which lags behind Anthropic's own API.
    pub(crate) fn is_cloud_claude(&self) -> bool {
        self.api.is_messages() && !matches!(self.host, Host::Anthropic | Host::Echo)
    }

    pub(crate) fn has_json_schema(&self) -> bool {
        self.model.json_schema && (self.host != Host::Bedrock || self.model.bedrock_json_schema)
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.account, self.id)
    }
}

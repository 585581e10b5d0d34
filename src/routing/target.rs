//! From a provider and a model's name to the id, region and upstream form that the provider takes.

use std::fmt;
use std::sync::Arc;

use tolmach_filters::{Error, ErrorKind, Host, ModelTable, Protocol, Target};

use super::geography;
use crate::config::file::OpenAiApi;
use crate::providers::{Destination, ECHO, Provider, Service};

/// One entry of a route.
#[derive(Clone)]
pub struct Choice {
    pub provider: Arc<Provider>,
    /// None keeps the client's name.
    pub model: Option<String>,
    /// The operator wrote the model's name.
    pub configured: bool,
}

impl Choice {
    pub fn new(provider: &Arc<Provider>, model: &str) -> Self {
        Self { provider: provider.clone(), model: Some(model.to_owned()), configured: false }
    }

    /// Of Bedrock's ids, only an ARN has a slash.
    pub fn is_no_bedrock_id(&self, table: &ModelTable) -> bool {
        let is_wrong = |name: &str| !name.starts_with("arn:") && bedrock_id(name, table).contains('/');
        matches!(self.provider.service, Service::Bedrock { .. }) && self.model.as_deref().is_some_and(is_wrong)
    }

    pub fn destination(&self, asked: &str, client: Protocol, table: &ModelTable) -> Result<Destination, Error> {
        let Self { provider, configured, .. } = self;
        let name = self.model.as_deref().unwrap_or(asked);
        check_name(name)?;
        let invalid = |why| Error::new(ErrorKind::InvalidRequest, format!("provider `{}`: {why}", provider.name()));
        let mut region = provider.service.region().map(str::to_owned);

        let (host, id) = match &provider.service {
            Service::Bedrock { .. } => {
                let id = bedrock_id(name, table);
                (Host::Bedrock, geography::profile_id(&id, &table.lookup(&id), region.as_deref()).map_err(invalid)?)
            }
            Service::Mantle { .. } => {
                let id = mantle_id(name, table);
                region = region
                    .map(|r| geography::mantle_region(&id, &table.lookup(&id), r))
                    .transpose()
                    .map_err(invalid)?;
                (Host::Mantle, id)
            }
            Service::Gemini => (Host::Gemini, name.trim_start_matches("models/").to_owned()),
            Service::Vertex { .. } => (Host::Vertex, name.trim_start_matches("models/").to_owned()),
            Service::Anthropic => (Host::Anthropic, name.to_owned()),
            Service::OpenAi { api, compatible } => (openai_host(*api, *compatible, client), name.to_owned()),
            Service::Echo => (Host::Echo, name.to_owned()),
        };
        check_name(&id)?;

        let target = Target::new(host, &id, table.lookup(&id)).with_account(provider.name());
        let target = match &provider.service {
            Service::Bedrock { guardrail: Some(guardrail), .. } => target.with_guardrail(guardrail.clone()),
            Service::OpenAi { compatible: true, .. } => target.compatible_server(),
            _ => target,
        };
        let mut destination = Destination::new(provider.clone(), target, region.as_deref(), *configured)?;
        destination.written = (*configured && self.model.is_some()).then(|| self.to_string());
        Ok(destination)
    }
}

impl fmt::Display for Choice {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self.provider.service {
            Service::Echo => formatter.write_str(ECHO),
            _ => write!(formatter, "{}/{}", self.provider.name(), self.model.as_deref().unwrap_or("*")),
        }
    }
}

/// Whether a name is in Bedrock's own form, `vendor.model` or an ARN, and so is sent as it is.
pub fn is_bedrock_id(name: &str) -> bool {
    let is_prefix = |word: &str| word == "us-gov" || word.bytes().all(|byte| byte.is_ascii_alphanumeric());
    name.starts_with("arn:") || name.split_once('.').is_some_and(|(first, _)| is_prefix(first))
}

fn bedrock_id(name: &str, table: &ModelTable) -> String {
    (!is_bedrock_id(name)).then(|| table.lookup(name).bedrock_id()).flatten().unwrap_or_else(|| name.to_owned())
}

/// Mantle's Claude ids carry neither the date nor the version of the runtime host's.
fn mantle_id(name: &str, table: &ModelTable) -> String {
    let id = bedrock_id(name, table);
    if !name.starts_with("claude-") {
        return id;
    }
    let is_date = |word: &str| word.len() == 8 && word.bytes().all(|byte| byte.is_ascii_digit());
    id.split('-').take_while(|word| !is_date(word) && !word.starts_with("v1")).collect::<Vec<_>>().join("-")
}

/// Left to us, OpenAI gets a Chat client's request unchanged. For the others, only Responses carries reasoning.
fn openai_host(api: Option<OpenAiApi>, compatible: bool, client: Protocol) -> Host {
    match api {
        Some(OpenAiApi::Chat) => Host::OpenAiChat,
        None if compatible || client == Protocol::Chat => Host::OpenAiChat,
        Some(OpenAiApi::Responses) | None => Host::OpenAiResponses,
    }
}

/// The name goes into a path, a header and a log line, and must stay a name in each.
fn check_name(name: &str) -> Result<(), Error> {
    let why = if name.is_empty() {
        "is empty"
    } else if !name.bytes().all(|byte| (byte.is_ascii_graphic() || byte == b' ') && !b"#?\\%".contains(&byte)) {
        "may hold only printable ASCII, without # ? % or \\"
    } else if name == "." || name.split('/').any(|segment| segment == "..") {
        "may not be a relative path"
    } else {
        return Ok(());
    };
    Err(Error::new(ErrorKind::InvalidRequest, format!("the model name {why}")))
}

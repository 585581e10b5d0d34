//! Counts a prompt's tokens: at the provider where it can, and by estimate where it cannot.

use crate::conversation::{Degradations, Request, Sampling, estimate_tokens};
use crate::envelope::{bedrock_path, google_path, versioned_path};
use crate::json::{Document, Text, WriteJson};
use crate::reasoning::recall::StoredItems;
use crate::rules::PROMPT_KEYS;
use crate::{
    Api, Context, Error, Host, Incoming, Protocol, Target, UpstreamRequest, encoding, protocols, split_profile,
    vendor_body,
};

/// A request to count tokens, made ready for one target.
#[derive(Debug)]
pub struct TokenCount {
    /// What to send; none if the provider cannot count.
    pub request: Option<UpstreamRequest>,
    protocol: Protocol,
    estimate: u64,
}

impl TokenCount {
    /// The client's reply, from the provider's. None if that holds no count.
    pub fn answer(&self, upstream_body: &[u8]) -> Option<Vec<u8>> {
        let document = Document::from_bytes(upstream_body).ok()?;
        let count = ["input_tokens", "inputTokens", "totalTokens"]
            .into_iter()
            .find_map(|key| document.root().get(key).as_count());
        count.filter(|&count| count > 0).map(|count| self.reply(count))
    }

    /// The client's reply, with our own rough count.
    pub fn estimate(&self) -> Vec<u8> {
        self.reply(self.estimate)
    }

    /// What to report beside [`estimate`](Self::estimate).
    pub fn degradations_of_estimate(&self) -> Degradations {
        let mut degradations = Degradations::default();
        degradations.note("token_count", "estimated");
        degradations
    }

    fn reply(&self, count: u64) -> Vec<u8> {
        if self.protocol == Protocol::Responses {
            return format!(r#"{{"object":"response.input_tokens","input_tokens":{count}}}"#).into_bytes();
        }
        let key = match self.protocol {
            Protocol::Gemini => "totalTokens",
            Protocol::Converse | Protocol::Invoke => "inputTokens",
            _ => "input_tokens",
        };
        format!(r#"{{"{key}":{count}}}"#).into_bytes()
    }
}

impl Incoming<'_> {
    /// Translates a request to count tokens. The prompt is fitted as for a real call.
    pub fn count_tokens(&self, target: &Target, context: &Context<'_>) -> Result<TokenCount, Error> {
        let protocol = self.endpoint.protocol;
        if self.is_vendors_own() {
            vendor_body::require_bedrock(target)?;
            let (path, body) = on_bedrock(target, &invoke_input(self.body().raw()))?;
            let request = Some(UpstreamRequest::json(path, body.into_bytes()));
            return Ok(TokenCount { request, protocol, estimate: vendor_body::estimate_tokens(self.body()) });
        }
        let counted = self.prepared(target, context, |mut request, job, _| {
            let estimate = estimate_tokens(&request);
            Ok(TokenCount { request: counting_request(&mut request, job.target)?, protocol, estimate })
        });
        match counted {
            // A count is not worth a download.
            Err(error) if !error.urls_to_fetch().is_empty() => Ok(TokenCount {
                request: None,
                protocol,
                estimate: estimate_tokens(&self.read_whole(&StoredItems::default())?),
            }),
            counted => counted,
        }
    }
}

fn counting_request(request: &mut Request<'_>, target: &Target) -> Result<Option<UpstreamRequest>, Error> {
    let host = target.host();
    if host == Host::Echo || target.api() == Api::Chat || (host, target.api()) == (Host::Mantle, Api::Responses) {
        return Ok(None);
    }
    // Counting endpoints refuse the settings that bear only on generating.
    request.max_tokens = request.max_tokens.filter(|_| target.api() == Api::Invoke);
    request.stream = false;
    request.sampling = Sampling::default();
    request.stop = Vec::new();
    request.user = None;
    request.cache_key = None;
    request.service_tier = None;
    request.bedrock = Default::default();
    request.betas.retain(|beta| target.rules().search_beta.as_ref() != Some(beta));
    request.extras.take_if(|extra| matches!(extra.key, "store" | "include") || PROMPT_KEYS.contains(&extra.key));
    if matches!(target.api(), Api::Converse | Api::Gemini) {
        request.format = None;
        request.thinking = Default::default();
    }
    let prompt = Vec::written(|out| {
        out.object(|out| {
            protocols::write_settings(request, target, out);
            protocols::write_prompt(request, target, out);
        });
    });
    // Takes the prompt's members, and adds the model's name to them.
    let naming = |model: &str| format!(r#"{{"model":"{}",{}"#, Text::plain(model).as_str(), &prompt[1..]);

    let (path, body) = match (target.api(), host) {
        (Api::Invoke, _) => on_bedrock(target, &invoke_input(&prompt))?,
        (Api::Converse, _) => on_bedrock(target, &format!(r#""converse":{prompt}"#))?,
        (Api::Gemini, Host::Vertex) => (google_path(target, target.id(), "countTokens"), prompt),
        (Api::Gemini, _) => {
            let wrapped = naming(&format!("models/{}", target.id().trim_start_matches("models/")));
            (google_path(target, target.id(), "countTokens"), format!(r#"{{"generateContentRequest":{wrapped}}}"#))
        }
        (Api::Messages, Host::Vertex) => (google_path(target, "count-tokens", "rawPredict"), naming(target.id())),
        (Api::Messages, _) => (versioned_path(target, "/messages/count_tokens"), prompt),
        (Api::Responses | Api::Chat, _) => (versioned_path(target, "/responses/input_tokens"), prompt),
    };
    UpstreamRequest::json(path, body.into_bytes()).with_headers(request, target).map(Some)
}

fn invoke_input(body: &str) -> String {
    format!(r#""invokeModel":{{"body":"{}"}}"#, encoding::encode(body.as_bytes()))
}

/// The path and the body of Bedrock's CountTokens.
fn on_bedrock(target: &Target, input: &str) -> Result<(String, String), Error> {
    Ok((bedrock_path(split_profile(target.id()).1, "count-tokens")?, format!(r#"{{"input":{{{input}}}}}"#)))
}

//! An InvokeModel body in a vendor's own form. We do not read it, so it goes to Bedrock as it is, and is metered.

use http::HeaderMap;
use http::header::ACCEPT;

use crate::conversation::{Ceiling, Degradations, Request, Unit, Units};
use crate::json::Json;
use crate::passes::{self, BedrockHeaders, Job};
use crate::{Context, Error, Host, Target, UpstreamRequest, envelope};

/// It tells a guardrail to read only the text in certain tags.
const GUARDRAIL_TAGS: &str = "amazon-bedrock-guardrailConfig";

pub(crate) struct Relayed {
    pub request: UpstreamRequest,
    pub degradations: Degradations,
    pub service_tier: Option<String>,
    pub latency: Option<&'static str>,
    pub estimate: u64,
    pub ceiling: Ceiling,
}

/// Claude's older text completions have a `prompt`, and may name a version too.
pub(crate) fn is_vendors_own(body: Json<'_>) -> bool {
    !body.has("anthropic_version") || (body.has("prompt") && !body.has("messages"))
}

pub(crate) fn estimate_tokens(body: Json<'_>) -> u64 {
    body.raw().len().div_ceil(4) as u64
}

pub(crate) fn require_bedrock(target: &Target) -> Result<(), Error> {
    if target.host() == Host::Bedrock {
        return Ok(());
    }
    Err(Error::invalid(format!(
        "this body cannot be sent to {target}: only Bedrock takes a vendor's own InvokeModel body. \
         Use Converse, or Claude's body, with `anthropic_version` and `messages`"
    )))
}

pub(crate) fn relay(
    body: Json<'_>,
    headers: &HeaderMap,
    streams: bool,
    target: &Target,
    context: &Context<'_>,
) -> Result<Relayed, Error> {
    require_bedrock(target)?;
    let mut keys = body.members().map(|(key, _)| key);
    if target.guardrail().is_some() && keys.any(|key| key.eq_ignore_ascii_case(GUARDRAIL_TAGS)) {
        return Err(Error::invalid("this would narrow what the operator's guardrail reads").located(GUARDRAIL_TAGS));
    }
    let target = target.on_invoke();
    let bedrock_headers = BedrockHeaders::read(headers)?;
    let mut options = Request::default();
    let mut job = Job::new(&options, target, context);
    passes::run_on_headers(&mut options, headers, &bedrock_headers, &mut job)?;
    let mut degradations = job.degradations;
    // A trace quotes what was blocked, and we cannot edit it out of a reply that we do not read.
    if target.guardrail().is_some() && options.bedrock.trace.take().is_some_and(|trace| trace != "disabled") {
        degradations.dropped("bedrock_trace");
    }
    if !options.bedrock.additional_fields.is_empty() {
        degradations.dropped("bedrock_additional_model_request_fields");
    }
    if headers.get(ACCEPT).is_some_and(|accept| accept.as_bytes().starts_with(b"image/")) {
        return Err(Error::invalid("only JSON replies are relayed; ask for application/json").located("accept"));
    }
    context.permit(&degradations, target)?;

    let path = envelope::generation_path(target, streams)?;
    let request = UpstreamRequest::json(path, body.raw().into()).with_headers(&options, target)?;
    let (estimate, model) = (estimate_tokens(body), target.model());
    let window = u64::from(model.context_window);
    let mut ceiling = Ceiling::of(&options, &request.body, window, model.max_output.map(u64::from));
    // A vendor's own body has no blocks to look at, so its estimate is all that is known of it.
    ceiling.tighten(&options, &[], estimate, window);
    ceiling = ceiling.for_candidates(candidates(body));
    ceiling.defies_estimate = true;
    ceiling.units = units(body, target);
    if body.raw().contains("s3Location") {
        ceiling.prompt = ceiling.prompt.max(window);
    }
    let service_tier = options.service_tier.map(|tier| tier.as_str().to_ascii_lowercase());
    Ok(Relayed { request, degradations, service_tier, latency: options.bedrock.latency, estimate, ceiling })
}

/// Cohere's name for their number, and that of the bodies in OpenAI's style.
fn candidates(body: Json<'_>) -> u64 {
    let counts = body.members().filter(|(key, _)| matches!(*key, "num_generations" | "n"));
    counts.filter_map(|(_, count)| count.raw().trim_matches('"').parse().ok()).fold(1.0, f64::max) as u64
}

/// What it asks of a model that is not sold by tokens.
fn units(body: Json<'_>, target: &Target) -> Option<Units> {
    let rules = target.rules();
    if rules.images.is_none() {
        return rules.rerank.map(|_| Units::of_ranking(body));
    }
    // If the key is repeated, Bedrock may read any of them.
    let counts = body.get("imageGenerationConfig").members().filter(|(key, _)| *key == "numberOfImages");
    let images = counts.filter_map(|(_, count)| count.raw().trim_matches('"').parse::<f64>().ok()).fold(1.0, f64::max);
    Some(Units::exactly(Unit::Image, (images as u16).into()))
}

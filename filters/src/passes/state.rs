//! Checks what a request says about things stored at the provider, or about other models.

use std::sync::Arc;

use super::Job;
use crate::conversation::{Content, Request};
use crate::json::Text;
use crate::reasoning::recall;
use crate::{Context, Error, ErrorKind};

/// Forwarded fields with which some provider picks another model than the one that we routed to.
pub(crate) const MODEL_FIELDS: [&str; 5] = ["model", "models", "fallbacks", "route", "preset"];
/// Forwarded fields that name something stored under the provider account that all keys share.
const SHARED_STATE_FIELDS: [&str; 8] = [
    "conversation",
    "prompt",
    "cachedContent",
    "cached_content",
    "container",
    "thread",
    "resumption",
    "projectIdentifier",
];
const NOT_FOUND: &str = "this response, or one before it, was never stored, has expired or was deleted; send the full \
     conversation in input, or always do so with store: false";
const OUT_OF_REACH: &str = "a client key cannot use this, as it reaches other models or what other keys stored";

pub(super) fn check<'a>(request: &mut Request<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    let Some(id) = &request.previous_response else { return confine(request, job) };
    let own_id = job.same_protocol.then(|| providers_response_id(id, job.context)).flatten();
    request.previous_response = Some(own_id.ok_or_else(|| Error::previous_response_not_found(NOT_FOUND))?);
    confine(request, job)
}

/// What a provider that stores responses calls this one, if the client may continue it there.
pub(crate) fn providers_response_id<'a>(id: &Text<'a>, context: &Context<'_>) -> Option<Text<'a>> {
    if context.key_name.is_none() && !recall::is_minted(id.as_str()) {
        return Some(id.clone());
    }
    stored(id.as_str(), context).map(|own_id| Text::plain(&own_id))
}

/// The provider's id for something that this client had it store.
fn stored(id: &str, context: &Context<'_>) -> Option<Arc<str>> {
    context.recall?.get(&recall::stored_key(id))
}

/// Refuses a field to a named key.
pub(crate) fn out_of_reach(field: &str) -> Error {
    Error::new(ErrorKind::Permission, OUT_OF_REACH).located(&format!("{field:.64}"))
}

/// Keeps a named key to the model that it was routed to, and to what it stored itself.
fn confine(request: &Request<'_>, job: &Job<'_>) -> Result<(), Error> {
    if job.context.key_name.is_none() {
        return Ok(());
    }
    let forwarded =
        request.extras.iter().filter(|extra| job.same_protocol && extra.scope.is_empty()).map(|extra| extra.key);
    for key in forwarded.chain(request.bedrock.additional_fields.iter().map(|(key, _)| *key)) {
        if MODEL_FIELDS.iter().chain(&SHARED_STATE_FIELDS).any(|field| field.eq_ignore_ascii_case(key)) {
            return Err(out_of_reach(key));
        }
    }
    if !job.same_protocol {
        return Ok(());
    }
    for tool in request.tools.iter().chain(&request.history_tools) {
        if let Some((source, label)) = tool.as_hosted()
            && source.has("model")
        {
            return Err(out_of_reach(label));
        }
    }
    let references = request.blocks().filter_map(|block| match &block.content {
        Content::Native(native) if native.label == "item_reference" => Some(native.source),
        // With no content of its own, a reasoning item is a reference too.
        Content::Reasoning(reasoning) if reasoning.opaque.is_none() => {
            reasoning.source.filter(|item| item.has("id") && item.get("content").is_empty())
        }
        _ => None,
    });
    // All are looked up, so that a shared store learns of its misses in one go.
    let unknown: Vec<_> = references.filter(|item| stored(item.get("id").word(), job.context).is_none()).collect();
    let Some(item) = unknown.first() else { return Ok(()) };
    Err(item.error("this key has stored no such item; send store: false, with the full conversation in input"))
}

//! Checks what a request says about things stored at the provider, or about other models.

use super::Job;
use crate::conversation::{Content, Request};
use crate::json::Text;
use crate::protocols::responses::SEND_FULL_INPUT;
use crate::{Error, ErrorKind, recall};

/// Forwarded fields with which some provider picks another model than the one that we routed to.
const MODEL_FIELDS: [&str; 5] = ["model", "models", "fallbacks", "route", "preset"];
/// Forwarded fields that name something stored under the provider account that all keys share.
const SHARED_STATE_FIELDS: [&str; 6] =
    ["conversation", "cachedContent", "cached_content", "container", "thread", "resumption"];

pub(super) fn check<'a>(request: &mut Request<'a>, job: &mut Job<'a>) -> Result<(), Error> {
    let stored =
        |id: &str| job.context.recall.and_then(|recall| recall.get(&recall::stored_key(id)));
    if let Some(id) = &request.previous_response {
        let must_be_known = job.context.key_name.is_some() || recall::is_minted(id.as_str());
        match (job.native, must_be_known.then(|| stored(id.as_str()))) {
            (true, None) => {}
            (true, Some(Some(own_id))) => request.previous_response = Some(Text::plain(&own_id)),
            _ => {
                let reason = format!("this cannot be sent to {}: {SEND_FULL_INPUT}", job.target);
                return Err(Error::invalid(reason).located("previous_response_id"));
            }
        }
    }
    if job.context.key_name.is_none() {
        return Ok(());
    }

    let forwarded = request
        .extras
        .iter()
        .filter(|extra| job.native && extra.scope.is_empty())
        .map(|extra| extra.key);
    for key in forwarded.chain(request.bedrock.additional_fields.iter().map(|(key, _)| *key)) {
        if MODEL_FIELDS
            .iter()
            .chain(&SHARED_STATE_FIELDS)
            .any(|field| field.eq_ignore_ascii_case(key))
        {
            let reason = "a client key cannot use this field, as it reaches other models or what other keys stored";
            return Err(Error::new(ErrorKind::Permission, reason).located(key));
        }
    }
    for block in request.blocks().filter(|_| job.native) {
        let reference = match &block.content {
            Content::Native(native) if native.label == "item_reference" => Some(native.source),
            // Without its encrypted content, a reasoning item is a reference too.
            Content::Reasoning(reasoning) if reasoning.opaque.is_none() => {
                reasoning.source.filter(|item| item.has("id") && item.get("content").is_empty())
            }
            _ => None,
        };
        if let Some(item) = reference.filter(|item| stored(item.get("id").word()).is_none()) {
            return Err(item.error("this key has stored no such item; send store: false, with the full conversation in input"));
        }
    }
    Ok(())
}

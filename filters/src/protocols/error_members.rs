//! The members of a provider's error that SDKs branch on, for a client of the same protocol.

use crate::json::{Document, Json, Kind, WriteJson};
use crate::{Error, Protocol};

/// The provider's error, if it has the shape of one of `protocols`.
pub(super) fn original<'e>(error: &'e Error, protocols: &[Protocol]) -> Option<Document<'e>> {
    let upstream =
        error.provider_said().filter(|it| it.protocol.is_some_and(|protocol| protocols.contains(&protocol)))?;
    let document = Document::parse(upstream.body.as_str()).ok()?;
    // A strict client would lose the message too, over a number such as 1e999 or very deep nesting.
    serde_json::from_str::<serde_json::Value>(document.root().raw()).is_ok().then_some(document)
}

/// The object that holds its message.
pub(super) fn inner<'d>(original: Option<&'d Document<'_>>) -> Json<'d> {
    let body = original.map_or(Json::ABSENT, Document::root);
    let body = body.items().next().unwrap_or(body);
    if body.get("error").kind() == Kind::Object { body.get("error") } else { body }
}

pub(super) fn write_others(object: Json<'_>, written: &[&str], out: &mut Vec<u8>) {
    for (key, value) in object.members().filter(|(key, _)| !written.contains(key)) {
        out.key(key).raw_line(value.raw());
    }
}

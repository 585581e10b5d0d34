//! The members of a provider's error that SDKs branch on, for a client of the same protocol.

use crate::json::{Document, Json, Kind, WriteJson};
use crate::{Error, Protocol};

/// Well inside the 128 levels at which `serde_json`, and so Codex, gives up.
const MAX_DEPTH: usize = 100;

/// The provider's error, if it has the shape of one of `protocols`.
pub(super) fn original<'e>(error: &'e Error, protocols: &[Protocol]) -> Option<Document<'e>> {
    let upstream =
        error.provider_said().filter(|it| it.protocol.is_some_and(|protocol| protocols.contains(&protocol)))?;
    Document::parse(upstream.body.as_str()).ok()
}

/// The object that holds its message.
pub(super) fn inner<'d>(original: Option<&'d Document<'_>>) -> Json<'d> {
    let body = original.map_or(Json::ABSENT, Document::root);
    let body = body.items().next().unwrap_or(body);
    if body.get("error").kind() == Kind::Object { body.get("error") } else { body }
}

pub(super) fn write_others(object: Json<'_>, written: &[&str], out: &mut Vec<u8>) {
    for (key, value) in object.members().filter(|(key, value)| !written.contains(key) && is_readable(*value)) {
        out.key(key).raw_line(value.raw());
    }
}

/// A strict client would lose the message too, over a number such as 1e999 or very deep nesting.
pub(super) fn is_readable(value: Json<'_>) -> bool {
    is_readable_at(value, 0)
}

fn is_readable_at(value: Json<'_>, depth: usize) -> bool {
    if value.kind() == Kind::Number {
        return value.number().is_ok_and(|number| number.abs() < 1e308);
    }
    let mut children = value.items().chain(value.members().map(|(_, child)| child));
    depth < MAX_DEPTH && children.all(|child| is_readable_at(child, depth + 1))
}

//! Google takes each field in two spellings.

use crate::json::Json;

/// A member under its camelCase name or its snake_case one.
pub(crate) fn field<'a>(object: Json<'a>, camel: &str) -> Json<'a> {
    object.members().find(|(key, _)| is(key, camel)).map_or(Json::ABSENT, |(_, value)| value)
}

#[inline]
pub(super) fn is(key: &str, camel: &str) -> bool {
    if key.len() <= camel.len() {
        return key == camel;
    }
    let mut letters = key.bytes();
    let matches = |wanted: u8| match letters.next() {
        Some(b'_') => wanted.is_ascii_uppercase() && letters.next() == Some(wanted.to_ascii_lowercase()),
        letter => letter == Some(wanted),
    };
    camel.bytes().all(matches) && letters.next().is_none()
}

//! Base64, as providers write it and as clients do.

use std::borrow::Cow;
use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::PAD_INDIFFERENT;

static ENGINE: LazyLock<base64::engine::Simd> =
    LazyLock::new(|| base64::engine::Simd::standard(PAD_INDIFFERENT));

pub(crate) fn encode(bytes: &[u8]) -> String {
    ENGINE.encode(bytes)
}

/// Appends to `out`. False if `text` is not standard base64.
pub(crate) fn decode_into(text: &str, out: &mut Vec<u8>) -> bool {
    ENGINE.decode_vec(text, out).is_ok()
}

pub(crate) fn decode(text: &str) -> Option<Vec<u8>> {
    ENGINE.decode(text).ok()
}

/// The standard alphabet, padded and on one line. Google's SDK sends the URL-safe one.
pub(crate) fn standardised(text: Cow<'_, str>) -> Cow<'_, str> {
    let bytes = text.as_bytes();
    let is_odd = memchr::memchr3(b'-', b'_', b'\n', bytes)
        .or_else(|| memchr::memchr2(b' ', b'\r', bytes))
        .is_some();
    if !is_odd && text.len().is_multiple_of(4) {
        return text;
    }
    let mut bytes = text.into_owned().into_bytes();
    if memchr::memchr3(b' ', b'\n', b'\r', &bytes).is_some() {
        bytes.retain(|byte| !byte.is_ascii_whitespace());
    }
    for byte in &mut bytes {
        *byte = if *byte == b'-' {
            b'+'
        } else if *byte == b'_' {
            b'/'
        } else {
            *byte
        };
    }
    let padding = bytes.len().next_multiple_of(4) - bytes.len();
    bytes.reserve_exact(padding);
    bytes.extend(std::iter::repeat_n(b'=', padding));
    String::from_utf8(bytes).unwrap_or_default().into()
}

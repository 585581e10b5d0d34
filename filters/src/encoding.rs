//! Base64 and `data:` URLs, as providers write it and as clients do.

use std::sync::LazyLock;

use base64::Engine;
use base64::engine::general_purpose::PAD_INDIFFERENT;

use percent_encoding::percent_decode_str;

use crate::json::Text;

static ENGINE: LazyLock<base64::engine::Simd> = LazyLock::new(|| base64::engine::Simd::standard(PAD_INDIFFERENT));

pub(crate) fn encode(bytes: &[u8]) -> String {
    ENGINE.encode(bytes)
}

/// Appends to `out`. False if `text` is not standard base64.
pub(crate) fn decode_into(text: &str, out: &mut Vec<u8>) -> bool {
    ENGINE.decode_vec(text, out).is_ok()
}

/// Reads a JSON string's contents, in either alphabet.
pub(crate) fn decode(escaped: &str) -> Option<Vec<u8>> {
    let mut standard = Vec::new();
    append_standard(escaped, &mut standard);
    ENGINE.decode(Text::escaped(std::str::from_utf8(&standard).ok()?).decode().as_bytes()).ok()
}

/// The media type and the base64 of a `data:` URL in a JSON string.
pub(crate) fn read_data_url(escaped: &str) -> Option<(Text<'_>, Text<'_>)> {
    let (_, rest) = escaped.split_at_checked(5).filter(|(scheme, _)| scheme.eq_ignore_ascii_case("data:"))?;
    let (head, data) = rest.split_once(',')?;
    let unquoted = || Vec::from_iter(percent_decode_str(&Text::escaped(data).decode()));
    let (mime, base64) = match head.rsplit_once(';').filter(|(_, last)| last.trim().eq_ignore_ascii_case("base64")) {
        Some((mime, _)) if memchr::memchr(b'%', data.as_bytes()).is_none() => (mime, Text::escaped(data)),
        Some((mime, _)) => (mime, Text::plain(&String::from_utf8_lossy(&unquoted()))),
        None => (if head.is_empty() { "text/plain" } else { head }, Text::escaped(encode(&unquoted()))),
    };
    Some((Text::escaped(mime), base64))
}

/// Appends a JSON string's base64 in the standard alphabet, padded and on one line. Google's SDK
/// sends the URL-safe one. It is mended where it lands, so that a large file is not copied twice.
pub(crate) fn append_standard(escaped: &str, out: &mut Vec<u8>) {
    let (start, bytes) = (out.len(), escaped.as_bytes());
    let (mut copied, mut has_escapes) = (0, false);
    for at in memchr::memchr2_iter(b'\\', b' ', bytes) {
        if at < copied {
            continue;
        }
        let (kept, resume) = match bytes[at..] {
            [b' ', ..] | [_, b'/', ..] => (at, at + 1),
            [_, b'n' | b'r', ..] => (at, at + 2),
            _ => (bytes.len().min(at + 2), bytes.len().min(at + 2)),
        };
        has_escapes |= kept > at;
        out.extend_from_slice(&bytes[copied..kept]);
        copied = resume;
    }
    out.extend_from_slice(&bytes[copied..]);

    let written = &mut out[start..];
    if memchr::memchr2(b'-', b'_', written).is_some() {
        for byte in written {
            *byte = if *byte == b'-' {
                b'+'
            } else if *byte == b'_' {
                b'/'
            } else {
                *byte
            };
        }
    }
    if !has_escapes {
        out.resize(start + (out.len() - start).next_multiple_of(4), b'=');
    }
}

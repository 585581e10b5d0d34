//! The bound on a description's content, and the parts that prompts and replies have in common.

use crate::json::{Document, Text, WriteJson};

pub(super) const MAX_BYTES: usize = 64 << 10;
/// So that one long file does not crowd out the rest of a conversation.
const MAX_TEXT_BYTES: usize = 32 << 10;

/// Writes a string, cut if it is long.
pub(super) fn write_cut(text: &str, out: &mut Vec<u8>) {
    match text.len() > MAX_TEXT_BYTES {
        true => out.plain(&[&text[..text.floor_char_boundary(MAX_TEXT_BYTES)], "…"].concat()),
        false => out.plain(text),
    }
}

/// JSON that is not whole, or is too long, becomes a string.
pub(super) fn write_value(json: &str, out: &mut Vec<u8>) {
    if json.len() <= MAX_TEXT_BYTES && Document::parse(json).is_ok() {
        out.raw_line(json)
    } else {
        write_cut(json, out)
    }
}

pub(super) fn write_text(kind: &str, text: &Text<'_>, out: &mut Vec<u8>) {
    out.object(|out| {
        out.key("type").word(kind);
        write_cut(&text.decode(), out.key("content"));
    });
}

pub(super) fn write_call(id: &str, name: &str, arguments: &str, out: &mut Vec<u8>) {
    out.object(|out| {
        out.key("type").word("tool_call");
        write_cut(id, out.key("id"));
        write_cut(name, out.key("name"));
        write_value(arguments, out.key("arguments"));
    });
}

/// Writes the first items of a list, until they fill `room` bytes.
pub(super) fn write_some<T>(
    items: impl IntoIterator<Item = T>,
    room: usize,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    let end = out.len() + room;
    out.array(|out| {
        for item in items {
            if out.len() >= end {
                break;
            }
            write(item, out);
        }
    });
}

//! Carriers: one vendor's reasoning, wrapped so that another vendor's client echoes it unharmed.
//!
//! A carrier is base64 of `tlmch`, a version byte, a JSON object and a CRC-32 of all before it.
//! It holds no secret. Clients keep carriers in their histories, so every released version must
//! stay readable.
//!
//! Version 1 has `issuer` and `parts`, or else `summary`. A part is a number (text of that many
//! bytes), `"call"`, or reasoning: `form`, with `text` and `opaque` where the issuer needs them.

use serde::Deserialize;
use serde::de::value::{Error as FormError, StrDeserializer};

use crate::conversation::{Part, PartKind, Reasoning};
use crate::encoding;
use crate::json::{Document, Json, Text, WriteJson};

const HEAD: &[u8] = b"tlmch\x01";
/// What the head looks like in base64, whatever the version.
const MARK: &str = "dGxtY2";

#[derive(Debug)]
pub(crate) struct Carrier {
    pub issuer: String,
    /// The order of the reply, for clients that keep text, calls and reasoning apart.
    pub layout: Vec<Piece>,
}

#[derive(Debug)]
pub(crate) enum Piece {
    Text(usize),
    Call,
    Reasoning(Reasoning<'static>),
}

/// Whether a value is ours, even if it is damaged.
pub(crate) fn is_carrier(value: &str) -> bool {
    value.starts_with(MARK)
}

pub(crate) fn pack(issuer: &str, parts: &[Part]) -> Text<'static> {
    // These issuers show only a summary, which they do not want back.
    let needs_text = !issuer.starts_with("responses") && !issuer.starts_with("gemini");
    encode(|out| {
        out.key("issuer").word(issuer);
        out.key("parts").list(parts, |out, part| match &part.kind {
            PartKind::Text | PartKind::Refusal => out.count(part.body.decode().len() as u64),
            PartKind::Call(_) => out.word("call"),
            PartKind::Reasoning { form, opaque } => out.object(|out| {
                out.key("form").raw(&serde_json::to_string(form).unwrap_or_default());
                out.optional("text", needs_text.then_some(&part.body), Vec::text);
                out.optional("opaque", opaque.as_ref(), Vec::text);
            }),
            PartKind::Search(_) | PartKind::Image { .. } | PartKind::Compaction => {}
        });
    })
}

pub(crate) fn unpack(value: &Text<'_>) -> Option<Carrier> {
    let read_piece = |part: Json<'_>| {
        if part.word() == "call" {
            return Some(Piece::Call);
        }
        if let Some(length) = part.as_count() {
            return usize::try_from(length).ok().map(Piece::Text);
        }
        let form = Deserialize::deserialize(StrDeserializer::<FormError>::new(part.get("form").word())).ok()?;
        let (text, opaque) = (part.get("text").as_text().into_owned(), part.get("opaque").as_text().into_owned());
        Some(Piece::Reasoning(Reasoning { text, opaque: opaque.filled(), form, source: None }))
    };
    decode(value, |contents| {
        let layout = contents.get("parts").items().map(read_piece).collect::<Option<_>>()?;
        Some(Carrier { issuer: contents.get("issuer").word().to_owned(), layout })
    })
}

pub(crate) fn pack_summary(summary: &Text<'_>) -> Text<'static> {
    encode(|out| out.key("summary").text(summary))
}

pub(crate) fn unpack_summary(value: &str) -> Option<Text<'static>> {
    decode(&Text::escaped(value), |contents| Some(contents.get("summary").present()?.as_text().into_owned()))
}

fn encode(members: impl FnOnce(&mut Vec<u8>)) -> Text<'static> {
    let mut bytes = HEAD.to_vec();
    members(bytes.put("{"));
    bytes.put("}");
    bytes.extend(crc32fast::hash(&bytes).to_be_bytes());
    Text::escaped(encoding::encode(&bytes))
}

fn decode<T>(value: &Text<'_>, read: impl FnOnce(Json<'_>) -> Option<T>) -> Option<T> {
    if !is_carrier(value.as_str()) {
        return None;
    }
    let bytes = value.decode_base64()?;
    let (covered, checksum) = bytes.split_last_chunk()?;
    let contents = covered.strip_prefix(HEAD).filter(|_| crc32fast::hash(covered).to_be_bytes() == *checksum)?;
    read(Document::from_bytes(contents).ok()?.root())
}

//! The stored form of a response.
//!
//! Each text is a line, `VERSION CREATED PREVIOUS_ID`, and a JSON object. A link's object has `id`, `holder`, `input`
//! and `output`. `holder` stands for the provider account that has stored the response too, and is empty if none has.
//! The other object is the response with an empty `output`. Stores outlast releases, so version 1 must stay readable.

use std::ops::RangeInclusive;

use crate::json::{Document, Index, Json, Kind, WriteJson};
use crate::reasoning::carrier;
use crate::reasoning::recall::{self, StoredItems};

const VERSION: &str = "1";
/// An id is the only secret that protects its response, and a short one may also be issued twice.
const ID_LENGTHS: RangeInclusive<usize> = 24..=256;

/// What to keep of a response, for one client alone. It holds that client's prompt.
#[derive(Debug)]
#[non_exhaustive]
pub struct StoredResponse {
    /// The id that the client has.
    pub id: String,
    /// The turn, which [`Link::parse`] reads.
    pub link: String,
    /// The rest, which [`Link::response`] needs.
    pub rest: String,
}

/// One turn of a chain.
#[derive(Clone, Copy, Debug)]
pub struct Link<'t> {
    /// When it was made, in Unix seconds.
    pub created: u64,
    /// The id of the response that it continues.
    pub previous: Option<&'t str>,
    pub(super) json: &'t str,
}

impl<'t> Link<'t> {
    /// None if the text is damaged, or of a later version. It reads the first line only.
    pub fn parse(text: &'t str) -> Option<Self> {
        let (line, json) = text.split_once('\n')?;
        let (created, previous) = line.strip_prefix(VERSION)?.strip_prefix(' ')?.split_once(' ')?;
        Some(Self { created: created.parse().ok()?, previous: Some(previous).filter(|id| !id.is_empty()), json })
    }

    /// Whether a response with this id can have been stored.
    pub fn is_possible_id(id: &str) -> bool {
        ID_LENGTHS.contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'\\')
    }

    /// The response as the client first got it. None if `rest` is damaged.
    pub fn response(&self, rest: &str) -> Option<Vec<u8>> {
        let (mut turn_index, mut rest_index) = (Index::default(), Index::default());
        let turn = turn_index.parse(self.json).ok()?;
        let rest = rest_index.parse(Link::parse(rest)?.json).ok()?;
        let mut out = Vec::new();
        let output = (rest.get("output").span(), turn.get("output").raw());
        out.spliced(rest, &mut [output], "");
        Some(out)
    }

    /// The keys under which a [`Recall`](crate::Recall) store may have parts of this response.
    pub fn recall_keys(&self) -> Vec<String> {
        let Ok(turn) = Document::parse(self.json) else { return Vec::new() };
        let ids = turn.root().get("output").items().chain([turn.root()]).map(|item| item.get("id").word());
        ids.flat_map(|id| [recall::item_key(id), recall::stored_key(id)]).collect()
    }
}

/// The request's half of a link, which waits for the reply.
#[derive(Debug)]
pub(crate) struct Draft {
    previous: String,
    input: String,
    holder: String,
}

impl Draft {
    /// `holder` stands for the account that the request goes to.
    pub fn new(body: Json<'_>, stored: &StoredItems, holder: String) -> Self {
        let given = body.get("input");
        let input = Vec::written(|out| {
            out.reserve(given.raw().len() + 32);
            match given.kind() {
                Kind::String => {
                    out.array(|out| out.object(|out| out.put(r#""role":"user","content":"#).raw(given.raw())))
                }
                // What a reference names may be forgotten before the chain is.
                _ => out.list(given.items(), |out, item| out.raw(stored.resolve(item).raw())),
            }
        });
        Self { previous: body.get("previous_response_id").word().to_owned(), input, holder }
    }

    pub fn size(&self) -> usize {
        self.input.len()
    }

    /// `response` is what the client got. `is_relayed` says that its items are the provider's own.
    pub fn finish(&self, response: &str, created: u64, is_relayed: bool) -> Option<StoredResponse> {
        // Not a `Document`, which would rewrite some escapes: the response must read back as it was sent.
        let mut index = Index::default();
        let response = index.parse(response).ok()?;
        let output = response.get("output");
        let id = response.get("id").word();
        // A background response has yet to get its output.
        let is_finished = matches!(response.get("status").word(), "completed" | "incomplete" | "");
        if !is_finished || !Link::is_possible_id(id) || id == self.previous || output.kind() != Kind::Array {
            return None;
        }
        let is_held = is_relayed && response.get("store").raw() != "false";
        // A summary of ours stands for all that came before it.
        let is_summary = output.items().any(is_our_summary);
        let (previous, input) = if is_summary { ("", "[]") } else { (&*self.previous, &*self.input) };

        let link = Vec::written(|out| {
            out.reserve(input.len() + output.raw().len() + 256);
            write_line(created, previous, out).object(|out| {
                out.key("id").word(id);
                out.key("holder").word(if is_held { &self.holder } else { "" });
                out.key("input").raw(input);
                out.key("output").raw(output.raw());
            });
        });
        let rest = Vec::written(|out| write_line(created, "", out).spliced(response, &mut [(output.span(), "[]")], ""));
        Some(StoredResponse { id: id.to_owned(), link, rest })
    }
}

fn is_our_summary(item: Json<'_>) -> bool {
    item.get("type").word() == "compaction" && carrier::is_carrier(item.get("encrypted_content").word())
}

fn write_line<'o>(created: u64, previous: &str, out: &'o mut Vec<u8>) -> &'o mut Vec<u8> {
    out.put(VERSION).put(" ").put(itoa::Buffer::new().format(created)).put(" ").put(previous).put("\n")
}

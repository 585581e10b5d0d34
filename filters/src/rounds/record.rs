//! What the model asked and was told in one search. The client keeps it, so that a later turn can tell the model the
//! same again.
//!
//! It travels as reasoning of the form `round`, in a carrier. In Messages the search's own blocks hold it. Clients
//! keep both in their histories, so the members, the id's layout and the texts of failures must stay readable.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;

use super::findings::NOTHING_FOUND;
use crate::conversation::{Form, Part, PartKind, Reasoning, Search};
use crate::digest;
use crate::json::{Document, Text, WriteJson};
use crate::reasoning::carrier;
use crate::reasoning::recall::ID_MARK;

/// Follows [`ID_MARK`] in the id of a search that we ran, and is the version of its layout.
const MARK: &str = "s1_";
const LONGEST_CALL_ID: usize = 64;

#[derive(Debug)]
pub(crate) struct Record {
    /// See [`Position::id`].
    pub id: String,
    pub query: Text<'static>,
    pub result: Text<'static>,
    pub has_failed: bool,
}

/// Where a search stood in the model's output.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Position {
    /// The searches of one round were called together.
    pub round: usize,
    /// How many of the client's own calls followed it in that round.
    pub calls_after: usize,
    /// Empty if the provider gave none that is short enough.
    pub call_id: String,
}

impl Position {
    /// `random` has letters and digits only.
    pub fn id(&self, random: &str) -> String {
        let call_id = if self.call_id.len() <= LONGEST_CALL_ID { self.call_id.as_str() } else { "" };
        let call_id = URL_SAFE_NO_PAD.encode(call_id);
        format!("{ID_MARK}{MARK}{random}_{}_{}_{call_id}", self.round, self.calls_after)
    }

    /// `id` may have a protocol's prefix.
    pub fn of(id: &str) -> Option<Self> {
        let mut fields = id.split_once(ID_MARK)?.1.strip_prefix(MARK)?.splitn(4, '_');
        let (random, round, calls_after) = (fields.next()?, fields.next()?, fields.next()?);
        let call_id = String::from_utf8(URL_SAFE_NO_PAD.decode(fields.next()?).ok()?).ok()?;
        let call_id = if call_id.is_empty() { format!("call_{}", digest::token(&[random], 24)) } else { call_id };
        Some(Self { round: round.parse().ok()?, calls_after: calls_after.parse().ok()?, call_id })
    }
}

impl Record {
    pub fn to_part(&self) -> Part {
        Part { kind: PartKind::Reasoning { form: Form::Round, opaque: Some(self.to_text()) }, body: Text::default() }
    }

    pub fn of_reasoning(reasoning: &Reasoning<'_>) -> Option<Self> {
        let document = Document::parse(reasoning.opaque.as_ref()?.decode()).ok()?;
        let text = |key| document.root().get(key).as_text().into_owned();
        let (id, has_failed) = (text("id").as_str().to_owned(), document.root().get("failed").is_true());
        Some(Self { id, query: text("query"), result: text("result"), has_failed })
    }

    /// For the `encrypted_content` of the first result, in Messages.
    pub fn packed_result(&self) -> Text<'static> {
        carrier::pack_summary(&self.result)
    }

    /// From the blocks that a Messages client has sent back. `None` if the client has left the result out.
    pub fn of_search(search: &Search) -> Option<Self> {
        let result = match search.failure {
            Some(failure) => Text::plain(failure.for_model()),
            None if search.pages.is_empty() => Text::plain(NOTHING_FOUND),
            None => search.pages.iter().find_map(|page| carrier::unpack_summary(page.opaque.as_str()))?,
        };
        let (id, query) = (search.id.as_str().to_owned(), search.query.clone());
        Some(Self { id, query, result, has_failed: search.failure.is_some() })
    }

    fn to_text(&self) -> Text<'static> {
        Text::plain(&Vec::written(|out| {
            out.object(|out| {
                out.key("id").word(&self.id);
                out.key("query").text(&self.query);
                out.key("result").text(&self.result);
                out.optional("failed", self.has_failed.then_some(true), Vec::boolean);
            });
        }))
    }
}

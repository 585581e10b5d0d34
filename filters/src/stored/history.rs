//! The earlier turns of a chain, and how they join a request.

use super::link::Link;
use crate::Error;
use crate::conversation::Request;
use crate::json::{Json, WriteJson};
use crate::protocols::responses;
use crate::reasoning::carrier;

/// Every turn of a chain, from its first.
#[derive(Clone, Debug)]
pub struct History(String);

impl History {
    /// `links` go from the newest turn back. None unless they reach the first.
    pub fn new(links: &[Link<'_>]) -> Option<Self> {
        if links.last()?.previous.is_some() {
            return None;
        }
        Some(Self(Vec::written(|out| {
            out.reserve(links.iter().map(|link| link.json.len() + 1).sum::<usize>() + 1);
            out.list(links.iter().rev(), |out, link| out.raw(link.json));
        })))
    }

    /// From what [`json`](Self::json) has given. It is checked when a request continues it.
    pub fn from_json(json: String) -> Self {
        Self(json)
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// An array of the links' objects.
    pub fn json(&self) -> &str {
        &self.0
    }
}

/// Puts the items of `turns` in place of the request's `previous_response_id`. `holder` stands for the account that
/// the request goes to. Returns whether reasoning was left out, since only another account could read it.
pub(crate) fn read_history<'a>(turns: Json<'a>, holder: &str, request: &mut Request<'a>) -> Result<bool, Error> {
    let mut earlier = Request::new(crate::Protocol::Responses);
    let mut lost_reasoning = false;
    for turn in turns.items() {
        // A trigger has had its answer.
        for item in turn.get("input").items().filter(|item| item.get("type").word() != "compaction_trigger") {
            responses::read_item(item, &mut earlier)?;
        }
        let is_held_here = !holder.is_empty() && turn.get("holder").word() == holder;
        let first_new = earlier.turns.len();
        for item in turn.get("output").items() {
            let is_readable = is_held_here || carrier::is_carrier(item.get("encrypted_content").word());
            match item.get("type").word() {
                "reasoning" if !is_readable => lost_reasoning = true,
                // The turns that it sums up are here in full.
                "compaction" if !is_readable => {}
                _ => responses::read_item(item, &mut earlier)?,
            }
        }
        if !is_held_here {
            // A provider looks up an item that has an id.
            for made in &mut earlier.turns[first_new..] {
                made.extras.take("id");
                made.blocks.iter_mut().for_each(|block| drop(block.extras.take("id")));
            }
        }
    }
    let after_instructions =
        usize::from(request.turns.first().is_some_and(|turn| turn.spelling == Some("instructions")));
    request.turns.splice(after_instructions..after_instructions, earlier.turns);
    request.history_tools.splice(..0, earlier.history_tools);
    request.previous_response = None;
    Ok(lost_reasoning)
}

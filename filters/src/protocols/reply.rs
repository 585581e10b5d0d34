//! What each protocol's reader and writer of replies must do, and what they share.

use std::fmt::Debug;
use std::ops::Range;

use crate::Error;
use crate::conversation::{Answer, Events, Part};
use crate::json::{Json, WriteJson};

pub(crate) trait ReplyReader: Debug + Send + Sync {
    /// One event of a stream. `name` is the AWS event type, if any.
    fn event(&mut self, name: &[u8], data: Json<'_>, events: &mut dyn Events);
    fn whole(&mut self, body: Json<'_>, events: &mut dyn Events);
    /// The stream says that it is over.
    fn done(&mut self, _events: &mut dyn Events) {}
    /// About how much it holds that no event has passed on, so that this too can be bounded.
    fn held_bytes(&self) -> usize {
        0
    }
}

/// Called in a fixed order: `start`, then `open`, `delta`s and `close` for one part at a time,
/// then `finish`. The part in question is the last of `answer.parts`.
pub(crate) trait ReplyWriter: Debug + Send + Sync {
    fn start(&mut self, answer: &Answer, out: &mut Vec<u8>);
    fn open(&mut self, answer: &Answer, part: &Part, out: &mut Vec<u8>);
    /// `text` is escaped, and not empty.
    fn delta(&mut self, answer: &Answer, part: &Part, text: &str, out: &mut Vec<u8>);
    fn close(&mut self, answer: &Answer, part: &Part, out: &mut Vec<u8>);
    fn finish(&mut self, answer: &Answer, out: &mut Vec<u8>);

    /// The unstreamed form of a finished answer.
    fn whole(&mut self, answer: &Answer, out: &mut Vec<u8>);

    /// Gives the AWS event type of the next event to be copied.
    fn name_event(&mut self, _name: &[u8]) {}
    /// Copies an event of this same protocol, in place of all the calls above.
    fn relay(&mut self, answer: &Answer, event: Json<'_>, patches: &[Patch], out: &mut Vec<u8>);
    /// Adds an event of our own to a relayed stream; see [`Event::Supply`](crate::conversation::Event::Supply).
    fn supply(&mut self, _answer: &Answer, _choice: &str, _out: &mut Vec<u8>) {}
    /// Ends a relayed stream, where its last event does not.
    fn finish_relay(&mut self, _answer: &Answer, _out: &mut Vec<u8>) {}

    fn keep_alive(&mut self, answer: &Answer, out: &mut Vec<u8>);
    fn fail(&mut self, answer: &Answer, error: &Error, out: &mut Vec<u8>);

    /// How the stream was opened, in a protocol whose beats open it.
    fn opening(&self) -> Option<Opening> {
        None
    }
    fn resume(&mut self, _opening: Opening) {}

    /// What the client will not send back, but a later request needs.
    fn recall_entries(&self, _answer: &Answer) -> Vec<(String, String)> {
        Vec::new()
    }

    /// The finished stream as one object, in a protocol that stores it. `relayed` is the provider's own.
    fn response(&self, _answer: &Answer, _relayed: Option<Json<'_>>) -> Option<String> {
        None
    }
}

/// JSON to put in place of the value at a span.
pub(crate) type Patch = (Range<usize>, String);

/// What a stream must keep to after a fail-over, since the client has seen it.
#[derive(Clone, Debug)]
pub(crate) struct Opening {
    pub id: String,
    pub next_sequence: u64,
}

/// What the client asked of the reply's form.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct ReplyStyle {
    pub usage_chunk: bool,
    /// Chat's older form of a call.
    pub legacy_calls: bool,
    pub stored: bool,
    /// The reply is a summary alone, in the form of `/responses/compact`.
    pub compacts: bool,
    /// A Gemini stream as one JSON array, not as SSE.
    pub json_array: bool,
}

/// Copies a reply or an event, under the model name that the client asked for.
pub(crate) fn relay_json(answer: &Answer, json: Json<'_>, patches: &[Patch], out: &mut Vec<u8>) {
    let model = json.members().find(|(key, _)| matches!(*key, "model" | "modelVersion"));
    let model = (model.map_or(0..0, |(_, value)| value.span()), answer.model.as_str());
    if patches.is_empty() {
        return out.patched(json, &mut [model]);
    }
    let quoted = format!("\"{}\"", model.1);
    let others = patches.iter().map(|(span, json)| (span.clone(), json.as_str()));
    out.spliced(json, &mut others.chain([(model.0, quoted.as_str())]).collect::<Vec<_>>(), "");
}

/// One SSE event whose name is also its `type`.
pub(super) fn named_event(out: &mut Vec<u8>, name: &str, members: impl FnOnce(&mut Vec<u8>)) {
    members(out.put("event: ").put(name).put("\ndata: {\"type\":\"").put(name).put("\""));
    out.put("}\n\n");
}

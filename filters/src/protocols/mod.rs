//! The wire protocols. Each folder has the same files: `read_request`, `write_request`,
//! `read_reply`, `write_reply` and `error`, less those for a side on which it never appears.

pub(crate) mod cache_control;
pub(crate) mod chat;
pub(crate) mod converse;
pub(crate) mod gemini;
pub(crate) mod messages;
pub(crate) mod openai;
pub(crate) mod responses;

use std::fmt::{self, Debug};
use std::ops::Range;
use std::str::FromStr;

use http::HeaderMap;

use crate::conversation::{Answer, Events, Part, Request};
use crate::json::{Json, WriteJson};
use crate::{Api, Error, Target};

/// A protocol that clients speak.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Protocol {
    /// OpenAI Chat Completions.
    Chat,
    /// Anthropic Messages.
    Messages,
    /// OpenAI Responses.
    Responses,
    /// Google's generateContent.
    Gemini,
}

impl Protocol {
    /// Every protocol.
    pub const ALL: [Self; 4] = [Self::Chat, Self::Messages, Self::Responses, Self::Gemini];

    /// `chat`, `messages`, `responses` or `gemini`.
    pub fn name(self) -> &'static str {
        ["chat", "messages", "responses", "gemini"][self as usize]
    }

    /// Whose shape to answer in, when the path alone does not settle it.
    pub fn guess(path: &str, headers: &HeaderMap) -> Self {
        let google_path = path.contains("/v1beta") || path.contains("/v1alpha") || path.contains("enerateContent");
        if path.contains("/chat/") {
            Self::Chat
        } else if path.contains("/responses") {
            Self::Responses
        } else if path.contains("/messages") || headers.contains_key("anthropic-version") {
            Self::Messages
        } else if google_path || headers.contains_key("x-goog-api-key") {
            Self::Gemini
        } else {
            Self::Chat
        }
    }
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Protocol {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self, Error> {
        let found = Self::ALL.into_iter().find(|protocol| protocol.name().eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| Error::invalid(format!("{name:?} is not one of chat, messages, responses and gemini")))
    }
}

pub(crate) trait ReplyReader: Debug + Send + Sync {
    /// One event of a stream. `name` is the AWS event type, if any.
    fn event(&mut self, name: &[u8], data: Json<'_>, events: &mut dyn Events);
    fn whole(&mut self, body: Json<'_>, events: &mut dyn Events);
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

    /// Copies an event of this same protocol, in place of all the calls above.
    fn relay(&mut self, answer: &Answer, event: Json<'_>, new_ids: &[Patch], out: &mut Vec<u8>);
    /// Ends a relayed stream, where its last event does not.
    fn finish_relay(&mut self, _out: &mut Vec<u8>) {}

    fn keep_alive(&mut self, answer: &Answer, out: &mut Vec<u8>);
    fn fail(&mut self, answer: &Answer, error: &Error, out: &mut Vec<u8>);

    /// How the stream was opened, in a protocol whose beats open it.
    fn opening(&self) -> Option<Opening> {
        None
    }
    fn resume(&mut self, _opening: Opening) {}

    /// What the client will not send back, but a later request needs.
    fn keepsakes(&self, _answer: &Answer) -> Vec<(String, String)> {
        Vec::new()
    }
}

/// A string to put in place of the value at a span.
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
    pub stored: bool,
    /// A Gemini stream as one JSON array, not as SSE.
    pub json_array: bool,
}

/// Copies a reply or an event, under the model name that the client asked for.
pub(crate) fn relay_json(answer: &Answer, json: Json<'_>, new_ids: &[Patch], out: &mut Vec<u8>) {
    let model = json.members().find(|(key, _)| matches!(*key, "model" | "modelVersion"));
    let model = (model.map_or(0..0, |(_, value)| value.span()), answer.model.as_str());
    if new_ids.is_empty() {
        return out.patched(json, &mut [model]);
    }
    let ids = new_ids.iter().map(|(span, id)| (span.clone(), id.as_str()));
    out.patched(json, &mut ids.chain([model]).collect::<Vec<_>>());
}

/// One SSE event whose name is also its `type`.
fn named_event(out: &mut Vec<u8>, name: &str, members: impl FnOnce(&mut Vec<u8>)) {
    members(out.put("event: ").put(name).put("\ndata: {\"type\":\"").put(name).put("\""));
    out.put("}\n\n");
}

pub(crate) fn write_request(request: &Request<'_>, target: &Target, out: &mut Vec<u8>) {
    out.object(|out| match target.api() {
        Api::Invoke | Api::Messages => messages::write_request(request, target, out),
        Api::Converse => converse::write_request(request, target, out),
        Api::Gemini => gemini::write_request(request, target, out),
        Api::Responses => responses::write_request(request, target, out),
        Api::Chat => chat::write_request(request, target, out),
    });
}

pub(crate) fn reply_reader(api: Api) -> Box<dyn ReplyReader> {
    match api {
        Api::Invoke | Api::Messages => Box::<messages::Reader>::default(),
        Api::Converse => Box::<converse::Reader>::default(),
        Api::Gemini => Box::<gemini::Reader>::default(),
        Api::Responses => Box::<responses::Reader>::default(),
        Api::Chat => Box::<chat::Reader>::default(),
    }
}

pub(crate) fn reply_writer(protocol: Protocol, style: ReplyStyle) -> Box<dyn ReplyWriter> {
    match protocol {
        Protocol::Chat => Box::new(chat::Writer::new(style)),
        Protocol::Messages => Box::<messages::Writer>::default(),
        Protocol::Responses => Box::new(responses::Writer::new(style)),
        Protocol::Gemini => Box::new(gemini::Writer::new(style)),
    }
}

pub(crate) fn write_error(protocol: Protocol, error: &Error, out: &mut Vec<u8>) {
    match protocol {
        Protocol::Chat | Protocol::Responses => openai::write_error(error, out),
        Protocol::Messages => messages::write_error(error, out),
        Protocol::Gemini => gemini::write_error(error, out),
    }
}

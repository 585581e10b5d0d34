//! A reply's content, taken from its events, since a reply that is only copied is not otherwise kept.

use super::room::{MAX_BYTES, write_call, write_text};
use crate::conversation::Event;
use crate::json::{Text, WriteJson};

/// What a part takes to write, whatever its text.
const PART_BYTES: usize = 64;

#[derive(Debug, Default)]
pub(crate) struct Transcript {
    parts: Vec<(Kind, Text<'static>)>,
    bytes: usize,
}

#[derive(Debug, PartialEq)]
enum Kind {
    Text(&'static str),
    Call { key: u64, id: String, name: String },
}

impl Transcript {
    #[cold]
    pub fn note(&mut self, event: &Event<'_>) {
        match event {
            _ if self.bytes >= MAX_BYTES => {}
            Event::Text(text) | Event::Commentary(text) | Event::Refusal(text) => self.add_text("text", text),
            Event::Thought(text, _) => self.add_text("reasoning", text),
            Event::Call { key, id, name, .. } => {
                let (id, name) = (format!("{:.256}", id.word()), format!("{:.256}", name.decode()));
                self.bytes += id.len() + name.len();
                self.open(Kind::Call { key: *key, id, name });
            }
            Event::Arguments { key, text } => {
                let is_its_call = |(kind, _): &(Kind, _)| matches!(kind, Kind::Call { key: own, .. } if own == key);
                self.parts.iter().rposition(is_its_call).into_iter().for_each(|place| self.append(place, text));
            }
            _ => {}
        }
    }

    fn add_text(&mut self, kind: &'static str, text: &Text<'_>) {
        if text.is_empty() {
            return;
        }
        if self.parts.last().is_none_or(|(last, _)| *last != Kind::Text(kind)) {
            self.open(Kind::Text(kind));
        }
        self.append(self.parts.len() - 1, text);
    }

    fn open(&mut self, kind: Kind) {
        self.bytes += PART_BYTES;
        self.parts.push((kind, Text::default()));
    }

    fn append(&mut self, place: usize, text: &Text<'_>) {
        self.bytes += text.as_str().len();
        self.parts[place].1.push(text);
    }

    pub(super) fn messages(&self, finish_reason: &str) -> String {
        let write_part = |out: &mut Vec<u8>, (kind, text): &(Kind, Text<'_>)| match kind {
            Kind::Text(kind) => write_text(kind, text, out),
            Kind::Call { id, name, .. } => write_call(id, name, &text.decode(), out),
        };
        let write_message = |out: &mut Vec<u8>| {
            out.key("role").word("assistant");
            out.key("parts").list(&self.parts, write_part);
            out.key("finish_reason").word(finish_reason);
        };
        Vec::written(|out| out.array(|out| out.object(write_message)))
    }
}
